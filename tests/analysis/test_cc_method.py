import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from mgrc_hw.analysis.cc_method import DIMENSIONS, RADII, cc_statistics
from mgrc_hw.analysis.embedding import Embedding, delay_embed
from mgrc_hw.errors import BadInput
from mgrc_hw.physics.chaotic_series import henon, logistic_kent, lorenz_x, mackey_glass_series


def brute_force(series, lag, radii):
    def integral(dimension):
        distances = pdist(delay_embed(series, dimension, lag), "chebyshev")
        return (distances[:, None] <= radii).mean(axis=0)

    return np.array([integral(m) - integral(1) ** m for m in DIMENSIONS])


@settings(max_examples=10)
@given(st.integers(200, 330), st.integers(1, 16), st.booleans())
def test_both_statistics_match_brute_force_correlation_integrals(samples, lag, counts):
    series = np.random.default_rng(samples).normal(size=samples).cumsum()
    series = series.round() if counts else series
    found, radii = cc_statistics(series, lag), RADII * series.std()
    apart = np.mean([brute_force(series[start::lag], 1, radii) for start in range(lag)], axis=0)
    np.testing.assert_allclose(found.s1[-1], brute_force(series, lag, radii), atol=1e-12)
    np.testing.assert_allclose(found.s2[-1], apart, atol=1e-12)


@pytest.mark.parametrize(("generate", "period"), [(lorenz_x, 75), (mackey_glass_series, 50)])
def test_a_flow_is_embedded_over_its_orbital_period(generate, period):
    embedding = cc_statistics(generate(5000), max_lag=90).embedding
    assert period / 8 < embedding.lag < period / 3
    assert abs(embedding.span - period) <= embedding.lag


@pytest.mark.parametrize("generate", [logistic_kent, henon])
def test_a_map_is_embedded_at_lag_one(generate):
    assert cc_statistics(generate(1500)).embedding == Embedding(3, 1)


@pytest.mark.parametrize("series", [np.arange(50.0), np.ones(500), np.r_[np.arange(300), np.nan]])
def test_a_series_that_cannot_tell_is_refused(series):
    with pytest.raises(BadInput, match="200 or more finite samples"):
        cc_statistics(series)


@given(st.integers(1, 5), st.integers(1, 7))
def test_an_embedding_holds_the_present_and_the_past_only(dimension, lag):
    embedding, series = Embedding(dimension, lag), np.arange(40.0)
    vectors = embedding.apply(series[:, None])
    expected = delay_embed(series, dimension, lag)[:, ::-1]
    np.testing.assert_array_equal(vectors[embedding.span - 1 :], expected)
    assert (vectors <= series[:, None]).all()
