"""The reference circuit behind the virtual benches, their converters, and the defaults for it."""

import numpy as np
import pytest

import mgrc_hw as mg
import sim.daq
import sim.mcu
import sim.visa
from benchmarks.circuit import build, simulated
from mgrc_hw.acquisition import record
from mgrc_hw.bench import read_bench
from mgrc_hw.errors import BadInput
from mgrc_hw.learning.bench import Bench
from mgrc_hw.learning.evaluation import validation_nrmse
from mgrc_hw.tasks import narma
from sim import converters
from sim.mcu.board import RIG, virtual_board
from sim.mcu.model import ADC_STEP, DAC_STEP
from sim.plants import make_plant
from sim.spice import Circuit, static_curve
from sim.spice.board import Board


@pytest.fixture(autouse=True)
def tools(require_tool):
    require_tool("ngspice")
    require_tool("avr-gcc")


def test_the_curve_shrinks_with_heat_and_moves_with_its_resistors():
    input_v, cool = static_curve(20)
    warm, built = static_curve(35)[1], static_curve(20, tolerance=0.01, seed=1)[1]
    per_kelvin = np.log(input_v[warm.argmax()] / input_v[cool.argmax()]) / 15
    assert -0.01 < per_kelvin < -0.004  # A diode's 0.5 V falls by 2 to 3 mV a kelvin.
    assert 0.005 < np.abs(built - cool).max() < 0.3
    assert static_curve(20) is static_curve(20)


@pytest.mark.parametrize(
    ("part", "bits"), [("MCP4921", 12), ("MCP3201", 12), ("CARD_INPUT", 16), ("SCOPE", 8)]
)
def test_a_converter_is_as_bent_as_stated(part, bits):
    stated = getattr(converters, part)
    errors = converters.code_errors(stated, bits)
    assert 0.8 * stated.inl < np.abs(errors).max() <= stated.inl
    assert 0.7 * stated.dnl < np.abs(np.diff(errors)).max() <= stated.dnl


@pytest.mark.parametrize(
    ("nonlinearity", "least", "most"), [({}, 3, 15), ({"nonlinearity": 0}, 0, 0.6)]
)
def test_the_board_reads_the_circuits_curve(tmp_path, nonlinearity, least, most):
    options = {"node": "spice", "celsius": 35, "node_gain": 1.04, "noise_codes": 0}
    u = DAC_STEP * np.arange(-1900, 1900, 7)
    with (
        virtual_board(tmp_path, **options, **nonlinearity) as board,
        mg.open_bench(board.bench) as nano,
    ):
        eta = nano.configure(raw=1, eta=0.01, gamma=1, bias=0, theta=12)["eta"]
        read = record(nano, u, [1]).states.ravel() / eta
    volts = 1.04 * Circuit(celsius=35).transfer_curve(2 * u)
    assert least <= np.abs(read - volts / 2 / RIG["node_gain"]).max() / ADC_STEP < most


@pytest.mark.parametrize("serve", [sim.daq.serve, sim.visa.serve])
def test_an_analog_bench_answers_as_the_circuit_does_in_closed_loop(tmp_path, serve):
    u = np.random.default_rng(0).uniform(-1.5, 1.5, 400)
    eta = 0.5 * 1.04
    parts = {"r_eta": 71.5e3 * eta / 2.207, "r_gamma": 12.5e3}
    circuit = Circuit(parts | {"c_node": 1e-4 / parts["r_eta"]}, celsius=40)
    expected = circuit.close_loop(2 * u, 1e-4, samples=1) / 2
    misses = []
    for options in ({"node": "spice", "celsius": "40"}, {}):
        with (
            serve(tmp_path, eta="0.5", node_gain="1.04", **options) as bench,
            mg.open_bench(bench) as device,
        ):
            device.configure(delay=20)
            misses.append(np.std((record(device, u, [1]).states.ravel() - expected)[100:]))
    assert misses[0] < 0.03 * expected.std() < misses[1] / 3


