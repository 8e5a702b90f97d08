"""Each fault gives the right states or an error that names the step, and a parked output."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import serial

from mgrc_hw import acquire, make_mask, open_bench, open_session
from mgrc_hw.acquisition import record
from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.locks import exclusive
from mgrc_hw.errors import InstrumentFault
from sim.mcu.board import DEFAULTS
from sim.mcu.build import build_firmware
from sim.mcu.model import codes_from_model

NODES, FAULT_TICK, SAFE_CODE = 50, 3000, 2048
START_UP_S = 0.066
RESTART_S = {"hang": START_UP_S, "reset": START_UP_S + DEFAULTS["boot_s"]}
"""No firmware runs for this long, and the DAC holds its code."""
INPUTS = np.random.default_rng(0).uniform(-1, 1, 1000)
MASK = make_mask(NODES)

ENDLESS_HOST = """
import itertools, sys, numpy as np
from mgrc_hw import make_mask, open_bench
from mgrc_hw.drivers.locks import exclusive
from mgrc_hw.errors import InstrumentFault
with open_bench(sys.argv[1]) as device:
    device.configure(theta=float(sys.argv[2]))
    try:
        with device.stream(itertools.repeat(np.full(100, 0.5)), make_mask(400)) as stream:
            for chunk in stream:
                pass
    except InstrumentFault as error:
        print(error)
