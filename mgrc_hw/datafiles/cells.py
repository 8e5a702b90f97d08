"""What one cell holds: a number, a date, a missing value, or a name with its unit."""

import re
import unicodedata
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from math import nan

_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1.0}
_PREFIXES |= {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_PREFIXED = re.compile(r"([pnuμmkKMG]?)(s|V|A|W|N|m|g|Pa|Hz|Ω|[Oo]hms?|Sa?/s|m/s(?:\^?2)?)")
_SPELT_OUT = re.compile(
    r"(?:milli|micro|kilo)?(?:volt|amp|ampere|watt|newton|met(?:er|re)|degree|count|unit)s?"
    r"|v|sequence|[ad]\.?u\.?|arb\.?.*|dbm?|dbv|rad|deg ?[cf]?|°[cf]?|k|%|pp[mb]|rpm|psi|bar"
    r"|lbf?|lbs|lsb|-",
    re.IGNORECASE,
)
_SECONDS = {
    name: seconds
    for seconds, names in {
        1e-12: "ps picosecond",
        1e-9: "ns nsec nanosecond",
        1e-6: "us μs мкс usec μsec micros microsec microsecond mikrosekunden 微秒",
        1e-3: "ms мс msec millis millisec millisecond milliseconde millisekunden milisegundo 毫秒",
        1.0: "s \u0441 сек sec sek second seconde secondi segundo sekunde sekunden 秒",
        60.0: "min minute",
        3600.0: "h hr hour",
        86400.0: "d day",
        604800.0: "week",
        31557600.0: "yr year",
    }.items()
    for name in names.split()
}
_BRACKETED = re.compile(r"(.*?)\s*[(\[]\s*([^()\[\]]*?)\s*[)\]]")
_SUFFIXED = re.compile(r"(.*?)\s*(?:\bin |[_/, ])\s*([^\s_/,]+)")
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z]{2})(?=[A-Z][a-z])")
_TIME_NAME = re.compile(
    r"(?:(?:rel|relative|abs|absolute|elapsed|sample|unix|date|x) ?)?"
    r"(?:t|times?|time ?stamps?|tout|zeit|temps|tiempo|tempo|tijd|время|时间|時間|時刻)"
    r"(?: ?(?:\d+|rel|abs))?"
    r"|dates?|datum|日期|elapsed|epoch|x value|x axis|seconds?|millis|micros|years?"
)
_INDEX_NAME = re.compile(
    r"|#|x|n|i|k|no|nr|idx|index|row|step|points?|sequence|unnamed 0|序号"
    r"|number|\w+ ?#|(?:sample|scan|record)s?(?: ?(?:#|no|number|index))?"
)
_MISSING = re.compile(
    r"[-+]?nan(?:\(ind\))?|n/?a|n\.a\.|null|missing|err(?:or)?|over(?:load|flow|range)?|ov[fl]d?"
    r"|[-?.*–—]{1,6}|#+|#n/a|#nv|#\w+(?:/0)?[!?]|-?1\.#\w+",  # noqa: RUF001
    re.IGNORECASE,
)
_NUMBER = {
    decimal: re.compile(
        rf"([-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d+)(?:[{decimal}]\d+)?"
        rf"|[{decimal}]\d+|\d+\.(?!\d))(?:[eEdD][-+]?\d+)?|[-+]?(?i:inf(?:inity)?)) ?([^\d.]\S*)?"
    )
    for decimal, group in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "∞": "inf"})
_ACCOUNTANTS_MINUS = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
STAMP = re.compile(
    r"(?P<day>\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d{{4}}年\d\d?月\d\d?日|(?:\d\d?[- ])?{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})?"
    r"(?:(?:^(?:0 days )?|T|,? +)(?P<h>\d+):(?P<m>\d\d)(?::(?P<s>\d\d))?(?:[.,:](?P<fraction>\d+))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT)?(?:(?P<zone_h>[-+]\d\d):?(?P<zone_m>\d\d)?)?)?",
    re.IGNORECASE,
)
_SWAP_MARKS = str.maketrans(",.", ".,")
COMMENT = re.compile(r"(?:#|%|//)+\s*")
Kind = Enum("Kind", "BLANK MISSING VALUE WORD")


