"""A stream as a series of shots, each of which replays the end of the one before."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from mgrc_hw.device import Event, Finding, Floats, Limits
from mgrc_hw.drivers.backends.visa.self_check import faint_pattern, first_contact
from mgrc_hw.drivers.backends.visa.shots import Shot, Shots
from mgrc_hw.drivers.player import PlayedCheck, PlayerInfo, Readings
from mgrc_hw.errors import BadInput, InstrumentFault

FEWEST_COMPARED = 16
NOISE_CODES = 3
JUMP_SHARE = 0.1
"""Two passes agree if they differ by no more than noise, or this share of the readings' spread."""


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
