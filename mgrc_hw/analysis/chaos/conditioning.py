"""Bring a record to its own time scale, so that sample rate, units, offset and hum drop out."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from mgrc_hw.device import Floats

SAMPLES_PER_CYCLE = 10
"""Faster records are slowed to this, which keeps five harmonics and sheds most white noise."""
WINDOW_CYCLES = 32
"""Long enough to show a subharmonic twice, and too short for a drive to wander far."""
_MOST_WINDOWS = 500
_FEWEST_VALUES = 128
_PADDING = 8
_MAINS_HZ = (50.0, 60.0)
_MAINS_TOLERANCE_HZ = 0.15
_STEADY_HUM_S = 10.0
_STRONGEST_HUM = 0.15


@dataclass(frozen=True)
class Trace:
    """A conditioned record, or a stretch of one."""

    values: Floats
    cycle: float
    """Values in one cycle at the typical frequency, which need not be the drive's."""
    stride: float
    """Samples of the original record to one value."""

    @property
    def cycles(self) -> float:
        return len(self.values) / self.cycle

    def part(self, span: slice) -> "Trace":
        return Trace(self.values[span], self.cycle, self.stride)


def condition(record: Floats, sample_interval_s: float | None) -> Trace:
    """Remove offset, slope and mains hum, and resample to at most `SAMPLES_PER_CYCLE`."""
    values = detrend(record / np.abs(record).max(), 1)
    if sample_interval_s is not None:
        longest = np.clip(_STEADY_HUM_S / sample_interval_s, 512, 2**18)
        pieces = np.array_split(values, int(np.ceil(len(values) / longest)))
        values = np.concatenate([_without_hum(piece, sample_interval_s) for piece in pieces])
    cycle = 1 / _typical_frequency(values)
    count = min(len(values), max(_FEWEST_VALUES, round(len(values) * SAMPLES_PER_CYCLE / cycle)))
    stride = len(values) / count
    values = resample(values, count)
    return Trace(values / values.std(), cycle / stride, stride)


def windows(trace: Trace) -> list[slice]:
    """Half-overlapping windows. A short trace is one window; a very long one is sampled evenly."""
    total = len(trace.values)
    if trace.cycles < 1.5 * WINDOW_CYCLES:
        return [slice(0, total)]
    length = round(WINDOW_CYCLES * trace.cycle)
    count = min(round(2 * total / length) - 1, _MOST_WINDOWS)
    starts = np.linspace(0, total - length, count).astype(int)
    return [slice(start, start + length) for start in starts.tolist()]


def resample(values: Floats, count: int) -> Floats:
    """Band-limited resampling. Mirrored ends do not ring, and white noise stays white."""
    return fft.idct(fft.dct(values, norm="forward")[:count], n=count, norm="forward")


def detrend(values: Floats, degree: int) -> Floats:
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(values)), degree)
    return values - basis @ np.linalg.solve(basis.T @ basis, basis.T @ values)


def _typical_frequency(values: Floats) -> float:
    """Median frequency, in cycles a sample, of what stands above the noise floor.

    Power is weighted by frequency, so that drift and slow hops between wells do not set the scale.
    """
    edge = np.minimum(1, 8 * (0.5 - np.abs(np.linspace(-0.5, 0.5, len(values)))))
    taper = np.sin(np.pi / 2 * edge) ** 2
    power = np.abs(fft.rfft(detrend(values, 3) * taper))[2:] ** 2
    frequency = fft.rfftfreq(len(values))[2:]
    # The largest of n bins of white noise is about log2(n) times their median.
    raised = power > np.median(power) * (np.log2(len(power)) + 8)
    if raised.any():
        power = power * raised

    def quantile(weight: Floats, share: float) -> float:
        return float(frequency[np.searchsorted(np.cumsum(weight), share * weight.sum())])

    return quantile(power * np.minimum(frequency, quantile(power, 0.97)), 0.5)


def _without_hum(values: Floats, sample_interval_s: float) -> Floats:
    """Subtract a weak line at a mains frequency or at its alias. A strong one is the signal."""
    taper = np.hanning(len(values))
    size = fft.next_fast_len(_PADDING * len(values))
    spectrum = fft.fft(values * taper, size) * 2 / taper.sum()
    reach = int(np.ceil(_MAINS_TOLERANCE_HZ * sample_interval_s * size))
    for mains_hz in _MAINS_HZ:
        if not 2 / len(values) < mains_hz * sample_interval_s < 1:
            continue
        bins = round(mains_hz * sample_interval_s * size) + np.arange(-reach - 1, reach + 2)
        peak = bins[np.argmax(np.abs(spectrum[bins % size]))]
        line = spectrum[peak % size]
        around = np.median(np.abs(spectrum[(peak + _PADDING * np.arange(-12, 13)) % size]))
        sharp = bins[0] < peak < bins[-1] and abs(line) > 6 * around
        if sharp and abs(line) ** 2 / 2 < _STRONGEST_HUM * values.var():
            hum = line * np.exp(2j * np.pi * peak / size * np.arange(len(values)))
            values = values - hum.real
    return values
