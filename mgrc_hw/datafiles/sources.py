"""`read_signal`: the one way in for a lab's data, from a file, a folder or memory."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from statistics import mode
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mgrc_hw.datafiles import arrays
from mgrc_hw.datafiles.cells import heads_time
from mgrc_hw.datafiles.clocks import find_clocks
from mgrc_hw.datafiles.grid import drop_margin
from mgrc_hw.datafiles.recordings import read_tdms, read_ts, read_wav
from mgrc_hw.datafiles.sampling import counts_up
from mgrc_hw.datafiles.signal import Signal, naming, to_signal
from mgrc_hw.datafiles.table import Column, Options, Table, check_size, listing
from mgrc_hw.datafiles.text import read_text, read_workbook
from mgrc_hw.errors import BadInput, nearest_path

Source: TypeAlias = str | PathLike[str] | Signal | Mapping[str, ArrayLike] | ArrayLike
"""A path, or data in memory; pandas' frames and series count as arrays."""
_ANY = "first_row missing time time_unit interval_s"
_GRID = f"{_ANY} separator decimal blank_rows samples dates"
_TEXT = (read_text, f"{_GRID} encoding")
_FORMATS: dict[str, tuple[Callable[[Path, Options], Table], str]] = {
    **dict.fromkeys(arrays.SUFFIXES, (arrays.read_arrays, f"{_ANY} variable samples dates")),
    **dict.fromkeys((".xlsx", ".xlsm"), (read_workbook, f"{_GRID} sheet")),
    ".wav": (read_wav, _ANY),
    ".tdms": (read_tdms, f"{_ANY} group variable"),
    ".ts": (read_ts, "missing time interval_s encoding"),
}
"""Each extension's reader, and the options that it takes."""


def read_signal(source: Source, /, **options: Any) -> Signal:
    """Read a data file, a folder with a file for each step, or data in memory.

    Args:
        source: A path, a pandas DataFrame or Series, an array whose rows are samples, or a mapping
            of names to arrays.
        **options: They settle what the data leave ambiguous, as `decimal="comma"` does. They may
            also come together, as `read={"decimal": "comma"}`, which is how a refusal names them.

    Returns:
        The channels. `select(["CH1", "CH2"])` gives two of them as (samples, 2).
    """
    chosen, path = Options.of(options), path_of(source)
    with opening(path):
        if isinstance(source, Signal):
            chosen.allow("", "a Signal, which has been read already")
            return source
        if path and path.is_dir():
            return to_signal(path, *_read_folder(path, chosen))
        table = read_table(source, chosen)
        if not path and not any(column.heading for column in table.columns):
            chosen = chosen._replace(time=chosen.time or "none")  # A state may rise as time does.
        return to_signal(path, drop_margin(table), chosen)


def path_of(source: Source) -> Path | None:
    return Path(source) if isinstance(source, str | PathLike) else None


@contextmanager
def opening(path: Path | None) -> Iterator[None]:
    """Check that a file can be read, and turn a failure to read it into a sentence."""
    # Infinities are refused by row when a column is used; until then they need no warning.
    with naming(path), np.errstate(invalid="ignore", over="ignore"):
        try:
            if path and not path.is_dir():
                if not (size := path.stat().st_size):
                    raise BadInput("The file is empty. Check that the export finished.")
                check_size(size=size)
                if path.suffix == ".db":
                    raise BadInput("This is a session. Turn it into a data file with mgrc export.")
            yield
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
            near = nearest_path(path) if path and isinstance(error, FileNotFoundError) else ""
            hint = near or " Check the path and who has the file."
            raise BadInput(f"{error.strerror}.{hint}") from None
        except BadInput:
            raise
        except Exception as error:
            # The formats' libraries report a damaged file with errors of every kind.
            if not path or not (path.suffix.lower() in _FORMATS or isinstance(error, OSError)):
                raise
            cause = f"It is damaged, or is not a {path.suffix or 'text'} file ({error})."
            raise BadInput(f"{cause} Save it again.") from error


def read_table(source: Source, options: Options, *, cases: bool = False) -> Table:
    """Read a file, going by its extension, or data in memory into columns."""
    if path := path_of(source):
        read, known = _FORMATS.get(path.suffix.lower(), _TEXT)
        options.allow(known, f"a {'text' if read is read_text else path.suffix} file")
        upright = cases and "separator" in known and not options.samples
        table = read(path, options._replace(samples="rows") if upright else options)
    else:
        table = _from_memory(source, options, counted=not cases)
    return cleaned(table, options)


