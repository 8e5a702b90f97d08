"""The points and weights with which the loop is integrated over one slot.

A slot is cut into equal panels. In each, the forcing is taken as the polynomial through its values
at a few points, and the low-pass is then solved exactly. A scheme numbers the forcings of a slot,
and the rows of the history, which hold the state at fixed times in every slot. Row 0 is its start.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import NDArray

from mgrc_hw.device import Floats

_NODES, _WEIGHTS = leggauss(8)


class Scheme(NamedTuple):
    sources: NDArray[np.intp]
    """For each forcing, where its delayed state is: (row, slots back)."""
    blend: Floats
    """For each forcing, the weights of that row and the next two. Empty if only the row counts."""
    firsts: NDArray[np.intp]
    """For each row after 0, the first of the three forcings that lead to it from the row before."""
    steps: Floats
    """For each of those rows, the weights of the row before and of the three forcings."""
    whole: Floats
    """The weights of the forcings in the state at the slot's end."""
    decay: float
    """The weight there of the state at its start."""


def held_scheme(theta: float, delay: int) -> Scheme:
    """One sample a slot, held by a converter."""
    decay = math.exp(-theta)
    steps = np.array([[decay, 1 - decay, 0, 0]])
    return _scheme(np.array([[1, delay]]), np.empty((0, 3)), np.zeros(1, np.intp), steps)


def gauss_scheme(theta: float, panels: int, points: int, delay: int) -> Scheme:
    """For a whole delay, which brings each point back to the same point of a later slot.

    Two of Gauss's points a panel give order 4 at its end, and three give order 6.
    """
    nodes = (leggauss(points)[0] + 1) / 2
    steps = np.tile(_steps(nodes, np.r_[0, nodes, 1], theta / panels), (panels, 1))
    rows = np.flatnonzero(np.arange(len(steps)) % (points + 1))
    firsts = np.arange(len(steps)) // (points + 1) * points
    return _scheme(np.c_[rows, np.full(len(rows), delay)], np.empty((0, 3)), firsts, steps)


def even_scheme(theta: float, panels: int, delay: float) -> Scheme:
    """Each panel's start, middle and end, for any delay of a slot or more.

    The state has a kink at every slot's edge. A delay that is not a whole number of panels carries
    that kink into a later panel, so every panel is then split there into two.
    """
    back = math.floor(delay * panels + 1e-9)
    split = delay * panels - back
    whole = split < 1e-9
    points = np.array([0, 0.5, 1] if whole else [0, split / 2, split, (1 + split) / 2, 1])
    each, width = len(points) - 1, theta / panels
    parts = [_steps(points[k : k + 3], points[k : k + 3], width) for k in range(0, each, 2)]
    # The first forcing of a slot looks back to the start of a panel. The others end their own.
    panel, point = np.divmod(np.arange(-1, each * panels), each)
    panel[0], point[0] = 0, -1
    place = points[point + 1] - split * (not whole)
    slot, panel = np.divmod(panel - back - (place < 0), panels)
    place += place < 0
    first = point + 1 if whole else 2 * (place > split)
    blend = np.empty((0, 3)) if whole else _lagrange(points[first + np.c_[:3]], place).T
    firsts, steps = np.arange(each * panels) // 2 * 2, np.tile(np.vstack(parts), (panels, 1))
    return _scheme(np.c_[each * panel + first, -slot], blend.copy(), firsts, steps)


def _scheme(
    sources: NDArray[np.intp], blend: Floats, firsts: NDArray[np.intp], steps: Floats
) -> Scheme:
    """Sum the steps over the slot, and drop those that lead to rows which nothing reads."""
    left = np.cumprod(np.r_[1, steps[::-1, 0]])[::-1]
    weights = (left[1:, None] * steps[:, 1:]).ravel()
    whole = np.bincount((firsts[:, None] + np.arange(3)).ravel(), weights).astype(float)
    rows = sources[:, 0].max() + 2 * bool(len(blend))
    return Scheme(sources, blend, firsts[:rows], steps[:rows], whole[: len(sources)], left[0])


def _steps(nodes: Floats, times: Floats, width: float) -> Floats:
    """The weights that lead from each of `times` to the next. Both are shares of a panel."""
    spans = np.diff(times)[:, None]
    ago = spans * (1 - _NODES) / 2
    memory = _WEIGHTS / 2 * spans * width * np.exp(-ago * width)
    weights = (memory * _lagrange(nodes, times[1:, None] - ago)).sum(axis=-1).T
    return np.c_[np.exp(-spans * width), weights, np.zeros((len(spans), 3 - len(nodes)))]


def _lagrange(nodes: Floats, at: Floats) -> Floats:
    """The weight of each node in the polynomial through them all."""
    turns = (np.roll(nodes, -k, axis=0) for k in range(len(nodes)))
    return np.array([math.prod((at - v) / (u - v) for v in others) for u, *others in turns])
