"""Find the columns of a table that hold time or sample numbers, and read them as seconds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mgrc_hw.datafiles import cells
from mgrc_hw.datafiles.cells import is_time_name, seconds_in, split_unit
from mgrc_hw.datafiles.sampling import analyse, counts_up, looks_like_time
from mgrc_hw.datafiles.table import Column, Options, Table, reading
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

_DAY_S = 86400.0
_NO_UNIT = ("", "-", "unit", "Sequence")
_PARTS = {1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}
_FRACTION = re.compile(r"frac(?:t\w*)?[ _.(]*[mun]?s|sub[ _-]?s", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Clock:
    """A column that orders the samples, in seconds or, if it counts, in samples."""

    column: Column
    ticks: Floats
    counts: bool = False
    assumption: str = ""


def time_columns(table: Table) -> list[Column]:
    """The columns whose heading or content says that they hold time."""
    return [c for c in table.columns if c.timed or c.is_stamps or _is_time(c, table.interval_s)]


def find_clocks(table: Table, options: Options) -> list[Clock]:
    """Every column of time or sample numbers, with the one to go by first."""
    if (options.time or "").lower() == "none":
        return []
    found = time_columns(table)
    if options.time:
        first = table.find(options.time)
        if (first.is_text or not len(first.finite)) and not first.is_stamps:
            raise BadInput(f"{first.name} holds neither numbers nor dates, so it cannot be time.")
        found = [first, *(column for column in found if column is not first)]
    elif len(table.columns) == 1 and not (found and looks_like_time(found[0].values)):
        return []
    found = found or _unheaded_time(table)
    found += [c for c in table.columns if found and c not in found and _same(c, found[0])]
    clocks = [_clock(table, column, found, options) for column in found]
    if not options.time and clocks[1:]:
        # Elapsed time has more digits than the date beside it.
        steps = {clock: np.count_nonzero(np.diff(clock.ticks)) for clock in clocks}
        most = max(steps.values())
        clocks.sort(key=lambda c: (steps[c] < 0.9 * most, bool(c.assumption), c.column.is_text))
        _check_one_rate(clocks)
    clocks = _with_fraction(table, clocks)
    for column in table.columns:
        # Further right, a letter such as x or n is more likely a quantity.
        placed = column is table.columns[0] or len(column.heading) > 1
        if placed and cells.is_index_name(column.heading) and column not in found:
            clocks += [_counter(column)] if counts_up(column.values) else []
    return clocks


def _with_fraction(table: Table, clocks: list[Clock]) -> list[Clock]:
    """Where stamps are whole seconds, add the rest of the second from the column that holds it."""
    for column in table.columns if clocks else ():
        name, named = split_unit(column.heading)[0], _FRACTION.match(column.heading)
        unit = column.unit if named or is_time_name(name) else column.heading.strip("()[]")
        scale = seconds_in(unit) or seconds_in(name) or bool(named)
        if not (named or 0 < scale < 1) or not (np.floor(rest := column.values * scale) == 0).all():
            continue
        others = [clock for clock in clocks if clock.column is not column]
        whole = [clock for clock in others if not clock.counts and not (clock.ticks % 1).any()]
        # A short record's elapsed milliseconds rise throughout, where a fraction starts again.
        if whole and (named or (np.diff(rest) <= 0).any() or not np.ptp(whole[0].ticks)):
            best = max(whole, key=lambda clock: len(np.unique(clock.ticks)))
            return [replace(best, ticks=best.ticks + rest), *others, Clock(column, rest)]
    return clocks


def _counter(column: Column) -> Clock:
    note = f"The samples are numbered in {column.name}; {reading(time='none')} makes it a channel."
    return Clock(column, column.values, True, note)


def _is_time(column: Column, stated_s: float | None) -> bool:
    """Go by a heading that can mean nothing else; otherwise the values must rise as well."""
    name, unit, first = split_unit(column.heading)[0], column.unit, column.number == 1
    timed = seconds_in(unit) or (first and seconds_in(name) and len(name) > 1)
    if column.is_text or (not timed and cells.is_unit(unit) and unit not in _NO_UNIT):
        return False
    # T is as often a temperature, t a target, and a year just one part of a date.
    if is_time_name(name) and (timed or len(name) > 1) and "year" not in name.lower():
        return len(column.finite) > 0
    if name == "t" or (timed and first):
        steps = np.diff(column.finite)
        steady = len(steps) and ((steps > 0).mean() > 0.75 or (steps < 0).all())
        unix = timed and (column.finite[:1] > 1e9).any()
        return bool(steady or unix) or looks_like_time(column.values)
    if timed or cells.mentions_time(name) or is_time_name(name):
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
    if len(numeric := [column for column in table.columns if not column.is_text]) < 2:
        return []
    first, last = numeric[0], numeric[-1]
    plain = not first.heading or (_is_x_axis(first) and _is_even(first))
    if plain and looks_like_time(first.values):
        return [first]
    plain = not last.heading and looks_like_time(last.values)
    return [last] if plain and not counts_up(last.values) and _is_even(last) else []


def _same(column: Column, time: Column) -> bool:
    """Whether a column that is not named as a quantity repeats the time column."""
    both = np.isfinite(column.values[:1000]) & np.isfinite(time.values[:1000])
    if (column.heading and not _is_x_axis(column)) or both.sum() < 3:
        return False
    a, b = column.values[:1000][both], time.values[:1000][both]
    return bool(np.abs(a - b).max() <= 0.5 * np.ptp(b) / len(b))


def _clock(table: Table, column: Column, found: Sequence[Column], options: Options) -> Clock:
    if column.is_text:
        return Clock(column, _stamp_seconds(_stamps(column, found), options.dates))
    name, unit = split_unit(column.heading)[0], options.time_unit or column.unit
    values, known = column.values, column.finite
    low, high = known.min(initial=np.inf), known.max(initial=-np.inf)
    if not options.time_unit and 15e6 < low < high < 22e6 and not (known % 1).any():
        dates = _elapsed_s(np.char.mod("%.0f", values), format="%Y%m%d")
        if (np.isnan(dates) == np.isnan(values)).all():
            return Clock(column, dates)
    if scale := 1 if column.timed else seconds_in(unit) or seconds_in(name):
        return Clock(column, values * scale)
    if not (is_time_name(name) and not table.interval_s) and counts_up(values):
        return _counter(column)
    if scale := seconds_in(table.time_unit):
        return Clock(column, values * scale)
    remedy = f"Pass {reading(time_unit='s')} (or ms, us, ns, min, h, d)."
    if unit not in _NO_UNIT and not options.interval_s:
        raise BadInput(f"The unit of {name!r}, {unit!r}, is not a known unit of time. {remedy}")
    if table.screen_unit and not (table.interval_s or options.interval_s):
        cause = f"the horizontal unit, {table.screen_unit}, may be only the screen's"
        raise BadInput(f"{column.name!r} has no unit, and {cause}. {remedy}")
    # Seconds, unless the values are a spreadsheet's days, Unix time or the stated steps.
    steps = (high - low) / max(1, len(known) - 1) / (table.interval_s or np.inf)
    likely = [(_DAY_S, "days")] if name.lower().startswith("dat") and 1e4 < low < 1e6 else []
    likely += [(s, n) for s, n in _PARTS.items() if 1e9 < low * s < 1e10 or 0.9 < steps * s < 1.1]
    scale, assumed = (*likely, (1.0, "seconds"))[0]
    note = f"Column {column.number} is taken as time in {assumed}; "
    note += f"{reading(time_unit='ms')} (or another unit) says otherwise"
    if not is_time_name(name) and not options.time:
        note += f"; {reading(time='none')} makes it a channel"
    return Clock(column, values * scale, assumption=note + ".")


def _check_one_rate(clocks: Sequence[Clock]) -> None:
    """Refuse channels that each have their own time column, unless they were sampled together."""
    a, *others = (clock.column for clock in clocks)
    for b in others:
        both = np.isfinite(a.values) & np.isfinite(b.values)
        if not both.any() or a.unit != b.unit or abs(a.number - b.number) == 1:
            continue
        x, y = a.values[both], b.values[both]
        late = a.heading == b.heading and abs(x[0] - y[0]) > np.ptp(x) / max(1, len(x) - 1)
        if late or not np.isclose(np.ptp(x), np.ptp(y), rtol=0.01, atol=0):
            raise BadInput(
                f"Columns {a.number} and {b.number} hold time at different rates or starts, so a "
                f"row is not one instant. Pass {reading(time=a.number)} or "
                f"{reading(time=b.number)}, and use only the channels that go with it."
            )


def _stamps(column: Column, found: Sequence[Column]) -> list[str]:
    """A column's stamps; a time of day is joined to the date in the column beside it."""
    clocks = list(column.texts)
    for other in found:
        if abs(other.number - column.number) == 1 and other.is_text:
            days = [day.removesuffix(" 00:00:00") for day in other.texts]
            if days[0] and clocks[0] and cells.STAMP.fullmatch(f"{days[0]} {clocks[0]}"):
                return list(map("{} {}".format, days, clocks))
    return clocks


