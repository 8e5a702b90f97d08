from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mgrc_hw.analysis.character import capacity, ranks_of_record, repeatability

DRAWS = {
    "uniform": lambda rng, n: rng.uniform(-1, 1, n),
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.exponential(size=n),
    "binary": lambda rng, n: rng.integers(2, size=n) * 1.0,
}


def taps(u, count):
    return np.column_stack([np.roll(u, delay) for delay in range(count)])


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from(list(DRAWS)), st.floats(1e-3, 1e3), st.floats(-99, 99))
@pytest.mark.slow
def test_noise_holds_nothing_and_a_register_holds_its_taps(seed, draw, scale, offset):
    rng = np.random.default_rng(seed)
    u = DRAWS[draw](rng, 2000) * scale + offset
    assert capacity(u, rng.normal(size=(2000, 20)), max_delay=8).total < 0.05
    register = np.column_stack([taps(u, 5), u - np.roll(u, 2), 0 * u])
    found = capacity(u, register, max_delay=8)
    assert found.independent_states == 5
    assert 4.95 < found.memory <= found.total <= 5 + 1e-9


def test_capacity_lands_on_the_right_degree():
    u = np.random.default_rng(0).uniform(-1, 1, 8000)
    states = np.column_stack([u * np.roll(u, 3), 5 * u**3 - 3 * u, np.roll(u, 2)])
    found = capacity(u, states, max_delay=6)
    assert found.by_degree == pytest.approx({1: 1, 2: 1, 3: 1, 4: 0, 5: 0}, abs=0.02)


def test_a_low_pass_has_the_analytic_memory_curve():
    u = np.random.default_rng(0).uniform(0, 0.5, 40_000)
    state = np.convolve(u, 0.7 ** np.arange(60))[: len(u), None]
    curve = capacity(u, state, max_delay=60, max_degree=1).memory_curve
    assert curve == pytest.approx((1 - 0.49) * 0.49 ** np.arange(61), abs=0.01)


def test_an_offset_that_settles_does_not_hide_the_memory():
    u = np.random.default_rng(0).uniform(size=2000)
    states = taps(u, 3) + 2 * (np.arange(2000) < 404)[:, None] * [1, -1, 2]
    assert capacity(u, states, max_delay=5, max_degree=1).memory_curve[0] > 0.7


def test_the_ranks_of_a_register():
    u = np.random.default_rng(0).uniform(size=3000)
    found = ranks_of_record(u, taps(u, 8), tail=3)
    assert (found.kernel, found.generalisation) == (8, 5)


def test_repeats_give_the_noise_and_the_washout():
    rng = np.random.default_rng(0)
    signal, past = rng.normal(size=(400, 50)), rng.normal(size=(4, 1, 50))
    fading = past * 0.5 ** np.arange(400)[:, None]
    assert repeatability(signal + fading).washout_steps == 10  # 0.5^10 is just under 1e-3.
    noisy = repeatability(signal + fading + 0.1 * rng.normal(size=(4, 400, 50)))
    assert noisy.snr_db == pytest.approx(20, abs=0.3)
    assert noisy.consistency == pytest.approx(1 / 1.01, abs=0.002)


@pytest.mark.slow
def test_a_bench_is_characterised(mgrc):
    command = ("characterize", "--steps", 3000, "--max-degree", 3, "--set", "nodes=20", "--json")
    ideal, noisy = mgrc(*command).json, mgrc(*command, "--bench", "sim-12bit").json
    assert 3 < ideal["memory_capacity"] < ideal["total_capacity"] <= 20
    assert ideal["consistency"] == pytest.approx(1)
    assert 0 < ideal["washout_steps"] < 100
    assert 30 < noisy["snr_db"] < 74  # An ideal 12-bit converter at full scale gives 74 dB.
    chaotic = mgrc(*command, "--set", "eta=3", "--set", "theta=1", "--set", "gamma=0.05").json
    assert chaotic["washout_steps"] is None
    assert chaotic["total_capacity"] < 1


@pytest.mark.figures
@pytest.mark.slow
def test_a_file_is_characterised_unless_its_input_is_correlated(mgrc):
    u = np.random.default_rng(0).uniform(0, 0.5, 2000)
    for name, inputs in (("noise.csv", u), ("held.csv", np.repeat(u[:500], 4))):
        table = np.column_stack([inputs, taps(inputs, 6)[:, 1:]])
        np.savetxt(name, table, delimiter=",", header="u,<b>,b,c,d,e", comments="")
    result = mgrc("characterize", "--data", "noise.csv", "--input", "u", "--json").json
    assert result["memory_curve"][:7] == pytest.approx([0, 1, 1, 1, 1, 1, 0], abs=0.01)
    assert "<b>" not in Path(result["report"]).read_text("utf-8")
    refused = mgrc("characterize", "--data", "held.csv", "--input", "u")
    assert refused.status == 2
    assert "new random input at every row" in refused.stderr


def test_the_nanowire_network_has_its_stated_memory(mgrc, lab_data):
    data = lab_data / "reservoirs/nanowire.txt"
    result = mgrc("characterize", "--data", data, "--input", "8_V[V]", "--json").json
    assert result["memory_curve"][1:5] == pytest.approx([1.00, 0.74, 0.25, 0.14], abs=0.03)
    assert result["states"] == 14
