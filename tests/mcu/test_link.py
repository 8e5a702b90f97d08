"""The bootloader, and the USB bridges that real boards have."""

import re
import time
from contextlib import closing

import numpy as np
import pytest
import serial

from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.link import BURST, QUESTION_BYTES, Link
from mgrc_hw.errors import InstrumentFault
from tests.mcu.test_faults import INPUTS, MASK, assert_right, play_until_it_fails

OPTIBOOT_S = 1.4


def names(board):
    return [event.name for event in board.events]


def test_the_harness_fails_a_host_that_speaks_to_the_bootloader(start_board):
    board = start_board(boot_s=60)
    with serial.Serial(board.port, wire.BAUD) as port:
        while "erased" not in names(board):
            port.write(wire.encode(wire.Frame(wire.Message.HELLO, 1, 0)))
            time.sleep(0.05)
    assert board.wait_for("erased").time_s >= board.wait_for("reset").time_s + 0.066


@pytest.mark.parametrize("junk_bytes", [0, 700])
def test_opening_waits_for_the_boot_whatever_the_bridge_still_held(start_board, junk_bytes):
    board = start_board(boot_s=OPTIBOOT_S, junk_bytes=junk_bytes)
    board.bench.write_text("timeout_s = 1\n" + board.bench.read_text())
    board.wait_for("parked")
    with open_bench(board.bench) as device:
        assert_right(acquire(device, INPUTS[:50], MASK))
    assert "erased" not in names(board)


def test_a_board_that_does_not_reset_opens_without_waiting_for_a_boot(start_board):
    board = start_board(auto_reset=0)
    board.bench.write_text("timeout_s = 600\n" + board.bench.read_text())
    for _ in range(2):
        with open_bench(board.bench) as device:
            assert_right(acquire(device, INPUTS[:50], MASK))
    assert names(board).count("reset") == 1


def test_a_reset_between_runs_is_waited_out(start_board):
    board = start_board(boot_s=OPTIBOOT_S)
    with open_bench(board.bench) as device:
        acquire(device, INPUTS[:50], MASK)
        time.sleep(0.2)
        board.press_reset()
        time.sleep(0.2)
        assert_right(acquire(device, INPUTS[:50], MASK))
    assert names(board).count("reset") == 3
    assert "erased" not in names(board)


@pytest.mark.parametrize("junk_bytes", [0, 50])
def test_a_reset_in_a_run_is_waited_out(start_board, junk_bytes):
    """Junk ends the run at once, and the host then wants to park the board."""
    board = start_board(fault="reset@3000", boot_s=OPTIBOOT_S, junk_bytes=junk_bytes)
    _, message = play_until_it_fails(board, [INPUTS])
    assert re.match("The board restarted.*The output is parked", message)
    assert "erased" not in names(board)


@pytest.mark.parametrize(
    ("latency_ms", "nodes", "theta"),
    [(16, 400, 0.2), (16, 50, 0.2), (16, 100, 0.5), (1, 400, 0.8), (1, 2, 0.2)],
)
def test_runs_that_an_ftdi_adapter_can_carry(start_board, latency_ms, nodes, theta):
    with open_bench(start_board(bridge="ftdi", latency_ms=latency_ms).bench) as device:
        device.configure(theta=theta, delay=max(nodes, 3))
        assert_right(acquire(device, np.resize(INPUTS, 16_000 // nodes), make_mask(nodes)), 2)


@pytest.mark.parametrize(("nodes", "theta"), [(400, 0.7), (2, 0.2)])
def test_a_run_that_lumps_would_end_is_refused_with_remedies(start_board, nodes, theta):
    board, mask = start_board(bridge="ftdi"), make_mask(nodes)
    inputs = np.resize(INPUTS, 8000 // nodes)
    with open_bench(board.bench) as device:
        device.configure(theta=theta, delay=max(nodes, 3))
        with pytest.raises(InstrumentFault, match=r"lumps.*latency timer to 1 ms") as refusal:
            acquire(device, inputs, mask)
        assert "start" not in names(board)
        device.configure(theta=float(re.search(r"at least ([\d.]*\d)", str(refusal.value))[1]))
        assert acquire(device, inputs, mask).complete


def test_the_virtual_board_answers_a_burst_no_faster_than_the_wire(start_board):
    """Otherwise its answers come within one turn of a busy computer, and pass for a lump."""
    with closing(Link(start_board().port, timeout_s=10)) as link:
        link.greet()
        start = time.monotonic()
        link.burst()
        assert time.monotonic() - start > 0.75 * BURST * QUESTION_BYTES * 10 / wire.BAUD
        assert not link.delivers_lumps()


def test_lumps_are_found_by_a_host_that_pauses_in_its_writes(start_board, monkeypatch):
    write = serial.Serial.write

    def haltingly(port, data):
        write(port, data[:2048])
        time.sleep(0.05 * (len(data) > 2048))
        write(port, data[2048:])

    monkeypatch.setattr(serial.Serial, "write", haltingly)
    with open_bench(start_board(bridge="ftdi").bench) as device:
        device.configure(theta=0.8)
        with pytest.raises(InstrumentFault, match="lumps"):
            acquire(device, INPUTS, MASK)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"bridge": "ftdi"}, "lumps.*latency timer"),
        ({"bridge": "ch340"}, "bytes lost.*CH340"),
        ({"bridge": "16u2"}, "bytes altered.*16U2"),
        ({"bridge": "ftdi", "latency_ms": 1}, None),
    ],
    ids=str,
)
def test_the_soak_names_the_bridge(start_board, options, said):
    with open_bench(start_board(**options).bench) as device:
        failed = [f"{f.step}: {f.detail} {f.remedy}" for f in device.self_check() if not f.ok]
    assert len(failed) == bool(said)
    assert not said or re.match(f"soak: .*{said}", failed[0])
