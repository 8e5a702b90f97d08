"""A reservoir's capacity (Dambre and others 2012), its ranks, and how well it repeats itself.

The capacity for a function of past inputs is the r^2 with which a linear readout gives it. For
functions that are orthonormal under the input's distribution, capacities add up to at most the
number of independent states. Three things keep that true of an estimate: the functions are made
orthonormal for the input as it was measured, every r^2 is scored on held-out rows, and only those
count that stand clear of what the same states give for a shuffled input.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise
from math import comb
from typing import TypeVar

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import linalg, stats
from scipy.spatial import KDTree

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

FOLDS = 5
SURROGATES = 200
FALSE_ALARMS = 0.01
"""The chance that any of the functions that the states do not hold is counted."""
MOST_FUNCTIONS = 2000
"""For each degree. Higher degrees therefore reach less far back."""
MOST_DELAY = 500
FEWEST_ROWS = 200
FEWEST_EFFECTIVE_ROWS = 30
ROWS_PER_STATE = 4
_VALUES_AT_ONCE = 4_000_000

T = TypeVar("T")
Term = tuple[int, ...]
"""A product of polynomials, as delays: (1, 1, 4) is P2(u[k-1]) * P1(u[k-4])."""
RANK_TOLERANCE = 0.01
"""A singular value counts if it is above this share of the kernel matrix's largest."""
FORGOTTEN = 1e-3
"""What is left of the past, as a share of the states' deviation, once it is washed out."""


@dataclass(frozen=True, eq=False)
class Capacity:
    memory_curve: Floats
    """Held-out r^2 for the input 0, 1, 2... steps back; 0 where it is not significant."""
    by_degree: dict[int, float]
    reach: dict[int, int]
    """For each degree, the longest delay that was tried."""
    independent_states: int
    threshold: float
    """The least r^2 that counts."""

    @property
    def memory(self) -> float:
        return self.by_degree[1]

    @property
    def total(self) -> float:
        return sum(self.by_degree.values())


def capacity(
    inputs: Floats, states: Floats, *, max_delay: int, max_degree: int = 5, seed: int = 0
) -> Capacity:
    """For independent (steps,) inputs of any range or distribution, and (steps, nodes) states."""
    _check(len(inputs), states.shape[1], max_delay, max_degree)
    basis = _orthonormal_polynomials(inputs, max_degree)
    scorer = _HeldOut(states[max_delay:])
    reach = {degree: _reach(degree, max_delay) for degree in range(1, max_degree + 1)}
    terms = {degree: list(_terms(degree, reach[degree], len(basis))) for degree in reach}
    # Under chance a held-out correlation is near normal. Surrogates give its true width.
    shuffled = np.random.default_rng(seed).permutation(inputs)
    rolls = np.linspace(0, len(inputs), SURROGATES, endpoint=False).astype(int)
    chance = [
        scorer.correlation(np.column_stack([np.roll(shuffled, roll)[max_delay:] for roll in part]))
        for part in _batches(rolls.tolist(), len(inputs))
    ]
    width = max(float(np.sqrt(np.mean(np.concatenate(chance) ** 2))), scorer.rows**-0.5)
    least = width * stats.t.isf(FALSE_ALARMS / sum(map(len, terms.values())), SURROGATES)
    scores: dict[int, Floats] = {}
    for degree, products in terms.items():
        found = [
            scorer.correlation(np.column_stack([_product(basis, t, max_delay) for t in part]))
            for part in _batches(products, len(inputs))
        ]
        r = np.concatenate([np.empty(0), *found])
        scores[degree] = np.where(r > least, r**2, 0.0)
    # Sampling error can lift a saturated sum a little past its bound.
    excess = max(1.0, sum(r2.sum() for r2 in scores.values()) / max(1, scorer.rank))
    by_degree = {degree: float(r2.sum() / excess) for degree, r2 in scores.items()}
    return Capacity(scores[1] / excess, by_degree, reach, scorer.rank, float(least**2))


