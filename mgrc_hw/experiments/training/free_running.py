"""`--free-run`: forecasting in closed loop, on a bench that can or with an echo state network."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.training.encoding import Encoding
from mgrc_hw.experiments.training.evaluate import apply
from mgrc_hw.models.closed_loop import JITTER, free_run, jittered
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.tasks.problem import Problem

WARM_UP = 2000
"""Steps of the history that a bench is played before its loop is closed."""
VALID_ERROR = 0.4
"""A forecast holds until it is this many of the series' standard deviations off."""


@dataclass(frozen=True, eq=False)
class FreeRun:
    forecasts: Floats
    """(steps, channels), from the first test row on."""
    nrmse: float
    valid_steps: int


def for_closed_loop(problem: Problem, steps: int, seed: int) -> Problem:
    """The same forecast, trained to withstand its own errors."""
    if problem.horizon != 1:
        raise BadInput("--free-run feeds each forecast back, so it needs a --horizon of 1.")
    check_steps(steps, int(np.ptp(problem.test)) + 1)
    seen = problem.training_inputs
    inputs = np.vstack([jittered(seen, seed), problem.inputs[len(seen) :]])
    note = f"For the free run's sake, the training input carries {JITTER:.1%} of added noise."
    return replace(problem, inputs=inputs, free_steps=steps, notes=(*problem.notes, note))


def check_steps(steps: int, most: int) -> None:
    if not 1 <= steps <= most:
        raise BadInput(f"--free-run must be from 1 to {most:,} steps here, not {steps:,}.")


def edge_notes(history: Floats, forecasts: Floats) -> list[str]:
    outside = ((forecasts <= history.min(axis=0)) | (forecasts >= history.max(axis=0))).any(axis=1)
    note = (
        f"From step {outside.argmax() + 1:,} on, {outside.sum():,} steps of the free run reach the "
        "edge of the range that its input has covered, and are held there."
    )
    return [note] if outside.any() else []


def require_closed_loop(device: GuardedDevice) -> None:
    if device.info.backend == "replay":
        raise BadInput("A replayed session answers only its recorded inputs. Drop --free-run.")
    if device.info.lookahead:
        raise BadInput(
            f"{device.bench} takes up to {device.info.lookahead:,} inputs before it answers the "
            "first, so its forecasts cannot be fed back. Use --horizon N for N steps ahead, or "
            "run free with --model esn."
        )


def free_run_on_bench(
    device: GuardedDevice,
    encoding: Encoding,
    readout: RidgeReadout,
    history: Floats,
    steps: int,
    embedding: Embedding,
) -> Floats:
    """The forecasts stay within the history's range, which the bench has been driven with."""

    def forecaster(inputs: Iterable[Floats]) -> Iterator[Floats]:
        with device.stream(map(encoding.encode, inputs), encoding.mask) as chunks:
            for chunk in chunks:
                yield apply(readout, [chunk.states])

    return free_run(forecaster, history, steps, embedding, margin=0.0, warm_up=WARM_UP)


def history_of(problem: Problem) -> Floats:
    """The series up to the input of the first test row."""
    return problem.inputs[: problem.test[0] + 1, : problem.targets.shape[1]]


def series_of(problem: Problem) -> Floats:
    """The targets as values, also where their changes are forecast."""
    return problem.targets if problem.levels is None else problem.levels + problem.targets


def scored(problem: Problem, forecasts: Floats) -> FreeRun:
    if problem.levels is not None:
        forecasts = problem.levels[problem.test[0]] + forecasts.cumsum(axis=0)
    rows, series = problem.test[problem.test < problem.test[0] + len(forecasts)], series_of(problem)
    steps, spread = rows - rows[0], series[problem.test].std(axis=0)
    squares = np.mean(((forecasts[steps] - series[rows]) / spread) ** 2, axis=1)
    lost = steps[squares > VALID_ERROR**2]
    return FreeRun(forecasts, float(np.sqrt(squares.mean())), int(lost.min(initial=len(forecasts))))
