"""Each fault gives the right states or an error that names the step, and a parked output."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mgrc_hw import acquire, make_mask, open_bench, open_session
from mgrc_hw.acquisition import record
from mgrc_hw.errors import InstrumentFault
from sim.pico.model import codes_from_model

NODES, FAULT_TICK, SAFE_CODE = 50, 2000, 2048
INPUTS = np.random.default_rng(0).uniform(-1, 1, 200)
MASK = make_mask(NODES)


def assert_right(recording):
    """In a long slot the node passes on a DAC code that noise has tipped, which is 3.3 codes."""
    codes = 1 if recording.settings["theta"] < 1 else 3.3
    assert np.sqrt(np.mean(codes_from_model(recording) ** 2)) < codes


def named_step(message):
    return int(re.search(r"at step ([\d,]+)\.", str(message))[1].replace(",", ""))


def assert_safe_in_time(board):
    """From the last tick before the firmware hung or knew of a fault, to 0 V at the node."""
    start_s = board.wait_for("start").time_s
    assert board.wait_for("parked", start_s).value == SAFE_CODE
    assert board.wait_for("safe-after", start_s).value < 0.020


def names(board):
    return [event.name for event in board.events]


@pytest.mark.parametrize(
    ("fault", "cause", "seen"),
    [
        ("stall", "The board missed a tick", ["no-word"]),
        ("late-tick", "too late for its slot", []),
        ("late-word", "too late for its slot", ["late-word"]),
    ],
)
def test_a_missed_deadline_ends_the_run_and_keeps_the_steps_before(start_pico, fault, cause, seen):
    board = start_pico(fault=f"{fault}@{FAULT_TICK}")
    with open_bench(board.bench) as device:
        with pytest.raises(InstrumentFault, match=f"{cause}.*The output is parked") as failure:
            record(device, INPUTS, MASK, session="run.db")
        kept = open_session("run.db")
        assert kept.steps == named_step(failure.value) == FAULT_TICK // NODES - 1
        assert_right(kept)
        assert_safe_in_time(board)
        assert set(seen) <= set(names(board))
        assert ("late-word" in names(board)) == (fault == "late-word")
        assert_right(record(device, INPUTS[:20], MASK))


@pytest.mark.parametrize(
    ("fault", "theta", "cause"),
    [
        ("reset", 0.2, "reset line"),
        ("hang", 0.2, "watchdog"),
        ("hang", 120, "watchdog"),
        ("hang-in-tick", 0.2, "watchdog"),
        ("hang-in-main", 0.2, "watchdog"),
    ],
)
def test_a_restart_parks_at_once_and_the_board_says_why(start_pico, fault, theta, cause):
    board = start_pico(fault=f"{fault}@{FAULT_TICK}")
    board.bench.write_text("timeout_s = 30\n" + board.bench.read_text())  # for a busy computer
    with open_bench(board.bench) as device:
        device.configure(theta=theta)
        with pytest.raises(InstrumentFault, match=f"restarted by its {cause}.*parked") as failure:
            record(device, INPUTS, MASK, session="run.db")
        kept, struck_s = open_session("run.db"), board.wait_for("fault").time_s
        assert FAULT_TICK // NODES - 8 <= kept.steps == named_step(failure.value)
        assert_right(kept)
        assert board.wait_for("parked", struck_s).time_s - struck_s < 0.020
        assert_safe_in_time(board)
        assert_right(record(device, INPUTS[:4], MASK))


def test_a_node_that_dies_ends_the_run(start_pico):
    board = start_pico(fault="node-dies@8000")
    with open_bench(board.bench) as device, pytest.raises(InstrumentFault, match="unpowered"):
        acquire(device, np.tile(INPUTS, 2), MASK)
    assert board.wait_for("parked", board.wait_for("fault").time_s).value == SAFE_CODE


def test_a_board_that_does_not_wait_runs_out_of_late_inputs_on_a_whole_step(start_pico):
    board, chunks = start_pico(fault="real-time@1"), []
    inputs = np.tile(INPUTS, 2)[:220]  # a little more than the host asks for ahead

    def late():
        yield inputs
        board.wait_for("safe-after")
        yield inputs

    with open_bench(board.bench) as device:
        device.configure(theta=10)
        with (
            pytest.raises(InstrumentFault, match="The output is parked") as failure,
            device.stream(late(), MASK) as stream,
        ):
            chunks.extend(stream)
    assert sum(len(chunk.states) for chunk in chunks) == named_step(failure.value) <= len(inputs)
    assert_safe_in_time(board)


def test_an_unplugged_board_with_its_own_supply_parks(start_pico):
    board = start_pico(fault=f"unplug@{FAULT_TICK}")
    with open_bench(board.bench) as device, pytest.raises(InstrumentFault, match="was lost"):
        record(device, INPUTS, MASK)
    struck_s = board.wait_for("fault").time_s
    assert board.wait_for("parked", struck_s).time_s - struck_s < 0.020
    assert_safe_in_time(board)


def test_a_computer_that_takes_no_packets_for_a_second_ends_the_run(start_pico):
    board = start_pico(fault=f"jam@{FAULT_TICK}")
    with open_bench(board.bench) as device:
        device.configure(theta=3)
        with pytest.raises(InstrumentFault, match="The output is parked"):
            record(device, np.tile(INPUTS, 3), MASK, session="run.db")
    assert_right(open_session("run.db"))
    assert_safe_in_time(board)


def test_a_killed_host_is_noticed_as_its_port_closes(start_pico):
    board = start_pico()
    endless = (
        "import itertools, sys, numpy as np, mgrc_hw as mg\n"
        "with mg.open_bench(sys.argv[1]) as device:\n"
        "    with device.stream(itertools.repeat(np.ones(100)), mg.make_mask(400)) as stream:\n"
        "        for chunk in stream: pass"
    )
    with subprocess.Popen([sys.executable, "-c", endless, board.bench]) as host:
        try:
            start_s = board.wait_for("start").time_s
        finally:
            host.kill()
    heard = board.wait_for("last-heard", start_s)
    assert heard.time_s - heard.value < 0.35
    assert_safe_in_time(board)


@pytest.mark.parametrize(
    ("fault", "frames"),
    [("corrupt-inputs", 1), ("drop-inputs", 1), ("drop-states", 1), ("corrupt-frames", 100)],
)
def test_damaged_frames_change_no_state(start_pico, fault, frames):
    """Without noise, a run repeats itself to the last bit."""
    board = start_pico(fault=f"{fault}@100", noise_codes=0)
    inputs = np.random.default_rng(0).uniform(-1, 1, 6000 if frames > 1 else 2000)
    with open_bench(board.bench) as device:
        device.configure(theta=4, delay=6)
        damaged = record(device, inputs, MASK[:5])
        assert names(board).count("damaged") == frames
        assert np.array_equal(damaged.states, record(device, inputs, MASK[:5]).states)


def test_an_emulator_that_dies_leaves_no_link_to_its_terminal(start_pico):
    board = start_pico()
    assert Path(board.port).is_symlink()
    board.harness.kill()
    with pytest.raises(InstrumentFault, match="has stopped"):
        board.wait_for("start")
    assert not Path(board.port).is_symlink()


def test_a_missing_adc_stops_the_run_at_once(start_pico):
    with (
        open_bench(start_pico(adc_missing=1).bench) as device,
        pytest.raises(InstrumentFault, match="The ADC did not answer at step 0"),
    ):
        record(device, INPUTS, MASK)
