import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from mgrc_hw import load_model, save_model
from mgrc_hw.models.esn.network import CESN, SESN, SHESN, EchoStateNetwork
from mgrc_hw.models.process_network.networks import (
    GaussianProcessNetwork,
    PlainProcessNetwork,
    ProcessNetwork,
)

ECHO = [kind(12) for kind in (EchoStateNetwork, CESN, SESN, SHESN)]
PROCESS = [
    ProcessNetwork(nodes=10, terms=4, evaluations=22),
    GaussianProcessNetwork(nodes=10, terms=4, evaluations=5),
    PlainProcessNetwork(nodes=4, terms=4, penalty=0.3),
]
ROW_ORDER = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "rows are steps in time",
)


@pytest.mark.parametrize("model", ECHO + PROCESS, ids=lambda model: type(model).__name__)
def test_scikit_learns_own_checks_pass(model):
    exempt = ROW_ORDER if model in ECHO else None
    results = check_estimator(model, expected_failed_checks=exempt, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    "model",
    [*ECHO, EchoStateNetwork(12, feedback_scale=0.1), *PROCESS],
    ids=lambda model: type(model).__name__,
)
def test_a_saved_model_answers_as_before(model):
    inputs = np.random.default_rng(0).normal(size=(60, 8))
    model.fit(inputs, 1 * (inputs[:, 0] > 0))
    save_model("model.npz", model)
    loaded = load_model("model.npz")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(-inputs), model.predict(-inputs))
