"""The simulated delay reservoir as a scikit-learn transformer."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.masks import make_mask
from mgrc_hw.models.checks import require_long_enough, shortest_call
from mgrc_hw.physics.loop import Loop, LoopParameters
from mgrc_hw.physics.nonlinearity import Nonlinearity, named, table

WASHOUT = 100
Node = str | Callable[[Floats], Floats] | Sequence[ArrayLike]


class DelayReservoir(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns (steps, channels) inputs into (steps, nodes) states, exactly as the `sim` bench does.

        dx/dt = -x + eta * f(x(t - delay * theta) + gamma * J(t) + bias)

    `node` is f: a name such as "sin2" or "tanh", a function of an array, or a table as a pair of
    arrays (u, f). By default it is Mackey-Glass, u / (1 + |u|^p). A model whose node is a function
    cannot be saved, unless a plug-in gives that function a name.

    `delay` is in slots, and is `nodes` by default. `mask` is a kind that `make_mask` knows. Each
    `transform` starts from rest, so its first rows are a washout. `stream` goes on from the
    previous call. Rows are steps in time: unlike in most transformers, their order matters.

    >>> DelayReservoir(nodes=50).fit_transform(np.zeros((20, 1))).shape
    (20, 50)
    """

    node: Node = "mackey-glass"  # For models that were saved without one.

    def __init__(
        self,
        nodes: int = 100,
        *,
        eta: float = 0.9,
        gamma: float = 0.8,
        bias: float = 0.1,
        node: Node = "mackey-glass",
        p: float = 8.0,
        theta: float = 0.2,
        delay: float | None = None,
        mask: str = "binary",
        seed: int = 0,
    ) -> None:
        self.nodes = nodes
        self.eta = eta
        self.gamma = gamma
        self.bias = bias
        self.node = node
        self.p = p
        self.theta = theta
        self.delay = delay
        self.mask = mask
        self.seed = seed

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Draw the mask. Nothing is learnt from the inputs but their shape."""
        rows, channels = validate_data(self, X).shape
        self.shortest_call_ = shortest_call(WASHOUT, rows)
        self.even_ = False  # A model of 0.2.0 lacks this, and keeps its integration.
        self.mask_ = np.atleast_2d(
            make_mask(self.nodes, self.mask, seed=self.seed, channels=channels)
        )
        return self

    def transform(self, X: ArrayLike) -> Floats:
        states = self.stream()(X)
        require_long_enough(self, len(states))
        return states

    def stream(self) -> Callable[[ArrayLike], Floats]:
        """A function like `transform` that starts from rest, and goes on from its previous call."""
        check_is_fitted(self)
        delay = self.nodes if self.delay is None else self.delay
        knobs = self.eta, self.gamma, self.bias, self._curve(), self.theta, delay
        loop = Loop(LoopParameters(*knobs, even=getattr(self, "even_", True)))

        def step(X: ArrayLike) -> Floats:
            inputs = validate_data(self, X, reset=False, dtype=np.float64, order="C", copy=True)
            return loop.run(inputs, self.mask_)

        return step

    def _curve(self) -> Nonlinearity:
        if isinstance(self.node, str):
            return named(self.node, self.p)
        if callable(self.node):
            return self.node if isinstance(self.node, Nonlinearity) else Nonlinearity(self.node)
        if len(self.node) != 2:
            raise BadInput("Give a node's table as a pair of arrays: its inputs and its outputs.")
        return table(self.node[0], self.node[1])

    @property
    def _n_features_out(self) -> int:
        return int(self.mask_.shape[1])
