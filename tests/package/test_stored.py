"""What users stored with a release opens in every later one.

Each folder under stored/ was written by the release that it is named after. Never rewrite one.
"""

import gzip
import io
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mgrc_hw import load_model, load_result, load_run, open_bench, open_session
from mgrc_hw.storage import calibrations
from mgrc_hw.storage.settings_file import chosen_settings

STORED = Path(__file__).parent / "stored"
FOLDERS = {"0.1.0": STORED / "0.1.0/runs", "0.2.0": STORED / "0.2.0"}
EXPECTED = {name: json.loads((at / "expected.json").read_text()) for name, at in FOLDERS.items()}
ESTIMATORS = json.loads((STORED / "0.2.0/estimators/expected.json").read_text())


@pytest.fixture
def stored():
    return STORED / "0.1.0"


def unpack(release):
    """Copy a release's folders into the working one, as its commands left them."""
    shutil.copytree(FOLDERS[release], ".", dirs_exist_ok=True)
    for packed in list(Path().rglob("*.gz")):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()


@pytest.mark.parametrize(
    ("release", "name"), [(r, name) for r in EXPECTED for name in EXPECTED[r]["predictions"]]
)
def test_a_run_folder_predicts_as_it_did(mgrc, monkeypatch, release, name):
    unpack(release)
    if name == "calibrated":
        monkeypatch.setenv("MGRC_HOME", str(Path("home").resolve()))
    old = EXPECTED[release]["predictions"][name]
    result = mgrc("predict", old["run"], *old["options"].split(), "--out", "new", "--json").json
    for metric, value in (old["metrics"] or {}).items():
        assert result["metrics"][metric] == (value and pytest.approx(value, rel=1e-6))
    for file, text in old["tables"].items():
        then, now = pd.read_csv(io.StringIO(text)), pd.read_csv(Path("new", file))
        first = int(release == "0.1.0")  # It numbered the cases, where later ones name them.
        pd.testing.assert_frame_equal(now.iloc[:, first:], then.iloc[:, first:], rtol=1e-6)


@pytest.mark.parametrize(("command", "key"), [("sweep", "points"), ("tune", "trials")])
def test_an_interrupted_search_ends_as_the_unbroken_one_did(mgrc, command, key):
    unpack("0.2.0")
    folder = f"interrupted-{command}"
    resumed = mgrc(*EXPECTED["0.2.0"]["commands"][folder].split(), "--out", folder, "--json").json
    unbroken = json.loads(Path(command, "result.json").read_text())
    now, then = ([point["validation_nrmse"] for point in r[key]] for r in (resumed, unbroken))
    assert now == pytest.approx(then, rel=1e-4)
    assert resumed["best"]["settings"] == pytest.approx(unbroken["best"]["settings"])


def test_tuned_settings_give_their_score_again(mgrc):
    unpack("0.2.0")
    task = EXPECTED["0.2.0"]["commands"]["regress"].split("--bench")[0].split()
    best = json.loads(Path("tune/result.json").read_text())["best"]
    metrics = mgrc(*task, "--settings", "settings.toml", "--json").json["metrics"]
    assert metrics["nrmse"] == pytest.approx(best["metrics"]["nrmse"], rel=1e-4)


@pytest.mark.parametrize("release", FOLDERS)
def test_every_session_exports_whole(mgrc, release):
    unpack(release)
    sessions = list(Path().rglob("session.db"))
    assert len(sessions) >= 2
    for session in sessions:
        assert mgrc("export", session, session.with_suffix(".npz")).status == 0
        with closing(sqlite3.connect(session)) as old, np.load(session.with_suffix(".npz")) as new:
            chunks = old.execute("SELECT states FROM chunks ORDER BY start")
            assert new["states"].tobytes() == b"".join(states for (states,) in chunks)


@pytest.mark.parametrize("name", ESTIMATORS["answers"])
def test_a_bare_estimator_answers_as_it_did(name):
    model, expected = load_model(STORED / f"0.2.0/estimators/{name}.npz"), ESTIMATORS["answers"]
    answers = (getattr(model, "predict", None) or model.transform)(ESTIMATORS["inputs"])
    assert type(model).__name__ == name
    assert answers == pytest.approx(np.array(expected[name]), abs=1e-8)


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
    assert chosen_settings(stored / "settings.toml")[0] == {"eta": 0.8, "mask": "uniform"}


@pytest.mark.parametrize("release", FOLDERS)
def test_every_old_result_loads_and_a_run_predicts_from_python(release, rng):
    unpack(release)
    for path in Path().rglob("result.json"):
        result = load_result(path.parent)
        assert result.keys() == json.loads(path.read_text()).keys()
        assert repr(result)
        assert result._repr_html_()
    for folder in {"regress", "tune"} & {path.name for path in Path().iterdir()}:
        run = load_run(folder)
        assert run.recording.complete
        assert np.isfinite(run.predict(0.3 * rng.random(200))[100:]).all()


def test_a_tolerance_that_a_bad_repeat_blew_up_lets_no_drifted_rig_through(mgrc):
    unpack("0.2.0")
    outcome = mgrc(
        "predict", "unrepeated", "--data", "data/new-record.csv", "--bench", "drifted.toml"
    )
    assert (outcome.status, "does not answer as" in outcome.stderr) == (2, True)
