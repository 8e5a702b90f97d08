import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from scipy.stats import binomtest

from mgrc_hw import make_task, run
from mgrc_hw.learning.reservoir import as_rows
from mgrc_hw.tasks.cases import labelled, last_of_each_class
from mgrc_hw.tasks.channel import channel
from mgrc_hw.tasks.narma import narma


@pytest.mark.parametrize(("seeds", "train"), [(range(200), 4000), ([0], 400_000)])
def test_narma10_follows_its_equation_and_never_diverges(seeds, train):
    for seed in seeds:
        problem = narma(seed, train)
        u, y = problem.inputs[:, 0], problem.targets[:, 0]
        k = np.arange(20, len(u))
        past = np.convolve(y, np.ones(10))[k - 1]
        expected = 0.3 * y[k - 1] + 0.05 * y[k - 1] * past + 1.5 * u[k - 9] * u[k] + 0.1
        assert np.abs(y[k] - expected).max() < 1e-12
        assert 0 <= u.min() < u.max() <= 0.5
        assert y.max() < 10


def test_waveforms_are_the_three_shapes_with_the_papers_targets():
    problem = make_task("waveforms3")
    angle = 2 * np.pi * np.arange(16) / 16
    shapes = {
        1: np.sin(angle),
        0: signal.square(angle),
        -1: signal.sawtooth(angle + np.pi / 2, 0.5),
    }
    expected = np.concatenate([shapes[target] for target in problem.targets[:, 0]])
    assert problem.inputs[:, 0] == pytest.approx(expected)
    assert (len(problem.split.train), len(problem.split.test)) == (1800, 200)


