from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgrc_hw.datafiles import read_signal
from mgrc_hw.datafiles.sampling import analyse
from mgrc_hw.errors import BadInput


def timed(stamps, heading="time"):
    return f"{heading};v\n" + "".join(f"{t};{n % 5}\n" for n, t in enumerate(stamps))


@pytest.mark.parametrize("step", [timedelta(minutes=7), timedelta(days=7)])
@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M:%S.%f+02:00",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M:%S,%f",
        "%d/%m/%y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%Y %H:%M:%S",
        "%b %d, %Y %H:%M",
    ],
)
def test_dates_give_the_true_interval(read, pattern, step):
    start = datetime(2024, 2, 3, 22, 30)
    signal = read(timed((start + n * step).strftime(pattern) for n in range(150)))
    np.testing.assert_allclose(signal.time_s, np.arange(150) * step.total_seconds())
    assert signal.select(["v"]).shape == (150, 1)


@pytest.mark.parametrize(
    ("heading", "stamps", "interval_s"),
    [
        ("time", ["23:59:58", "23:59:59", "00:00:00", "00:00:01"], 1),
        ("time", ["59:59.6", "59:59.8", "00:00.0", "00:00.2"], 0.2),
        ("when", ["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00", "2024-03-31T02:00Z"], 3600),
        ("date", [20231225, 20240101, 20240108], 7 * 86400),
        ("date", [45000, 45001, 45002], 86400),
        ("timestamp", [1700000000000, 1700000000020, 1700000000040], 0.02),
        ("month", [f"{2000 + n // 12}-{n % 12 + 1:02}" for n in range(240)], 2.63e6),
        ("Time [µs]", [0, 5, 10], 5e-6),
        ("time", ["0 days 00:00:00", "0 days 00:00:00.5", "0 days 00:00:01"], 0.5),
        ("TimeMs", [0, 5, 10], 5e-3),
        ("Time..ms.", [0, 5, 10], 5e-3),
        ("Time (ms) Run #1", range(0, 50, 5), 5e-3),
        ("timestamp", [1700000000 * 10**9 + n * 10**7 for n in range(9)], 0.01),
        ("time", [f"{n / 512:.3f}" for n in range(999)], 1 / 512),
        ("time", [f"{n / 960:.3f}" for n in range(999)], 1 / 960),
        ("time", [f"{n / 1024:.3f}" for n in range(999)], 1 / 1024),
        ("time", [f"2024-02-03 10:{n // 12:02}" for n in range(720)], 5),
        ("t_min", [0, 5, 10], 300),
    ],
)
def test_other_ways_to_write_time(read, heading, stamps, interval_s):
    signal = read(timed(stamps, heading))
    assert signal.sample_interval_s == pytest.approx(interval_s, rel=1e-3)
    assert len(signal.select(["v"])) == len(stamps)


@pytest.mark.parametrize("heading", ["time", "index"])
def test_skipped_stamps_are_refused_by_select_and_blank_on_the_grid(read, heading):
    stamps = np.delete(np.arange(30), [10, 11, 20])
    signal = read(timed(stamps, heading))
    with pytest.raises(BadInput, match=r"2 gap\(s\), where 3 sample.*before row 12"):
        signal.select(["v"])
    grid = signal.on_grid(["v"])[:, 0]
    assert np.flatnonzero(np.isnan(grid)).tolist() == [10, 11, 20]
    np.testing.assert_array_equal(grid[stamps], signal.values[:, 0])


@pytest.mark.parametrize(
    "stamps",
    [
        np.geomspace(1, 100, 60),
        np.cumsum(np.random.default_rng(0).uniform(0.2, 1.8, 200)),
        np.cumsum([1.0] * 100 + [1.2] * 100),
        np.cumsum([1.0] * 100 + [2.0] * 50),
        [*range(50), *range(49, 100)],
        [*range(50), *range(50)],
        [0, 1, 2, "", 4, 5],
        [0] * 10,
    ],
)
def test_uneven_sampling_is_refused_unless_the_user_overrules_it(read, stamps):
    signal = read(timed(stamps))
    assert signal.sample_interval_s is None
    for use in (signal.select, signal.on_grid):
        with pytest.raises(BadInput, match=r"[Rr]ow \d+.*interval_s="):
            use(["v"])
    assert len(read(timed(stamps), interval_s="0.5").select(["v"])) == len(stamps)


