"""Learn a record's law from its own past, and measure what chaos needs of that law."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, linalg, ndimage, signal, spatial

from mgrc_hw.analysis.chaos.conditioning import Trace, resample
from mgrc_hw.analysis.chaos.determinism import Determinism, dithered
from mgrc_hw.device import Floats

# Values in the state, and the width of a bump over the state's RMS. The first suits maps.
_SHAPES = ((2, 0.4), (4, 0.8), (6, 0.9), (11, 0.9))
_RIDGES = 10 ** np.arange(-5, 2.1, 0.5)
_LONGEST, _MOST_BUMPS, _FOLDS = 1500, 100, 12
_ONE_LOOP, _PARTED = 0.03, 3.0
LONG_CYCLES = 100


@dataclass(frozen=True)
class Forecast:
    """Errors are mean squares, on stretches that were left out of the fit."""

    forecast_error: float
    """One value ahead, over the variance."""
    forecast_gain: float
    """A linear filter's error over the law's, 2 to 5 values ahead."""
    first_gain: float
    """The same, one value ahead."""
    irreversibility: float
    """The law's error on the record played backwards, over its error forwards."""
    line_height: float
    """The sharpest spectral line over its surroundings. A periodic drive leaves one."""
    kurtosis: float
    """Of the errors: 3 if they are Gaussian, and far more if they come as kicks."""
    error_growth: float
    """The error one to three cycles ahead, over the first."""
    parting: float
    """How much further apart nearest neighbours are 100 values later, in squared distance."""
    exponent: float
    """The law's largest Lyapunov exponent along the record, per cycle."""
    spread: float
    """Mean squared distance of the orbit from a few of its own cycles, over the variance."""

    @property
    def driven(self) -> bool:
        return self.line_height > 30

    @property
    def compelling(self) -> bool:
        """Whether the law is so sharp, and so unstable, that nothing more need be asked."""
        if self.parting < _PARTED:
            return False
        if self.spread > _ONE_LOOP and self.first_gain > 3.5 and self.exponent > 0.1:
            return self.error_growth > 6 and self.forecast_gain > 1.4
        return self.forecast_gain > 3 and self.exponent > 0.015 and self.error_growth > 2

    def doubt(self, cycles: float, cubic: Determinism) -> str | None:
        """What the record lacks to be called chaotic, or None."""
        if self.compelling:
            return None
        if self.spread < _ONE_LOOP * min(1, cycles / 20):
            return "it keeps close to one loop, as a stable oscillator does when noise shakes it"
        if self.forecast_error > 0.1 or self.kurtosis > 8:
            return "its past does not fix even its next value, as when a random force drives it"
        # A short record visits too little of its attractor for the law to be learnt well.
        short = cycles < (LONG_CYCLES if self.driven and cubic.gain > 0.15 else 55)
        if short and cubic.found and self.error_growth > np.clip(cycles / 2, 9, 25):
            return None
        if min(self.forecast_gain, self.first_gain) < 1.16:
            return "no law forecasts it much better than a linear filter does"
        if self.irreversibility < 1.06 and not self.driven:
            return "it looks the same played backwards, as noise through a curve or a spring does"
        if self.error_growth < 6 or self.parting < _PARTED or self.exponent < -0.2:
            return "nearby states do not part quickly"
        return None


class _Law:
    """The next values as a linear filter of the past, plus Gaussian bumps on the latest few."""

    def __init__(self, past: Floats, following: Floats, taps: int, width: float) -> None:
        state = past[:, :taps]
        powers, axes = np.linalg.eigh(state.T @ state)
        axes *= (powers + 0.005 * powers[-1]) ** -0.25  # whitening in full would raise the noise
        self._axes = axes / (width * np.linalg.norm((state @ axes).std(axis=0)))
        chosen = np.random.default_rng(0).permutation(len(past))[: min(25 * taps, _MOST_BUMPS)]
        self._centres = state[chosen] @ self._axes
        self.terms = self.terms_of(past)

        # The ridge on the bumps, and the choice among laws, go by marginal likelihood.
        both, k = np.column_stack([self.terms, following]), past.shape[1] + 2
        gram = both.T @ both
        gram = gram[k:, k:] - gram[k:, :k] @ np.linalg.solve(gram[:k, :k], gram[:k, k:])
        powers, axes = np.linalg.eigh(gram[:-1, :-1])
        explained = ((gram[-1, :-1] @ axes) ** 2 / (powers + _RIDGES[:, None])).sum(axis=1)
        cost = np.log1p(powers / _RIDGES[:, None]).sum(axis=1)
        likelihoods = -(len(past) - k) * np.log(1 - explained / gram[-1, -1]) - cost
        self.likelihood = likelihoods.max()
        self.ridges = np.append(np.zeros(k), np.full(len(chosen), _RIDGES[likelihoods.argmax()]))

    def terms_of(self, past: Floats) -> Floats:
        state = past[:, : len(self._axes)] @ self._axes
        bumps = np.exp(-0.5 * spatial.distance.cdist(state, self._centres, "sqeuclidean"))
        return np.hstack([past, np.vander(np.linspace(-1, 1, len(past)), 2), bumps])

    def slopes(self, past: Floats, weights: Floats) -> Floats:
        """The derivative of each forecast by each past value."""
        taps, bumps = len(self._axes), len(self._centres)
        heights = self.terms[:, -bumps:] * weights[-bumps:]
        state = past[:, :taps] @ self._axes
        pull = heights @ self._centres - heights.sum(axis=1)[:, None] * state
        slopes = np.tile(weights[: past.shape[1]], (len(past), 1))
        slopes[:, :taps] += pull @ self._axes.T
        return slopes


