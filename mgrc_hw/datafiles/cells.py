"""What one cell of a table holds: a number, a date, a missing value or a word."""

import re
import unicodedata
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache

from mgrc_hw.datafiles.dates import is_stamp
from mgrc_hw.datafiles.units import is_unit
from mgrc_hw.errors import BadInput

_MISSING = re.compile(
    r"[-+]?nan(?:\(ind\))?|n/?a|n\.a\.|null|missing|err(?:or)?|over(?:load|flow|range)?|ov[fl]d?"
    r"|[-?.*–—]{1,6}|#+|#n/a|#nv|#\w+(?:/0)?[!?]|-?1\.#\w+",  # noqa: RUF001
    re.IGNORECASE,
)
_NUMBER = {
    decimal: re.compile(
        rf"([-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d+)(?:[{decimal}]\d+)?"
        rf"|[{decimal}]\d+|\d+\.(?!\d))(?:[eEdD][-+]?\d+)?|[-+]?(?i:inf(?:inity)?)) ?(\D\S*)?"
    )
    for decimal, group in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "∞": "inf"})
_ACCOUNTANTS_MINUS = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")


class Kind(Enum):
    BLANK = auto()
    MISSING = auto()
    VALUE = auto()
    WORD = auto()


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
def kind_of(cell: str) -> Kind:
    """Classify a cell, whichever decimal mark it uses."""
    cell = cell.strip()
    if not cell:
        return Kind.BLANK
    if _MISSING.fullmatch(cell):
        return Kind.MISSING
    if quantity(cell, ".") or quantity(cell, ",") or is_stamp(cell):
        return Kind.VALUE
    return Kind.WORD


def decimal_mark(rows: Iterable[tuple[int, list[str]]], separator: str) -> str | None:
    """The decimal mark in these numbered rows, if any; BadInput if it could be either."""
    votes = {".": 0, ",": 0}
    doubtful: dict[str, tuple[int, str]] = {}
    whole = False
    for line, row in rows:
        for cell in row:
            point, comma = quantity(cell, "."), quantity(cell, ",")
            if bool(point) != bool(comma):
                votes["." if point else ","] += 1
            elif point != comma:
                doubtful.setdefault("," if "," in cell else ".", (line, cell.strip()))
            elif point and 100 <= abs(point[0]) < 1000:
                whole = True
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # Semicolons go with decimal commas, so there 987 beside 1.234 suggests thousands.
    if separator == ";" and "," in doubtful:
        return ","
    doubt = doubtful.get(",") or (doubtful.get(".") if separator == ";" and whole else None)
    if doubt:
        raise BadInput(
            f"Row {doubt[0]} has {doubt[1]}, where the mark could set off decimals or thousands. "
            "Pass --read decimal=comma or --read decimal=point."
        )
    return "." if doubtful else None