def cleaned(table: Table, options: Options) -> Table:
    """The table from its first row on, with NaN and inf for the numbers that stand for them."""
    if options.first_row and table.rows is None:
        table = table.take(slice(options.first_row - 1, None))
    if not table.columns or not len(table.columns[0].values):
        raise BadInput("It holds no samples. Check that the export finished.")
    columns, markers = list(table.columns), 0
    for at, column in enumerate(columns):
        values = column.values
        if options.missing is not None:
            values = np.where(values == options.missing, np.nan, values)
        if (np.abs(values) > 9e37).any():
            # SCPI instruments write these numbers for an overrange and for no reading.
            for marker, meaning in ((9.9e37, np.inf), (9.91e37, np.nan)):
                marked = np.isclose(np.abs(values), marker, rtol=1e-6)
                values, markers = np.where(marked, values * meaning, values), markers + marked.sum()
        columns[at] = column if values is column.values else replace(column, values=values)
    note = f"{markers:,} value(s) are an instrument's mark for no valid reading (9.9E37)."
    return replace(table, columns=columns, notes=table.notes + (note,) * bool(markers))


def _from_memory(data: Any, options: Options, *, counted: bool) -> Table:
    """With `counted`, a frame's row numbers are kept where they show that rows were dropped."""
    import pandas as pd

    options.allow(f"{_ANY} dates", "data in memory")
    if isinstance(data, pd.Series):
        data = data.to_frame("" if data.name is None else data.name)
    if isinstance(data, pd.DataFrame):
        named = [(name, arrays.cells_of(cells)) for name, cells in data.items()]
        for level in map(data.index.get_level_values, range(data.index.nlevels)):
            cells, kind = arrays.cells_of(level), level.dtype.kind
            if level.name is not None or kind not in "iu":
                named.append((level.name or ("time" if kind in "fMm" else "index"), cells))
            elif counted and counts_up(cells) and 1 <= min(np.diff(cells)) < max(np.diff(cells)):
                named.append(("index", cells))
    else:
        try:
            items = data.items() if isinstance(data, Mapping) else [("", data)]
            named = [(name, np.array(cells)) for name, cells in items]
        except ValueError:
            raise BadInput("Its rows differ in length. Give (samples, channels).") from None
        if not isinstance(data, Mapping) and named[0][1].ndim == 2:
            named = [("", cells) for cells in named[0][1].T]
    for name, cells in named:
        if cells.ndim != 1 or cells.dtype.kind == "c" or not cells.size:
            shapes = "(samples,)" if name else "(samples,) or (samples, channels)"
            raise BadInput(f"{name or 'It'} is {cells.dtype} {cells.shape}. Give real {shapes}.")
    return Table.of([Column.of(0, cells, str(name)) for name, cells in named])


def _read_folder(folder: Path, options: Options) -> tuple[Table, Options]:
    """One row for each file, in natural order, and the options that find its time."""
    names = [path.name for path in folder.iterdir() if path.is_file() and path.name[0] not in ".~"]
    stems = {name: re.sub(r"\d+", "", name.lower()) for name in sorted(names)}
    usual = mode(stems.values() or [""])
    files = [name for name in stems if stems[name] == usual]
    if 2 * len(files) <= len(names) or len(files) < 2:
        raise BadInput("This folder is not a numbered file for each step. Name a file in it.")
    numbers = {name: [int(n) for n in re.findall(r"\d+", Path(name).stem)] or [0] for name in files}
    files.sort(key=numbers.__getitem__)
    notes = [f"Each file is one sample, from {files[0]} to {files[-1]}."]
    if others := [name for name in stems if stems[name] != usual]:
        notes.append(f"Left out, as they are named otherwise: {', '.join(others[:20])}.")
    tables, shapes = [], []
    for name in files:
        with opening(folder / name):
            tables.append(table := drop_margin(read_table(folder / name, options)))
            table.check([c for c in table.columns if not c.is_text], allow_missing=True)
            shapes.append(f"{len(table.columns[0].values)} row(s) of {listing(table.columns)}")
            if shapes[-1] != shapes[0]:
                raise BadInput(
                    f"It has {shapes[-1]}, but {files[0]} has {shapes[0]}. Make them alike."
                )
    clocks = [clock.column for clock in find_clocks(tables[0], options)]
    # The numbers in the names show a step whose file is missing.
    steps = np.array([numbers[name][-1] for name in files], dtype=float)
    channels, time = [], [Column(0, steps, "file #")] if counts_up(steps) else []
    for at, column in enumerate(tables[0].columns):
        values = np.array([table.columns[at].values for table in tables]).T
        named = heads_time(column.heading) and column.heading != "T" and not options.time
        if (column in clocks or named) and not np.ptp(values, axis=0).any():
            time = [replace(column, values=values[0])] if min(np.diff(values[0])) > 0 else time
        elif column not in clocks and not column.is_text:
            for n, each in enumerate(values, 1):
                name = f"{column.name}_{n}" if len(values) > 1 else column.name
                channels.append(Column(0, each, "", column.unit, stand_in=name))
    options = options._replace(time=str(len(channels) + 1) if time else "none")
    return Table.of(channels + time, notes), options
