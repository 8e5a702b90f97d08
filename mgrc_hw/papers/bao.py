"""Bao, Yue, Yin and Qin: multi-waveform recognition with a Mackey-Glass reservoir."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mgrc_hw.bench import open_bench
from mgrc_hw.device import Floats
from mgrc_hw.learning.bench import Bench
from mgrc_hw.learning.evaluation import Evaluation, apply, evaluate, score
from mgrc_hw.learning.reservoir import Point, Range
from mgrc_hw.papers.spread import Result, baselines
from mgrc_hw.progress import progress
from mgrc_hw.reports import search_figures as dynamics
from mgrc_hw.reports.figures import BLUE, GREY, RED, Drawn, new_figure, plot
from mgrc_hw.reports.page import Section, Table, cell
from mgrc_hw.search.space import points_of
from mgrc_hw.search.subject import Subject
from mgrc_hw.search.workers import Pool, on_cores
from mgrc_hw.tasks.problem import Problem
from mgrc_hw.tasks.task import make_task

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


def reproduce(*, quick: bool, seed: int) -> Result:
    with on_cores() as pool:
        return _reproduce(QUICK if quick else FULL, seed, partial(_each, pool))


def _reproduce(sizes: Sizes, seed: int, each: Callable[..., list[Any]]) -> Result:
    def measure(dynamics: bool, **sizes: int) -> Callable[[Point], Any]:
        problem, seeds = make_task("waveforms3", seed, **sizes), {"data": seed, "mask": seed}
        with _simulator() as device:
            return Subject.of(Bench(bench=device), problem, _paper(100), seeds, dynamics).measure

    grid = {"eta": sizes.etas, "gamma": sizes.gammas}
    validate = measure(False, train=sizes.train, test=sizes.test)
    outcomes = each("Mapping eta and gamma", validate, points_of(grid))
    errors = [outcome.error for outcome in outcomes]
    best = int(np.argmin(errors))

    etas = Range(0.5, 3).spaced(sizes.diagram_points)
    line = each("Bifurcations", measure(True, train=300), points_of({"eta": etas}))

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


def _played(experiment: Experiment, sizes: Sizes, seed: int) -> tuple[Problem, Floats, Evaluation]:
    """The problem, the states of every step, and how they do."""
    options = {"train": sizes.train, "test": sizes.test, "decision": experiment.decision}
    problem = make_task(experiment.task, seed, **options)
    with _simulator() as device:
        bench = Bench(bench=device)
        bench.configure(problem, experiment.settings, seed)
        recorded = bench.record(problem.stream, None, {})
    assert recorded.recording
    return problem, recorded.recording.states, evaluate(problem, recorded)


def _scores(sizes: Sizes, job: tuple[Experiment, int]) -> dict[str, float | None]:
    problem, _, ours = _played(job[0], sizes, job[1])
    rows = problem.split.train
    return {
        "train_nrmse": score(problem.targets[rows], ours.outputs[rows], problem.classes)["nrmse"],
        "test_nrmse": ours.metrics["nrmse"],
        "accuracy": ours.metrics["accuracy"],
        "linear_nrmse": baselines(problem)["linear"]["nrmse"],
    }


def _traces(experiment: Experiment, sizes: Sizes, seed: int) -> dict[str, list[float]]:
    """The readout of each sample, averaged over one period. At a waveform's end it decides."""
    problem, states, ours = _played(experiment, sizes, seed)
    assert problem.cases is not None
    shown = problem.split.test[:SHOWN_WAVEFORMS]
    start, stop = problem.cases[shown[0], 0], problem.cases[shown[-1], 1]
    period = (stop - start) // len(shown)
    outputs = apply(ours.readout, [states[start - period + 1 : stop]])[:, 0]
    return {
        "input": problem.inputs[start:stop, 0].tolist(),
        "filtered": np.convolve(outputs, np.full(period, 1 / period), "valid").tolist(),
        "target": problem.targets[shown, 0].tolist(),
    }


def _raster(experiment: Experiment, sizes: Sizes, seed: int) -> dict[str, Any]:
    problem, _, ours = _played(experiment, sizes, seed)
    shown = problem.split.test[:SHOWN_SEGMENTS]
    return {
        "names": problem.output_names,
        "target": problem.targets[shown].tolist(),
        "output": ours.outputs[shown].round(3).tolist(),
    }


TITLE = "Bao, Yue, Yin and Qin: multi-waveform recognition with a Mackey-Glass reservoir"
READINGS = {
    "three": "Three waveforms",
    "nine": "Nine waveforms",
    "three_at_best": "Three, at our map's best point",
    "three_every_sample": "Three, deciding at every sample",
    "three_signed_input": "Three, with the input in [-1, 1]",
    "three_hard": "Three, with random phase, amplitude and noise",
}
CLEAR = 3
"""Standard errors by which an exponent must be positive to count."""


