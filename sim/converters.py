"""How far a converter's codes lie from a line. Sources: docs/reference/virtual-benches.md."""

from functools import cache
from typing import NamedTuple

import numpy as np

from mgrc_hw.device import Floats


class Linearity(NamedTuple):
    """The largest errors, in codes: of a level (INL), and of a step between two (DNL)."""

    inl: float
    dnl: float


MCP4921, MCP3201 = Linearity(2.0, 0.2), Linearity(1.0, 0.5)
# The AD5541A has 16 bits, of which the top 12 are used.
AD5541A, AD7476A = Linearity(1 / 16, 1 / 16), Linearity(0.75, 0.75)
CARD_OUTPUT, CARD_INPUT = Linearity(2.0, 1.0), Linearity(2.0, 0.5)
SCOPE = Linearity(0.5, 0.25)


@cache
def code_errors(part: Linearity, bits: int) -> Floats:
    """The error of each code of one specimen: a slow wander, and a ripple from code to code."""
    rng = np.random.default_rng([bits, round(100 * part.inl), round(100 * part.dnl)])
    orders = np.arange(1, 9)
    wander = np.sin(np.outer(np.linspace(0, np.pi, 2**bits), orders)) @ (
        rng.standard_normal(len(orders)) / orders
    )
    wander *= (part.inl - part.dnl / 2) / np.abs(wander).max()
    ripple = (part.dnl - np.abs(np.diff(wander)).max()) * rng.uniform(-0.5, 0.5, 2**bits)
    return wander + ripple


def error_at(codes: Floats, part: Linearity, bits: int) -> Floats:
    """The error of the code nearest to each value, which counts from mid-scale."""
    return code_errors(part, bits).take((codes + 2 ** (bits - 1) + 0.5).astype(int), mode="clip")
