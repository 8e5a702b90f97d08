"""Train a readout on a reservoir's features and score it, in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mgrc_hw.analysis.metrics import Indices, nearest_code, nrmse
from mgrc_hw.device import Floats
from mgrc_hw.learning.reservoir import Reservoir, picked
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.progress import progress
from mgrc_hw.tasks.problem import Classes, Problem

Metrics = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Evaluation:
    readout: RidgeReadout
    outputs: Floats
    """(rows, outputs), for every row."""
    metrics: Metrics
    """Over the test rows."""
    validation_nrmse: float | None
    """It owes nothing to the test part, and is what a search may use."""
    classes: Classes | None
    """The problem's, with any thresholds that were fitted on the training part."""


def evaluate(
    problem: Problem,
    reservoir: Reservoir,
    recorded: Reservoir | None = None,
) -> Evaluation:
    """Of a fitted reservoir, from what it `recorded` if given."""
    source, split = recorded or reservoir, problem.split
    if not (fitted := reservoir.readout):
        features = reservoir.training_features(source, problem.stream.until(split.fitted[-1]))
        fitted = fit_readout(features, problem, split.fitted, reservoir.untrained_readout)
    validation = None if reservoir.fits_targets else fitted.validation_nrmse_
    if len(split.validation):
        validation = held_out_nrmse(problem, reservoir, source)
    outputs = apply(fitted, source.features(problem.stream))
    classes = problem.classes and problem.classes.fitted(
        outputs[split.fitted], problem.targets[split.fitted]
    )
    metrics = score_rows(problem, outputs, split.test, classes)
    return Evaluation(fitted, outputs, metrics, validation, classes)


def validation_nrmse(problem: Problem, reservoir: Reservoir) -> float:
    """Fit a configured reservoir, and find its held-out error. The test part is not scored."""
    split = problem.split.with_validation() if reservoir.fits_targets else problem.split
    reservoir.fit(problem := replace(problem, split=split))
    stream = problem.stream.until(split.fitted[-1])
    if len(split.validation):
        return held_out_nrmse(problem, reservoir, reservoir.record(stream, None, {}))
    readout = reservoir.readout or fit_readout(reservoir.features(stream), problem, split.train)
    return readout.validation_nrmse_


def held_out_nrmse(
    problem: Problem, reservoir: Reservoir, source: Reservoir, rows: Indices | None = None
) -> float:
    """Of a readout of the training rows alone, on the validation rows or on these."""
    train, stream = problem.split.train, problem.stream
    rows = problem.split.validation if rows is None else rows
    readout = reservoir.readout or fit_readout(
        reservoir.training_features(source, stream.until(train[-1])), problem, train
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


def score_rows(
    problem: Problem, outputs: Floats, rows: Indices, classes: Classes | None = None
) -> Metrics:
    targets, outputs = (problem.in_units(values)[rows] for values in (problem.targets, outputs))
    return score(targets, outputs, classes or problem.classes, problem.tolerance)


def score(
    targets: Floats, outputs: Floats, classes: Classes | None, tolerance: float | None = None
) -> Metrics:
    metrics: Metrics = {"nrmse": nrmse(targets, outputs, pooled=bool(classes)), "accuracy": None}
    if classes:
        right = classes.decide(outputs) == nearest_code(targets, classes.codes)
        metrics |= {"accuracy": float(right.mean()), "error_rate": float((~right).mean())}
        metrics |= {classes.error_name: metrics["error_rate"]} if classes.error_name else {}
    else:
        metrics["rmse"] = float(np.sqrt(np.mean((outputs - targets) ** 2)))
    if tolerance:
        metrics["share_within"] = float(np.mean(np.abs(outputs - targets) <= tolerance))
    return metrics
