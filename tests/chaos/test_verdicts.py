from itertools import accumulate, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import signal

from benchmarks.chaos_families import DESIGN
from benchmarks.chaos_families import record as draw
from mgrc_hw import read_signal
from mgrc_hw.analysis.chaos.verdict import judge_record
from mgrc_hw.chaos import corpus
from mgrc_hw.errors import BadInput
from mgrc_hw.physics.double_well import Beam, BeamState, drive_force

INTERVAL_S = 5e-4
TIME_S = INTERVAL_S * np.arange(8000)
WHITE = np.random.default_rng(1).normal(size=len(TIME_S))
VERDICTS = {"chaotic", "periodic", "quasiperiodic", "noise", "undecided"}


def tone(frequency_hz):
    return np.sin(2 * np.pi * frequency_hz * TIME_S)


@pytest.mark.parametrize("rate_hz", [128, 2500])
@pytest.mark.parametrize("sensor", corpus.SENSORS)
@pytest.mark.parametrize("regime", ["in-well", "cross-well", "period 3", "chaotic"])
def test_beam_regimes_are_recognised_by_any_sensor_at_any_rate(
    judge, beam_record, regime, sensor, rate_hz
):
    verdict = judge(beam_record(regime, sensor, rate_hz), 1 / rate_hz)
    assert verdict.verdict == ("chaotic" if regime == "chaotic" else "periodic")
    assert not verdict.transient


@pytest.fixture(scope="module")
def held_out_records():
    rng, records = np.random.default_rng(3), []
    for n, run in enumerate(islice(corpus.steady_runs(rng, True, Beam()), 60)):
        assert corpus.is_held_out(run.frequency_hz, run.amplitude)
        clean = corpus.measure(run, corpus.SENSORS[n % 3], 2000, 10_000, rng)
        records.append((corpus.add_noise(clean, 20, rng), run.label))
    return records


@pytest.mark.slow
def test_verdicts_follow_the_true_exponent_in_regions_never_trained_on(judge, held_out_records):
    assert sum(judge(record).verdict == label for record, label in held_out_records) >= 57


@pytest.mark.parametrize(
    ("regime", "period_s"), [("in-well", 1 / 17.739), ("period 3", 3 / 21.194)]
)
def test_the_period_is_the_drive_period_times_the_subharmonic_order(beam_record, regime, period_s):
    evidence = judge_record(beam_record(regime), INTERVAL_S).evidence
    assert evidence["period_s"] == pytest.approx(period_s, rel=2e-3)


@pytest.mark.parametrize("regime", ["period 3", "chaotic"])
def test_offset_drift_hum_and_coarse_codes_change_no_verdict(judge, beam_record, regime):
    clean = beam_record(regime)
    spoilt = clean / clean.std() + 40 + TIME_S + 0.5 * tone(0.2) + 0.3 * tone(50.02)
    assert judge(np.round(10 * spoilt), INTERVAL_S).verdict == judge(clean).verdict


def test_a_wandering_drive_is_periodic(judge):
    phase = 2 * np.pi * np.cumsum(17 * (1 + 0.005 * tone(0.13))) * INTERVAL_S
    assert judge(np.sin(phase) + 0.4 * np.sin(3 * phase) + 0.01 * WHITE).verdict == "periodic"


@given(st.integers(-200, 200), st.floats(-1e3, 1e3), st.sampled_from([-1, 1]))
def test_units_offset_and_polarity_do_not_matter(exponent, offset, sign):
    record = (tone(11) + 0.5 * tone(11 * np.sqrt(2)) + 0.05 * WHITE)[:6000:10]
    assert judge_record(sign * 10.0**exponent * (record + offset)).verdict == "quasiperiodic"


@pytest.mark.parametrize("rate", [3.6, 3.65, 3.99])
def test_the_logistic_map_is_chaotic_even_in_bands(judge, rate):
    series = list(accumulate(range(2200), lambda x, _: rate * x * (1 - x), initial=0.3))
    assert judge(series[200:]).verdict == "chaotic"


