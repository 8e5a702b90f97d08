"""MAT files as MATLAB and Simulink save them."""

import warnings

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from mgrc_hw.datafiles import read_cases, read_signal
from mgrc_hw.errors import BadInput
from tests.datafiles.record import AB, A, B, assert_is_the_record

T = np.arange(30) / 500
HANDLE = np.array([[0xDD000000, 2, 1, 1, 1, 1]], dtype=np.uint32)


@pytest.fixture(params=["v7", "v7.3"])
def saved_as(request):
    def save(**variables):
        with warnings.catch_warnings(action="ignore"):
            from matio import save_to_mat

            save_to_mat("a.mat", variables, version=request.param)
        return "a.mat"

    return save


def by_hand(**variables):
    """A version 7.3 file of (value, class, further attributes), written without mat-io."""
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        for name, (value, kind, more) in variables.items():
            file[name] = value(file) if callable(value) else value
            file[name].attrs.update({"MATLAB_class": np.bytes_(kind), **more})
    with open("a.mat", "r+b") as file:  # noqa: PTH123
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return "a.mat"


def structure(*items):
    return np.array([[tuple(item.values()) for item in items]], [(k, object) for k in items[0]])


def nested_cell(file):
    file["#refs#/a"] = [[1.0]]
    file["#refs#/a"].attrs["MATLAB_class"] = np.bytes_("double")
    file["#refs#/b"] = np.array([[file["#refs#/a"].ref]], dtype=h5py.ref_dtype)
    file["#refs#/b"].attrs["MATLAB_class"] = np.bytes_("cell")
    return np.array([[file["#refs#/a"].ref], [file["#refs#/b"].ref]], dtype=h5py.ref_dtype)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"time_ms": T * 1000, "a": A, "state": ["on"] * 30, "b": B}),
        pd.DataFrame({"a": A, "b": B}, pd.to_timedelta(np.arange(30) * 2, unit="ms")),
        pd.DataFrame({"a": A, "b": B}, pd.date_range("2024", periods=30, freq="2ms", unit="ns")),
        pd.DataFrame({"When": pd.date_range("2024", periods=30, freq="2ms"), "a": A, "b": B}),
    ],
    ids=["table", "timetable of durations", "timetable of dates", "table with dates"],
)
def test_a_table_reads_as_its_columns(saved_as, frame):
    assert_is_the_record(read_signal(saved_as(log=frame, gain=np.array(3.0))), AB)


def test_one_of_several_tables_is_chosen_by_its_name(saved_as):
    path = saved_as(one=pd.DataFrame({"t": T, "a": A}), two=pd.DataFrame({"t": 3 * T, "a": B}))
    with pytest.raises(BadInput, match="different rates"):
        read_signal(path)
    signal = read_signal(path, variable="two")
    np.testing.assert_array_equal(signal.values[:, 0], B)
    assert signal.sample_interval_s == pytest.approx(0.006)


