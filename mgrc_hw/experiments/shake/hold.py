"""Finding chaotic motion, and keeping it while the rig drifts."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mgrc_hw.acquisition import acquire_live
from mgrc_hw.analysis.chaos.verdict import judge_record
from mgrc_hw.device import Chunk, Floats
from mgrc_hw.errors import BadInput, InstrumentFault, option
from mgrc_hw.experiments.shake.record import Reading, Shake, SlidingWindow, Watcher, respond
from mgrc_hw.experiments.shake.tones import RAMP_CYCLES, Oscillator, Shaker, Tone
from mgrc_hw.progress import progress, relayed
from mgrc_hw.storage.session import SESSION

DURATION_S = 300.0
BLOCK_S = 0.25
MOST_AHEAD_S = 10.0
WINDOW_CYCLES, LOOK_EVERY_CYCLES = 32, 8
FIRST_STEP, STEP_GROWTH = 0.05, 1.5
"""Steps are in the logarithms of frequency and amplitude, and grow while they find nothing."""
SHAPE = np.array([1.0, 2.0])
"""Chaotic regions are about twice as wide in amplitude as in frequency."""
REACH, MEMORY_S, CANDIDATES = 0.05, 120.0, 64
PROVEN_LOOKS = 6
MOST_BLIND_LOOKS = 8
"""A search that cannot see the beam would wander up to the limits, and go on to the end."""


class Search:
    """Remembers where the motion was chaotic lately, and proposes where it most likely is now."""

    def __init__(self, shaker: Shaker, seed: int) -> None:
        self._shaker = shaker
        self._rng = np.random.default_rng(seed)
        self._seen = np.empty((0, 4))
        self._step, self._streak = FIRST_STEP, 0

    def learn(self, reading: Reading) -> None:
        chaotic = reading.verdict == "chaotic"
        self._streak = self._streak + 1 if chaotic else 0
        if self._streak == PROVEN_LOOKS:
            self._step = FIRST_STEP
        recent = self._seen[self._seen[:, 2] > reading.time_s - 5 * MEMORY_S]
        self._seen = np.vstack([recent, [*_place(reading.tone), reading.time_s, chaotic]])

    def propose(self) -> Tone:
        places, times, chaotic = self._seen[:, :2], self._seen[:, 2], self._seen[:, 3] > 0
        # One failure outweighs many looks that found chaos, since only failures end a stay.
        weights = np.exp((times - times[-1]) / MEMORY_S) * np.where(chaotic, 1, 4 * PROVEN_LOOKS)
        # Until chaos is found, stay about the first frequency, and work upwards in amplitude.
        home = np.array([places[0, 0], places[:, 1].max()])
        if chaotic.any():
            fresh = np.exp((times[chaotic] - times[-1]) / (MEMORY_S / 8))
            home = np.average(places[chaotic], axis=0, weights=fresh)
        steps = self._rng.normal(0, self._step, (CANDIDATES, 2))
        tones = [self._allowed(*np.exp(place * SHAPE)) for place in home + steps]
        self._step = min(self._step * STEP_GROWTH, 0.5)
        apart = np.array([_place(tone) for tone in tones])[:, None] - places
        distance = (apart**2).sum(axis=2)
        near = weights * np.exp(-distance / (2 * REACH**2))
        # Where nothing is known, the chance falls off with the distance from known chaos.
        prior = 0.5 * np.exp(-np.hypot(*(apart[:, -1] + places[-1] - home).T) / (4 * REACH))
        chance = (near @ chaotic + PROVEN_LOOKS * prior) / (near.sum(axis=1) + PROVEN_LOOKS)
        return tones[int(np.argmax(chance))]

    def _allowed(self, hertz: float, volts: float) -> Tone:
        hertz = float(np.clip(hertz, *self._shaker.band_hz))
        # A glide passes through every frequency between its ends, so the top of the band counts.
        highest = self._shaker.highest_v(self._shaker.band_hz[1], spare=True)
        return Tone(hertz, float(np.clip(volts, highest / 20, highest)))


def hold_chaos(
    shaker: Shaker,
    start: Tone,
    folder: Path | None,
    duration_s: float | None = None,
    seed: int = 0,
    watcher: Watcher | None = None,
) -> Shake:
    """Stay at a tone for as long as the motion is chaotic, and glide to another when it is not."""
    duration_s = DURATION_S if duration_s is None else duration_s
    shaker.require(start)
    first_look_cycles = RAMP_CYCLES + WINDOW_CYCLES + 2 * BLOCK_S * start.frequency_hz
    shaker.require_record(duration_s, start.frequency_hz, first_look_cycles)
    shaker.require_duration(duration_s + 2 * RAMP_CYCLES / shaker.band_hz[0])
    if not start.amplitude_v:
        raise BadInput(f"The search starts from {option('amplitude')}, which must be above 0.")
    steering = _Steering(shaker, start, Search(shaker, seed), watcher)
    total = round(duration_s / shaker.slot_s)
    with progress("Holding chaos", total) as advance:

        def look(chunk: Chunk) -> None:
            steering.look(chunk)
            advance(len(chunk.states))

        session, notes = folder and folder / SESSION, {"hold": "chaos", "seed": seed}
        recording = acquire_live(shaker.device, steering.blocks(total), session, look, notes)
    if steering.blind:
        raise InstrumentFault(
            f"The last {MOST_BLIND_LOOKS} verdicts were noise or undecided, so the drive was "
            "ramped down. Check the amplifier, the sensor and its input range with one tone, or "
            f"start from a larger {option('amplitude')}."
        )
    tone, first, last = max(steering.stays, key=lambda stay: stay[2] - stay[1])
    return Shake(recording, respond(recording, first, last, tone), steering.readings, held=True)


class _Steering:
    """The bench takes blocks ahead of its readings, so a verdict waits for the tone to arrive."""

    def __init__(
        self, shaker: Shaker, start: Tone, search: Search, watcher: Watcher | None
    ) -> None:
        self.readings: list[Reading] = []
        self.stays: list[tuple[Tone, int, int]] = []
        """Each tone, with the first slot and the end of its steady stretch."""
        self._shaker, self._search, self._watcher = shaker, search, watcher
        self._window = SlidingWindow(shaker, WINDOW_CYCLES / shaker.band_hz[0])
        self._wanted: Tone | None = start
        self._oscillator = Oscillator(start.frequency_hz, shaker.slot_s)
        self._due = 0

    @property
    def blind(self) -> bool:
        unseen = [r.verdict in ("noise", "undecided") for r in self.readings[-MOST_BLIND_LOOKS:]]
        return sum(unseen) == MOST_BLIND_LOOKS

    def blocks(self, total: int) -> Iterator[Floats]:
        oscillator = self._oscillator
        while oscillator.slots < total and not self.blind:
            if (oscillator.slots - self._window.slots) * self._shaker.slot_s > MOST_AHEAD_S:
                raise BadInput(
                    f"{self._shaker.device.bench} takes over {MOST_AHEAD_S:g} s of drive before it "
                    "answers, so it cannot be steered. Use a DAQ card with a shorter buffer."
                )
            if self._wanted:
                tone, self._wanted = self._wanted, None
                block = oscillator.glide(tone)
                self.stays.append((tone, oscillator.slots, oscillator.slots))
                self._due = oscillator.slots + self._slots(WINDOW_CYCLES)
            else:
                block = oscillator.steady(BLOCK_S)
                self.stays[-1] = (*self.stays[-1][:2], oscillator.slots)
            yield block
        yield oscillator.fade()

    def look(self, chunk: Chunk) -> None:
        window, (tone, _, end), slot_s = self._window, self.stays[-1], self._shaker.slot_s
        window.add(chunk.states)
        if self._wanted or not self._due <= window.slots <= end:
            return
        self._due = window.slots + self._slots(LOOK_EVERY_CYCLES)
        verdict = judge_record(window.since(window.slots - self._slots(WINDOW_CYCLES)), slot_s)
        reading = Reading(window.slots * slot_s, tone, verdict.verdict)
        self.readings.append(reading)
        self._search.learn(reading)
        if reading.verdict != "chaotic":
            self._wanted = self._search.propose()
        if self._watcher:
            relayed(self._watcher)(reading)

    def _slots(self, cycles: float) -> int:
        return round(cycles / self._oscillator.tone.frequency_hz / self._shaker.slot_s)


def _place(tone: Tone) -> Floats:
    return np.log([tone.frequency_hz, tone.amplitude_v]) / SHAPE
