"""A starting point for the fit, from the record alone.

Over one sample, v[k] = a v[k-1] + F(v(k - delay) + gamma * drive(k - latency)). With F left free
that is a linear regression, so only three numbers have to be searched for, and correlations at
every lag at once point to two of them.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.optimize import least_squares
from scipy.signal import find_peaks

from mgrc_hw.analysis.identification.curve import best_multiple, nearest_on_grid
from mgrc_hw.analysis.identification.model import Hold, Parameters
from mgrc_hw.device import Floats
from mgrc_hw.physics.nonlinearity import mackey_glass

LEAST_DELAY = 4
"""In samples. A shorter delay would only predict the node from its own last moment."""
SEARCHED, ROWS = 100_000, 1500
"""The most merged samples that are correlated, and that are regressed."""
KNOTS = 20
DRIVE_BINS = 8
DELAYS_TRIED, POLISHED = 4, 3
GAMMAS = np.outer([1, -1], np.geomspace(0.01, 30, 27)).ravel()
"""For a drive and a node voltage of the same spread."""

Mixture = list[tuple[float, Floats]]
"""Shares of a sample, each with its argument of F."""
Place = tuple[float, float, float]
"""Delay, latency and gamma."""
LEAST_EDGES, LEAST_LINE, SHORTEST_LEVEL = 30, 0.2, 1.2
"""What it takes to see the drive's clock: steps, the share of them in phase, samples a level."""


@dataclass(frozen=True, eq=False)
class Regression:
    drive: Floats
    node: Floats
    rows: np.ndarray

    def mixture(self, delay: float, latency: float, gamma: float) -> Mixture:
        """A step of the drive inside a sample mixes two values of F, not two arguments."""
        delayed = np.interp(self.rows - 0.5 - delay, np.arange(len(self.node)), self.node)
        whole, part = divmod(latency, 1)
        levels = [self.drive.take(self.rows - int(whole) - back, mode="clip") for back in (0, 1)]
        return [(1 - part, delayed + gamma * levels[0]), (part, delayed + gamma * levels[1])]

    def solve(self, delay: float, latency: float, gamma: float) -> "Free":
        mixture = self.mixture(delay, latency, gamma)
        return _regress(self.node[self.rows], self.node[self.rows - 1], mixture)

    def cost(self, place: Place) -> float:
        return float(np.sum(self.solve(*place).residual ** 2))


class Free(NamedTuple):
    """The regression with a free F."""

    residual: Floats
    decay: float
    w: Floats
    """Arguments of F, spread as those of the record are."""
    forcing: Floats
    """F at those, over 1 - a."""


def search(drive: Floats, node: Floats) -> Iterator[list[Parameters]]:
    """Starting points, the likeliest first, for signals of unit spread or none.

    Those in one list differ in the curve alone. The last has the gamma that suits a free curve.
    """
    first = max(0, min(onset(drive), len(drive) - SEARCHED))
    stride = _stride(drive[first:][: 20 * SEARCHED], node[first:][: 20 * SEARCHED])
    part = slice(first, first + SEARCHED * stride)
    drive, node = coarsen(drive[part], stride), coarsen(node[part], stride, average=True)
    pairs = [
        (delay - 0.25, latency)
        for latency in (_between_samples(drive, node, lag) for lag in _latencies(drive, node))
        for delay in _delays(np.roll(drive, round(latency)), node)
    ]
    low, high = np.max(pairs) + 3, len(node) + min(np.min(pairs), 0) - 2
    regression = Regression(drive, node, np.unique(np.linspace(low, high, ROWS).astype(int)))
    gammas = GAMMAS if np.ptp(drive) else np.zeros(1)
    places: list[Place] = [min(((*pair, g) for g in gammas), key=regression.cost) for pair in pairs]
    for delay, lag, gamma in _ranked(regression, places):
        free = regression.solve(delay, lag, gamma)
        timing = (-stride / math.log(free.decay), delay * stride, lag * stride - (stride - 1) / 2)
        shifted = nearest_on_grid(mackey_glass, free.w, free.forcing)
        yield [
            Parameters(*_centred_curve(regression, delay, lag, free.decay), *timing, 0.0, 0.0),
            shifted.within(Parameters(1, gamma, 8, 1, *timing, 0, 0)),
        ]


