import numpy as np
import pytest

from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.errors import BadInput


def test_a_replay_gives_what_was_recorded_and_nothing_else():
    inputs, mask = np.random.default_rng(0).uniform(-1, 1, 2000), make_mask(100)
    with open_bench("sim-12bit") as device:
        device.configure(eta=0.7, delay=107)
        recorded = acquire(device, inputs, mask, session="run.db").states
    with open_bench("run.db") as replay:
        assert replay.configure(eta=0.7)["eta"] == 0.7
        assert np.array_equal(acquire(replay, inputs[:900], mask).states, recorded[:900])
        with replay.stream(iter(np.split(inputs, [1, 700])), mask) as chunks:
            assert np.array_equal(np.vstack([chunk.states for chunk in chunks]), recorded)
        with pytest.raises(BadInput, match=r"recorded with eta = 0\.7"):
            replay.configure(eta=0.8)
        for wrong, cause in (
            ((inputs, -mask), "another mask"),
            ((np.where(np.arange(2000) == 77, 0, inputs), mask), "at step 77"),
            ((np.tile(inputs, 2), mask), "holds 2,000 steps"),
        ):
            with pytest.raises(BadInput, match=cause):
                acquire(replay, *wrong)
