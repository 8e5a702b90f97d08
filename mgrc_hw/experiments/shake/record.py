"""One steady tone: ramp up, settle, record, ramp down."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mgrc_hw.acquisition import acquire, acquire_live
from mgrc_hw.analysis.chaos.verdict import judge_record
from mgrc_hw.device import Chunk
from mgrc_hw.experiments.shake.regimes import Response, SlidingWindow, respond
from mgrc_hw.experiments.shake.tones import RAMP_CYCLES, Oscillator, Shaker, Tone
from mgrc_hw.progress import relayed
from mgrc_hw.storage.recording import Recording
from mgrc_hw.storage.session import SESSION

RECORD_CYCLES = 200
WATCH_CYCLES, WATCH_EVERY_S = 60, 1.0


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
    readings: list[Reading] = []
    if watcher is None:
        recording = acquire(
            shaker.device, drive, [1.0], session=folder and folder / SESSION, notes=notes
        )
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
        recording = acquire_live(shaker.device, blocks, folder and folder / SESSION, look, notes)
    sensor = shaker.device.info.reading.name
    response = respond(recording.states[start:stop, 0], tone, shaker.slot_s, sensor)
    return Shake(recording, response, readings)
