"""How exactly a stretch of signal repeats, at whatever period suits it best."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from mgrc_hw.analysis.chaos.conditioning import Trace, detrend, resample
from mgrc_hw.analysis.embedding import delay_embed
from mgrc_hw.device import Floats

_POINTS_PER_CYCLE = 100
_DRIFT_CYCLES = 8
_PREDICTOR_TAPS = 6


@dataclass(frozen=True)
class Recurrence:
    period: float
    """In values of the trace."""
    orbit: Floats
    """The mean of the window and its shifted copy, where they overlap."""
    difference: Floats
    """What separates the two, less all that slow changes of level, size and pace explain."""
    unrepeated: float
    """Share of the power that fails to repeat after the period."""
    floor: float
    """The most of `unrepeated` that can be white noise."""
    mismatch: float
    """Share of the power in `difference`, white noise not counted."""


def best_recurrence(window: Trace) -> Recurrence:
    """Compare the window with shifted copies of itself. The shortest good shift is the period."""
    factor = int(np.ceil(_POINTS_PER_CYCLE / window.cycle))
    values = detrend(window.values, 1)
    fine = resample(values, factor * len(values))
    swing = resample(_without_drift(values, window.cycle), len(fine))
    cycle = window.cycle * factor
    distance = _shift_distance(swing, int(0.45 * len(fine)))
    departed = int(np.argmax(distance > min(1, 0.9 * distance.max())))
    distance[: max(departed, round(cycle / 2))] = np.inf
    near = int(np.argmax(distance <= 1.15 * distance.min() + 3e-4))
    shift = near + int(distance[near : near + round(cycle / 4)].argmin())

    early, late = fine[:-shift], fine[shift:]
    on_grid = slice(factor + factor // 2, -factor, factor)
    middle = (early + late) / 2
    orbit, slope = middle[on_grid], np.gradient(middle)[on_grid]
    slow = np.vander(np.linspace(-1, 1, len(orbit)), 3)
    wander = np.hstack([slow, slow * orbit[:, None], slow * slope[:, None]])
    raw = _without_drift(detrend((late - early)[on_grid], 2), window.cycle)
    difference = raw - wander @ np.linalg.lstsq(wander, raw)[0]
    unrelated = 2 * swing.var()
    return Recurrence(
        _shortest_period(distance, shift) / factor,
        orbit,
        difference,
        float(raw.var() / unrelated),
        float(_white_floor(raw) / unrelated),
        float(coloured_power(difference) / unrelated),
    )


def coloured_power(values: Floats) -> float:
    """The power that the recent past predicts, which for white noise is none."""
    taps = min(_PREDICTOR_TAPS, len(values) // 8 + 1)
    rows = delay_embed(values, taps + 1, 1)
    past, present = rows[:, :-1], rows[:, -1]
    error = present - past @ np.linalg.lstsq(past, present)[0]
    return max(0.0, float(np.mean(present**2) - error @ error / (len(rows) - taps)))


def _shortest_period(distance: Floats, shift: int) -> float:
    """Divide a good shift as far as it stays good: a multiple may fall nearer a whole step."""

    def vertex(near: float) -> tuple[float, float]:
        at = round(near)
        around = distance[max(0, at - 1) : at + 2]
        if len(around) < 3 or not np.isfinite(around).all() or np.diff(around, 2)[0] <= 0:
            return near, distance[at]
        slope, bend = (around[2] - around[0]) / 2, np.diff(around, 2)[0]
        step = np.clip(-slope / bend, -1, 1)
        return at + step, around[1] + slope * step + bend * step**2 / 2

    whole, depth = vertex(shift)
    good = [k for k in range(1, 20) if vertex(whole / k)[1] <= 1.15 * abs(depth) + 3e-4]
    return float(whole / max(good, default=1))


def _without_drift(values: Floats, cycle: float) -> Floats:
    spectrum = fft.dct(values)
    spectrum[: 1 + int(2 * len(values) / (_DRIFT_CYCLES * cycle))] = 0
    return fft.idct(spectrum)


def _white_floor(values: Floats) -> float:
    """The variance of white noise as strong as the quietest quarter of the spectrum."""
    power = fft.dct(values, norm="ortho") ** 2
    return min(float(band.mean()) for band in np.array_split(power, 4))


def _shift_distance(values: Floats, longest: int) -> Floats:
    """Squared difference between the overlapping parts at each shift, over their summed power."""
    size = fft.next_fast_len(len(values) + longest, real=True)
    overlap = fft.irfft(np.abs(fft.rfft(values, size)) ** 2, size)[:longest]
    energy = np.cumsum(values**2)[::-1] + np.cumsum(values[::-1] ** 2)[::-1]
    return 1 - 2 * overlap / energy[:longest]
