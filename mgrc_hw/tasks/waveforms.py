"""Waveform recognition, after Bao, Yue, Yin and Qin."""

from dataclasses import replace
from functools import partial

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, unknown
from mgrc_hw.tasks.problem import Classes, Problem, Split
from mgrc_hw.tasks.task import Task, presets

SHAPES = ("sine", "square", "triangle")
LEAD, GAP = 7, 4
"""Waveforms of washout, and between the two parts."""
HARD_AMPLITUDE = (0.8, 1.2)
HARD_SNR_DB = 30


def waveforms(
    nine: bool,
    hard: bool,
    seed: int,
    train: int = 1800,
    test: int = 200,
    decision: str = "waveform",
    outputs: int | None = None,
) -> Problem:
    """A random sequence of periods of three shapes, or with `nine`, of those at f, 2f and 5f.

    A linear readout of the samples solves the clean tasks exactly. The `hard` ones add a random
    phase, a random amplitude and noise, which defeat it. Three shapes share one output, as
    in the paper, unless `outputs` is 3.
    """
    if decision not in ("waveform", "sample"):
        raise unknown("decision", str(decision), ["waveform", "sample"])
    if outputs not in (None, *(allowed := (9,) if nine else (1, 3))):
        raise BadInput(f"outputs must be {' or '.join(map(str, allowed))}, not {outputs}.")
    rng = np.random.default_rng(seed)
    samples, cycles = (25, (1, 2, 5)) if nine else (16, (1,))
    count = LEAD + train + GAP + test
    labels = rng.integers(len(SHAPES) * len(cycles), size=count)
    # Whole numbers first, so that a sample on an edge of the square wave is exactly on it.
    phase = np.outer(np.take(cycles, labels // 3), np.arange(samples)) % samples / samples
    if hard:
        phase = (phase + rng.random((count, 1))) % 1
    signal = np.choose(labels[:, None] % 3, _shapes(phase))
    if hard:
        signal *= rng.uniform(*HARD_AMPLITUDE, (count, 1))
        rms = np.sqrt(np.mean(signal**2, axis=1, keepdims=True))
        signal += rms * 10 ** (-HARD_SNR_DB / 20) * rng.standard_normal(signal.shape)
    if nine:
        names = tuple(f"{shape} {f}" for f in ("f", "2f", "5f") for shape in SHAPES)
        classes = Classes(names, np.eye(9))
    else:
        classes = Classes(SHAPES, np.eye(3) if outputs == 3 else np.array([[1.0], [0.0], [-1.0]]))
    problem = Problem(
        signal.reshape(-1, 1),
        classes.codes[labels],
        Split.in_turn(LEAD, train, GAP, test),
        washout=LEAD * samples,
        cases=samples * (np.arange(count)[:, None] + np.arange(2)),
        classes=classes,
        case_steps=samples,
        output_names=classes.names if nine or outputs == 3 else ("class",),
        notes=("One decision a waveform, from its mean states.",),
    )
    if decision == "waveform":
        return problem
    return replace(
        problem,
        targets=problem.targets.repeat(samples, axis=0),
        split=Split.in_turn(*(samples * rows for rows in (LEAD, train, GAP, test))),
        cases=None,
        case_steps=None,
        notes=("One decision a sample.",),
    )


def _shapes(phase: Floats) -> list[Floats]:
    triangle = 1 - 4 * np.abs((phase + 0.25) % 1 - 0.5)
    return [np.sin(2 * np.pi * phase), np.where(phase < 0.5, 1.0, -1.0), triangle]


THREE, THREE_HARD, NINE, NINE_HARD = (
    Task(partial(waveforms, count == 9, bool(hard)), presets(f"waveforms{count}{hard}"))
    for count in (3, 9)
    for hard in ("", "-hard")
)
