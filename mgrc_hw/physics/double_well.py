"""A base-excited beam between two magnets, with its true Lyapunov exponent.

    x'' + damping x' - x/2 + x^3/2 = force

The wells lie at x = +-1. Primes are derivatives in the beam's own time, 2 pi natural_hz t, in
which a small swing in a well has unit angular frequency. Position, velocity, acceleration and
force are all dimensionless.

    >>> settled = drive_tone(Beam(), BeamState(), 18.711, 0.303, 32_000, 5e-4)
    >>> drive_tone(Beam(), settled.state, 18.711, 0.303, 32_000, 5e-4).lyapunov_per_s > 0
    True
"""

import math
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import ArrayLike

from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import exact

# Runge-Kutta step in the beam's own time: over 50 steps to the fastest cross-well swing.
_LONGEST_STEP = 0.06


@dataclass(frozen=True)
class Beam:
    """The plant. Pass another one between two chunks to make it drift."""

    damping: float = 0.125
    natural_hz: float = 15.0
    """Frequency of a small swing in one well."""


@dataclass(frozen=True)
class BeamState:
    """All that one chunk hands to the next. The default is at rest in the right-hand well."""

    position: float = 1.0
    velocity: float = 0.0
    phase_rad: float = 0.0
    """Phase of the tone, so that a change of frequency or amplitude makes no jump."""
    tangent_position: float = 1.0
    tangent_velocity: float = 0.0
    """With `tangent_position`, the unit perturbation whose growth gives the exponent."""


@dataclass(frozen=True)
class Motion:
    """The response, (samples,) each, at the end of every sample interval."""

    position: Floats
    velocity: Floats
    acceleration: Floats
    stretch: Floats
    """Natural logarithm of the growth of an infinitesimal perturbation over each interval."""
    sample_interval_s: float
    state: BeamState

    @property
    def lyapunov_per_s(self) -> float:
        """Largest Lyapunov exponent over this motion, from the variational equation."""
        return float(self.stretch.mean() / self.sample_interval_s)


def drive_force(beam: Beam, state: BeamState, force: ArrayLike, sample_interval_s: float) -> Motion:
    """Drive with any force, each value held for one sample interval as a converter holds it."""
    return drive_tone(beam, state, 0.0, 0.0, np.size(force), sample_interval_s, force)


def drive_tone(
    beam: Beam,
    state: BeamState,
    frequency_hz: ArrayLike,
    amplitude: ArrayLike,
    samples: int,
    sample_interval_s: float,
    held: ArrayLike = 0.0,
) -> Motion:
    """Drive with amplitude * cos(phase) + held. Each of these is a number, or one a sample."""
    drive = np.empty((3, samples))
    drive[0], drive[1], drive[2] = np.divide(frequency_hz, beam.natural_hz), amplitude, held
    interval = 2 * math.pi * beam.natural_hz * sample_interval_s
    substeps = math.ceil(interval / _LONGEST_STEP)
    carried = np.array(astuple(state), dtype=np.float64)
    position, velocity, acceleration, stretch = _integrate(
        carried, drive, float(beam.damping), interval / substeps, substeps
    )
    end = BeamState(*carried.tolist())
    return Motion(position, velocity, acceleration, stretch, sample_interval_s, end)


_Flow = tuple[float, float, float, float]


@exact
def _slope(at: _Flow, force: float, damping: float) -> _Flow:
    x, v, dx, dv = at
    acceleration = force - damping * v + 0.5 * x * (1 - x * x)
    return v, acceleration, dv, (0.5 - 1.5 * x * x) * dx - damping * dv


@exact
def _along(at: _Flow, slope: _Flow, h: float) -> _Flow:
    return at[0] + h * slope[0], at[1] + h * slope[1], at[2] + h * slope[2], at[3] + h * slope[3]


@exact
def _integrate(carried: Floats, drive: Floats, damping: float, h: float, steps: int) -> Floats:
    out = np.empty((4, drive.shape[1]))
    y = (carried[0], carried[1], carried[3], carried[4])
    phase = carried[2]
    for sample in range(drive.shape[1]):
        turn, amplitude, held = drive[0, sample] * h, drive[1, sample], drive[2, sample]
        force = held + amplitude * math.cos(phase)
        for _ in range(steps):
            middle = held + amplitude * math.cos(phase + turn / 2)
            k1 = _slope(y, force, damping)
            k2 = _slope(_along(y, k1, h / 2), middle, damping)
            k3 = _slope(_along(y, k2, h / 2), middle, damping)
            phase += turn
            force = held + amplitude * math.cos(phase)
            k4 = _slope(_along(y, k3, h), force, damping)
            y = _along(_along(_along(_along(y, k1, h / 6), k2, h / 3), k3, h / 3), k4, h / 6)
        phase %= 2 * math.pi
        growth = math.sqrt(y[2] * y[2] + y[3] * y[3])
        y = (y[0], y[1], y[2] / growth, y[3] / growth)
        out[0, sample], out[1, sample] = y[0], y[1]
        out[2, sample], out[3, sample] = _slope(y, force, damping)[1], math.log(growth)
    carried[0], carried[1], carried[3], carried[4] = y
    carried[2] = phase
    return out
