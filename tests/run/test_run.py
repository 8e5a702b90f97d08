import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from mgrc_hw import load_model, make_task, open_session
from mgrc_hw.learning.running_score import RunningScore

SMALL = ("--set", "nodes=50", "--json")
SHORT = ("run", "narma10", "--train", 500, "--test", 200, "--no-report", *SMALL)


@pytest.mark.figures
def test_waveforms3_beats_the_paper_and_leaves_a_whole_folder(mgrc):
    result = mgrc("run", "waveforms3", "--json", "--out", "out").json
    assert result["metrics"]["nrmse"] <= 0.05
    assert np.trace(result["confusion"]) == 200
    files = {path.name for path in Path("out").iterdir()}
    assert files == {"session.db", "model.npz", "result.json", "report.html", "details.npz"}
    assert json.loads(Path("out/result.json").read_text()) == result
    assert open_session(result["session"]).states.shape[1] == result["settings"]["nodes"] == 100
    sources = re.findall(r'(?:src|href)="([^,]*)', Path(result["report"]).read_text("utf-8"))
    assert sources == ["data:image/png;base64"] * 3
    assert "linear baseline does as well" in " ".join(result["notes"])


@pytest.mark.parametrize("task", ["waveforms3-hard", "waveforms9-hard"])
@pytest.mark.slow
def test_the_hard_waveforms_need_the_reservoir(mgrc, task):
    result = mgrc("run", task, "--train", 900, "--set", "nodes=100", "--json").json
    assert result["metrics"]["accuracy"] > 0.85
    assert result["baselines"]["linear"]["accuracy"] < 0.5


@pytest.mark.slow
def test_the_narma10_score_can_be_recomputed_from_the_session(mgrc):
    result = mgrc("run", "narma10", "--json").json
    problem, states = make_task("narma10"), open_session(result["session"]).states
    scaled = StandardScaler().fit(states[problem.split.train]).transform(states)
    peer = Ridge(result["readout"]["alpha"], solver="svd")
    peer.fit(scaled[problem.split.train], problem.targets[problem.split.train, 0])
    truth = problem.targets[problem.split.test, 0]
    error = np.sqrt(np.mean((peer.predict(scaled[problem.split.test]) - truth) ** 2)) / truth.std()
    assert result["metrics"]["nrmse"] == pytest.approx(error, rel=1e-3)
    assert error < result["baselines"]["linear"]["nrmse"] / 2


@pytest.mark.slow
def test_the_channels_error_rate_falls_as_the_noise_does(mgrc):
    curve = mgrc("run", "channel", "--json").json["error_rate_against_snr"]
    assert curve["reservoir"][0] > 0.03 > curve["reservoir"][2]
    assert curve["reservoir"][-1] < curve["linear"][-1]


@pytest.mark.slow
def test_a_decision_at_every_sample_cannot_tell_where_sine_and_triangle_start(mgrc):
    result = mgrc("run", "waveforms3", "--train", 300, "--decision", "sample", *SMALL).json
    assert result["rows"]["test"] == 200 * 16
    assert result["metrics"]["nrmse"] > 0.2


@pytest.mark.parametrize("bench", ["sim", "sim-12bit"])
@pytest.mark.slow
def test_a_seed_gives_the_same_result_in_another_process_and_on_replay(mgrc, bench):
    arguments = [*map(str, SHORT), "--seed", "7", "--bench", bench]
    here = mgrc(*arguments).json
    there = json.loads(subprocess.check_output([sys.executable, "-m", "mgrc_hw", *arguments]))
    assert np.array_equal(*(open_session(result["session"]).states for result in (here, there)))
    assert there["metrics"] == here["metrics"]
    assert mgrc(*arguments[:-1], here["session"]).json["metrics"] == here["metrics"]
    assert mgrc(*SHORT, "--bench", bench).json["metrics"] != here["metrics"]


@pytest.mark.slow
def test_a_forecast_does_not_depend_on_the_units_or_learn_from_the_test_part(
    mgrc, write_table, henon
):
    counts = np.round(henon * 1000 + 2048).astype(int)
    changed = np.concatenate([counts[:1600], counts[:1599:-1]])
    first, volts, other = (
        mgrc("run", "forecast", "--data", write_table(f"{i}.csv", x=x), "--no-report", *SMALL).json
        for i, x in enumerate([counts, counts * 1e-6 - 5, changed])
    )
    assert first["metrics"]["nrmse"] < 0.1 < first["baselines"]["linear"]["nrmse"]
    persistence = np.sqrt(np.mean(np.diff(counts)[-400:] ** 2)) / counts[-400:].std()
    assert first["baselines"]["persistence"]["nrmse"] == pytest.approx(persistence)
    assert volts["metrics"]["nrmse"] == pytest.approx(first["metrics"]["nrmse"], rel=1e-3)
    weights = [load_model(result["model"])["run"]["readout"].coef_ for result in (first, other)]
    assert np.array_equal(*weights)


def test_noise_cannot_be_forecast(mgrc, write_table):
    data = write_table("noise.csv", x=np.random.default_rng(0).normal(size=2000))
    assert mgrc("run", "forecast", "--data", data, *SMALL).json["metrics"]["nrmse"] > 0.98


