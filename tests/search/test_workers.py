"""Sweeps in other processes, which really get killed."""

import logging
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import loky
import psutil
import pytest
from distributed import LocalCluster
from threadpoolctl import threadpool_info

from mgrc_hw.errors import MgrcError
from mgrc_hw.search.workers import on_cores
from mgrc_hw.storage.journal import Journal
from tests.search.small import HERE, SMALL

pytestmark = pytest.mark.slow
SWEEP = ("sweep", *SMALL, "--bench", "sim-12bit", "--over", "eta=0.3:1:6", "--over", "gamma")


def wait_for_points(folder, count, running):
    while running():
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"file:{folder}/journal.db?mode=ro", uri=True)) as database,
        ):
            if database.execute("SELECT count(*) FROM points").fetchone()[0] >= count:
                return
        time.sleep(0.005)


def errors(sweep):
    return [point["validation_nrmse"] or 0 for point in sweep["points"]]


def test_a_killed_sweep_takes_its_workers_along_and_resumes_to_the_same_map(mgrc):
    command = [sys.executable, "-m", "mgrc_hw", *map(str, SWEEP), "--out", "map"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        wait_for_points("map", 10, lambda: process.poll() is None)
        process.kill()
        process.wait()
        process.stderr.read()  # It ends only once no worker holds the pipe.
    resumed = mgrc(*SWEEP, *HERE, "--out", "map", "--json").json
    assert resumed["resumed_points"] >= 10
    assert errors(resumed) == pytest.approx(errors(mgrc(*SWEEP, *HERE, "--json").json))


def process_and_threads(point):
    return os.getpid(), max(library["num_threads"] for library in threadpool_info())


def ready_worker(pool):
    """A pool gives its worker no point until that has started."""
    while True:
        for _, (process, _) in pool(process_and_threads, range(2)):
            if process != os.getpid():
                return psutil.Process(process)
        time.sleep(0.1)


several_cores = pytest.mark.skipif(loky.cpu_count() < 2, reason="needs two cores")


@several_cores
def test_each_point_is_measured_once_here_or_by_a_worker_that_then_ends():
    with on_cores(2) as pool:
        worker = ready_worker(pool)
        points, answers = zip(*pool(process_and_threads, range(20)), strict=True)
    assert sorted(points) == list(range(20))
    assert set(answers) == {(os.getpid(), 1), (worker.pid, 1)}
    assert not worker.is_running()


@several_cores
def test_a_worker_that_is_killed_is_named():
    with on_cores(2) as pool:
        ready_worker(pool).kill()
        with pytest.raises(MgrcError, match="A worker was killed"):
            list(pool(process_and_threads, range(20)))


@several_cores
@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
def test_ctrl_c_leaves_a_starting_worker_alive_and_silent():
    script = """
import multiprocessing, os, signal, time
from mgrc_hw.search.workers import on_cores
signal.signal(signal.SIGINT, lambda *_: None)
with on_cores(2):
    for _ in range(50):
        os.killpg(0, signal.SIGINT)
        time.sleep(0.01)
    assert multiprocessing.active_children()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], start_new_session=True, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.fixture
def cluster():
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, silence_logs=logging.CRITICAL
    ) as local:
        yield local


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_map(mgrc, monkeypatch, cluster):
    expected = errors(mgrc(*SWEEP, *HERE, "--json").json)
    address, add = cluster.scheduler_address, Journal.add
    start = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
    start += ["--host", "127.0.0.1", "--no-dashboard", "--nthreads", "1"]
    workers = {p.pid: p for p in (subprocess.Popen(start, stderr=subprocess.DEVNULL) for _ in "ab")}

    def add_and_kill_the_busier_worker(journal, point, result):
        add(journal, point, result)
        if len(journal) == 5:
            busier = max(cluster.scheduler.workers.values(), key=lambda w: len(w.has_what))
            workers[busier.pid].kill()

    monkeypatch.setattr(Journal, "add", add_and_kill_the_busier_worker)
    try:
        cluster.wait_for_workers(2, timeout=200)
        sweep = mgrc(*SWEEP, "--scheduler", address, "--json").json
        assert len(cluster.scheduler.workers) == 1
    finally:
        for worker in workers.values():
            worker.kill()
            worker.wait()
    assert errors(sweep) == pytest.approx(expected)


def test_a_cluster_without_workers_and_one_that_is_gone_are_named(mgrc, monkeypatch, cluster):
    address = cluster.scheduler_address
    monkeypatch.setattr("mgrc_hw.search.workers.WORKER_TIMEOUT_S", 0.1)
    assert "has no workers" in mgrc(*SWEEP, "--scheduler", address).stderr
    cluster.close()
    monkeypatch.setattr("mgrc_hw.search.workers.CONNECT_TIMEOUT_S", 0.2)
    outcome = mgrc(*SWEEP, "--scheduler", address)
    assert outcome.status == 2
    assert "No Dask scheduler" in outcome.stderr
    assert not Path("runs").exists()