def _stamp_seconds(stamps: Sequence[str], order: str | None) -> Floats:
    """Seconds since the first stamp, with NaN for a cell that holds none."""
    if re.match(r"\d{4}-", stamps[0]):
        seconds = _elapsed_s(stamps, format="ISO8601", utc=True)
        if not np.isnan(seconds).any():
            return seconds
    days: dict[str, int] = {}
    day_of, seconds = np.zeros(len(stamps), dtype=np.intp), np.full(len(stamps), np.nan)
    for sample, stamp in enumerate(stamps):
        if stamp and (match := cells.STAMP.fullmatch(stamp)):
            day_of[sample] = days.setdefault(match["day"] or "", len(days))
            seconds[sample] = _clock_seconds(match)
    known = ~np.isnan(seconds)
    if set(days) == {""}:
        # A clock without a date starts again at midnight, and one without hours on the hour.
        turn_s = _DAY_S if seconds[known].max() >= 3600 else 3600
        seconds[known] += turn_s * np.cumsum(np.diff(seconds[known], prepend=0) < -turn_s / 2)
    else:
        seconds += _date_seconds(list(days), order, timed=bool(np.ptp(seconds[known])))[day_of]
    return seconds - seconds[known][0]


def _clock_seconds(match: re.Match[str]) -> float:
    _, h, m, s, fraction, half, zone_h, zone_m = match.groups("")
    if fraction and not s:  # Spreadsheets show fast stamps as mm:ss.0.
        h, m, s = "0", h, m
    hours = int(h) % 12 + 12 * (half.lower() == "pm") if half else int(h or 0)
    zone_s = int(zone_h) * 3600 + int(zone_h[0] + (zone_m or "0")) * 60 if zone_h else 0
    return hours * 3600 + int(m or 0) * 60 + float(f"0{s}.{fraction}") - zone_s


