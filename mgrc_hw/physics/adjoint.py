"""The loop run forwards, and the gradient of a loss run backwards through it.

Each slot is cut into `parts` steps, or is one step if the feedback is held. With a = exp(-step):

    d[k] = drive + eta r[k - lag],    y[k] = a y[k-1] + (1 - a) f(d[k]),    r[k] = y[k] + noise

Where the rig's states show a second, faster pole, a share of f arrives a step late.
f is a table, read by straight lines, so the slopes that are kept are exactly those of this model.
"""

import math
from typing import NamedTuple

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import kernel
from mgrc_hw.physics.loop import LoopParameters

TABLE_POINTS = 8193
LONGEST_STEP = 0.25
"""In time constants, for a continuous loop."""


class Steps(NamedTuple):
    parts: int
    decay: float
    lag: int
    later: float
    """The weight of r[k - lag - 1], where the delay is no whole number of steps."""
    lingering: float = 0.0
    """The weight that passes from f(d[k]) to f(d[k-1])."""

    @classmethod
    def of(cls, loop: LoopParameters) -> "Steps":
        if loop.hold:
            return cls(1, math.exp(-loop.theta), max(1, round(loop.delay)), 0.0)
        parts = math.ceil(max(loop.theta / LONGEST_STEP, 1 / loop.delay) - 1e-9)
        step = loop.theta / parts
        # The low-pass weighs the end of a step most, so f is taken at that weight's centre.
        lag = loop.delay * parts + 1 / step - 1 / math.expm1(step)
        return cls(parts, math.exp(-step), int(lag), lag % 1)


class Table(NamedTuple):
    values: Floats
    reach: float
    """They are f from -reach to reach, evenly."""


class Tape(NamedTuple):
    """What a forward pass keeps for the backward one, a value a step."""

    readings: Floats
    """r, after lag + 1 zeros that stand for the rest before the stream."""
    slopes: Floats


@kernel
def forward(
    drive: Floats,
    noise: Floats,
    kicks: Floats,
    eta: float,
    steps: Steps,
    table: Table,
    tape: Tape,
    find_kicks: bool,
) -> None:
    """`drive` and `noise` have a value a slot. So may `kicks`, which are added to y at its end.

    With `find_kicks`, each comes as the y to reach, and is overwritten with the kick to there.
    """
    parts, decay, lag, later, lingering = steps
    values, readings, slopes = table.values, tape.readings, tape.slopes
    last, density = len(values) - 1.0, (len(values) - 1) / (2 * table.reach)
    readings[: lag + 1] = 0.0
    y, before, k = 0.0, 0.0, np.uintp(0)
    for slot in range(len(drive)):
        for part in range(parts):
            fed = readings[k + np.uintp(1)] + later * (readings[k] - readings[k + np.uintp(1)])
            free = (drive[slot] + eta * fed + table.reach) * density
            place = min(free, last - 1e-9) if free > 0 else 0.0
            at = np.uintp(place)
            rise = values[at + np.uintp(1)] - values[at]
            now = values[at] + (place - at) * rise
            y, before = decay * y + ((1 - decay - lingering) * now + lingering * before), now
            if len(kicks) and part == parts - 1:
                if find_kicks:
                    kicks[slot] -= y
                y += kicks[slot]
            slopes[k] = rise * density if place == free else 0.0
            readings[k + np.uintp(lag + 1)] = y + noise[slot]
            k += np.uintp(1)


@kernel
def backward(gradient: Floats, eta: float, steps: Steps, tape: Tape) -> float:
    """Overwrite the loss's gradient for each slot's reading with that for its drive.

    Return that for eta. The slopes are overwritten too, with the gradient for d.
    """
    parts, decay, lag, later, lingering = steps
    readings, pulls = tape.readings, tape.slopes
    k = len(gradient) * parts
    pulls[k : k + lag + 1] = 0.0
    for_y = for_eta = 0.0
    for slot in range(len(gradient) - 1, -1, -1):
        direct, total = gradient[slot], 0.0
        for _ in range(parts):
            k -= 1
            now, then = np.uintp(k), np.uintp(k + lag)
            fed_back = pulls[then] + later * (pulls[then + np.uintp(1)] - pulls[then])
            for_y, for_next = decay * for_y + (direct + eta * fed_back), for_y
            pull = pulls[now] * ((1 - decay - lingering) * for_y + lingering * for_next)
            pulls[now] = pull
            newer = readings[now + np.uintp(1)]
            for_eta += pull * (newer + later * (readings[now] - newer))
            direct, total = 0.0, total + pull
        gradient[slot] = total
    return for_eta


def kicks_towards(
    measured: Floats, drive: Floats, eta: float, steps: Steps, table: Table
) -> Floats:
    """The kicks with which `forward`, without noise, gives the measured reading of each slot."""
    kicks, size = measured.copy(), len(drive) * steps.parts + steps.lag + 1
    tape = Tape(np.empty(size), np.empty(size))
    forward(drive, np.zeros(len(drive)), kicks, eta, steps, table, tape, True)
    return kicks
