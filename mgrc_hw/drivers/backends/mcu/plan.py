"""The arithmetic of a run: the board's integers, what it can hold, and how fast it can run it."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.wire import MID_CODE, Identity, Registers
from mgrc_hw.errors import BadInput

GAIN_ONE = 1 << 14
CODE_ONE = 1 << 18
INT16_MAX = (1 << 15) - 1

SETTLE_TIME_CONSTANTS = 12
"""After this the node has forgotten: exp(-12) is far below one code."""
MIN_LINE = 128
STOP_BYTES = wire.OVERHEAD + 2
"""Room that is kept in the board's queue: a STOP, the delimiter before it, and one free byte."""
SHORTEST_FIFO = 32
QUEUED_STEPS, QUEUED_S = 32, 0.25
"""Together, the most drive that is sent ahead. A STOP may wait behind `QUEUED_S` of it."""
FRAME_S = 0.01
"""On a board that resends, frames of states are no further apart, since they acknowledge inputs."""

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

    DAC code = 16 reading * feedback + mask * level + offset

    A level, which is what the board takes as an input, so counts eighths of a DAC code.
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


class Load(NamedTuple):
    """What a run asks of the board, apart from its tick and its delay."""

    nodes: int = 1
    channels: int = 1
    biased: bool = False
    waiting: bool = False
    readout_bytes: int = 0


