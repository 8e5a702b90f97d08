"""Calibration through the real client libraries, and on the circuit in ngspice."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import sim.daq
import sim.visa
from benchmarks.calibration_rigs import static_truth
from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.analysis.identification.fit import identify
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.calibrate.record import calibrate
from mgrc_hw.experiments.calibrate.watch import watch
from sim.daq.bench import bench_text, running
from sim.mcu.board import virtual_board
from sim.plants import AnalogLoop
from sim.spice.circuit import Circuit

INPUTS, MASK = np.random.default_rng(0).uniform(-1, 1, 50), make_mask(20)


def states_of(device, **settings):
    device.configure(bias=0.2, delay=21, **settings)
    return acquire(device, INPUTS, MASK).states[35:]


def ideal(**settings):
    with open_bench("sim") as device:
        return states_of(device, **settings)


class Potentiometers:
    """An analog loop that a test can turn while the bench file says eta 1.2 and gamma 0.8."""

    tables, peak_v = AnalogLoop().tables, 1.99

    def __init__(self, **position):
        self.turn(**position)

    def turn(self, **position):
        self.respond = AnalogLoop(**position).respond


@contextmanager
def on_a_card(plant):
    with running(plant) as server:
        Path("rig.toml").write_text(bench_text(server, plant))
        yield "rig.toml"


def interrupt(_):
    raise KeyboardInterrupt


def test_a_board_is_corrected_on_whatever_port_it_comes_back(tmp_path, require_tool):
    require_tool("avr-gcc")
    errors = {"node_gain": 1.05, "p": 7.5, "time_constant_s": 300e-6}
    point = {"eta": 0.7, "gamma": 0.5}
    with virtual_board(tmp_path, **errors) as first, open_bench(first.bench) as device:
        correction = calibrate(device).record.correction
        (tmp_path / "other").mkdir()
        with (
            virtual_board(tmp_path / "other", **errors) as second,
            open_bench(second.bench) as moved,
        ):
            states = states_of(moved, theta=1, **point)
            assert moved.configure()["p"] == pytest.approx(7.5, rel=5e-3)
    found = (correction.eta_factor, correction.gamma_factor, correction.theta_factor)
    assert found == pytest.approx((1.05, 1, 336 / 300), rel=2e-3)
    assert states == pytest.approx(ideal(theta=1, p=7.5, hold=1, **point), abs=0.003)


def test_a_wrong_bench_file_for_an_analog_loop_is_corrected(tmp_path, edited_bench):
    with sim.visa.serve(tmp_path, eta="0.7", gamma="0.6") as bench:
        wrong = {
            "gamma = 0.6": "gamma = 0.5",
            "= 0.002": "= 0.0022",
            "scale_v = 2.0": "scale_v = 1.8",
        }
        with open_bench(edited_bench(wrong, bench)) as device:
            calibrate(device)
            # The bench's own J = 1 is 1.8 V, which is 0.9 of the true scale.
            states = states_of(device, eta=0.7, gamma=0.54)
            with pytest.raises(BadInput, match=r"turn gamma from 0\.5[34]\d* to 0\.5 "):
                device.configure(gamma=0.5)
    assert np.std(states - ideal(eta=0.7, gamma=0.54, theta=20 / 21)) < 0.005


def test_the_watch_follows_the_potentiometers_to_their_targets():
    plant, seen = Potentiometers(eta=2.6, gamma=0.8), []
    turns = [{"eta": 1.3, "gamma": 0.5}, {"eta": 1.0, "gamma": 0.6}]

    def operator(reading):
        seen.append(reading)
        if turns:
            plant.turn(**turns.pop(0))

    with on_a_card(plant) as bench:
        with open_bench(bench) as device:
            watched = watch(device, {"eta": 1.0, "gamma": 0.6}, operator)
        with open_bench(bench) as device:
            assert device.configure(eta=1.0).details["eta"].source == "calibrated"
    assert "clipped" in seen[0].problem
    errors = [dial.error for dial in seen[1].dials.values()]
    assert errors == pytest.approx([0.3, -1 / 6], abs=1e-3)
    assert [reading.on_target for reading in seen] == [False, False, True, True, True]
    assert watched.calibrated.record.value("gamma") == pytest.approx(0.6, rel=1e-3)


def test_a_calibration_lasts_from_an_interrupted_watch_to_the_next_turn(caplog):
    with on_a_card(Potentiometers(eta=1.4, gamma=0.8)) as bench:
        with open_bench(bench) as device, pytest.raises(KeyboardInterrupt):
            watch(device, {}, interrupt)
        with open_bench(bench, operator=lambda instruction: None) as device:
            assert device.configure(eta=1.41)["eta"] == pytest.approx(1.4, rel=1e-3)
            acquire(device, INPUTS, MASK, session="run.db")
            assert device.configure(eta=0.9).details["eta"].source == "operator"
        with open_bench(bench) as device:
            assert device.configure().details["eta"].source == "declared"
    assert "runs uncalibrated" in caplog.text
    with open_bench("run.db") as replay:
        assert replay.configure(eta=1.41)["eta"] == pytest.approx(1.4, rel=1e-3)


def test_no_record_outlives_a_turn_that_is_known_of():
    def in_use():
        with open_bench(bench) as device:
            return device.calibration

    plant = Potentiometers(eta=1.2, gamma=0.8)
    with on_a_card(plant) as bench:
        with open_bench(bench) as device:
            calibrate(device)
        assert in_use()
        with (
            open_bench(bench, operator=interrupt, calibration=False) as device,
            pytest.raises(KeyboardInterrupt),
        ):
            device.configure(eta=0.9)
        assert not in_use()
        with open_bench(bench) as device:
            calibrate(device)
            plant.turn(eta=0.5, gamma=0.05)
            assert calibrate(device).fit.undetermined
        assert not in_use()


def test_the_circuit_in_closed_loop_agrees_with_its_dc_sweep(require_tool):
    require_tool("ngspice")
    circuit = Circuit(delay_s=1.03e-3)
    drive_v = np.repeat(np.random.default_rng(0).uniform(-3.75, 3.75, 200), 5)
    fit = identify(np.repeat(drive_v, 4), circuit.close_loop(drive_v, 2e-5), 5e-6)
    truth = static_truth(circuit) | {"time_constant_s": 71.5e3 * 1.4e-9, "delay_s": 1.03e-3}
    for name, true in truth.items():
        assert fit.parameters[name].value == pytest.approx(true, rel=0.03 if name == "p" else 0.02)
    assert fit.parameters["gamma"].value == pytest.approx(truth["gamma"], rel=0.005)
    true_v = circuit.transfer_curve(fit.curve_input_v)
    # The circuit's transients are not quite those of a curve and one filter.
    assert np.sqrt(np.mean((fit.curve_v - true_v) ** 2)) < 0.02 * true_v.std()


def test_the_op_amps_have_offsets_and_rails(require_tool):
    require_tool("ngspice")
    input_v = np.array([-1.5, 0, 1.5])
    assert 0.01 < abs(Circuit().transfer_curve(input_v)[1]) < 0.1
    railed = Circuit({"r_eta": 500e3}).transfer_curve(input_v)
    assert railed[[0, 2]] == pytest.approx([-10.5, 10.5], abs=0.1)


def test_a_turned_potentiometer_is_not_taken_to_be_where_the_bench_file_says(tmp_path):
    prompts = []
    with sim.daq.serve(tmp_path, eta="0.7") as bench:
        with open_bench(bench, operator=prompts.append) as device:
            device.configure(eta=0.9)
        with open_bench(bench) as device, pytest.raises(BadInput, match="earlier run turned"):
            acquire(device, [0.1], [1])
        for operator in (prompts.append, None):
            with open_bench(bench, operator=operator) as device:
                assert acquire(device, [0.1], [1]).settings["eta"] == 0.7
    assert prompts[1:] == ["An earlier run turned a potentiometer. Set eta at 0.7, gamma at 0.8."]
