"""Streams on the emulated boards, in emulated time."""

import importlib
import re
import time

import numpy as np
import pytest

import mgrc_hw as mg
from benchmarks.live import measure, trained
from mgrc_hw.errors import BadInput, BadReadings, UnsafeDrive

SAFE_CODE = 2048
INPUTS = np.random.default_rng(1).uniform(0, 0.5, 25)


@pytest.fixture(
    params=[("mcu", "avr-gcc", 0.4), ("pico", "arm-none-eabi-gcc", 0.5)], ids=lambda each: each[0]
)
def start(request, require_tool, tmp_path):
    name, compiler, theta = request.param
    require_tool(compiler)
    module = importlib.import_module(f"sim.{name}.board")
    return lambda **options: module.virtual_board(tmp_path, **options), {
        "nodes": 48,
        "theta": theta,
    }


def is_parked(board):
    last = [event for event in board.events if event.name in ("start", "parked")][-1]
    return (last.name, last.value) == ("parked", SAFE_CODE)


def test_a_slow_source_gets_the_whole_files_answers_within_two_steps(start):
    virtual_board, settings = start
    with virtual_board(noise_codes=0) as board, mg.open_bench(board.bench) as device:
        run = trained(device, settings, 60)
        found = measure(board, run, INPUTS)
        assert len(found.latency_steps) == len(INPUTS)
        assert 1 < found.latency_steps.min() <= found.latency_steps.max() < 2
        assert found.live_off < 0.01

        def stalling(last):
            yield 0.1
            time.sleep(0.7)  # A running board gives up on a host that is silent for 0.5 s.
            assert is_parked(board)
            yield from (0.2, last)

        for last, error in (("x", BadInput), (1e3, UnsafeDrive)):
            answers = []
            with pytest.raises(error, match=" 3 "):
                answers.extend(run.stream(stalling(last)))
            assert len(answers) == 2


def test_a_node_that_dies_ends_the_stream(start):
    (virtual_board, settings), given = start, []
    with virtual_board() as board:
        run = trained(board.bench, settings, 60)
    with virtual_board(fault=f"node-dies@{200 * settings['nodes']}") as board:
        answers = run.stream(np.tile(INPUTS, 10), bench=board.bench)
        with pytest.raises(BadReadings, match="did not answer the drive") as fault:
            given.extend(answers)
    assert is_parked(board)
    session, named = mg.open_session(answers.folder), re.search(r"step (\d+)", str(fault.value))
    died = np.flatnonzero(session.states.std(axis=1) > 0.1 * session.states[0].std())[-1]
    assert died <= int(named[1]) <= died + 2
    assert 0 < session.header.notes["probe_steps"] + len(given) - died < 20
