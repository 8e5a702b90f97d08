"""Find the columns of a table that hold time or sample numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mgrc_hw.datafiles.dates import DAY_S, compact_date_seconds, is_stamp, stamp_seconds
from mgrc_hw.datafiles.options import Options
from mgrc_hw.datafiles.sampling import analyse
from mgrc_hw.datafiles.table import Column, Table, find_column
from mgrc_hw.datafiles.units import (
    is_index_name,
    is_time_name,
    is_unit,
    mentions_time,
    seconds_in,
    split_unit,
)
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

_NO_UNIT = ("-", "unit", "Sequence")
_PARTS = {1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}


@dataclass(frozen=True, eq=False)
class Clock:
    """A column that orders the samples, in seconds or, if it counts, in samples."""

    column: Column
    ticks: Floats
    counts: bool = False
    assumption: str | None = None


def looks_like_time(values: Floats) -> bool:
    """Whether a column without a heading rises as only time or a sample number does."""
    values = values[np.isfinite(values)]
    if len(values) < 3:
        return False
    steps = np.diff(values)
    if len(values) >= 20 and np.mean(steps > 0) >= 0.95:
        return True
    # Whole numbers that repeat number cases, not samples.
    if (steps <= 0).any() and not (values % 1).any():
        return False
    sampling = analyse(values, int)
    return sampling.interval_s is not None and (len(values) >= 8 or sampling.fault is None)


def time_columns(table: Table) -> list[Column]:
    """The columns whose heading or content says that they hold time."""
    return [
        column
        for column in table.columns
        if (_holds_stamps(column) if column.is_text else _is_time(column, table.interval_s))
    ]


def find_clocks(table: Table, options: Options) -> list[Clock]:
    """Every column of time or sample numbers, with the one to go by first."""
    chosen = options.time
    if (chosen or "").lower() == "none" or (len(table.columns) == 1 and not chosen):
        return []
    found = time_columns(table)
    if chosen:
        first = find_column(table.columns, chosen)
        if (first.is_text or not np.isfinite(first.values).any()) and not _holds_stamps(first):
            raise BadInput(f"{first.name} holds neither numbers nor dates, so it cannot be time.")
        found = [first, *(column for column in found if column is not first)]
    found = found or _unheaded_time(table)
    found += [c for c in table.columns if found and c not in found and _same(c, found[0])]
    clocks = [_clock(table, column, found, options) for column in found]
    if not chosen:
        # Elapsed time has more digits than the date beside it.
        clocks.sort(key=lambda c: (_distinct_share(c.ticks) < 0.9, bool(c.assumption)))
        _check_one_rate(clocks)
    for column in table.columns:
        # Further right, a letter such as x or n is more likely a quantity.
        placed = column is table.columns[0] or len(column.heading) > 1
        if placed and is_index_name(column.heading) and column not in found:
            clocks += [_counter(column)] if _counts(column.values) else []
    return clocks


def _counter(column: Column) -> Clock:
    note = f"Column {column.number} numbers the samples; --read time=none makes it a channel."
    return Clock(column, column.values, counts=True, assumption=note)


def _is_time(column: Column, stated_s: float | None) -> bool:
    """Go by a heading that can mean nothing else; otherwise the values must rise as well."""
    name = split_unit(column.heading)[0]
    timed = bool(
        seconds_in(column.unit) or (column.number == 1 and seconds_in(name) and len(name) > 1)
    )
    if not timed and is_unit(column.unit) and column.unit not in _NO_UNIT:
        return False
    if not np.isfinite(column.values).any():
        return False
    # T is as often a temperature, t a target, and a year just one part of a date.
    if is_time_name(name) and (timed or len(name) > 1) and "year" not in name.lower():
        return True
    if name == "t" or (timed and column.number == 1):
        steps = np.diff(column.values[np.isfinite(column.values)])
        steady = len(steps) and ((steps > 0).mean() > 0.75 or (steps < 0).all())
        return bool(steady) or looks_like_time(column.values)
    if timed or (name and (mentions_time(name) or is_time_name(name))):
        return looks_like_time(column.values) and (name != "T" or _is_even(column))
    if not stated_s or not looks_like_time(column.values):
        return False
    return bool(np.isclose(np.nanmedian(np.diff(column.values)), stated_s, rtol=0.01, atol=0))


def _is_even(column: Column) -> bool:
    return analyse(column.values, int).fault is None


def _is_x_axis(column: Column) -> bool:
    """Whether it is headed as plotting programs head a trace's abscissa: 'X', '/out X'."""
    return not column.unit and bool(re.search(r"\bX\b", column.heading))


def _unheaded_time(table: Table) -> list[Column]:
    numeric = [column for column in table.columns if not column.is_text]
    if len(numeric) < 2:
        return []
    first, last = numeric[0], numeric[-1]
    plain = not first.heading or (_is_x_axis(first) and _is_even(first))
    if plain and looks_like_time(first.values):
        return [first]
    plain = not last.heading and not _counts(last.values)
    return [last] if plain and looks_like_time(last.values) and _is_even(last) else []


