"""What `--over` says: which settings to vary, and over which values."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.overrides import Value, as_value

Point = dict[str, Value]
"""Settings, as `--set` gives them."""
Grid = Mapping[str, Sequence[Value]]
"""Each swept setting's values. The last setting changes fastest."""
MAX_POINTS = 100_000
FORMS = "NAME, NAME=A,B,C, NAME=LOW:HIGH, NAME=LOW:HIGH:COUNT or either of those with :log"


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    whole: bool = False

    def spaced(self, count: int) -> list[float]:
        """`count` values from low to high, or fewer if rounding makes some of them equal."""
        values = (np.geomspace if self.log else np.linspace)(self.low, self.high, count)
        return list(dict.fromkeys(float(round(v) if self.whole else f"{v:.12g}") for v in values))


@dataclass(frozen=True)
class Axis:
    """A list of values, or a range, or with neither, whatever range the setting usually has."""

    name: str
    values: tuple[Value, ...] = ()
    range: Range | None = None
    count: int | None = None


def parse_axes(texts: Sequence[str]) -> list[Axis]:
    axes = [_parse(text) for text in texts]
    names = [axis.name for axis in axes]
    for name in names:
        if names.count(name) > 1:
            raise BadInput(f"--over names {name} twice. Give all its values in one option.")
    return axes


def _parse(text: str) -> Axis:
    name, equals, spec = (part.strip() for part in text.partition("="))
    wrong = BadInput(
        f"--over {text} is not of the form {FORMS}. Numbers are finite, with a decimal point."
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
                    f"In --over {text}, the third number is how many values to take, from 2 to "
                    f"{MAX_POINTS:,}. It is not a step."
                )
            count = int(number)
        case _:
            raise wrong
    if not 0 < high - low < math.inf or (log and low <= 0):
        raise BadInput(f"In --over {text}, LOW must be below HIGH, and for :log above 0.")
    return Axis(name, range=Range(low, high, log), count=count)


def points_of(grid: Grid) -> list[Point]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
