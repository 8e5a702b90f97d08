"""Train a readout on a stream of states and score it, in one pass and bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mgrc_hw.analysis.metrics import Indices, nearest_code, nrmse
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.progress import progress
from mgrc_hw.tasks.problem import Classes, Problem

Metrics = dict[str, float | None]


@dataclass(frozen=True, eq=False)
class Evaluation:
    readout: RidgeReadout
    """Its `validation_nrmse_` has seen training rows only, and is what a search may use."""
    outputs: Floats
    """(rows, outputs); NaN up to the last training row."""
    metrics: Metrics
    """Over the test rows."""


def evaluate(problem: Problem, rows: Iterable[Floats]) -> Evaluation:
    """`rows` yields the features of all the problem's rows, in order; see `as_rows`."""
    blocks = iter(rows)
    rest: list[Floats] = []
    readout = train(problem, blocks, rest)
    return assess(problem, readout, apply(readout, chain(rest, blocks)))


def assess(problem: Problem, readout: RidgeReadout, later: Floats) -> Evaluation:
    """`later` holds the outputs for all the rows after the last training row."""
    outputs = np.full(problem.targets.shape, np.nan)
    outputs[problem.train[-1] + 1 :] = later
    return Evaluation(readout, outputs, score_test_part(problem, outputs))


def score_test_part(problem: Problem, outputs: Floats) -> Metrics:
    test = problem.test
    level = 0.0 if problem.levels is None else problem.levels[test]
    return score(
        level + problem.targets[test], level + outputs[test], problem.classes, problem.tolerance
    )


def train(
    problem: Problem,
    rows: Iterable[Floats],
    rest: list[Floats] | None = None,
    readout: RidgeReadout | None = None,
) -> RidgeReadout:
    """Read `rows` no further than the training part; the rest of its last block joins `rest`."""

    def pairs() -> Iterator[tuple[Floats, Floats]]:
        start, end = 0, int(problem.train[-1]) + 1
        with progress("Training", end) as advance:
            for block in rows:
                low, high = np.searchsorted(problem.train, [start, start + len(block)])
                wanted = problem.train[low:high]
                yield block[wanted - start], problem.targets[wanted]
                advance(min(len(block), end - start))
                if start + len(block) >= end:
                    if rest is not None:
                        rest.append(block[end - start :])
                    return
                start += len(block)

    return (readout or RidgeReadout()).fit_stream(pairs(), len(problem.train))


def apply(readout: RidgeReadout, rows: Iterable[Floats]) -> Floats:
    """The (rows, outputs) outputs for a stream of rows."""
    return np.concatenate([block @ readout.coef_.T + readout.intercept_ for block in rows])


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


def as_rows(states: Iterable[Floats], cases: Indices | None) -> Iterator[Floats]:
    """Blocks of states as blocks of rows: as they are, or as each case's mean state."""
    if cases is None:
        yield from states
        return
    start, done, carried = 0, 0, 0.0
    for block in states:
        stop, means = start + len(block), []
        while done < len(cases) and cases[done, 0] < stop:
            first, last = cases[done]
            carried = carried + block[max(first - start, 0) : last - start].sum(axis=0)
            if last > stop:
                break
            means.append(carried / (last - first))
            done, carried = done + 1, 0.0
        if means:
            yield np.array(means)
        start = stop


def window(states: Iterable[Floats], start: int, stop: int) -> Floats:
    """Steps `start` to `stop` of a stream of states."""
    parts, step = [], 0
    for block in states:
        if step + len(block) > start:
            parts.append(block[max(start - step, 0) : stop - step])
        step += len(block)
        if step >= stop:
            break
    if not parts:
        raise BadInput(f"The recording ends before step {start:,}.")
    return np.concatenate(parts)
