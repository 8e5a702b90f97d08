import re
from pathlib import Path

import numpy as np
import pytest

import mgrc_hw as mg
from mgrc_hw import acquire, make_mask, open_bench, open_session
from mgrc_hw.acquisition import record
from mgrc_hw.bench import read_bench
from mgrc_hw.drivers.backends.visa import player
from mgrc_hw.drivers.backends.visa.link import Link
from mgrc_hw.drivers.backends.visa.scope_models import DS1000Z
from mgrc_hw.errors import BadInput, InstrumentFault, UnsafeDrive

FILE = Path("bench.toml")
EXAMPLES = sorted((Path(__file__).parents[2] / "calibration" / "benches").glob("visa*.toml"))
CODE_V = 0.05
"""One step of either scope on the wire's range of 5 V."""


def levels(count, low=-4.0, high=4.0):
    return np.random.default_rng(0).uniform(low, high, count)


def through(bench, volts, **tables):
    """On the wire, a one-node mask makes the states equal the volts."""
    with open_bench(bench.write(FILE, **tables)) as device:
        device.configure(delay=100)
        return record(device, volts, [1.0])


def assert_read_back(recording, volts, code_v=CODE_V):
    error = recording.states[:, 0] - volts
    assert np.abs(error).max() < 2.5 * code_v
    assert abs(error.mean()) < 0.1 * code_v


def test_states_match_the_simulator_across_cuts(virtual, scope, sim):
    bench = virtual("analog-loop", scope, eta=0.7).write(FILE, top="shots.longest_s = 0.2")
    inputs, mask = levels(240, -1, 1), make_mask(100)
    with open_bench(bench) as device:
        sim.configure(**device.configure(bias=0.1, delay=101))
        acquire(device, inputs, mask, session="run.db")
    recording = open_session("run.db")
    error = (recording.states - acquire(sim, inputs, mask).states)[40:]
    code = 2 * 0.75 * 0.7 / 200
    assert error.std() < 0.6 * code
    assert np.abs(error).max() < 3 * code
    assert [event.kind for event in recording.events] == ["cut"] * 3
    assert [event.step for event in recording.events] == [100, 151, 201]


@pytest.mark.parametrize("drift_ppm", [-190, 190])
def test_slots_stay_aligned_while_the_clocks_slip_by_several(virtual, scope, drift_ppm):
    volts = levels(20_000)
    bench = virtual(scope=scope, drift_ppm=drift_ppm, latency_s=14e-6)
    assert_read_back(through(bench, volts), volts)


def test_the_plant_receives_the_programmed_volts_not_double(virtual):
    bench, volts = virtual(), levels(100, 0.5, 4.0)
    through(bench, volts)
    received = bench.wiring.last_drive_v
    np.testing.assert_allclose(received[3:103], volts, atol=1e-3)
    np.testing.assert_allclose(received[[0, -1]], 0, atol=1e-3)
    assert bench.wiring.generator.parked


def test_a_terminated_rig_is_named_and_then_driven_rightly(virtual):
    bench, volts = virtual(load_ohms=50), levels(200)
    with pytest.raises(InstrumentFault, match=r"0\.50 times.*load_ohms.*parked"):
        through(bench, volts)
    assert_read_back(through(bench, volts, generator="load_ohms = 50"), volts)


def test_a_missing_terminator_is_found_before_the_rig_gets_double(virtual):
    bench = virtual()
    with pytest.raises(InstrumentFault, match=r"times the drive.*load_ohms.*parked"):
        through(bench, levels(200), generator="load_ohms = 50")
    assert bench.wiring.bursts == 1
    assert np.abs(bench.wiring.last_drive_v).max() < 0.5


def test_a_limit_below_the_generator_s_reset_level(virtual):
    bench, volts = virtual(), levels(200, -0.05, 0.05)
    text = bench.write(FILE, scope="range_v = 0.1").read_text()
    FILE.write_text(text.replace("max_drive_v = 5.0", "max_drive_v = 0.05"))
    with open_bench(FILE) as device:
        assert_read_back(acquire(device, volts, [1.0]), volts, code_v=0.001)


def test_replays_count_towards_the_longest_duration(virtual):
    bench = virtual()
    with pytest.raises(UnsafeDrive, match=r"last 0\.032 s.*counting the replays"):
        through(bench, levels(1500), top="shots.longest_s = 0.02", limits="max_duration_s = 0.031")
    assert bench.wiring.bursts == 1
    assert bench.wiring.generator.parked


def test_the_limit_is_lowered_to_what_the_generator_can_reach(virtual):
    with pytest.raises(UnsafeDrive, match="max_drive_v = 2 "):
        through(virtual(), levels(10), generator="load_ohms = 12.5")


def test_each_make_is_scaled_rightly_with_an_offset_and_a_probe(virtual, scope):
    volts = levels(2000, 1.0, 2.0)
    keys = "range_v = 6\ncentre_v = 15\nreading_probe = 10"
    assert_read_back(through(virtual(scope=scope), volts, scope=keys), 10 * volts, code_v=0.06)


def test_the_second_channel_of_a_33600(virtual):
    bench, volts = virtual(generator="33600", generator_channel=2), levels(500)
    assert_read_back(through(bench, volts, generator="channel = 2"), volts)


@pytest.mark.parametrize("volts", [[0.0] * 300, [1.0] * 300, [-3.0], [0.0] * 9000 + [2.0] * 5])
def test_drives_with_few_steps_or_none(virtual, scope, volts):
    states = through(virtual(scope=scope, drift_ppm=150), volts).states[:, 0]
    np.testing.assert_allclose(states, volts, atol=2.5 * CODE_V)


