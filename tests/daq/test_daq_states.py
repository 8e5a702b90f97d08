"""What the card records, against the simulator and against a plain wire."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nidaqmx.stream_writers import AnalogSingleChannelWriter

from mgrc_hw import acquire, make_mask, open_bench, open_session
from mgrc_hw.acquisition import record
from mgrc_hw.bench import read_bench
from mgrc_hw.device import Event
from mgrc_hw.drivers.drive_check import DriveCheck
from mgrc_hw.drivers.player import Readings
from mgrc_hw.drivers.rigs.rig import as_chunks
from mgrc_hw.errors import BadInput, InstrumentFault, UnsafeDrive

INPUTS = np.random.default_rng(0).uniform(-1, 1, 90)
MASK = make_mask(40, seed=1)
ONE_NODE = np.ones(1)
WIRE_TOLERANCE_V = 2.5e-3


def error_against(sim, device, inputs=INPUTS, washout=0):
    recording = acquire(device, inputs, MASK)
    sim.configure(**recording.settings, refine=8)
    return np.abs(recording.states - acquire(sim, inputs, MASK).states)[washout:].max()


@pytest.mark.parametrize(
    "card",
    [{}, {"lag": 3}, {"oversample": 4}, {"card": "USB-6211"}, {"card": "USB-6343"}],
    ids=str,
)
def test_analog_loop_matches_the_simulator_to_a_few_codes(sim, virtual_card, card):
    with open_bench(virtual_card(**card).bench) as device:
        device.configure(delay=43, bias=0.1)
        assert error_against(sim, device, washout=45) < 7e-4


@pytest.mark.parametrize(("theta", "delay"), [(0.2, 41), (1.3, 17.4), (0.5, 150.25)])
def test_host_closed_loop_matches_the_continuous_simulator(sim, virtual_card, theta, delay):
    with open_bench(virtual_card("node", lag=2).bench) as device:
        device.configure(eta=0.7, gamma=0.6, bias=0.1, theta=theta, delay=delay)
        assert error_against(sim, device, INPUTS[:20]) < 1e-3


def test_host_closed_loop_would_be_wrong_without_its_lead_in(sim, virtual_card, monkeypatch):
    monkeypatch.setattr("mgrc_hw.drivers.rigs.host_loop.LEAD_IN_TIME_CONSTANTS", 0)
    with open_bench(virtual_card("node").bench) as device:
        assert error_against(sim, device, INPUTS[:20]) > 0.05


def test_host_closed_loop_answers_each_step_before_it_takes_the_next(virtual_card):
    answered = []

    def inputs():
        for step in range(5):
            assert len(answered) == step
            yield INPUTS[step : step + 1, None]

    with open_bench(virtual_card("node").bench) as device:
        assert device.info.lookahead == 0
        with device.stream(inputs(), MASK[None]) as stream:
            for chunk in stream:
                answered.append(chunk)
    assert len(answered) == 5


def test_feedback_beyond_the_limit_is_refused_when_the_node_is_stronger_than_stated(virtual_card):
    card = virtual_card("node")
    card.edit("node_gain = 2.2", "node_gain = 0.3")
    with open_bench(card.bench) as device, pytest.raises(UnsafeDrive, match="node_gain"):
        acquire(device, INPUTS, MASK)
    assert np.abs(card.hardware.played).max() <= 5
    assert card.is_parked


@pytest.mark.parametrize(
    ("limit", "inputs", "counting"),
    [
        # 40 ms of steps, and 24 ms of lead-ins.
        ("max_duration_s = 0.05", np.full(20, 0.1), "the feedback and the lead-ins"),
        # The input's one step is 16,000 V/s. The node passes it on, many times larger.
        ("max_slew_v_per_s = 17000", np.full(20, 0.2), "the feedback"),
    ],
    ids=["duration", "slew"],
)
def test_the_host_closed_loop_holds_what_it_really_plays_to_the_limits(
    virtual_card, limit, inputs, counting
):
    card = virtual_card("node", lag_samples=1)
    card.edit("[limits]", f"[limits]\n{limit}")
    with open_bench(card.bench) as device:
        device.configure(eta=1.0 if "duration" in limit else 3.0, gamma=0.8, delay=100)
        with pytest.raises(UnsafeDrive, match=f"{limit} .*counting {counting}\\. .*parked"):
            acquire(device, inputs, np.ones(100), session="run.db")
        assert card.is_parked
    assert 0 < len(open_session("run.db").states) < len(inputs)


def test_the_lag_probe_keeps_to_a_shaker_s_limits(virtual_card):
    card = virtual_card("shaker")
    with open_bench(card.bench) as device:
        drive, limits = device.configure().drive, device.info.limits
        acquire(device, np.zeros(10), ONE_NODE)
    assert card.hardware.played.any()
    # Even if it went on for ever.
    endless = np.resize(np.trim_zeros(card.hardware.played), (20_000, 1))
    check = DriveCheck(limits, drive, ONE_NODE[None], "the bench", live=False)
    check.admit(endless)
    with pytest.raises(UnsafeDrive, match="band_hz"):
        check.admit(2 * endless)


def test_settings_follow_the_rate_that_the_card_achieved(virtual_card):
    with open_bench(virtual_card().bench) as device:
        settings = device.configure(delay=120)  # 60 kS/s, which 100 MHz cannot be divided to
    assert 1 / settings.drive.slot_s == pytest.approx(100e6 / 1667)
    assert settings["delay"] == pytest.approx(2e-3 * 100e6 / 1667)
    assert settings["theta"] == pytest.approx(0.1667)


def test_manual_knobs_need_an_operator_and_the_bias_follows_gamma(virtual_card):
    bench, asked = virtual_card().bench, []
    with open_bench(bench) as device, pytest.raises(BadInput, match="by hand"):
        device.configure(gamma=0.5)
    with open_bench(bench, operator=asked.append) as device:
        settings = device.configure(gamma=0.5, bias=0.1)
    assert asked == ["Turn gamma from 0.8 to 0.5."]
    assert settings.details["gamma"].source == "operator"
    assert settings.drive.offset_v == pytest.approx(2.0 * 0.1 / 0.5)


@pytest.mark.parametrize("card", [{"lag": 1}, {"lag": 7, "oversample": 3, "buffer_s": 1}], ids=str)
def test_a_stream_of_many_buffers_comes_back_sample_for_sample(virtual_card, card):
    volts = np.random.default_rng(1).uniform(-4, 4, 30_011)
    with open_bench(virtual_card("wire", **card).bench) as device:
        device.configure(delay=8)
        recording = acquire(device, volts, ONE_NODE)
    np.testing.assert_allclose(recording.states[:, 0], volts, atol=WIRE_TOLERANCE_V)
    assert f"lag of {card['lag']} " in recording.events[0].message


def test_averaging_sixteen_samples_quarters_the_noise(virtual_card):
    noise = []
    for average in (1, 16):
        with open_bench(virtual_card("wire", oversample=16, average=average).bench) as device:
            device.configure(delay=2)
            noise.append(acquire(device, np.zeros(2000), ONE_NODE).states.std())
    assert noise[0] / noise[1] == pytest.approx(4, rel=0.15)


def test_the_drive_ends_with_a_ramp_within_the_slew_limit(virtual_card):
    card = virtual_card("wire")
    card.edit("[limits]", "[limits]\nmax_slew_v_per_s = 100.0")
    with open_bench(card.bench) as device:
        device.configure(delay=4)
        acquire(device, np.linspace(0, 3, 100), ONE_NODE)
    assert card.hardware.played.max() == pytest.approx(3, abs=1e-3)
    assert np.abs(np.diff(card.hardware.played)).max() < 100 * 0.5e-3 + 1e-3
    assert card.is_parked


def test_clipped_readings_are_counted_and_a_mostly_clipped_run_fails(virtual_card):
    with open_bench(virtual_card("wire", input_range_v=0.7).bench) as device:
        # The card takes its 1 V range.
        assert record(device, [0.9, 2.0, 0.0, -1.5, 0.8], ONE_NODE).clipped == 2
        with pytest.raises(InstrumentFault, match="clipped"):
            acquire(device, np.full(5, 2.0), ONE_NODE)


def test_the_limit_shrinks_to_the_card_and_full_scale_can_be_played(virtual_card):
    card = virtual_card("wire", input_range_v=10)
    card.edit("max_drive_v = 5.0", "max_drive_v = 24.0")
    with open_bench(card.bench) as device:
        assert device.info.limits.max_drive_v == 10
        states = record(device, [0, 10 + 1e-12, 0], ONE_NODE).states
    assert states[1, 0] == pytest.approx(10, abs=0.01)


def test_only_contiguous_doubles_reach_the_driver(virtual_card, monkeypatch):
    """The native driver needs them, and gRPC would not tell."""
    seen, write = [], AnalogSingleChannelWriter.write_many_sample

    def spy(writer, data, timeout):
        seen.append(data.flags.c_contiguous and data.dtype == np.float64 and len(data) % 2 == 0)
        return write(writer, data, timeout)

    monkeypatch.setattr(AnalogSingleChannelWriter, "write_many_sample", spy)
    for plant in ("wire", "node"):
        with open_bench(virtual_card(plant).bench) as device:
            acquire(device, INPUTS[::-30].astype(np.float32), MASK[::3])
    assert set(seen) == {True}


@given(st.lists(st.integers(0, 60), max_size=8), st.integers(1, 6))
def test_readings_cut_anywhere_make_the_same_steps(cuts, nodes):
    parts = [Readings(part, 1) for part in np.split(np.arange(60.0), sorted(cuts))]
    parts[0] = Readings(parts[0].volts, 1, (Event(30, "cut", ""),))
    chunks = list(as_chunks(iter(parts), nodes, 2.0))
    states = np.concatenate([chunk.states for chunk in chunks])
    np.testing.assert_array_equal(states, 2 * np.arange(60.0).reshape(-1, nodes))
    assert [event.step for chunk in chunks for event in chunk.events] == [30 // nodes]


@pytest.mark.parametrize(
    "example",
    sorted(Path(__file__).parents[2].glob("calibration/benches/nidaq*-loop.toml")),
    ids=lambda path: path.stem,
)
def test_example_bench_files_run_on_the_virtual_card(virtual_card, example):
    plant = {"analog-loop": "analog-loop", "host-loop": "node"}[read_bench(example).rig.kind]
    card = virtual_card(plant)
    server = f'[card]\nserver = "127.0.0.1:{card.server.port}"'
    card.bench.write_text(example.read_text().replace("[card]", server))
    with open_bench(card.bench) as device:
        assert acquire(device, INPUTS[:5], MASK).states.std() > 0.05
