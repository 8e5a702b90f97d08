"""Short drives that ask a rig whether it answers, not too early, and as it was calibrated."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mgrc_hw.analysis.response import DELAY_DOUBT, MOST_EARLY, echo
from mgrc_hw.device import Chunk, Device, Floats, Settings
from mgrc_hw.drivers.calibrated import CalibratedDevice
from mgrc_hw.drivers.drive_check import headroom
from mgrc_hw.errors import BadInput, InstrumentFault, UnsafeDrive
from mgrc_hw.physics.nonlinearity import mackey_glass
from mgrc_hw.storage.calibrations import Calibration

if TYPE_CHECKING:
    from mgrc_hw.analysis.identification.model import Parameters, Shape

GENTLE = {"eta": 0.3, "gamma": 1.0, "bias": 0.0, "raw": 0.0}
"""The loop stays stable even if the node has three times its stated gain."""
GENTLE_REACH, AUDIBLE_REACH, BENDING_REACH = 0.5, 0.1, 1.5
"""Peaks of gamma J: one that hardly bends f, the least that must be heard, and one that bends f."""
LEVELS, SHORTEST_LEVEL, DIGITAL_DELAY = 400, 0.1, 128
"""A level's length is in time constants, and the delay in slots."""
HALVINGS, LONGEST_HOLD = 10, 64
SLOW_HOLD = 8
"""Slots a level, for a black box that is too slow to be heard at one."""
STUCK_SHARE = 0.9
"""Of an electrode's readings. If more are clipped, it shows nothing, and is not just overdriven."""
MAX_LEAK = 0.01
"""The share of a reading's response that may be to a later input, as crosstalk is."""
MAX_DRIFT = 0.02
"""How far a rig's answer may have moved since its calibration, over the answer's spread."""
EARLY_REMEDY = (
    "The readings are taken too late for their slots. On a DAQ card, lower card.lag_samples or "
    "leave it out; elsewhere, look at the trigger and the clocks."
)


class Played(NamedTuple):
    """Both arrays have a value a slot; a black box has a state for each electrode in turn."""

    masked_input: Floats
    states: Floats
    clipped: int
    nodes: int
    clipped_each: Floats


class Hearing(NamedTuple):
    dead: bool
    """A drive that any working rig would answer was not answered."""
    leak: float
    played: Played


def play_gently(device: Device, inputs: Floats, mask: Floats) -> Played:
    """Halve the drive until it is inside every limit."""
    for tries_left in range(HALVINGS, -1, -1):
        try:
            with device.stream([inputs[:, None]], mask[None]) as stream:
                chunks = list(stream)
            break
        except UnsafeDrive:
            if not tries_left:
                raise
            inputs = inputs / 2
    states = np.concatenate([chunk.states for chunk in chunks]).ravel()
    clipped = sum(chunk.clipped for chunk in chunks)
    each = np.sum([clipped_each(chunk, device.info.states_a_node) for chunk in chunks], axis=0)
    return Played(np.outer(inputs, mask).ravel(), states, clipped, len(mask), each)


def clipped_each(chunk: Chunk, electrodes: int) -> Floats:
    """A count that the instrument does not tell apart is shared out evenly."""
    return np.array(chunk.clipped_each or [chunk.clipped / electrodes] * electrodes, np.float64)


def listen(device: CalibratedDevice, usual_v: float = 0.0) -> Hearing:
    """Play random levels in the slots that the rig is set to. It needs no model of the plant.

    They lie round 0 V or, if the input range does not hold the answer to that, round `usual_v`.
    """
    hearing = _listen(device, 0.0)
    return _listen(device, usual_v) if hearing.dead and hearing.played.clipped else hearing