def test_the_bare_node_gives_the_circuits_volts():
    volts = np.linspace(-4, 4, 41)
    answer = make_plant("node", node="spice", celsius=45).respond(volts, 1.0)
    assert answer == pytest.approx(Circuit(celsius=45).transfer_curve(volts), abs=1e-3)


@pytest.mark.parametrize("serve", [sim.mcu.serve, sim.daq.serve, sim.visa.serve])
def test_another_node_is_another_rig_and_a_warmer_room_is_not(tmp_path, serve):
    names = []
    for options in ({"node": "spice"}, {"node": "spice", "celsius": 30}, {}, {"node_gain": 1.04}):
        with serve(tmp_path, **options) as bench:
            names.append(read_bench(bench).name)
    assert names[0] == names[1]
    assert len(set(names)) == 3
    with pytest.raises(BadInput, match="Add node=spice"), serve(tmp_path, celsius="30"):
        pass


def test_the_level_shifters_span_what_the_bench_file_says():
    dac_v, input_v, output_v, adc_v = Board().sweep()
    assert 2.048 * np.polyfit(dac_v, input_v, 1)[0] == pytest.approx(RIG["dac_range_v"], rel=1e-3)
    assert 2.048 / np.polyfit(output_v, adc_v, 1)[0] == pytest.approx(RIG["adc_range_v"], rel=1e-3)
    assert abs(input_v[2048]) < 0.02
    assert 0 < adc_v.min() < adc_v.max() < 4.096


def test_a_floating_dac_idles_near_zero_and_a_railed_node_spares_the_adc():
    assert abs(Board().idle_v()) < 0.05
    *_, output_v, adc_v = Board(Circuit({"r_eta": 500e3})).sweep()
    assert output_v.max() > 10
    assert -0.6 < adc_v.min() < adc_v.max() < 5.6  # The MCP3201's absolute maximum ratings.


def test_the_held_loop_in_spice_agrees_with_the_firmware(tmp_path):
    u = np.random.default_rng(0).uniform(-1, 1, 400)
    with virtual_board(tmp_path, node="spice") as board, mg.open_bench(board.bench) as nano:
        nano.configure(eta=0.6, gamma=0.8, bias=0.1, theta=2, delay=51)
        firmware = record(nano, u, [1]).states.ravel()
    states = Board().states(0.8 * u + 0.1, eta=0.6, theta=2, delay=51)
    assert np.std(states - firmware) < 0.02 * firmware.std()  # The shifters' offsets differ.


@pytest.mark.parametrize("celsius", [20, 35])
def test_the_default_narma10_holds_on_a_built_rig(tmp_path, celsius):
    problem = mg.make_task("narma10", seed=200)
    with Bench(bench=simulated(build(200, celsius), tmp_path)) as bench:
        chosen = bench.configure(problem, {}, 200)
        assert chosen["nodes"] + chosen["delay"] <= 916
        assert validation_nrmse(problem, bench) < 0.25


SMALL = {"train": 200, "test": 50, "settings": {"nodes": 10}}


@pytest.fixture
def rig(tmp_path):
    with virtual_board(tmp_path) as board:
        yield board.bench


def test_a_session_with_the_earlier_defaults_replays(rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(narma.NARMA10.presets, "rig")
        then = mg.run("narma10", bench=rig, out="then", report=False, **SMALL)
    now = mg.run("narma10", bench=rig, out="now", report=False, **SMALL)
    assert now.metrics != then.metrics
    for folder, run in (("then", then), ("now", now)):
        assert mg.run("narma10", bench=folder, **SMALL).metrics == pytest.approx(run.metrics)


def test_a_sweep_resumes_with_the_defaults_that_it_began_with(rig, monkeypatch):
    job = {"bench": rig, "over": {"theta": "0.5:1:2"}, "out": "job", "report": False, **SMALL}
    with monkeypatch.context() as patch:
        patch.delitem(narma.NARMA10.presets, "rig")
        patch.setattr("mgrc_hw.search.subject.Subject.conclude", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            mg.sweep("narma10", **job)
    assert mg.sweep("narma10", **job).best["settings"]["bias"] == 0.945
