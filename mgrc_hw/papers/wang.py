"""Wang, Ding, Liu, Liu, Meng and Hou: the small-world, scale-free wavelet echo state network."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mgrc_hw.device import Floats
from mgrc_hw.learning.evaluation import Evaluation
from mgrc_hw.models.esn import EchoStateNetwork
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.papers import spread
from mgrc_hw.papers.spread import Result, band, legend_above, plus_minus, trained, verdict
from mgrc_hw.reports.figures import GREY, Drawn, new_figure, plot
from mgrc_hw.reports.page import Section, Table
from mgrc_hw.tasks.problem import GAP, WASHOUT, Problem, Split
from mgrc_hw.tasks.series import FORECAST, hold_over_gaps
from mgrc_hw.tasks.task import make_task

VARIANTS: dict[str, tuple[str, float | None]] = {
    "S-ESN": ("s-esn", 1.0),
    "SHESN": ("shesn", None),
    "CESN": ("cesn", 1.0),
    "ESN": ("esn", None),
    "CESN, wide Symlets": ("cesn", EchoStateNetwork.wavelet_width),
}
"""The paper's three, and two that tell why they differ. Each is a model and a wavelet width."""
SMALL = 50
"""Neurons in the sweeps of the spectral radius."""
PAPERS = ("S-ESN", "SHESN", "CESN")
FOLDS = 3
CO2_WEEKS = 900


@dataclass(frozen=True)
class Experiment:
    problem: Callable[[int], Problem]
    sizes: Sequence[int]
    best_size: int
    """The paper's. All five variants are measured there."""
    radius: float
    """In the sweep of the sizes."""
    wavelet_shares: tuple[float, float]
    """In the sweep of the sizes, and in that of the radius."""


def reproduce(*, quick: bool, seed: int) -> dict[str, Any]:
    seeds, rows = spread.seeds_from(seed, quick), 400 if quick else None
    narma = Experiment(partial(_narma, rows, False), range(50, 501, 50), 350, 0.7, (0.4, 0.3))
    henon = partial(make_task, "henon", train=rows, test=rows)
    experiments = {
        "narma10": narma,
        "narma10_true_output": replace(narma, problem=partial(_narma, rows, True)),
        "henon": Experiment(henon, range(100, 551, 50), 500, 0.6, (0.4, 0.5)),
    }
    result: dict[str, Any] = {"seeds": len(seeds), "co2_traces": None}
    if (co2 := _mauna_loa()) is not None:
        experiments["co2"] = Experiment(lambda _: co2, [SMALL], SMALL, 0.7, (0.5, 0.5))
        result["co2_traces"] = {"target": co2.targets[co2.split.test, 0].tolist()} | {
            name: _trained(name, co2, SMALL, 0.7, 0.5, seed)[1].outputs[co2.split.test, 0].tolist()
            for name in PAPERS
        }
    radii = [k / 10 for k in range(1, 16, 14 if quick else 1)]
    result |= {"radii": radii, "experiments": {}}
    for name, experiment in experiments.items():
        if quick:
            experiment = replace(experiment, sizes=[SMALL], best_size=SMALL)
        measured = spread.over_seeds(name, partial(_trial, experiment, radii), seeds)
        sizes = {"sizes": list(experiment.sizes), "best_size": experiment.best_size}
        result["experiments"][name] = sizes | measured
    return result


def _trial(experiment: Experiment, radii: Sequence[float], seed: int) -> dict[str, Any]:
    problem, (sized, small) = experiment.problem(seed), experiment.wavelet_shares

    @cache
    def at_size(name: str, nodes: int) -> float | None:
        return _trained(name, problem, nodes, experiment.radius, sized, seed)[1].metrics["nrmse"]

    result: dict[str, Any] = {
        "by_size": {name: [at_size(name, n) for n in experiment.sizes] for name in PAPERS},
        "at_best_size": {name: at_size(name, experiment.best_size) for name in VARIANTS},
        "by_radius": {},
        "inconsistency": {},
    }
    for name in VARIANTS:
        by_radius = [_trained(name, problem, SMALL, radius, small, seed) for radius in radii]
        result["by_radius"][name] = [evaluation.metrics["nrmse"] for _, evaluation in by_radius]
        result["inconsistency"][name] = [_inconsistency(n, problem.inputs) for n, _ in by_radius]
    return result | {"baselines": {k: v["nrmse"] for k, v in spread.baselines(problem).items()}}


