"""python -m benchmarks.calibration_rigs [spice] [emulators]

Calibrate the plants that the fit was not written against: the reference circuit in ngspice, and
the virtual benches, each with errors that its bench file does not know of.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from scipy.optimize import curve_fit

import sim.daq
import sim.visa
from mgrc_hw import open_bench
from mgrc_hw.analysis.identification.estimate import Estimate
from mgrc_hw.analysis.identification.fit import identify
from mgrc_hw.device import Floats
from mgrc_hw.experiments.calibrate.record import calibrate
from sim.mcu.board import virtual_board
from sim.options import one_of
from sim.spice.circuit import Circuit

Row = tuple[str, dict[str, Estimate], float, float]
"""A rig, what was measured on it, and its true eta and gamma."""
SLOT_S = 20e-6
CIRCUITS = {
    "as drawn": Circuit(),
    "R12 39k, R2 20k": Circuit({"r_eta": 39e3, "c_node": 2.7e-9, "r_gamma": 20e3}),
    "R12 27k, R2 8.2k": Circuit({"r_eta": 27e3, "c_node": 3.9e-9, "r_gamma": 8.2e3}),
    "as drawn, 45 C": Circuit(celsius=45),
}


def static_truth(circuit: Circuit) -> dict[str, float]:
    """The Mackey-Glass curve nearest to a DC sweep of the open node, and the resistors' gamma."""

    def curve(w: Floats, eta: float, scale: float, p: float, shift: float, zero: float) -> Floats:
        return zero + eta * (w + shift) / (1 + np.abs((w + shift) / scale) ** p)

    input_v = np.linspace(-4, 4, 401)
    output_v = circuit.transfer_curve(input_v)
    (eta, scale_v, p, *_), _ = curve_fit(curve, input_v, output_v, [1, 2, 8, 0, 0])
    gamma = 10e3 / circuit.parts.get("r_gamma", 12.4e3)
    return {"eta": eta, "gamma": gamma, "p": p, "scale_v": scale_v}


def spice() -> Iterator[Row]:
    for seed, (name, circuit) in enumerate(CIRCUITS.items()):
        truth = static_truth(circuit)
        levels_v = np.random.default_rng(seed).uniform(-3, 3, 400) / truth["gamma"]
        drive_v = np.repeat(levels_v, 5)
        fit = identify(np.repeat(drive_v, 4), circuit.close_loop(drive_v, SLOT_S), SLOT_S / 4)
        swept = ", ".join(f"{key} {value:.3f}" for key, value in truth.items())
        print(f"  DC sweep: {swept}. Closed loop: misfit {fit.misfit_share:.1%}.")
        yield f"ngspice, {name}", fit.parameters, truth["eta"], truth["gamma"]


def emulators() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["MGRC_HOME"] = name
        with virtual_board(folder, node_gain=1.05, p=7.5, noise_codes=0.5) as board:
            yield "MCU", _measured(board.bench, {}), 0.9 * 1.05, 0.8
        turned = {"eta": "1.31", "gamma": "0.72"}
        declared = {"eta = 1.31": "eta = 1.2", "gamma = 0.72": "gamma = 0.8"}
        analog: dict[str, AbstractContextManager[Path]] = {
            "DAQ, analog loop": sim.daq.serve(folder, **turned),
            "VISA, Keysight scope": sim.visa.serve(folder, scope="keysight", **turned),
            "VISA, Rigol scope": sim.visa.serve(folder, scope="rigol", **turned),
        }
        for rig, serving in analog.items():
            with serving as bench:
                yield rig, _measured(bench, declared), 1.31, 0.72
        with sim.daq.serve(folder, plant="node") as bench:
            edits = {"node_gain = 2.2": "node_gain = 2.0", "scale_v = 2.0": "scale_v = 1.9"}
            yield "DAQ, host-closed", _measured(bench, edits), 0.9 * 1.1, 0.8 * 1.9 / 2


def _measured(bench: Path, edits: dict[str, str]) -> dict[str, Estimate]:
    text = bench.read_text(encoding="utf-8")
    for true, wrong in edits.items():
        assert true in text, true
        text = text.replace(true, wrong)
    bench.write_text(text, encoding="utf-8")
    with open_bench(bench, calibration=False) as device:
        return calibrate(device).record.parameters


def main(names: list[str]) -> None:
    parts = {"spice": spice, "emulators": emulators}
    for part in names or parts:
        for rig, found, eta, gamma in parts[one_of("part", part, parts)]():
            cells = [
                f"{name} {found[name].value:.4f} +- {found[name].stderr:.4f} "
                f"(true {true:.4f}, {(found[name].value or 0) / true - 1:+.2%})"
                for name, true in (("eta", eta), ("gamma", gamma))
            ]
            print(f"{rig:26}", *cells, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
