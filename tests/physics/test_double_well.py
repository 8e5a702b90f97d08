import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from mgrc_hw.physics.double_well import Beam, BeamState, drive_force, drive_tone

INTERVAL_S = 5e-4
RAD_PER_S = 2 * np.pi * 15


def settled(frequency_hz, amplitude):
    return drive_tone(Beam(), BeamState(), frequency_hz, amplitude, 40_000, INTERVAL_S).state


@pytest.mark.parametrize("interval_s", [INTERVAL_S, 1 / 64])
def test_tone_response_matches_a_second_integrator(interval_s):
    def slope(t, y):
        return [y[1], 0.303 * np.cos(18.711 / 15 * t) - 0.125 * y[1] + y[0] / 2 - y[0] ** 3 / 2]

    times = RAD_PER_S * interval_s * np.arange(1, round(0.4 / interval_s))
    exact = solve_ivp(slope, (0, times[-1]), [1, 0], t_eval=times, rtol=1e-11, atol=1e-12).y
    motion = drive_tone(Beam(), BeamState(), 18.711, 0.303, len(times), interval_s)
    assert motion.position == pytest.approx(exact[0], abs=2e-4)
    assert motion.velocity == pytest.approx(exact[1], abs=2e-4)
    assert motion.acceleration == pytest.approx(slope(times, exact)[1], abs=2e-4)


def test_sampled_tone_moves_the_beam_as_the_tone_does():
    force = 0.143 * np.cos(2 * np.pi * 17.739 * INTERVAL_S * (np.arange(2000) + 0.5))
    held = drive_force(Beam(), BeamState(), force, INTERVAL_S)
    tone = drive_tone(Beam(), BeamState(), 17.739, 0.143, 2000, INTERVAL_S)
    assert held.position == pytest.approx(tone.position, abs=1e-3)


@settings(deadline=None, max_examples=20)
@given(st.lists(st.integers(0, 1500), min_size=1, max_size=6))
def test_chaotic_motion_does_not_depend_on_the_chunks(sizes):
    state, parts = BeamState(), []
    for size in sizes:
        motion = drive_tone(Beam(), state, 18.711, 0.303, size, INTERVAL_S)
        state = motion.state
        parts.append(motion.position)
    whole = drive_tone(Beam(), BeamState(), 18.711, 0.303, sum(sizes), INTERVAL_S)
    assert np.array_equal(np.concatenate(parts), whole.position)
    assert state == whole.state


def test_exponent_at_rest_is_half_the_damping():
    motion = drive_force(Beam(), BeamState(), np.zeros(40_000), INTERVAL_S)
    assert motion.lyapunov_per_s == pytest.approx(-0.125 / 2 * RAD_PER_S, rel=0.01)


def test_exponent_matches_the_parting_of_two_nearby_chaotic_orbits():
    start = settled(18.711, 0.303)
    nearby = BeamState(
        start.position + 1e-11 * start.tangent_position,
        start.velocity + 1e-11 * start.tangent_velocity,
        start.phase_rad,
    )
    one, other = (drive_tone(Beam(), s, 18.711, 0.303, 2400, INTERVAL_S) for s in (start, nearby))
    gap = np.hypot(one.position - other.position, one.velocity - other.velocity)[-1]
    assert one.lyapunov_per_s > 2
    assert one.stretch.sum() == pytest.approx(np.log(gap / 1e-11), abs=0.05)
