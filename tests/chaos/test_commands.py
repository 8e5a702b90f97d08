import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.ndimage import gaussian_filter1d

import mgrc_hw as mg
from mgrc_hw import read_signal
from mgrc_hw.chaos.files import judge_files, window_judge
from mgrc_hw.chaos.network import SHIPPED_WEIGHTS
from mgrc_hw.errors import BadInput

TIME_S = np.arange(8000) / 2000
DRIVE = np.sin(2 * np.pi * 18.711 * TIME_S)


@pytest.fixture
def write(write_table):
    return partial(write_table, time_s=TIME_S)


@pytest.mark.parametrize("method", ["classical", "cnn"])
def test_each_file_gets_a_verdict_with_evidence(mgrc, write, beam_record, method):
    files = write("a.csv", x=beam_record("chaotic")), write("b.csv", x=beam_record("period 3"))
    records = mgrc("chaos", *files, "--method", method, "--json").json["records"]
    assert [(r["file"], r["verdict"]) for r in records] == [
        ("a.csv", "chaotic"),
        ("b.csv", "periodic"),
    ]
    assert records[1]["evidence"]["period_s"] == pytest.approx(3 / 21.194, rel=2e-3)


def test_the_drive_channel_does_not_speak_for_the_response(mgrc, write, beam_record):
    response = beam_record("chaotic")
    whole = write("whole.csv", drive=DRIVE, response=response, spare=0 * DRIVE)
    clipped = write("clipped.csv", drive=DRIVE, response=response.clip(-0.5, 0.5))
    records = mgrc("chaos", whole, clipped, "--json").json["records"]
    assert [(r["channel"], r["verdict"]) for r in records] == [
        ("response", "chaotic"),
        ("response", "undecided"),
    ]
    assert "whole.csv: periodic" in mgrc("chaos", whole, "--column", "drive").stdout


def test_an_unreadable_file_costs_no_other_verdict(mgrc, write):
    Path("empty.csv").touch()
    files = "empty.csv", write("a.csv", x=DRIVE), "missing.csv", write("b.csv", y=DRIVE)
    outcome = mgrc("chaos", *files, "--column", "x", "--out", "out", "--json")
    records = json.loads(outcome.stdout)["records"]
    assert [r["verdict"] for r in records] == ["unreadable", "periodic", "unreadable", "unreadable"]
    assert outcome.status == 2
    assert records[2]["reason"] in outcome.stderr
    assert "missing.csv" in Path("out/report.html").read_text(encoding="utf-8")


def test_a_signal_that_is_already_read_is_judged_like_its_file(write):
    path = Path(write("a.csv", x=DRIVE))
    from_file, from_signal = judge_files([path, read_signal(path)], (), {}, window_judge())
    assert from_signal.summary() == from_file.summary()


@pytest.mark.figures
def test_the_report_draws_each_file_and_keeps_names_as_text(mgrc, write, beam_record):
    files = write("a.csv", **{"<b>$x$": beam_record("chaotic")}), write("b.csv", x=0 * DRIVE)
    report = mgrc("chaos", *files, "--out", "out", "--json").json["report"]
    page = Path(report).read_text(encoding="utf-8")
    assert page.count("data:image/png") == 2
    assert "&lt;b&gt;$x$" in page


@pytest.mark.slow
def test_the_default_needs_no_torch_and_the_network_says_how_to_get_it(write, beam_record):
    path = write("a.csv", x=beam_record("chaotic"))
    script = f"""
import sys
class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoTorch())
from mgrc_hw.cli import main
try:
    main(["chaos", "{path}"])
finally:
    main(["chaos", "{path}", "--method", "cnn"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "a.csv: chaotic" in done.stdout
    assert done.returncode == 2
    assert "[cnn]" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chaos", "missing.csv"], "missing.csv"),
        (["chaos", "a.csv", "--method", "cnm"], "Did you mean cnn"),
        (["chaos", "a.csv", "--weights", "a.csv"], "train-cnn"),
        (["chaos", "a.csv", "--weights", "none.safetensors"], "train-cnn"),
        (["chaos", "a.csv", "--weights", "a.csv", "--method", "classical"], "--method cnn"),
        (["train-cnn", "nowhere"], "no labelled records"),
        (["train-cnn", "mislabelled"], "Did you mean chaotic"),
        (["train-cnn", "two"], "--column"),
        (["train-cnn", "two", "--column", "y"], "constant"),
    ],
)
def test_bad_input_gets_a_sentence(mgrc, write, arguments, message):
    for name in ("a.csv", "mislabelled/chaos/a.csv", "two/periodic/a.csv"):
        write(name, x=DRIVE, y=0 * DRIVE)
    outcome = mgrc(*arguments)
    assert outcome.status == 2
    assert message in outcome.stderr


def test_shipped_weights_are_small():
    assert SHIPPED_WEIGHTS.stat().st_size < 2e6


@pytest.mark.slow
def test_training_on_simulation_is_repeatable(mgrc):
    runs = [mgrc("train-cnn", "--images", 20, "--epochs", 1, "--json").json for _ in range(2)]
    first, second = (load_file(run["weights"]) for run in runs)
    assert all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.slow
def test_the_network_learns_a_users_own_labels(mgrc, write):
    # Labels that the shipped network would never give, so that only learning can pass.
    for n in range(5):
        write(f"own/quasiperiodic/{n}.csv", x=np.sin(2 * np.pi * (20 + n) * TIME_S + n))
    result = mgrc("train-cnn", "own", "--images", 2, "--epochs", 60, "--json").json
    assert result["held_out"] == {"records": 1, "accuracy": 1, "accuracy_of_shipped_weights": 0}
    judged = mgrc("chaos", *result["held_out_files"], "--weights", result["weights"], "--json").json
    assert judged["records"][0]["verdict"] == "quasiperiodic"


@pytest.mark.slow
def test_labelled_arrays_train_the_network_as_their_files_do():
    tones = [np.sin(2 * np.pi * (20 + n) * TIME_S[: len(TIME_S) - n]) for n in range(2)]
    for n, tone in enumerate(tones):
        path = Path(f"own/periodic/{n}.npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, tone)
    stored = mg.train_cnn("own", images=2, epochs=1, out="stored")
    given = mg.train_cnn({"Periodic": tones}, images=2, epochs=1, out="given")
    first, second = (load_file(result.weights) for result in (stored, given))
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert given.held_out_files == [f"periodic[{Path(stored.held_out_files[0]).stem}]"]
    tones[0][4000] += 0.01
    changed = mg.train_cnn({"periodic": tones}, images=2, epochs=1)
    assert changed.provenance["data"] != given.provenance["data"]
    for wrong in ({"periodic": tones[0]}, {"periodic": []}, tones):
        with pytest.raises(BadInput, match="lists of records"):
            mg.train_cnn(wrong)


@pytest.mark.parametrize("drift_codes", [0, 70])
def test_a_quiet_channel_on_a_coarse_converter_is_not_chaotic(mgrc, drift_codes):
    noise = gaussian_filter1d(np.random.default_rng(0).normal(size=20_000), 5)
    codes = np.round(0.3 + np.linspace(0, drift_codes, 20_000) + 0.35 * noise / noise.std())
    np.savetxt("scope.csv", 0.004 * codes)
    (record,) = mgrc("chaos", "scope.csv", "--out", "report", "--json").json["records"]
    assert record["verdict"] == "noise"
    assert "flickers" in record["reason"]
