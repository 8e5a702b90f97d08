from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mgrc_hw import open_bench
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
