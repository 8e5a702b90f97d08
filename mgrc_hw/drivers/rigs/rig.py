"""What all rigs share: input steps become volts, and readings become chunks of states."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from mgrc_hw.device import (
    Channel,
    Chunk,
    DeviceInfo,
    Drive,
    Event,
    Finding,
    Floats,
    Knob,
    Plant,
)
from mgrc_hw.drivers.player import Player, Readings
from mgrc_hw.errors import BadInput, InstrumentFault
from mgrc_hw.masks import MAX_NODES

BLOCK_SLOTS = 1 << 16


class Rig:
    """The part of a `Backend` that does not depend on the plant."""

    def __init__(
        self, player: Player, wired_to: str, plant: Plant, reading: Channel, knobs: tuple[Knob, ...]
    ) -> None:
        self._player = player
        instrument = player.info
        if instrument.electrodes[1:] and plant != "black-box":
            raise BadInput('Only a rig of kind = "black-box" has several inputs. Name one input.')
        self.info = DeviceInfo(
            identity=f"{instrument.identity} with {wired_to}",
            backend=instrument.backend,
            plant=plant,
            drive=Channel("drive", "V", instrument.drive_bits),
            reading=replace(reading, bits=instrument.reading_bits),
            knobs=knobs,
            limits=instrument.limits,
            max_nodes=MAX_NODES,
            longest_stream=instrument.longest_stream,
            # A step is at least one slot.
            lookahead=instrument.lookahead_slots + BLOCK_SLOTS,
        )

    def self_check(self) -> list[Finding]:
        return self._player.self_check()

    def close(self) -> None:
        self._player.close()

    @contextmanager
    def _played(
        self,
        inputs: Iterable[Floats],
        mask: Floats,
        drive: Drive,
        washout_slots: int,
        units_per_v: float,
    ) -> Iterator[Iterator[Chunk]]:
        """`Device.stream`, for a plant whose drive does not depend on the readings."""
        with self._player.play(drive_volts(inputs, mask, drive), washout_slots) as readings:
            yield as_chunks(readings, mask.shape[1], units_per_v, self.info.states_a_node)


def drive_volts(inputs: Iterable[Floats], mask: Floats, drive: Drive) -> Iterator[Floats]:
    """One voltage a slot, in flat blocks of bounded length."""
    steps = max(1, BLOCK_SLOTS // mask.shape[1])
    for block in inputs:
        for first in range(0, len(block), steps):
            yield drive.gain_v * (block[first : first + steps] @ mask).ravel() + drive.offset_v


def as_chunks(
    readings: Iterator[Readings], nodes: int, units_per_v: float, electrodes: int = 1
) -> Iterator[Chunk]:
    """Gather readings into whole steps, and name the step in a fault."""
    step, clipped, each = 0, 0, np.zeros(electrodes, int)
    rest, width = np.empty(0), nodes * electrodes
    events: list[Event] = []
    try:
        for part in readings:
            if (np.shape(part.volts)[1:] or (1,)) != (electrodes,):
                raise InstrumentFault(
                    f"The player gave readings of shape {np.shape(part.volts)}, not (slots, "
                    f"{electrodes}). Give a column for each of PlayerInfo.electrodes."
                )
            rest = np.concatenate([rest, np.ravel(part.volts)])
            clipped, each = clipped + part.clipped, each + (part.clipped_each or 0)
            events += [replace(event, step=event.step // nodes) for event in part.events]
            if steps := len(rest) // width:
                whole, rest = np.split(rest, [steps * width])
                states = units_per_v * whole.reshape(steps, width)
                apart = tuple(map(int, each)) if each.sum() == clipped else ()
                yield Chunk(step, states, clipped, tuple(events), clipped_each=apart)
                step, clipped, each, events = step + steps, 0, 0 * each, []
    except InstrumentFault as fault:
        raise type(fault)(f"{fault} The stream ended at step {step:,}.") from fault
