"""Files of named arrays: NPY, NPZ, MAT (versions 4 to 7.3), HDF5 and NetCDF."""

import math
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.datafiles.cells import folded, heads_time, is_time_name, is_unit, split_unit
from mgrc_hw.datafiles.layout import stated_interval_s
from mgrc_hw.datafiles.sampling import looks_like_time
from mgrc_hw.datafiles.table import Column, Options, Table, check_size, reading
from mgrc_hw.errors import BadInput, import_extra

Variables = dict[str, NDArray[Any]]
SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".nc")
_UNWRITTEN = {"i2": -32767, "i4": -2147483647, "f4": 15.0 * 2**119, "f8": 15.0 * 2**119}
"""What NetCDF leaves where nothing was written, unless a variable names its own fill value."""
_MATLAB_HANDLE = 0xDD000000
"""The first number of a reference to an object, which is all that is left if that is lost."""


def read_arrays(path: Path, options: Options) -> Table:
    """The series in a file of arrays, side by side."""
    if path.suffix.lower() != ".nc" or options.samples:
        return variables_table(load_variables(path), options)
    dataset = _load_netcdf(path)
    axes = {dimension: dimension for dimension in dataset.sizes}
    axes |= {name: each.dims[0] for name, each in dataset.variables.items() if each.ndim == 1}
    if len(times := {axis for name, axis in axes.items() if _names_time(name)}) == 1:
        labels, options = set(dataset.sizes) - times, options._replace(samples="rows")
        dataset = dataset.drop_vars(labels, errors="ignore").transpose(*times, ...)
    return variables_table(_with_units(dataset), options)


def load_variables(path: Path) -> Variables:
    """Every array in a file, as `structure.field` if there are several structures."""
    import h5py

    if (suffix := path.suffix.lower()) == ".nc":
        return _with_units(_load_netcdf(path))
    load = _load_matlab if suffix == ".mat" and not h5py.is_hdf5(path) else _load_hdf5
    tree = _load_numpy(path) if suffix in (".npy", ".npz") else load(path)
    found = dict(pair for name, value in tree.items() for pair in _flatten(name.split("/"), value))
    short = {names[-1]: array for names, array in found.items()}
    if len(short) == len(found) and len({names[:-1] for names in found} - {()}) <= 1:
        return short
    return {".".join(names): array for names, array in found.items()}


def check_unpacked_size(path: Path, most: int = 0) -> None:
    with zipfile.ZipFile(path) as archive:
        check_size(size=sum(member.file_size for member in archive.infolist()), most=most)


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
        cause = "It holds pickled Python objects, which are never loaded because they can run code."
        raise BadInput(f"{cause} Save plain arrays of numbers or strings.") from None


def _load_hdf5(path: Path) -> dict[str, Any]:
    import h5py

    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        sets = {name: file[name] for name in names if hasattr(file[name], "dtype")}
        check_size(sum(item.size or 0 for item in sets.values()))
        if path.suffix.lower() == ".mat" and any("MATLAB_class" in file[n].attrs for n in file):
            bare = {n: sets[n][()].T for n in file if n in sets and not sets[n].attrs}
            return _load_matlab(path) | bare  # Some programs leave out the class of numbers.
        return {name: item[()] for name, item in sets.items()}


def _load_matlab(path: Path) -> dict[str, Any]:
    """Each variable, or in place of one that cannot be read, words that say so."""
    with warnings.catch_warnings(action="ignore"):  # They are about how values are displayed.
        from matio import load_from_mat, whosmat
        from scipy.io import loadmat

        listed = {name: about for name, about in whosmat(path).items() if name[:2] != "__"}
        check_size(sum(math.prod(shape) for shape, kind in listed.values() if kind != "sparse"))
        found: dict[str, Any] = {}
        # All at once if possible. Tektronix scopes write a header that only SciPy passes over.
        for names in (list(listed), *([name] for name in listed)):
            for load in (partial(load_from_mat, add_table_attrs=True), loadmat):
                with suppress(Exception):
                    found |= {} if set(names) <= set(found) else load(path, variable_names=names[:])
    return {name: _plain(found.get(name), kind) for name, (_, kind) in listed.items()}