def comparison(result: Result) -> Table:
    scores, curve, grid = result["scores"], result["against_nodes"], result["map"]
    best = points_of(grid["axes"])[grid["best"]]
    nodes = curve["nodes"][np.argmin(np.median(curve["test_nrmse"], axis=1))]
    line = result["bifurcation"]
    rows = [
        ("Three waveforms, test NRMSE", 0.11, _spread(scores["three"])),
        ("Nine waveforms, test NRMSE", 0.22, _spread(scores["nine"])),
        ("Nodes with the least test error", 100, nodes),
        ("Best eta and gamma", "2.2, 0.8", f"{best['eta']:g}, {best['gamma']:g}"),
        ("Test NRMSE there", 0.11, _spread(scores["three_at_best"])),
        ("Chaos without input, from eta", 2.2, _onset(line, "largest")),
        ("Inconsistent under input, from eta", None, _onset(line, "conditional")),
    ]
    return Table(["", "Paper", "Ours"], rows)


def sections(result: Result) -> list[Section]:
    line, grid = result["bifurcation"], result["map"]
    readings = [
        [label, _spread(s), f"{np.median(s['accuracy']):.1%}", np.median(s["linear_nrmse"])]
        for label, s in ((label, result["scores"][name]) for name, label in READINGS.items())
    ]
    method = (
        f"Each score is the median of {result['seeds']} seed(s), with the range. The loop has "
        "p = 8, theta = 0.2, eta = 2.2, gamma = 0.8, a ±1 mask and a delay of N slots, as in the "
        "paper. The paper does not say how it scales the input or how often it decides. We map the "
        "input to [0, 1] and decide once a waveform, from its mean states; other readings follow."
    )
    diagram = dynamics.bifurcation(
        {"eta": line["eta"]}, line["extrema"], line["exponents"], "At a delay of 20 time constants."
    )
    errors = grid["validation_nrmse"]
    error_map = dynamics.error_map(grid["axes"], errors, ["ok"] * len(errors), grid["best"])
    header = ["", "Test NRMSE", "Accuracy", "Linear baseline's NRMSE"]
    return [
        Section("Scores, and other readings of the paper", [method, Table(header, readings)]),
        Section("Its figure 2: bifurcations", [diagram, dynamics.METHOD]),
        Section("Its figure 3: error against nodes", [_against_nodes(result["against_nodes"])]),
        Section("Its figure 4: error against eta and gamma", [error_map]),
        Section("Its figure 5: three waveforms", [_traces_figure(result["traces"])]),
        Section("Its figure 6: nine waveforms", [_raster_figure(result["raster"])]),
    ]


def _spread(scores: Result) -> str:
    values = scores["test_nrmse"]
    middle = f"{np.median(values):.2g}"
    return f"{middle} ({min(values):.2g} to {max(values):.2g})" if len(values) > 1 else middle


def _onset(line: Result, name: str) -> str:
    for eta, point in zip(line["eta"], line["exponents"], strict=True):
        if point[name] > CLEAR * point[f"{name}_stderr"] + 1e-4:
            return cell(eta)
    return f"above {eta:g}"


@plot
def _against_nodes(curve: Result) -> Drawn:
    figure = new_figure(3.4, 7.5)
    axes = figure.subplots()
    for part, style, colour in (("train", "o--", GREY), ("test", "o-", BLUE)):
        low, middle, high = np.percentile(curve[f"{part}_nrmse"], [0, 50, 100], axis=1)
        axes.plot(curve["nodes"], middle, style, color=colour, ms=4, label=part)
        axes.fill_between(curve["nodes"], low, high, color=colour, alpha=0.2, lw=0)
    axes.plot(100, 0.11, "*", color=RED, ms=11, label="the paper's best")
    axes.set(xlabel="virtual nodes", ylabel="NRMSE", yscale="log")
    axes.legend()
    return (figure, "Three waveforms: the median over the seeds, and their range.")


@plot
def _traces_figure(traces: Result) -> Drawn:
    figure = new_figure(4.2)
    top, bottom = figure.subplots(2, sharex=True)
    period = len(traces["input"]) // len(traces["target"])
    ends = period * np.arange(len(traces["target"]) + 1) - 1
    sampled = np.take(traces["filtered"], ends[1:])
    top.plot(traces["input"], color=BLUE)
    top.set_ylabel("input")
    stairs = partial(bottom.stairs, edges=ends, baseline=None)
    stairs(traces["target"], color=GREY, lw=5, alpha=0.4, label="target")
    bottom.plot(traces["filtered"], "--", color=BLUE, lw=0.9, label="filtered output")
    bottom.plot(ends[1:], sampled, ".", color=BLUE)
    stairs(np.clip(sampled.round(), -1, 1), color=RED, label="decision")
    bottom.set_yticks([1, 0, -1], ["sine, +1", "square, 0", "triangle, -1"])
    bottom.set_xlabel("test sample")
    figure.legend(loc="outside upper left", ncols=3)
    return (figure, "The output is averaged over a period, and read at each waveform's end.")


@plot
def _raster_figure(raster: Result) -> Drawn:
    figure = new_figure(4.6)
    panels = figure.subplots(2, sharex=True)
    for axes, name in zip(panels, ("target", "output"), strict=True):
        image = axes.imshow(np.transpose(raster[name]), cmap="Reds", vmin=0, vmax=1, aspect="auto")
        axes.set_yticks(range(len(raster["names"])), raster["names"])
        axes.set_title(name, loc="left")
    axes.set_xlabel("test segment")
    figure.colorbar(image, ax=panels, pad=0.01)
    return (figure, "One output for each shape and frequency.")
