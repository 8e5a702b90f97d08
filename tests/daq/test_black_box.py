"""A reservoir with one drive and several electrodes, on a multiplexed card and on a plug-in."""

import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.io import loadmat

import mgrc_hw as mg
from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.acquisition import record
from mgrc_hw.drivers.backends.nidaq.card import Card
from mgrc_hw.drivers.contract import DeviceContract
from mgrc_hw.errors import BadInput, BadReadings, InstrumentFault
from sim.daq.bench import bench_text, running
from sim.daq.models import MODELS, Model
from sim.plants import Nanowires, Wire

INPUTS, MASK = np.random.default_rng(0).uniform(-1, 1, 300), make_mask(8, "uniform")


class Taps:
    """Electrode k shows a mix of the drive and its square at once, and so any early reading."""

    peak_v, tables = 5.0, Nanowires.tables

    def __init__(self, electrodes=4):
        self.electrodes, self.spoil, self.now_s = electrodes, lambda pads, time_s: None, 0.0

    def settled(self, volts):
        share = np.linspace(0, 1, self.electrodes)
        return np.outer(volts, 1 - share) + np.outer((volts - 1) ** 2, share)

    def respond(self, volts, interval_s):
        pads, times = self.settled(volts), self.now_s + interval_s * np.arange(len(volts))
        self.now_s += interval_s * len(volts)
        self.spoil(pads, times)
        return pads


@pytest.fixture
def wired(tmp_path):
    with ExitStack() as stack:

        def start(plant, card="PCIe-6363", lag=1, **keys):
            server = stack.enter_context(running(plant, card, lag))
            path = tmp_path / f"box-{server.port}.toml"
            path.write_text(bench_text(server, plant, **{"timeout_s": 60} | keys))
            start.hardware = server.driver.hardware
            return path

        yield start


class TestContract(DeviceContract):
    settings = {"gamma": 1.0, "bias": 1.5}  # noqa: RUF012
    nodes, tolerance = 8, 0.01

    @pytest.fixture
    def bench(self, wired):
        return wired(Nanowires(electrodes=4))


def error_v(recording, plant):
    volts = 1.5 + 1.5 * np.outer(recording.inputs, recording.mask).ravel()
    return np.abs(recording.states.reshape(len(volts), -1) - plant.settled(volts)).max()


@pytest.mark.parametrize(
    ("card", "lag", "electrodes", "keys"),
    [
        ("PCIe-6363", 1, 16, {}),
        ("PCIe-6363", 3, 2, {}),
        ("PCIe-6363", 1, 1, {}),
        ("USB-6211", 1, 5, {"oversample": 2, "scan_interval_s": 40e-6}),
        ("USB-6343", 1, 4, {"lag_samples": 1}),
        ("simultaneous", 1, 8, {}),
    ],
)
def test_every_electrode_shows_its_own_slot(wired, monkeypatch, card, lag, electrodes, keys):
    model = Model("simultaneous", 1e8, 1e6, 1e6, 1e6, (5.0,), ((-10, 10),), delays_conversion=False)
    monkeypatch.setitem(MODELS, "simultaneous", model)
    plant = Taps(electrodes)
    with open_bench(wired(plant, card, lag, **keys)) as device:
        recording = acquire(device, INPUTS, MASK)
    assert recording.states.shape == (300, 8 * electrodes)
    assert error_v(recording, plant) < 0.015
    assert not recording.idle_electrodes


def test_the_fastest_slots_still_keep_the_next_input_out(wired):
    with open_bench(wired(Taps(16), "USB-6211")) as device:
        fastest = device.info.knob("slot_s").low
        assert fastest == pytest.approx(17 / 250e3)
        device.configure(slot_s=fastest)
        states = record(device, INPUTS, [1]).states
        with pytest.raises(BadInput, match="slot_s must be from"):
            device.configure(slot_s=0.9 * fastest)
    assert np.abs(np.corrcoef(INPUTS[1:], states[:-1].T)[0, 1:]).max() < 0.15
    # The first channel is read so early in the slot that it still shows much of the last one.
    assert np.corrcoef(INPUTS, states.T)[0, 2:].min() > 0.7


def test_a_scan_at_the_drivers_own_time_sees_the_future_and_is_refused(wired, monkeypatch):
    bench = wired(Taps(16), lag_samples=1)
    real = Card.clocked

    def as_one_channel(card, *arguments, **keywords):
        object.__setattr__(card.abilities, "scan_interval_s", 0.0)
        return real(card, *arguments, **keywords)

    monkeypatch.setattr(Card, "clocked", as_one_channel)
    with open_bench(bench) as device, pytest.raises(InstrumentFault, match="see the future"):
        acquire(device, INPUTS, MASK)