def _trained(
    variant: str, problem: Problem, nodes: int, radius: float, share: float, seed: int
) -> tuple[Any, Evaluation]:
    model, width = VARIANTS[variant]
    settings = {"nodes": nodes, "spectral_radius": radius}
    settings |= {"wavelet_share": share, "wavelet_width": width} if width else {}
    return trained(model, problem, settings, seed, RidgeReadout(folds=FOLDS))


def _inconsistency(network: EchoStateNetwork, inputs: Floats) -> float:
    """How far apart two runs on the same input end, if one starts late, over the states' spread.

    It is 0 for a reservoir with the echo state property.
    """
    early, late = (network.states(inputs[start:600])[-100:] for start in (0, 100))
    return float(np.sqrt(np.mean((early - late) ** 2) / (early.var(axis=0).mean() or 1)))


def _narma(rows: int | None, true_output: bool, seed: int) -> Problem:
    problem = make_task("narma10", seed, train=rows or 2000, test=rows or 2000)
    last = np.vstack([[0.0], problem.targets[:-1]])
    problem = replace(problem, persistence=last)
    if true_output:
        return replace(problem, inputs=np.hstack([problem.inputs, last]), input_names=("u", "y"))
    return problem


def _mauna_loa() -> Problem | None:
    """The last weeks of the record that statsmodels ships, or None if that is not installed."""
    try:
        from statsmodels.datasets import co2
    except ImportError:
        return None
    weeks = co2.load_pandas().data.to_numpy()[-(WASHOUT + 2 * CO2_WEEKS + GAP + 1) :]
    rows = np.flatnonzero(np.isfinite(weeks[:-1] + weeks[1:]))
    train = rows[(rows >= WASHOUT) & (rows < WASHOUT + CO2_WEEKS)]
    test = rows[rows >= WASHOUT + CO2_WEEKS + GAP]
    held, presets = hold_over_gaps(weeks), FORECAST.presets
    return Problem(held[:-1], held[1:], Split(train, test), persistence=held[:-1], presets=presets)


TITLE = "Wang et al.: a small-world, scale-free echo state network with wavelet neurons"
_NAMES = {
    "narma10": "NARMA10",
    "narma10_true_output": "NARMA10, true output given",
    "henon": "Hénon",
    "co2": "Mauna Loa CO2",
}
_PUBLISHED = {
    "narma10": "CESN 0.0036",
    "narma10_true_output": "CESN 0.0036",
    "co2": "0.1299, 0.1344, 0.1090 (TCCON)",
}
_WIDE = "CESN, wide Symlets"


def comparison(result: Result) -> Table:
    found = result["experiments"]
    rows: list[Sequence[object]] = [
        ["neurons", *(each["best_size"] for each in found.values())],
        ["paper", *map(_PUBLISHED.get, found)],
        *([v, *(plus_minus(each["at_best_size"][v]) for each in found.values())] for v in VARIANTS),
        *(
            [name, *(f"{each['baselines'][name]['mean']:.3g}" for each in found.values())]
            for name in ("linear", "persistence")
        ),
    ]
    return Table(["NRMSE", *(_NAMES[key] for key in found)], rows)


def sections(result: Result) -> list[Section]:
    method = (
        f"Mean ± standard deviation over {result['seeds']} seeds. The text that we consulted came "
        "without the paper's table of settings and its formulas, so these choices are ours. "
        "All networks here have six links a neuron, our input "
        f"scaling for the task, and a ridge penalty chosen on {FOLDS} folds. Wavelet neuron j of M "
        "is 2^(d/2) ψ(2^d x - t), with d = j/M, t = d - 1/2 and ψ the Symlet of order 8. The plain "
        "ESN, and the CESN with ψ stretched as in our defaults, are not in the paper. NARMA10 is "
        "measured with u as the only input, and with the true last output beside it. Persistence "
        "repeats that output under both protocols."
    )
    claims = Table(["Data", "The paper's claim", "Measured", ""], list(_claims(result)))
    co2 = "The CO2 experiment was left out. To get its data, run: pip install statsmodels"
    traces = result["co2_traces"]
    return [
        Section("The paper's claims", [method, claims, _reason(result)]),
        Section("Size and spectral radius", [_by_size(result), _by_radius(result)]),
        Section("CO2", [_co2_reason(result), _co2(traces)] if traces else [co2]),
    ]


