"""The report of `mgrc reproduce bao`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mgrc_hw.experiments.search.axes import points_of
from mgrc_hw.report import dynamics
from mgrc_hw.report.figures import BLUE, GREY, RED, new_figure, picture, styled
from mgrc_hw.report.page import Picture, Section
from mgrc_hw.report.sweep_figures import error_figure
from mgrc_hw.report.table import Table, cell

Result = Mapping[str, Any]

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
    return Table(
        ["", "Paper", "Ours"],
        [
            ["Three waveforms, test NRMSE", 0.11, _spread(scores["three"]["test_nrmse"])],
            ["Nine waveforms, test NRMSE", 0.22, _spread(scores["nine"]["test_nrmse"])],
            ["Nodes with the least test error", 100, nodes],
            ["Best eta and gamma", "2.2, 0.8", f"{best['eta']:g}, {best['gamma']:g}"],
            ["Test NRMSE there", 0.11, _spread(scores["three_at_best"]["test_nrmse"])],
            ["Chaos without input, from eta", 2.2, _onset(result["bifurcation"], "largest")],
            [
                "Inconsistent under input, from eta",
                None,
                _onset(result["bifurcation"], "conditional"),
            ],
        ],
    )


def sections(result: Result) -> list[Section]:
    line, grid = result["bifurcation"], result["map"]
    readings = [
        [
            label,
            _spread(scores["test_nrmse"]),
            f"{np.median(scores['accuracy']):.1%}",
            np.median(scores["linear_nrmse"]),
        ]
        for name, label in READINGS.items()
        for scores in [result["scores"][name]]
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
    header = ["", "Test NRMSE", "Accuracy", "Linear baseline's NRMSE"]
    return [
        Section("Scores, and other readings of the paper", [method, Table(header, readings)]),
        Section("Its figure 2: bifurcations", [diagram, dynamics.METHOD]),
        Section("Its figure 3: error against nodes", [_against_nodes(result["against_nodes"])]),
        Section(
            "Its figure 4: error against eta and gamma",
            [error_figure(grid["axes"], errors, ["ok"] * len(errors), grid["best"])],
        ),
        Section("Its figure 5: three waveforms", [_traces(result["traces"])]),
        Section("Its figure 6: nine waveforms", [_raster(result["raster"])]),
    ]


def _spread(values: Sequence[float]) -> str:
    middle = f"{np.median(values):.2g}"
    return f"{middle} ({min(values):.2g} to {max(values):.2g})" if len(values) > 1 else middle


def _onset(line: Result, name: str) -> str:
    for eta, point in zip(line["eta"], line["exponents"], strict=True):
        if point[name] > CLEAR * point[f"{name}_stderr"] + 1e-4:
            return cell(eta)
    return f"above {eta:g}"


@styled()
def _against_nodes(curve: Result) -> Picture:
    figure = new_figure(3.4, 7.5)
    axes = figure.subplots()
    for part, style, colour in (("train", "o--", GREY), ("test", "o-", BLUE)):
        low, middle, high = np.percentile(curve[f"{part}_nrmse"], [0, 50, 100], axis=1)
        axes.plot(curve["nodes"], middle, style, color=colour, ms=4, label=part)
        axes.fill_between(curve["nodes"], low, high, color=colour, alpha=0.2, lw=0)
    axes.plot(100, 0.11, "*", color=RED, ms=11, label="the paper's best")
    axes.set(xlabel="virtual nodes", ylabel="NRMSE", yscale="log")
    axes.legend()
    return picture(figure, "Three waveforms: the median over the seeds, and their range.")


@styled()
def _traces(traces: Result) -> Picture:
    figure = new_figure(4.2)
    top, bottom = figure.subplots(2, sharex=True)
    period = len(traces["input"]) // len(traces["target"])
    ends = period * np.arange(len(traces["target"]) + 1) - 1
    sampled = np.take(traces["filtered"], ends[1:])
    top.plot(traces["input"], color=BLUE)
    top.set_ylabel("input")
    bottom.stairs(
        traces["target"], ends, baseline=None, color=GREY, lw=5, alpha=0.4, label="target"
    )
    bottom.plot(traces["filtered"], "--", color=BLUE, lw=0.9, label="filtered output")
    bottom.plot(ends[1:], sampled, ".", color=BLUE)
    bottom.stairs(np.clip(sampled.round(), -1, 1), ends, baseline=None, color=RED, label="decision")
    bottom.set_yticks([1, 0, -1], ["sine, +1", "square, 0", "triangle, -1"])
    bottom.set_xlabel("test sample")
    figure.legend(loc="outside upper left", ncols=3)
    return picture(figure, "The output is averaged over a period, and read at each waveform's end.")


@styled()
def _raster(raster: Result) -> Picture:
    figure = new_figure(4.6)
    panels = figure.subplots(2, sharex=True)
    for axes, name in zip(panels, ("target", "output"), strict=True):
        image = axes.imshow(np.transpose(raster[name]), cmap="Reds", vmin=0, vmax=1, aspect="auto")
        axes.set_yticks(range(len(raster["names"])), raster["names"])
        axes.set_title(name, loc="left")
    axes.set_xlabel("test segment")
    figure.colorbar(image, ax=panels, pad=0.01)
    return picture(figure, "One output for each shape and frequency.")
