from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from mgrc_hw.experiments.training.baselines import linear_baseline
from mgrc_hw.experiments.training.software import evaluate_model
from mgrc_hw.physics.chaotic_series import henon, logistic_kent, lorenz_x, mackey_glass_series
from mgrc_hw.physics.rod_pump import STEEL_PA, Well, surface_card
from mgrc_hw.tasks.chaotic import MAX_HORIZON, chaotic
from mgrc_hw.tasks.dynacards import dynacards

PHASES = np.arange(400) / 400


def test_lorenz_follows_another_integrator():
    def rate(t, v):
        return [10 * (v[1] - v[0]), v[0] * (28 - v[2]) - v[1], v[0] * v[1] - 8 / 3 * v[2]]

    exact = solve_ivp(rate, (0, 3), [-0.3, 0.3, 0.3], "DOP853", np.arange(300) / 100, rtol=1e-11)
    np.testing.assert_allclose(lorenz_x(300), exact.y[0], atol=3e-3)


def test_mackey_glass_follows_the_method_of_steps():
    past, expected = lambda t: [1.2], []
    for start in range(0, 102, 17):

        def rate(t, x, past=past):
            return 0.2 * past(t - 17)[0] / (1 + past(t - 17)[0] ** 10) - 0.1 * x

        span = (start, start + 17)
        past = solve_ivp(rate, span, past(start), dense_output=True, rtol=1e-9, atol=1e-9).sol
        expected += past(np.arange(*span))[0].tolist()
    np.testing.assert_allclose(mackey_glass_series(102), expected, atol=1e-4)


def test_the_kent_runs_start_on_the_logistic_map_and_stay_uniform():
    series = logistic_kent(100_000)
    assert series[:3000:1000] == pytest.approx([0.3, 0.84, 0.5376])
    assert np.histogram(series, 10, (0, 1))[0] == pytest.approx(10_000, rel=0.05)


@pytest.mark.parametrize("horizon", [1, MAX_HORIZON])
def test_the_test_points_are_the_papers_and_lie_ahead_of_the_inputs(horizon):
    problem, x = chaotic("lorenz", 0, horizon=horizon), lorenz_x(10_000)
    x = (x - x.min()) / np.ptp(x)
    np.testing.assert_array_equal(problem.targets[problem.test, 0], x[2500:3000])
    np.testing.assert_array_equal(problem.inputs[horizon:], problem.targets[:-horizon])
    assert problem.test[0] - problem.train[-1] > horizon


def test_henon_carries_noise_of_the_stated_size():
    problem, clean = chaotic("henon", 3), henon(10_000)
    noisy = problem.targets[problem.test, 0] * np.ptp(clean) + clean.min()
    assert np.std(noisy - clean[5000:8000]) == pytest.approx(0.05, rel=0.05)


@pytest.mark.parametrize(
    ("task", "share"), [("logistic-kent", 0.992), ("lorenz", 1), ("mackey-glass", 1)]
)
def test_the_default_esn_reaches_the_papers_share(task, share):
    assert evaluate_model("esn", chaotic(task, 0), {}, 0)[1].metrics["share_within"] >= share


def test_a_slow_pump_draws_the_static_parallelogram():
    well = Well(strokes_per_min=0.5, friction_n=0, compression_m=0.01)
    position, load = surface_card(well, PHASES).T
    # Weights worked by hand: 22 mm steel over 1,200 m in oil, and 766 m of oil on a 38 mm plunger.
    rod_n, fluid_n = 30_877, 8099
    assert np.median(load[250:380]) == pytest.approx(rod_n, rel=0.02)
    assert np.median(load[60:190]) == pytest.approx(rod_n + fluid_n, rel=0.02)
    stretch_m = fluid_n * 1200 / (STEEL_PA * well.rod_m2)
    assert position[np.argmax(load > rod_n + 0.97 * fluid_n)] == pytest.approx(stretch_m, abs=0.03)


def test_each_fault_leaves_its_known_mark():
    slow = Well(strokes_per_min=3)
    normal, travelling, standing, bump = (
        surface_card(replace(slow, **fault), PHASES)[:, 1]
        for fault in ({}, {"travelling_leak": 0.8}, {"standing_leak": 0.8}, {"bump_m": 0.1})
    )
    top, bottom = slice(180, 200), slice(380, 400)
    assert travelling[top].mean() < normal[top].mean() - 3000  # It sheds the fluid early.
    assert standing[bottom].mean() > normal[bottom].mean() + 2000  # It picks it up early.
    assert bump[bottom].min() < normal[bottom].min() - 3000


def test_the_process_network_solves_the_cards_and_a_linear_classifier_does_not():
    problems = [dynacards(seed) for seed in range(3)]
    assert sorted(problems[0].targets[problems[0].train].sum(axis=0)) == [10, 25, 25, 30]
    assert len(problems[0].test) == 44
    assert "synthetic" in problems[0].notes[0]
    network = [evaluate_model("process-network", p, {}, 0)[1].metrics["accuracy"] for p in problems]
    linear = [linear_baseline(problem).metrics["accuracy"] for problem in problems]
    assert np.mean(network) > 0.93 > np.mean(linear)
