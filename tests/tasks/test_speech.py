from pathlib import Path

import numpy as np
import pytest
import soundfile

import mgrc_hw as mg
from mgrc_hw.errors import BadInput
from mgrc_hw.tasks.speech import FrontEnd

SMALL = {"settings": {"nodes": 20}, "jobs": 1}


def word(digit, rate_hz=8000, seed=0):
    """A glide whose pitch tells the digit, between two silences."""
    rng, time_s = np.random.default_rng(seed), np.arange(round(0.2 * rate_hz)) / rate_hz
    tone = np.sin(2 * np.pi * (400 + 700 * digit + rng.uniform(0, 60) + 500 * time_s) * time_s)
    return np.pad(rng.uniform(0.1, 0.8) * tone * np.hanning(len(tone)), rate_hz // 10)


def save(name, samples, rate_hz=8000):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, samples, rate_hz)


@pytest.fixture
def takes():
    for seed, (digit, speaker, take) in enumerate(np.ndindex(3, 2, 8)):
        save(f"takes/{digit}_{'ab'[speaker]}_{take}.wav", word(digit, seed=seed))
    Path("takes/._0_a_0.wav").write_text("What macOS leaves behind.")
    return "takes"


def test_the_bands_are_those_of_librosa_and_silence_is_trimmed():
    from librosa import mel_frequencies

    centres = mel_frequencies(18, fmin=100, fmax=3800)[1:-1]
    for band in (2, 9, 14):
        tone = np.pad(np.sin(2 * np.pi * centres[band] * np.arange(1600) / 8000), 4000)
        frames = FrontEnd()(tone, 8000)
        assert frames.mean(axis=0).argmax() == band
        assert 10 <= len(frames) <= 13


@pytest.mark.parametrize("rate_hz", [16_000, 44_100])
def test_rate_level_and_stereo_do_not_change_the_features(rate_hz):
    stereo = 0.1 * np.column_stack([word(1, rate_hz), 0.5 * word(1, rate_hz)])
    assert FrontEnd()(stereo, rate_hz) == pytest.approx(FrontEnd()(word(1), 8000), abs=0.05)


def test_digits_tests_on_the_first_takes_and_the_saved_model_hears_new_recordings(mgrc, takes):
    run = mg.run("digits", data=takes, **SMALL).save("run", report=False)
    assert (run.rows, run.metrics["accuracy"]) == ({"train": 18, "test": 30}, 1)
    save("new/what.flac", word(2, 22_050, seed=99), 22_050)
    table = Path(mgrc("predict", "run", "--data", "new", "--json").json["predictions"]).read_text()
    assert table.splitlines()[1].startswith("what.flac,2,")
    assert mg.predict("run", data=takes).scored_rows == 30
    assert list(mg.load_run("run").predict("new/what.flac")) == ["2"]


def test_each_speaker_is_left_out_in_turn(takes):
    result = mg.run("digits", data=takes, folds="speaker", **SMALL)
    assert [(row["fold"], row["rows"]["test"]) for row in result.repeats[:2]] == [
        ("a", 24),
        ("b", 24),
    ]
    assert {"linear", "nvar"} <= result.baselines.keys()


def test_labels_come_from_subfolders_and_shuffled_ones_stay_at_chance(rng):
    for seed in range(150):
        save(f"words/{rng.choice(['yes', 'no'])}/{seed}.wav", word(seed % 3, seed=seed))
    result = mg.run("classify", data="words", folds=3, **SMALL)
    assert all(np.mean(entry["values"]) < 0.64 for entry in result.summary)


@pytest.mark.parametrize(
    ("name", "samples", "cause"),
    [
        ("1_a_9.wav", np.zeros(800), "silent"),
        ("1_a_9.wav", np.column_stack([word(1), -word(1)]), "cancel"),
        ("1_a_9.wav", None, "damaged"),
        ("one.wav", word(1), "does not fit"),
    ],
)
def test_a_recording_that_cannot_be_used_is_named(takes, name, samples, cause):
    Path(takes, name).write_text("RIFF") if samples is None else save(Path(takes, name), samples)
    with pytest.raises(BadInput, match=f"{name}.*{cause}"):
        mg.make_task("digits", data=takes)
