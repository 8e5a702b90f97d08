"""A node's curve f(u): for NumPy, for the guard, and in a form that the compiler vectorises.

An entry point in the group `mgrc_hw.nodes` leads to a `Nonlinearity`, or just to its function.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mgrc_hw import plugins
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.physics.compiler import (
    LANES,
    bits,
    borrowing,
    clamp,
    fabs,
    floor,
    four_from,
    from_bits,
    kernel,
    load,
    rint,
    store,
)

MIN_P, MAX_P = 1.0, 31.0
MIN_ROWS, MAX_ROWS = 4, 100_000
FEWEST_PIECES, MOST_PIECES = 1 << 8, 1 << 16
CORNER = 0.08
"""The least sudden change of slope that counts as one."""
TABULATION_ERROR = 1e-7
"""As a share of the peak. Pieces are halved until they are this good, or are `MOST_PIECES`."""
_CUBIC_THROUGH = np.linalg.inv(np.vander(np.linspace(0, 1, 4), increasing=True)).T


class Curve(NamedTuple):
    """What a kernel is given: Mackey-Glass if `p` is set, else `pieces`, else f(u) = u."""

    p: float = 0.0
    pieces: Floats = np.empty((0, 4))
    """Cubics in the place within a piece, from 0 to 1, with the constant term first. The first and
    the last piece lie beyond the span."""
    start: float = 0.0
    pieces_per_unit: float = 0.0
    periodic: bool = False


@dataclass(frozen=True, eq=False)
class Nonlinearity:
    """A node's curve, in units of x. Call it on an array.

    >>> Nonlinearity(np.arctan, span=(-50, 50))([0, 1]).round(3)
    array([0.   , 0.785])
    """

    function: Callable[[Floats], Floats]
    span: tuple[float, float] = (-10.0, 10.0)
    """Beyond it the curve keeps the value that it has at that end."""
    periodic: bool = False
    """The span is one period, and the curve repeats instead."""
    kind: str = "function"
    p: float | None = None
    """Only Mackey-Glass has one."""
    knots: Sequence[float] = ()
    """Inputs at which there may be detail too narrow for even sampling to find."""

    def __call__(self, u: ArrayLike) -> Floats:
        values = np.asarray(u, dtype=np.float64)
        return self.function(values if self.periodic else np.clip(values, *self.span))

    def slope(self, u: ArrayLike) -> Floats:
        """df/du."""
        values = np.array(u, dtype=np.float64, order="C")
        _differentiate(values.reshape(-1), self.curve)
        return values

    @cached_property
    def peak(self) -> float:
        """The least upper bound of |f|. It is infinite for the linear node."""
        if p := self.p:
            return float((p - 1) ** (1 - 1 / p) / p)
        return float(np.abs(self(self._samples)).max()) if len(self.curve.pieces) else math.inf

    @cached_property
    def steepest(self) -> float:
        """The greatest |df/du|."""
        if p := self.p:
            return max(1.0, (p - 1) ** 2 / (4 * p))
        return float(np.abs(self.slope(self._samples)).max()) if len(self.curve.pieces) else 1.0

    @cached_property
    def secant(self) -> float:
        """The greatest |f(u) - f(0)| / |u|, which bounds what a weak drive can do."""
        if not len(self.curve.pieces):
            return 1.0
        u = np.r_[self._samples, -self._samples] if self.periodic else self._samples
        u = u[np.abs(u) > 1e-6]
        return float(np.abs((self(u) - self(0.0)) / u).max())

    @cached_property
    def smooth(self) -> bool:
        """Whether it has no corners, nor a measurement's noise, that look like them."""
        if not len(self.curve.pieces):
            return True
        u, step = self._samples[::8], 0.025
        third = np.diff([self(u + step * k) for k in (-1.5, -0.5, 0.5, 1.5)], 3, axis=0)
        return bool(np.abs(third).max() / step < CORNER)

    @cached_property
    def curve(self) -> Curve:
        """For `saturate` and `value_and_slope`."""
        if self.p or self.function is np.positive:
            return Curve(self.p or 0.0)
        (low, high), count = self.span, FEWEST_PIECES
        if not -math.inf < low < high < math.inf:
            raise BadInput(f"The {self.kind} node needs a finite span, not {self.span}.")
        while True:
            u = np.r_[np.linspace(low, high, 6 * count + 1), self.knots]
            with np.errstate(all="ignore"):
                f = np.asarray(self.function(u.copy()), dtype=np.float64)
            if f.shape != u.shape:
                raise BadInput(f"The {self.kind} node must give one value for each of an array's.")
            if not np.isfinite(f).all():
                raise BadInput(
                    f"The {self.kind} node is not finite at u = {u[~np.isfinite(f)][0]:.4g}. "
                    "Give it a span within which it is."
                )
            thirds = np.lib.stride_tricks.sliding_window_view(f[: 6 * count + 1 : 2], 4)[::3]
            pieces = thirds @ _CUBIC_THROUGH
            beyond = pieces[0] if self.periodic else [f[6 * count], 0, 0, 0]
            pieces = np.vstack([[f[0], 0, 0, 0], pieces, beyond])
            curve = Curve(0.0, pieces, low, count / (high - low), self.periodic)
            saturate(u, len(u), curve)
            if np.abs(u - f).max() <= TABULATION_ERROR * np.abs(f).max() or count == MOST_PIECES:
                return curve
            count *= 2

    @property
    def _samples(self) -> Floats:
        return np.r_[np.linspace(*self.span, 16 * len(self.curve.pieces)), self.knots]


