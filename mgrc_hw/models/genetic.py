"""The chaos genetic algorithm, and the random search that it has to beat. Genes lie in [0, 1]."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mgrc_hw.device import Floats

POPULATION = 20
CROSSOVER, MUTATION = 0.8, 0.3
"""The chance that a pair is crossed, and that a gene is moved."""
FIRST_REACH, LAST_REACH = 0.5, 0.03
"""How far a mutation can move a gene, in the first generation and in the last."""

Error = Callable[[Floats], float]


@dataclass(frozen=True, eq=False)
class Found:
    genes: Floats
    history: Floats
    """The least error so far, after each evaluation."""


def random_search(error: Error, genes: int, evaluations: int, rng: np.random.Generator) -> Found:
    tried = rng.random((evaluations, genes))
    errors = np.array([error(candidate) for candidate in tried])
    return Found(tried[errors.argmin()], np.minimum.accumulate(errors))


def chaos_genetic(error: Error, genes: int, evaluations: int, rng: np.random.Generator) -> Found:
    """Roulette selection on exp(-error); the logistic map at 4 sets crossovers and mutations.

    The best chromosome so far always survives.
    """
    population = rng.random((min(POPULATION, evaluations), genes))
    errors = np.array([error(candidate) for candidate in population])
    history, chaos = errors.tolist(), _logistic(rng.uniform(0.01, 0.99, (2, *population.shape)))
    while len(history) < evaluations:
        fitness = np.exp(errors.min() - errors)
        mothers, fathers = population[
            rng.choice(POPULATION, (2, POPULATION), p=fitness / fitness.sum())
        ]
        blend, push = next(chaos)
        crossed = rng.random((POPULATION, 1)) < CROSSOVER
        children = mothers + crossed * blend * (fathers - mothers)
        reach = FIRST_REACH * (LAST_REACH / FIRST_REACH) ** (len(history) / evaluations)
        children += (rng.random(children.shape) < MUTATION) * reach * (2 * push - 1)
        children = np.clip(children[: min(POPULATION - 1, evaluations - len(history))], 0, 1)
        fresh, best = [error(child) for child in children], errors.argmin()
        population, errors = np.vstack([population[best], children]), np.r_[errors[best], fresh]
        history += fresh
    return Found(population[errors.argmin()], np.minimum.accumulate(history))


def _logistic(values: Floats) -> Iterator[Floats]:
    while True:
        values = 4 * values * (1 - values)
        yield values


SEARCHES = {"genetic": chaos_genetic, "random": random_search}
