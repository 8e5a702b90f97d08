"""What can be had without a reservoir. Every score stands beside these."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.device import Floats
from mgrc_hw.learning.reservoir import Reservoir
from mgrc_hw.tasks.problem import Problem, Stream

BASELINES = ("linear",)
TAPS = 40
MAX_FEATURES = 1000
"""With more than 25 channels, each gets fewer taps."""
_ROWS_AT_ONCE = 2048


class Linear(Reservoir):
    """The last 40 raw inputs, or up to 40 samples across each case."""

    has_states = False

    def fit(self, problem: Problem) -> None:
        self.taps = max(1, min(TAPS, MAX_FEATURES // problem.inputs.shape[1]))
        if problem.cases is not None:
            self.taps = min(self.taps, int(np.median(np.diff(problem.cases[problem.split.train]))))

    def features(self, stream: Stream) -> Iterator[Floats]:
        inputs, cases = stream.inputs, stream.cases
        return _tapped(inputs, self.taps) if cases is None else _resampled(inputs, cases, self.taps)


def _tapped(inputs: Floats, taps: int) -> Iterator[Floats]:
    windows = sliding_window_view(np.pad(inputs, ((taps - 1, 0), (0, 0)), "edge"), taps, axis=0)
    for start in range(0, len(windows), _ROWS_AT_ONCE):
        block = windows[start : start + _ROWS_AT_ONCE]
        yield block.reshape(len(block), -1)


def _resampled(inputs: Floats, cases: Indices, points: int) -> Iterator[Floats]:
    for start in range(0, len(cases), _ROWS_AT_ONCE):
        first, stop = cases[start : start + _ROWS_AT_ONCE].T
        place = np.linspace(first, stop - 1, points, axis=1)
        share = (place % 1)[:, :, None]
        low, high = (inputs[step(place).astype(int)] for step in (np.floor, np.ceil))
        yield (low + share * (high - low)).reshape(len(place), -1)
