"""A stream as a series of shots, each of which replays the end of the one before; and the test
shot of `mgrc check`, which tries out what the manuals leave open.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import numpy as np

from mgrc_hw.device import Event, Finding, Floats, Limits
from mgrc_hw.drivers.backends.visa import Config
from mgrc_hw.drivers.backends.visa.generators import GENERATORS, Generator
from mgrc_hw.drivers.backends.visa.link import Link
from mgrc_hw.drivers.backends.visa.scope_models import SCOPES, Scope
from mgrc_hw.drivers.backends.visa.shots import Shot, Shots
from mgrc_hw.drivers.player import PlayedCheck, PlayerInfo, Readings, probe_level_v
from mgrc_hw.errors import BadInput, InstrumentFault

Model = TypeVar("Model", Generator, Scope)
FEWEST_COMPARED = 16
NOISE_CODES = 3
JUMP_SHARE = 0.1
"""Two passes agree if they differ by no more than noise, or this share of the readings' spread."""
PATTERN_S = 1.0
GAIN_TOLERANCE = 0.05
"""A scope's own gain may be 4% off."""
ZERO_CODES = 6
"""A scope's own offset may be a quarter of a division."""


def open_player(config: Config, undo: ExitStack) -> "ShotPlayer":
    def connect(role: str, address: str, models: list[type[Model]]) -> tuple[type[Model], Link]:
        """An instrument that is not recognised is sent nothing but `*IDN?`."""
        link = Link(role, address, config.timeout_s, f"@{config.library}" if config.library else "")
        undo.callback(link.close)
        for model in models:
            if re.search(model.identifies_as, link.identity, re.IGNORECASE):
                return model, link
        raise InstrumentFault(
            f"The {link.name} says that it is {link.identity[:80]!r}, not a "
            f"{' or a '.join(model.family for model in models)}. Check the addresses in the bench "
            "file, or add the model as docs/guide/visa.md shows."
        )

    generator_model, link = connect("generator", config.generator.address, GENERATORS)
    generator = generator_model(link, config.generator, config.limits.max_drive_v)
    scope_model, link = connect("scope", config.scope.address, SCOPES)
    scope = scope_model(link, config.scope)
    time_constant_s = getattr(config.rig, "time_constant_s", math.inf)
    shots = Shots(generator, scope, config.shots, config.limits.limits(), time_constant_s)
    return ShotPlayer(shots)


