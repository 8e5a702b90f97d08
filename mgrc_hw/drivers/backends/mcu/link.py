"""The serial port, and the questions that the board answers between runs.

A bootloader may take our bytes for an order to erase the firmware, and the board can be reset at
any time. But it is then deaf for 66 ms, so the host speaks only just after it has heard the board.
"""

import errno
import itertools
import math
import os
import secrets
import struct
import sys
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import serial

from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.wire import Frame, Identity, Message, Registers, Reset
from mgrc_hw.errors import InstrumentFault

try:
    from termios import error as TerminalError
except ImportError:  # Windows
    TerminalError = OSError  # type: ignore[misc, assignment]

POLL_S = 0.05
REPEAT_S = 0.1
"""How often a question that is safe to ask twice is asked again."""
FRESH_S = 0.025
"""How long a sign of life lets us speak. A USB bridge may have held it for 16 ms."""
STALE_S = 0.05
"""What comes this soon after opening the port may be from before the reset that this caused."""
LEAST_BOOT_S = 2.5
"""Longer than an Arduino's bootloaders listen."""
BURST, QUESTION_BYTES, QUESTION_PAYLOAD = 32, 150, 64
"""Questions this far apart on the wire are answered at the byte rate of the fastest run."""
LUMP_TRIES, SMOOTH_READS = 30, 6
"""A burst that a pause of ours cuts up comes back in a few lumps, but never in this many."""
LOAD_ATTEMPTS = 3
DEPLOYED = b"# mgrc: this board runs a deployed model."
"""What such a board says when its port is opened, and to any frame."""
FLASH = "for a Pico, run mgrc firmware; for a Nano, make -C firmware flash PORT={port}"


class PortLost(InstrumentFault):
    """The port failed under us."""


