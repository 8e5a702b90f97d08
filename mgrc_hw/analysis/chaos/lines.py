"""Split a stretch of signal into spectral lines and a remainder."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft

from mgrc_hw.analysis.chaos.conditioning import detrend
from mgrc_hw.device import Floats

_PADDING = 8


@dataclass(frozen=True)
class Lines:
    frequencies: Floats
    """In cycles a sample."""
    powers: Floats
    remainder: Floats


def peel_lines(values: Floats) -> Iterator[Lines]:
    """Fit one sinusoid, then two, and so on, each time adding the tallest peak that is left.

    Every fit includes a parabola for drift, and takes one Gauss-Newton step in all frequencies.
    """
    time = np.arange(len(values)) - (len(values) - 1) / 2
    trend = np.vander(time / len(values), 3)
    size = fft.next_fast_len(_PADDING * len(values), real=True)
    frequencies, remainder = np.empty(0), detrend(values, 2)
    while True:
        tallest = np.abs(fft.rfft(remainder, size))[_PADDING:-1].argmax() + _PADDING
        frequencies = np.append(frequencies, tallest / size)
        count = len(frequencies)
        waves = np.exp(2j * np.pi * np.outer(time, frequencies))
        basis = np.column_stack([waves.real, waves.imag, trend])
        weights = _solve(basis, values)
        amplitudes = weights[:count] - 1j * weights[count : 2 * count]
        slopes = (2j * np.pi * waves * amplitudes).real * time[:, None] / len(values)
        basis = np.column_stack([slopes, basis])
        weights = _solve(basis, values)
        frequencies = frequencies + np.clip(weights[:count], -0.3, 0.3) / len(values)
        remainder = values - basis @ weights
        yield Lines(frequencies, np.abs(amplitudes) ** 2 / 2, remainder)


def without_harmonics(values: Floats) -> Floats:
    """Subtract the strongest tone and its first harmonics, letting each change slowly."""
    frequency = next(peel_lines(values)).frequencies[0]
    waves = np.exp(2j * np.pi * frequency * np.outer(np.arange(len(values)), np.arange(6)))
    ramp = np.linspace(-1, 1, len(values))[:, None]
    waves = np.hstack([waves, waves * ramp, waves[:, :2] * ramp**2])
    basis = np.hstack([waves.real, waves.imag])
    return values - basis @ _solve(basis, values)


def _solve(basis: Floats, values: Floats) -> Floats:
    # A trace of ridge keeps two lines that meet from cancelling at huge amplitudes.
    gram = basis.T @ basis + 1e-7 * len(values) * np.eye(basis.shape[1])
    return np.asarray(np.linalg.solve(gram, basis.T @ values), dtype=np.float64)
