"""The sample interval and units, as instruments state them above or beside their data."""

import re
from collections.abc import Sequence

from mgrc_hw.datafiles.cells import Kind, kind_of, quantity
from mgrc_hw.datafiles.units import folded, seconds_in, split_prefix

_INTERVAL = (
    r"(?:sampl(?:e|ing)|time)[ _]?(?:interval|period|step)|sampl(?:e|ing)[ _]?time|delta[ _]?[xt]"
    r"|[xt]?[ _]?inc(?:rement)?|hresolution|[xt]interval|interval|dt|采样间隔"
)
_RATE = (
    r"(?:sampl(?:e|ing)|scan|acquisition)[ _]?(?:rate|freq(?:uency)?)|rate|[fs]s|sr"
    r"|abtastrate|采样频?率"
)
_KEY = re.compile(
    rf"(?:^[\W_]*|[,;] *)(?:(?P<interval>{_INTERVAL})|{_RATE})(?![a-z])"
    r"(?:_(?P<suffix>[a-zµμ]+)| *[(\[](?P<unit>[^)\]]*)[)\]])?[\s:=：,;]*",  # noqa: RUF001
    re.IGNORECASE,
)
_VALUE = re.compile(r"(?:\w+:)?(\+?\.?\d(?:[\d.,]*\d)?(?:[eE][-+]?\d+)?) *([^\s,;]*)")
_RATE_UNIT = re.compile(r"([kKMG]?)(?i:hz|sa?(?:mples)?/s(?:ec)?|sps|)")
_TIME_UNIT = re.compile(r"#*(h|x|horizontal|time)_?units?(?:_label)?[:=,]+(\w+)")
UNIT_KEY = re.compile(r"(?:v|y|vertical)?_?units?(?:_label)?")
NAME_KEY = re.compile(r"(?:trace|channel)_?(?:names?|title)|channel|source")


def states_timing(cell: str) -> bool:
    """Whether a cell begins a statement of the sample interval or rate."""
    return bool(_KEY.match(cell))


def stated_row(rows: Sequence[Sequence[str]], key: re.Pattern[str]) -> Sequence[str]:
    """The last row that starts with this key, with the key blanked; or an empty one."""
    found = [row for row in rows if row and _is_key(row[0], key)]
    return ["" if _is_key(cell, key) else cell for cell in found[-1]] if found else []


def stated_values(rows: Sequence[Sequence[str]], key: re.Pattern[str]) -> list[str]:
    """Every word that these rows give for this key."""
    cells = (cell for row in rows for cell in stated_row([row], key))
    return [cell for cell in cells if kind_of(cell) is Kind.WORD]


def _is_key(cell: str, key: re.Pattern[str]) -> bool:
    return bool(key.fullmatch(folded(cell).strip("#:=")))


def stated_time_units(rows: Sequence[Sequence[str]]) -> tuple[str, str]:
    """The unit of time that these rows state, as (the file's, a scope screen's); one is ''."""
    for row in reversed(rows):
        if found := _TIME_UNIT.match(folded(",".join(row))):
            of_screen = found[1] == "horizontal" and seconds_in(found[2]) != 1
            return ("", found[2]) if of_screen else (found[2], "")
    return "", ""


def stated_interval_s(rows: Sequence[Sequence[str]], decimal: str) -> float | None:
    """The interval that these rows state, with the value after its key or under it."""
    time_unit, screen_unit = stated_time_units(rows)
    bare_s = None if screen_unit else seconds_in(time_unit or "s")
    from_rate = None
    for row, below in zip(rows, [*rows[1:], []], strict=False):
        for at, cell in enumerate(row):
            if not (key := _KEY.search(cell)):
                continue
            rest, after = cell[key.end() :], [c for c in row[at + 1 : at + 4] if c not in ":="]
            if rest and after and after[0][0].isdigit():
                continue  # The separator has cut the number in two.
            texts = [" ".join([rest, *after]).strip(), "" if rest else "".join(below[at : at + 1])]
            found = (_seconds(key, text, decimal, bare_s) for text in texts)
            seconds = next(filter(None, found), None)
            if seconds and key["interval"]:
                return seconds
            from_rate = from_rate or seconds
    return from_rate


def _seconds(key: re.Match[str], text: str, decimal: str, bare_s: float | None) -> float | None:
    """`bare_s` is the unit of an interval that has none of its own, if that is known."""
    if not (value := _VALUE.match(text)):
        return None
    number = quantity(value[1], decimal) or quantity(value[1], "," if decimal == "." else ".")
    if not number or not 0 < number[0] < float("inf"):
        return None
    written = "" if re.match(r"[-+\d]", value[2]) else value[2].rstrip(".")
    unit = key["unit"] or key["suffix"] or written
    if key["interval"]:
        scale = seconds_in(unit) if unit else bare_s
        return scale and number[0] * scale
    rate = _RATE_UNIT.fullmatch(unit)
    return 1 / (number[0] * split_prefix(f"{rate[1]}Hz")[0]) if rate else None
