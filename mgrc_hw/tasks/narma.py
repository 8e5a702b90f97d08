"""NARMA: a nonlinear filter of noise, which needs both memory and products. And delayed parity."""

from functools import partial

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.errors import whole
from mgrc_hw.physics.compiler import kernel
from mgrc_hw.tasks.problem import GAP, Classes, Problem, Split
from mgrc_hw.tasks.task import Task, presets

WASHOUT = 200
_PIECE = 10_000
_DIVERGED = 10.0


def narma(seed: int, train: int = 4000, test: int = 2000, order: int = 10) -> Problem:
    """The input is u[k], uniform in [0, 0.5], and the target is y[k+1], where for order n

    y[k+1] = a y[k] + b y[k] (y[k-n+1] + ... + y[k]) + 1.5 u[k-n+1] u[k] + c

    docs/reference/tasks.md has the published constants of each order, and the equation of order 2.
    """
    rng, order = np.random.default_rng(seed), whole("order", order, 2, 100)
    steps = WASHOUT + train + GAP + test
    u, y = np.zeros(steps), np.zeros(steps + 1)
    start = 0
    # About one draw in 40 diverges, and is drawn again. A long series would never get through
    # whole, so this goes piece by piece, each reaching back to where a divergence may have begun.
    while start < steps:
        first, stop = max(0, start - _PIECE // 10), min(steps, start + _PIECE)
        u[first:stop] = rng.uniform(0, 0.5, stop - first)
        if _filter(u, y, first, stop, order):
            start = stop
    split = Split.in_turn(WASHOUT, train, GAP, test)
    return Problem(u, y[1:], split, washout=WASHOUT, input_names=("u",), output_names=("y",))


@kernel
def _filter(u: Floats, y: Floats, first: int, stop: int, order: int) -> bool:
    a, b, c = (0.2, 0.04, 0.001) if order == 30 else (0.3, 0.05, 0.1 if order <= 10 else 0.01)
    for k in range(max(first, order - 1), stop):
        old = k - order + 1
        y[k + 1] = a * y[k] + b * y[k] * y[old : k + 1].sum() + 1.5 * u[old] * u[k] + c
        if order == 2:
            y[k + 1] = 0.4 * y[k] + 0.4 * y[k] * y[k - 1] + 0.6 * u[k] ** 3 + 0.1
        elif order > 10 and order != 30:
            y[k + 1] = np.tanh(y[k + 1])
        if y[k + 1] > _DIVERGED:
            return False
    return True


def _of_order(order: int, seed: int, train: int = 4000, test: int = 2000) -> Problem:
    return narma(seed, train, test, order)


def parity(
    seed: int, train: int = 4000, test: int = 4000, order: int = 3, delay: int = 1
) -> Problem:
    """Tell whether an odd number of `order` random bits are 1. The newest is `delay` steps old."""
    order, delay = whole("order", order, 1, 50), whole("delay", delay, 0, 50)
    bits = np.random.default_rng(seed).integers(2, size=WASHOUT + train + GAP + test)
    odd = np.convolve(bits, [0] * delay + [1] * order)[: len(bits)] % 2
    return Problem(
        bits.astype(float),
        odd.astype(float),
        Split.in_turn(WASHOUT, train, GAP, test),
        washout=WASHOUT,
        classes=Classes(("0", "1"), np.array([[0.0], [1.0]]), error_name="bit_error_rate"),
        input_names=("bit",),
        output_names=("parity",),
        notes=(f"The parity of {order} bit(s), of which the newest is {delay} step(s) old.",),
    )


NARMA, PARITY = Task(narma, presets("narma10")), Task(parity, presets("parity"))
NARMA2, NARMA5, NARMA10, NARMA20, NARMA30 = (
    Task(partial(_of_order, order), presets("narma10")) for order in (2, 5, 10, 20, 30)
)
