"""The options that settle an ambiguous file: `--read key=value` on the command line."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from encodings import search_function
from typing import Any

from mgrc_hw.datafiles.units import seconds_in
from mgrc_hw.errors import BadInput

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
_CHOICES = {
    "separator": SEPARATORS,
    "decimal": {"point": ".", "comma": ","},
    "dates": {"dmy": "dmy", "mdy": "mdy"},
    "blank_rows": {"skip": "skip", "missing": "missing"},
    "samples": {"rows": "rows", "columns": "columns"},
}


@dataclass(frozen=True)
class Options:
    """What the user has said about a file. None leaves the matter to the reader."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    first_row: int | None = None
    blank_rows: str | None = None
    missing: float | None = None
    samples: str | None = None
    time: str | None = None
    time_unit: str | None = None
    dates: str | None = None
    interval_s: float | None = None
    sheet: str | None = None
    group: str | None = None
    variable: str | None = None


def parse_options(given: Mapping[str, Any]) -> Options:
    """Check the user's `key=value` pairs."""
    given = dict(given)
    given |= given.pop("read", None) or {}
    known = [field.name for field in fields(Options)]
    for key in given:
        if key not in known:
            raise BadInput(f"There is no reading option {key!r}. Use one of: {', '.join(known)}.")
    return Options(**{key: _parse(key, str(value)) for key, value in given.items()})


def _parse(key: str, text: str) -> Any:
    def refuse(wanted: str) -> BadInput:
        return BadInput(f"--read {key}={text} is not understood. Give {wanted}.")

    if choices := _CHOICES.get(key):
        value = choices.get(text.strip().lower(), text)
        if value not in choices.values():
            raise refuse(f"one of: {', '.join(choices)}")
        return value
    if key == "time_unit" and seconds_in(text) is None:
        raise refuse("a unit of time such as s, ms, us, ns, min, h or d")
    if key == "encoding" and search_function(text.lower()) is None:
        raise refuse("an encoding such as utf-8, cp1252 or gb18030")
    if key not in ("first_row", "missing", "interval_s"):
        return text.strip()
    try:
        number = int(text) if key == "first_row" else float(text)
    except ValueError:
        raise refuse("a row number" if key == "first_row" else "a number") from None
    if key != "missing" and not 0 < number < math.inf:
        raise refuse("a number above zero")
    return number
