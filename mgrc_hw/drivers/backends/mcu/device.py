"""The board as a `Device`."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import partial
from time import sleep
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from mgrc_hw.device import (
    Channel,
    Chunk,
    DeviceInfo,
    Drive,
    Finding,
    Floats,
    Knob,
    Setting,
    Settings,
)
from mgrc_hw.drivers.backend import LoopConfig
from mgrc_hw.drivers.backends.mcu.answers import AnsweringRun, with_readout
from mgrc_hw.drivers.backends.mcu.link import Link
from mgrc_hw.drivers.backends.mcu.plan import (
    INT16_MAX,
    LATENCY_TIMER,
    LUMP_FREE_SLOT_S,
    SETTLE_TIME_CONSTANTS,
    Load,
    Plan,
    Planner,
    Scaling,
)
from mgrc_hw.drivers.backends.mcu.run import Run, lookahead
from mgrc_hw.drivers.backends.mcu.self_check import check_adc, check_link, check_parking, check_soak
from mgrc_hw.drivers.backends.mcu.wire import MID_CODE, Capability, Identity
from mgrc_hw.drivers.drive_check import DriveCheck, feedback_of
from mgrc_hw.drivers.readout import CannotCompute, Readout
from mgrc_hw.errors import InstrumentFault
from mgrc_hw.physics.nonlinearity import MAX_P, MIN_P, Nonlinearity

DEFAULTS = {"eta": 0.9, "gamma": 0.8, "bias": 0.0, "theta": 0.2, "delay": 100.0, "raw": 0.0}
NOISE_CODES = 4
"""The most that a reading is taken to stray: six standard deviations on a quiet rig."""
ROUNDING_CODES = 1.25
"""Half a DAC code each for the mask and the sum, and an eighth each for two levels."""
MAX_BIAS_SHARE = 0.95
"""Of the DAC's range. An input that cancels a larger bias would not fit in 16 bits."""


class Config(LoopConfig):
    port: str = Field(min_length=1)
    time_constant_s: float = Field(ge=1e-6, le=0.1)
    scale_v: PositiveFloat
    p: float | None = Field(None, ge=MIN_P, le=MAX_P)
    node_gain: PositiveFloat
    """The node's output over its curve's."""
    dac_range_v: PositiveFloat
    """Volts at the node's input from mid-scale to either end of the DAC's range."""
    adc_range_v: PositiveFloat
    """Volts at the node's output from mid-scale to either end of the ADC's range."""
    timeout_s: float = Field(5.0, ge=0.1, le=600)
    """How long the board may take to start, or to answer."""
    host_latency_s: float = Field(0.015, ge=0.005, le=0.03)
    """The least delay in this computer's answer that a run must survive."""

    def addresses(self) -> tuple[str, ...]:
        # /dev/serial/by-id gives a port a second name.
        return (os.path.realpath(self.port) if self.port.startswith("/") else self.port,)

    @property
    def max_drive_v(self) -> float:
        """The bench's limit, or the DAC's if that is lower."""
        return min(self.limits.max_drive_v, self.dac_range_v * (1 - 1 / MID_CODE))

    def planner(self, board: Identity) -> Planner:
        scaling = Scaling(
            dac_step=self.dac_range_v / self.scale_v / MID_CODE,
            adc_step=self.adc_range_v / self.node_gain / self.scale_v / MID_CODE,
        )
        max_code = min(MID_CODE - 1, int(self.max_drive_v / self.dac_range_v * MID_CODE + 1e-9))
        return Planner(board, scaling, max_code, self.host_latency_s, self.time_constant_s)

    def open(self) -> "Board":
        link = Link(self.port, self.timeout_s)
        with ExitStack() as on_failure:
            on_failure.callback(link.close)
            board = Board(self, link)
            on_failure.pop_all()
        return board


