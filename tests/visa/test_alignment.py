import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgrc_hw.drivers.backends.visa.alignment import align, values_at
from mgrc_hw.drivers.backends.visa.scope_models import Trace

DRIVES = {
    "random": lambda rng, k: rng.uniform(-1, 1, len(k)),
    "held for five": lambda rng, k: rng.uniform(-1, 1, len(k))[k // 5],
    "alternating": lambda rng, k: (-1.0) ** k,
    "sine": lambda rng, k: np.sin(k / 10),
    "late start": lambda rng, k: rng.uniform(-1, 1, len(k)) * (k > 0.8 * len(k)),
}


def trace_of(volts, start_s, interval_s):
    return Trace(volts, np.zeros(len(volts), bool), start_s, interval_s, 0.01)


@given(
    drive=st.sampled_from(sorted(DRIVES)),
    latency=st.floats(-0.8, 0.8),
    drift=st.floats(-190e-6, 190e-6),
    per_slot=st.floats(6, 20),
    gain=st.floats(0.95, 1.05),
)
def test_every_step_of_the_drive_is_placed_within_a_sample(drive, latency, drift, per_slot, gain):
    rng, slots = np.random.default_rng(0), np.arange(10_000)
    sent = np.pad(DRIVES[drive](rng, slots), 3)
    times = np.arange(-4, len(sent) + 6, 1 / per_slot)
    seen = sent.take(np.floor((times - latency) / (1 + drift)).astype(int), mode="clip")
    noisy = gain * seen + 0.02 + rng.normal(0, 0.005, len(seen))
    found = align(trace_of(noisy, times[0], 1 / per_slot), sent, 1.0)
    steps = np.flatnonzero(np.diff(sent)) + 1
    error = found.timing.times_s(steps) - (latency + steps * (1 + drift))
    assert np.abs(error).max() * per_slot < 0.75
    assert found.gain == pytest.approx(gain, abs=0.002)


@pytest.mark.parametrize(("samples", "curve"), [(6, [2.0, -1.0]), (40, [3.0, 2.0, -1.0])])
def test_a_slot_s_value_has_no_lag_and_ignores_the_next_slot(samples, curve):
    times = np.arange(1000) / 1000
    volts = np.where(times < 0.7004, np.polyval(curve, times), 99.0)
    ends = np.array([0.3, 0.51234, 0.7004])
    values, clipped = values_at(trace_of(volts, 0.0, 1e-3), ends, samples)
    np.testing.assert_allclose(values, np.polyval(curve, ends), atol=1e-12)
    assert not clipped.any()
