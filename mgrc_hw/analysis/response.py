"""Does a plant answer its drive, not too early, and as its settings say? Quick linear tests."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.physics.nonlinearity import Nonlinearity

MAX_LAG_SLOTS = 20
MOST_EARLY, MOST_LATE = 16, 48
"""How far from its place, in levels, an echo is looked for."""
DELAY_DOUBT = 0.2
"""The share by which an uncalibrated rig's delay may be off."""
KNOTS, BEYOND_CHANCE = 6, 50.0
"""Chi-squared with 6 degrees of freedom passes 50 five times in a billion."""


@dataclass(frozen=True)
class Response:
    lag_slots: int
    """How late the drive shows. At 0, a reading belongs to the slot that it ends."""
    gain: float
    """Over that which the settings predict."""
    decay: float
    """The share of a state that is left one slot later; exp(-theta) is expected."""
    explained: float
    """The model's share of the variance that the state before leaves open."""


def fit_response(
    masked_input: Floats, states: Floats, settings: Mapping[str, float], node: Nonlinearity
) -> Response:
    """Regress x[n] on x[n-1] and eta f(x[n - delay] + gamma J[n - lag] + bias), at the best lag.

    Both arrays have a value a slot. The delayed state is the measured one, so the loop may be
    chaotic.
    """
    theta = settings["theta"]
    # A continuous loop feeds back all through the slot, and the node weighs its end the most.
    before_end = 0.0 if settings.get("hold") else 1 / theta - 1 / math.expm1(theta)
    slots = np.arange(math.ceil(settings["delay"]) + MAX_LAG_SLOTS, len(states) - MAX_LAG_SLOTS)
    delayed = np.interp(slots - settings["delay"] - before_end, np.arange(len(states)), states)
    now, before = states[slots], np.column_stack([states[slots - 1], np.ones(len(slots))])
    open_variance = np.var(now - before @ np.linalg.lstsq(before, now)[0])
    if not open_variance > 1e-20:
        return Response(0, 0.0, 0.0, 0.0)

    def at(lag: int) -> Response:
        drive = delayed + settings["gamma"] * masked_input[slots - lag] + settings["bias"]
        terms = np.column_stack([settings["eta"] * node(drive), before])
        weights = np.linalg.lstsq(terms, now)[0]
        explained = 1 - np.var(now - terms @ weights) / open_variance
        gain = weights[0] / max(1 - weights[1], 1e-6)
        return Response(lag, float(gain), float(weights[1]), float(explained))

    return max(map(at, range(-MAX_LAG_SLOTS, MAX_LAG_SLOTS + 1)), key=lambda fit: fit.explained)


@dataclass(frozen=True)
class Echo:
    heard: bool
    """The readings depend on the levels."""
    leak: float
    """How much of a reading's response is to a later level; 0 if none stands out of the noise."""


def echo(levels: Floats, states: Floats, delay: float = 0.0) -> Echo:
    """What independent levels of +-1, each held for equally many slots, did to a plant.

    Whatever the plant's curve, a level that is yet to come is independent of everything so far. So
    the tests hold for any plant. The state about `delay` slots ago only makes them keener.
    """
    hold = len(states) // len(levels)
    delays = np.unique(np.rint(delay * np.linspace(1 - DELAY_DOUBT, 1 + DELAY_DOUBT, 21)))
    delays = np.maximum(delays, 1).astype(int)
    k = np.arange(delays[-1] // hold + 3, len(levels) - MOST_EARLY)
    ends = (k + 1) * hold - 1
    now = states[ends] - states[ends].mean()

    def unexplained(slots: int) -> tuple[Floats, Floats, Floats]:
        delayed = states[ends - slots]
        knots = np.quantile(delayed, np.linspace(0, 1, KNOTS))
        hats = np.column_stack([np.interp(delayed, knots, unit) for unit in np.eye(KNOTS)])
        own = np.column_stack([hats, states[ends - hold], states[ends - 2 * hold]])
        driven = np.column_stack([own, *(hats * levels[k - lag, None] for lag in range(2))])
        before, after = (now - terms @ np.linalg.lstsq(terms, now)[0] for terms in (own, driven))
        return hats, before, after

    hats, before, after = min(map(unexplained, delays), key=lambda fit: fit[2].var())
    if not before.var() > 1e-20:
        return Echo(False, 0.0)

    def share(residual: Floats, lags: range) -> float:
        """Of the residual's variance, at the best lag. A score test, sound under any noise."""
        terms = [hats * (residual * levels[k - lag])[:, None] for lag in lags]
        best = max(float(t.sum(0) @ np.linalg.lstsq(t, np.ones(len(k)))[0]) for t in terms)
        return best / len(k) if best > BEYOND_CHANCE else 0.0

    leak = math.sqrt(share(after, range(-MOST_EARLY, 0)) * after.var() / before.var())
    return Echo(bool(leak or share(before, range(MOST_LATE))), leak)
