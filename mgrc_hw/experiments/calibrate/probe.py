"""One short record of a bench under a drive that bends its curve, and the fit to it."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from mgrc_hw.acquisition import record
from mgrc_hw.analysis.identification.curve import CONTINUED
from mgrc_hw.analysis.identification.estimate import Estimate
from mgrc_hw.analysis.identification.fit import LoopFit, Stated, UnusableRecord, identify
from mgrc_hw.device import Device, Drive, Floats, Limits, Settings
from mgrc_hw.drivers.calibrated import CalibratedDevice
from mgrc_hw.drivers.drive_check import feedback_step_v, headroom
from mgrc_hw.errors import BadInput, InstrumentFault, UnsafeDrive
from mgrc_hw.experiments.overrides import Overrides

DELAYS, LEAST_LEVELS = 20, 400
REACHES = (1.5, 5.0)
"""The peak of gamma * J. The second is for a plant whose curve the first does not bend."""
WEAKER, WEAKER_TRIES = 0.75, 6
"""A node that can pass the end of the ADC's range is driven less and less, until it does not."""
WIDEST_REACH, WIDE_LEVELS = 8.0, 1600
"""Of the record that visits the whole curve."""
WIDE_FEEDBACK, LEAST_WIDE_ETA = 0.06, 0.12
"""The share of the limit that its feedback takes from the drive, unless eta would get too small."""
MARGIN = 0.98
"""The share of each limit that the drive may use."""
INPUT_SHARE, LOOP_SHARE = 0.45, 0.3
"""Of a slew limit, on a host-closed loop. Its feedback steps at most eta times f's steepest slope
times as far as its output did, so these leave room for a node 1.8 times as strong as stated."""
BENDING_STEP, LONGEST_THETA = 0.01, 2.0
"""To reach the bend of f, ramps need about this much of x in a slot, so slots are lengthened."""
SUITABLE = {
    "eta": (0.3, 3.0, 0.9),
    "gamma": (0.05, 10.0, 0.8),
    "bias": (-0.5, 0.5, 0.0),
    "theta": (0.05, 0.5, 0.2),
    "delay": (20.0, 1000.0, 100.0),
}
"""A software knob is left alone between the first two values, and else set to the third."""


class UnfitResponse(InstrumentFault):
    """The instruments worked, but what the plant answered cannot be fitted."""

    def __init__(self, message: str, states: Floats) -> None:
        super().__init__(message)
        self.states = states


@dataclass(frozen=True, eq=False)
class Probe:
    settings: Settings
    """The bench's own, uncorrected."""
    scale_v: float
    """The volts that the bench takes for x = 1."""
    drive: Floats
    """J, for each slot."""
    states: Floats
    fit: LoopFit

    @property
    def covered(self) -> tuple[float, float]:
        """Where the curve is known, in units of x."""
        low, high = self.fit.covered
        return low - CONTINUED * (high - low), high + CONTINUED * (high - low)

    @property
    def parameters(self) -> dict[str, Estimate]:
        """As fitted, but with the dimensionless gamma that `configure` means."""
        return self.fit.parameters | {"gamma": self.fit.gamma_per_v.times(self.scale_v)}


def require_loop(device: Device) -> CalibratedDevice:
    if not isinstance(device, CalibratedDevice):
        raise BadInput("A session cannot answer a new drive. Calibrate the bench that recorded it.")
    if device.info.electrodes:
        raise BadInput(
            f"{device.bench} is a black box. Calibration fits a delay loop's equation, and a black "
            "box has none: its drive and its states are plain volts. Use mgrc check for the "
            "wiring, and mgrc characterize for what it can compute."
        )
    if device.info.plant != "mackey-glass":
        raise BadInput(
            f"{device.bench} is a {device.info.plant}, and only a delay loop has eta and "
            "gamma. Choose another bench."
        )
    return device


def set_knobs(device: CalibratedDevice, changes: Overrides) -> None:
    """Apply `--set` options. The guard refuses those that are not numbers."""
    values = dict(cast(Mapping[str, float], changes))
    if "nodes" in values:  # No mask is played, so all that they can mean is the default delay.
        values.setdefault("delay", values.pop("nodes"))
    device.configure(**values)


