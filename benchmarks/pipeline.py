"""The rest of a run beside its peers: the ridge readout, the session, scaling and start-up."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from benchmarks.timing import fastest_s
from mgrc_hw import DelayReservoir, RidgeReadout, acquire, make_mask, open_bench
from mgrc_hw.tasks.narma import narma

MGRC = (sys.executable, "-m", "mgrc_hw")
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def ridge() -> None:
    problem, alphas = narma(0, train=8000), np.logspace(-6, 3, 20)
    states = DelayReservoir(400, gamma=0.5, delay=599, mask="uniform").fit_transform(problem.inputs)
    states += np.random.default_rng(0).normal(0, 1e-4, states.shape)
    states = StandardScaler().fit(states[problem.split.train]).transform(states)
    rows = states[problem.split.train], problem.targets[problem.split.train, 0]
    ours, peer = RidgeReadout(alphas), RidgeCV(alphas, cv=10)
    ours_s, peer_s = fastest_s(lambda: ours.fit(*rows), lambda: peer.fit(*rows), rounds=2)
    test = states[problem.split.test]
    print(
        f"Ridge, 8,000 x 400: {peer_s / ours_s:.1f} times RidgeCV(cv=10); predictions "
        f"differ by {np.abs(ours.predict(test) - peer.predict(test)).max():.0e}"
    )


def session(folder: Path) -> None:
    inputs, mask = np.random.default_rng(0).uniform(-1, 1, 50_000), make_mask(400)
    with open_bench("sim") as device:
        acquire(device, inputs[:9], mask)
        start = time.perf_counter()
        acquire(device, inputs, mask, session=folder / "session.db")
        rate = inputs.size * mask.size / (time.perf_counter() - start)
    print(f"Writing a session: {rate / 2e6:.1f} times a 2 MS/s card")


def cost(*command: object) -> tuple[float, int]:
    """A command's wall time in seconds, and its peak memory in the system's unit.

    A child's peak starts at its parent's, so a small process stands in between.
    """
    seconds, peak = subprocess.check_output(
        [sys.executable, "-c", METER, *map(str, command)]
    ).split()
    return float(seconds), int(peak)


def scaling(folder: Path) -> None:
    run = (*MGRC, "run", "narma10", "--bench", "sim")
    short, long = (
        cost(*run, "--train", 20_000 * k, "--test", 2000 * k, "--out", folder / str(k))
        for k in (1, 10)
    )
    print(
        f"A run ten times as long: {long[0] / short[0]:.1f} times the time, "
        f"{long[1] / short[1]:.2f} times the memory"
    )


def start_up() -> None:
    commands = (*MGRC, "--help"), (sys.executable, "-c", "import numpy")
    ours, numpy = np.min([[cost(*command)[0] for command in commands] for _ in range(9)], axis=0)
    print(f"mgrc --help: {ours / numpy:.1f} times importing NumPy")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        start_up()
        session(Path(folder))
        scaling(Path(folder))
    ridge()


if __name__ == "__main__":
    main()
