"""Whether one stream's readings can be trusted. docs/reference/methods.md gives the rules."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from mgrc_hw.analysis.activity import LEAST_SLOTS, WINDOW, Activity, answers
from mgrc_hw.device import Chunk, Device, Event, Floats, Settings
from mgrc_hw.drivers.calibrated import CalibratedDevice
from mgrc_hw.drivers.probes import (
    STUCK_SHARE,
    Electrode,
    Hearing,
    clipped_each,
    early_fault,
    listen,
    listen_to_each,
    stale_fault,
    verify_once,
    without_ghost,
)
from mgrc_hw.errors import BadReadings

MAX_CLIPPED_SHARE, MAX_LATCHED_SHARE = 0.01, 0.5
FEWEST_NODES_TO_LATCH = 8
"""With fewer, equal codes could be chance."""
AT_ZERO = {"eta": "the node gives no output", "gamma": "no input reaches the node"}
SAMPLED_SLOTS = 100_000
LIVE_BLOCKS, LIVE_STEPS = 8, 1000
"""How often an endless stream is judged, in blocks of `Activity`, and what its shares are of."""
REMEMBERED_BLOCKS = 4000


def watch_for(device: Device, inputs: Floats, mask: Floats) -> "Watch":
    return (ElectrodeWatch if device.info.electrodes else Watch)(device, inputs, mask)


class Watch:
    """Call `prepare` before the stream, `see` with each chunk, and `judge` once it is parked."""

    def __init__(self, device: Device, inputs: Floats, mask: Floats) -> None:
        self._device, self._inputs, self._mask, info = device, inputs, mask, device.info
        real = isinstance(device, CalibratedDevice) and not info.simulated and not device.measuring
        self._rig = device if real and isinstance(device, CalibratedDevice) else None
        # The ideal loop has no cable to lose, and no noise to drown in.
        self._ideal = info.simulated and not info.reading.bits and not info.limits.band_hz
        self._activity = Activity(mask.shape[1], oscillates=info.plant != "shaker")
        self._steps = self._latched = self._clipped = self._readings = 0
        self._previous = np.empty((0, 0))

    @cached_property
    def _settings(self) -> Settings:
        """Asked for once, and never while the stream runs."""
        return self._device.configure()

    def prepare(self) -> None:
        """Probe a real rig, once for each slot length and calibration."""
        if not (rig := self._rig):
            return
        slot_s = rig.settings_for(self._mask.shape[1]).drive.slot_s
        if slot_s not in rig.proven:
            with rig.stream([self._inputs], self._mask):
                pass  # A drive that is refused must leave the plant untouched.
            hearing = self._listen(rig)
            if hearing.dead:
                raise self._unheard(hearing, 0)
            if hearing.leak:
                raise early_fault(hearing.leak)
            rig.proven.add(slot_s)
        verify_once(rig)

    def see(self, chunk: Chunk) -> Chunk:
        first, self._steps = self._steps, self._steps + len(chunk.states)
        if self._device.info.reading.bits is not None:
            states = np.vstack([self._previous, chunk.states]) if first else chunk.states
            still = latched_steps(states, self._inputs[self._steps - len(states) : self._steps])
            chunk, self._previous = replace(chunk, latched=still), states[-1:]
        if not self._ideal:
            drive = np.dot(self._inputs[first : self._steps], self._mask)
            self._activity.add(drive.ravel(), chunk.states.ravel())
        self._latched += chunk.latched
        self._clipped += chunk.clipped
        self._readings += chunk.states.size
        return chunk

    def judge(self) -> None:
        activity, rig = self._activity, self._rig
        activity.finish()
        clipped = self._clipped > MAX_CLIPPED_SHARE * self._readings
        # Only the rig can tell idle input or a saturated node from a cable that came off.
        stale = stale_fault(rig) if rig and rig.calibration else None
        doubt = stale or (rig and not rig.calibration and not activity.followed_to_the_end)
        if rig and doubt and not rig.info.limits.band_hz and (hearing := self._listen(rig)).dead:
            rig.proven.clear()
            raise self._unheard(
                hearing, min(activity.since_like(hearing.played.states), self._steps)
            )
        if stale:
            raise stale
        if clipped:
            raise self._clipping(
                f"{100 * self._clipped / self._readings:.3g}% of the readings were"
            )
        # A healthy node goes on answering what is in its delay line for a few rounds.
        if silence := activity.silence(4 * self._settings.get("delay", 0)):
            start, stop = silence
            until = f" to step {stop - 1:,}" if stop < self._steps else " on"
            raise self._still(f"The reading did not answer the drive from step {start:,}{until}.")
        moves = _moves(self._inputs[: self._steps]).sum() if self._latched else 0
        if self._latched > MAX_LATCHED_SHARE * moves:
            raise self._still(
                f"From step 0 on, the reading stood still through {self._latched / moves:.0%} of "
                "the steps in which the input moved.",
                faint=True,
            )
        if activity.only_noise:
            raise self._still("From step 0 on, the reading is only noise.", faint=True)

    def _listen(self, rig: CalibratedDevice) -> Hearing:
        drive, usual = rig.configure().drive, self._inputs.mean(axis=0) @ self._mask.mean(axis=1)
        return listen(rig, float(drive.gain_v * usual + drive.offset_v))

    def _unheard(self, hearing: Hearing, step: int) -> BadReadings:
        if hearing.played.clipped > len(hearing.played.states) / 2:
            return self._clipping(f"From step {step:,} on, even a gentle test drive's readings are")
        return self._still(
            f"The reading did not answer the drive from step {step:,} on, nor a test drive."
        )

    def _still(self, what: str, faint: bool = False) -> BadReadings:
        """The rig is blamed only where the settings do not explain it. A simulator has no cable."""
        settings = self._settings
        gains = [name for name in AT_ZERO if name in settings]
        small = f", or {' or '.join(gains) or 'the input'} is too small for the converters"
        if zero := next((name for name in gains if settings[name] == 0), None):
            why = f"{zero} is 0, so {AT_ZERO[zero]}. Set {zero} above 0."
        elif self._device.info.simulated:
            why = f"The simulated node is latched{small}. Try other settings."
        else:
            why = f"The node is latched, unpowered or disconnected{small * faint}. Run mgrc check."
        return BadReadings(f"{what} {why}", "latched")

    def _clipping(self, what: str) -> BadReadings:
        knobs = [name for name in ("gamma", "eta", "bias") if self._device.info.knob(name)]
        return BadReadings(
            f"{what} clipped, and the limit is {MAX_CLIPPED_SHARE:.0%}. Lower "
            f"{', '.join(knobs)}{' or ' * bool(knobs)}the input, or widen the input range.",
            "clipped",
        )


class ElectrodeWatch(Watch):
    """For a black box. An electrode that shows nothing is named; the loss of all is a fault."""

    def __init__(self, device: Device, inputs: Floats, mask: Floats) -> None:
        super().__init__(device, inputs, mask)
        self._names = device.info.electrodes
        self._activities = [Activity(mask.shape[1], oscillates=False) for _ in self._names]
        self._clipped_each = np.zeros(len(self._names))
        self._start: list[Floats] = []
        self._idle: dict[str, Event] = {}
        self._probed: dict[str, Electrode] = {}

    def prepare(self) -> None:
        """Probe before every stream, since such a device changes as it is used."""
        if rig := self._rig:
            with rig.stream([self._inputs], self._mask):
                pass  # A drive that is refused must leave the plant untouched.
            self._probed = self._listen_to_each(rig, "from step 0 on")

    def see(self, chunk: Chunk) -> Chunk:
        first, self._steps = self._steps, self._steps + len(chunk.states)
        drive = np.dot(self._inputs[first : self._steps], self._mask).ravel()
        columns = chunk.states.reshape(len(drive), -1).T
        for activity, readings in zip(self._activities, columns, strict=True):
            activity.add(drive, readings)
        if self._readings < WINDOW:
            self._start.append(np.vstack([drive, columns])[:, : WINDOW - self._readings])
        self._readings += len(drive)
        self._clipped_each += clipped_each(chunk, len(self._names))
        # An open input drifts out of range, which spoils no other. Only the end shows which is one.
        spared = {name for name, found in self._probed.items() if not found.useful}
        if self._steps == len(self._inputs):
            self._idle = dict(self._idle_electrodes())
            spared &= self._idle.keys()
            if self._device.info.backend != "replay":  # A session has its own.
                chunk = replace(chunk, events=(*chunk.events, *self._idle.values()))
        counted = round(self._clipped_each[[name not in spared for name in self._names]].sum())
        chunk, self._clipped = replace(chunk, clipped=counted - self._clipped), counted
        return chunk

    def judge(self) -> None:
        if self._steps < len(self._inputs):  # The caller left early.
            self._idle = dict(self._idle_electrodes())
        if self._device.info.backend == "replay":
            return
        if self._rig and not any(activity.followed_to_the_end for activity in self._activities):
            self._listen_to_each(self._rig, "at the end")
        shares = dict(zip(self._names, self._clipped_each / (self._readings or 1), strict=True))
        live = [name for name in self._names if name not in self._idle]
        worst = max(live or shares, key=shares.__getitem__)
        if (shares[worst] if live else min(shares.values())) > MAX_CLIPPED_SHARE:
            raise self._clipping(f"{100 * shares[worst]:.3g}% of the readings of {worst} were")
        if not live:
            raise _no_electrode(f"from step {max(e.step for e in self._idle.values()):,} on")

    def _idle_electrodes(self) -> Iterator[tuple[str, Event]]:
        """An electrode counts if either the probe or the stream shows an answer of its own."""
        if not self._start:
            return
        drive, *columns = np.hstack(self._start)
        telling = len(drive) > LEAST_SLOTS and np.ptp(drive) > 0

        def heard(readings: Floats) -> bool:
            # A slow electrode shows best in its changes.
            return telling and (answers(drive, readings) or answers(drive[1:], np.diff(readings)))

        for k, (name, activity) in enumerate(zip(self._names, self._activities, strict=True)):
            activity.finish()
            found, step = self._probed.get(name), 0
            proven = found.useful if found else not telling
            if self._clipped_each[k] > STUCK_SHARE * self._readings:
                what = "stayed at the end of its input range"
            elif not (proven or heard(columns[k]) or (found and found.repeats)):
                what = "did not answer the drive"
            elif not proven and k and not heard(without_ghost(columns[k], columns[k - 1])):
                what = f"showed only a trace of {self._names[k - 1]}"
            elif (silence := activity.silence(0)) and silence[1] >= self._steps:
                step, what = silence[0], f"did not answer the drive from step {silence[0]:,} on"
            else:
                continue
            message = f"The electrode {name} {what}. It may be dead, floating or shorted."
            yield name, Event(step, f"electrode {name}", message)

    def _listen_to_each(self, rig: CalibratedDevice, when: str) -> dict[str, Electrode]:
        """Between the means of the lower and the upper part of this stream's own drive."""
        drive, stride = (
            rig.configure().drive,
            1 + len(self._inputs) * self._mask.shape[1] // SAMPLED_SLOTS,
        )
        volts = drive.gain_v * (self._inputs[::stride] @ self._mask).ravel() + drive.offset_v
        if not volts.min() < (mean := float(volts.mean())) < volts.max():
            return {}
        found = listen_to_each(rig, volts[volts < mean].mean(), mean, volts[volts > mean].mean())
        for name, electrode in found.items():
            if electrode.leak:
                raise early_fault(electrode.leak, name)
        if found and not any(electrode.heard for electrode in found.values()):
            if all(electrode.clipped_share > 0.5 for electrode in found.values()):
                raise self._clipping("Even a test drive's readings are")
            raise _no_electrode(f"{when}, nor a test drive")
        return found