def forecast(trace: Trace) -> Forecast:
    values = dithered(trace.values[-_LONGEST:])
    taps = int(np.clip(len(values) // 30, 6, 20))
    horizons = np.array([1, 2, 3, 5, 10, np.clip(len(values) // 20, 10, 30)])
    rows = sliding_window_view(values, taps + horizons[-1])
    behind, ahead = slice(taps - 1, None, -1), taps - 1 + horizons
    past, future = rows[:, behind], rows[:, ahead]
    laws = (_Law(past, future[:, 0], *shape) for shape in _SHAPES)
    law = max(laws, key=lambda law: law.likelihood)
    # A velocity changes its sign when time runs backwards, and a position does not.
    mirrors = [(law.terms_of(r[:, behind]), r[:, ahead]) for r in (rows[:, ::-1], -rows[:, ::-1])]
    misses, weights = _cross_validate([(law.terms, future), *mirrors], law.ridges)
    linear, _ = _cross_validate([(law.terms[:, : taps + 2], future)], law.ridges[: taps + 2])
    # Where the record goes only once, the law is a guess, so the worst hundredth is left out.
    squares = np.sort(np.vstack([linear, misses]) ** 2, axis=1)[:, : round(0.99 * len(rows))]
    linear, error, *backwards = squares.mean(axis=1)
    return Forecast(
        float(error[0]),
        float(np.exp(np.log(linear / error)[1:4].mean())),
        float(linear[0] / error[0]),
        float(np.exp(np.log(np.min(backwards, axis=0) / error)[:5].mean())),
        _line_height(values),
        float(np.mean(squares[1, :, 0] ** 2) / error[0] ** 2),
        float(error[4:].max() / error[0]),
        _parting(values, trace.cycle),
        _exponent(law.slopes(past, weights[:, 0])) * trace.cycle,
        _spread(trace),
    )


def _cross_validate(sets: list[tuple[Floats, Floats]], ridges: Floats) -> tuple[Floats, Floats]:
    """Each set's misses by ridge regression on the first set, and the weights from all its rows."""
    terms, future = sets[0]
    gram, moments = terms.T @ terms + np.diag(ridges + 1e-6), terms.T @ future
    misses = np.empty((len(sets), *future.shape))
    for start, stop in pairwise(np.linspace(0, len(terms), _FOLDS + 1).astype(int)):
        out = slice(max(0, start - 2), stop + 2)
        part = terms[out]
        weights = linalg.lapack.dposv(gram - part.T @ part, moments - part.T @ future[out])[1]
        misses[:, start:stop] = [y[start:stop] - x[start:stop] @ weights for x, y in sets]
    return misses, linalg.lapack.dposv(gram, moments)[1]


def _exponent(slopes: Floats) -> float:
    """Follow a small gap through the slopes. No compiled kernel: it would load in mid-stream."""
    taps, stretch = slopes.shape[1], 0.0
    gap = np.ones(taps)
    for piece in np.array_split(slopes[:, ::-1], 1 + len(slopes) // 50):
        gap = np.append(gap[-taps:], np.empty(len(piece)))
        for n, row in enumerate(piece):
            gap[n + taps] = row @ gap[n : n + taps]
        size = np.linalg.norm(gap[-taps:])
        gap, stretch = gap / size, stretch + np.log(size)
    return float(stretch / len(slopes))


def _parting(values: Floats, cycle: float) -> float:
    """By the upper quartile, since in the calm spells of chaos neighbours stay together."""
    states = sliding_window_view(values, min(round(2 * cycle) + 4, 24))
    later = min(100, len(states) // 3)
    times = np.arange(len(states) - later)
    probes = times[:: 1 + len(times) // 200]
    distances = spatial.distance.cdist(states[probes], states[times], "sqeuclidean")
    distances[np.abs(probes[:, None] - times) < states.shape[1] / 2] = np.inf
    after = ((states[probes + later] - states[distances.argmin(axis=1) + later]) ** 2).sum(axis=1)
    return float(np.quantile(after, 0.75) / np.quantile(distances.min(axis=1), 0.75))


def _line_height(values: Floats) -> float:
    power = np.abs(fft.rfft(values * signal.windows.tukey(len(values), 0.3), 4 * len(values))) ** 2
    beside = np.abs(np.arange(-50, 51)) > 6
    around = ndimage.convolve1d(power, beside / beside.sum(), mode="mirror")
    return float((power / (around + 1e-3 * power.mean()))[12:].max())


def _spread(trace: Trace) -> float:
    values, factor = trace.values[-800:], 4 if trace.cycle > 4 else 1
    fine = resample(values / values.std(), factor * len(values))
    orbit = sliding_window_view(fine, 4 * factor + 1)[:, ::factor]
    # In a spiky wave, one loop from trough to crest and back lasts many typical cycles.
    high = values > values.mean()
    turns = np.count_nonzero(np.diff(high[np.abs(values - values.mean()) > 0.3 * values.std()]))
    length = round(3 * factor * max(trace.cycle, len(values) / max(int(turns), 15)))
    probes = orbit[:: 3 * factor]
    distances = [
        spatial.distance.cdist(probes, orbit[start : start + length], "sqeuclidean").min(axis=1)
        for start in np.linspace(0, max(0, len(orbit) - length), 5).astype(int)
    ]
    return float(np.median(np.mean(distances, axis=1)) / orbit.shape[1])
