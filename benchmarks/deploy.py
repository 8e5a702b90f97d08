"""python -m benchmarks.deploy [narma10] [readout] [pace]

On the virtual Pico, in emulated time. `narma10` takes about three CPU minutes a seed.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import mgrc_hw as mg
from mgrc_hw.analysis.metrics import nrmse
from mgrc_hw.device import Floats
from mgrc_hw.drivers.backends.mcu.tables import quantised
from mgrc_hw.drivers.readout import Readout
from sim.pico.board import RIG, VirtualPico, virtual_board
from sim.pico.terminal import Terminal, as_lines

SEEDS = range(3)
FASTEST = {"theta": 1 / 150_000 / RIG["time_constant_s"], "delay": 401}


def last(board: VirtualPico, event: str) -> float:
    return [each.value for each in board.events if each.name == event][-1]


def narma10(folder: Path) -> None:
    """A trained drive on the reference circuit's curve, with a gain that is 4% off."""
    rig = partial(virtual_board, folder, node="spice", node_gain=1.04)
    for seed in SEEDS:
        with rig() as board:
            changes, out = {"mask": "trained"}, folder / f"run-{seed}"
            run = mg.run(
                "narma10", bench=board.bench, settings=changes, seed=seed, out=out, report=False
            )
        problem = mg.make_task("narma10", seed=seed)
        inputs = problem.inputs[problem.split.test[0] - problem.washout :]
        scored = slice(problem.washout, problem.washout + len(run.targets))

        deployed = mg.deploy(run, source="serial", out=out / "serial.uf2")
        with rig(firmware=deployed.uf2, seed=1) as board, Terminal(board.port) as terminal:
            terminal.send(as_lines(inputs))
            found: dict[str, Floats] = {"serial lines": terminal.answers(len(inputs))[scored, 1:]}

        deployed = mg.deploy(run, out=out / "pin.uf2")
        np.savetxt(
            volts := out / "volts.txt", np.interp(inputs, deployed.inputs[0].pin_range, [0, 3.3])
        )
        pin = partial(rig, firmware=deployed.uf2, sensors=volts, sensor_rate_hz=deployed.rate_hz)
        with pin(seed=2, await_host=1) as board, Terminal(board.port) as terminal:
            found["pin"] = terminal.answers(len(inputs))[scored, 1:]
        with pin(seed=3, usb=0) as board:
            board.wait_for("sensors-ended", timeout_s=900)
            board.sleep(0.1)
        duties = [event.value for event in board.events if event.name == "answer"]
        found["pin to PWM, no USB"] = np.interp(duties, [0, 1], deployed.pwm_range)[
            : len(run.targets), None
        ]

        host, targets = run.metrics["nrmse"], problem.targets[problem.split.test]
        weights, states = run.trained().model.readout.coef_, run.recording.states
        whole, units = quantised(weights)
        rounding = np.sqrt(np.mean((states @ (whole * units - weights).T) ** 2)) / targets.std()
        print(
            f"seed {seed}: host's NRMSE {host:.4f}; 16-bit weights move the output by "
            f"{rounding:.5f}"
        )
        for name, answers in found.items():
            score = nrmse(targets, answers)
            print(f"  {name}: {score:.4f}, {score / host:.3f} of the host's", flush=True)


def readout(folder: Path) -> None:
    """The processor's load at 400 nodes and 150,000 slots a second, with every state sent."""
    rng, mask = np.random.default_rng(0), mg.make_mask(400, seed=0)[None]
    with virtual_board(folder) as board, mg.open_bench(board.bench) as device:
        device.configure(**FASTEST)
        for outputs in (0, 1, 10, 16):
            own = Readout(rng.normal(size=(outputs, 400)), np.zeros(outputs)) if outputs else None
            inputs = rng.uniform(-1, 1, (500, 1))
            with board.awaiting("load"), device.stream([inputs], mask, readout=own) as chunks:
                steps = sum(len(chunk.states) for chunk in chunks)
            print(f"{outputs} output(s), {steps} steps: load {last(board, 'load'):.1%}", flush=True)


def pace(folder: Path) -> None:
    """Whether a deployed board keeps the highest rate that `deploy` allows, and its load."""
    rng = np.random.default_rng(0)
    for nodes, channels, outputs in ((400, 1, 10), (10, 1, 1), (10, 3, 16)):
        inputs = rng.uniform(0, 1, (1000, channels))
        data: Any = {"inputs": inputs, "targets": inputs @ rng.normal(size=(channels, outputs))}
        with virtual_board(folder) as board:
            changes = FASTEST | {"nodes": nodes, "delay": nodes + 1, "theta": 0.21}
            out = folder / f"pace-{nodes}-{outputs}"
            run = mg.run(
                "regress", bench=board.bench, settings=changes, out=out, report=False, **data
            )
        deployed = mg.deploy(run, out=True)
        with (
            virtual_board(folder, firmware=deployed.uf2, await_host=1) as board,
            Terminal(board.port) as terminal,
        ):
            terminal.rows(1100)
        times = np.array([event.time_s for event in board.events if event.name == "answer"])
        late = times - np.arange(len(times)) / deployed.rate_hz
        print(
            f"{nodes} nodes, {channels} pin(s), {outputs} output(s): {deployed.rate_hz:,.0f} "
            f"samples a second; the delay of {len(times):,} answers varies by "
            f"{np.ptp(late) * 1e3:.2f} ms",
            flush=True,
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("narma10", "readout", "pace"):
        with tempfile.TemporaryDirectory() as scratch:
            {"narma10": narma10, "readout": readout, "pace": pace}[part](Path(scratch))
