"""How lively a drive and its readings are along a stream, which shows where the readings died.

Nothing here knows the plant. Both signals have a value a slot.
"""

import math

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import kernel

BLOCK, WINDOW = 32, 1 << 14
"""The least slots in a block, which is whole steps, and in the blocks that are taken at once."""
COLLAPSE = 200.0
"""The factor by which a reading's motion, a mean square, must fall to count as silence."""
TWINS, TWIN_DISTANCE = 8, 0.1
"""How many blocks with the same drive must have been answered, and how far, as a share of the
drive's rms motion, theirs may differ."""
TINY = 1e-20
"""A motion that only rounding could make."""
STRETCHES, SAMPLED_BLOCKS = 8, 32
LEAST_SLOTS, SIGNIFICANT = 1000, 6.0
"""Before readings are called noise, and the standard errors by which they must differ from it."""


class Activity:
    def __init__(self, nodes: int, oscillates: bool) -> None:
        """A plant that `oscillates` may drown a small drive in motion of its own."""
        self.block_steps = math.ceil(BLOCK / nodes)
        self._block = self.block_steps * nodes
        self._window = self._block * math.ceil(WINDOW / self._block)
        self._oscillates = oscillates
        self._pending: list[Floats] = []
        self._rows = [np.empty((3, 0))]
        self._tail = np.empty((2, 0))
        self._tested = self._answered = False

    def add(self, drive: Floats, readings: Floats) -> None:
        self._pending.append(np.stack([drive, readings]))
        if sum(part.shape[1] for part in self._pending) >= self._window:
            both = np.hstack(self._pending)
            *windows, rest = np.hsplit(both, range(self._window, both.shape[1] + 1, self._window))
            self._pending = [rest]
            for window in windows:
                self._take(window)

    def finish(self) -> None:
        if self._pending and (rest := np.hstack(self._pending)).size:
            self._take(rest)
        self._pending = []
        self._blocks = np.hstack(self._rows)

    def forget(self, kept_blocks: int) -> int:
        """After `finish`, keep only the latest blocks, and count steps from the first of them.

        Return how many steps that drops.
        """
        dropped = max(0, self._blocks.shape[1] - kept_blocks)
        self._rows = [self._blocks[:, dropped:]]
        return dropped * self.block_steps

    @property
    def only_noise(self) -> bool:
        """The drive moved, and nowhere could the readings be told from noise."""
        return self._tested and not self._answered

    @property
    def followed_to_the_end(self) -> bool:
        """The very last readings plainly move with the drive. If not, they may still be sound."""
        push, motion = np.diff(self._tail)
        if len(push) < BLOCK + 2:
            return False
        return any(
            all(_correlation(push[: len(push) - lag][-n:], motion[-n:]) > 0.8 for n in (8, BLOCK))
            for lag in range(3)
        )

    def silence(self, settling_slots: float) -> tuple[int, int] | None:
        """The first step of a stretch that ignored a drive which was answered before, and the step
        after it. Idle input or a saturated node is quiet too, but then so are its twins."""
        level, push, motion = self._blocks
        quiet = motion < (motion @ motion) / (motion.sum() or 1) / COLLAPSE
        starts, stops = np.flatnonzero(np.diff(np.r_[0, quiet, 0])).reshape(-1, 2).T
        total, settling = np.r_[0, np.cumsum(push)], math.ceil(settling_slots / self._block)
        ignored = (total[stops] - total[starts]) * (stops - starts > settling / 2)
        drives, needed = np.column_stack([level, np.sqrt(push)]), max(TWINS, settling)
        for stretch in sorted(np.argsort(-ignored)[: min(STRETCHES, np.count_nonzero(ignored))]):
            start, stop = starts[stretch], stops[stretch]
            strong = max(push[start:stop].mean() / 4, 1e4 * TINY)
            start += _cut(motion[start:stop], float(np.median(motion[start:stop])))
            driven = start + np.flatnonzero(push[start:stop] >= strong)
            # A steady drive may hold a loop in quite another state than one that is nearly equal.
            quartiles = np.quantile(drives[starts[stretch] : stop], [0.25, 0.75], axis=0)
            variety, verdicts = np.ptp(quartiles, axis=0).max() + math.sqrt(TINY), []
            for block in driven[:: len(driven) // SAMPLED_BLOCKS + 1]:
                distance = np.abs(drives[:start] - drives[block]).max(axis=1)
                near = distance < min(TWIN_DISTANCE * drives[block, 1], variety)
                twins = motion[:start][near][-needed:]
                if len(twins) == needed:
                    verdicts.append(np.quantile(twins, 0.25) > COLLAPSE * motion[block])
            if sum(verdicts) >= max(2, len(verdicts) / 2):
                return int(start * self.block_steps), int(stop * self.block_steps)
        return None

    def since_like(self, noise: Floats) -> int:
        """The step from which the readings moved only as much as these of a dead rig do."""
        usual, motion = np.median(self._measure(noise[None], noise[None, :1])[1]), self._blocks[2]
        # Noise differs somewhat from one stream to another, so prefer the stream's own.
        own = motion[-TWINS:][np.abs(np.log(motion[-TWINS:] / usual)) < math.log(30)]
        return _cut(motion, float(np.median(own) if len(own) else usual)) * self.block_steps

    def _measure(self, window: Floats, before: Floats) -> tuple[Floats, Floats]:
        """Each block's mean, and its motion: its variance plus the mean square of its changes."""
        return _mean_and_motion(window, before, self._block)

    def _take(self, window: Floats) -> None:
        before = self._tail[:, -1:] if self._tail.size else window[:, :1]
        mean, motion = self._measure(window, before)
        self._rows.append(np.vstack([mean[0], motion]))
        self._tail = np.hstack([self._tail, window[:, -2 * BLOCK :]])[:, -2 * BLOCK :]
        if not self._answered and window.shape[1] >= LEAST_SLOTS and np.ptp(window[0]):
            self._tested, self._answered = True, answers(window[0], window[1], self._oscillates)


def answers(drive: Floats, readings: Floats, oscillates: bool = False) -> bool:
    """Whether the readings can be told from noise, at any lag."""
    chance = SIGNIFICANT / math.sqrt(len(drive))
    if oscillates and abs(_correlation(readings[1:], readings[:-1])) > chance:
        return True
    size = 2 * len(drive)
    answer = np.fft.rfft(readings - readings.mean(), size)
    for wave in (drive, drive**2):  # At the peak of its curve, a node answers the square.
        lagged = np.fft.irfft(answer * np.fft.rfft(wave - wave.mean(), size).conj())
        if np.abs(lagged).max() > chance * len(drive) * wave.std() * readings.std() + TINY:
            return True
    return False


@kernel
def _mean_and_motion(window: Floats, before: Floats, block: int) -> tuple[Floats, Floats]:
    shape = len(window), -(-window.shape[1] // block)
    mean, motion = np.empty(shape), np.empty(shape)
    for row, k in np.ndindex(shape):
        values = window[row, k * block : (k + 1) * block]
        last = window[row, k * block - 1] if k else before[row, 0]
        level, squares = values.mean(), 0.0
        for value in values:
            squares += (value - last) ** 2 + (value - level) ** 2
            last = value
        mean[row, k], motion[row, k] = level, squares / len(values) + TINY
    return mean, motion


def _cut(motion: Floats, noise: float) -> int:
    """The block from which `motion` stays near `noise`. A stray block does not move it."""
    # A reading that keeps to one code does not move at all, but for a flicker now and then.
    moving = motion > 2 * TINY
    noise = max(noise, motion[moving].min() if moving.any() and noise < 2 * TINY else 0)
    differs = moving & (np.abs(np.log(motion / noise)) > math.log(3))
    return int(np.argmax(np.r_[0, np.cumsum(differs - 0.3)]))


def _correlation(first: Floats, second: Floats) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (math.sqrt((first @ first) * (second @ second)) + TINY))
