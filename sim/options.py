"""A virtual bench's options, which arrive as text from the command line."""

import math
from collections.abc import Collection

from mgrc_hw.errors import BadInput, unknown


def one_of(kind: str, name: str, known: Collection[str]) -> str:
    if name not in known:
        raise unknown(kind, name, known)
    return name


def number(name: str, text: str | float, low: float, high: float) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        raise BadInput(f"{name} must be a number from {low:g} to {high:g}, not {text!r}.")
    return value
