"""Every run establishes that its rig is alive, on time, unclipped and as calibrated."""

import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from benchmarks import checks
from mgrc_hw import acquire, make_mask, open_bench, open_session
from mgrc_hw.acquisition import checked_stream, record
from mgrc_hw.analysis.activity import Activity
from mgrc_hw.analysis.response import echo
from mgrc_hw.drivers.contract import DeviceContract
from mgrc_hw.errors import BadReadings, InstrumentFault, UnsafeDrive
from mgrc_hw.experiments.calibrate.record import calibrate
from mgrc_hw.experiments.calibrate.twin import twin
from mgrc_hw.storage import calibrations
from sim import daq, visa
from sim.mcu.board import virtual_board
from sim.plants import AnalogLoop, make_plant
from sim.visa.wiring import Cables

INPUTS, MASK = np.random.default_rng(0).uniform(-1, 1, 200), make_mask(40)
TONES = np.mean([np.sin(rate * np.arange(200)) for rate in (0.211, 0.343, 0.61)], axis=0)
CARRIER = np.sin(np.arange(40) * np.pi / 20)


class Cabled:
    """A plant whose output is lost for a time, counted from when it is next driven."""

    def __init__(self, plant, floating_v=0.0):
        self.plant, self.tables, self.peak_v = plant, plant.tables, plant.peak_v
        self.floating_v, self.off_s, self.now_s = floating_v, (np.inf, np.inf), 0.0

    def come_off(self, start_s, stop_s=np.inf):
        self.off_s, self.now_s = (start_s, stop_s), 0.0

    def respond(self, volts, interval_s):
        answer = self.plant.respond(volts, interval_s)
        times = self.now_s + interval_s * np.cumsum(np.maximum.accumulate(volts != 0))
        if len(volts) > 1:  # One value is a pause.
            self.now_s = times[-1]
        off = (times > self.off_s[0]) & (times <= self.off_s[1])
        return np.where(off, self.floating_v * np.sin(2 * np.pi * 50 * times), answer)


@pytest.fixture
def wired():
    """The bench file of a plant on a card, or on a generator and a scope."""
    with ExitStack() as stack:

        def start(plant, instruments="daq", lag=1, **keys):
            path = Path("rig.toml")
            if instruments == "visa":
                rig = visa.bench.running(plant, "33500", "keysight", Cables(**keys))
                return stack.enter_context(rig).write(path)
            server = stack.enter_context(daq.bench.running(plant, lag=lag))
            path.write_text(daq.bench.bench_text(server, plant, timeout_s=60, **keys))
            return path

        yield start


def named_steps(fault):
    return [int(step.replace(",", "")) for step in re.findall(r"step (\d[\d,]*)", str(fault))]


@pytest.mark.parametrize(
    ("plant", "eta", "options"),
    [
        ("analog-loop", 0.7, {"lag": 0, "lag_samples": 1}),
        ("analog-loop", 2.2, {"lag": 0, "lag_samples": 1}),
        ("analog-loop", 0.7, {"lag_samples": 2}),
        ("analog-loop", 0.7, {"lag_samples": 6}),
        ("node", None, {"lag_samples": 2}),
        ("shaker", None, {"lag_samples": 2}),
    ],
    ids=str,
)
def test_a_rig_that_sees_the_future_is_refused_whatever_the_input(wired, plant, eta, options):
    with open_bench(wired(make_plant(plant, eta=eta), **options)) as device:
        device.configure(**device.info.settable({"theta": 2.5, "slot_s": 3.125e-3}))
        inputs, mask = (np.full(50, 0.2), CARRIER) if plant == "shaker" else (TONES, MASK)
        for _ in range(2):
            with pytest.raises(InstrumentFault, match=r"later input.*lag_samples") as fault:
                acquire(device, inputs, mask)
    assert not isinstance(fault.value, BadReadings)


def test_every_command_refuses_a_card_that_reads_late(mgrc, wired, write_table, rng):
    bench = wired(AnalogLoop(0.7), lag_samples=2)
    data = write_table("noise.csv", y=rng.normal(size=600))
    for command in (("run", "forecast", "--data", data), ("calibrate",), ("check",)):
        outcome = mgrc(*command, "--bench", bench)
        assert outcome.status == 3
        assert "card.lag_samples" in outcome.stderr
    with open_bench(bench) as device:
        assert not calibrations.history(device.rig)


