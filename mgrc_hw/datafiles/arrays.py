"""Files of named arrays: NPY, NPZ, MAT (versions 4 to 7.3), HDF5 and NetCDF."""

import math
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.datafiles import netcdf
from mgrc_hw.datafiles.clocks import looks_like_time
from mgrc_hw.datafiles.options import Options
from mgrc_hw.datafiles.settings import stated_interval_s
from mgrc_hw.datafiles.table import MAX_FILE_BYTES, Column, Table, check_size
from mgrc_hw.datafiles.units import folded, is_time_name, split_unit
from mgrc_hw.errors import BadInput

Variables = dict[str, NDArray[Any]]
SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".nc")


def load_variables(path: Path) -> Variables:
    """Every array in a file, as `structure.field` if there are several structures."""
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        return _flat(_load_numpy(path))
    if suffix == ".nc":
        return netcdf.load_netcdf(path)
    import h5py
    from scipy.io import loadmat, whosmat

    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            return _flat(_load_hdf5(file, matlab=suffix == ".mat"))
    with path.open("rb") as stream:
        check_size(sum(math.prod(shape) for _, shape, _ in whosmat(stream)))
        return _flat(loadmat(stream, simplify_cells=True))


def check_unpacked_size(path: Path, limit: int = MAX_FILE_BYTES) -> None:
    """Refuse a zipped format by the size that it declares."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > limit:
        raise BadInput(
            f"It unpacks to {size / 1e6:,.0f} MB, and the limit is {limit / 1e6:,.0f} MB. "
            "Save a part of it by itself."
        )


def _load_numpy(path: Path) -> Variables:
    try:
        if not zipfile.is_zipfile(path):
            with path.open("rb") as stream:
                return {"": np.lib.format.read_array(stream)}
        check_unpacked_size(path)
        with np.load(path) as archive:
            return dict(archive)
    except ValueError as error:
        if "Object arrays" not in str(error):
            raise
        raise BadInput(
            "It holds pickled Python objects, which are never loaded because they can run code. "
            "Save plain arrays of numbers or strings."
        ) from None


def _load_hdf5(file: Any, *, matlab: bool) -> Variables:
    sets: dict[str, Any] = {}
    file.visititems(lambda name, item: sets.update({name: item} if hasattr(item, "dtype") else {}))
    check_size(sum(item.size or 0 for item in sets.values()))

    def load(item: Any) -> Any:
        # MATLAB stores its arrays transposed, and its text as 16-bit numbers.
        array = np.asarray(item[()]).T if matlab else np.asarray(item[()])
        if item.attrs.get("MATLAB_class") == b"char":
            return np.array(["".join(map(chr, row)).strip() for row in np.atleast_2d(array)])
        if matlab and array.dtype == object:
            return [load(file[reference]).squeeze() for reference in array.ravel()]
        return array

    return {name.replace("/", "."): load(item) for name, item in sets.items() if name[0] != "#"}


def _flat(tree: Mapping[str, Any]) -> Variables:
    variables = dict(_flatten(tree))
    short = {name.split(".")[-1]: array for name, array in variables.items()}
    structures = {name.rpartition(".")[0] for name in variables} - {""}
    return short if len(short) == len(variables) and len(structures) == 1 else variables


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    for name, value in tree.items():
        if name.startswith("__"):
            continue
        if fields := getattr(getattr(value, "dtype", None), "names", None):
            if fields == ("real", "imag"):
                value = value["real"] + 1j * value["imag"]
            else:
                value = {field: value[field] for field in fields}
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}." if name else prefix)
        elif isinstance(value, list):
            yield prefix + name, np.fromiter(value, dtype=object)
        elif (array := np.asarray(value)).dtype.kind in "Mm" and array.size:
            yield f"{prefix}{name} (s)", (array - array.flat[0]) / np.timedelta64(1, "s")
        else:
            yield prefix + name, array


def find_variable(variables: Variables, wanted: str) -> str:
    """A variable's name, whatever its case, and with or without the unit in brackets."""
    found = (
        ([wanted] if wanted in variables else [])
        or [name for name in variables if folded(name) == folded(wanted)]
        or [name for name in variables if folded(name.partition(" (")[0]) == folded(wanted)]
    )
    if len(found) != 1:
        raise BadInput(f"There is no variable {wanted!r}. It has: {describe(variables)}.")
    return found[0]


def describe(variables: Variables) -> str:
    """Names and shapes, for a message."""
    return ", ".join(f"{name or 'an array'} {a.shape}" for name, a in variables.items()) or "none"


