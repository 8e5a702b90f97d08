"""A table split into time and channels, which gives out its samples only if they are sound."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.datafiles.cells import folded, split_unit
from mgrc_hw.datafiles.clocks import Clock, find_clocks
from mgrc_hw.datafiles.sampling import Sampling, analyse, rising_share
from mgrc_hw.datafiles.table import Column, Options, Table, check_size, listing, reading
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

_FROM_MEMORY = "The data"


@dataclass(frozen=True, eq=False)
class Signal:
    """The channels of a record, as `read_signal` returns them."""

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

    def to_frame(self) -> Any:
        """The channels as a pandas DataFrame, indexed by `time_s` if time is known."""
        import pandas as pd

        step = self.sample_interval_s
        time_s = step and np.arange(len(self.values)) * step if self.time_s is None else self.time_s
        index = None if time_s is None else pd.Index(time_s, name="time_s")
        return pd.DataFrame(self.values, index, self.channels, copy=True)

    def index(self, column: str | int) -> int:
        """The channel with this name, or with this number among every column of the file."""
        if (index := self._indices.get(column)) is not None:
            return index
        with naming(self.path):
            if (found := self._table.find(column)).number in self.numbers:
                return self.numbers.index(found.number)
            time = f"time or as the sample number, unless you pass {reading(time='none')}"
            what = "holds text, not numbers" if found.is_text else f"was read as {time}"
            others = ", ".join(self.channels[:40])
            raise BadInput(f"Column {found.number} ({found.name}) {what}. Choose from: {others}.")

    def matching(self, patterns: Sequence[str], besides: Sequence[str | int] = ()) -> list[int]:
        """The numbers of the columns that these names, numbers, ranges (4-30) or wildcards mean.

        Ranges and wildcards (*_V) leave out `besides` and the channels that hold no value.
        """
        offered = set(np.flatnonzero(~np.isnan(self.values).all(axis=0)).tolist())
        offered -= {self.index(column) for column in besides}
        found: list[int] = []
        for pattern in patterns:
            ends = re.fullmatch(r"(\d+)-(\d+)", folded(pattern))
            if pattern in self._indices or not (ends or "*" in pattern):
                found.append(self.index(pattern))
                continue
            wanted = re.compile(".*".join(map(re.escape, folded(pattern).split("*")))).fullmatch
            some = [
                n
                for n, name in enumerate(self.channels)
                if (ends and int(ends[1]) <= self.numbers[n] <= int(ends[2]))
                or any(wanted(folded(form)) for form in (name, split_unit(name)[0]))
            ]
            if not offered.intersection(some):
                cause = f"{self.name}: No channel with values matches {pattern!r}."
                raise BadInput(f"{cause} The columns are: {listing(self._table.columns)}.")
            found += sorted(offered.intersection(some))
        return [self.numbers[index] for index in dict.fromkeys(found)]

    def row(self, sample: int) -> int:
        """The file's line that holds this sample; for a binary file, its number from 1."""
        return self._table.row(sample)

    def select(self, columns: Sequence[str | int]) -> Floats:
        """These columns as (samples, k), or BadInput unless they are finite, whole and even."""
        return self._checked(columns, allow_missing=False)

    def on_grid(self, columns: Sequence[str | int]) -> Floats:
        """These columns on the even time grid, with NaN for every missing sample."""
        values = self._checked(columns, allow_missing=True)
        if (slots := self._sampling.slots) is None:
            return values
        with naming(self.path):
            check_size(int(slots[-1]) * values.shape[1])
        grid = np.full((slots[-1] + 1, values.shape[1]), np.nan)
        grid[slots] = values
        return grid

    @cached_property
    def _indices(self) -> dict[str | int, int]:
        """Numbers and exact names, so that choosing thousands of channels takes no search."""
        counts = Counter(column.name for column in self._table.columns)
        names = [(name, n) for n, name in enumerate(self.channels) if counts[name] == 1]
        return dict([*names, *((number, n) for n, number in enumerate(self.numbers))])

    def _checked(self, columns: Sequence[str | int], *, allow_missing: bool) -> Floats:
        # A bare name is one column, and not one for each of its letters.
        indices = [self.index(c) for c in ([columns] if isinstance(columns, str) else columns)]
        every = {column.number: column for column in self._table.columns}
        chosen = [every[self.numbers[n]] for n in indices]
        with naming(self.path):
            self._table.check(chosen, allow_missing=allow_missing)
            if self._sampling.fault and (self._sampling.slots is None or not allow_missing):
                raise BadInput(self._sampling.fault)
        return self.values[:, indices]


