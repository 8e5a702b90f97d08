"""The Pico as a device: the contract, its states against a model, and the commands."""

import numpy as np
import pytest

import mgrc_hw as mg
from mgrc_hw.acquisition import record
from mgrc_hw.drivers.contract import DeviceContract
from mgrc_hw.drivers.readout import Readout
from mgrc_hw.errors import BadInput
from sim.mcu import model as ideal
from sim.pico.board import RIG, SERIAL_NUMBER
from sim.pico.model import codes_from_model

POINT = {"eta": 0.9, "gamma": 0.8, "bias": 0.1}
FULL_RATE = 833 / 125e6 / RIG["time_constant_s"]


class TestPico(DeviceContract):
    @pytest.fixture
    def bench(self, shared_pico):
        return shared_pico.bench


def rms(codes):
    return np.sqrt(np.mean(codes**2))


def play(board, steps, nodes, channels=1, **settings):
    """The recording, and the board's events from its start on."""
    inputs = np.random.default_rng(0).uniform(-1, 1, (steps, channels)) / channels
    mask = mg.make_mask(nodes, "uniform", channels=channels)
    with mg.open_bench(board.bench) as device:
        device.configure(**POINT | settings)
        with board.awaiting("load"):
            recording = record(device, inputs, mask)
    return recording, {event.name: event for event in board.events}


def test_150_000_slots_a_second_at_400_nodes_leave_the_processor_half_free(shared_pico):
    recording, last = play(shared_pico, 60, 400, theta=FULL_RATE, delay=400)
    assert rms(codes_from_model(recording)) < 1
    assert last["ticks"].value == 60 * 400 + 3
    assert 60 * 400 / (last["ticks"].time_s - last["start"].time_s) > 150_000
    assert last["load"].value < 0.5


def test_ten_outputs_at_that_rate_take_under_70_percent(shared_pico, rng):
    readout = Readout(rng.normal(size=(10, 400)), np.zeros(10))
    inputs, mask = rng.uniform(-1, 1, (60, 1)), mg.make_mask(400)[None]
    with mg.open_bench(shared_pico.bench) as device, shared_pico.awaiting("load"):
        device.configure(**POINT, theta=FULL_RATE, delay=400)
        with device.stream([inputs], mask, readout=readout) as chunks:
            assert sum(len(chunk.answers) for chunk in chunks) == len(inputs)
    assert [event.value for event in shared_pico.events if event.name == "load"][-1] < 0.7


@pytest.mark.parametrize(("nodes", "channels"), [(400, 1), (400, 16), (1, 1), (3, 4)])
def test_the_shortest_slot_that_the_host_allows_is_kept(shared_pico, nodes, channels):
    theta, refusal = 0.1, None
    while True:
        try:
            recording, _ = play(shared_pico, 12_000 // nodes, nodes, channels, theta=theta, delay=9)
            break
        except BadInput as error:
            theta, refusal = theta * 1.03, error
    assert "theta" in str(refusal)
    assert rms(codes_from_model(recording)) < 1


def test_a_delay_of_50_000_slots_feeds_back_the_right_readings(shared_pico):
    recording, _ = play(shared_pico, 135, 400, theta=FULL_RATE, delay=50_000)
    assert recording.settings["delay"] == 50_000
    assert rms(codes_from_model(recording)[125:]) < 1


def test_a_slot_too_long_for_the_pwm_counter_is_as_long_as_reported(shared_pico):
    recording, last = play(shared_pico, 10, 10, theta=100.001, delay=100)
    slot_s = (last["ticks"].time_s - last["start"].time_s) / (last["ticks"].value - 1)
    assert slot_s == pytest.approx(recording.settings["theta"] * RIG["time_constant_s"], rel=1e-3)
    assert rms(codes_from_model(recording)) < 1


@pytest.mark.parametrize(("settling_s", "least", "most"), [(0, 0, 1), (1e-6, 2, 10)])
def test_only_the_dacs_settling_parts_it_from_the_simulator(start_pico, settling_s, least, most):
    recording, _ = play(start_pico(settling_s=settling_s), 100, 50, theta=0.2, delay=51)
    assert least < rms(ideal.codes_from_model(recording)) < most


def test_the_board_and_its_usb_port_give_the_flashs_serial_number(shared_pico):
    with mg.open_bench(shared_pico.bench) as device:
        assert SERIAL_NUMBER.upper() in device.info.identity
    assert shared_pico.wait_for("usb-serial").value == int(SERIAL_NUMBER[-8:], 16)


def test_check_passes_on_the_reference_circuit(start_pico, require_tool, mgrc):
    require_tool("ngspice")
    board = start_pico(node="spice", nonlinearity=1)
    outcome = mgrc("check", "--bench", board.bench)
    assert outcome.status == 0, outcome.stdout + outcome.stderr


def test_calibrate_finds_a_node_that_differs_from_its_design(start_pico):
    board = start_pico(time_constant_s=37e-6, p=7, nonlinearity=1)
    found = mg.calibrate(bench=board.bench, out="out", report=False).parameters
    assert found["time_constant_s"]["value"] == pytest.approx(37e-6, rel=0.02)
    assert found["p"]["value"] == pytest.approx(7, rel=0.02)


def test_a_readout_that_falls_behind_is_not_taken_for_a_hang(start_pico, rng):
    """Sixteen outputs are too many for such short steps. A stalled USB leaves arrears too."""
    readout = Readout(rng.normal(size=(16, 8)), np.zeros(16), window=500, rest=0)
    with mg.open_bench(start_pico().bench) as device:
        device.configure(theta=1.1 * device.info.knob("theta").low)
        with device.stream(rng.uniform(-1, 1, 500), mg.make_mask(8), readout=readout) as stream:
            chunks = list(stream)
    states, answers = np.vstack([c.states for c in chunks]), np.vstack([c.answers for c in chunks])
    assert answers[0] == pytest.approx(readout.weights @ states.mean(axis=0), abs=1e-4)
