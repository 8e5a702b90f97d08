"""The Pico's UF2 under rp2040js: rate, load, accuracy, damaged frames and time to park.

Name parts to run only those: python -m benchmarks.pico rates frames parking
"""

import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from mgrc_hw import make_mask, open_bench
from mgrc_hw.acquisition import record
from mgrc_hw.drivers.readout import Readout
from mgrc_hw.errors import InstrumentFault
from sim.pico.board import RIG, virtual_board
from sim.pico.model import codes_off

NODES, CLOCK_HZ, FULL_RATE_CYCLES = 400, 125e6, 833
OPERATING_POINT = {"eta": 0.9, "gamma": 0.8, "bias": 0.1, "delay": 400}
RATES = (
    # mask, channels, outputs of a readout on the board, delay, cycles in a slot, slots
    ("binary", 1, 10, 400, FULL_RATE_CYCLES, 1_000_000),
    ("uniform", 1, 0, 50_000, FULL_RATE_CYCLES, 200_000),
    ("uniform", 8, 0, 400, FULL_RATE_CYCLES, 100_000),
    ("uniform", 1, 0, 400, 600, 100_000),
)
FAULTS = "stall late-tick late-word reset hang hang-in-tick hang-in-main unplug jam"


def theta(cycles: int) -> float:
    return cycles / CLOCK_HZ / RIG["time_constant_s"]


def rms(codes: np.ndarray) -> float:
    return float(np.sqrt(np.mean(codes**2)))


def rates(folder: Path) -> None:
    for kind, channels, outputs, delay, cycles, slots in RATES:
        rng = np.random.default_rng(0)
        inputs = rng.uniform(-1, 1, (slots // NODES, channels)) / channels
        mask = np.atleast_2d(make_mask(NODES, kind, channels=channels))
        readout = Readout(rng.normal(size=(outputs, NODES)), np.zeros(outputs)) if outputs else None
        with virtual_board(folder) as board, open_bench(board.bench) as device:
            settings = device.configure(**OPERATING_POINT | {"delay": delay}, theta=theta(cycles))
            with device.stream([inputs], mask, readout=readout) as chunks:
                states = np.concatenate([chunk.states for chunk in chunks])
            start, end, load = map(board.wait_for, ("start", "ticks", "load"))
        errors = partial(codes_off, states, settings, inputs @ mask)
        print(
            f"{kind} mask, {channels} channel(s), {outputs} output(s), delay {delay:,}: "
            f"{(end.value - 1) / (end.time_s - start.time_s):,.0f} slots an emulated second at "
            f"{load.value:.1%} load, {states.size:,} of {slots:,} states, {rms(errors()):.2f} "
            f"codes rms from the model, {rms(errors(settling_s=0)):.1f} with an ideal DAC in it",
            flush=True,
        )


def frames(folder: Path) -> None:
    inputs, mask = np.random.default_rng(0).uniform(-1, 1, 300), make_mask(NODES)
    with (
        virtual_board(folder, "corrupt-frames@1", noise_codes=0) as board,
        open_bench(board.bench) as device,
    ):
        device.configure(**OPERATING_POINT, theta=theta(FULL_RATE_CYCLES))
        damaged = record(device, inputs, mask).states
        count = sum(event.name == "damaged" for event in board.events)
        changed = np.count_nonzero(damaged != record(device, inputs, mask).states)
    print(f"{count} corrupt frames in one run changed {changed} of {damaged.size:,} states")


def parking(folder: Path) -> None:
    for fault in FAULTS.split():
        for cycles in (FULL_RATE_CYCLES, 500_000):
            with virtual_board(folder, f"{fault}@500") as board, open_bench(board.bench) as device:
                slot_s = device.configure(**OPERATING_POINT, theta=theta(cycles)).drive.slot_s
                with suppress(InstrumentFault):
                    record(device, np.ones(1000), make_mask(NODES))
                struck, safe = map(board.wait_for, ("fault", "safe-after"))
            print(
                f"{fault}, {slot_s * 1e6:,.1f} us slots: safe {safe.value * 1e3:.3f} ms after the "
                f"last healthy tick; stopped {(safe.time_s - struck.time_s) * 1e3:.3f} ms after "
                "the fault"
            )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for part in (rates, frames, parking):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(Path(folder))


if __name__ == "__main__":
    main()
