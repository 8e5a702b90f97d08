import csv
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from mgrc_hw import run
from mgrc_hw.drivers.backends.sim import Simulator
from mgrc_hw.learning.evaluation import validation_nrmse
from mgrc_hw.learning.trained import new_reservoir
from mgrc_hw.tasks.dynacards import dynacards
from mgrc_hw.tasks.narma import narma

SMALL = ("--set", "nodes=40")
NARMA = ("run", "narma10", "--train", 600, "--test", 200)


def last_column(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return np.array([float(row[-1] or "nan") for row in list(csv.reader(file))[1:]])


@pytest.fixture
def tones(write_table):
    series = np.sin(0.2 * np.arange(1300)) + 0.5 * np.sin(0.47 * np.arange(1300))
    write_table("tones.csv", x=series[:1200])
    return series


def test_a_comparison_gives_each_model_what_it_gets_alone(mgrc):
    models = ("--model", "bench", "--model", "esn", "--model", "cesn")
    settings = (*SMALL, "--set", "cesn.nodes=30", "--set", "gamma=0.01", "--set", "leak=0.9")
    both = mgrc(*NARMA, *models, *settings, "--out", "all", "--json").json
    alone = mgrc(*NARMA, "--model", "esn", *SMALL, "--set", "leak=0.9", "--json").json
    assert both["models"]["esn"]["metrics"] == alone["metrics"]
    assert both["metrics"] == both["models"]["bench"]["metrics"]
    assert set(both) - set(alone) == {"models", "device", "clipped", "latched"}
    assert [each["settings"]["nodes"] for each in both["models"].values()] == [40, 40, 30]
    assert both["settings"]["gamma"] == 0.01
    assert Path(both["session"]) == Path("all/bench/session.db").resolve()
    assert "Settings: cesn" in Path(both["report"]).read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [(), ("--embed", "3,2"), ("--set", "feedback_scale=0.05")])
def test_a_software_run_opens_no_bench_and_predicts_as_it_scored(
    mgrc, monkeypatch, write_table, henon, options
):
    monkeypatch.setenv("MGRC_BENCH", "no-such-bench.toml")
    data = ("--data", write_table("x.csv", x=henon), "--json")
    run = mgrc("run", "forecast", *data, "--model", "s-esn", *SMALL, *options, "--out", "run").json
    outputs = last_column(mgrc("predict", "run", *data).json["predictions"])
    assert run["session"] is None
    rmse = np.sqrt(np.mean((outputs[-401:-1] - henon[-400:]) ** 2))
    assert rmse == pytest.approx(run["metrics"]["rmse"], rel=1e-4)


def test_a_users_cycles_are_classified_by_the_model_that_is_chosen(mgrc, write_cases):
    models = ("--model", "process-network", "--model", "esn")
    data = ("--data", write_cases("train.csv", 0))
    mgrc("run", "classify", *data, *models, *SMALL, "--set", "evaluations=60", "--out", "run")
    new = ("predict", "run", "--data", write_cases("new.csv", 1))
    assert "process-network. Choose one" in mgrc(*new).stderr
    for model in models[1::2]:
        assert mgrc(*new, "--model", model, "--json").json["metrics"]["accuracy"] > 0.85


@pytest.mark.parametrize("model", ["bench", "esn"])
@pytest.mark.slow
def test_a_free_run_continues_two_tones(mgrc, tones, model):
    data = ("--data", "tones.csv", "--free-run", 100, "--json")
    options = ("--model", model, *SMALL, "--embed", "cc", "--out", "run")
    run = mgrc("run", "forecast", *data, *options).json
    assert run["free_run"]["valid_steps"] == 100
    assert run["embedding"]["dimension"] > 1
    ahead = last_column(mgrc("predict", "run", *data).json["free_run"])
    np.testing.assert_allclose(ahead, tones[1200:], atol=0.15)


