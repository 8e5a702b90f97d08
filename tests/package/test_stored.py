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

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

from mgrc_hw import load_model, load_result, load_run, open_bench, open_session
from mgrc_hw.storage import calibrations
from mgrc_hw.storage.settings_file import chosen_settings

STORED = Path(__file__).parent / "stored"
FOLDERS = {"0.1.0": STORED / "0.1.0/runs", "0.2.0": STORED / "0.2.0", "0.3.0": STORED / "0.3.0"}
SINCE_0_2 = list(FOLDERS)[1:]
EXPECTED = {name: json.loads((at / "expected.json").read_text()) for name, at in FOLDERS.items()}
ESTIMATORS = {
    r: json.loads((STORED / r / "estimators/expected.json").read_text()) for r in SINCE_0_2
}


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
    if name in ("calibrated", "trained"):
        monkeypatch.setenv("MGRC_HOME", str(Path("home").resolve()))
    old = EXPECTED[release]["predictions"][name]
    result = mgrc("predict", old["run"], *old["options"].split(), "--out", "new", "--json").json
    for metric, value in (old["metrics"] or {}).items():
        assert result["metrics"][metric] == (value and pytest.approx(value, rel=1e-6))
    for file, text in old["tables"].items():
        then, now = pd.read_csv(io.StringIO(text)), pd.read_csv(Path("new", file))
        first = int(release == "0.1.0")  # It numbered the cases, where later ones name them.
        pd.testing.assert_frame_equal(now.iloc[:, first:], then.iloc[:, first:], rtol=1e-6)


@pytest.mark.parametrize("release", SINCE_0_2)
@pytest.mark.parametrize(("command", "key"), [("sweep", "points"), ("tune", "trials")])
def test_an_interrupted_search_ends_as_the_unbroken_one_did(mgrc, release, command, key):
    unpack(release)
    folder = f"interrupted-{command}"
    resumed = mgrc(*EXPECTED[release]["commands"][folder].split(), "--out", folder, "--json").json
    unbroken = json.loads(Path(command, "result.json").read_text())
    now, then = ([point["validation_nrmse"] for point in r[key]] for r in (resumed, unbroken))
    assert now == pytest.approx(then, rel=1e-4)
    assert resumed["best"]["settings"] == pytest.approx(unbroken["best"]["settings"])


def test_interrupted_seeds_end_as_the_unbroken_ones_did(mgrc):
    unpack("0.3.0")
    command = EXPECTED["0.3.0"]["commands"]["seeds"].split()
    assert mgrc(*command, "--out", "interrupted-seeds").status == 0
    now, then = (load_result(folder).to_frame() for folder in ("interrupted-seeds", "seeds"))
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-6)


@pytest.mark.parametrize("release", SINCE_0_2)
def test_tuned_settings_give_their_score_again(mgrc, release):
    unpack(release)
    task = EXPECTED[release]["commands"]["regress"].split("--bench")[0].split()
    best = json.loads(Path("tune/result.json").read_text())["best"]
    metrics = mgrc(*task, "--settings", "tune/settings.toml", "--json").json["metrics"]
    assert metrics["nrmse"] == pytest.approx(best["metrics"]["nrmse"], rel=1e-4)


def test_a_trained_drive_plays_again_on_the_curve_that_was_measured(mgrc, monkeypatch):
    unpack("0.3.0")
    monkeypatch.setenv("MGRC_HOME", str(Path("home").resolve()))
    then, task = load_run("trained"), EXPECTED["0.3.0"]["commands"]["trained"].split("--set")[0]
    now = mgrc(*task.split(), "--settings", "trained/settings.toml", "--json").json
    assert now["provenance"]["calibration"] == then.provenance.calibration
    assert np.array_equal(open_session(now["session"]).node_bias, then.recording.node_bias)
    # The noise is another draw, and the random mask scores four times as much.
    assert now["metrics"]["nrmse"] == pytest.approx(then.metrics.nrmse, rel=0.05)
    record, true = calibrations.load(next(Path("home").rglob("*.json"))), pd.read_csv("curve.csv")
    inputs, outputs = 2 * np.array([record.node.inputs, record.node.outputs])
    known = np.abs(inputs) < 2
    assert known.sum() > 10
    assert outputs[known] == pytest.approx(np.interp(inputs[known], *true.T.values), abs=0.05)


def exported(path):
    """An export's states and metadata, as a user's own program would read them."""
    if path.suffix == ".csv":
        table = pd.read_csv(path).filter(regex=r"^x\d")
        return table.to_numpy(), json.loads(Path(f"{path}.json").read_text("utf-8"))
    if path.suffix == ".nc":
        with h5py.File(path) as file:
            return file["states"][:], json.loads(file.attrs["metadata"])
    arrays = (
        loadmat(path) if path.suffix == ".mat" else dict(np.load(io.BytesIO(path.read_bytes())))
    )
    return arrays["states"], json.loads(arrays["metadata"].item())


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".csv", ".nc"])
def test_an_export_still_holds_all_that_it_held(mgrc, suffix):
    unpack("0.3.0")
    assert mgrc("export", "trained", f"again{suffix}").status == 0
    states, said = exported(Path(f"exports/trained{suffix}"))
    new_states, says = exported(Path(f"again{suffix}"))
    assert np.array_equal(states, open_session("trained/session.db").states)
    assert np.array_equal(states, new_states)
    assert said.keys() <= says.keys()
    assert said["settings"] == says["settings"]


def test_a_result_keeps_the_arrays_behind_its_score_and_its_figures():
    unpack("0.3.0")
    run = load_run("trained")
    error = np.sqrt(np.mean((run.predictions - run.targets) ** 2))
    assert error == pytest.approx(run.metrics.rmse)
    for name in ("trained", "calibrate", "chaos", "seeds", "sweep", "tune"):
        assert load_result(name).figures()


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


@pytest.mark.parametrize(
    ("release", "name"), [(r, name) for r in ESTIMATORS for name in ESTIMATORS[r]["answers"]]
)
def test_a_bare_estimator_answers_as_it_did(release, name):
    model, old = load_model(STORED / release / f"estimators/{name}.npz"), ESTIMATORS[release]
    answers = (getattr(model, "predict", None) or model.transform)(old["inputs"])
    assert type(model).__name__ == name
    assert answers == pytest.approx(np.array(old["answers"][name]), abs=1e-8)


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
