import numpy as np
import pytest
from scipy.integrate import solve_ivp

from mgrc_hw.physics.chaotic_series import logistic_kent, lorenz_x, mackey_glass_series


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
