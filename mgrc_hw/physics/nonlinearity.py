"""A node's curve f(u): for NumPy, for the guard, and in a form that the compiler vectorises.

An entry point in the group `mgrc_hw.nodes` leads to a `Nonlinearity`, or just to its function.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import ArrayLike

from mgrc_hw import plugins
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.physics.compiler import exact, inlined, kernel

MIN_P, MAX_P = 1.0, 31.0
MIN_ROWS, MAX_ROWS = 4, 100_000
FEWEST_PIECES, MOST_PIECES = 1 << 8, 1 << 16
TABULATION_ERROR = 1e-7
"""As a share of the peak. Pieces are halved until they are this good, or are `MOST_PIECES`."""
_CUBIC_THROUGH = np.linalg.inv(np.vander(np.linspace(0, 1, 4), increasing=True)).T


class Curve(NamedTuple):
    """What a kernel is given: Mackey-Glass if `p` is set, else `pieces`, else f(u) = u."""

    p: float = 0.0
    pieces: Floats = np.empty((0, 4))
    """Cubics in the place within a piece, from 0 to 1. The constant term is first."""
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
            curve = Curve(0.0, thirds @ _CUBIC_THROUGH, low, count / (high - low), self.periodic)
            saturate(u, len(u), curve)
            if np.abs(u - f).max() <= TABULATION_ERROR * np.abs(f).max() or count == MOST_PIECES:
                return curve
            count *= 2

    @property
    def _samples(self) -> Floats:
        return np.r_[np.linspace(*self.span, 16 * len(self.curve.pieces) + 1), self.knots]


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
    p, whole = curve.p, int(curve.p)
    if len(curve.pieces):
        for i in range(count):
            values[i] = _looked_up(values[i], curve)[0]
    elif whole != p:
        for i in range(count):
            values[i] /= 1.0 + _real_power(abs(values[i]), p)
    elif whole:
        for i in range(count):
            values[i] /= 1.0 + _whole_power(abs(values[i]), whole)


@inlined
def value_and_slope(u: float, curve: Curve) -> tuple[float, float]:
    """f(u) and df/du, inside a kernel."""
    if len(curve.pieces):
        return _looked_up(u, curve)
    damping = 1 / (1 + _real_power(abs(u), curve.p)) if curve.p else 1.0
    return u * damping, damping * (1 - curve.p * (1 - damping))


@kernel
def _differentiate(values: Floats, curve: Curve) -> None:
    for i in range(len(values)):
        values[i] = value_and_slope(values[i], curve)[1]


@inlined
def _looked_up(u: float, curve: Curve) -> tuple[float, float]:
    pieces, count = curve.pieces, len(curve.pieces)
    free = (u - curve.start) * curve.pieces_per_unit
    if curve.periodic:
        free -= count * np.floor(free / count)
    place = min(free, count) if free > 0 else 0.0  # NaN, too, stays within the table.
    at = min(int(place), count - 1)
    t, b, c, d = place - at, pieces[at, 1], pieces[at, 2], pieces[at, 3]
    slope = (b + t * (2 * c + 3 * t * d)) * curve.pieces_per_unit
    return pieces[at, 0] + t * (b + t * (c + t * d)), slope if place == free else 0.0


@exact
def saturated_at_8(u: float) -> float:
    """f(u) for the usual node, to the bit. With p known, the power is three multiplications."""
    return u / (1.0 + _whole_power(u, 8))


@inlined
def _whole_power(base: float, exponent: int) -> float:
    result = 1.0
    for bit in (1, 2, 4, 8, 16):
        result *= base if exponent & bit else 1.0
        base *= base
    return result


def _reinterpret(source: Any, target: Any) -> Any:
    def signature(context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(signature)


_bits = _reinterpret(types.float64, types.int64)
_from_bits = _reinterpret(types.int64, types.float64)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER = 1.5 * 2.0**52
"""Adding this leaves a number's nearest integer in the low bits of the sum."""
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_LOG2_SERIES = tuple(2 / math.log(2) / n for n in range(15, 0, -2))
_EXP2_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(10, -1, -1))


@inlined
def _real_power(base: float, exponent: float) -> float:
    """base^exponent to 1e-12. A call of libm's `pow` would keep the loop from vectorising."""
    # Below 1e-300 or above 2^1000 the power no longer changes f.
    bits = _bits(max(base, 1e-300))
    octave = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = _from_bits(bits - (octave << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    log2 = _from_bits(octave + _ROUNDER_BITS) - _ROUNDER + ratio * _horner(_LOG2_SERIES, ratio**2)
    power = min(max(exponent * log2, -1000.0), 1000.0)
    rounded = power + _ROUNDER
    scale = _from_bits((_bits(rounded) - _ROUNDER_BITS + 1023) << 52)
    return scale * _horner(_EXP2_SERIES, power - (rounded - _ROUNDER))


@inlined
def _horner(coefficients: tuple[float, ...], x: float) -> float:
    total = coefficients[0]
    for i in range(1, len(coefficients)):
        total = total * x + coefficients[i]
    return total
