"""python -m benchmarks.calibration_rigs [spice] [emulators] [twin]

Calibrate the plants that the fit was not written against: the reference circuit in ngspice, and
the virtual benches, each with errors that its bench file does not know of. Then compare a
virtual microcontroller that has the circuit's curve with its twin.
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
from mgrc_hw import make_task, open_bench
from mgrc_hw.analysis.identification.estimate import Estimate
from mgrc_hw.analysis.identification.fit import identify
from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.experiments.calibrate.record import calibrate
from mgrc_hw.experiments.calibrate.twin import twin
from mgrc_hw.learning.bench import Bench
from mgrc_hw.learning.evaluation import validation_nrmse
from mgrc_hw.learning.twins import TwinBench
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
SETTINGS = [
    {"eta": 0.9, "gamma": 0.1, "bias": 0.0, "theta": 0.6, "delay": 21},
    {"eta": 0.75, "gamma": 0.1, "bias": 0.945, "theta": 1.0, "delay": 31},
    {"eta": 0.8, "gamma": 0.5, "bias": 0.3, "theta": 0.5, "delay": 21},
    {"eta": 1.3, "gamma": 0.3, "bias": -0.5, "theta": 0.6, "delay": 23},
    {"eta": 0.5, "gamma": 2.0, "bias": 0.0, "theta": 0.6, "delay": 21},
]
"""On the straight part of the curve, on its falling side, over its peaks, and into its tails."""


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
        true_v = circuit.transfer_curve(fit.curve_input_v)
        error = np.sqrt(np.mean((fit.curve_v - true_v) ** 2)) / true_v.std()
        print(f"  DC sweep: {swept}. The {fit.node.kind} curve misses it by {error:.3%}.")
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


def errors_on_rig_and_twin(
    device: GuardedDevice, settings: dict[str, float], train: int = 1500
) -> tuple[float, float]:
    """The validation NRMSE of NARMA10 with 20 nodes."""
    problem, errors = make_task("narma10", train=train, test=50), []
    for bench in Bench(bench=device), TwinBench(twin(device), "twin"):
        bench.configure(problem, settings | {"nodes": 20, "input_low": -1, "input_high": 1}, 0)
        errors.append(validation_nrmse(problem, bench))
        bench.close()
    return errors[0], errors[1]


def twins() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        os.environ["MGRC_HOME"] = name
        with (
            virtual_board(Path(name), node="spice", node_gain=1.04) as board,
            open_bench(board.bench) as device,
        ):
            record = calibrate(device).record
            yield "MCU, circuit", record.parameters, 1.04 * record.commanded["eta"], 0.8
            for settings in SETTINGS:
                rig, double = errors_on_rig_and_twin(device, settings)
                print(f"{settings}: rig {rig:.4f}, twin {double:.4f}, {double / rig - 1:+.1%}")


def _measured(bench: Path, edits: dict[str, str]) -> dict[str, Estimate]:
    text = bench.read_text(encoding="utf-8")
    for true, wrong in edits.items():
        assert true in text, true
        text = text.replace(true, wrong)
    bench.write_text(text, encoding="utf-8")
    with open_bench(bench, calibration=False) as device:
        return calibrate(device).record.parameters


def main(names: list[str]) -> None:
    parts = {"spice": spice, "emulators": emulators, "twin": twins}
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