def quantity(cell: str, decimal: str) -> tuple[float, str] | None:
    """The number in a cell and the unit typed after it, or None if it holds anything else."""
    if ":" in cell:
        return None
    cell = unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY).strip()
    if cell.startswith("[") != cell.endswith("]"):
        cell = cell.strip("[]").strip()  # The ends of a printed list.
    if negative := _ACCOUNTANTS_MINUS.fullmatch(cell):
        cell = "-" + (negative[1] or negative[2])
    if cell.startswith(("+ ", "- ")):
        cell = cell[0] + cell[1:].lstrip()  # Loggers pad between the sign and the digits.
    match = _NUMBER[decimal].fullmatch(cell)
    if not match or (match[2] and (match[2] == "-" or not is_unit(match[2]))):
        return None
    digits = re.sub("[ ',]" if decimal == "." else "[ '.]", "", match[1])
    return float(digits.replace(",", ".").lower().replace("d", "e")), match[2] or ""


@lru_cache(maxsize=4096)
def read_cell(cell: str, unit: str, decimal: str) -> tuple[float, str]:
    """A cell's number in its column's unit, and its text unless it is a plain number or blank."""
    if "_" not in cell and ":" not in cell:  # Python reads the label 1_2 as twelve.
        with suppress(ValueError):
            return float((cell if decimal == "." else cell.translate(_SWAP_MARKS)) or "nan"), ""
    if not (found := quantity(cell, decimal)) or not found[1]:
        return (found[0], "") if found else (nan, cell)
    (scale, base), (own_scale, own_base) = split_prefix(found[1]), split_prefix(unit)
    # The text is kept too, since 1A may be a label.
    return found[0] * (scale / own_scale) if base == own_base else nan, cell


@lru_cache(maxsize=4096)
def kind_of(cell: str) -> Kind:
    """Classify a cell, whichever decimal mark it uses."""
    if not (cell := cell.strip()) or _MISSING.fullmatch(cell):
        return Kind.MISSING if cell else Kind.BLANK
    valued = quantity(cell, ".") or quantity(cell, ",") or STAMP.fullmatch(cell)
    return Kind.VALUE if valued else Kind.WORD


def folded(name: str) -> str:
    """A name without its case, padding and full-width forms, for comparison."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def seconds_in(unit: str) -> float | None:
    """How many seconds a unit of time holds; None for any other unit."""
    name = folded(unit).rstrip(".")
    return _SECONDS.get(name) or (_SECONDS.get(name.removesuffix("s")) if len(name) > 2 else None)


def split_prefix(unit: str) -> tuple[float, str]:
    """`mV` as (0.001, `V`)."""
    match = _PREFIXED.fullmatch(unicodedata.normalize("NFKC", unit))
    return (_PREFIXES[match[1]], match[2]) if match else (1.0, unit)


def is_unit(text: str) -> bool:
    """Whether this is a unit that labs commonly write."""
    text = unicodedata.normalize("NFKC", text)
    return bool(_PREFIXED.fullmatch(text) or _SPELT_OUT.fullmatch(text) or seconds_in(text))


def split_unit(heading: str) -> tuple[str, str]:
    """`Time (ms)`, `time_ms` or `Time in ms` as the name and the unit, which may be ''."""
    heading = unicodedata.normalize("NFKC", heading).strip()
    if match := _BRACKETED.fullmatch(heading):
        name, unit = match[1], match[2].removeprefix("in ")
        # Brackets also hold remarks and node names, as in V(out).
        if is_unit(unit) or not name or is_time_name(name):
            return name, unit
    elif match := _SUFFIXED.fullmatch(heading):
        name, unit = match.groups()
        # The last letter of "Channel A" or "node_d" is not a unit.
        if is_unit(unit) and (len(unit) > 1 or unit in "Vv" or not name or is_time_name(name)):
            return name, unit
    # A unit of time may stand anywhere: TimeMs, Time..ms., Time (ms) Run 1.
    words = list(filter(None, _WORD_BREAK.split(heading)))
    units = [word for word in words[1:] if 0 < (seconds_in(word) or 0) <= 1]
    name = " ".join(word for word in words if word not in (*units, "in"))
    timed = len(units) == 1 and (name == "t" or mentions_time(name))
    return (name, units[0]) if timed and not re.search(r"\^|/s", heading) else (heading, "")


def is_time_name(name: str) -> bool:
    """Whether a column of this name, without its unit, usually holds time."""
    return bool(_TIME_NAME.fullmatch(_words(name)))


def heads_time(heading: str) -> bool:
    return is_time_name(split_unit(heading)[0])


def mentions_time(name: str) -> bool:
    """Whether a name such as 'Test time' or 'Time - Plot 0' has a word for time in it."""
    return any(len(word) > 1 and is_time_name(word) for word in _words(name).split())


def is_index_name(name: str) -> bool:
    """Whether a column of this name usually counts the samples."""
    return bool(_INDEX_NAME.fullmatch(_words(name)))


def _words(name: str) -> str:
    return re.sub(r"[\s_.:/-]+", " ", name.casefold()).strip()
