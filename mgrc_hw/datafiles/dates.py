"""Dates and clock times as seconds."""

import re
from collections.abc import Sequence
from datetime import date, datetime

import numpy as np
from dateutil import parser

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

DAY_S = 86400.0
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_STAMP = re.compile(
    r"(?P<day>\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d{{4}}年\d\d?月\d\d?日|(?:\d\d?[- ])?{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})?"
    r"(?:(?:^(?:0 days )?|T|,? +)(?P<h>\d+):(?P<m>\d\d)(?::(?P<s>\d\d))?(?:[.,:](?P<fraction>\d+))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT)?(?:(?P<zone_h>[-+]\d\d):?(?P<zone_m>\d\d)?)?)?",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.]\d+")


def is_stamp(cell: str) -> bool:
    """Whether a cell is written like a date, a time of day or both."""
    return bool(cell and _STAMP.fullmatch(cell))


def stamp_seconds(cells: Sequence[str | None], order: str | None) -> Floats:
    """Seconds since the first stamp, with NaN for a cell that holds none."""
    days: dict[str, int] = {}
    day_of = np.zeros(len(cells), dtype=np.intp)
    clock_s = np.full(len(cells), np.nan)
    for sample, cell in enumerate(cells):
        if cell and (match := _STAMP.fullmatch(cell)):
            day_of[sample] = days.setdefault(match["day"] or "", len(days))
            clock_s[sample] = _clock_seconds(match)
    known = ~np.isnan(clock_s)
    if set(days) == {""}:
        # A clock without a date starts again at midnight, and one without hours on the hour.
        turn_s = DAY_S if clock_s[known].max() >= 3600 else 3600
        clock_s[known] += turn_s * np.cumsum(np.diff(clock_s[known], prepend=0) < -turn_s / 2)
        seconds = clock_s
    else:
        ordinals = _ordinals(list(days), order, timed=np.ptp(clock_s[known]) > 0)
        seconds = (ordinals - ordinals[0])[day_of] * DAY_S + clock_s
    return seconds - seconds[known][0]


def compact_date_seconds(values: Floats) -> Floats | None:
    """Seconds since the first of some YYYYMMDD numbers; None if they are not all dates."""
    known = values[~np.isnan(values)]
    if not known.size or known.min() < 1500_00_00 or known.max() > 2200_00_00 or (known % 1).any():
        return None
    distinct, which = np.unique(known, return_inverse=True)
    try:
        ordinals = np.array([date.fromisoformat(f"{day:.0f}").toordinal() for day in distinct])
    except ValueError:
        return None
    seconds = values.copy()
    seconds[~np.isnan(values)] = (ordinals[which] - ordinals[which[0]]) * DAY_S
    return seconds


def _clock_seconds(match: re.Match[str]) -> float:
    _, h, m, s, fraction, half, zone_h, zone_m = match.groups()
    if h is None:
        return 0.0
    if fraction and s is None:  # Spreadsheets show fast stamps as mm:ss.0.
        h, m, s = "0", h, m
    hours = int(h) % 12 + 12 * (half.lower() == "pm") if half else int(h)
    seconds = hours * 3600 + int(m) * 60 + float(f"{s or 0}.{fraction or 0}")
    if zone_h:
        seconds -= int(zone_h) * 3600 + int(zone_h[0] + (zone_m or "0")) * 60
    return seconds


def _ordinals(days: list[str], order: str | None, *, timed: bool) -> Floats:
    def read(day_first: bool) -> Floats:
        return np.array([_ordinal(day, day_first) for day in days])

    parts = [match for day in days if (match := _YEAR_LAST.fullmatch(day))]
    if order or not parts:
        return read(order == "dmy")
    if any(int(part[1]) > 12 or part[2] == "." for part in parts):
        return read(True)
    if any(int(part[3]) > 12 for part in parts) or len(days) == 1:
        return read(False)
    # A log that runs through midnight goes on to the next day, not to the next month.
    for ordinals in (read(True), read(False)):
        if timed and (np.diff(ordinals) == 1).all():
            return ordinals
    raise BadInput(
        f"Dates such as {parts[-1][0]} could have the day or the month first. "
        "Pass --read dates=dmy or --read dates=mdy."
    )


def _ordinal(day: str, day_first: bool) -> float:
    day_first = day_first and bool(_YEAR_LAST.fullmatch(day))
    text = re.sub("[年月]", "-", day).rstrip("日")
    text = re.sub(r"^(?=[A-Za-z]+[- ]\d+$)", "1-", text)  # Jan-58 is a month.
    try:
        return parser.parse(text, dayfirst=day_first, default=datetime(2000, 1, 1)).toordinal()
    except ValueError:
        return np.nan
