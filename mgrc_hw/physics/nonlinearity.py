"""The Mackey-Glass function f(u) = u / (1 + |u|^p), in a form that the compiler vectorises."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import ArrayLike

from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import exact, inlined, kernel

MIN_P, MAX_P = 1.0, 31.0


def mackey_glass(u: ArrayLike, p: float) -> Floats:
    """f(u) = u / (1 + |u|^p), for p from 1 to 31."""
    values = np.array(u, dtype=np.float64, order="C")
    saturate(values.reshape(-1), values.size, float(p))
    return values


def peak(p: float) -> float:
    """The least upper bound of |f|."""
    return float((p - 1) ** (1 - 1 / p) / p)


@kernel
def saturate(values: Floats, count: int, p: float) -> None:
    """Replace the first `count` values by f of them."""
    whole = int(p)
    if whole == p:
        for i in range(count):
            values[i] /= 1.0 + _whole_power(abs(values[i]), whole)
    else:
        for i in range(count):
            values[i] /= 1.0 + _real_power(abs(values[i]), p)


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
