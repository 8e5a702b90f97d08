"""Random hidden plants, integrated by a method of their own, for judging the calibration."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from mgrc_hw.device import Floats

DELAYS = 20
LEVEL_SLOTS = 5


@dataclass(frozen=True)
class Plant:
    eta: float = 1.2
    gamma: float = 0.8
    p: float = 8.0
    scale_v: float = 2.0
    time_constant_s: float = 1e-4
    delay_s: float = 2.0037e-3
    latency_s: float = 1.3e-5
    offset_v: float = 0.01
    zero_v: float = 0.0
    slot_s: float = 2e-5
    held: bool = False
    shape: Callable[[Floats], Floats] | None = None
    """In units of the scale. Without one, the node is Mackey-Glass."""

    def forcing(self, w: Floats) -> Floats:
        u = w / self.scale_v
        return (
            self.eta * self.scale_v * (self.shape(u) if self.shape else u / (1 + abs(u) ** self.p))
        )

    def settled_v(self, input_v: Floats) -> Floats:
        """What the instrument would read in a DC sweep. It does not depend on what eta means."""
        return self.zero_v + self.forcing(input_v - self.zero_v + self.offset_v)


def random_shape(rng: np.random.Generator) -> Callable[[Floats], Floats]:
    """Six sines, of periods from 1.5 to 12 scales, with a steepest slope of 1."""
    rates, phases = rng.uniform(0.5, 4.2, 6), rng.uniform(0, 2 * np.pi, 6)
    slopes = rng.normal(size=6)
    slopes /= np.abs(np.cos(np.outer(np.linspace(-3, 3, 601), rates) + phases) @ slopes).max()
    return lambda u: np.sin(np.outer(u, rates) + phases) @ (slopes / rates)


def random_plant(rng: np.random.Generator) -> Plant:
    """Half have a stable eta and half one in the chaotic range. A third hold their feedback."""
    time_constant_s = 10 ** rng.uniform(-5, -2)
    slot_s, scale_v = time_constant_s * rng.uniform(0.15, 0.4), rng.uniform(0.5, 3)
    held = rng.random() < 1 / 3
    delay, latency = rng.uniform(60, 200), rng.uniform(0, 3)
    return Plant(
        eta=rng.uniform(0.5, 1.1) if rng.random() < 0.5 else rng.uniform(1.8, 2.6),
        gamma=rng.uniform(0.3, 1.5),
        p=rng.uniform(6, 10),
        scale_v=scale_v,
        time_constant_s=time_constant_s,
        delay_s=slot_s * (round(delay) if held else delay),
        latency_s=slot_s * (round(latency) if held else latency),
        offset_v=scale_v * rng.uniform(-0.03, 0.03),
        zero_v=scale_v * rng.uniform(-0.01, 0.01),
        slot_s=slot_s,
        held=held,
    )


def excitation(plant: Plant, rng: np.random.Generator, reach: float = 1.5) -> Floats:
    """Volts for each slot of 20 delays: random levels that take gamma * J to `reach` scales."""
    levels = rng.uniform(-1, 1, int(DELAYS * plant.delay_s / plant.slot_s / LEVEL_SLOTS))
    return np.repeat(levels, LEVEL_SLOTS) * reach * plant.scale_v / abs(plant.gamma)


def respond(plant: Plant, drive_v: Floats, samples: int = 1, steps: int = 120) -> Floats:
    """The node at the end of each of `samples` equal parts of a slot, by the trapezoidal rule."""
    step_s = plant.slot_s / steps
    ends = np.arange(len(drive_v) * steps + 1) * step_s
    # The integral of the drive gives the share of each step that lies on either side of an edge.
    slot, late = np.divmod((ends[1:] - plant.latency_s) / plant.slot_s - 1e-9, 1)
    padded = np.r_[drive_v, 0.0]
    now, before = (padded[np.maximum(slot.astype(int) - back, -1)] for back in (0, 1))
    share = np.minimum(late * steps, 1)
    taps = (
        (np.arange(len(now)) // steps + 1) * plant.slot_s if plant.held else ends[1:] - step_s / 2
    )
    half = step_s / plant.time_constant_s / 2
    decay, node = (1 - half) / (1 + half), np.full(len(ends), 1e-3 * plant.scale_v)
    block = int(plant.delay_s / step_s) - steps
    for first in range(0, len(now), block):
        part = slice(first, first + block)
        delayed = np.interp(taps[part] - plant.delay_s, ends, node) + plant.offset_v
        forcing = sum(
            weight * plant.forcing(w)
            for weight, w in (
                (share[part], delayed + plant.gamma * now[part]),
                (1 - share[part], delayed + plant.gamma * before[part]),
            )
        )
        node[first + 1 :][:block] = lfilter(
            [1 - decay], [1, -decay], forcing, zi=[decay * node[first]]
        )[0]
    return node[steps // samples :: steps // samples] + plant.zero_v


def convert(volts: Floats, rng: np.random.Generator, bits: int = 12, codes: float = 1.0) -> Floats:
    """Through a converter with half as much range again as is needed, and noise of `codes`."""
    step = 3 * np.abs(volts).max() / 2**bits
    return step * np.rint(volts / step + rng.normal(0, codes, len(volts)))
