"""Lü et al.'s shares and parameter maps beside ours."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm

from mgrc_hw.experiments.reproduce.lu import SETTLING
from mgrc_hw.report.figures import GREY, RED, new_figure, picture, styled
from mgrc_hw.report.page import Picture, Section
from mgrc_hw.report.spread import Result, band, legend_above, percent, plus_minus, verdict
from mgrc_hw.report.table import Table

TITLE = "Lü et al.: predicting chaotic frequency-hopping codes with an echo state network"
_VARIANTS = {
    "published": "the paper's settings",
    "feedback": "those, with output feedback",
    "ridge": "those, with our ridge readout",
    "defaults": "our defaults",
}
_BASELINES = {"rbf": "RBF network", "linear": "linear, 40 taps", "persistence": "persistence"}
_MAPS = {
    "rmse_by_nodes_and_radius": ("nodes", "spectral_radius"),
    "rmse_by_input_scale_and_density": ("input_scale", "density"),
}
_LITTLE = 2.0
"""A setting matters little if it moves the RMSE by less than this factor."""


def comparison(result: Result) -> Table:
    def row(label: str, cell: Any) -> list[str]:
        return [label, *map(cell, result["series"].values())]

    def embedding(found: Result) -> str:
        return f"{found['dimension']}, {found['lag']}"

    rows = [
        row("Within 0.025: paper", lambda s: f"{s['paper']['share_within']:.1%}"),
        *(
            row(
                f"Within 0.025: {label}", lambda s, k=key: percent(s["variants"][k]["share_within"])
            )
            for key, label in _VARIANTS.items()
        ),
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
        Section("Reservoir parameters", [claims, reason, _maps(result)]),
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


@styled()
def _traces(result: Result) -> Picture:
    figure = new_figure(5.2)
    for axes, (name, series) in zip(figure.subplots(3), result["series"].items(), strict=True):
        axes.plot(series["trace"]["target"], "k", lw=0.8, label="target")
        axes.plot(series["trace"]["output"], ".", color=RED, ms=3, label="prediction")
        axes.set(ylabel=name, ylim=(-0.1, 1.1))
    axes.set_xlabel("test point")
    legend_above(figure, axes)
    return picture(figure, "The paper's figures 5 to 7, at its settings and the first seed.")


@styled()
def _wide(result: Result) -> Picture:
    figure = new_figure(3, 6)
    axes = figure.subplots()
    for name, series in result["series"].items():
        band(axes, result["axes"]["wide_input_scale"], series["share_against_input_scale"], name)
    axes.set(xscale="log", xlabel="input scale", ylabel="share within 0.025")
    axes.legend()
    return picture(figure, "The paper's settings but for the input scale: mean and range.")


@styled()
def _maps(result: Result) -> Picture:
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
    return picture(figure, caption)


@styled()
def _cc(result: Result) -> Picture:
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
    return picture(figure, caption)
