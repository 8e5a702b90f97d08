import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgrc_hw import acquire, make_mask
from mgrc_hw.errors import BadInput
from mgrc_hw.masks import MASK_KINDS


@given(st.integers(1, 300), st.sampled_from(MASK_KINDS), st.integers(1, 12), st.integers(0, 99))
def test_masks_are_seeded_and_bounded(nodes, kind, channels, seed):
    mask = make_mask(nodes, kind, seed=seed, channels=channels)
    assert mask.shape == ((nodes,) if channels == 1 else (channels, nodes))
    assert np.abs(mask).max() <= 1
    assert np.array_equal(mask, make_mask(nodes, kind, seed=seed, channels=channels))


def test_each_kind_has_its_own_levels():
    assert set(make_mask(200)) == {-1, 1}
    assert set(make_mask(200, "multilevel", levels=5)) == {-1, -0.5, 0, 0.5, 1}
    assert len(set(make_mask(200, "uniform"))) == 200


def test_m_sequences_have_the_two_valued_correlation():
    first, second = make_mask(127, "m-sequence", seed=4, channels=2)
    assert {first @ np.roll(first, shift) for shift in range(1, 127)} == {-1}
    assert first @ second == -1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((0,), "nodes"), ((10**9,), "100,000"), ((2.5,), "whole"), ((9, "unifrom"), "mean uniform")],
)
def test_bad_masks_are_refused(arguments, cause):
    with pytest.raises(BadInput, match=cause):
        make_mask(*arguments)


def test_a_count_of_nodes_in_place_of_the_mask_is_not_played_as_a_gain(sim):
    with pytest.raises(BadInput, match=r"make_mask\(10\)"):
        acquire(sim, np.linspace(0, 1, 50), 10)