def _listen(device: CalibratedDevice, centre_v: float) -> Hearing:
    with device.uncorrected():
        now, wanted = device.configure(), dict(GENTLE)
        wanted["delay"] = now.get("delay", 0.0)
        if theta := device.info.knobs_by("software").get("theta"):
            # At its very fastest, a bench has no time left to take new inputs.
            wanted |= {"delay": DIGITAL_DELAY, "theta": max(now["theta"], 1.2 * theta.low)}
        wanted["eta"] = min(now.get("eta") or math.inf, wanted["eta"])
        if device.info.limits.band_hz:  # Only faint noise may leave it; long slots show that best.
            wanted["slot_s"] = math.inf
        settings = device.configure(**device.info.settable(wanted))
        delay, hold = settings.get("delay", 0.0), SHORTEST_LEVEL / settings.get("theta", 1)
        count = LEVELS + math.ceil((1 + DELAY_DOUBT) * delay / math.ceil(hold))
        levels = np.random.default_rng(0).choice([-1.0, 1.0], count)
        played = _play_levels(device, settings, levels, math.ceil(hold), GENTLE_REACH, centre_v)
    if now.get("eta"):  # The states grow with eta, and so does their noise.
        played = played._replace(states=played.states * now["eta"] / settings["eta"])
    levels = levels[: len(played.states) // played.nodes]
    if len(levels) < count - LEVELS + 8 * MOST_EARLY:  # max_duration_s left too few to tell
        return Hearing(False, 0.0, played)
    answer = echo(levels, played.states, delay)
    loud = settings.get("gamma", 1) * np.ptp(played.masked_input) / 2 >= AUDIBLE_REACH
    dead = not answer.heard and loud and not device.info.limits.band_hz
    return Hearing(bool(dead), answer.leak if answer.leak > MAX_LEAK else 0.0, played)


class Electrode(NamedTuple):
    """What a test drive showed of one of a black box's reading channels."""

    heard: bool
    leak: float
    repeats: str
    """The channel before it, if it shows nothing else, as an open input of a multiplexer does."""
    clipped_share: float

    @property
    def useful(self) -> bool:
        return self.heard and not self.repeats and self.clipped_share < STUCK_SHARE


def listen_to_each(
    device: Device, low_v: float, mean_v: float, high_v: float
) -> dict[str, Electrode]:
    """Switch a black box at random between two voltages, or nearer to their mean if need be.

    Nothing is known of what is gentle to it, so the caller takes them from the user's own drive.
    The result is empty if the limits leave too short or too faint a drive to tell.
    """
    info, before = device.info, device.configure().details
    most = 0.98 * (info.limits.max_duration_s or math.inf) / before["slot_s"].achieved
    levels = np.random.default_rng(0).choice([-1.0, 1.0], LEVELS)
    found: dict[str, Electrode] = {}
    device.configure(gamma=1.0, bias=mean_v)
    try:
        for hold in (1, SLOW_HOLD):
            if hold * LEVELS > min(most, info.longest_stream or math.inf):
                break
            volts = np.where(levels > 0, high_v, low_v)
            played = play_gently(device, volts - mean_v, np.ones(hold))
            columns = played.states.reshape(-1, len(info.electrodes)).T
            for k, (name, own) in enumerate(zip(info.electrodes, columns, strict=True)):
                answer = echo(levels, own)
                copy = (
                    k
                    and answer.heard
                    and not echo(levels, without_ghost(own, columns[k - 1])).heard
                )
                found[name] = Electrode(
                    answer.heard,
                    answer.leak if answer.leak > MAX_LEAK else 0.0,
                    info.electrodes[k - 1] if copy else "",
                    played.clipped_each[k] / len(own),
                )
            if any(electrode.heard for electrode in found.values()):
                break
            if np.ptp(played.masked_input) < AUDIBLE_REACH * (high_v - low_v):
                return {}
    finally:
        device.configure(gamma=before["gamma"].requested, bias=before["bias"].requested)
    return found


def without_ghost(own: Floats, before: Floats) -> Floats:
    """Less its share of the channel before. Changes are compared, since an open input wanders."""
    changes = np.diff(before)
    return np.asarray(own - (np.diff(own) @ changes) / (changes @ changes or 1) * before)


def early_fault(leak: float, whose: str = "a reading") -> InstrumentFault:
    return InstrumentFault(
        f"{leak:.0%} of {whose}'s response is to a later input, so a readout would see the "
        f"future. {EARLY_REMEDY}"
    )


def verify_once(device: CalibratedDevice) -> None:
    """Refuse a real rig whose calibration is stale, unless it has passed since it was opened."""
    record = device.calibration
    proven = record and {record.id, (record.id, device.allowed_drift)} & device.proven
    due = record and not device.info.simulated and not proven
    if due and (fault := stale_fault(device)):
        raise fault


def as_fitted(record: Calibration) -> "tuple[Parameters, Shape]":
    """The record's loop as the fit takes it, in units of x and in slots."""
    from mgrc_hw.analysis.identification.curve import only
    from mgrc_hw.analysis.identification.fit import NAMES
    from mgrc_hw.analysis.identification.model import Parameters

    scale_v, node = record.value("scale_v"), record.curve()
    units = (1, 1, 1, scale_v, *[record.slot_s] * 3, scale_v, scale_v)
    values = ((node.p or 8) if name == "p" else record.value(name) for name in NAMES)
    known = Parameters(*(value / unit for value, unit in zip(values, units, strict=True)))
    return known, mackey_glass if node.p else only(node)


def stale_fault(device: CalibratedDevice) -> InstrumentFault | None:
    """Repeat a little of the calibration, at its own settings, and compare the answers."""
    # These take longer to import than most commands take to run.
    from mgrc_hw.analysis.identification.fit import MAX_MISFIT
    from mgrc_hw.analysis.identification.refine import refit

    record, now = device.calibration, device.configure()
    assert record
    scale_v = record.value("scale_v")
    turned = {name: now[name] for name in record.manual if now.details[name].source == "operator"}
    known, shape = as_fitted(record)
    known, reach = known._replace(**turned), BENDING_REACH
    if record.node and record.node.inputs:  # A table says nothing of what lies beyond it.
        room = min(-record.node.covered[0], record.node.covered[1]) - abs(known.offset)
        room -= known.eta * record.curve().peak
        reach = min(reach, max(room * record.commanded["gamma"] / known.gamma, AUDIBLE_REACH))
    hold = max(2, round(known.time_constant))
    count = LEVELS // 3 + math.ceil((known.delay + 10 * abs(known.latency)) / hold)
    with device.uncorrected():
        settings = device.configure(**device.info.settable(record.commanded))
        levels = np.random.default_rng(0).uniform(-1, 1, count)
        try:
            played = _play_levels(device, settings, levels, hold, reach)
        except UnsafeDrive:
            return InstrumentFault(
                f"The calibration of {device.bench} cannot be verified, since its settings no "
                "longer fit the limits. Run mgrc calibrate."
            )
    if turned and played.clipped:  # A potentiometer that was turned up may clip what once fitted.
        return None
    own_scale_v = settings.drive.gain_v / (1 if "gamma" in record.manual else settings["gamma"])
    states = played.states * own_scale_v / scale_v
    fit = refit(played.masked_input, states, known, record.held, shape)
    known = known._replace(**{name: getattr(fit.parameters, name) for name in turned})
    moved = math.sqrt(np.mean((fit.model.residual(known) - fit.residual) ** 2))
    # Noise alone moves a fit by its share of the readings' freedom.
    chance = 3 * fit.rms * math.sqrt(len(known) / len(fit.residual))
    spread = float(states.std())
    fits = fit.slow < 2 * MAX_MISFIT * spread and fit.rms < 0.8 * spread
    if fits and moved < (MAX_DRIFT + record.misfit_share) * spread + chance:
        device.proven.add(record.id)
        return None
    if fits and moved < (MAX_DRIFT + record.misfit_share + 3 * device.allowed_drift) * spread:
        device.proven.add((record.id, device.allowed_drift))
        return None
    device.proven.discard(record.id)
    found = fit.parameters._replace(gamma=fit.parameters.gamma / fit.parameters.scale)
    changes = _changes(known._asdict(), found._asdict()) if fits else ""
    return InstrumentFault(
        f"{device.bench} no longer answers as its calibration of {record.created:%Y-%m-%d} "
        f"says{changes}. A potentiometer was moved, or a part was changed. Run mgrc calibrate."
    )


def _changes(known: Mapping[str, float], found: Mapping[str, float]) -> str:
    changes = [
        f"{name} is {found[name]:.3g}, not {known[name]:.3g}"
        if name in ("eta", "gamma", "p")
        else f"the {name.replace('_', ' ')} has moved by {found[name] / known[name] - 1:+.1%}"
        for name in ("eta", "gamma", "p", "scale", "time_constant", "delay")
        if not math.isclose(
            found[name], known[name], rel_tol=MAX_DRIFT * (2 if name == "p" else 0.5)
        )
    ]
    return f": {'; '.join(changes)}" if changes else ""


def _play_levels(
    device: Device,
    settings: Settings,
    levels: Floats,
    hold: int,
    reach: float,
    centre_v: float = 0.0,
) -> Played:
    """Hold each level for `hold` slots, or for more if the instrument cannot take them so fast."""
    while hold < LONGEST_HOLD:
        try:
            with device.stream([np.zeros((1, 1))], np.ones((1, hold))):
                break
        except UnsafeDrive:
            break
        except (BadInput, InstrumentFault):  # If no hold mends it, playing raises it again.
            hold *= 2
    limits, drive = (
        device.info.limits,
        replace(settings.drive, offset_v=settings.drive.offset_v + centre_v),
    )
    height = min(reach / settings.get("gamma", 1), 0.98 * headroom(limits, drive, -1, 1))
    # An analog loop above eta = 1 has two wells and no reset, so leave it in the upper one.
    bistable = "eta" in device.info.knobs_by("manual") and settings["eta"] > 1
    tail = np.ones(math.ceil(4 * settings["delay"] / hold) if bistable else 0)
    most = 0.98 * (limits.max_duration_s or math.inf) / drive.slot_s / hold
    inputs = np.r_[levels, tail * min(1, GENTLE_REACH / reach)][: int(min(most, 1e9))]
    played = play_gently(device, height * inputs + centre_v / drive.gain_v, np.ones(hold))
    slots = len(levels) * hold
    return played._replace(masked_input=played.masked_input[:slots], states=played.states[:slots])
