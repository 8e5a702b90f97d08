"""A readout for a board to compute itself, and what it takes to feed its answers back."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, whole

MAX_OUTPUTS = 16
MAX_WINDOW_SLOTS = 1 << 28
"""The board's 64-bit sums hold so many products of a 24-bit weight and a 12-bit code."""


class CannotCompute(BadInput):
    """This bench cannot compute this readout itself. Nothing was sent."""


@dataclass(frozen=True, eq=False)
class Samples:
    """How a board makes its own inputs: embedding.apply(clip(samples)) * scale + shift."""

    low: Floats
    high: Floats
    """Of each channel."""
    scale: Floats
    shift: Floats
    """Of each input."""
    embedding: Embedding
    history: Floats
    """(steps, channels): the samples so far, of which the first stands in for all before it."""

    def corners(self, mask: Floats) -> Floats:
        """Rows of inputs that reach the ends of each input's range, and of the masked drive's.

        A further row of `mask` is a node bias, whose input is 1.
        """
        ends = np.ones((2, len(mask)))
        ranges = np.tile([self.low, self.high], self.embedding.dimension)
        ends[:, : len(self.scale)] = ranges * self.scale + self.shift
        rows = [*ends]
        for terms in (sign * ends[:, :, None] * mask for sign in (1, -1)):
            loudest = terms.max(axis=0).sum(axis=0).argmax()
            rows.append(ends[terms[:, :, loudest].argmax(axis=0), np.arange(len(mask))])
        return np.array(rows)


@dataclass(frozen=True, eq=False)
class Readout:
    """answers = weights @ (the mean state over `window` steps) + intercept."""

    weights: Floats
    """(outputs, nodes)."""
    intercept: Floats
    window: int = 1
    rest: int | None = None
    """For one answer a case, the steps that are left out before each. With None the window
    slides, and there is an answer for every step from the one that fills it."""
    free_steps: int = 0
    """So many answers are played as `samples` after the last input, each as the next."""
    samples: Samples | None = None

    def __post_init__(self) -> None:
        weights = np.atleast_2d(np.asarray(self.weights, np.float64))
        intercept = np.asarray(self.intercept, np.float64).ravel()
        if weights.ndim > 2 or len(intercept) != len(weights) or not weights.size:
            raise BadInput("A readout has (outputs, nodes) weights, and an intercept an output.")
        if not (np.isfinite(weights).all() and np.isfinite(intercept).all()):
            raise BadInput("The readout holds a NaN or an infinity.")
        if len(weights) > MAX_OUTPUTS:
            raise CannotCompute(
                f"A board computes at most {MAX_OUTPUTS} outputs, and this has {len(weights)}. "
                "Train with fewer targets or classes."
            )
        whole("window", self.window, 1, MAX_WINDOW_SLOTS // weights.shape[1])
        whole("rest", self.rest or 0, 0, MAX_WINDOW_SLOTS)
        fed_back = self.samples and (len(self.samples.low), 1, None)
        if self.free_steps and fed_back != (len(weights), self.window, self.rest):
            raise BadInput("A free run needs an answer at every step, for each of its channels.")
        object.__setattr__(self, "weights", weights)
        object.__setattr__(self, "intercept", intercept)

    def before(self, factor: float, zero: float) -> Self:
        """The same answers, from states that have yet to become factor * (states - zero)."""
        weights = factor * self.weights
        return replace(self, weights=weights, intercept=self.intercept - zero * weights.sum(axis=1))

    def last_steps(self, start: int, stop: int) -> range:
        """Those of these steps at which a window is full."""
        period = 1 if self.rest is None else self.rest + self.window
        first = (self.rest or 0) + self.window - 1
        return range(max(first, start + (first - start) % period), stop, period)
