"""Signals that are not chaotic but are easily taken for it. Frequencies are in cycles a sample."""

import numpy as np
from scipy import fft

from mgrc_hw.chaos.beam_runs import log_uniform
from mgrc_hw.device import Floats


def coloured_noise(samples: int, frequency: float, rng: np.random.Generator) -> Floats:
    """Gaussian noise with a power-law, resonant, low-pass or band-pass spectrum."""
    ratio = fft.rfftfreq(2 * samples)[1:] / frequency
    order = 2 * rng.integers(1, 5)
    gains = (
        ratio ** -rng.uniform(-0.5, 1),
        1 / np.hypot(1 - ratio**2, ratio / log_uniform(rng, 1, 10)),
        1 / np.sqrt(1 + ratio ** (2 * order)),
        1 / np.sqrt(1 + ((ratio - 1 / ratio) / log_uniform(rng, 0.3, 2)) ** (2 * order)),
    )
    gain = np.append(0, gains[rng.integers(len(gains))])
    return fft.irfft(gain * fft.rfft(rng.normal(size=2 * samples)))[:samples]


def two_tones(samples: int, frequency: float, rng: np.random.Generator) -> Floats:
    """Two tones in no simple ratio: added, multiplied, or added and then distorted."""
    simple = np.array([top / bottom for bottom in range(1, 10) for top in range(bottom + 1)])
    ratio = 0.5
    while np.abs(ratio - simple).min() < 0.008:
        ratio = rng.uniform(0.12, 0.95)
    turns = np.outer([frequency, ratio * frequency], np.arange(samples)) + rng.random((2, 1))
    fast, slow = np.sin(2 * np.pi * turns)
    both = fast + log_uniform(rng, 0.3, 3) * slow
    mixes = (both, both, fast * (1 + rng.uniform(0.4, 1) * slow), np.tanh(both / both.std() / 2))
    return mixes[rng.integers(len(mixes))]


def harmonic_series(samples: int, frequency: float, rng: np.random.Generator) -> Floats:
    """A periodic wave of random shape, with up to five cycles of `frequency` in its period."""
    period = rng.integers(1, 6)
    ratios = np.arange(1, 3 * period + 1) / period
    sizes = rng.exponential(size=len(ratios)) * np.exp(-rng.uniform(1, 4) * np.abs(ratios - 1))
    turns = np.outer(ratios * frequency, np.arange(samples)) + rng.random((len(ratios), 1))
    return sizes @ np.sin(2 * np.pi * turns)
