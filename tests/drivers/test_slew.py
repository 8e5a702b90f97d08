"""A stated limit holds for the voltages that really leave, delayed state included."""

import json
import re
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mgrc_hw import acquire, make_mask, open_bench, open_session
from mgrc_hw.acquisition import record
from mgrc_hw.bench import locate, open_config
from mgrc_hw.drivers.drive_check import DriveCheck
from mgrc_hw.errors import UnsafeDrive
from mgrc_hw.experiments.calibrate.record import calibrate
from mgrc_hw.experiments.calibrate.twin import twin
from sim.daq.bench import bench_text, running
from sim.mcu.board import RIG, virtual_board
from sim.plants import make_plant

NODES = 20
MASK, FLAT = make_mask(NODES), np.ones(NODES)
NOISE = np.random.default_rng(0).uniform(-1, 1, 200)
SWELL = np.sin(np.linspace(0, np.pi, 200)) ** 2


def limited(bench, limit):
    return bench.read_text().replace("[limits]", f"[limits]\n{limit}")


def sim_with(limit):
    Path("limited.toml").write_text(limited(locate("sim"), limit))
    return open_bench("limited.toml")


def output_v(device, inputs, mask):
    """From the loop's equation and the states of a stream, starting from 0 V."""
    with device.stream([inputs[:, None]], mask[None]) as stream:
        states = np.concatenate([chunk.states for chunk in stream]).ravel()
    knobs = device.configure()
    delayed = np.pad(states, (round(knobs["delay"]), 0))[: len(states)]
    x = delayed + knobs["gamma"] * np.outer(inputs, mask).ravel() + knobs["bias"]
    return knobs.drive.gain_v / knobs["gamma"] * np.r_[0, x]


def admits(device, inputs, mask, slew):
    limits = replace(device.info.limits, max_slew_v_per_s=slew)
    check = DriveCheck(limits, device.configure().drive, mask[None], "bench", live=False)
    with suppress(UnsafeDrive):
        check.admit(inputs[:, None])
        check.finish()
        return True
    return False


def follow(device, refusal):
    now = device.configure()
    advice = re.findall(r"(eta|gamma)(?: or the input)? to ([\d.e-]+) of", str(refusal))
    assert advice
    device.configure(**{name: now[name] * float(share) for name, share in advice})


@settings(max_examples=150, deadline=None)
@given(
    knobs=st.fixed_dictionaries(
        {
            "eta": st.floats(0, 3),
            "gamma": st.floats(1e-3, 2),
            "bias": st.sampled_from([0, 0.3]),
            "p": st.floats(1, 20),
            "theta": st.floats(0.02, 5),
            "delay": st.integers(1, 30),
            "hold": st.integers(0, 1),
        }
    ),
    smooth=st.booleans(),
)
@pytest.mark.slow
def test_the_simulator_never_admits_a_slew_that_its_output_passes(knobs, smooth):
    inputs, mask = (SWELL, FLAT) if smooth else (NOISE, MASK)
    with open_bench("sim") as device:
        slot_s = device.configure(**knobs).drive.slot_s
        real = np.abs(np.diff(output_v(device, inputs, mask))).max() / slot_s
        assert not admits(device, inputs, mask, 0.999 * real)


@pytest.mark.parametrize("eta", [0.3, 2.2])
def test_a_live_stream_is_held_to_the_same_limit(eta):
    with sim_with("max_slew_v_per_s = 200") as device:
        device.configure(eta=eta)
        with (
            pytest.raises(UnsafeDrive, match="with the delayed state"),
            device.stream(iter([NOISE[:, None]]), MASK[None]) as stream,
        ):
            next(stream)


def test_the_twin_of_an_analog_loop_admits_what_its_rig_does(tmp_path):
    plant, bench = make_plant("analog-loop", eta=0.9), tmp_path / "daq.toml"
    with running(plant, "PCIe-6363", 1, "virtual") as server:
        bench.write_text(bench_text(server, plant, timeout_s=60))
        with open_bench(bench) as device:
            calibrate(device)
            double = twin(device)
            assert admits(device, SWELL, FLAT, 3000)
    with open_config(double.config, "twin") as device:
        assert admits(device, SWELL, FLAT, 3000)


def test_an_oscillation_outside_the_band_is_refused():
    with sim_with("band_hz = [2000, 3000]") as device:
        tone = 0.05 * np.sin(2 * np.pi * 2500 * device.configure().drive.slot_s * np.arange(9000))
        device.configure(eta=2.2, delay=100)
        with pytest.raises(UnsafeDrive, match=r"delayed state.*band_hz.*Lower eta"):
            acquire(device, tone, [1])
        device.configure(eta=0.5)
        assert acquire(device, tone, [1]).complete


