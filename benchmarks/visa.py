"""The VISA backend on the virtual bench: accuracy, clock alignment, memory and a task's score."""

import tempfile
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.virtual_bench import MASK, distance_from_simulator, inputs, open_virtual, run_task
from mgrc_hw import acquire
from mgrc_hw.drivers.backends.visa.alignment import Loopback, Timing
from mgrc_hw.drivers.guard import GuardedDevice

SCOPES = ("keysight", "rigol")
SEEDS = (0, 1)


@contextmanager
def virtual_bench(*options: str) -> Iterator[GuardedDevice]:
    with open_virtual("visa", *options) as device:
        device.configure(bias=0.1, delay=101)
        yield device


def accuracy(device: GuardedDevice) -> str:
    recording = acquire(device, inputs(3000), MASK)
    rms, worst = distance_from_simulator(recording)
    return f"{rms:.4f} RMS, {worst:.4f} at most, {len(recording.events)} cuts"


def measure_accuracy() -> None:
    for scope in SCOPES:
        for drift_ppm in (0, 35, -190):
            with virtual_bench(f"scope={scope}", f"drift_ppm={drift_ppm}") as device:
                print(f"{scope}, {drift_ppm} ppm: {accuracy(device)}")


def measure_trigger_alone() -> None:
    """The peer: slots counted from the trigger, with no look at the drive."""

    def nominal(trace: object, sent_v: object, slot_s: float) -> Loopback:
        return Loopback(Timing(slot_s), 1.0, 0.0, 0.0)

    with (
        patch("mgrc_hw.drivers.backends.visa.alignment.align", nominal),
        patch("mgrc_hw.drivers.backends.visa.player.JUMP_SHARE", np.inf),
        virtual_bench() as device,
    ):
        print(f"keysight, 35 ppm, by the trigger alone: {accuracy(device)}")


def measure_memory(folder: Path) -> None:
    peaks = []
    with virtual_bench() as device:
        for steps in (3000, 30_000):
            tracemalloc.start()
            acquire(device, inputs(steps), MASK, session=folder / f"{steps}.db")
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
            print(f"{steps * len(MASK):,} slots: peak of {peaks[-1] / 1e6:.0f} MB allocated")
    print(f"Ten times the slots took {peaks[1] / peaks[0]:.2f} times the memory.")


def measure_task() -> None:
    for seed in SEEDS:
        for scope in SCOPES:
            result = run_task("waveforms3", seed, "visa", f"scope={scope}")
            print(f"waveforms3, {scope}, seed {seed}: {result['metrics']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure_accuracy()
        measure_trigger_alone()
        measure_memory(Path(scratch))
        measure_task()