def _check(steps: int, nodes: int, max_delay: int, max_degree: int) -> None:
    if not (0 <= max_delay <= MOST_DELAY and 1 <= max_degree <= 9):
        raise BadInput(f"The delay may be 0 to {MOST_DELAY}, and the degree 1 to 9.")
    needed = max_delay + max(FEWEST_ROWS, ROWS_PER_STATE * nodes)
    if steps < needed:
        raise BadInput(
            f"{nodes:,} states and delays up to {max_delay} need at least {needed:,} steps, and "
            f"there are {steps:,}. Record more, or use fewer states."
        )


def _orthonormal_polynomials(inputs: Floats, degree: int) -> Floats:
    """(degree, steps), from degree 1. For a uniform input they are Legendre's.

    An input of n levels has only n - 1 of them.
    """
    degree = min(degree, len(np.unique(inputs)) - 1)
    if degree < 1:
        raise BadInput("The input is constant, so there is nothing to remember. Check the column.")
    scaled = 2 * (inputs - inputs.min()) / np.ptp(inputs) - 1
    basis: Floats = linalg.qr(legvander(scaled, degree), mode="economic")[0][:, 1:].T
    return np.ascontiguousarray(basis) * np.sqrt(len(inputs))


def _reach(degree: int, max_delay: int) -> int:
    return max(d for d in range(max_delay + 1) if comb(d + degree, degree) <= MOST_FUNCTIONS)


def _terms(degree: int, reach: int, highest: int) -> Iterator[Term]:
    for term in combinations_with_replacement(range(reach + 1), degree):
        if max(Counter(term).values()) <= highest:
            yield term


def _product(basis: Floats, term: Term, first: int) -> Floats:
    steps = basis.shape[1]
    factors = [basis[n - 1, first - delay : steps - delay] for delay, n in Counter(term).items()]
    product: Floats = np.prod(factors, axis=0)
    # High powers of a heavy-tailed input rest on a few rows, and match other functions by chance.
    squares = product * product
    if len(term) > 1 and squares.sum() ** 2 < FEWEST_EFFECTIVE_ROWS * (squares @ squares):
        product[:] = 0
    return product