@dataclass(frozen=True)
class Plan:
    """A run as the board plays it. If the host applies the mask, each slot is one of its steps."""

    board: Identity
    registers: Registers
    nodes: int
    mask_bytes: bytes
    """As the board stores them."""
    weights: Floats
    """inputs @ weights gives the levels that are sent."""
    state_step: float
    """x for one ADC code."""

    @property
    def on_board(self) -> bool:
        """Whether the board applies the mask."""
        return self.registers.nodes == self.nodes

    @property
    def slot_s(self) -> float:
        return self.registers.tick_cycles / self.board.clock_hz

    @property
    def queue_bytes(self) -> int:
        return _free_bytes(self.board, self.registers) - self.board.stored(self.registers.line)

    @property
    def window(self) -> int:
        """The most of the board's steps that are sent and not yet played."""
        return _window(self.board, self.registers)

    @property
    def frame_steps(self) -> int:
        return self.board.max_payload // 2 // self.registers.channels

    @property
    def batch(self) -> int:
        """The fewest steps that are worth a frame."""
        return max(1, min(self.frame_steps, self.window // 4))

    def holds(self, inputs: Floats) -> bool:
        """Whether the levels fit. The guard bounds only their sum, in which channels may cancel."""
        if self.registers.channels == 1 and not self.registers.bias_level:
            return True
        return bool(np.abs(inputs @ self.weights).max(initial=0) <= INT16_MAX)

    def survives_lumps(self, host_latency_s: float) -> bool:
        """Whether the board holds enough drive to play on while a lump of states gathers."""
        registers, batch = self.registers, self.batch
        queued = (self.queue_bytes - STOP_BYTES) / (2 * registers.channels + wire.OVERHEAD / batch)
        steps = min(self.window - batch, _fifo_steps(registers) + max(0, queued - 2 * batch))
        gap_s = (LUMP_SLOTS + 2 * registers.frame_states) * self.slot_s + host_latency_s
        held_s = math.inf if registers.lead_in else steps * registers.nodes * self.slot_s
        return self.slot_s > LUMP_FREE_SLOT_S or gap_s < min(held_s, LONGEST_LUMP_S)


@dataclass(frozen=True)
class Planner:
    """Shares out the board's pool of RAM. It needs no board, only what a board says of itself."""

    board: Identity
    scaling: Scaling
    max_code: int
    """How far from mid-scale the DAC may go."""
    host_latency_s: float
    time_constant_s: float

    def theta(self, tick_cycles: float) -> float:
        return tick_cycles / self.board.clock_hz / self.time_constant_s

    def registers(self, knobs: Mapping[str, float]) -> Registers:
        """With the least that the board accepts in place of a mask."""
        delay = round(knobs["delay"])
        return Registers(
            tick_cycles=round(knobs["theta"] / self.theta(1)),
            delay=delay,
            line=_shortest_line(delay),
            offset=self.scaling.offset(knobs["bias"]),
            feedback=0 if knobs.get("raw") else self.scaling.feedback(knobs["eta"]),
            lowest_code=MID_CODE - self.max_code,
            highest_code=MID_CODE + self.max_code,
        )

    def plan(
        self,
        knobs: Mapping[str, float],
        mask: Floats,
        *,
        biased: bool = False,
        waiting: bool = False,
        readout_bytes: int = 0,
        on_host: bool = False,
    ) -> Plan:
        """The board applies the mask if it can, unless `on_host` is set.

        With `biased`, the mask's last row is a bias for each node, and its input is always 1.
        """
        base = self.registers(knobs)
        if knobs.get("raw"):
            base = base._replace(delay=self.board.least_delay)
        rows, nodes = mask.shape
        whole = Load(nodes, rows - biased, biased, waiting, readout_bytes)
        choices = [whole, Load(waiting=waiting, readout_bytes=readout_bytes)][on_host:]
        load = next((c for c in choices if self._fits(c, base.delay, base.tick_cycles)), None)
        if load is None:
            raise self._refusal(whole, choices, base)

        shift = 0 if self.board.wide else 4
        top = INT16_MAX >> shift
        gain = knobs["gamma"] / self.scaling.dac_step * CODE_ONE / (top << shift)
        if load is whole:
            peaks = np.abs(mask).max(axis=1)
            values = np.rint(mask.T / np.where(peaks, peaks, 1) * top).astype(np.int16).ravel()
            weights = np.diag(gain * peaks)
        else:
            values, weights = np.array([top], np.int16), gain * mask
        registers = self._arranged(load, base)
        if load.biased:
            # A level of 0 would say that the mask has no such row.
            level, weights = max(1, round(weights[-1, -1])), weights[:, :-1]
            if level > INT16_MAX:  # The inputs cancel it, or the guard would have refused.
                return self.plan(
                    knobs, mask, waiting=waiting, readout_bytes=readout_bytes, on_host=True
                )
            registers = registers._replace(bias_level=level)
        line = _shortest_line(base.delay + registers.lead_in)
        if self.board.resends:  # All the rest holds states that may have to be sent again.
            line = self._longest_line(registers)
        return Plan(
            self.board,
            registers._replace(line=line),
            nodes,
            self.board.store(values),
            weights,
            self.scaling.eta(self.scaling.feedback(knobs["eta"])) * self.scaling.adc_step,
        )

    def longest_delay(self, load: Load, tick_cycles: int) -> int:
        """0 if the board cannot run such a load this fast."""
        board = self.board
        rows_cycles = (load.channels + load.biased - 1) * board.row_cycles
        input_cycles = load.channels * board.input_cycles // load.nodes
        if load.channels > board.max_channels or tick_cycles < (
            board.tick_cycles + rows_cycles + input_cycles
        ):
            return 0
        registers = self._arranged(load, Registers(tick_cycles))
        ahead = self._steps_ahead(registers)
        if _fifo_steps(registers) < max(1, 2 * ahead * board.resends):
            return 0
        line = self._longest_line(registers)
        least = max(MIN_LINE, 2 * ahead * load.nodes * board.resends)
        return max(0, line - registers.lead_in) if line >= least else 0

    def _fits(self, load: Load, delay: int, tick_cycles: int) -> bool:
        return delay <= self.longest_delay(load, tick_cycles)

    def _arranged(self, load: Load, base: Registers) -> Registers:
        """All but the line's length. A bias level of 1 stands for any."""
        board, step_s = self.board, load.nodes * base.tick_cycles / self.board.clock_hz
        lead_in = math.ceil(SETTLE_TIME_CONSTANTS / self.theta(base.tick_cycles))
        registers = base._replace(
            nodes=load.nodes,
            channels=load.channels,
            bias_level=int(load.biased),
            lead_in=lead_in * load.waiting,
            readout_bytes=load.readout_bytes,
            frame_states=board.max_frame_states,
        )
        if board.resends:
            states = int(FRAME_S * board.clock_hz / base.tick_cycles)
            registers = registers._replace(frame_states=min(max(1, states), board.max_frame_states))
            steps = QUEUED_STEPS + int(QUEUED_S / step_s)
        else:  # Enough to play on while the next frame is parsed.
            steps = 1 if load.waiting or load.channels == 1 else SHORTEST_FIFO // load.channels
        words = max(SHORTEST_FIFO, (_kept_steps(registers) + steps) * load.channels)
        registers = registers._replace(fifo=min(1 << (words - 1).bit_length(), board.max_fifo))
        # The host must be able to send all of these before it hears anything.
        frame_steps = board.max_payload // 2 // load.channels
        if board.resends:
            steps = min(_window(board, registers) // 2, 32 * frame_steps)
        else:
            steps = min(_fifo_steps(registers), frame_steps)
        return registers._replace(prefill=load.channels * (1 if load.waiting else max(1, steps)))

    def _steps_ahead(self, registers: Registers) -> int:
        """The drive that covers the host's latency. It learns of progress two frames late."""
        if registers.lead_in:
            return 0
        slots = self.host_latency_s * self.board.clock_hz / registers.tick_cycles
        return math.ceil((slots + 2 * registers.frame_states) / registers.nodes)

    def _longest_line(self, registers: Registers) -> int:
        board, queue_bytes = self.board, self.board.least_queue_bytes
        if not board.resends:
            frame_steps = board.max_payload // 2 // registers.channels
            frames = math.ceil(self._steps_ahead(registers) / frame_steps)
            frame_bytes = board.max_payload + wire.OVERHEAD
            queue_bytes = max(queue_bytes, frames * frame_bytes + STOP_BYTES)
        return (_free_bytes(board, registers) - queue_bytes) // board.stored(2) * 2

    def _refusal(self, whole: Load, choices: list[Load], base: Registers) -> BadInput:
        board, delay = self.board, base.delay
        longest = max(self.longest_delay(choice, base.tick_cycles) for choice in choices)
        ticks = range(base.tick_cycles, board.longest_tick + 1)
        first = bisect_left(
            ticks, True, key=lambda t: any(self._fits(c, delay, t) for c in choices)
        )
        remedies = [f"a delay of at most {longest}"] if longest >= board.least_delay else []
        if first < len(ticks):
            theta = math.ceil(self.theta(ticks[first]) * 1000) / 1000
            remedies.append(f"theta of at least {theta:g}")
        return BadInput(
            f"The {board.name} cannot hold {whole.nodes:,} node(s) on {whole.channels} input "
            f"channel(s) with a delay of {delay} at {board.clock_hz / base.tick_cycles:,.0f} slots "
            f"a second{', and wait for its inputs' * whole.waiting}. Nothing was sent. "
            f"Use {', or '.join(remedies) or 'a shorter delay and longer slots'}."
        )


def _shortest_line(readings: int) -> int:
    return max(MIN_LINE, readings + readings % 2)


def _free_bytes(board: Identity, registers: Registers) -> int:
    """What is left of the pool for the delay line and the queue."""
    mask = board.stored(registers.nodes * (registers.channels + bool(registers.bias_level)))
    return board.pool_bytes - 2 * registers.fifo - mask - (registers.readout_bytes + 3) // 4 * 4


def _kept_steps(registers: Registers) -> int:
    """Played steps that stay in the fifo: the present one, or all that a lead-in touches."""
    return max(1, math.ceil(registers.lead_in / registers.nodes))


def _fifo_steps(registers: Registers) -> int:
    return registers.fifo // registers.channels - _kept_steps(registers)


def _window(board: Identity, registers: Registers) -> int:
    queued = int(QUEUED_S * board.clock_hz / registers.tick_cycles / registers.nodes)
    if board.resends:  # Every frame is parsed as it comes, so that a bad one shows in time.
        return min(_fifo_steps(registers), QUEUED_STEPS + queued)
    return min(_fifo_steps(registers), QUEUED_STEPS) + queued
