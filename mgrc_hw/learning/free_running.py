"""Forecasting in closed loop, where each forecast is the next input."""

from typing import Any

import numpy as np

from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.device import Floats
from mgrc_hw.learning.reservoir import Reservoir
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.progress import listening, progress
from mgrc_hw.tasks.problem import Layout, Problem

WARM_UP = 2000
"""Steps of the history that are played before a loop is closed."""
STARTS = 10
VALID_ERROR = 0.4
"""A forecast holds until it is this many of the series' standard deviations off."""


def run_free(
    layout: Layout,
    reservoir: Reservoir,
    readout: RidgeReadout,
    inputs: Floats,
    steps: int,
    warm_up: int = WARM_UP,
) -> Floats:
    """The forecasts that follow `inputs`."""
    history = inputs[:, : len(layout.input_names)]
    return reservoir.run_free(readout, history, layout.embedding, steps, warm_up)


def _starts(problem: Problem) -> tuple[Indices, int]:
    """The test rows that free runs start from, and the steps of history that lead each one in."""
    test = problem.split.test
    possible = test[test + problem.free_steps <= test[-1] + 1]
    starts = np.unique(possible[np.linspace(0, len(possible) - 1, STARTS).astype(int)])
    return starts, max(600, 2 * problem.washout)


def free_run_steps(problem: Problem) -> int:
    """All that `scored_free_run` plays."""
    if not problem.free_steps:
        return 0
    starts, warm_up = _starts(problem)
    return int(np.sum(np.minimum(starts + 1, warm_up) + problem.free_steps - 1))


def scored_free_run(
    problem: Problem, reservoir: Reservoir, readout: RidgeReadout
) -> dict[str, Any]:
    """Medians over starts that are spread through the test part, and the first one's forecasts."""
    test, series, steps = problem.split.test, problem.in_units(problem.targets), problem.free_steps
    starts, warm_up = _starts(problem)
    forecasts, errors, valid = [], [], []
    with progress("Running free", len(starts)) as advance, listening(None):
        for start in starts:
            known = problem.inputs[: start + 1]
            ahead = run_free(problem, reservoir, readout, known, steps, warm_up)
            forecasts.append(
                ahead if problem.levels is None else problem.levels[start] + ahead.cumsum(0)
            )
            rows = test[(test >= start) & (test < start + steps)]
            off = (forecasts[-1][rows - start] - series[rows]) / series[test].std(axis=0)
            errors.append(np.sqrt(np.mean(off**2)))
            valid.append(
                int((rows - start)[np.mean(off**2, 1) > VALID_ERROR**2].min(initial=steps))
            )
            advance(1)
    return {
        "forecasts": forecasts[0],
        "nrmse": np.median(errors),
        "valid_steps": np.median(valid),
        "valid_lyapunov_times": problem.lyapunov and problem.lyapunov * np.median(valid),
        "starts": starts,
        "valid_steps_by_start": valid,
    }
