"""A stream's answers are those for the whole file, and each comes before the next input."""

import gc
import itertools
import json
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import mgrc_hw as mg
from mgrc_hw.device import Chunk
from mgrc_hw.drivers.watch import LiveWatch
from mgrc_hw.errors import BadInput, BadReadings, UnsafeDrive


def in_turn(run, inputs, **options):
    """It fails if an input is asked for while an answer is owed."""
    answers = []

    def source():
        for count, item in enumerate(inputs):
            assert len(answers) == count
            yield item

    for answer in run.stream(source(), **options):
        answers.append(answer)
    return np.array(answers)


def lines(values):
    return "".join(",".join(map(repr, np.ravel(row).tolist())) + "\n" for row in values)


@pytest.mark.parametrize(
    "options",
    [
        {"bench": "sim"},
        {"bench": "sim-12bit", "channels": 2},
        {"bench": "sim", "embed": "3,4"},
        {"settings": {"mask": "trained", "iterations": 3}},
        {"model": "esn"},
        {"model": "esn", "settings": {"feedback_scale": 0.1}},
    ],
    ids=str,
)
def test_a_regression_answers_as_for_the_whole_file(train, piped, options):
    run, new = train(**options)
    whole = run.predict(new)
    assert np.isnan(whole).sum() == 20
    np.testing.assert_allclose(in_turn(run, new), whole, atol=1e-9)
    done = piped(run.save("run", report=False).folder, lines(new))
    assert (done.status, done.stderr) == (0, "")
    np.testing.assert_allclose([*map(float, done.stdout.splitlines())], whole, atol=1e-9)
    assert not Path("runs").exists()


@pytest.mark.parametrize("model", ["bench", "nvar", "linear"])
def test_a_forecast_by_changes_of_two_embedded_series(rng, model):
    steps = np.arange(760)[:, None]
    series = np.sin(steps * [0.3, 0.17]) + 0.02 * steps + 0.01 * rng.standard_normal((760, 2))
    settings = {"nodes": 20} if model == "bench" else {}
    options = {"model": model, "settings": settings, "embed": "2,3", "horizon": 2, "washout": 5}
    run = mg.run("forecast", inputs=series[:700], **options)
    assert run.details.layout.by_changes
    answers = in_turn(run, series[700:])
    np.testing.assert_allclose(answers, run.predict(series[700:]), atol=1e-8)
    assert np.abs(answers[20:-2] - series[722:]).max() < 0.3


def test_waveforms_get_a_decision_each_or_one_a_sample(piped):
    new = mg.make_task("waveforms3", seed=5, train=20, test=20).inputs[:320]
    small = {"train": 60, "test": 20, "settings": {"nodes": 20}}
    run = mg.run("waveforms3", **small, out="run", report=False)
    assert [*run.stream(new)] == [*run.predict(new)]
    done = piped("run", lines(new[:-3]))
    assert done.stdout.split() == [*run.predict(new)[:-1]]
    assert (done.status, "ended 13 into a waveform" in done.stderr) == (2, True)
    run = mg.run("waveforms3", decision="sample", **small, out="each", report=False)
    assert [*in_turn(run, new)] == [*run.predict(new)]
    shown = [*map(json.loads, piped("each", lines(new), "--json").stdout.splitlines())]
    assert shown[0] == {"sample": 1, "outputs": [None], "decision": None}
    assert [each["decision"] or "" for each in shown] == [*run.predict(new)]


def tones(seed, count):
    rng = np.random.default_rng(seed)
    angles = [(0.3, 1.2)[k % 2] * np.arange(rng.integers(20, 40)) + k for k in range(count)]
    return [np.column_stack([np.sin(a), np.cos(a)]) for a in angles], ["=slow", "fast"] * (
        count // 2
    )


@pytest.mark.parametrize("model", ["bench", "esn", "nvar", "pnn"])
def test_a_case_ends_with_a_blank_line_a_new_name_or_the_stream(piped, model):
    (cases, labels), (new, _) = tones(0, 60), tones(1, 6)
    settings = {} if model == "nvar" else {"nodes": 12}
    run = mg.run("classify", inputs=cases, targets=labels, model=model, settings=settings)
    whole = mg.predict(run, inputs=new)
    assert [*in_turn(run, new)] == [*whole.decisions]
    run.save("run", report=False)
    named = "case,label,a,b\n" + "".join(
        f"c{k},what,{lines([row])}" for k, case in enumerate(new) for row in case
    )
    for text, first in (("\n".join(map(lines, new)), 1), (named, "c0")):
        shown = [*map(json.loads, piped("run", text, "--json").stdout.splitlines())]
        np.testing.assert_allclose([s["outputs"] for s in shown], whole.predictions, atol=1e-7)
        assert shown[0]["case"] == first
    assert set(piped("run", named).stdout.split()) == {"'=slow", "fast"}
    assert "a blank line after each case" in piped("run", lines([new[0][:, 0]])).stderr


def test_measured_states_are_answered_without_a_bench(rng):
    frame = pd.DataFrame(rng.standard_normal((400, 3)), columns=["u", "a", "b"])
    frame["y"] = frame.a - 2 * frame.b
    run = mg.run("regress", data=frame, input="u", target="y", states=["a", "b"], washout=0)
    answers = [*run.stream(frame[["b", "a"]])]
    np.testing.assert_allclose(np.ravel(answers), frame.y, atol=1e-3)
    with pytest.raises(BadInput, match="drives no bench"):
        run.predict(frame, bench="sim")