@contextmanager
def naming(path: Path | str | None) -> Iterator[None]:
    """Put the file's name before any refusal, since a command may read several files."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{path or _FROM_MEMORY}: {error}") from None


def to_signal(path: Path | None, table: Table, options: Options) -> Signal:
    """Split a table into time and channels."""
    clocks = find_clocks(table, options)
    if clocks and rising_share(-clocks[0].ticks) == 1:
        note = "The newest row comes first in the file, so the rows were reversed."
        table = table.take(slice(None, None, -1)).noting(note)
        clocks = find_clocks(table, options)
    clock, timing = next(iter(clocks), None), {clock.column for clock in clocks}
    others = [column for column in table.columns if column not in timing]
    if not (channels := [column for column in others if not column.is_text]):
        raise BadInput(
            f"There is no column of numbers apart from time ({listing(table.columns)}). If they "
            f"were misread, pass {reading(time='none')}, or the separator or decimal mark. "
            + " ".join(table.notes)
        )
    # Scopes write time for the whole screen, and values only where they have some.
    filled = np.any([column.filled for column in others], axis=0)
    if clock and (before := filled.argmax()) + (after := filled[::-1].argmax()):
        note = f"Rows with only time were left out: {before} at the start and {after} at the end."
        return to_signal(path, table.take(slice(before, len(filled) - after)).noting(note), options)
    numeric = clock and not clock.column.is_text and not clock.column.timed
    if options.time_unit and not numeric and not table.exact:
        remedy = f"Name one with {reading(time='COLUMN')}, or pass {reading(interval_s='SECONDS')}."
        raise BadInput(f"No column of numbers is time, so time_unit does not apply. {remedy}")
    sampling = _sampling(table, clock, options)
    notes = [*table.notes, *(each.assumption for each in clocks if each is clock or each.counts)]
    notes += [sampling.remark or sampling.fault or "", *_channel_notes(table, others)]
    if not clock and not options.time and channels[1:] and rising_share(channels[0].values) == 1:
        notes.append(f"If {channels[0].name} is time, pass {reading(time=channels[0].number)}.")
    if len(channels) > max(16, len(filled)) and not options.samples and path and path.is_file():
        notes.append(f"If each column is a sample, pass {reading(samples='columns')}.")
    values = np.column_stack([column.values for column in channels])
    # The table is kept for messages; it shares the signal's memory.
    shared = {c: replace(c, values=values[:, n]) for n, c in enumerate(channels)}
    return Signal(
        path=path,
        values=values,
        channels=[column.name for column in channels],
        units=[column.unit for column in channels],
        time_s=None if clock is None or clock.counts else clock.ticks,
        sample_interval_s=sampling.interval_s and float(f"{sampling.interval_s:.10g}"),
        notes=list(filter(None, notes)),
        numbers=[column.number for column in channels],
        _table=replace(table, columns=[shared.get(c, c) for c in table.columns]),
        _sampling=sampling,
    )


def _sampling(table: Table, clock: Clock | None, options: Options) -> Sampling:
    stated, interval = table.interval_s, reading(interval_s="SECONDS")
    unstated = Sampling(options.interval_s or stated)
    if table.screen_unit and not unstated.interval_s:
        cause = f"The horizontal unit, {table.screen_unit}, may be only the screen's"
        unstated = Sampling(remark=f"{cause}, so the interval is not known. Pass {interval}.")
    if options.interval_s or clock is None:
        return unstated
    remedy = f"Use an even stretch, or pass {interval} to take the rows as they come."
    exact = clock.counts or (table.exact and not table.interval_s)
    found = analyse(clock.ticks, table.row, "" if clock.counts else " s", remedy, exact=exact)
    if found.interval_s is None:
        return found if found.fault else unstated
    if clock.counts:
        step = stated and stated * round(found.interval_s)
        return replace(found, interval_s=step, remark=found.remark or unstated.remark)
    error = abs(found.interval_s / stated - 1) if stated else np.nan
    # The stated interval may be rounded too, and then a long run of exact stamps knows better.
    if error < (1e-3 if found.remark and not found.fault else min(1e-3, 0.01 / len(clock.ticks))):
        return replace(found, interval_s=stated)
    if error > 0.05:
        remark = f"The file states an interval of {stated:.6g} s, but its time stamps are used."
        return replace(found, remark=f"{remark} {found.remark or ''}".strip())
    return found


def _channel_notes(table: Table, columns: Sequence[Column]) -> Iterator[str]:
    text, faults = [column for column in columns if column.is_text], []
    empty = [column for column in columns if not column.is_text and np.isnan(column.values).all()]
    for column in columns:
        if column.is_text or (missing := np.isnan(column.values)).all():
            continue
        if (fault := table.fault(column, allow_missing=True)) or missing.any():
            where = f"Row {table.row(missing.argmax())}, column {column.name!r}"
            faults.append(fault or f"{where} has no value; {missing.sum():,} missing in all.")
    yield f"Columns of text are not channels: {listing(text)}." if text else ""
    yield from faults[:5]
    yield f"{len(faults) - 5} more channels have missing values." if faults[5:] else ""
    yield f"These columns hold only NaN: {listing(empty)}." if empty else ""
    if any(c.heading.isdecimal() and c.heading != str(c.number) for c in columns):
        place = f"to choose by place, write 'column {columns[0].number}'"
        yield f"Some channels have numbers for names, and a name comes first: {place}."
