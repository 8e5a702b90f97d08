import shutil
import time

import numpy as np
import pytest

from mgrc_hw import acquire, make_mask, open_session
from mgrc_hw.device import Chunk
from mgrc_hw.storage.session_writer import SessionWriter


@pytest.fixture
def recording(sim):
    return acquire(sim, np.linspace(0, 1, 40), make_mask(6, seed=0), session="run.db")


def test_a_data_file(mgrc, saved):
    path = saved("Time (ms);[bold]a;b\n0;1,5;2\n2;;4\n4;0,5;NaN\n")
    found = mgrc("inspect", path, "--json").json
    assert (found["samples"], found["sample_interval_s"]) == (3, 0.002)
    assert found["channels"] == ["[bold]a", "b"]
    assert (found["first"], found["last"], found["missing"]) == ([1.5, 2], [0.5, None], [1, 1])
    shown = mgrc("inspect", path).stdout
    assert "[bold]a" in shown
    assert "Row 3" in shown


def test_a_refusal_names_the_option_and_the_option_works(mgrc, saved):
    path = saved("12,5\n7,25\n")
    refused = mgrc("inspect", path)
    assert refused.status == 2
    assert "--read decimal=comma" in refused.stderr
    assert mgrc("inspect", path, "--read", "decimal=comma", "--json").json["last"] == [7.25]
    assert mgrc("inspect", "gone.csv").status == 2


def test_a_finished_session(mgrc, recording):
    found = mgrc("inspect", "run.db", "--json").json
    assert (found["samples"], len(found["channels"]), found["status"]) == (40, 6, "complete")
    assert [found["first"], found["last"]] == recording.states[[0, -1]].tolist()
    assert found["max"] == recording.states.max(axis=0).tolist()
    assert found["settings"] == dict(recording.settings)
    assert "Complete: 40 of 40 steps of 6 nodes" in mgrc("inspect", "run.db").stdout


def test_a_session_while_it_is_written_and_as_a_kill_leaves_it(mgrc, recording, tmp_path):
    path = tmp_path / "live.db"
    with SessionWriter(path, recording.header, recording.inputs, recording.mask) as writer:
        assert mgrc("inspect", path, "--json").json["first"] == [None] * 6
        writer.append(Chunk(0, recording.states[:15]))
        while not open_session(path).steps:
            time.sleep(0.01)
        found = mgrc("inspect", path, "--json").json
        for suffix in ("", "-wal"):
            shutil.copy(f"{path}{suffix}", f"killed.db{suffix}")
        writer.append(Chunk(15, recording.states[15:]))
    assert (found["status"], found["samples"], found["planned_samples"]) == ("recording", 15, 40)
    assert found["last"] == recording.states[14].tolist()
    assert "Interrupted: 15 of 40" in mgrc("inspect", "killed.db").stdout
    assert open_session(path).complete


def test_a_runs_folder_can_be_inspected(mgrc, sim):
    acquire(sim, np.zeros(9), make_mask(5), session="run/session.db")
    assert mgrc("inspect", "run", "--json").json["samples"] == 9
