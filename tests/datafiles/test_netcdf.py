import numpy as np
import pytest
import xarray as xr

from mgrc_hw.datafiles import read_signal
from mgrc_hw.errors import BadInput

STEPS = np.arange(30)
X = np.random.default_rng(0).normal(size=(30, 40))


def written(variables, engine="h5netcdf", **encoding):
    xr.Dataset(variables).to_netcdf("run.nc", engine=engine, encoding=encoding)
    return "run.nc"


def timed(unit, step=1):
    return {"v": ("time", X[:, 0]), "time": ("time", step * STEPS, {"units": unit})}


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_values_are_unpacked_and_keep_their_units(engine):
    millivolts = np.where(STEPS == 7, np.nan, X[:, 0])
    packing = {"dtype": "int16", "scale_factor": 1e-3, "_FillValue": -32768}
    path = written({"node": ("step", millivolts, {"units": "mV"})}, engine, node=packing)
    signal = read_signal(path, variable="node")
    assert signal.units == ["mV"]
    np.testing.assert_allclose(signal.on_grid(["node"])[:, 0], millivolts, atol=5e-4)


@pytest.mark.parametrize("unwritten", [np.float32(9.96921e36), np.int16(-32767)])
def test_what_was_never_written_is_missing(unwritten):
    values = np.where(STEPS < 25, STEPS % 4, unwritten).astype(unwritten.dtype)
    signal = read_signal(written({"v": ("step", values)}, v={"_FillValue": None}))
    with pytest.raises(BadInput, match="Row 26, column 'v'"):
        signal.select(["v"])


@pytest.mark.parametrize(
    ("unit", "step", "interval_s"),
    [
        ("ms", 2, 2e-3),
        ("ms since trigger", 2, 2e-3),
        ("seconds since 2020-01-02", 4e-11, 4e-11),
        ("days since 0001-01-01", 7, 7 * 86400),
    ],
)
def test_time_goes_by_its_unit(unit, step, interval_s):
    found = read_signal(written(timed(unit, step))).sample_interval_s
    assert found == pytest.approx(interval_s, abs=0)


def test_an_unknown_unit_of_time_is_not_taken_for_seconds():
    with pytest.raises(BadInput, match="not a known unit of time"):
        read_signal(written(timed("1e-3 s")))


@pytest.mark.parametrize("clock", [{}, {"time": ("time", STEPS / 8)}], ids=["bare", "stamped"])
@pytest.mark.parametrize("nodes", [3, 30, 40])
def test_samples_run_along_the_dimension_of_time_whatever_the_shape(nodes, clock):
    states = (("node", "time"), X[:, :nodes].T, {"units": "mV"})
    signal = read_signal(written({"states": states, "node": np.arange(nodes), **clock}))
    np.testing.assert_array_equal(signal.values, X[:, :nodes])
    assert signal.units == ["mV"] * nodes
