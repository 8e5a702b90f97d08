"""No score comes from training data, or from a rig that changed."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mgrc_hw as mg
from mgrc_hw.drivers.backends.sim import Simulator
from mgrc_hw.errors import BadInput
from mgrc_hw.physics.chaotic_series import lorenz_x
from mgrc_hw.tasks.seen import Seen

SMALL = ("--set", "nodes=30", "--no-report")


@pytest.fixture
def random_cases(write_table, rng):
    values, labels = rng.normal(size=(60, 15)), rng.integers(2, size=60)

    def write(name, rows, digits=17):
        columns = {f"x{k}": values[rows, k].round(digits) for k in range(15)}
        return write_table(name, label=labels[rows], **columns)

    return write


@pytest.mark.parametrize(
    ("rows", "digits"), [(range(40), 17), (range(39, 0, -1), 3), (range(38, 60), 17)]
)
def test_training_cases_are_refused_as_test_data(mgrc, random_cases, rows, digits):
    data = (
        "--data",
        random_cases("a.csv", range(40)),
        "--test-data",
        random_cases("b.csv", rows, digits),
    )
    outcome = mgrc("run", "classify", *data, *SMALL)
    assert (outcome.status, "copies of training cases" in outcome.stderr) == (2, True)


def test_predict_scores_only_the_cases_that_were_not_trained_on(mgrc, random_cases):
    data = ("--data", random_cases("a.csv", range(60)), "--json")
    run = mgrc("run", "classify", *data, *SMALL, "--out", "run").json
    again = mgrc("predict", "run", *data).json
    assert (again["rows"], again["scored_rows"]) == (60, run["rows"]["test"])
    assert again["metrics"]["accuracy"] == run["metrics"]["accuracy"]


@pytest.mark.parametrize("task", ["forecast", "regress"])
def test_predict_scores_only_the_stretch_that_was_not_trained_on(mgrc, write_table, rng, task):
    columns = {"u": rng.normal(size=600)} | (
        {"y": rng.normal(size=600)} if task == "regress" else {}
    )
    run = mgrc(
        "run", task, "--data", write_table("a.csv", **columns), *SMALL, "--out", "run", "--json"
    )
    again = mgrc("predict", "run", "--data", "a.csv", "--json").json
    assert again["scored_rows"] == 500 - run.json["rows"]["train"] - (task == "forecast")
    part = write_table("b.csv", **{name: x[30:400].round(3) for name, x in columns.items()})
    assert mgrc("predict", "run", "--data", part, "--json").json["metrics"] is None
    assert (
        "copy of training rows" in mgrc("run", task, "--data", "a.csv", "--test-data", part).stderr
    )


@given(st.integers(100, 700), st.integers(40, 200), st.integers(0, 300))
def test_a_copied_stretch_is_found_wherever_it_lies_and_nothing_else_is(start, length, place):
    old = mg.make_task("narma10", 0, train=900, test=20)
    new = mg.make_task("narma10", 1, train=500, test=20)
    rows = old.split.train[start : start + length]
    new.inputs[place : place + length], new.targets[place : place + length] = (
        old.inputs[rows],
        old.targets[rows],
    )
    seen = Seen.of(old, old.stream, old.targets, old.split.train)
    found = seen.among(new, new.stream, new.targets, np.arange(len(new.inputs)))
    assert np.array_equal(found, place + np.arange(length))


@pytest.mark.parametrize("kind", ["chaotic", "held bits", "same drive"])
def test_data_that_only_resembles_the_training_data_is_a_test(rng, kind):
    u = lorenz_x(40_000) if kind == "chaotic" else np.repeat(rng.integers(2, size=2000), 20) * 1.0
    first, second = np.split(u, 2)
    second = first if kind == "same drive" else second
    noise = 0.05 * rng.normal(size=(2, len(first))) * (kind == "same drive")
    tested = (second, np.roll(second, 1) + noise[1])
    problem = mg.make_task(
        "regress", inputs=first, targets=np.roll(first, 1) + noise[0], test_data=tested
    )
    assert len(problem.split.test) == len(second) - 100


@pytest.mark.parametrize(("gain", "noise"), [(0.9, 0), (0, 0.001)])
@pytest.mark.parametrize("task", ["narma10", "waveforms3-hard"])
def test_a_rig_that_changes_after_the_last_step_is_a_fault(
    mgrc, monkeypatch, rng, task, gain, noise
):
    """Its gain falls, or its cable comes off."""
    play, streams = Simulator._play, []

    def changed(self, *arguments):
        streams.append(1)
        for chunk in play(self, *arguments):
            spoilt = gain * chunk.states + noise * rng.normal(size=chunk.states.shape)
            yield replace(chunk, states=spoilt) if streams[1:] else chunk

    monkeypatch.setattr(Simulator, "_play", changed)
    outcome = mgrc("run", task, "--train", 300, "--bench", "sim-12bit", *SMALL, "--out", "run")
    assert outcome.status == 3
    assert [path.name for path in Path("run").iterdir()] == ["session.db"]


@pytest.mark.slow
def test_a_noisy_rig_repeats_itself_well_enough_over_many_seeds(rng):
    with mg.open_bench("sim-12bit") as device:
        for seed in range(25):
            for task in ("narma10", "waveforms3"):
                sizes = {"train": 150, "test": 20, "settings": {"nodes": 10}}
                run = mg.run(task, bench=device, seed=seed, **sizes)
                assert len(run.predict(mg.make_task(task, 99, train=20, test=20).inputs)) > 40


def test_a_model_that_was_trained_elsewhere_is_refused_a_drifted_rig(edited_bench, rng):
    run = mg.run("narma10", bench="sim-12bit", train=300, test=50, settings={"nodes": 30})
    with pytest.raises(BadInput, match="does not answer as"):
        run.predict(rng.uniform(0, 0.5, 300), bench=edited_bench({"1.03": "0.93"}))


@pytest.mark.parametrize("advice", ["To run with it:", "or:"])
def test_the_settings_that_tune_prints_give_its_score_again(mgrc, advice):
    task = ("narma10", "--train", 200, "--test", 50)
    said = mgrc("tune", *task, *SMALL, "--seed", 7, "--trials", 3, "--jobs", 1, "--out", "t").stdout
    options = shlex.split(said.partition(f"\n{advice}")[2].splitlines()[0])
    best = mg.load_result("t").best["metrics"]
    assert mgrc("run", *task, *options, "--no-report", "--json").json["metrics"] == best
    assert mg.run("narma10", train=200, test=50, settings="t/settings.toml").metrics == best
