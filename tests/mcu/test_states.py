"""What the compiled firmware computes, against the host's model and closed forms."""

import math
import re
from contextlib import closing

import numpy as np
import pytest

from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.acquisition import record
from mgrc_hw.bench import read_bench
from mgrc_hw.drivers.backends.mcu.link import Link
from mgrc_hw.drivers.backends.mcu.plan import Load
from mgrc_hw.drivers.backends.mcu.run import Run
from mgrc_hw.errors import BadInput, InstrumentFault, UnsafeDrive
from sim.mcu.model import ADC_STEP, DAC_STEP, codes_from_model

OPERATING_POINT = {"eta": 0.9, "gamma": 0.8, "bias": 0.1}


def inputs(steps, channels=1):
    return np.random.default_rng(0).uniform(-1, 1, (steps, channels)) / channels


@pytest.mark.parametrize(
    ("nodes", "kind", "channels", "delay", "steps"),
    [
        (400, "binary", 1, 400, 50),
        (101, "multilevel", 1, 33, 51),
        (50, "uniform", 1, 131, 100),
        (7, "binary", 1, 3, 700),
        (1, "binary", 1, 500, 5001),
        (100, "uniform", 3, 101, 50),
        (800, "uniform", 1, 400, 7),
    ],
)
def test_states_are_within_a_code_of_the_hosts_model(nano, nodes, kind, channels, delay, steps):
    nano.configure(**OPERATING_POINT, theta=0.2, delay=delay)
    recording = acquire(nano, inputs(steps, channels), make_mask(nodes, kind, channels=channels))
    assert np.sqrt(np.mean(codes_from_model(recording) ** 2)) < 1
    assert recording.states.std() > 100 * ADC_STEP


@pytest.mark.parametrize(("channels", "delay"), [(1, 101), (3, 101), (1, 500)])
def test_a_bias_for_each_node_is_held_on_the_board(nano, channels, delay):
    """These slots are too short for the host to apply the mask."""
    theta = (860 + 200 * (channels > 1)) / 16e6 / 336e-6
    nano.configure(**OPERATING_POINT, theta=theta, delay=delay)
    mask, bias = (
        make_mask(100, "uniform", channels=channels),
        0.2 * make_mask(100, "uniform", seed=7),
    )
    recording = acquire(nano, inputs(80, channels), mask, node_bias=bias)
    assert np.sqrt(np.mean(codes_from_model(recording) ** 2)) < 1


