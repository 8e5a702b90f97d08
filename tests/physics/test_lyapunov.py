import gc
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import lambertw

from mgrc_hw.physics.loop import Loop, LoopParameters
from mgrc_hw.physics.lyapunov import lyapunov_exponent
from mgrc_hw.physics.nonlinearity import mackey_glass


def undriven(loop, delays):
    drive = np.zeros(int(delays * loop.delay))
    drive[: int(loop.delay)] = 0.1
    return lyapunov_exponent(loop, drive)


@given(
    eta=st.floats(0.1, 0.9) | st.floats(1.05, 1.12) | st.floats(1.17, 1.28),
    delay=st.sampled_from([10, 37.4, 100]),
)
def test_a_fixed_point_has_the_exponent_of_its_characteristic_equation(eta, delay):
    loop = LoopParameters(eta, 0, 0, node=mackey_glass(8), theta=0.2, delay=delay)
    slope, tau = eta if eta < 1 else 1 - 8 * (1 - 1 / eta), 0.2 * delay
    # The rightmost root of s + 1 = slope * exp(-s tau).
    root = lambertw(slope * tau * np.exp(tau)).real / tau - 1
    assert undriven(loop, 600).value == pytest.approx(root, rel=0.01)


def test_a_loop_without_feedback_forgets_in_one_time_constant():
    assert (
        undriven(LoopParameters(0, 0, 0, node=mackey_glass(8), theta=5, delay=500), 100).value == -1
    )


def test_a_limit_cycle_has_exponent_zero():
    found = undriven(LoopParameters(1.4, 0, 0, node=mackey_glass(8), theta=0.2, delay=100), 1000)
    assert found.value == pytest.approx(0, abs=2e-5)


def test_the_chaotic_exponent_agrees_with_jitcdde(require_tool):
    require_tool("cc")
    with warnings.catch_warnings(action="ignore"):
        from jitcdde import jitcdde_lyap, t, y

        peer = jitcdde_lyap([-y(0) + 2.2 * y(0, t - 20) / (1 + y(0, t - 20) ** 8)], verbose=False)
        peer.constant_past([0.5])
        peer.compile_C(simplify=False, extra_compile_args=["-O1", "-std=c11"])
        peer.step_on_discontinuities()
        _, rates, weights = zip(*map(peer.integrate, np.arange(100, 12_000, 20)), strict=True)
        del _, peer
        gc.collect()  # It leaves its build folder to a finaliser that warns.
    expected = np.average(np.ravel(rates)[100:], weights=weights[100:])
    found = undriven(LoopParameters(2.2, 0, 0, node=mackey_glass(8), theta=0.2, delay=100), 2000)
    assert found.value == pytest.approx(expected, rel=0.08)
    assert 0 < found.stderr < 0.03 * found.value


@pytest.mark.parametrize("hold", [False, True])
def test_the_conditional_exponent_is_the_rate_at_which_two_runs_converge(hold):
    loop = LoopParameters(1.2, 0.8, 0, node=mackey_glass(8), theta=0.2, delay=100, hold=hold)
    rng = np.random.default_rng(0)
    rates = []
    for _ in range(40):
        drive = rng.uniform(-0.8, 0.8, 10_000)
        nudged = drive + 1e-3 * (np.arange(10_000) < 100)
        gap = np.abs(Loop(loop).play(drive) - Loop(loop).play(nudged)).reshape(100, 100).max(axis=1)
        rates.append(np.log(gap[99] / gap[39]) / (60 * 20))
    found = lyapunov_exponent(loop, rng.uniform(-0.8, 0.8, 500_000))
    assert found.value < 0
    assert found.value == pytest.approx(np.mean(rates), rel=0.05)
