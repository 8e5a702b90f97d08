"""The fit, against plants that are integrated by another method."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from benchmarks.calibration_plants import Plant, convert, excitation, random_plant, respond
from mgrc_hw.analysis.identification.fit import UnusableRecord, identify

CHAOTIC = Plant(eta=2.2)
HELD = Plant(held=True, delay_s=2e-3, latency_s=0.0)


def fit_of(plant, drive_v, rng, samples=1, **converter):
    node_v = convert(respond(plant, drive_v, samples, steps=40), rng, **converter)
    return identify(np.repeat(drive_v, samples), node_v, plant.slot_s / samples, slots=samples == 1)


def assert_found(fit, plant, names=("eta", "gamma", "p", "scale_v", "time_constant_s", "delay_s")):
    for name in names:
        estimate, true = fit.parameters[name], getattr(plant, name)
        assert estimate.value == pytest.approx(true, rel=1e-3 if name == "delay_s" else 5e-3), name
        assert abs(estimate.value - true) < 5 * estimate.stderr, name


def loop_of(curve, drive_v, delay=100):
    """One held sample a slot through any curve, with no feedback if the delay is too long."""
    node_v, decay = np.zeros(len(drive_v)), np.exp(-0.2)
    for k in range(1, len(drive_v)):
        w = (node_v[k - delay] if k >= delay else 0) + 0.8 * drive_v[k]
        node_v[k] = decay * node_v[k - 1] + (1 - decay) * curve(w)
    return node_v


@settings(max_examples=4)
@given(st.integers(0, 2**32))
@pytest.mark.slow
def test_finds_any_plant_with_no_starting_guess(seed):
    rng = np.random.default_rng(seed)
    plant = random_plant(rng)
    fit = fit_of(plant, excitation(plant, rng), rng)
    assert_found(fit, plant)
    assert fit.held == plant.held
    assert fit.parameters["latency_s"].value == pytest.approx(
        plant.latency_s, abs=plant.slot_s / 50
    )
    assert fit.parameters["offset_v"].value == pytest.approx(
        plant.offset_v, abs=plant.scale_v / 1e3
    )


@pytest.mark.parametrize(
    "plant",
    [CHAOTIC, HELD, Plant(eta=-1.5, gamma=-0.02), Plant(zero_v=2.5, latency_s=7.3e-4)],
    ids=["chaotic", "held", "inverting", "level-shifted and late"],
)
def test_fits_a_scope_record(plant, rng):
    fit = fit_of(plant, excitation(plant, rng), rng, samples=4, bits=14)
    assert_found(fit, plant)
    assert fit.held == plant.held


@pytest.mark.parametrize("kind", ["binary mask", "sine", "weak", "late start"])
def test_fits_drives_that_were_not_meant_for_it(kind, rng):
    drive_v = {
        "binary mask": np.outer(rng.uniform(0, 2, 20), rng.choice([-1, 1], 100)).ravel(),
        "sine": 3 * np.sin(0.071 * np.arange(2000)),
        "weak": excitation(CHAOTIC, rng, reach=0.05),
        "late start": np.r_[np.zeros(7000), excitation(CHAOTIC, rng)],
    }[kind]
    plant = replace(CHAOTIC, eta=0.7) if kind == "late start" else CHAOTIC
    assert_found(fit_of(plant, drive_v, rng), plant)


def test_the_units_of_the_record_do_not_matter(rng):
    drive_v = excitation(CHAOTIC, rng)
    node_v = convert(respond(CHAOTIC, drive_v, steps=40), rng)
    volts, counts = identify(drive_v, node_v, 2e-5), identify(1e-3 * drive_v, 500 * node_v, 1.0)
    for name, factor in (("eta", 1), ("gamma", 5e5), ("scale_v", 500), ("delay_s", 5e4)):
        expected = factor * volts.parameters[name].value
        assert counts.parameters[name].value == pytest.approx(expected, rel=1e-5)


def test_errors_grow_with_the_noise(rng):
    drive_v = excitation(CHAOTIC, rng)
    quiet, loud = (fit_of(CHAOTIC, drive_v, rng, codes=codes) for codes in (2, 20))
    assert 4 < loud.parameters["eta"].stderr / quiet.parameters["eta"].stderr < 25


def test_a_ripple_on_the_curve_is_kept_and_leaves_eta_its_meaning(rng):
    def curve(w):
        return 1.2 * w / (1 + (w / 2) ** 8) + 0.02 * np.sin(5 * w)

    drive_v = excitation(HELD, rng)
    fit = identify(drive_v, convert(loop_of(curve, drive_v), rng), 2e-5, slots=True)
    assert (fit.node.kind, fit.family) == ("table", "mackey-glass")
    assert np.std(fit.curve_v - curve(fit.curve_input_v)) < 0.003 * np.std(fit.curve_v)
    assert fit.parameters["eta"].value == pytest.approx(1.2, rel=0.01)


def test_a_slow_probe_is_covered_by_the_errors(rng):
    drive_v = excitation(CHAOTIC, rng)
    node_v = lfilter([0.5], [1, -0.5], respond(CHAOTIC, drive_v, 4, steps=40))
    fit = identify(np.repeat(drive_v, 4), convert(node_v, rng), CHAOTIC.slot_s / 4)
    for name in ("eta", "gamma", "time_constant_s", "delay_s"):
        estimate = fit.parameters[name]
        assert abs(estimate.value - getattr(CHAOTIC, name)) < 3 * estimate.stderr, name


def test_small_signals_leave_p_and_the_scale_open(rng):
    plant = Plant(eta=0.6, offset_v=0.0)
    fit = fit_of(plant, excitation(plant, rng, reach=0.05), rng)
    assert {"p", "scale_v"} <= set(fit.undetermined)
    assert fit.gamma_per_v.value is None
    assert_found(fit, plant, ("eta", "gamma", "time_constant_s", "delay_s"))


def test_a_small_signal_round_a_fixed_point_leaves_eta_open(rng):
    plant = Plant(eta=1.1)
    drive_v = np.tile(excitation(plant, rng, reach=0.002), 2)
    node_v = respond(plant, np.r_[np.full(200, 0.5), np.zeros(2000), drive_v], steps=10)[-2000:]
    fit = identify(drive_v[-2000:], node_v + rng.normal(0, 1e-5, 2000), plant.slot_s, slots=True)
    assert {"eta", "p", "scale_v"} <= set(fit.undetermined)


def test_free_running_chaos_gives_all_but_gamma_and_latency(rng):
    fit = fit_of(CHAOTIC, np.zeros(4000), rng)
    assert fit.undetermined == ["gamma", "latency_s"]
    assert_found(fit, CHAOTIC, ("eta", "p", "scale_v", "delay_s"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("clipped", "clipped"),
        ("flat", "flat"),
        ("short", "samples"),
        ("open", "loop is open"),
        ("open and linear", "loop is open"),
        ("noise", "does not fit"),
        ("swapped", "does not fit"),
        ("periodic", "repeats itself"),
    ],
)
def test_refuses_and_names_the_cause(fault, cause, rng):
    drive_v = excitation(HELD, rng)
    if fault == "periodic":
        drive_v = np.tile(drive_v[:130], 15)
    good = loop_of(lambda w: 0.6 * w / (1 + (w / 2) ** 8), drive_v)
    drive_v, node_v = {
        "clipped": (drive_v, np.minimum(good, np.quantile(good, 0.98))),
        "flat": (drive_v, np.ones(2000)),
        "short": (drive_v[:50], good[:50]),
        "open": (drive_v, convert(loop_of(lambda w: w / (1 + (w / 2) ** 8), drive_v, 9999), rng)),
        "open and linear": (drive_v, lfilter([0.2], [1, -0.8], drive_v)),
        "noise": (drive_v, rng.normal(size=len(drive_v))),
        "swapped": (good, drive_v),
        "periodic": (drive_v, convert(good, rng)),
    }[fault]
    with pytest.raises(UnusableRecord, match=cause):
        identify(drive_v, node_v, 2e-5)


@pytest.mark.parametrize("stride", [3, 7, 11])
@pytest.mark.slow
def test_a_masked_drive_may_step_between_the_samples_of_a_scope(rng, stride):
    plant, fine = Plant(eta=0.9, delay_s=2e-3), 20
    drive_v = np.outer(rng.uniform(0, 2.5, 20), rng.choice([-1, 1], 100)).ravel()
    node_v = convert(respond(plant, drive_v, fine, steps=40)[::stride], rng)
    fit = identify(np.repeat(drive_v, fine)[::stride], node_v, plant.slot_s * stride / fine)
    assert_found(fit, plant, ("eta", "gamma", "delay_s"))


def test_a_rail_that_noise_hides_is_still_clipping(rng):
    drive_v = excitation(CHAOTIC, rng)
    node_v = respond(CHAOTIC, drive_v, 1, steps=40)
    railed_v = np.minimum(node_v, np.quantile(node_v, 0.98)) + rng.normal(0, 0.01, len(node_v))
    with pytest.raises(UnusableRecord, match="at its rail"):
        identify(drive_v, railed_v, CHAOTIC.slot_s, slots=True)
