"""The simulated delay reservoir as a scikit-learn transformer."""

import warnings
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, whole
from mgrc_hw.masks import TRAINED, make_mask, with_node_bias
from mgrc_hw.models.checks import require_long_enough, shortest_call
from mgrc_hw.models.drive import MAX_ITERATIONS, Drive, Lesson, Model, Plant, train_anew
from mgrc_hw.physics.loop import Loop, LoopParameters
from mgrc_hw.physics.nonlinearity import Nonlinearity, named, table

WASHOUT = 100
Node = str | Callable[[Floats], Floats] | Sequence[ArrayLike]


class DelayReservoir(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns (steps, channels) inputs into (steps, nodes) states, exactly as the `sim` bench does.

        dx/dt = -x + eta * f(x(t - delay * theta) + gamma * J(t) + bias)

    Each `transform` starts from rest, so its first rows are a washout. `stream` goes on from the
    previous call. Rows are steps in time: unlike in most transformers, their order matters.

    Args:
        nodes: Virtual nodes, and so slots, in one input step.
        eta: Feedback gain.
        gamma: Input gain.
        bias: Offset inside f.
        node: The curve f: a name such as "sin2" or "tanh", a function of an array, or a table as a
            pair of arrays (u, f). A model whose node is a function cannot be saved, unless a
            plug-in gives that function a name.
        p: The exponent of the Mackey-Glass node, u / (1 + |u|^p).
        theta: A slot's length, in time constants.
        delay: In slots. By default `nodes`, or with a trained mask, `nodes` + 1.
        hold: Feed back one sample a slot, as a microcontroller does. This trains much faster.
        mask: A kind that `make_mask` knows. With "trained", `fit(X, y)` trains the mask, a bias
            for each node and eta.
        iterations: Gradient steps of that training.
        noise: How much noise, in units of x, the trained drive must bear.
        seed: Draws the mask.

    Examples:
        >>> DelayReservoir(nodes=50).fit_transform(np.zeros((20, 1))).shape
        (20, 50)
    """

    # For models that were saved without these.
    node: Node = "mackey-glass"
    hold, iterations, noise = False, 600, 2e-4
    node_bias_: Floats | None = None
    eta_: float | None = None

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
        hold: bool = False,
        mask: str = "binary",
        iterations: int = 600,
        noise: float = 2e-4,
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
        self.hold = hold
        self.mask = mask
        self.iterations = iterations
        self.noise = noise
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Draw the mask, or with mask="trained", train the drive for these targets."""
        rows, channels = (inputs := validate_data(self, X, dtype=np.float64)).shape
        self.shortest_call_ = shortest_call(WASHOUT, rows)
        self.even_ = False  # A model of 0.2.0 lacks this, and keeps its integration.
        self.mask_ = np.atleast_2d(
            make_mask(
                self.nodes,
                "uniform" if self.mask == TRAINED else self.mask,
                seed=self.seed,
                channels=channels,
            )
        )
        self.node_bias_ = self.eta_ = None
        if self.mask == TRAINED:
            self._train(inputs, y)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """(steps, nodes) states for (steps, channels) inputs, starting from rest."""
        states = self.stream()(X)
        require_long_enough(self, len(states))
        return states

    def stream(self) -> Callable[[ArrayLike], Floats]:
        """A function like `transform` that starts from rest, and goes on from its previous call."""
        check_is_fitted(self)
        loop = Loop(self._loop())

        def step(X: ArrayLike) -> Floats:
            inputs = validate_data(self, X, reset=False, dtype=np.float64, order="C", copy=True)
            return loop.run(*with_node_bias(inputs, self.mask_, self.node_bias_, self.gamma))

        return step

    def _loop(self) -> LoopParameters:
        delay = self.nodes + (self.mask == TRAINED) if self.delay is None else self.delay
        eta, curve = self.eta_ or self.eta, self._curve()
        knobs = eta, self.gamma, self.bias, curve, self.theta, delay, self.hold
        return LoopParameters(*knobs, even=getattr(self, "even_", True))

    def _train(self, inputs: Floats, y: ArrayLike | None) -> None:
        if y is None or not self.gamma:
            raise BadInput(
                'mask="trained" needs targets, as in fit(X, y), and a gamma that is not 0.'
            )
        targets = check_array(y, ensure_2d=False, dtype=np.float64).reshape(len(np.asarray(y)), -1)
        check_consistent_length(inputs, targets)
        rows, span = np.arange(self.shortest_call_, len(inputs)), np.ptp(inputs, axis=0)
        if len(rows) < 2 or not np.ptp(targets[rows], axis=0).any():
            raise BadInput(
                f'mask="trained" needs targets that vary after the washout, and there are '
                f"{len(inputs)} sample(s), of which that takes {self.shortest_call_}."
            )
        iterations = whole("iterations", self.iterations, 1, MAX_ITERATIONS)
        middle = inputs.min(axis=0) + span / 2
        scale = 2 / np.where(span > 0, span, np.inf) / np.sqrt(len(span))
        spread = np.where(np.ptp(targets[rows], axis=0), targets[rows].std(axis=0), 1)
        lesson = Lesson(
            (inputs - middle) * scale,
            rows[:, None] + np.arange(2),
            targets[rows] / spread,
            self.shortest_call_,
        )
        plant = Plant(self._loop(), etas=(0.05, 2.0), noise=self.noise)
        start = Drive(0.1 * self.mask_, np.full(self.nodes, 0.05), 0.95)
        model = Model(plant, lesson, np.random.default_rng(self.seed))
        drive, self.learning_curve_ = train_anew(model, start, iterations)
        if not model.forgets(drive):
            advice = "The trained loop does not forget its past. Try more noise, or another seed."
            warnings.warn(advice, ConvergenceWarning, stacklevel=3)
        self.mask_, self.eta_ = scale[:, None] * drive.mask / self.gamma, drive.eta
        self.node_bias_ = drive.node_bias - self.bias - (middle * scale) @ drive.mask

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
