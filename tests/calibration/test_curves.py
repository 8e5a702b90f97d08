"""Nodes that are not Mackey-Glass: finding their curve, and running on it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sim.daq
from benchmarks.calibration import SHAPES, errors_of, fitted
from benchmarks.calibration_plants import Plant
from benchmarks.calibration_rigs import SETTINGS, errors_on_rig_and_twin
from mgrc_hw import acquire, open_bench
from mgrc_hw.bench import open_config, read_bench
from mgrc_hw.drivers.backend import NodeTable
from mgrc_hw.drivers.backends.sim import Simulator
from mgrc_hw.drivers.probes import stale_fault
from mgrc_hw.errors import UnsafeDrive
from mgrc_hw.experiments.calibrate.record import calibrate
from mgrc_hw.experiments.calibrate.twin import twin
from mgrc_hw.storage import calibrations
from sim.mcu.board import virtual_board
from sim.plants import Curve

WIDER = {"adc_range_v = 1.5": "adc_range_v = 2.2"}
U = np.linspace(-4, 4, 161)
CURVES = {
    "tanh": np.tanh,
    "sin2": lambda u: np.sin(u) ** 2,
    "table": lambda u: 0.5 * np.sin(1.3 * u) + 0.3 * np.exp(-4 * (u - 1) ** 2) + 0.1,
}


def table_of(curve):
    return NodeTable(kind="table", input_v=2 * U, output_v=2 * curve(U))


@pytest.fixture
def really(monkeypatch):
    """Give every simulator this curve, while its bench file and its guard know nothing of it."""

    def wire(curve):
        node, plant = table_of(curve).curve(2.0), Simulator._plant

        def hidden(self):
            own = plant(self)
            return own if str(self._config.name).startswith("twin") else replace(own, node=node)

        monkeypatch.setattr(Simulator, "_plant", hidden)

    return wire


@pytest.fixture
def stating(edited_bench):
    """The 12-bit simulator with another node, and an ADC that has room for it."""

    def edit(node):
        return read_bench(edited_bench(WIDER)).model_copy(update={"node": node})

    return edit


@pytest.mark.parametrize(
    ("shape", "kind", "family"),
    [
        ("sin2", "sin2", "sin2"),
        ("tanh", "tanh", "tanh"),
        ("circuit, 45 C", "table", "mackey-glass"),
        ("random", "table", None),
    ],
)
def test_finds_the_curve_from_one_record(shape, kind, family, rng, require_tool):
    if "circuit" in shape:
        require_tool("ngspice")
    plant = Plant(shape=SHAPES[shape](rng), offset_v=0.1 if shape == "sin2" else 0.01)
    fit = fitted(plant, rng, samples=1, steps=20)
    assert (fit.node.kind, fit.family) == (kind, family)
    curve, _, gamma = errors_of(fit, plant)
    assert curve < 0.003
    assert gamma < 0.005
    if kind != "table":
        for name in ("eta", "scale_v", "offset_v"):
            true = getattr(plant, name)
            assert fit.parameters[name].value == pytest.approx(true, rel=0.005, abs=0.003)


@pytest.mark.parametrize(
    ("stated", "kind"), [("tanh", "sin2"), ("sin2", "tanh"), ("tanh", "table")]
)
@pytest.mark.slow
def test_a_bench_that_names_the_wrong_node_runs_on_the_right_one(
    really, stating, stated, kind, rng
):
    really(CURVES[kind])
    inputs, point = rng.uniform(-1, 1, 300), {"eta": 0.4, "gamma": 1.7, "theta": 1, "delay": 7}
    with open_config(stating(NodeTable(kind=stated)), "rig") as device:
        record = calibrate(device).record
        assert record.kind == device.node().kind == kind
        assert stale_fault(device) is None
        double, drive = twin(device), device.configure(**point).drive
        states = acquire(device, inputs, np.ones(3)).states
        # The simulator's hidden gain error is 3%, and x = 1 is 2 V.
        commanded = 0.4 / record.correction.eta_factor
        true_v = 1.03 * commanded * 2 * np.abs(CURVES[kind](U)).max()
        assert true_v < drive.feedback_v < 1.04 * true_v
        really(lambda u: CURVES[kind](u) + 0.05 * np.sin(3 * u))
        assert "no longer answers" in str(stale_fault(device))
    with open_config(double.config, "twin") as device:
        device.configure(**double.settings(**point))
        error = acquire(device, inputs, np.ones(3)).states - states
    assert np.sqrt(np.mean(error[50:] ** 2)) < 0.006 * states.std()


def test_a_table_in_the_bench_file_gives_eta_its_meaning(stating):
    with open_config(stating(table_of(CURVES["table"])), "rig") as device:
        record = calibrate(device).record
        assert device.node()(U) == pytest.approx(CURVES["table"](U), abs=0.003)
    assert record.correction.eta_factor == pytest.approx(1.03, rel=2e-3)


@pytest.mark.figures
@pytest.mark.slow
def test_a_record_that_falls_short_of_the_drive_says_so(really, mgrc, edited_bench):
    really(CURVES["table"])
    tanh = WIDER | {"[limits]": '[node]\nkind = "tanh"\n[limits]'}
    whole = mgrc("calibrate", "--bench", edited_bench(tanh), "--json").json
    assert (whole["node"], whole["covers_drive_range"]) == ("table", True)
    input_v, output_v = (np.array(whole["transfer_curve"][k]) for k in ("input_v", "output_v"))
    true_v = whole["commanded"]["eta"] * 1.03 * 2 * CURVES["table"](input_v / 2 + 0.006)
    assert output_v == pytest.approx(true_v, abs=0.02 * true_v.std())
    held_back = edited_bench(tanh | {"max_drive_v = 5.0": "max_drive_v = 9.0\nmax_rms_v = 3.0"})
    part = mgrc("calibrate", "--bench", held_back, "--json").json
    assert not part["covers_drive_range"]
    assert "does not cover all that a task may drive" in Path(part["report"]).read_text("utf-8")


def test_a_record_of_version_1_keeps_its_id():
    for path in (Path(__file__).parents[1] / "package/stored").glob("0.[12].0/**/00001-*.json"):
        record = calibrations.load(path)
        assert record.model_dump(mode="json") == json.loads(path.read_text("utf-8"))
        assert record.curve().p == record.value("p")
    assert record.version == 1


def test_the_twin_of_a_board_with_the_circuit_predicts_its_errors(tmp_path, require_tool):
    require_tool("avr-gcc")
    require_tool("ngspice")
    with (
        virtual_board(tmp_path, node="spice", node_gain=1.04) as board,
        open_bench(board.bench) as device,
    ):
        result = calibrate(device)
        assert not result.uncovered
        assert result.record.correction.eta_factor == pytest.approx(1.04, rel=0.005)
        assert result.record.value("scale_v") == pytest.approx(2, rel=0.005)
        rig, double = errors_on_rig_and_twin(device, SETTINGS[-1], train=400)
        assert double == pytest.approx(rig, rel=0.05)
        # The strongest drive that the twin allows is one that the rig allows too.
        with open_config(twin(device).config, "twin") as model:
            drive = model.configure(eta=1.5, gamma=1, bias=0).drive
            room = (model.info.limits.max_drive_v - drive.feedback_v) / drive.gain_v
        device.configure(eta=1.5, gamma=1, bias=0)
        acquire(device, [-room, room], np.ones(20))
        with pytest.raises(UnsafeDrive):
            acquire(device, [-1.1 * room, 1.1 * room], np.ones(20))


def test_an_analog_loop_with_the_circuit_passes_its_own_check(tmp_path, require_tool):
    require_tool("ngspice")
    with sim.daq.serve(tmp_path, node="spice") as bench, open_bench(bench) as device:
        result = calibrate(device)
        assert stale_fault(device) is None
    true_v = Curve("spice")(result.fit.curve_input_v, 1.2)
    assert np.std(result.fit.curve_v - true_v) < 0.003 * true_v.std()
    assert not result.uncovered