def test_white_noise_cannot_be_forecast_on_a_card_with_no_lag(wired, rng):
    inputs = rng.uniform(-1, 1, 600)
    with open_bench(wired(AnalogLoop(0.7), lag=0)) as device:
        states = acquire(device, inputs, MASK).states
    weights = np.linalg.lstsq(states[:400], inputs[1:401])[0]
    assert np.std(states[400:-1] @ weights - inputs[401:]) > 0.9 * inputs.std()


def test_the_contract_fails_a_card_that_reads_late(wired):
    contract = DeviceContract()
    with open_bench(wired(AnalogLoop(0.7), lag_samples=2)) as device, pytest.raises(AssertionError):
        contract.test_no_state_depends_on_a_later_input(device, INPUTS[:120, None], MASK[None])


@pytest.mark.parametrize("curve", [np.tanh, lambda u: np.sin(u + 0.3) ** 2, np.abs])
@pytest.mark.parametrize("early", [0.0, 0.05, 1.0])
def test_an_echo_needs_no_model_of_the_node(rng, curve, early):
    levels, x = rng.choice([-1.0, 1.0], 450), np.zeros(451)
    for n in range(30, 450):
        x[n] = 0.6 * x[n - 1] + 0.4 * curve(0.3 * x[n - 30] + 0.5 * levels[n] + 0.2)
    found = echo(levels, x[:-1] + early * np.diff(x) + rng.normal(0, 1e-3, 450), 28)
    assert found.heard
    assert (found.leak > 0.01) == bool(early)
    assert not echo(levels, np.cumsum(rng.normal(size=450)), 28).heard


def test_a_refused_drive_is_not_preceded_by_a_probe(tmp_path):
    plant = AnalogLoop(0.7)
    with daq.bench.running(plant) as server:
        Path("rig.toml").write_text(daq.bench.bench_text(server, plant))
        with open_bench("rig.toml") as device, pytest.raises(UnsafeDrive, match="Nothing was sent"):
            acquire(device, 100 * INPUTS, MASK)
        assert not server.driver.hardware.played.any()


def test_a_noisy_dead_board_is_not_scored(mgrc, require_tool, tmp_path):
    require_tool("avr-gcc")
    with virtual_board(tmp_path, node_gain=0, noise_codes=0.5) as board:
        outcome = mgrc("run", "narma10", "--set", "nodes=10", "--bench", board.bench)
    assert outcome.status == 3
    assert "from step 0 on" in outcome.stderr


@pytest.mark.parametrize(
    ("plant", "instruments", "step", "floating_v", "inputs"),
    [
        ("analog-loop", "daq", 150, 0.0, INPUTS),
        ("analog-loop", "daq", 199, 0.0, INPUTS),
        ("analog-loop", "daq", 3, 0.0, INPUTS),
        ("analog-loop", "daq", 120, 0.1, INPUTS),
        ("analog-loop", "daq", 120, 0.0, 0.01 * TONES + 0.02),
        ("analog-loop", "visa", 150, 0.0, INPUTS),
        ("shaker", "daq", 150, 0.0, 0.3 + 0.05 * INPUTS),
    ],
)
def test_a_cable_that_comes_off_names_its_step_and_spoils_the_session(
    mgrc, wired, plant, instruments, step, floating_v, inputs
):
    cabled = Cabled(make_plant(plant, eta=None if plant == "shaker" else 0.7), floating_v)
    mask = CARRIER if plant == "shaker" else MASK
    with open_bench(wired(cabled, instruments)) as device:
        device.configure(**device.info.settable({"slot_s": 3.125e-3}))
        slot_s = acquire(device, inputs, mask).settings.drive.slot_s
        cabled.come_off(step * len(mask) * slot_s)
        with pytest.raises(BadReadings, match="did not answer the drive") as fault:
            acquire(device, inputs, mask, session="run.db")
    assert fault.value.kind == "latched"
    assert named_steps(fault.value) == pytest.approx([step], abs=3)
    kept = open_session("run.db")
    assert (kept.complete, kept.steps, kept.fault) == (False, 200, str(fault.value))
    with open_bench("run.db") as replay, pytest.raises(InstrumentFault, match="did not answer"):
        acquire(replay, inputs[:50], mask)
    assert "did not answer" in mgrc("check", "--bench", "run.db").stderr


