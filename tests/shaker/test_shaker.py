import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import sim.daq
import sim.visa
from benchmarks.shaker import held_and_fixed
from mgrc_hw import acquire, open_bench, open_session
from mgrc_hw.drivers.backends.sim_shaker import DriftTable
from mgrc_hw.drivers.contract import ShakerContract
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.shake.hold import Search
from mgrc_hw.experiments.shake.record import Reading
from mgrc_hw.experiments.shake.tones import Oscillator, Shaker, Tone

QUICK = ("--settle", 150, "--duration", 4, "--json")


class TestSimulatedShaker(ShakerContract):
    @pytest.fixture
    def bench(self):
        return "sim-shaker"


class TestShakerOnDaq(ShakerContract):
    tolerance = 0.03

    @pytest.fixture
    def bench(self, tmp_path):
        with sim.daq.serve(tmp_path, plant="shaker") as path:
            yield path


def test_the_bench_follows_an_independent_integration():
    time_s, unit = np.arange(1, 2001) * 5e-4, 2 * np.pi * 15

    def beam(t, y):
        force = 0.1 * np.sin(2 * np.pi * 16 * t / unit)
        return y[1], force - 0.125 * y[1] + y[0] / 2 - y[0] ** 3 / 2

    exact = solve_ivp(beam, (0, unit), (1, 0), t_eval=unit * time_s, rtol=1e-9, atol=1e-9).y[0]
    with open_bench("sim-shaker") as device:
        # Each value is held through its slot, so it stands for the slot's middle.
        drive = 0.1 * np.sin(2 * np.pi * 16 * (time_s - 2.5e-4))
        states = acquire(device, drive, [1]).states[:, 0]
    assert np.std(states - exact) < 0.003


@given(st.lists(st.tuples(st.floats(5, 25), st.floats(0, 0.5), st.floats(0, 0.3)), max_size=5))
def test_a_tone_never_jumps(changes):
    oscillator, pieces = Oscillator(10, 5e-4), [np.zeros(1)]
    for hertz, volts, seconds in changes:
        pieces += [oscillator.glide(Tone(hertz, volts)), oscillator.steady(seconds)]
    drive = np.concatenate([*pieces, oscillator.fade()])
    assert np.abs(np.diff(drive)).max() <= 1.01 * 0.5 * 2 * np.pi * 25 * 5e-4
    assert drive[-1] == pytest.approx(0)


@pytest.mark.parametrize(
    ("hertz", "volts", "regime", "period"),
    [(22, 0.1, "in-well", 1), (12.832, 0.404, "cross-well", 1), (18.711, 0.303, "chaotic", None)],
)
def test_known_drives_give_their_regimes(mgrc, hertz, volts, regime, period):
    result = mgrc("shake", "--frequency", hertz, "--amplitude", volts, *QUICK).json
    assert (result["regime"], result["period"]) == (regime, period)
    drive = open_session(result["session"]).inputs
    assert np.abs(drive).max() == pytest.approx(volts, rel=1e-3)
    assert np.abs(drive[[*range(50), *range(-50, 0)]]).max() < volts / 50


def test_watching_prints_verdicts_and_records_the_same(mgrc):
    plain, watched = mgrc("shake", *QUICK), mgrc("shake", "--watch", *QUICK)
    assert watched.stderr.count("chaotic") == len(watched.json["timeline"]) > 5
    first, second = (open_session(outcome.json["session"]) for outcome in (plain, watched))
    assert np.array_equal(first.inputs, second.inputs)
    assert np.array_equal(first.states, second.states)


def test_a_map_shows_hysteresis_and_resumes(mgrc):
    command = ("shake", "--frequency", "10:16:4", "--amplitude", 0.25, "--out", "map", *QUICK)
    whole = mgrc(*command).json
    # The large orbit stiffens, so a rising sweep carries it to where a falling one finds chaos.
    at_14_hz = {p["direction"]: p["regime"] for p in whole["points"] if p["frequency_hz"] == 14}
    assert at_14_hz == {"up": "cross-well", "down": "chaotic"}
    Path("map/result.json").unlink()
    with closing(sqlite3.connect("map/journal.db")) as journal:
        journal.executescript("DELETE FROM points WHERE point LIKE '%down%'")
    first_row = Path("map/row-0-up.db").stat().st_mtime_ns
    resumed = mgrc(*command).json
    assert Path("map/row-0-up.db").stat().st_mtime_ns == first_row
    assert [p["regime"] for p in resumed["points"]] == [p["regime"] for p in whole["points"]]


