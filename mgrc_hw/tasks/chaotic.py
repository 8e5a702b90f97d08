"""Forecasting the standard chaotic series, after Lü, Yang and Gui, and Wang and others."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.errors import whole
from mgrc_hw.physics import chaotic_series
from mgrc_hw.tasks.problem import GAP, WASHOUT, Problem, Split
from mgrc_hw.tasks.task import Task, presets

TOLERANCE = 0.025
"""Of the series' range. A prediction this close counts as a hit."""
HENON_NOISE = 0.05
MAX_HORIZON = 900
PAPERS_HORIZON = 150
"""Any longer, and training before the papers' test points would reach Lorenz's transient."""
DROPPED, NORMALISED_OVER = 2000, 10_000

SERIES: dict[str, tuple[Callable[[int], Floats], int, int]] = {
    "logistic-kent": (chaotic_series.logistic_kent, 3000, 1000),
    "lorenz": (chaotic_series.lorenz_x, 500, 500),
    "mackey-glass": (chaotic_series.mackey_glass_series, 500, 500),
    "henon": (chaotic_series.henon, 3000, 3000),
}
"""Each with the papers' numbers of training and test points."""
LYAPUNOV = {"logistic-kent": 0.5004, "lorenz": 0.009056, "mackey-glass": 0.0051, "henon": 0.4192}
"""The largest exponents, a step."""


def chaotic(
    name: str, seed: int, train: int | None = None, test: int | None = None, *, horizon: int = 1
) -> Problem:
    """Predict the series, mapped onto [0, 1], `horizon` steps ahead.

    The test points are the papers': they start `train` points after the first 2,000. The washout
    and the gap between the parts are taken out of those 2,000. Only Hénon's noise is seeded.
    Past `PAPERS_HORIZON` the training inputs stay where they are, and the test points move on.
    """
    horizon = whole("horizon", horizon, 1, MAX_HORIZON)
    generate, usual_train, usual_test = SERIES[name]
    train, test, gap = train or usual_train, test or usual_test, GAP + horizon - 1
    stop = DROPPED + train + test + 2 * max(0, horizon - PAPERS_HORIZON)
    series = generate(max(stop, NORMALISED_OVER))
    low, span = series[:NORMALISED_OVER].min(), np.ptp(series[:NORMALISED_OVER])
    if name == "henon":
        series += np.random.default_rng(seed).normal(0, HENON_NOISE, len(series))
    series = (series[:stop, None] - low) / span
    steps = WASHOUT + train + gap + test
    inputs = series[:-horizon][-steps:]
    return Problem(
        inputs,
        series[-steps:],
        Split.in_turn(WASHOUT, train, gap, test),
        horizon=horizon,
        persistence=inputs,
        tolerance=TOLERANCE,
        lyapunov=LYAPUNOV[name],
        input_names=("x",),
        output_names=("x",),
        notes=(f"Forecast {horizon} step(s) ahead, on the series mapped onto [0, 1].",),
    )


LOGISTIC_KENT, LORENZ, MACKEY_GLASS, HENON = (
    Task(partial(chaotic, name), presets(name)) for name in SERIES
)