def test_the_rms_limit_counts_the_delayed_state(sim):
    sim.configure(eta=2.2, gamma=0.01, hold=1)
    real = np.sqrt(np.mean(output_v(sim, NOISE, MASK) ** 2))
    with sim_with(f"max_rms_v = {real}") as device:
        device.configure(eta=2.2, gamma=0.01, hold=1)
        with pytest.raises(UnsafeDrive, match="RMS"):
            acquire(device, NOISE, MASK)


def test_a_session_that_knows_nothing_of_the_feedback_still_replays():
    with sim_with("max_slew_v_per_s = 1e6") as device:
        states = acquire(device, NOISE, MASK, session="run.db").states
    with closing(sqlite3.connect("run.db")) as database, database:
        header = json.loads(database.execute("SELECT header FROM run").fetchone()[0])
        del header["settings"]["drive"]["feedback"]
        database.execute("UPDATE run SET header = ?", [json.dumps(header)])
    assert open_session("run.db").settings.drive.feedback is None
    with open_bench("run.db") as replay:
        assert np.array_equal(acquire(replay, NOISE, MASK).states, states)


@pytest.fixture
def board(require_tool, tmp_path, request):
    require_tool("avr-gcc")
    with virtual_board(tmp_path, **getattr(request, "param", {})) as started:
        yield started


def seen_slew(board, slot_s):
    """The largest step of the DAC in any run, from park to park."""
    board.wait_for("largest-step", [e for e in board.events if e.name == "start"][-1].time_s)
    codes = max(event.value for event in board.events if event.name == "largest-step")
    return codes * RIG["dac_range_v"] / 2048 / slot_s


@pytest.mark.parametrize("limit", [200, 9000])
def test_a_board_that_would_oscillate_past_the_limit_is_refused_with_a_remedy(board, limit):
    board.bench.write_text(limited(board.bench, f"max_slew_v_per_s = {limit}"))
    with open_bench(board.bench) as device:
        slot_s = device.configure(eta=2.2, gamma=0.002, delay=NODES).drive.slot_s
        with pytest.raises(UnsafeDrive, match="with the delayed state") as refusal:
            acquire(device, NOISE, MASK)
        follow(device, refusal.value)
        with device.stream([NOISE[:, None]], MASK[None]) as stream:
            list(stream)
    assert seen_slew(board, slot_s) <= limit


@pytest.mark.parametrize(
    "board", [{}, {"node_gain": 1.04, "offset_codes": 60}], indirect=True, ids=str
)
@pytest.mark.parametrize(
    ("knobs", "inputs", "mask", "slack"),
    [
        ({"eta": 0.9, "gamma": 0.8}, NOISE, MASK, 1.25),
        ({"eta": 2.2, "gamma": 0.5, "theta": 2}, NOISE, MASK, 1.5),
        ({"eta": 0.9, "gamma": 0.3}, np.linspace(0, 1, 200), FLAT, 1.25),
        ({"eta": 0.2, "gamma": 0.1, "bias": 0.5}, -5 * np.linspace(0, 1, 200), FLAT, 1.6),
    ],
    ids=["usual", "chaotic", "the park", "the first slot"],
)
def test_the_bound_is_above_what_the_board_plays_and_near_it(board, knobs, inputs, mask, slack):
    with open_bench(board.bench) as device:
        slot_s = device.configure(**knobs, delay=NODES).drive.slot_s
        record(device, inputs, mask)
        real = seen_slew(board, slot_s)
        assert not admits(device, inputs, mask, real)
        assert admits(device, inputs, mask, slack * real)


def test_a_board_is_calibrated_inside_a_slew_limit(board):
    board.bench.write_text(limited(board.bench, "max_slew_v_per_s = 15000"))
    with open_bench(board.bench) as device:
        assert calibrate(device).record.correction.eta_factor == pytest.approx(1, rel=0.01)
        slot_s = 2 * device.info.knob("theta").low * RIG["time_constant_s"]
    assert seen_slew(board, slot_s) <= 15000 * 1.01


def test_a_host_loop_holds_the_limit_inside_its_slots_too(tmp_path):
    """The card plays 60 updates a slot, and the largest step is not at a slot's end."""
    plant, bench, updates = make_plant("node"), tmp_path / "daq.toml", 60

    def played_slew(limit):
        with running(plant, "PCIe-6363", 1, "virtual") as server:
            bench.write_text(bench_text(server, plant, timeout_s=60, lag_samples=1))
            bench.write_text(limited(bench, f"max_slew_v_per_s = {limit}"))
            with open_bench(bench) as device, suppress(UnsafeDrive):
                slot_s = device.configure(eta=2.2, gamma=0.3, delay=20.5, theta=3).drive.slot_s
                output_v(device, NOISE[:6], MASK)
            volts = np.r_[0, server.driver.hardware.played, 0]
        return np.abs(volts[updates:] - volts[:-updates]).max() / slot_s

    limit = 0.98 * played_slew(1e9)
    assert 0 < played_slew(limit) <= limit
