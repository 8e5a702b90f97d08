"""Data in memory: frames, series, arrays and mappings of arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mgrc_hw.datafiles.table import Column, Table
from mgrc_hw.datafiles.units import split_unit
from mgrc_hw.errors import BadInput


def memory_table(data: Any) -> Table:
    import pandas as pd

    if isinstance(data, Mapping):
        data = pd.DataFrame({name: pd.Series(np.asarray(array)) for name, array in data.items()})
    if isinstance(data, pd.Series):
        data = data.to_frame("" if data.name is None else data.name)
    if not isinstance(data, pd.DataFrame):
        array = np.asarray(data)
        if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
            raise BadInput("Give real numbers, as (samples,) or (samples, channels).")
        data = pd.DataFrame(array).rename(columns=lambda _: "")
    named = list(data.items())
    if data.index.name is not None or data.index.dtype.kind in "fMm":
        named.append((data.index.name or "time", data.index.to_series()))
    columns = []
    for number, (name, cells) in enumerate(named, 1):
        unit, words = split_unit(str(name))[1], None
        if cells.dtype.kind in "Mm":
            cells, unit = (cells - cells.min()).dt.total_seconds(), "s"
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
        if cells.dtype.kind == "O":
            words = np.where(np.isnan(values) & cells.notna(), cells.astype(str), np.array(None))
        columns.append(Column(number, values, str(name), unit, words))
    if not columns or not len(data):
        raise BadInput("It holds no samples.")
    return Table(columns)