def test_a_rate_that_the_card_cannot_scan_is_refused_before_any_drive(wired, edited_bench):
    bench = edited_bench({"slot_s = 1e-3": "slot_s = 5e-5"}, wired(Taps(16), "USB-6211"))
    with pytest.raises(BadInput, match=r"16 channel.*6\.8e-05.*Nothing was sent"):
        open_bench(bench)
    assert not wired.hardware.played.any()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("ai0:3", "ai0:16", "1 to 16"),
        ("'Dev1/ai0:3'", "['Dev1/ai0:3', 'Dev1/AI2']", "each channel once"),
        ("'Dev1/ai0:3'", "['Dev1/ai0', 'Dev2/ai2']", "one device"),
        ("[0.0, 3.0]", "[0.0, 4.5]", "passes max_drive_v"),
        ("[0.0, 3.0]", "[3.0, 0.0]", "lowest, highest"),
        ("[limits]", "scan_interval_s = 1e-7\n[limits]", "Raise card.scan_interval_s"),
        (Taps.tables, Taps.tables.partition("[rig]")[0] + "ANALOG", "Name one input"),
    ],
)
def test_a_wrong_bench_file_names_its_cause(wired, edited_bench, old, new, cause):
    analog = "[rig]" + Wire.tables.partition("[rig]")[2]
    with pytest.raises(BadInput, match=cause):
        open_bench(edited_bench({old: new.replace("ANALOG", analog)}, wired(Taps())))


def spoiled(columns, volts, after_s=0.0):
    plant = Taps()

    def spoil(pads, times):
        pads[np.ix_(times >= after_s, columns)] = volts

    plant.spoil = spoil
    return plant


@pytest.mark.parametrize(
    ("volts", "after_s", "said"),
    [(0, 0, "did not answer the drive."), (9, 0, "end of its input range"), (0, 6, "from step")],
)
def test_one_lost_electrode_is_named_and_the_run_goes_on(wired, volts, after_s, said):
    with open_bench(wired(spoiled([0], volts, after_s))) as device:
        recording = acquire(device, np.tile(INPUTS, 4), MASK, session="s.db")
    assert (recording.complete, recording.clipped) == (True, 0)
    assert [*recording.idle_electrodes] == ["Dev1/ai0"]
    assert said in recording.reading_notes[0]


@pytest.mark.parametrize(
    ("volts", "after_s", "said"), [(0, 0, "No electrode"), (0, 6, "No electrode"), (9, 0, "clip")]
)
def test_the_loss_of_every_electrode_ends_the_run(wired, volts, after_s, said):
    bench = wired(spoiled([0, 1, 2, 3], volts, after_s))
    with open_bench(bench) as device, pytest.raises(BadReadings, match=said):
        acquire(device, np.tile(INPUTS, 4), MASK)
    assert wired.hardware.output_v == 0


def test_one_live_electrode_that_clips_ends_the_run(wired):
    plant = Taps(16)
    plant.spoil = lambda pads, times: np.multiply(pads[:, 0], 2, out=pads[:, 0])
    with open_bench(wired(plant)) as device, pytest.raises(BadReadings, match="of Dev1/ai0 were"):
        acquire(device, INPUTS, MASK)


def test_the_probes_stay_within_the_users_own_drive(wired):
    with open_bench(wired(Taps())) as device:
        before = dict(device.configure(gamma=0.2, bias=-1.0))
        acquire(device, INPUTS, MASK)
        assert dict(device.configure()) == before
    assert wired.hardware.played.min() > -1.2
    assert wired.hardware.played.max() < 0.2  # The lag is measured with faint noise round 0 V.