def read_arrays(path: Path, options: Options) -> Table:
    """The series in a file of arrays, side by side."""
    if path.suffix.lower() == ".nc" and not options.samples:
        variables, timed = netcdf.load_series(path)
        return variables_table(variables, replace(options, samples="rows") if timed else options)
    return variables_table(load_variables(path), options)


def variables_table(variables: Variables, options: Options, *, text: bool = False) -> Table:
    """Put the arrays that share a length side by side; with `text`, arrays of strings too."""
    offered = variables
    if options.variable:
        names = [find_variable(variables, name.strip()) for name in options.variable.split(",")]
        offered = {name: variables[name] for name in names}
    series = {
        name: array.squeeze()
        for name, array in offered.items()
        if array.dtype.kind in ("biufU" if text else "biuf")
        and array.size > 1
        and array.squeeze().ndim <= 2
    }
    if not series:
        raise BadInput(
            f"It has no series of real numbers, as (samples,) or (samples, channels). "
            f"Its variables are: {describe(offered)}."
        )
    check_size(sum(array.size for array in series.values()))
    turned = _sideways(series, options)
    series = {name: array.T if name in turned else array for name, array in series.items()}
    votes: Counter[int] = Counter()
    for array in series.values():
        votes[len(array)] += array.size
    usual = votes.most_common(1)[0][0]
    # A series of nearly the usual length is kept, so that using it says that the lengths differ.
    # Where time has the usual length, the other lengths are not series at all.
    slack = 1 if usual in _time_lengths(series) else 2
    near = {n: a for n, a in series.items() if usual / slack <= len(a) <= usual * slack}
    kept = series if options.variable else near
    notes = [f"In {name or 'the array'}, each column is a sample." for name in turned]
    if others := {n: a for n, a in offered.items() if n not in kept and a.size > 1}:
        notes.append(f"Left out: {describe(others)}. --read variable=A,B chooses the variables.")
    check_size(0, sum(array[0].size for array in kept.values()))
    length = max(map(len, kept.values()))
    columns = [column for name, array in kept.items() for column in _columns(name, array, length)]
    scalars = [
        [re.sub(r"(?i)^ts$", "dt", name.split(".")[-1]), str(array.item())]
        for name, array in variables.items()
        if array.size == 1 and array.dtype.kind in "iuf"
    ]
    return Table(
        [replace(column, number=number) for number, column in enumerate(columns, 1)],
        interval_s=stated_interval_s(scalars, "."),
        notes=tuple(notes),
    )


def _time_lengths(series: Variables) -> set[int]:
    return {len(a) for n, a in series.items() if a.ndim == 1 and is_time_name(split_unit(n)[0])}


def _sideways(series: Variables, options: Options) -> list[str]:
    """The matrices whose samples run across, as the file's vectors or their own shape show."""
    lengths = _time_lengths(series) or {len(array) for array in series.values() if array.ndim == 1}

    def sideways(name: str, rows: int, columns: int) -> bool:
        if options.samples:
            return options.samples == "columns"
        if rows in lengths or columns in lengths:
            return columns in lengths and (rows not in lengths or columns > rows)
        if columns > rows > 16 and len(series) == 1:
            raise BadInput(
                f"{name or 'The array'} is {rows} by {columns}, so its samples could run either "
                "way. Pass --read samples=rows or --read samples=columns."
            )
        return columns > rows

    return [name for name, a in series.items() if a.ndim == 2 and sideways(name, *a.shape)]


def _columns(name: str, array: NDArray[Any], length: int) -> Iterator[Column]:
    if array.dtype.kind == "U":
        words = np.full(length, None, dtype=object)
        words[: len(array)] = array.reshape(len(array), -1)[:, 0]
        yield Column(0, np.full(length, np.nan), name, words=words)
        return
    values = np.full((array[0].size, length), np.nan)
    values[:, : len(array)] = array.T
    field = name.split(".")[-1]
    if array.ndim == 1:
        name = field if is_time_name(split_unit(field)[0]) else name
        yield Column(0, values[0], name, split_unit(name)[1])
        return
    unit = split_unit(name)[1] if name.endswith(")") else ""
    if len(values) == 2 and name and looks_like_time(values[0]):
        yield Column(0, values[0], "time")
        yield Column(0, values[1], name, unit)
    else:
        for number, channel in enumerate(values, 1):
            yield Column(0, channel, unit=unit, stand_in=name and f"{name}_{number}")
