import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.io import loadmat

from mgrc_hw import acquire, make_mask, read_signal
from mgrc_hw.storage.export import export_session

NOTES = {"channels": ["=cmd()", 'µ, "b"']}


def read_back(path, channels):
    """(states, inputs, mask, node bias, time, metadata), through the format's usual library."""
    if path.suffix == ".csv":
        table = pd.read_csv(path).to_numpy()
        metadata = json.loads(Path(f"{path}.json").read_text("utf-8"))
        time, inputs, states = np.split(table, [1, 1 + channels], axis=1)
        return states, inputs, np.array(metadata["mask"]), metadata["node_bias"], time, metadata
    if path.suffix == ".mat":
        file = loadmat(path, simplify_cells=True)
    elif path.suffix == ".nc":
        dataset = xr.load_dataset(path, engine="h5netcdf", decode_timedelta=False)
        file = {name: array.to_numpy() for name, array in dataset.items()} | dataset.attrs
        assert dataset.time_s.units == "s"
    else:
        with np.load(path) as archive:
            file = dict(archive)
    arrays = (file[key] for key in ("states", "inputs", "mask", "node_bias", "time_s"))
    return *arrays, json.loads(str(file["metadata"]))


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("suffix", [".npz", ".mat", ".csv", ".nc"])
def test_an_export_read_back_equals_the_session(mgrc, sim, suffix, channels):
    inputs = np.random.default_rng(0).uniform(-1, 1, (2000, channels)).squeeze()
    sim.configure(eta=0.77)
    mask, bias = make_mask(40, channels=channels), np.linspace(-0.1, 0.2, 40)
    recording = acquire(sim, inputs, mask, node_bias=bias, session="s.db", notes=NOTES)
    path = Path(f"out{suffix}")
    assert mgrc("export", "s.db", path).status == 0
    states, given, mask, node_bias, time, metadata = read_back(path, channels)
    assert np.array_equal(node_bias, bias)
    assert np.array_equal(states, recording.states)
    assert np.array_equal(given.squeeze(), inputs)
    assert np.array_equal(mask, recording.mask)
    assert time.ravel() == pytest.approx(np.arange(2000) * 40 * 0.2 * 100e-6)
    assert (metadata["settings"]["eta"], metadata["header"]["notes"]) == (0.77, NOTES)
    read = read_signal(path)
    assert sorted(map(tuple, read.values.T)) == sorted(map(tuple, np.c_[inputs, states].T))
    assert read.sample_interval_s == pytest.approx(40 * 0.2 * 100e-6)
    again = mgrc("export", "s.db", path)
    assert (again.status, "never overwritten" in again.stderr) == (2, True)
    assert np.array_equal(read_back(path, channels)[0], states)


def test_a_csv_export_reads_as_a_data_file_and_holds_no_formula(mgrc, sim):
    inputs = np.random.default_rng(0).uniform(-1, 1, (50, 2))
    acquire(sim, inputs, make_mask(3, channels=2), session="run/session.db", notes=NOTES)
    assert mgrc("export", "run", "out.csv").status == 0
    signal = read_signal("out.csv")
    assert signal.channels[0] == "input0 from =cmd()"
    assert np.array_equal(signal.values[:, :2], inputs)
    assert "Choose from: .npz" in mgrc("export", "run", "out.xls").stderr


@pytest.mark.parametrize("suffix", [".npz", ".nc"])
def test_exports_stream(sim, peak_bytes, suffix):
    recording = acquire(sim, np.zeros(10_000), make_mask(400), session="s.db")
    assert peak_bytes(export_session, recording, Path(f"out{suffix}")) < 10_000 * 400 * 8 / 4