class Link:
    def __init__(self, port: str, timeout_s: float) -> None:
        self.port, self.timeout_s = port, timeout_s
        self.sequence = 0
        """Of the last frame that was made."""
        self.boots = 0
        """How many times the board has said that it has just started."""
        self.last_reset = Reset.UNKNOWN
        self._board: Identity | None = None
        self._parser = wire.Parser()
        self._unread: deque[Frame | None] = deque()
        self._tail = b""
        self._read_at = self._alive_at = -math.inf
        self._smooth = False
        self._pieces: list[bytes] | None = None
        # An answer meant for an earlier program on this port must not pass for ours.
        self._tickets = itertools.count(secrets.randbits(30))
        self._open()

    def _open(self) -> None:
        try:
            self._serial = serial.Serial(
                self.port, wire.BAUD, timeout=POLL_S, write_timeout=self.timeout_s, exclusive=True
            )
        except (OSError, ValueError, TerminalError) as error:
            raise InstrumentFault(_why_not_open(self.port, error)) from error
        # Spares an FTDI adapter its 16 ms wait. Only some Linux drivers have it.
        with suppress(AttributeError, NotImplementedError, ValueError):
            self._serial.set_low_latency_mode(True)
        if sys.platform == "win32":  # the default holds only 0.1 s of states
            self._serial.set_buffer_size(rx_size=1 << 16)

    @property
    def resends(self) -> bool:
        return self._board is not None and self._board.resends

    @property
    def may_speak(self) -> bool:
        return self.resends or time.monotonic() < self._alive_at + FRESH_S

    def close(self) -> None:
        self._serial.close()

    def wake(self) -> None:
        """Cut short another thread's wait in `read`."""
        with suppress(OSError, TypeError):  # That thread may be closing the port.
            self._serial.cancel_read()

    def reopen(self) -> bool:
        """Whether the same board is back. One with its own USB loses its port when it restarts."""
        known, boots, self._board = self._board, self.boots, None
        with suppress(InstrumentFault, OSError):
            self.close()
            self._open()
            if known and self.greet().serial_number == known.serial_number:
                return True
            self.close()
        self._board, self.boots = known, boots
        return False

    def frame(self, kind: Message, position: int, payload: bytes = b"") -> bytes:
        """The next frame in sequence."""
        self.sequence = (self.sequence + 1) % 256
        return wire.encode(Frame(kind, self.sequence, position, payload))

    def write(self, data: bytes) -> None:
        with self._watched():
            self._serial.write(data)

    def read(self) -> deque[Frame | None]:
        """The frames not yet popped, with None for a damaged one. Waits `POLL_S` for the first."""
        if not self._unread:
            with self._watched():
                waiting = self._serial.in_waiting
                data = self._serial.read(1)
                data += self._serial.read(self._serial.in_waiting)
            if self._pieces is not None:
                self._pieces.append(data)
            frames = self._parser.feed(data)
            self._unread.extend(frames)
            for frame in frames:
                if frame and frame.kind == Message.BOOTED:
                    self.boots += 1
                    self.last_reset = Reset(int.from_bytes(frame.payload, "little"))
            if DEPLOYED in self._tail + data:
                raise InstrumentFault(
                    f"The Pico on {self.port} runs a deployed model, and takes no commands. Read "
                    "its answers with a serial terminal. To use it as a bench again, flash the "
                    "file that mgrc firmware writes."
                )
            self._tail = (self._tail + data)[-len(DEPLOYED) :]
            pulse = bool(data) and self._tail.endswith(3 * wire.DELIMITER)
            now = time.monotonic()
            if pulse or (frames and frames[-1]):
                # Bytes that lay waiting may be as old as the last read.
                self._alive_at = self._read_at if waiting else now
            self._read_at = now
        return self._unread

    def greet(self) -> Identity:
        """Wait out the restart that opening the port may have caused."""
        time.sleep(STALE_S)
        reply = self._ask(Message.HELLO, Message.IDENTITY)
        flash = FLASH.format(port=self.port)
        if reply is None:
            heard = "sends something else" if self._tail else "is silent"
            raise InstrumentFault(
                f"No mgrc_hw firmware answered within timeout_s = {self.timeout_s:g}: {self.port} "
                f"{heard}. Check that it is the board's port, and flash it: {flash}"
            )
        version = int.from_bytes(reply.payload[:2], "little")
        if version != wire.VERSION:
            raise InstrumentFault(
                f"The firmware on {self.port} speaks protocol version {version}, and this release "
                f"needs version {wire.VERSION}. Nothing was sent. Flash it again: {flash}"
            )
        self._board = board = Identity.unpack(reply.payload)
        self.last_reset = board.last_reset
        return board

    def load(self, registers: Registers, body: bytes = b"") -> Registers:
        """Set up a run. Returns the board's registers, whose tick is the nearest that it makes."""
        for _ in range(LOAD_ATTEMPTS):
            reply = self._ask(Message.CONFIGURE, Message.SETTINGS, registers.pack())
            if reply and self._upload(body):
                echo = Registers.unpack(reply.payload)
                if echo[1:] == registers[1:]:
                    return echo
        raise self._unanswered("did not confirm its settings and mask")

    def probe(self) -> int | None:
        """The ADC's reading with the DAC left as it is, or None if the ADC does not answer."""
        reply = self._ask(Message.PROBE, Message.READING)
        if reply is None:
            raise self._unanswered("has stopped answering")
        reading, answered = struct.unpack("<h?", reply.payload)
        return int(reading >> 4) if answered else None

    def park(self) -> Frame | None:
        """Stop any run. Returns the board's confirmation, if it comes."""
        with suppress(PortLost):
            return self._ask(Message.STOP, Message.STOPPED)
        return None

    def burst(self) -> list[bytes]:
        """Load the link both ways with `BURST` questions. Returns the bytes of each read."""
        questions = b"".join(
            self.frame(Message.HELLO, 0, secrets.token_bytes(QUESTION_PAYLOAD)).rjust(
                QUESTION_BYTES, wire.DELIMITER
            )
            for _ in range(BURST)
        )
        self.await_life()
        pieces: list[bytes] = []
        self._pieces = pieces
        try:
            with ThreadPoolExecutor(1) as writer:  # on Windows a write waits for the wire
                written = writer.submit(self.write, questions)
                while not written.done():
                    self.read().clear()
                written.result()
            self.probe()  # its answer comes last
        finally:
            self._pieces = None
        return pieces

    def delivers_lumps(self) -> bool:
        """Whether a steady stream is held back. A busy computer looks so too, but not each time."""
        self._smooth |= self.resends  # It has USB of its own.
        for _ in range(LUMP_TRIES):
            if self._smooth:
                break
            reads = sum(len(piece) > 2 * wire.OVERHEAD for piece in self.burst())
            self._smooth = reads >= SMOOTH_READS
        return not self._smooth

    def await_life(self) -> None:
        """Return when no bootloader can be listening. Whatever arrives meanwhile is skipped."""
        deadline = time.monotonic() + max(LEAST_BOOT_S, self.timeout_s)
        while not self.may_speak and time.monotonic() < deadline:
            self.read().clear()

    def _upload(self, body: bytes) -> bool:
        assert self._board, "greet() comes first"
        size = self._board.max_payload
        for start in range(0, len(body), size):
            piece = body[start : start + size]
            reply = self._ask(Message.LOAD, Message.LOADED, piece, start)
            if reply is None or reply.payload != wire.crc16(piece):
                return False
        return True

    def _ask(
        self, question: Message, answer: Message, payload: bytes = b"", position: int | None = None
    ) -> Frame | None:
        """Skip whatever else arrives. None if the board refuses, or does not answer in time."""
        position = next(self._tickets) if position is None else position
        loading = question in (Message.CONFIGURE, Message.LOAD)
        # The delimiter in front ends any half frame that the board is holding.
        asking = wire.DELIMITER + self.frame(question, position, payload)
        self.await_life()
        self.write(asking)
        now = asked_at = time.monotonic()
        deadline = now + self.timeout_s / (LOAD_ATTEMPTS if loading else 1)
        while now < deadline:
            if now >= asked_at + REPEAT_S and self.may_speak and (self.resends or not loading):
                self.write(asking)
                asked_at = now
            now = time.monotonic()
            frames = self.read()
            while frames:
                frame = frames.popleft()
                if frame is None:
                    continue
                # STOPPED counts slots where other answers echo the position.
                echoes = frame.position == position or answer == Message.STOPPED
                if frame.kind == answer and echoes:
                    return frame
                if frame.kind == Message.STOPPED and frame.sequence == self.sequence and loading:
                    return None
        return None

    def _unanswered(self, what: str) -> InstrumentFault:
        return InstrumentFault(
            f"The board on {self.port} {what}. Nothing was driven. Check the USB cable, close any "
            "other program on that port, and run mgrc check."
        )

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            if not self._serial.is_open:
                raise serial.PortNotOpenError
            yield
        except (OSError, TerminalError) as error:
            raise PortLost(
                f"The port {self.port} was lost. Plug the board in again, close any other program "
                "that uses the port, and open the bench anew."
            ) from error


def _why_not_open(port: str, error: Exception) -> str:
    number = getattr(error, "errno", None)
    if number in (errno.EAGAIN, errno.EBUSY):
        return f"{port} is in use by another program. Close it; a serial monitor is the usual one."
    if number == errno.EACCES:
        return f"You may not open {port}. Join the group that owns it (dialout), and log in again."
    cause = os.strerror(number) if number else error  # pyserial's own text names the port twice.
    return (
        f"Cannot open {port} ({cause}). Plug the board in, close other programs that use it, and "
        "check port in the bench file; python -m serial.tools.list_ports lists the ports."
    )
