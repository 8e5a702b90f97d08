"""The tones that a shaker may be given, and playing them without a jump."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mgrc_hw.acquisition import MAX_INPUT_VALUES
from mgrc_hw.analysis.chaos.screening import FEWEST_SAMPLES
from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput, UnsafeDrive, option, unknown
from mgrc_hw.experiments.overrides import Overrides, knob_values

RAMP_CYCLES = 10
MAX_POINTS = 10_000
MARGIN = 0.9
"""The share of the limits that a drive reaches when the program chooses it."""


@dataclass(frozen=True)
class Tone:
    frequency_hz: float
    amplitude_v: float

    def __str__(self) -> str:
        return f"{self.frequency_hz:.5g} Hz, {self.amplitude_v:.3g} V"


class Shaker:
    """An open shaker bench, and its limits in terms of tones."""

    def __init__(self, device: GuardedDevice, overrides: Overrides) -> None:
        limits = device.info.limits
        if device.info.plant != "shaker" or limits.band_hz is None:
            raise BadInput(
                f"{device.bench} is not a shaker with a band_hz. Use "
                f'{option("bench", "sim-shaker")}, or a bench file with kind = "shaker".'
            )
        if others := overrides.keys() - {"slot_s"}:
            raise BadInput(f"Shaking takes only the setting slot_s, not {min(others)}.")
        self.device, self.band_hz = device, limits.band_hz
        self.slot_s = device.configure(gamma=1, **knob_values(overrides)).drive.slot_s

    def highest_v(self, frequency_hz: float, spare: bool = False) -> float:
        limits, share = self.device.info.limits, MARGIN if spare else 1
        slew_v = (limits.max_slew_v_per_s or math.inf) / (2 * math.pi * frequency_hz)
        return share * min(limits.max_drive_v, 2**0.5 * (limits.max_rms_v or math.inf), slew_v)

    def require(self, tone: Tone) -> None:
        """The guard would refuse these too, but only once they came up, and in terms of slots."""
        if not (tone.frequency_hz > 0 and tone.amplitude_v >= 0):
            raise BadInput(f"{tone} is no tone. Give a positive frequency and amplitude.")
        (low, high), bench = self.band_hz, self.device.bench
        if not low <= tone.frequency_hz <= high:
            raise UnsafeDrive(
                f"{tone.frequency_hz:g} Hz is outside band_hz = [{low:g}, {high:g}] in {bench}. "
                "Nothing was sent."
            )
        if tone.amplitude_v > (highest := self.highest_v(tone.frequency_hz)):
            raise UnsafeDrive(
                f"{tone} is above the {highest:.3g} V that the limits in {bench} allow at that "
                f"frequency. Nothing was sent. Lower {option('amplitude')}."
            )

    def require_record(self, seconds: float, frequency_hz: float, cycles: float = 10) -> None:
        """The rig is not shaken for a record too short to be judged."""
        self.require_duration(seconds)
        shortest_s = max(cycles / frequency_hz, FEWEST_SAMPLES * self.slot_s)
        if seconds < shortest_s:
            raise BadInput(
                f"{seconds:g} s is too short for a verdict at {frequency_hz:g} Hz. Nothing was "
                f"sent. Give a {option('duration')} of {math.ceil(10 * shortest_s) / 10:g} or more."
            )

    def require_duration(self, seconds: float) -> None:
        longest_s = self.device.info.limits.max_duration_s or math.inf
        if seconds > longest_s:
            raise UnsafeDrive(
                f"The drive would last {seconds:,.0f} s with its ramps, above max_duration_s = "
                f"{longest_s:g} in {self.device.bench}. Nothing was sent. Ask for a shorter "
                "record, fewer frequencies or less settling."
            )
        if not 0 < seconds / self.slot_s <= MAX_INPUT_VALUES:
            raise BadInput(f"A drive lasts from 0 to {MAX_INPUT_VALUES * self.slot_s:,.0f} s here.")


class Oscillator:
    """Makes a sine piece by piece. It starts silent, and its phase never jumps."""

    def __init__(self, frequency_hz: float, slot_s: float) -> None:
        self.tone = Tone(frequency_hz, 0.0)
        self.slots = 0
        self._slot_s, self._cycles = slot_s, 0.0

    def steady(self, seconds: float) -> Floats:
        return self.glide(self.tone, seconds)

    def glide(self, to: Tone, seconds: float | None = None) -> Floats:
        """Move smoothly to another tone, by default over `RAMP_CYCLES`."""
        if seconds is None:
            seconds = RAMP_CYCLES / to.frequency_hz
        count = round(seconds / self._slot_s)
        share = (1 - np.cos(np.pi * np.arange(1, count + 1) / max(count, 1))) / 2
        hertz = self.tone.frequency_hz + share * (to.frequency_hz - self.tone.frequency_hz)
        volts = self.tone.amplitude_v + share * (to.amplitude_v - self.tone.amplitude_v)
        cycles = self._cycles + self._slot_s * np.cumsum(hertz)
        self.tone, self.slots = to, self.slots + count
        self._cycles = cycles[-1] % 1 if count else self._cycles
        return volts * np.sin(2 * np.pi * cycles)

    def fade(self) -> Floats:
        return self.glide(Tone(self.tone.frequency_hz, 0.0))


SIMULATED_TONE = Tone(18.711, 0.303)
"""The simulated beam is chaotic here. A real rig is never driven with a tone that nobody chose."""


@dataclass(frozen=True)
class Request:
    frequencies_hz: list[float] | None
    amplitudes_v: list[float] | None
    is_map: bool
    to_the_limits: bool
    """Whether an axis that is not given spans all that the bench allows."""

    def axes(self, shaker: Shaker) -> tuple[list[float] | None, list[float] | None]:
        if not self.to_the_limits:
            otherwise = f", or add {option('map', True)} to span all that its limits allow"
            self._require_both(shaker, otherwise)
        return self.frequencies_hz, self.amplitudes_v

    def tone(self, shaker: Shaker) -> Tone:
        self._require_both(shaker)
        (hertz,) = self.frequencies_hz or [SIMULATED_TONE.frequency_hz]
        (volts,) = self.amplitudes_v or [SIMULATED_TONE.amplitude_v]
        return Tone(hertz, volts)

    def _require_both(self, shaker: Shaker, otherwise: str = "") -> None:
        if not (shaker.device.info.simulated or (self.frequencies_hz and self.amplitudes_v)):
            raise BadInput(
                f"Give both {option('frequency')} and {option('amplitude')} for a real "
                f"shaker{otherwise}."
            )


def parse_request(
    frequency: Any, amplitude: Any, as_map: bool, watch: bool, hold: str | None
) -> Request:
    axes = _values("frequency", frequency), _values("amplitude", amplitude)
    request = Request(*axes, as_map or any(len(axis or ()) > 1 for axis in axes), as_map)
    if hold not in (None, "chaos"):
        raise unknown(option("hold"), str(hold), ["chaos"])
    if request.is_map and (watch or hold):
        both = f"{option('watch')} and {option('hold')}"
        raise BadInput(f"{both} take one frequency and one amplitude, not a map.")
    return request


def _values(keyword: str, given: Any) -> list[float] | None:
    """From a number, a list of them, or LOW:HIGH:COUNT."""
    if given is None:
        return None
    with suppress(ValueError, TypeError):
        values = np.array(given.split(":") if isinstance(given, str) else given, float, ndmin=1)
        if isinstance(given, str) and len(values) > 1:
            low, high, count = values
            usable = count in range(1, MAX_POINTS) and np.isfinite(low + high)
            values = np.linspace(low, high, int(count) if usable else 0)
        if values.ndim == 1 and len(values) and np.isfinite(values).all():
            return list(values.tolist())
    raise BadInput(
        f"{option(keyword)} is a number with a decimal point, or LOW:HIGH:COUNT with a count below "
        f"{MAX_POINTS:,}, not {given!r}."
    )
