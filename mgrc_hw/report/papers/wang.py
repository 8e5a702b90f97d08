"""Wang et al.'s comparison of CESN, S-ESN and SHESN beside ours."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from mgrc_hw.experiments.reproduce.wang import FOLDS, PAPERS, SMALL, VARIANTS
from mgrc_hw.report.figures import GREY, new_figure, picture, styled
from mgrc_hw.report.page import Picture, Section
from mgrc_hw.report.spread import Result, band, legend_above, plus_minus, verdict
from mgrc_hw.report.table import Table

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
    co2 = (
        "The CO2 experiment was left out. Its data comes with statsmodels: pip install statsmodels"
    )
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


@styled()
def _by_size(result: Result) -> Picture:
    found = {key: each for key, each in result["experiments"].items() if key != "co2"}
    figure = new_figure(3.2)
    for axes, (key, each) in zip(figure.subplots(1, len(found)), found.items(), strict=True):
        _errors(axes, key, each["sizes"], each["by_size"], each["baselines"])
        axes.set(xlabel="neurons", ylabel="NRMSE")
    legend_above(figure, axes)
    return picture(figure, "The paper's figures 3 and 5: the mean over the seeds, and their range.")


@styled()
def _by_radius(result: Result) -> Picture:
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
    return picture(figure, caption)


@styled()
def _co2(traces: Result) -> Picture:
    figure = new_figure(4.2)
    top, bottom = figure.subplots(2, sharex=True)
    for name in PAPERS:
        top.plot(traces[name], lw=0.7, label=name)
        bottom.plot(np.subtract(traces[name], traces["target"]), lw=0.7)
    top.plot(traces["target"], "k", lw=0.7, label="measured")
    top.set_ylabel("CO2 (ppm)")
    bottom.set(xlabel="test week", ylabel="error (ppm)")
    legend_above(figure, top)
    return picture(figure, "The paper's figures 7 to 9, for the first seed.")
