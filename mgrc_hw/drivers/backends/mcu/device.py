"""The board as a `Device`."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from time import sleep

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
from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.link import Link
from mgrc_hw.drivers.backends.mcu.plan import (
    INT16_MAX,
    LATENCY_TIMER,
    LUMP_FREE_SLOT_S,
    MAX_TICK_CYCLES,
    Capacity,
    Plan,
    Scaling,
    split_mask,
)
from mgrc_hw.drivers.backends.mcu.run import Run, lookahead
from mgrc_hw.drivers.backends.mcu.self_check import check_adc, check_link, check_parking, check_soak
from mgrc_hw.drivers.backends.mcu.wire import MID_CODE, Registers
from mgrc_hw.drivers.drive_check import feedback_of
from mgrc_hw.errors import InstrumentFault
from mgrc_hw.physics.nonlinearity import MAX_P, MIN_P, Nonlinearity

DEFAULTS = {"eta": 0.9, "gamma": 0.8, "bias": 0.0, "theta": 0.2, "delay": 100.0, "raw": 0.0}
SETTLE_TIME_CONSTANTS = 12
NOISE_CODES = 4
"""The most that a reading is taken to stray: six standard deviations on a quiet rig."""
ROUNDING_CODES = 1.25
"""Half a DAC code each for the mask and the sum, and an eighth each for input and level."""
MAX_BIAS_SHARE = 0.95
"""Of the DAC's range. An input that cancels a larger bias would not fit in 16 bits."""


class Config(LoopConfig):
    port: str = Field(min_length=1)
    time_constant_s: float = Field(ge=10e-6, le=0.1)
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
        self._capacity = Capacity(board, config.host_latency_s, config.time_constant_s)
        self._scaling = scaling = Scaling(
            dac_step=config.dac_range_v / config.scale_v / MID_CODE,
            adc_step=config.adc_range_v / config.node_gain / config.scale_v / MID_CODE,
        )
        max_drive_v = min(config.limits.max_drive_v, config.dac_range_v * (1 - 1 / MID_CODE))
        self._max_code = min(MID_CODE - 1, int(max_drive_v / config.dac_range_v * MID_CODE + 1e-9))
        max_bias = MAX_BIAS_SHARE * MID_CODE * scaling.dac_step
        longest_delay = self._capacity.longest_delay(1, MAX_TICK_CYCLES)
        theta = self._capacity.theta
        self.info = DeviceInfo(
            identity=f"{board.name} with firmware protocol {wire.VERSION}",
            backend="mcu",
            plant="mackey-glass",
            drive=Channel("drive", "V", 12),
            reading=Channel("x", "", 12, MID_CODE * scaling.adc_step),
            knobs=(
                Knob("eta", 0, scaling.eta(INT16_MAX)),
                Knob("gamma", 0, 100),
                Knob("bias", -max_bias, max_bias),
                *([Knob("p", node.p, node.p, "fixed")] if node.p else []),
                Knob("theta", theta(board.tick_cycles), theta(MAX_TICK_CYCLES)),
                Knob("delay", board.least_delay, longest_delay),
                Knob("hold", 1, 1, "fixed", whole=True),
                Knob("raw", 0, 1, whole=True),
            ),
            limits=config.limits.model_copy(update={"max_drive_v": max_drive_v}).limits(),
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
            self._registers = self._link.load(self._to_registers(requested))
            self._requested = requested
        config, scaling, registers = self._config, self._scaling, self._registers
        read_back = {
            "eta": scaling.eta(scaling.feedback(requested["eta"])),
            "gamma": scaling.gamma(registers.gamma, scaling.split_gamma(requested["gamma"])[1]),
            "bias": scaling.bias(registers.offset),
            "theta": self._capacity.theta(registers.tick_cycles),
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
                gain_v=config.scale_v * read_back["gamma"],
                offset_v=config.scale_v * read_back["bias"],
                feedback_v=config.scale_v * (eta * peak + rounding),
                feedback=replace(feedback, parks_at_once=True),
            ),
        )

    def node(self) -> Nonlinearity:
        return self._node

    @contextmanager
    def stream(self, inputs: Iterable[Floats], mask: Floats) -> Iterator[Iterator[Chunk]]:
        settings, registers = self.configure(), self._registers
        if settings["raw"]:
            registers = registers._replace(delay=self._identity.least_delay)
        channels, nodes = mask.shape
        held = self._capacity.board_nodes(channels, nodes, registers.delay, registers.tick_cycles)
        levels, weights = split_mask(mask, held)
        queue_bytes = self._capacity.queue_bytes(held, registers.delay)
        plan = Plan(
            nodes=nodes,
            board_nodes=held,
            weights=weights * self._scaling.split_gamma(self._requested["gamma"])[1],
            slot_s=settings.drive.slot_s,
            state_step=settings["eta"] * self._scaling.adc_step,
            queue_bytes=queue_bytes,
        )
        if not plan.survives_lumps(self._config.host_latency_s) and self._link.delivers_lumps():
            theta = self._capacity.theta(LUMP_FREE_SLOT_S * self._identity.clock_hz)
            raise InstrumentFault(
                f"The USB adapter on {self._link.port} delivers states in lumps, too far apart for "
                f"this run. Nothing was driven. {LATENCY_TIMER} Or use theta of at least "
                f"{theta * 1.01:.3g}."
            )
        self._link.load(registers._replace(nodes=held), wire.pack(levels))
        self._settle()
        run = Run(self._link, plan)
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

    def _to_registers(self, requested: dict[str, float]) -> Registers:
        scaling = self._scaling
        return Registers(
            tick_cycles=round(requested["theta"] / self._capacity.theta(1)),
            nodes=1,
            delay=round(requested["delay"]),
            feedback=0 if requested["raw"] else scaling.feedback(requested["eta"]),
            gamma=scaling.split_gamma(requested["gamma"])[0],
            offset=scaling.offset(requested["bias"]),
            lowest_code=MID_CODE - self._max_code,
            highest_code=MID_CODE + self._max_code,
        )
