"""Wang, Ding, Liu, Liu, Meng and Hou: the small-world, scale-free wavelet echo state network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.experiments.training.baselines import baseline_metrics, linear_baseline
from mgrc_hw.experiments.training.evaluate import Evaluation
from mgrc_hw.experiments.training.over_seeds import over_seeds, seeds_from
from mgrc_hw.experiments.training.software import evaluate_network, new_network
from mgrc_hw.models.esn import EchoStateNetwork
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.tasks.chaotic import chaotic
from mgrc_hw.tasks.narma import narma10
from mgrc_hw.tasks.problem import GAP, WASHOUT, Problem
from mgrc_hw.tasks.series import forecast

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
    sizes: range
    best_size: int
    """The paper's. All five variants are measured there."""
    radius: float
    """In the sweep of the sizes."""
    wavelet_shares: tuple[float, float]
    """In the sweep of the sizes, and in that of the radius."""


def reproduce(*, quick: bool, seed: int) -> dict[str, Any]:
    seeds, rows = seeds_from(seed, quick), 400 if quick else None
    narma = Experiment(
        partial(_narma, rows or 2000, False), range(50, 501, 50), 350, 0.7, (0.4, 0.3)
    )
    experiments = {
        "narma10": narma,
        "narma10_true_output": replace(narma, problem=partial(_narma, rows or 2000, True)),
        "henon": Experiment(
            lambda seed: chaotic("henon", seed, rows, rows),
            range(100, 551, 50),
            500,
            0.6,
            (0.4, 0.5),
        ),
    }
    result: dict[str, Any] = {"seeds": len(seeds), "co2_traces": None}
    if (co2 := _mauna_loa()) is not None:
        experiments["co2"] = Experiment(
            lambda _: co2, range(SMALL, SMALL + 1), SMALL, 0.7, (0.5, 0.5)
        )
        result["co2_traces"] = {"target": co2.targets[co2.test, 0].tolist()} | {
            name: _trained(name, co2, SMALL, 0.7, 0.5, seed)[1].outputs[co2.test, 0].tolist()
            for name in PAPERS
        }
    radii = [k / 10 for k in range(1, 16, 14 if quick else 1)]
    result |= {"radii": radii, "experiments": {}}
    for name, experiment in experiments.items():
        if quick:
            experiment = replace(experiment, sizes=range(SMALL, SMALL + 1), best_size=SMALL)
        measured = over_seeds(name, partial(_trial, experiment, radii), seeds)
        sizes = {"sizes": list(experiment.sizes), "best_size": experiment.best_size}
        result["experiments"][name] = sizes | measured
    return result


def _trial(experiment: Experiment, radii: Sequence[float], seed: int) -> dict[str, Any]:
    problem, (sized, small) = experiment.problem(seed), experiment.wavelet_shares
    baselines = baseline_metrics(problem, linear_baseline(problem))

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
    return result | {"baselines": {name: each["nrmse"] for name, each in baselines.items()}}


def _trained(
    variant: str, problem: Problem, nodes: int, radius: float, share: float, seed: int
) -> tuple[Any, Evaluation]:
    model, width = VARIANTS[variant]
    settings = {"nodes": nodes, "spectral_radius": radius}
    settings |= {"wavelet_share": share, "wavelet_width": width} if width else {}
    network = new_network(model, problem, settings, seed)
    return network, evaluate_network(network, problem, RidgeReadout(folds=FOLDS))


def _inconsistency(network: EchoStateNetwork, inputs: Floats) -> float:
    """How far apart two runs on the same input end, if one starts late, over the states' spread.

    It is 0 for a reservoir with the echo state property.
    """
    early, late = (network.states(inputs[start:600])[-100:] for start in (0, 100))
    return float(np.sqrt(np.mean((early - late) ** 2) / (early.var(axis=0).mean() or 1)))


def _narma(rows: int, true_output: bool, seed: int) -> Problem:
    problem = narma10(seed, rows, rows)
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
    return replace(forecast(weeks, ("CO2 (ppm)",)), train=train, test=test)