def _date_seconds(dates: list[str], order: str | None, *, timed: bool) -> Floats:
    parts = list(filter(None, (re.fullmatch(r"(\d\d?)([-/.])(\d\d?)[-/.]\d+", d) for d in dates)))
    dates = [re.sub("[年月]", "-", date).rstrip("日") for date in dates]
    dates = [re.sub(r"^(?=[A-Za-z]+[- ]\d+$)", "1-", date) for date in dates]  # Jan-58 is a month.
    shown = [part for part in parts if int(part[1]) > 12 or part[2] == "."]
    if order or shown or not parts or any(int(part[3]) > 12 for part in parts) or len(dates) == 1:
        day_first = bool(parts and (order == "dmy" if order else shown))
        return _elapsed_s(dates, format="mixed", dayfirst=day_first)
    # A log that runs through midnight goes on to the next day, not to the next month.
    for seconds in (_elapsed_s(dates, format="mixed", dayfirst=first) for first in (True, False)):
        if timed and (np.diff(seconds) == _DAY_S).all():
            return seconds
    raise BadInput(
        f"Dates such as {parts[-1][0]} could have the day or the month first. "
        f"Pass {reading(dates='dmy')} or {reading(dates='mdy')}."
    )


def _elapsed_s(dates: object, **how: object) -> Floats:
    import pandas as pd

    found = pd.to_datetime(dates, errors="coerce", **how)
    return (found - found[found.isna().argmin()]).to_numpy() / np.timedelta64(1, "s")
