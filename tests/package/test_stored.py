"""What users stored with a release opens in every later one.

Each folder under stored/ was written by the release that it is named after. Never rewrite one.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from mgrc_hw import open_bench, open_session
from mgrc_hw.storage import calibrations
from mgrc_hw.storage.settings_file import read_settings

each_release = pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name
)


@each_release
@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("bench", "series"),
        ("esn", "series"),
        ("cesn", "series"),
        ("process-network", "cases"),
        ("pnn", "cases"),
    ],
)
def test_a_model_predicts_as_it_did(mgrc, stored, model, data):
    result = mgrc("predict", stored / f"{model}.npz", "--data", stored / f"{data}.csv", "--json")
    expected = json.loads((stored / "expected.json").read_text())[model]
    assert result.json["metrics"]["nrmse"] == pytest.approx(expected, rel=1e-3)


@each_release
@pytest.mark.parametrize("command", ["sweep", "tune"])
def test_a_job_that_was_interrupted_carries_on(mgrc, stored, command):
    Path("job").mkdir()
    shutil.copyfile(stored / f"{command}-journal.db", "job/journal.db")
    with closing(sqlite3.connect("job/journal.db")) as journal:
        first = json.loads(journal.execute("SELECT result FROM points").fetchone()[0])
    options = ["--over", "eta=0.2:0.8:4"] if command == "sweep" else ["--trials", 4]
    options += ["--data", stored / "series.csv", "--set", "nodes=10", "--jobs", 1, "--out", "job"]
    result = mgrc(command, "forecast", "--column", 1, *options, "--json").json
    errors = [point["validation_nrmse"] for point in result.get("points") or result["trials"]]
    assert len(errors) == 4
    assert errors[0] == first["validation_nrmse"]


@each_release
def test_a_session_a_bench_a_calibration_and_settings_open(stored):
    expected = json.loads((stored / "expected.json").read_text())
    Path("session.db").write_bytes((stored / "session.db").read_bytes())
    recording = open_session("session.db")
    assert recording.complete
    assert np.array_equal(recording.inputs, np.arange(5) / 5)
    assert recording.states.tolist() == expected["states"]
    record = calibrations.load(next(stored.glob("00001-*.json")))
    with open_bench(stored / "bench.toml", calibration=record) as device:
        assert device.configure(eta=0.8).details["eta"].source == "calibrated"
    assert read_settings(stored / "settings.toml") == {"eta": 0.8, "mask": "uniform"}
