"""Every library at work once, on files whose names have spaces and letters beyond ASCII.

`make test-oldest` and `make test-windows` run this file. `make test` covers the same ground in
more depth, so the file's name keeps it out of that.
"""

import time
import warnings
from pathlib import Path

import h5py
import nptdms
import numpy as np
import pandas as pd
import pytest
import serial
import soundfile
import wakepy
import xarray
from scipy.io import savemat

import mgrc_hw as mg
from mgrc_hw.cli import COMMANDS
from mgrc_hw.drivers import parking
from mgrc_hw.drivers.backends.mcu import wire

pytestmark = pytest.mark.figures

NAME = "Messung ü η 实验"
SMALL = ("narma10", "--train", 400, "--test", 100, "--set", "nodes=20")


def test_every_command_has_its_help_and_refuses_an_unknown_option(mgrc):
    listed = mgrc("--help").stdout
    for name in (name.removeprefix("judge_").replace("_", "-") for name in COMMANDS):
        helped, refused = mgrc(name, "--help"), mgrc(name, "--colour")
        assert f"\n  {name} " in listed
        assert (helped.status, f"Usage: mgrc {name}" in helped.stdout) == (0, True)
        assert (refused.status, "--colour" in refused.stderr) == (2, True)


def test_the_main_job_with_its_report_and_manuscript(mgrc):
    outcome = mgrc("run", "waveforms3-hard", "--out", NAME)
    assert (outcome.status, "nvar" in outcome.stdout.lower()) == (0, True), outcome.stderr
    run = mg.load_run(NAME)
    assert run.metrics.nrmse < 0.5 * run.baselines.linear.nrmse
    assert "data:image/png" in Path(run.report).read_text("utf-8")
    figures = mgrc("report", NAME, "--json").json["figures"]
    assert Path(figures[0]).read_bytes().startswith(b"%PDF")
    assert r"\eta" in Path(NAME, "manuscript/methods.tex").read_text("utf-8")
    assert [row["folder"] for row in mgrc("runs", ".", "--json").json["runs"]] == [NAME]
    Path(NAME).rename("moved")  # Windows refuses this if any file in it was left open.


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".csv", ".nc"])
def test_an_export_reads_back(sim, rng, suffix):
    states = mg.acquire(sim, rng.random(50), mg.make_mask(5), session=f"{NAME}.db").states
    mg.export(f"{NAME}.db", NAME + suffix)
    assert {*map(tuple, states.T)} < {*map(tuple, mg.read_signal(NAME + suffix).values.T)}


def test_a_drive_is_calibrated_for_trained_and_used_again(mgrc, monkeypatch):
    monkeypatch.setenv("MGRC_HOME", str(Path(NAME, "home").absolute()))
    line = "run narma10 --bench sim-12bit --train 1000 --test 300 --seed 1 --out run --no-report"
    trained = ("--set=mask=trained", "--set=nodes=30", "--set=iterations=150")
    run = mgrc(*line.split(), *trained, "--json").json
    assert run["metrics"]["nrmse"] < 0.7 * run["baselines"]["random_mask"]["nrmse"]
    inputs, saved = mg.make_task("narma10", 1, train=1000, test=300).inputs, mg.load_run("run")
    assert np.std(saved.predict(inputs)[-300:] - saved.predictions) < 0.5 * saved.metrics.rmse


def swept(mgrc, *where):
    grid = ("--over", "eta=0.3:1:4", "--over", "gamma=0.1:0.5:3")
    points = mgrc("sweep", *SMALL, *grid, *where, "--no-report", "--json").json["points"]
    assert len(points) == 12
    return [point["validation_nrmse"] for point in points]


def test_a_parallel_sweep_gives_the_map_that_one_process_gives(mgrc):
    assert swept(mgrc, "--jobs", 2, "--out", NAME) == pytest.approx(swept(mgrc, "--jobs", 1))


def test_a_dask_cluster_gives_that_map_too(mgrc):
    distributed = pytest.importorskip("distributed", reason="the Windows tests leave it out")
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(1, threads_per_worker=1, processes=False, **loopback) as cluster:
        shared = swept(mgrc, "--scheduler", cluster.scheduler_address)
    assert shared == pytest.approx(swept(mgrc, "--jobs", 1))


