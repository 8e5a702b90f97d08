"""A plain program on a deployed board's serial port."""

import csv
import threading
from contextlib import suppress
from typing import Self

import numpy as np
import serial

from mgrc_hw.device import Floats

PATIENCE_S = 60


class Terminal:
    def __init__(self, port: str) -> None:
        self.remarks: list[str] = []
        self._serial = serial.Serial(port, timeout=PATIENCE_S)
        self._unread = b""
        self._writer: threading.Thread | None = None

    def send(self, text: str) -> None:
        """In the background, since the board takes lines only as fast as it answers them."""

        def write() -> None:
            with suppress(OSError):
                self._serial.write(text.encode())

        if self._writer:
            self._writer.join()
        self._writer = threading.Thread(target=write)
        self._writer.start()

    def line(self) -> str:
        while b"\n" not in self._unread:
            if not (data := self._serial.read(self._serial.in_waiting or 1)):
                raise TimeoutError(f"The board is silent, after {self.remarks[-1:]}.")
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        if line.startswith(b"#"):
            self.remarks.append(line.decode())
        return line.decode()

    def remark(self, words: str) -> str:
        """The next one that has these words."""
        while not ((line := self.line()).startswith("#") and words in line):
            self._require_no_fault(line)
        return line

    def rows(self, count: int) -> list[list[str]]:
        """The fields of the next answers."""
        lines: list[str] = []
        while len(lines) < count:
            self._require_no_fault(line := self.line())
            lines += [line] * (not line.startswith("#"))
        return list(csv.reader(lines))

    def answers(self, count: int) -> Floats:
        """Of a model without classes: a row each, which starts with its number."""
        return np.array(self.rows(count), float)

    def _require_no_fault(self, line: str) -> None:
        if line.startswith("# fault"):
            raise RuntimeError(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._writer and self._writer.is_alive():
            self._serial.cancel_write()
            self._writer.join()
        self._serial.close()


def as_lines(samples: Floats) -> str:
    return "".join(",".join(map(str, np.atleast_1d(row))) + "\n" for row in samples)
