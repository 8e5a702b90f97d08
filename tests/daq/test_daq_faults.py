"""Each fault gives a sentence with its remedy, a parked output, and the data so far."""

import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from nidaqmx.errors import DaqNotFoundError, DaqNotSupportedError
from nidaqmx.system import System

from mgrc_hw import acquire, open_bench, open_session
from mgrc_hw.acquisition import record
from mgrc_hw.errors import BadInput, InstrumentFault
from sim.daq.models import MODELS
from sim.daq.tasks import DriverError

VOLTS = np.random.default_rng(0).uniform(1, 2, 20_000)
"""Never near the parked level. At `DELAY` they last 10 s, which is 40 reads."""
DELAY = 4
ONE_NODE = np.ones(1)


def failing(code):
    def trouble():
        raise DriverError(code)

    return trouble


def spoiled_run(card, spoil, message):
    """Stream through a wire, and call `spoil` at the third chunk."""
    chunks = []

    def watched(stream):
        for chunk in stream:
            chunks.append(chunk)
            yield chunk
            if len(chunks) == 3:
                spoil()

    with open_bench(card.bench) as device:
        device.configure(delay=DELAY)
        plain = device.stream

        @contextmanager
        def stream(inputs, mask):
            with plain(inputs, mask) as running:
                yield watched(running)

        device.stream = stream
        with pytest.raises(InstrumentFault, match=message) as fault:
            record(device, VOLTS, ONE_NODE, session="run.db")
        parked_at_once = card.is_parked
    kept = open_session("run.db")
    steps = len(kept.states)
    assert not kept.complete
    assert steps == sum(len(chunk.states) for chunk in chunks)
    assert f"ended at step {steps:,}" in str(fault.value)
    np.testing.assert_allclose(kept.states[:, 0], VOLTS[:steps], atol=1.5e-3)
    return parked_at_once


def test_a_host_that_stalls_underruns_the_output_instead_of_repeating_it(virtual_card):
    card = virtual_card("wire")
    assert spoiled_run(card, lambda: card.driver.elapse(5.0), "ran out of samples.*buffer_s")


def test_a_host_that_stalls_overruns_a_small_input_buffer(virtual_card):
    card = virtual_card("wire")

    def stall():
        (reading,) = (task for task in card.driver.tasks.values() if not task.is_output)
        reading.buffer_size = 1000
        card.driver.elapse(1.0)

    assert spoiled_run(card, stall, "overran.*-200279.*buffer_s.*is parked")


def test_a_stall_shorter_than_the_buffer_does_no_harm(virtual_card):
    card = virtual_card("wire")
    with open_bench(card.bench) as device:
        device.configure(delay=DELAY)
        card.server.inject("ReadAnalogF64", lambda: card.driver.elapse(3.0), after=5)
        states = acquire(device, VOLTS, ONE_NODE).states
    np.testing.assert_allclose(states[:, 0], VOLTS, atol=1.5e-3)


@pytest.mark.parametrize(
    ("call", "trouble", "message"),
    [
        ("ReadAnalogF64", failing(-200361), "overran"),
        ("WriteAnalogF64", failing(-200621), "ran out of samples"),
        ("WriteAnalogF64", failing(-200561), "-200561.*Invalid ao data.*self-test"),
        ("ReadAnalogF64", lambda: 200011, "SETTLING_TIME.*cannot be trusted"),
        ("WriteAnalogF64", lambda: 200015, "GLITCH.*cannot be trusted"),
    ],
)
def test_a_driver_error_or_warning_ends_the_stream(virtual_card, call, trouble, message):
    card = virtual_card("wire")
    assert spoiled_run(card, lambda: card.server.inject(call, trouble), message)


def test_a_clock_that_stops_arriving_times_out(virtual_card):
    card = virtual_card("wire", "USB-6211")

    def pull_the_wire():
        for task in card.driver.tasks.values():
            task.exported_to = ""

    assert spoiled_run(card, pull_the_wire, "timed out.*clock_in")


def test_a_late_reply_ends_the_stream_and_answers_no_later_call(virtual_card):
    card, release = virtual_card("wire", timeout_s=2), threading.Event()
    try:
        assert spoiled_run(
            card, lambda: card.server.inject("WriteAnalogF64", release.wait), "late.*timeout_s"
        )
    finally:
        release.set()
    with open_bench(card.bench) as device:
        states = acquire(device, VOLTS[:50], ONE_NODE).states
    np.testing.assert_allclose(states[:, 0], VOLTS[:50], atol=1.5e-3)


def test_a_dropped_connection_says_that_it_could_not_park_and_reopening_does(virtual_card):
    card = virtual_card("wire")
    assert not spoiled_run(card, card.server.stop, "cannot be reached.*NOT be parked")
    assert card.hardware.output_v >= 1
    card.server.start()
    with open_bench(card.bench):
        assert card.is_parked