@lru_cache(maxsize=64)
def mackey_glass(p: float = 8.0) -> Nonlinearity:
    """f(u) = u / (1 + |u|^p)."""
    if not MIN_P <= p <= MAX_P:
        raise BadInput(f"p must be from {MIN_P:g} to {MAX_P:g}, not {p:g}.")
    function = partial(_evaluated, Curve(float(p)))
    return Nonlinearity(function, (-math.inf, math.inf), kind="mackey-glass", p=float(p))


def table(inputs: ArrayLike, outputs: ArrayLike, rows: Sequence[int] = ()) -> Nonlinearity:
    """A smooth curve through measured points, which never overshoots them and is flat outside.

    `rows` are the points' numbers in a message, if they are not 1, 2, 3 and so on.
    """
    from scipy.interpolate import PchipInterpolator

    u, f = np.array(inputs, dtype=np.float64), np.array(outputs, dtype=np.float64)
    if u.ndim != 1 or u.shape != f.shape:
        raise BadInput(f"A node's table needs an output for each input, not {f.size} for {u.size}.")
    rows = rows or range(1, len(u) + 1)
    if not MIN_ROWS <= len(u) <= MAX_ROWS:
        raise BadInput(
            f"The node's table ends at row {rows[-1] if rows else 0:,}, with {len(u):,} point(s). "
            f"It needs from {MIN_ROWS} to {MAX_ROWS:,}."
        )
    if (bad := ~(np.isfinite(u) & np.isfinite(f))).any():
        raise BadInput(f"Row {rows[int(bad.argmax())]} of the node's table is not finite.")
    if (bad := np.diff(u) <= 0).any():
        at = int(bad.argmax()) + 1
        raise BadInput(
            f"Row {rows[at]} of the node's table has the input {u[at]:g}, after {u[at - 1]:g}. "
            "Sort the rows by rising input, with each input once."
        )
    span = float(u[0]), float(u[-1])
    with np.errstate(over="ignore"):  # It divides by slopes, which may be all but 0.
        return Nonlinearity(PchipInterpolator(u, f), span, kind="table", knots=u.tolist())


def _sin2(u: Floats) -> Floats:
    return np.sin(u) ** 2


SIN2 = Nonlinearity(_sin2, (0.0, math.pi), periodic=True, kind="sin2")
TANH = Nonlinearity(np.tanh, kind="tanh")
LINEAR = Nonlinearity(np.positive, (-math.inf, math.inf), kind="linear")


