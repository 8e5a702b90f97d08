"""Repeating a trial over seeds, and summarising what it measured."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mgrc_hw.progress import listening, progress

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
