"""Make a signal of a table: set time apart, judge it, and note what is irregular."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mgrc_hw.datafiles.clocks import Clock, find_clocks, rising_share
from mgrc_hw.datafiles.options import Options
from mgrc_hw.datafiles.sampling import REMEDY, Sampling, analyse
from mgrc_hw.datafiles.signal import Signal, first_fault
from mgrc_hw.datafiles.table import Column, Table, listing
from mgrc_hw.errors import BadInput


def to_signal(path: Path | None, table: Table, options: Options) -> Signal:
    """Split a table into time and channels."""
    clocks = find_clocks(table, options)
    if clocks and rising_share(-clocks[0].ticks) == 1:
        note = "The newest row comes first in the file, so the rows were reversed."
        table = table.take(slice(None, None, -1)).noting(note)
        clocks = find_clocks(table, options)
    if clocks and (inner := _without_blank_ends(table, clocks)):
        table, clocks = inner, find_clocks(inner, options)
    timing = {clock.column.number for clock in clocks}
    others = [column for column in table.columns if column.number not in timing]
    channels = [column for column in others if not column.is_text]
    if not channels:
        raise BadInput(
            f"There is no column of numbers apart from time ({listing(table.columns)}). If they "
            "were misread, pass --read separator=..., --read decimal=... or --read time=none."
        )
    clock = clocks[0] if clocks else None
    sampling = _sampling(table, clock, options)
    # Some commands work across gaps, so the note on them asks for nothing.
    fault = sampling.fault
    if fault and sampling.slots is not None:
        fault = fault.removesuffix(REMEDY).strip()
    notes = [*table.notes, clock and clock.assumption, sampling.remark, fault]
    if not clock and not options.time and channels[1:] and rising_share(channels[0].values) == 1:
        notes.append(f"If {channels[0].name} is time, pass --read time={channels[0].number}.")
    if len(channels) > max(16, len(channels[0].values)) and not options.samples:
        notes.append("If each column is a sample, not a channel, pass --read samples=columns.")
    if table.screen_unit and not sampling.interval_s and not sampling.fault:
        notes.append(
            f"The horizontal unit, {table.screen_unit}, may be only the screen's, so the sample "
            "interval is not known. Pass --read interval_s=SECONDS."
        )
    if text := [column for column in others if column.is_text]:
        notes.append(f"Columns of text are not channels: {listing(text)}.")
    values = np.empty((len(channels[0].values), len(channels)))
    for index, column in enumerate(channels):
        values[:, index] = column.values
    # The table is kept for messages; it shares the signal's memory.
    shared = {c.number: replace(c, values=values[:, i]) for i, c in enumerate(channels)}
    table = replace(table, columns=[shared.get(c.number, c) for c in table.columns])
    return Signal(
        path=path,
        values=values,
        channels=[column.name for column in channels],
        units=[column.unit for column in channels],
        time_s=None if clock is None or clock.counts else clock.ticks,
        sample_interval_s=sampling.interval_s and float(f"{sampling.interval_s:.10g}"),
        notes=[note for note in (*notes, *_channel_notes(table, channels)) if note],
        numbers=[column.number for column in channels],
        _table=table,
        _sampling=sampling,
    )


def _without_blank_ends(table: Table, clocks: Sequence[Clock]) -> Table | None:
    """Scopes write time for the whole screen, and values only where they have some."""
    blank = np.ones(len(clocks[0].ticks), dtype=bool)
    for column in set(table.columns) - {clock.column for clock in clocks}:
        blank &= ~column.filled
    before, after = int(blank.argmin()), int(blank[::-1].argmin())
    if not before + after:
        return None
    note = f"{before} row(s) at the start and {after} at the end have only time, and were left out."
    return table.take(slice(before, len(blank) - after)).noting(note)


def _sampling(table: Table, clock: Clock | None, options: Options) -> Sampling:
    stated = table.interval_s
    if options.interval_s or clock is None:
        return Sampling(options.interval_s or stated)
    sampling = analyse(clock.ticks, table.row, "" if clock.counts else " s", exact=clock.counts)
    measured = sampling.interval_s
    if measured is None:
        return sampling if sampling.fault else Sampling(stated)
    if clock.counts:
        return replace(sampling, interval_s=stated and stated * round(measured))
    # The stated interval may be rounded too, and then a long run of exact stamps knows better.
    tolerance = 1e-3 if sampling.remark else min(1e-3, 0.01 / len(clock.ticks))
    if stated and abs(measured / stated - 1) < tolerance:
        return replace(sampling, interval_s=stated)
    if stated and abs(measured / stated - 1) > 0.05:
        remark = f"The file states an interval of {stated:.6g} s, but its time stamps are used."
        sampling = replace(sampling, remark=remark)
    return sampling


def _fault_note(table: Table, column: Column) -> str | None:
    missing = np.flatnonzero(np.isnan(column.values))
    if (fault := first_fault(table, column, allow_missing=True)) or not missing.size:
        return fault
    return (
        f"Row {table.row(int(missing[0]))}, column {column.name!r} has no value; "
        f"{len(missing):,} missing in all."
    )


def _channel_notes(table: Table, channels: Sequence[Column]) -> list[str]:
    empty = [column for column in channels if np.isnan(column.values).all()]
    others = sorted(set(channels) - set(empty), key=lambda column: column.number)
    faults = [fault for column in others if (fault := _fault_note(table, column))]
    notes = faults[:5]
    if len(faults) > 5:
        notes.append(f"{len(faults) - 5} more channels have missing values.")
    if empty:
        notes.append(f"These columns hold only NaN: {listing(empty)}.")
    if any(c.heading.isdecimal() and c.heading != str(c.number) for c in channels):
        notes.append(
            "Some channels have numbers for names, and a name comes first: to choose by place, "
            f"write 'column {channels[0].number}'."
        )
    return notes
