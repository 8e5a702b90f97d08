"""The firmware's portable core, on a board without hardware."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.wire import Frame, Message, Reason, Registers
from tests.mcu.strategies import junk, payloads


@pytest.fixture(scope="module")
def core(compiled):
    """Bytes to the native controller -> its answers, after BOOTED."""
    run = compiled("board", "*.c")
    return lambda data: wire.Parser().feed(run(data))[1:]


def conversation(*messages):
    return b"".join(wire.encode(Frame(kind, n, *rest)) for n, (kind, *rest) in enumerate(messages))


def set_up(registers, mask):
    packed = wire.pack(np.array(mask, np.int16))
    yield Message.CONFIGURE, 0, wire.REGISTERS.pack(*registers)
    for at in range(0, len(packed), 64):
        yield Message.MASK, at, packed[at : at + 64]


int16s, uint16s = st.integers(-(2**15), 2**15 - 1), st.integers(0, 2**16 - 1)
sizes = st.integers(0, 620) | uint16s
any_registers = st.builds(
    Registers,
    uint16s,
    sizes,
    sizes,
    int16s,
    int16s,
    st.just(2048 << 18) | st.integers(-(2**31), 2**31 - 1),
    st.just(0),
    st.just(4095) | uint16s,
)
any_messages = st.tuples(st.integers(0, 8), st.sampled_from([0, 32, 64]), payloads)


@settings(max_examples=150)
@given(any_registers, st.binary(min_size=64, max_size=64), st.lists(any_messages, max_size=5), junk)
def test_the_core_ends_parked_whatever_it_is_told(core, registers, words, messages, noise):
    mask = np.resize(np.frombuffer(words, "<i2") >> 4, min(registers.nodes, 700))
    data = conversation(*set_up(registers, mask), (Message.INPUTS, 0, words), *messages)
    answers = core(data + noise)
    assert answers[0].kind in (Message.SETTINGS, Message.STOPPED)
    assert None not in answers


@given(
    st.lists(st.integers(-2048, 2047), min_size=1, max_size=50),
    st.lists(st.integers(-4000, 4000), min_size=1, max_size=31),
    st.integers(3, 200),
    st.integers(-8000, 8000),
    st.integers(0, 2**15 - 1),
)
def test_the_core_computes_what_the_protocol_says(core, mask, inputs, delay, feedback, gamma):
    registers = Registers(100, len(mask), delay, feedback, gamma, 2048 << 18, 0, 4095)
    words = struct.pack(f"<{len(inputs)}h", *inputs)
    *answers, last = core(
        conversation(
            *set_up(registers, mask), (Message.INPUTS, 0, words), (Message.END, len(inputs))
        )
    )
    readings = [0] * delay
    for level in ((value * gamma + 2**13) >> 14 for value in inputs):
        for weight in mask:
            readings.append((16 * readings[-delay] * feedback + 16 * weight * level) >> 18)
    states = b"".join(frame.payload for frame in answers if frame.kind == Message.STATES)
    assert wire.unpack(states).tolist() == readings[delay:]
    assert (last.position, last.payload[0]) == (len(inputs) * len(mask), Reason.DONE)
