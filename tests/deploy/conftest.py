from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import mgrc_hw as mg
from sim.pico.board import virtual_board
from tests.mcu.conftest import native  # noqa: F401
from tests.pico.conftest import toolchain  # noqa: F401

RIG = {"noise_codes": 0, "node_gain": 1.04, "offset_codes": 6}
"""It needs its calibration. Without noise, the board must give the host's very answers."""
SMALL = {"nodes": 12, "theta": 1.5}


def tones(count, start=0):
    steps = np.arange(start, start + count)
    return np.sin(0.31 * steps) + 0.5 * np.sin(0.13 * steps)


def sensors(count, seed):
    """Two inputs at 500 Hz, of which one is in volts, and two targets."""
    a, b = np.random.default_rng(seed).uniform([0.5, -40], [2.5, 60], (count, 2)).T
    inputs = {"time (s)": np.arange(count) / 500, "a (V)": a, "b (K)": b}
    return pd.DataFrame(inputs | {"far": 1e7 + a + np.roll(b, 1) / 50, "tiny": 1e-9 * (a - b / 30)})


def cases(count, seed):
    rng, labels = np.random.default_rng(seed), ["low", '=up, "fast"', "großer"] * (count // 3)
    shapes = [(k % 3 - 1, rng.integers(5, 12)) for k in range(count)]
    return [rng.normal([mean, -mean], 0.3, (steps, 2)) for mean, steps in shapes], labels


def tasks(folder):
    sensors(400, 0).to_csv(table := folder / "sensors.csv", index=False)
    columns = {"input": ["a", "b"], "target": ["far", "tiny"]}
    drive = {"mask": "trained", "nodes": 12, "iterations": 30, "theta": 1.5, "refine_s": 0}
    inputs, labels = cases(45, 0)
    rising = tones(400) + 0.2 * np.arange(400)
    return {
        "narma": ("narma10", {"train": 300, "test": 50, "settings": drive}),
        "sensors": ("regress", {"data": table, "washout": 20, **columns}),
        "cases": ("classify", {"inputs": inputs, "targets": labels}),
        "waveforms": ("waveforms3", {"train": 30, "test": 20}),
        "levels": ("channel", {"train": 300, "test": 50}),
        "trend": ("forecast", {"inputs": rising, "embed": "2,3", "washout": 20}),
    }


@pytest.fixture(scope="session")
def lab(toolchain, tmp_path_factory):  # noqa: F811
    """A Pico to train on, and a function that trains one of `tasks` on it, once."""
    folder = tmp_path_factory.mktemp("deploy")
    with (
        virtual_board(folder, **RIG) as board,
        mg.open_bench(board.bench, calibration=False) as device,
    ):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MGRC_HOME", str(folder / "home"))
            mg.calibrate(bench=device)

        @cache
        def train(name):
            task, options = tasks(folder)[name]
            options = {"settings": SMALL, "out": folder / name, "report": False} | options
            return mg.run(task, bench=device, **options)

        yield device, train


@pytest.fixture
def trained(lab):
    return lab[1]


@pytest.fixture
def powered(tmp_path):
    """Start a board with a UF2, on a rig like the one that was trained on."""
    return lambda uf2, **changes: partial(virtual_board, tmp_path, firmware=uf2)(**RIG | changes)
