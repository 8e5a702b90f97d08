"""The scores of the trained drive, as medians and ranges over seeds 0 to 9.

    python -m benchmarks.drive [PART...] [seeds=FIRST:STOP]

Each part is a function of `PARTS`. Those with measured data read it as benchmarks.tasks does.
"""

import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import mgrc_hw as mg
from benchmarks.tasks import CASES
from benchmarks.timing import fastest_s
from mgrc_hw.analysis.metrics import nrmse
from mgrc_hw.errors import MgrcError
from mgrc_hw.models.drive import Drive, Lesson, Model, Plant
from mgrc_hw.physics.loop import LoopParameters
from mgrc_hw.physics.nonlinearity import mackey_glass
from sim.held_loop import open_held_loop
from sim.mcu.board import virtual_board
from sim.plants import Curve
from sim.spice.board import Board

FIGURE = Path(__file__).parents[1] / "docs" / "guide" / "trained-drive.svg"
NODES, DRIFT, GAIN_ERROR = (20, 50, 100, 200), 0.025, 1.04
SHORTER = {"train": 2500, "test": 800}
"""For ngspice, which takes a millisecond for each slot."""
Scores = dict[str, float]


@contextmanager
def new_lab() -> Iterator[Path]:
    """An empty folder to work in, with no calibrations."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["MGRC_HOME"] = folder
        yield Path(folder)


def trained(seed: int, settings: dict[str, Any], **call: Any) -> Any:
    options: Any = {"task": "narma10", "bench": "sim-12bit", "report": False} | call
    return mg.run(**options, seed=seed, settings={"mask": "trained", **settings})


def scores(run: mg.Run) -> Scores:
    key = "nrmse" if run.metrics.accuracy is None else "accuracy"
    return {"trained": run.metrics[key]} | {name: each[key] for name, each in run.baselines.items()}


def on_the_firmware(seed: int, nodes: int, **call: Any) -> Scores:
    with virtual_board(Path.cwd(), node="spice", node_gain=GAIN_ERROR, seed=seed) as board:
        run = trained(seed, {"nodes": nodes}, bench=board.bench, **call)
    return scores(run) | {"rig seconds to refine": run.drive.refine_s}


def speakers(seed: int) -> Scores:
    """The mean over the speakers, each left out in turn."""
    rows = trained(seed, {}, **CASES["digits-speakers"], jobs=1).repeats
    names = dict.fromkeys(row.name for row in rows)
    return {n: np.mean([row.metrics.accuracy for row in rows if row.name == n]) for n in names}


def room(seed: int) -> Scores:
    """Calibrated at 22 and 27 C, trained at 27 C, and then used at other temperatures."""

    def at(celsius: float) -> Any:
        return open_held_loop(Curve("spice", celsius), seed=seed + round(100 * celsius))

    with at(22) as rig:
        mg.calibrate(bench=rig, report=False)
    with at(27) as rig:
        mg.calibrate(bench=rig, report=False)
        hardy, usual = (trained(seed, each, bench=rig) for each in ({"drift": DRIFT}, {}))
    found = {"for drift, at 27 C": hardy.metrics.nrmse, "as usual, at 27 C": usual.metrics.nrmse}
    problem = mg.make_task("narma10", seed)
    inputs = problem.inputs[problem.split.test[0] - problem.washout :]
    for celsius in (24, 30):
        with at(celsius) as rig:
            again = hardy.predict(inputs, bench=rig)[problem.washout :]
        found[f"for drift, at {celsius} C"] = nrmse(hardy.targets, again.reshape(-1, 1))
    for name, run in (("for drift", hardy), ("as usual", usual)):
        with at(35) as rig:
            fresh = mg.refresh(run, bench=rig, report=False)
        found[f"{name}, refreshed at 35 C, over its first score"] = (
            fresh.metrics.nrmse / fresh.refresh.when_trained.nrmse
        )
    return found | {"rig seconds to refresh": fresh.refresh.rig_time_s}


def second_pole(seed: int) -> Scores:
    found: Scores = {}
    with open_held_loop(Curve("spice"), second_pole=0.15, seed=seed) as rig:
        for name, settings in (("unrefined", {"refine_s": 0}), ("refined", {})):
            run = trained(seed, settings | {"theta": 1.5}, bench=rig)
            found |= {name: run.metrics.nrmse, f"rig seconds, {name}": run.drive.refine_s}
    return found | {"predicted validation": run.drive.validation_nrmse.predicted}


def ngspice(seed: int) -> Scores:
    """A drive that was trained on the circuit's static curve, in the whole circuit's transient."""
    with open_held_loop(Curve("spice"), seed=seed) as rig:
        run = trained(seed, {}, bench=rig, **SHORTER)
        record = rig.calibration
    assert record
    assert record.correction
    played, problem = run.recording, mg.make_task("narma10", seed, **SHORTER)
    now, factors = played.settings, record.correction
    drive = now["gamma"] * np.outer(played.inputs, played.mask) + played.node_bias + now["bias"]
    eta = now["eta"] / factors.eta_factor
    commanded = (
        drive - factors.bias_offset - factors.state_factor * factors.state_offset_per_eta * eta
    )
    states = Board().states(
        commanded / factors.gamma_factor,
        eta,
        now["theta"] / factors.theta_factor,
        round(now["delay"]),
        seed,
    )
    train, test = problem.split.fitted, problem.split.test
    outputs = mg.RidgeReadout().fit(states[train], problem.targets[train]).predict(states[test])
    return {"static curve": run.metrics.nrmse, "ngspice": nrmse(problem.targets[test], outputs)}


def nodes(seed: int) -> Scores:
    found: Scores = {}
    for count in NODES:
        each = scores(trained(seed, {"nodes": count}))
        found |= {f"trained {count}": each["trained"], f"random {count}": each["random_mask"]}
    return found | {"nvar": each["nvar"]}


def draw(found: dict[str, list[float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, label in (("random", "random mask"), ("trained", "trained drive")):
        low, middle, high = np.percentile([found[f"{name} {n}"] for n in NODES], (25, 50, 75), 1)
        [line] = axes.plot(NODES, middle, "o-", label=label)
        axes.fill_between(NODES, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.axhline(np.median(found["nvar"]), color="0.3", linestyle="--", label="NVAR, with no rig")
    axes.set(xscale="log", yscale="log", xlabel="Virtual nodes", ylabel="Test NRMSE")
    axes.set_title("NARMA10 with 12-bit converters: median and quartiles over seeds", size=10)
    axes.minorticks_off()
    axes.set_xticks(NODES, map(str, NODES))
    axes.set_yticks(ticks := (0.05, 0.1, 0.2, 0.5), map(str, ticks))
    axes.legend(frameon=False)
    figure.savefig(FIGURE, metadata={"Date": None, "Creator": None})


def speed(seed: int) -> Scores:
    import torch

    from benchmarks.torch_drive import loss

    torch.set_num_threads(1)
    problem, rng = mg.make_task("narma10", seed), np.random.default_rng(seed)
    rows = problem.split.with_validation().train
    inputs = 4 * problem.inputs[: rows[-1] + 1] - 1
    lesson = Lesson(inputs, rows[:, None] + np.arange(2), problem.targets[rows], problem.washout)
    loop = LoopParameters(0.95, 1, 0, mackey_glass(8), 3, 101, hold=True)
    drive = Drive(rng.uniform(-0.1, 0.1, (1, 100)), np.full(100, 0.05), 0.95)
    model = Model(Plant(loop, noise=2e-4, drive_noise=3e-4), lesson, rng)
    mask, bias, eta = [
        torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in drive
    ]
    ours, theirs = fastest_s(
        lambda: model.loss_and_gradient(drive, [slice(None)]),
        lambda: loss(mask, bias, eta, loop, lesson, 2e-4).backward(),
        rounds=3,
    )
    return {"PyTorch's time over ours": theirs / ours}


PARTS: dict[str, Callable[[int], Scores]] = {
    "firmware": lambda seed: on_the_firmware(seed, 100),
    "nodes": nodes,
    "laser": lambda seed: scores(trained(seed, {"nodes": 200}, **CASES["laser"])),
    "waveforms": lambda seed: on_the_firmware(seed, 20, task="waveforms3-hard", outputs=3),
    "one-output": lambda seed: scores(trained(seed, {"nodes": 20}, task="waveforms3-hard")),
    "digits": lambda seed: scores(trained(seed, {}, **CASES["digits"])),
    "speakers": speakers,
    "room": room,
    "second-pole": second_pole,
    "ngspice": ngspice,
    "speed": speed,
}


def measure(part: str, seeds: range) -> None:
    found = defaultdict(list)
    for seed in seeds:
        try:
            with new_lab():
                each = PARTS[part](seed)
        except MgrcError as error:
            print(f"{part}, seed {seed}: REFUSED: {error}", flush=True)
            continue
        print(f"{part}, seed {seed}:", *(f"{k} {v:.4g};" for k, v in each.items()), flush=True)
        for name, value in each.items():
            found[name].append(value)
    for name, values in found.items():
        low, middle, high = np.percentile(values, (0, 50, 100))
        print(f"{part}, {name}: {middle:.4g} ({low:.4g} to {high:.4g}) of {len(values)}")
    if part == "nodes":
        draw(found)


if __name__ == "__main__":
    chosen = next((word[6:] for word in sys.argv if word.startswith("seeds=")), "0:10")
    for name in [word for word in sys.argv[1:] if "=" not in word] or PARTS:
        measure(name, range(*map(int, chosen.split(":"))))
