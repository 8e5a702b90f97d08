"""From the options of `mgrc shake` to one tone, or to the axes of a map."""

from dataclasses import dataclass

import numpy as np

from mgrc_hw.errors import BadInput, unknown
from mgrc_hw.experiments.shake.regime_map import MAX_POINTS
from mgrc_hw.experiments.shake.tones import Shaker, Tone

SIMULATED_TONE = Tone(18.711, 0.303)
"""The simulated beam is chaotic here. A real rig is never driven with a tone that nobody chose."""


@dataclass(frozen=True)
class Request:
    frequencies_hz: list[float] | None
    amplitudes_v: list[float] | None
    is_map: bool
    to_the_limits: bool
    """Whether `--map` lets an axis that is not given span all that the bench allows."""

    def axes(self, shaker: Shaker) -> tuple[list[float] | None, list[float] | None]:
        if not self.to_the_limits:
            self._require_both(shaker, ", or add --map to span all that its limits allow")
        return self.frequencies_hz, self.amplitudes_v

    def tone(self, shaker: Shaker) -> Tone:
        self._require_both(shaker)
        (hertz,) = self.frequencies_hz or [SIMULATED_TONE.frequency_hz]
        (volts,) = self.amplitudes_v or [SIMULATED_TONE.amplitude_v]
        return Tone(hertz, volts)

    def _require_both(self, shaker: Shaker, otherwise: str = "") -> None:
        if not (shaker.device.info.simulated or (self.frequencies_hz and self.amplitudes_v)):
            raise BadInput(f"Give both --frequency and --amplitude for a real shaker{otherwise}.")


def parse_request(
    frequency: str | None, amplitude: str | None, as_map: bool, watch: bool, hold: str | None
) -> Request:
    axes = _values("--frequency", frequency), _values("--amplitude", amplitude)
    request = Request(*axes, as_map or any(len(axis or ()) > 1 for axis in axes), as_map)
    if hold not in (None, "chaos"):
        raise unknown("--hold", str(hold), ["chaos"])
    if request.is_map and (watch or hold):
        raise BadInput("--watch and --hold take one frequency and one amplitude, not a map.")
    return request


def _values(option: str, text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        match [float(part) for part in text.split(":")]:
            case [value] if np.isfinite(value):
                return [value]
            case [low, high, count] if np.isfinite(low + high) and count in range(1, MAX_POINTS):
                return list(np.linspace(low, high, int(count)).tolist())
    except ValueError:
        pass
    raise BadInput(
        f"{option} is a number with a decimal point, or LOW:HIGH:COUNT with a count below "
        f"{MAX_POINTS:,}, not {text!r}."
    )
