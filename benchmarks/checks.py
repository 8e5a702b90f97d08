"""The checks on every run: how often they refuse a healthy one, and the rig time that they take.

Name `healthy`, `dead` or `cost` to run only that part, and after it the benches to run it on.
"""

import io
import os
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import sim.daq
import sim.visa
from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.acquisition import record
from mgrc_hw.bench import locate
from mgrc_hw.cli import main as mgrc
from mgrc_hw.device import Floats
from mgrc_hw.drivers.calibrated import CalibratedDevice
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.drivers.watch import Watch
from mgrc_hw.errors import BadReadings, InstrumentFault
from mgrc_hw.experiments.calibrate.record import calibrate
from sim.mcu.board import virtual_board

SEEDS = 50
SIMULATED, VIRTUAL = ("sim-12bit", "sim-shaker"), ("mcu", "analog", "host", "visa", "shaker")
POINTS = {
    "usual": {"eta": 0.65, "gamma": 1.0, "bias": 0.1, "theta": 2.5},
    "narma10": {"eta": 0.75, "gamma": 0.1, "bias": 0.945, "theta": 1.5},
    "tiny gamma": {"eta": 1.25, "gamma": 0.005, "bias": 0.035, "theta": 6.0},
    "saturated": {"eta": 0.5, "gamma": 1.05, "bias": 0.9, "theta": 1.0},
    "chaotic": {"eta": 1.8, "gamma": 0.05, "bias": 0.0, "theta": 0.3},
}
SHAPES = ("random", "smooth", "three tones", "stairs", "idle stretches", "constant")


@contextmanager
def opened(bench: str, seed: int, eta: float = 0.7) -> Iterator[GuardedDevice]:
    """A bench with its own noise and no calibration. `eta` is for a potentiometer."""
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, MGRC_HOME=name):
        folder, analog = Path(name), {"eta": str(eta), "seed": str(seed)}
        if bench in SIMULATED:
            (folder / "rig.toml").write_text(f"seed = {seed}\n{locate(bench).read_text()}")
            served: Any = nullcontext()
        elif bench == "mcu":
            served = virtual_board(folder, seed=seed)
        elif bench == "visa":
            served = sim.visa.serve(folder, ("keysight", "rigol")[seed % 2], **analog)
        elif bench == "analog":
            served = sim.daq.serve(folder, **analog)
        else:
            served = sim.daq.serve(folder, {"host": "node"}.get(bench, bench), seed=str(seed))
        with served, open_bench(next(folder.glob("*.toml"))) as device:
            yield device


