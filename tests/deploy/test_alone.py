"""The UF2 that `deploy` writes, on the virtual Pico, against the host's answers on the same rig."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest

import mgrc_hw as mg
from mgrc_hw.errors import InstrumentFault
from mgrc_hw.pico.uf2 import MODEL_ADDRESS
from sim.pico.terminal import Terminal, as_lines
from tests.deploy.conftest import cases, sensors, tones


def values(board, name):
    return np.array([event.value for event in board.events if event.name == name])


def assert_alike(answers, expected, share=0.01):
    """Within a share of their spread, and blank in the same rows."""
    expected = np.reshape(expected, answers.shape)
    assert np.array_equal(np.isnan(answers), np.isnan(expected))
    error = np.sqrt(np.nanmean((answers - expected) ** 2, axis=0))
    assert (error < share * np.nanstd(expected, axis=0)).all(), error


def test_a_trained_drive_answers_lines_as_the_host_does(trained, powered, rng):
    run, inputs = trained("narma"), rng.uniform(0, 0.5, 300)
    assert run.drive.used
    deployed = mg.deploy(run, source="serial", out="model.uf2")
    with powered("model.uf2") as board:
        with Terminal(board.port) as terminal:
            terminal.send(f"u\r\n{as_lines(inputs[:250])}\n0,25\n{as_lines(inputs[250:])}")
            rows = terminal.answers(300)
            edge = deployed.inputs[0].held_within[1]
            board.sleep(0.05)
            assert values(board, "parked")[-1] == 2048
            terminal.send("1e9\n")
            wild = terminal.answers(1)
        with pytest.raises(InstrumentFault, match=r"runs a deployed model.*mgrc firmware"):
            mg.open_bench(board.bench)
    expected = run.predict(np.r_[inputs, edge])
    assert rows[:, 0].tolist() == [*range(1, 301)]
    assert_alike(np.vstack([rows, wild])[:, 1:], expected, 0.03)
    said = "\n".join(terminal.remarks)
    assert all(what in said for what in ("Line 1 is", "Line 253 is", "Sample 301 is out of range"))


def test_slow_sensors_on_two_pins_reach_the_pwm_pin_with_no_host(trained, powered):
    run, new = trained("sensors"), sensors(120, 1)
    deployed = mg.deploy(run, pwm_output="tiny", out="model.uf2")
    assert deployed.rate_hz == pytest.approx(500)
    assert [each.pin_range for each in deployed.inputs] == [[0, 3.3], [-40, 60]]
    np.savetxt("volts.txt", np.c_[new["a (V)"], (new["b (K)"] + 40) * 0.033])
    with powered("model.uf2", usb=0, sensors="volts.txt", sensor_rate_hz=500) as board:
        board.wait_for("sensors-ended")
        board.sleep(0.01)
    duties, first = values(board, "answer")[:100], board.wait_for("answer")
    assert_alike(np.interp(duties, [0, 1], deployed.pwm_range), run.predict(new)[20:, 1], 0.03)
    assert board.wait_for("valid").time_s == pytest.approx(first.time_s, abs=1e-4)
    assert len(values(board, "start")) > 120  # It parked between the samples.


def test_a_host_that_stops_reading_loses_lines_and_nothing_else(trained, powered):
    run, new = trained("sensors"), sensors(900, 2)
    mg.deploy(run, rate=1500, pin_range=["0:3", (-40, 60)], window=4, out="model.uf2")
    np.savetxt("volts.txt", np.c_[new["a (V)"] * 1.1, (new["b (K)"] + 40) * 0.033])
    options = {"sensors": "volts.txt", "sensor_rate_hz": 1500, "await_host": 1}
    with powered("model.uf2", **options) as board, Terminal(board.port) as terminal:
        board.wait_for("sensors-ended")
        board.sleep(0.2)
        rows = terminal.answers(1000)
    (gap,) = np.flatnonzero(np.diff(rows[:, 0]) != 1)
    assert (
        f"# {rows[gap + 1, 0] - rows[gap, 0] - 1:.0f} lines were not read" in terminal.remarks[-1]
    )
    times = [event.time_s for event in board.events if event.name == "answer"]
    assert np.ptp(times - np.arange(len(times)) / 1500) < 0.002
    each = run.predict(new[:200])
    assert_alike(rows[3:200, 1:], np.mean([each[k : k + 197] for k in range(4)], axis=0), 0.03)


def test_a_blank_line_ends_a_case_and_gives_its_class(trained, powered):
    run, (inputs, labels) = trained("cases"), cases(9, 1)
    deployed = mg.deploy(run, out="model.uf2")
    with powered("model.uf2") as board, Terminal(board.port) as terminal:
        terminal.send("".join(f"\n{as_lines(case)}\n" for case in inputs))
        rows = terminal.rows(9)
        board.sleep(0.01)
    assert [row[1] for row in rows] == [label.replace("=", "'=") for label in labels]
    expected = mg.predict(run, inputs=inputs, bench=run._found.device).predictions
    assert_alike(np.array([row[2:] for row in rows], float), expected)
    duties = [(deployed.classes.index(label) + 1) / 3 for label in labels]
    assert values(board, "answer") == pytest.approx(duties, abs=1e-3)


@pytest.mark.parametrize(("name", "rows"), [("waveforms", 10), ("levels", 260)])
def test_other_classifiers_decide_as_the_host_does(trained, powered, name, rows):
    run = trained(name)
    deployed = mg.deploy(run, source="serial", out="model.uf2")
    inputs = run.trained().sample["inputs"][: rows * deployed.window]
    with powered("model.uf2") as board, Terminal(board.port) as terminal:
        terminal.send(as_lines(inputs))
        decided = np.array([row[1] for row in terminal.rows(rows)])
    assert len(set(decided)) > 2
    assert np.mean(decided == run.predict(inputs)) > 0.98


def test_a_forecast_follows_a_trend_with_delayed_inputs(trained, powered):
    run, series = trained("trend"), tones(80, 500) + 0.2 * np.arange(80) + 300
    assert run.trained().layout.by_changes
    mg.deploy(run, source="serial", out="model.uf2")
    with powered("model.uf2") as board, Terminal(board.port) as terminal:
        terminal.send(as_lines(series))
        assert_alike(terminal.answers(80)[:, 1] - series, run.predict(series) - series)


def spoilt(at):
    """Flip a bit of the model."""
    data = bytearray(Path("model.uf2").read_bytes())
    page = data.index(struct.pack("<2I", MODEL_ADDRESS + at // 256 * 256, 256))
    data[page + 20 + at % 256] ^= 2
    Path("model.uf2").write_bytes(data)
    return {}


@pytest.mark.parametrize(
    ("trouble", "blinks", "cause"),
    [
        (lambda: spoilt(700), 2, "is damaged"),
        (lambda: spoilt(4), 2, "another firmware"),
        (lambda: {"node_gain": 0, "noise_codes": 2}, 3, "does not answer. Check"),
        (lambda: {"fault": "node-dies@7500", "sensors": "volts.txt"}, 3, "stopped answering"),
        (lambda: {"node_gain": 0.9}, 4, "as it did in training"),
        (lambda: {"adc_missing": 1}, 6, "ADC does not answer"),
    ],
)
def test_a_fault_parks_the_output_and_is_signalled(trained, powered, trouble, blinks, cause):
    mg.deploy(trained("narma"), out="model.uf2")
    np.savetxt("volts.txt", [2.0])
    with powered("model.uf2", **(changes := trouble())) as board, Terminal(board.port) as terminal:
        board.sleep(7.5)
        assert cause in terminal.remark("# fault")
    parked = [event for event in board.events if event.name == "parked"][-1]
    assert parked.value == 2048
    assert board.wait_for("led", parked.time_s)
    assert not any(e.name == "start" and e.time_s > parked.time_s for e in board.events)
    assert values(board, "valid").tolist() == [1, 0] * ("fault" in changes)
    assert values(board, "answer")[-1] == 0
    lit = [e.time_s for e in board.events if (e.name, e.value) == ("led", 1)]
    pauses = np.flatnonzero(np.diff(lit) > 0.6)
    assert pauses[-1] - pauses[-2] == blinks
    if "fault" in changes:
        assert parked.time_s - board.wait_for("fault").time_s < 0.02


@pytest.mark.parametrize(
    ("limit", "rig", "cause"),
    [
        ("max_drive_v = 5.0\nmax_duration_s = 0.6", {}, "max_duration_s"),
        ("max_drive_v = {peak_v}", {"offset_codes": 1900}, "would have passed"),
    ],
)
def test_the_board_holds_the_bench_files_limits(lab, powered, limit, rig, cause):
    run, bench = lab[1]("narma"), Path(lab[0].bench)
    recording, drive, text = run.recording, run.recording.settings.drive, bench.read_text()
    masked = recording.inputs[:, None] * recording.mask + recording.node_bias / run.settings.gamma
    peak_v = 1.01 * (drive.feedback_v + np.abs(drive.gain_v * masked + drive.offset_v).max())
    try:
        bench.write_text(text.replace("max_drive_v = 5.0", limit.format(peak_v=peak_v)))
        mg.deploy(run, out="model.uf2")
    finally:
        bench.write_text(text)
    with powered("model.uf2", **rig) as board, Terminal(board.port) as terminal:
        assert cause in terminal.remark("# fault")
        board.sleep(0.01)
    assert values(board, "parked")[-1] == 2048
    assert values(board, "ticks").sum() * drive.slot_s < 0.6


def test_after_a_hang_it_checks_its_node_and_goes_on(trained, powered):
    mg.deploy(trained("narma"), out="model.uf2")
    with powered("model.uf2", usb=0, fault="hang@7000") as board:
        hung = board.wait_for("fault").time_s
        assert board.wait_for("parked", hung).time_s - hung < 0.02
        assert board.wait_for("valid", board.wait_for("reset", hung).time_s + 0.1).value == 1


def test_a_hang_between_slow_samples_does_not_leave_an_old_answer_standing(trained, powered):
    mg.deploy(trained("narma"), rate=500, out="model.uf2")
    with powered("model.uf2", usb=0, fault="hang-parked@11000") as board:
        hung = board.wait_for("fault").time_s
        board.sleep(0.11)
        assert board.wait_for("valid").time_s < hung
        assert values(board, "reset").size == 2  # The first is the power-up.
        assert board.wait_for("reset", hung).time_s - hung < 0.11


def test_half_a_line_from_one_program_is_not_joined_to_the_next_ones(trained, powered):
    mg.deploy(trained("narma"), source="serial", out="model.uf2")
    with powered("model.uf2") as board:
        for text in ("0.1\n7", "0.2\n"):
            with Terminal(board.port) as terminal:
                terminal.send(text)
                terminal.answers(1)
            board.sleep(0.05)
    assert not any("out of range" in remark for remark in terminal.remarks)


def test_samples_outside_the_trained_range_get_a_remark_as_on_the_host(trained, powered, rng):
    deployed = mg.deploy(trained("narma"), source="serial", out="model.uf2")
    inputs = rng.uniform(0.01, 0.49, 301)
    inputs[[50, *range(150, 160)]] = (0.5 + deployed.inputs[0].held_within[1]) / 2
    with powered("model.uf2") as board, Terminal(board.port) as terminal:
        terminal.send(as_lines(inputs))
        terminal.answers(301)
    (remark,) = [remark for remark in terminal.remarks if "range" in remark]
    assert "up to sample 200" in remark


@pytest.mark.parametrize("deployed_again", [False, True])
def test_what_an_earlier_release_stored_answers_as_it_did(toolchain, powered, deployed_again):
    stored = Path(__file__).parents[1] / "package/stored/0.3.0/pico"
    inputs, expected = np.loadtxt(stored / "answers.csv", delimiter=",", skiprows=1).T
    if deployed_again:
        mg.deploy(stored, source="serial", out="model.uf2")
    else:
        Path("model.uf2").write_bytes(gzip.decompress((stored / "deployed.uf2.gz").read_bytes()))
    with powered("model.uf2") as board, Terminal(board.port) as terminal:
        terminal.send(as_lines(inputs))
        assert_alike(terminal.answers(len(inputs))[:, 1:], expected, 0.03)
