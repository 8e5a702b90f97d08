import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from mgrc_hw import acquire, make_mask, open_bench, open_session
from mgrc_hw.errors import BadInput, StorageError

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
# Long slots make a long run that writes little, and whose baselines are soon fitted.
LONG_RUN = [sys.executable, "-m", "mgrc_hw", "run", "narma10", "--out", "out", "--train", "30000"]
LONG_RUN += ["--set", "theta=100", "--set", "nodes=100"]


def start_long_run():
    process = subprocess.Popen(LONG_RUN, stderr=subprocess.PIPE, text=True)
    while process.poll() is None:
        with suppress(BadInput):
            if (seen := open_session("out/session.db")).steps > 1000:
                return process, seen
        time.sleep(0.02)
    pytest.fail(process.communicate()[1])


def assert_states_are_right(recording):
    with open_bench("sim") as sim:
        sim.configure(**recording.settings)
        assert np.array_equal(
            recording.states, acquire(sim, recording.inputs, recording.mask).states
        )


def test_a_session_holds_the_whole_recording_in_one_file(sim):
    inputs, mask = np.arange(3000) % 2, make_mask(100)
    sim.configure(eta=0.8, delay=101)
    session = Path("a b#%" if sys.platform == "win32" else "a b?#%", "run.db")
    acquire(sim, inputs, mask, session=session, notes={"who": "x'); DROP TABLE run;--"})
    assert list(session.parent.iterdir()) == [session]
    recording = open_session(session)
    assert recording.complete
    assert np.array_equal(recording.inputs, inputs)
    assert recording.header.notes == {"who": "x'); DROP TABLE run;--"}
    assert recording.header.info == sim.info
    assert recording.header.provenance["bench"]["name"] == "sim"
    assert_states_are_right(recording)


def test_a_session_is_never_overwritten(sim):
    Path("run.db").write_text("precious")
    with pytest.raises(BadInput, match="never overwritten"):
        acquire(sim, [0], [1], session="run.db")
    assert Path("run.db").read_text() == "precious"


@pytest.mark.slow
def test_after_kill_9_every_committed_chunk_is_there():
    process, seen = start_long_run()
    process.kill()
    process.communicate()
    assert seen.status == "recording"
    recording = open_session("out/session.db")
    assert (recording.status, recording.complete) == ("interrupted", False)
    assert recording.steps >= seen.steps
    assert_states_are_right(open_session(shutil.copy("out/session.db", "alone.db")))


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_ctrl_c_keeps_the_data_and_says_where(number):
    process, _ = start_long_run()
    process.send_signal(number)
    stderr = process.communicate()[1]
    recording = open_session("out/session.db")
    assert (process.returncode, recording.status) == (130, "interrupted")
    assert f"Steps 0-{recording.steps - 1:,} are in out/session.db" in stderr
    assert "Traceback" not in stderr
    assert_states_are_right(recording)


@posix
def test_a_disk_that_fills_is_a_clear_error_and_keeps_what_was_written(sim):
    import resource

    acquire(sim, [0], [1])
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, before[1]))
    try:
        with pytest.raises(StorageError, match=r"disk may be full.*Steps 0-"):
            acquire(sim, np.sin(np.arange(50_000)), make_mask(100), session="run.db")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    recording = open_session("run.db")
    assert not recording.complete
    assert_states_are_right(recording)


def test_a_session_that_cannot_fit_is_refused_before_the_run(sim):
    with pytest.raises(StorageError, match="too full"):
        acquire(sim, np.zeros(10**7), np.ones(10**5), session="run.db")
    assert not Path("run.db").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("PRAGMA user_version = 99", "version 99"),
        ("PRAGMA application_id = 0", "not an mgrc_hw session"),
        ("DELETE FROM chunks WHERE start = 0", "from step 0 are missing"),
    ],
)
def test_foreign_newer_and_damaged_sessions_are_named(sim, change, cause):
    acquire(sim, np.zeros(2000), make_mask(100), session="run.db")
    with closing(sqlite3.connect("run.db")) as database:
        database.executescript(change)
    with pytest.raises(BadInput, match=cause):
        _ = open_session("run.db").states