@pytest.mark.parametrize("over", [["eta=0.3:1"], ["eta=0.3:1", "gamma=0.1:1"]], ids=["TPE", "CMA"])
def test_a_search_finds_better_than_its_start(mgrc, over):
    spans = [f"--over={span}" for span in over]
    tuned = mgrc("tune", *SMALL, *spans, "--trials", 30, "--jobs", 1, "--no-report", "--json").json
    errors = [trial["validation_nrmse"] or 1 for trial in tuned["trials"]]
    assert len(errors) == 30
    assert min(errors) < errors[0]


@pytest.mark.parametrize("model", ["esn", "cesn", "shesn"])
def test_a_software_reservoir_learns(model):
    assert mg.run("narma2", model=model, settings={"nodes": 100}).metrics.nrmse < 0.5


def save_hdf5(path, table):
    with h5py.File(path, "w") as file:
        file.update({name: table[name].to_numpy() for name in table})


def save_matlab_table(path, table):
    with warnings.catch_warnings(action="ignore"):  # It sets an old option of pandas.
        import matio

        matio.save_to_mat(path, {"table": table})


def save_tdms(path, table):
    with nptdms.TdmsWriter(path) as file:
        file.write_segment([nptdms.ChannelObject("g", n, table[n].to_numpy()) for n in table])


SAVERS = {
    ".csv": lambda path, table: table.to_csv(path, index=False),
    ".utf16.txt": lambda path, table: table.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    ".cp1252.csv": lambda path, table: table.rename(columns={"b": "Stärke (µV)"}).to_csv(
        path, index=False, sep=";", decimal=",", encoding="cp1252"
    ),
    ".xlsx": lambda path, table: table.to_excel(path, index=False),
    ".npy": lambda path, table: np.save(path, table),
    ".npz": lambda path, table: np.savez(path, **table),
    ".mat": lambda path, table: savemat(path, table.to_dict("list")),
    ".table.mat": save_matlab_table,
    ".h5": save_hdf5,
    ".nc": lambda path, table: xarray.Dataset({n: ("row", table[n]) for n in table}).to_netcdf(
        path
    ),
    ".tdms": save_tdms,
    ".wav": lambda path, table: soundfile.write(path, table, 8000),
}


@pytest.mark.parametrize("suffix", SAVERS)
def test_a_data_file_is_read_and_let_go(rng, suffix):
    table = pd.DataFrame(rng.integers(-99, 99, (50, 2)) / 128, columns=["a", "b"])
    SAVERS[suffix](NAME + suffix, table)
    signal = mg.read_signal(NAME + suffix)
    Path(NAME + suffix).unlink()
    assert np.array_equal(signal.values, table)


def test_spoken_words_are_resampled_and_told_apart(rng):
    time_s = np.arange(4000) / 16_000
    for label, take in np.ndindex(2, 12):
        tone = np.sin(2 * np.pi * (500 + 1200 * label + rng.uniform(0, 80)) * time_s)
        Path(NAME, f"word {label}").mkdir(parents=True, exist_ok=True)
        soundfile.write(f"{NAME}/word {label}/{take}.wav", 0.5 * tone * np.hanning(4000), 16_000)
    assert mg.run("classify", data=NAME, settings={"nodes": 20}).metrics.accuracy == 1


def test_a_tone_is_judged_periodic(mgrc):
    np.savetxt(f"{NAME}.csv", np.sin(0.2 * np.arange(3000)))
    assert mgrc("chaos", f"{NAME}.csv", "--json").json["records"][0]["verdict"] == "periodic"


def test_a_frame_for_a_board_passes_through_a_serial_port():
    frame = wire.Frame(wire.Message.HELLO, 1, 0, b"\0a\0")
    with serial.serial_for_url("loop://", wire.BAUD, exclusive=True) as port:
        port.write(wire.encode(frame))
        assert wire.Parser().feed(port.read(port.in_waiting)) == [frame]


def test_the_computer_is_kept_awake_while_a_rig_is_live(monkeypatch):
    monkeypatch.setenv("WAKEPY_FAKE_SUCCESS", "1")
    monkeypatch.setattr(parking, "AWAKE_S", 0.1)
    deadline = time.monotonic() + 60
    with parking.live_output(lambda: None, real=True):
        while not wakepy.modecount():
            assert time.monotonic() < deadline
            time.sleep(0.02)