def probe(device: CalibratedDevice, rng: np.random.Generator, quick: bool = False) -> Probe:
    """Record and fit 20 delays. The device's settings are as before afterwards.

    If `quick`, a family that fits is trusted beyond the record, as it always is on a simulator.
    """
    with device.uncorrected():
        settings = _prepare(device)
        found = None
        for reach in REACHES:
            inputs, mask = excitation(device.info.limits, settings, reach, rng)
            if found and np.abs(inputs).max() < 1.1 * np.abs(found.drive).max():
                break
            overreaches = device.node().peak > (device.info.reading.full_scale or math.inf)
            found = _measure(device, settings, inputs, mask, WEAKER_TRIES * overreaches)
            if not found.fit.undetermined:
                break
        assert found
        trusted = not found.fit.measured and (quick or device.info.simulated)
        return found if trusted or found.fit.undetermined else _widened(device, found, rng)


def _widened(device: CalibratedDevice, first: Probe, rng: np.random.Generator) -> Probe:
    """Now that the node's strength is known, drive it as far as the limits let any task."""
    fit, found = first.fit, first.parameters
    limits, own = device.info.limits, first.settings
    # For eta = 1, where the output carries the feedback.
    peak_v = max(own.drive.feedback_v, 1.05 * np.abs(fit.curve_v).max()) / own["eta"]
    eta = min(own["eta"], max(WIDE_FEEDBACK * limits.max_drive_v / peak_v, LEAST_WIDE_ETA))
    settings = device.configure(**device.info.settable({"eta": eta, "bias": 0.0}))
    if settings.drive.feedback_v:
        feedback_v = max(settings.drive.feedback_v, peak_v * settings["eta"])
        settings = Settings(settings.details, replace(settings.drive, feedback_v=feedback_v))
    reach = WIDEST_REACH * settings["gamma"] / abs(found["gamma"].value or 1)
    inputs, mask = excitation(limits, settings, reach, rng, wide=True)
    if not fit.measured and np.abs(inputs).max() < 1.1 * np.abs(first.drive).max():
        return first
    try:
        wide = _measure(device, settings, inputs, mask)
    except (UnfitResponse, UnsafeDrive) as refusal:
        logging.getLogger(__name__).warning("The ends of the curve were not measured. %s", refusal)
        return first
    if wide.fit.undetermined:
        return first
    if not wide.fit.measured and wide.fit.node.kind == fit.node.kind and not fit.measured:
        return replace(first, fit=replace(fit, covered=wide.fit.covered))
    return wide


def excitation(
    limits: Limits, settings: Settings, reach: float, rng: np.random.Generator, wide: bool = False
) -> tuple[Floats, Floats]:
    """Inputs and mask for random levels of about a time constant each, inside every limit."""
    drive, length = settings.drive, max(2, round(1 / settings["theta"]))
    slots = max(DELAYS * settings["delay"], (WIDE_LEVELS if wide else LEAST_LEVELS) * length)
    if limits.max_duration_s:
        slots = min(slots, MARGIN * limits.max_duration_s / drive.slot_s)
    levels = rng.uniform(-1, 1, max(1, int(slots / length)))
    if wide:
        # An end is reached only by the highest level, a delay after the node has settled on a peak.
        holds = rng.choice([1, 1, 1, 4], len(levels))
        levels = np.repeat(np.clip(1.25 * levels, -1, 1), holds)[: len(levels)]
    height = min(reach / settings["gamma"], MARGIN * headroom(limits, drive, -1, 1))
    if limits.max_rms_v:
        room_v = MARGIN * limits.max_rms_v - drive.feedback_v - abs(drive.offset_v)
        # Where the guard's window is shorter than the record, its RMS may come near the peak.
        rms = math.sqrt(np.mean(levels**2)) if slots * drive.slot_s <= 1 else 1.0
        height = min(height, room_v / drive.gain_v / rms)
    if height <= 0:
        raise UnsafeDrive(
            "The feedback and the bias leave no room for a drive inside the bench's limits. "
            "Nothing was sent. Lower eta or bias."
        )
    if not limits.max_slew_v_per_s:
        return height * levels, np.ones(length)
    step_v = limits.max_slew_v_per_s * drive.slot_s
    step_v *= INPUT_SHARE if _checks_as_it_plays(drive) else 1
    most = MARGIN * max(step_v - feedback_step_v(drive), 0.01 * step_v) / drive.gain_v
    # Each level lasts long enough to be reached. The output starts parked, at 0 V.
    length = max(length, min(math.ceil(height / most), 10 * length))
    ramps = np.repeat(height * levels, length)[: int(slots)]
    last = -drive.offset_v / drive.gain_v
    if drive.feedback and drive.feedback.parks_at_once:
        ramps[-math.ceil((height + abs(last)) / most) :] = last
    for slot, target in enumerate(ramps):
        ramps[slot] = last = min(max(target, last - most), last + most)
    return ramps, np.ones(1)