def test_a_lab_checks_trains_predicts_replays_and_exports(wired, mgrc):
    bench, idle = wired(Nanowires(dead=2, floating=5)), ["Dev1/ai2", "Dev1/ai5"]
    checked = mgrc("check", "--bench", bench)
    assert checked.status == 0
    assert all(name in checked.stdout for name in idle)
    u = np.random.default_rng(1).uniform(0, 1, 1500)
    y = u * np.roll(u, 1)
    run = mg.run("regress", inputs=u[:1200], targets=y[:1200], bench=bench, out="run")
    assert run.metrics["nrmse"] < 0.6 * run.baselines["linear"]["nrmse"]
    assert f"The readout leaves out {', '.join(idle)}." in run.notes
    predicted = mg.load_run("run").predict(u[1200:], bench=bench).ravel()
    assert np.nanstd(predicted - y[1200:]) / y.std() < 1.5 * run.metrics["nrmse"]
    again = mg.run("regress", inputs=u[:1200], targets=y[:1200], bench="run/session.db")
    assert again.metrics["nrmse"] == pytest.approx(run.metrics["nrmse"])
    with pytest.raises(BadInput, match="was trained on"):
        mg.load_run("run").predict(u[1200:], bench=wired(Nanowires(electrodes=7)))

    session = mg.open_session("run")
    assert [*session.idle_electrodes] == idle
    for suffix in ("npz", "mat", "csv", "nc"):
        mg.export("run", f"out.{suffix}")
    with np.load("out.npz") as file:
        assert np.array_equal(file["states"], session.states)
        assert file["time_s"][1] == pytest.approx(8e-3)
        assert json.loads(str(file["metadata"]))["electrodes"][5] == "Dev1/ai5"
    assert np.array_equal(loadmat("out.mat")["states"], session.states)
    dataset = xr.load_dataset("out.nc", engine="h5netcdf", decode_timedelta=False)
    assert np.array_equal(dataset.states, session.states)
    column = pd.read_csv("out.csv")["x3 Dev1/ai1 (V)"]
    assert column.to_numpy() == pytest.approx(session.states.reshape(-1, 8, 8)[:, 3, 1])
    assert mg.read_signal("out.nc").values.shape == (session.steps, 65)
    assert mgrc("inspect", "run", "--json").json["electrodes"] == list(session.electrodes)


def test_searches_run_on_the_box_itself_and_nothing_calibrates_it(wired, mgrc):
    bench, task = ("--bench", wired(Nanowires(4))), ("narma10", "--train", 300, "--test", 100)
    for command, cause in (
        (["calibrate"], "black box has none"),
        (["tune", *task], "no twin"),
        (["run", *task, "--set", "mask=trained"], "no twin"),
    ):
        refused = mgrc(*command, *bench)
        assert (refused.status, cause in refused.stderr) == (2, True)
    tuned = mgrc("tune", *task, *bench, "--direct", "--trials", 2, "--json").json
    assert set(tuned["space"]) == {"gamma", "bias", "slot_s"}
    swept = mgrc("sweep", *task, *bench, "--over", "gamma=1e-6,1", "--json").json
    assert swept["best"]["settings"]["gamma"] == 1
    found = mgrc("characterize", *bench, "--steps", 600, "--json").json
    assert (found["states"], found["memory_capacity"] > 1.5) == (32, True)


PLUGIN = """
from contextlib import contextmanager
import numpy as np
from mgrc_hw.drivers.backend import BenchConfig
from mgrc_hw.drivers.player import PlayerInfo, Readings
from mgrc_hw.drivers.rigs.kinds import RigTable

ANSWERS = {
    "one": ((), lambda v: v),
    "two": (("a", "b"), lambda v: np.c_[v, v**2]),
    "turned": (("a", "b"), lambda v: np.array([v, v**2])),
    "early": (("a", "b"), lambda v: np.c_[v, v**2 + 0.1 * np.roll(v, -1)]),
}

class Config(BenchConfig):
    rig: RigTable
    answer: str
    def open(self):
        return self.rig.open(Player(self.limits.limits(), *ANSWERS[self.answer]))

class Player:
    def __init__(self, limits, names, answer):
        self.info = PlayerInfo("pads", "pads", 16, 16, limits, 1e-6, 1, 0, None, names)
        self.answer = answer
    def set_slot(self, slot_s):
        return slot_s
    @contextmanager
    def play(self, blocks, washout_slots):
        yield (Readings(self.answer(block)) for block in blocks)
    def self_check(self):
        return []
    def close(self):
        pass
"""


def test_plug_in_players(install_plugin):
    install_plugin("pads", PLUGIN, backends="pads = pads:Config")

    def states(answer):
        Path("b.toml").write_text(
            f'version = 1\nbackend = "pads"\nanswer = "{answer}"\n{Taps.tables}'
        )
        with open_bench("b.toml") as device:
            return acquire(device, INPUTS, MASK).states

    volts = 1.5 + 1.5 * np.outer(INPUTS, MASK)
    assert states("one") == pytest.approx(volts)
    assert states("two").reshape(300, 8, 2) == pytest.approx(np.dstack([volts, volts**2]))
    with pytest.raises(InstrumentFault, match=r"not \(slots, 2\)"):
        states("turned")
    with pytest.raises(InstrumentFault, match="of b's response is to a later input"):
        states("early")


def test_the_example_bench_file_runs(wired, edited_bench):
    server = next(line for line in wired(Nanowires()).read_text().splitlines() if "server" in line)
    example = Path(__file__).parents[2] / "calibration/benches/nidaq-black-box.toml"
    with open_bench(edited_bench({"[card]": f"[card]\n{server}"}, example)) as device:
        assert acquire(device, INPUTS, MASK).states.shape == (300, 64)
