"""What `deploy` writes and refuses, and forecasts in closed loop on both boards."""

import shutil
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mgrc_hw as mg
from mgrc_hw.errors import BadInput, UnsafeDrive
from mgrc_hw.learning.bench import Bench
from mgrc_hw.learning.deploy import Wiring, _pin_ranges, stored_model
from mgrc_hw.learning.encoding import Encoding
from mgrc_hw.learning.reservoir import Reservoir
from mgrc_hw.tasks.problem import Layout
from mgrc_hw.tasks.speech import FrontEnd
from sim.mcu.board import virtual_board
from tests.deploy.conftest import SMALL, tones


def test_the_command_needs_only_the_model_file_and_never_overwrites(trained, mgrc):
    Path("run").mkdir()
    shutil.copy(trained("narma").folder / "model.npz", "run")
    printed, result = mgrc("deploy", "run", "--json").json, mg.deploy("run")
    assert result.uf2 is None
    assert {key for key in printed if printed[key] != result[key]} == {"provenance", "uf2", "notes"}
    assert "--set drift=" in printed["notes"][0]
    assert mg.load_result(result.save("saved").folder) == result
    assert Path("saved/deployed.uf2").read_bytes() == Path("run/deployed.uf2").read_bytes()
    shown = mgrc("deploy", "run", "--pin-range", "-1:1", "--pwm-range", "0:2", "--rate", 5).stdout
    assert all(text in shown for text in ("-1 to 1", "0 to 2", "5 times", "deployed-2.uf2"))
    assert "never overwritten" in mgrc("deploy", "run", "--out", "run/deployed.uf2").stderr


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("narma", "--rate 1e5", "--rate is 100000 samples a second, and the board answers at most"),
        ("narma", "--rate 0", "cannot be 0"),
        ("narma", "--rate nan", "cannot be nan"),
        ("narma", "--source serial --rate 5", "--rate is for pins"),
        ("narma", "--source usb", "Unknown source"),
        ("narma", "--pin-range 1:1", "two different numbers"),
        ("narma", "--pwm-range 0-1", "two different numbers"),
        ("narma", "--pin-range 0:1 --pin-range 0:2", "for each of 1 inputs"),
        ("narma", "--pwm-output 2", "Unknown output '2'"),
        ("narma", "--window 0", "whole number from 1"),
        ("narma", "--window 100000", "cannot hold"),
        ("narma", "--out model.bin", "ends in .uf2"),
        ("cases", "--pwm-range 0:1", "gives the class"),
    ],
)
def test_options_that_cannot_work_are_refused(trained, mgrc, name, options, cause):
    outcome = mgrc("deploy", trained(name).folder, *options.split())
    assert (outcome.status, cause in outcome.stderr) == (2, True), outcome.stderr
    assert not [*trained(name).folder.glob("*.uf2")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "linear"}, "Only a circuit can be deployed, and this run is of linear"),
        ({"bench": "sim-12bit", "settings": SMALL}, "sim-12bit, which is not a Raspberry Pi Pico"),
    ],
)
def test_a_run_that_is_not_a_picos_is_refused(options, cause):
    with pytest.raises(BadInput, match=cause):
        mg.deploy(mg.run("narma10", train=100, test=50, **options))


def test_what_the_board_lacks_is_refused(lab, rng):
    device, train = lab
    heard = train("cases").trained()
    with pytest.raises(BadInput, match="front end"):
        stored_model(replace(heard, layout=replace(heard.layout, front_end=FrontEnd)), Wiring())
    data = {"inputs": rng.random((150, 4)), "washout": 10, "bench": device, "settings": SMALL}
    with pytest.raises(BadInput, match="at most 16 outputs, and this has 17"):
        mg.deploy(mg.run("regress", targets=rng.random((150, 17)), **data))
    run = mg.run("regress", targets=rng.random(150), **data)
    assert mg.deploy(run).source == "serial"
    with pytest.raises(BadInput, match="3 pins for sensors, and this run has 4"):
        mg.deploy(run, source="pin")


