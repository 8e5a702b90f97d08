"""Real processes on a pseudo-terminal drive the virtual card, whose output is then read."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from mgrc_hw import open_session

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")

# As a shell does it. A process group whose parent is outside the session cannot be suspended.
SHELL = """
import fcntl, os, signal, subprocess, sys, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
def foreground():
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.tcsetpgrp(0, os.getpid())
    for number in (signal.SIGTTOU, signal.SIGQUIT, signal.SIGTSTP, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
job = subprocess.Popen([sys.executable, *sys.argv[1:]], process_group=0, preexec_fn=foreground)
signal.signal(signal.SIGHUP, lambda *_: [os.killpg(job.pid, signal.SIGHUP) for _ in range(2)])
status = job.wait()
os._exit(status if status >= 0 else 128 - status)
"""
MGRC = "-c", "from mgrc_hw.cli import main; main()"
SHAKE = *MGRC, "shake", "--watch", "--frequency", "20", "--amplitude", "0.4", "--out", "out"
WORKER = """
import signal, sys, threading, time
def opened():
    from mgrc_hw import open_bench
    device = open_bench(sys.argv[1])
    device.configure(delay=4)
    return device
def drive(device=None):
    from mgrc_hw.acquisition import record
    record(device or opened(), [1.5] * 10**6, [1.0], session="run.db")
def stall():
    with opened().stream([[1.5] * 10**6], [1.0]) as chunks:
        for chunk in chunks:
            time.sleep(100 * (chunk.start > 1000))
def start(target, *arguments, daemon=False):
    thread = threading.Thread(target=target, args=arguments, daemon=daemon)
    thread.start()
    return thread
"""


def eventually(met, within_s=60):
    deadline = time.monotonic() + within_s
    while not met():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Job:
    def __init__(self, card, arguments):
        self.terminal, side = os.openpty()
        self.screen, self.closed = b"", False
        os.set_blocking(self.terminal, False)
        streaming = threading.Event()
        card.server.inject("ReadAnalogF64", streaming.set, after=5)
        self.shell = subprocess.Popen(
            [sys.executable, "-c", SHELL, *map(str, arguments)],
            **dict.fromkeys(("stdin", "stdout", "stderr"), side),
            start_new_session=True,
            env=os.environ | {"TERM": "xterm"},
        )
        os.close(side)
        self.until(lambda: streaming.is_set() or self.shell.poll() is not None, 120)
        assert streaming.is_set(), self.screen
        (self.process,) = psutil.Process(self.shell.pid).children()

    def until(self, met, within_s=60):
        def read_and_look():
            with suppress(OSError):
                self.screen += b"" if self.closed else os.read(self.terminal, 1 << 16)
            return met()

        eventually(read_and_look, within_s)

    def press(self, key):
        os.write(self.terminal, bytes([ord(key) & 0x1F]))

    def hang_up(self):
        if not self.closed:
            self.closed = True
            os.close(self.terminal)

    def status(self):
        self.until(lambda: self.shell.poll() is not None)
        return self.shell.returncode

    def end(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.hang_up()
        self.shell.wait()


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started(card, *arguments):
            job = Job(card, arguments)
            stack.callback(job.end)
            return job

        yield started


@pytest.fixture
def shaker(virtual_card):
    return virtual_card("shaker", clock="real", buffer_s=30)


@pytest.fixture
def wire(virtual_card):
    return virtual_card("wire", clock="real", buffer_s=30)


@pytest.mark.parametrize("how", ["Ctrl-\\", "hang up"])
def test_quitting_a_tone_parks_the_shaker(shaker, start, how):
    job = start(shaker, *SHAKE, "--bench", shaker.bench, "--duration", 600)
    job.hang_up() if how == "hang up" else job.press("\\")
    assert job.status() != 0
    assert shaker.is_parked
    assert open_session("out").status == "interrupted"


def test_ctrl_z_parks_the_shaker_before_it_suspends(shaker, start):
    job = start(shaker, *SHAKE, "--bench", shaker.bench, "--duration", 600)
    job.press("Z")
    job.until(lambda: job.process.status() == psutil.STATUS_STOPPED)
    assert shaker.is_parked
    job.process.resume()
    assert job.status() == 130
    assert open_session("out").steps > 0


def test_after_ctrl_s_a_watched_tone_plays_to_its_end(virtual_card, start):
    card, pressed = virtual_card("shaker"), threading.Event()
    card.server.inject("WriteAnalogF64", lambda: pressed.wait() and None, after=30)
    job = start(card, *SHAKE, "--bench", card.bench, "--duration", 10, "--settle", 100)
    job.press("S")
    pressed.set()
    job.until(lambda: card.is_parked and open_session("out").complete)
    assert job.shell.poll() is None
    job.press("Q")
    assert job.status() == 0


def test_a_full_pipe_holds_up_no_listener_log_or_warning(virtual_card):
    card = virtual_card("wire")
    program = """
import contextlib, logging, warnings
from mgrc_hw.progress import listening, progress
logging.basicConfig()
def listener(*_):
    return contextlib.nullcontext(lambda amount: print("x" * 10**5, file=sys.stderr))
with opened() as device, listening(listener), progress("", 10**4) as advance:
    with device.stream([[1.5] * 10**4], [1.0]) as chunks:
        for chunk in chunks:
            advance(len(chunk.states))
            logging.warning("y" * 10**5)
            warnings.warn(str(chunk.start) + "z" * 10**5)
open("done", "w").close()
"""
    command = [sys.executable, "-c", WORKER + program, card.bench]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as child:
        try:
            eventually(Path("done").exists)
            assert card.is_parked
        finally:
            shown = child.communicate()[1]
    assert shown.count(b"y" * 10**5) == shown.count(b"z" * 10**5) == 20
    assert b"x" * 10**5 in shown


@pytest.mark.parametrize(
    "program",
    ["start(drive, opened()).join()", "start(drive).join()", "start(drive)", "start(stall).join()"],
    ids=["opened in main", "imported and opened there", "main has ended", "between chunks"],
)
def test_sigterm_parks_what_a_worker_thread_drives_and_still_ends_the_program(wire, start, program):
    job = start(wire, "-c", WORKER + program, wire.bench)
    assert wire.hardware.output_v > 1
    job.process.terminate()
    assert job.status() == 128 + signal.SIGTERM
    assert wire.is_parked
    assert "stall" in program or open_session("run.db").steps > 0


def test_ctrl_z_parks_what_a_worker_thread_drives(wire, start):
    job = start(wire, "-c", WORKER + "start(drive).join()", wire.bench)
    job.press("Z")
    job.until(lambda: job.process.status() == psutil.STATUS_STOPPED)
    assert wire.is_parked
    job.process.resume()
    assert job.status() == 0


def test_a_program_s_own_handler_stays_and_its_exit_parks_a_daemon_thread_s_output(wire, start):
    program = "signal.signal(15, lambda *_: sys.exit(7)); start(drive, daemon=True).join()"
    job = start(wire, "-c", WORKER + program, wire.bench)
    job.process.terminate()
    assert job.status() == 7
    assert wire.is_parked
    assert b"already executing" not in job.screen


def test_the_event_of_a_closed_windows_console_parks_before_it_returns(wire, start):
    program = """
import os
def close_console():
    from mgrc_hw.drivers import parking
    input()
    os._exit(9 + parking.on_console_event(parking.CTRL_CLOSE))
start(close_console)
try:
    drive()
finally:
    time.sleep(60)
"""
    job = start(wire, "-c", WORKER + program, wire.bench)
    job.press("J")
    assert job.status() == 9
    assert wire.is_parked


def run(card, program, **environment):
    """Without a desktop's message bus, as on a headless computer."""
    kept = {key: value for key, value in os.environ.items() if "DBUS" not in key}
    command = [sys.executable, "-c", WORKER + program, card.bench]
    return subprocess.run(command, capture_output=True, text=True, env=kept | environment)


@pytest.mark.parametrize(
    ("meanwhile", "status"),
    [("pass", -signal.SIGTERM), ("signal.signal(15, lambda *_: sys.exit(7))", 7)],
    ids=["the default", "one that it set during the stream"],
)
def test_after_a_worker_s_stream_the_program_has_its_own_handler(virtual_card, meanwhile, status):
    program = f"""
turn = threading.Barrier(2)
def stream():
    with opened() as device, device.stream([[1.0]], [1.0]):
        turn.wait(), turn.wait()
worker = start(stream)
turn.wait(); {meanwhile}; turn.wait()
worker.join()
signal.raise_signal(15)
"""
    outcome = run(virtual_card("wire"), program)
    assert (outcome.returncode, outcome.stderr) == (status, "")


AWAKE = """
import wakepy
from mgrc_hw import acquire, open_bench
from mgrc_hw.drivers import parking
parking.AWAKE_S = 0.3
def until(count):
    while wakepy.modecount() != count:
        time.sleep(0.01)
signal.alarm(100)
acquire(open_bench("sim"), [1.0], [1.0])
assert "mgrc awake" not in [thread.name for thread in threading.enumerate()]
with opened().stream([[1.0]], [1.0]):
    until(1)
    time.sleep(0.6)
    print([mode.active for mode in wakepy.global_modes()])
until(0)
"""


@pytest.mark.parametrize(("switch", "active"), [("FAKE_SUCCESS", True), ("FORCE_FAILURE", False)])
def test_a_real_rig_keeps_the_computer_awake_or_fails_to_in_silence(virtual_card, switch, active):
    outcome = run(virtual_card("wire"), AWAKE, **{f"WAKEPY_{switch}": "1"})
    assert (outcome.returncode, outcome.stdout, outcome.stderr) == (0, f"[{active}]\n", "")


def test_a_desktop_that_never_answers_does_not_hold_up_a_run(virtual_card):
    program = """
import wakepy
from mgrc_hw import acquire
asked = threading.Event()
wakepy.keep.running = lambda **_: asked.set() or time.sleep(1000)
assert acquire(opened(), [1.0], [1.0]).complete and asked.wait(60)
"""
    assert run(virtual_card("wire"), program).returncode == 0