def test_exact_stamps_overrule_a_rounded_stated_interval(read):
    signal = read("Delta_X;0.000977\n" + timed(np.arange(500) / 1024))
    assert signal.sample_interval_s == pytest.approx(1 / 1024, rel=1e-9)


def test_a_gap_in_numpy_dates_is_found(tmp_path):
    steps = np.delete(np.arange(30), 9)
    time = np.datetime64("2024-02-03") + steps * np.timedelta64(2, "ms")
    np.savez(tmp_path / "data.npz", time=time, v=steps % 5)
    signal = read_signal(tmp_path / "data.npz")
    assert signal.sample_interval_s == pytest.approx(0.002)
    assert np.flatnonzero(np.isnan(signal.on_grid(["v"]))).tolist() == [9]


def test_sample_numbers_are_never_taken_as_rounded(read):
    with pytest.raises(BadInput, match=r"39 gap\(s\)"):
        read(timed([n for n in range(1000) if n % 25], "index")).select(["v"])


def test_one_late_stamp_is_jitter(read):
    signal = read(timed([*range(20), 20.7, *range(21, 40)]))
    assert len(signal.select(["v"])) == 40
    assert any("jitter" in note for note in signal.notes)


@given(st.floats(1e-9, 1e3), st.integers(50, 3000), st.integers(-1, 1), st.integers(3, 7))
def test_stamps_rounded_to_a_few_digits_are_even(step, count, start, digits):
    exact = (np.arange(count) + start * count // 2) * step
    sampling = analyse(np.array([float(f"{t:.{digits}g}") for t in exact]), int)
    assert sampling.fault is None
    assert sampling.interval_s == pytest.approx(step, rel=0.01, abs=0)


@given(st.floats(1e-9, 1e3), st.sets(st.integers(1, 398), max_size=12), st.floats(0, 0.08))
def test_every_dropped_sample_is_found_through_jitter(step, dropped, jitter):
    kept = np.delete(np.arange(400), sorted(dropped))
    sampling = analyse((kept + np.random.default_rng(1).uniform(0, jitter, len(kept))) * step, int)
    assert (sampling.fault is not None) == bool(dropped)
    if dropped:
        np.testing.assert_array_equal(sampling.slots, kept)
    assert sampling.interval_s == pytest.approx(step, rel=0.01, abs=0)


@pytest.mark.parametrize(
    ("heading", "pattern"),
    [
        ("Index,v,Date,Time,Fractional Seconds", "{n},{v},05/26/2024,10:00:{s:02},.{ms:03}"),
        ("No,Date,Time,us,v", "{n},2024/1/24,10:00:{s:02},{ms}000,{v}"),
        ("Date,Time,Time (ms),v", "2024/1/24,10:00:{s:02},{ms},{v}"),
        ("Time,ms,v", "2024/1/24 10:00:{s:02},{ms},{v}"),
        ("v,Seconds,Fractional Seconds", "{v},17000000{s:02},0.{ms:03}"),
        ("secs,nsecs,v", "17000000{s:02},{ms}000000,{v}"),
    ],
)
@pytest.mark.parametrize("step_ms", [5, 250, 1250])
def test_seconds_and_their_fraction_in_two_columns_are_one_time(read, heading, pattern, step_ms):
    stamps = [divmod(900 + n * step_ms, 1000) for n in range(40)]
    lines = [pattern.format(n=n, s=s, ms=ms, v=n % 5) for n, (s, ms) in enumerate(stamps)]
    signal = read("\n".join([heading, *lines]))
    assert signal.channels == ["v"]
    assert signal.sample_interval_s == pytest.approx(step_ms / 1000, rel=1e-5)
    assert len(signal.select(["v"])) == 40


def test_a_measured_duration_is_not_a_fraction_of_time(read):
    lines = [f"10:00:{n:02},{n * 37 % 90}\n" for n in range(30)]
    assert read("time,delay (ms)\n" + "".join(lines)).channels == ["delay (ms)"]
