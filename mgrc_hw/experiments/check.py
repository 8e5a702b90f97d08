"""First contact with a bench: is it there, wired as its file says, quiet, and safe to leave?"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing

import numpy as np

from mgrc_hw.analysis.response import MAX_LAG_SLOTS, Response, fit_response
from mgrc_hw.device import DeviceInfo, Finding, Floats, MissingKnob, Settings
from mgrc_hw.drivers.calibrated import CalibratedDevice
from mgrc_hw.drivers.drive_check import headroom
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.drivers.probes import (
    GENTLE,
    GENTLE_REACH,
    LEVELS,
    early_fault,
    listen,
    listen_to_each,
    play_gently,
    stale_fault,
)
from mgrc_hw.errors import InstrumentFault
from mgrc_hw.masks import make_mask
from mgrc_hw.physics.nonlinearity import Nonlinearity
from mgrc_hw.storage.recording import Recording
from mgrc_hw.storage.session import open_session

LOOPBACK, LATENCY, NOISE, PARKING = "plant loopback", "latency", "noise floor", "parking"
WIRING = "Check the plant's supply, and follow the signal from the output through it to the input."
HUM = "Shorten and shield the leads, join the grounds at one point, and narrow the input range."

NODES, STEPS, THETA = 100, 30, 0.3
REPLAYED_SLOTS, LEAST_SLOTS = 50_000, 500
LEAST_GAIN, LEAST_EXPLAINED = 0.1, 0.8
GAIN_FACTOR, TIME_CONSTANT_FACTOR = 1.25, 1.4
"""How far a rig may be from its bench file, either way, and count as merely uncalibrated."""
MAX_LATENCY_SLOTS = 3
MAX_NOISE, MAX_OFFSET = 0.003, 0.05
"""At the node, in units of its scale."""

TONE_SHARE, TONE_CYCLES, DEFAULT_TONE_HZ = 0.05, 30, 10.0
HEARD_RATIO, QUIET_RATIO = 10.0, 10.0


def check_bench(connect: Callable[[], AbstractContextManager[GuardedDevice]]) -> list[Finding]:
    """Open a bench and try it. The plant is not driven if a step of the instruments has failed."""
    findings: list[Finding] = []
    try:
        with connect() as device:
            findings.append(_identity(device.info))
            findings += device.self_check()
            if passed(findings):
                findings += _plant_steps(device)
            if device.info.simulated:
                findings.append(Finding(PARKING, True, "A simulated bench has no output to park."))
    except InstrumentFault as fault:
        findings.append(Finding.failed("test run" if findings else "identity", fault))
    except MissingKnob as lack:
        findings.append(Finding("test run", None, str(lack)))
    reason = "This bench cannot tell." if passed(findings) else "Not tried."
    done = {finding.step for finding in findings}
    rest = [step for step in (LOOPBACK, LATENCY, NOISE, PARKING) if step not in done]
    return findings + [Finding(step, None, reason) for step in rest]


def passed(findings: Sequence[Finding]) -> bool:
    """A step that cannot tell is no failure."""
    return all(finding.ok is None or finding.ok for finding in findings)


def require_passed(findings: Sequence[Finding]) -> None:
    for f in findings:
        if f.ok is False:
            raise InstrumentFault(f"The bench failed its check at {f.step}: {f.detail} {f.remedy}")


def _identity(info: DeviceInfo) -> Finding:
    bits = f"{info.reading.bits}-bit" if info.reading.bits else "ideal"
    limit = f"a drive of up to {info.limits.max_drive_v:g} V"
    return Finding("identity", True, f"{info.identity}: {bits} readings, {limit}.")


def _plant_steps(device: GuardedDevice) -> Iterator[Finding]:
    if device.info.backend == "replay":
        yield from _session_steps(open_session(device.bench), device)
        return
    if device.info.electrodes:
        yield from _black_box_steps(device)
        return
    rig = device if isinstance(device, CalibratedDevice) else None
    for found in _shaker_steps(device) if device.info.plant == "shaker" else _loop_steps(device):
        # A reading that is early by part of a slot passes for one that is on time.
        leak = rig and found.step == LATENCY and listen(rig).leak
        yield Finding.failed(LATENCY, early_fault(leak)) if leak else found
    if rig and (record := rig.calibration):
        fault, detail = stale_fault(rig), f"The rig still answers as {record.id} says."
        yield (
            Finding.failed("calibration", fault) if fault else Finding("calibration", True, detail)
        )


def _loop_steps(device: GuardedDevice) -> Iterator[Finding]:
    device.configure(**device.info.settable(GENTLE | {"theta": THETA}))
    settings, mask = device.settings_for(NODES), make_mask(NODES, "uniform")
    at_rest = play_gently(device, np.zeros(STEPS), mask)
    size = min(
        GENTLE_REACH / settings["gamma"], headroom(device.info.limits, settings.drive, -1, 1) / 2
    )
    driven = play_gently(device, size * make_mask(STEPS, seed=1), mask)
    if driven.clipped:
        detail = f"A gentle drive clipped {driven.clipped:,} readings."
        yield Finding(LOOPBACK, False, detail, "Widen the input range, or look for excess gain.")
    else:
        yield from _response(driven.masked_input, driven.states, settings, device.node())
    states = at_rest.states[NODES * STEPS // 2 :]
    yield _noise(states, settings["eta"], device.node(), device.info.reading.bits)


def _response(
    masked_input: Floats, states: Floats, settings: Settings, node: Nonlinearity
) -> Iterator[Finding]:
    fit = fit_response(masked_input, states, settings, node)
    if abs(fit.gain) < LEAST_GAIN or fit.explained < 1 - LEAST_EXPLAINED:
        yield Finding(LOOPBACK, False, "The reading does not follow the drive.", WIRING)
        return
    yield _loopback(fit, settings["theta"])
    yield Finding.judged(
        LATENCY,
        0 <= fit.lag_slots <= MAX_LATENCY_SLOTS,
        f"The reading lags the drive by {fit.lag_slots} slot(s) of "
        f"{settings.drive.slot_s * 1e6:.0f} us.",
        "Look for a filter or a converter's pipeline in the path, or use longer slots.",
    )


def _loopback(fit: Response, theta: float) -> Finding:
    if fit.gain < 0:
        remedy = "Look for an inverting stage, or for swapped leads."
        return Finding(LOOPBACK, False, "The reading is upside down.", remedy)
    detail = (
        f"The loop's equation explains {fit.explained:.1%} of the reading's changes, with "
        f"{fit.gain:.2f} times the stated gain"
    )
    if theta < 1:  # after a longer slot, too little is left to tell
        ratio = theta / -math.log(min(max(fit.decay, 1e-9), 1 - 1e-9))
        detail += f" and {ratio:.2f} times the stated time constant"
        if abs(math.log(ratio)) > math.log(TIME_CONSTANT_FACTOR):
            remedy = (
                "Check that the node is in the path, and its capacitor against time_constant_s."
            )
            return Finding(LOOPBACK, False, f"{detail}.", remedy)
    return Finding.judged(
        LOOPBACK,
        abs(math.log(fit.gain)) <= math.log(GAIN_FACTOR) and fit.explained >= LEAST_EXPLAINED,
        f"{detail}.",
        "Compare the bench file's gains and scale_v with the circuit, or run mgrc calibrate.",
    )


def _noise(states: Floats, eta: float, node: Nonlinearity, bits: int | None) -> Finding:
    allowed = eta * max(MAX_NOISE, 4 / 2**bits if bits else 0)  # a scope has only 8 bits
    gain = eta * abs(float(node.slope(0.0)))
    if gain >= 1:
        # Such a loop moves by itself, but smoothly. 0.6745 makes a median a standard deviation.
        noise = float(np.median(np.abs(np.diff(states, 2)))) / 0.6745 / math.sqrt(6)
        detail = f"With no drive, x has {noise:.5f} rms of noise from slot to slot."
        return Finding.judged(NOISE, noise <= allowed, detail, HUM)
    # The loop amplifies both offset and noise, so each is judged as it enters.
    noise, mean = states.std(), states.mean()
    detail = f"With no drive, x is {mean:.4f} with {noise:.5f} rms of noise, at eta = {eta:.2g}."
    if abs(mean - eta * node(mean)) > MAX_OFFSET * eta:
        remedy = f"Find the offset: at 0 V the node should give {node(0.0):.2g} of its scale."
        return Finding(NOISE, False, detail, remedy)
    return Finding.judged(NOISE, noise * math.sqrt(1 - gain**2) <= allowed, detail, HUM)


def _shaker_steps(device: GuardedDevice) -> Iterator[Finding]:
    """A small tone that swells and fades, heard by correlation with itself."""
    limits, drive = device.info.limits, device.settings_for(1).drive
    hertz = math.sqrt(math.prod(limits.band_hz)) if limits.band_hz else DEFAULT_TONE_HZ
    seconds = min(TONE_CYCLES / hertz, 0.9 * (limits.max_duration_s or math.inf))
    time_s = np.arange(0, seconds, drive.slot_s)
    swell = np.hanning(len(time_s))
    carrier = swell * np.exp(2j * np.pi * hertz * time_s)
    size = TONE_SHARE * limits.max_drive_v / drive.gain_v
    at_rest = play_gently(device, 0 * time_s, np.ones(1)).states
    driven = play_gently(device, size * carrier.imag, np.ones(1)).states
    tone, background = (
        2 * abs((x - x.mean()) @ carrier) / (swell @ swell) for x in (driven, at_rest)
    )
    unit, noise = device.info.reading.unit, at_rest.std()
    heard = tone > HEARD_RATIO * max(background, 2 * noise / math.sqrt(len(time_s)), 1e-12)
    detail = f"A small tone at {hertz:.3g} Hz moves the reading by {tone:.3g} {unit}".strip()
    yield Finding.judged(LOOPBACK, heard, f"{detail}.", WIRING)
    yield Finding(
        LATENCY,
        None,
        "The beam's own phase hides any delay.",
        "If it matters, record the drive in place of the sensor.",
    )
    detail = f"With no drive, the reading has {noise:.2g} {unit}".strip()
    remedy = f"Let the beam come to rest. {HUM}"
    yield Finding.judged(
        NOISE, not heard or tone > QUIET_RATIO * noise, f"{detail} rms of noise.", remedy
    )


def _black_box_steps(device: GuardedDevice) -> Iterator[Finding]:
    """Half of the bench file's usual drive. An electrode that shows nothing is no failure."""
    drive, names = device.settings_for(1).drive, device.info.electrodes
    mean_v, half_v = drive.offset_v, drive.gain_v / 2
    if not (found := listen_to_each(device, mean_v - half_v, mean_v, mean_v + half_v)):
        return
    heard = [name for name in names if found[name].useful]
    span = f"{mean_v - half_v:.3g} to {mean_v + half_v:.3g} V"
    detail = f"{len(heard)} of {len(names)} electrodes answer a drive of {span}."
    yield Finding.judged(LOOPBACK, bool(heard), detail, f"{WIRING} Check the input range.")
    for name, electrode in found.items():
        if name in heard and electrode.clipped_share:
            detail = f"{electrode.clipped_share:.1%} of the readings of {name} were clipped."
            yield Finding(
                "electrode", False, detail, "Widen the input range, or narrow rig.drive_v."
            )
        elif heard and name not in heard:
            what = (
                f"shows only a trace of {electrode.repeats}"
                if electrode.repeats
                else "does not answer"
            )
            what = "stays at the end of its input range" if electrode.clipped_share > 0.5 else what
            remedy = "It may be dead, floating or shorted. Runs go on, and name it."
            yield Finding("electrode", None, f"{name} {what}.", remedy)
    if not heard:
        return
    worst = max(names, key=lambda name: found[name].leak)
    if leak := found[worst].leak:
        yield Finding.failed(LATENCY, early_fault(leak, worst))
    else:
        yield Finding(LATENCY, True, "No electrode was found to answer a later input.")
    levels = make_mask(LEVELS, seed=1) / 2
    driven, at_rest = (
        play_gently(device, size * levels, np.ones(1)).states.reshape(-1, len(names))[LEVELS // 2 :]
        for size in (1, 0)
    )
    # Changes from slot to slot leave out a slow relaxation.
    noise = np.diff(at_rest, axis=0).std(axis=0) / math.sqrt(2)
    ratios = {
        n: driven[:, k].std() / max(noise[k], 1e-12) for k, n in enumerate(names) if n in heard
    }
    low, high = min(ratios, key=ratios.__getitem__), max(ratios, key=ratios.__getitem__)
    span = " to ".join(f"{ratios[name]:,.0f} ({name})" for name in dict.fromkeys([low, high]))
    detail = f"The answer is {span} times the noise."
    yield Finding.judged(NOISE, ratios[high] > QUIET_RATIO, detail, HUM)


def _session_steps(recording: Recording, device: GuardedDevice) -> Iterator[Finding]:
    """A session cannot be driven, but its own drive and states tell of the bench that made it."""
    detail = (
        f"It is {recording.status}, with {recording.steps:,} steps; "
        f"{recording.clipped:,} readings were clipped."
    )
    remedy = recording.fault or "The steps that it holds are whole. Record again for the rest."
    yield Finding.judged("session", recording.complete, detail, remedy)
    yield from (Finding("electrode", None, said) for said in recording.idle_electrodes.values())
    settings = recording.settings
    if recording.header.info.plant != "mackey-glass" or settings.get("raw"):
        return
    least = settings["delay"] + 2 * MAX_LAG_SLOTS + LEAST_SLOTS
    parts: list[Floats] = []
    with closing(recording.chunks()) as chunks:
        for chunk in chunks:
            parts.append(chunk.states)
            if (chunk.start + len(chunk.states)) * recording.nodes > least + REPLAYED_SLOTS:
                break
    if sum(part.size for part in parts) < least:
        return
    states = np.concatenate(parts)
    inputs = recording.inputs[: len(states)].reshape(len(states), -1)
    masked_input = (inputs @ np.atleast_2d(recording.mask)).ravel()
    if settings["eta"] * settings["gamma"] * masked_input.std() > 0:
        yield from _response(masked_input, states.ravel(), settings, device.node())
