"""What every estimator must do: pass scikit-learn's checks, and come back from a file."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import check_estimator

from mgrc_hw import (
    NVAR,
    DelayReservoir,
    RidgeReadout,
    RidgeReadoutClassifier,
    RLSReadout,
    load_model,
    save_model,
)
from mgrc_hw.errors import BadInput
from mgrc_hw.models.esn import CESN, SESN, SHESN, EchoStateNetwork
from mgrc_hw.models.process_network import (
    GaussianProcessNetwork,
    PlainProcessNetwork,
    ProcessNetwork,
)

WITH_MEMORY = [kind(12) for kind in (DelayReservoir, EchoStateNetwork, CESN, SESN, SHESN)] + [
    NVAR()
]
MODELS = [
    *WITH_MEMORY,
    RidgeReadout(),
    RidgeReadoutClassifier(),
    RLSReadout(),
    ProcessNetwork(nodes=10, terms=4, evaluations=22),
    GaussianProcessNetwork(nodes=10, terms=4, evaluations=5),
    PlainProcessNetwork(nodes=4, terms=4, penalty=0.3),
]
ROW_ORDER = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "rows are steps in time",
)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.slow
def test_scikit_learns_own_checks_pass(model):
    exempt = ROW_ORDER if model in WITH_MEMORY else None
    results = check_estimator(model, expected_failed_checks=exempt, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("model", [*MODELS, EchoStateNetwork(12, feedback_scale=0.1)], ids=repr)
def test_a_saved_model_answers_as_before_and_is_never_overwritten(model, rng):
    inputs = rng.normal(size=(60, 8))
    labels = np.where(inputs[:, 0] > 0, "high", "low").astype(object)
    model.fit(inputs, labels if is_classifier(model) else inputs[:, 0])
    save_model("model.npz", model)
    loaded = load_model("model.npz")
    assert loaded.get_params() == model.get_params()
    method = "predict" if hasattr(model, "predict") else "transform"
    assert np.array_equal(getattr(loaded, method)(-inputs), getattr(model, method)(-inputs))
    with pytest.raises(BadInput, match="never overwritten"):
        save_model("model.npz", model)


@pytest.mark.parametrize("model", [*WITH_MEMORY, CESN(12, feedback_scale=0.1)], ids=repr)
def test_a_stream_goes_on_where_a_short_call_is_refused(model, rng):
    inputs = rng.uniform(-1, 1, (1200, 2))
    model = clone(model).fit(inputs[:600], np.roll(inputs[:600, 0], 1))
    alone = model.predict if hasattr(model, "predict") else model.transform
    whole = alone(inputs[600:])

    @given(st.sets(st.integers(1, 599), max_size=4) | st.just(range(1, 30)))
    def in_pieces(cuts):
        step = model.stream()
        pieces = [step(rows) for rows in np.split(inputs[600:], sorted(cuts))]
        assert np.array_equal(np.concatenate(pieces), whole)

    in_pieces()
    for rows in (1, 99):
        with pytest.raises(BadInput, match=rf"least 100 rows, not {rows}\..*model.stream\(\)"):
            alone(inputs[:rows])
    assert np.array_equal(alone(inputs[600:700]), whole[:100])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 99}, "version 99"),
        ({"model": {"estimator": "ridge:validate_data", "state": None}}, "does not have"),
        ({"model": {"array": "pickled"}}, "damaged"),
    ],
)
def test_loading_refuses_what_it_did_not_write(change, cause):
    manifest = {"format": "mgrc_hw model", "version": 1} | change
    np.savez("model.npz", manifest=json.dumps(manifest), pickled=np.array([Path()]))
    with pytest.raises(BadInput, match=cause):
        load_model("model.npz")