class LiveWatch(Watch):
    """For a stream without an end: `follow` judges it as it goes, in constant memory.

    `inputs` only stand for those to come. No test drive can be played in between.
    """

    def __init__(self, device: Device, inputs: Floats, mask: Floats) -> None:
        super().__init__(device, inputs, mask)
        self._settling = 4 * self._settings.get("delay", 0)
        self._unjudged, self._forgotten, self._excess = np.empty((2, 0)), 0, 0.0

    def follow(self, inputs: Floats, chunk: Chunk) -> None:
        self._steps += len(inputs)
        width, electrodes = chunk.states.shape[1], self._device.info.states_a_node
        clipped = electrodes * clipped_each(chunk, electrodes).min()
        self._excess = max(0.0, self._excess + clipped - MAX_CLIPPED_SHARE * chunk.states.size)
        if self._excess > MAX_CLIPPED_SHARE * LIVE_STEPS * width:
            raise self._clipping(f"By step {self._steps - 1:,}, too many readings were")
        if self._device.info.simulated:
            return
        drive, activity = np.dot(inputs, self._mask).ravel(), self._activity
        both = [drive, chunk.states.reshape(len(drive), -1).mean(axis=1)]
        slots = LIVE_BLOCKS * activity.block_steps * self._mask.shape[1]
        pending = np.hstack([self._unjudged, both])
        due, self._unjudged = np.hsplit(pending, [pending.shape[1] // slots * slots])
        if due.size:
            activity.add(*due)
            activity.finish()
            if silence := activity.silence(self._settling):
                step = self._forgotten + silence[0]
                raise self._still(f"The reading did not answer the drive from step {step:,} on.")
            self._forgotten += activity.forget(REMEMBERED_BLOCKS)


def _no_electrode(when: str) -> BadReadings:
    return BadReadings(
        f"No electrode answered the drive {when}. The device is disconnected or switched off, or "
        "gamma is too small for it. Run mgrc check.",
        "latched",
    )


def latched_steps(states: Floats, inputs: Floats) -> int:
    """Steps in which the input moved, and every node still gave the previous step's one code."""
    if states.shape[1] < FEWEST_NODES_TO_LATCH:
        return 0
    still = (states[1:] == states[:-1, -1:]).all(axis=1)
    return int((still & _moves(inputs)).sum())


def _moves(inputs: Floats) -> np.ndarray:
    return np.asarray((inputs[1:] != inputs[:-1]).any(axis=1))
