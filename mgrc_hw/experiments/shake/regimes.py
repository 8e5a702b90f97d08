"""What the beam does at one steady tone."""

from dataclasses import asdict, dataclass

import numpy as np

from mgrc_hw.analysis.chaos.verdict import Verdict, judge_record
from mgrc_hw.device import Floats
from mgrc_hw.experiments.shake.tones import Shaker, Tone

REGIMES = (
    "in-well", "cross-well", "periodic", "subharmonic", "chaotic", "quasiperiodic", "noise",
    "undecided",
)  # fmt: skip
"""Only a position sensor tells in-well from cross-well; with the others both are periodic."""


@dataclass(frozen=True, eq=False)
class Response:
    tone: Tone
    samples: Floats
    slot_s: float
    verdict: Verdict
    regime: str
    period: int | None
    """In cycles of the drive."""

    def summary(self) -> dict[str, object]:
        return {
            **asdict(self.tone),
            "regime": self.regime,
            "verdict": self.verdict.verdict,
            "period": self.period,
            "transient": self.verdict.transient,
            "rms_v": float(np.std(self.samples)),
            "reason": self.verdict.reason,
        }


def respond(samples: Floats, tone: Tone, slot_s: float, sensor: str) -> Response:
    verdict = judge_record(samples, slot_s)
    regime, period = verdict.verdict, None
    if regime == "periodic":
        period = max(1, round(verdict.evidence["period_s"] * tone.frequency_hz))
        steady = samples[verdict.steady_from_sample :]
        if period > 1:
            regime = "subharmonic"
        elif sensor == "position":
            regime = "cross-well" if steady.min() < 0 < steady.max() else "in-well"
    return Response(tone, samples, slot_s, verdict, regime, period)


class SlidingWindow:
    """The latest readings of a stream."""

    def __init__(self, shaker: Shaker, longest_s: float) -> None:
        self.slots = 0
        self._slot_s, self._longest = shaker.slot_s, round(longest_s / shaker.slot_s)
        self._latest = np.empty(0)
        # Loading the detector's kernels in mid-stream would starve a real bench.
        judge_record(np.random.default_rng(0).normal(size=2000).cumsum() % 1, self._slot_s)

    def add(self, readings: Floats) -> None:
        self.slots += len(readings)
        self._latest = np.concatenate([self._latest, readings.ravel()])[-self._longest :]

    def since(self, slot: int) -> Floats:
        return self._latest[max(0, len(self._latest) - (self.slots - slot)) :]
