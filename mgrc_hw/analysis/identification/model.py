"""The node's answer to a recorded drive, with the *recorded* node voltage in the delay line.

    T dv/dt = -(v - zero) + eta * scale * f(w / scale)
    w = v(t - delay) - zero + gamma * drive(t - latency) + offset

Errors then cannot grow round the loop, so a chaotic record is as easy as a stable one. Time
is counted in samples. Drive sample k is held from k to k + 1, and reading k is taken at
k + 1 - latency. Between two readings, the delayed signal takes its shape from the model.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import inlined, kernel
from mgrc_hw.physics.nonlinearity import Curve, Nonlinearity, mackey_glass, value_and_slope

Shape = Callable[[float], Nonlinearity]
"""A family of curves: f for each p."""


class Parameters(NamedTuple):
    eta: float
    gamma: float
    p: float
    scale: float
    time_constant: float
    delay: float
    latency: float
    offset: float
    zero: float
    """What the instrument reads when the node is at 0 V."""


@dataclass(frozen=True)
class Hold:
    """The slots of a signal that is sampled once in each, and held."""

    slot: float = 1.0
    phase: float = 0.0
    """When some slot starts."""


@dataclass(frozen=True, eq=False)
class Model:
    drive: Floats
    node: Floats
    hold: Hold | None
    """Of the feedback, unless that is continuous."""
    first: int
    """The sample at which the delay line is full, and integration can start."""
    scored: slice
    """The readings that are compared with the model."""
    steps: int
    """Integration steps in a sample."""
    smoothing: float = 1.0
    """How many readings are averaged to correct the delayed signal. Noise that the instrument
    adds is best averaged away; noise that a converter feeds back is part of the signal."""
    levels: Hold | None = None
    """Of the drive, if it keeps to a clock of its own. That places its steps between samples."""
    shape: Shape = mackey_glass
    free: bool = False
    """The curve is fitted too. Then eta and the scale stay at 1, and the offsets at 0."""

    @cached_property
    def fine_drive(self) -> Floats:
        """The drive in each integration step."""
        if self.levels is None:
            return np.repeat(self.drive, self.steps)
        slot, phase, samples = self.levels.slot, self.levels.phase, len(self.drive)
        times = (np.arange(samples * self.steps) + 0.5) / self.steps
        middle = phase + slot * (np.floor((times - phase) / slot) + 0.5) - 0.5
        # The samples next to a step may have caught it on its way.
        half = max(0.5, slot / 2 - 1.5)
        low = np.clip(np.ceil(middle - half), 0, samples - 1).astype(int)
        high = np.clip(np.floor(middle + half) + 1, low + 1, samples).astype(int)
        total = np.r_[0, np.cumsum(self.drive)]
        return (total[high] - total[low]) / (high - low)

    def residual(self, parameters: Parameters) -> Floats:
        return self.run(parameters)[0]

    def run(self, parameters: Parameters, closed: bool = True) -> tuple[Floats, Floats]:
        """Measured minus modelled readings, and w in each integration step.

        Unless `closed`, the delay line passes only the record's mean.
        """
        hold = self.hold or Hold(0.0)
        residual, w = _integrate(
            self.fine_drive,
            self.node - parameters.zero,
            self.first,
            self.steps,
            float(hold.slot),
            float(hold.phase),
            float(self.smoothing),
            closed,
            np.array(parameters),
            self.shape(parameters.p).curve,
        )
        return residual[self.scored], w

    def filtered(self, forcing: Floats, parameters: Parameters) -> Floats:
        """What a forcing, given for each integration step, adds to the scored readings."""
        decay = math.exp(-1 / (self.steps * parameters.time_constant))
        ends = lfilter([1 - decay], [1, -decay], forcing)
        times = np.arange(len(self.node))[self.scored] + 1 - parameters.latency
        return np.interp(times * self.steps - 1, np.arange(len(ends)), ends)


@kernel
def _integrate(
    drive: Floats,
    node: Floats,
    first: int,
    steps: int,
    slot: float,
    phase: float,
    smoothing: float,
    closed: bool,
    parameters: Floats,
    curve: Curve,
) -> tuple[Floats, Floats]:
    eta, gamma, _, scale, time_constant, delay, latency, offset = parameters[:8]
    samples, mean = len(node), node.mean()
    state, w = np.zeros(samples * steps + 1), np.zeros(samples * steps)
    residual, total = np.zeros(samples), np.zeros(samples + 1)
    for i in range(first * steps + 1):
        state[i] = _at(node, i / steps - 1 + latency)
    decay = math.exp(-1 / (steps * time_constant))
    reading = max(0, int(first + latency))
    for k in range(first, samples):
        for i in range(k * steps, (k + 1) * steps):
            now = (i + 0.5) / steps
            then = (phase + slot * math.ceil((now - phase) / slot) if slot else now) - delay
            early = min(then + latency - 0.5 - smoothing / 2, reading - smoothing)
            error = (_at(total, early + smoothing) - _at(total, early)) / smoothing
            delayed = _at(state, then * steps) + error
            w[i] = (delayed if closed else mean) + gamma * drive[i] + offset
            forcing = eta * scale * value_and_slope(w[i] / scale, curve)[0]
            state[i + 1] = decay * state[i] + (1 - decay) * forcing
        while reading < samples and reading - latency <= k:
            residual[reading] = node[reading] - _at(state, (reading + 1 - latency) * steps)
            total[reading + 1] = total[reading] + residual[reading]
            reading += 1
    return residual, w


@inlined
def _at(values: Floats, place: float) -> float:
    place = min(max(place, 0.0), len(values) - 1.0)
    index = min(int(place), len(values) - 2)
    return values[index] + (place - index) * (values[index + 1] - values[index])
