"""Calibrations on the simulator, whose hidden errors are known, and how later runs use them."""

import json
from pathlib import Path

import numpy as np
import pytest

from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.bench import open_config, read_bench
from mgrc_hw.drivers.calibrated import calibration_of
from mgrc_hw.errors import BadInput, InstrumentFault, UnsafeDrive
from mgrc_hw.experiments.calibrate.record import calibrate
from mgrc_hw.experiments.calibrate.twin import twin
from mgrc_hw.storage import calibrations

INPUTS, MASK = np.random.default_rng(0).uniform(-1, 1, 60), make_mask(30)
POINT = {"eta": 0.8, "gamma": 0.5, "bias": 0.2, "theta": 1.0, "delay": 31}


def calibrated(bench):
    with open_bench(bench) as device:
        return calibrate(device)


def states_of(bench, **options):
    with open_bench(bench, **options) as device:
        device.configure(**POINT)
        return acquire(device, INPUTS, MASK).states.ravel()


def in_use(bench):
    with open_bench(bench) as device:
        return calibration_of(device)


def test_settings_mean_physical_values_after_a_calibration(monkeypatch):
    ideal = states_of("sim")[:-1]
    raw = states_of("sim-12bit")
    record = calibrated("sim-12bit").record
    correction = record.correction
    found = (correction.eta_factor, correction.gamma_factor, correction.bias_offset)
    assert found == pytest.approx((1.03, 0.95, 0.006), abs=5e-4)
    # The rig answers one slot late.
    assert np.std(raw[1:] - ideal) > 0.01
    assert np.std((states_of("sim-12bit")[1:] - ideal)[600:]) < 0.001
    assert np.array_equal(states_of("sim-12bit", calibration=False), raw)
    monkeypatch.setenv("MGRC_CALIBRATION", "off")
    assert np.array_equal(states_of("sim-12bit"), raw)


def test_the_session_keeps_the_calibration_and_its_replay_ignores_later_ones():
    with open_bench("sim-12bit") as device:
        record = calibrate(device).record
        setting = device.configure(eta=1.2).details["eta"]
        recording = acquire(device, INPUTS, MASK, session="run/session.db")
        calibrate(device, seed=1)
    assert (setting.requested, setting.achieved, setting.source) == (1.2, 1.2, "calibrated")
    assert recording.header.provenance["calibration"]["id"] == record.id
    with open_bench("run") as replay:
        assert np.array_equal(acquire(replay, INPUTS, MASK).states, recording.states)
        with pytest.raises(BadInput, match="session cannot answer"):
            calibrate(replay)


def test_the_guard_checks_the_volts_that_are_commanded():
    with open_bench("sim-12bit") as device:
        device.configure(eta=0, gamma=2.45)
        acquire(device, [1.0], [1.0])
        calibrate(device)
        assert device.configure().drive.gain_v == pytest.approx(2 * 2.45 / 0.95, rel=1e-3)
        with pytest.raises(UnsafeDrive, match=r"5\.1\d V"):
            acquire(device, [1.0], [1.0])


def test_the_ideal_simulator_stays_exact_and_gets_its_knobs_back(sim):
    sim.configure(theta=7, eta=0.1)
    before = acquire(sim, INPUTS, MASK)
    assert calibrate(sim).record.correction == calibrations.Correction()
    assert sim.configure().details == before.settings.details
    assert np.array_equal(acquire(sim, INPUTS, MASK).states, before.states)
    assert acquire(sim, INPUTS, make_mask(7)).settings["delay"] == 7


def test_a_calibration_stays_with_its_own_rig(edited_bench, caplog):
    calibrated(edited_bench({}))
    assert in_use(edited_bench({"max_drive_v = 5.0": "max_drive_v = 4.0"}))
    assert not in_use(edited_bench({}, name="next door/rig.toml"))
    assert not in_use("sim-12bit")
    assert not caplog.text
    assert not in_use(edited_bench({"eta_factor = 1.03": "eta_factor = 1.1"}))
    assert "runs uncalibrated" in caplog.text
    with pytest.raises(BadInput, match="another rig"):
        open_bench("sim-12bit", calibration=in_use(edited_bench({})))


