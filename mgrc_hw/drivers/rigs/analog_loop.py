"""The fully analog loop: the circuit holds the delay line, and potentiometers set eta and gamma.

    T dv/dt = -v + eta * s * f((v(t - tau) + gamma * drive) / s)

The drive is s * (J + bias / gamma), and the state is x = v / s.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Literal

from pydantic import Field, PositiveFloat

from mgrc_hw.device import Channel, Chunk, Drive, Floats, Knob, Setting, Settings
from mgrc_hw.drivers.backend import MACKEY_GLASS, MAX_DELAY_SLOTS, NodeTable, Table
from mgrc_hw.drivers.player import Player
from mgrc_hw.drivers.rigs.rig import Rig
from mgrc_hw.errors import BadInput
from mgrc_hw.physics.nonlinearity import MAX_P, MIN_P, Nonlinearity

ETA, GAMMA = Knob("eta", 0, 10, "manual"), Knob("gamma", 0.001, 100, "manual")
FIRST_DELAY = 100.0


class CircuitTable(Table):
    """The node's circuit, as designed or as `mgrc calibrate` found it."""

    p: float | None = Field(None, ge=MIN_P, le=MAX_P)
    scale_v: PositiveFloat
    time_constant_s: PositiveFloat


class AnalogLoopTable(CircuitTable):
    kind: Literal["analog-loop"]
    eta: float = Field(ge=ETA.low, le=ETA.high)
    """Where the potentiometer stands now, as for `gamma`."""
    gamma: float = Field(ge=GAMMA.low, le=GAMMA.high)
    delay_s: PositiveFloat
    washout_delays: PositiveFloat = 100.0
    """How many rounds of the loop it takes to forget a cut between two shots."""

    def open(self, player: Player, node: NodeTable = MACKEY_GLASS) -> "AnalogLoop":
        return AnalogLoop(player, self, node.curve(self.scale_v, self.p))


class LoopRig(Rig):
    """A rig with a node. It has the fixed knob p only if its node does."""

    def __init__(
        self, player: Player, wired_to: str, node: Nonlinearity, knobs: tuple[Knob, ...]
    ) -> None:
        knobs = tuple(knob for knob in knobs if knob.name != "p" or node.p)
        super().__init__(player, wired_to, "mackey-glass", Channel("x", ""), knobs)
        self._node = node
        self._details = {"p": Setting(node.p, node.p, "declared")} if node.p else {}

    def node(self) -> Nonlinearity:
        return self._node


class AnalogLoop(LoopRig):
    def __init__(self, player: Player, table: AnalogLoopTable, node: Nonlinearity) -> None:
        self._table = table
        low = max(0.01, table.delay_s / player.info.max_slot_s)
        high = min(MAX_DELAY_SLOTS, table.delay_s / player.info.min_slot_s)
        if high < max(low, 1):
            raise BadInput(
                f"No slot of {player.info.identity} ({player.info.min_slot_s:.3g} to "
                f"{player.info.max_slot_s:.3g} s) suits rig.delay_s = {table.delay_s:g}. "
                "Check that it is in seconds."
            )
        fixed = (Knob(name, control="fixed") for name in ("p", "theta"))
        knobs = (ETA, GAMMA, Knob("bias", -10, 10), *fixed, Knob("delay", low, high))
        super().__init__(player, "an analog loop", node, knobs)
        for name, value in (("eta", table.eta), ("gamma", table.gamma)):
            self._details[name] = Setting(value, value, "declared")
        self.configure(bias=0.0, delay=min(max(FIRST_DELAY, low), high))

    def configure(self, **settings: float) -> Settings:
        table, details = self._table, self._details
        if "delay" in settings:
            delay = settings.pop("delay")
            self._slot_s = self._player.set_slot(table.delay_s / delay)
            theta = table.delay_s / delay / table.time_constant_s
            details["theta"] = Setting(theta, self._slot_s / table.time_constant_s, "read back")
            details["delay"] = Setting(delay, table.delay_s / self._slot_s, "read back")
        for name, value in settings.items():
            details[name] = Setting(value, value, "exact" if name == "bias" else "operator")
        offset_v = table.scale_v * details["bias"].achieved / details["gamma"].achieved
        return Settings(
            {knob.name: details[knob.name] for knob in self.info.knobs},
            Drive(self._slot_s, table.scale_v, offset_v),
        )

    def stream(
        self, inputs: Iterable[Floats], mask: Floats
    ) -> AbstractContextManager[Iterator[Chunk]]:
        settings = self.configure()
        washout_slots = math.ceil(self._table.washout_delays * settings["delay"])
        return self._played(inputs, mask, settings.drive, washout_slots, 1 / self._table.scale_v)
