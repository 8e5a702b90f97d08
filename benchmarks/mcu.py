"""The Nano's firmware under simavr: rate, loss, accuracy, free RAM and time to park."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from mgrc_hw import make_mask, open_bench
from mgrc_hw.acquisition import record
from mgrc_hw.errors import InstrumentFault
from sim.mcu.board import RIG, virtual_board
from sim.mcu.model import codes_from_model

STATES = 1_000_000
OPERATING_POINT = {"eta": 0.9, "gamma": 0.8, "bias": 0.1, "delay": 400}
RATES = (
    # nodes, mask, channels, whether each node has a bias, slots a second
    (400, "binary", 1, False, 20_000),
    (400, "uniform", 1, False, 21_333),
    (100, "uniform", 1, True, 18_980),
    (100, "uniform", 3, False, 17_039),
    (400, "uniform", 3, False, 14_953),
    (400, "uniform", 1, False, 1_000),
)
FAULTS = ("corrupt-inputs", "drop-inputs", "hang-in-main", "hang-in-tick", "hang", "unplug")
NODES = 400


def measure_rate(
    folder: Path, nodes: int, kind: str, channels: int, biased: bool, rate_hz: float
) -> None:
    inputs = np.random.default_rng(0).uniform(-1, 1, (STATES // nodes, channels)) / channels
    mask, bias = (
        make_mask(nodes, kind, channels=channels),
        0.2 * biased * make_mask(nodes, kind, seed=1),
    )
    with virtual_board(folder, nonlinearity=0) as board, open_bench(board.bench) as device:
        device.configure(**OPERATING_POINT, theta=1 / rate_hz / RIG["time_constant_s"])
        began = time.perf_counter()
        recording = record(device, inputs, mask, node_bias=bias)
        wall_s = time.perf_counter() - began
        start = board.wait_for("start")
        end, free = (board.wait_for(name, start.time_s) for name in ("ticks", "free-ram"))
    error = np.sqrt(np.mean(codes_from_model(recording) ** 2))
    print(
        f"{nodes} nodes{' with a bias each' * biased}, {kind} mask, {channels} channel(s), "
        f"theta {recording.settings['theta']:.3f}: "
        f"{(end.value - 1) / (end.time_s - start.time_s):,.0f} nodes an emulated second, "
        f"{recording.states.size:,} of {STATES:,} states, {error:.2f} LSB rms from the model, "
        f"{free.value:.0f} B of RAM free ({wall_s:.1f} s of wall time)"
    )


def measure_parking(folder: Path, fault: str, theta: float) -> None:
    with virtual_board(folder, f"{fault}@5000") as board, open_bench(board.bench) as device:
        slot_s = device.configure(**OPERATING_POINT, theta=theta).drive.slot_s
        with suppress(InstrumentFault):
            record(device, np.ones(10_000), make_mask(NODES))
        start_s = board.wait_for("start").time_s
        safe, heard = (board.wait_for(name, start_s) for name in ("safe-after", "last-heard"))
    silence = f", {safe.time_s - heard.value:.2f} s after the host's last frame"
    print(
        f"{fault}, {slot_s * 1e6:,.0f} us slots: safe {safe.value * 1e3:.2f} ms after the last "
        f"healthy tick{silence if fault == 'unplug' else ''}"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for case in RATES:
            measure_rate(Path(folder), *case)
        for fault in FAULTS:
            for theta in (0.2, 12):
                measure_parking(Path(folder), fault, theta)


if __name__ == "__main__":
    main()