@pytest.mark.parametrize(
    ("label", "name"), [(label, name) for label in DESIGN for name in DESIGN[label]]
)
@pytest.mark.slow
def test_only_chaotic_families_are_chaotic(judge, label, name):
    verdict = judge(draw(DESIGN[label][name], np.random.default_rng(0), cycles=200))
    assert (verdict.verdict == "chaotic") == (label == "chaotic")


@pytest.mark.parametrize("seed", range(5))
def test_noise_through_a_slightly_bent_sensor_is_noise(judge, seed):
    noise = signal.lfilter([1], [1, -1.87, 0.96], np.random.default_rng(seed).normal(size=4000))
    assert judge(np.tanh(0.3 * noise / noise.std())).verdict == "noise"


@pytest.mark.parametrize(("period", "duty"), [(43, 0.5), (42.37, 0.5), (20, 0.1), (13.7, 0.3)])
def test_a_square_wave_is_periodic_and_not_clipped(judge, period, duty):
    assert judge(np.arange(1500) / period % 1 < duty).verdict == "periodic"


def test_a_measured_laser_is_chaotic_and_a_randomly_driven_reservoir_is_not(judge, lab_data):
    assert judge(np.loadtxt(lab_data / "series/santafe_laser.txt")).verdict == "chaotic"
    channels = read_signal(lab_data / "reservoirs/nanowire.txt").values.T
    assert {judge(channel).verdict for channel in channels} == {"noise", "undecided"}


@pytest.mark.parametrize(
    "record",
    [
        WHITE,
        signal.lfilter([1], [1, -0.98], WHITE),
        signal.sosfilt(signal.butter(4, 30, fs=2000, output="sos"), WHITE),
        signal.sosfilt(signal.butter(2, [10, 20], "bandpass", fs=2000, output="sos"), WHITE),
    ],
    ids=["white", "red", "low-pass", "band-pass"],
)
def test_noise_is_noise(judge, record):
    assert judge(record, INTERVAL_S).verdict == "noise"


@pytest.mark.parametrize("ratio", [np.sqrt(2), (1 + np.sqrt(5)) / 2, np.e])
def test_two_incommensurate_tones_are_quasiperiodic(judge, ratio):
    assert judge(tone(13) + 0.7 * tone(13 * ratio) + 0.05 * WHITE).verdict == "quasiperiodic"


@pytest.mark.parametrize("ratio", [12.003 / 11, 13.002 / 10])
def test_two_tones_that_nearly_return_are_still_quasiperiodic(ratio):
    assert judge_record(tone(13) + tone(13 * ratio) + 0.05 * WHITE).verdict == "quasiperiodic"


@pytest.mark.parametrize("ratio", [3 / 2, 7 / 5, 9 / 8])
def test_two_tones_in_a_simple_ratio_are_periodic(ratio):
    assert judge_record(tone(13) + tone(13 * ratio) + 0.05 * WHITE).verdict == "periodic"


@pytest.mark.parametrize(
    "record", [np.sin(800 * TIME_S + 3 * tone(48.64)), np.abs(tone(63.7) + 0.7 * tone(90.03))]
)
def test_strongly_distorted_tones_follow_a_law_but_are_not_chaotic(judge, record):
    assert judge(record + 0.002 * WHITE).verdict != "chaotic"


def test_a_frequency_modulated_tone_is_quasiperiodic(judge):
    record = np.sin(2 * np.pi * 15 * TIME_S + 4 * tone(0.83)) + 0.02 * WHITE
    assert judge(record).verdict == "quasiperiodic"


@pytest.mark.parametrize("step", [0.5, 3])
def test_a_step_in_the_offset_is_not_chaos(judge, step):
    record = tone(12) + step * (TIME_S > 0.7) + 0.01 * WHITE
    assert judge(record[:3200]).verdict in ("periodic", "undecided")


def test_filtered_spiky_noise_is_not_chaos():
    spikes = np.random.default_rng(0).standard_t(3, (10, 1000))
    noises = signal.lfilter([1], [1, -1.5, 0.85], spikes)
    assert "chaotic" not in {judge_record(noise).verdict for noise in noises}