class Board:
    def __init__(self, config: Config, link: Link) -> None:
        self._config, self._link = config, link
        self._node = node = config.node.curve(config.scale_v, config.p)
        self._identity = board = link.greet()
        self._planner = planner = config.planner(board)
        self._scaling = scaling = planner.scaling
        max_bias = MAX_BIAS_SHARE * MID_CODE * scaling.dac_step
        longest_delay = planner.longest_delay(Load(), board.longest_tick)
        theta = planner.theta
        serial_number = board.serial_number and f" with serial number {board.serial_number}"
        self.info = DeviceInfo(
            identity=board.name + serial_number,
            backend="mcu",
            plant="mackey-glass",
            drive=Channel("drive", "V", 12),
            reading=Channel("x", "", 12, MID_CODE * scaling.adc_step),
            knobs=(
                Knob("eta", 0, scaling.eta(INT16_MAX)),
                Knob("gamma", 0, 100),
                Knob("bias", -max_bias, max_bias),
                *([Knob("p", node.p, node.p, "fixed")] if node.p else []),
                Knob("theta", theta(board.tick_cycles), theta(board.longest_tick)),
                Knob("delay", board.least_delay, longest_delay),
                Knob("hold", 1, 1, "fixed", whole=True),
                Knob("raw", 0, 1, whole=True),
            ),
            limits=config.limits.model_copy(update={"max_drive_v": config.max_drive_v}).limits(),
            max_nodes=longest_delay,
            lookahead=lookahead(board.tick_cycles / board.clock_hz),
        )
        # The delay line starts with zeros, so the ADC's offset reaches the output as a step.
        self._misread_codes = NOISE_CODES + abs(link.probe() or 0)
        self._requested: dict[str, float] = {}
        self.configure(
            **{
                knob.name: knob.nearest(DEFAULTS.get(knob.name, knob.low))
                for knob in self.info.knobs
            }
        )

    def configure(self, **settings: float) -> Settings:
        requested = self._requested | settings
        if requested != self._requested:
            self._registers = self._link.load(self._planner.registers(requested))
            self._requested = requested
        config, scaling, registers = self._config, self._scaling, self._registers
        read_back = {
            "eta": scaling.eta(scaling.feedback(requested["eta"])),
            "bias": scaling.bias(registers.offset),
            "theta": self._planner.theta(registers.tick_cycles),
            "delay": float(registers.delay),
        }
        details = {
            name: Setting(value, read_back[name], "read back")
            if name in read_back
            else Setting(value, value, "declared" if name == "p" else "exact")
            for name, value in requested.items()
        }
        # The roundings of reading, mask, input and code add up to less than this.
        eta = scaling.eta(registers.feedback)
        rounding = 2 * scaling.dac_step + eta * scaling.adc_step
        node, peak = self._node, self._node.peak
        errors = scaling.adc_step * self._misread_codes, scaling.dac_step * ROUNDING_CODES
        feedback = feedback_of(node, eta, read_back["theta"], config.scale_v, *errors)
        reach = self.info.limits.max_drive_v / config.scale_v
        if not (node.periodic or node.span[0] <= -reach <= reach <= node.span[1]):
            # Nothing is known of a real node beyond its table, except what the ADC can read.
            peak = max(peak, MID_CODE * scaling.adc_step)
            feedback = replace(feedback, steepest=math.inf, secant=math.inf)
        return Settings(
            details,
            Drive(
                slot_s=registers.tick_cycles / self._identity.clock_hz,
                gain_v=config.scale_v * requested["gamma"],
                offset_v=config.scale_v * read_back["bias"],
                feedback_v=config.scale_v * (eta * peak + rounding),
                feedback=replace(feedback, parks_at_once=True),
            ),
        )

    def node(self) -> Nonlinearity:
        return self._node

    def stream(
        self, inputs: Iterable[Floats], mask: Floats
    ) -> AbstractContextManager[Iterator[Chunk]]:
        return self._play(self._plan_for(inputs, mask, waiting=False), inputs)

    def waiting_stream(
        self, inputs: Iterable[Floats], mask: Floats
    ) -> AbstractContextManager[Iterator[Chunk]]:
        """Between blocks the board parks. It then replays a lead-in, which the guard cannot see."""
        plan = self._plan_for(inputs, mask, waiting=True)
        return self._play(plan, self._admitted(plan, mask, inputs))

    def answering_stream(
        self, inputs: Iterable[Floats], mask: Floats, readout: Readout, wait: bool
    ) -> AbstractContextManager[Iterator[Chunk]]:
        """The board holds what it feeds back to the peak limit, slot by slot."""
        waiting = wait or bool(readout.free_steps)
        plan, tables = with_readout(partial(self._plan_for, inputs, mask, waiting), readout)
        fed_back = None
        if readout.samples:
            if np.abs((corners := readout.samples.corners(mask)) @ plan.weights).max() > INT16_MAX:
                raise CannotCompute("The board's 16 bits do not hold all that may be fed back.")
            fed_back = np.resize(corners, (max(len(corners), readout.free_steps), len(mask)))
        blocks = self._admitted(plan, mask, inputs, fed_back) if waiting else inputs
        return self._play(plan, blocks, tables, partial(AnsweringRun, readout=readout))

    def for_deploying(self) -> dict[str, Any] | None:
        """What it takes to plan a run as the board is set now, once it is no longer there."""
        if not self._identity.capabilities & Capability.STAND_ALONE:
            return None
        config = self._config.model_dump(mode="json")
        return {"config": config, "identity": asdict(self._identity), "knobs": self._knobs()}

    def plan(self, mask: Floats, **options: Any) -> Plan:
        """`Planner.plan`, at the present settings."""
        return self._planner.plan(self._knobs(), mask, **options)

    def _knobs(self) -> dict[str, float]:
        return self._requested | {"theta": self._planner.theta(self._registers.tick_cycles)}

    def _admitted(
        self, plan: Plan, mask: Floats, inputs: Iterable[Floats], fed_back: Floats | None = None
    ) -> Iterator[Floats]:
        """Each block that is safe to play with pauses. `fed_back` bounds what the board adds."""
        replayed = mask.shape[1] // plan.registers.nodes * plan.registers.lead_in
        check = DriveCheck(self.info.limits, self.configure().drive, mask, "the bench file", True)
        if fed_back is not None:
            check.admit_in_any_order(fed_back, replayed)

        def admit(block: Floats) -> Floats:
            check.admit_with_pauses(block, replayed)
            return block

        return map(admit, inputs)

    def _plan_for(
        self, inputs: Iterable[Floats], mask: Floats, waiting: bool, readout_bytes: int = 0
    ) -> Plan:
        """A node bias comes as a last channel of ones. Where that is known, they are not sent."""
        known = inputs if isinstance(inputs, Sequence) else []
        biased = len(mask) > 1 and bool(known) and all((b[:, -1] == 1).all() for b in known)
        plan = self.plan(mask, biased=biased, waiting=waiting, readout_bytes=readout_bytes)
        if all(map(plan.holds, known)):
            return plan
        return self.plan(mask, waiting=waiting, on_host=True)

    @contextmanager
    def _play(
        self,
        plan: Plan,
        inputs: Iterable[Floats],
        tables: bytes = b"",
        kind: Callable[[Link, Plan], Run] = Run,
    ) -> Iterator[Iterator[Chunk]]:
        if not plan.survives_lumps(self._config.host_latency_s) and self._link.delivers_lumps():
            theta = self._planner.theta(LUMP_FREE_SLOT_S * self._identity.clock_hz)
            raise InstrumentFault(
                f"The USB adapter on {self._link.port} delivers states in lumps, too far apart for "
                f"this run. Nothing was driven. {LATENCY_TIMER} Or use theta of at least "
                f"{theta * 1.01:.3g}."
            )
        self._link.load(plan.registers, plan.mask_bytes + tables)
        self._settle()
        run = kind(self._link, plan)
        try:
            yield run.chunks(inputs)
        finally:
            parked = run.stop()
        if not parked:
            raise InstrumentFault(
                f"The board on {self._link.port} did not confirm that it parked. A working board "
                "parks by itself within a second: measure the output, and check the USB cable."
            )

    def self_check(self) -> list[Finding]:
        adc = check_adc(self._link)
        findings = [check_link(self._link), check_soak(self._link), adc]
        if all(finding.ok for finding in findings):
            before = self._requested
            try:
                findings.append(
                    check_parking(self, self._link, self._scaling.adc_step, self._settle)
                )
            finally:
                self.configure(**before)
        return findings

    def close(self) -> None:
        """Every stream has parked the output as it ended."""
        self._link.close()

    def _settle(self) -> None:
        """Let the node forget the last stream."""
        sleep(SETTLE_TIME_CONSTANTS * self._config.time_constant_s)
