from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.bench import read_bench
from mgrc_hw.errors import BadInput

TEXT = """# Prüfstand: 100 µs, ±2.5 V, 20 °C
version = 1
backend = "sim"
time_constant_s = 50e-6

[limits]
max_drive_v = 2.5
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_bench_file_reads_as_editors_save_it(encoding, newline):
    Path("rig.toml").write_text(TEXT, encoding=encoding, newline=newline)
    with open_bench("rig.toml") as device:
        assert device.info.limits.max_drive_v == 2.5
        assert device.configure(theta=2).drive.slot_s == 100e-6


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "", "no version"),
        ("version = 1", "version = 9", "is version 9"),
        ('"sim"', '"smi"', "Did you mean sim"),
        ("time_constant_s", "time_constant", "time_constant is not a known key"),
        ("max_drive_v = 2.5", "", "limits.max_drive_v is missing"),
        ("v = 2.5", "v = -1", "greater than 0"),
        ("v = 2.5", "v = nan", "max_drive_v"),
        ("v = 2.5", "v = true", "max_drive_v"),
        ("v = 2.5", "v = 2,5", "line 7.*decimal point"),
        ("v = 2.5", "v = 2.5\nband_hz = [9, 3]", "lowest, highest"),
    ],
)
def test_a_wrong_bench_file_names_the_cause(old, new, cause):
    Path("rig.toml").write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(BadInput, match=cause):
        open_bench("rig.toml")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, len(TEXT)), st.binary(max_size=4))
def test_a_damaged_bench_file_is_read_or_refused_and_never_crashes(place, junk):
    content = TEXT.encode()
    Path("rig.toml").write_bytes(content[:place] + junk + content[place + 2 :])
    try:
        assert read_bench(Path("rig.toml")).limits.max_drive_v > 0
    except BadInput as error:
        assert "rig.toml" in str(error)  # noqa: PT017


def test_the_environment_names_the_default_bench(monkeypatch):
    monkeypatch.setenv("MGRC_BENCH", "sim-12bit")
    with open_bench() as device:
        assert device.info.reading.bits == 12
    with pytest.raises(BadInput, match="built-in benches are sim, sim-12bit"):
        open_bench("nowhere.toml")


def test_a_replay_gives_what_was_recorded_and_nothing_else():
    inputs, mask = np.random.default_rng(0).uniform(-1, 1, 2000), make_mask(100)
    with open_bench("sim-12bit") as device:
        device.configure(eta=0.7, delay=107)
        recorded = acquire(device, inputs, mask, session="run.db").states
    with open_bench("run.db") as replay:
        assert replay.configure(eta=0.7)["eta"] == 0.7
        assert np.array_equal(acquire(replay, inputs[:900], mask).states, recorded[:900])
        with replay.stream(iter(np.split(inputs, [1, 700])), mask) as chunks:
            assert np.array_equal(np.vstack([chunk.states for chunk in chunks]), recorded)
        with pytest.raises(BadInput, match=r"recorded with eta = 0\.7"):
            replay.configure(eta=0.8)
        for wrong, cause in (
            ((inputs, -mask), "another mask"),
            ((np.where(np.arange(2000) == 77, 0, inputs), mask), "at step 77"),
            ((np.tile(inputs, 2), mask), "holds 2,000 steps"),
        ):
            with pytest.raises(BadInput, match=cause):
                acquire(replay, *wrong)