@pytest.mark.parametrize("model", ["bench", "esn"])
@pytest.mark.slow
def test_a_free_run_follows_a_trend(mgrc, write_table, model):
    series = 0.02 * np.arange(1300) + np.sin(0.2 * np.arange(1300))
    data = ("--data", write_table("rising.csv", x=series[:1200]), "--free-run", 100, "--json")
    run = mgrc("run", "forecast", *data, "--model", model, *SMALL, "--out", "run").json
    assert run["free_run"]["valid_steps"] == 100
    ahead = last_column(mgrc("predict", "run", *data).json["free_run"])
    np.testing.assert_allclose(ahead, series[1200:], atol=0.15)


def test_a_bench_that_reads_ahead_is_refused_a_free_run_before_it_is_driven(mgrc, monkeypatch):
    def reading_ahead(self, config, plain=Simulator.__init__):
        plain(self, config)
        self.info = replace(self.info, lookahead=64)

    monkeypatch.setattr(Simulator, "__init__", reading_ahead)
    outcome = mgrc("run", "lorenz", "--free-run", 10, "--out", "run")
    assert (outcome.status, Path("run").exists()) == (2, False)
    assert "takes up to 64 inputs before it answers" in outcome.stderr


def test_a_readout_trained_on_exact_inputs_is_refused_a_free_run(mgrc, tones):
    mgrc("run", "forecast", "--data", "tones.csv", "--model", "esn", *SMALL, "--out", "run")
    assert "Train it again" in mgrc("predict", "run", "--data", "tones.csv", "--free-run", 5).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("narma10 --model ens", "Did you mean esn?"),
        ("narma10 --model bench --model process-network", "classifies whole cycles"),
        ("narma10 --model esn --set eta=1", "Unknown setting of esn"),
        ("narma10 --model esn --model bench --set laek=1", "Did you mean leak?"),
        ("narma10 --model bench --model esn --set leak=2", "leak must be a number from"),
        ("narma10 --model esn --set nodes=2.5", "whole number"),
        ("narma10 --model esn --set density=half", "density must be a number"),
        ("narma10 --model esn --set cesn.leak=1", "Add --model cesn"),
        ("narma10 --model esn --live", "--live is for the bench"),
        ("narma10 --model esn --bench sim", "--bench is for the bench"),
        ("waveforms3 --model esn --set feedback_scale=1", "no output at each step"),
        ("lorenz --embed 3", "DIMENSION,LAG"),
        ("lorenz --embed 9,900", "leaves 0"),
        ("lorenz --test 500 --free-run 501", "from 1 to 500"),
        ("lorenz --free-run 5 --horizon 2", "needs --horizon 1"),
    ],
)
def test_bad_input_gets_a_sentence_and_leaves_nothing(mgrc, arguments, cause):
    outcome = mgrc("run", *arguments.split(), "--out", "run")
    assert (outcome.status, Path("run").exists()) == (2, False)
    assert cause in outcome.stderr


@pytest.mark.parametrize(
    ("model", "settings"),
    [("esn", {}), ("esn", {"feedback_scale": 0.1}), ("process-network", {"evaluations": 25})],
)
def test_validation_never_sees_the_test_part(model, settings):
    problem = narma(0, 500, 100) if model == "esn" else dynacards(0, 40, 20)
    inputs, targets = problem.inputs.copy(), problem.targets.copy()
    inputs[len(problem.training_inputs) :] *= 9
    targets[problem.split.test] = targets[problem.split.test[::-1]]
    reservoir = new_reservoir(model)
    reservoir.configure(problem, {"nodes": 20, **settings}, 0)
    first, second = (
        validation_nrmse(each, reservoir)
        for each in (problem, replace(problem, inputs=inputs, targets=targets))
    )
    assert 0 < first == second < 2


@pytest.mark.slow
def test_a_long_run_never_holds_all_its_states(peak_bytes):
    scored = partial(run, "narma10", model="esn", settings={"nodes": 200})
    scored(train=100, test=100)  # Compiles the kernel.
    # Sizing the baselines takes a fixed amount, which both lengths reach.
    short, long = (peak_bytes(partial(scored, train=n, test=n // 3)) for n in (9000, 39_000))
    assert long - short < 40_000 * 200 * 8 / 4
