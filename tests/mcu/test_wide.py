"""The host with the wide core, compiled for this computer, over a cable that damages frames."""

import itertools
import os
import re
import select
import subprocess
import threading
import time
import tty
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext, suppress

import numpy as np
import pytest
from scipy.signal import lfilter

from mgrc_hw import make_mask, open_bench
from mgrc_hw.acquisition import record
from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.wire import Message
from mgrc_hw.errors import BadInput, InstrumentFault
from tests.mcu.conftest import NO_LEAK_CHECK

CODE = 1 / 2048
"""Of either converter, in units of x."""
TIME_CONSTANT_CYCLES = 500
BENCH = """
version = 1
backend = "mcu"
name = "native"
port = "{port}"
time_constant_s = 33.33334e-6
scale_v = 4.0
p = 8.0
node_gain = 1.0
dac_range_v = 4.0
adc_range_v = 4.0
timeout_s = {timeout_s}
limits.max_drive_v = 4.0
"""
FASTEST = {"eta": 0.5, "gamma": 0.2, "bias": 0.05, "theta": 0.2}
"""150,000 slots a second."""


class Cable:
    """`damage(frame)` says what becomes of a frame: "corrupt", "drop", or nothing."""

    def __init__(self):
        self.damage = lambda frame: None
        self.damaged = Counter()
        self.unplugged = threading.Event()

    def carry(self, source, sink):
        partial = b""
        with suppress(OSError):
            while not self.unplugged.is_set():
                if select.select([source], [], [], 0.05)[0]:
                    *whole, partial = (partial + os.read(source, 4096)).split(b"\0")
                    data = b"".join(self._passed(piece + b"\0") for piece in whole)
                    while data and not self.unplugged.is_set():
                        if select.select([], [sink], [], 0.05)[1]:
                            data = data[os.write(sink, data) :]

    def _passed(self, encoded):
        frame = next(iter(wire.Parser().feed(encoded)), None)
        if not (frame and (fate := self.damage(frame))):
            return encoded
        self.damaged[frame.kind] += 1
        at = self.damaged.total() % len(encoded)  # which may join it to the next frame
        return (
            b"" if fate == "drop" else encoded[:at] + bytes([encoded[at] ^ 4]) + encoded[at + 1 :]
        )