def named(kind: str, p: float = 8.0) -> Nonlinearity:
    """The node that is registered as `kind`. Only Mackey-Glass takes notice of `p`."""
    found = mackey_glass if kind == "mackey-glass" else plugins.load("nodes", kind)
    if found is table:
        raise BadInput("A table node needs its inputs and outputs.")
    if not callable(found):
        raise BadInput(f"The entry point of the node {kind} must name a function of an array.")
    return mackey_glass(p) if found is mackey_glass else _registered(kind, found)


@lru_cache(maxsize=64)
def _registered(kind: str, found: Any) -> Nonlinearity:
    node = found if isinstance(found, Nonlinearity) else Nonlinearity(found)
    return node if node.kind == kind else replace(node, kind=kind)


def _evaluated(curve: Curve, u: Floats) -> Floats:
    values = np.array(u, order="C")
    saturate(values.reshape(-1), values.size, curve)
    return values


@kernel
def saturate(values: Floats, count: int, curve: Curve) -> None:
    """Replace the first `count` values by f of them."""
    for i in range(0, count - LANES + 1, LANES):
        store(values, i, value_and_slope(load(values, i), curve)[0])
    for i in range(count - count % LANES, count):
        values[i] = value_and_slope(values[i], curve)[0]


@kernel
def _differentiate(values: Floats, curve: Curve) -> None:
    for i in range(len(values)):
        values[i] = value_and_slope(values[i], curve)[1]


@borrowing
def value_and_slope(u: Any, curve: Curve) -> tuple[Any, Any]:
    """f(u) and df/du inside a kernel, for a number or for lanes. An unused slope costs nothing."""
    p, count = curve.p, len(curve.pieces) - 2
    if count > 0:
        place = (u - curve.start) * curve.pieces_per_unit
        if curve.periodic:
            place = place - count * floor(place * (1 / count))
        place = clamp(place, -1.0, count)
        t = place - floor(place)
        a, b, c, d = four_from(curve.pieces, (_whole(floor(place)) + 1) << 2)
        return a + t * (b + t * (c + t * d)), (b + t * (2 * c + 3 * t * d)) * curve.pieces_per_unit
    power = fabs(u)
    if p == 8:
        power = power * power
        power = power * power
        power = power * power
    elif p == 0:
        power = 0 * power
    elif p == int(p):
        for _ in range(1, int(p)):
            power = power * fabs(u)
    else:
        power = _real_power(power, p)
    damping = 1 / (1 + power)
    return u * damping, damping * (1 - p * (1 - damping))


_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER = 1.5 * 2.0**52
"""Adding this leaves a number's nearest integer in the low bits of the sum."""
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_LOG2_SERIES = tuple(2 / math.log(2) / n for n in range(15, 0, -2))
_EXP2_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(10, -1, -1))


@borrowing
def _real_power(base: Any, exponent: float) -> Any:
    """base^exponent to 1e-12. libm's `pow` takes one number at a time."""
    # Below 1e-300 or above 2^1000 the power no longer changes f.
    raw = bits(clamp(base, 1e-300, 1e300))
    octave = (raw - _SQRT_HALF_BITS) >> 52
    mantissa = from_bits(raw - (octave << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    log2 = (
        from_bits(octave + _ROUNDER_BITS) - _ROUNDER + ratio * _horner(_LOG2_SERIES, ratio * ratio)
    )
    power = clamp(exponent * log2, -1000.0, 1000.0)
    return from_bits((_whole(power) + 1023) << 52) * _horner(_EXP2_SERIES, power - rint(power))


@borrowing
def _whole(value: Any) -> Any:
    """The nearest integer."""
    return bits(value + _ROUNDER) - _ROUNDER_BITS


@borrowing
def _horner(coefficients: tuple[float, ...], x: Any) -> Any:
    total = coefficients[0] * x + coefficients[1]
    for i in range(2, len(coefficients)):
        total = total * x + coefficients[i]
    return total
