"""The frames of firmware/PROTOCOL.md, to and from bytes."""

import binascii
import struct
from dataclasses import dataclass, replace
from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np
from cobs import cobs
from numpy.typing import NDArray

VERSION = 2
BAUD = 1_000_000
MAX_PAYLOAD = 240
OVERHEAD = 10
"""Bytes on the wire besides the payload: COBS code, header, CRC and delimiter."""
FRAME_BYTES = MAX_PAYLOAD + OVERHEAD
DELIMITER = b"\0"
MID_CODE = 2048
INDEX_MODULUS = 1 << 32

_HEADER = struct.Struct("<BBI")
_IDENTITY = struct.Struct("<2xH3I4H5B8s")
_REGISTERS = struct.Struct("<6Ii2h4H2B")


class Message(IntEnum):
    HELLO = 0x01
    CONFIGURE = 0x02
    LOAD = 0x03
    INPUTS = 0x04
    END = 0x05
    STOP = 0x06
    PROBE = 0x07
    RESEND = 0x08
    IDENTITY = 0x81
    SETTINGS = 0x82
    LOADED = 0x83
    STATES = 0x84
    BOOTED = 0x85
    STOPPED = 0x86
    READING = 0x87
    ANSWERS = 0x90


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
    LATE_DAC = 12


class Reset(IntEnum):
    """Why the board last started."""

    UNKNOWN = 0
    POWER = 1
    BROWN_OUT = 2
    PIN = 3
    WATCHDOG = 4

    @classmethod
    def _missing_(cls, value: object) -> "Reset":
        return cls.UNKNOWN


class Capability(IntFlag):
    WIDE = 1
    RESEND = 2
    READOUT = 4
    STAND_ALONE = 8


class Frame(NamedTuple):
    kind: int
    sequence: int
    position: int
    """The header's index: an input, a slot, a byte of the image, or a number to be echoed."""
    payload: bytes = b""


@dataclass(frozen=True)
class Identity:
    """What a board says of itself."""

    name: str
    capabilities: int
    clock_hz: int
    pool_bytes: int
    """RAM shared by the inputs, the mask, a readout, the delay line and the receive queue."""
    longest_tick: int
    tick_cycles: int
    """The shortest tick with one row of mask, leaving aside the work of receiving inputs."""
    row_cycles: int
    """What each further row adds to a tick."""
    input_cycles: int
    """The work of receiving one input."""
    max_fifo: int
    max_channels: int
    max_payload: int
    max_frame_states: int
    least_delay: int
    last_reset: Reset = Reset.UNKNOWN
    serial_number: str = ""

    @classmethod
    def unpack(cls, payload: bytes) -> "Identity":
        *numbers, reset, serial = _IDENTITY.unpack_from(payload)
        name = payload[_IDENTITY.size :].decode("ascii", "replace")
        serial_number = serial.hex().upper() if any(serial) else ""
        return replace(cls(name, *numbers), last_reset=Reset(reset), serial_number=serial_number)

    @property
    def wide(self) -> bool:
        return bool(self.capabilities & Capability.WIDE)

    @property
    def resends(self) -> bool:
        """Such a board's link also has flow control, and no bootloader listens on it."""
        return bool(self.capabilities & Capability.RESEND)

    @property
    def least_queue_bytes(self) -> int:
        return 512 if self.wide else 96

    def stored(self, count: int) -> int:
        """The bytes that this many readings or mask values take in the pool, in whole pairs."""
        return (count + 1) // 2 * (4 if self.wide else 3)

    def store(self, values: NDArray[np.int16]) -> bytes:
        """Mask values, which have 16 bits on a wide board and 12 on any other."""
        if self.wide:
            return values.astype("<i2").tobytes().ljust(self.stored(len(values)), b"\0")
        return pack(values)


class Registers(NamedTuple):
    """The payload of CONFIGURE, which SETTINGS echoes."""

    tick_cycles: int
    nodes: int = 1
    delay: int = 0
    line: int = 0
    lead_in: int = 0
    readout_bytes: int = 0
    offset: int = 0
    feedback: int = 0
    bias_level: int = 0
    lowest_code: int = MID_CODE
    highest_code: int = MID_CODE
    fifo: int = 2
    prefill: int = 1
    channels: int = 1
    frame_states: int = 1

    def pack(self) -> bytes:
        return _REGISTERS.pack(*self)

    @classmethod
    def unpack(cls, payload: bytes) -> "Registers":
        return cls(*_REGISTERS.unpack_from(payload))


def unwrap(position: int, near: int) -> int:
    """The count that a frame's index stands for."""
    return near + (position - near + INDEX_MODULUS // 2) % INDEX_MODULUS - INDEX_MODULUS // 2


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
