"""A sucker-rod pump: a damped wave on the rod string, between a crank and a pump's two valves.

The rod obeys u_tt = c^2 u_xx - damping u_t. The pressure in the barrel, as a share p of the way
from intake to discharge, falls as the plunger rises and rises as it falls, until a valve opens at
0 or 1. The plunger carries (1 - p) of the fluid's weight.
"""

import math
from dataclasses import dataclass

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import kernel

GRAVITY = 9.81
STEEL_KG_M3, STEEL_PA, FLUID_KG_M3 = 7850.0, 2.06e11, 950.0
_SEGMENTS, _STROKES, _STEP_S = 16, 5, 2e-3
_SEAT_N_PER_M = 2e5


@dataclass(frozen=True)
class Well:
    """The defaults that Li and Xu state are theirs: plunger, submergence, stroke and speed."""

    plunger_m: float = 0.038
    submergence_m: float = 433.77
    stroke_m: float = 3.0
    strokes_per_min: float = 9.0
    depth_m: float = 1200.0
    rod_m: float = 0.022
    damping_per_s: float = 0.8
    friction_n: float = 300.0
    compression_m: float = 0.04
    """How far the plunger moves to take the barrel from intake to discharge pressure."""
    crank_ratio: float = 0.2
    """Crank over pitman, which skews the stroke away from a sine."""
    travelling_leak: float = 0.0
    """The flow past the closed valve at full pressure, over the plunger's mean displacement."""
    standing_leak: float = 0.0
    bump_m: float = 0.0
    """How far above its free lowest point the plunger meets the bottom of the barrel."""

    @property
    def rod_m2(self) -> float:
        return math.pi * self.rod_m**2 / 4

    @property
    def fluid_load_n(self) -> float:
        lift_pa = FLUID_KG_M3 * GRAVITY * (self.depth_m - self.submergence_m)
        return lift_pa * math.pi * self.plunger_m**2 / 4

    @property
    def rod_weight_n(self) -> float:
        """In the fluid."""
        return (STEEL_KG_M3 - FLUID_KG_M3) * GRAVITY * self.rod_m2 * self.depth_m


def surface_card(well: Well, phases: Floats) -> Floats:
    """(phases, 2): the polished rod's position in m and load in N, in the settled cycle.

    A phase is a share of the cycle, from the bottom of the stroke.
    """
    period_s = 60 / well.strokes_per_min
    steps = math.ceil(period_s / _STEP_S)
    angle = 2 * np.pi * np.arange(steps) / steps
    position = well.stroke_m / 2 * (1 - np.cos(angle) + well.crank_ratio / 2 * np.sin(angle) ** 2)
    segment_m, speed = well.depth_m / _SEGMENTS, 2 * well.stroke_m / period_s
    rod = (STEEL_PA * well.rod_m2 / segment_m, STEEL_KG_M3 * well.rod_m2 * segment_m)
    pump = (well.fluid_load_n, float(well.friction_n), float(well.compression_m))
    leaks = (well.travelling_leak * speed, well.standing_leak * speed)
    fixed = (position, period_s / steps, rod, float(well.damping_per_s), pump, leaks)
    tension, lowest_m = _settle(*fixed, -np.inf)
    if well.bump_m:
        tension, _ = _settle(*fixed, lowest_m + well.bump_m)
    curves = (position, tension + well.rod_weight_n)
    return np.column_stack([np.interp(phases, angle / (2 * np.pi), c, period=1) for c in curves])


@kernel
def _settle(
    position: Floats,
    step_s: float,
    rod: tuple[float, float],
    damping: float,
    pump: tuple[float, float, float],
    leaks: tuple[float, float],
    seat_m: float,
) -> tuple[Floats, float]:
    """The tension at the top beyond the rod's weight, and the plunger's lowest point."""
    (stiffness, mass), (fluid_load, friction, compression) = rod, pump
    height, velocity = np.zeros(_SEGMENTS + 1), np.zeros(_SEGMENTS + 1)
    top, pressure, lowest = np.empty(len(position)), 1.0, 0.0
    for _ in range(_STROKES):
        lowest = np.inf
        for step in range(len(position)):
            height[0], plunger = position[step], velocity[-1]
            top[step] = above = stiffness * (height[0] - height[1])
            inflow = leaks[0] * math.sqrt(1 - pressure) - leaks[1] * math.sqrt(pressure) - plunger
            pressure = min(max(pressure + step_s * inflow / compression, 0.0), 1.0)
            for i in range(1, _SEGMENTS):
                below = stiffness * (height[i] - height[i + 1])
                velocity[i] += step_s * ((above - below) / mass - damping * velocity[i])
                above = below
            below = fluid_load * (1 - pressure) + friction * plunger / (abs(plunger) + 0.05)
            below -= _SEAT_N_PER_M * max(seat_m - height[-1], 0.0)
            velocity[-1] += step_s * ((above - below) / (mass / 2) - damping * plunger)
            for i in range(1, _SEGMENTS + 1):
                height[i] += step_s * velocity[i]
            lowest = min(lowest, height[-1])
    return top, lowest