@pytest.mark.parametrize(
    ("record", "change"),
    [
        (np.exp(-TIME_S) * tone(15), "dies away"),
        (np.exp(-10 * TIME_S) * tone(15) + 1e-3 * WHITE, "dies away"),
        (np.exp(-2 * TIME_S) * tone(95) + 0.01 * WHITE, "dies away"),
        (np.exp(-8 * TIME_S) * tone(95) + 0.02 * WHITE, "dies away"),
        (np.exp(TIME_S) * tone(15), "builds up"),
        ((TIME_S > 1.2) * np.exp(-2 * TIME_S) * tone(15) + 1e-3 * WHITE, "burst"),
        (signal.chirp(TIME_S, 10, 4, 20), "sweeps"),
    ],
)
def test_unsteady_vibration_is_a_transient(judge, record, change):
    verdict = judge(record)
    assert (verdict.verdict, verdict.transient) == ("undecided", True)
    assert change in verdict.reason


def test_the_beam_ringing_down_across_both_wells_is_a_transient(judge):
    free = drive_force(Beam(damping=0.02), BeamState(2.0), np.zeros(8000), INTERVAL_S)
    verdict = judge(free.velocity)
    assert (verdict.verdict, verdict.transient) == ("undecided", True)


@pytest.mark.parametrize(
    ("first", "then", "end_state"),
    [("chaotic", "cross-well", "periodic"), ("cross-well", "chaotic", "chaotic")],
)
def test_a_change_of_regime_gives_the_end_state_and_its_start(
    judge, beam_record, first, then, end_state
):
    verdict = judge(
        np.append(beam_record(first, seconds=8), beam_record(then, seconds=8)), INTERVAL_S
    )
    assert (verdict.verdict, verdict.transient) == (end_state, True)
    assert verdict.steady_from_sample * INTERVAL_S == pytest.approx(8, abs=2.5)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (np.full(500, 3.3), "constant"),
        (np.arange(500), "straight line"),
        (np.arange(500) ** 2, "smooth curve"),
        ([], "too short"),
        (WHITE[:40], "too short"),
        (tone(15)[:300], "too short"),
        (np.clip(tone(15) + 0.01 * WHITE, -0.8, 0.8), "clipped"),
        (np.minimum(tone(20), 0.7), "clipped"),
        (np.append(tone(15), np.nan), "missing"),
    ],
)
def test_unusable_records_are_undecided_with_the_reason(record, cause):
    verdict = judge_record(record)
    assert verdict.verdict == "undecided"
    assert cause in verdict.reason


@pytest.mark.parametrize("record", [np.round(7 * tone(13.1)), tone(500), tone(250), tone(20)])
def test_coarse_or_synchronous_sampling_is_not_taken_for_clipping(record):
    assert judge_record(record).verdict == "periodic"


def test_several_channels_at_once_are_refused():
    with pytest.raises(BadInput, match="one channel"):
        judge_record(np.zeros((100, 2)))


@given(
    arrays(float, st.integers(1, 40), elements=st.floats(-1e6, 1e6)),
    st.integers(1, 60),
    st.sampled_from([np.tile, np.repeat]),
    st.sampled_from([None, 1e-9, 1e-3, 1 / 64, 60.0]),
)
def test_any_finite_record_gets_a_verdict_with_finite_evidence(pattern, times, stretch, interval_s):
    verdict = judge_record(stretch(pattern, times), interval_s)
    assert verdict.verdict in VERDICTS
    assert np.isfinite(list(verdict.evidence.values())).all()


@pytest.mark.parametrize(
    ("name", "expected", "transient"),
    [
        ("chaotic.csv", "chaotic", False),
        ("chaotic_2khz.mat", "chaotic", False),
        ("periodic.csv", "periodic", False),
        ("subharmonic.csv", "periodic", True),
        ("transient.csv", "periodic", True),
    ],
)
def test_measured_beam_records(judge, lab_data, name, expected, transient):
    measured = read_signal(lab_data / "beam" / name)
    for channel in measured.values.T[1:]:  # the first is the table's accelerometer
        verdict = judge(channel, measured.sample_interval_s)
        assert (verdict.verdict, verdict.transient) == (expected, transient)