def test_a_bench_is_refused_for_a_software_model(train, mgrc, piped, write_table):
    with mg.open_bench("sim") as device:
        run, new = train(model=["bench", "esn"], bench=device, out="run", report=False)
        assert len(run.predict(new, model="esn")) == len([*run.stream(new)]) == len(new)
    asked = ("--model", "esn", "--bench", "sim")
    data = write_table("new.csv", input=new[:, 0])
    for done in (mgrc("predict", "run", "--data", data, *asked), piped("run", "0\n", *asked)):
        assert (done.status, done.stdout, "Leave out --bench" in done.stderr) == (2, "", True)


def test_a_front_end_that_looks_ahead_is_refused(rng, piped):
    for k in range(20):
        Path(f"sounds/{k % 2}").mkdir(parents=True, exist_ok=True)
        sound = np.sin((0.3 + k % 2) * np.arange(900)) + 0.1 * rng.standard_normal(900)
        soundfile.write(f"sounds/{k % 2}/{k}.wav", sound / 2, 8000)
    mg.run("classify", data="sounds", model="linear", out="run", report=False)
    done = piped("run", "0.1\n")
    assert (done.status, "front end looks ahead" in done.stderr) == (2, True)


def test_a_model_that_looks_ahead_is_refused(train, install_plugin):
    code = """
import numpy as np, mgrc_hw
class Greedy(mgrc_hw.Reservoir):
    defaults = {"nodes": 1}
    def states(self, inputs):
        yield np.tanh(np.vstack(list(inputs)))
"""
    install_plugin("greedy", code, models="greedy = greedy:Greedy")
    run, new = train(model="greedy")
    with pytest.raises(BadInput, match="greedy looks ahead"):
        run.stream(new)


def test_a_drifted_bench_is_refused_before_any_input_is_read(train, edited_bench):
    run, _ = train(bench="sim-12bit")
    drifted = edited_bench({"eta_factor = 1.03": "eta_factor = 1.3"})
    with pytest.raises(BadInput, match="does not answer as"):
        run.stream(map(pytest.fail, ["It was read."]), bench=drifted)


def test_an_unsafe_input_is_never_played_and_those_before_it_are_answered(train, piped):
    run, new = train(bench="sim-12bit", out="run", report=False)
    done = piped("run", "u\n" + lines([*new[:37], 1e4, *new[37:]]), "--out", "live")
    assert (done.status, "Line 39 was not played" in done.stderr) == (3, True)
    assert "max_drive_v" in done.stderr
    np.testing.assert_allclose(np.array(done.stdout.split(), float), run.predict(new)[:37])
    session = mg.open_session("live")
    assert session.steps == len(session.planned_inputs) == session.header.notes["probe_steps"] + 37
    with pytest.raises(UnsafeDrive, match="Input 2 was not played"):
        [*run.stream([0.0, 1e308])]


def test_clipped_readings_end_the_stream(train, edited_bench, caplog):
    bench = edited_bench({"adc_range_v = ": "adc_range_v = 0.6 # "})
    settings = {"gamma": 0.1, "bias": 0, "eta": 0.5, "input_low": -1, "input_high": 1}
    run, _ = train(bench=bench, settings=settings | {"theta": 3})
    with pytest.raises(BadReadings, match="clipped"):
        [*run.stream([8.0] * 500)]
    assert caplog.text.count("outside the trained range") == 1


def test_a_session_holds_what_was_played_and_replays_it(train):
    run, new = train(bench="sim-12bit", channels=2)
    with run.stream(itertools.cycle(new), out="live") as answers:
        first = [next(answers) for _ in range(50)]
    assert (mg.load_result("live").rows, mg.runs(".").runs[0].command) == (50, "stream")
    np.testing.assert_allclose(run.predict(new[:50], bench="live"), first, atol=1e-9)


@pytest.mark.slow
def test_an_endless_stream_takes_constant_memory(train):
    run, new = train(bench="sim-12bit", embed="2,5")
    held = []
    with run.stream(itertools.cycle(new), out="live") as answers:
        tracemalloc.start()
        for count in (100, 600):
            for _ in range(count):
                next(answers)
            # NumPy and Numba leave names in Python's attribute cache, until that is full.
            getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert held[1] - held[0] < 60_000  # The states of 600 steps alone are 96,000 bytes.


def test_the_watch_names_the_step_at_which_a_node_died_long_after_it_forgot_the_start(sim, rng):
    sim.info = replace(sim.info, simulated=False)
    u, mask = rng.uniform(-1, 1, (9000, 1)), mg.make_mask(32)[None]
    states = np.tanh(u @ mask) * (np.arange(9000) < 8600)[:, None] + rng.normal(0, 1e-3, (9000, 32))
    watch = LiveWatch(sim, u, mask)
    for start in range(0, 8600, 200):
        watch.follow(u[start : start + 200], Chunk(start, states[start : start + 200]))
    with pytest.raises(BadReadings, match=r"from step 8,60[01] on"):
        watch.follow(u[8600:8640], Chunk(8600, states[8600:8640]))
