"""The ridge readout, its classifier, and their solver."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lapack, svd
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

ALPHAS = tuple(10.0**power for power in range(-14, 6))
MAX_FEATURES = 4000
"""Memory grows with the square of this, and time with the cube."""
_ROWS_AT_ONCE = 1024
_EPS = np.finfo(np.float64).eps


class LinearReadout(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """outputs = states @ coef_.T + intercept_."""

    coef_: Floats
    """(features,) for a flat target, else (outputs, features)."""
    intercept_: Floats

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_

    def _keep(self, weights: Floats, intercept: Floats, flat: bool) -> None:
        self.coef_ = weights[:, 0] if flat else weights.T
        self.intercept_ = intercept[0] if flat else intercept


class RidgeReadout(LinearReadout):
    """Minimises |y - X w - b|^2 + alpha |w|^2 on standardised states, by QR and SVD in float64.

    Integer counts, dead nodes and duplicate nodes need no preparation. It takes up to 4,000
    features. After fitting, `alpha_` is the penalty and `validation_nrmse_` its held-out error.

    Args:
        alphas: The penalties to try; by default from 1e-14 to 1e5. The least held-out error wins.
        folds: Into how many contiguous folds the rows are cut for that. Rows are never shuffled,
            since neighbouring states are not independent.

    Examples:
        >>> states = np.random.default_rng(0).normal(size=(200, 5))
        >>> RidgeReadout().fit(states, 3 * states[:, 1]).coef_.round(3)[1]
        np.float64(3.0)
    """

    def __init__(self, alphas: ArrayLike = ALPHAS, folds: int = 10) -> None:
        self.alphas = alphas
        self.folds = folds

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """X is (rows, features), and y is (rows,) or (rows, outputs)."""
        states, targets = validate_data(
            self, X, y, multi_output=True, y_numeric=True, ensure_all_finite=False
        )
        return self.fit_stream([(states, targets)], len(states))

    def fit_stream(self, blocks: Iterable[tuple[Floats, Floats]], rows: int) -> Self:
        """Fit `rows` rows that arrive as (states, targets) blocks, in bounded memory."""
        alphas = np.atleast_1d(np.asarray(self.alphas, dtype=np.float64))
        if not len(alphas) or not np.all(np.isfinite(alphas) & (alphas >= 0)):
            raise BadInput(f"alphas must be one or more penalties of 0 or more, not {alphas}.")
        if rows < 1 or self.folds < min(2, len(alphas)):
            raise BadInput("Fitting needs a row, and choosing a penalty needs two folds or more.")
        solver, flat = FoldedRidge(rows, self.folds), False
        for block in blocks:
            states, targets = map(np.asarray, block)
            if len(states) != len(targets):
                raise BadInput(
                    f"{len(states):,} rows of states came with {len(targets):,} targets."
                )
            flat = targets.ndim == 1
            solver.add(states, targets[:, None] if flat else targets)
        weights, intercept, self.alpha_, self.validation_nrmse_ = solver.solve(alphas)
        self._keep(weights, intercept, flat)
        self.n_features_in_ = len(weights)
        return self


class RidgeReadoutClassifier(ClassifierMixin, BaseEstimator):
    """A `RidgeReadout` with one output a class. The largest output wins.

    Args:
        alphas: The penalties to try.
        folds: How many folds choose among them. Each class is dealt evenly over the folds.
    """

    def __init__(self, alphas: ArrayLike = ALPHAS, folds: int = 10) -> None:
        self.alphas = alphas
        self.folds = folds

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """X is (rows, features), and y has a label for each row."""
        states, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        self.classes_, index = np.unique(labels, return_inverse=True)
        # Deal each class evenly over the folds. Sorted labels would hold out whole classes.
        place = np.empty(len(index))
        for members in (index == k for k in range(len(self.classes_))):
            place[members] = (np.arange(members.sum()) + 0.5) / members.sum()
        order = np.argsort(place, kind="stable")
        indicators = index[order, None] == np.arange(len(self.classes_))
        self.readout_ = RidgeReadout(self.alphas, self.folds).fit(states[order], 1.0 * indicators)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """(rows, classes), or for two classes (rows,), positive for the second."""
        outputs = self._outputs(X)
        return outputs[:, 1] - outputs[:, 0] if len(self.classes_) == 2 else outputs

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """A label for each row of X."""
        winners = self._outputs(X).argmax(axis=1)
        return self.classes_[winners]

    def _outputs(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.readout_.predict(validate_data(self, X, reset=False))


def absorb(factor: Floats, rows: Floats, *, triangular: bool = False) -> Floats:
    """The triangular factor of `factor` stacked on `rows`."""
    block = min(32, len(factor))
    merged: Floats = lapack.dtpqrt(len(rows) if triangular else 0, block, factor, rows)[0]
    return merged


def check_width(features: int) -> None:
    if features > MAX_FEATURES:
        raise BadInput(
            f"A readout takes at most {MAX_FEATURES:,} features, not {features:,}. Use fewer nodes."
        )


class FoldedRidge:
    """Takes `rows` rows in order, in blocks of any size, and keeps folds * features^2 numbers.

    Each contiguous fold is reduced to the triangular QR factor of [1, X, Y]. That factor gives the
    same residual as the rows for any weights, so fitting and validating need nothing else, and the
    condition number is never squared as it is in the normal equations.
    """

    def __init__(self, rows: int, folds: int) -> None:
        self._ends = np.linspace(0, rows, min(folds, rows) + 1).astype(int)[1:]
        self._factors: list[Floats] = []
        self._seen = 0

    def add(self, features: Floats, targets: Floats) -> None:
        if self._seen + len(features) > self._ends[-1]:
            raise BadInput(f"More than the announced {self._ends[-1]:,} rows were given.")
        if len(features) and not self._factors:
            self._start(features, targets)
        done = 0
        while done < len(features):
            fold = int(np.searchsorted(self._ends, self._seen, side="right"))
            count = min(len(features) - done, self._ends[fold] - self._seen, _ROWS_AT_ONCE)
            part = slice(done, done + count)
            rows = np.column_stack([np.ones(count), features[part], targets[part]])
            if not np.isfinite(rows).all():
                row = self._seen + int(np.argmin(np.isfinite(rows).all(axis=1)))
                raise BadInput(f"Row {row} (counting from 0) holds a NaN or an infinity (inf).")
            self._factors[fold] = absorb(self._factors[fold], rows - self._origin)
            done += count
            self._seen += count

    def solve(self, alphas: Floats) -> tuple[Floats, Floats, float, float]:
        """Choose the penalty with the least held-out error, and fit all the rows with it.

        Returns (features, outputs) weights for the features as given, the intercept, the penalty,
        and its NRMSE over the held-out folds, which is NaN with one fold or a constant target.
        """
        if self._seen < self._ends[-1]:
            raise BadInput(f"Only {self._seen:,} of {self._ends[-1]:,} rows were given.")
        before = list(accumulate(self._factors, _merge))
        whole = before[-1]
        # With the constant first, the rest of the factor is that of the centred columns.
        spread = np.linalg.norm(whole[1:, 1:], axis=0) / np.sqrt(self._seen)
        dead = spread <= 16 * _EPS * np.abs(self._origin[1:])
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=~dead)
        errors = np.full(len(alphas), np.nan)
        if len(self._factors) > 1 and not dead[self._features :].all():
            errors = self._held_out_errors(before, scale, alphas)
        # Of equally good penalties, the largest is the steadiest.
        best = np.lexsort((-alphas, errors))[0]
        fit = self._fits(whole, scale, alphas[best : best + 1])[0]
        inputs, outputs = np.split(self._origin[1:], [self._features])
        intercept = outputs + fit[0] - inputs @ fit[1:]
        return fit[1:], intercept, float(alphas[best]), float(np.sqrt(errors[best]))

    def _start(self, features: Floats, targets: Floats) -> None:
        self._features = features.shape[1]
        check_width(self._features)
        # Measuring from the first row keeps a large offset, as in ADC counts, from costing digits.
        self._origin = np.concatenate([[0.0], features[0], targets[0]])
        size = len(self._origin)
        self._factors = [np.zeros((size, size), order="F") for _ in self._ends]

    def _held_out_errors(self, before: list[Floats], scale: Floats, alphas: Floats) -> Floats:
        """The mean squared error of standardised targets, for each penalty."""
        split = self._features + 1
        errors = np.zeros(len(alphas))
        after: Floats | None = None
        for fold, held in reversed(list(enumerate(self._factors))):
            others = [
                part for part in (before[fold - 1] if fold else None, after) if part is not None
            ]
            fits = self._fits(others[0] if len(others) == 1 else _merge(*others), scale, alphas)
            outputs = np.tensordot(fits, held[:, :split], axes=(1, 1))
            errors += (((outputs - held[:, split:].T) * scale[split - 1 :, None]) ** 2).sum((1, 2))
            after = held if after is None else _merge(after, held)
        return errors / self._seen / (len(self._origin) - split)

    def _fits(self, factor: Floats, scale: Floats, alphas: Floats) -> Floats:
        """(alphas, 1 + features, outputs): the intercept, then the weights."""
        split, scale = self._features + 1, scale[: self._features]
        left, values, right = _svd(factor[1:split, 1:split] * scale)
        values[values <= values[0] * _EPS * len(values)] = 0
        denominator = values**2 + alphas[:, None]
        gain = np.divide(values, denominator, out=np.zeros_like(denominator), where=values > 0)
        projected = gain[:, :, None] * (left.T @ factor[1:split, split:])
        weights = np.tensordot(projected, right * scale, axes=(1, 0)).transpose(0, 2, 1)
        intercept = (factor[0, split:] - factor[0, 1:split] @ weights) / factor[0, 0]
        return np.concatenate([intercept[:, None], weights], axis=1)


def _merge(first: Floats, second: Floats) -> Floats:
    return absorb(first, second, triangular=True)


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    try:
        return svd(matrix, check_finite=False)
    except np.linalg.LinAlgError:  # Divide and conquer can fail on many duplicate nodes.
        return svd(matrix, check_finite=False, lapack_driver="gesvd")
