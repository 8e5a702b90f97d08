"""The Python API: it gives what the commands give, from arrays and frames as from files."""

import hashlib
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mgrc_hw as mg
from mgrc_hw.cli import COMMANDS
from mgrc_hw.errors import BadInput

SMALL = {"nodes": 20}
NARMA = {"train": 200, "test": 50, "settings": SMALL}
ON_THE_LINE = "narma10 --train 200 --test 50 --set nodes=20"
CALLS = {
    "run": (f"run {ON_THE_LINE} --seed 3", ["narma10"], NARMA | {"seed": 3}),
    "predict": ("predict old --data new.csv", ["old"], {"data": "new.csv"}),
    "refresh": ("refresh old", ["old"], {}),
    "sweep": (
        f"sweep {ON_THE_LINE} --over eta=0.5,0.9 --jobs 1",
        ["narma10"],
        NARMA | {"over": {"eta": [0.5, 0.9]}, "jobs": 1},
    ),
    "tune": (
        f"tune {ON_THE_LINE} --over p=1:3 --trials 3 --jobs 1",
        ["narma10"],
        NARMA | {"over": {"p": (1, 3)}, "trials": 3, "jobs": 1},
    ),
    "characterize": (
        "characterize --steps 600 --max-degree 2 --set nodes=20",
        [],
        {"steps": 600, "max_degree": 2, "settings": SMALL},
    ),
    "calibrate": ("calibrate --bench sim-12bit", [], {"bench": "sim-12bit"}),
    "check": ("check --bench sim-12bit", [], {"bench": "sim-12bit"}),
    "shake": ("shake --frequency 8 --duration 5", [], {"frequency": 8, "duration": 5}),
    "judge_chaos": ("chaos new.csv", ["new.csv"], {}),
    "train_cnn": ("train-cnn --images 8 --epochs 1", [], {"images": 8, "epochs": 1}),
    "inspect": ("inspect new.csv", ["new.csv"], {}),
    "export": ("export old out/old.npz", ["old", "out/old.npz"], {}),
    "firmware": ("firmware --out out/pico.uf2", [], {"out": "out/pico.uf2"}),
    "runs": ("runs old", ["old"], {}),
    "report": ("report old --out out/paper", ["old"], {"out": "out/paper"}),
    "reproduce": ("reproduce li --quick", ["li"], {"quick": True}),
}
LONG = ("train_cnn", "report", "reproduce")
NO_FOLDER = ("check", "inspect", "export", "firmware", "runs", "report")


@pytest.fixture
def record(rng):
    u = rng.uniform(-1, 1, 900)
    return u, np.tanh(2 * u) + np.roll(u, 1) * u


def comparable(result):
    """Without the time, the call's spelling, and a calibration's name, which holds the time."""
    text = json.dumps(
        dict(result) | {"provenance": result["provenance"] | {"date": 0, "command": 0}}
    )
    return json.loads(re.sub(r"[\w-]*(?<![\w.])[0-9a-f]{12}\b", "", text))


def test_every_command_has_a_function_and_a_case_here():
    """`deploy` needs a run on a Pico, and has its case in tests/deploy."""
    assert set(COMMANDS) == {*CALLS, "deploy"} <= set(dir(mg))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in LONG)) for name in CALLS]
)
def test_a_commands_json_is_its_functions_result_and_loads_back_whole(mgrc, name, rng):
    line, arguments, keywords = CALLS[name]
    np.savetxt("new.csv", rng.uniform(0, 0.5, 400))
    if name in ("predict", "refresh", "export", "runs", "report"):
        mg.run("narma10", **NARMA, out="old", report=False)
    out = {} if name in NO_FOLDER else {"out": "out"}
    printed = mgrc(*line.split(), *(["--out", "out"] if out else []), "--json").json
    for folder in ("out", "mgrc-home"):
        shutil.rmtree(folder, ignore_errors=True)
    result = getattr(mg, name)(*arguments, **keywords, **out)
    assert comparable(result) == comparable(printed)
    loaded = mg.load_result("out" if out else result.save("saved").folder)
    assert loaded == result
    assert repr(loaded) == repr(result)
    assert loaded.view().plots().keys() == result.view().plots().keys()


def test_a_run_writes_nothing_until_it_is_saved_and_then_loads_whole(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Figure, "__init__", lambda *a, **k: pytest.fail("A figure was drawn."))
        run = mg.run("narma10", bench="sim-12bit", seed=3, **NARMA)
        assert "linear baseline" in repr(run)
    assert not list(Path().iterdir())
    problem = mg.make_task("narma10", seed=3, train=200, test=50)
    assert np.array_equal(run.targets, problem.targets[problem.split.test])
    error = np.sqrt(np.mean((run.predictions - run.targets) ** 2)) / run.targets.std()
    assert run.metrics["nrmse"] == pytest.approx(error)
    states = run.recording.states
    run.save("first").save("second")
    shutil.rmtree("first")
    loaded = mg.load_run(shutil.move("second", "moved"))
    assert np.array_equal(loaded.predictions, run.predictions)
    assert np.array_equal(loaded.recording.states, states)
    assert Path(loaded.report) == Path("moved/report.html").resolve()
    assert [type(figure) for figure in loaded.figures().values()] == [Figure] * 2
    assert loaded._repr_html_().count("<img") == 2
    assert loaded.to_frame()["NRMSE"][0] == run.metrics["nrmse"]