def limited(model, **limits):
    """As if it had been trained within these limits, on a bench whose file is gone."""
    model = deepcopy(model)
    state = model.model.state
    state["bench"] = state["bench_file"] = "gone.toml"
    state["board"]["config"]["limits"] |= limits
    return model


@pytest.mark.parametrize(
    "limit",
    [{"band_hz": (10, 100)}, {"max_slew_v_per_s": 1e3}, {"max_rms_v": 0.1}, {"max_drive_v": 0.5}],
)
def test_a_limit_that_the_board_could_pass_is_refused(trained, limit):
    model = trained("narma").trained()
    with pytest.raises(UnsafeDrive, match=next(iter(limit))):
        stored_model(limited(model, **limit), Wiring())


def test_no_order_of_held_samples_passes_the_slew_limit(trained):
    run, widths = trained("narma"), set()
    encoding, drive = run.trained().model.state["encoding"], run.recording.settings.drive
    for step_v in (3, 4, 5, 6, 7):
        with suppress(UnsafeDrive):
            model = limited(run.trained(), max_slew_v_per_s=step_v / drive.slot_s)
            low, high = stored_model(model, Wiring())[1]["inputs"][0]["held_within"]
            inputs = np.c_[[low, low, high, high, low]] * encoding["scale"] + encoding["shift"]
            masked = inputs @ encoding["mask"] + encoding["node_bias"] / run.settings.gamma
            assert drive.gain_v * np.abs(np.diff(masked.ravel())).max() < step_v
            widths.add(high - low)
    assert len(widths) > 1


def test_a_limit_that_was_lowered_since_holds_from_any_folder(trained, tmp_path):
    model = trained("narma").trained()
    text = Path(model.model.state["bench_file"]).read_text()
    (lowered := tmp_path / "rig.toml").write_text(text.replace("drive_v = 5.0", "drive_v = 0.5"))
    model.model.state.update(bench="elsewhere/rig.toml", bench_file=str(lowered))
    with pytest.raises(UnsafeDrive, match="max_drive_v"):
        stored_model(model, Wiring())


def test_the_pico_runs_free_as_it_does_through_the_host(lab, monkeypatch):
    options = {"embed": "2,3", "washout": 20, "free_run": 20, "settings": SMALL}
    with monkeypatch.context() as patch:
        patch.setattr(Bench, "states", lambda self, inputs, own=Bench.states: own(self, inputs[:]))
        run = mg.run("forecast", inputs=tones(400), bench=lab[0], **options)
        ahead = mg.predict(run, inputs=tones(90), bench=lab[0], free_run=20).details.free_run
    monkeypatch.setattr(Bench, "run_free", Reservoir.run_free)
    by_host = mg.predict(run, inputs=tones(90), bench=lab[0], free_run=20).details.free_run
    assert ahead == pytest.approx(by_host, abs=0.03)
    assert ahead[:4, 0] == pytest.approx(tones(4, 90), abs=0.3)


def test_the_nano_runs_free_by_waiting_and_cannot_be_deployed(require_tool, tmp_path):
    require_tool("avr-gcc")
    options = {"embed": "2,3", "washout": 20, "free_run": 18, "train": 100, "test": 20}
    with virtual_board(tmp_path) as board:
        changes = {"nodes": 10, "theta": 0.5}
        run = mg.run("forecast", inputs=tones(200), bench=board.bench, settings=changes, **options)
    assert run.free_run.valid_steps > 5
    with pytest.raises(BadInput, match="not a Raspberry Pi Pico"):
        mg.deploy(run)


@pytest.mark.parametrize("low", np.linspace(-0.9, 0.7, 9))
def test_volts_that_reach_either_end_of_the_pin_are_taken_as_they_are(low):
    layout = Layout(input_names=("a", "b"), units=("V", "mV"))
    least, most, share = np.array([0, 700]), np.array([1.7, 3300]), 0.5**0.5
    scale = share * (1 - low) / (most - least)
    choices = {"input_low": low, "input_high": 1}
    encoding = Encoding(np.ones((2, 3)), scale, share * low - scale * least, choices)
    ranges = _pin_ranges(layout, None, encoding.trained_range(least * 1.0), [])
    np.testing.assert_allclose(ranges, [[0, 3.3], [0, 3300]])
