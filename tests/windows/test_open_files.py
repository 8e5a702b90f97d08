"""Windows renames no file that a program has open."""

import sys
import threading
from pathlib import Path

import pytest

from mgrc_hw import acquire, open_session
from mgrc_hw.errors import StorageError
from mgrc_hw.storage import outputs
from mgrc_hw.storage.session import committed_chunks

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="run by make test-windows")


def test_a_session_is_renamed_once_its_reader_lets_go(sim):
    acquire(sim, [0.1] * 10, [1.0], session="run.db")
    reading, refused = threading.Event(), threading.Event()

    def read():
        for _ in committed_chunks(Path("run.db")):
            reading.set()
            refused.wait()
            threading.Event().wait(0.5)

    threading.Thread(target=read, daemon=True).start()
    reading.wait()
    with pytest.raises(PermissionError):
        Path("run.db").rename("old.db")
    refused.set()
    outputs.rename(Path("run.db"), Path("old.db"))
    assert open_session("old.db").steps == 10


def test_a_file_that_stays_open_is_named_and_kept(monkeypatch):
    monkeypatch.setattr(outputs, "IN_USE_S", 0.1)
    with Path("report.html").open("w"), pytest.raises(StorageError, match=r"report.html .* open"):
        outputs.rename(Path("report.html"), Path("old.html"))
    assert Path("report.html").exists()
