"""Frequency against amplitude, swept both ways.

The beam is multistable, so what it does at a tone depends on how it got there. Each row of the map
is therefore one unbroken stream, which is also the unit that a killed map resumes from.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.acquisition import record
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.shake.record import RECORD_CYCLES, REGIMES, Response, respond
from mgrc_hw.experiments.shake.tones import MAX_POINTS, RAMP_CYCLES, Oscillator, Shaker, Tone
from mgrc_hw.progress import listening, progress
from mgrc_hw.storage.journal import Journal
from mgrc_hw.storage.recording import Recording
from mgrc_hw.storage.session import open_session

DIRECTIONS = ("up", "down")
FREQUENCIES, AMPLITUDES = 21, 8


@dataclass(frozen=True)
class Grid:
    frequencies_hz: Sequence[float]
    amplitudes_v: Sequence[float]
    settle_cycles: int
    duration_s: float | None
    """Of each point's record; by default `RECORD_CYCLES` of its own tone."""

    def record_s(self, frequency_hz: float) -> float:
        return RECORD_CYCLES / frequency_hz if self.duration_s is None else self.duration_s


@dataclass(frozen=True, eq=False)
class RegimeMap:
    grid: Grid
    points: list[dict[str, Any]]
    folder: Path | None
    in_memory: dict[str, Recording]
    """The rows, if there is no folder."""

    @property
    def shares(self) -> dict[str, float]:
        found = [point["regime"] for point in self.points]
        return {regime: found.count(regime) / len(found) for regime in REGIMES if regime in found}

    @property
    def hysteresis(self) -> float:
        """The share of tones whose regime depends on the direction of the sweep."""
        regimes = {(p["frequency_hz"], p["amplitude_v"], p["regime"]) for p in self.points}
        return 2 * len(regimes) / len(self.points) - 1

    def examples(self) -> list[Response]:
        """The middle point of each regime."""
        examples = []
        for regime in self.shares:
            members = [point for point in self.points if point["regime"] == regime]
            point = members[len(members) // 2]
            name, tone = point["session"], Tone(point["frequency_hz"], point["amplitude_v"])
            recording = self.in_memory.get(name) or open_session(Path(self.folder or "", name))
            examples.append(respond(recording, point["record_from"], point["record_to"], tone))
        return examples

    def summary(self) -> dict[str, object]:
        return {"shares": self.shares, "hysteresis": self.hysteresis, "points": self.points}


def plan_grid(
    shaker: Shaker,
    frequencies_hz: Sequence[float] | None,
    amplitudes_v: Sequence[float] | None,
    settle_cycles: int,
    duration_s: float | None,
) -> Grid:
    """An axis that is not given spans what the bench allows. All is checked before any drive."""
    hertz = sorted({*(frequencies_hz or np.linspace(*shaker.band_hz, FREQUENCIES).tolist())})
    shaker.require(Tone(hertz[0], 0))
    highest_v = shaker.highest_v(hertz[-1], spare=True)
    volts = sorted({*(amplitudes_v or np.linspace(0, highest_v, AMPLITUDES + 1)[1:].tolist())})
    if len(hertz) * len(volts) > MAX_POINTS:
        raise BadInput(f"A map has at most {MAX_POINTS:,} tones, not {len(hertz) * len(volts):,}.")
    for extreme_v in (volts[0], volts[-1]):
        shaker.require(Tone(hertz[-1], extreme_v))
    grid = Grid(hertz, volts, settle_cycles, duration_s)
    shaker.require_record(grid.record_s(hertz[0]), hertz[0])
    row_s = sum((RAMP_CYCLES + settle_cycles) / f + grid.record_s(f) for f in hertz)
    shaker.require_duration(row_s + RAMP_CYCLES / hertz[0])
    return grid


def plan(shaker: Shaker, grid: Grid) -> dict[str, object]:
    """What a journal keeps, to tell that a resumed map is the same one."""
    identity, sensor = shaker.device.info.identity, shaker.device.info.reading.name
    return asdict(grid) | {"device": identity, "slot_s": shaker.slot_s, "sensor": sensor}


def map_regimes(shaker: Shaker, grid: Grid, journal: Journal) -> RegimeMap:
    """Make the map, or what the journal lacks of it."""
    in_memory: dict[str, Recording] = {}
    rows = [(volts, direction) for volts in grid.amplitudes_v for direction in DIRECTIONS]
    left = [(number, row) for number, row in enumerate(rows) if journal.get(row) is None]
    with progress("Mapping", len(left)) as advance:
        for number, (volts, direction) in left:
            session = journal.fresh(name := f"row-{number // 2}-{direction}.db")
            with listening(None):
                recording, points = _sweep(shaker, grid, volts, direction, session)
            journal.add((volts, direction), [point | {"session": name} for point in points])
            in_memory |= {} if session else {name: recording}
            advance(1)
    points = [point for row in rows for point in journal.get(row)]
    return RegimeMap(grid, points, journal.folder, in_memory)


def _sweep(
    shaker: Shaker, grid: Grid, volts: float, direction: str, session: Path | None
) -> tuple[Recording, list[dict[str, object]]]:
    tones = [Tone(f, volts) for f in sorted(grid.frequencies_hz, reverse=direction == "down")]
    oscillator, pieces, spans = Oscillator(tones[0].frequency_hz, shaker.slot_s), [], []
    for tone in tones:
        pieces.append(oscillator.glide(tone))
        pieces.append(oscillator.steady(grid.settle_cycles / tone.frequency_hz))
        start = oscillator.slots
        pieces.append(oscillator.steady(grid.record_s(tone.frequency_hz)))
        spans.append((start, oscillator.slots))
    drive = np.concatenate([*pieces, oscillator.fade()])
    notes = {"amplitude_v": volts, "direction": direction, "settle_cycles": grid.settle_cycles}
    recording = record(shaker.device, drive, [1.0], session=session, notes=notes)
    row = {"direction": direction, "clipped_in_row": recording.clipped}
    return recording, [
        respond(recording, a, b, tone).summary() | row | {"record_from": a, "record_to": b}
        for tone, (a, b) in zip(tones, spans, strict=True)
    ]
