"""Li and Xu: the mixed-kernel RBF process network, on synthetic pump cards."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mgrc_hw import plugins
from mgrc_hw.device import Floats
from mgrc_hw.models.process_network import SEARCHES, ProcessNetwork, walsh_expand, walsh_functions
from mgrc_hw.papers import spread
from mgrc_hw.papers.spread import Result, band, percent, plus_minus, trained, verdict
from mgrc_hw.reports.figures import GREY, Drawn, new_figure, plot
from mgrc_hw.reports.page import Section, Table
from mgrc_hw.tasks import dynacards
from mgrc_hw.tasks.problem import Problem
from mgrc_hw.tasks.task import make_task

LEVELS = {
    dynacards.NORMAL: 1.0,
    dynacards.TRAVELLING_LEAK: 0.25,
    dynacards.BUMP: 0.5,
    dynacards.BOTH_LEAK: 0.75,
}
_MIXED = "process-network"
NETWORKS = {_MIXED: "Mixed kernel", "rbf-pnn": "Gaussian kernel", "pnn": "Plain process network"}
PAPER_NODES = 4
TERMS = [4, 8, 16, 32, 64]


def reproduce(*, quick: bool, seed: int) -> dict[str, Any]:
    seeds, first = spread.seeds_from(seed, quick), make_task("dynacards", seed)
    evaluations = 60 if quick else ProcessNetwork.evaluations
    centres = [4, 90] if quick else [4, 8, 16, 32, 64, 90]
    cards, labels = _part(first, first.split.train)
    return {
        "seeds": len(seeds),
        "evaluations": evaluations,
        "centres": centres,
        "terms": TERMS,
        "cards": {
            name: [cards[i].tolist() for i in np.flatnonzero(labels == name)[:3]] for name in LEVELS
        },
        **spread.over_seeds("dynacards", partial(_trial, evaluations, centres), seeds),
    }


def _trial(evaluations: int, centres: list[int], seed: int) -> dict[str, Any]:
    problem = make_task("dynacards", seed)
    train, test = _part(problem, problem.split.train), _part(problem, problem.split.test)
    one_output = {"levels": [LEVELS[name] for name in sorted(LEVELS)]}
    literal = one_output | {"nodes": PAPER_NODES, "literal": True}

    def fitted(model: str, **settings: Any) -> Any:
        network = plugins.load("estimators", model)(seed=seed)
        settings = {"evaluations": evaluations, **settings}
        known = {name: value for name, value in settings.items() if hasattr(network, name)}
        return network.set_params(**known).fit(*train)

    def defaults(model: str, **settings: float | str) -> tuple[Any, float | None]:
        budget = {} if model == "pnn" else {"evaluations": evaluations}
        network, evaluation = trained(model, problem, budget | settings, seed)
        return network, evaluation.metrics["accuracy"]

    published = {model: fitted(model, **literal) for model in NETWORKS}
    ours = {model: defaults(model) for model in NETWORKS}
    at_random = defaults(_MIXED, search="random")
    searched = {
        "published": (published[_MIXED], fitted(_MIXED, **literal, search="random")),
        "defaults": (ours[_MIXED][0], at_random[0]),
    }
    return {
        "published": {
            model: {"train": network.score(*train), "test": network.score(*test)}
            for model, network in published.items()
        },
        "defaults": {model: accuracy for model, (_, accuracy) in ours.items()},
        "random_search": at_random[1],
        "linear": spread.baselines(problem)["linear"]["accuracy"],
        "search": {
            protocol: {name: each.history_ for name, each in zip(SEARCHES, pair, strict=True)}
            | {"genetic_wins": pair[0].history_[-1] < pair[1].history_[-1]}
            for protocol, pair in searched.items()
        },
        "by_centres": {
            name: [fitted(_MIXED, nodes=count, **outputs).score(*test) for count in centres]
            for name, outputs in (("one output", one_output), ("an output a class", {}))
        },
        "walsh_error": [max(_walsh_error(card, terms) for card in train[0]) for terms in TERMS],
    }


def _part(problem: Problem, rows: np.ndarray) -> tuple[list[Floats], np.ndarray]:
    assert problem.cases is not None
    labels = np.array(problem.output_names)[problem.targets[rows].argmax(axis=1)]
    return [problem.inputs[start:stop] for start, stop in problem.cases[rows]], labels


def _walsh_error(card: Floats, terms: int) -> float:
    """The RMS error of the expansion over the channel's range, in the worse channel."""
    pieces = (walsh_expand(card, terms) @ walsh_functions(terms)).T
    rebuilt = pieces[((np.arange(len(card)) + 0.5) * len(pieces) / len(card)).astype(int)]
    return float((np.sqrt(np.mean((rebuilt - card) ** 2, axis=0)) / np.ptp(card, axis=0)).max())


TITLE = "Li and Xu: a mixed-kernel RBF process network for pump dynamometer cards"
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
        for model, name in NETWORKS.items()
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
        for rival in list(NETWORKS)[1:]:
            lead = scores[_MIXED]["mean"] - scores[rival]["mean"]
            error = np.hypot(scores[_MIXED]["std"], scores[rival]["std"]) / result["seeds"] ** 0.5
            yield (
                f"Mixed kernel beats {NETWORKS[rival]}, in {_FORMS[form]}",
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


@plot
def _cards(cards: Result) -> Drawn:
    figure = new_figure(2.6)
    grid = figure.subplots(1, len(cards), sharex=True, sharey=True)
    for axes, (name, examples) in zip(grid, cards.items(), strict=True):
        for card in examples:
            position_m, load_n = np.transpose([*card, card[0]])
            axes.plot(position_m, load_n / 1000, lw=0.9)
        axes.set(title=name, xlabel="position (m)")
    grid[0].set_ylabel("load (kN)")
    return (figure, "The paper's figures 4 to 7: three synthetic cards of each condition.")


@plot
def _centres(result: Result) -> Drawn:
    figure = new_figure(3, 6)
    axes = figure.subplots()
    for name, summary in result["by_centres"].items():
        band(axes, result["centres"], summary, name)
    axes.axhline(result["linear"]["mean"], color=GREY, ls=":", label="linear baseline")
    axes.set(xlabel="centres", ylabel="test accuracy")
    axes.legend()
    return (figure, "The mixed kernel: the mean over the seeds, and their range.")


@plot
def _searches(result: Result) -> Drawn:
    figure, spent = new_figure(3), range(1, result["evaluations"] + 1)
    for axes, (form, search) in zip(figure.subplots(1, 2), result["search"].items(), strict=True):
        for name in ("genetic", "random"):
            band(axes, spent, search[name], name)
        axes.set(title=_FORMS[form], xlabel="evaluations", ylabel="least error (% of the variance)")
        axes.set_ylim(0, 3 * search["random"]["mean"][-1])
    axes.legend()
    return (figure, "Left, the training error. Right, the leave-one-out error.")
