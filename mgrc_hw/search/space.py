"""Which settings to vary, and over which values."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mgrc_hw.errors import BadInput, option
from mgrc_hw.experiments.overrides import Value, as_value
from mgrc_hw.learning.reservoir import Point, Range

Grid = Mapping[str, Sequence[Value]]
"""Each swept setting's values. The last setting changes fastest."""
MAX_POINTS = 100_000
FORMS = "NAME, NAME=A,B,C, NAME=LOW:HIGH, NAME=LOW:HIGH:COUNT or either of those with :log"


@dataclass(frozen=True)
class Axis:
    """A list of values, or a range, or with neither, whatever range the setting usually has."""

    name: str
    values: tuple[Value, ...] = ()
    range: Range | None = None
    count: int | None = None


def parse_axes(over: str | Sequence[str] | Mapping[str, Any] | None) -> list[Axis]:
    """In a mapping, a list is the values, a tuple a range, and None the usual range."""
    if isinstance(over, Mapping):
        over = [_as_text(name, values) for name, values in over.items()]
    axes = [_parse(text) for text in ([over] if isinstance(over, str) else over or ())]
    names = [axis.name for axis in axes]
    for name in names:
        if names.count(name) > 1:
            raise BadInput(f"{option('over')} names {name} twice. Give all its values at once.")
    return axes


def _as_text(name: str, values: Any) -> str:
    if isinstance(values, str | int | float | None):
        return name if values is None else f"{name}={values}"
    return f"{name}={(':' if isinstance(values, tuple) else ',').join(map(str, values))}"


def _parse(text: str) -> Axis:
    name, equals, spec = (part.strip() for part in text.partition("="))
    given = option("over", text)
    wrong = BadInput(
        f"{given} is not of the form {FORMS}. Numbers are finite, with a decimal point."
    )
    if not equals:
        return Axis(name)
    parts = [as_value(part) for part in spec.split(":" if ":" in spec else ",")]
    if "" in parts or any(isinstance(v, float) and not math.isfinite(v) for v in parts):
        raise wrong
    if ":" not in spec:
        return Axis(name, tuple(dict.fromkeys(parts)))
    log = parts[-1] == "log"
    match parts[:-1] if log else parts:
        case [float(low), float(high)]:
            count = None
        case [float(low), float(high), float(number)]:
            if number != int(number) or not 2 <= number <= MAX_POINTS:
                raise BadInput(
                    f"In {given}, the third number is how many values to take, from 2 to "
                    f"{MAX_POINTS:,}. It is not a step."
                )
            count = int(number)
        case _:
            raise wrong
    if not 0 < high - low < math.inf or (log and low <= 0):
        raise BadInput(f"In {given}, LOW must be below HIGH, and for :log above 0.")
    return Axis(name, range=Range(low, high, log), count=count)


def points_of(grid: Grid) -> list[Point]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