@contextmanager
def plugged_in(program, port, serial_number=1, late_tick=-1):
    command = [program, *map(str, (TIME_CONSTANT_CYCLES, serial_number, late_tick))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    cable, (ours, theirs) = Cable(), os.openpty()
    tty.setraw(theirs)
    os.set_blocking(ours, False)
    with subprocess.Popen(command, env=NO_LEAK_CHECK, **pipes) as board:
        ends = (ours, board.stdin.fileno()), (board.stdout.fileno(), ours)
        lanes = [threading.Thread(target=cable.carry, args=pair) for pair in ends]
        for lane in lanes:
            lane.start()
        try:
            port.symlink_to(os.ttyname(theirs))
            yield cable
            assert board.poll() is None
        finally:
            port.unlink()
            cable.unplugged.set()
            board.kill()
            for lane in lanes:
                lane.join()
            os.close(ours)
            os.close(theirs)


def opened(port, timeout_s=20):
    bench = port.with_suffix(".toml")
    bench.write_text(BENCH.format(port=port, timeout_s=timeout_s))
    device = open_bench(bench)
    device.configure(**FASTEST)
    return device


@pytest.fixture
def start(native, tmp_path):
    ports = (tmp_path / f"port-{n}" for n in itertools.count())

    def start_one(timeout_s=20, **options):
        cable = boards.enter_context(
            plugged_in(native("board", True), port := next(ports), **options)
        )
        return boards.enter_context(opened(port, timeout_s)), cable

    with ExitStack() as boards:
        yield start_one


def inputs(steps, channels=1):
    return np.random.default_rng(0).uniform(-1, 1, (steps, channels)) / channels


def codes_from_model(recording):
    """The board's node is a low-pass, so the whole loop is a linear filter."""
    knobs, delay = recording.settings, int(recording.settings["delay"])
    masked = recording.inputs @ np.atleast_2d(recording.mask)
    drive = (knobs["gamma"] * masked + recording.node_bias + knobs["bias"]).ravel()
    decay, readings, memory = np.exp(-knobs["theta"]), [np.zeros(delay)], [0]
    for piece in np.split(drive, range(delay, len(drive), delay)):
        fed_back = knobs["eta"] * readings[-1][: len(piece)]
        reading, memory = lfilter([1 - decay], [1, -decay], piece + fed_back, zi=memory)
        readings.append(reading)
    return (recording.states.ravel() / knobs["eta"] - np.concatenate(readings[1:])) / CODE


def play(device, blocks, mask, wait=False):
    with device.stream(blocks, mask, wait=wait) as stream:
        return np.concatenate([chunk.states for chunk in stream])


@pytest.mark.parametrize(
    ("nodes", "channels", "biased", "delay", "steps"),
    [
        (400, 1, False, 50_000, 400),
        (4000, 3, True, 4001, 30),
        (1, 1, False, 333, 60_000),
        (50, 130, False, 51, 200),
    ],
)
def test_wide_sizes_are_within_a_code_of_a_linear_filter(
    start, nodes, channels, biased, delay, steps
):
    device, _ = start()
    device.configure(delay=delay)
    mask = make_mask(nodes, "uniform", channels=channels)
    bias = 0.1 * biased * make_mask(nodes, "uniform", seed=5)
    recording = record(device, inputs(steps, channels), mask, node_bias=bias)
    assert np.sqrt(np.mean(codes_from_model(recording) ** 2)) < 0.5
    assert recording.states.std() > 2 * CODE


def test_a_delay_past_the_pool_is_refused_with_one_that_runs(start):
    device, _ = start()
    device.configure(delay=device.info.knob("delay").high)
    with pytest.raises(BadInput, match="Nothing was sent") as refusal:
        record(device, inputs(100), make_mask(2000))
    device.configure(delay=int(re.search(r"at most (\d+)", str(refusal.value))[1]))
    assert np.abs(codes_from_model(record(device, inputs(100), make_mask(2000)))).max() < 2


def test_the_tick_that_the_timer_makes_is_reported(start):
    device, _ = start()
    assert device.configure(theta=140.01)["theta"] == pytest.approx(70_000 / 500, rel=1e-6)


@pytest.mark.parametrize("fate", ["corrupt", "drop"])
@pytest.mark.parametrize(("nodes", "steps"), [(400, 500), (2, 70_000)])
def test_a_hundred_bad_frames_change_no_state(start, fate, nodes, steps):
    device, cable = start()
    blocks, mask, rng = [inputs(steps)], make_mask(nodes), np.random.default_rng(1)
    clean = play(device, blocks, mask)
    cable.damage = lambda frame: rng.random() < (0.1 if frame.kind > 0x80 else 0.03) and fate
    assert np.array_equal(play(device, blocks, mask), clean)
    assert cable.damaged.total() > 100


@pytest.mark.parametrize("wait", [False, True])
def test_a_run_goes_on_when_every_frame_is_lost_the_first_time(start, wait):
    device, cable = start()
    blocks, mask, seen = np.split(inputs(12), 4), make_mask(130), set()
    clean = play(device, iter(blocks), mask, wait)

    def first_time(frame):
        new = (frame.kind, frame.position) not in seen
        seen.add((frame.kind, frame.position))
        return new and "drop"

    cable.damage = first_time
    assert np.array_equal(play(device, iter(blocks), mask, wait), clean)
    lost = " ".join(sorted(Message(kind).name for kind in cable.damaged))
    assert lost == "CONFIGURE END INPUTS LOAD LOADED RESEND SETTINGS STATES STOPPED"


def test_a_slow_board_is_not_asked_to_repeat_its_whole_run(start):
    """The questions of a silence wait for it, and would each be answered before new states."""
    (device, cable), asked = start(), []

    def pause_once(frame):
        if frame.kind == Message.RESEND:
            asked.append(int.from_bytes(frame.payload, "little"))
        while frame.kind == Message.STATES and frame.position == 160 and len(asked) < 3:
            time.sleep(0.01)

    cable.damage = pause_once
    assert len(play(device, [inputs(200)], make_mask(400))) == 200
    assert max(asked) < 2000


def test_states_that_never_come_through_end_the_run_at_their_step(start):
    device, cable = start(timeout_s=2)
    cable.damage = lambda f: f.kind == Message.STATES and f.position == 8000 and "drop"
    with pytest.raises(InstrumentFault, match=r"at step 20\. The output is parked"):
        play(device, [inputs(2000)], make_mask(400))


@pytest.mark.parametrize(
    ("serial_number", "said"),
    [(1, "restarted after losing its power at step 5. The output is parked"), (2, "was lost")],
)
def test_a_port_that_comes_back_tells_why_if_the_board_is_the_same(
    native, tmp_path, serial_number, said
):
    program, port, mask = native("board", True), tmp_path / "port", make_mask(50)

    def blocks():
        yield inputs(5)
        plug.close()
        plug.enter_context(plugged_in(program, port, serial_number))
        yield inputs(5)

    with ExitStack() as plug:
        plug.enter_context(plugged_in(program, port))
        with opened(port, timeout_s=20 if serial_number == 1 else 1) as device:
            with pytest.raises(InstrumentFault, match=said):
                play(device, blocks(), mask, wait=True)
            with nullcontext() if serial_number == 1 else pytest.raises(InstrumentFault):
                assert len(play(device, [inputs(5)], mask)) == 5


def test_a_late_dac_word_is_a_fault_with_its_own_words(start):
    device, _ = start(late_tick=4100)
    with pytest.raises(InstrumentFault, match=r"reached the DAC too late .* at step 10\."):
        play(device, [inputs(100)], make_mask(400))


@pytest.mark.parametrize(("nodes", "channels"), [(401, 1), (7, 3), (1, 1)])
def test_a_waiting_stream_has_the_states_of_an_unbroken_one(start, nodes, channels):
    device, _ = start()
    device.configure(delay=nodes + 4)
    block, mask = inputs(150, channels), make_mask(nodes, "uniform", channels=channels)
    whole = play(device, [block], mask)
    cuts = [*range(1, 80), 140, 141]
    broken = play(device, iter(np.split(block, cuts)), mask, wait=True)
    assert np.abs(broken - whole).max() < 1.01 * CODE * FASTEST["eta"]
    assert np.mean(broken == whole) > 0.95


def test_a_source_may_wait_for_longer_than_the_timeout(start):
    device, _ = start(timeout_s=1)
    slow = (time.sleep(pause_s) or inputs(1) for pause_s in (0, 1.5))
    assert len(play(device, slow, make_mask(50), wait=True)) == 2


def test_two_boards_are_two_rigs(start):
    rigs = [start(serial_number=number)[0].rig for number in (1, 1, 0xAB)]
    assert [a == b for a, b in itertools.pairwise(rigs)] == [True, False]
    assert rigs[-1].identity == "native with serial number 00000000000000AB"