class ShotPlayer:
    def __init__(self, shots: Shots) -> None:
        self._shots = shots
        generator, scope = shots.generator, shots.scope
        self._load_is_unproven = generator.table.load_ohms is not None
        self.info = PlayerInfo(
            identity=f"{generator.link.identity} and {scope.link.identity}",
            backend="visa",
            drive_bits=generator.bits,
            reading_bits=scope.bits,
            limits=shots.limits,
            min_slot_s=shots.min_slot_s,
            max_slot_s=shots.max_slot_s,
            lookahead_slots=generator.points + 1,
        )

    def set_slot(self, slot_s: float) -> float:
        return self._shots.set_slot(slot_s)

    @contextmanager
    def play(self, blocks: Iterable[Floats], washout_slots: int) -> Iterator[Iterator[Readings]]:
        try:
            yield self._readings(iter(blocks), max(washout_slots, 2 * FEWEST_COMPARED))
        finally:
            self._shots.park()

    def self_check(self) -> list[Finding]:
        return first_contact(self._shots)

    def close(self) -> None:
        try:
            self._shots.park()
        finally:
            self._shots.generator.link.close()
            self._shots.scope.link.close()

    def _readings(self, blocks: Iterator[Floats], washout: int) -> Iterator[Readings]:
        capacity = self._shots.capacity
        pending = _topped_up(np.empty(0), blocks, capacity)
        # Each cut is checked, so a washout may be shortened to half a shot, within reason.
        if len(pending) > capacity and capacity // 2 < max(washout // 5, 2 * FEWEST_COMPARED):
            raise BadInput(
                f"This run needs more than one shot of {max(capacity, 0):,} slots, which is too "
                f"short to replay a washout of {washout:,}. Nothing was sent. Lower delay, "
                "rig.washout_delays or shots.oversampling, or raise shots.longest_s."
            )
        washout = min(washout, capacity // 2)
        take = self._taker()
        done, played_v, read_v = 0, np.empty(0), np.empty(0)
        while len(pending):
            events: tuple[Event, ...] = ()
            if done:
                shot, washout, message = self._resume(take, played_v, read_v, pending, washout)
                replayed, events = washout, (Event(done, "cut", message),)
            else:
                shot, replayed = take(pending[:capacity]), 0
            fresh_v = shot.volts[replayed:]
            yield Readings(fresh_v, int(shot.clipped[replayed:].sum()), events)
            done += len(fresh_v)
            played_v, read_v = pending[: len(fresh_v)], fresh_v
            pending = _topped_up(pending[len(fresh_v) :], blocks, capacity)

    def _taker(self) -> Callable[[Floats], Shot]:
        """`Shots.take` for one stream, within the limits that the guard cannot see to."""
        shots = self._shots
        if self._load_is_unproven:
            # Without the load that the bench file states, the rig would get a multiple of its
            # drive. Any shot finds that out, but only once it has been played.
            shots.take(faint_pattern(shots))
            self._load_is_unproven = False
        check = PlayedCheck(
            Limits(shots.limits.max_drive_v, max_duration_s=shots.limits.max_duration_s),
            shots.slot_s,
            "the replays at the cuts",
            "Use fewer steps, or raise shots.longest_s.",
        )

        def take(volts: Floats) -> Shot:
            check.admit(volts)
            return shots.take(volts)

        return take

    def _resume(
        self,
        take: Callable[[Floats], Shot],
        played_v: Floats,
        read_v: Floats,
        pending: Floats,
        washout: int,
    ) -> tuple[Shot, int, str]:
        """The next shot, with a washout long enough to bring the plant back to where it was."""
        capacity = self._shots.capacity
        while True:
            drive_v = np.concatenate([played_v[-washout:], pending[: capacity - washout]])
            shot = take(drive_v)
            compared = max(FEWEST_COMPARED, washout // 20)
            difference_v = shot.volts[:washout][-compared:] - read_v[-compared:]
            jump_v = float(np.sqrt(np.mean(difference_v**2)))
            agrees = jump_v <= max(NOISE_CODES * shot.step_v, JUMP_SHARE * read_v.std())
            if agrees or washout == capacity // 2:
                break
            washout = min(2 * washout, capacity // 2)
        found = (
            f"After a replay of {washout:,} slots, the readings were {jump_v:.2g} V RMS from those "
            "of the shot before"
        )
        if agrees:
            return shot, washout, f"A new shot begins. {found}."
        if self._shots.table.allow_jumps:
            return shot, washout, f"A new shot begins, and the states jump. {found}."
        raise InstrumentFault(
            f"{found}, so the states would jump at this cut: the plant does not forget its past. "
            f"The output is parked. Lower eta, drive it harder, keep to {capacity:,} slots, or "
            "set shots.allow_jumps = true."
        )


def _topped_up(pending: Floats, blocks: Iterator[Floats], capacity: int) -> Floats:
    """More than `capacity` slots, unless the stream ends first."""
    parts, count = [pending], len(pending)
    while count <= max(capacity, 0) and (block := next(blocks, None)) is not None:
        parts.append(block)
        count += len(block)
    return np.concatenate(parts)


def first_contact(shots: Shots) -> list[Finding]:
    generator, scope = shots.generator, shots.scope
    memory = Finding(
        "instrument memory",
        True,
        f"The generator holds {generator.points:,} points and the scope {scope.points:,}: "
        f"{shots.capacity:,} slots of {shots.slot_s:.3g} s in a shot.",
    )
    try:
        shot = shots.take(faint_pattern(shots))
        return [memory, *_played(shot), _at_rest(shots)]
    except InstrumentFault as fault:
        return [memory, Finding.failed("test shot", fault)]


def faint_pattern(shots: Shots) -> Floats:
    """Small random levels, lopsided so that a wrong mapping of the levels would show."""
    limits = shots.limits
    peak_v = probe_level_v(limits, shots.slot_s)
    seconds = min(PATTERN_S, limits.max_duration_s or math.inf)
    slots = max(1, min(shots.capacity, int(seconds / shots.slot_s)))
    return np.random.default_rng(0).uniform(-peak_v / 2, peak_v, slots)


def _played(shot: Shot) -> list[Finding]:
    loopback, drive, timing = shot.loopback, shot.drive, shot.loopback.timing
    faithful = abs(loopback.gain - 1) <= GAIN_TOLERANCE
    before_trigger = drive.volts[: int(-drive.start_s / drive.interval_s) - 1]
    idle_v = float(before_trigger.mean())
    return [
        Finding.judged(
            "drive loopback",
            faithful and abs(loopback.offset_v) <= ZERO_CODES * drive.step_v,
            f"The scope saw {loopback.gain:.3f} times the drive, {1e3 * loopback.offset_v:+.1f} mV "
            f"off and within {1e3 * loopback.residual_v:.1f} mV RMS.",
            "Check generator.load_ohms and scope.drive_probe, and run the scope's "
            "self-calibration.",
        ),
        Finding(
            "trigger and clocks",
            True,
            f"The drive starts {1e6 * timing.latency_s:.2f} us after the trigger, and the scope's "
            f"clock is {1e6 * timing.drift:+.1f} ppm off the generator's. Each shot measures and "
            "removes both.",
        ),
        Finding.judged(
            "idle level",
            abs(idle_v) <= ZERO_CODES * drive.step_v,
            f"Waiting for its trigger, the generator puts out {1e3 * idle_v:+.1f} mV.",
            "It should rest on the waveform's first point, 0 V. Update its firmware.",
        ),
        Finding.judged(
            "reading range",
            not shot.clipped.any(),
            f"The readings ran from {shot.volts.min():.3g} to {shot.volts.max():.3g} V in steps "
            f"of {1e3 * shot.step_v:.3g} mV, and {shot.clipped.sum():,} were clipped.",
            "Raise scope.range_v, or move scope.centre_v.",
        ),
    ]


def _at_rest(shots: Shots) -> Finding:
    drive = shots.resting_drive()
    parked_v = float(drive.volts.mean())
    return Finding.judged(
        "parking",
        abs(parked_v) <= max(ZERO_CODES * drive.step_v, 0.01 * shots.limits.max_drive_v),
        f"With the generator's output off, the drive rests at {1e3 * parked_v:+.1f} mV.",
        "An output that is off is an open circuit. Put 10 kohm from the rig's input to ground.",
    )
