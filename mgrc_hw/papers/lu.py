"""Lü, Yang and Gui: predicting chaotic frequency-hopping codes with an echo state network."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV

from mgrc_hw.analysis.cc_method import MOST_SAMPLES, cc_statistics
from mgrc_hw.learning.evaluation import Evaluation, score
from mgrc_hw.models.esn import EchoStateNetwork
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.papers import spread
from mgrc_hw.papers.spread import Result, band, legend_above, percent, plus_minus, trained, verdict
from mgrc_hw.reports.figures import GREY, RED, Drawn, new_figure, plot
from mgrc_hw.reports.page import Section, Table
from mgrc_hw.tasks.problem import Problem
from mgrc_hw.tasks.task import embedded, make_task

SHOWN = 200
SETTLING = 10
"""Test points. On logistic-kent the first is a join between two runs, which the paper skips."""
_KEPT = ("rmse", "share_within")


@dataclass(frozen=True)
class Echo:
    spectral_radius: float
    nodes: int
    density: float
    input_scale: float
    feedback_scale: float = 0.0


@dataclass(frozen=True)
class Published:
    dimension: int
    lag: int
    reservoir: Echo
    share_within: float
    ms_a_point: float


PUBLISHED = {
    "logistic-kent": Published(3, 1, Echo(0.05, 500, 0.02, 0.1), 0.992, 1.58),
    "lorenz": Published(3, 12, Echo(0.9, 80, 0.1, 0.7), 1.0, 0.72),
    "mackey-glass": Published(3, 6, Echo(0.85, 90, 0.1, 0.5), 1.0, 0.66),
}


def reproduce(*, quick: bool, seed: int) -> dict[str, Any]:
    seeds = spread.seeds_from(seed, quick)
    tenths = [k / 10 for k in range(1, 10, 8 if quick else 1)]
    axes = {
        "nodes": list(range(30, 81, 50 if quick else 5)),
        "spectral_radius": tenths,
        "density": tenths,
        "input_scale": tenths,
        "wide_input_scale": [0.1, 30] if quick else [0.1, 0.3, 1, 3, 10, 30, 100],
    }
    series = {name: _series(name, axes, seeds, quick) for name in PUBLISHED}
    return {"seeds": len(seeds), "axes": axes, "series": series}


def _series(name: str, axes: dict[str, Any], seeds: Sequence[int], quick: bool) -> dict[str, Any]:
    paper, plain = PUBLISHED[name], make_task(name, train=500 if quick else None)
    problem = embedded(plain, f"{paper.dimension},{paper.lag}")
    smaller = {"nodes": 80} if quick else {}
    reservoir = replace(paper.reservoir, **smaller)
    long = make_task(name, train=500 if quick else MOST_SAMPLES).training_inputs[:, 0]
    statistics, rows = cc_statistics(long), problem.split.test[:SHOWN]
    return {
        "paper": asdict(paper),
        "cc": {
            **asdict(statistics.embedding),
            "spread": statistics.spread.tolist(),
            "difference": statistics.difference.tolist(),
        },
        "baselines": spread.baselines(problem) | {"rbf": _rbf_network(problem)},
        "trace": {
            "target": problem.targets[rows, 0].tolist(),
            "output": _as_published(problem, reservoir, seeds[0])[1].outputs[rows, 0].tolist(),
        },
        **spread.over_seeds(name, partial(_trial, plain, problem, reservoir, smaller, axes), seeds),
    }


def _trial(
    plain: Problem, problem: Problem, reservoir: Echo, smaller: Result, axes: Result, seed: int
) -> Result:
    def metrics(changed: Echo) -> dict[str, Any]:
        return _as_published(problem, changed, seed)[1].metrics

    network, published = _as_published(problem, reservoir, seed)
    ms_a_point, settled = _ms_a_point(network, problem), problem.split.test[SETTLING:]
    variants = {
        "published": published.metrics,
        "feedback": metrics(replace(reservoir, feedback_scale=reservoir.input_scale)),
        "ridge": trained("esn", problem, _settings(reservoir), seed)[1].metrics,
        "defaults": trained("esn", plain, smaller, seed)[1].metrics,
    }
    wide = [metrics(replace(reservoir, input_scale=x)) for x in axes["wide_input_scale"]]
    return {
        "variants": {name: {key: each[key] for key in _KEPT} for name, each in variants.items()},
        "ms_a_point": ms_a_point,
        "settled_rmse": score(problem.targets[settled], published.outputs[settled], None)["rmse"],
        "share_against_input_scale": [each["share_within"] for each in wide],
        "rmse_by_nodes_and_radius": [
            [metrics(Echo(radius, nodes, 0.125, 0.1))["rmse"] for radius in axes["spectral_radius"]]
            for nodes in axes["nodes"]
        ],
        "rmse_by_input_scale_and_density": [
            [metrics(Echo(0.5, 30, density, scale))["rmse"] for density in axes["density"]]
            for scale in axes["input_scale"]
        ],
    }


def _as_published(problem: Problem, reservoir: Echo, seed: int) -> tuple[Any, Evaluation]:
    """With a pseudo-inverse for the readout."""
    return trained("esn", problem, _settings(reservoir), seed, RidgeReadout([0], folds=1))


def _settings(reservoir: Echo) -> dict[str, float]:
    """No bias, and the inputs as they are."""
    return asdict(reservoir) | {"bias_scale": 0, "normalise": 0}


def _ms_a_point(network: EchoStateNetwork, problem: Problem) -> float:
    """With the points given one at a time, as a receiver would have them."""
    start = time.perf_counter()
    answered = sum(1 for _ in network.outputs(problem.inputs[problem.split.test, None]))
    return 1e3 * (time.perf_counter() - start) / answered


def _rbf_network(problem: Problem) -> dict[str, float | None]:
    """A rival without memory: a Gaussian at each training point, as in a least-squares SVM."""
    grid = {"gamma": np.logspace(0, 2, 3), "alpha": np.logspace(-8, -2, 3)}
    search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=3)
    search.fit(problem.inputs[problem.split.train], problem.targets[problem.split.train])
    outputs = search.predict(problem.inputs[problem.split.test])
    return score(problem.targets[problem.split.test], outputs, None, problem.tolerance)


TITLE = "Lü et al.: predicting chaotic frequency-hopping codes with an echo state network"
_VARIANTS = {
    "published": "the paper's settings",
    "feedback": "those, with output feedback",
    "ridge": "those, with our ridge readout",
    "defaults": "our defaults",
}
_BASELINES = {"rbf": "RBF network", "linear": "linear filter", "persistence": "persistence"}
_MAPS = {
    "rmse_by_nodes_and_radius": ("nodes", "spectral_radius"),
    "rmse_by_input_scale_and_density": ("input_scale", "density"),
}
_LITTLE = 2.0
"""A setting matters little if it moves the RMSE by less than this factor."""


def comparison(result: Result) -> Table:
    def row(label: str, cell: Any) -> list[str]:
        return [label, *map(cell, result["series"].values())]

    def share(variant: str, series: Result) -> str:
        return percent(series["variants"][variant]["share_within"])

    embedding = "{dimension}, {lag}".format_map
    rows = [
        row("Within 0.025: paper", lambda s: f"{s['paper']['share_within']:.1%}"),
        *(row(f"Within 0.025: {label}", partial(share, key)) for key, label in _VARIANTS.items()),
        row("Dimension, lag: paper", lambda s: embedding(s["paper"])),
        row("Dimension, lag: our C-C", lambda s: embedding(s["cc"])),
        row("ms a point: paper", lambda s: s["paper"]["ms_a_point"]),
        row("ms a point: here", lambda s: plus_minus(s["ms_a_point"])),
    ]
    return Table(["", *result["series"]], rows)


def sections(result: Result) -> list[Section]:
    method = (
        f"Mean ± standard deviation over {result['seeds']} draws of the weights; the series are "
        "fixed. The paper's settings are its embedding and four reservoir parameters, no bias and "
        "a pseudo-inverse readout. The text that we consulted came without the paper's table of "
        "RMSEs, so the rivals are ours. It gives no scale for the feedback, which here is that of "
        "the input. What goes back is the target with noise in training, and the network's own "
        "output afterwards."
    )
    claims = Table(["The paper's claim, on lorenz", "Measured", ""], list(_claims(result)))
    linear = result["series"]["lorenz"]["baselines"]["linear"]["rmse"]
    reason = (
        f"One step of lorenz is nearly linear: the linear baseline's RMSE is {linear:.2g}. So a "
        "setting that bends the neurons more, as a larger input scale does, has little to add."
    )
    return [
        Section("Predictions", [method, _errors(result), _traces(result)]),
        Section("The input scale on logistic-kent", [_kent(result), _wide(result)]),
        Section("Echo parameters", [claims, reason, _maps(result)]),
        Section("The C-C method", [_cc(result)]),
    ]


def _errors(result: Result) -> Table:
    series = result["series"].values()
    rows = [
        [label, *(plus_minus(each["variants"][key]["rmse"]) for each in series)]
        for key, label in _VARIANTS.items()
    ] + [
        [label, *("{rmse:.3g} ({share_within:.1%})".format(**s["baselines"][key]) for s in series)]
        for key, label in _BASELINES.items()
    ]
    return Table(["RMSE (share within 0.025)", *result["series"]], rows)


def _kent(result: Result) -> str:
    kent, scales = result["series"]["logistic-kent"], result["axes"]["wide_input_scale"]
    shares, claimed = kent["share_against_input_scale"]["mean"], kent["paper"]["share_within"]
    best = int(np.argmax(shares))
    return (
        f"The paper's {claimed:.1%} {verdict(shares[0] >= claimed)} at its input scale of "
        f"{scales[0]:g}, where we measure {shares[0]:.1%}. With nothing else changed, the best of "
        f"{len(scales)} scales, {scales[best]:g}, gives {shares[best]:.1%}. The Kent map has a "
        "corner, which tanh neurons can follow only if they are driven hard. In a full run the "
        "first test point is a join between two Kent runs, which cannot be predicted and which the "
        f"paper does not score. Past the first {SETTLING} points, the RMSE at its settings is "
        f"{plus_minus(kent['settled_rmse'])}."
    )


def _claims(result: Result) -> Iterator[tuple[str, str, str]]:
    lorenz, axes = result["series"]["lorenz"], result["axes"]
    sized, scaled = (np.array(lorenz[key]["median"]) for key in _MAPS)
    few, many = np.median(sized[[0, -1]], axis=1)
    yield (
        "More neurons lower the error",
        f"RMSE {few:.2g} at {axes['nodes'][0]}, {many:.2g} at {axes['nodes'][-1]}",
        verdict(many < few),
    )
    high = np.array(axes["input_scale"]) > 0.6
    above, below = np.median(scaled[high]), np.median(scaled[~high])
    measured = f"RMSE {above:.2g} above it, {below:.2g} up to it"
    yield "An input scale above 0.6 is best", measured, verdict(above < below)
    for name, errors in (("spectral radius", sized), ("density", scaled[high])):
        factor = np.median(errors.max(axis=1) / errors.min(axis=1))
        measured = f"it moves the RMSE by a factor of {factor:.2g}"
        yield f"The {name} matters little", measured, verdict(factor < _LITTLE)


@plot
def _traces(result: Result) -> Drawn:
    figure = new_figure(5.2)
    for axes, (name, series) in zip(figure.subplots(3), result["series"].items(), strict=True):
        axes.plot(series["trace"]["target"], "k", lw=0.8, label="target")
        axes.plot(series["trace"]["output"], ".", color=RED, ms=3, label="prediction")
        axes.set(ylabel=name, ylim=(-0.1, 1.1))
    axes.set_xlabel("test point")
    legend_above(figure, axes)
    return (figure, "The paper's figures 5 to 7, at its settings and the first seed.")


@plot
def _wide(result: Result) -> Drawn:
    figure = new_figure(3, 6)
    axes = figure.subplots()
    for name, series in result["series"].items():
        band(axes, result["axes"]["wide_input_scale"], series["share_against_input_scale"], name)
    axes.set(xscale="log", xlabel="input scale", ylabel="share within 0.025")
    axes.legend()
    return (figure, "The paper's settings but for the input scale: mean and range.")


@plot
def _maps(result: Result) -> Drawn:
    figure = new_figure(5.4)
    grid = figure.subplots(2, 3)
    for column, (name, series) in zip(grid.T, result["series"].items(), strict=True):
        column[0].set_title(name)
        for axes, (key, (y, x)) in zip(column, _MAPS.items(), strict=True):
            ticks = result["axes"][x], result["axes"][y]
            mesh = axes.pcolormesh(*ticks, series[key]["median"], norm=LogNorm())
            axes.set(xlabel=x.replace("_", " "), ylabel=y.replace("_", " "))
            figure.colorbar(mesh, ax=axes)
    caption = (
        "The paper's figures 3 and 4: the median test RMSE. Above, at density 0.125 and input "
        "scale 0.1; below, with 30 neurons at spectral radius 0.5."
    )
    return (figure, caption)


@plot
def _cc(result: Result) -> Drawn:
    figure = new_figure(2.8)
    for axes, (name, series) in zip(figure.subplots(1, 3), result["series"].items(), strict=True):
        lags = 1 + np.arange(len(series["cc"]["spread"]))
        axes.plot(lags, series["cc"]["spread"], label="range of S1 over the radii")
        axes.plot(lags, series["cc"]["difference"], label="|S1 - S2|")
        axes.axvline(series["paper"]["lag"], color=GREY, ls=":", label="the paper's lag")
        axes.set(title=name, xlabel="lag")
    legend_above(figure, axes)
    caption = (
        "The first minimum of the one is the lag; the first peak of the other, the window. A map "
        "has no such peak, and its 3, 1 is our rule for that case, not a measurement."
    )
    return (figure, caption)
