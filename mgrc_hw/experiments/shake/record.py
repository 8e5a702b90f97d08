"""One steady tone: ramp up, settle, record, ramp down, and name what the beam did."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mgrc_hw.acquisition import acquire, acquire_live
from mgrc_hw.analysis.chaos.verdict import Verdict, judge_record
from mgrc_hw.device import Chunk, Floats
from mgrc_hw.experiments.shake.tones import RAMP_CYCLES, Oscillator, Shaker, Tone
from mgrc_hw.progress import relayed
from mgrc_hw.storage.recording import Recording
from mgrc_hw.storage.session import SESSION

REGIMES = (
    "in-well", "cross-well", "periodic", "subharmonic", "chaotic", "quasiperiodic", "noise",
    "undecided",
)  # fmt: skip
"""Only a position sensor tells in-well from cross-well; with the others both are periodic."""
RECORD_CYCLES = 200
WATCH_CYCLES, WATCH_EVERY_S = 60, 1.0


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


def respond(recording: Recording, start: int, stop: int, tone: Tone) -> Response:
    """What the beam did in these slots."""
    samples, slot_s = recording.states[start:stop, 0], recording.settings.drive.slot_s
    verdict = judge_record(samples, slot_s)
    regime, period = verdict.verdict, None
    if regime == "periodic":
        period = max(1, round(verdict.evidence["period_s"] * tone.frequency_hz))
        steady = samples[verdict.steady_from_sample :]
        if period > 1:
            regime = "subharmonic"
        elif recording.header.info.reading.name == "position":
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


@dataclass(frozen=True)
class Reading:
    """One verdict on the sliding window."""

    time_s: float
    tone: Tone
    verdict: str

    def __str__(self) -> str:
        return f"{self.time_s:7.1f} s  {self.tone}: {self.verdict}"


Watcher = Callable[[Reading], object]


@dataclass(frozen=True, eq=False)
class Shake:
    recording: Recording
    response: Response
    readings: list[Reading]
    """Empty, unless the run was watched or steered."""
    held: bool = False

    @property
    def chaotic_share(self) -> float:
        """Each verdict stands for the time since the one before, or since the start."""
        spans = np.diff([reading.time_s for reading in self.readings], prepend=0)
        chaotic = [reading.verdict == "chaotic" for reading in self.readings]
        return float(spans @ chaotic / spans.sum()) if len(spans) else np.nan

    def summary(self) -> dict[str, object]:
        summary = self.response.summary()
        if self.readings:
            timeline = [
                {"time_s": r.time_s, **asdict(r.tone), "verdict": r.verdict} for r in self.readings
            ]
            summary |= {"chaotic_share": self.chaotic_share, "timeline": timeline}
        return summary | {"clipped": self.recording.clipped}


def record_tone(
    shaker: Shaker,
    tone: Tone,
    folder: Path | None,
    duration_s: float | None,
    settle_cycles: int,
    watcher: Watcher | None = None,
) -> Shake:
    shaker.require(tone)
    cycle_s = 1 / tone.frequency_hz
    duration_s = RECORD_CYCLES * cycle_s if duration_s is None else duration_s
    shaker.require_record(duration_s, tone.frequency_hz)
    shaker.require_duration(duration_s + (settle_cycles + 2 * RAMP_CYCLES) * cycle_s)
    oscillator = Oscillator(tone.frequency_hz, shaker.slot_s)
    ramp, settling = oscillator.glide(tone), oscillator.steady(settle_cycles * cycle_s)
    start, steady, stop = oscillator.slots, oscillator.steady(duration_s), oscillator.slots
    drive = np.concatenate([ramp, settling, steady, oscillator.fade()])
    notes = {**asdict(tone), "record_from": start, "record_to": stop}
    session, readings = folder and folder / SESSION, list[Reading]()
    if watcher is None:
        recording = acquire(shaker.device, drive, [1.0], session=session, notes=notes)
    else:
        window = SlidingWindow(shaker, WATCH_CYCLES * cycle_s)
        due_s = (RAMP_CYCLES + WATCH_CYCLES) * cycle_s

        def look(chunk: Chunk) -> None:
            nonlocal due_s
            window.add(chunk.states)
            if (now_s := window.slots * shaker.slot_s) >= due_s and window.slots <= stop:
                due_s = now_s + WATCH_EVERY_S / 2
                verdict = judge_record(window.since(0), shaker.slot_s).verdict
                readings.append(Reading(now_s, tone, verdict))
                relayed(watcher)(readings[-1])

        blocks = np.array_split(drive, max(1, round(len(drive) * shaker.slot_s / WATCH_EVERY_S)))
        recording = acquire_live(shaker.device, blocks, session, look, notes)
    return Shake(recording, respond(recording, start, stop, tone), readings)
