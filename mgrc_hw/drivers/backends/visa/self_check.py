"""The steps of `mgrc check` that try out what the manuals leave open."""

import math

import numpy as np

from mgrc_hw.device import Finding, Floats
from mgrc_hw.drivers.backends.visa.shots import Shot, Shots
from mgrc_hw.drivers.player import probe_level_v
from mgrc_hw.errors import InstrumentFault

PATTERN_S = 1.0
GAIN_TOLERANCE = 0.05
"""A scope's own gain may be 4% off."""
ZERO_CODES = 6
"""A scope's own offset may be a quarter of a division."""


def first_contact(shots: Shots) -> list[Finding]:
    generator, scope = shots.generator, shots.scope
    memory = Finding(
        "instrument memory",
        True,
        f"The generator holds {generator.points:,} points and the scope {scope.points:,}: "
        f"{shots.capacity:,} slots of {shots.slot_s:.3g} s in a shot.",
    )
    try:
        shot = shots.take(faint_pattern(shots))
        return [memory, *_played(shot), *_at_rest(shots)]
    except InstrumentFault as fault:
        return [memory, Finding.failed("test shot", fault)]


def faint_pattern(shots: Shots) -> Floats:
    """Small random levels, lopsided so that a wrong mapping of the levels would show."""
    limits = shots.limits
    peak_v = probe_level_v(limits, shots.slot_s)
    seconds = min(PATTERN_S, limits.max_duration_s or math.inf)
    slots = max(1, min(shots.capacity, int(seconds / shots.slot_s)))
    return np.random.default_rng(0).uniform(-peak_v / 2, peak_v, slots)


def _played(shot: Shot) -> list[Finding]:
    loopback, drive, timing = shot.loopback, shot.drive, shot.loopback.timing
    faithful = abs(loopback.gain - 1) <= GAIN_TOLERANCE
    before_trigger = drive.volts[: int(-drive.start_s / drive.interval_s) - 1]
    idle_v = float(before_trigger.mean())
    return [
        Finding.judged(
            "drive loopback",
            faithful and abs(loopback.offset_v) <= ZERO_CODES * drive.step_v,
            f"The scope saw {loopback.gain:.3f} times the drive, {1e3 * loopback.offset_v:+.1f} mV "
            f"off and within {1e3 * loopback.residual_v:.1f} mV RMS.",
            "Check generator.load_ohms and scope.drive_probe, and run the scope's "
            "self-calibration.",
        ),
        Finding(
            "trigger and clocks",
            True,
            f"The drive starts {1e6 * timing.latency_s:.2f} us after the trigger, and the scope's "
            f"clock is {1e6 * timing.drift:+.1f} ppm off the generator's. Each shot measures and "
            "removes both.",
        ),
        Finding.judged(
            "idle level",
            abs(idle_v) <= ZERO_CODES * drive.step_v,
            f"Waiting for its trigger, the generator puts out {1e3 * idle_v:+.1f} mV.",
            "It should rest on the waveform's first point, 0 V. Update its firmware.",
        ),
        Finding.judged(
            "reading range",
            not shot.clipped.any(),
            f"The readings ran from {shot.volts.min():.3g} to {shot.volts.max():.3g} V in steps "
            f"of {1e3 * shot.step_v:.3g} mV, and {shot.clipped.sum():,} were clipped.",
            "Raise scope.range_v, or move scope.centre_v.",
        ),
    ]


def _at_rest(shots: Shots) -> list[Finding]:
    drive = shots.resting_drive()
    parked_v = float(drive.volts.mean())
    return [
        Finding.judged(
            "parking",
            abs(parked_v) <= max(ZERO_CODES * drive.step_v, 0.01 * shots.limits.max_drive_v),
            f"With the generator's output off, the drive rests at {1e3 * parked_v:+.1f} mV.",
            "An output that is off is an open circuit. Put 10 kohm from the rig's input to ground.",
        )
    ]
