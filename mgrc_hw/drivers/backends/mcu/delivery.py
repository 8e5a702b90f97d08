"""Each direction of a run's frames: what has arrived, and what has to be sent again."""

import heapq
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.int16]
MOST_FRAMES = 120
"""Sequence numbers tell earlier from later only within 128."""


class Unacknowledged:
    """Frames of inputs that the board has not yet taken from its queue."""

    def __init__(self, queue_bytes: float) -> None:
        self._frames: deque[tuple[int, bytes]] = deque()
        self._credit = queue_bytes

    def __bool__(self) -> bool:
        return bool(self._frames)

    def __bytes__(self) -> bytes:
        return b"".join(frame for _, frame in self._frames)

    @property
    def credit(self) -> float:
        """The bytes that may still be sent."""
        return self._credit if len(self._frames) < MOST_FRAMES else 0

    def add(self, sequence: int, frame: bytes) -> None:
        self._frames.append((sequence, frame))
        self._credit -= len(frame)

    def acknowledge(self, sequence: int) -> bool:
        """Whether that is news."""
        before = len(self._frames)
        while self._frames and (sequence - self._frames[0][0]) % 256 < 128:
            self._credit += len(self._frames.popleft()[1])
        return len(self._frames) < before


class Readings:
    """Puts frames of states in order, however they are lost, repeated or cut."""

    def __init__(self) -> None:
        self.whole = 0
        """Every slot before this one has arrived."""
        self.reach = 0
        """The board has sent every slot before this one."""
        self.taken = 0
        self._ready: list[Codes] = [np.empty(0, np.int16)]
        self._early: list[tuple[int, bytes]] = []

    def add(self, start: int, codes: Codes) -> None:
        self.reach = max(self.reach, start + len(codes))
        heapq.heappush(self._early, (start, codes.tobytes()))
        while self._early and self._early[0][0] <= self.whole:
            start, data = heapq.heappop(self._early)
            self._ready.append(np.frombuffer(data, np.int16)[self.whole - start :])
            self.whole += len(self._ready[-1])

    def take(self) -> Codes:
        codes, self.taken = np.concatenate(self._ready), self.whole
        del self._ready[1:]
        return codes

    def gaps(self) -> Iterator[range]:
        at = self.whole
        for start, data in sorted(self._early):
            if start > at:
                yield range(at, start)
            at = max(at, start + len(data) // 2)
