"""What repeats of one input say about a reservoir: consistency, noise and washout."""

from dataclasses import dataclass

import numpy as np

from mgrc_hw.device import Floats

FORGOTTEN = 1e-3
"""What is left of the past, as a share of the states' deviation, once it is washed out."""


@dataclass(frozen=True, eq=False)
class Repeatability:
    consistency: float
    """The mean correlation of a node with itself in another repeat."""
    snr_db: float
    """Infinite if the repeats agree to rounding."""
    washout_steps: int | None
    """None if the repeats never come together."""
    difference: Floats
    """At each step, the RMS difference between repeats over the states' deviation."""


def repeatability(repeats: Floats) -> Repeatability:
    """`repeats` is (repeats, steps, nodes): one input, each time after a different past."""
    late = repeats[:, repeats.shape[1] // 2 :]
    total = late.var(axis=1).mean(axis=0)
    noise = late.var(axis=0, ddof=1).mean(axis=0)
    if not total.any():
        return Repeatability(np.nan, np.nan, None, np.zeros(repeats.shape[1]))
    consistency = float(np.mean(1 - noise[total > 0] / total[total > 0]).clip(0, 1))
    share = noise.sum() / total.sum()
    snr_db = np.inf if share < 1e-20 else 10 * np.log10(max(1 - share, 1e-3) / share)
    difference = np.sqrt(repeats.var(axis=0, ddof=1).mean(axis=1) / total.mean())
    floor = difference[len(difference) // 2 :]
    apart = np.flatnonzero(difference > max(FORGOTTEN, floor.mean() + 5 * floor.std()))
    washout = int(apart[-1]) + 1 if len(apart) else 0
    settled = consistency > 0.9 and washout < len(difference) // 2
    return Repeatability(consistency, float(snr_db), washout if settled else None, difference)
