"""Whether time stamps are even, merely rounded or jittered, broken by gaps, or uneven."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.device import Floats

_JITTER = 0.25
"""Steps that differ from the usual one by more than this share of it must be rare."""
_DRIFT = 0.1
"""The rate may differ by this share from one part of a record to another."""


@dataclass(frozen=True, eq=False)
class Sampling:
    """How the samples of a record lie in time."""

    interval_s: float | None = None
    slots: NDArray[np.int64] | None = None
    """Where there are gaps, each sample's place on the even grid."""
    fault: str | None = None
    """Why the rows are not consecutive samples: a gap if there are slots, else unevenness."""
    remark: str | None = None


def analyse(
    time: Floats, row: Callable[[int], int], unit: str = " s", remedy: str = "", exact: bool = False
) -> Sampling:
    """Judge time stamps. `row` gives a sample's line; `exact` rules out rounding and jitter."""

    def uneven(cause: str) -> Sampling:
        return Sampling(fault=f"{cause} {remedy}")

    if not (known := np.isfinite(time)).all():
        return uneven(f"Row {row(int(known.argmin()))} has no readable time stamp.")
    if len(time) < 2:
        return Sampling()
    steps = np.diff(time)
    usual = float(np.quantile(steps, 0.5, method="lower"))
    if not exact and _is_rounded(time, steps, usual):
        return Sampling(_slope(time), remark="The time stamps are rounded; sampling is even.")
    if (steps <= 0).any():
        at = int((steps <= 0).argmax())
        how = "repeats" if steps[at] == 0 else "runs backwards"
        return uneven(f"Sampling is uneven: time {how} at row {row(at + 1)}.")

    ratio = steps / usual
    # A stamp that is taken late lengthens one step and shortens the next.
    late = np.flatnonzero((ratio[:-1] >= 1.5) & (np.abs(ratio[:-1] + ratio[1:] - 2) < _JITTER))
    counts = np.rint(ratio)
    counts[late] = counts[late + 1] = 1
    if _is_uneven(ratio, counts) or (exact and np.abs(ratio - counts).max() > 1e-3):
        at = int(np.abs(np.log(ratio)).argmax())
        return uneven(
            f"Sampling is uneven: steps run from {steps.min():.4g} to {steps.max():.4g}{unit}, "
            f"and the most unusual one ends at row {row(at + 1)}."
        )
    if (gaps := np.flatnonzero(counts > 1)).size:
        slots = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
        interval = float(steps[counts == 1].mean())
        fault = (
            f"Time has {len(gaps):,} gap(s), where {slots[-1] + 1 - len(time):,} sample(s) are "
            f"missing. The first is before row {row(int(gaps[0]) + 1)}: a step of "
            f"{steps[gaps[0]]:.6g}{unit} in place of {interval:.6g}{unit}."
        )
        # Some commands work across gaps, so the remark on them asks for nothing.
        return Sampling(interval, slots, f"{fault} {remedy}", fault)
    remark = (
        f"Time steps vary from {steps.min():.4g} to {steps.max():.4g}{unit}, as timer jitter or "
        "rounding makes them; the samples are taken as evenly spaced."
    )
    return Sampling(_slope(time), remark=remark if np.ptp(ratio) > 0.01 else None)


def _is_uneven(ratio: Floats, counts: Floats) -> bool:
    if counts.min() < 1 or counts.sum() > 100 * len(counts):
        return True
    off_grid = np.count_nonzero(np.abs(ratio - counts) > _JITTER)
    # Long steps one after another are a slower rate, not a row of gaps.
    slower = np.count_nonzero((counts[1:] > 1) & (counts[:-1] > 1))
    if off_grid > 0.1 * len(ratio) or slower > max(2, 0.75 * np.count_nonzero(counts > 1)):
        return True
    single = ratio[counts == 1]
    parts = np.array_split(single, np.clip(len(single) // 20, 1, 8))
    return bool(np.ptp([part.mean() for part in parts]) > _DRIFT)


def _slope(time: Floats) -> float:
    """The least-squares step, which rounding disturbs less than any one difference."""
    centred = np.arange(len(time)) - (len(time) - 1) / 2
    return float(centred @ (time - time[0]) / (centred @ centred))


def _is_rounded(time: Floats, steps: Floats, usual: float) -> bool:
    """Whether even stamps were written with so few digits that steps vanish or double."""
    odd = np.flatnonzero(np.abs(steps - usual) > _JITTER * usual)
    if len(odd) < 4 or steps.min() < 0:
        return False
    # A dropped row looks just like rounding, so long steps have to be many.
    if 0 < usual < steps[odd].max() and len(odd) < 0.02 * np.ptp(odd):
        return False
    coarsest = time[1:][steps > 0.999 * steps.max()]
    # Spreadsheets save dates to the minute.
    to_minutes = usual == 0 and steps.max() == 60
    digit = 60.0 if to_minutes else 10.0 ** np.floor(np.log10(steps.max() * 1.001))
    if np.abs(coarsest / digit - np.rint(coarsest / digit)).max() > 1e-3:
        return False
    return bool(np.ptp(time - _slope(time) * np.arange(len(time))) <= 1.2 * digit)


def looks_like_time(values: Floats) -> bool:
    """Whether a column without a heading rises as only time or a sample number does."""
    values = values[np.isfinite(values)]
    if len(values) < 3:
        return False
    steps = np.diff(values)
    if len(values) >= 20 and np.mean(steps > 0) >= 0.95:
        return True
    # Whole numbers that repeat number cases, not samples.
    if (steps <= 0).any() and not (values % 1).any():
        return False
    sampling = analyse(values, int)
    return sampling.interval_s is not None and (len(values) >= 8 or sampling.fault is None)


def rising_share(values: Floats) -> float:
    """The share of steps that do not fall; 0 for a column that never rises."""
    steps = np.diff(values[np.isfinite(values)])
    return float(np.mean(steps >= 0)) if (steps > 0).any() else 0.0


def counts_up(values: Floats) -> bool:
    """Whether these are whole numbers that nearly always go up by one."""
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    whole = len(steps) and not (values % 1).any()
    return bool(whole and np.mean(steps == 1) > 0.5 and np.mean(steps > 0) > 0.9)
