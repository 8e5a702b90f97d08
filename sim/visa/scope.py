"""What the 8-bit oscilloscopes share: arming, triggering and digitising."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.device import Floats
from sim.converters import SCOPE, error_at
from sim.visa.scpi import Call, Instrument, ScpiError, choice, number, switch

Signal = Callable[[int, Floats], Floats]
"""The volts on a channel, at times from the trigger by the scope's own clock."""
ARMING_S = 0.002
NOISE_CODES = 0.7
FRONT_END_NOISE_V = 500e-6
"""RMS. The first leaves 6.6 effective bits of the 8, and no range makes the second smaller."""
CHANNELS = ("CHANnel1", "CHANnel2", "CHANnel3", "CHANnel4")
TTL_V = 3.3


@dataclass(frozen=True)
class Record:
    signal: Signal
    start_s: float
    interval_s: float
    points: int


def ladder(steps: tuple[float, ...]) -> list[float]:
    return [float(f"{step}e{power}") for power in range(-9, 10) for step in steps]


class Scope(Instrument, ABC):
    """A trigger counts only once the scope is armed, which is a moment after `:SINGle`."""

    trigger_input: str
    """Where the generator's trigger output is plugged in."""
    nonlinearity = 1.0

    def __init__(self, identity: str, resting: Signal, seed: int = 0) -> None:
        super().__init__(identity, channels=4)
        self._resting = resting
        self._rng = np.random.default_rng(seed)
        self.reset()
        self.setting("shown", "CHANnel#:DISPlay", False, switch)
        self.setting("coupling", "CHANnel#:COUPling", "DC", choice("AC", "DC"))
        self.setting("offset", "CHANnel#:OFFSet", 0.0, number(-100, 100))
        self.setting("sweep", "TRIGger:SWEep", "AUTO", choice("AUTO", "NORMal", "SINGle"))
        self.setting("trigger_mode", "TRIGger:MODE", "EDGE", choice("EDGE", "GLITch", "PULSe"))
        self.setting("slope", "TRIGger:EDGe:SLOPe", "POS", choice("POSitive", "NEGative"))
        self.setting("level", "TRIGger:EDGe:LEVel", 0.0, number(-100, 100))
        self.setting("type", "ACQuire:TYPE", "NORM", choice("NORMal"))
        self.setting("format", "WAVeform:FORMat", "BYTE", choice("BYTE", "WORD"))
        self.setting("wave_source", "WAVeform:SOURce", "CHAN1", choice(*CHANNELS))
        self.on("RUN", lambda call: self._enter("running"))
        self.on("STOP", lambda call: self._enter("stopped"))
        self.on("SINGle", lambda call: self._enter("arming", ARMING_S))

    def reset(self) -> None:
        super().reset()
        self.set("shown", True)
        self._record: Record | None = None
        self._enter("running")

    @property
    def state(self) -> str:
        if time.monotonic() >= self._changes_at:
            self._enter({"arming": "armed", "capturing": "stopped"}[self._state])
        return self._state

    def edge(self, signal: Signal, speed: float) -> None:
        """A rising TTL edge arrives at `trigger_input`."""
        with self._lock:
            wanted = self.get("source"), self.get("trigger_mode"), self.get("slope")
            if wanted == (self.trigger_input, "EDGE", "POS") and 0 < self.get("level") < TTL_V:
                self._capture(signal, speed)

    def _force(self, call: Call) -> None:
        self._capture(self._resting, math.inf)

    def _capture(self, signal: Signal, speed: float) -> None:
        if self.state == "armed":
            interval_s, points = self._sampling()
            # The sample clock runs free, so the trigger falls anywhere between two samples.
            start_s = self._centre_s() - interval_s * (points / 2 + self._rng.random())
            self._record = Record(signal, start_s, interval_s, points)
            self._enter("capturing", interval_s * points / speed)

    def _enter(self, state: str, for_s: float = math.inf) -> None:
        self._state, self._changes_at = state, time.monotonic() + for_s

    def _finished(self) -> Record:
        if self._record is None or self.state != "stopped" or not self.get("shown", self._channel):
            raise ScpiError(-230, "Data corrupt or stale")
        return self._record

    @property
    def _channel(self) -> int:
        return int(self.get("wave_source")[-1])

    def _digitised(self, index: NDArray[np.int_], step_v: float, zero: float) -> NDArray[np.uint8]:
        record, channel = self._finished(), self._channel
        volts = record.signal(channel, record.start_s + record.interval_s * index)
        if self.get("coupling", channel) == "AC":
            volts -= volts.mean()
        per_volt = self.get("probe", channel) / step_v
        spread = math.hypot(NOISE_CODES, FRONT_END_NOISE_V * per_volt)
        codes = volts * per_volt + zero + spread * self._rng.standard_normal(len(index), np.float32)
        codes += self.nonlinearity * error_at(codes - 128, SCOPE, 8)
        return np.clip(np.rint(codes), 0, 255).astype(np.uint8)

    @abstractmethod
    def _sampling(self) -> tuple[float, int]:
        """The interval and the number of points that the present settings give."""

    @abstractmethod
    def _centre_s(self) -> float:
        """The middle of the screen, from the trigger."""


def three_digits(value: float) -> float:
    return float(f"{value:.3g}")
