"""What a newcomer types, and what they may paste from the answer."""

import csv
import shlex
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import Normalize
from scipy.ndimage import gaussian_filter1d

from mgrc_hw import acquire, make_mask, read_signal
from mgrc_hw.errors import BadInput, import_extra
from mgrc_hw.reports.figures import new_figure, styled
from mgrc_hw.reports.search_figures import heat_map


def test_a_missing_extra_can_be_installed_without_a_checkout():
    with pytest.raises(BadInput, match=r'pip install "mgrc_hw\[cnn\]"'):
        import_extra("no_such_library", "cnn")


def test_a_count_of_nodes_in_place_of_the_mask_is_not_played_as_a_gain(sim):
    with pytest.raises(BadInput, match=r"make_mask\(10\)"):
        acquire(sim, np.linspace(0, 1, 50), 10)


def test_a_bare_column_name_is_not_taken_letter_by_letter():
    Path("a.csv").write_text("x,y,xy\n0.5,2,7\n0.1,4,8\n0.3,3,6\n")
    signal = read_signal("a.csv")
    assert signal.select("xy").tolist() == signal.on_grid("xy").tolist() == [[7], [8], [6]]


@pytest.mark.parametrize("layout", ["long", "wide"])
def test_predictions_call_each_case_what_its_file_does(mgrc, layout):
    rng = np.random.default_rng(0)
    ids = [str(n) for n in rng.permutation(30)]
    lines = ["trial,label," + ("x" if layout == "long" else ",".join(f"x{n}" for n in range(20)))]
    for name in ids:
        odd = int(name) % 2
        head, values = f"{name},{'ab'[odd]},", (odd + rng.normal(0, 0.05, 20)).astype(str)
        lines += [head + v for v in values] if layout == "long" else [head + ",".join(values)]
    Path("cases.csv").write_text("\n".join(lines) + "\n")
    trained = mgrc("run", "classify", "--data", "cases.csv", "--set", "nodes=10", "--out", "run")
    assert trained.status == 0, trained.stderr
    table = Path(mgrc("predict", "run", "--data", "cases.csv", "--json").json["predictions"])
    rows = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    assert [(r["case"], r["decision"]) for r in rows] == [(n, "ab"[int(n) % 2]) for n in ids]


@pytest.mark.parametrize("drift_codes", [0, 70])
def test_a_quiet_channel_on_a_coarse_converter_is_not_chaotic(mgrc, drift_codes):
    noise = gaussian_filter1d(np.random.default_rng(0).normal(size=20_000), 5)
    codes = np.round(0.3 + np.linspace(0, drift_codes, 20_000) + 0.35 * noise / noise.std())
    np.savetxt("scope.csv", 0.004 * codes)
    (record,) = mgrc("chaos", "scope.csv", "--out", "report", "--json").json["records"]
    assert record["verdict"] == "noise"
    assert "flickers" in record["reason"]


def test_a_runs_folder_can_be_inspected(mgrc, sim):
    acquire(sim, np.zeros(9), make_mask(5), session="run/session.db")
    assert mgrc("inspect", "run", "--json").json["samples"] == 9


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


def test_a_record_that_determines_no_delay_is_not_said_to_show_the_kind_of_feedback(mgrc, lab_data):
    said = mgrc("calibrate", "--data", lab_data / "labfiles/picoscope_2ch.csv").stdout
    assert "The feedback is undetermined" in said


def test_predictions_number_the_cases_of_a_ts_file(mgrc):
    steps = np.arange(12)
    cases = [f"{','.join(map(str, np.sin((1 + n % 2) * steps + n)))}:{n % 2}" for n in range(10)]
    Path("cases.ts").write_text("\n".join(["@classLabel true 0 1", "@data", *cases]))
    mgrc("run", "classify", "--data", "cases.ts", "--set", "nodes=10", "--out", "run")
    table = Path(mgrc("predict", "run", "--data", "cases.ts", "--json").json["predictions"])
    numbers = [line.partition(",")[0] for line in table.read_text().splitlines()[1:]]
    assert numbers == [str(n) for n in range(1, 11)]
