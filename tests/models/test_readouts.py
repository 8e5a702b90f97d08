import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from mgrc_hw import RidgeReadout, RidgeReadoutClassifier, RLSReadout, load_model
from mgrc_hw.errors import BadInput


def data(seed=0, rows=300, features=20, outputs=2, noise=2.0):
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(rows, features)) * rng.uniform(0.1, 10, features) + 3
    weights = rng.normal(size=(features, outputs)) / 10
    return states, states @ weights + noise * rng.normal(size=(rows, outputs))


@given(st.integers(0, 999), st.integers(2, 60), st.integers(1, 30), st.floats(1e-3, 1e3))
def test_ridge_matches_scikit_learn_for_any_shape(seed, rows, features, alpha):
    states, targets = data(seed, rows, features)
    scaled = StandardScaler().fit_transform(states)
    expected = Ridge(alpha, solver="svd").fit(scaled, targets).predict(scaled)
    assert RidgeReadout(alpha).fit(states, targets).predict(states) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_penalty_is_that_of_contiguous_cross_validation(seed):
    states, targets = data(seed, outputs=1)
    alphas = np.logspace(-1, 3, 9)
    peer = RidgeCV(alphas, cv=10, scoring="neg_mean_squared_error")
    peer.fit(StandardScaler().fit_transform(states), targets)
    ours = RidgeReadout(alphas).fit(states, targets)
    assert ours.alpha_ == peer.alpha_
    assert ours.validation_nrmse_ == pytest.approx(np.sqrt(-peer.best_score_) / targets.std())


def test_a_signal_that_the_normal_equations_would_lose_is_found():
    common, signal = np.random.default_rng(0).normal(size=(2, 2000))
    states = np.column_stack([common, common + 1e-9 * signal]) + 5
    assert RidgeReadout(0).fit(states, signal).predict(states) == pytest.approx(signal, abs=1e-4)


@pytest.mark.parametrize("kind", [RidgeReadout, RLSReadout])
def test_adc_counts_and_dead_and_duplicate_nodes_just_work(kind):
    counts = np.random.default_rng(0).integers(30_000, 32_767, (500, 5), dtype=np.int16)
    targets = counts @ np.array([1, -2, 0.5, 0, 3]) / 1000
    states = np.column_stack([counts, counts[:, :2], np.full((500, 2), [0, 4095], np.int16)])
    assert kind().fit(states, targets).predict(states) == pytest.approx(targets, abs=1e-6)


@given(st.lists(st.integers(0, 300), max_size=6).map(sorted))
def test_blocks_of_any_size_give_the_same_readouts(cuts):
    states, targets = data()
    blocks = list(zip(np.split(states, cuts), np.split(targets, cuts), strict=True))
    whole = RidgeReadout().fit(states, targets)
    assert RidgeReadout().fit_stream(blocks, 300).coef_ == pytest.approx(whole.coef_)
    online = RLSReadout(1.0, 0.97)
    for block in (block for block in blocks if len(block[0])):
        online.partial_fit(*block)
    assert online.coef_ == pytest.approx(RLSReadout(1.0, 0.97).fit(states, targets).coef_)


def test_a_stream_is_not_held_in_memory(peak_bytes):
    most = peak_bytes(RidgeReadout().fit_stream, (data(seed, 1000) for seed in range(200)), 200_000)
    assert most < 200_000 * 20 * 8 / 10


def test_rls_is_weighted_ridge():
    states, targets = data()
    scaled = MinMaxScaler((-1, 1)).fit_transform(states)
    assert RLSReadout(5.0).fit(states, targets).predict(states) == pytest.approx(
        Ridge(5.0).fit(scaled, targets).predict(scaled)
    )
    peer = Ridge(1e-9).fit(states, targets, sample_weight=0.98 ** np.arange(300)[::-1])
    assert RLSReadout(1e-9, 0.98).fit(states, targets).coef_ == pytest.approx(peer.coef_)


@given(
    st.lists(st.tuples(st.floats(-12, 12), st.floats(-1e5, 1e5)), min_size=5, max_size=5),
    st.sampled_from([1e-6, 3.0]),
    st.sampled_from([1.0, 0.95]),
    st.integers(1, 60),
)
def test_rls_does_not_depend_on_units_or_offsets(changes, alpha, forgetting, calls):
    states, targets = data(rows=60, features=5)
    states[:25, 0], states[:, 1] = 1, 2  # One node wakes late, and one is dead.
    powers, offsets = np.transpose(changes)
    changed, online = (states + offsets) * 10**powers, RLSReadout(alpha, forgetting)
    for rows in np.array_split(np.arange(60), calls):
        online.partial_fit(changed[rows], targets[rows])
    expected = RLSReadout(alpha, forgetting).fit(states, targets).predict(states)
    assert online.predict(changed) == pytest.approx(expected, abs=1e-6)


def test_a_stored_rls_readout_goes_on_learning():
    folder = Path(__file__).parents[1] / "package/stored/0.2.0/estimators"
    old = json.loads((folder / "expected.json").read_text())
    states, targets = data(features=4, outputs=1)
    online = load_model(folder / "RLSReadout.npz").partial_fit(states, targets[:, 0])
    rows = np.vstack([old["training_inputs"], states]), [*old["training_targets"], *targets[:, 0]]
    assert online.coef_ == pytest.approx(Ridge(1e-9).fit(*rows).coef_, rel=1e-4)


def test_rls_follows_a_change_and_does_not_wind_up_on_duplicate_nodes():
    node, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    targets = node * np.repeat([1, -2], 10_000) + 1e-3 * noise
    online = RLSReadout(forgetting=0.9).fit(np.column_stack([node, node, 0 * node]), targets)
    assert online.coef_ == pytest.approx([-1, -1, 0], abs=0.01)


def test_the_classifier_copes_with_sorted_labels():
    labels = np.repeat(list("abcdefghij"), 20)
    states = np.repeat(np.eye(10), 20, axis=0) + np.random.default_rng(0).normal(0, 0.1, (200, 10))
    classifier = RidgeReadoutClassifier().fit(states, labels)
    assert classifier.score(states, labels) == 1
    assert classifier.readout_.validation_nrmse_ < 0.5


def test_a_nan_is_refused_with_its_row():
    states, targets = data()
    states[123, 4] = np.nan
    with pytest.raises(BadInput, match="Row 123"):
        RidgeReadout().fit(states, targets)


def test_too_many_features_are_refused():
    with pytest.raises(BadInput, match="at most 4,000"):
        RidgeReadout().fit(np.zeros((3, 5000)), [1, 2, 3])
