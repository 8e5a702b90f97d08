"""`read_signal`: the one way into the package for a lab's data files."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mgrc_hw.datafiles import arrays
from mgrc_hw.datafiles.frames import memory_table
from mgrc_hw.datafiles.options import Options, parse_options
from mgrc_hw.datafiles.recordings import read_tdms, read_wav
from mgrc_hw.datafiles.signal import Signal, naming
from mgrc_hw.datafiles.strays import drop_margin
from mgrc_hw.datafiles.table import MAX_FILE_BYTES, Table
from mgrc_hw.datafiles.text import read_text
from mgrc_hw.datafiles.timing import to_signal
from mgrc_hw.datafiles.ts import read_ts
from mgrc_hw.datafiles.workbook import read_workbook
from mgrc_hw.errors import BadInput

_BINARY: dict[str, Callable[[Path, Options], Table]] = {
    **dict.fromkeys(arrays.SUFFIXES, arrays.read_arrays),
    ".wav": read_wav,
    ".tdms": read_tdms,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
}
Source: TypeAlias = str | PathLike[str] | Signal | Mapping[str, ArrayLike] | ArrayLike
"""A path, or data in memory; pandas' frames and series count as arrays."""
_SCPI_INFINITY = 9.9e37
_SCPI_NAN = 9.91e37


def read_signal(source: Source, /, **options: Any) -> Signal:
    """Read a data file: text, LVM, xlsx, NPY, NPZ, MAT, HDF5, NetCDF, WAV, TDMS or .ts.

    The options settle what a file leaves ambiguous, and a refusal names the one to pass::

        signal = read_signal("scope.csv", decimal="comma")
        drive, response = signal.select(["CH1", "CH2"]).T
    """
    if isinstance(source, Signal):
        return source
    chosen = parse_options(options)
    if not isinstance(source, str | PathLike):
        with naming(None):
            table = memory_table(source)
            if not any(column.heading for column in table.columns):
                chosen = replace(chosen, time=chosen.time or "none")
            return to_signal(None, table, chosen)
    path = Path(source)
    with opening(path):
        return to_signal(path, drop_margin(read_table(path, chosen)), chosen)


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Check that a file can be read, and turn a failure to read it into a sentence."""
    with naming(path):
        try:
            if path.is_dir():
                raise BadInput("This is a folder. Name a file in it.")
            if not (size := path.stat().st_size):
                raise BadInput("The file is empty. Check that the export finished.")
            if size > MAX_FILE_BYTES:
                raise BadInput(
                    f"It is {size / 1e6:,.0f} MB, and the limit is {MAX_FILE_BYTES / 1e6:,.0f} MB. "
                    "Save a part of it by itself."
                )
            if path.suffix == ".db":
                raise BadInput("This is a session. Turn it into a data file with mgrc export.")
            # Infinities are refused by row when a column is used; until then they need no warning.
            with np.errstate(invalid="ignore", over="ignore"):
                yield
        except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
            raise BadInput(f"{error.strerror}. Check the path and who has the file.") from None
        except BadInput:
            raise
        except Exception as error:
            # The formats' libraries report a damaged file with errors of every kind.
            if path.suffix.lower() not in _BINARY and not isinstance(error, OSError | UnicodeError):
                raise
            raise BadInput(
                f"It is damaged, or is not a {path.suffix or 'text'} file ({error}). Save it again."
            ) from error


def read_table(path: Path, options: Options) -> Table:
    """Read a file of any format into columns, going by its extension."""
    suffix = path.suffix.lower()
    table = _BINARY.get(suffix, read_ts if suffix == ".ts" else read_text)(path, options)
    if not len(table.columns[0].values):
        raise BadInput("It holds no samples. Check that the export finished.")
    markers = 0
    for column in table.columns:
        values = column.values
        if options.missing is not None:
            values[values == options.missing] = np.nan
        # SCPI instruments write these numbers for an overrange and for no reading.
        huge = np.flatnonzero(np.abs(values) > 9e37)
        for marker, meaning in ((_SCPI_INFINITY, np.inf), (_SCPI_NAN, np.nan)):
            marked = huge[np.isclose(np.abs(values[huge]), marker, rtol=1e-6)]
            values[marked] *= meaning
            markers += len(marked)
    if markers:
        note = f"{markers:,} value(s) are an instrument's mark for no valid reading (9.9E37)."
        return table.noting(note)
    return table
