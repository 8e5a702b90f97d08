import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.integrate import quad

from mgrc_hw import DelayReservoir, acquire, make_mask, open_bench, run
from mgrc_hw.physics.loop import Converters, Loop, LoopParameters
from mgrc_hw.physics.nonlinearity import mackey_glass


@njit
def heun(drive, eta, p, theta, lag, fine):
    """Heun's method on a fine grid. It shares nothing with the package."""
    x, h = np.full(lag + len(drive) * fine + 1, eta * 1e-6), theta / fine
    for i in range(len(drive) * fine):
        u0, u1, now = x[i] + drive[i // fine], x[i + 1] + drive[i // fine], x[lag + i]
        k0 = -now + eta * u0 / (1 + abs(u0) ** p)
        k1 = -(now + h * k0) + eta * u1 / (1 + abs(u1) ** p)
        x[lag + i + 1] = now + h * (k0 + k1) / 2
    return x[lag + fine :: fine]


@pytest.mark.parametrize(
    ("eta", "gamma", "bias", "p", "theta", "delay"),
    [
        (0.9, 0.8, 0.1, 8, 0.2, 31),
        (2.2, 0.8, 0.0, 8, 0.2, 30),
        (1.2, 0.8, 0.1, 8.22, 0.25, 33.37),
        (0.81, 0.56, 0.11, 8, 3, 51),
        (1.32, 0.006, 0.005, 1, 7, 42),
        (0.9, 2.0, 0.0, 1.5, 1, 7.5),
        (0.9, 0.8, 0.1, 8, 0.2, 0.3),
        (0.9, 0.8, 0.1, 8, 0.2, 1),
        (0.9, 0.8, 0.1, 8, 0.05, 700.01),
        (1.2, 0.8, 0.1, 8, 0.2, 101),
        (1.25, 0.8, 0.035, 1, 6, 64),
        (0.65, 1.0, 0.1, 8, 2.5, 33),
        (0.5, 1.5, 0.1, 31, 1, 40),
    ],
)
def test_states_are_within_1e_3_of_an_independent_integration(
    sim, eta, gamma, bias, p, theta, delay
):
    inputs, mask = np.random.default_rng(0).uniform(-1, 1, 100), make_mask(30)
    sim.configure(eta=eta, gamma=gamma, bias=bias, p=p, theta=theta, delay=delay)
    fine = 500 * math.ceil(theta)
    drive = gamma * np.outer(inputs, mask).ravel() + bias
    expected = heun(drive, eta, float(p), float(theta), round(delay * fine), fine)
    assert np.abs(acquire(sim, inputs, mask).states.ravel() - expected).max() < 1e-3


@pytest.mark.parametrize("theta", [0.2, 2])
def test_the_even_scheme_gives_the_states_that_saved_models_learnt_on(sim, theta):
    """Simpson's points in panels of a quarter of a time constant, here in plain Python."""
    drive, panels = np.random.default_rng(0).uniform(-1, 1, 200), math.ceil(4 * theta)
    width, nodes = theta / panels, [0, 0.5, 1]

    def weight(k, end):
        parabola = np.polynomial.Polynomial.fit(nodes, np.eye(3)[k], 2)
        return quad(lambda s: width * math.exp(width * (s - end)) * parabola(s), 0, end)[0]

    weights = np.array([[weight(k, end) for k in range(3)] for end in nodes])
    past = [np.full(3, 1e-6)] * (7 * panels)
    for level in drive.repeat(panels):
        u = 0.9 * past[-7 * panels] + level
        past.append(np.exp(-width * np.array(nodes)) * past[-1][2] + weights @ (u / (1 + u**8)))
    sim.configure(eta=0.9, gamma=1, theta=theta, delay=7, even=1)
    expected = 0.9 * np.array(past)[8 * panels - 1 :: panels, 2]
    assert acquire(sim, drive, [1]).states.ravel() == pytest.approx(expected, abs=1e-12)


def test_undriven_loop_settles_on_the_analytic_fixed_point(sim):
    sim.configure(eta=1.2, p=8)
    states = acquire(sim, np.zeros(400), make_mask(100)).states
    assert states[-1] == pytest.approx(0.2 ** (1 / 8))


def test_held_loop_is_the_microcontrollers_map():
    drive = np.random.default_rng(0).uniform(-1.2, 1.2, 500)
    adc, dac, a, node, readings = 1.5 / 4096, 5 / 4096, math.exp(-3), 1e-6, [1e-6] * 7
    for level in drive:
        u = round((0.8 * readings[-7] + level) / dac) * dac
        node = a * node + (1 - a) * u / (1 + u**8)
        readings.append(min(max(round(node / adc) * adc, -0.6), 0.6))
    loop = Loop(
        LoopParameters(0.8, 1, 0, mackey_glass(8), 3, 7, hold=True), Converters(adc, 0.6, dac)
    )
    assert loop.play(drive.copy()) == pytest.approx(0.8 * np.array(readings[7:]), abs=1e-12)
    assert loop.clipped == np.sum(np.abs(readings) == 0.6) > 0


@given(
    cuts=st.lists(st.integers(0, 120), max_size=6).map(sorted),
    bench=st.sampled_from(["sim", "sim-12bit"]),
    settings=st.fixed_dictionaries(
        {
            "p": st.sampled_from([8, 7.7]),
            "theta": st.floats(0.05, 2),
            "delay": st.floats(0.5, 90) | st.integers(1, 90),
            "hold": st.integers(0, 1),
        }
    ),
)
def test_chunked_and_whole_runs_agree_bit_for_bit_even_in_chaos(cuts, bench, settings):
    inputs = np.random.default_rng(0).uniform(-1, 1, (120, 2))
    runs = []
    for blocks in ([inputs], iter(np.split(inputs, cuts))):
        with open_bench(bench) as device:
            device.configure(eta=2.2, gamma=0.1, **settings)
            with device.stream(blocks, make_mask(23, channels=2)) as chunks:
                runs.append(np.concatenate([chunk.states for chunk in chunks]))
    assert np.array_equal(*runs)


@given(st.floats(-1e6, 1e6), st.floats(1, 31) | st.integers(1, 31))
def test_vectorised_power_matches_libm_and_respects_the_peak(u, p):
    value, *_, last = mackey_glass(p)(np.full(33, u))  # In a lane, and by itself.
    assert last == pytest.approx(value, rel=1e-14, abs=1e-300)
    assert value == pytest.approx(u / (1 + abs(u) ** p), rel=1e-11, abs=1e-300)
    assert abs(value) <= mackey_glass(p).peak * (1 + 1e-11)


def test_the_estimator_is_the_sim_bench(sim):
    inputs = np.random.default_rng(0).uniform(-1, 1, (50, 3))
    sim.configure(eta=0.9, gamma=0.8, bias=0.1)
    expected = acquire(sim, inputs, make_mask(40, "uniform", seed=3, channels=3)).states
    assert np.array_equal(
        DelayReservoir(40, mask="uniform", seed=3).fit_transform(inputs), expected
    )


def test_sim_12bit_quantises_and_hides_a_gain_and_a_latency():
    with open_bench("sim-12bit") as device:
        device.configure(eta=0.5, gamma=0.2, theta=20, delay=1000, hold=1)
        states = acquire(device, [0, 0, 1, 0, 0], [1]).states.ravel()
    codes = states / (0.5 * 1.03 * 1.5 / 4096)
    assert codes == pytest.approx(np.round(codes))
    assert states.argmax() == 3
    assert np.ptp(states) == pytest.approx(0.5 * 1.03 * 0.2 * 0.95, abs=1e-3)


def test_a_model_of_a_chaotic_loop_survives_another_rounding(monkeypatch, rng):
    inputs = rng.uniform(0, 1, 600)
    settings = {"nodes": 50, "eta": 2.2, "gamma": 0.1, "p": 8, "theta": 1}
    trained = run("regress", inputs=inputs, targets=np.roll(inputs, 1), settings=settings)
    first = trained.predict(inputs)
    monkeypatch.setattr("mgrc_hw.physics.loop.REST", 1e-6 + 1e-15)
    assert np.nanstd(trained.predict(inputs) - first) > 0.3 * np.nanstd(first)
