"""The Nano between slow inputs."""

import re
import time
from contextlib import closing

import numpy as np
import pytest

from mgrc_hw import make_mask, open_bench
from mgrc_hw.bench import read_bench
from mgrc_hw.device import Drive, Limits
from mgrc_hw.drivers.backends.mcu.link import Link
from mgrc_hw.drivers.backends.mcu.wire import Message
from mgrc_hw.drivers.drive_check import DriveCheck
from mgrc_hw.errors import InstrumentFault, UnsafeDrive
from sim.mcu.board import RIG
from sim.mcu.model import ADC_STEP
from tests.mcu.test_faults import SAFE_CODE
from tests.mcu.test_states import OPERATING_POINT, inputs
from tests.mcu.test_wide import play


def events(board, name):
    return [event for event in board.events if event.name == name]


@pytest.mark.parametrize(
    ("nodes", "channels", "theta", "delay"),
    [(400, 1, 0.14, 400), (101, 2, 3, 102), (7, 3, 0.2, 3), (1, 1, 0.2, 50), (600, 1, 0.5, 601)],
)
def test_the_states_are_those_of_an_unbroken_run(start_board, nodes, channels, theta, delay):
    board = start_board(noise_codes=0)
    block, mask = inputs(30, channels), make_mask(nodes, "uniform", channels=channels)
    with open_bench(board.bench) as device:
        eta = device.configure(**OPERATING_POINT, theta=theta, delay=delay)["eta"]
        whole = play(device, [block], mask)
        broken = play(device, iter(np.split(block, [*range(1, 12), 28])), mask, wait=True)
    assert len(events(board, "start")) >= 14
    # A reading that rounds the other way can move a DAC code, which is 3.3 ADC codes.
    assert np.abs(broken - whole).max() < 5 * eta * ADC_STEP
    assert np.mean(broken == whole) > 0.9


def test_an_answer_takes_a_lead_in_and_a_step_with_the_output_parked_between(start_board):
    board = start_board()
    board.bench.write_text("timeout_s = 1\n" + board.bench.read_text())
    slow = (time.sleep(pause_s) or inputs(1) for pause_s in (0, 1.5, 0))
    with open_bench(board.bench) as device:
        slot_s = device.configure(theta=0.2, delay=400).drive.slot_s
        assert len(play(device, slow, make_mask(400), wait=True)) == 3
    starts = events(board, "start")
    assert len(starts) == 3
    for start in starts:
        parked = board.wait_for("parked", start.time_s)
        assert parked.value == SAFE_CODE
        assert 460 < board.wait_for("answered", start.time_s).value / slot_s < 500


def test_a_board_that_was_left_waiting_serves_the_next_program(start_board):
    board = start_board(auto_reset=0)
    with open_bench(board.bench) as device:
        whole = play(device, [inputs(20)], make_mask(50))
    with closing(Link(board.port, 5)) as link:
        plan = (
            read_bench(board.bench)
            .planner(link.greet())
            .plan(
                {"eta": 0.5, "gamma": 1, "bias": 0, "theta": 1, "delay": 9},
                np.ones((1, 9)),
                waiting=True,
            )
        )
        link.load(plan.registers, plan.mask_bytes)
        link.write(link.frame(Message.INPUTS, 0, b"\0\x10"))
        board.wait_for("ticks", events(board, "ticks")[0].time_s + 1e-6)
    assert events(board, "parked")[-1].value == SAFE_CODE
    with open_bench(board.bench) as device:
        assert play(device, [inputs(20)], make_mask(50)) == pytest.approx(whole, abs=0.01)


def test_a_restart_during_a_wait_is_reported_with_the_next_input(start_board):
    board = start_board()

    def blocks():
        yield inputs(3)
        board.press_reset()
        yield inputs(1)

    with (
        open_bench(board.bench) as device,
        pytest.raises(InstrumentFault, match="restarted by its reset line at step 3"),
    ):
        play(device, blocks(), make_mask(50), wait=True)
    assert not events(board, "erased")


@pytest.mark.parametrize(
    "limit", [{"max_rms_v": 0.9}, {"max_duration_s": 1.2}, {"band_hz": (5, 20)}], ids=str
)
def test_pauses_count_against_the_other_limits(limit):
    """One second of a 10 Hz tone of 1 V passes each, unless half of every step may be replayed."""
    tone, block = np.sin(np.arange(100) / 100 * 2 * np.pi)[None], np.ones((10, 1))
    plain, paused = (DriveCheck(Limits(2, **limit), Drive(1e-3, 1), tone, "", True) for _ in "ab")
    plain.admit(block)
    with pytest.raises(UnsafeDrive, match=next(iter(limit))):
        paused.admit_with_pauses(block, 50)


def test_parking_and_restarting_count_against_the_slew_limit(start_board):
    """A slow sine hardly steps, until it is cut off at its peak."""
    board, mask = start_board(), np.sin(np.linspace(0, np.pi, 40))[None]
    block, text = np.ones((3, 1)), board.bench.read_text()
    board.bench.write_text(text + "max_slew_v_per_s = 2000\n")
    with open_bench(board.bench) as device:
        slot_s = device.configure(eta=0, gamma=0.8, theta=0.6, delay=40).drive.slot_s
        play(device, [block], mask)
        with pytest.raises(UnsafeDrive, match="In stopping between inputs") as refusal:
            play(device, iter(block[:, None]), mask, wait=True)
    bound = float(re.search(r"by (\S+) V/s", str(refusal.value))[1])
    board.bench.write_text(text + f"max_slew_v_per_s = {1.01 * bound}\n")
    with open_bench(board.bench) as device:
        device.configure(eta=0, gamma=0.8, theta=0.6, delay=40)
        play(device, iter(block[:, None]), mask, wait=True)
    step_v = max(event.value for event in events(board, "largest-step")) * RIG["dac_range_v"] / 2048
    assert 0.95 * bound < step_v / slot_s < 1.01 * bound
