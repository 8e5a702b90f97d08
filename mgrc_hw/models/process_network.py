"""Process neural networks, which classify whole cycles: Li and Xu's, and its two rivals.

All turn a cycle into Walsh coefficients, and pass those through a hidden layer and a readout.
A chaos genetic algorithm, or the random search that it has to beat, finds genes in [0, 1].
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, hadamard, solve_triangular
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from mgrc_hw.analysis.metrics import nearest_code
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, unknown
from mgrc_hw.models.checks import require_within
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.progress import progress

MAX_TERMS, MAX_NODES = 1024, 1000
SHAPING_CYCLES = 3000
"""The hidden layer is fitted to at most this many, drawn at random. The readout sees them all."""
_AT_ONCE = 1024
MAX_DEGREE = 4
SEARCHED_CYCLES = 600
"""The search scores a candidate on at most this many."""
_KERNEL_GENES = 3
POPULATION = 20
CROSSOVER, MUTATION = 0.8, 0.3
"""The chance that a pair is crossed, and that a gene is moved."""
FIRST_REACH, LAST_REACH = 0.5, 0.03
"""How far a mutation can move a gene, in the first generation and in the last."""

Error = Callable[[Floats], float]


@dataclass(repr=False, eq=False, kw_only=True)
class CycleClassifier(ClassifierMixin, BaseEstimator):
    """X is a list of (steps, channels) cycles of any lengths, or one channel's (cycles, steps)."""

    nodes: int = 16
    terms: int = 32
    """Walsh functions a channel."""
    levels: Sequence[float] | None = None
    """One output, with this target for each class in sorted order. By default, one a class."""
    seed: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        """X is a list of (steps, channels) cycles of any lengths, and y has a label for each."""
        cycles = self._cycles(X, reset=True)
        labels = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None)
        check_classification_targets(labels)
        self.classes_, index = np.unique(labels, return_inverse=True)
        count = len(self.classes_)
        self.codes_ = np.eye(count) if self.levels is None else np.array(self.levels)[:, None]
        if len(self.codes_) != count:
            raise BadInput(f"There are {count} classes, but {len(self.codes_)} levels.")
        return self.fit_targets(cycles, self.codes_[index])

    def predict(self, X: Any) -> NDArray[Any]:
        """A label for each cycle."""
        check_is_fitted(self)
        return self.classes_[nearest_code(self.outputs(self._cycles(X, reset=False)), self.codes_)]

    def fit_targets(self, cycles: Sequence[Floats], targets: Floats) -> Self:
        """Fit (steps, channels) cycles to (cycles, outputs) targets."""
        self.check_parameters()
        if len(cycles) != len(targets):
            raise BadInput(f"{len(cycles):,} cycles came with {len(targets):,} labels.")
        rng = np.random.default_rng(self.seed)
        # Shuffled, since the readout's folds would hold out whole classes of a sorted file.
        order = rng.permutation(len(cycles))
        cycles, targets = [cycles[i] for i in order], targets[order]
        expanded = self._expanded(cycles[:SHAPING_CYCLES])
        self.mean_ = expanded.mean(axis=0)
        # Each channel gets the same share of a mean squared distance of 1 from the mean cycle.
        spread = np.sqrt(expanded.var(axis=0).sum(axis=1, keepdims=True) * len(self.mean_))
        live = spread > 1e-12 * np.abs(self.mean_).max(axis=1, keepdims=True)
        self.scale_ = np.divide(1, spread, out=np.zeros_like(spread), where=live)
        self._fit_hidden(self._scaled(expanded), targets[:SHAPING_CYCLES], rng)
        self.readout_ = self._fit_readout(cycles, targets)
        return self

    def check_parameters(self) -> None:
        require_within(self, whole=True, terms=(1, MAX_TERMS), nodes=(1, MAX_NODES))

    def hidden(self, cycles: Sequence[Floats]) -> Floats:
        """(cycles, nodes): the hidden layer's outputs."""
        return self._hidden(self._scaled(self._expanded(cycles)))

    def outputs(self, cycles: Sequence[Floats]) -> Floats:
        """(cycles, outputs)."""
        blocks = (self.hidden(cycles[part]) for part in _parts(len(cycles)))
        return np.concatenate([self.readout_.predict(block) for block in blocks])

    def _fit_readout(self, cycles: Sequence[Floats], targets: Floats) -> RidgeReadout:
        blocks = ((self.hidden(cycles[part]), targets[part]) for part in _parts(len(cycles)))
        return RidgeReadout().fit_stream(blocks, len(cycles))

    def _fit_hidden(self, coefficients: Floats, targets: Floats, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _hidden(self, coefficients: Floats) -> Floats:
        raise NotImplementedError

    def _expanded(self, cycles: Sequence[Floats]) -> Floats:
        return np.array([walsh_expand(cycle, self.terms) for cycle in cycles])

    def _scaled(self, expanded: Floats) -> Floats:
        return ((expanded - self.mean_) * self.scale_).reshape(len(expanded), -1)

    def _cycles(self, X: Any, reset: bool) -> Sequence[Floats]:
        listed = isinstance(X, list | tuple) and len(X) > 0
        ragged = listed and len({np.shape(cycle) for cycle in X}) > 1
        of_arrays = listed and (isinstance(X[0], np.ndarray) or np.ndim(X[0]) == 2)
        if not (ragged or of_arrays or getattr(X, "ndim", 0) == 3):
            cycles = list(validate_data(self, X, reset=reset, dtype=np.float64)[:, :, None])
        else:
            arrays = (check_array(cycle, ensure_2d=False, dtype=np.float64) for cycle in X)
            cycles = [cycle.reshape(len(cycle), -1) for cycle in arrays]
        channels = cycles[0].shape[1] if reset else len(self.mean_)
        if odd := {cycle.shape[1] for cycle in cycles} - {channels}:
            raise BadInput(
                f"A cycle has {odd.pop()} channel(s), where the first training cycle has "
                f"{channels}. Give each cycle as (steps, channels)."
            )
        return cycles


def _parts(count: int) -> list[slice]:
    return [slice(start, start + _AT_ONCE) for start in range(0, count, _AT_ONCE)]


@dataclass(repr=False, eq=False, kw_only=True)
class ProcessNetwork(CycleClassifier):
    """A weighted sum of kernels between a cycle x and centre functions z, found by k-means:

        K(x, z) = mix (x.z + 1)^degree + (1 - mix) exp(-|x - z|^2 / (2 width^2))

    The chaos genetic algorithm chooses `mix_`, `degree_`, `width_` and `emphasis_`, which weighs
    each channel and fades or raises the faster Walsh functions. It minimises the leave-one-out
    error of a ridge readout.

    >>> t = np.linspace(0, 1, 50)
    >>> cycles = [f(7 * t[:n]) for n in range(40, 50) for f in (np.sin, np.cos)]
    >>> ProcessNetwork().fit(cycles, ["sin", "cos"] * 10).predict([np.cos(6.5 * t[::2]), t]).item(0)
    'cos'
    """

    nodes: int = 128
    """Centres, or fewer if there are fewer different cycles."""
    evaluations: int = 1000
    search: str = "genetic"
    """Or "random", for comparison."""
    literal: bool = False
    """As in the paper: no emphasis, and the search finds the output weights too, on the training
    error. The paper also has `nodes=4`, and `levels`."""

    def check_parameters(self) -> None:
        super().check_parameters()
        require_within(self, whole=True, evaluations=(1, 10**6))
        if self.search not in SEARCHES:
            raise unknown("search", str(self.search), SEARCHES)

    def _fit_hidden(self, coefficients: Floats, targets: Floats, rng: np.random.Generator) -> None:
        count = min(self.nodes, len(np.unique(coefficients.round(6), axis=0)))
        clusters = KMeans(count, n_init=3, random_state=int(rng.integers(2**32)))
        self.centres_ = clusters.fit(coefficients).cluster_centers_
        coefficients, targets = coefficients[:SEARCHED_CYCLES], targets[:SEARCHED_CYCLES]
        further = count * targets.shape[1] if self.literal else 2 + len(self.mean_)
        with progress("Evolving", self.evaluations) as advance:

            def error(genes: Floats) -> float:
                advance(1)
                self._express(genes)
                return self._error(self._hidden(coefficients), targets)

            found = SEARCHES[self.search](error, _KERNEL_GENES + further, self.evaluations, rng)
        self._express(found.genes)
        self.history_ = found.history

    def _express(self, genes: Floats) -> None:
        """Take on the parameters that `genes` stand for."""
        (mix, degree, width), further = np.split(genes, [_KERNEL_GENES])
        self.mix_ = self._mix(mix)
        self.degree_ = min(1 + int(degree * MAX_DEGREE), MAX_DEGREE)
        self.width_ = 0.1 * 50**width
        if self.literal:
            self.emphasis_ = np.ones(self.centres_.shape[1])
            self._weights = (2 * further - 1).reshape(len(self.centres_), -1)
            return
        self._penalty = 10 ** (7 * further[0] - 6)
        by_term = np.arange(1.0, self.terms + 1) ** (3 * further[1] - 1.5)
        emphasis = np.outer(100 ** further[2:], by_term).ravel()
        self.emphasis_ = emphasis / (np.sqrt(np.mean(self.centres_**2 @ emphasis**2)) or 1)

    def _error(self, hidden: Floats, targets: Floats) -> float:
        """The squared error as a percentage of the targets' variance. On that scale exp(-error)
        is a useful fitness for any number of cycles."""
        hidden = (hidden - hidden.mean(axis=0)) / _spread(hidden)
        targets = targets - targets.mean(axis=0)
        if self.literal:
            residuals = targets - hidden @ self._weights
        else:
            residuals = _leave_one_out(hidden, targets, self._penalty)
        return float(100 * (residuals**2).sum() / ((targets**2).sum() or 1))

    def _fit_readout(self, cycles: Sequence[Floats], targets: Floats) -> RidgeReadout:
        readout = super()._fit_readout(cycles, targets)
        if self.literal:
            hidden = self.hidden(cycles[:SEARCHED_CYCLES])
            readout.coef_ = self._weights.T / _spread(hidden)
            readout.intercept_ = targets.mean(axis=0) - readout.coef_ @ hidden.mean(axis=0)
        return readout

    def _mix(self, gene: float) -> float:
        # A quarter of the range means 0, or the search would never find a purely local kernel.
        return max(0.0, (4 * gene - 1) / 3) ** 3

    def _hidden(self, coefficients: Floats) -> Floats:
        x, z = coefficients * self.emphasis_, self.centres_ * self.emphasis_
        dots = x @ z.T
        distances = (x**2).sum(axis=1)[:, None] + (z**2).sum(axis=1) - 2 * dots
        local = np.exp(distances / (-2 * self.width_**2))
        return self.mix_ * (dots + 1) ** self.degree_ + (1 - self.mix_) * local


class GaussianProcessNetwork(ProcessNetwork):
    """The RBF process network: a `ProcessNetwork` with the Gaussian kernel alone."""

    def _mix(self, gene: float) -> float:
        return 0.0


@dataclass(repr=False, eq=False, kw_only=True)
class PlainProcessNetwork(CycleClassifier):
    """Hidden neurons give sigmoid(integral of w(t) x(t) dt + b), and are trained by gradient.

    With w and x both in Walsh functions, the integral is a dot product of their coefficients.
    """

    penalty: float = 0.01

    def check_parameters(self) -> None:
        super().check_parameters()
        require_within(self, penalty=(0, 1e6))

    def _fit_hidden(self, coefficients: Floats, targets: Floats, rng: np.random.Generator) -> None:
        network = MLPRegressor(
            hidden_layer_sizes=(self.nodes,),
            activation="logistic",
            solver="lbfgs",
            alpha=self.penalty,
            max_iter=500,
            random_state=int(rng.integers(2**32)),
        )
        # The budget of iterations is the stopping rule.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(coefficients, targets[:, 0] if targets.shape[1] == 1 else targets)
        self.weights_, self.biases_ = network.coefs_[0], network.intercepts_[0]

    def _hidden(self, coefficients: Floats) -> Floats:
        return expit(coefficients @ self.weights_ + self.biases_)


def _spread(hidden: Floats) -> Floats:
    return hidden.std(axis=0) + 1e-12


def _leave_one_out(hidden: Floats, targets: Floats, penalty: float) -> Floats:
    """The residual of each centred row under a ridge regression on all the others."""
    gram = hidden.T @ hidden + penalty * np.eye(hidden.shape[1])
    factor = cholesky(gram, lower=True, check_finite=False)
    whitened = solve_triangular(factor, hidden.T, lower=True, check_finite=False)
    leverage = (whitened**2).sum(axis=0) + 1 / len(hidden)
    return (targets - whitened.T @ (whitened @ targets)) / (1 - leverage + 1e-12)[:, None]


@cache
def walsh_functions(terms: int) -> Floats:
    """(terms, pieces): row k changes sign k times. `pieces` is the next power of two."""
    rows = hadamard(1 << (terms - 1).bit_length(), dtype=np.float64)
    return rows[np.argsort(np.count_nonzero(np.diff(rows), axis=1))[:terms]]


def walsh_expand(cycle: Floats, terms: int) -> Floats:
    """(channels, terms): the mean over a (steps, channels) cycle of each function times it.

    Each sample holds for its share of the cycle, so the integrals are exact at any length.
    """
    functions = walsh_functions(terms)
    edges = np.linspace(0, len(cycle), functions.shape[1] + 1)
    sample = np.minimum(edges.astype(int), len(cycle) - 1)
    integral = np.cumsum(cycle, axis=0)[sample] - (sample + 1 - edges)[:, None] * cycle[sample]
    return (functions @ np.diff(integral, axis=0)).T / len(cycle)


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
        parents = rng.choice(POPULATION, (2, POPULATION), p=fitness / fitness.sum())
        mothers, fathers = population[parents]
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
