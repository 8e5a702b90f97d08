import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.model_selection import cross_val_score

from mgrc_hw.errors import BadInput
from mgrc_hw.models.process_network import (
    GaussianProcessNetwork,
    ProcessNetwork,
    chaos_genetic,
    random_search,
    walsh_expand,
    walsh_functions,
)


def loops(seed, count=40):
    """Circles and figures of eight, of any length and phase, in units that differ widely."""
    rng = np.random.default_rng(seed)
    cycles, labels = [], ["circle", "eight"] * (count // 2)
    for label in labels:
        t = np.linspace(0, 2 * np.pi, rng.integers(15, 200)) + rng.uniform(0, 2 * np.pi)
        cycles.append(
            np.column_stack([1e-3 * np.sin(t), 5e4 + 900 * np.cos((1 + (label == "eight")) * t)])
        )
    return cycles, labels


@given(st.integers(1, 70))
def test_walsh_functions_are_orthonormal_and_in_order_of_sign_changes(terms):
    functions = walsh_functions(terms)
    np.testing.assert_array_equal(functions @ functions.T / functions.shape[1], np.eye(terms))
    assert np.count_nonzero(np.diff(functions), axis=1).tolist() == list(range(terms))


@given(st.integers(1, 90), st.integers(1, 40))
def test_the_expansion_is_the_exact_integral_at_any_length(steps, terms):
    cycle, functions = np.random.default_rng(steps).normal(size=(steps, 2)), walsh_functions(terms)
    fine = np.repeat(functions, steps, axis=1) @ np.repeat(cycle, functions.shape[1], axis=0)
    expected = fine.T / (steps * functions.shape[1])
    np.testing.assert_allclose(walsh_expand(cycle, terms), expected, atol=1e-12)


@pytest.mark.parametrize("evaluations", [7, 20, 21, 300])
@pytest.mark.parametrize("search", [chaos_genetic, random_search])
def test_a_search_spends_its_budget_exactly_and_returns_its_best(search, evaluations):
    seen = []

    def error(genes):
        assert ((genes >= 0) & (genes <= 1)).all()
        seen.append(genes.sum())
        return seen[-1]

    found = search(error, 5, evaluations, np.random.default_rng(0))
    assert len(seen) == len(found.history) == evaluations
    assert found.genes.sum() == found.history[-1] == min(seen)


@pytest.mark.parametrize("seed", range(5))
def test_the_genetic_algorithm_beats_random_search_on_rastrigins_function(seed):
    def rastrigin(genes):
        x = 10.24 * (genes - 0.4)
        return (10 + x**2 - 10 * np.cos(2 * np.pi * x)).sum()

    genetic, at_random = (
        search(rastrigin, 8, 1000, np.random.default_rng(seed)).history[-1]
        for search in (chaos_genetic, random_search)
    )
    assert genetic < 0.7 * at_random


def test_the_hidden_layer_is_the_mixed_kernel():
    cycles, labels = loops(0)
    network = ProcessNetwork(nodes=6, evaluations=1).fit(cycles, labels)
    network.mix_, network.degree_ = 0.3, 3
    scaled = [(walsh_expand(cycle, 32) - network.mean_) * network.scale_ for cycle in cycles]
    x, z = np.reshape(scaled, (40, -1)) * network.emphasis_, network.centres_ * network.emphasis_
    local = rbf_kernel(x, z, gamma=0.5 / network.width_**2)
    expected = 0.3 * polynomial_kernel(x, z, degree=3, gamma=1, coef0=1) + 0.7 * local
    np.testing.assert_allclose(network.hidden(cycles), expected, atol=1e-9)


@pytest.mark.parametrize("kind", [ProcessNetwork, GaussianProcessNetwork])
def test_cycles_of_any_length_are_told_apart_under_cross_validation(kind):
    assert cross_val_score(kind(evaluations=60), *loops(1, 60), cv=2).min() > 0.95


def test_the_papers_own_form_answers_with_the_weights_that_the_search_found():
    cycles, labels = loops(2)
    network = ProcessNetwork(nodes=4, levels=[1.0, 0.25], literal=True, evaluations=100)
    targets = np.tile([[1.0], [0.25]], (20, 1))
    error = np.mean((network.fit(cycles, labels).outputs(cycles) - targets) ** 2) / targets.var()
    assert 100 * error == pytest.approx(network.history_[-1])


def test_training_cycles_of_one_length_do_not_fix_the_length():
    def waves(steps):
        return [f(np.linspace(0, 6, steps)) for f in (np.sin, np.cos)]

    network = ProcessNetwork(evaluations=20).fit(waves(50) * 5, ["sin", "cos"] * 5)
    assert network.predict(waves(64)).tolist() == ["sin", "cos"]


def test_a_cycle_with_other_channels_is_refused():
    network = ProcessNetwork(evaluations=1).fit(*loops(0))
    with pytest.raises(BadInput, match="has 3 channel"):
        network.predict([np.ones((20, 3))])
