"""Seeds, folds, controls, and the way from a run to a manuscript."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mgrc_hw as mg
from mgrc_hw.drivers.backends.sim import Simulator
from mgrc_hw.errors import BadInput, InstrumentFault
from mgrc_hw.search.repeats import parse_seeds, spread
from mgrc_hw.tasks.folds import folds_of

SMALL = {"train": 200, "test": 60, "settings": {"nodes": 20}, "jobs": 1}


@pytest.fixture
def streams(monkeypatch):
    """The length of each stream that a simulator plays. A stream whose number is in it fails."""
    stream, played = Simulator.stream, []

    def counted(self, inputs, mask):
        played.append(sum(map(len, inputs)))
        if played.count("fail") and len(played) == 4:
            raise InstrumentFault("The cable came out.")
        return stream(self, inputs, mask)

    monkeypatch.setattr(Simulator, "stream", counted)
    return played


@pytest.mark.slow
def test_each_repeat_is_the_run_of_its_seed_and_keeps_no_states():
    benches = ["sim", "sim-12bit"]
    result = mg.run("narma10", bench=benches, seeds="0-2", out="out", **SMALL | {"jobs": 2})
    entries = {entry["name"]: entry for entry in result.summary}
    assert list(entries) == [*benches, "linear", "nvar"]
    alone = [mg.run("narma10", bench="sim-12bit", seed=seed, **SMALL) for seed in range(3)]
    ours, theirs = np.transpose([(r.metrics["nrmse"], r.baselines["nvar"]["nrmse"]) for r in alone])
    entry = entries["sim-12bit"]
    assert entry["values"] == pytest.approx(ours)
    assert (entry["low"], entry["median"], entry["high"]) == pytest.approx(sorted(ours))
    assert entry["against"]["nvar"]["values"] == pytest.approx(ours - theirs)
    assert entry["against"]["nvar"]["wins"] == np.sum(ours < theirs)
    assert not list(Path("out").rglob("bench-*.db"))
    kept = mg.run("narma10", seeds=[0, 1], keep_states=True, out="kept", **SMALL)
    assert mg.open_session(kept.repeats[0]["session"]).complete


def test_repeats_that_were_stopped_resume(streams):
    whole = mg.run("narma10", seeds="0-4", **SMALL)
    streams[:] = ["fail"]
    with pytest.raises(InstrumentFault):
        mg.run("narma10", seeds="0-4", out="out", **SMALL)
    resumed = mg.run("narma10", seeds="0-4", out="out", **SMALL)
    assert (resumed.resumed, len(streams)) == (2 * 3, 1 + 5 + 1)
    assert resumed.summary == whole.summary


@pytest.mark.slow
def test_folds_share_one_recording_and_noise_stays_at_chance(streams, rng):
    result = mg.run(
        "forecast", inputs=rng.normal(size=1500), folds=4, settings={"nodes": 20}, jobs=1
    )
    assert streams == [1499]
    assert all(len(entry["values"]) == 4 and entry["low"] > 0.98 for entry in result.summary)


@given(st.integers(2, 6), st.integers(1, 30))
def test_each_row_is_tested_once_and_a_gap_keeps_it_from_the_training_rows(count, horizon):
    problem = mg.make_task("forecast", inputs=np.sin(np.arange(1200) ** 1.1), horizon=horizon)
    splits = folds_of(problem, count).values()
    assert np.array_equal(np.concatenate([split.test for split in splits]), problem.split.rows)
    for split in splits:
        assert np.abs(split.train[:, None] - split.test).min() > 50 + horizon


@pytest.mark.slow
def test_a_group_is_never_on_both_sides_and_what_only_it_tells_stays_at_chance(write_table, rng):
    """Each rig has a look of its own and one label, which folds that mix the rigs would learn."""
    rig = np.arange(240) // 3
    values = rng.normal(size=(80, 12))[rig] + 0.1 * rng.normal(size=(240, 12))
    columns = {f"x{k}": values[:, k] for k in range(12)}
    data = write_table("cases.csv", label=rig % 2, rig=rig // 20, **columns)
    result = mg.run("classify", data=data, group="rig", folds="rig", settings={"nodes": 30}, jobs=1)
    assert [row["rows"]["test"] for row in result.repeats[:4]] == [60] * 4
    assert all(np.mean(entry["values"]) < 0.67 for entry in result.summary)


@pytest.mark.parametrize("count", [3, 6, 10, 25])
def test_the_medians_interval_covers_as_often_as_it_says(count, rng):
    found = [spread(rng.exponential(size=(count, 1))) for _ in range(400)]
    covered = np.mean([each["interval"][0] <= np.log(2) <= each["interval"][1] for each in found])
    assert covered == pytest.approx(found[0]["confidence"], abs=0.06)
    assert count < 6 or found[0]["confidence"] >= 0.95


@given(st.text("0123456789-, ", max_size=9))
def test_any_seeds_are_refused_or_are_distinct_and_few(text):
    try:
        seeds = parse_seeds(text)
    except BadInput:
        return
    assert 2 <= len(set(seeds)) == len(seeds) <= 1000


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.slow
def test_the_open_loop_lacks_memory_and_the_linear_node_products(rng, calibrated):
    u = rng.uniform(-1, 1, 1500)
    targets = np.column_stack([np.roll(u, 3), u**2])
    if calibrated:
        mg.calibrate(bench="sim-12bit")
    settings = {"nodes": 40, "eta": 0.8, "gamma": 0.2, "bias": 0.3, "p": 2}
    run = mg.run(
        "regress", inputs=u, targets=targets, bench="sim-12bit", controls=True, settings=settings
    )
    memory, square = (run.by_target[f"target {k}"] for k in (1, 2))
    assert memory["baselines"]["open_loop"]["nrmse"] > 0.98 > memory["nrmse"]
    assert square["baselines"]["linear_node"]["nrmse"] > 0.98 > square["nrmse"]
    assert (
        memory["baselines"]["linear_node"]["nrmse"]
        < 0.1
        > square["baselines"]["open_loop"]["nrmse"]
    )


@pytest.mark.slow
def test_a_dry_run_sends_nothing_and_foretells_the_run(mgrc, streams):
    command = (
        "run",
        "narma10",
        "--train",
        2000,
        "--set",
        "nodes=50",
        "--bench",
        "sim-12bit",
        "--json",
    )
    plan = mgrc(*command, "--dry-run").json
    assert (streams, list(Path().iterdir())) == ([], [])
    recording = mg.open_session(mgrc(*command, "--no-report").json["session"])
    drive = recording.settings.drive
    assert plan["rig_time_s"] == pytest.approx(sum(streams[:2]) * 50 * drive.slot_s)
    assert plan["disk_bytes"] == pytest.approx(recording.path.stat().st_size, rel=0.1)
    sent = drive.gain_v * np.outer(recording.inputs, recording.mask) + drive.offset_v
    assert (
        plan["peak_drive_v"]
        >= np.abs(sent + 2 * recording.states).max()
        > plan["peak_drive_v"] / 1.5
    )


def test_runs_are_listed_and_filtered_and_a_damaged_folder_is_skipped(mgrc):
    first = mg.run("narma10", **SMALL).save("runs/a", report=False)
    mg.run("henon", model="esn", **SMALL).save("runs/b", report=False)
    Path(shutil.copytree("runs/a", "runs/broken"), "result.json").write_text('{"version": 1, "me')
    listed = mgrc("runs", "--json").json
    assert [row["task"] for row in listed["runs"]] == ["narma10", "henon"]
    assert "broken" in listed["skipped"][0]["reason"]
    assert [row["score"] for row in mg.runs(bench="sim").runs] == [first.metrics["nrmse"]]
    assert [row["model"] for row in mg.runs(task="hen*").runs] == ["esn"]
    assert not mg.runs(since="2999-01-01").runs


@pytest.mark.slow
def test_a_manuscript_has_figures_of_a_columns_width_with_their_data(mgrc, write_table, rng):
    u = rng.uniform(-1, 1, 600)
    data = write_table("50%_d.csv", u=u, **{"=a_b&c": np.roll(u, 1), "y": u**2})
    run = mg.run("regress", data=data, input="u", target=["=a_b&c", "y"], settings={"nodes": 20})
    written = mgrc("report", run.save("run", report=False).folder, "--json").json
    for figure in written["figures"]:
        width_pt = float(re.search(rb"/MediaBox \[ ?0 0 ([\d.]+)", Path(figure).read_bytes())[1])
        assert width_pt == pytest.approx(85 / 25.4 * 72)
    with Path("run/manuscript/outputs.csv").open(encoding="utf-8") as file:
        drawn = [float(row["y"]) for row in csv.DictReader(file) if row["series"] == "reservoir"]
    assert drawn[:120] == pytest.approx(run.predictions[:, 0])
    assert r"=a\_b\&c" in Path("run/manuscript/table-2-result.tex").read_text("utf-8")
    assert "'=a_b&c" in Path("run/manuscript/table-2-result.csv").read_text("utf-8")
    assert r"50\%\_d.csv" in Path("run/manuscript/methods.tex").read_text("utf-8")
    assert f"η = {run.settings['eta']:g}" in written["methods"]
    assert mg.report(run, figures="svg", width="double")["figures"][0].endswith(".svg")


def test_a_method_has_one_colour_in_every_figure():
    run = mg.run("lorenz", model=["bench", "esn"], free_run=20, **SMALL)
    lines = [line for f in run.figures().values() for axes in f.axes for line in axes.lines]
    colours = {(line.get_label(), line.get_color()) for line in lines if line.get_label()[0] != "_"}
    assert len(colours) == len(dict(colours)) == len({colour for _, colour in colours}) == 5


def test_a_dry_run_counts_the_free_runs(monkeypatch):
    play, played = Simulator._play, []

    def counted(self, *arguments):
        for chunk in play(self, *arguments):
            played.append(chunk.states.size)
            yield chunk

    monkeypatch.setattr(Simulator, "_play", counted)
    plan = mg.run("lorenz", free_run=20, dry_run=True, **SMALL)
    slot_s = mg.run("lorenz", free_run=20, **SMALL).device["slot_s"]
    assert plan.rig_time_s == pytest.approx(sum(played) * slot_s)


def test_a_free_run_that_is_longer_than_a_fold_is_refused():
    with pytest.raises(BadInput, match="too few for free_run=60"):
        mg.run("lorenz", free_run=60, folds=5, **SMALL)


def test_two_benches_of_one_name_are_not_given_one_score(sim):
    with pytest.raises(BadInput, match="one name"):
        mg.run("narma10", bench=[sim, "sim"], **SMALL)


def test_folds_record_the_seeds_that_they_used():
    result = mg.run("narma10", folds=2, seed=3, mask_seed=5, **SMALL)
    assert result.provenance["seeds"] == {"data": 3, "mask": 5}


def test_a_misspelt_member_of_the_test_group_is_not_trained_on(rng):
    cases = {"inputs": rng.normal(size=(30, 8)), "targets": np.arange(30) % 2}
    cases["group"] = np.repeat(["ann", "george", "theo"], 10)
    assert len(mg.make_task("classify", **cases, test="group=theo, george").split.test) == 20
    with pytest.raises(BadInput, match="Did you mean george"):
        mg.make_task("classify", **cases, test="group=theo,goerge")


def test_repeats_do_not_resume_with_other_states(rng):
    u, states = rng.normal(size=500), rng.normal(size=(500, 4))
    options = {"inputs": u, "targets": u**2, "folds": 2, "jobs": 1, "out": "out"}
    mg.run("regress", states=states[:, :2], **options, report=False)
    Path("out/result.json").unlink()  # As a kill at the very end leaves it.
    with pytest.raises(BadInput, match="differs from this one in: task and data"):
        mg.run("regress", states=states[:, 2:], **options)