@pytest.mark.slow
def test_hold_keeps_the_true_exponent_positive_where_a_fixed_drive_loses_it():
    held, fixed = held_and_fixed(DriftTable(over_s=400, drive_factor=0.65), seed=0)
    assert fixed < 0.5
    assert held >= 0.9


@pytest.mark.slow
def test_hold_finds_chaos_from_a_quiet_start_within_the_limits(mgrc, edited_bench):
    rig = edited_bench({"[limits]": "[limits]\nmax_rms_v = 0.25"}, "sim-shaker")
    start = ("--frequency", 22, "--amplitude", 0.1, "--bench", rig)
    result = mgrc("shake", "--hold", "chaos", "--duration", 90, *start, "--json").json
    assert result["timeline"][0]["verdict"] == "periodic"
    assert result["regime"] == "chaotic"
    assert np.abs(open_session(result["session"]).inputs).max() < 0.25 * np.sqrt(2)


def test_a_search_that_finds_nothing_does_not_wander_off_to_feeble_drives():
    with open_bench("sim-shaker") as device:
        search, tones = Search(Shaker(device, {}), seed=2), [Tone(18.711, 0.303)]
        for look in range(30):
            search.learn(Reading(2.0 * look, tones[-1], "periodic"))
            tones.append(search.propose())
    assert min(tone.amplitude_v for tone in tones) > 0.08
    assert len(set(tones)) > 20


def test_hold_ramps_down_if_the_sensor_shows_only_noise(mgrc, edited_bench):
    deaf = edited_bench({"noise_v = 0.001": "noise_v = 1000.0"}, "sim-shaker")
    outcome = mgrc("shake", "--hold", "chaos", "--bench", deaf, "--out", "held")
    assert (outcome.status, "ramped down" in outcome.stderr) == (3, True)
    drive = open_session("held/session.db").inputs
    assert len(drive) * 5e-4 < 60
    assert np.abs(drive[-20:]).max() < 0.005


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("--frequency 40", 3, "outside band_hz"),
        ("--amplitude 0.1:0.6:3", 3, "above the 0.5 V"),
        ("--duration 1e9", 3, "max_duration_s"),
        ("--duration -1", 2, "A drive lasts"),
        ("--duration 0.0001", 2, "too short for a verdict"),
        ("--map --duration 0.5", 2, "too short for a verdict"),
        ("--hold chaos --duration 1", 2, "too short for a verdict"),
        ("--amplitude 0,3", 2, "decimal point"),
        ("--map --watch", 2, "not a map"),
        ("--bench sim", 2, "not a shaker"),
    ],
)
def test_wrong_drives_are_refused_before_anything_is_sent(mgrc, arguments, status, cause):
    outcome = mgrc("shake", *arguments.split())
    assert (outcome.status, cause in outcome.stderr) == (status, True)
    assert not list(Path().glob("runs/*"))


def test_the_beam_is_a_reservoir(mgrc):
    result = mgrc("run", "henon", "--bench", "sim-shaker", "--train", 1000, "--json").json
    assert result["metrics"]["nrmse"] < result["baselines"]["linear"]["nrmse"] / 2


@pytest.mark.parametrize("instruments", [sim.daq, sim.visa], ids=["daq", "visa"])
def test_real_drivers_shake_the_beam(mgrc, tmp_path, edited_bench, instruments):
    tone = ("--frequency", 12.832, "--amplitude", 0.404, "--settle", 60, "--json")
    with instruments.serve(tmp_path, plant="shaker") as bench:
        assert "both --frequency and --amplitude" in mgrc("shake", "--bench", bench).stderr
        assert "add --map" in mgrc("shake", "--bench", bench, "--frequency", "10:12:2").stderr
        result = mgrc("shake", "--bench", bench, *tone, "--duration", 3).json
        steered = mgrc("shake", "--bench", bench, "--hold", "chaos", *tone, "--duration", 15)
        lax = edited_bench({"band_hz = [5, 25]": ""}, bench)
    assert result["regime"] == "cross-well"
    simulated = mgrc("shake", *tone, "--duration", 3).json
    assert result["rms_v"] == pytest.approx(simulated["rms_v"], rel=0.01)
    if instruments is sim.visa:
        assert "cannot be steered" in steered.stderr
    else:
        assert len({r["frequency_hz"] for r in steered.json["timeline"]}) > 1
    with pytest.raises(BadInput, match="needs band_hz"):
        open_bench(lax)
