"""Nonlinear vector autoregression, or next-generation reservoir computing (Gauthier, 2021)."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, lapack, solve_triangular
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.device import Floats
from mgrc_hw.models.checks import require_long_enough, require_within, shortest_call
from mgrc_hw.models.ridge import MAX_FEATURES, RidgeReadout, check_width

MOST_LINEAR, MOST_PRODUCTS = 512, 480
"""Features of each kind that the search for a size goes up to."""
LINEAR_STEPS, PRODUCT_STEPS, CASE_STEPS = 50_000, 8000, 30_000
"""The search sees at most so many of the training steps."""
FOLDS = 4
CASE_POINTS = (1, 2, 3, 5, 10, 20, 40)
_SPACINGS, _DEGREES = (1, 3, 9, 27), (2, 3, 5)
_STEPS_AT_ONCE = 1024
Term = tuple[tuple[int, int], ...]
"""A product of inputs, each as (steps back, channel)."""


class Shape(NamedTuple):
    linear_taps: int
    """For cases, the points across each."""
    linear_spacing: int = 1
    taps: int = 0
    spacing: int = 1
    degree: int = 1


@dataclass(repr=False, eq=False)
class NVAR(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A ridge readout of past inputs and of their products. It needs no reservoir.

    The features are the last `linear_taps` inputs, and all products of up to `degree` of `taps`
    inputs that lie `spacing` steps apart. Each of these that is 0 is chosen on the error of
    held-out training rows, and `shape_` has the choice. With `degree=1` it is a linear filter.

    Rows are steps in time, and each call starts from where `fit` ended, so consecutive pieces of
    a series go through `stream`.

    Args:
        taps: How many past inputs are multiplied together.
        spacing: Steps between those.
        degree: The most factors in a product.
        linear_taps: How many past inputs are used as they are.

    Examples:
        >>> u = np.random.default_rng(0).uniform(-1, 1, (900, 1))
        >>> y = (u * np.roll(u, 2))[:, 0]
        >>> round(NVAR().fit(u[:600], y[:600]).score(u[600:], y[600:]), 6)
        1.0
    """

    taps: int = 0
    _: KW_ONLY
    spacing: int = 0
    degree: int = 0
    linear_taps: int = 0
    washout: int = 100
    """Rows that `fit` leaves out at the start, but never over a fifth of them."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """X is (steps, channels), and y is (steps,) or (steps, outputs)."""
        inputs, targets = validate_data(self, X, y, multi_output=True, y_numeric=True, dtype=float)
        rows = np.arange(min(self.washout, len(inputs) // 5), len(inputs))
        self.size(inputs, np.asarray(targets, float).reshape(len(targets), -1), rows)
        parts = np.array_split(rows, math.ceil(len(rows) / _STEPS_AT_ONCE))
        pairs = ((self._values(self._terms(), inputs, part), targets[part]) for part in parts)
        self.readout_ = RidgeReadout().fit_stream(pairs, len(rows))
        self.past_ = inputs[-1 - self.reach_ :].copy()
        self.shortest_call_ = shortest_call(self.washout, len(inputs)) if self.reach_ else 0
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """One output for each row of X, which is taken to follow the training rows."""
        outputs = self.stream()(X)
        require_long_enough(self, len(outputs))
        return outputs

    def stream(self) -> Callable[[ArrayLike], Floats]:
        """A function like `predict` that goes on from its previous call."""
        check_is_fitted(self, "readout_")
        past = self.past_

        def step(X: ArrayLike) -> Floats:
            nonlocal past
            inputs = validate_data(self, X, reset=False, dtype=float)
            features, past = self.features([inputs], past), np.vstack([past, inputs])[-len(past) :]
            # Unlike a matrix product, this rounds each row alike however many there are.
            weighted = (
                np.einsum("rf,...f->r...", f.copy("C"), self.readout_.coef_) for f in features
            )
            return np.concatenate([*weighted]) + self.readout_.intercept_

        return step

    @property
    def reach_(self) -> int:
        """How many steps back the features look."""
        shape = Shape(*self.shape_)
        return max((shape.linear_taps - 1) * shape.linear_spacing, (shape.taps - 1) * shape.spacing)

    def features(self, inputs: Iterable[Floats], past: Floats | None = None) -> Iterator[Floats]:
        """Blocks of features for blocks of inputs. The first input stands in for those before."""
        terms = self._terms()
        for block in inputs:
            for first in range(0, len(block), _STEPS_AT_ONCE):
                part = block[first : first + _STEPS_AT_ONCE]
                known = part if past is None else np.vstack([past, part])
                yield self._values(terms, known, np.arange(len(known) - len(part), len(known)))
                past = known[-1 - self.reach_ :]

    def case_features(self, inputs: Floats, cases: Indices) -> Iterator[Floats]:
        """Samples across each case, then the mean of each product over it."""
        shape, at_once = Shape(*self.shape_), 1 + 4 * _STEPS_AT_ONCE // int(np.diff(cases).max())
        terms = _packed(self._products(shape))
        for first in range(0, len(cases), at_once):
            spans = cases[first : first + at_once]
            linear = self._resampled(inputs, spans, shape.linear_taps)
            yield np.hstack([linear, self._means(terms, inputs, spans)]) if shape.taps else linear

    def size(
        self, inputs: Floats, targets: Floats, rows: Indices, cases: Indices | None = None
    ) -> Self:
        """Choose the shape on these rows alone. Time and memory do not grow with their number."""
        self.check_parameters()
        length = 1 if cases is None else int(np.diff(cases).mean())
        budgets = (LINEAR_STEPS, PRODUCT_STEPS) if cases is None else (CASE_STEPS,) * 2
        many, few = (_thinned(rows, max(100, steps // length)) for steps in budgets)
        seen = inputs[few if cases is None else _steps(cases[few])]
        self.middle_, spread = seen.mean(axis=0), seen.std(axis=0)
        self.scale_ = 1 / np.where(spread > 0, spread, np.inf)
        best = partial(self._best, inputs, targets, cases)
        shape = self._linear(partial(best, many), len(many), None if cases is None else cases[many])
        if self.degree != 1:
            shape = self._nonlinear(partial(best, few), len(few), cases is not None, shape)
        self.shape_ = tuple(shape)
        return self

    def check_parameters(self) -> None:
        sizes = dict.fromkeys(("taps", "linear_taps"), (0, MAX_FEATURES))
        require_within(
            self, whole=True, **sizes, spacing=(0, 10_000), degree=(0, 9), washout=(0, math.inf)
        )

    def _linear(
        self, best: Callable[..., tuple[float, Shape]], rows: int, cases: Indices | None
    ) -> Shape:
        most = max(
            1, min(MOST_LINEAR, rows // 2 if cases is None else MOST_LINEAR) // len(self.middle_)
        )
        if self.linear_taps:
            return Shape(self.linear_taps)
        if cases is not None:
            longest = min(most, np.median(np.diff(cases)))
            points = {min(count, int(longest)) for count in CASE_POINTS}
            return min(best([Shape(count)]) for count in points)[1]
        found = []
        for spacing in _SPACINGS:
            found.append(best([Shape(taps, spacing) for taps in range(1, most + 1)]))
            if found[-1][1].linear_taps < 0.8 * most or min(found) != found[-1]:
                break
        return min(found)[1]

    def _nonlinear(
        self,
        best: Callable[..., tuple[float, Shape]],
        rows: int,
        by_case: bool,
        linear: Shape,
    ) -> Shape:
        """The spacing, then the degree, each raised for as long as that helps."""
        channels, most = len(self.middle_), MOST_PRODUCTS if by_case else min(MOST_PRODUCTS, rows)
        if not (by_case or self.linear_taps):
            linear = linear._replace(linear_taps=min(linear.linear_taps, max(1, 200 // channels)))

        def family(spacing: int, degree: int) -> tuple[float, Shape]:
            counts = [taps for taps in range(2, 41) if _count(taps * channels, degree) <= most]
            shapes = []
            for taps in [self.taps] if self.taps else [1, *counts]:
                # What products of recent inputs do is still felt long after, but linearly.
                needed = (
                    0
                    if by_case or self.linear_taps
                    else math.ceil(2 * taps * spacing / linear.linear_spacing)
                )
                longer = max(linear.linear_taps, min(needed, 200 // channels))
                shapes.append(Shape(longer, linear.linear_spacing, taps, spacing, degree))
            return best(shapes)

        found = family(self.spacing or 1, self.degree or _DEGREES[0])
        for field, values in (("spacing", _SPACINGS), ("degree", _DEGREES)):
            for value in () if getattr(self, field) else values[1:]:
                tried = family(*found[1]._replace(**{field: value})[3:])
                if tried[0] > 0.99 * found[0] and field == "spacing":
                    break
                found = min(found, tried)
        return found[1]

    def _best(
        self,
        inputs: Floats,
        targets: Floats,
        cases: Indices | None,
        rows: Indices,
        shapes: list[Shape],
    ) -> tuple[float, Shape]:
        """Of shapes whose features each take in those of the one before, the one of least error."""
        last, channels = shapes[-1], len(self.middle_)
        check_width(
            last.linear_taps * channels
            + _count(last.taps * channels, last.degree) * (last.taps > 1)
        )
        terms: dict[Term, None] = {}
        counts, taken = [], 0
        for shape in shapes:
            lags, taken = range(taken, shape.linear_taps), shape.linear_taps
            terms |= dict.fromkeys(_linear_terms(shape, channels, lags if cases is None else ()))
            terms |= dict.fromkeys(self._products(shape))
            counts.append(len(terms))
        packed, points = _packed(list(terms)), 0 if cases is None else last.linear_taps

        def features(part: Indices) -> Floats:
            if cases is None:
                return self._values(packed, inputs, part)
            linear = self._resampled(inputs, cases[part], points)
            return (
                np.hstack([linear, self._means(packed, inputs, cases[part])]) if terms else linear
            )

        errors = _nested_errors(features, targets, rows)[np.array(counts) + points * channels - 1]
        # Of equally good shapes, the smallest.
        first = int(np.argmax(errors <= 1.002 * errors.min() + 1e-8))
        # Below this, the search cannot tell how much more would help, but the readout can.
        affordable = max(first, int(np.searchsorted(counts, len(rows) / 4, "right")) - 1)
        chosen = min(5 * first + 4, affordable) if errors[first] < 1e-6 else first
        return float(errors[first]), shapes[chosen]

    def _products(self, shape: Shape) -> list[Term]:
        channels, degrees = range(len(self.middle_)), range(2, shape.degree + 1)
        if shape.taps == 1 and _count(len(channels), shape.degree) > MOST_PRODUCTS:
            return [((0, channel),) * power for power in degrees for channel in channels]
        factors = [(tap * shape.spacing, c) for tap in range(shape.taps) for c in channels]
        return [term for power in degrees for term in combinations_with_replacement(factors, power)]

    def _terms(self) -> tuple[Indices, Indices]:
        shape, channels = Shape(*self.shape_), len(self.middle_)
        linear = _linear_terms(shape, channels, range(shape.linear_taps))
        return _packed([*linear, *self._products(shape)])

    def _values(self, terms: tuple[Indices, Indices], inputs: Floats, steps: Indices) -> Floats:
        (lags, channels), factors = terms[0].T, terms[1]
        taps = np.ones((len(lags) + 1, len(steps)))
        taps[:-1] = inputs[np.maximum(steps - lags[:, None], 0), channels[:, None]]
        taps[:-1] = (taps[:-1] - self.middle_[channels, None]) * self.scale_[channels, None]
        values = taps[factors[:, 0]]
        for column in factors.T[1:]:
            values *= taps[column]
        return values.T

    def _means(self, terms: tuple[Indices, Indices], inputs: Floats, cases: Indices) -> Floats:
        steps, lengths = _steps(cases), np.diff(cases)
        owners, sums = (
            np.repeat(np.arange(len(cases)), lengths[:, 0]),
            np.zeros((len(cases), len(terms[1]))),
        )
        for first in range(0, len(steps), _STEPS_AT_ONCE):
            part = slice(first, first + _STEPS_AT_ONCE)
            owned, starts = np.unique(owners[part], return_index=True)
            sums[owned] += np.add.reduceat(
                self._values(terms, inputs, steps[part]).T, starts, axis=1
            ).T
        return sums / lengths

    def _resampled(self, inputs: Floats, cases: Indices, points: int) -> Floats:
        first, stop = cases.T
        place = (
            np.linspace(first, stop - 1, points, axis=1)
            if points > 1
            else (first + stop - 1)[:, None] / 2
        )
        low, high = (inputs[step(place).astype(int)] for step in (np.floor, np.ceil))
        samples = low + (place % 1)[:, :, None] * (high - low)
        return ((samples - self.middle_) * self.scale_).reshape(len(place), -1)


def _linear_terms(shape: Shape, channels: int, taps: Iterable[int]) -> list[Term]:
    return [((tap * shape.linear_spacing, c),) for tap in taps for c in range(channels)]


def _count(factors: int, degree: int) -> int:
    """Of the products of 2 to `degree` factors."""
    return math.comb(factors + degree, degree) - 1 - factors


def _steps(cases: Indices) -> Indices:
    return np.concatenate([np.arange(*span) for span in cases])


def _packed(terms: list[Term]) -> tuple[Indices, Indices]:
    """The distinct factors, and each term as their numbers, filled up with -1."""
    numbers = {factor: k for k, factor in enumerate(dict.fromkeys(f for t in terms for f in t))}
    width = max(map(len, terms), default=1)
    table = [[*map(numbers.get, term), *[-1] * (width - len(term))] for term in terms]
    return np.array(list(numbers), np.intp).reshape(-1, 2), np.array(table, np.intp).reshape(
        -1, width
    )


def _thinned(rows: Indices, most: int) -> Indices:
    """Stretches from all over, since evenly spaced rows could beat with a tone."""
    if len(rows) <= most:
        return rows
    return np.concatenate([part[: most // 20] for part in np.array_split(rows, 20)])


def _nested_errors(features: Callable[[Indices], Floats], targets: Floats, rows: Indices) -> Floats:
    """For each n, the held-out squared error of a ridge fit to the first n features.

    The Cholesky factor of the leading features is a corner of that of them all, so one serves.
    """
    middle, spread, folds = targets[rows].mean(axis=0), targets[rows].std(axis=0), []
    for fold in filter(len, np.array_split(rows, FOLDS)):
        gram = np.zeros(())
        for part in np.array_split(fold, math.ceil(len(fold) / _STEPS_AT_ONCE)):
            wanted = (targets[part] - middle) / np.where(spread > 0, spread, 1)
            columns = np.vstack([np.ones(len(part)), features(part).T, wanted.T])
            gram = gram + columns @ columns.T
        few = len(part) == len(fold) and wanted.size < len(gram)
        folds.append((gram, columns if few else None))
    whole, split = sum((gram for gram, _ in folds), np.zeros(())), -targets.shape[1]
    # The penalty is on standardised features, but never less than rounding can bear.
    squares = whole.diagonal()[:split]
    sizes = np.maximum(squares - whole[0, :split] ** 2 / len(rows), 1e-3 * squares) + 1e-9
    # With many rows for each feature, leaving features out restrains the fit well enough.
    penalties = [1e-9] if len(rows) > 4 * len(sizes) else [1e-9, 1e-3, 1e-1]
    penalties += [1.0] if len(rows) < len(sizes) else []
    errors = np.zeros((len(penalties), len(sizes)))
    for held, own_rows in folds:
        rest = whole - held
        for error, penalty in zip(errors, penalties, strict=True):
            ridge = rest[:split, :split].copy("F")
            ridge[np.diag_indices_from(ridge)] += penalty * sizes
            factor = cholesky(ridge, lower=True, overwrite_a=True, check_finite=False)
            solve = partial(solve_triangular, factor, lower=True, check_finite=False)
            # Feature n adds weights[n] times its part that the earlier ones do not explain.
            weights = solve(rest[:split, split:])
            if own_rows is not None:  # Quicker than their Gram matrix, and the same.
                fits = np.cumsum(weights[:, :, None] * solve(own_rows[:split])[:, None], axis=0)
                error += np.sum((fits - own_rows[split:]) ** 2, axis=(1, 2))
                continue
            overlap = np.tril(lapack.dsygst(held[:split, :split], factor, lower=True)[0])
            shared = 2 * (overlap @ weights - solve(held[:split, split:]))
            added = np.sum(weights * (shared - overlap.diagonal()[:, None] * weights), axis=1)
            error += held.diagonal()[split:].sum() + np.cumsum(added)
    return errors.min(axis=0)[1:].clip(0) / (len(rows) * targets.shape[1])