def test_a_cable_that_comes_back_is_found_too(wired):
    cabled = Cabled(AnalogLoop(0.7))
    with open_bench(wired(cabled)) as device:
        step_s = len(MASK) * acquire(device, INPUTS, MASK).settings.drive.slot_s
        cabled.come_off(120 * step_s, 140 * step_s)
        with pytest.raises(BadReadings) as fault:
            acquire(device, INPUTS, MASK)
    assert named_steps(fault.value) == pytest.approx([120, 139], abs=2)


def test_a_host_closed_loop_that_loses_its_node_is_a_fault(wired):
    cabled = Cabled(make_plant("node"))
    with open_bench(wired(cabled)) as device, ExitStack() as stream:
        chunks = stream.enter_context(checked_stream(device, INPUTS[:40], MASK))
        cabled.come_off(0.05)
        assert sum(len(chunk.states) for chunk in chunks) == 40
        with pytest.raises(BadReadings, match=r"from step [12]\d on"):
            stream.close()


def test_a_board_whose_node_dies_names_the_step(require_tool, tmp_path):
    require_tool("avr-gcc")
    with (
        virtual_board(tmp_path, fault="node-dies@7000") as board,
        open_bench(board.bench) as device,
        pytest.raises(BadReadings) as fault,
    ):
        acquire(device, INPUTS, MASK)
    assert named_steps(fault.value) == pytest.approx([7000 / 40], abs=3)


def test_a_shaker_whose_sensor_gives_only_hum_is_a_fault(wired):
    cabled = Cabled(make_plant("shaker"), floating_v=0.01)
    cabled.come_off(-1)
    with open_bench(wired(cabled)) as device:
        device.configure(slot_s=3.125e-3)
        with pytest.raises(BadReadings, match="From step 0 on"):
            acquire(device, np.full(100, 0.3), CARRIER)


@pytest.mark.parametrize("shape", checks.SHAPES)
def test_hard_healthy_runs_pass(rng, shape):
    with checks.opened("sim-12bit", seed=0) as device:
        for point in checks.POINTS:
            assert acquire(device, *checks.set_up(device, point, shape, 20_000, rng)).complete


def test_an_input_range_that_leaves_out_0_v_can_be_probed():
    with visa.bench.running(make_plant("wire"), "33500", "keysight", Cables()) as rig:
        bench = rig.write(Path("rig.toml"), scope="range_v = 0.6\ncentre_v = 1.5")
        with open_bench(bench) as device:
            device.configure(delay=100)
            assert acquire(device, 1.5 + 0.3 * INPUTS, [1.0]).complete


def test_a_real_rig_may_end_idle_or_saturated(wired):
    with open_bench(wired(AnalogLoop(0.7))) as device:
        for level in (0.0, 2.4):
            inputs = np.r_[INPUTS[:100], level + 0.01 * level * INPUTS[100:]]
            assert acquire(device, inputs, MASK).states[-20:].std() < 0.01


@pytest.mark.parametrize(("name", "value"), [("eta", 0.85), ("eta", 0.73), ("gamma", 0.77)])
def test_a_nudged_potentiometer_is_never_recorded_as_calibrated(mgrc, wired, name, value):
    cabled = Cabled(AnalogLoop(0.7))
    bench = wired(cabled)
    with open_bench(bench) as device:
        calibrate(device)
        assert acquire(device, TONES, MASK).settings.details[name].source == "calibrated"
        cabled.plant = AnalogLoop(**{"eta": 0.7, name: value})
        with pytest.raises(InstrumentFault, match=f"{name} is {value}, not 0.[78]"):
            acquire(device, TONES, MASK, session="open.db")
    assert "Run mgrc calibrate" in open_session("open.db").fault
    with open_bench(bench) as device:
        for use in (twin, lambda device: acquire(device, TONES, MASK, session="later.db")):
            with pytest.raises(InstrumentFault, match="no longer answers"):
                use(device)
    assert not Path("later.db").exists()
    assert "failed its check at calibration" in mgrc("check", "--bench", bench).stderr
    assert mgrc("calibrate", "--bench", bench).status == 0
    assert mgrc("check", "--bench", bench).status == 0
    with open_bench(bench) as device:
        assert acquire(device, TONES, MASK).settings[name] == pytest.approx(value, rel=2e-3)


