import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgrc_hw import acquire, make_mask, open_bench, open_session
from mgrc_hw.bench import locate, read_bench
from mgrc_hw.device import Drive, Limits
from mgrc_hw.drivers.backends.sim import Simulator
from mgrc_hw.drivers.drive_check import DriveCheck
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.drivers.locks import exclusive
from mgrc_hw.errors import BadInput, InstrumentFault, UnsafeDrive
from mgrc_hw.storage.session_writer import SessionWriter


def passes(limits, volts, cuts=()):
    check = DriveCheck(limits, Drive(slot_s=1e-3, gain_v=1), np.ones((1, 1)), "bench", live=False)
    try:
        for block in filter(len, np.split(volts[:, None], cuts)):
            check.admit(block)
        check.finish()
    except UnsafeDrive:
        return False
    return True


@given(
    seed=st.integers(0, 999),
    steps=st.integers(1, 3000),
    cuts=st.lists(st.integers(0, 3000), max_size=5).map(sorted),
    margin=st.sampled_from([0.999, 1.001]),
)
def test_each_limit_bites_exactly_at_its_value_however_the_drive_is_cut(seed, steps, cuts, margin):
    volts = np.random.default_rng(seed).normal(size=steps) * np.linspace(1, 2, steps)
    window = min(steps, 1000)
    reached = {
        "max_drive_v": np.abs(volts).max(),
        "max_slew_v_per_s": np.abs(np.diff([0, *volts])).max() / 1e-3,
        "max_rms_v": np.sqrt(np.convolve(volts**2, np.ones(window), "valid").max() / window),
        "max_duration_s": steps * 1e-3,
    }
    for name, value in reached.items():
        assert passes(replace(Limits(99), **{name: margin * value}), volts, cuts) == (margin > 1)


@pytest.mark.parametrize(
    ("hertz", "allowed"), [(0, False), (2, False), (5, True), (25, True), (30, False), (200, False)]
)
@pytest.mark.parametrize("seconds", [1, 6])
def test_only_tones_in_the_band_pass(hertz, allowed, seconds):
    volts = np.cos(2 * np.pi * hertz * np.arange(1000 * seconds) / 1000)
    assert passes(Limits(2, band_hz=(5, 25)), volts, [300, 301]) == allowed


def test_following_the_advice_passes_the_guard(sim):
    sim.configure(gamma=30, bias=0.5)
    inputs, mask = np.linspace(-1, 1, 50), make_mask(10)
    with pytest.raises(UnsafeDrive, match=r"max_drive_v = 10 in sim\. Nothing was sent") as refusal:
        acquire(sim, inputs, mask, session="run.db")
    assert not Path("run.db").exists()
    sim.configure(gamma=30 * float(re.search(r"input to ([\d.]+)", str(refusal.value))[1]))
    assert acquire(sim, inputs, mask).complete


def test_a_live_stream_ends_at_the_first_unsafe_block(sim):
    blocks = iter([np.zeros((5, 1)), np.full((5, 1), 1e308)])
    with sim.stream(blocks, 1e10 * make_mask(4)) as chunks:
        assert len(next(chunks).states) == 5
        with pytest.raises(UnsafeDrive, match="before step 5"):
            next(chunks)


def test_a_buffer_that_is_refilled_after_the_check_is_not_played(sim):
    buffer = np.zeros((5, 1))
    with sim.stream([buffer] * 3, [1]) as chunks:
        buffer[:] = 0.5
        assert max(np.abs(chunk.states).max() for chunk in chunks) < 1e-5


def test_a_live_stream_is_held_to_the_band():
    slow = 0.45 * np.sin(2 * np.pi * 1.25 * np.arange(3200) * 5e-4)
    refusal = pytest.raises(UnsafeDrive, match=r"band_hz.*Nothing was sent")
    with open_bench("sim-shaker") as device, device.stream(iter([slow]), [1]) as chunks, refusal:
        next(chunks)


class Rig(Simulator):
    """The simulator, with a potentiometer, a soldered p and a record of being parked."""

    def __init__(self, bench="sim", alter=lambda chunk: chunk):
        super().__init__(read_bench(locate(bench)))
        controls = {"eta": "manual", "p": "fixed"}
        knobs = tuple(replace(k, control=controls.get(k.name, "software")) for k in self.info.knobs)
        self.info, self.alter, self.driving = replace(self.info, knobs=knobs), alter, False

    @contextmanager
    def stream(self, inputs, mask):
        self.driving = True
        try:
            with super().stream(inputs, mask) as chunks:
                yield map(self.alter, chunks)
        finally:
            self.driving = False


