import csv
import shlex
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import Normalize

import mgrc_hw as mg
from mgrc_hw import make_task
from mgrc_hw.drivers.backends.sim import Simulator
from mgrc_hw.errors import BadInput, InstrumentFault
from mgrc_hw.learning.bench import Bench
from mgrc_hw.reports.figures import new_figure, styled
from mgrc_hw.reports.search_figures import heat_map
from mgrc_hw.search.space import parse_axes
from mgrc_hw.search.subject import Subject
from mgrc_hw.search.tune import FINAL_STREAMS
from tests.search.small import HERE, SMALL


@pytest.mark.figures
@pytest.mark.slow
def test_the_default_map_is_eta_by_gamma_and_its_best_point_repeats_in_mgrc_run(mgrc):
    sweep = mgrc("sweep", *SMALL, *HERE, "--bench", "sim-12bit", "--json").json
    best, points = sweep["best"], sweep["points"]
    assert [(name, len(v)) for name, v in sweep["axes"].items()] == [("eta", 10), ("gamma", 10)]
    scored = [point["validation_nrmse"] for point in points if point["status"] == "ok"]
    assert best["validation_nrmse"] == min(scored)
    assert {point["status"] for point in points} == {"ok", "unsafe"}
    with Path(sweep["table"]).open() as file:
        assert [row["status"] for row in csv.DictReader(file)] == [p["status"] for p in points]
    assert "data:image/png" in Path(sweep["report"]).read_text(encoding="utf-8")

    settings = [f"--set={name}={value}" for name, value in best["settings"].items()]
    run = mgrc("run", *SMALL, "--bench", "sim-12bit", *settings, "--json").json
    assert run["metrics"] == pytest.approx(best["metrics"])
    assert run["readout"]["validation_nrmse"] == pytest.approx(best["validation_nrmse"])


def measured(device, problem, point):
    subject = Subject.of(Bench(bench=device), problem, {"nodes": 20}, {"data": 0, "mask": 0})
    return subject.measure(point)


def test_a_point_owes_nothing_to_the_test_part(sim):
    problem = make_task("narma10", train=400, test=100)
    inputs, targets = problem.inputs.copy(), problem.targets.copy()
    inputs[problem.split.test], targets[problem.split.test] = 0.1, np.arange(100)[:, None]
    outcome = measured(sim, problem, {"eta": 1.2})
    assert outcome.status == "ok"
    assert measured(sim, replace(problem, inputs=inputs, targets=targets), {"eta": 1.2}) == outcome


def test_a_point_that_only_the_test_part_would_overdrive_is_unsafe(sim):
    problem = make_task("narma10", train=400, test=100)
    problem.inputs[-1] = 100
    assert [measured(sim, problem, {"gamma": g}).status for g in (0.01, 1)] == ["ok", "unsafe"]


def test_clipped_latched_and_refused_points_are_marked_and_never_chosen(mgrc, edited_bench):
    narrow = edited_bench({"adc_range_v = 1.5": "adc_range_v = 0.6", "noise_v = 0.0002": ""})
    over = ("--over", "gamma=0,0.02,0.6,200", "--set", "bias=0.02", "--bench", narrow)
    sweep = mgrc("sweep", *SMALL, *HERE, *over, "--json").json
    assert [point["status"] for point in sweep["points"]] == ["latched", "ok", "clipped", "refused"]
    assert sweep["best"]["settings"]["gamma"] == 0.02


def test_a_map_with_no_safe_point_is_a_safety_fault(mgrc):
    outcome = mgrc("sweep", *SMALL, *HERE, "--over", "gamma=50,60")
    assert outcome.status == 3
    assert "max_drive_v" in outcome.stderr


def test_an_instrument_fault_stops_the_sweep_and_the_same_command_finishes_it(mgrc, monkeypatch):
    command = ("sweep", *SMALL, *HERE, "--over", "mask=binary,uniform", "--over", "eta=0.5:1.3:3")
    whole = mgrc(*command, "--json").json
    stream, streams = Simulator.stream, []

    def unplugged_once(self, inputs, mask):
        streams.append(1)
        if len(streams) == 5:
            raise InstrumentFault("The cable came out.")
        return stream(self, inputs, mask)

    monkeypatch.setattr(Simulator, "stream", unplugged_once)
    stopped = mgrc(*command, "--out", "map")
    assert stopped.status == 3
    assert "4 finished point(s)" in stopped.stderr
    assert "differs from this one" in mgrc(*command, "--out", "map", "--seed", 1).stderr
    resumed = mgrc(*command, "--out", "map", "--json").json
    assert (resumed["resumed_points"], len(streams)) == (4, 5 + 2 + FINAL_STREAMS)
    assert resumed["points"] == whole["points"]
    assert "is finished" in mgrc(*command, "--out", "map").stderr


