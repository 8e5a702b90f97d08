"""The microcontroller rig's analog side in ngspice: level shifters and node, op-amps and all."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.errors import InstrumentFault
from sim.converters import MCP3201, MCP4921, error_at
from sim.mcu.board import ADC_RANGE, DAC_RANGE, DEFAULTS, RIG
from sim.options import one_of
from sim.spice.circuit import NETLIST, Circuit, drawn

SHIFTERS = NETLIST.with_name("level_shifters.cir")
REFERENCE_V, MID_CODE = 4.096, 2048
CODE_V = REFERENCE_V / 4096
DAC_SETTLING_S = 4.5e-6
FORGOTTEN = 12
"""Time constants after which the node keeps less than a code of its past."""


@dataclass(frozen=True)
class Board:
    node: Circuit = field(default_factory=lambda: Circuit({"c_node": 4.7e-9}))
    parts: Mapping[str, float] = field(default_factory=dict)
    """Values for the level shifters' resistors."""

    def __post_init__(self) -> None:
        for name in self.parts:
            one_of("part", name, drawn(SHIFTERS))

    def sweep(self) -> Floats:
        """Rows of settled volts: at the DAC, the node's input, the node's output and the ADC."""
        return self._run("Vdac dac 0 0", f"dc Vdac 0 {REFERENCE_V} {CODE_V}", "delayed out adc")

    def idle_v(self) -> float:
        """The node's input while the DAC's output floats, as it does at power-up."""
        return float(self._run("Idac dac 0 0", "dc Idac 0 1n 1n", "delayed")[1, 0])

    def states(self, drive: Floats, eta: float, theta: float, delay: int, seed: int = 0) -> Floats:
        """The states of the held loop from rest, with the virtual board's converters and noise.

        `drive` is gamma J + bias in units of x, a value a slot, and the states have its shape. A
        delay's worth of DAC codes follows from the readings before it, so each is one transient.
        """
        rng, slots = np.random.default_rng(seed), np.ravel(drive)
        lead_in = math.ceil(FORGOTTEN / theta)
        states, dac_v = np.zeros(delay + len(slots)), np.full(lead_in, REFERENCE_V / 2)
        for start in range(0, len(slots), delay):
            block = slots[start : start + delay]
            wanted = (block + states[start : start + len(block)]) / DAC_RANGE * MID_CODE
            codes = np.clip(np.rint(wanted), -MID_CODE, MID_CODE - 1)
            levels_v = CODE_V * (MID_CODE + codes + error_at(codes, MCP4921, 12))
            dac_v = np.r_[dac_v[-lead_in:], levels_v]
            read = self._held(dac_v, theta * RIG["time_constant_s"])[lead_in:] / CODE_V - MID_CODE
            read += DEFAULTS["noise_codes"] * rng.standard_normal(len(read))
            read = np.clip(np.rint(read + error_at(read, MCP3201, 12)), -MID_CODE, MID_CODE - 1)
            states[delay + start :][: len(block)] = eta * read * ADC_RANGE / MID_CODE
        return states[delay:].reshape(np.shape(drive))

    def _held(self, dac_v: Floats, slot_s: float) -> Floats:
        """The ADC's input at the end of each slot."""
        ends = slot_s * np.arange(1, len(dac_v) + 1)
        corners = np.column_stack([ends - slot_s + DAC_SETTLING_S, dac_v, ends, dac_v])
        levels = "\n+ ".join(" ".join(f"{value:.10g}" for value in row) for row in corners)
        step_s = min(slot_s, RIG["time_constant_s"]) / 10
        # This step alone holds the error to 0.2 codes. TRTOL keeps ngspice from halving it.
        analysis = f"option trtol=1000\ntran {step_s} {ends[-1]} 0 {step_s}"
        time_s, adc_v = self._run(f"Vdac dac 0 pwl({levels})", analysis, "adc")
        if time_s[-1] < ends[-1] - step_s:
            raise InstrumentFault(f"ngspice did not converge after {time_s[-1]:.4g} s.")
        return np.interp(ends, time_s, adc_v)

    def _run(self, source: str, analysis: str, probes: str) -> Floats:
        parts = " ".join(f"{name}={value}" for name, value in self.parts.items())
        wiring = (
            f"{SHIFTERS.read_text(encoding='utf-8')}\n"
            f"Xshifters dac delayed out adc level_shifters {parts}\nVdrive drive 0 0\n{source}"
        )
        return self.node.run(wiring, analysis, probes=probes)
