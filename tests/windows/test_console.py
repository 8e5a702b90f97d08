"""Programs in Windows' pipes and consoles: what they show, and how a console's events end them."""

import ctypes
import json
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import mgrc_hw as mg
from mgrc_hw.errors import BadInput
from sim.daq.bench import bench_text, running
from sim.plants import make_plant

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="run by make test-windows")

ALL_ACCESS = 0x1FFFFF
EVENTS = {"Ctrl-C": 0, "Ctrl-Break": 1, "close": 2}
ON_SCREEN = """
import ctypes, json, msvcrt, os, subprocess, sys
kernel, screen = ctypes.windll.kernel32, os.open("CONOUT$", os.O_RDWR)
assert kernel.SetConsoleOutputCP(437)
status = subprocess.run(sys.argv[1:], stdout=screen, stderr=screen).returncode
text, handle = ctypes.create_unicode_buffer(1 << 16), msvcrt.get_osfhandle(screen)
kernel.ReadConsoleOutputCharacterW(handle, text, 1 << 15, 0, ctypes.byref(ctypes.c_ulong()))
print(json.dumps([status, " ".join(text.value.split())]))
"""
DRIVE = """
import sys, threading, mgrc_hw
def drive():
    with mgrc_hw.open_bench("rig.toml") as device:
        device.configure(delay=4)
        mgrc_hw.acquire(device, [1.5] * 10**6, [1.0], session="run.db")
if sys.argv[1] == "main":
    drive()
else:
    (worker := threading.Thread(target=drive)).start()
    worker.join()
"""


def start(*command):
    """In a console of its own, as a user's program is."""
    return subprocess.Popen(
        [shutil.which(command[0]), *map(str, command[1:])],
        creationflags=subprocess.CREATE_NO_WINDOW,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )


@contextmanager
def started(*command):
    with start(*command) as process:
        try:
            yield process
        finally:
            process.kill()


def send(event, process):
    """As Windows does it: on a new thread in the process, which calls every handler in turn."""
    kernel, pointer = ctypes.WinDLL("kernel32"), ctypes.c_void_p
    handle = kernel.OpenProcess(ALL_ACCESS, False, process.pid)
    routine = ctypes.cast(ctypes.WinDLL("kernelbase").CtrlRoutine, pointer)
    thread = kernel.CreateRemoteThread(handle, None, 0, routine, pointer(EVENTS[event]), 0, None)
    assert kernel.WaitForSingleObject(thread, 60_000) == 0
    if event == "close":  # Whatever the handlers answer.
        process.kill()
    process.communicate(timeout=60)


def steps_so_far():
    with suppress(BadInput):
        return mg.open_session("run.db").steps
    return 0


@pytest.fixture
def greek(write_table, rng):
    u = rng.uniform(-1, 1, 600)
    return write_table("données η.csv", **{"ηé": u, "实验": u**2})


@pytest.mark.parametrize("code_page", ["cp1252", "cp437"])
def test_a_pipe_takes_letters_that_its_code_page_lacks(greek, monkeypatch, code_page):
    monkeypatch.setenv("PYTHONIOENCODING", code_page)
    assert r"\u03b7é" in start("mgrc", "inspect", greek).communicate()[0].decode(code_page)


def test_json_keeps_its_letters_in_a_pipe(greek):
    shown = start("mgrc", "inspect", greek, "--json").communicate()[0]
    assert json.loads(shown)["channels"] == ["ηé", "实验"]


def test_a_console_shows_a_run_whatever_its_code_page(greek):
    line = ["run", "regress", "--data", greek, "--set", "nodes=20", "--out", "η", "--no-report"]
    shown, complaints = start("python", "-c", ON_SCREEN, shutil.which("mgrc"), *line).communicate()
    assert not complaints
    status, screen = json.loads(shown)
    assert status == 0, screen
    assert f"{mg.load_run('η').metrics.nrmse:.4g}" in screen
    assert "The input is ηé" in screen
    # At exit Numba's colorama resets the colours, in a mode that Wine accepts but lacks.
    assert "\x1b" not in screen.removesuffix("\x1b[0m")


@pytest.mark.parametrize(
    ("event", "thread"), [*((event, "main") for event in EVENTS), ("Ctrl-Break", "worker")]
)
def test_a_console_event_parks_the_output_and_keeps_the_data(event, thread):
    wire = make_plant("wire")
    with running(wire, clock="real") as server:
        Path("rig.toml").write_text(bench_text(server, wire, buffer_s=30, timeout_s=60))
        with started("python", "-c", DRIVE, thread) as process:
            while not (seen := steps_so_far()):
                assert process.poll() is None, process.communicate()
                time.sleep(0.1)
            assert server.driver.hardware.output_v > 1
            send(event, process)
        assert (server.driver.hardware.output_v, len(server.driver.tasks)) == (0, 0)
    recording = mg.open_session("run.db")
    assert (recording.status, recording.steps >= seen) == ("interrupted", True)


def test_ctrl_c_ends_a_virtual_bench_that_waits():
    with started("python", "-m", "sim", "visa") as process:
        bench = Path(process.stdout.readline().strip().decode("mbcs"))
        assert bench.exists()
        time.sleep(0.5)
        send("Ctrl-C", process)
        assert process.returncode == 0
    assert not bench.exists()


def test_a_virtual_bench_is_checked_without_mgrc_on_the_path(monkeypatch):
    line = [sys.executable, "-m", "sim", "daq", "--", "mgrc", "check", "--json"]
    monkeypatch.setenv("PATH", str(Path(sys.prefix, "Library/bin")))
    shown, complaints = start(*line).communicate()
    assert shown, complaints
    assert json.loads(shown)["ok"]
