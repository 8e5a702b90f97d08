"""A record read from a file, which gives out its samples only if they are sound."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mgrc_hw.datafiles.cells import Kind, kind_of
from mgrc_hw.datafiles.sampling import Sampling
from mgrc_hw.datafiles.table import Column, Table, check_size, find_column, listing
from mgrc_hw.datafiles.units import folded, split_unit
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

if TYPE_CHECKING:
    from pandas import DataFrame

_FROM_MEMORY = "The data"


@dataclass(frozen=True, eq=False)
class Signal:
    """The channels of a data file, as `read_signal` returns them."""

    path: Path | None
    """None for data from memory."""
    values: Floats
    """(samples, channels), with NaN for a missing value."""
    channels: list[str]
    """Their names. Time, sample numbers and text are not channels."""
    units: list[str]
    """One for each channel; '' where the file gives none."""
    time_s: Floats | None
    """The file's time stamps, with dates counted from the first; None if it has none."""
    sample_interval_s: float | None
    """None if the file does not say, or if sampling is uneven."""
    notes: list[str]
    """Sentences on gaps, uneven sampling and whatever was assumed."""
    numbers: list[int]
    """Each channel's place among every column of the file, from 1."""
    _table: Table = field(repr=False)
    _sampling: Sampling = field(repr=False)

    @property
    def name(self) -> str:
        """What messages call it."""
        return str(self.path or _FROM_MEMORY)

    def to_frame(self) -> "DataFrame":
        """The channels as a pandas DataFrame, indexed by `time_s` if time is known."""
        import pandas as pd

        time_s = self.time_s
        if time_s is None and self.sample_interval_s:
            time_s = np.arange(len(self.values), dtype=np.float64) * self.sample_interval_s
        index = None if time_s is None else pd.Index(time_s, name="time_s")
        return pd.DataFrame(self.values, index, self.channels, copy=True)

    def index(self, column: str | int) -> int:
        """The channel with this name, or with this number among every column of the file."""
        if (index := self._indices.get(column)) is not None:
            return index
        with naming(self.path):
            found = find_column(self._table.columns, column)
            if found.number in self.numbers:
                return self.numbers.index(found.number)
            if found.is_text:
                raise BadInput(
                    f"Column {found.number} ({found.name}) holds text, not numbers. "
                    f"The channels are: {', '.join(self.channels[:40])}."
                )
            raise BadInput(
                f"Column {found.number} ({found.name}) was read as time or as the sample number. "
                f"Choose a channel ({', '.join(self.channels[:40])}), or pass --read time=none."
            )

    def matching(self, patterns: Sequence[str], besides: Sequence[str | int] = ()) -> list[int]:
        """The numbers of the columns that these names, numbers, ranges (4-30) or wildcards mean.

        Ranges and wildcards (*_V) leave out `besides` and the channels that hold no value.
        """
        left_out = {self.index(column) for column in besides}
        left_out |= set(np.flatnonzero(np.isnan(self.values).all(axis=0)).tolist())
        found: list[int] = []
        for pattern in patterns:
            ends = re.fullmatch(r"(\d+)-(\d+)", folded(pattern))
            if pattern in self._indices or not (ends or "*" in pattern):
                found.append(self.index(pattern))
                continue
            wanted = re.compile(".*".join(map(re.escape, folded(pattern).split("*"))))
            some = [
                index
                for index, (number, name) in enumerate(
                    zip(self.numbers, self.channels, strict=True)
                )
                if (ends and int(ends[1]) <= number <= int(ends[2]))
                or any(wanted.fullmatch(folded(form)) for form in (name, split_unit(name)[0]))
            ]
            if not (some := [index for index in some if index not in left_out]):
                raise BadInput(
                    f"{self.name}: No channel with values matches {pattern!r}. "
                    f"The columns are: {listing(self._table.columns)}."
                )
            found += some
        return [self.numbers[index] for index in dict.fromkeys(found)]

    def row(self, sample: int) -> int:
        """The file's line that holds this sample; for a binary file, its number from 1."""
        return self._table.row(sample)

    def select(self, columns: Sequence[str | int]) -> Floats:
        """These columns as (samples, k), or BadInput unless they are finite, whole and even."""
        indices = self._each(columns)
        self._check(indices, allow_missing=False)
        return self.values[:, indices]

    def on_grid(self, columns: Sequence[str | int]) -> Floats:
        """These columns on the even time grid, with NaN for every missing sample."""
        indices = self._each(columns)
        self._check(indices, allow_missing=True)
        if (slots := self._sampling.slots) is None:
            return self.values[:, indices]
        with naming(self.path):
            check_size(int(slots[-1]) * len(indices))
        grid = np.full((slots[-1] + 1, len(indices)), np.nan)
        grid[slots] = self.values[:, indices]
        return grid

    @cached_property
    def _indices(self) -> dict[str | int, int]:
        """Numbers and exact names, so that choosing thousands of channels takes no search."""
        counts = Counter(column.name for column in self._table.columns)
        names = [(name, n) for n, name in enumerate(self.channels) if counts[name] == 1]
        return dict([*names, *((number, n) for n, number in enumerate(self.numbers))])

    def _each(self, columns: Sequence[str | int]) -> list[int]:
        """A bare name is one column, and not one for each of its letters."""
        return [self.index(c) for c in ([columns] if isinstance(columns, str) else columns)]

    def _check(self, indices: Sequence[int], *, allow_missing: bool) -> None:
        columns = {column.number: column for column in self._table.columns}
        with naming(self.path):
            for index in indices:
                column = columns[self.numbers[index]]
                if fault := first_fault(self._table, column, allow_missing=allow_missing):
                    raise BadInput(fault)
            gaps = self._sampling.slots is not None
            if self._sampling.fault and not (gaps and allow_missing):
                raise BadInput(self._sampling.fault)


@contextmanager
def naming(path: Path | str | None) -> Iterator[None]:
    """Put the file's name before any refusal, since a command may read several files."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{path or _FROM_MEMORY}: {error}") from None


def first_fault(table: Table, column: Column, *, allow_missing: bool = False) -> str | None:
    """A sentence on the first cell of a column that is not a finite number, if there is one."""
    values, words = column.values, column.words
    bad = np.isinf(values) if allow_missing else ~np.isfinite(values)
    if allow_missing and words is not None:
        for sample in np.flatnonzero(words.astype(bool) & np.isnan(values)):
            bad[sample] = kind_of(words[sample]) is not Kind.MISSING
    if not bad.any():
        return None
    at = int(bad.argmax())
    name = column.name if column.name.startswith("column ") else f"column {column.name!r}"
    where = f"Row {table.row(at)}, {name}"
    if words is not None and words[at]:
        return f"{where} holds {words[at][:60]!r}, which is not a number. Correct that cell."
    if np.isinf(values[at]):
        return f"{where} is infinite (inf), as an overrange reading is. Use a stretch without it."
    if np.isnan(values[at:]).all():
        if at == 0:
            return f"{where} has no value (NaN), nor has any row below. Choose another column."
        return (
            f"{where} has no value, nor has any row below, so the lengths differ: {at} samples "
            f"against {len(values)}. Cut the columns to one length."
        )
    remedy = "Fill it in, or use a stretch without gaps."
    if table.rows is not None and len(table.columns) == 1:
        remedy += " If blank lines are not samples, pass --read blank_rows=skip."
    count = np.count_nonzero(np.isnan(values))
    return f"{where} has no value (blank or NaN; {count:,} missing in all). {remedy}"
