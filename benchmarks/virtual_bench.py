"""A virtual bench for a benchmark to drive, and what each measures on it."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.storage.recording import Recording

SIM = (sys.executable, "-m", "sim")
MASK = make_mask(100, seed=0)
WASHOUT = 100


@contextmanager
def open_virtual(name: str, *options: str) -> Iterator[GuardedDevice]:
    """`python -m sim NAME` in a process of its own, so that memory and time are the backend's."""
    with subprocess.Popen([*SIM, name, *options], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            with open_bench(server.stdout.readline().strip()) as device:
                yield device
        finally:
            server.terminate()


def run_task(task: str, seed: int, name: str, *options: str) -> Any:
    """The JSON of `mgrc run` at its defaults."""
    with tempfile.TemporaryDirectory() as folder:
        run = ["mgrc", "run", task, "--json", f"--seed={seed}", f"--out={folder}/run"]
        return json.loads(subprocess.check_output([*SIM, name, *options, "--", *run]))


def inputs(steps: int) -> Floats:
    return np.random.default_rng(0).uniform(-1, 1, steps)


def distance_from_simulator(recording: Recording) -> tuple[float, float]:
    """The rms and the largest difference in x, after the washout."""
    with open_bench("sim") as simulator:
        simulator.configure(**recording.settings, refine=8)
        expected = acquire(simulator, recording.inputs, recording.mask).states
    error = (recording.states - expected)[WASHOUT:]
    return np.sqrt(np.mean(error**2)), np.abs(error).max()
