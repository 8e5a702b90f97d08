"""From a vibration record to a verdict with its evidence."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from mgrc_hw.analysis.chaos import screening
from mgrc_hw.analysis.chaos.classical import EXACT_MISMATCH, Finding, judge_classically
from mgrc_hw.analysis.chaos.conditioning import WINDOW_CYCLES, Trace, condition, windows
from mgrc_hw.analysis.chaos.determinism import (
    Determinism,
    is_bent_noise,
    is_hump,
    nonlinear_determinism,
    variational_determinism,
)
from mgrc_hw.analysis.chaos.forecast import LONG_CYCLES, forecast
from mgrc_hw.analysis.chaos.lines import without_harmonics
from mgrc_hw.analysis.chaos.recurrence import Recurrence, best_recurrence
from mgrc_hw.analysis.chaos.screening import FEWEST_CYCLES
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

WindowJudge = Callable[[Trace, Recurrence], Finding]

NEARLY_PERIODIC = 0.06
"""A record repeats in the main if less than this share of its power fails to."""
_REGULAR = ("periodic", "quasiperiodic")
_SETTLED_WINDOWS = 3
# Chaos has calm spells, so this share of irregular windows is enough.
_IRREGULAR_SHARE = 0.4
# A regular record may be chaos in narrow bands, if it is long enough to show it.
_BANDED_CYCLES = 30
_PROBES, _NOISE_UNREPEATED = 8, 0.3
_CHAOS = "its past fixes its near future, and a forecast's error then grows quickly."
_NOISE = "The record does not repeat, and filtered noise explains it as well as any law."


@dataclass(frozen=True)
class Verdict:
    verdict: str
    """chaotic, periodic, quasiperiodic, noise or undecided. After a transient, the end state."""
    reason: str
    transient: bool = False
    steady_from_sample: int = 0
    """Where the stretch that the verdict describes begins."""
    evidence: dict[str, float] = field(default_factory=dict)
    """The figures behind the verdict; docs/reference/methods.md defines each."""
    windows: tuple[tuple[int, int, str], ...] = ()
    """First sample, end sample and finding of each window."""


def judge_record(
    record: ArrayLike,
    sample_interval_s: float | None = None,
    judge_window: WindowJudge = judge_classically,
) -> Verdict:
    """Classify one channel of vibration, with no knowledge of the drive.

    The sample interval only serves to remove mains hum and to give times in seconds.

    >>> judge_record(np.sin(0.2 * np.arange(2000))).verdict
    'periodic'
    """
    samples = np.asarray(record, dtype=np.float64)
    if samples.ndim != 1:
        raise BadInput(f"A record is one channel, but this has shape {samples.shape}. Pick one.")
    if reason := screening.unusable(samples):
        return Verdict("undecided", reason)
    verdict = _judge_samples(samples, sample_interval_s, judge_window)
    if verdict.verdict != "periodic" and (reason := screening.clipping(samples)):
        return Verdict("undecided", reason)
    has_a_law = verdict.verdict not in _REGULAR and "exponent" in verdict.evidence
    if has_a_law and screening.only_flickers(samples):
        reason = "The reading only flickers between codes. Check the sensor, or narrow the range."
        return Verdict("noise", reason)
    return verdict


def _judge_samples(
    samples: Floats, sample_interval_s: float | None, judge_window: WindowJudge
) -> Verdict:
    trace = condition(samples, sample_interval_s)
    if trace.cycles < FEWEST_CYCLES:
        return Verdict(
            "undecided",
            f"The record is too short: it holds about {trace.cycles:.0f} cycles of its main "
            "motion, or only drift. Record 20 cycles or more.",
        )
    spans = windows(trace)
    if noise := _plain_noise(trace, spans):
        return replace(noise, windows=((0, len(samples), "irregular"),))
    recurrences = [best_recurrence(trace.part(span)) for span in spans]
    findings = [judge_window(trace.part(s), r) for s, r in zip(spans, recurrences, strict=True)]
    first = _first_steady_window([finding.kind in _REGULAR for finding in findings])
    steady = trace.part(slice(spans[first].start, None))
    verdict = _judge_steady(steady, findings[first:], recurrences[first:], sample_interval_s)
    if first and verdict.verdict == "noise" and steady.values.std() < 0.5:
        return _unsteady("dies away")
    timeline = tuple(
        (round(span.start * trace.stride), round(span.stop * trace.stride), finding.kind)
        for span, finding in zip(spans, findings, strict=True)
    )
    verdict = replace(verdict, windows=timeline)
    return _after_transient(verdict, timeline[first][0], sample_interval_s) if first else verdict


def _first_steady_window(regular: Sequence[bool]) -> int:
    """Where the last regime begins: 0, unless the record changes regime and stays changed.

    Chaos has calm spells, so a regular start or end counts only if it far outlasts the others.
    """
    runs = [(calm, len(list(run))) for calm, run in groupby(regular)]
    spells = [length for calm, length in runs if calm]

    def stands_out(length: int, others: Sequence[int]) -> bool:
        return length >= _SETTLED_WINDOWS and length > 2 * max(others, default=0)

    if regular[-1] and stands_out(spells[-1], spells[:-1]):
        return len(regular) - spells[-1]
    if regular[0] and stands_out(spells[0], spells[1:]):
        rest = regular[spells[0] :]
        if rest.count(False) >= max(_SETTLED_WINDOWS, len(rest) / 2):
            return spells[0] + 2  # the first window clear of the one that holds the change
    return 0


def _judge_steady(
    trace: Trace,
    findings: Sequence[Finding],
    recurrences: Sequence[Recurrence],
    sample_interval_s: float | None,
) -> Verdict:
    if change := screening.unsteady(trace):
        return _unsteady(change)
    kinds = Counter(finding.kind for finding in findings)
    irregular = (kinds["chaotic"] + kinds["irregular"]) / len(findings)
    mismatch = float(np.median([recurrence.mismatch for recurrence in recurrences]))
    evidence = {"cycles": trace.cycles, "irregular_windows": irregular, "mismatch": mismatch}
    for name in findings[0].evidence:
        evidence[name] = float(np.mean([finding.evidence[name] for finding in findings]))

    may_be_banded = trace.cycles > _BANDED_CYCLES and mismatch > EXACT_MISMATCH / 2
    if irregular >= _IRREGULAR_SHARE and (long := _long_period(trace)):
        recurrences, mismatch = [long], long.mismatch
        evidence["mismatch"] = mismatch
    elif irregular >= _IRREGULAR_SHARE and (
        verdict := _judge_irregular(trace, kinds, recurrences, evidence)
    ):
        return verdict
    elif may_be_banded and (law := forecast(trace)).compelling:
        reason = f"It nearly repeats, in narrow bands, but {_CHAOS}"
        return Verdict("chaotic", reason, evidence=evidence | asdict(law))

    # Noise now and then favours a multiple of the period, and never a fraction of it.
    period = float(np.quantile([r.period for r in recurrences], 0.25, method="lower"))
    if kinds["quasiperiodic"] > kinds["periodic"] or screening.is_two_tones(trace, period):
        reason = "The spectrum is a few sharp lines in no simple ratio."
        return Verdict("quasiperiodic", reason, evidence=evidence)
    period *= trace.stride
    evidence["period_samples"] = period
    if sample_interval_s is not None:
        evidence["period_s"] = period * sample_interval_s
    every = _duration(period, sample_interval_s)
    reason = f"It repeats every {every}, to within {max(mismatch, 1e-4):.2%} of its power."
    return Verdict("periodic", reason, evidence=evidence)


def _judge_irregular(
    trace: Trace, kinds: Counter[str], recurrences: Sequence[Recurrence], evidence: dict[str, float]
) -> Verdict | None:
    """Chaos, noise or a lookalike; None for a regular motion with a little noise on it."""
    # The harmonics of a periodic wave follow a law too, so one that dominates is removed.
    nearly_periodic = np.median([r.unrepeated for r in recurrences]) < NEARLY_PERIODIC
    values = _beside_drive(trace) if nearly_periodic else trace.values
    determinism = nonlinear_determinism(values)
    evidence = evidence | _figures(determinism)
    share = f"{evidence['mismatch']:.1%} of the power never repeats"
    if (phase := screening.phase_modulation(trace)) is not None:
        kind, how = (
            ("quasiperiodic", "swings")
            if screening.is_one_tone(phase)
            else ("undecided", "wanders")
        )
        reason = f"It is a tone of steady size whose frequency {how}."
        return Verdict(kind, reason, evidence=evidence)
    law = forecast(trace)
    if not (determinism.found or law.compelling or kinds["chaotic"] > kinds["irregular"]):
        if not nearly_periodic:
            return Verdict("noise", _NOISE, evidence=evidence)
        if not (is_hump(values) and _hints_at_a_law(determinism, recurrences, len(values))):
            return None
    evidence |= asdict(law)
    doubt = law.doubt(trace.cycles, determinism)
    slight = doubt and max(law.forecast_gain, law.first_gain) < 1.1 and law.irreversibility < 1.02
    if not (law.compelling or law.driven or nearly_periodic) and (slight or is_bent_noise(values)):
        return Verdict("noise", f"{_NOISE} A sensor's curve may have bent it.", evidence=evidence)
    if screening.has_lone_jump(trace):
        reason = "A transient: the record has a single step or spike. Give a stretch without it."
        return Verdict("undecided", reason, transient=True)
    if doubt:
        reason = f"{share}, with signs of a nonlinear law. That does not show chaos: {doubt}."
        return Verdict("undecided", reason, evidence=evidence)
    reason = f"{share}, yet {_CHAOS}"
    if trace.cycles < LONG_CYCLES and not law.compelling:
        reason += " So short a record can mislead: record over 100 cycles to be sure."
    return Verdict("chaotic", reason, evidence=evidence)


def _hints_at_a_law(whole: Determinism, recurrences: Sequence[Recurrence], length: int) -> bool:
    """Both tests together, at a level that noise reaches in under a tenth of short records."""
    gaps = [variational_determinism(r.orbit, r.difference) for r in recurrences[-_PROBES:]]
    pooled = whole.significance + np.mean([gap.significance for gap in gaps])
    return bool(pooled > 1.3 + length / 500)


def _unsteady(change: str) -> Verdict:
    reason = f"A transient: the vibration {change}. Record again once it is steady."
    return Verdict("undecided", reason, transient=True)


def _plain_noise(trace: Trace, spans: Sequence[slice]) -> Verdict | None:
    """Wideband noise has very many windows. A few of them, and the record's own test, show it."""
    if len(spans) < 2 * _PROBES:
        return None
    probes = (trace.part(spans[n]) for n in np.linspace(0, len(spans) - 1, _PROBES).astype(int))
    if any(best_recurrence(probe).unrepeated < _NOISE_UNREPEATED for probe in probes):
        return None
    determinism = nonlinear_determinism(trace.values)
    if determinism.found or screening.unsteady(trace):
        return None
    return Verdict("noise", _NOISE, evidence={"cycles": trace.cycles, **_figures(determinism)})


