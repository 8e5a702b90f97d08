"""python -m benchmarks.circuit [shifters] [TASK...]

Builds of the microcontroller rig with 1% resistors, in ngspice. `shifters` gives their offsets.
A task gives its validation error on the simulator with their curves, from 20 to 35 C and
uncalibrated, at the defaults for real rigs and at those for the formula.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from mgrc_hw import make_task
from mgrc_hw.learning.bench import Bench
from mgrc_hw.learning.encoding import without_rig_preset
from mgrc_hw.learning.evaluation import validation_nrmse
from sim.mcu.board import RIG
from sim.spice import Circuit, perturbed_resistors
from sim.spice.board import CODE_V, MID_CODE, SHIFTERS, Board

SEEDS = range(200, 210)
"""None of them had a part in choosing the defaults."""


def build(seed: int, celsius: float = 27.0) -> Board:
    node = Circuit(perturbed_resistors(0.01, seed), celsius=celsius)
    return Board(node, perturbed_resistors(0.01, 1000 + seed, SHIFTERS))


def simulated(board: Board, folder: Path) -> Path:
    """A bench file whose node is the whole way from the DAC to the ADC, in the stated volts."""
    dac_v, *_, adc_v = board.sweep()
    adc_range_v = RIG["adc_range_v"] / RIG["node_gain"]
    curve = (np.column_stack([dac_v, adc_v]) / CODE_V / MID_CODE - 1)[::8]
    curve *= RIG["dac_range_v"], adc_range_v
    np.savetxt(folder / "curve.csv", curve, delimiter=",", header="input_v,output_v", comments="")
    (folder / "rig.toml").write_text(
        f'version = 1\nbackend = "sim"\nhold = true\nscale_v = {RIG["scale_v"]}\n'
        '[node]\nkind = "table"\nfile = "curve.csv"\n[limits]\nmax_drive_v = 5.0\n'
        f"[converters]\nadc_bits = 12\nadc_range_v = {adc_range_v}\ndac_bits = 12\n"
        f"dac_range_v = {RIG['dac_range_v']}\nnoise_v = {0.5 * adc_range_v / MID_CODE}\n",
        encoding="utf-8",
    )
    return folder / "rig.toml"


def shifters(builds: int = 100) -> None:
    idle = np.array([build(seed).sweep()[:, MID_CODE] for seed in range(builds)])
    for name, off in (("mV at the node", 1e3 * idle[:, 1]), ("codes", idle[:, 3] / CODE_V - 2048)):
        print(f"At mid-scale: {off.std():.0f} {name} rms, {np.abs(off).max():.0f} at most")


def defaults(task: str, folder: Path) -> None:
    errors = np.empty((2, len(SEEDS)))
    for n, (seed, celsius) in enumerate(zip(SEEDS, np.linspace(20, 35, len(SEEDS)), strict=True)):
        problem = make_task(task, seed=seed)
        with Bench(bench=simulated(build(seed, celsius), folder)) as bench:
            for row, variant in enumerate((problem, without_rig_preset(problem))):
                bench.configure(variant, {}, seed)
                errors[row, n] = validation_nrmse(variant, bench)
    for name, each in zip(("real rigs", "the formula"), errors, strict=True):
        spread = f"{np.median(each):.3g} ({each.min():.3g} to {each.max():.3g})"
        print(f"{task}, with the defaults for {name}: validation NRMSE {spread}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for word in sys.argv[1:] or ("shifters", "narma10"):
            shifters() if word == "shifters" else defaults(word, Path(scratch))