def test_a_dated_series_is_forecast_across_its_gaps(mgrc, write_table, henon):
    values = ["" if k in (300, 301, 1900) else x for k, x in enumerate(henon)]
    data = write_table("gaps.csv", time_s=np.arange(2000) / 10, x=values)
    result = mgrc("run", "forecast", "--data", data, *SMALL).json
    assert result["rows"]["test"] == 400 - 2
    assert "3 of 2,000 samples are missing" in " ".join(result["notes"])
    assert "Row 302" in mgrc("run", "forecast", "--data", data, "--gaps", "refuse").stderr


@pytest.mark.slow
def test_regress_on_the_bench_and_on_states_measured_elsewhere(mgrc, write_table):
    u = np.random.default_rng(0).uniform(0, 1, 1500)
    y = u * np.roll(u, 1)
    data = write_table("d.csv", u=u, y=y, node1=y + u, node2=u, node3=0 * u)
    command = ("run", "regress", "--data", data, "--input", "U", "--target", 2, "--json")
    result = mgrc(*command, "--set", "nodes=50").json
    assert result["metrics"]["nrmse"] < result["baselines"]["linear"]["nrmse"] / 2
    measured = mgrc(*command, "--states", "node*").json
    assert measured["metrics"]["nrmse"] < 1e-6
    assert measured["session"] is None


@pytest.mark.figures
def test_classify_and_users_text_stays_text(mgrc, write_cases):
    data = write_cases("cases.csv", 0, labels=("<script>[/b]", r"$\bad{$"))
    result = mgrc("run", "classify", "--data", data, *SMALL).json
    assert result["metrics"]["accuracy"] == 1
    assert result["rows"] == {"train": 48, "test": 12}
    assert "<script>" not in Path(result["report"]).read_text("utf-8")


def test_defaults_bend_to_a_small_bench_and_overrides_do_not(mgrc, edited_bench):
    small = edited_bench({"max_drive_v = 5.0": "max_drive_v = 2.0"})
    command = ("run", "waveforms3-hard", "--train", 100, "--bench", small, *SMALL)
    assert "stay within max_drive_v" in " ".join(mgrc(*command).json["notes"])
    refused = mgrc(*command, "--set", "gamma=1.5")
    assert refused.status == 3
    assert "Nothing was sent" in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("narma11", "Did you mean narma10"),
        ("narma10 --set etta=1", "Did you mean eta"),
        ("narma10 --set eta=1,2", "decimal point"),
        ("narma10 --set eta", "KEY=VALUE"),
        ("narma10 --set theta=-1", "theta must be from"),
        ("narma10 --set nodes=1e9", "at most 4,000"),
        ("narma10 --set nodes=2.5", "whole number"),
        ("narma10 --train 999999999", "400,000"),
        ("narma10 --horizon 3", "--horizon does not apply"),
        ("narma10 --out good.csv", "never overwritten"),
        ("narma10 --out .", "never overwritten"),
        ("forecast", "--data FILE"),
        ("forecast --data absent.csv", "absent.csv"),
        ("forecast --data nan.csv", "Row 502.*--gaps hold"),
        ("forecast --data short.csv", "too short.*washout of 100"),
        ("forecast --data good.csv", "Choose the series with --column"),
        ("forecast --data good.csv --column x --horizon 0", "horizon"),
        ("regress --data good.csv --input x --target flat", "target flat is constant"),
        ("regress --data good.csv --input flat --target x", "input is constant"),
        ("regress --data ragged.csv", "lengths differ"),
    ],
)
def test_bad_input_gets_a_sentence_and_leaves_nothing(mgrc, write_table, henon, arguments, cause):
    write_table("good.csv", x=henon, flat=0 * henon + 1)
    write_table("nan.csv", x=np.where(np.arange(2000) == 500, np.nan, henon))
    write_table("short.csv", x=henon[:80])
    write_table("ragged.csv", u=henon, y=[*henon[:1500], *[""] * 500])
    outcome = mgrc("run", *arguments.split(), "--json")
    assert (outcome.status, outcome.stdout) == (2, "")
    assert re.search(cause, outcome.stderr)
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize("task", ["narma10", "waveforms3-hard"])
@pytest.mark.slow
def test_the_running_score_ends_near_the_final_one(mgrc, task):
    arguments = ("--train", 1500, "--test", 300, "--bench", "sim-12bit", *SMALL)
    result = mgrc("run", task, *arguments).json
    problem = make_task(task, 0, train=1500, test=300)
    running = RunningScore(problem, Path(result["session"]))
    assert len(list(running.catch_up())) > 1
    assert running.history[-1] == pytest.approx(
        (len(problem.inputs), result["metrics"]["nrmse"]), rel=0.1
    )


@pytest.mark.slow
def test_a_live_run_without_a_display_gives_the_same_result(mgrc, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    assert mgrc(*SHORT, "--live").json["metrics"] == mgrc(*SHORT).json["metrics"]


def test_measured_data(mgrc, lab_data):
    laser = mgrc("run", "forecast", "--data", lab_data / "series/santafe_laser.txt", "--json").json
    assert laser["metrics"]["nrmse"] < 0.09
    vowels = lab_data / "cycles/JapaneseVowels_TRAIN.ts"
    speakers = mgrc("run", "classify", "--data", vowels, "--json").json
    assert speakers["rows"] == {"train": 270, "test": 370}
    assert speakers["metrics"]["accuracy"] > 0.96
