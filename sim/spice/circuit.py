"""Run the reference node in ngspice, open or closed through an ideal delay line."""

import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, InstrumentFault
from sim.options import one_of

NETLIST = Path(__file__).with_name("reference_node.cir")
CURVE_RANGE_V = 10.0
PINS = ("delayed", "drive")
EDGE = 0.01
"""How much of a slot the drive takes to reach its next level."""


def drawn(netlist: Path) -> dict[str, str]:
    """The parameters of the first subcircuit, with their values as SPICE writes them."""
    header = netlist.read_text(encoding="utf-8").partition(".subckt")[2].partition("\n\n")[0]
    return dict(re.findall(r"(\w+)=(\S+)", header))


@dataclass(frozen=True)
class Circuit:
    parts: Mapping[str, float] = field(default_factory=dict)
    """Values for the parameters of the subcircuit, such as r_eta, in ohms, farads and volts."""
    delay_s: float = 2e-3
    celsius: float = 27.0

    def __post_init__(self) -> None:
        # ngspice passes over a name that it does not know, and simulates the circuit as drawn.
        for name in self.parts:
            one_of("part", name, drawn(NETLIST))

    def transfer_curve(self, input_v: Floats, pin: str = "delayed") -> Floats:
        """The settled output for each voltage at one input, with the other grounded."""
        (other,) = set(PINS) - {one_of("pin", pin, PINS)}
        low, high = input_v.min(), input_v.max()
        swept, out = self.run(
            f"Vswept {pin} 0 0\nVother {other} 0 0", f"dc Vswept {low} {high} {(high - low) / 4000}"
        )
        return np.interp(input_v, swept, out)

    def close_loop(self, drive_v: Floats, slot_s: float, samples: int = 4) -> Floats:
        """Hold each voltage for a slot. Return the output at the end of each part of a slot."""
        starts = slot_s * np.arange(len(drive_v))
        half = EDGE * slot_s / 2
        corners = np.column_stack([starts + half, drive_v, starts + slot_s - half, drive_v])
        table = np.vstack([[0, 0], corners.reshape(-1, 2), [starts[-1] + 9 * slot_s, drive_v[-1]]])
        # Inline PWL takes quadratic time. A file source sets no breakpoints, hence the pulse.
        # REL and ABS keep the line from adding a breakpoint for each one that goes round.
        wiring = f"""
Adrive %v([drive]) levels
.model levels filesource(file="drive.txt" amploffset=[0] amplscale=[1])
Vedges edges 0 pulse(0 1 {slot_s - half} {2 * half} {2 * half} {slot_s - 2 * half} {2 * slot_s})
Esend send 0 out 0 1
Tline send 0 far 0 z0=50 td={self.delay_s} rel=10 abs=1e9
Rend far 0 50
Ereceive delayed 0 far 0 1
"""
        step_s = min(slot_s / 10, 2e-6)
        stop_s = slot_s * len(drive_v)
        time_s, out = self.run(wiring, f"tran {step_s} {stop_s} 0 {step_s} uic", table)
        if time_s[-1] < stop_s - step_s:
            raise InstrumentFault(f"ngspice did not converge after {time_s[-1]:.4g} s.")
        return np.interp(slot_s / samples * np.arange(1, samples * len(drive_v) + 1), time_s, out)

    def run(
        self, wiring: str, analysis: str, drive: Floats | None = None, probes: str = "out"
    ) -> Floats:
        """A row of what the analysis steps through, then one for each probed net."""
        nets = " ".join(f"v({net})" for net in probes.split())
        parts = " ".join(f"{name}={value}" for name, value in self.parts.items())
        deck = (
            f"{NETLIST.read_text(encoding='utf-8')}\n"
            f"Xnode delayed drive out reference_node {parts}\n{wiring}\n"
            f".temp {self.celsius}\n.options reltol=1e-4\n.save {nets}\n"
            f".control\n{analysis}\nset numdgt=12\nset wr_singlescale\n"
            f"wrdata out.txt {nets}\nquit\n.endc\n.end\n"
        )
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "deck.cir").write_text(deck, encoding="utf-8")
            if drive is not None:
                np.savetxt(folder / "drive.txt", drive)
            try:
                done = subprocess.run(
                    ["ngspice", "-b", "deck.cir"], cwd=folder, capture_output=True, text=True
                )
            except FileNotFoundError:
                raise BadInput("ngspice is not installed. Run: apt install ngspice") from None
            if not (folder / "out.txt").exists():
                raise InstrumentFault(f"ngspice failed: {done.stderr.strip()[-400:]}")
            return np.loadtxt(folder / "out.txt").T


def perturbed_resistors(tolerance: float, seed: int, netlist: Path = NETLIST) -> dict[str, float]:
    """Parts with every resistor off by up to this share, evenly spread."""
    rng = np.random.default_rng(seed)
    return {
        name: 1e3 * float(value[:-1]) * (1 + tolerance * rng.uniform(-1, 1))
        for name, value in drawn(netlist).items()
        if value.endswith("k")
    }


@cache
def static_curve(
    celsius: float = 27.0, tolerance: float = 0.0, seed: int = 0
) -> tuple[Floats, Floats]:
    """Volts at the `delayed` pin, every 5 mV over +-10 V, and the settled volts out."""
    input_v = np.linspace(-CURVE_RANGE_V, CURVE_RANGE_V, 4001)
    output_v = Circuit(perturbed_resistors(tolerance, seed), celsius=celsius).transfer_curve(
        input_v
    )
    input_v.flags.writeable = output_v.flags.writeable = False
    return input_v, output_v