def test_arrays_frames_and_files_give_one_result_and_one_prediction(record):
    u, y = record
    frame = pd.DataFrame({"u": u, "y": y})
    frame[:600].to_csv("old.csv", index=False)
    runs = [
        mg.run("regress", settings=SMALL, **data)
        for data in (
            {"inputs": u[:600], "targets": y[:600]},
            {"data": frame[:600]},
            {"data": "old.csv"},
        )
    ]
    assert [run.metrics["nrmse"] for run in runs[1:]] == pytest.approx(
        [runs[0].metrics["nrmse"]] * 2
    )
    answer = mg.load_run(runs[0].save("mine").folder).predict(u[600:])
    assert answer.shape == (300,)
    assert np.isnan(answer[:100]).all()
    assert np.std(answer[100:] - y[700:]) < 2 * runs[0].metrics["rmse"]
    np.testing.assert_allclose(runs[1].predict(frame[600:])[:, 0], answer)
    scored = mg.predict(runs[0], inputs=u[600:], targets=y[600:])
    assert scored.metrics["rmse"] == pytest.approx(np.sqrt(np.mean((answer - y[600:])[100:] ** 2)))


def test_separate_sequences_each_get_a_washout(rng):
    inputs = [rng.uniform(-1, 1, steps) for steps in (300, 250, 400)]
    targets = [np.concatenate([[99], u[:-1]]) for u in inputs]
    run = mg.run("regress", inputs=inputs, targets=targets, washout=50, settings=SMALL)
    assert run.baselines["linear"]["nrmse"] < 1e-6
    assert [len(answer) for answer in run.predict(inputs[:2])] == [300, 250]
    with pytest.raises(BadInput, match="from 250 to 300 rows"):
        mg.run("regress", inputs=inputs[:2], targets=targets[1::-1])


def test_cases_as_arrays_get_their_labels_back(rng):
    labels = np.arange(60) % 2 * 7
    cases = [np.sin((0.3 + k / 8) * np.arange(rng.integers(20, 30)) + rng.random()) for k in labels]
    run = mg.run("classify", inputs=cases[:40], targets=labels[:40], settings=SMALL)
    assert np.array_equal(run.predict(cases[40:]), labels[40:])


def test_the_test_part_may_come_first(record):
    u, y = record
    run = mg.run("regress", inputs=u, targets=y, test="0:300", settings=SMALL)
    assert np.array_equal(run.targets, y[100:300])
    assert run.metrics["nrmse"] < run.baselines["linear"]["nrmse"]
    spoilt = np.concatenate([1.5 * u[:250], u[250:]])
    other = mg.run("regress", inputs=spoilt, targets=y, test="0:300", settings=SMALL)
    assert other.readout["validation_nrmse"] == pytest.approx(run.readout["validation_nrmse"])


def test_a_run_can_be_traced(mgrc, write_table, record):
    data = write_table("d.csv", u=record[0], y=record[1])
    calibration = mg.calibrate(bench="sim-12bit").calibration["id"]
    line = "run regress --data d.csv --bench sim-12bit --set nodes=20 --mask-seed 4 --json"
    found = mgrc(*line.split()).json["provenance"]
    assert found["command"] == f"mgrc {line}"
    assert found["data"][0]["sha256"] == hashlib.sha256(Path(data).read_bytes()).hexdigest()
    assert (found["calibration"], found["seeds"]) == (calibration, {"data": 0, "mask": 4})
    assert abs(pd.Timestamp(found["date"]) - pd.Timestamp.now("UTC")) < pd.Timedelta("5min")
    called = mg.run("regress", inputs=record[0], targets=record[1], settings=SMALL).provenance
    assert called["command"].startswith("mgrc_hw.run('regress', inputs=<ndarray (900,)>")


def test_the_seeds_of_data_and_mask_can_be_set_apart():
    both, data, mask = (
        mg.run("narma10", **NARMA, **{k: 5}) for k in ("seed", "data_seed", "mask_seed")
    )
    assert np.array_equal(both.targets, data.targets)
    assert np.array_equal(both.recording.mask, mask.recording.mask)
    assert len({run.metrics["nrmse"] for run in (both, data, mask)}) == 3


def test_an_error_names_the_keyword_in_python_and_the_flag_in_a_shell(mgrc):
    with pytest.raises(
        BadInput, match=r"^test_data= does not apply to narma10, which takes train="
    ):
        mg.run("narma10", test_data="x.csv")
    assert "--test-data does not apply" in mgrc("run", "narma10", "--test-data", "x.csv").stderr


@pytest.mark.parametrize(
    "options", ["--seed 1 --seed 2", "--set eta=1 --set eta=2", "--out a --out b"]
)
def test_an_option_that_is_given_twice_is_refused(mgrc, options):
    outcome = mgrc("run", "narma10", *options.split())
    assert (outcome.status, "more than once" in outcome.stderr) == (2, True)


@pytest.mark.slow
def test_a_sweep_uses_workers_from_a_thread_and_an_open_bench_stays_open(sim):
    with ThreadPoolExecutor(1) as thread:
        swept = thread.submit(mg.sweep, "narma10", over="eta=0.5:1:4", bench=sim, jobs=2, **NARMA)
        assert len(swept.result().to_frame()) == 4
    assert swept.result().best_run.metrics == swept.result().best["metrics"]
    assert sim.configure()
    assert not list(Path().iterdir())