def _plain(value: Any, kind: str = "object") -> Any:
    """A MATLAB value as an array, or as a mapping of the arrays in a table or structure."""
    if hasattr(value, "columns"):
        units = value.attrs.get("VariableUnits") or value.attrs.get("varUnits") or []
        units = units if len(units) == value.shape[1] else [""] * value.shape[1]
        times = {"time": value.index.to_numpy()} if value.index.dtype.kind in "Mm" else {}
        named = zip(value.items(), units, strict=True)
        return times | {_heading(name, unit): cells_of(cells) for (name, cells), unit in named}
    value = np.asarray(value, dtype=object) if hasattr(value, "categories") else value
    if type(value) is not np.ndarray or (value.dtype == "u4" and _MATLAB_HANDLE in value.flat[:1]):
        kind = "sparse matrix" if kind == "sparse" else kind
        return np.array(f"a MATLAB {kind}, not read", object)
    if value.dtype.names:
        items = [{name: _plain(item[name]) for name in value.dtype.names} for item in value.flat]
        if "values" in value.dtype.names and "label" in value.dtype.names:  # Simulink's signals.
            labels = ["".join(map(str, item["label"].flat)) for item in items]
            if not all(labels) or len(set(labels)) < len(labels):
                labels = [f"signal{n}" for n in range(1, len(items) + 1)]
            return {label: item["values"] for label, item in zip(labels, items, strict=True)}
        if len(items) > 1 and all(np.size(cell) == 1 for item in items for cell in item.values()):
            return {name: np.array([item[name] for item in items]) for name in value.dtype.names}
        return items[0] if len(items) == 1 else {str(n): item for n, item in enumerate(items, 1)}
    if value.dtype == object:
        cells: Any = (c if isinstance(c, str | float) else _plain(c) for c in value.flat)
        return np.fromiter((c.item() if getattr(c, "size", 0) == 1 else c for c in cells), object)
    return value.astype(object if value.dtype.kind == "T" else value.dtype, copy=False).squeeze()


def cells_of(series: Any) -> NDArray[Any]:
    """A pandas column or index as dates, durations, floats or objects, with NaN where empty."""
    if series.dtype.kind in "Mm":
        return series.to_numpy(getattr(series.dtype, "base", None))
    return series.to_numpy(float if series.dtype.kind in "biuf" else object, True, np.nan)


def _flatten(names: list[str], value: Any) -> Iterator[tuple[tuple[str, ...], NDArray[Any]]]:
    if fields := getattr(getattr(value, "dtype", None), "names", None):
        value = {field: value[field] for field in fields}
    if not isinstance(value, Mapping):
        yield tuple(names), np.asarray(value)
        return
    for name, part in value.items():
        # Simulink keeps its signals one level below their time.
        nested = name == "signals" and isinstance(part, Mapping)
        yield from _flatten(names if nested else [*names, name], part)


def _load_netcdf(path: Path) -> Any:
    """An xarray dataset of the root group, unpacked by each variable's scale and fill value."""
    xarray = import_extra("xarray", "netcdf")
    with (
        warnings.catch_warnings(action="ignore"),  # Its advice is on how to call it.
        xarray.open_dataset(path, decode_cf=False) as packed,
    ):
        check_size(sum(variable.size for variable in packed.variables.values()))
        for variable in packed.variables.values():
            if fill := _UNWRITTEN.get(variable.dtype.str[1:]):
                variable.attrs.setdefault("_FillValue", variable.dtype.type(fill))
        # As dates, times would be rounded to nanoseconds, and 'ms since trigger' refused.
        return xarray.decode_cf(packed, decode_times=False, decode_timedelta=False).load()


def _with_units(dataset: Any) -> Variables:
    variables = {}
    for name, each in dataset.variables.items():
        unit, since, _ = str(each.attrs.get("units", "")).partition(" since ")
        variables[_heading(name, unit)] = (each - each.min() if since else each).to_numpy()
    return variables


def _heading(name: str, unit: str) -> str:
    # Time keeps even an unknown unit, so that it is refused and not taken for seconds.
    return f"{name} ({unit})" if is_unit(unit) or (unit and is_time_name(name)) else name


def _names_time(name: str) -> bool:
    return heads_time(name.split(".")[-1])


