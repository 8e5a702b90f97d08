"""What a record shows before any model is fitted: its onset, its clock and its correlations."""

import numpy as np
from scipy import fft

from mgrc_hw.analysis.identification.model import Hold
from mgrc_hw.device import Floats

LEAST_EDGES, LEAST_LINE, SHORTEST_LEVEL = 30, 0.2, 1.2
"""What it takes to see the drive's clock: steps, the share of them in phase, samples a level."""


def clocks(drive: Floats) -> list[Hold]:
    """The regular grids on which the drive could be stepping: the likeliest, and its alias."""
    edges = np.abs(np.diff(drive, prepend=drive[0]))
    edges[edges < 0.1 * edges.max()] = 0
    times, size = np.flatnonzero(edges), fft.next_fast_len(8 * len(edges))
    lines = fft.rfft(edges, size)
    height = np.abs(lines) / (edges.sum() or 1)
    height[: max(8 * LEAST_EDGES, np.argmax(height < LEAST_LINE))] = 0
    if len(times) < LEAST_EDGES or height.max() < LEAST_LINE:
        return []
    line = int(np.argmax(height > 0.8 * height.max()))
    line += int(np.argmax(height[line : line + 8]))
    # Rounding to the grid that this line gives numbers the edges; a straight line then sharpens it.
    turns = times * line / size + np.angle(lines[line]) / (2 * np.pi)
    grids = [np.polyfit(np.rint(n), times, 1, w=edges[times]) for n in (turns, times - turns)]
    return [Hold(slot, phase) for slot, phase in grids if slot > SHORTEST_LEVEL]


def onset(drive: Floats) -> int:
    """Where the drive first moves. A scope's record may begin long before that."""
    return int(np.argmax(np.abs(drive - drive[0]) > 0.5))


def coarsen(values: Floats, stride: int, average: bool = False) -> Floats:
    """One value for every `stride`: the mean, or the median, which keeps a step sharp."""
    blocks = values[: len(values) // stride * stride].reshape(-1, stride)
    return blocks.mean(axis=1) if average else np.sort(blocks, axis=1)[:, stride // 2]


def correlate(late: Floats, early: Floats) -> Floats:
    """The sum of late[k] * early[k - lag], for every lag. Negative lags index from the end."""
    size = fft.next_fast_len(2 * len(late))
    return fft.irfft(fft.rfft(late, size) * np.conj(fft.rfft(early, size)), size)
