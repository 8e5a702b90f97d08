"""Train a readout on a reservoir's features and score it, in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mgrc_hw.analysis.metrics import Indices, nearest_code, nrmse
from mgrc_hw.device import Floats
from mgrc_hw.learning.reservoir import Reservoir, picked
from mgrc_hw.models.closed_loop import free_run
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.progress import progress
from mgrc_hw.tasks.problem import Classes, Layout, Problem

Metrics = dict[str, Any]
WARM_UP = 2000
"""Steps of the history that are played before a loop is closed."""
VALID_ERROR = 0.4
"""A forecast holds until it is this many of the series' standard deviations off."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    readout: RidgeReadout
    outputs: Floats
    """(rows, outputs), for every row."""
    metrics: Metrics
    """Over the test rows."""
    validation_nrmse: float | None
    """It owes nothing to the test part, and is what a search may use."""


def evaluate(
    problem: Problem,
    reservoir: Reservoir,
    recorded: Reservoir | None = None,
) -> Evaluation:
    """Of a fitted reservoir, from what it `recorded` if given."""
    source, split = recorded or reservoir, problem.split
    if not (fitted := reservoir.readout):
        features = source.features(problem.stream.until(split.fitted[-1]))
        fitted = fit_readout(features, problem, split.fitted, reservoir.untrained_readout)
    validation = None if reservoir.fits_targets else fitted.validation_nrmse_
    if len(split.validation):
        validation = _held_out_nrmse(problem, reservoir, source)
    outputs = apply(fitted, source.features(problem.stream))
    return Evaluation(fitted, outputs, score_rows(problem, outputs, split.test), validation)


def validation_nrmse(problem: Problem, reservoir: Reservoir) -> float:
    """Fit a configured reservoir, and find its held-out error. The test part is not scored."""
    split = problem.split.with_validation() if reservoir.fits_targets else problem.split
    reservoir.fit(problem := replace(problem, split=split))
    stream = problem.stream.until(split.fitted[-1])
    if len(split.validation):
        return _held_out_nrmse(problem, reservoir, reservoir.record(stream, None, {}))
    readout = reservoir.readout or fit_readout(reservoir.features(stream), problem, split.train)
    return readout.validation_nrmse_


def _held_out_nrmse(problem: Problem, reservoir: Reservoir, source: Reservoir) -> float:
    train, rows, stream = problem.split.train, problem.split.validation, problem.stream
    readout = reservoir.readout or fit_readout(
        source.features(stream.until(train[-1])), problem, train
    )
    outputs = apply(readout, source.features(stream.until(rows[-1])))
    return nrmse(problem.targets[rows], outputs[rows], pooled=bool(problem.classes))


def fit_readout(
    features: Iterable[Floats], problem: Problem, rows: Indices, readout: RidgeReadout | None = None
) -> RidgeReadout:
    def pairs() -> Iterator[tuple[Floats, Floats]]:
        with progress("Training", len(rows)) as advance:
            for block, numbers in picked(features, rows):
                yield block, problem.targets[numbers]
                advance(len(numbers))

    return (readout or RidgeReadout()).fit_stream(pairs(), len(rows))


def apply(readout: RidgeReadout, features: Iterable[Floats]) -> Floats:
    """The (rows, outputs) outputs for a stream of features."""
    return np.concatenate([block @ readout.coef_.T + readout.intercept_ for block in features])


def score_rows(problem: Problem, outputs: Floats, rows: Indices) -> Metrics:
    targets, outputs = (problem.in_units(values)[rows] for values in (problem.targets, outputs))
    return score(targets, outputs, problem.classes, problem.tolerance)


def score(
    targets: Floats, outputs: Floats, classes: Classes | None, tolerance: float | None = None
) -> Metrics:
    metrics: Metrics = {"nrmse": nrmse(targets, outputs, pooled=bool(classes)), "accuracy": None}
    if classes:
        right = nearest_code(outputs, classes.codes) == nearest_code(targets, classes.codes)
        metrics |= {"accuracy": float(right.mean()), "error_rate": float((~right).mean())}
    else:
        metrics["rmse"] = float(np.sqrt(np.mean((outputs - targets) ** 2)))
    if tolerance:
        metrics["share_within"] = float(np.mean(np.abs(outputs - targets) <= tolerance))
    return metrics


def run_free(
    layout: Layout, reservoir: Reservoir, readout: RidgeReadout, inputs: Floats, steps: int
) -> Floats:
    """The forecasts that follow `inputs`, when each is fed back as the next input."""

    def forecaster(blocks: Iterable[Floats]) -> Iterator[Floats]:
        return (apply(readout, [states]) for states in reservoir.states(blocks))

    history = inputs[:, : len(layout.input_names)]
    return free_run(forecaster, history, steps, layout.embedding, reservoir.margin, WARM_UP)


def scored_free_run(problem: Problem, reservoir: Reservoir, readout: RidgeReadout) -> Metrics:
    """From the first test row on."""
    test, series = problem.split.test, problem.in_units(problem.targets)
    forecasts = run_free(
        problem, reservoir, readout, problem.inputs[: test[0] + 1], problem.free_steps
    )
    if problem.levels is not None:
        forecasts = problem.levels[test[0]] + forecasts.cumsum(axis=0)
    rows = test[test < test[0] + len(forecasts)]
    squares = np.mean(((forecasts[rows - rows[0]] - series[rows]) / series[test].std(0)) ** 2, 1)
    lost = (rows - rows[0])[squares > VALID_ERROR**2]
    valid_steps = int(lost.min(initial=len(forecasts)))
    return {"forecasts": forecasts, "nrmse": np.sqrt(squares.mean()), "valid_steps": valid_steps}