def test_a_board_is_the_same_rig_when_it_is_flashed_with_protocol_2():
    names = "ATmega328P with firmware protocol 1", "ATmega328P", "RP2040"
    stored, flashed, other = (calibrations.Rig("nano", name, "a plant") for name in names)
    assert stored == flashed != other


def test_a_named_rig_may_move_to_another_folder(edited_bench):
    named = {"version = 1": 'version = 1\nname = "../../left <bench>"'}
    result = calibrated(edited_bench(named))
    assert in_use(edited_bench(named, name="elsewhere/other.toml")) == result.record
    assert result.path.parents[1] == Path("mgrc-home/calibrations").resolve()


def test_a_recalibration_reports_the_drift_and_keeps_the_old_record(edited_bench):
    config = read_bench(edited_bench({}))
    first = calibrated("rig.toml")
    written = first.path.read_bytes()
    warmer = config.errors.model_copy(update={"eta_factor": 1.05})
    with open_config(config.model_copy(update={"errors": warmer}), "rig") as device:
        device.rig = first.record.rig  # Drift is a change that no bench file tells of.
        device.use(first.record)
        second = calibrate(device)
    assert second.drift["eta_factor"].change == pytest.approx(1.05 / 1.03 - 1, abs=5e-4)
    assert second.drift["eta_factor"].significant
    assert abs(second.drift["gamma_factor"].change) < 5e-4
    assert first.path.read_bytes() == written
    assert in_use("rig.toml") == second.record


@pytest.mark.slow
def test_an_incomplete_fit_corrects_nothing(edited_bench):
    complete = calibrated(edited_bench({})).record
    result = calibrated(edited_bench({"max_drive_v = 5.0": "max_drive_v = 0.7"}))
    assert {"p", "scale_v"} <= set(result.fit.undetermined)
    assert result.record.correction is None
    assert in_use("rig.toml") == complete


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda record: record["correction"].update(eta_factor=1.1), "edited"),
        (lambda record: record.update(version=3), "Upgrade"),
        (lambda record: record.pop("rig"), "damaged"),
    ],
)
def test_a_changed_record_is_refused(edit, cause):
    path = calibrated("sim").path
    record = json.loads(path.read_text())
    edit(record)
    path.write_text(json.dumps(record))
    with pytest.raises(BadInput, match=cause):
        open_bench("sim")


@pytest.mark.parametrize(
    "limit", ["max_slew_v_per_s = 2e4", "max_rms_v = 2.2", "max_duration_s = 0.02"]
)
def test_the_drive_keeps_inside_every_limit(edited_bench, limit):
    record = calibrated(edited_bench({"max_drive_v = 5.0": f"max_drive_v = 3.5\n{limit}"})).record
    assert record.correction.gamma_factor == pytest.approx(0.95, rel=5e-3)


def test_clipped_readings_store_nothing_and_leave_the_knobs_alone(edited_bench):
    with open_bench(edited_bench({"adc_range_v = 1.5": "adc_range_v = 1.0"})) as device:
        device.configure(theta=3)
        with pytest.raises(InstrumentFault, match="clipped"):
            calibrate(device)
        assert device.configure()["theta"] == 3
        assert not calibrations.history(device.rig)


@pytest.mark.parametrize("hold", ["false", "true"])
def test_the_twin_answers_as_the_rig_does(edited_bench, hold):
    rig = edited_bench({"[limits]": f"hold = {hold}\n[limits]", "v = 0.0002": "v = 0.001"})
    with open_bench(rig) as device:
        with pytest.raises(BadInput, match="no calibration"):
            twin(device)
        assert calibrate(device).record.held == (hold == "true")
        double = twin(device)
    converters = double.config.converters
    assert (converters.adc_range_v, converters.noise_v) == pytest.approx((1.5, 0.001), rel=0.1)
    with open_config(double.config, "twin") as device:
        device.configure(**double.settings(**POINT))
        states = acquire(device, INPUTS, MASK).states.ravel()
    assert np.std((states - states_of(rig))[600:]) < 0.0015
