"""A newcomer's slips are answered with what to type instead."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import mgrc_hw as mg
from mgrc_hw.bench import locate
from mgrc_hw.errors import BadInput, nearest

SMALL = {"train": 100, "test": 30, "settings": {"nodes": 5}, "report": False}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    for name in ("first", "runs/older", "runs/newer"):
        mg.run("narma2", out=folder / name, **SMALL)
    mg.run("narma2", seeds="0-1", jobs=1, out=folder / "spread", **SMALL)
    shutil.copy(locate("sim-12bit"), folder / "rig.toml")
    (folder / "record.csv").write_text("1\n2\n")
    return folder


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("train narma10", "Use mgrc run TASK"),
        ("stream first", "Use mgrc predict RUN --data -"),
        ("run narma10 --nodes 50", "write --set nodes=VALUE"),
        ("run narma10 --bnech sim", "Did you mean --bench?"),
        ("run narma10 --dry_run", "Did you mean --dry-run?"),
        ("run narma10 --set nodes=50 eta=0.5", "Did you mean --set eta=0.5?"),
        ("run narma10 --set nodes 50", "Write --set nodes=VALUE"),
        ("run narma10 --set nodes=50,eta=0.5", "--set eta=1 --set gamma=2"),
        ("run narma10 --set train=500", "an option of its own, --train"),
        ("run narma10 --settings nodes=50", "as in --set nodes=50"),
        ("run narma10 --delay 50", "as in --set nodes=50"),
        ("run narma10 --out my run", "quotes round a name"),
        ("run narma10 --bench rig", "Did you mean rig.toml?"),
        ("run narma10 --bench sim12bit", "Did you mean sim-12bit?"),
        ("run narma10 --bench my-port", "needs a bench file"),
        ("run record.csv", "regress or classify, and add --data FILE"),
        ("run regress --data recrod.csv", "Did you mean record.csv?"),
        ("predict first record.csv", "Did you mean --data record.csv?"),
        ("check rig.toml", "Did you mean --bench rig.toml?"),
        ("firmware pico.uf2", "Did you mean --out pico.uf2?"),
    ],
)
def test_a_mistyped_line_gets_its_remedy(lab, mgrc, monkeypatch, line, remedy):
    monkeypatch.chdir(lab)
    outcome = mgrc(*shlex.split(line))
    assert (outcome.status, remedy in outcome.stderr) == (2, True), outcome.stderr


@pytest.mark.parametrize(
    "command", ["predict {} --data -", "deploy {}", "refresh {}", "report {}", "export {} a.npz"]
)
@pytest.mark.parametrize(
    ("named", "remedy"),
    [
        ("frist", "Did you mean first?"),
        ("narma10", "mgrc runs lists"),
        ("first/result.json", "Name its folder, first."),
        ("runs", f"the newest: {Path('runs/newer')}"),
    ],
)
def test_a_path_that_is_no_run_leads_to_one(lab, mgrc, monkeypatch, command, named, remedy):
    monkeypatch.chdir(lab)
    outcome = mgrc(*command.format(named).split())
    assert (outcome.status, remedy in outcome.stderr) == (2, True), outcome.stderr


@pytest.mark.parametrize(
    "use",
    [
        mg.deploy,
        mg.refresh,
        mg.inspect,
        lambda run: mg.predict(run, inputs=np.zeros(9)),
        lambda run: mg.stream(run, [0.0]),
        lambda run: mg.export(run, "a.npz"),
    ],
)
def test_a_comparison_is_told_from_a_run_as_a_folder_and_as_a_result(lab, use):
    unsaved = mg.load_result(lab / "spread")
    unsaved.folder = None
    for spread in (lab / "spread", mg.load_result(lab / "spread"), unsaved):
        with pytest.raises(BadInput, match=r"compares seeds.*without seeds="):
            use(spread)


def test_a_sweep_predicts_with_its_best_run_as_its_folder_does():
    sweep = mg.sweep("narma2", over={"eta": [0.3, 0.6]}, jobs=1, **SMALL)
    inputs = np.linspace(0, 0.5, 300)
    answers = mg.predict(sweep, inputs=inputs).predictions
    np.testing.assert_array_equal(answers, sweep.best_run.predict(inputs))


def test_slips_in_python_get_their_remedy(lab):
    with pytest.raises(BadInput, match=r"settings=\{'nodes': 50\}"):
        mg.run("narma10", eta=0.5)
    with pytest.raises(BadInput, match="The task comes first"):
        mg.run(np.zeros(9))
    with pytest.raises(AttributeError, match=r"It has: .*\bmetrics\b"):
        _ = mg.load_run(lab / "first").nrmse


def test_a_run_finds_its_bench_file_from_another_folder(lab, monkeypatch):
    shutil.copy(lab / "rig.toml", "rig.toml")
    folder, inputs = mg.run("narma2", bench="rig.toml", out="a", **SMALL).folder, np.zeros(300)
    assert mg.inspect(mg.predict(folder, inputs=inputs, out="b")).bench == "rig.toml"
    monkeypatch.chdir(lab)  # It has another file of that name.
    moved = mg.predict(folder, inputs=inputs, out=folder.with_name("c"))
    assert Path(mg.inspect(moved).bench) == folder.with_name("rig.toml")
    monkeypatch.chdir(folder)
    folder.with_name("rig.toml").unlink()
    with pytest.raises(BadInput, match=r"rig\.toml', which is no longer there"):
        mg.predict(folder, inputs=inputs)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("ens", "esn"), ("PNG", "png"), ("train", "trained"), ("random", None), ("jpg", None)],
)
def test_only_a_near_name_is_suggested(typed, meant):
    assert nearest(typed, ["esn", "png", "trained", "uniform"]) == meant


def test_the_list_of_commands_is_sorted_and_cuts_no_summary(mgrc):
    listed = mgrc("--help").stdout.partition("Commands:")[2]
    assert "..." not in listed
    assert listed.index(" chaos ") < listed.index(" check ")
