"""Data as labs keep them, in files or in memory, read into signals and labelled cases."""

from mgrc_hw.datafiles.cases import read_cases
from mgrc_hw.datafiles.files import Source, read_signal
from mgrc_hw.datafiles.labelled import Cases
from mgrc_hw.datafiles.signal import Signal, naming

__all__ = ["Cases", "Signal", "Source", "naming", "read_cases", "read_signal"]