def test_the_bifurcation_diagram_follows_the_fixed_point_into_chaos(mgrc):
    rest, fixed, cycle, chaos = mgrc(
        "sweep", "--over", "eta=0.5,1.2,1.4,2.2", *HERE, "--json"
    ).json["points"]
    assert rest["extrema"] == [0]
    assert fixed["extrema"] == pytest.approx([0.2 ** (1 / 8)], abs=1e-5)
    assert len(np.unique(np.round(cycle["extrema"], 2))) < 10 < 100 < len(chaos["extrema"])
    assert fixed["lyapunov_largest"] < -0.01 < 0.01 < chaos["lyapunov_largest"]
    assert chaos["lyapunov_conditional"] < 0


@pytest.mark.figures
@pytest.mark.slow
def test_a_task_map_can_carry_the_exponents(mgrc):
    over = ("--over", "eta=0.5,30", "--over", "gamma=0.1,0.2", "--dynamics")
    sweep = mgrc("sweep", *SMALL, *HERE, *over, "--json").json
    assert [point.get("lyapunov_conditional", 0) < 0 for point in sweep["points"]] == [1, 1, 0, 0]
    assert Path(sweep["report"]).read_text(encoding="utf-8").count("data:image/png") == 3


def test_sweeping_the_nodes_keeps_the_delay_in_proportion():
    swept = mg.sweep("narma10", train=200, test=50, over={"nodes": [40]}, jobs=1)
    ratio = swept.details.held.delay / swept.details.held.nodes
    assert swept.best.settings.delay == pytest.approx(40 * ratio, abs=1)


def test_a_shaker_is_swept_over_its_own_knobs(mgrc):
    over = ("--bench", "sim-shaker", "--over", "slot_s=0.0001,0.003")
    sweep = mgrc("sweep", *SMALL, *HERE, *over, "--json").json
    assert [point["status"] for point in sweep["points"]] == ["unsafe", "ok"]


def test_a_software_model_is_swept_like_a_bench(mgrc):
    over = ("--model", "esn", "--over", "spectral_radius=0.1,0.9")
    sweep = mgrc("sweep", *SMALL, *HERE, *over, "--json").json
    assert sweep["best"]["settings"]["spectral_radius"] == 0.9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--over", "etta"], "Did you mean eta"),
        (["--over", "eta=0.1:1:0.1"], "not a step"),
        (["--over", "eta=0,5:1,5"], "decimal point"),
        (["--over", "eta=2:1"], "below HIGH"),
        (["--over", "eta=nan,1"], "finite"),
        (["--over", "mask"], "Give the values"),
        (["--over", "nodes=10,20"], "both --set and --over"),
        (["--over", "eta", "--over", "eta=1,2"], "twice"),
        (["--over", "eta", "--over", "gamma", "--over", "bias"], "mgrc tune"),
        (["--over", "eta=0:1:1000", "--over", "bias=0:1:1000"], "at most 100,000"),
        (["--set", "gama=1"], "Did you mean gamma"),
        (["--model", "esn", "--bench", "sim"], "no bench"),
    ],
)
def test_a_wrong_command_is_refused_before_anything_is_written(mgrc, options, cause):
    outcome = mgrc("sweep", *SMALL, *options, "--out", "map")
    assert outcome.status == 2
    assert cause in outcome.stderr
    assert not Path("map").exists()


@given(st.text("0123456789.:,-e logna", max_size=14))
def test_any_axis_is_refused_or_gives_finite_distinct_values(spec):
    try:
        (axis,) = parse_axes([f"eta={spec}"])
    except BadInput:
        return
    values = axis.values or axis.range.spaced(axis.count or 5)
    assert len(set(values)) == len(values)
    assert all(isinstance(value, str) or np.isfinite(value) for value in values)


def test_a_sweeps_advice_can_be_pasted_from_a_path_with_spaces(mgrc):
    task = ["narma10", "--train", "200", "--test", "50", "--set", "nodes=10"]
    said = mgrc("sweep", *task, "--over", "eta=0.5,0.9", "--jobs", 1, "--out", "my map").stdout
    advice = shlex.split(said.partition("To run with it:")[2].splitlines()[0])
    assert mgrc("run", *task, *advice).status == 0
    np.savetxt("new.csv", np.random.default_rng(0).uniform(0, 0.5, 300))
    assert mgrc("predict", "my map", "--data", "new.csv").status == 0


def test_a_heat_maps_labels_do_not_run_into_each_other():
    grid = {"eta": np.linspace(0.5, 1.5, 12).tolist(), "gamma": [0.001, 1.0]}
    with styled():
        figure = new_figure(4.8, 7.5)
        axes = figure.subplots()
        heat_map(axes, grid, np.arange(24.0), "error", "viridis", Normalize())
        figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert min(b.x0 - a.x1 for a, b in pairwise(boxes)) > boxes[0].width / 5


@pytest.mark.parametrize("command", [["sweep"], ["tune", "--trials", 3]])
def test_the_best_points_row_gives_its_own_number_of_features(mgrc, command):
    over = ("--over", "nodes=7,13", "--no-report", "--out", "out")
    shown = mgrc(*command, "narma10", "--train", 200, "--test", 50, *HERE, *over).stdout
    (row,) = (line.split() for line in shown.splitlines() if line.startswith(" reservoir "))
    assert int(row[-1]) == mg.load_run("out").recording.states.shape[1]