def test_a_scope_notices_a_nudge_through_its_noise(wired):
    cabled = Cabled(AnalogLoop(0.7))
    with open_bench(wired(cabled, "visa")) as device:
        calibrate(device)
        cabled.plant = AnalogLoop(0.66)
        with pytest.raises(InstrumentFault, match=r"eta is 0\.6[56]"):
            acquire(device, TONES, MASK)


@pytest.mark.parametrize("other", [{"node_gain": 0.95}, {"p": 6}, {"time_constant_s": 400e-6}])
def test_another_board_does_not_inherit_the_calibration(require_tool, tmp_path, other):
    require_tool("avr-gcc")
    with virtual_board(tmp_path) as board, open_bench(board.bench) as device:
        calibrate(device)
        text = board.bench.read_text().replace(board.port, "PORT")
    with virtual_board(tmp_path, **other) as board:
        board.bench.write_text(text.replace("PORT", board.port))
        with open_bench(board.bench) as device, pytest.raises(InstrumentFault, match="no longer"):
            acquire(device, INPUTS, MASK)


def test_more_than_one_clipped_reading_in_a_hundred_is_refused_and_kept(edited_bench):
    def inputs(clipping):
        return np.where(np.arange(1000) < clipping, 0.7, 0.1 * np.sin(np.arange(1000)))

    with open_bench(edited_bench({"adc_range_v = 1.5": "adc_range_v = 0.6"})) as device:
        device.configure(eta=0.1, theta=20)
        assert acquire(device, inputs(10), [1.0]).clipped == 10
        assert record(device, inputs(340), [1.0]).clipped == 340
        with pytest.raises(BadReadings, match=r"1\.2% .* clipped.*Lower gamma, eta") as fault:
            acquire(device, inputs(12), [1.0], session="run.db")
    assert fault.value.kind == "clipped"
    kept = open_session("run.db")
    assert (kept.complete, kept.states.shape) == (False, (1000, 1))


def test_a_run_with_a_third_of_its_readings_clipped_is_not_scored(mgrc, edited_bench):
    bench = edited_bench({"adc_range_v = 1.5": "adc_range_v = 1.1"})
    outcome = mgrc("run", "henon", "--set", "nodes=20", "--bench", bench, "--out", "run")
    assert (outcome.status, "clipped" in outcome.stderr) == (3, True)
    kept = open_session("run")
    assert 0.01 < kept.clipped / kept.states.size < 0.5
    assert mgrc("run", "henon", "--set", "nodes=20", "--bench", "run").status == 3


def test_leaving_a_stream_early_judges_what_was_read(edited_bench):
    inputs = np.r_[np.tile(0.1 * INPUTS, 10), np.full(2000, 0.7)]
    with open_bench(edited_bench({"adc_range_v = 1.5": "adc_range_v = 0.6"})) as device:
        device.configure(eta=0.1, theta=5)
        with checked_stream(device, inputs, MASK) as chunks:
            assert len(next(chunks).states) < 2000
        with pytest.raises(BadReadings), checked_stream(device, inputs, MASK) as chunks:
            next(chunks), next(chunks)


def test_a_loop_that_rings_down_under_a_steady_drive_is_not_dead():
    activity = Activity(nodes=1, oscillates=True)
    ringing = np.sin(np.arange(4000)) * (np.arange(4000) < 1000)
    activity.add(np.full(4000, 0.3), ringing + np.random.default_rng(0).normal(0, 1e-4, 4000))
    activity.finish()
    assert activity.silence(settling_slots=80) is None
