"""The simulated delay loop: ideal, or with converters, noise and hidden errors."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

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
from mgrc_hw.drivers.backend import MAX_DELAY_SLOTS, MAX_THETA, LoopConfig, Table
from mgrc_hw.drivers.drive_check import feedback_of
from mgrc_hw.masks import MAX_NODES
from mgrc_hw.physics.loop import REST, Converters, Loop, LoopParameters
from mgrc_hw.physics.loop_kernel import masked_drive
from mgrc_hw.physics.nonlinearity import MAX_P, MIN_P, Nonlinearity

CHUNK_STATES = 1 << 16
NOISE_SIGMAS = 6
KNOBS = (
    Knob("eta", 0, 10),
    Knob("gamma", 0, 100),
    Knob("bias", -10, 10),
    Knob("p", MIN_P, MAX_P),
    Knob("theta", 1e-3, MAX_THETA),
    Knob("delay", 0.01, MAX_DELAY_SLOTS),
    Knob("hold", 0, 1, whole=True),
    Knob("refine", 0.1, 64),
    Knob("even", 0, 1, whole=True),
)
DEFAULTS = {"eta": 0.9, "gamma": 0.8, "bias": 0, "p": 8, "theta": 0.2, "delay": 100, "refine": 1}


class ConvertersTable(Table):
    """`[converters]`. Both are bipolar, and the ADC reads the node's output, x / eta."""

    adc_bits: int = Field(ge=4, le=24)
    adc_range_v: PositiveFloat
    dac_bits: int = Field(ge=4, le=24)
    dac_range_v: PositiveFloat
    noise_v: NonNegativeFloat = 0.0


class ErrorsTable(Table):
    """`[errors]`: how the plant differs from its settings. Only calibration reveals these."""

    eta_factor: PositiveFloat = 1.0
    gamma_factor: PositiveFloat = 1.0
    """Of gamma and of bias, which leave by the same output."""
    offset_v: float = 0.0
    latency_slots: int = Field(default=0, ge=0, le=1000)


class Config(LoopConfig):
    time_constant_s: PositiveFloat = 100e-6
    scale_v: PositiveFloat = 1.0
    hold: bool = False
    analog: bool = False
    """The delayed state goes round inside the circuit, so slew and band are the input's alone."""
    feedback: NonNegativeFloat = 1.0
    """The share of the delayed state that reaches the node. At 0 the loop is open."""
    seed: NonNegativeInt = 0
    converters: ConvertersTable | None = None
    errors: ErrorsTable = ErrorsTable()

    def open(self) -> "Simulator":
        return Simulator(self)


class Simulator:
    def __init__(self, config: Config) -> None:
        self._config = config
        knobs = tuple(knob for knob in KNOBS if knob.name != "p" or config.node.has_p)
        self._requested = {k: v for k, v in DEFAULTS.items() if k != "p" or config.node.has_p}
        self._requested |= {"hold": config.hold, "even": 0}
        name = "Mackey-Glass" if config.node.has_p else config.node.kind
        self._seeds = np.random.default_rng(config.seed)
        table, limits = config.converters, config.limits
        if table and table.dac_range_v < limits.max_drive_v:
            limits = limits.model_copy(update={"max_drive_v": table.dac_range_v})
        full_scale = table.adc_range_v / config.scale_v if table else None
        self.info = DeviceInfo(
            identity=f"simulated {name} loop" + (" with converters" if table else ""),
            backend="sim",
            plant="mackey-glass",
            drive=Channel("drive", "V", table.dac_bits if table else None),
            reading=Channel("x", "", table.adc_bits if table else None, full_scale),
            knobs=knobs,
            limits=limits.limits(),
            max_nodes=MAX_NODES,
            simulated=True,
        )

    def configure(self, **settings: float) -> Settings:
        self._requested |= settings
        achieved, scale_v = self._achieved(), self._config.scale_v
        node, converters = self.node(), self._converters() or Converters()
        # A linear node has no bound, and no circuit to harm. Only its input is checked.
        eta = achieved["eta"] * self._config.feedback if math.isfinite(node.peak) else 0.0
        misread = REST + converters.adc_step / 2 + NOISE_SIGMAS * converters.noise
        feedback = feedback_of(
            node, eta, achieved["theta"], scale_v, misread, converters.dac_step / 2
        )
        return Settings(
            {
                name: Setting(float(self._requested[name]), float(value), "exact")
                for name, value in achieved.items()
            },
            Drive(
                slot_s=achieved["theta"] * self._config.time_constant_s,
                gain_v=scale_v * achieved["gamma"],
                offset_v=scale_v * achieved["bias"],
                feedback_v=scale_v * eta * node.peak if eta else 0.0,
                feedback=None if self._config.analog else feedback,
            ),
        )

    def node(self) -> Nonlinearity:
        return self._config.node.curve(self._config.scale_v, self._requested.get("p"))

    @contextmanager
    def stream(self, inputs: Iterable[Floats], mask: Floats) -> Iterator[Iterator[Chunk]]:
        # Each stream has its own noise, and the n-th stream of a bench always has the same.
        rng = self._seeds.spawn(1)[0] if self._config.converters else self._seeds
        yield self._play(Loop(self._plant(), self._converters(), rng), inputs, mask)

    def self_check(self) -> list[Finding]:
        return []

    def close(self) -> None:
        """A simulator has no output to park."""

    def _achieved(self) -> dict[str, float]:
        if self._requested["hold"]:
            return self._requested | {"delay": max(1, round(self._requested["delay"]))}
        return self._requested

    def _plant(self) -> LoopParameters:
        values, errors = self._achieved(), self._config.errors
        return LoopParameters(
            eta=values["eta"] * errors.eta_factor,
            gamma=values["gamma"] * errors.gamma_factor,
            bias=values["bias"] * errors.gamma_factor + errors.offset_v / self._config.scale_v,
            node=self.node(),
            theta=values["theta"],
            delay=values["delay"],
            hold=bool(values["hold"]),
            refine=values["refine"],
            feedback=self._config.feedback,
            even=bool(values["even"]),
        )

    def _converters(self) -> Converters | None:
        table, scale_v = self._config.converters, self._config.scale_v
        if table is None:
            return None
        return Converters(
            adc_step=2 * table.adc_range_v / scale_v / 2**table.adc_bits,
            adc_limit=table.adc_range_v / scale_v,
            dac_step=2 * table.dac_range_v / scale_v / 2**table.dac_bits,
            noise=table.noise_v / scale_v,
        )

    def _play(self, loop: Loop, inputs: Iterable[Floats], mask: Floats) -> Iterator[Chunk]:
        plant, start = loop.parameters, 0
        steps = max(1, CHUNK_STATES // mask.shape[1])
        in_flight = np.full(self._config.errors.latency_slots, plant.bias)
        for block in inputs:
            for first in range(0, len(block), steps):
                part = block[first : first + steps]
                drive = masked_drive(part, mask, plant.gamma, plant.bias).reshape(-1)
                if len(in_flight):
                    drive, in_flight = np.split(np.concatenate([in_flight, drive]), [len(drive)])
                yield Chunk(start, loop.play(drive).reshape(len(part), -1), loop.clipped)
                start += len(part)