def _clock(table: Table, column: Column, found: Sequence[Column], options: Options) -> Clock:
    if column.is_text:
        return Clock(column, stamp_seconds(_stamps(column, found), options.dates))
    name = split_unit(column.heading)[0]
    unit = options.time_unit or column.unit
    if not options.time_unit and (dates := compact_date_seconds(column.values)) is not None:
        return Clock(column, dates)
    if scale := seconds_in(unit) or seconds_in(name):
        return Clock(column, column.values * scale)
    guessed = "" if is_time_name(name) or options.time else "; --read time=none makes it a channel"
    if _counts(column.values) and (table.interval_s or not is_time_name(name)):
        return _counter(column)
    if scale := seconds_in(table.time_unit):
        return Clock(column, column.values * scale)
    if unit and unit not in _NO_UNIT and not options.interval_s:
        raise BadInput(
            f"The unit of {column.name!r}, {unit!r}, is not a known unit of time. "
            "Pass --read time_unit=s (or ms, us, ns, min, h, d)."
        )
    if table.screen_unit and not (table.interval_s or options.interval_s):
        raise BadInput(
            f"{column.name!r} has no unit, and the horizontal unit, {table.screen_unit}, may be "
            f"only the screen's. Pass --read time_unit=s or --read time_unit={table.screen_unit}."
        )
    scale, assumed = _likely_unit(name, column.values, table.interval_s)
    assumption = (
        f"Column {column.number} is taken as time in {assumed}; "
        f"--read time_unit=ms (or another unit) says otherwise{guessed}."
    )
    return Clock(column, column.values * scale, assumption=assumption)


def _likely_unit(name: str, values: Floats, stated_s: float | None) -> tuple[float, str]:
    """Seconds, unless the values are a spreadsheet's days, Unix time or the stated steps."""
    known = values[np.isfinite(values)]
    if name.lower().startswith("dat") and 1e4 < known.min() < 1e6:
        return DAY_S, "days"
    step = np.ptp(known) / max(1, len(known) - 1)
    for scale, unit in _PARTS.items():
        if 1e9 < known.min() * scale < 1e10 or (stated_s and 0.9 < step * scale / stated_s < 1.1):
            return scale, unit
    return 1.0, "seconds"


def _stamps(column: Column, found: Sequence[Column]) -> list[str | None]:
    """A column's stamps; a time of day is joined to the date in the column beside it."""
    assert column.words is not None
    for other in found:
        if abs(other.number - column.number) == 1 and other.is_text and other.words is not None:
            days = [word and word.removesuffix(" 00:00:00") for word in other.words]
            if is_stamp(f"{days[0]} {column.words[0]}"):
                return [f"{day} {clock}" for day, clock in zip(days, column.words, strict=True)]
    return list(column.words)


def _check_one_rate(clocks: Sequence[Clock]) -> None:
    """Refuse channels that each have their own time column, unless they were sampled together."""
    for clock in clocks[1:]:
        a, b = clocks[0].column, clock.column
        if a.is_text or b.is_text or a.unit != b.unit or abs(a.number - b.number) == 1:
            continue
        both = np.isfinite(a.values) & np.isfinite(b.values)
        spans = [np.ptp(column.values[both]) if both.any() else 0 for column in (a, b)]
        if not np.isclose(spans[0], spans[1], rtol=0.01, atol=0):
            raise BadInput(
                f"Columns {a.number} and {b.number} hold time at different rates, so a row is not "
                f"one instant. Pass --read time={a.number} or --read time={b.number}, and use "
                "only the channels that go with it."
            )


def _holds_stamps(column: Column) -> bool:
    if not column.is_text or column.words is None:
        return False
    some = column.words[:: max(1, len(column.words) // 100)]
    return sum(is_stamp(word or "") for word in some) > len(some) / 2


def rising_share(values: Floats) -> float:
    """The share of steps that do not fall; 0 for a column that never rises."""
    steps = np.diff(values[np.isfinite(values)])
    return float(np.mean(steps >= 0)) if (steps > 0).any() else 0.0


def _distinct_share(ticks: Floats) -> float:
    return float(np.count_nonzero(np.diff(ticks)) / max(1, len(ticks) - 1))


def _counts(values: Floats) -> bool:
    """Whether these are whole numbers that nearly always go up by one."""
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    return bool(
        len(steps)
        and not (values % 1).any()
        and np.mean(steps == 1) > 0.5
        and np.mean(steps > 0) > 0.9
    )


def _same(column: Column, time: Column) -> bool:
    """Whether a column that is not named as a quantity repeats the time column."""
    both = np.isfinite(column.values[:1000]) & np.isfinite(time.values[:1000])
    if (column.heading and not _is_x_axis(column)) or both.sum() < 3:
        return False
    a, b = column.values[:1000][both], time.values[:1000][both]
    return bool(np.abs(a - b).max() <= 0.5 * np.ptp(b) / len(b))
