"""What can be had without a reservoir. Every score stands beside these."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.device import Floats
from mgrc_hw.experiments.training.evaluate import (
    Evaluation,
    Metrics,
    apply,
    evaluate,
    score_test_part,
)
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.progress import listening
from mgrc_hw.tasks.problem import Problem

TAPS = 40
MAX_FEATURES = 1000
"""With more than 25 channels, each gets fewer taps."""
_ROWS_AT_ONCE = 2048


def linear_baseline(problem: Problem) -> Evaluation:
    """The same ridge readout, on the last 40 raw inputs or on up to 40 samples across each case."""
    taps = max(1, min(TAPS, MAX_FEATURES // problem.inputs.shape[1]))
    if problem.cases is not None:
        taps = min(taps, int(np.median(np.diff(problem.cases[problem.train]))))
    with listening(None):
        return evaluate(problem, _features(problem.inputs, problem.cases, taps))


def linear_outputs(readout: RidgeReadout, inputs: Floats, cases: Indices | None) -> Floats:
    """A trained linear baseline's answer to other inputs."""
    return apply(readout, _features(inputs, cases, readout.n_features_in_ // inputs.shape[1]))


def baseline_metrics(problem: Problem, linear: Evaluation) -> dict[str, Metrics]:
    metrics = {"linear": linear.metrics}
    if problem.persistence is not None:
        metrics["persistence"] = score_test_part(problem, problem.persistence)
    return metrics


def _features(inputs: Floats, cases: Indices | None, taps: int) -> Iterator[Floats]:
    return _tapped(inputs, taps) if cases is None else _resampled(inputs, cases, taps)


def _tapped(inputs: Floats, taps: int) -> Iterator[Floats]:
    windows = sliding_window_view(np.pad(inputs, ((taps - 1, 0), (0, 0)), "edge"), taps, axis=0)
    for start in range(0, len(windows), _ROWS_AT_ONCE):
        block = windows[start : start + _ROWS_AT_ONCE]
        yield block.reshape(len(block), -1)


def _resampled(inputs: Floats, cases: Indices, points: int) -> Iterator[Floats]:
    for start in range(0, len(cases), _ROWS_AT_ONCE):
        first, stop = cases[start : start + _ROWS_AT_ONCE].T
        place = np.linspace(first, stop - 1, points, axis=1)
        share = (place % 1)[:, :, None]
        low, high = (inputs[step(place).astype(int)] for step in (np.floor, np.ceil))
        yield (low + share * (high - low)).reshape(len(place), -1)
