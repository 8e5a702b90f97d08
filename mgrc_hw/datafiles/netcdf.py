"""NetCDF files, as named arrays."""

import warnings
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from mgrc_hw.datafiles.table import check_size
from mgrc_hw.datafiles.units import is_time_name, is_unit, split_unit
from mgrc_hw.errors import import_extra

_UNWRITTEN = {"i2": -32767, "i4": -2147483647, "f4": 15.0 * 2**119, "f8": 15.0 * 2**119}
"""What NetCDF leaves where nothing was written, unless a variable names its own fill value."""


def load_netcdf(path: Path) -> dict[str, NDArray[Any]]:
    """The variables of the root group, each named with its unit."""
    return _with_units(_unpacked(path))


def load_series(path: Path) -> tuple[dict[str, NDArray[Any]], bool]:
    """The same, and whether one dimension is time, which then runs down the rows."""
    dataset = _unpacked(path)
    axes = {dimension: dimension for dimension in dataset.sizes}
    axes |= {name: each.dims[0] for name, each in dataset.variables.items() if each.ndim == 1}
    times = {axis for name, axis in axes.items() if is_time_name(split_unit(name)[0])}
    if len(times) != 1:
        return _with_units(dataset), False
    labels = set(dataset.sizes) - times
    return _with_units(dataset.drop_vars(labels, errors="ignore").transpose(*times, ...)), True


def _unpacked(path: Path) -> Any:
    """An xarray dataset, unpacked by each variable's scale and fill value."""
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


def _with_units(dataset: Any) -> dict[str, NDArray[Any]]:
    variables = {}
    for name, variable in dataset.variables.items():
        unit, since, _ = str(variable.attrs.get("units", "")).partition(" since ")
        # Time keeps even an unknown unit, so that it is refused and not taken for seconds.
        heading = f"{name} ({unit})" if is_unit(unit) or (unit and is_time_name(name)) else name
        variables[heading] = (variable - variable.min() if since else variable).to_numpy()
    return variables
