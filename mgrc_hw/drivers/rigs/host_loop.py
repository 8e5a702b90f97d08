"""The host-closed loop: the circuit is the bare node, and the delay line is in memory.

    T dv/dt = -v + node_gain * s * f(drive / s)

The state is x = eta * v / (node_gain * s), and the drive is s * (x(t - tau) + gamma * J + bias).
The drive of one delay period follows from the readings of the one before, so it is played in
bursts. Each replays the end of the last, which brings the node back to where it was.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from mgrc_hw.device import Chunk, Drive, Floats, Knob, Setting, Settings
from mgrc_hw.drivers.backend import MACKEY_GLASS, MAX_DELAY_SLOTS, MAX_THETA, NodeTable
from mgrc_hw.drivers.player import BurstPlayer, PlayedCheck, Readings
from mgrc_hw.drivers.rigs.analog_loop import FIRST_DELAY, CircuitTable, LoopRig
from mgrc_hw.drivers.rigs.rig import as_chunks, drive_volts
from mgrc_hw.errors import BadInput, InstrumentFault, UnsafeDrive
from mgrc_hw.physics.nonlinearity import Nonlinearity

LEAD_IN_TIME_CONSTANTS = 12
"""exp(-12) is below one code of a 16-bit converter."""
LONGEST_BURST = 1 << 16
"""In updates, without the lead-in."""
CHUNK_S = 0.5
DEFAULTS = {"eta": 0.9, "gamma": 0.8, "bias": 0.0, "delay": FIRST_DELAY}


class HostLoopTable(CircuitTable):
    kind: Literal["host-loop"]
    node_gain: float
    """The node's output over its curve's; negative if it inverts."""
    updates_per_time_constant: float = Field(20.0, gt=0, le=1000)
    """How finely the feedback follows the delayed state, if the card is fast enough."""

    @field_validator("node_gain")
    @classmethod
    def _passes_a_signal(cls, gain: float) -> float:
        if not gain:
            raise ValueError("the gain cannot be 0")
        return gain

    def open(self, player: BurstPlayer, node: NodeTable = MACKEY_GLASS) -> "HostLoop":
        return HostLoop(player, self, node.curve(self.scale_v, self.p))


class HostLoop(LoopRig):
    """A slot is a whole number of updates, each of which is one slot of the player."""

    _player: BurstPlayer

    def __init__(self, player: BurstPlayer, table: HostLoopTable, node: Nonlinearity) -> None:
        self._table = table
        low = max(1e-3, player.info.min_slot_s / table.time_constant_s)
        high = min(MAX_THETA, player.info.max_slot_s / table.time_constant_s)
        if low > high:
            raise BadInput(
                f"No slot of {player.info.identity} suits rig.time_constant_s = "
                f"{table.time_constant_s:g}. Check that it is in seconds."
            )
        knobs = (
            Knob("eta", 0, 10),
            Knob("gamma", 0, 100),
            Knob("bias", -10, 10),
            Knob("p", control="fixed"),
            Knob("theta", low, high),
            Knob("delay", 1, MAX_DELAY_SLOTS),
        )
        super().__init__(player, "a host-closed loop", node, knobs)
        self.info = replace(self.info, lookahead=0)
        self.configure(**DEFAULTS, theta=min(max(0.2, low), high))

    def configure(self, **settings: float) -> Settings:
        table, details = self._table, self._details
        if "theta" in settings:
            details["theta"] = self._set_theta(settings.pop("theta"))
        for name, value in settings.items():
            # Loop gain is only as right as the node's gain in the bench file.
            details[name] = Setting(value, value, "declared" if name == "eta" else "exact")
        return Settings(
            {knob.name: details[knob.name] for knob in self.info.knobs},
            Drive(
                slot_s=details["theta"].achieved * table.time_constant_s,
                gain_v=table.scale_v * details["gamma"].achieved,
                offset_v=table.scale_v * details["bias"].achieved,
                feedback_v=table.scale_v * details["eta"].achieved * self._node.peak,
            ),
        )

    @contextmanager
    def stream(self, inputs: Iterable[Floats], mask: Floats) -> Iterator[Iterator[Chunk]]:
        settings, table = self.configure(), self._table
        gain = settings["eta"] / table.node_gain
        line = _DelayLine(settings["delay"] * self._updates, gain)
        fresh = min(line.known, LONGEST_BURST)
        lead_in = math.ceil(LEAD_IN_TIME_CONSTANTS * self._updates / settings["theta"])
        burst = np.zeros(lead_in + fresh)
        admit = self._limit_check(settings.drive.slot_s)
        with self._player.bursts(len(burst)) as play:
            readings = chain.from_iterable(
                _gathered(self._close_loop(block, admit, play, line, burst, fresh))
                for block in drive_volts(inputs, mask, settings.drive)
            )
            yield as_chunks(readings, mask.shape[1], gain / table.scale_v)

    def _set_theta(self, theta: float) -> Setting:
        slot_s = theta * self._table.time_constant_s
        wanted = math.ceil(theta * self._table.updates_per_time_constant - 1e-9)
        updates = max(1, min(wanted, int(slot_s / self._player.info.min_slot_s + 1e-9)))
        achieved_s = updates * self._player.set_slot(slot_s / updates)
        self._updates = updates
        return Setting(theta, achieved_s / self._table.time_constant_s, "read back")

    def _close_loop(
        self,
        block: Floats,
        admit: Callable[[Floats, Floats], None],
        play: Callable[[Floats, int], Readings],
        line: "_DelayLine",
        burst: Floats,
        fresh: int,
    ) -> Iterator[Readings]:
        """Shift up to `fresh` new updates at a time into `burst`, the latest drive, and play it."""
        updates = self._updates
        for first in range(0, len(block) * updates, fresh):
            index = np.arange(first, min(first + fresh, len(block) * updates))
            drive = block[index // updates] + line.feedback(len(index))
            ends_slot = index % updates == updates - 1
            burst[:] = np.concatenate([burst[len(drive) :], drive])
            admit(burst, drive)
            answer = play(burst, len(drive))
            line.push(answer.volts)
            ends = answer.volts[ends_slot]
            yield Readings(ends, math.ceil(answer.clipped * len(ends) / len(drive)), answer.events)

    def _limit_check(self, slot_s: float) -> Callable[[Floats, Floats], None]:
        """A check of a burst, and of its new updates against those a slot before.

        The guard knew the feedback only by a bound, and nothing of the lead-ins.
        """
        limits = self.info.limits
        bursts = PlayedCheck(
            replace(limits, max_slew_v_per_s=None),
            slot_s / self._updates,
            "the feedback and the lead-ins",
            "Lower eta or gamma, use fewer steps, or check rig.node_gain with mgrc calibrate.",
        )
        before = np.zeros(self._updates)

        def admit(burst: Floats, fresh: Floats) -> None:
            bursts.admit(burst)
            volts = np.concatenate([before, fresh])
            slew = np.abs(fresh - volts[: len(fresh)]).max() / slot_s
            before[:] = volts[len(fresh) :]
            if slew > (limits.max_slew_v_per_s or math.inf):
                raise UnsafeDrive(
                    f"The drive would change by {slew:.3g} V/s, above max_slew_v_per_s = "
                    f"{limits.max_slew_v_per_s:g} in the bench file, counting the feedback. That "
                    "was not sent, and the output is parked. Lower eta or gamma, or raise theta."
                )

        return admit


def _gathered(readings: Iterator[Readings]) -> Iterator[Readings]:
    """Join short bursts, since a session waits for the disk at every chunk."""
    parts: list[Readings] = []
    since = time.monotonic()
    try:
        for part in readings:
            parts.append(part)
            if time.monotonic() - since > CHUNK_S:
                yield from _joined(parts)
                parts, since = [], time.monotonic()
    except InstrumentFault:
        yield from _joined(parts)
        raise
    yield from _joined(parts)


def _joined(parts: list[Readings]) -> Iterator[Readings]:
    if parts:
        yield Readings(
            np.concatenate([part.volts for part in parts]),
            sum(part.clipped for part in parts),
            tuple(event for part in parts for event in part.events),
        )


class _DelayLine:
    """The readings at the ends of past updates, interpolated to the middles of coming ones."""

    def __init__(self, delay_updates: float, gain: float) -> None:
        self.known = int(delay_updates + 0.5)
        """How many updates ahead the feedback is known."""
        late = delay_updates + 0.5 - self.known
        self._weights = (gain * late, gain * (1 - late))
        self._ring = np.zeros(self.known + 1)
        self._oldest = 0

    def feedback(self, count: int) -> Floats:
        past = self._ring[(self._oldest + np.arange(count + 1)) % len(self._ring)]
        return self._weights[0] * past[:-1] + self._weights[1] * past[1:]

    def push(self, volts: Floats) -> None:
        self._ring[(self._oldest + np.arange(len(volts))) % len(self._ring)] = volts
        self._oldest = (self._oldest + len(volts)) % len(self._ring)
