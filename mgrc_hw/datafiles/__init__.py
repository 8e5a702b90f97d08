"""Data as labs keep them, in files or in memory, read into signals and labelled cases."""

from mgrc_hw.datafiles.cases import Cases, read_cases
from mgrc_hw.datafiles.signal import Signal, naming
from mgrc_hw.datafiles.sources import Source, read_signal

__all__ = ["Cases", "Signal", "Source", "naming", "read_cases", "read_signal"]
