"""Whatever stops a writer, its file is whole or absent, and nothing is overwritten."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mgrc_hw import acquire, make_mask
from mgrc_hw.errors import BadInput
from mgrc_hw.storage.outputs import new_file

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and a file size limit")

# Each writer runs in a child whose files cannot pass a size. There the write fails, as on a full
# disk, or the child gets SIGKILL in the middle of it.
WRITERS = """
import os, resource, signal, sys
from pathlib import Path
import h5netcdf, numpy as np
from mgrc_hw import open_session, save_model
from mgrc_hw.errors import StorageError
from mgrc_hw.storage import outputs
from mgrc_hw.storage.export import export_session
from mgrc_hw.storage.settings_file import write_settings

recording, numbers = open_session("s.db"), np.arange(20_000.0)
recording.states
writers = dict.fromkeys(["e.csv", "e.npz", "e.mat", "e.nc"], lambda p: export_session(recording, p))
writers["t.csv"] = lambda p: outputs.write_csv(p, ["x"], numbers[:, None].tolist())
writers["r.json"] = lambda p: outputs.write_json(p, numbers)
writers["m.npz"] = lambda p: save_model(p, numbers)
writers["s.toml"] = lambda p: write_settings(p, {f"k{n}": n for n in range(20_000)}, "", {})
for name, write in writers.items():
    write(whole := Path("whole", name))
    size = whole.stat().st_size
    for limit in (40_000, size // 2, size - 1):
        if not os.fork():
            if sys.argv[1] == "kill":
                signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            try:
                write(Path("out", name))
            except StorageError:
                sys.exit(2)
            sys.exit(0)
        print(name, os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@posix
@pytest.mark.parametrize(("end", "status"), [("kill", "-9"), ("full", "2")])
@pytest.mark.slow
def test_a_writer_that_is_stopped_leaves_nothing_under_the_name(sim, rng, end, status):
    acquire(sim, rng.uniform(-1, 1, 1500), make_mask(20), session="s.db")
    child = subprocess.run([sys.executable, "-c", WRITERS, end], capture_output=True, text=True)
    assert child.stdout.split()[1::2] == [status] * 24, child.stdout + child.stderr
    assert not child.stderr
    left = {path.suffix for path in Path("out").iterdir()}
    assert left == ({".part"} if end == "kill" else set())


@pytest.mark.parametrize("hard_links", [True, False])
def test_of_two_writers_the_first_to_finish_keeps_the_name(monkeypatch, hard_links):
    def refuse(*_):
        raise OSError(errno.EPERM, "as FAT answers")

    def race(path):
        with new_file(path) as slow:
            slow.write_text("slow")
            with new_file(path) as quick:
                quick.write_text("quick")

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(BadInput, match="never overwritten"):
        race(Path("out/a.txt"))
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"a.txt": "quick"}