def test_a_fault_in_the_host_closed_loop_keeps_the_steps_before_it(virtual_card):
    card = virtual_card("node", lag_samples=1)
    with open_bench(card.bench) as device:
        card.server.inject("ReadAnalogF64", failing(-50405), after=7)
        with pytest.raises(InstrumentFault, match=r"no longer there.*ended at step 7"):
            record(device, VOLTS[:20] / 2, np.ones(10), session="run.db")
        assert card.is_parked
    assert open_session("run.db").states.shape == (7, 10)


def test_inputs_that_fail_midway_park_the_output(virtual_card):
    card = virtual_card("wire")
    with open_bench(card.bench) as device:
        device.configure(delay=DELAY)
        blocks = iter([VOLTS[:, None], np.full((1, 1), np.nan)])
        with pytest.raises(BadInput), device.stream(blocks, ONE_NODE[None]) as stream:
            list(stream)
        assert card.hardware.played.max() > 1
        assert card.is_parked


STREAMER = """
import signal, sys, numpy as np
from mgrc_hw import open_bench
from mgrc_hw.acquisition import record
signal.signal(signal.SIGINT, signal.default_int_handler)
device = open_bench(sys.argv[1])
device.configure(delay=4)
record(device, np.full(10**6, 1.5), [1.0], session="run.db")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_parks_the_output_and_keeps_the_data(virtual_card, name):
    card = virtual_card("wire", clock="real", buffer_s=30)
    command = [sys.executable, "-c", STREAMER, str(card.bench)]
    streaming = threading.Event()
    card.server.inject("ReadAnalogF64", streaming.set, after=5)
    with subprocess.Popen(command, stderr=subprocess.PIPE) as child:
        assert streaming.wait(120)
        assert card.hardware.output_v == pytest.approx(1.5, abs=1e-3)
        child.send_signal(getattr(signal, name))
        assert b"KeyboardInterrupt" in child.communicate()[1]
    assert card.is_parked
    kept = open_session("run.db")
    assert not kept.complete
    assert kept.states.mean() == pytest.approx(1.5, abs=1e-3)


def test_without_the_driver_it_says_how_to_install_it(virtual_card):
    try:
        System.local().driver_version  # noqa: B018
        pytest.skip("NI-DAQmx is installed here")
    except (DaqNotFoundError, DaqNotSupportedError):
        card = virtual_card()
    card.edit("server =", "# server =")
    with pytest.raises(InstrumentFault, match=r"driver is not installed.*installdriver"):
        open_bench(card.bench)


def test_without_the_extra_it_gives_the_install_command(virtual_card, monkeypatch):
    bench = virtual_card().bench
    monkeypatch.setitem(sys.modules, "nidaqmx", None)
    with pytest.raises(BadInput, match=r"pip install .*\[ni\]"):
        open_bench(bench)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "Dev2/ao0"}, "no device Dev2; it has Dev1"),
        ({"input": "Dev1/ai40"}, "no channel Dev1/ai40.*Dev1/ai0 to Dev1/ai15"),
        ({"input": "Dev1/ai9"}, "refused a setting.*TermCfg.*card.terminals"),
        ({"input_range_v": 12}, "reads up to 10 V"),
        ({"card": "USB-6008"}, r"USB-6008\) has no hardware-timed output"),
        ({"card": "USB-6001"}, "cannot share its output's clock"),
        ({"card": "USB-6211", "clock_in": "/Dev1/PFI1"}, "timed out.*clock_in"),
        ({"card": "USB-6211", "clock_in": "", "clock_out": ""}, "cannot route.*card.clock_out"),
    ],
    ids=str,
)
def test_a_card_that_cannot_do_the_job_is_refused_before_any_drive(virtual_card, options, message):
    card = virtual_card(**options)
    with pytest.raises(InstrumentFault, match=message):
        open_bench(card.bench)
    assert card.is_parked
    assert not card.hardware.played.any()


def test_a_unipolar_output_is_refused(virtual_card, monkeypatch):
    monkeypatch.setitem(MODELS, "unipolar", replace(MODELS["USB-6343"], ao_ranges_v=((0, 10),)))
    with pytest.raises(InstrumentFault, match="negative voltages"):
        open_bench(virtual_card(card="unipolar").bench)


def test_a_card_that_another_program_holds_is_left_alone(virtual_card):
    card = virtual_card()
    theirs = card.driver.create("theirs")
    card.driver.add_output(theirs, "Dev1/ao0", -5, 5)
    theirs.committed = True
    with pytest.raises(InstrumentFault, match="Another program") as fault:
        open_bench(card.bench)
    assert "parked" not in str(fault.value)
    assert list(card.driver.tasks) == ["theirs"]


def test_a_server_that_is_not_running_is_named(virtual_card):
    card = virtual_card()
    card.server.stop()
    with pytest.raises(InstrumentFault, match=f"127.0.0.1:{card.server.port} cannot be reached"):
        open_bench(card.bench)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"output": "ao0"}, "such as Dev1/ao0"),
        ({"input": "Dev1/ai0:3"}, "Name one input"),
        ({"average": 2}, "more than oversample"),
        ({"server": "labpc"}, "host:port"),
    ],
    ids=str,
)
def test_a_wrong_key_is_explained(virtual_card, keys, message):
    with pytest.raises(BadInput, match=message):
        open_bench(virtual_card(**keys).bench)
