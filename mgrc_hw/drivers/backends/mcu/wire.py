"""The frames of firmware/PROTOCOL.md, to and from bytes."""

import binascii
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from cobs import cobs
from numpy.typing import NDArray

VERSION = 1
BAUD = 1_000_000
MAX_PAYLOAD = 64
OVERHEAD = 10
"""Bytes on the wire besides the payload: COBS code, header, CRC and delimiter."""
FRAME_BYTES, INPUTS_PER_FRAME = MAX_PAYLOAD + OVERHEAD, MAX_PAYLOAD // 2
DELIMITER = b"\0"
MID_CODE = 2048
INDEX_MODULUS = 1 << 32

_HEADER = struct.Struct("<BBI")


class Message(IntEnum):
    HELLO = 0x01
    CONFIGURE = 0x02
    MASK = 0x03
    INPUTS = 0x04
    END = 0x05
    STOP = 0x06
    PROBE = 0x07
    IDENTITY = 0x81
    SETTINGS = 0x82
    MASK_HASH = 0x83
    STATES = 0x84
    BOOTED = 0x85
    STOPPED = 0x86
    READING = 0x87


class Reason(IntEnum):
    """Why the board stopped."""

    DONE = 1
    ASKED = 2
    REFUSED = 3
    CORRUPT = 4
    LOST = 5
    UNDERRUN = 6
    OVERFLOW = 7
    MISSED_TICK = 8
    HOST_SILENT = 9
    RANGE = 10
    NO_ADC = 11


class Frame(NamedTuple):
    kind: int
    sequence: int
    position: int
    """The header's index: a step, a slot, a byte of the mask, or a number to be echoed."""
    payload: bytes = b""


@dataclass(frozen=True)
class Identity:
    """What a board says of itself."""

    name: str
    clock_hz: int
    pool_bytes: int
    """RAM shared by the receive queue, the mask and the delay line."""
    tick_cycles: int
    """The shortest tick, leaving aside the work of receiving inputs."""
    input_cycles: int
    """That work, for one input."""
    least_delay: int

    @classmethod
    def unpack(cls, payload: bytes) -> "Identity":
        return cls(payload[14:].decode("ascii", "replace"), *struct.unpack("<2xI4H", payload[:14]))


class Registers(NamedTuple):
    """The payload of CONFIGURE, which SETTINGS echoes."""

    tick_cycles: int
    nodes: int
    delay: int
    feedback: int
    gamma: int
    offset: int
    lowest_code: int
    highest_code: int


REGISTERS = struct.Struct("<3H2hi2H")


def crc16(data: bytes) -> bytes:
    return binascii.crc_hqx(data, 0xFFFF).to_bytes(2, "little")


def encode(frame: Frame) -> bytes:
    body = _HEADER.pack(frame.kind, frame.sequence, frame.position % INDEX_MODULUS) + frame.payload
    return bytes(cobs.encode(body + crc16(body))) + DELIMITER


class Parser:
    """Cuts a byte stream into frames, wherever the reads happened to end."""

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, data: bytes) -> list[Frame | None]:
        """The frames that `data` completes, with None for each damaged one."""
        *whole, partial = (self._partial + data).split(DELIMITER)
        # Anything longer is damaged already, and stays so when cut to this length.
        self._partial = partial[:FRAME_BYTES]
        return [_decode(encoded) for encoded in whole if encoded]


def _decode(encoded: bytes) -> Frame | None:
    if not OVERHEAD - 1 <= len(encoded) < FRAME_BYTES:
        return None
    try:
        body = cobs.decode(encoded)
    except cobs.DecodeError:
        return None
    if crc16(body[:-2]) != body[-2:]:
        return None
    kind, sequence, position = _HEADER.unpack_from(body)
    return Frame(kind, sequence, position, body[_HEADER.size : -2])


def packed_bytes(count: int) -> int:
    """The room that `count` 12-bit values take, in whole pairs."""
    return (count + 1) // 2 * 3


def pack(values: NDArray[np.int16]) -> bytes:
    """Signed 12-bit values, two to three bytes. An odd count is padded with a zero."""
    a, b = np.pad(values, (0, len(values) % 2)).reshape(-1, 2).T
    return np.stack([a >> 4, a << 4 | b & 0xF, b >> 4], axis=1).astype(np.uint8).tobytes()


def unpack(data: bytes) -> NDArray[np.int16]:
    """The inverse of `pack`. A last pair of only two bytes gives one value."""
    triples = np.frombuffer(data + bytes(-len(data) % 3), np.int8).reshape(-1, 3).astype(np.int16)
    a, shared, b = triples.T
    pairs = np.stack([a << 4 | shared >> 4 & 0xF, b << 4 | shared & 0xF], axis=1)
    return pairs.ravel()[: len(data) * 2 // 3]
