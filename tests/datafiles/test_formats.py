"""Binary formats, each written by its own library."""

import wave
from datetime import datetime, timedelta

import h5py
import numpy as np
import openpyxl
import pytest
from scipy.io import savemat

from mgrc_hw.datafiles import read_signal, text
from mgrc_hw.errors import BadInput

X = np.random.default_rng(0).normal(size=(50, 3))
T = np.arange(50) * 0.01


def save_mat73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file[name] = np.atleast_2d(value).T
        file["operator"] = np.array([[ord(letter)] for letter in "x" * 50], dtype=np.uint16)
        file["operator"].attrs["MATLAB_class"] = np.bytes_("char")
    with open(path, "r+b") as file:  # noqa: PTH123
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


SAVERS = {
    "a.npz": lambda path, variables: np.savez(path, **variables),
    "a.mat": savemat,
    "structure.mat": lambda path, variables: savemat(path, {"run": variables}),
    "v73.mat": save_mat73,
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("timing", [{"t": T}, {"time_ms": T * 1000}, {"Fs": 100}, {"dt": 0.01}])
def test_named_arrays_are_put_side_by_side(name, timing):
    SAVERS[name](name, {"u": X[:, 0], "states": X[:, 1:].T, "mask": np.ones(4), **timing})
    signal = read_signal(name)
    np.testing.assert_array_equal(signal.select(["u", "states_1", "STATES_2"]), X)
    assert len(signal.channels) == 3
    assert signal.sample_interval_s == pytest.approx(0.01)
    assert any("mask" in note for note in signal.notes)


@pytest.mark.parametrize("array", [X, X.T, np.c_[T, X], np.rec.fromarrays(X.T, names="a,b,c")])
def test_one_array_is_read_with_its_samples_down(array):
    np.save("a.npy", array)
    np.testing.assert_array_equal(read_signal("a.npy").values, X)


def test_a_matrix_that_could_lie_either_way_asks():
    np.save("a.npy", np.ones((20, 30)))
    with pytest.raises(BadInput, match="samples=rows"):
        read_signal("a.npy")
    assert read_signal("a.npy", samples="columns").values.shape == (30, 20)


def test_arrays_of_unequal_length_say_so():
    np.savez("a.npz", u=X[:, 0], y=X[:48, 1])
    with pytest.raises(BadInput, match="lengths differ: 48 samples against 50"):
        read_signal("a.npz").select(["u", "y"])
    assert read_signal("a.npz", variable="Y").select(["y"]).shape == (48, 1)


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.array([{}, {}]), "pickled"), (X + 1j, "real numbers"), (np.ones((2, 3, 4)), r"\(2, 3, 4")],
)
def test_arrays_that_are_not_series_are_refused(array, message):
    np.savez("a.npz", x=array)
    with pytest.raises(BadInput, match=message):
        read_signal("a.npz")


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "h5", "nc", "wav", "tdms", "xlsx", "ts"])
def test_a_file_that_is_not_what_it_says_is_refused(saved, suffix):
    with pytest.raises(BadInput, match=f"a.{suffix}: ") as refusal:
        read_signal(saved("time,v\n" + "0,1\n" * 60, f"a.{suffix}"))
    assert "allow_pickle" not in str(refusal.value)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_wav_samples_are_shares_of_full_scale(width):
    shares = np.array([[0, 0.5], [-0.25, -1], [0.75, 0]])
    codes = (shares * 2 ** (8 * width - 1)).astype(int).ravel() + (128 if width == 1 else 0)
    with wave.open("a.wav", "wb") as file:
        file.setparams((2, width, 8000, 0, "NONE", ""))
        file.writeframes(
            b"".join(int(c).to_bytes(width, "little", signed=width > 1) for c in codes)
        )
    signal = read_signal("a.wav")
    np.testing.assert_array_equal(signal.values, shares)
    assert signal.sample_interval_s == 1 / 8000


def save_book(*names):
    book = openpyxl.Workbook()
    book.active.append(["Gain", 10])
    for name in names:
        sheet = book.create_sheet(name)
        for row in (["Run 4"], [], [None, "When", "a (V)", "b", "c"]):
            sheet.append(row)
        for n, row in enumerate(X):
            sheet.append([None, datetime(2024, 1, 1) + timedelta(hours=n), *row])
    book.save("a.xlsx")


def test_the_sheet_with_the_data_is_found():
    save_book("Data")
    signal = read_signal("a.xlsx")
    np.testing.assert_allclose(signal.select(["a", 4, "c"]), X)
    assert (signal.sample_interval_s, signal.row(0)) == (3600, 4)


def test_several_sheets_of_data_ask_for_one(monkeypatch):
    save_book("Monday", "Tuesday")
    with pytest.raises(BadInput, match="sheet=NAME: Sheet, Monday, Tuesday"):
        read_signal("a.xlsx")
    assert len(read_signal("a.xlsx", sheet="tuesday").values) == 50
    monkeypatch.setattr(text, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(BadInput, match="MB, and the limit is"):
        read_signal("a.xlsx")


@pytest.mark.parametrize("steps", [10, 30, 60, 200])
def test_a_vector_of_time_tells_the_series_from_the_other_arrays(tmp_path, steps):
    states = np.random.default_rng(0).normal(size=(steps, 40))
    arrays = {"time_s": np.arange(steps) / 8, "inputs": -states[:, 0], "mask": np.ones(40)}
    np.savez(tmp_path / "export.npz", **arrays, states=states)
    signal = read_signal(tmp_path / "export.npz")
    np.testing.assert_array_equal(signal.select(signal.numbers), np.c_[-states[:, 0], states])
    assert signal.sample_interval_s == 0.125