def _figures(determinism: Determinism) -> dict[str, float]:
    return {"nonlinear_gain": determinism.gain, "significance": determinism.significance}


def _beside_drive(trace: Trace) -> Floats:
    pieces = np.array_split(trace.values, max(1, round(trace.cycles / WINDOW_CYCLES)))
    return np.concatenate([without_harmonics(piece) for piece in pieces])


def _long_period(trace: Trace) -> Recurrence | None:
    """An exact period too long for one window to show twice, if the trace has one."""
    if len(windows(trace)) == 1:
        return None
    found = best_recurrence(trace.part(slice(-round(4 * WINDOW_CYCLES * trace.cycle), None)))
    return found if found.mismatch < EXACT_MISMATCH / 5 and found.unrepeated < 0.05 else None


def _after_transient(verdict: Verdict, start: int, sample_interval_s: float | None) -> Verdict:
    reason = f"A transient fills about the first {_duration(start, sample_interval_s)}. "
    reason += verdict.reason
    return replace(verdict, reason=reason, transient=True, steady_from_sample=start)


def _duration(samples: float, sample_interval_s: float | None) -> str:
    if sample_interval_s is None:
        return f"{samples:,.1f} samples".replace(".0 ", " ")
    return f"{samples * sample_interval_s:.3g} s"
