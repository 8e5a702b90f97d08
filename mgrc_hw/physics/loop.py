"""The driven delay loop, with time in units of the node's time constant:

dx/dt = -x + eta * f(feedback * x(t - delay * theta) + gamma * J(t) + bias)
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.physics.collocation import Scheme, even_scheme, gauss_scheme, held_scheme
from mgrc_hw.physics.loop_kernel import advance, masked_drive, memory_for, normal
from mgrc_hw.physics.nonlinearity import Nonlinearity

REST = 1e-6
"""The node's output before a stream. At exactly 0 an unstable loop would never start."""
MAX_DELAY_PANELS = 20_000_000


@dataclass(frozen=True)
class LoopParameters:
    eta: float
    gamma: float
    bias: float
    node: Nonlinearity
    theta: float
    """The length of a slot."""
    delay: float
    """In slots. It need not be whole, unless `hold` is set."""
    hold: bool = False
    """Feed back one held sample a slot, as a microcontroller does."""
    refine: float = 1.0
    """How many times finer than the default to integrate."""
    feedback: float = 1.0
    """The share of the delayed state that reaches the node. At 0 the loop is open."""
    even: bool = False
    """Integrate on evenly spaced points, as releases up to 0.2.0 did. A readout with large weights
    magnifies even the integration's error, so a model must keep the scheme that it learnt on."""

    @classmethod
    def of(cls, settings: Mapping[str, float], node: Nonlinearity) -> Self:
        """The loop that a device's settings and its node describe."""
        eta, gamma, bias, theta, delay = (
            settings[name] for name in ("eta", "gamma", "bias", "theta", "delay")
        )
        return cls(eta, gamma, bias, node, theta, delay, bool(settings.get("hold")))

    def __post_init__(self) -> None:
        if not math.isfinite(self.eta + self.gamma + self.bias + self.theta + self.delay):
            raise BadInput("eta, gamma, bias, theta and delay must be finite numbers.")
        if not (self.theta > 0 and self.delay > 0):
            raise BadInput("theta and delay must be above 0.")
        if math.isinf(self.node.peak) and abs(self.gain) > 1:
            raise BadInput(
                f"A linear node grows without bound at a loop gain of {self.gain:.4g}. Lower eta "
                f"to {self.eta / abs(self.gain):g} or less."
            )
        if self.delay * self.panels > MAX_DELAY_PANELS:
            raise BadInput(
                f"A delay of {self.delay * self.theta:,.0f} time constants needs more than "
                f"{MAX_DELAY_PANELS:,} integration panels. Lower delay or theta."
            )

    @property
    def gain(self) -> float:
        """From the node's output round to its input."""
        return float(self.eta * self.feedback)

    @property
    def parts(self) -> int:
        """A slot that is longer than the delay is played as this many shorter ones."""
        return 1 if self.hold else math.ceil(1 / self.delay - 1e-9)

    @property
    def panels(self) -> int:
        """The most that a slot is cut into. They shrink as the loop's steepest slope grows."""
        if self.hold:
            return 1
        # Past a slope of 1.6 the loop also amplifies each error, hence the steep power.
        density = 4 * min(max(1.0, abs(self.gain) * self.node.steepest / 1.6) ** 3, 12.0)
        return self.parts * math.ceil(self.theta / self.parts * density * self.refine - 1e-9)

    def scheme(self, quantised: bool = False) -> Scheme:
        """The densities are fitted so that states are within 1e-3, wherever the loop forgets."""
        if self.hold:
            return held_scheme(self.theta, max(1, round(self.delay)))
        # A high order is lost on the steps of a converter and on corners, which need many points.
        if self.even or quantised or self.delay % 1 or not self.node.smooth:
            theta, panels = self.theta / self.parts, self.panels // self.parts
            return even_scheme(theta, panels, self.delay * self.parts)
        density = min(max(0.55 * abs(self.gain * self.node.steepest) ** 2.3, 0.5), 24)
        needed = self.theta * density * self.refine
        points = 2 if needed <= 0.46 and self.theta * self.refine <= 0.25 else 3
        return gauss_scheme(self.theta, math.ceil(needed + 0.35), points, int(self.delay))


@dataclass(frozen=True)
class Converters:
    """An ADC that reads the node, x / eta, and a DAC that drives it. All in units of x."""

    adc_step: float = 0.0
    adc_limit: float = math.inf
    dac_step: float = 0.0
    noise: float = 0.0
    """The standard deviation at the ADC's input, drawn once a slot."""


class Loop:
    """A loop that starts from rest, and carries its state from one `run` to the next."""

    def __init__(
        self,
        parameters: LoopParameters,
        converters: Converters | None = None,
        rng: np.random.Generator | None = None,
    ) -> None:
        self.parameters = parameters
        self.clipped = 0
        """How many readings of the last `run` were at the end of the ADC's range."""
        self._converters = converters or Converters()
        self._rng = rng or np.random.default_rng(0)
        self._scheme = parameters.scheme(self._converters != Converters())
        self._memory = memory_for(self._scheme, REST)
        self._cursor = self._memory.reach

    def run(self, inputs: Floats, mask: Floats) -> Floats:
        """(steps, nodes) states for (steps, channels) inputs and a (channels, nodes) mask."""
        drive = masked_drive(
            inputs, mask, float(self.parameters.gamma), float(self.parameters.bias)
        )
        return self.play(drive.reshape(-1)).reshape(drive.shape)

    def play(self, drive: Floats) -> Floats:
        """Overwrite `drive`, which is gamma * J + bias for each slot, with x at the slots' ends."""
        converters, eta = self._converters, float(self.parameters.eta)
        noise = (
            normal(self._rng, float(converters.noise), len(drive))
            if converters.noise
            else drive[:0]
        )
        self._cursor, self.clipped = advance(
            drive,
            noise,
            self._memory,
            self._cursor,
            self.parameters.parts,
            self._scheme,
            eta,
            self.parameters.gain,
            self.parameters.node.curve,
            (float(converters.dac_step), float(converters.adc_step), float(converters.adc_limit)),
        )
        return drive
