"""Li and Xu's process networks, in their form and in ours."""

from collections.abc import Iterator

import numpy as np

from mgrc_hw.report.figures import GREY, new_figure, picture, styled
from mgrc_hw.report.page import Picture, Section
from mgrc_hw.report.spread import Result, band, percent, plus_minus, verdict
from mgrc_hw.report.table import Table

TITLE = "Li and Xu: a mixed-kernel RBF process network for pump dynamometer cards"
_MIXED = "process-network"
_NAMES = {_MIXED: "Mixed kernel", "rbf-pnn": "Gaussian kernel", "pnn": "Plain process network"}
_FORMS = {"published": "the paper's form", "defaults": "our defaults"}
_WALSH_TERMS, _WALSH_ERROR = 32, 0.05


def comparison(result: Result) -> Table:
    rows = [
        [
            name,
            "best" if model == _MIXED else "worse",
            *(percent(result["published"][model][part]) for part in ("train", "test")),
            percent(result["defaults"][model]),
        ]
        for model, name in _NAMES.items()
    ]
    header = ["Accuracy", "paper", "its form: training", "its form: test", "our defaults: test"]
    return Table(header, [*rows, ["Linear baseline", None, None, None, percent(result["linear"])]])


def sections(result: Result) -> list[Section]:
    method = (
        f"Mean ± standard deviation over {result['seeds']} seeds, each with 90 training and 44 "
        "test cards. The cards are synthetic, from a model of a rod pump; the paper's are measured "
        "and not public, and the text that we consulted came without the paper's table of "
        "accuracies. The paper's form has four hidden nodes and one output, with a level for each "
        "condition. Our defaults have up to 128 centres, an output a class and a ridge readout."
    )
    claims = Table(["Claim", "Measured", ""], list(_claims(result)))
    one, each = (curve["mean"] for curve in result["by_centres"].values())
    reason = (
        "One output has to put the four conditions in a row, and four centres cannot cover their "
        f"variety. With our search and readout, {result['centres'][0]} centres give {one[0]:.0%} "
        f"with one output and {each[0]:.0%} with an output a class; {result['centres'][-1]} give "
        f"{one[-1]:.0%} and {each[-1]:.0%}."
    )
    searched = (
        "With our defaults, the kernel that random search finds scores "
        f"{percent(result['random_search'])} on the test cards, and the genetic algorithm's "
        f"{percent(result['defaults'][_MIXED])}."
    )
    return [
        Section("The cards and the claims", [method, claims, _cards(result["cards"])]),
        Section("What limits the paper's form", [reason, _centres(result)]),
        Section("The chaos genetic algorithm", [searched, _searches(result)]),
    ]


def _claims(result: Result) -> Iterator[tuple[str, str, str]]:
    tests = {"published": {model: each["test"] for model, each in result["published"].items()}}
    for form, scores in (tests | {"defaults": result["defaults"]}).items():
        for rival in list(_NAMES)[1:]:
            lead = scores[_MIXED]["mean"] - scores[rival]["mean"]
            error = np.hypot(scores[_MIXED]["std"], scores[rival]["std"]) / result["seeds"] ** 0.5
            yield (
                f"Mixed kernel beats {_NAMES[rival]}, in {_FORMS[form]}",
                f"by {100 * lead:+.1f} points, with a standard error of {100 * error:.1f}",
                verdict(lead > 0) if abs(lead) > 2 * error else "not shown",
            )
    for form, search in result["search"].items():
        genetic, at_random = (
            plus_minus({key: curve[-1] for key, curve in search[name].items()})
            for name in ("genetic", "random")
        )
        wins = search["genetic_wins"]["mean"]
        yield (
            f"The genetic algorithm beats random search, in {_FORMS[form]}",
            f"error {genetic} against {at_random}; lower for {wins:.0%} of the seeds",
            verdict(wins > 0.5),
        )
    worst = result["walsh_error"]["max"][result["terms"].index(_WALSH_TERMS)]
    yield (
        f"{_WALSH_TERMS} Walsh functions fit a card to {_WALSH_ERROR:g}",
        f"RMS error of at most {worst:.3f} of the range",
        verdict(worst <= _WALSH_ERROR),
    )


@styled()
def _cards(cards: Result) -> Picture:
    figure = new_figure(2.6)
    grid = figure.subplots(1, len(cards), sharex=True, sharey=True)
    for axes, (name, examples) in zip(grid, cards.items(), strict=True):
        for card in examples:
            position_m, load_n = np.transpose([*card, card[0]])
            axes.plot(position_m, load_n / 1000, lw=0.9)
        axes.set(title=name, xlabel="position (m)")
    grid[0].set_ylabel("load (kN)")
    return picture(figure, "The paper's figures 4 to 7: three synthetic cards of each condition.")


@styled()
def _centres(result: Result) -> Picture:
    figure = new_figure(3, 6)
    axes = figure.subplots()
    for name, summary in result["by_centres"].items():
        band(axes, result["centres"], summary, name)
    axes.axhline(result["linear"]["mean"], color=GREY, ls=":", label="linear baseline")
    axes.set(xlabel="centres", ylabel="test accuracy")
    axes.legend()
    return picture(figure, "The mixed kernel: the mean over the seeds, and their range.")


@styled()
def _searches(result: Result) -> Picture:
    figure, spent = new_figure(3), range(1, result["evaluations"] + 1)
    for axes, (form, search) in zip(figure.subplots(1, 2), result["search"].items(), strict=True):
        for name in ("genetic", "random"):
            band(axes, spent, search[name], name)
        axes.set(title=_FORMS[form], xlabel="evaluations", ylabel="least error (% of the variance)")
        axes.set_ylim(0, 3 * search["random"]["mean"][-1])
    axes.legend()
    return picture(figure, "Left, the training error. Right, the leave-one-out error.")
