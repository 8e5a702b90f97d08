"""Whether irregular motion is nonlinear at all, or is what filtered noise would give."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import fft, special

from mgrc_hw.analysis.chaos.lines import peel_lines
from mgrc_hw.analysis.embedding import delay_embed
from mgrc_hw.device import Floats

_LINEAR_TAPS, _STATE_TAPS = 8, 5
_LONGEST, _ROWS_TO_SPARE = 4000, 500
# Without a noise floor, a smooth record is so nearly linear from one value to the next that
# the test would weigh only its faintest detail.
_DITHER = 0.02
_LEAST_SIGNIFICANCE = 2.0


@dataclass(frozen=True)
class Determinism:
    gain: float
    """Share of the linear predictor's squared error that nonlinear terms remove, beyond chance."""
    significance: float
    """-log10 of the chance that linearly filtered noise gains as much (F test)."""
    required: float
    """The significance that counts. It grows with length, so that a slight bend never does."""
    forwards: float
    """Forwards alone. Backwards, even a linear filter's output bends if its input has spikes."""

    @property
    def found(self) -> bool:
        one_sided = self.forwards < min(_LEAST_SIGNIFICANCE, self.significance / 4)
        return self.significance > self.required and not one_sided


def nonlinear_determinism(values: Floats) -> Determinism:
    """Predict each value from its neighbours, linearly and with a cubic, forwards and backwards."""
    rows = _delays(values)
    if len(rows) >= _ROWS_TO_SPARE:
        # A steady tone in noise keeps its size, as no linear filter would. Chaos shows more.
        tone = next(peel_lines(values[-_LONGEST:])).frequencies[0]
        turns = 2 * np.pi * tone * np.arange(len(rows))
        known = np.column_stack([np.cos(turns), np.sin(turns)])
    else:
        known = np.empty((len(rows), 0))
    tests = []
    for ordered in (rows, rows[:, ::-1]):
        state = _state(ordered, 3)
        terms = np.hstack([_products(state, 2), _products(state, 3)])
        tests.append(_f_test(np.hstack([known, ordered]), terms))
    return _pooled(tests, len(rows))


def variational_determinism(orbit: Floats, difference: Floats) -> Determinism:
    """Whether the gap between two passes evolves by a law that depends on where the orbit is.

    A perturbation of a nonlinear system does. Hum, or noise added by the sensor, does not.
    """
    rows, along = _delays(difference), _delays(orbit)
    tests = []
    for order in (slice(None), slice(None, None, -1)):
        place = _state(along[:, order], 2)
        place = np.hstack([place, _products(place, 2)])
        terms = _state(rows[:, order], 2)[:, :, None] * place[:, None, :]
        tests.append(_f_test(rows[:, order], terms.reshape(len(rows), -1)))
    return _pooled(tests, len(rows))


def is_hump(values: Floats) -> bool:
    """Whether the spectrum falls below its middle, and tenfold above it.

    The motion of a resonant structure does. A sensor's own noise is flat, or only falls.
    """
    power = fft.dct(values * np.hanning(len(values))) ** 2
    ratio = np.arange(len(power)) / max(1, np.searchsorted(np.cumsum(power), power.sum() / 2))
    below, core, above = (
        power[(low <= ratio) & (ratio <= high)]
        for low, high in ((0.15, 0.35), (0.7, 1.4), (min(2.5, 0.9 * ratio[-1]), np.inf))
    )
    return len(below) > 0 and bool(core.mean() > max(below.mean(), 10 * above.mean()))


def is_bent_noise(values: Floats) -> bool:
    """Whether the nonlinearity goes once the values are given a Gaussian's sizes, in their order.

    That undoes any rising or falling curve in the sensor.
    """
    ranks = values.argsort().argsort() + 0.5
    return not nonlinear_determinism(special.ndtri(ranks / len(values))).found


def dithered(values: Floats) -> Floats:
    dither = np.random.default_rng(0).normal(0, _DITHER, len(values))
    return (values - values.mean()) / values.std() + dither


def _delays(values: Floats) -> Floats:
    return delay_embed(dithered(values[-_LONGEST:]), _LINEAR_TAPS + 1, 1)


def _state(rows: Floats, components: int) -> Floats:
    """Leading principal components of the values just before the last of each row."""
    recent = rows[:, -_STATE_TAPS - 1 : -1]
    recent = recent - recent.mean(axis=0)
    state = recent @ np.linalg.eigh(recent.T @ recent)[1][:, -components:]
    return np.clip(state / state.std(axis=0), -3, 3)  # or a cubic would fit each outlier


def _products(state: Floats, degree: int) -> Floats:
    return state[:, list(combinations_with_replacement(range(state.shape[1]), degree))].prod(axis=2)


def _f_test(rows: Floats, terms: Floats) -> tuple[float, float]:
    """Gain and significance of adding `terms` to a linear predictor of each row's last value."""
    linear = np.column_stack([rows[:, :-1], np.vander(np.linspace(-1, 1, len(rows)), 2)])
    added, free = terms.shape[1], len(rows) - linear.shape[1] - terms.shape[1]
    if free < 1:
        return 0.0, 0.0
    # The last column of R splits the target's sum of squares among the nested models.
    triangle = np.linalg.qr(np.column_stack([linear, terms, rows[:, -1]]), mode="r")
    parts = np.asarray(triangle)[:, -1] ** 2
    explained, left = parts[linear.shape[1] : -1].sum(), parts[-1]
    chance = special.fdtrc(added, free, (explained / added) / (left / free))
    return 1 - (left / free) / ((left + explained) / (free + added)), -np.log10(max(chance, 1e-300))


def _pooled(tests: list[tuple[float, float]], rows: int) -> Determinism:
    gain, significance = np.mean(tests, axis=0).tolist()
    return Determinism(gain, significance, max(_LEAST_SIGNIFICANCE, rows / 150), tests[0][1])