def inputs_of(shape: str, steps: int, rng: np.random.Generator) -> Floats:
    turns, noise = 2 * np.pi * np.arange(steps) / steps, rng.uniform(-1, 1, steps)
    return {
        "random": noise,
        "smooth": np.sin(rng.uniform(1, 3) * turns + rng.uniform(0, 7)),
        "three tones": np.mean([np.sin(rng.uniform(3, 30) * turns) for _ in range(3)], axis=0),
        "stairs": np.resize(noise, 6)[np.arange(steps) * 6 // steps],
        "idle stretches": noise * (np.sin(3 * turns + rng.uniform(0, 7)) > 0.5),
        "constant": np.full(steps, rng.uniform(0.5, 1)),
    }[shape]


def set_up(
    device: GuardedDevice, point: str, shape: str, slots: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    if device.info.plant == "shaker":
        device.configure(slot_s=3.125e-3)
        size = np.abs(inputs_of(shape, slots // 40, rng)) * rng.choice([0.03, 0.2, 0.4])
        # A band lets the amplitude change only so fast.
        return np.convolve(size, np.ones(3) / 3, "same"), np.sin(np.arange(40) * np.pi / 20)
    nodes = int(rng.choice([1, 3, 20, 100]))
    settings = POINTS[point] | {"delay": max(21, nodes + 7)}
    device.configure(**device.info.settable(settings))
    gain = settings["gamma"] / device.configure()["gamma"]
    kind = "binary" if nodes < 20 or rng.random() < 0.5 else "uniform"
    mask = make_mask(nodes, kind, seed=int(rng.integers(1000)))
    return gain * inputs_of(shape, slots // nodes, rng), mask


def healthy(bench: str) -> None:
    """A simulator plays every case for each seed. A virtual bench plays two, and calibrates
    between them on every second seed."""
    runs, refused = 0, []
    cases = [(point, shape) for shape in SHAPES for point in POINTS]
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        chosen = [cases[(seed + shift) % len(cases)] for shift in (0, 15)]
        if bench in SIMULATED:
            chosen = cases if bench == "sim-12bit" else cases[:: len(POINTS)]
        with opened(bench, seed, POINTS[chosen[0][0]]["eta"]) as device:
            for number, (point, shape) in enumerate(chosen):
                if number and seed % 4 > 1 and bench in VIRTUAL and bench != "shaker":
                    calibrate(device, seed=seed)
                slots = 40_000 if bench in SIMULATED else 300 if bench == "host" else 3000
                runs += 1
                try:
                    acquire(device, *set_up(device, point, shape, slots, rng))
                except InstrumentFault as fault:
                    refused.append(f"  seed {seed}, {point}, {shape}: {fault}")
    print(f"{bench}: {len(refused)} of {runs} healthy runs refused", *refused, sep="\n", flush=True)


def dead(bench: str) -> None:
    """A simulator gets no probe, so this is what a run's own readings show of a loose cable."""
    found: Counter[str] = Counter()
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        with opened(bench, seed) as device:
            for point in ("usual", "narma10") if bench == "sim-12bit" else ("usual",):
                inputs, mask = set_up(device, point, "random", 40_000, rng)
                (chunk,) = record(device, inputs, mask).chunks()
                start = int(rng.uniform(0.1, 0.9) * len(inputs))
                states = chunk.states.copy()
                lost = states[start : start + len(inputs) // 20]
                lost[:] = rng.normal(0, 1e-3 if bench == "sim-shaker" else 2e-4, lost.shape)
                watch = Watch(device, inputs[:, None], mask[None])
                watch.see(replace(chunk, states=states))
                try:
                    watch.judge()
                except BadReadings:
                    found[point] += 1
    print(f"{bench}: of {SEEDS} gaps of 5% of a run, found {dict(found)}", flush=True)


def cost(bench: str) -> None:
    """`mgrc run` at its defaults, on the task with the shortest stream."""
    seconds: dict[tuple[str, bool], float] = defaultdict(float)

    @contextmanager
    def timed(device: CalibratedDevice, inputs: list[Floats], mask: Floats) -> Iterator[Any]:
        began = time.monotonic()
        with GuardedDevice.stream(device, inputs, mask) as chunks:
            slots = sum(map(len, inputs)) * mask.shape[1]
            seconds["rig", device.measuring] += slots * device.configure().drive.slot_s
            yield chunks
        seconds["wall", device.measuring] += time.monotonic() - began

    with opened(bench, 0) as device:
        if bench != "shaker":
            calibrate(device)
        device.close()
        out = Path(device.bench).parent / "run"
        with (
            patch.object(CalibratedDevice, "stream", timed),
            redirect_stdout(io.StringIO()),
            suppress(SystemExit),
        ):
            mgrc(["run", "logistic-kent", "--bench", device.bench, "--out", str(out)])
    shares = (
        f"{seconds[k, True] / seconds[k, False]:.2%} to the {k} time" for k in ("rig", "wall")
    )
    print(f"{bench}: probes add {' and '.join(shares)}", flush=True)


def main() -> None:
    # An analog line holds the fewest nodes, which makes its runs the shortest.
    parts = {healthy: SIMULATED + VIRTUAL, dead: SIMULATED, cost: ("analog", "visa", "shaker")}
    for part, benches in parts.items():
        if sys.argv[1:2] in ([], [part.__name__]):
            for bench in sys.argv[2:] or benches:
                part(bench)


if __name__ == "__main__":
    main()
