"""A device with no known equation. The drive is gamma * J + bias volts, and the states are the
volts on its electrodes."""

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Literal, Self

from pydantic import PositiveFloat, model_validator

from mgrc_hw.device import Channel, Chunk, Drive, Floats, Knob, Setting, Settings
from mgrc_hw.drivers.backend import Table
from mgrc_hw.drivers.player import MAX_ELECTRODES, Player
from mgrc_hw.drivers.rigs.rig import Rig
from mgrc_hw.errors import BadInput


class BlackBoxTable(Table):
    kind: Literal["black-box"]
    slot_s: PositiveFloat
    """The usual length of a slot."""
    drive_v: tuple[float, float]
    """The usual drive's lowest and highest voltage, which give gamma and bias their defaults."""
    washout_s: PositiveFloat = 5.0
    """How much drive to replay after a cut between two shots."""

    @model_validator(mode="after")
    def _the_range_is_in_order(self) -> Self:
        if self.drive_v[0] >= self.drive_v[1]:
            raise ValueError("drive_v is [lowest, highest]")
        return self

    def open(self, player: Player, node: object = None) -> "BlackBoxRig":
        return BlackBoxRig(player, self)


class BlackBoxRig(Rig):
    def __init__(self, player: Player, table: BlackBoxTable) -> None:
        info, (low, high) = player.info, table.drive_v
        names, most_v = tuple(info.electrodes) or ("input",), info.limits.max_drive_v
        if not len(set(names)) == len(names) <= MAX_ELECTRODES:
            raise BadInput(f"A player has up to {MAX_ELECTRODES} electrodes, each named once.")
        if max(-low, high) > most_v:
            raise BadInput(f"rig.drive_v passes max_drive_v, which is {most_v:g} V. Narrow it.")
        if not info.min_slot_s <= table.slot_s <= info.max_slot_s:
            raise BadInput(
                f"To read {len(names)} channel(s), {info.identity} needs slots of "
                f"{info.min_slot_s:.3g} to {info.max_slot_s:.3g} s, and rig.slot_s is "
                f"{table.slot_s:g}. Nothing was sent. Change it, or read fewer channels."
            )
        usual = {"gamma": (high - low) / 2, "bias": (high + low) / 2, "slot_s": table.slot_s}
        knobs = (
            Knob("gamma", 0, max(100, most_v), usual=usual["gamma"]),
            Knob("bias", -most_v, most_v, usual=usual["bias"]),
            Knob("slot_s", info.min_slot_s, info.max_slot_s, usual=table.slot_s),
        )
        super().__init__(player, "a black box", "black-box", Channel("electrode", "V"), knobs)
        self.info, self._washout_s = replace(self.info, electrodes=names), table.washout_s
        self._details: dict[str, Setting] = {}
        self.configure(**usual)

    def configure(self, **settings: float) -> Settings:
        for name, value in settings.items():
            self._details[name] = (
                Setting(value, self._player.set_slot(value), "read back")
                if name == "slot_s"
                else Setting(value, value, "exact")
            )
        now = {name: setting.achieved for name, setting in self._details.items()}
        return Settings(dict(self._details), Drive(now["slot_s"], now["gamma"], now["bias"]))

    def stream(
        self, inputs: Iterable[Floats], mask: Floats
    ) -> AbstractContextManager[Iterator[Chunk]]:
        drive = self.configure().drive
        return self._played(inputs, mask, drive, math.ceil(self._washout_s / drive.slot_s), 1.0)
