"""Li and Xu: the mixed-kernel RBF process network, on synthetic pump cards."""

from functools import partial
from typing import Any

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.experiments.training.baselines import linear_baseline
from mgrc_hw.experiments.training.over_seeds import over_seeds, seeds_from
from mgrc_hw.experiments.training.software import MODELS, evaluate_model
from mgrc_hw.models.genetic import SEARCHES
from mgrc_hw.models.process_network import ProcessNetwork, walsh_expand, walsh_functions
from mgrc_hw.tasks import dynacards
from mgrc_hw.tasks.problem import Problem

LEVELS = {
    dynacards.NORMAL: 1.0,
    dynacards.TRAVELLING_LEAK: 0.25,
    dynacards.BUMP: 0.5,
    dynacards.BOTH_LEAK: 0.75,
}
NETWORKS = ("process-network", "rbf-pnn", "pnn")
PAPER_NODES = 4
TERMS = [4, 8, 16, 32, 64]


def reproduce(*, quick: bool, seed: int) -> dict[str, Any]:
    seeds, first = seeds_from(seed, quick), dynacards.dynacards(seed)
    evaluations = 60 if quick else ProcessNetwork.evaluations
    centres = [4, 90] if quick else [4, 8, 16, 32, 64, 90]
    cards, labels = _part(first, first.train)
    return {
        "seeds": len(seeds),
        "evaluations": evaluations,
        "centres": centres,
        "terms": TERMS,
        "cards": {
            name: [cards[i].tolist() for i in np.flatnonzero(labels == name)[:3]] for name in LEVELS
        },
        **over_seeds("dynacards", partial(_trial, evaluations, centres), seeds),
    }


def _trial(evaluations: int, centres: list[int], seed: int) -> dict[str, Any]:
    problem = dynacards.dynacards(seed)
    train, test = _part(problem, problem.train), _part(problem, problem.test)
    one_output = {"levels": [LEVELS[name] for name in sorted(LEVELS)]}
    literal = one_output | {"nodes": PAPER_NODES, "literal": True}

    def fitted(model: str, **settings: Any) -> Any:
        network = MODELS[model]().set_params(seed=seed)
        settings = {"evaluations": evaluations, **settings}
        known = {name: value for name, value in settings.items() if hasattr(network, name)}
        return network.set_params(**known).fit(*train)

    def defaults(model: str, **settings: float | str) -> tuple[Any, float | None]:
        budget = {} if model == "pnn" else {"evaluations": evaluations}
        network, evaluation = evaluate_model(model, problem, budget | settings, seed)
        return network, evaluation.metrics["accuracy"]

    published = {model: fitted(model, **literal) for model in NETWORKS}
    ours = {model: defaults(model) for model in NETWORKS}
    at_random = defaults(NETWORKS[0], search="random")
    searched = {
        "published": (published[NETWORKS[0]], fitted(NETWORKS[0], **literal, search="random")),
        "defaults": (ours[NETWORKS[0]][0], at_random[0]),
    }
    return {
        "published": {
            model: {"train": network.score(*train), "test": network.score(*test)}
            for model, network in published.items()
        },
        "defaults": {model: accuracy for model, (_, accuracy) in ours.items()},
        "random_search": at_random[1],
        "linear": linear_baseline(problem).metrics["accuracy"],
        "search": {
            protocol: {name: each.history_ for name, each in zip(SEARCHES, pair, strict=True)}
            | {"genetic_wins": pair[0].history_[-1] < pair[1].history_[-1]}
            for protocol, pair in searched.items()
        },
        "by_centres": {
            name: [fitted(NETWORKS[0], nodes=count, **outputs).score(*test) for count in centres]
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
