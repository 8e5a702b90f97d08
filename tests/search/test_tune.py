import math
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from mgrc_hw import Reservoir
from mgrc_hw.device import Knob
from mgrc_hw.drivers.backends.sim import Simulator
from mgrc_hw.learning.reservoir import Range
from mgrc_hw.search.sampling import make_space, search
from mgrc_hw.search.space import parse_axes
from mgrc_hw.search.subject import Outcome, Subject
from mgrc_hw.search.workers import in_turn
from mgrc_hw.storage.journal import journalled
from sim.daq import serve
from tests.search.small import HERE, SMALL


def bowl(measured):
    """Its floor is at a = 0.3, b = 0.01, n = 7 and kind = y. Beyond a = 0.8 it refuses."""

    def measure(point):
        measured.append(point)
        if point["a"] > 0.8:
            return Outcome("unsafe")
        distances = point["a"] - 0.3, math.log10(point["b"] / 0.01) / 4, (point["n"] - 7) / 20
        return Outcome(
            settings=point, validation_nrmse=math.hypot(*distances, point["kind"] != "y")
        )

    defaults = {"a": 0.7, "b": 0.1, "n": 12, "kind": "y"}
    ranges = {"a": Range(0, 1), "b": Range(1e-4, 1, log=True), "n": Range(1, 20, whole=True)}
    knobs = {name: Knob(name, whole=name == "n") for name in defaults}
    kind = type("Bowl", (Subject,), {"measure": staticmethod(measure)})
    return kind(Reservoir("bowl"), None, {}, {"mask": 0}, False, defaults, knobs, ranges)


def searched(subject, over, trials):
    space = make_space(subject, parse_axes(over))
    with journalled(Path("search"), "", {}) as journal:
        return search(subject, space, trials, in_turn, journal)


@pytest.mark.slow
def test_the_search_starts_at_the_defaults_and_finds_the_floor_of_a_bowl():
    history = searched(bowl([]), [], 200)
    assert history[0][0] == {"a": 0.7, "b": 0.1, "n": 12}
    best, _ = min(history, key=lambda trial: trial[1].validation_nrmse or math.inf)
    assert (best["a"], best["b"]) == pytest.approx((0.3, 0.01), rel=0.02)
    assert best["n"] == pytest.approx(7, abs=1)


def test_a_resumed_search_measures_only_what_is_new():
    before, after = [], []
    whole = searched(bowl(before), ["kind=x,y"], 40)
    with closing(sqlite3.connect("search/journal.db")) as database, database:
        database.execute("DELETE FROM points WHERE rowid > 20")
    assert searched(bowl(after), ["kind=x,y"], 40) == whole
    assert after == before[20:]


@pytest.mark.slow
def test_an_uncalibrated_bench_is_tuned_through_its_twin_in_few_runs(mgrc, monkeypatch):
    stream, played = Simulator.stream, []

    def counted(self, inputs, mask):
        played.append(self._config.name)
        return stream(self, inputs, mask)

    monkeypatch.setattr(Simulator, "stream", counted)
    task = (*SMALL, "--bench", "sim-12bit")
    tuned = mgrc("tune", *task, *HERE, "--trials", 60, "--json").json
    assert played.count("sim-12bit") == tuned["bench_runs"] <= 10
    assert tuned["calibration"]
    for point in tuned["confirmed"]:
        assert point["predicted_nrmse"] == pytest.approx(point["measured_nrmse"], rel=0.1)
    best = tuned["best"]
    assert best["validation_nrmse"] == min(point["measured_nrmse"] for point in tuned["confirmed"])
    assert best["validation_nrmse"] < tuned["trials"][0]["validation_nrmse"]
    run = mgrc("run", *task, "--settings", best["settings_file"], "--json").json
    assert run["metrics"]["nrmse"] == pytest.approx(best["metrics"]["nrmse"], rel=0.05)


def test_an_ideal_bench_is_searched_itself_and_set_takes_a_setting_out(mgrc):
    options = ("--trials", 12, "--set", "theta=2", "--over", "p=1:3")
    tuned = mgrc("tune", *SMALL, *HERE, *options, "--json").json
    assert list(tuned["space"]) == ["eta", "gamma", "bias", "delay", "p"]
    assert (tuned["searched"], tuned["calibration"], tuned["confirmed"]) == ("sim", None, [])
    assert tuned["best"]["settings"]["theta"] == 2


def test_potentiometers_are_left_alone_and_the_input_stands_in_for_gamma(mgrc, tmp_path):
    with serve(tmp_path, eta="0.7") as bench:
        task = (*SMALL, "--bench", bench)
        tuned = mgrc("tune", *task, *HERE, "--trials", 25, "--confirm", 2, "--json").json
        unattended = mgrc("sweep", *task)
    assert set(tuned["space"]) == {"bias", "delay", "input_gain"}
    assert tuned["best"]["settings"]["eta"] == pytest.approx(0.7, rel=0.02)
    for point in tuned["confirmed"]:
        assert point["predicted_nrmse"] == pytest.approx(point["measured_nrmse"], rel=0.1)
    assert unattended.status == 2
    assert "by hand" in unattended.stderr


def test_a_software_model_is_tuned_and_its_settings_run(mgrc):
    task = (*SMALL, "--model", "esn")
    best = mgrc("tune", *task, *HERE, "--trials", 17, "--json").json["best"]
    run = mgrc("run", *task, "--settings", best["settings_file"], "--json").json
    assert run["metrics"] == pytest.approx(best["metrics"])
