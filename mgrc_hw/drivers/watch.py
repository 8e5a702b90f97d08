"""Whether one stream's readings can be trusted. docs/check.md gives the rules."""

from dataclasses import replace

import numpy as np

from mgrc_hw.analysis.activity import Activity
from mgrc_hw.device import Chunk, Device, Floats
from mgrc_hw.drivers.calibrated import CalibratedDevice
from mgrc_hw.drivers.probes import Hearing, early_fault, listen, stale_fault, verify_once
from mgrc_hw.errors import BadReadings

MAX_CLIPPED_SHARE, MAX_LATCHED_SHARE = 0.01, 0.5
FEWEST_NODES_TO_LATCH = 8
"""With fewer, equal codes could be chance."""
DEAD = "The node is latched, unpowered or disconnected"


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
        if silence := activity.silence(4 * self._device.configure().get("delay", 0)):
            start, stop = silence
            until = f" to step {stop - 1:,}" if stop < self._steps else " on"
            raise _latched(f"The reading did not answer the drive from step {start:,}{until}.")
        moves = _moves(self._inputs[: self._steps]).sum() if self._latched else 0
        if self._latched > MAX_LATCHED_SHARE * moves:
            raise _latched(
                f"From step 0 on, the reading stood still through {self._latched / moves:.0%} of "
                "the steps in which the input moved.",
                faint=True,
            )
        if activity.only_noise:
            raise _latched("From step 0 on, the reading is only noise.", faint=True)

    def _listen(self, rig: CalibratedDevice) -> Hearing:
        drive, usual = rig.configure().drive, self._inputs.mean(axis=0) @ self._mask.mean(axis=1)
        return listen(rig, float(drive.gain_v * usual + drive.offset_v))

    def _unheard(self, hearing: Hearing, step: int) -> BadReadings:
        if hearing.played.clipped > len(hearing.played.states) / 2:
            return self._clipping(f"From step {step:,} on, even a gentle test drive's readings are")
        return _latched(
            f"The reading did not answer the drive from step {step:,} on, nor a test drive."
        )

    def _clipping(self, what: str) -> BadReadings:
        knobs = [name for name in ("gamma", "eta", "bias") if self._device.info.knob(name)]
        return BadReadings(
            f"{what} clipped, and the limit is {MAX_CLIPPED_SHARE:.0%}. Lower "
            f"{', '.join(knobs)}{' or ' * bool(knobs)}the input, or widen the input range.",
            "clipped",
        )


def _latched(what: str, faint: bool = False) -> BadReadings:
    also = ", or gamma is too small for the converters" if faint else ""
    return BadReadings(f"{what} {DEAD}{also}. Run mgrc check.", "latched")


def latched_steps(states: Floats, inputs: Floats) -> int:
    """Steps in which the input moved, and every node still gave the previous step's one code."""
    if states.shape[1] < FEWEST_NODES_TO_LATCH:
        return 0
    still = (states[1:] == states[:-1, -1:]).all(axis=1)
    return int((still & _moves(inputs)).sum())


def _moves(inputs: Floats) -> np.ndarray:
    return np.asarray((inputs[1:] != inputs[:-1]).any(axis=1))