def test_hard_waveforms_keep_their_frequency_and_lose_their_phase():
    problem = make_task("waveforms9-hard")
    spectra = np.fft.rfft(problem.inputs.reshape(-1, 25))
    cycles = np.take([1, 2, 5], problem.targets.argmax(axis=1) // 3)
    assert np.array_equal(np.abs(spectra).argmax(axis=1), cycles)
    assert abs(np.mean(np.exp(1j * np.angle(spectra[cycles == 1, 1])))) < 0.1


def test_the_channel_is_that_of_jaeger_and_haas():
    problem = channel(0, snr_db=20)
    n = problem.split.train
    echoes = dict(zip(range(2, -8, -1), [8, -12, 100, 18, -10, 9, -5, 4, 3, 1], strict=True))
    q = sum(weight / 100 * problem.targets[n + shift + 2, 0] for shift, weight in echoes.items())
    clean = q + 0.036 * q**2 - 0.011 * q**3
    assert np.std(problem.inputs[n, 0] - clean) / clean.std() == pytest.approx(0.1, rel=0.05)


@given(st.sets(st.integers(0, 599), max_size=40), st.integers(1, 20))
def test_a_forecast_never_uses_a_missing_sample_or_the_future(missing, horizon):
    series = np.arange(600.0)[:, None]
    series[list(missing)] = np.nan
    problem = make_task("forecast", inputs=series, horizon=horizon, gaps="hold")
    inputs, targets = problem.persistence, problem.in_units(problem.targets)
    inputs = problem.in_units(inputs)
    rows = np.concatenate([problem.split.train, problem.split.test])
    assert np.array_equal(inputs[rows, 0], rows)
    assert np.array_equal(targets[rows, 0], rows + horizon)
    assert np.all(inputs[50:, 0] <= np.arange(50, 600 - horizon))
    assert problem.split.train[-1] + horizon + 50 <= problem.split.test[0]


@given(st.lists(st.integers(1, 30), min_size=10, max_size=30), st.lists(st.integers(0, 900)))
def test_cases_keep_their_labels_and_means_however_the_stream_is_cut(lengths, cuts):
    cases = [np.linspace(-1, 1, n)[:, None] * (n > 1) + i for i, n in enumerate(lengths)]
    labels = ["ab"[i % 2] for i in range(len(cases))]
    held_out = last_of_each_class(labels)
    problem = labelled(cases, labels, held_out, 0)
    means = np.vstack(list(as_rows(np.split(problem.inputs, sorted(cuts)), problem.cases)))[:, 0]
    assert np.sort(means) == pytest.approx(np.arange(len(cases)))
    assert np.array_equal(problem.targets.argmax(axis=1), means.round() % 2)
    assert np.sort(means[problem.split.test]) == pytest.approx(np.flatnonzero(held_out))


@pytest.mark.parametrize(
    ("order", "rule"),
    [
        (2, lambda y, u: 0.4 * y[0] + 0.4 * y[0] * y[1] + 0.6 * u[0] ** 3 + 0.1),
        (20, lambda y, u: np.tanh(0.3 * y[0] + 0.05 * y[0] * sum(y) + 1.5 * u[19] * u[0] + 0.01)),
        (30, lambda y, u: 0.2 * y[0] + 0.04 * y[0] * sum(y) + 1.5 * u[29] * u[0] + 0.001),
    ],
)
def test_narma_of_other_orders_follows_its_published_equation(order, rule):
    problem = make_task(f"narma{order}", train=100, test=20)
    u, y = problem.inputs[::-1, 0], problem.targets[::-1, 0]
    assert y[:100] == pytest.approx([rule(y[k + 1 :][:order], u[k:]) for k in range(100)])
    assert np.array_equal(
        make_task("narma", train=100, test=20, order=order).targets, problem.targets
    )


def test_delayed_parity_is_scored_by_its_bit_error_rate():
    problem = make_task("parity", order=3, delay=2)
    bits = problem.inputs[:, 0].astype(int)
    assert np.array_equal(problem.targets[4:, 0], bits[2:-2] ^ bits[1:-3] ^ bits[:-4])
    result = run("parity", order=2, train=600, test=500, settings={"nodes": 40})
    wrong = np.mean((result.predictions > 0.5) != result.targets)
    assert result.metrics["bit_error_rate"] == wrong < 0.02
    assert result.baselines["linear"]["bit_error_rate"] > 0.4


def test_the_channels_thresholds_cut_its_errors_and_its_curve_has_intervals():
    result = run("channel", model="linear", train=3000, test=3000, snr_db=40)
    midway = np.digitize(result.predictions[:, 0], [-2, 0, 2]) != (result.targets[:, 0] + 3) / 2
    assert result.metrics["symbol_error_rate"] < midway.mean()
    curve = result.error_rate_against_snr
    errors = round(curve["reservoir"][2] * curve["symbols"][2])
    assert curve["intervals"]["reservoir"][2] == pytest.approx(
        binomtest(errors, curve["symbols"][2]).proportion_ci()
    )


def test_own_data_takes_published_splits(rng):
    series = rng.normal(size=3000)
    split = make_task("forecast", inputs=series, train=1000, test=500).split
    assert (len(split.train), len(split.test)) == (1000, 500)
    split = make_task("forecast", inputs=series, train="2000:", test=range(2000)).split
    assert (split.test[0], split.test[-1], split.train[0], split.train[-1]) == (
        100,
        1999,
        2001,
        2998,
    )
    problem = make_task("forecast", inputs=series[:2000], test_data=series[2000:])
    assert np.array_equal(problem.targets[problem.split.test, 0], series[2101:])


@pytest.mark.parametrize("task", ["narma10", "waveforms3", "dynacards"])
def test_any_task_takes_delayed_inputs_and_says_so(task):
    result = run(task, embed=(3, 2), train=60, test=30, settings={"nodes": 10})
    assert len(result.recording.mask) == 3 * len(result.details.layout.input_names)
    assert "supplies 4 step(s) of memory" in " ".join(result.notes)


def test_a_free_run_starts_from_many_points_beside_the_nvars():
    result = run("henon", model="nvar", free_run=30, train=400)
    free = result.free_run
    assert len(set(free["starts"])) == 10
    assert free["valid_lyapunov_times"] == pytest.approx(
        0.419 * np.median(free["valid_steps_by_start"]), rel=0.01
    )
    assert result.baselines["nvar"]["free_run"]["valid_steps"] == free["valid_steps"]