def _ranked(regression: Regression, places: list[Place]) -> Iterator[Place]:
    """The few best, polished, and after them the best at each latency that those left out."""
    places = sorted(places, key=regression.cost)
    yield from sorted((_polish(regression, x) for x in places[:POLISHED]), key=regression.cost)
    for rank, place in enumerate(places[POLISHED:], POLISHED):
        if all(place[1] != better[1] for better in places[:rank]):
            yield _polish(regression, place)


def _polish(regression: Regression, place: Place) -> Place:
    delay, latency, gamma = place
    latency = min(
        latency + np.arange(-2, 2.1, 0.5), key=lambda x: regression.cost((delay, x, gamma))
    )
    delay, latency, gamma = least_squares(
        lambda x: regression.solve(*x).residual,
        [delay, latency, gamma],
        x_scale=[1, 1, abs(gamma) / 5 or 1],
        bounds=([0.7 * delay, latency - 20, -1e3], [delay + 20, latency + 20, 1e3]),
        ftol=1e-3,
        max_nfev=15,
    ).x
    return delay, latency, gamma


def _stride(drive: Floats, node: Floats) -> int:
    """How many samples to merge, so that each step of the node stands clear of the noise."""
    widths = [_half_width(node) / 4] + ([_half_width(drive) / 2] if np.ptp(drive) else [])
    return max(1, min(int(min(widths)), len(node) // 500))


def _half_width(values: Floats) -> int:
    correlation = correlate(values - values.mean(), values - values.mean())
    return int(np.argmax(correlation < correlation[0] / 2))


def _bins(drive: Floats) -> list[np.ndarray]:
    low, high = np.quantile(drive, [0.01, 0.99])
    bins = np.digitize(drive, np.linspace(low, high, DRIVE_BINS + 1)[1:-1])
    return [bins == value for value in np.unique(bins)]


def _latencies(drive: Floats, node: Floats) -> list[int]:
    """None, and the lags at which levels best explain slopes, and steps best explain kinks."""
    if not np.ptp(drive):
        return [0]
    change = np.diff(node, prepend=node[0])
    levels = sum(
        correlate(change, inside - inside.mean()) ** 2 / inside.sum() for inside in _bins(drive)
    )
    kinks, steps = (np.abs(np.diff(x, prepend=x[0])) for x in (change, drive))
    lags = np.arange(-(len(node) // 8), len(node) // 8)
    scores = (np.asarray(levels), correlate(kinks - kinks.mean(), steps - steps.mean()))
    candidates = [lags[np.argmax(score[lags])] for score in scores]
    # A mask repeats, and so does the peak. The true one need not be the highest.
    for score, best in zip(scores, tuple(candidates), strict=True):
        peaks = find_peaks(score[lags], height=score[best] / 2, distance=1 + abs(best) / 4)[0]
        candidates.append(min(lags[peaks], key=abs, default=0))
    found: list[int] = []
    for lag in map(int, (*candidates, 0)):
        if all(abs(lag - other) > 2 for other in found):
            found.append(lag)
    return found


def _between_samples(drive: Floats, node: Floats, lag: int) -> float:
    """With short levels, half a sample of latency can matter more than a wrong delay."""
    regression = Regression(drive, node, np.unique(np.linspace(1, len(node) - 1, ROWS).astype(int)))
    # So large a gamma leaves the delayed signal out.
    return min(lag + np.arange(-0.9, 1, 0.25), key=lambda x: regression.cost((0, x, 1e3)))


def _delays(drive: Floats, node: Floats) -> list[int]:
    """The lags at which the node's past tells most about what the drive leaves unexplained."""
    rest = _regress(node, np.r_[node[0], node[:-1]], [(1, drive)]).residual
    powers = np.linalg.qr(np.vander(node - node.mean(), 4, increasing=True))[0].T[1:]
    power = sum(
        correlate(rest * inside, past) ** 2 / inside.sum()
        for inside in _bins(drive)
        for past in powers
    )
    score = np.asarray(power)[: len(node) // 3]
    peaks = find_peaks(score, distance=2)[0]
    peaks = peaks[peaks >= LEAST_DELAY]
    return peaks[np.argsort(-score[peaks])][:DELAYS_TRIED].tolist() or [len(score)]


def _regress(now: Floats, before: Floats, mixture: Mixture) -> Free:
    """Fit now = a * before + the sum of share * F(argument), with F piecewise linear."""
    low, high = min(w.min() for _, w in mixture), max(w.max() for _, w in mixture) + 1e-6
    columns, rows = np.zeros((len(now), KNOTS + 2)), np.arange(len(now))
    columns[:, -1] = before
    for share, w in mixture:
        place = (w - low) / (high - low) * KNOTS
        knot = np.minimum(place.astype(int), KNOTS - 1)
        columns[rows, knot] += share * (knot + 1 - place)
        columns[rows, knot + 1] += share * (place - knot)
    weights = np.linalg.solve(columns.T @ columns + 1e-6 * np.eye(KNOTS + 2), columns.T @ now)
    decay = min(max(weights[-1], 1e-3), 1 - 50 / max(len(now), 100))
    w = np.sort(mixture[0][1])[len(now) // 100 :: max(1, len(now) // 50)]
    forcing = np.interp(w, np.linspace(low, high, KNOTS + 1), weights[:-1]) / (1 - decay)
    return Free(now - columns @ weights, decay, w, forcing)


def _centred_curve(
    regression: Regression, delay: float, latency: float, decay: float
) -> tuple[float, float, float, float]:
    """The best (eta, gamma, p, scale) on a grid, with no offsets.

    A drive of two levels shows two pieces of F, and only the curve's form tells how far apart.
    """
    few = replace(regression, rows=regression.rows[:: max(1, len(regression.rows) // 300)])
    forcing = (few.node[few.rows] - decay * few.node[few.rows - 1]) / (1 - decay)
    scale, trials = np.geomspace(0.15, 15, 24)[:, None] * np.sqrt(np.mean(few.node**2)), []
    for gamma, p in itertools.product(GAMMAS if np.ptp(few.drive) else [0.0], (2.0, 8.0)):
        mixture, f = few.mixture(delay, latency, gamma), mackey_glass(p)
        shapes = sum(share * scale * f(w / scale) for share, w in mixture)
        explained, eta, best = best_multiple(np.asarray(shapes), forcing)
        trials.append((explained, eta, gamma, p, scale[best, 0]))
    return max(trials)[1:]


def clocks(drive: Floats) -> list[Hold]:
    """The regular grids on which the drive could be stepping: the likeliest, and its alias."""
    edges = np.abs(np.diff(drive, prepend=drive[0]))
    edges[edges < 0.1 * edges.max()] = 0
    times, size = np.flatnonzero(edges), fft.next_fast_len(8 * len(edges))
    lines = fft.rfft(edges, size)
    height = np.abs(lines) / (edges.sum() or 1)
    height[: max(8 * LEAST_EDGES, np.argmax(height < LEAST_LINE))] = 0
    if len(times) < LEAST_EDGES or height.max() < LEAST_LINE:
        return []
    line = int(np.argmax(height > 0.8 * height.max()))
    line += int(np.argmax(height[line : line + 8]))
    # Rounding to the grid that this line gives numbers the edges; a straight line then sharpens it.
    turns = times * line / size + np.angle(lines[line]) / (2 * np.pi)
    grids = [np.polyfit(np.rint(n), times, 1, w=edges[times]) for n in (turns, times - turns)]
    return [Hold(slot, phase) for slot, phase in grids if slot > SHORTEST_LEVEL]


def onset(drive: Floats) -> int:
    """Where the drive first moves. A scope's record may begin long before that."""
    return int(np.argmax(np.abs(drive - drive[0]) > 0.5))


def coarsen(values: Floats, stride: int, average: bool = False) -> Floats:
    """One value for every `stride`: the mean, or the median, which keeps a step sharp."""
    blocks = values[: len(values) // stride * stride].reshape(-1, stride)
    return blocks.mean(axis=1) if average else np.sort(blocks, axis=1)[:, stride // 2]


def correlate(late: Floats, early: Floats) -> Floats:
    """The sum of late[k] * early[k - lag], for every lag. Negative lags index from the end."""
    size = fft.next_fast_len(2 * len(late))
    return fft.irfft(fft.rfft(late, size) * np.conj(fft.rfft(early, size)), size)
