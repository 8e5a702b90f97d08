"""Each fault strikes a run's second shot, so that there are data to keep."""

import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mgrc_hw import acquire, acquisition, open_bench, open_session
from mgrc_hw.drivers.backends.visa import link
from mgrc_hw.errors import BadInput, InstrumentFault
from sim.visa.server import HOST, Fault

FILE = Path("bench.toml")
VOLTS = np.random.default_rng(0).uniform(-4, 4, 1500)
TWO_SHOTS = "timeout_s = 1.0\nshots.longest_s = 0.02"
FIRST_SHOT = 969


def assert_right(states):
    np.testing.assert_allclose(states[:, 0], VOLTS[: len(states)], atol=0.125)


def record(device, after_first_shot=lambda: None):
    def meddled_with(chunks):
        yield next(chunks)
        after_first_shot()
        yield from chunks

    @contextmanager
    def stream(inputs, mask):
        with device.stream(inputs, mask) as chunks:
            yield meddled_with(chunks)

    device.configure(delay=100)
    watched = SimpleNamespace(info=device.info, configure=device.configure, stream=stream)
    return acquire(watched, VOLTS, [1.0], session="run.db")


def assert_first_shot_kept():
    kept = open_session("run.db")
    assert not kept.complete
    assert len(kept.states) == FIRST_SHOT
    assert_right(kept.states)


@pytest.mark.parametrize(
    ("make", "victim", "pattern", "kind"),
    [
        ("keysight", "scope", "OPER:COND", "silent"),
        ("rigol", "scope", "WAV:PRE", "late"),
        ("keysight", "scope", "WAV:PRE", "unterminated"),
        ("rigol", "scope", "WAV:DATA", "dropped"),
        ("keysight", "generator", r"\*OPC", "late"),
        ("keysight", "generator", r"\*TRG", "dropped"),
    ],
)
def test_a_broken_exchange_parks_keeps_the_data_and_recovers(virtual, make, victim, pattern, kind):
    bench = virtual(scope=make)
    port, fault = getattr(bench, victim), Fault(pattern, kind)
    with open_bench(bench.write(FILE, top=TWO_SHOTS)) as device:
        sentence = rf"The {victim} at .*cable.*output is parked.*step {FIRST_SHOT}"
        with pytest.raises(InstrumentFault, match=sentence):
            record(device, lambda: setattr(port, "fault", fault))
        assert bench.wiring.generator.parked
        assert_first_shot_kept()
        assert_right(acquire(device, VOLTS, [1.0]).states)


def test_a_block_without_its_terminator_still_gives_the_data(virtual, scope):
    bench = virtual(scope=scope)
    bench.scope.fault = Fault("WAV:DATA", "unterminated", times=2)
    with open_bench(bench.write(FILE)) as device:
        assert_right(record(device).states)
    assert bench.scope.fault.struck.is_set()


def test_parking_is_tried_again_on_a_fresh_connection(virtual):
    bench = virtual()
    with open_bench(bench.write(FILE, top=TWO_SHOTS)) as device:
        bench.generator.fault = Fault(r"OUTP1\?", "dropped")
        assert_right(record(device).states)
        assert bench.wiring.generator.parked


def test_a_generator_that_is_gone_is_not_called_parked(virtual):
    bench = virtual()
    with open_bench(bench.write(FILE, top=TWO_SHOTS)) as device:
        fault = Fault(r"\*TRG", "unplugged")
        with pytest.raises(InstrumentFault, match=r"could not be parked.*by hand"):
            record(device, lambda: setattr(bench.generator, "fault", fault))
    assert not bench.wiring.generator.parked
    assert bench.wiring.generator.idle_v(1) == pytest.approx(0, abs=1e-3)
    assert_first_shot_kept()


def test_an_upload_that_nobody_reads_times_out(virtual, monkeypatch):
    monkeypatch.setattr(link, "SLOWEST_BYTES_PER_S", 1e9)
    bench = virtual()
    bench.generator.fault = Fault("ABOR", "stalled")
    generator = link.Link("generator", bench.generator.address, 0.5, "@py")
    generator.send(":ABOR")
    with pytest.raises(InstrumentFault, match=r"did not complete `:DATA:ARB:DAC BIG`"):
        generator.write_block(":DATA:ARB:DAC BIG", bytes(20_000_000))
    assert generator.ask("*OPC?") == "1"
    generator.close()


def test_a_scope_that_never_triggers(virtual, scope):
    bench = virtual(scope=scope)
    socket_name = {"keysight": "external trigger input", "rigol": "channel 4"}[scope]
    with open_bench(bench.write(FILE, top=TWO_SHOTS)) as device:
        with pytest.raises(InstrumentFault, match=rf"did not trigger.*{socket_name}.*parked"):
            record(device, lambda: setattr(bench.wiring.cables, "trigger", False))
        assert bench.wiring.generator.parked
    assert_first_shot_kept()


