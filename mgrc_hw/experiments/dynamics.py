"""What the loop does at a setting, whatever a readout makes of it: extrema and exponents."""

import math

import numpy as np

from mgrc_hw.device import Floats, Settings
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.masks import make_mask
from mgrc_hw.physics.loop import LoopParameters
from mgrc_hw.physics.lyapunov import lyapunov_exponent

KNOBS = ("eta", "gamma", "bias", "theta", "delay")
KICK = 0.1
"""The input through the first delay, which tips the loop off x = 0."""
FREE_DELAYS = 400
KEPT_SHARE = 0.1
MOST_EXTREMA = 150
SHORTEST_T = 2000.0
"""In time constants: the least length of a record, however short the delay."""
FEWEST_SLOTS = 1000
EXPONENT_DELAYS = (100, 2000)
EXPONENT_PANELS = 1_000_000
"""The work that an exponent gets, within `EXPONENT_DELAYS`."""


def undriven_extrema(device: GuardedDevice, nodes: int, seed: int) -> tuple[list[float], float]:
    """The maxima and minima that the bench ends up with without input, and the share clipped."""
    settings = device.settings_for(nodes)
    inputs, mask = _kick(_steps(settings, FREE_DELAYS, nodes), settings["delay"], nodes, seed)
    first = int((1 - KEPT_SHARE) * len(inputs))
    with device.stream([inputs], mask) as chunks:
        kept = [(c.states[max(0, first - c.start) :].flatten(), c.clipped) for c in chunks]
    x, clipped = np.concatenate([x for x, _ in kept]), sum(count for _, count in kept)
    x = x[np.diff(x, prepend=np.nan) != 0]  # A converter repeats its code around a turn.
    turns = x[1:-1][np.diff(np.sign(np.diff(x))) != 0]
    if len(turns) > MOST_EXTREMA:
        turns = np.random.default_rng(seed).choice(turns, MOST_EXTREMA, replace=False)
    extrema = np.unique((turns if len(turns) else x[-1:]).round(5))
    return extrema.tolist(), clipped / (len(inputs) * nodes)


def exponents(device: GuardedDevice, inputs: Floats, mask: Floats, seed: int) -> dict[str, float]:
    """The model's largest exponent without input, and its conditional one under `inputs`."""
    nodes = mask.shape[1]
    settings = device.settings_for(nodes)
    loop = LoopParameters.of(settings, device.node())
    delays = np.clip(EXPONENT_PANELS / (loop.delay * loop.panels), *EXPONENT_DELAYS)
    steps = _steps(settings, delays, nodes)
    played = {
        "largest": _kick(steps, loop.delay, nodes, seed),
        "conditional": (inputs[np.arange(steps) % len(inputs)], mask),
    }
    values: dict[str, float] = {}
    for name, (block, weights) in played.items():
        exponent = lyapunov_exponent(loop, loop.gamma * (block @ weights).ravel() + loop.bias)
        values |= {name: exponent.value, f"{name}_stderr": exponent.stderr}
    return values


def _steps(settings: Settings, delays: float, nodes: int) -> int:
    slots = max(delays * settings["delay"], SHORTEST_T / settings["theta"], FEWEST_SLOTS)
    return max(10, math.ceil(slots / nodes))


def _kick(steps: int, delay: float, nodes: int, seed: int) -> tuple[Floats, Floats]:
    inputs = np.where(np.arange(steps)[:, None] < delay / nodes, KICK, 0.0)
    return inputs, np.abs(make_mask(nodes, "uniform", seed=seed))[None]
