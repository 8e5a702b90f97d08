"""The Pico rig's analog side in ngspice, from the DAC's ladder to the ADC's sampling capacitor."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

from mgrc_hw.device import Floats
from mgrc_hw.errors import InstrumentFault
from sim.options import one_of
from sim.spice.circuit import NETLIST, Circuit, drawn

RIG = NETLIST.with_name("pico_rig.cir")
REFERENCE_V = 3.0
CODE_V = REFERENCE_V / 4096
R12 = 71.5e3
OP_AMPS = {
    "TL074": {"bandwidth": 3e6, "slew": 13e6, "rail": 10.5},
    "OPA4197": {"bandwidth": 10e6, "slew": 20e6, "rail": 11.9},
    "OPA2810": {"bandwidth": 70e6, "slew": 192e6, "rail": 11.9},
}
EDGE_S, STEPS_A_SLOT = 5e-9, 50
"""Twenty times as many steps move a reading by under 0.1 codes rms."""


class Miss(NamedTuple):
    """How far the readings are from the settled curve with the best low-pass and latency."""

    share: float
    """RMS, over the readings' standard deviation."""
    codes: float
    time_constant_s: float
    latency_s: float


@dataclass(frozen=True)
class PicoRig:
    op_amp: str = "OPA4197"
    node: Mapping[str, float] = field(default_factory=dict)
    """Values for the node's parts. Its capacitor is 470 pF unless `c_node` is among them."""
    parts: Mapping[str, float] = field(default_factory=dict)
    """Values for the resistors round it, and `enable` or `powered` as 0."""
    celsius: float = 27.0

    def __post_init__(self) -> None:
        one_of("op-amp", self.op_amp, OP_AMPS)
        for name in self.parts:
            one_of("part", name, drawn(RIG))

    def sweep(self) -> Floats:
        """Rows of settled volts: the DAC, the node's input and output, the ADC and its supply."""
        analysis = f"dc Vcode 0 {REFERENCE_V - CODE_V / 2} {CODE_V}"
        return self._run("Vcode code 0 0", analysis, "delayed out held xrig.reference")

    def readings(self, codes: np.ndarray, slot_s: float) -> Floats:
        """The ADC's input at the end of each slot, in codes, for a DAC code a slot from rest."""
        ends = slot_s * np.arange(1, len(codes) + 1)
        corners = np.column_stack([ends - slot_s + EDGE_S, codes * CODE_V, ends, codes * CODE_V])
        levels = "\n+ ".join(" ".join(f"{value:.10g}" for value in row) for row in corners)
        source = f"Vcode code 0 pwl(0 {REFERENCE_V / 2} {levels})"
        step_s = slot_s / STEPS_A_SLOT
        analysis = f"tran {step_s} {ends[-1]} 0 {step_s}"
        time_s, held_v = self._run(source, analysis, "held")
        if time_s[-1] < ends[-1] - step_s:
            raise InstrumentFault(f"ngspice did not converge after {time_s[-1]:.4g} s.")
        return np.interp(ends, time_s, held_v) / CODE_V

    def miss(self, slot_s: float, peak_v: float = 5.0, slots: int = 400) -> Miss:
        """For a drive that jumps, in every slot, to a random level within +-`peak_v`."""
        _, input_v, _, adc_v, _ = self.sweep()
        drive_v = np.random.default_rng(0).uniform(-peak_v, peak_v, slots)
        codes, curve = np.searchsorted(input_v, drive_v), adc_v / CODE_V
        settled, read = curve[codes] - curve[2048], self.readings(codes, slot_s) - curve[2048]

        def residual(values: Floats) -> Floats:
            theta, late = values
            kept, fresh = np.exp(-theta), -np.expm1(-theta * (1 - late))
            return lfilter([fresh, 1 - kept - fresh], [1, -kept], settled) - read

        fit = least_squares(residual, [1.0, 0.0])
        rms = float(np.sqrt(np.mean(fit.fun**2)))
        return Miss(rms / read.std(), rms, slot_s / fit.x[0], slot_s * fit.x[1])

    def _run(self, source: str, analysis: str, probes: str) -> Floats:
        amplifier = OP_AMPS[self.op_amp]
        parts = " ".join(f"{name}={value}" for name, value in {**amplifier, **self.parts}.items())
        wiring = (
            f"{RIG.read_text(encoding='utf-8')}\n"
            f"Xrig code delayed out held pico_rig {parts}\nVdrive drive 0 0\n{source}"
        )
        node = Circuit({"c_node": 470e-12, **amplifier, **self.node}, celsius=self.celsius)
        return node.run(wiring, analysis, probes=probes)
