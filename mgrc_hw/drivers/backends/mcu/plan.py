"""The arithmetic of a run: the board's integers, what it can hold, and how fast it can run it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.device import Floats
from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.wire import FRAME_BYTES, INPUTS_PER_FRAME, MID_CODE, Identity
from mgrc_hw.errors import BadInput

GAIN_ONE = 1 << 14
CODE_ONE = 1 << 18
LEVEL_ONE = 8
"""A level, gamma times an input, counts eighths of a DAC code."""
MASK_PEAK = MID_CODE - 1
INT16_MAX = (1 << 15) - 1

MAX_TICK_CYCLES = 0xFFFF
MIN_LINE = 128
MIN_QUEUE_BYTES = 96
STOP_BYTES = wire.OVERHEAD + 2
"""Room that is kept in the board's queue: a STOP, the delimiter before it, and one free byte."""
REPORT_LAG_SLOTS = 64
"""The host learns of the board's progress a frame of states late, plus its time on the wire."""
INPUT_FIFO = 32
QUEUED_S = 0.25
"""The most drive that waits in the board's queue, and so the longest that a STOP waits."""

LUMP_SLOTS = 2190
"""The states in the 3,968 bytes that FTDI's driver gathers on Windows and macOS."""
LONGEST_LUMP_S = 0.4
"""The board gives up on a host that is silent for 0.5 s."""
LUMP_FREE_SLOT_S = 0.5e-3
"""Frames of states are then 16 ms apart, so the chip's timer runs out between them."""

LATENCY_TIMER = (
    "Set the FTDI adapter's latency timer to 1 ms: on Windows in Device Manager, under the port's "
    "Port Settings, Advanced; on macOS in FTDI's driver."
)


@dataclass(frozen=True)
class Scaling:
    """Between the loop's real numbers and the board's integers, which have 18 fraction bits:

    DAC code = 16 reading * feedback + 16 mask * (input * gamma >> 14) + offset
    """

    dac_step: float
    """One DAC code, in units of x."""
    adc_step: float
    """One ADC code, in units of the node's output over its own gain."""

    def feedback(self, eta: float) -> int:
        return round(eta * self.adc_step / self.dac_step * GAIN_ONE)

    def eta(self, feedback: int) -> float:
        return feedback / GAIN_ONE * self.dac_step / self.adc_step

    def offset(self, bias: float) -> int:
        """The half makes the board's truncation a rounding."""
        return round((bias / self.dac_step + MID_CODE + 0.5) * CODE_ONE)

    def bias(self, offset: int) -> float:
        return (offset / CODE_ONE - MID_CODE - 0.5) * self.dac_step

    def split_gamma(self, gamma: float) -> tuple[int, float]:
        """A gain in [1, 2) for the board, and the power of two that inputs are sent in.

        So the 16 bits of an input span the DAC's range, whatever the size of gamma.
        """
        mantissa, exponent = math.frexp(gamma / self.dac_step * LEVEL_ONE)
        return int(2 * mantissa * GAIN_ONE), math.ldexp(0.5, exponent) if gamma else 0.0

    def gamma(self, register: int, input_scale: float) -> float:
        return register / GAIN_ONE * input_scale * self.dac_step / LEVEL_ONE


def split_mask(mask: Floats, board_nodes: int) -> tuple[NDArray[np.int16], Floats]:
    """The board's 12-bit mask, and the (channels, inputs a step) weights left for the host."""
    if board_nodes == 1:
        return np.array([MASK_PEAK], np.int16), mask * (MID_CODE / MASK_PEAK)
    peak = np.abs(mask).max()
    levels = np.rint(mask[0] / (peak or 1) * MASK_PEAK).astype(np.int16)
    return levels, np.array([[peak * MID_CODE / MASK_PEAK]])


@dataclass(frozen=True)
class Capacity:
    """The mask, the delay line and the queue of inputs share one pool of RAM."""

    board: Identity
    host_latency_s: float
    time_constant_s: float

    def theta(self, tick_cycles: float) -> float:
        return tick_cycles / self.board.clock_hz / self.time_constant_s

    def queue_bytes(self, nodes: int, delay: int) -> int:
        used = wire.packed_bytes(nodes) + wire.packed_bytes(max(delay, MIN_LINE))
        return self.board.pool_bytes - used

    def longest_delay(self, nodes: int, tick_cycles: int) -> int:
        """With a mask of `nodes` on the board; 0 if the board cannot run such a mask this fast."""
        if tick_cycles < self.board.tick_cycles + self.board.input_cycles // nodes:
            return 0
        slots = REPORT_LAG_SLOTS + self.host_latency_s * self.board.clock_hz / tick_cycles
        frames = math.ceil(slots / nodes / INPUTS_PER_FRAME)
        queue_bytes = max(MIN_QUEUE_BYTES, frames * FRAME_BYTES + STOP_BYTES)
        line = (self.board.pool_bytes - queue_bytes - wire.packed_bytes(nodes)) // 3 * 2
        return line if line >= MIN_LINE else 0

    def board_nodes(self, channels: int, nodes: int, delay: int, tick_cycles: int) -> int:
        """The length of the board's mask: `nodes`, or 1 if the host has to apply the mask."""
        choices = (nodes, 1) if channels == 1 else (1,)
        for choice in choices:
            if delay <= self.longest_delay(choice, tick_cycles):
                return choice
        longest = max(self.longest_delay(choice, tick_cycles) for choice in choices)
        ticks = range(tick_cycles, MAX_TICK_CYCLES + 1)
        slower = next(
            (t for t in ticks if any(delay <= self.longest_delay(c, t) for c in choices)), 0
        )
        remedies = [f"a delay of at most {longest}"] if longest else []
        if slower:
            remedies.append(f"theta of at least {math.ceil(self.theta(slower) * 1000) / 1000:g}")
        raise BadInput(
            f"The {self.board.name} cannot hold {nodes:,} node(s) on {channels} input channel(s) "
            f"with a delay of {delay} at {self.board.clock_hz / tick_cycles:,.0f} slots a second. "
            f"Nothing was sent. Use {', or '.join(remedies) or 'a shorter delay and longer slots'}."
        )


@dataclass(frozen=True)
class Plan:
    """A run that the board has been set up for."""

    nodes: int
    board_nodes: int
    """Slots that the board plays for each input word: `nodes`, or 1 if the host masks."""
    weights: Floats
    """(channels, words a step): inputs @ weights gives the words."""
    slot_s: float
    state_step: float
    """x for one ADC code."""
    queue_bytes: int

    @property
    def window(self) -> int:
        """The most words that are sent and not yet played."""
        return INPUT_FIFO + int(QUEUED_S / self.slot_s / self.board_nodes)

    @property
    def batch(self) -> int:
        """The fewest words that are worth a frame."""
        return min(INPUTS_PER_FRAME, self.window // 4)

    def survives_lumps(self, host_latency_s: float) -> bool:
        """Whether the board holds enough drive to play on while a lump of states gathers."""
        queued = (self.queue_bytes - STOP_BYTES) / (2 + wire.OVERHEAD / self.batch)
        words = min(self.window - self.batch, INPUT_FIFO + max(0, queued - 2 * self.batch))
        gap_s = (LUMP_SLOTS + REPORT_LAG_SLOTS) * self.slot_s + host_latency_s
        held_s = words * self.board_nodes * self.slot_s
        return self.slot_s > LUMP_FREE_SLOT_S or gap_s < min(held_s, LONGEST_LUMP_S)