def test_a_table_of_cases_keeps_its_labels(saved_as):
    labels = pd.Categorical(["ok"] * 15 + ["worn"] * 15)
    frame = pd.DataFrame({"case": np.arange(30.0) // 15, "label": labels, "a": A})
    found = read_cases(saved_as(runs=frame))
    assert (found.labels, found.cases[1][:, 0].tolist()) == (["ok", "worn"], A[15:].tolist())


def test_strings_sparse_and_empty_arrays_are_not_channels(saved_as):
    note = np.array([["first try"]], dtype=np.dtypes.StringDType())
    dates = np.datetime64("2024-01-01", "ns") + np.arange(30) * np.timedelta64(2, "ms")
    wiring = sparse.csc_array(np.eye(30))
    signal = read_signal(saved_as(note=note, W=wiring, none=np.empty((0, 0)), at=dates, a=A))
    assert_is_the_record(signal, ["a"])
    assert "W (a MATLAB sparse matrix" in signal.notes[0]


def test_a_file_of_one_sparse_matrix_has_no_series(saved_as):
    with pytest.raises(BadInput, match="no series"):
        read_signal(saved_as(A=sparse.csc_array((2, 3))))


def test_the_shape_of_an_empty_array_is_not_its_content():
    empty = (np.zeros(2, np.uint64), "double", {"MATLAB_empty": 1})
    assert read_signal(by_hand(A=empty, B=([[1.0, 5, 3]], "double", {}))).channels == ["B"]


@pytest.mark.parametrize("beside", [{}, {"t": ([T], "double", {})}])
def test_the_handle_of_a_lost_table_is_refused_by_name(beside):
    with pytest.raises(BadInput, match=r"data \(a MATLAB table"):
        read_signal(by_hand(data=(HANDLE, "table", {"MATLAB_object_decode": 3}), **beside))


@pytest.mark.parametrize(
    "odd",
    [
        (HANDLE, "string", {"MATLAB_object_decode": 3}),
        (nested_cell, "cell", {}),
        (np.full((2, 3, 2), 65, np.uint16), "char", {}),
        ([A], "unheard of", {}),
    ],
)
def test_a_variable_that_cannot_be_read_is_named_and_left_out(odd):
    signal = read_signal(by_hand(odd=odd, t=([T], "double", {}), a=([A], "double", {})))
    assert_is_the_record(signal, ["a"])
    assert "Left out: odd" in signal.notes[0]


def test_a_version_7_string_without_its_text_is_named_and_left_out(saved_as, tmp_path):
    saved_as(t=T, a=A, note=np.array([["x"]], dtype=np.dtypes.StringDType()))
    if h5py.is_hdf5("a.mat"):
        with h5py.File("a.mat", "r+") as file:
            del file["#subsystem#"]
    else:
        raw = (tmp_path / "a.mat").read_bytes()
        end = int.from_bytes(raw[116:124], "little")
        (tmp_path / "a.mat").write_bytes(raw[:116] + bytes(8) + raw[124:end])
    signal = read_signal("a.mat")
    assert_is_the_record(signal, ["a"])
    assert "note (a MATLAB string" in signal.notes[0]


@pytest.mark.parametrize(
    ("labels", "channels"), [(AB, AB), (["", ""], ["signal1", "signal2"]), (["a"], ["a"])]
)
def test_simulinks_structure_gives_a_channel_for_each_signal(labels, channels):
    signals = [
        {"values": values[:, None], "dimensions": 1.0, "label": label}
        for values, label in zip((A, B), labels, strict=False)
    ]
    savemat("a.mat", {"out": {"time": T, "signals": structure(*signals), "blockName": "Scope"}})
    assert_is_the_record(read_signal("a.mat"), channels)


def test_a_structure_for_each_sample_gives_a_channel_for_each_field():
    rows = [{"t": t, "a": a, "b": b} for t, a, b in zip(T, A, B, strict=True)]
    savemat("a.mat", {"log": structure(*rows)})
    assert_is_the_record(read_signal("a.mat"), AB)


def test_a_header_that_points_to_no_objects_is_passed_over(tmp_path):
    savemat("a.mat", {"t": T, "a": A})
    raw = (tmp_path / "a.mat").read_bytes()
    (tmp_path / "a.mat").write_bytes(raw[:116] + b"       \0" + raw[124:])
    assert_is_the_record(read_signal("a.mat"), ["a"])


def test_a_first_row_of_nan_can_be_skipped():
    states = np.c_[A, B]
    states[0] = np.nan
    savemat("a.mat", {"u": A, "s": states})
    with pytest.raises(BadInput, match="Row 1, column 's_1'"):
        read_signal("a.mat").select(["s_1"])
    signal = read_signal("a.mat", first_row=2)
    np.testing.assert_array_equal(signal.select(signal.matching(["s_*"])), states[1:])
    assert signal.row(0) == 2


def test_tables_that_start_at_different_times_are_not_put_side_by_side(saved_as):
    path = saved_as(one=pd.DataFrame({"t": T, "a": A}), two=pd.DataFrame({"t": T + 1, "b": B}))
    with pytest.raises(BadInput, match="different rates or starts"):
        read_signal(path)