def _prepare(device: CalibratedDevice) -> Settings:
    """Move the software knobs that stand where a fit would be poor."""
    settings, limits = device.configure(), device.info.limits
    software = device.info.knobs_by("software")
    wanted = {
        name: settings[name] if low <= settings[name] <= high else usual
        for name, (low, high, usual) in SUITABLE.items()
    }
    if "theta" in software:
        # At its very fastest, a bench has no time left to take new inputs.
        wanted["theta"] = max(wanted["theta"], 2 * software["theta"].low)
    else:
        wanted["delay"] = settings["delay"] * settings["theta"] / wanted["theta"]
    changes = {name: v for name, v in wanted.items() if name == "delay" or v != settings[name]}
    settings = device.configure(**device.info.settable(changes))
    allowed_v = min(limits.max_drive_v, limits.max_rms_v or math.inf) / 2
    if "eta" in software and settings.drive.feedback_v > allowed_v:
        settings = device.configure(eta=settings["eta"] * allowed_v / settings.drive.feedback_v)
    allowed_v = (limits.max_slew_v_per_s or math.inf) * settings.drive.slot_s / 2
    if "eta" in software and (step_v := feedback_step_v(settings.drive)) > allowed_v:
        settings = device.configure(eta=settings["eta"] * allowed_v / step_v)
    if limits.max_slew_v_per_s and _checks_as_it_plays(settings.drive):
        needed_v = BENDING_STEP * settings.drive.gain_v / settings["gamma"]
        theta = settings["theta"] * needed_v / allowed_v
        slower = {"theta": max(settings["theta"], min(theta, LONGEST_THETA))}
        eta = min(settings["eta"], LOOP_SHARE / device.node().steepest)
        settings = device.configure(eta=eta, **device.info.settable(slower))
    return settings


def _checks_as_it_plays(drive: Drive) -> bool:
    """A host-closed loop: the guard does not count its feedback's steps beforehand."""
    return drive.feedback_v > 0 and drive.feedback is None


def _measure(
    device: CalibratedDevice, settings: Settings, inputs: Floats, mask: Floats, retries: int = 0
) -> Probe:
    recording = record(device, inputs, mask)
    if recording.clipped and retries:
        return _measure(device, settings, WEAKER * inputs, mask, retries - 1)
    drive, states = np.outer(inputs, mask).ravel(), recording.states.ravel()
    if recording.clipped:
        raise UnfitResponse(
            f"{recording.clipped:,} of {len(states):,} readings were clipped, so they cannot be "
            "fitted. Widen the input range, or lower eta.",
            states,
        )
    in_software = "gamma" in device.info.knobs_by("software")
    scale_v = settings.drive.gain_v / (settings["gamma"] if in_software else 1)
    stated = Stated(device.node(), scale_v, scale_v * settings["bias"])
    try:
        fit = identify(
            scale_v * drive, scale_v * states, settings.drive.slot_s, slots=True, stated=stated
        )
    except UnusableRecord as error:
        raise UnfitResponse(f"{device.bench} cannot be calibrated. {error}", states) from error
    return Probe(settings, scale_v, drive, states, fit)
