"""The default judge of one window: recurrence, spectral lines and tests of determinism."""

from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from mgrc_hw.analysis.chaos.conditioning import Trace
from mgrc_hw.analysis.chaos.determinism import variational_determinism
from mgrc_hw.analysis.chaos.lines import Lines, peel_lines, without_harmonics
from mgrc_hw.analysis.chaos.recurrence import Recurrence, coloured_power
from mgrc_hw.device import Floats

# Shares of a window's power.
EXACT_MISMATCH = 5e-4
_FAINTEST_IRREGULARITY = 8e-4
_JITTER_MISMATCH = 5e-3
_GROSS_MISMATCH = 0.06
MOSTLY_UNREPEATED = 0.5
_STRONG_LINE = 0.02
# A single window must be this significant (-log10 p) to count as chaotic by itself.
_CONVINCING = 3.0
_LINE_TOLERANCE_BINS = 0.025


@dataclass(frozen=True)
class Finding:
    """What one window shows."""

    kind: str
    """periodic, quasiperiodic, chaotic, or irregular: chaos or noise, as the record will tell."""
    evidence: dict[str, float] = field(default_factory=dict)


def judge_classically(window: Trace, recurrence: Recurrence) -> Finding:
    if recurrence.unrepeated > MOSTLY_UNREPEATED:
        return Finding("irregular")
    gross = recurrence.unrepeated - 1.5 * recurrence.floor > _GROSS_MISMATCH
    if recurrence.mismatch < EXACT_MISMATCH and not gross:
        return Finding("periodic")
    lines = _line_spectrum(window, recurrence)
    if lines is not None:
        return Finding("periodic" if _commensurate(lines) else "quasiperiodic")
    significance = variational_determinism(recurrence.orbit, recurrence.difference).significance
    if gross:
        return Finding("chaotic" if significance > _CONVINCING else "irregular")
    return Finding(_nearly_periodic(window, recurrence, significance))


def _nearly_periodic(window: Trace, recurrence: Recurrence, significance: float) -> str:
    """Tell banded chaos, and chaos under a strong drive tone, from a periodic orbit with jitter."""
    early, late = np.array_split(recurrence.difference, 2)
    if early.std() > 3 * late.std():  # the last of a transient
        return "periodic"
    required = _CONVINCING
    if recurrence.mismatch < _JITTER_MISMATCH:
        # A rig's own noise shakes a stable orbit this much, and partly by the same law. Chaos is
        # all law, so the further it stands above the sensor's noise, the more it has to show.
        required *= np.clip(recurrence.mismatch / recurrence.floor, 1, 8)
    if significance > required:
        return "chaotic"
    return "irregular" if irregular_beside_drive(window, recurrence) else "periodic"


def irregular_beside_drive(window: Trace, recurrence: Recurrence) -> bool:
    """Whether what the strongest tone and its harmonics leave is mostly irregular."""
    if recurrence.mismatch < _FAINTEST_IRREGULARITY:
        return False
    left = without_harmonics(window.values).var()
    return bool(recurrence.mismatch * window.values.var() > 0.2 * left)


def _line_spectrum(window: Trace, recurrence: Recurrence) -> Lines | None:
    """The few lines that leave only white noise, if there are such. Many would fit anything."""
    most = int(np.clip(window.cycles / 3, 2, 10))
    total = window.values.var()
    for lines in islice(peel_lines(window.values), most):
        white = coloured_power(lines.remainder) < min(0.1 * recurrence.mismatch, 0.003) * total
        if white and lines.remainder.var() < min(1.5 * recurrence.floor + 0.003, 0.1) * total:
            return lines
    return None


def _commensurate(lines: Lines) -> bool:
    """Whether the strong lines are all harmonics of one frequency, or aliases of its first few."""
    bins, shares = len(lines.remainder), lines.powers / lines.powers.sum()
    # A line hard by a stronger one is only that one's wander.
    beside = np.abs(lines.frequencies[:, None] - lines.frequencies) * bins < 1.2
    strong = (shares > _STRONG_LINE) & (shares == (beside * shares).max(axis=1))
    strongest = lines.frequencies[shares.argmax()]
    for order in range(1, 10):
        highest = max(5 if order <= 3 else 1, 0.5 / strongest)
        comb: Floats = np.arange(1, highest * order + 1) * strongest / order
        comb = np.abs(comb - np.round(comb))
        misses = np.abs(lines.frequencies[strong, None] - comb).min(axis=1) * bins
        if shares[strong] @ misses**2 < _LINE_TOLERANCE_BINS**2:
            return True
    return False