@pytest.mark.parametrize("delay", [1, 10_000])
def test_slots_of_2_ms_and_of_200_ns(virtual, scope, delay):
    volts = levels(100)
    with open_bench(virtual(scope=scope, drift_ppm=-190).write(FILE)) as device:
        assert device.configure(delay=delay).details["delay"].source == "read back"
        states = acquire(device, volts, [1.0]).states[:, 0]
    np.testing.assert_allclose(states, volts, atol=2.5 * CODE_V)


def test_a_rigol_record_is_read_in_chunks(virtual):
    bench, volts = virtual(scope="rigol"), levels(40_000)
    assert_read_back(through(bench, volts), volts)
    assert ":WAV:STAR 500001" in bench.wiring.scope.log


def test_a_small_scope_memory_is_found_and_cuts_the_run(virtual):
    bench, volts = virtual(), levels(8000)
    bench.wiring.scope.memory_points = 100_000
    recording = through(bench, volts)
    assert_read_back(recording, volts)
    assert len(recording.events) == bench.wiring.bursts - 1 >= 2


def test_line_feeds_inside_blocks_are_data(virtual, scope, monkeypatch):
    # The third level goes up as 0x0A0A. The last two come back as 0x0A, one from each make.
    volts = np.tile([-4.0, 4.0, 4 * 0x0A0A / 32767, -2.36, -2.34], 100)
    blocks, read = [], Link.read_block
    monkeypatch.setattr(Link, "read_block", lambda *args: blocks.append(read(*args)) or blocks[-1])
    states = through(virtual(scope=scope), volts, scope="range_v = 2").states[:, 0]
    assert blocks[-1].count(b"\n") > 100
    np.testing.assert_allclose(states[2::5], volts[2::5], atol=0.05)
    np.testing.assert_allclose(states[3::5], volts[3::5], atol=0.05)


def test_every_shot_keeps_to_the_slew_limit(virtual):
    bench, top = virtual(), "shots.longest_s = 0.02"
    assert through(bench, np.linspace(0, 4, 1500), top=top, limits="max_slew_v_per_s = 5000").events
    assert np.abs(np.diff(bench.wiring.last_drive_v)).max() <= 5000 * 20e-6 * 1.01


def test_a_washout_that_proves_too_short_is_lengthened(virtual):
    text = virtual("analog-loop", eta=0.7).write(FILE, top="shots.longest_s = 0.1").read_text()
    FILE.write_text(text + "washout_delays = 1\n")
    with open_bench(FILE) as device:
        (cut,) = acquire(device, levels(60, -0.5, 0.5), make_mask(100)).events
    assert re.search("A new shot begins. After a replay of (200|400|800|1,600) slots", cut.message)


def test_a_chaotic_loop_cannot_be_cut_unless_jumps_are_allowed(virtual):
    bench, top = virtual("analog-loop", eta=2.2), "shots.longest_s = 0.1"
    with pytest.raises(InstrumentFault, match=r"does not forget.*allow_jumps"):
        through(bench, np.full(6000, 0.01), top=top)
    recording = through(bench, np.full(6000, 0.01), top=f"{top}\nshots.allow_jumps = true")
    assert "the states jump" in recording.events[0].message


def test_shots_too_short_for_the_washout_are_refused(virtual):
    bench = virtual("analog-loop")
    with pytest.raises(BadInput, match=r"washout of 10,000. Nothing was sent"):
        through(bench, np.zeros(2000), top="shots.longest_s = 0.02")
    assert bench.wiring.bursts == 0


def test_another_model_is_one_small_class(virtual, monkeypatch):
    class Rebadged(DS1000Z):
        identifies_as = r"^ACME,SCOPE-4"
        CHUNK_POINTS = 50_000

    bench, volts = virtual(scope="rigol"), levels(1000)
    bench.wiring.scope.identity = "ACME,SCOPE-4,1,1"
    with pytest.raises(InstrumentFault, match="add the model"):
        through(bench, volts)
    monkeypatch.setattr(player, "SCOPES", [*player.SCOPES, Rebadged])
    assert_read_back(through(bench, volts), volts)
    assert ":WAV:STAR 50001" in bench.wiring.scope.log


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example_bench_files_parse(path):
    assert read_bench(path).backend == "visa"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scope": "drive_channel = 1"}, "own channel"),
        ({"scope": 'reading_channel = "1;*RST"'}, "reading_channel"),
        ({"generator": "channel = 3"}, "channel"),
    ],
)
def test_wrong_keys_are_refused_before_any_command(virtual, keys, message):
    bench = virtual()
    with pytest.raises(BadInput, match=message):
        open_bench(bench.write(FILE, **keys))
    assert bench.wiring.generator.log == bench.wiring.scope.log == []


def test_a_drive_trained_on_the_twin_holds_on_the_bench(virtual):
    bench = virtual("analog-loop", eta=0.9).write(FILE)
    settings = {"mask": "trained", "nodes": 20, "iterations": 60}
    run = mg.run("narma10", bench=bench, settings=settings, train=600, test=100, seed=1)
    errors = run.drive.validation_nrmse
    assert errors.measured == pytest.approx(errors.predicted, rel=0.1)
    assert run.metrics.nrmse < 0.85 * run.baselines.random_mask.nrmse
