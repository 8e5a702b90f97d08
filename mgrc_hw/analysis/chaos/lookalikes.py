"""Records that pass for chaotic or periodic, window by window, and are not."""

from itertools import islice

import numpy as np
from scipy import signal

from mgrc_hw.analysis.chaos.conditioning import WINDOW_CYCLES, Trace, detrend
from mgrc_hw.analysis.chaos.lines import peel_lines
from mgrc_hw.analysis.embedding import delay_embed
from mgrc_hw.device import Floats

_TAPS, _EDGE = 8, 4
_LONGEST = 4000
_SIMPLE_RATIOS = np.array(
    [top / bottom for bottom in range(1, 10) for top in range(1, bottom + 1)]
    + [1 / bottom for bottom in range(10, 30)]
)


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
