"""Lyapunov exponents of the delay loop, from its variational equation

    d(delta)/dt = -delta + eta * f'(u) * delta(t - tau),    u = x(t - tau) + drive(t)

With a constant drive this gives the loop's largest exponent. With an input it gives the
conditional one, which is negative if the same input always leads to the same states.
"""

from dataclasses import dataclass

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.physics.collocation import Scheme
from mgrc_hw.physics.compiler import LANES, kernel, store
from mgrc_hw.physics.loop import REST, LoopParameters
from mgrc_hw.physics.loop_kernel import Memory, delayed, make_room, memory_for, respond, within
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

    It should last for a hundred delays or more, and for a thousand slots.
    """
    if loop.gain == 0:
        return Exponent(-1.0, 0.0)
    scheme = loop.scheme()
    x, delta = memory_for(scheme, REST), memory_for(scheme, 1.0)
    stretch = _stretch(np.repeat(drive, loop.parts), x, delta, scheme, loop.gain, loop.node.curve)
    rates = stretch[int(SETTLING_SHARE * len(stretch)) :] / (x.reach * loop.theta / loop.parts)
    batches = [part.mean() for part in np.array_split(rates, BATCHES)]
    return Exponent(float(rates.mean()), float(np.std(batches, ddof=1) / np.sqrt(BATCHES)))


@kernel
def _stretch(
    drive: Floats, x: Memory, delta: Memory, scheme: Scheme, gain: float, curve: Curve
) -> Floats:
    """The logarithm of delta's growth in each lap of the history, which is a delay or more."""
    reach, exactly = x.reach, (0.0, 0.0, 0.0)
    stretch, cursor = np.empty(len(drive) // reach), reach
    for lap in range(len(stretch)):
        for first in range(0, reach, x.stride):
            count = min(x.stride, reach - first)
            make_room(delta, cursor)
            cursor, level = make_room(x, cursor), within(drive, lap * reach + first, count, x)
            push = tangent = none = 0 * level
            for k in range(len(scheme.sources)):
                value, slope = value_and_slope(gain * delayed(x, cursor, scheme, k) + level, curve)
                change = gain * slope * delayed(delta, cursor, scheme, k)
                store(x.forcing, k * LANES, value)
                store(delta.forcing, k * LANES, change)
                push, tangent = push + scheme.whole[k] * value, tangent + scheme.whole[k] * change
            respond(x, cursor, count, scheme, push, none, exactly)
            respond(delta, cursor, count, scheme, tangent, none, exactly)
            cursor += count
        size = 1e-300
        for slot in range(cursor - reach, cursor):
            size = max(size, abs(delta.history[0, slot]))
        for kept in (delta.history[:, cursor - reach : cursor], delta.sums[:, :LANES]):
            for row in range(len(kept)):
                for i in range(kept.shape[1]):
                    kept[row, i] /= size
        stretch[lap] = np.log(size)
    return stretch
