import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.esn import peer_of
from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.analysis.metrics import nrmse
from mgrc_hw.errors import BadInput
from mgrc_hw.models.esn import CESN, SESN, SHESN, EchoStateNetwork
from mgrc_hw.physics.chaotic_series import mackey_glass_series
from mgrc_hw.tasks.narma import narma

INPUTS = np.random.default_rng(0).uniform(-1, 1, (700, 2))
TARGETS = np.roll(INPUTS[:, :1] * INPUTS[:, 1:], 1)


@pytest.mark.parametrize("leak", [1.0, 0.3])
def test_states_match_reservoirpys_given_the_same_weights(leak):
    network = EchoStateNetwork(80, density=0.1, input_scale=1, leak=leak, normalise=False)
    states = network.fit(INPUTS, TARGETS).states(INPUTS)
    after_training = peer_of(network).run(np.vstack([INPUTS, INPUTS]))[len(INPUTS) :]
    np.testing.assert_allclose(states, after_training, rtol=0, atol=1e-10)


@pytest.mark.parametrize("kind", [EchoStateNetwork, CESN, SESN, SHESN])
def test_the_reservoir_has_the_radius_and_density_asked_for(kind):
    matrix = kind(200, spectral_radius=1.3, density=0.05).draw(INPUTS, TARGETS).reservoir_
    assert np.abs(np.linalg.eigvals(matrix.toarray())).max() == pytest.approx(1.3)
    assert matrix.nnz / 200**2 == pytest.approx(0.05, rel=0.1)


def test_wavelet_neurons_are_dilated_and_shifted_symlets():
    network = SESN(10, spectral_radius=0, input_scale=3, wavelet_width=2, normalise=False)
    states = network.fit(INPUTS, TARGETS).states(INPUTS)
    drive = INPUTS @ network.input_weights_ + network.bias_
    _, psi, x = pywt.Wavelet("sym8").wavefun(14)
    d = np.arange(1, 5) / 4
    expected = 2 ** (d / 2) * np.interp(2**d * drive[:, :4] / 2 - (d - 0.5), x - x[-1] / 2, psi)
    np.testing.assert_allclose(states[:, :4], expected, atol=0.02)
    np.testing.assert_allclose(states[:, 4:], np.tanh(drive[:, 4:]), atol=1e-14)


@given(st.lists(st.integers(0, 700), max_size=4), st.sampled_from([0, 0.2]))
def test_states_do_not_depend_on_where_the_input_is_cut(cuts, feedback):
    network = EchoStateNetwork(20, feedback_scale=feedback).draw(INPUTS, TARGETS)
    whole, cut = (
        np.concatenate(list(network.features(np.split(INPUTS, at), teacher=TARGETS)))
        for at in ([], sorted(cuts))
    )
    np.testing.assert_allclose(cut, whole, atol=1e-13)


def test_feedback_is_the_networks_own_last_output():
    network = EchoStateNetwork(40, feedback_scale=0.5, normalise=False).fit(INPUTS, TARGETS)
    states = np.vstack([network.start_, network.states(INPUTS)])
    fed = np.vstack([TARGETS[-1], np.clip(network.predict(INPUTS), TARGETS.min(), TARGETS.max())])
    drive = states[:-1] @ network.reservoir_.T + INPUTS @ network.input_weights_
    expected = np.tanh(drive + fed[:-1] @ network.feedback_weights_ + network.bias_)
    np.testing.assert_allclose(states[1:], expected, atol=1e-9)


def test_feedback_stays_steady_once_the_teacher_is_gone():
    problem = narma(0, 1500, 500)
    network = EchoStateNetwork(100, feedback_scale=0.03)
    outputs = network.fit(problem.inputs[:1700], problem.targets[:1700]).predict(problem.inputs)
    assert nrmse(problem.targets[problem.split.test], outputs[problem.split.test]) < 0.4


def test_the_inputs_units_do_not_matter():
    def outputs(inputs):
        return EchoStateNetwork(30, input_scale=1).fit(inputs, TARGETS).predict(inputs)[50:]

    np.testing.assert_allclose(
        outputs(INPUTS * [1e-6, 3e4] + [1e-3, -7]), outputs(INPUTS), atol=1e-6
    )


@pytest.mark.parametrize("embedding", [None, Embedding(3, 6)])
def test_a_free_run_follows_mackey_glass_for_two_periods(embedding):
    series = mackey_glass_series(2600)[500:]
    network = EchoStateNetwork(150).fit_series(series[:2000], embedding)
    assert nrmse(series[2000:], network.free_run(series[:2000], 100, embedding)[:, 0]) < 0.3


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (EchoStateNetwork(2.5), "nodes must be a whole number"),
        (EchoStateNetwork(4000), "at most 4,000 features"),
        (EchoStateNetwork(leak=0), "leak must be"),
        (EchoStateNetwork(leak=None), "leak must be"),
        (EchoStateNetwork(spectral_radius=float("nan")), "spectral_radius must be"),
        (EchoStateNetwork(20, density=1e-4), "form no loop"),
        (EchoStateNetwork(3000, density=0.9), "at most 2,000,000 links"),
        (CESN(6), "groups must be"),
    ],
)
def test_impossible_parameters_are_named(network, cause):
    with pytest.raises(BadInput, match=cause):
        network.fit(INPUTS, TARGETS)
