"""Instruments that play one voltage a slot, and give back the voltage at the end of each.

A player knows nothing of the plant. A rig (`mgrc_hw.drivers.rigs`) makes a backend of it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mgrc_hw.device import Drive, Event, Finding, Floats, Limits
from mgrc_hw.drivers.drive_check import NEGLIGIBLE, DriveCheck
from mgrc_hw.errors import UnsafeDrive

MAX_ELECTRODES = 16


@dataclass(frozen=True)
class PlayerInfo:
    identity: str
    backend: str
    drive_bits: int
    reading_bits: int
    limits: Limits
    """The bench file's, with `max_drive_v` lowered to what the output can reach."""
    min_slot_s: float
    max_slot_s: float
    lookahead_slots: int
    """The most that `play` may take in before it answers the first slot."""
    longest_stream: int | None = None
    """In slots; None if streams may be endless."""
    electrodes: tuple[str, ...] = ()
    """The names of its reading channels. Only a black box can have more than one."""


@dataclass(frozen=True)
class Readings:
    """The voltages at the ends of consecutive slots."""

    volts: Floats
    """(slots,), or (slots, electrodes) for several. All are taken before the next slot starts."""
    clipped: int = 0
    """How many of them were at the end of the converter's range."""
    events: tuple[Event, ...] = ()
    """Here `Event.step` counts slots from the start of the stream."""
    clipped_each: tuple[int, ...] = ()
    """`clipped` for each of several electrodes."""


class Player(Protocol):
    """It is opened with its output parked at 0 V, and is given only voltages within its limits."""

    info: PlayerInfo

    def set_slot(self, slot_s: float) -> float:
        """Take the nearest slot length that the clock can make, and return it as read back."""

    def play(
        self, blocks: Iterable[Floats], washout_slots: int
    ) -> AbstractContextManager[Iterator[Readings]]:
        """Play flat, non-empty blocks of volts without a pause, and yield a reading a slot.

        Readings may be cut differently from the blocks. An instrument that works in shots replays
        the last `washout_slots` slots before each further shot, drops their readings, and reports
        the cut as an event. The drive ends with a ramp to 0 V. A fault parks the output and then
        raises `InstrumentFault`, to which the rig adds the step. Leaving the context parks too.
        """

    def self_check(self) -> list[Finding]:
        """Loopback, lag, parking and whatever else the manuals leave open."""

    def close(self) -> None:
        """Park the output and let go of the instruments."""


class BurstPlayer(Player, Protocol):
    """A player that can also answer many short bursts quickly."""

    def bursts(self, slots: int) -> AbstractContextManager[Callable[[Floats, int], Readings]]:
        """A function that plays `slots` voltages, and returns the readings of the last n.

        The output rests at 0 V between calls. Only the first call reports events.
        """


class PlayedCheck:
    """The guard's arithmetic, for volts that the guard never saw: feedback and replays."""

    def __init__(self, limits: Limits, interval_s: float, counted: str, remedy: str) -> None:
        drive = Drive(interval_s, gain_v=1.0)
        self._check = DriveCheck(limits, drive, np.ones((1, 1)), "the bench file", live=True)
        self._counted, self._remedy = counted, remedy

    def admit(self, volts: Floats) -> None:
        """Call it between bursts or shots, while the output rests."""
        try:
            if len(volts):
                self._check.admit(volts[:, None])
        except UnsafeDrive as refusal:
            offence = str(refusal).partition(". ")[0]
            raise UnsafeDrive(
                f"{offence}, counting {self._counted}. That was not sent, and the output is "
                f"parked. {self._remedy}"
            ) from refusal


def probe_level_v(limits: Limits, interval_s: float) -> float:
    """A level so faint that the guard would admit any noise within it, whatever `band_hz`."""
    return min(
        0.8 * NEGLIGIBLE * limits.max_drive_v,
        limits.max_rms_v or math.inf,
        (limits.max_slew_v_per_s or math.inf) * interval_s / 2,
    )


def ramp_down(from_v: float, interval_s: float, limits: Limits, least: int = 8) -> Floats:
    """At least `least` samples that take the output to 0 V within the slew limit."""
    step_v = (limits.max_slew_v_per_s or math.inf) * interval_s
    return np.linspace(from_v, 0.0, 1 + max(least, math.ceil(abs(from_v) / step_v)))[1:]