"""


@contextmanager
def endless_host(board, theta):
    command = [sys.executable, "-c", ENDLESS_HOST, board.bench, str(theta)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as host:
        try:
            board.wait_for("start")
            yield host
        finally:
            host.kill()


def assert_right(recording, codes=1):
    assert np.sqrt(np.mean(codes_from_model(recording) ** 2)) < codes


def named_step(message):
    return int(re.search(r"at step ([\d,]+)\.", str(message))[1].replace(",", ""))


def parking(board):
    """When the first run started, and when the DAC was safe after it."""
    start = board.wait_for("start")
    parked = board.wait_for("parked", start.time_s)
    assert parked.value == SAFE_CODE
    return start.time_s, parked.time_s


def assert_safe_in_time(board, restart_s=0.0):
    """From the last tick before the firmware hung or knew of a fault, to the safe code."""
    seconds = board.wait_for("safe-after", parking(board)[0]).value
    assert seconds < restart_s + 0.020
    assert not restart_s or seconds >= restart_s


def play_until_it_fails(board, blocks):
    """The steps that came, and the message."""
    chunks = []
    with (
        open_bench(board.bench) as device,
        pytest.raises(InstrumentFault) as failure,
        device.stream(blocks, MASK) as stream,
    ):
        chunks.extend(stream)
    return sum(len(chunk.states) for chunk in chunks), str(failure.value)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("corrupt-inputs", "The board received a corrupt frame"),
        ("drop-inputs", "A frame of inputs was lost"),
        ("corrupt-states", "A corrupt frame came from the board"),
        ("drop-states", "A frame of states was lost"),
        ("reset", "The board restarted by its reset line"),
        ("hang", "The board restarted by its watchdog"),
        ("hang-in-tick", "The board restarted by its watchdog"),
        ("jam", "The board could not send its states fast enough"),
        ("stall", "The board missed a tick"),
    ],
)
def test_a_fault_in_mid_run_keeps_the_steps_before_it(start_board, fault, cause):
    board = start_board(fault=f"{fault}@{FAULT_TICK}")
    with open_bench(board.bench) as device:
        with pytest.raises(InstrumentFault, match=f"{cause}.*The output is parked") as failure:
            record(device, INPUTS, MASK, session="run.db")
        kept = open_session("run.db")
        assert kept.steps == named_step(failure.value) >= FAULT_TICK // NODES - 2
        assert not kept.complete
        assert_right(kept)
        assert_safe_in_time(board, RESTART_S.get(fault, 0.0))
        assert_right(acquire(device, INPUTS, MASK))


def test_a_hung_main_loop_parks_before_the_restart_even_with_long_slots(start_board):
    """Short slots soon overflow the delay line, which parks the output by itself."""
    board = start_board(fault="hang-in-main@100")
    with open_bench(board.bench) as device:
        device.configure(theta=12)
        with pytest.raises(InstrumentFault, match="The board restarted"):
            record(device, INPUTS, MASK)
    assert_safe_in_time(board)


def test_an_unplugged_port_names_the_step_and_the_board_parks_itself(start_board):
    board = start_board(fault=f"unplug@{FAULT_TICK}")
    with open_bench(board.bench) as device:
        with pytest.raises(InstrumentFault, match="was lost at step") as failure:
            acquire(device, INPUTS, MASK, session="run.db")
        with pytest.raises(InstrumentFault, match="Plug the board in again"):
            acquire(device, INPUTS, MASK)
    assert open_session("run.db").steps == named_step(failure.value) <= FAULT_TICK // NODES
    assert parking(board)[1] - board.wait_for("fault").time_s < 1


def test_inputs_that_come_too_late_end_the_run_on_a_whole_step(start_board):
    board = start_board(patience_s=0.2)

    def stalling():
        yield INPUTS
        parking(board)
        yield INPUTS

    steps, message = play_until_it_fails(board, stalling())
    assert "The output is parked" in message
    assert steps == named_step(message) <= len(INPUTS)
    assert_safe_in_time(board)


@pytest.mark.parametrize("theta", [0.2, 12])
def test_a_killed_host_is_noticed_within_a_second(start_board, theta):
    board = start_board()
    with endless_host(board, theta) as host:
        host.kill()
    start_s, parked_s = parking(board)
    assert 0 < parked_s - board.wait_for("last-heard", start_s).value < 1
    assert_safe_in_time(board)
    with open_bench(board.bench) as device:
        assert_right(acquire(device, INPUTS[:50], MASK))


def test_a_stalled_host_finds_the_board_parked_and_names_the_step(start_board):
    board = start_board(patience_s=0.5)
    with endless_host(board, theta=3) as host:
        host.send_signal(signal.SIGSTOP)
        start_s, parked_s = parking(board)
        host.send_signal(signal.SIGCONT)
        message = host.stdout.read()
    assert "stopped hearing from this computer" in message
    assert named_step(message) == (board.wait_for("ticks").value - 3) // 400
    assert parked_s - board.wait_for("last-heard", start_s).value < 1
    assert_safe_in_time(board)


def test_leaving_a_stream_parks_the_board(start_board):
    board = start_board()
    with open_bench(board.bench) as device, device.stream([np.ones(10**6)], MASK) as stream:
        next(stream)
    assert_safe_in_time(board)
    assert board.wait_for("ticks").value < 10**6 * NODES


def test_a_port_without_the_firmware_says_how_to_flash_it(start_board):
    board = start_board(boot_s=1000)
    board.bench.write_text("timeout_s = 0.3\n" + board.bench.read_text())
    with pytest.raises(InstrumentFault, match=f"make -C firmware flash PORT={board.port}"):
        open_bench(board.bench)


def test_a_missing_port_is_one_sentence(shared_board, tmp_path):
    bench = tmp_path / "missing.toml"
    bench.write_text(shared_board.bench.read_text().replace(shared_board.port, "no-such-port"))
    with pytest.raises(InstrumentFault, match="Cannot open no-such-port"):
        open_bench(bench)


def test_another_firmware_version_is_refused(start_board, tmp_path):
    board = start_board(firmware=build_firmware(tmp_path / "build", "-DPROTOCOL_VERSION=1"))
    with pytest.raises(InstrumentFault, match=r"version 1.*needs version 2.*Flash it again"):
        open_bench(board.bench)
    assert "start" not in {event.name for event in board.events}


def test_a_missing_adc_stops_the_run_at_once(start_board):
    _, message = play_until_it_fails(start_board(adc_missing=1), [INPUTS])
    assert "The ADC did not answer at step 0" in message


def test_a_second_process_is_refused_and_the_first_is_unharmed(nano, shared_board):
    def blocks():
        yield INPUTS
        second = subprocess.run(
            [sys.executable, "-c", ENDLESS_HOST, shared_board.bench, "1"],
            capture_output=True,
            text=True,
        )
        assert "is in use by another run" in second.stderr
        with pytest.raises(serial.SerialException):
            serial.Serial(shared_board.port, exclusive=True)
        yield INPUTS

    with nano.stream(blocks(), MASK) as stream:
        states = np.concatenate([chunk.states for chunk in stream])
    again = acquire(nano, np.tile(INPUTS, 2), MASK).states
    assert states[100:] == pytest.approx(again[100:], abs=0.005)


def test_the_lock_on_a_lost_virtual_port_does_not_pass_to_the_next_of_its_name():
    with ExitStack() as locks:
        names = []
        while len(names) == len(set(names)):
            ends = os.openpty()
            names.append(os.ttyname(ends[1]))
            locks.enter_context(exclusive(names[-1]))
            os.write(ends[1], b"traffic")
            time.sleep(0.02)
            with pytest.raises(InstrumentFault, match="in use"), exclusive(names[-1]):
                pass
            for end in ends:
                os.close(end)


def test_a_port_that_a_serial_monitor_holds_is_refused(shared_board):
    with (
        serial.Serial(shared_board.port, exclusive=True),
        pytest.raises(InstrumentFault, match="in use by another program"),
    ):
        open_bench(shared_board.bench)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (b"hello?\r\n", "corrupt frame"),
        (wire.encode(wire.Frame(wire.Message.HELLO, 1, 0)), "Another program interrupted"),
    ],
    ids=["text", "hello"],
)
def test_a_program_that_ignores_the_lock_ends_the_run(start_board, typed, cause):
    board = start_board()

    def blocks():
        yield INPUTS
        intruder = os.open(board.port, os.O_WRONLY | os.O_NOCTTY)
        os.write(intruder, typed)
        os.close(intruder)
        yield INPUTS

    steps, message = play_until_it_fails(board, blocks())
    assert cause in message
    assert steps == named_step(message)
