"""The host's frame parser and the firmware's."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.wire import Frame, Message
from sim.mcu.build import FIRMWARE
from tests.mcu.conftest import output_of
from tests.mcu.strategies import junk, payloads

bytes_ = st.integers(0, 255)
frames = st.builds(Frame, bytes_, bytes_, st.integers(0, 2**32 - 1), payloads)
read_sizes = st.integers(1, 200)
LONGEST = Frame(4, 1, 0x01010101, b"\1" * wire.MAX_PAYLOAD)


def parse_on_host(data, size):
    parser = wire.Parser()
    parts = (parser.feed(data[at : at + size]) for at in range(0, len(data), size))
    return [frame and wire.encode(frame) for part in parts for frame in part]


@pytest.fixture(scope="module")
def parse_in_c(native):
    return lambda data, size: [
        None if line == b"bad" else bytes.fromhex(line.decode())
        for line in output_of(native("parse", wide=True), data, str(size)).split()
    ]


@pytest.fixture(scope="module", params=["host", "firmware"])
def parse(request):
    """Bytes and a read size -> each good frame encoded again, or None for a bad one."""
    return parse_on_host if request.param == "host" else request.getfixturevalue("parse_in_c")


def test_the_examples_of_the_protocol_document():
    text = (FIRMWARE / "PROTOCOL.md").read_text(encoding="utf-8")
    assert wire.crc16(b"123456789") == b"\xb1\x29"  # the catalogued check of CRC-16/IBM-3740
    assert wire.encode(Frame(Message.HELLO, 1, 7)).hex(" ") in text
    assert wire.pack(np.array([0x123, -2], np.int16)).hex(" ") in text


@given(st.lists(frames, max_size=6), read_sizes)
@example([LONGEST], 1)
def test_frames_survive_any_cuts(parse, sent, size):
    encoded = [wire.encode(frame) for frame in sent]
    assert parse(b"".join(encoded), size) == encoded


@given(junk, frames, read_sizes)
@example(wire.encode(LONGEST)[:-1] + b"\1", LONGEST, 7)
def test_the_frame_after_junk_is_found(parse, noise, frame, size):
    encoded = wire.encode(frame)
    assert [found for found in parse(noise + b"\0" + encoded, size) if found] == [encoded]


@given(frames, st.integers(1, 255))
def test_no_changed_or_missing_byte_goes_unnoticed(parse, frame, flip):
    good = wire.encode(frame)
    changed = [good[:at] + bytes([good[at] ^ flip]) + good[at + 1 :] for at in range(len(good))]
    missing = [good[:at] + good[at + 1 :] for at in range(len(good) - 1)]
    found = parse(b"\0".join([*changed, *missing, b""]), 64)
    assert len(found) >= len(changed) + len(missing)
    assert not any(found)


@given(st.lists(junk | frames.map(wire.encode), max_size=8).map(b"".join), read_sizes)
def test_both_parsers_agree_on_any_bytes(parse_in_c, data, size):
    assert parse_in_c(data, size) == parse_on_host(data, size)


@given(st.lists(st.integers(-2048, 2047), max_size=9))
def test_packed_values_come_back(values):
    packed = wire.pack(np.array(values, np.int16))
    assert wire.unpack(packed[: len(packed) - len(values) % 2]).tolist() == values
