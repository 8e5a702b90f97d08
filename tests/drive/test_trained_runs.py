"""mask=trained, from the calibration to the refreshed run."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import mgrc_hw as mg
from mgrc_hw.errors import BadInput, MgrcError
from mgrc_hw.experiments.calibrate.twin import drift_of
from mgrc_hw.learning import drive
from mgrc_hw.models.delay_reservoir import DelayReservoir
from sim.held_loop import open_held_loop
from sim.plants import Curve

QUICK = {"mask": "trained", "nodes": 30, "iterations": 150}
TINY = {"mask": "trained", "nodes": 12, "iterations": 30}
SHORT = {"train": 1000, "test": 300, "seed": 1, "report": False}


def trained(bench="sim-12bit", task="narma10", **settings):
    return mg.run(task, bench=bench, settings=QUICK | settings, **SHORT)


def own_data(inputs, targets, **call):
    call = {"bench": "sim-12bit", "settings": QUICK | {"iterations": 60}} | call
    return mg.run("regress", inputs=inputs, targets=targets, **call)


@pytest.fixture
def circuit(require_tool):
    require_tool("ngspice")
    return lambda celsius=27, **options: open_held_loop(Curve("spice", celsius), **options)


def test_a_trained_drive_beats_the_random_mask_and_is_stored_with_its_run(mgrc):
    words = [f"--set={key}={value}" for key, value in QUICK.items()]
    line = [
        "run",
        "narma10",
        "--bench=sim-12bit",
        "--train=1000",
        "--test=300",
        "--seed=1",
        "--json",
    ]
    mgrc(*line, *words, "--out=first")
    run = mg.load_run("first")
    assert run.metrics.nrmse < 0.6 * run.baselines.random_mask.nrmse
    assert run.drive.trained_parameters == 2 * 30 + 1
    errors = run.drive.validation_nrmse
    assert errors.measured == pytest.approx(errors.predicted, rel=0.05)
    assert "trained parameters" in Path(run.report).read_text(encoding="utf-8")
    assert run.recording.inputs.ndim == 1
    mg.export("first", "first.npz")
    with np.load("first.npz") as exported:
        assert np.ptp(exported["node_bias"]) > 0.01
        assert np.array_equal(exported["node_bias"], run.recording.node_bias)
    again = mgrc(*line, "--settings=first/settings.toml", "--out=again").json
    assert again["metrics"]["nrmse"] == pytest.approx(run.metrics.nrmse, rel=0.05)
    inputs = mg.make_task("narma10", 1, train=1000, test=300).inputs
    assert np.std(run.predict(inputs)[-300:] - run.predictions) < 0.5 * run.metrics.rmse


@pytest.mark.slow
def test_the_gradient_sees_no_held_out_row(monkeypatch, rng):
    lessons, train = [], drive.gradient.train_anew
    monkeypatch.setattr(
        drive.gradient, "train_anew", lambda *a: lessons.append(a[0].lesson) or train(*a)
    )
    u = rng.uniform(-1, 1, 1500)
    y = u * np.roll(u, 2)
    own_data(u, y, train="0:1200", test="1200:1500")
    y[1000:] = rng.normal(size=500)
    own_data(u, y, train="0:1200", test="1200:1500")
    assert len(lessons[0].inputs) < 1000
    assert np.array_equal(lessons[0].targets, lessons[1].targets)


@pytest.mark.slow
def test_noise_stays_at_chance(rng):
    run = own_data(rng.uniform(-1, 1, 1500), rng.normal(size=1500))
    assert run.metrics.nrmse > 0.98
    assert run.drive.learning_curve[-1][1] < run.drive.validation_nrmse.predicted


def test_a_drive_that_is_no_better_is_not_used(monkeypatch):
    def useless(model, start, iterations):
        return start._replace(mask=0 * start.mask), [(1, 1.0)]

    monkeypatch.setattr(drive.gradient, "train_anew", useless)
    run = trained()
    assert not run.drive.used
    assert "It is not used" in " ".join(run.notes)
    assert not run.recording.node_bias.any()
    assert run.metrics.nrmse == pytest.approx(run.baselines.random_mask.nrmse, rel=0.1)


@pytest.mark.parametrize(
    "limit", ["max_drive_v = 2.0", "max_drive_v = 5.0\nmax_slew_v_per_s = 2e4"]
)
@pytest.mark.slow
def test_the_drive_keeps_within_tight_limits_also_for_larger_inputs(edited_bench, limit, rng):
    u = rng.uniform(-1, 1, 1500)
    run = own_data(u, np.sin(9 * u), bench=edited_bench({"max_drive_v = 5.0": limit}))
    assert run.drive.used
    assert np.isfinite(run.predict(np.tile([1.2, -1.2], 200))[-1]).all()


@pytest.mark.slow
def test_a_spike_in_the_validation_stretch_bounds_the_drive(edited_bench, rng):
    u = rng.uniform(-1, 1, 700)
    y = np.sin(9 * u)
    u[[500, 520]] = -2, 2
    bench = edited_bench({"max_drive_v = 5.0": "max_drive_v = 2.0"})
    run = own_data(
        u, y, bench=bench, settings=TINY | {"iterations": 100}, train="0:560", test="560:700"
    )
    assert run.drive.validation_nrmse.predicted is not None  # The guard let it be played.


def test_a_target_that_varies_only_late_is_refused_for_the_right_reason(rng):
    u = rng.uniform(-1, 1, 700)
    with pytest.raises(BadInput, match=r"constant over the \d+ rows that teach it"):
        own_data(u, u * (np.arange(700) > 500), settings=TINY, train="0:560", test="560:700")


@pytest.mark.slow
def test_a_node_that_passes_the_adcs_range_is_calibrated_and_trained(edited_bench):
    bench = edited_bench({"[errors]": '[node]\nkind = "tanh"\n[errors]'})
    errors = trained(bench, **TINY).drive.validation_nrmse
    assert errors.measured == pytest.approx(errors.predicted, rel=0.05)


@pytest.mark.slow
def test_a_trained_session_replays_with_its_settings_file(rng):
    u = rng.uniform(-1, 1, 700)
    y = u * np.roll(u, 1)
    first = own_data(u, y, settings=TINY, out="first", report=False)
    with pytest.raises(BadInput, match=r"settings\.toml"):
        own_data(u, y, settings=TINY, bench="first/session.db")
    again = own_data(u, y, settings="first/settings.toml", bench="first/session.db")
    assert again.metrics.nrmse == pytest.approx(first.metrics.nrmse)


@pytest.mark.slow
def test_a_dry_run_counts_the_refining_that_may_follow(monkeypatch):
    plan = mg.run("narma10", bench="sim-12bit", settings=TINY, dry_run=True, **SHORT)
    assert "Refining the drive on the rig may add" in str(plan)
    monkeypatch.setattr(drive, "AGREEMENT", 0)
    cost, spent_s = plan.benches["sim-12bit"], trained(**TINY).drive.refine_s
    assert 0.7 * cost.refining_s < spent_s + cost.rig_time_s <= cost.refining_s


@pytest.mark.parametrize(
    ("rows", "size", "iterations", "cause"),
    [(300, 1, 0, "iterations"), (300, 0, 5, "targets that vary"), (1, 1, 5, "1 sample")],
)
def test_the_estimator_says_why_it_cannot_train(rows, size, iterations, cause, rng):
    u = rng.uniform(-1, 1, (rows, 1))
    with pytest.raises(BadInput, match=cause):
        DelayReservoir(10, mask="trained", iterations=iterations).fit(u, size * u)


def test_the_estimator_warns_of_a_loop_that_does_not_forget(rng):
    u = rng.uniform(-1, 1, (1000, 1))
    with pytest.warns(ConvergenceWarning, match="does not forget"):
        DelayReservoir(2, mask="trained", iterations=5, theta=1e-3, delay=1).fit(u, u)


@pytest.mark.slow
def test_each_control_is_trained_too():
    run = mg.run("narma10", bench="sim-12bit", settings=QUICK, controls=True, **SHORT)
    controls, linear = run.baselines, run.baselines.linear.nrmse
    assert controls.open_loop.nrmse > 0.7
    assert run.metrics.nrmse < 0.95 * linear < controls.linear_node.nrmse < 1.3 * linear
    (legend,) = run.figures()["outputs"].legends
    assert all(f" {text.get_text()} " in str(run) for text in legend.texts[1:])


@pytest.mark.slow
def test_a_continuous_loop_gains_too():
    run = trained(hold=0, theta=2)
    assert run.metrics.nrmse < 0.7 * run.baselines.random_mask.nrmse


@pytest.mark.slow
def test_it_composes_with_seeds_sweep_and_tune():
    call = {"bench": "sim-12bit", "train": 400, "test": 100, "jobs": 1}
    tiny = {"mask": "trained", "iterations": 30}
    spread = mg.run("narma10", settings=tiny | {"nodes": 20}, seeds=[0, 1], **call)
    assert "random_mask" in {entry.name for entry in spread.summary}
    swept = mg.sweep("narma10", settings=tiny, over={"nodes": [4, 20]}, **call)
    assert swept.best.settings.nodes == 20
    tuned = mg.tune("narma10", settings=tiny | {"nodes": 20}, trials=3, **call)
    assert tuned.best_run.drive.used


@pytest.mark.parametrize(
    ("bench", "settings", "cause"),
    [
        ("sim-shaker", {"mask": "trained"}, "has no twin"),
        ("sim", {"iterations": 5}, "for a trained drive"),
        ("sim", {"mask": "trained", "nodes": 2000}, "at most 1,000 nodes"),
        ("sim", {"mask": "trained", "drift": 3}, "drift must be"),
        ("sim", {"mask": "trained", "gamma": 0}, "no input reaches the loop"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_the_reason(bench, settings, cause):
    with pytest.raises(BadInput, match=cause):
        mg.run("narma10", bench=bench, settings=settings)


def test_the_rigs_own_states_close_the_gap_that_a_second_pole_opens(circuit):
    with circuit(second_pole=0.15) as rig:
        unrefined, refined = (trained(rig, nodes=50, theta=1.5, refine_s=s) for s in (0, 200))
    assert unrefined.drive.refine_s == 0 < refined.drive.refine_s <= 200
    assert refined.drive.validation_nrmse.measured < 0.95 * refined.drive.refinements[0]
    assert refined.metrics.nrmse < 0.95 * unrefined.metrics.nrmse


def test_a_warmer_room_is_borne_or_refreshed(circuit):
    with circuit(27) as rig:
        usual, hardy = trained(rig), trained(rig, drift=0.025)
    inputs = mg.make_task("narma10", 1, train=1000, test=300).inputs
    with circuit(30) as rig:
        error = hardy.predict(inputs, bench=rig)[-300:] - hardy.targets
        assert np.sqrt(np.mean(error**2)) < 1.3 * hardy.metrics.rmse
    with circuit(35) as rig:
        with pytest.raises(MgrcError, match=r"refresh|calibrate"):
            usual.predict(inputs, bench=rig)
        fresh = mg.refresh(usual, bench=rig)
        assert np.isfinite(fresh.predict(inputs, bench=rig)[-1]).all()
    first, old = fresh.refresh.when_trained.nrmse, fresh.refresh.old_readout.nrmse
    assert fresh.metrics.nrmse < 1.3 * first < old
    assert fresh.recording.steps < usual.recording.steps


def test_two_calibrations_give_the_way_that_the_curve_drifts():
    """Here the gain drifts, which is unlike the drift of the scale that is assumed otherwise."""

    class Warm(Curve):
        label = ""

    u = np.linspace(-1.5, 1.5, 50)
    for gain, likeness in ((1.0, pytest.approx(0.3, abs=0.4)), (1.05, pytest.approx(1, abs=0.02))):
        with open_held_loop(Warm(node_gain=gain)) as rig:
            mg.calibrate(bench=rig, report=False)
            assert abs(np.corrcoef(drift_of(rig, 0.02)(u), rig.node()(u))[0, 1]) == likeness


@pytest.mark.slow
def test_a_node_that_is_flat_at_rest_trains_too(edited_bench):
    bench = edited_bench({"[errors]": '[node]\nkind = "sin2"\n[errors]'}, "sim-12bit")
    assert trained(bench, nodes=12, iterations=100).drive.used
