"""What the papers share: trials, repeated over seeds, and showing their spread."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.learning.evaluation import Evaluation, evaluate
from mgrc_hw.learning.run import fitted_baselines
from mgrc_hw.learning.summary import baseline_metrics
from mgrc_hw.learning.trained import new_reservoir
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.progress import listening, progress
from mgrc_hw.tasks.problem import Problem

Result = dict[str, Any]
Summary = Mapping[str, Any]
SEEDS, QUICK_SEEDS = 10, 2


def seeds_from(seed: int, quick: bool) -> range:
    return range(seed, seed + (QUICK_SEEDS if quick else SEEDS))


def over_seeds(description: str, trial: Callable[[int], Any], seeds: Sequence[int]) -> Any:
    """`trial` returns a number or an array, or mappings of them. Each becomes a mapping of its
    mean, standard deviation, median, least and greatest value over the seeds."""
    results = []
    with progress(description, len(seeds)) as advance:
        for seed in seeds:
            with listening(None):
                results.append(trial(seed))
            advance(1)
    return _summarised(results)


def _summarised(results: Sequence[Any]) -> Any:
    if isinstance(results[0], Mapping):
        return {key: _summarised([result[key] for result in results]) for key in results[0]}
    values = np.array(results, dtype=np.float64)
    return {
        "mean": values.mean(axis=0).tolist(),
        "std": values.std(axis=0, ddof=1).tolist(),
        "median": np.median(values, axis=0).tolist(),
        "min": values.min(axis=0).tolist(),
        "max": values.max(axis=0).tolist(),
    }


def plus_minus(summary: Summary) -> str:
    """The mean and the standard deviation."""
    return f"{summary['mean']:.3g} ± {summary['std']:.2g}"


def percent(summary: Summary) -> str:
    return f"{100 * summary['mean']:.1f} ± {100 * summary['std']:.1f}%"


def verdict(holds: bool) -> str:
    return "holds" if holds else "does not hold"


def band(axes: Axes, x: Sequence[float], summary: Summary, label: str) -> None:
    """The mean as a line, and the range as a shade."""
    (line,) = axes.plot(x, summary["mean"], ".-" if len(x) < 30 else "-", label=label)
    axes.fill_between(x, summary["min"], summary["max"], color=line.get_color(), alpha=0.15, lw=0)


def legend_above(figure: Figure, axes: Axes) -> None:
    """One row for the whole figure, from the labels of one of its panels."""
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper left", ncols=len(labels))


def trained(
    model: str,
    problem: Problem,
    settings: Overrides,
    seed: int,
    readout: RidgeReadout | None = None,
) -> tuple[Any, Evaluation]:
    """A software model's estimator, and how it does."""
    reservoir: Any = new_reservoir(model)
    reservoir.configure(problem, settings, seed)
    reservoir.untrained_readout = readout
    reservoir.fit(problem)
    result = evaluate(problem, reservoir)
    reservoir.network.readout_ = result.readout
    return reservoir.network, result


def baselines(problem: Problem) -> dict[str, Any]:
    return baseline_metrics(problem, fitted_baselines(problem))
