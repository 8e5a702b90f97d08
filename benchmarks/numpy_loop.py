"""The peers for `acquire`: the loop in vectorised NumPy and `lfilter`, a delay period at a time.

Both take a whole delay and one input channel.
"""

import math

import numpy as np
from scipy.signal import lfilter

from mgrc_hw.device import Floats
from mgrc_hw.physics.loop import REST, LoopParameters


def substep_states(loop: LoopParameters, inputs: Floats, mask: Floats, substeps: int) -> Floats:
    """The usual way: exact exponential sub-steps, with the forcing straight within each."""
    step, period = loop.theta / substeps, round(loop.delay)
    decay = math.exp(-step)
    late = 1 - (1 - decay) / step
    early, late = loop.eta * (1 - decay - late), loop.eta * late
    drive = loop.gamma * np.outer(inputs, mask).ravel() + loop.bias
    states = np.empty(len(drive))
    # Each slot has its own first point, since the drive jumps there.
    past = np.full((period, substeps + 1), loop.eta * REST)
    numerator, denominator = np.ones(1), np.array([1, -decay])
    for first in range(0, len(drive), period):
        levels, before = drive[first : first + period, None], past[-1, -1]
        u = past[: len(levels)] + levels
        f = u / (1 + np.abs(u) ** loop.node.p)
        forced = (early * f[:, :-1] + late * f[:, 1:]).ravel()
        x = lfilter(numerator, denominator, forced, zi=[decay * before])[0].reshape(-1, substeps)
        past[0, 0], past[1 : len(x), 0], past[: len(x), 1:] = before, x[:-1, -1], x
        states[first : first + period] = x[:, -1]
    return states.reshape(len(inputs), -1)


def collocation_states(loop: LoopParameters, inputs: Floats, mask: Floats) -> Floats:
    """The simulator's own scheme, which needs far fewer points. The gap left is Numba's alone."""
    panels, scheme = loop.panels, loop.scheme
    period = round(loop.delay * panels)
    decay, response = np.array(scheme.decay)[:, None], loop.eta * np.array(scheme.response)
    drive = np.repeat(loop.gamma * np.outer(inputs, mask).ravel() + loop.bias, panels)
    ends = np.full(len(drive) + 1, loop.eta * REST)
    past = np.full((3, period), loop.eta * REST)
    numerator, denominator = np.ones(1), np.array([1, -scheme.decay[-1]])
    for first in range(0, len(drive), period):
        stop = min(first + period, len(drive))
        u = past[:, : stop - first] + drive[first:stop]
        forced = response @ (u / (1 + np.abs(u) ** loop.node.p))
        carried = decay[-1] * ends[first]
        ends[first + 1 : stop + 1] = lfilter(numerator, denominator, forced[-1], zi=carried)[0]
        past = decay * ends[first:stop] + forced
    return ends[panels::panels].reshape(len(inputs), -1)
