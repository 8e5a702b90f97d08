"""Column names and the units written in and under them."""

import re
import unicodedata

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
        1e-6: "us μs usec μsec micros microsec microsecond mikrosekunden 微秒",
        1e-3: "ms msec millis millisec millisecond milliseconde millisekunden milisegundo 毫秒",
        1.0: "s sec sek second seconde secondi segundo sekunde sekunden 秒",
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
    if (
        len(units) == 1
        and (name == "t" or mentions_time(name))
        and not re.search(r"\^|/s", heading)
    ):
        return name, units[0]
    return heading, ""


def is_time_name(name: str) -> bool:
    """Whether a column of this name, without its unit, usually holds time."""
    return bool(_TIME_NAME.fullmatch(_words(name)))


def mentions_time(name: str) -> bool:
    """Whether a name such as 'Test time' or 'Time - Plot 0' has a word for time in it."""
    return any(len(word) > 1 and is_time_name(word) for word in _words(name).split())


def is_index_name(name: str) -> bool:
    """Whether a column of this name usually counts the samples."""
    return bool(_INDEX_NAME.fullmatch(_words(name)))


def _words(name: str) -> str:
    return re.sub(r"[\s_.:/-]+", " ", name.casefold()).strip()
