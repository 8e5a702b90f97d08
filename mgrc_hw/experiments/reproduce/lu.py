"""Lü, Yang and Gui: predicting chaotic frequency-hopping codes with an echo state network."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV

from mgrc_hw.analysis.cc_method import MOST_SAMPLES, cc_statistics
from mgrc_hw.experiments.training.baselines import baseline_metrics, linear_baseline
from mgrc_hw.experiments.training.evaluate import Evaluation, score
from mgrc_hw.experiments.training.over_seeds import over_seeds, seeds_from
from mgrc_hw.experiments.training.software import evaluate_model, evaluate_network
from mgrc_hw.models.esn import EchoStateNetwork
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.tasks.chaotic import chaotic
from mgrc_hw.tasks.embedded import embedded
from mgrc_hw.tasks.problem import Problem

SHOWN = 200
SETTLING = 10
"""Test points. On logistic-kent the first is a join between two runs, which the paper skips."""
_KEPT = ("rmse", "share_within")


@dataclass(frozen=True)
class Reservoir:
    spectral_radius: float
    nodes: int
    density: float
    input_scale: float
    feedback_scale: float = 0.0


@dataclass(frozen=True)
class Published:
    dimension: int
    lag: int
    reservoir: Reservoir
    share_within: float
    ms_a_point: float


PUBLISHED = {
    "logistic-kent": Published(3, 1, Reservoir(0.05, 500, 0.02, 0.1), 0.992, 1.58),
    "lorenz": Published(3, 12, Reservoir(0.9, 80, 0.1, 0.7), 1.0, 0.72),
    "mackey-glass": Published(3, 6, Reservoir(0.85, 90, 0.1, 0.5), 1.0, 0.66),
}


def reproduce(*, quick: bool, seed: int) -> dict[str, Any]:
    seeds = seeds_from(seed, quick)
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
    paper, plain = PUBLISHED[name], chaotic(name, 0, train=500 if quick else None)
    problem = embedded(plain, f"{paper.dimension},{paper.lag}")
    smaller = {"nodes": 80} if quick else {}
    reservoir = replace(paper.reservoir, **smaller)
    long = chaotic(name, 0, train=500 if quick else MOST_SAMPLES).training_inputs[:, 0]
    statistics, rows = cc_statistics(long), problem.test[:SHOWN]
    baselines = baseline_metrics(problem, linear_baseline(problem))
    return {
        "paper": asdict(paper),
        "cc": {
            **asdict(statistics.embedding),
            "spread": statistics.spread.tolist(),
            "difference": statistics.difference.tolist(),
        },
        "baselines": baselines | {"rbf": _rbf_network(problem)},
        "trace": {
            "target": problem.targets[rows, 0].tolist(),
            "output": _as_published(problem, reservoir, seeds[0])[1].outputs[rows, 0].tolist(),
        },
        **over_seeds(name, partial(_trial, plain, problem, reservoir, smaller, axes), seeds),
    }


def _trial(
    plain: Problem,
    problem: Problem,
    reservoir: Reservoir,
    smaller: dict[str, int],
    axes: dict[str, Any],
    seed: int,
) -> dict[str, Any]:
    def metrics(changed: Reservoir) -> dict[str, Any]:
        return _as_published(problem, changed, seed)[1].metrics

    network, published = _as_published(problem, reservoir, seed)
    ms_a_point, settled = _ms_a_point(network, problem), problem.test[SETTLING:]
    variants = {
        "published": published.metrics,
        "feedback": metrics(replace(reservoir, feedback_scale=reservoir.input_scale)),
        "ridge": evaluate_network(network, problem).metrics,
        "defaults": evaluate_model("esn", plain, smaller, seed)[1].metrics,
    }
    wide = [metrics(replace(reservoir, input_scale=x)) for x in axes["wide_input_scale"]]
    return {
        "variants": {name: {key: each[key] for key in _KEPT} for name, each in variants.items()},
        "ms_a_point": ms_a_point,
        "settled_rmse": score(problem.targets[settled], published.outputs[settled], None)["rmse"],
        "share_against_input_scale": [each["share_within"] for each in wide],
        "rmse_by_nodes_and_radius": [
            [
                metrics(Reservoir(radius, nodes, 0.125, 0.1))["rmse"]
                for radius in axes["spectral_radius"]
            ]
            for nodes in axes["nodes"]
        ],
        "rmse_by_input_scale_and_density": [
            [metrics(Reservoir(0.5, 30, density, scale))["rmse"] for density in axes["density"]]
            for scale in axes["input_scale"]
        ],
    }


def _as_published(
    problem: Problem, reservoir: Reservoir, seed: int
) -> tuple[EchoStateNetwork, Evaluation]:
    """No bias, the inputs as they are, and a pseudo-inverse for the readout."""
    network = EchoStateNetwork(**asdict(reservoir), bias_scale=0, normalise=False, seed=seed)
    return network, evaluate_network(network, problem, RidgeReadout([0], folds=1))


def _ms_a_point(network: EchoStateNetwork, problem: Problem) -> float:
    """With the points given one at a time, as a receiver would have them."""
    start = time.perf_counter()
    answered = sum(1 for _ in network.outputs(problem.inputs[problem.test, None]))
    return 1e3 * (time.perf_counter() - start) / answered


def _rbf_network(problem: Problem) -> dict[str, float | None]:
    """A rival without memory: a Gaussian at each training point, as in a least-squares SVM."""
    grid = {"gamma": np.logspace(0, 2, 3), "alpha": np.logspace(-8, -2, 3)}
    search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=3)
    search.fit(problem.inputs[problem.train], problem.targets[problem.train])
    outputs = search.predict(problem.inputs[problem.test])
    return score(problem.targets[problem.test], outputs, None, problem.tolerance)
