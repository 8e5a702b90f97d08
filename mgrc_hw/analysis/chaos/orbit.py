"""The picture of a record: its delay orbit at the first minimum of the mutual information."""

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.analysis.chaos.conditioning import Trace, detrend, resample
from mgrc_hw.analysis.chaos.recurrence import Recurrence
from mgrc_hw.analysis.embedding import delay_embed
from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import exact

IMAGE_PIXELS = 64
_POINTS_PER_CYCLE = 32
# The gap is magnified at most this much, so that a faint one stays a dot.
_LARGEST_ZOOM = 4
# A further fall of under this share of the fall so far is level ground.
_LEVEL = 0.04


def mutual_information_lag(series: Floats, longest: int) -> int:
    """First minimum of the mutual information (Fraser and Swinney), or `longest` if it has none.

    The curve need only level off: in Lorenz x, the first minimum is often no more than a shelf.
    """
    bins = int(np.clip(np.sqrt(len(series)) / 3, 16, 32))
    information = _mutual_information(_unit(series) * (bins - 1), bins, longest)
    for lag in range(1, longest):
        ahead = information[lag : lag + lag // 5 + 2]
        if ahead[0] - ahead.min() <= _LEVEL * (information[1] - ahead[0]):
            return lag + int(np.argmax(np.diff(ahead[:3], append=np.inf) > 0))
    return longest


def orbit_image(series: Floats, longest_lag: int) -> NDArray[np.float32]:
    """The paper's picture: x[n + lag] against x[n], over the range of the series."""
    lag = mutual_information_lag(series, longest_lag)
    return _rasterise(*delay_embed(_unit(series), 2, lag).T)


def window_images(window: Trace, recurrence: Recurrence) -> NDArray[np.float32]:
    """(2, pixels, pixels): the delay orbit, and the gap between two passes along the signal.

    The second shows weak chaos, which in the first only thickens a closed line.
    """

    def smooth(values: Floats) -> Floats:
        return resample(values, round(len(values) * _POINTS_PER_CYCLE / window.cycle))

    along, gap = smooth(recurrence.orbit), smooth(recurrence.difference)
    orbit = orbit_image(smooth(detrend(window.values, 2)), _POINTS_PER_CYCLE // 2)
    return np.stack([orbit, _rasterise(_unit(along), _unit(gap, np.ptp(along) / _LARGEST_ZOOM))])


def _rasterise(across: Floats, up: Floats) -> NDArray[np.float32]:
    """Join points of the unit square by lines, darker where they pass more often, up to 1."""
    ink = np.sqrt(_draw(across * (IMAGE_PIXELS - 1), up * (IMAGE_PIXELS - 1)))
    return (ink / ink.max()).astype(np.float32)


def _unit(series: Floats, span: float = 0.0) -> Floats:
    """Centre the series in the open interval (0, 1), which its range fills, or `span` if wider."""
    span = max(span, np.ptp(series))
    return 0.5 + 0.999 * (series - (series.max() + series.min()) / 2) / (span or 1.0)


@exact
def _deposit(grid: Floats, row: float, column: float, amount: float) -> None:
    """Share an amount among the four cells around a point."""
    i, j = int(row), int(column)
    down, right = row - i, column - j
    grid[i, j] += amount * (1 - down) * (1 - right)
    grid[i, j + 1] += amount * (1 - down) * right
    grid[i + 1, j] += amount * down * (1 - right)
    grid[i + 1, j + 1] += amount * down * right


@exact
def _mutual_information(levels: Floats, bins: int, longest: int) -> Floats:
    information = np.zeros(longest + 1)
    for lag in range(longest + 1):
        joint = np.zeros((bins, bins))
        pairs = len(levels) - lag
        for n in range(pairs):
            _deposit(joint, levels[n], levels[n + lag], 1 / pairs)
        first, second = joint.sum(axis=1), joint.sum(axis=0)
        for i in range(bins):
            for j in range(bins):
                if joint[i, j] > 0:
                    information[lag] += joint[i, j] * np.log(joint[i, j] / (first[i] * second[j]))
    return information


@exact
def _draw(across: Floats, up: Floats) -> Floats:
    ink = np.zeros((IMAGE_PIXELS, IMAGE_PIXELS))
    for n in range(len(across) - 1):
        right, rise = across[n + 1] - across[n], up[n + 1] - up[n]
        length = max(np.hypot(right, rise), 1e-6)
        dots = int(2 * length) + 1
        for dot in range(dots):
            along = (dot + 0.5) / dots
            _deposit(ink, up[n] + along * rise, across[n] + along * right, length / dots)
    return ink
