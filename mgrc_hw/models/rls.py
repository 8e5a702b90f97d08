"""An online readout: recursive least squares in its square-root (QR) form."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular
from sklearn.utils.validation import validate_data

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.models.ridge import LinearReadout, absorb, check_width

_LONGEST_PERIOD = 1024
_ROUNDING = 16 * np.finfo(np.float64).eps


class RLSReadout(LinearReadout):
    """Minimises sum forgetting^age |y - x w - b|^2 + alpha |s w|^2, a row at a time.

    `partial_fit` takes any number of rows, at a cost of features^2 each. With `forgetting` below
    1 it follows a drifting rig, with a memory of 1 / (1 - forgetting) rows. Textbook RLS forgets
    its penalty too, and then blows up on a dead or duplicate node; here the penalty is restored
    whenever it has halved.

    s is half the range that each feature has covered so far. So the fit is that of features
    mapped onto [-1, 1], whatever their units and offsets.

    Args:
        alpha: The penalty on the weights.
        forgetting: What a row's weight is multiplied by at each later row. 1 forgets nothing.
    """

    # Files from 0.2.0 and before lack these.
    _origin: Floats | float = 0.0
    _low: Floats | float = math.inf
    _high: Floats | float = -math.inf

    def __init__(self, alpha: float = 1e-6, forgetting: float = 1.0) -> None:
        self.alpha = alpha
        self.forgetting = forgetting

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh. X is (rows, features), and y is (rows,) or (rows, outputs)."""
        return self._update(X, y, fresh=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add these rows to those that it has seen."""
        return self._update(X, y, fresh=not hasattr(self, "factor_"))

    def _update(self, X: ArrayLike, y: ArrayLike, fresh: bool) -> Self:
        if not (self.alpha > 0 and 0 < self.forgetting <= 1):
            raise BadInput("alpha must be above 0, and forgetting above 0 and at most 1.")
        states, targets = validate_data(self, X, y, multi_output=True, y_numeric=True, reset=fresh)
        rows = np.column_stack([np.ones(len(states)), states, targets])
        split = states.shape[1] + 1
        if fresh:
            check_width(states.shape[1])
            self.factor_, self.rows_seen_ = np.zeros((rows.shape[1],) * 2), 0
            # Measuring from the first row keeps a large offset from costing digits.
            self._origin, self._low, self._high = np.r_[0.0, rows[0, 1:]], math.inf, -math.inf
        if rows.shape[1] != len(self.factor_):
            raise BadInput("The number of outputs differs from that of the earlier rows.")
        origin = np.broadcast_to(self._origin, rows.shape[1])
        rows = rows - origin
        rows[np.abs(rows) <= _ROUNDING * np.abs(origin)] = 0
        self._absorb(rows)
        factor = self.factor_[:split, :split].copy()
        np.fill_diagonal(factor, np.where(factor.diagonal(), factor.diagonal(), 1))  # Dead nodes.
        fit = solve_triangular(factor, self.factor_[:split, split:])
        self._keep(fit[1:], origin[split:] + fit[0] - origin[1:split] @ fit[1:], targets.ndim == 1)
        return self

    def _absorb(self, rows: Floats) -> None:
        forgets = self.forgetting < 1
        half_life = math.log(0.5) / math.log(self.forgetting) if forgets else math.inf
        period = math.ceil(min(half_life, _LONGEST_PERIOD))
        while len(rows):
            phase = self.rows_seen_ % period
            part, rows = np.split(rows, [period - phase])
            weights = self.forgetting ** (np.arange(len(part), -1, -1) / 2)
            self.rows_seen_ += len(part)
            held, features = self._penalty(), part[:, 1 : self.n_features_in_ + 1]
            self._low = np.minimum(self._low, features.min(axis=0))
            self._high = np.maximum(self._high, features.max(axis=0))
            # The penalty fades with the rows, and is whole again at the end of each period.
            faded = self.forgetting ** (phase + len(part))
            due = self._penalty() * (faded if self.rows_seen_ % period else 1)
            missing = due - held * faded
            short = np.flatnonzero(missing > 0)
            top_up = np.zeros((len(short), len(self.factor_)))
            top_up[np.arange(len(short)), short + 1] = np.sqrt(missing[short])
            added = np.vstack([weights[1:, None] * part, top_up])
            self.factor_ = absorb(weights[0] * self.factor_, added)

    def _penalty(self) -> Floats:
        return self.alpha * (np.maximum(self._high - self._low, 0) / 2) ** 2
