"""Data from memory and from folders, and the options that each source takes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mgrc_hw.datafiles import read_cases, read_signal
from mgrc_hw.errors import BadInput, on_command_line
from tests.datafiles.record import AB, A, B, assert_is_the_record, rows

T = np.arange(30) / 500
DATES = pd.date_range("2024-03-31", periods=30, freq="2ms", tz="Europe/Berlin")
FRAME = pd.DataFrame({"a": A, "b": B})


@pytest.mark.parametrize(
    "data",
    [
        FRAME.set_index(DATES),
        FRAME.set_index(DATES - DATES[0]),
        FRAME.set_index(T),
        FRAME.set_index(pd.Index(T * 1000, name="t (ms)")),
        FRAME.assign(when=DATES, state="on"),
        FRAME.assign(when=DATES.astype(str)).convert_dtypes(),
        FRAME.assign(time=T).astype(str),
        FRAME.assign(time=T)[::-1],
        {"time_ms": T * 1000, "a": A, "b": list(B)},
    ],
)
def test_data_in_memory_read_as_a_file_does(data):
    signal = read_signal(data)
    assert_is_the_record(signal, AB)
    assert_is_the_record(read_signal(signal.to_frame()), AB)
    assert signal.path is None
    assert read_signal(signal) is signal


def test_an_array_has_no_time_and_its_rows_are_samples():
    assert_is_the_record(read_signal(A, interval_s=0.002), ["column 1"])
    assert_is_the_record(read_signal(pd.Series(A, DATES, name="a")), ["a"])
    assert read_signal(np.c_[T, A]).values.shape == (30, 2)
    assert read_signal(np.c_[T, A].T).values.shape == (2, 30)
    assert read_signal(np.c_[T, A], time=1).sample_interval_s == 0.002


def test_the_callers_data_are_neither_changed_nor_shared():
    values = np.array([1.0, -99, 9.9e37, 4])
    signal = read_signal({"v": values}, missing=-99)
    values[0] = 7
    np.testing.assert_array_equal(signal.values[:, 0], [1, np.nan, np.inf, 4])
    assert values.tolist() == [7, -99, 9.9e37, 4]


def test_rows_dropped_from_a_frame_are_gaps():
    with pytest.raises(BadInput, match=r"The data: Time has 1 gap"):
        read_signal(FRAME.drop(7)).select(AB)
    assert len(read_signal(FRAME[::2]).select(AB)) == 15


@pytest.mark.parametrize(
    "data", [np.ones((2, 3, 4)), A + 1j, [[1, 2], [3]], {"x": np.ones((3, 3))}, {}, [], None]
)
def test_what_is_not_a_record_is_refused(data):
    with pytest.raises(BadInput, match="The data: "):
        read_signal(data)


def test_a_frame_of_cases():
    long = FRAME.assign(case=np.arange(30) // 10, label=np.repeat(["x", "y", "x"], 10))
    for frame in (long, long.set_index("case"), long.drop(29)):
        found = read_cases(frame)
        assert (found.labels, found.channels) == (["x", "y", "x"], AB)
        np.testing.assert_array_equal(found.cases[1], np.c_[A, B][10:20])


def scans(pattern, steps=range(1, 13)):
    Path("scans").mkdir()
    for step in steps:
        lines = (pattern.format(step=step, n=n, v=A[step] + n) for n in range(3))
        Path(f"scans/scan_{step}.txt").write_text("t\tVoltage\n" + "\n".join(lines) + "\n")
    return "scans"


@pytest.mark.parametrize("pattern", ["{step}\t{v}", "{n}\t{v}", "0\t{v}", "{step}.{n}\t{v}"])
def test_a_folder_gives_a_sample_for_each_file_in_natural_order(pattern):
    folder = scans(pattern)
    Path("scans/notes.txt").write_text("Taken on Monday")
    Path("scans/.DS_Store").write_bytes(b"\0")
    signal = read_signal(folder)
    assert signal.channels == ["Voltage_1", "Voltage_2", "Voltage_3"]
    np.testing.assert_allclose(signal.select(signal.numbers), A[1:13, None] + np.arange(3))
    assert any("notes.txt" in note for note in signal.notes)


def test_a_step_without_a_file_is_a_gap():
    with pytest.raises(BadInput, match="1 gap"):
        read_signal(scans("{n}\t{v}", [1, 2, 3, 5, 6, 7])).select([1])


@pytest.mark.parametrize(
    "text",
    [
        "t\tVoltage\n7\t1.5\n7\t2.5\n",
        "t\tI\n7\t1\n7\t1\n7\t2\n",
        "t\tVoltage\n7\t1\n7\tx\n7\t2\n",
        "",
    ],
)
def test_a_file_unlike_the_others_is_refused_by_name(text):
    folder = scans("{step}\t{v}")
    Path("scans/scan_7.txt").write_text(text)
    with pytest.raises(BadInput, match=r"scan_7\.txt"):
        read_signal(folder)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.csv", {"sheet": "1"}),
        ("a.csv", {"variable": "a"}),
        ("a.csv", {"time_unit": "ms"}),
        ("a.xlsx", {"encoding": "cp1252"}),
        ("a.npy", {"decimal": "comma"}),
        ("a.mat", {"group": "g"}),
        ("a.wav", {"samples": "columns"}),
        ("a.tdms", {"separator": "tab"}),
        ("a.ts", {"first_row": "2"}),
    ],
)
def test_an_option_that_does_not_apply_is_refused(saved, name, options):
    with pytest.raises(BadInput, match=f"{next(iter(options))} does not apply"):
        read_signal(saved(rows("{a};{b}"), name), **options)


def test_what_a_python_caller_is_told_to_pass_works(saved):
    on_command_line.set(False)
    path = saved("12,5\n7,25\n")
    with pytest.raises(BadInput, match=r"Pass read=\{'decimal': 'comma'\}"):
        read_signal(path)
    assert read_signal(path, read={"decimal": "comma"}).values.tolist() == [[12.5], [7.25]]
