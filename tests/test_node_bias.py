import gzip
from pathlib import Path

import numpy as np
import pytest

from mgrc_hw import acquire, make_mask, open_bench, open_session
from mgrc_hw.acquisition import checked_stream, record
from mgrc_hw.errors import BadInput, UnsafeDrive

RNG = np.random.default_rng(0)
INPUTS, MASK, BIAS = RNG.uniform(-1, 1, 60), make_mask(20), RNG.uniform(-0.3, 0.3, 20)


@pytest.mark.parametrize("play", [acquire, record])
def test_the_bias_is_added_to_each_slots_drive(sim, play):
    sim.configure(gamma=1, bias=0, delay=21)
    by_hand = record(sim, (0.4 * np.outer(INPUTS, MASK) + 0.1 + BIAS).ravel(), [1]).states
    sim.configure(gamma=0.4, bias=0.1)
    recording = play(sim, INPUTS, MASK, node_bias=BIAS)
    assert recording.states.ravel() == pytest.approx(by_hand.ravel(), abs=1e-9)
    assert np.array_equal(recording.inputs, INPUTS)
    assert np.array_equal(recording.mask, MASK)
    with checked_stream(sim, INPUTS, MASK, node_bias=BIAS) as chunks:
        assert np.array_equal(np.vstack([chunk.states for chunk in chunks]), recording.states)


def test_a_session_keeps_shows_and_replays_the_bias(sim, mgrc):
    states = acquire(sim, INPUTS, MASK, node_bias=BIAS, session="s.db").states
    assert np.array_equal(open_session("s.db").node_bias, BIAS)
    assert mgrc("inspect", "s.db", "--json").json["node_bias"] == BIAS.tolist()
    with open_bench("s.db") as replay:
        assert np.array_equal(acquire(replay, INPUTS, MASK, node_bias=BIAS).states, states)
        for other in (None, -BIAS):
            with pytest.raises(BadInput, match="node bias"):
                acquire(replay, INPUTS, MASK, node_bias=other)


def test_ordinary_and_version_1_sessions_have_zeros(sim):
    assert acquire(sim, INPUTS, MASK).node_bias.tolist() == [0] * 20
    stored = Path(__file__).parent / "package/stored/0.2.0/classify/session.db.gz"
    Path("old.db").write_bytes(gzip.decompress(stored.read_bytes()))
    old = open_session("old.db")
    assert old.node_bias.tolist() == [0] * old.states.shape[1]


def test_the_guard_sees_the_bias_and_a_bad_one_is_refused(sim):
    with open_bench("sim-12bit") as device, pytest.raises(UnsafeDrive, match="Nothing was sent"):
        acquire(device, INPUTS, MASK, node_bias=100 * BIAS)
    for wrong in (BIAS[1:], BIAS * np.nan, 0.1):
        with pytest.raises(BadInput, match="node bias"):
            acquire(sim, INPUTS, MASK, node_bias=wrong)
    sim.configure(gamma=0)
    with pytest.raises(BadInput, match="gamma cannot be 0"):
        acquire(sim, INPUTS, MASK, node_bias=BIAS)
