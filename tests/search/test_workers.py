"""Sweeps in other processes, which really get killed."""

import logging
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import loky
import psutil
import pytest
from threadpoolctl import threadpool_info

from mgrc_hw.errors import MgrcError
from mgrc_hw.experiments.search.workers import on_cores
from mgrc_hw.storage.journal import Journal
from tests.search.small import HERE, SMALL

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


@pytest.mark.skipif(sys.platform == "win32", reason="kills a process group")
def test_a_sweep_on_every_core_that_is_killed_resumes_to_the_same_map(mgrc):
    command = [sys.executable, "-m", "mgrc_hw", *map(str, SWEEP), "--out", "map"]
    with subprocess.Popen(command, start_new_session=True) as process:
        wait_for_points("map", 10, lambda: process.poll() is None)
        os.killpg(process.pid, signal.SIGKILL)
    resumed = mgrc(*SWEEP, *HERE, "--out", "map", "--json").json
    assert resumed["resumed_points"] >= 10
    assert errors(resumed) == pytest.approx(errors(mgrc(*SWEEP, *HERE, "--json").json))


def until_a_worker_has_answered(folder, parent, point):
    if os.getpid() != parent:
        Path(folder, "answered").touch()
        if point == "fatal":
            os.kill(os.getpid(), signal.SIGTERM)
    elif point == "fatal" or not Path(folder, "answered").exists():
        time.sleep(0.1)
    return os.getpid(), max(library["num_threads"] for library in threadpool_info())


several_cores = pytest.mark.skipif(loky.cpu_count() < 2, reason="needs two cores")


@several_cores
def test_each_point_is_measured_once_here_or_by_a_worker_that_then_ends(tmp_path):
    with on_cores(2) as pool:
        measure = partial(until_a_worker_has_answered, tmp_path, os.getpid())
        points, answers = zip(*pool(measure, range(600)), strict=True)
    assert sorted(points) == list(range(600))
    processes, threads = map(set, zip(*answers, strict=True))
    (worker,) = processes - {os.getpid()}
    assert os.getpid() in processes
    assert threads == {1}
    assert not psutil.pid_exists(worker)


@several_cores
def test_a_worker_that_is_killed_is_named(tmp_path):
    measure = partial(until_a_worker_has_answered, tmp_path, os.getpid())
    with on_cores(2) as pool, pytest.raises(MgrcError, match="A worker was killed"):
        list(pool(measure, ["fatal"] * 600))


@pytest.fixture
def cluster():
    with pytest.importorskip("distributed").LocalCluster(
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
    monkeypatch.setattr("mgrc_hw.experiments.search.workers.WORKER_TIMEOUT_S", 0.1)
    assert "has no workers" in mgrc(*SWEEP, "--scheduler", address).stderr
    cluster.close()
    monkeypatch.setattr("mgrc_hw.experiments.search.workers.CONNECT_TIMEOUT_S", 0.2)
    outcome = mgrc(*SWEEP, "--scheduler", address)
    assert outcome.status == 2
    assert "No Dask scheduler" in outcome.stderr
    assert not Path("runs").exists()
