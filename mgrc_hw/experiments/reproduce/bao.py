"""Bao, Yue, Yin and Qin: multi-waveform recognition with a Mackey-Glass reservoir."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mgrc_hw.bench import open_bench
from mgrc_hw.device import Floats
from mgrc_hw.experiments.search.axes import Point, Range, points_of
from mgrc_hw.experiments.search.subject import usable_nrmse
from mgrc_hw.experiments.search.trial import make_trial
from mgrc_hw.experiments.search.workers import Pool, on_cores
from mgrc_hw.experiments.training.baselines import linear_baseline
from mgrc_hw.experiments.training.encoding import prepare
from mgrc_hw.experiments.training.evaluate import apply, as_rows, evaluate, score
from mgrc_hw.experiments.training.problems import load_problem
from mgrc_hw.experiments.training.task_options import TaskOptions
from mgrc_hw.progress import progress
from mgrc_hw.tasks.problem import Problem

PAPER: Point = {"eta": 2.2, "gamma": 0.8, "bias": 0, "p": 8, "theta": 0.2, "mask": "binary"}
INPUT: Point = {"input_low": 0, "input_high": 1}
"""The paper does not say how its input is scaled."""
SHOWN_WAVEFORMS, SHOWN_SEGMENTS = 16, 60

_simulator = partial(open_bench, "sim", calibration=False)


@dataclass(frozen=True)
class Sizes:
    seeds: int
    train: int
    test: int
    nine_nodes: int
    nodes: Sequence[int]
    etas: Sequence[float]
    gammas: Sequence[float]
    diagram_points: int


FULL = Sizes(
    seeds=5,
    train=1800,
    test=200,
    nine_nodes=400,
    nodes=(10, 20, 50, 100, 150, 200, 300),
    etas=Range(0.4, 3).spaced(14),
    gammas=Range(0.1, 1.2).spaced(12),
    diagram_points=126,
)
QUICK = Sizes(1, 300, 60, 50, (20, 50, 100), (0.6, 1.4, 2.2), (0.2, 0.8), 6)


@dataclass(frozen=True)
class Experiment:
    task: str
    settings: Point
    decision: str = "waveform"


def reproduce(*, quick: bool, seed: int) -> dict[str, Any]:
    with on_cores() as pool:
        return _reproduce(QUICK if quick else FULL, seed, partial(_each, pool))


def _reproduce(sizes: Sizes, seed: int, each: Callable[..., list[Any]]) -> dict[str, Any]:
    options = TaskOptions(train=sizes.train, test=sizes.test)

    grid = {"eta": sizes.etas, "gamma": sizes.gammas}
    trial = make_trial("waveforms3", options, _paper(100), seed)
    outcomes = each("Mapping eta and gamma", partial(trial.on_copy, _simulator), points_of(grid))
    errors = [usable_nrmse(outcome) for outcome in outcomes]
    best = int(np.argmin(errors))

    etas = Range(0.5, 3).spaced(sizes.diagram_points)
    trial = make_trial("waveforms3", TaskOptions(train=300), _paper(100), seed, dynamics=True)
    line = each("Bifurcations", partial(trial.on_copy, _simulator), points_of({"eta": etas}))

    experiments = {
        "three": Experiment("waveforms3", _paper(100)),
        "nine": Experiment("waveforms9", _paper(sizes.nine_nodes)),
        "three_at_best": Experiment("waveforms3", outcomes[best].settings),
        "three_every_sample": Experiment("waveforms3", _paper(100), "sample"),
        "three_signed_input": Experiment("waveforms3", _paper(100) | {"input_low": -1}),
        "three_hard": Experiment("waveforms3-hard", _paper(100)),
        **{f"nodes_{n}": Experiment("waveforms3", _paper(n)) for n in sizes.nodes},
    }
    jobs = [(e, seed + k) for e in experiments.values() for k in range(sizes.seeds)]
    scored = iter(each("Training and testing", partial(_scores, sizes), jobs))
    scores = {name: _gathered([next(scored) for _ in range(sizes.seeds)]) for name in experiments}
    by_nodes = [scores.pop(f"nodes_{n}") for n in sizes.nodes]
    return {
        "seeds": sizes.seeds,
        "scores": scores,
        "against_nodes": {"nodes": sizes.nodes, **_gathered(by_nodes)},
        "map": {"axes": grid, "validation_nrmse": errors, "best": best},
        "bifurcation": {
            "eta": etas,
            "extrema": [outcome.extrema for outcome in line],
            "exponents": [outcome.exponents for outcome in line],
        },
        "traces": _traces(experiments["three"], sizes, seed),
        "raster": _raster(experiments["nine"], sizes, seed),
    }


def _paper(nodes: int) -> Point:
    return PAPER | INPUT | {"nodes": nodes, "delay": nodes}


def _each(pool: Pool, what: str, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    results = {}
    with progress(what, len(items)) as advance:
        for item, result in pool(work, items):
            results[repr(item)] = result
            advance(1)
    return [results[repr(item)] for item in items]


def _gathered(records: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    return {key: [record[key] for record in records] for key in records[0]}


def _played(
    experiment: Experiment, sizes: Sizes, seed: int, *, pooled: bool = True
) -> tuple[Problem, Floats]:
    """The problem and its rows, or without `pooled`, the states of every step."""
    options = TaskOptions(train=sizes.train, test=sizes.test, decision=experiment.decision)
    problem = load_problem(experiment.task, seed, options)
    with _simulator() as device:
        encoding = prepare(device, problem, experiment.settings, seed)
        with device.stream([encoding.encode(problem.inputs)], encoding.mask) as chunks:
            rows = as_rows((chunk.states for chunk in chunks), problem.cases if pooled else None)
            return problem, np.concatenate(list(rows))


def _scores(sizes: Sizes, job: tuple[Experiment, int]) -> dict[str, float | None]:
    problem, rows = _played(job[0], sizes, job[1])
    ours = evaluate(problem, [rows])
    fitted = apply(ours.readout, [rows[problem.train]])
    return {
        "train_nrmse": score(problem.targets[problem.train], fitted, problem.classes)["nrmse"],
        "test_nrmse": ours.metrics["nrmse"],
        "accuracy": ours.metrics["accuracy"],
        "linear_nrmse": linear_baseline(problem).metrics["nrmse"],
    }


def _traces(experiment: Experiment, sizes: Sizes, seed: int) -> dict[str, list[float]]:
    """The readout of each sample, averaged over one period. At a waveform's end it decides."""
    problem, states = _played(experiment, sizes, seed, pooled=False)
    assert problem.cases is not None
    readout = evaluate(problem, as_rows([states], problem.cases)).readout
    shown = problem.test[:SHOWN_WAVEFORMS]
    start, stop = problem.cases[shown[0], 0], problem.cases[shown[-1], 1]
    period = (stop - start) // len(shown)
    outputs = apply(readout, [states[start - period + 1 : stop]])[:, 0]
    return {
        "input": problem.inputs[start:stop, 0].tolist(),
        "filtered": np.convolve(outputs, np.full(period, 1 / period), "valid").tolist(),
        "target": problem.targets[shown, 0].tolist(),
    }


def _raster(experiment: Experiment, sizes: Sizes, seed: int) -> dict[str, Any]:
    problem, rows = _played(experiment, sizes, seed)
    shown = problem.test[:SHOWN_SEGMENTS]
    return {
        "names": problem.output_names,
        "target": problem.targets[shown].tolist(),
        "output": evaluate(problem, [rows]).outputs[shown].round(3).tolist(),
    }