def find_variables(variables: Variables, wanted: str) -> list[str]:
    """The array with this name, with or without its unit, or the arrays in such a structure."""
    key, names = folded(wanted), {name: folded(name) for name in variables}
    found = [name for name in names if name == wanted.strip()]
    found = found or [name for name, form in names.items() if key in (form, form.split("(")[0])]
    if not (found := found or [name for name, form in names.items() if form.startswith(key + ".")]):
        raise BadInput(f"There is no variable {wanted!r}. It has: {describe(variables)}.")
    return found


def describe(variables: Variables) -> str:
    """Names and shapes, for a message."""
    shapes = {name: f"({a})" if _is_unread(a) else a.shape for name, a in variables.items()}
    return ", ".join(f"{name or 'an array'} {shape}" for name, shape in shapes.items()) or "none"


def _is_unread(array: NDArray[Any]) -> bool:
    return array.dtype == object and not array.ndim and str(array).endswith(", not read")


def variables_table(variables: Variables, options: Options, *, text: bool = False) -> Table:
    """Put the arrays that share a length side by side; with `text`, arrays of characters too."""
    offered = variables
    if options.variable:
        names = [n for name in options.variable.split(",") for n in find_variables(variables, name)]
        offered = {name: variables[name] for name in names}
    series = {
        name: array.squeeze()
        for name, array in offered.items()
        if array.size > 1
        and array.squeeze().ndim <= (2 if array.dtype.kind in "biuf" else 1)
        and (array.dtype.kind in "biufMm" + "U" * text or type(array.flat[0]) is str)
    }
    if not any(array.dtype.kind in "biuf" for array in series.values()):
        cause = "It has no series of real numbers, as (samples,) or (samples, channels)."
        raise BadInput(f"{cause} Its variables are: {describe(offered)}.")
    check_size(sum(array.size for array in series.values()))
    turned = _sideways({name: a for name, a in series.items() if a.dtype != object}, options)
    series = {name: array.T if name in turned else array for name, array in series.items()}
    votes: Counter[int] = Counter()
    for array in series.values():
        votes[len(array)] += array.size * (array.dtype != object)
    usual = votes.most_common(1)[0][0]
    # A series of nearly the usual length is kept, so that using it says that the lengths differ.
    # Where time has the usual length, the other lengths are not series at all.
    slack = 1 if usual in _time_lengths(series) else 2
    near = {n: a for n, a in series.items() if usual / slack <= len(a) <= usual * slack}
    kept = series if options.variable else near
    kept = {n: a for n, a in kept.items() if a.dtype != object or len(a) == usual}
    notes = [f"In {name or 'the array'}, each column is a sample." for name in turned]
    sized = {name: a for name, a in offered.items() if a.size > 1 or _is_unread(a)}
    if left := {name: array for name, array in sized.items() if name not in kept}:
        notes.append(f"Left out: {describe(left)}. {reading(variable='A,B')} chooses variables.")
    check_size(0, sum(np.size(array[0]) for array in kept.values()))
    columns = [column for name, array in kept.items() for column in _columns(name, array)]
    scalars = [
        [re.sub(r"(?i)^ts$", "dt", name.split(".")[-1]), str(array.item())]
        for name, array in variables.items()
        if array.size == 1 and array.dtype.kind in "iuf"
    ]
    return Table.of(columns, notes, interval_s=stated_interval_s(scalars, "."))


def _time_lengths(series: Variables) -> set[int]:
    return {len(a) for name, a in series.items() if a.ndim == 1 and _names_time(name)}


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
                f"way. Pass {reading(samples='rows')} or {reading(samples='columns')}."
            )
        return columns > rows

    return [name for name, a in series.items() if a.ndim == 2 and sideways(name, *a.shape)]


def _columns(name: str, array: NDArray[Any]) -> list[Column]:
    if array.ndim == 1:
        return [Column.of(0, array, name.split(".")[-1] if _names_time(name) else name)]
    values, unit = array.T.astype(np.float64), split_unit(name)[1] if name.endswith(")") else ""
    if len(values) == 2 and name and looks_like_time(values[0]):
        return [Column(0, values[0], "time"), Column(0, values[1], name, unit)]
    return [Column(0, v, "", unit, None, name and f"{name}_{n}") for n, v in enumerate(values, 1)]
