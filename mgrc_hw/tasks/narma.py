"""NARMA10: a tenth-order nonlinear filter of noise, which needs both memory and products."""

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import kernel
from mgrc_hw.tasks.problem import GAP, Problem, Split
from mgrc_hw.tasks.task import Task, presets

WASHOUT = 200
_PIECE = 10_000
_DIVERGED = 10.0


def narma10(seed: int, train: int = 4000, test: int = 2000) -> Problem:
    """The input is u[k], uniform in [0, 0.5], and the target is y[k+1], where

    y[k+1] = 0.3 y[k] + 0.05 y[k] (y[k-9] + ... + y[k]) + 1.5 u[k-9] u[k] + 0.1
    """
    rng = np.random.default_rng(seed)
    steps = WASHOUT + train + GAP + test
    u, y = np.zeros(steps), np.zeros(steps + 1)
    start = 0
    # About one draw in 40 diverges, and is drawn again. A long series would never get through
    # whole, so this goes piece by piece, each reaching back to where a divergence may have begun.
    while start < steps:
        first, stop = max(0, start - _PIECE // 10), min(steps, start + _PIECE)
        u[first:stop] = rng.uniform(0, 0.5, stop - first)
        if _filter(u, y, first, stop):
            start = stop
    return Problem(
        u[:, None],
        y[1:, None],
        Split.in_turn(WASHOUT, train, GAP, test),
        washout=WASHOUT,
        input_names=("u",),
        output_names=("y",),
    )


@kernel
def _filter(u: Floats, y: Floats, first: int, stop: int) -> bool:
    for k in range(max(first, 9), stop):
        y[k + 1] = 0.3 * y[k] + 0.05 * y[k] * y[k - 9 : k + 1].sum() + 1.5 * u[k - 9] * u[k] + 0.1
        if y[k + 1] > _DIVERGED:
            return False
    return True


NARMA10 = Task(narma10, presets("narma10"))
