"""From two free-running clocks to slots: where each lies in a trace, and the value at its end.

Crystals 50 ppm apart slip by a whole slot every 20,000, so the trigger alone will not do. The
scope also records the drive, whose steps are known, and a straight line is fitted to their times.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mgrc_hw.device import Floats
from mgrc_hw.drivers.backends.visa.scope_models import Trace

MAX_DRIFT = 200e-6
MAX_LATENCY_S = 250e-9
"""From the trigger to the first sample, beyond the one slot that is always allowed."""
SEARCHED_STEPS = 256
NARROWEST_SAMPLES = 8
"""In a long slot, the samples far from a step add only noise to its time."""
CLEARANCE = 0.75
"""Samples between a slot's end and the last one used, which must not belong to the next slot."""
PARABOLA_SAMPLES = 24
"""With fewer, a parabola adds more noise than a line leaves bias."""


@dataclass(frozen=True)
class Timing:
    """By the scope's clock, slot k starts at latency_s + k * slot_s * (1 + drift)."""

    slot_s: float
    latency_s: float = 0.0
    drift: float = 0.0

    def times_s(self, slots: NDArray[np.number]) -> Floats:
        return self.latency_s + self.slot_s * (1 + self.drift) * slots.astype(np.float64)


@dataclass(frozen=True)
class Loopback:
    """How the drive that the scope saw compares with the one that was sent."""

    timing: Timing
    gain: float
    offset_v: float
    residual_v: float
    """The RMS difference that gain and offset do not explain."""


class _Averager:
    """The mean of a trace between any two times."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._sums = np.cumsum(trace.volts)

    def __call__(self, start_s: Floats, length_s: float) -> Floats:
        area = self._area(start_s + length_s) - self._area(start_s)
        return area * self._trace.interval_s / length_s

    def _area(self, times_s: Floats) -> Floats:
        trace = self._trace
        position = (times_s - trace.start_s) / trace.interval_s
        nearest = np.clip(np.rint(position).astype(int), 0, len(trace.volts) - 1)
        return self._sums[nearest] + (position - nearest - 0.5) * trace.volts[nearest]


def align(trace: Trace, sent_v: Floats, slot_s: float) -> Loopback:
    """Find the slots of `sent_v`, which is not constant, in the scope's trace of it."""
    mean = _Averager(trace)
    timing = _search(mean, sent_v, slot_s)
    narrowings = max(0, int(math.log(slot_s / trace.interval_s / NARROWEST_SAMPLES, 4)))
    for width in (1, 1, *0.25 ** np.arange(narrowings + 1)):
        timing = _refine(mean, sent_v, timing, width, trace.step_v)
    seen_v = mean(timing.times_s(np.arange(len(sent_v)) + 0.25), slot_s / 2)
    gain, offset_v = np.polyfit(sent_v, seen_v, 1)
    return Loopback(timing, gain, offset_v, float(np.std(seen_v - gain * sent_v)))


def _search(mean: _Averager, sent_v: Floats, slot_s: float) -> Timing:
    """The best of a grid a quarter of a slot fine, judged on a sample of the drive's steps."""
    steps_v = np.diff(sent_v)
    energy = np.cumsum(steps_v**2)
    chosen = np.searchsorted(energy, np.linspace(1e-6, 1 - 1e-6, SEARCHED_STEPS) * energy[-1])
    latencies_s = _grid(slot_s + MAX_LATENCY_S, slot_s / 4)
    drifts = _grid(MAX_DRIFT, 1 / (4 * len(sent_v)))
    times_s = latencies_s[:, None, None] + slot_s * (1 + drifts[:, None]) * (chosen + 1)
    scores = (mean(times_s, slot_s) - mean(times_s - slot_s, slot_s)) @ steps_v[chosen]
    latency, drift = np.unravel_index(np.argmax(scores), scores.shape)
    return Timing(slot_s, latencies_s[latency], drifts[drift])


def _grid(reach: float, spacing: float) -> Floats:
    return np.linspace(-reach, reach, 2 * math.ceil(reach / spacing) + 1)


def _refine(
    mean: _Averager, sent_v: Floats, timing: Timing, width: float, noise_v: float
) -> Timing:
    """A step that comes d slots late lowers the mean of `width` slots around it by d / width of it.

    What the steps cannot tell, when they are few or small, stays near the nominal timing.
    """
    slot_s, edges = timing.slot_s, np.arange(1, len(sent_v))
    steps_v, middles_v = np.diff(sent_v) / width, (sent_v[1:] + sent_v[:-1]) / 2
    excess_v = mean(timing.times_s(edges - width / 2), width * slot_s) - middles_v
    # The unknowns are latency, drift, and the scope's gain and offset, each in its typical size.
    typical = np.array([0.25, MAX_DRIFT / 4, 0.03, noise_v * 10])
    slopes = np.column_stack([-steps_v, -steps_v * edges, middles_v, np.ones(len(edges))]) * typical
    so_far = np.array([timing.latency_s / slot_s, timing.drift, 0, 0]) / typical
    change = np.linalg.solve(
        slopes.T @ slopes + noise_v**2 * np.eye(4), slopes.T @ excess_v - noise_v**2 * so_far
    )
    latency, drift = ((so_far + change) * typical)[:2]
    return Timing(slot_s, float(latency * slot_s), float(drift))


def values_at(trace: Trace, ends_s: Floats, samples: int) -> tuple[Floats, NDArray[np.bool_]]:
    """The voltage just before each time, and whether it rests on a clipped sample.

    A fit to the last `samples` averages the noise without the lag that a plain mean would have.
    """
    position = (ends_s - trace.start_s) / trace.interval_s
    first = np.floor(position - CLEARANCE).astype(int) - (samples - 1)
    terms = 3 if samples >= PARABOLA_SAMPLES else 2
    fit = np.linalg.pinv(np.vander(np.arange(samples) / samples, terms))
    coefficients = sliding_window_view(trace.volts, samples)[first] @ fit.T
    volts = (coefficients * np.vander((position - first) / samples, terms)).sum(axis=1)
    return volts, sliding_window_view(trace.clipped, samples)[first].any(axis=1)
