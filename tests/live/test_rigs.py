"""Streams on rigs that wait, through their real drivers, and every way in which one ends."""

import gc
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import mgrc_hw as mg
from mgrc_hw.errors import BadInput, BadReadings
from sim.daq.bench import bench_text, running
from sim.plants import make_plant

pytestmark = pytest.mark.emulator


@contextmanager
def card(plant, bench):
    wired = make_plant(plant, eta=0.7 if plant == "analog-loop" else None)
    with running(wired, "PCIe-6363", 1, "virtual", 0) as server:
        bench.write_text(bench_text(server, wired, timeout_s=60))
        yield server.driver


def small_run(bench, out=None):
    u = np.random.default_rng(1).uniform(0, 0.5, 130)
    data = {"inputs": u, "targets": u + np.roll(u, 1), "washout": 10, "train": "10:90"}
    settings = {"nodes": 16}
    return mg.run(
        "regress", **data, test="100:130", bench=bench, settings=settings, out=out, report=False
    )


def is_parked(driver):
    return driver.hardware.output_v == 0 and not driver.tasks


@pytest.fixture(scope="module")
def host_loop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host-loop")
    with card("node", folder / "card.toml") as driver, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MGRC_HOME", str(folder))
        yield small_run(folder / "card.toml", out=folder / "run"), driver


def test_the_host_loop_answers_rests_between_and_parks_however_it_ends(host_loop, rng):
    (run, driver), u = host_loop, rng.uniform(0, 0.5, 30)

    def source():
        for value in u:
            assert driver.hardware.output_v == 0
            yield value

    with run.stream(source()) as answers:
        np.testing.assert_allclose([*answers], run.predict(u), atol=0.1 * run.targets.std())
    session = mg.open_session(answers.folder)
    assert (session.complete, session.steps) == (True, session.header.notes["probe_steps"] + 30)

    answers = run.stream(u)
    next(answers)
    folder = answers.folder
    del answers
    gc.collect()
    assert is_parked(driver)
    assert mg.open_session(folder).status == "interrupted"

    with pytest.raises(BadInput, match="Line 3 has 'x'"):
        [*run.stream(["0.1", "0.2", "x"])]
    assert is_parked(driver)


@pytest.mark.parametrize(("ending", "status"), [("Ctrl-C", 130), ("closed pipe", 141)])
def test_the_command_answers_a_line_at_once_and_parks_when_stopped(host_loop, ending, status):
    command = [sys.executable, "-m", "mgrc_hw", "predict", host_loop[0].folder, "--data", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "--out", "live"], bufsize=0, **pipes) as process:
        for _ in range(3):
            process.stdin.write(b"0.25\r\n")
            assert process.stdout.readline().strip() == b"nan"
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            process.stdin.write(b"0.25\n")
        assert process.wait(60) == status
        assert b"Error" not in process.stderr.read()
    assert is_parked(host_loop[1])
    assert mg.load_result("live").rows >= 3


def test_a_program_that_ends_with_a_stream_open_closes_its_session(train):
    train(out="run", report=False)
    code = "import mgrc_hw as mg; a = mg.stream('run', [0, 0], out='live'); next(a)"
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True, timeout=120)
    assert [file.name for file in sorted(Path("live").iterdir())] == ["result.json", "session.db"]


def test_a_node_that_dies_ends_the_stream(host_loop, rng, monkeypatch):
    run, driver = host_loop
    answers = run.stream(rng.uniform(0, 0.5, 400))
    next(answers)
    monkeypatch.setattr(driver.hardware._plant, "respond", lambda volts, *_: np.zeros(len(volts)))
    given = []
    with pytest.raises(BadReadings, match="did not answer the drive from step"):
        given.extend(answers)
    assert len(given) < 50
    assert is_parked(driver)


def test_a_rig_that_cannot_wait_is_refused():
    with card("analog-loop", Path("card.toml")) as driver:
        run = small_run("card.toml")
        with pytest.raises(BadInput, match="cannot wait"):
            run.stream([0.1])
        assert is_parked(driver)
