"""Records that cannot be judged, or that only pass for chaotic or periodic."""

from itertools import islice

import numpy as np
from scipy import signal

from mgrc_hw.analysis.chaos.conditioning import WINDOW_CYCLES, Trace, detrend
from mgrc_hw.analysis.chaos.lines import peel_lines
from mgrc_hw.analysis.embedding import delay_embed
from mgrc_hw.device import Floats

FEWEST_SAMPLES = 64
FEWEST_CYCLES = 4.5
MOST_CLIPPED = 0.05
_TWO_LEVELS = 0.85  # a share at the limits that a square wave has, and hardly a clipped one
_ENVELOPE_BLOCKS = 8
_TAPS, _EDGE = 8, 4
_LONGEST = 4000
_SIMPLE_RATIOS = np.array(
    [top / bottom for bottom in range(1, 10) for top in range(1, bottom + 1)]
    + [1 / bottom for bottom in range(10, 30)]
)


def unusable(record: Floats) -> str | None:
    """Why these samples cannot be judged, or None if they can."""
    if len(record) < FEWEST_SAMPLES:
        return (
            f"The record is too short: {len(record)} samples, and a verdict needs "
            f"{FEWEST_SAMPLES}. Record 20 cycles or more."
        )
    if missing := int(np.sum(~np.isfinite(record))):
        return f"{missing:,} samples are missing or not finite. Give a stretch without gaps."
    if record.min() == record.max():
        return "The record is constant. Check the sensor, its cable and the column."
    if detrend(record / np.abs(record).max(), 3).std() < 1e-12:
        return (
            "The record is a straight line or a smooth curve, with no vibration. Check the column."
        )
    return None if clipped_share(record) > _TWO_LEVELS else clipping(record)


def clipping(record: Floats) -> str | None:
    if (clipped := clipped_share(record)) <= MOST_CLIPPED:
        return None
    return (
        f"The record is clipped: {clipped:.0%} of its samples sit at a limit. "
        "Unless the signal itself switches, widen the input range and record again."
    )


def only_flickers(record: Floats) -> bool:
    """Whether the motion, drift aside, is under one code. Rounding is a nonlinear law too."""
    return bool(detrend(record, 3).std() < np.diff(np.unique(record)).min())


def unsteady(trace: Trace) -> str | None:
    """How the vibration changes from start to end, or None if it is steady enough to judge."""
    blocks = int(np.clip(trace.cycles / 2, 4, _ENVELOPE_BLOCKS))
    sizes = np.array([detrend(block, 1).std() for block in np.array_split(trace.values, blocks)])
    sizes = sizes.clip(1e-6 * sizes.max())
    if _falls(sizes):
        return "dies away"
    if _falls(sizes[::-1]):
        return "builds up"
    peak = sizes.argmax()
    struck = sizes[0] < sizes[peak] / 4 and peak < blocks - 2 and _falls(sizes[peak:])
    if struck or sizes[peak] > 8 * np.median(sizes):
        return "comes in a burst"
    return "sweeps in frequency" if _sweeps(trace) else None


def _falls(sizes: Floats) -> bool:
    """Chaos swells and sinks too, so a fall has to be deep, or else long and smooth."""
    rebound, fall = (sizes / np.minimum.accumulate(sizes)).max(), sizes[-1] / sizes[0]
    smooth = len(sizes) == _ENVELOPE_BLOCKS and rebound < 1.03
    return bool((fall < 1 / 3 and rebound < 1.25) or (fall < 2 / 3 and smooth))


def _sweeps(trace: Trace) -> bool:
    """Whether the time between upward zero crossings changes smoothly, and by over a tenth."""
    values = trace.values - trace.values.mean()
    before = np.flatnonzero((values[:-1] < 0) & (values[1:] >= 0))
    periods = np.diff(before + values[before] / (values[before] - values[before + 1]))
    if len(periods) < 8:
        return False
    scatter = detrend(np.log(periods), 3)
    return bool(np.ptp(np.log(periods) - scatter) > max(0.1, 12 * scatter.std()))


def clipped_share(record: Floats) -> float:
    """Share of samples piled on the two extreme values.

    A coarsely quantised sine also dwells at its extremes, but under 2.5 times as long as on the
    next level; and a sine sampled in step with its period visits each level equally.
    """
    record = np.round((record - record.min()) / (np.ptp(record) or 1.0), 9)
    counts = np.unique(record, return_counts=True)[1]
    if len(counts) < 3:
        return float(len(counts) == 2)
    piled = [rail for rail, inner in (counts[:2], counts[:-3:-1]) if rail > 4 * inner]
    held = (record[1:] == record[:-1]).any()
    return sum(piled) / len(record) if held or len(counts) > len(record) / 4 else 0.0


def has_lone_jump(trace: Trace) -> bool:
    """Whether one step or spike surprises a linear filter far more than all else. Chaos recurs."""
    rows = delay_embed(trace.values[_EDGE:-_EDGE], _TAPS + 1, 1)
    past = np.column_stack([rows[:, :-1], np.ones(len(rows))])
    error = np.abs(rows[:, -1] - past @ np.linalg.lstsq(past, rows[:, -1])[0])
    elsewhere = np.abs(np.arange(len(error)) - error.argmax()) > _TAPS
    # A short record of chaos may hold only one of its own sharp turns.
    return bool(error.max() > (2 + 250 / len(error)) * error[elsewhere].max())


def phase_modulation(trace: Trace) -> Floats | None:
    """The phase, if it swings while the size stays. In a nonlinear oscillator they go together."""
    values = detrend(trace.values[-_LONGEST:], 1)
    margin = len(values) // 10
    wave = signal.hilbert(values)[margin:-margin]
    size, phase = np.abs(wave), detrend(np.unwrap(np.angle(wave)), 1)
    ripple = size.std() / size.mean()
    return phase if ripple < 0.12 and phase.std() > max(0.2, 5 * ripple) else None


def is_one_tone(values: Floats) -> bool:
    return bool(next(peel_lines(values)).remainder.var() < 0.05 * values.var())


def is_two_tones(trace: Trace, period: float) -> bool:
    """Whether a long period, in values, is only the near return of two tones in no simple ratio.

    Any two tones nearly return sooner or later. A true long period fills its comb with lines.
    """
    if period < 5 * trace.cycle:
        return False
    values = trace.values[-round(2 * WINDOW_CYCLES * trace.cycle) :]
    *_, lines = islice(peel_lines(values), 3)
    second, first = np.argsort(lines.powers)[-2:]
    if lines.remainder.var() > 0.05 * values.var() or lines.powers[second] < 0.02 * values.var():
        return False
    slow, fast = np.sort(lines.frequencies[[first, second]])
    harmonics = np.arange(2, 6) * lines.frequencies[first]
    aliases = np.abs(harmonics - harmonics.round()) - lines.frequencies[second]
    miss = np.abs(np.append(slow - _SIMPLE_RATIOS * fast, aliases)).min()
    return bool(miss * len(values) > 0.08 and (fast - slow) * len(values) > 1.5)