def _batches(items: Sequence[T], rows: int) -> list[Sequence[T]]:
    size = max(1, _VALUES_AT_ONCE // rows)
    return [items[start : start + size] for start in range(0, len(items), size)]


class _HeldOut:
    """Least squares on all but one contiguous fold, for each fold and many targets at once.

    It works in an orthonormal basis of the states, where the normal equations are harmless.
    """

    def __init__(self, states: Floats) -> None:
        self.rows = len(states)
        varying = states[:, np.ptp(states, axis=0) > 0]
        centred = (varying - varying.mean(axis=0)) / varying.std(axis=0)
        # Rounding is relative to the readings, offset and all, not to their variation.
        rounding = np.finfo(float).eps * np.max(np.abs(varying).max(0) / varying.std(0), initial=1)
        left, values, _ = linalg.svd(centred, full_matrices=False)
        self.rank = int(np.sum(values > 10 * rounding * np.sqrt(centred.size)))
        basis = np.column_stack([np.full(self.rows, self.rows**-0.5), left[:, : self.rank]])
        edges = np.linspace(0, self.rows, FOLDS + 1).astype(int)
        self._folds = [slice(*pair) for pair in pairwise(edges)]
        self._bases = [basis[fold] for fold in self._folds]
        grams = [part.T @ part for part in self._bases]
        # A direction that lives in one fold alone, as a spike does, cannot be learnt from others.
        identity = np.eye(self.rank + 1)
        self._inverses = [linalg.pinvh(identity - gram, atol=0.05) for gram in grams]
        self._sums = [part.sum(axis=0) for part in self._bases]
        self._spreads = [
            gram - np.outer(total, total) / len(part)
            for gram, total, part in zip(grams, self._sums, self._bases, strict=True)
        ]

    def correlation(self, targets: Floats) -> Floats:
        """Between each column of (rows, n) targets and its held-out prediction.

        Each fold is centred by itself, since a real device's offset drifts from one to the next.
        """
        targets = targets - targets.mean(axis=0)
        overlaps = [b.T @ targets[fold] for b, fold in zip(self._bases, self._folds, strict=True)]
        whole = np.sum(overlaps, axis=0)
        agreement, power, variance = np.zeros((3, targets.shape[1]))
        for k, (fold, overlap) in enumerate(zip(self._folds, overlaps, strict=True)):
            held, weights = targets[fold], self._inverses[k] @ (whole - overlap)
            agreement += (weights * (overlap - np.outer(self._sums[k], held.mean(axis=0)))).sum(0)
            power += (weights * (self._spreads[k] @ weights)).sum(axis=0)
            variance += held.var(axis=0) * len(held)
        norm = np.sqrt(np.abs(power) * variance)
        return np.divide(agreement, norm, out=np.zeros_like(norm), where=norm > 0).clip(-1, 1)


@dataclass(frozen=True, eq=False)
class Ranks:
    """After Legenstein and Maass (2007). A good reservoir has a high first and a low second."""

    kernel: int
    """The dimensions spanned by the states after unrelated inputs."""
    generalisation: int
    """The dimensions spanned after inputs that end alike."""
    kernel_spectrum: Floats
    generalisation_spectrum: Floats


def ranks(unrelated: Floats, ending_alike: Floats) -> Ranks:
    """Both are (streams, nodes): the state at the end of each stream."""
    first, second = (linalg.svdvals(x - x.mean(axis=0)) for x in (unrelated, ending_alike))
    first, second = first / (first[0] or 1), second / (first[0] or 1)
    kernel, alike = (int(np.sum(spectrum > RANK_TOLERANCE)) for spectrum in (first, second))
    # Streams that end alike are some of all streams, so only sampling error can span more.
    return Ranks(kernel, min(alike, kernel), first, second)


def ranks_of_record(inputs: Floats, states: Floats, tail: int) -> Ranks:
    """The same from one record, whose inputs nobody chose to end alike.

    Each state is compared with the one whose last `tail` inputs are nearest. The inputs are near,
    not equal, so the states' linear response to what difference is left is taken out.
    """
    endings = np.lib.stride_tricks.sliding_window_view(inputs, tail)
    states = states[tail - 1 :]
    rows = np.unique(np.linspace(0, len(states) - 1, 5000).astype(int))
    endings, states = endings[rows], states[rows]
    pair = KDTree(endings).query(endings, 2)[1]
    other = np.where(pair[:, 0] == np.arange(len(rows)), pair[:, 1], pair[:, 0])
    step, change = endings - endings[other], states - states[other]
    change -= step @ linalg.lstsq(step, change)[0]
    return ranks(states, change / np.sqrt(2))


@dataclass(frozen=True, eq=False)
class Repeatability:
    consistency: float
    """The mean correlation of a node with itself in another repeat."""
    snr_db: float
    """Infinite if the repeats agree to rounding."""
    washout_steps: int | None
    """None if the repeats never come together."""
    difference: Floats
    """At each step, the RMS difference between repeats over the states' deviation."""


def repeatability(repeats: Floats) -> Repeatability:
    """`repeats` is (repeats, steps, nodes): one input, each time after a different past."""
    late = repeats[:, repeats.shape[1] // 2 :]
    total = late.var(axis=1).mean(axis=0)
    noise = late.var(axis=0, ddof=1).mean(axis=0)
    if not total.any():
        return Repeatability(np.nan, np.nan, None, np.zeros(repeats.shape[1]))
    consistency = float(np.mean(1 - noise[total > 0] / total[total > 0]).clip(0, 1))
    share = noise.sum() / total.sum()
    snr_db = np.inf if share < 1e-20 else 10 * np.log10(max(1 - share, 1e-3) / share)
    difference = np.sqrt(repeats.var(axis=0, ddof=1).mean(axis=1) / total.mean())
    floor = difference[len(difference) // 2 :]
    apart = np.flatnonzero(difference > max(FORGOTTEN, floor.mean() + 5 * floor.std()))
    washout = int(apart[-1]) + 1 if len(apart) else 0
    settled = consistency > 0.9 and washout < len(difference) // 2
    return Repeatability(consistency, float(snr_db), washout if settled else None, difference)