@pytest.mark.parametrize("wait", [False, True])
@pytest.mark.parametrize(("nodes", "channels"), [(2, 1), (3, 2), (9, 3), (30, 7), (20, 16)])
def test_the_board_masks_at_the_shortest_tick_that_the_host_allows(
    shared_board, nodes, channels, wait
):
    config, mask = read_bench(shared_board.bench), make_mask(nodes, "uniform", channels=channels)
    with closing(Link(shared_board.port, 20)) as link:
        planner = config.planner(link.greet())
        load = Load(nodes, channels, waiting=wait)
        tick = next(tick for tick in range(700, 3000) if planner.longest_delay(load, tick))
        knobs = OPERATING_POINT | {"theta": planner.theta(tick), "delay": 31}
        plan = planner.plan(knobs, np.atleast_2d(mask), waiting=wait)
        link.load(plan.registers, plan.mask_bytes)
        block = inputs(3000 // nodes, channels)
        steps = sum(len(chunk.states) for chunk in Run(link, plan).chunks(np.split(block, [1, 9])))
    assert plan.on_board
    assert steps == len(block)


def test_large_channels_that_cancel_are_masked_by_the_host_or_refused(nano):
    nano.configure(**OPERATING_POINT, theta=0.3, delay=21)
    block, mask = 50 + inputs(50, 2), np.outer([1, -1], make_mask(20))
    assert np.sqrt(np.mean(codes_from_model(acquire(nano, block, mask)) ** 2)) < 1
    with pytest.raises(BadInput, match="cancel"), nano.stream(iter([block]), mask) as stream:
        next(stream)


def test_the_default_board_is_noisy(nano):
    settings = nano.configure(raw=1, gamma=0, bias=0)
    codes = record(nano, np.ones(200), make_mask(20)).states / settings["eta"] / ADC_STEP
    assert codes.std() == pytest.approx(math.hypot(0.5, 12**-0.5), rel=0.05)


def test_raw_mode_gives_the_nodes_step_response(start_board):
    with open_bench(start_board(noise_codes=0).bench) as nano:
        settings = nano.configure(raw=1, eta=1, gamma=1, bias=0, theta=0.25)
        u = 400 * DAC_STEP
        states = acquire(nano, np.full(21, u), [1]).states.ravel() / settings["eta"]
    expected = u / (1 + u**8) * -np.expm1(-settings["theta"] * np.arange(1, 22))
    assert states == pytest.approx(expected, abs=0.51 * ADC_STEP)


def test_small_gamma_with_large_inputs_loses_nothing(start_board):
    mask = make_mask(20)
    with open_bench(start_board(noise_codes=0).bench) as nano:
        nano.configure(gamma=0.5)
        plain = acquire(nano, inputs(50), mask).states
        nano.configure(gamma=0.5 / 2**20)
        assert np.array_equal(acquire(nano, inputs(50) * 2**16, mask * 16).states, plain)


def test_achieved_theta_is_the_tick_that_the_board_keeps(start_board):
    board = start_board()
    with open_bench(board.bench) as device:
        settings = device.configure(theta=0.3, delay=20.4)
        record(device, inputs(500), make_mask(20))
    assert settings["delay"] == 20
    assert settings.details["theta"].source == "read back"
    start = board.wait_for("start")
    end = board.wait_for("ticks", start.time_s)
    assert (end.time_s - start.time_s) / (end.value - 1) == pytest.approx(
        settings["theta"] * 336e-6, rel=2e-4
    )
    assert board.wait_for("free-ram").value >= 100


@pytest.mark.parametrize("nodes", [1, 2, 3, 8, 400])
def test_the_advice_in_a_refusal_works(nano, nodes):
    """That is, the board runs at the very edges of what the host admits."""
    fastest, longest = nano.info.knob("theta").low, nano.info.knob("delay").high
    mask, block = make_mask(nodes, "uniform"), inputs(8000 // nodes + 40)

    def advice(pattern, **settings):
        nano.configure(**settings)
        with pytest.raises(BadInput, match="Nothing was sent") as refusal:
            acquire(nano, block, mask)
        return float(re.search(pattern + r" ([\d.]*\d)", str(refusal.value))[1])

    theta = advice("theta of at least", theta=fastest, delay=3 if nodes < 400 else longest)
    nano.configure(theta=theta)
    assert acquire(nano, block, mask).complete
    if nodes in (1, 400):
        nano.configure(delay=advice("delay of at most", theta=0.2, delay=longest))
        assert acquire(nano, block, mask).complete


@pytest.mark.parametrize(("nodes", "steps"), [(1, 1000), (1, 1), (2, 32), (400, 3)])
def test_the_longest_slot_and_delay_run(nano, nodes, steps):
    nano.configure(**{name: nano.info.knob(name).high for name in ("theta", "delay")})
    recording = acquire(nano, inputs(steps), make_mask(nodes))
    assert np.abs(codes_from_model(recording)).max() < 20


def test_no_inputs_give_no_states(nano):
    with nano.stream([], make_mask(5)) as stream:
        assert not list(stream)


def test_the_guard_keeps_the_drive_inside_the_dac(nano):
    nano.configure(eta=2.2, gamma=1.0, bias=0.1)
    with pytest.raises(UnsafeDrive, match="Nothing was sent"):
        acquire(nano, np.ones(5), make_mask(20))


def test_the_largest_admitted_drive_runs(nano):
    drive = nano.configure(eta=2, gamma=1, bias=0, theta=12, delay=3).drive
    largest = (nano.info.limits.max_drive_v - drive.feedback_v) / drive.gain_v
    at_the_peak = 7 ** (-1 / 8)
    for sign in (1, -1):
        assert acquire(nano, sign * np.repeat([at_the_peak, largest], 3), [1]).complete


def test_the_board_refuses_a_drive_that_a_stronger_node_makes_too_large(start_board):
    with open_bench(start_board(node_gain=1.1).bench) as device:
        device.configure(eta=2, gamma=1, bias=0, theta=12, delay=3)
        with pytest.raises(InstrumentFault, match="refused a drive above max_drive_v at step 3"):
            acquire(device, np.repeat([7 ** (-1 / 8), 1.1], 3), [1])


def test_clipped_readings_are_counted(start_board):
    with open_bench(start_board(node_gain=2).bench) as device:
        device.configure(raw=1, eta=1, gamma=1, theta=12)
        recording = record(device, [0.1, 0.7, 0.1, -0.7, 0.1], [1])
    assert recording.clipped == 2
    assert math.isclose(recording.states[0, 0], 0.2, abs_tol=0.005)


def test_a_task_runs_from_the_command_line(shared_board, mgrc):
    result = mgrc(
        "run", "waveforms3", "--bench", shared_board.bench, "--set", "nodes=30", "--set",
        "delay=31", "--train", "150", "--test", "50", "--json",
    ).json  # fmt: skip
    assert result["metrics"]["accuracy"] > 0.95
