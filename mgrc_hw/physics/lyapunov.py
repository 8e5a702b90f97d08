"""Lyapunov exponents of the delay loop, from its variational equation

    d(delta)/dt = -delta + eta * f'(u) * delta(t - tau),    u = x(t - tau) + drive(t)

With a constant drive this gives the loop's largest exponent. With an input it gives the
conditional one, which is negative if the same input always leads to the same states.
"""

from dataclasses import dataclass

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import inlined, kernel
from mgrc_hw.physics.loop import REST, LoopParameters
from mgrc_hw.physics.loop_kernel import Rows
from mgrc_hw.physics.nonlinearity import Curve, value_and_slope

SETTLING_SHARE = 0.25
"""Of the drive. Meanwhile the state finds its attractor, and delta its fastest direction."""
BATCHES = 10


@dataclass(frozen=True)
class Exponent:
    """Per time constant of the node."""

    value: float
    stderr: float
    """From the scatter between stretches of the record."""


def lyapunov_exponent(loop: LoopParameters, drive: Floats) -> Exponent:
    """For a loop that starts from rest. `drive` is gamma * J + bias in each slot.

    It should last for a hundred delays or more.
    """
    if loop.gain == 0:
        return Exponent(-1.0, 0.0)
    scheme = loop.scheme
    reach = max(back for _, back in scheme.sources)
    stretch = _stretch(drive, loop.panels, reach, *scheme, loop.gain, loop.node.curve)
    rates = stretch[int(SETTLING_SHARE * len(stretch)) :] / (reach * loop.theta / loop.panels)
    batches = [part.mean() for part in np.array_split(rates, BATCHES)]
    return Exponent(float(rates.mean()), float(np.std(batches, ddof=1) / np.sqrt(BATCHES)))


@kernel
def _stretch(
    drive: Floats,
    panels: int,
    reach: int,
    decay: tuple[float, ...],
    response: Rows,
    sources: tuple[tuple[int, int], ...],
    blend: Rows,
    gain: float,
    curve: Curve,
) -> Floats:
    """The logarithm of delta's growth in each round of `reach` panels, which is one delay."""
    points = len(decay)
    # The round before and this one. Two spare points let an unsplit panel blend three.
    x, delta = np.full((2 * reach, points + 2), REST), np.ones((2 * reach, points + 2))
    forcing, tangent = np.empty(points), np.empty(points)
    stretch = np.empty(len(drive) * panels // reach)
    for lap in range(len(stretch)):
        for now in range(reach, 2 * reach):
            level = drive[((lap - 1) * reach + now) // panels]
            for k in range(points):
                first, then = sources[k][0], now - sources[k][1]
                u, change = level, 0.0
                for j in range(3):
                    weight = blend[k][j] if points > 3 else 1.0 * (j == 0)
                    u += weight * gain * x[then, first + j]
                    change += weight * delta[then, first + j]
                forcing[k], slope = value_and_slope(u, curve)
                tangent[k] = gain * slope * change
            for k in range(points):
                x[now, k] = decay[k] * x[now - 1, points - 1]
                delta[now, k] = decay[k] * delta[now - 1, points - 1]
                for j in range(points):
                    x[now, k] += response[k][j] * forcing[j]
                    delta[now, k] += response[k][j] * tangent[j]
        stretch[lap] = np.log(_start_round(x, delta, reach, points))
    return stretch


@inlined
def _start_round(x: Floats, delta: Floats, reach: int, points: int) -> float:
    """Make the last round the history, with delta scaled back to 1. Return the size that it had."""
    size = 1e-300
    for panel in range(reach):
        size = max(size, abs(delta[reach + panel, points - 1]))
    for panel in range(reach):
        for k in range(points):
            x[panel, k] = x[reach + panel, k]
            delta[panel, k] = delta[reach + panel, k] / size
    return size
