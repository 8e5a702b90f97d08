import numpy as np
import pytest

from mgrc_hw import run
from mgrc_hw.physics.chaotic_series import henon, lorenz_x
from mgrc_hw.tasks.chaotic import MAX_HORIZON, chaotic


@pytest.mark.parametrize("horizon", [1, 150])
def test_the_test_points_are_the_papers_and_lie_ahead_of_the_inputs(horizon):
    problem, x = chaotic("lorenz", 0, horizon=horizon), lorenz_x(10_000)
    x = (x - x.min()) / np.ptp(x)
    np.testing.assert_array_equal(problem.targets[problem.split.test, 0], x[2500:3000])
    np.testing.assert_array_equal(problem.inputs[horizon:], problem.targets[:-horizon])
    assert problem.split.test[0] - problem.split.train[-1] > horizon


def test_the_longest_horizon_trains_on_both_wings():
    problem = chaotic("lorenz", 0, horizon=MAX_HORIZON)
    assert np.ptp(problem.training_inputs) > 0.8
    np.testing.assert_array_equal(problem.inputs[MAX_HORIZON:], problem.targets[:-MAX_HORIZON])


def test_henon_carries_noise_of_the_stated_size():
    problem, clean = chaotic("henon", 3), henon(10_000)
    noisy = problem.targets[problem.split.test, 0] * np.ptp(clean) + clean.min()
    assert np.std(noisy - clean[5000:8000]) == pytest.approx(0.05, rel=0.05)


@pytest.mark.parametrize(
    ("task", "share"), [("logistic-kent", 0.992), ("lorenz", 1), ("mackey-glass", 1)]
)
@pytest.mark.slow
def test_the_default_esn_reaches_the_papers_share(task, share):
    assert run(task, model="esn").metrics["share_within"] >= share
