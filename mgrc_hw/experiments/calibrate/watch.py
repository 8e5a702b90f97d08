"""`mgrc calibrate --watch`: measure again and again while someone turns the potentiometers."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mgrc_hw.analysis.identification.estimate import Estimate
from mgrc_hw.device import Device, Floats
from mgrc_hw.drivers.calibrated import CalibratedDevice
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.calibrate.probe import (
    Probe,
    UnfitResponse,
    probe,
    require_loop,
    set_knobs,
)
from mgrc_hw.experiments.calibrate.record import Calibrated, keep
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.progress import listening

WATCHED = ("eta", "gamma")
TOLERANCE = 0.005
SETTLED = 3
"""Readings in a row that must be on target."""


@dataclass(frozen=True)
class Dial:
    target: float
    measured: Estimate
    tolerance: float

    @property
    def error(self) -> float | None:
        """Relative to the target."""
        return None if self.measured.value is None else self.measured.value / self.target - 1

    @property
    def on_target(self) -> bool:
        return self.error is not None and abs(self.error) <= self.tolerance


@dataclass(frozen=True, eq=False)
class Reading:
    number: int
    dials: dict[str, Dial]
    states: Floats
    problem: str | None
    """Why the dials show nothing."""

    @property
    def on_target(self) -> bool:
        return all(dial.on_target for dial in self.dials.values())


@dataclass(frozen=True)
class Watched:
    last: Reading
    calibrated: Calibrated | None
    """Where the potentiometers were left."""


def watch(
    device: Device,
    changes: Overrides,
    show: Callable[[Reading], object],
    *,
    tolerance: float | None = None,
    readings: int | None = None,
    seed: int = 0,
) -> Watched:
    """Go on until eta and gamma stay on target, or for at most `readings`.

    A change of a manual knob is its target. However the watch ends, its last reading becomes the
    calibration of a rig with potentiometers, because the old one no longer holds.
    """
    loop = require_loop(device)
    by_hand = loop.info.knobs_by("manual")
    set_knobs(loop, {name: value for name, value in changes.items() if name not in by_hand})
    targets = {name: _target(name, changes.get(name, loop.configure()[name])) for name in WATCHED}
    if readings is None and not by_hand:
        readings = SETTLED
    rng, streak = np.random.default_rng(seed), 0
    found: Probe | None = None
    try:
        for number in itertools.count(1):
            reading, found = _read(loop, number, targets, tolerance or TOLERANCE, rng)
            if by_hand:
                loop.retire()
            show(reading)
            streak = streak + 1 if reading.on_target else 0
            if streak == SETTLED or number == readings:
                break
    except KeyboardInterrupt as interrupt:
        if found and by_hand:
            interrupt.add_note(f"The last reading is stored as {keep(loop, found).path}.")
        raise
    return Watched(reading, keep(loop, found) if found and by_hand else None)


def _target(name: str, value: float | str) -> float:
    if isinstance(value, str) or not 0 < value < math.inf:
        raise BadInput(f"The target for {name} must be a number above 0, not {value!r}.")
    return value


def _read(
    device: CalibratedDevice,
    number: int,
    targets: dict[str, float],
    tolerance: float,
    rng: np.random.Generator,
) -> tuple[Reading, Probe | None]:
    with device.uncorrected():
        commanded = device.configure()
    try:
        with listening(None):
            found = probe(device, rng, quick=True)
    except UnfitResponse as error:
        blank = {name: Dial(target, Estimate(), tolerance) for name, target in targets.items()}
        return Reading(number, blank, error.states, str(error)), None
    dials, by_hand = {}, device.info.knobs_by("manual")
    for name, target in targets.items():
        # The probe may have moved a software knob to where it can be measured.
        moved = 1 if name in by_hand else commanded[name] / found.settings[name]
        dials[name] = Dial(target, found.parameters[name].times(moved), tolerance)
    open_ = found.fit.undetermined
    problem = f"The record does not determine {', '.join(open_)}." if open_ else None
    return Reading(number, dials, found.states, problem), found
