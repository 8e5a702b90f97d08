"""The firmware's portable core, narrow and wide, on a board without hardware."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.wire import Frame, Message, Reason, Registers
from tests.mcu.conftest import output_of
from tests.mcu.strategies import junk, payloads

OPEN_RANGE = {"offset": 2048 << 18, "lowest_code": 0, "highest_code": 4095}


@pytest.fixture(scope="module", params=[False, True], ids=["narrow", "wide"])
def wide(request):
    return request.param


@pytest.fixture(scope="module")
def core(native, wide):
    """Bytes to the native controller -> its answers, after BOOTED."""
    return lambda data: wire.Parser().feed(output_of(native("board", wide), data))[1:]


def conversation(*messages, pause=0):
    frames = (wire.encode(Frame(kind, n, *rest)) for n, (kind, *rest) in enumerate(messages))
    return bytes(pause).join(frames)


def set_up(registers, mask, wide):
    mask = np.pad(np.array(mask, np.int16).ravel(), (0, np.size(mask) % 2))
    body = (16 * mask).astype("<i2").tobytes() if wide else wire.pack(mask)
    yield Message.CONFIGURE, 0, registers.pack()
    for at in range(0, len(body), 64):
        yield Message.LOAD, at, body[at : at + 64]


def states(answers):
    pieces = [wire.unpack(frame.payload) for frame in answers if frame.kind == Message.STATES]
    return np.concatenate(pieces).tolist()


int16s, uint32s = st.integers(-(2**15), 2**15 - 1), st.integers(0, 2**32 - 1)
sound_registers = st.builds(
    Registers,
    tick_cycles=st.integers(100, 2000),
    nodes=st.integers(1, 60),
    delay=st.integers(3, 100),
    line=st.sampled_from([200, 202]),
    lead_in=st.integers(0, 20),
    readout_bytes=st.just(0),
    feedback=int16s,
    bias_level=int16s | st.just(0),
    fifo=st.sampled_from([32, 128]),
    prefill=st.integers(3, 8),
    channels=st.integers(1, 3),
    frame_states=st.integers(1, 32),
    **{name: st.just(value) for name, value in OPEN_RANGE.items()},
)
any_messages = st.tuples(st.integers(0, 9), st.sampled_from([0, 32, 64]) | uint32s, payloads)


@settings(max_examples=100)
@given(
    sound_registers,
    st.dictionaries(st.integers(0, 41), st.integers(0, 255), max_size=2),
    st.binary(min_size=64, max_size=64),
    st.lists(any_messages, max_size=5),
    junk,
)
def test_the_core_ends_parked_whatever_it_is_told(core, wide, sound, spoilt, words, others, noise):
    registers = Registers.unpack(bytes(spoilt.get(n, b) for n, b in enumerate(sound.pack())))
    values = min(registers.nodes * (registers.channels + bool(registers.bias_level)), 700)
    mask = np.resize(np.frombuffer(words, "<i2") >> 4, values)
    data = conversation(*set_up(registers, mask, wide), (Message.INPUTS, 0, words), *others)
    answers = core(data + noise)
    assert answers[0].kind in (Message.SETTINGS, Message.STOPPED)
    assert None not in answers


@given(sound_registers, st.integers(1, 10), st.integers(0, 300), st.integers(0, 2**32))
def test_the_core_computes_what_the_protocol_says(core, wide, registers, steps, pause, seed):
    """With a lead-in, the steps come one by one, and the board has to wait for some of them."""
    rng, channels = np.random.default_rng(seed), registers.channels
    registers = registers._replace(
        feedback=registers.feedback // 8, bias_level=registers.bias_level // 20, fifo=128
    )
    levels = rng.integers(-2000, 2000, (steps, channels))
    mask = rng.integers(-2048, 2048, (registers.nodes, channels + bool(registers.bias_level)))
    inputs = [
        (Message.INPUTS, channels * first, block.astype("<i2").tobytes())
        for first, block in enumerate(levels[:, None] if registers.lead_in else [levels])
    ]
    messages = *set_up(registers, mask, wide), *inputs, (Message.END, levels.size)
    *answers, last = core(conversation(*messages, pause=pause if registers.lead_in else 0) + b"\0")
    if not registers.lead_in and last.payload[0] == Reason.UNDERRUN:
        assert steps * registers.nodes < 12  # It was over before END had come down the wire.
    else:
        assert (last.position, last.payload[0]) == (steps * registers.nodes, Reason.DONE)
    readings = [0] * registers.delay
    for step in levels.tolist():
        for row in mask.tolist():
            term = sum(a * b for a, b in zip(row, [*step, registers.bias_level], strict=False))
            readings.append(16 * (readings[-registers.delay] * registers.feedback + term) >> 18)
    assert states(answers) == readings[registers.delay :]


def test_states_are_sent_again_for_as_long_as_the_line_holds_them(native):
    registers = Registers(100, 50, 3, 128, fifo=32, frame_states=20, **OPEN_RANGE)
    run = conversation(
        *set_up(registers, range(50), wide=True),
        (Message.INPUTS, 0, struct.pack("<6h", *range(8000, 14000, 1000))),
        (Message.END, 6),
    )
    asked = [(172, 30), (171, 30), (295, 1000), (300, 1)]
    again = conversation(*((Message.RESEND, at, struct.pack("<I", count)) for at, count in asked))
    answers = wire.Parser().feed(output_of(native("board", True), run + bytes(400) + again))
    *first, a, b, gone, tail, end = answers
    assert [frame.position for frame in (a, b, gone, tail, end)] == [172, 192, 171, 295, 300]
    assert states([a, b, tail]) == states(first)[172:202] + states(first)[295:]
    assert not gone.payload
    assert (end.kind, end.payload[0]) == (Message.STOPPED, Reason.DONE)
