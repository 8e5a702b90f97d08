from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from mgrc_hw.analysis.chaos.conditioning import Trace
from mgrc_hw.analysis.chaos.determinism import nonlinear_determinism
from mgrc_hw.analysis.chaos.forecast import forecast
from mgrc_hw.analysis.chaos.lines import peel_lines
from mgrc_hw.analysis.chaos.orbit import IMAGE_PIXELS, mutual_information_lag, orbit_image
from mgrc_hw.physics.chaotic_series import henon, logistic_kent, lorenz_x


@pytest.mark.parametrize(("length", "noise"), [(1000, 0), (3200, 0), (10_000, 0.8)])
def test_the_lag_of_any_stretch_of_lorenz_x_is_the_textbook_sixth_of_a_time_unit(length, noise):
    series = lorenz_x(43_000) + np.random.default_rng(0).normal(0, noise, 43_000)
    for start in range(3000, 33_000, 3000):
        assert 15 <= mutual_information_lag(series[start : start + length], 60) <= 21


@pytest.mark.parametrize(("series", "exponent"), [(henon, 0.419), (logistic_kent, 0.500)])
def test_the_learnt_law_has_the_known_exponent_of_a_map(series, exponent):
    law = forecast(Trace(series(1000), cycle=1, stride=1))
    assert law.exponent == pytest.approx(exponent, abs=0.08)


def test_a_noisy_sine_is_lagged_by_a_quarter_period():
    noise = np.random.default_rng(0).normal(0, 0.3, 20_000)
    sine = np.sin(2 * np.pi * np.arange(20_000) / 80.3)
    assert mutual_information_lag(sine + noise, 60) == pytest.approx(20, abs=2)


def test_a_coarsely_sampled_sine_is_drawn_as_an_unbroken_ellipse():
    sine = np.sin(2 * np.pi * np.arange(240) / 16)
    shift = 2 * np.pi * mutual_information_lag(sine, 4) / 16
    y, x = np.array(np.nonzero(orbit_image(sine, 4) > 0.3)) / (IMAGE_PIXELS - 1) * 2 - 1
    quadrature = (y - x * np.cos(shift)) / np.sin(shift)
    assert np.hypot(x, quadrature) == pytest.approx(1, abs=0.12)
    assert np.histogram(np.arctan2(quadrature, x), 60)[0].all()


@given(st.lists(st.floats(-1e9, 1e9), min_size=20, max_size=60))
def test_any_series_is_drawn_within_the_image(series):
    image = orbit_image(np.array(series), 5)
    assert image.shape == (IMAGE_PIXELS, IMAGE_PIXELS)
    assert (image.min(), image.max()) == (pytest.approx(0, abs=0.5), 1)


@given(st.floats(0.03, 0.2), st.floats(0.23, 0.45))
def test_two_lines_are_found_with_their_powers(low, high):
    turns = 2 * np.pi * np.arange(300)
    *_, lines = islice(peel_lines(2 * np.sin(low * turns) + np.cos(high * turns) + 5), 2)
    assert lines.frequencies == pytest.approx([low, high], abs=3e-5)
    assert lines.powers == pytest.approx([2, 0.5], rel=0.03)


def test_filtered_noise_passes_for_deterministic_no_more_often_than_the_test_says():
    rng = np.random.default_rng(0)
    noises = signal.lfilter([1], [1, -1.5, 0.85], rng.normal(size=(300, 400)))[:, 100:]
    assert sum(nonlinear_determinism(noise).found for noise in noises) <= 6