def _claims(result: Result) -> Iterator[tuple[str, str, str, str]]:
    beyond = np.array(result["radii"]) > 1
    for key, found in result["experiments"].items():
        for sweep, noun in (("by_size", "sizes"), ("by_radius", "radii")):
            *rivals, cesn = (np.array(found[sweep][name]["mean"]) for name in PAPERS)
            wins = cesn < np.min(rivals, axis=0)
            measured = f"at {wins.sum()} of {len(wins)} {noun}"
            yield _NAMES[key], "CESN beats both rivals", measured, verdict(wins.mean() > 0.5)
        error = np.array(found["by_radius"]["CESN"]["mean"])[beyond].mean()
        linear = found["baselines"]["linear"]["mean"]
        measured = f"NRMSE {error:.3g}; linear baseline {linear:.3g}"
        yield _NAMES[key], "CESN works at radii above 1", measured, verdict(error < linear)


def _reason(result: Result) -> str:
    narma, radii = result["experiments"]["narma10"], np.array(result["radii"])

    def limit(name: str) -> str:
        lost = np.array(narma["inconsistency"][name]["median"]) > 0.1
        return f"from a radius of {radii[lost.argmax()]:g}" if lost.any() else "at no radius"

    scores = {name: f"{each['mean']:.3g}" for name, each in narma["at_best_size"].items()}
    return (
        "An unstretched Symlet is several times steeper than tanh, so the spectral radius "
        "understates the reservoir's gain. On NARMA10, two runs on the same input fail to meet "
        f"{limit('CESN')} in the CESN, {limit(_WIDE)} with stretched Symlets, and {limit('ESN')} "
        f"in the plain ESN. Stretching them takes the CESN from {scores['CESN']} to "
        f"{scores[_WIDE]}. The graph alone takes tanh neurons from {scores['ESN']} (ESN) to "
        f"{scores['SHESN']} (SHESN)."
    )


def _co2_reason(result: Result) -> str:
    return (
        "Weekly Mauna Loa data (Keeling and Whorf) stands in for the paper's TCCON series, so its "
        "figures do not carry over. The concentration keeps rising, and the test part lies above "
        "all that the neurons have seen. A chaotic reservoir escapes that only because its states "
        "are noise, which leaves the readout with the input. Repeating the last value scores "
        f"{result['experiments']['co2']['baselines']['persistence']['mean']:.3g}."
    )


def _errors(axes: Axes, key: str, x: list[float], curves: Result, baselines: Result) -> None:
    for name, summary in curves.items():
        band(axes, x, summary, name)
    axes.axhline(baselines["persistence"]["mean"], color=GREY, ls=":", label="persistence")
    axes.set(title=_NAMES[key], yscale="log")


@plot
def _by_size(result: Result) -> Drawn:
    found = {key: each for key, each in result["experiments"].items() if key != "co2"}
    figure = new_figure(3.2)
    for axes, (key, each) in zip(figure.subplots(1, len(found)), found.items(), strict=True):
        _errors(axes, key, each["sizes"], each["by_size"], each["baselines"])
        axes.set(xlabel="neurons", ylabel="NRMSE")
    legend_above(figure, axes)
    return (figure, "The paper's figures 3 and 5: the mean over the seeds, and their range.")


@plot
def _by_radius(result: Result) -> Drawn:
    found, figure = result["experiments"], new_figure(5.2)
    grid = figure.subplots(2, len(found), sharex=True)
    for (top, bottom), (key, each) in zip(grid.T, found.items(), strict=True):
        _errors(top, key, result["radii"], each["by_radius"], each["baselines"])
        for name in VARIANTS:
            bottom.plot(result["radii"], each["inconsistency"][name]["median"], ".-")
        bottom.set(xlabel="spectral radius", ylim=(-0.05, 1.6))
    grid[0, 0].set_ylabel("NRMSE")
    grid[1, 0].set_ylabel("distance between two runs")
    legend_above(figure, top)
    caption = (
        f"Above, the paper's figures 4 and 6, with {SMALL} neurons. Below, how far apart two runs "
        "from different starts end, in the states' standard deviations: 0 is the echo state "
        "property, and 1.4 is no relation at all."
    )
    return (figure, caption)


@plot
def _co2(traces: Result) -> Drawn:
    figure = new_figure(4.2)
    top, bottom = figure.subplots(2, sharex=True)
    for name in PAPERS:
        top.plot(traces[name], lw=0.7, label=name)
        bottom.plot(np.subtract(traces[name], traces["target"]), lw=0.7)
    top.plot(traces["target"], "k", lw=0.7, label="measured")
    top.set_ylabel("CO2 (ppm)")
    bottom.set(xlabel="test week", ylabel="error (ppm)")
    legend_above(figure, top)
    return (figure, "The paper's figures 7 to 9, for the first seed.")
