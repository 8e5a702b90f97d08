"""`mgrc calibrate`, and the scripts in calibration/."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import mgrc_hw as mg
from benchmarks.calibration_plants import Plant, convert, excitation, respond
from mgrc_hw.analysis.identification.estimate import Estimate
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.calibrate.watch import Dial, Reading
from mgrc_hw.reports.dials import screen

SCRIPTS = Path(__file__).parents[2] / "calibration"


@pytest.fixture(scope="module")
def record():
    rng, plant = np.random.default_rng(0), Plant(eta=2.2)
    drive_v = excitation(plant, rng)
    node_v = convert(respond(plant, drive_v, 2, steps=40), rng)
    return np.column_stack([1e-5 * np.arange(4000), np.repeat(drive_v, 2), node_v])


def save(table, header):
    np.savetxt("scope.csv", table, "%.8g", ",", header=header, comments="")
    return "scope.csv"


@pytest.mark.figures
def test_fits_a_file_in_its_own_units(mgrc, record):
    table = np.column_stack([record * [1e3, 1, 1e3], record[:, 0]])[:, [0, 2, 3, 1]]
    path = save(table, "Time (ms),<b>node</b> (mV),spare,drive (V)")
    assert "--input" in mgrc("calibrate", "--data", path).stderr
    result = mgrc("calibrate", "--data", path, "--input", 4, "--column", 2, "--json").json
    true = {"eta": 2.2, "gamma": 0.8, "p": 8, "scale_v": 2, "delay_s": 2.0037e-3}
    for name, value in true.items():
        assert result["parameters"][name]["value"] == pytest.approx(value, rel=2e-3)
        assert 0 < result["parameters"][name]["stderr"] < 2e-3 * value
    page = Path(result["report"]).read_text(encoding="utf-8")
    assert page.count("<img") == 2
    assert "<b>node" not in page
    assert not Path("mgrc-home").exists()


def test_a_heading_may_end_in_its_unit(mgrc, record):
    path = save(record * [1, 1, 1e3], "time_s,drive_v,node_mv")
    found = mgrc("calibrate", "--data", path, "--json").json["parameters"]
    assert found["gamma"]["value"] == pytest.approx(0.8, rel=2e-3)


def test_predict_notices_a_calibration_that_changed_the_reservoir(mgrc, monkeypatch):
    steps = np.arange(900)
    data = ("--data", save(np.sin(steps / 7) * np.cos(steps / 23), "x"), "--bench", "sim-12bit")
    mgrc("run", "forecast", *data, "--set", "nodes=30", "--out", "run")
    mgrc("calibrate", "--bench", "sim-12bit")
    refused = mgrc("predict", "run", *data)
    assert (refused.status, "calibrated since" in refused.stderr) == (2, True)
    monkeypatch.setenv("MGRC_CALIBRATION", "off")
    assert mgrc("predict", "run", *data).status == 0


def test_a_new_calibration_of_an_unchanged_rig_does_not_stop_a_prediction():
    mg.calibrate(bench="sim-12bit")
    settings, inputs = {"nodes": 10, "bias": 0}, np.linspace(0, 0.5, 250)
    run = mg.run("narma10", bench="sim-12bit", settings=settings, train=200, test=50)
    before = run.predict(inputs)
    mg.calibrate(bench="sim-12bit", seed=1)
    run.trained().model.state["achieved"]["bias"] += 2e-6  # A board rounds the corrected bias.
    np.testing.assert_allclose(run.predict(inputs), before, atol=run.metrics.rmse / 2)
    with pytest.raises(BadInput, match=r"bias is 0\.1, not"):
        run.predict(inputs, settings={"bias": 0.1})


@pytest.mark.parametrize(
    ("columns", "header", "arguments", "cause"),
    [
        ([1, 2], "drive,node", [], "interval_s"),
        ([0, 2, 1], "time,node,drive", [], "swapped"),
        ([0, 1, 2], "time,drive,node", ["--input", 3, "--column", 3], "same column"),
        ([0, 1, 2], "time,drive,node", ["--watch"], "does not go with"),
    ],
)
def test_a_file_that_cannot_be_used_gets_a_sentence(
    mgrc, record, columns, header, arguments, cause
):
    outcome = mgrc("calibrate", "--data", save(record[:, columns], header), *arguments)
    assert outcome.status == 2
    assert cause in outcome.stderr
    assert not list(Path().glob("runs/*"))


def test_a_second_calibration_finds_the_physical_setting_and_no_drift(mgrc):
    arguments = ("calibrate", "--bench", "sim-12bit", "--set", "eta=1.2", "--set", "nodes=50")
    first = mgrc(*arguments, "--json").json
    assert first["parameters"]["eta"]["value"] == pytest.approx(1.2 * 1.03, rel=1e-3)
    assert first["parameters"]["delay_s"]["value"] == pytest.approx(50 * 20e-6, rel=1e-4)
    assert first["drift"] is None
    second = mgrc(*arguments, "--seed", 1, "--json").json
    assert second["parameters"]["eta"]["value"] == pytest.approx(1.2, rel=1e-3)
    assert second["previous"] == first["calibration"]["id"]
    assert all(abs(drift["change"]) < 1e-3 for drift in second["drift"].values())
    listed = mgrc("calibrate", "--bench", "sim-12bit", "--history", "--json").json["calibrations"]
    assert [entry["in_use"] for entry in listed] == [False, True]


def test_the_watch_says_which_way_to_turn(mgrc):
    outcome = mgrc("calibrate", "--bench", "sim-12bit", "--watch", "--readings", 1)
    assert re.search(r"eta 0\.92\d+, target 0\.9 \(\+3\.0%\), turn down.*turn up", outcome.stderr)
    dials = {"eta": Dial(1.0, Estimate(0.9, 1e-3), 0.005), "gamma": Dial(0.8, Estimate(), 0.005)}
    text = screen(Reading(1, dials, np.sin(np.arange(200) / 9), "Clipped.")).plain
    assert re.search(r"eta +\[-*#-*\|-+\].*turn up\ngamma +\[-+\|-+\] unknown", text)
    assert text.count("*") == 68


@pytest.mark.parametrize("knob", ["eta", "gamma"])
def test_each_script_confirms_its_knob_by_another_method(knob, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [knob])
    runpy.run_path(str(SCRIPTS / f"{knob}.py"), run_name="__main__")
    checks = re.findall(rf"{knob}=(\S+) .* is (\S+)\.", capsys.readouterr().out)
    wanted, found = np.array(checks, float).T
    assert found == pytest.approx(wanted, rel=5e-3)


def test_the_map_script_calibrates_and_sweeps(capsys, monkeypatch):
    grid = ["--over", "eta=0.8,1.2", "--over", "gamma=0.5", "--train", "150", "--test", "30"]
    monkeypatch.setattr("sys.argv", ["map", *grid, "--jobs", "1", "--out", "map"])
    runpy.run_path(str(SCRIPTS / "eta_gamma_map.py"), run_name="__main__")
    assert "Calibration of sim-12bit" in capsys.readouterr().out
    assert "<img" in Path("map/report.html").read_text(encoding="utf-8")


def test_a_record_that_determines_no_delay_is_not_said_to_show_the_kind_of_feedback(mgrc, lab_data):
    said = mgrc("calibrate", "--data", lab_data / "labfiles/picoscope_2ch.csv").stdout
    assert "The feedback is undetermined" in said
