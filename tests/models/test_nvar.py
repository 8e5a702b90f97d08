import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import PolynomialFeatures, scale

import mgrc_hw as mg
from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.learning.run import fitted_baselines
from mgrc_hw.models.nvar import FOLDS, _nested_errors


@given(st.integers(1, 3), st.integers(1, 4), st.integers(1, 3), st.lists(st.integers(0, 200)))
def test_the_features_are_every_monomial_however_the_stream_is_cut(taps, spacing, degree, cuts):
    u = np.random.default_rng(0).normal(size=(200, 2))
    model = mg.NVAR(taps, spacing=spacing, degree=degree, linear_taps=1).size(u, u, np.arange(200))
    ours = np.vstack(list(model.features(np.split(u, sorted(cuts)))))
    delayed = Embedding(taps, spacing).apply((u - u.mean(axis=0)) / u.std(axis=0))
    peer = PolynomialFeatures((2, degree), include_bias=False) if degree > 1 else None
    assert ours == pytest.approx(
        np.hstack([delayed[:, :2], *([peer.fit_transform(delayed)] if peer else [])])
    )


def test_one_factor_gives_the_held_out_error_of_every_size(rng):
    features, rows = rng.normal(size=(400, 12)) + 1, np.arange(400)
    targets = features[:, :5] @ rng.normal(size=(5, 2)) + rng.normal(size=(400, 2))
    errors = _nested_errors(features.__getitem__, targets, rows)
    for size in (1, 5, 12):
        outputs = np.empty_like(targets)
        for held in np.array_split(rows, FOLDS):
            rest = np.setdiff1d(rows, held)
            outputs[held] = (
                LinearRegression()
                .fit(features[rest, :size], targets[rest])
                .predict(features[held, :size])
            )
        assert errors[size - 1] == pytest.approx(
            np.mean(((outputs - targets) / targets.std(0)) ** 2)
        )


def test_with_fewer_rows_than_features_each_size_takes_its_best_penalty(rng):
    features, rows = rng.normal(size=(40, 30)), np.arange(40)
    targets = features[:, :3] @ rng.normal(size=(3, 2)) + rng.normal(size=(40, 2))
    errors = _nested_errors(features.__getitem__, targets, rows)
    scaled, wanted = scale(features), scale(targets)
    for size in (1, 3, 28):
        peers = (Ridge(penalty * len(rows)) for penalty in (1e-9, 1e-3, 1e-1))
        held_out = (cross_val_predict(peer, scaled[:, :size], wanted, cv=FOLDS) for peer in peers)
        least = min(np.mean((outputs - wanted) ** 2) for outputs in held_out)
        assert errors[size - 1] == pytest.approx(least, rel=1e-3)


def test_the_size_follows_the_memory_and_the_degree_of_the_target(rng):
    u = rng.uniform(-1, 1, 3000)
    noise = 0.05 * rng.normal(size=3000)
    linear = mg.NVAR(degree=1, washout=200).fit(u[:, None], np.roll(u, 150) + noise)
    assert 151 <= linear.shape_[0] < 170
    y = u * np.roll(u, 3) * np.roll(u, 6) + noise
    assert mg.NVAR().fit(u[:2500, None], y[:2500]).score(u[2500:, None], y[2500:]) > 0.9


def test_a_few_noisy_cases_still_get_a_filter_as_long_as_their_cue(lab_data):
    """A filter of all 40 points scores 77.5%, and one of three points or fewer about 50%."""
    run = mg.run("classify", data=lab_data / "cycles/BasicMotions_TRAIN.ts", model="linear")
    assert run.settings["linear_taps"] >= 10


@pytest.mark.slow
def test_the_baselines_memory_does_not_grow_with_the_rows(peak_bytes, rng):
    def problem(rows):
        u = rng.uniform(-1, 1, rows)
        return mg.make_task(
            "regress", inputs=u, targets=u * np.roll(u, 20) + rng.normal(0, 0.1, rows)
        )

    small, large = (peak_bytes(fitted_baselines, problem(rows)) for rows in (12_000, 60_000))
    assert large < small + 48_000 * 8 * 10


def test_the_baselines_reach_their_published_level_on_measured_data(lab_data):
    silverbox = {"data": lab_data / "series/silverbox.npz", "input": "V1", "target": "V2"}
    assert mg.run("regress", model="linear", **silverbox).metrics["rmse"] < 0.007


def test_an_exact_fit_on_few_rows_is_not_spoilt_by_more_features(rng):
    u = rng.uniform(-1, 1, (600, 3))
    y = u[:, 0] * np.roll(u[:, 1], 1) + u[:, 2]
    assert mg.NVAR().fit(u[:450], y[:450]).score(u[450:], y[450:]) > 1 - 1e-6