def test_a_manual_knob_prompts_the_operator_or_fails():
    with GuardedDevice(Rig(), "rig") as unattended:
        assert unattended.configure(eta=0.9, p=8)["eta"] == 0.9
        with pytest.raises(BadInput, match="unattended"):
            unattended.configure(eta=1.2, gamma=0.1)
        with pytest.raises(BadInput, match="p is fixed at 8"):
            unattended.configure(p=7)
        assert unattended.configure()["gamma"] == 0.8
    prompts = []
    with GuardedDevice(Rig(), "rig", operator=prompts.append) as attended:
        assert attended.configure(eta=1.2)["eta"] == 1.2
    assert prompts == ["Turn eta from 0.9 to 1.2."]


def test_the_delay_follows_the_mask_until_it_is_set(sim):
    assert acquire(sim, [0], make_mask(7)).settings["delay"] == 7
    assert acquire(sim, [0], make_mask(9)).settings["delay"] == 9
    sim.configure(delay=12)
    assert acquire(sim, [0], make_mask(7)).settings["delay"] == 12


@pytest.mark.parametrize("how", ["close", "SIGTERM"])
def test_a_stream_is_parked_when_it_is_cut_short(how):
    rig = Rig()
    with GuardedDevice(rig, "rig") as device:
        expectation = nullcontext() if how == "close" else pytest.raises(KeyboardInterrupt)
        with expectation, device.stream(iter([np.zeros(3)] * 9), [1]) as chunks:
            next(chunks)
            assert rig.driving
            with pytest.raises(BadInput, match="is streaming"):
                device.configure(gamma=1)
            device.close() if how == "close" else signal.raise_signal(signal.SIGTERM)
            assert not rig.driving
        assert not rig.driving
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize(
    ("alter", "cause", "count"),
    [
        (lambda chunk: replace(chunk, clipped=chunk.states.size), "100% .* clipped", "clipped"),
        (lambda chunk: replace(chunk, states=0 * chunk.states), "latched", "latched"),
    ],
)
def test_a_mostly_clipped_or_latched_run_is_an_error_and_is_kept(alter, cause, count):
    rig = Rig("sim-12bit", alter)
    with GuardedDevice(rig, "rig") as device, pytest.raises(InstrumentFault, match=cause):
        acquire(device, np.linspace(0, 1, 50), make_mask(10), session="run.db")
    kept = open_session("run.db")
    assert (kept.status, kept.steps) == ("failed", 50)
    assert getattr(kept, count) >= 49


def test_the_output_is_parked_before_the_disk_is_waited_for(monkeypatch):
    def interrupt(chunk):
        raise KeyboardInterrupt

    rig, driving, finish = Rig(alter=interrupt), [], SessionWriter.__exit__
    monkeypatch.setattr(
        SessionWriter, "__exit__", lambda *args: driving.append(rig.driving) or finish(*args)
    )
    with GuardedDevice(rig, "rig") as device, pytest.raises(KeyboardInterrupt):
        acquire(device, [0], [1], session="run.db")
    assert driving == [False]


def test_a_lost_chunk_names_the_step():
    rig = Rig(alter=lambda chunk: replace(chunk, start=1))
    with GuardedDevice(rig, "rig") as device, pytest.raises(InstrumentFault, match="at step 0"):
        acquire(device, [0, 1], [1])


def test_an_instrument_is_held_against_other_processes():
    address = f"test rig {os.getpid()}"
    code = f"from mgrc_hw.drivers.locks import exclusive\nwith exclusive({address!r}): pass"
    with exclusive(address):
        second = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "in use by another run" in second.stderr
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("inputs", "mask", "cause"),
    [
        ([], [1], "no inputs"),
        ([[1, 2]], [1], "1 channel"),
        (["a"], [1], "real numbers"),
        ([1j], [1], "real numbers"),
        ([1], [np.nan], "mask holds a NaN"),
        (np.zeros(10**6), np.ones(1000), "Record to a session"),
    ],
)
def test_bad_arrays_are_refused(inputs, mask, cause):
    with open_bench() as device, pytest.raises(BadInput, match=cause):
        acquire(device, inputs, mask)
