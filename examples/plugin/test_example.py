"""Run these once the package is installed: pip install . pytest, and then pytest."""

from pathlib import Path

import numpy as np
import pytest

import mgrc_hw as mg
from mgrc_hw.drivers.contract import DeviceContract
from mgrc_hw.errors import BadInput

BENCH = Path(__file__).with_name("diode.toml")


class TestTheDiode(DeviceContract):
    @pytest.fixture
    def bench(self):
        return BENCH


def test_the_model_learns_the_task_and_predicts_once_saved(tmp_path):
    run = mg.run("products", model="ring", lag=2)
    assert run.metrics["nrmse"] < run.baselines["linear"]["nrmse"] / 2
    u = np.random.default_rng(1).uniform(-1, 1, 300)
    answer = mg.load_run(run.save(tmp_path / "run").folder).predict(u)[:, 0]
    assert np.corrcoef(answer[100:], (u * np.roll(u, 2))[100:])[0, 1] > 0.9


def test_the_backend_runs_and_is_swept_and_a_knob_that_it_lacks_is_named():
    options = {"bench": BENCH, "settings": {"nodes": 20}}
    assert mg.run("products", **options).metrics["nrmse"] < 1.1
    assert len(mg.sweep("products", over={"bias": [0, 0.5]}, **options).points) == 2
    with pytest.raises(BadInput, match="eta"):
        mg.run("products", bench=BENCH, settings={"eta": 0.5})
    with pytest.raises(BadInput, match=r"eta|gamma|theta|delay"):
        mg.calibrate(bench=BENCH)


def test_a_check_says_which_steps_need_a_missing_knob():
    steps = {step.step: step for step in mg.check(bench=BENCH).steps}
    assert (steps["identity"].ok, steps["test run"].ok) == (True, None)
    assert "needs the knob gamma" in steps["test run"].detail
