"""python -m benchmarks.calibration [formula|curves] [PLANTS] [SEED]

Fit random hidden plants from 20 delays each, and compare with the truth. Half of the records are
one reading a slot, and half are as a scope saves them, at four samples a slot.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.calibration_plants import (
    Plant,
    convert,
    excitation,
    random_plant,
    random_shape,
    respond,
)
from mgrc_hw.analysis.identification.fit import NAMES, LoopFit, identify
from mgrc_hw.device import Floats
from sim.options import one_of
from sim.plants import Curve


def _circuit(celsius: float, u: Floats) -> Floats:
    return Curve("spice", celsius)(2 * u, 1.0) / 2


SHAPES: dict[str, Callable[[np.random.Generator], Callable[[Floats], Floats]]] = {
    "sin2": lambda rng: lambda u: np.sin(u) ** 2,
    "tanh": lambda rng: np.tanh,
    "circuit, 27 C": lambda rng: partial(_circuit, 27.0),
    "circuit, 45 C": lambda rng: partial(_circuit, 45.0),
    "random": random_shape,
}


def fitted(plant: Plant, rng: np.random.Generator, samples: int, steps: int = 120) -> LoopFit:
    drive_v = excitation(plant, rng)
    played_v = convert(drive_v, rng, codes=0)
    node_v = convert(respond(plant, played_v, samples, steps), rng, codes=rng.uniform(0.5, 3))
    if samples > 1:
        drive_v = convert(np.repeat(played_v, samples), rng)
    return identify(drive_v, node_v, plant.slot_s / samples, slots=samples == 1)


def errors_of(fit: LoopFit, plant: Plant) -> tuple[float, float, float]:
    """The curve's RMS and largest error over its standard deviation, and gamma's relative one."""
    true_v = plant.settled_v(fit.curve_input_v)
    error = np.abs(fit.curve_v - true_v) / true_v.std()
    gamma = fit.parameters["gamma"].value or np.nan
    return float(np.sqrt(np.mean(error**2))), float(error.max()), abs(gamma / plant.gamma - 1)


def curves(plants: int = 20, seed: int = 2026) -> None:
    print(f"{'':15}{'curve, RMS':>20}{'worst point':>20}{'gamma':>20}  (median, worst)")
    for row, (name, shape) in enumerate(SHAPES.items()):
        errors, kinds = [], Counter[str]()
        for number, rng in enumerate(np.random.default_rng([seed, row]).spawn(plants)):
            plant = replace(random_plant(rng), shape=shape(rng))
            fit = fitted(plant, rng, 4 if number % 2 else 1)
            errors.append(errors_of(fit, plant))
            kinds[fit.node.kind] += 1
        cells = (f"{np.median(each):11.3%}{each.max():9.3%}" for each in np.array(errors).T)
        print(f"{name:15}{''.join(cells)}  {dict(kinds)}", flush=True)


def formula(plants: int = 100, seed: int = 2026) -> None:
    errors, covered, seconds, kinds = [], [], [], 0
    for number, rng in enumerate(np.random.default_rng(seed).spawn(plants)):
        plant, began = random_plant(rng), time.process_time()
        fit = fitted(plant, rng, 4 if number % 2 else 1)
        seconds.append(time.process_time() - began)
        truth = np.array([getattr(plant, name) for name in NAMES])
        values, stderrs = np.array(
            [(estimate.value, estimate.stderr) for estimate in fit.parameters.values()], float
        ).T
        sizes = [*truth[:6], plant.slot_s, plant.scale_v, plant.scale_v]
        errors.append(np.abs(values - truth) / sizes)
        covered.append(np.abs(values - truth) <= 1.96 * stderrs)
        kinds += fit.held == plant.held and fit.node.kind == "mackey-glass"
    print(f"{'':16}{'median error':>14}{'worst error':>14}{'95% covers':>12}")
    for name, error, hits in zip(NAMES, np.array(errors).T, np.sum(covered, axis=0), strict=True):
        print(f"{name:16}{np.median(error):14.4%}{error.max():14.4%}{hits:8}/{plants}")
    print("Latency is relative to a slot, and offset and zero to the scale.")
    print(f"The family, and held or continuous, were told right {kinds} times in {plants}.")
    print(
        f"A plant and its fit took {np.median(seconds):.2f} s (median) and {max(seconds):.2f} s at "
        "most."
    )


if __name__ == "__main__":
    parts = {"formula": formula, "curves": curves}
    for part in sys.argv[1:2] or parts:
        parts[one_of("part", part, parts)](*map(int, sys.argv[2:]))
