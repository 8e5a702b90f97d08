"""A shaker behind an amplifier. The drive is gamma * J volts, and the state is a sensor's volts."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from pydantic import PositiveFloat

from mgrc_hw.device import Channel, Chunk, Drive, Floats, Knob, Limits, Setting, Settings
from mgrc_hw.drivers.backend import Table
from mgrc_hw.drivers.player import Player
from mgrc_hw.drivers.rigs.rig import Rig

Sensor = Literal["position", "velocity", "acceleration"]
GAMMA = Knob("gamma", 0, 100)
SLOT_S = 5e-4
FEWEST_SLOTS_A_CYCLE = 8
"""At the top of the band. A coarser staircase would put its steps' power above the band."""


def slot_knob(limits: Limits, shortest_s: float, longest_s: float) -> Knob:
    if limits.band_hz:
        longest_s = min(longest_s, 1 / (FEWEST_SLOTS_A_CYCLE * limits.band_hz[1]))
    return Knob("slot_s", shortest_s, max(shortest_s, longest_s))


class ShakerTable(Table):
    kind: Literal["shaker"]
    sensor: Sensor
    centre_v: float = 0.0
    """The sensor's reading midway between the wells, which is taken off."""
    washout_s: PositiveFloat = 5.0
    """How much drive to replay after a cut between two shots."""

    def open(self, player: Player, node: object = None) -> "ShakerRig":
        return ShakerRig(player, self)


class ShakerRig(Rig):
    def __init__(self, player: Player, table: ShakerTable) -> None:
        slot = slot_knob(player.info.limits, player.info.min_slot_s, player.info.max_slot_s)
        super().__init__(player, "a shaker", "shaker", Channel(table.sensor, "V"), (GAMMA, slot))
        self._table = table
        self._details: dict[str, Setting] = {}
        self.configure(gamma=1.0, slot_s=slot.nearest(SLOT_S))

    def configure(self, **settings: float) -> Settings:
        details = self._details
        if (gamma := settings.get("gamma")) is not None:
            details["gamma"] = Setting(gamma, gamma, "exact")
        if slot_s := settings.get("slot_s"):
            details["slot_s"] = Setting(slot_s, self._player.set_slot(slot_s), "read back")
        return Settings(dict(details), Drive(details["slot_s"].achieved, details["gamma"].achieved))

    @contextmanager
    def stream(self, inputs: Iterable[Floats], mask: Floats) -> Iterator[Iterator[Chunk]]:
        drive = self.configure().drive
        washout_slots = math.ceil(self._table.washout_s / drive.slot_s)
        with self._played(inputs, mask, drive, washout_slots, 1.0) as chunks:
            yield (replace(chunk, states=chunk.states - self._table.centre_v) for chunk in chunks)