@pytest.mark.parametrize(
    ("part", "name", "value", "message"),
    [
        ("cables", "drive_tap", False, "does not show the drive. Tee"),
        ("cables", "drift_ppm", 20_000, "slots cannot be placed"),
        ("cables", "latency_s", 60e-6, "slots cannot be placed|does not show"),
        ("scope", "holes", 3, "3 points of its record unacquired"),
        ("scope", "memory_points", 4000, "too few for a slot"),
    ],
)
def test_a_record_that_cannot_be_trusted_is_refused(virtual, part, name, value, message):
    bench = virtual()
    with open_bench(bench.write(FILE, top=TWO_SHOTS)) as device:
        with pytest.raises(InstrumentFault, match=message):
            record(device, lambda: setattr(getattr(bench.wiring, part), name, value))
        assert bench.wiring.generator.parked
    assert_first_shot_kept()


def test_a_byte_order_changed_behind_the_driver_is_caught(virtual):
    bench = virtual()
    with open_bench(bench.write(FILE, top=TWO_SHOTS)) as device:
        with pytest.raises(InstrumentFault, match="Channel 2 of the scope"):
            record(device, lambda: bench.wiring.generator.execute("FORM:BORD SWAP"))
        assert bench.wiring.generator.parked
    assert np.abs(bench.wiring.last_drive_v).max() <= 4
    assert_first_shot_kept()


def test_clipped_readings_are_counted_and_mostly_clipped_is_a_fault(virtual, scope):
    bench = virtual(scope=scope)
    volts = np.tile([0.0, 4.0, 1.0, 0.5, -4.0], 100)
    with open_bench(bench.write(FILE, scope="range_v = 2")) as device:
        device.configure(delay=100)
        assert acquisition.record(device, volts, [1.0]).clipped == 200
        with pytest.raises(InstrumentFault, match="100% of the readings were clipped"):
            acquire(device, np.full(100, 4.0), [1.0], session="run.db")
    assert open_session("run.db").clipped == 100
    assert bench.wiring.generator.parked


STREAMER = """
import numpy as np
from mgrc_hw import open_bench
from mgrc_hw.acquisition import record
with open_bench("bench.toml") as device:
    device.configure(delay=100)
    record(device, np.random.default_rng(0).uniform(-4, 4, 1500), [1.0], session="run.db")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these to one process")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_during_a_burst_parks_and_keeps_the_data(virtual, name):
    bench = virtual()
    bench.write(FILE, top="timeout_s = 100\nshots.longest_s = 0.02")
    # With this reply withheld, the driver waits in the middle of an exchange with the output on.
    bench.generator.fault = Fault(r"\*OPC", "late", skip=1)
    with subprocess.Popen([sys.executable, "-c", STREAMER], stderr=subprocess.PIPE) as child:
        assert bench.generator.fault.struck.wait(120)
        assert not bench.wiring.generator.parked
        child.send_signal(getattr(signal, name))
        assert b"KeyboardInterrupt" in child.communicate()[1]
    assert bench.wiring.generator.parked
    assert_first_shot_kept()


def test_opening_turns_off_an_output_that_was_left_on(virtual):
    bench = virtual()
    bench.wiring.generator.execute("OUTP:LOAD 50;:VOLT:LIM:STAT ON;:OUTP ON;NONSENSE")
    with open_bench(bench.write(FILE)):
        assert bench.wiring.generator.parked


def test_a_port_that_nobody_listens_on(virtual):
    bench = virtual()
    with socket.socket() as held:
        held.bind((HOST, 0))
        bench.scope.address = f"TCPIP::{HOST}::{held.getsockname()[1]}::SOCKET"
        with pytest.raises(InstrumentFault, match=r"scope at .*\[scope\] address"):
            open_bench(bench.write(FILE))


def test_an_address_that_is_not_one(virtual):
    bench = virtual()
    bench.generator.address = "my generator"
    with pytest.raises(InstrumentFault, match=r"could not be opened.*\[generator\] address"):
        open_bench(bench.write(FILE))


def test_swapped_addresses_touch_nothing(virtual):
    bench = virtual()
    bench.generator.address, bench.scope.address = bench.scope.address, bench.generator.address
    with pytest.raises(InstrumentFault, match=r"DSO-X 3024T.*not a Keysight 33500"):
        open_bench(bench.write(FILE))
    assert bench.wiring.scope.log == ["*IDN?"]


def test_a_refused_command_is_quoted_with_the_instrument_s_error(virtual):
    with pytest.raises(InstrumentFault, match=r"refused `:OUTP2 OFF` with -114"):
        open_bench(virtual().write(FILE, generator="channel = 2"))


def test_a_rigol_needs_a_free_channel_for_the_trigger(virtual):
    with pytest.raises(BadInput, match="trigger_channel"):
        open_bench(virtual(scope="rigol").write(FILE, scope="reading_channel = 4"))


def test_without_pyvisa_it_says_how_to_install_it(virtual, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyvisa", None)
    with pytest.raises(BadInput, match=r'pip install "\.\[visa\]"'):
        open_bench(virtual().write(FILE))


def test_a_bench_in_use_is_refused(virtual):
    path = virtual().write(FILE)
    with open_bench(path), pytest.raises(InstrumentFault, match="in use by another run"):
        open_bench(path)
