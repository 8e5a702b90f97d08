"""A Keysight 33500B or 33600A, as far as arbitrary waveforms and bursts go.

Where the manuals leave a point open, this takes the reading that is worse for a driver.
"""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mgrc_hw.device import Floats
from sim.visa.scpi import (
    CONFLICT,
    ILLEGAL_VALUE,
    INFINITY,
    OUT_OF_RANGE,
    Call,
    Instrument,
    ScpiError,
    choice,
    number,
    switch,
)

SOURCE_OHMS = 50.0
OPEN_CIRCUIT_PEAK_V = 10.0
FULL_CODE = 32767
DEFAULT_WAVEFORM = "EXP_RISE"


@dataclass(frozen=True)
class Model:
    identity: str
    channels: int
    fewest_points: int
    memory_points: int
    max_rate_hz: float
    unfiltered_rate_hz: float


MODELS = {
    "33500": Model("Agilent Technologies,33511B,EMULATED,5.03", 1, 8, 1_000_000, 160e6, 62.5e6),
    "33600": Model("Agilent Technologies,33622A,EMULATED,A.02", 2, 32, 4_000_000, 1e9, 250e6),
}


@dataclass(frozen=True)
class Burst:
    channel: int
    volts: Floats
    """Into an open circuit, one a sample."""
    rate_hz: float
    trigger_out: bool


def divider(load_ohms: float) -> float:
    """The share of the open-circuit voltage that a load receives."""
    return load_ohms / (load_ohms + SOURCE_OHMS)


class Generator(Instrument):
    """Levels are kept as open-circuit volts, and quoted for the load that `OUTP:LOAD` names."""

    queue_depth = 20

    def __init__(self, model: Model, on_burst: Callable[[Burst], float]) -> None:
        """`on_burst` returns how long the burst keeps the instrument busy."""
        super().__init__(model.identity, model.channels)
        self.model, self._on_burst = model, on_burst
        self._busy_until = 0.0
        self._memory: dict[int, dict[str, Floats]] = {}
        self.reset()
        self._add_output()
        self._add_waveforms()
        self._add_bursts()

    def reset(self) -> None:
        super().reset()
        for channel in range(1, self.channels + 1):
            self._clear(channel)

    def operation_complete(self) -> str:
        time.sleep(max(0.0, self._busy_until - time.monotonic()))
        return "1"

    @property
    def parked(self) -> bool:
        return not any(self.get("output", n + 1) for n in range(self.channels))

    def idle_v(self, channel: int) -> float:
        """Between bursts, the output rests on the waveform's first point."""
        return float(self._waveform_v(channel)[0]) if self.get("output", channel) else 0.0

    def _add_output(self) -> None:
        self.setting("output", "OUTPut#[:STATe]", False, switch)
        self.setting("load", "OUTPut#:LOAD", 50.0, number(1), self._load)
        self.setting("limited", "[SOURce#:]VOLTage:LIMit:STATe", False, switch, self._limit)
        self._level("high", "VOLTage:HIGH", 0.1)
        self._level("low", "VOLTage:LOW", -0.1)
        self._level("ceiling", "VOLTage:LIMit:HIGH", OPEN_CIRCUIT_PEAK_V)
        self._level("floor", "VOLTage:LIMit:LOW", -OPEN_CIRCUIT_PEAK_V)

    def _add_waveforms(self) -> None:
        functions = choice("SINusoid", "SQUare", "RAMP", "PULSe", "NOISe", "ARBitrary", "DC")
        arb = "[SOURce#:]FUNCtion:ARBitrary"
        self.setting("order", "FORMat:BORDer", "NORM", choice("NORMal", "SWAPped"))
        self.setting("function", "[SOURce#:]FUNCtion", "SIN", functions)
        self.setting("name", arb, DEFAULT_WAVEFORM, str.upper, self._select)
        self.setting("filter", f"{arb}:FILTer", "STEP", choice("NORMal", "STEP", "OFF"))
        self.on(f"{arb}:SRATe?", self._ask_rate)
        self.setting("rate", f"{arb}:SRATe", 40e3, number(1e-6), self._rate)
        self.on("[SOURce#:]DATA:VOLatile:CLEar", lambda call: self._clear(call.suffix))
        self.on("[SOURce#:]DATA:VOLatile:FREE?", lambda call: f"{self._free(call.suffix):+d}")
        self.on("[SOURce#:]DATA:ARBitrary", lambda call: self._store(call, "f4", 1))
        self.on("[SOURce#:]DATA:ARBitrary:DAC", lambda call: self._store(call, "i2", FULL_CODE))

    def _add_bursts(self) -> None:
        sources = choice("IMMediate", "EXTernal", "TIMer", "BUS")
        self.setting("source", "TRIGger#:SOURce", "IMM", sources)
        self.setting("burst", "[SOURce#:]BURSt:STATe", False, switch)
        self.setting("mode", "[SOURce#:]BURSt:MODE", "TRIG", choice("TRIGgered", "GATed"))
        self.setting("cycles", "[SOURce#:]BURSt:NCYCles", 1.0, number(1, 1e8))
        self.setting("trigger_out", "OUTPut:TRIGger[:STATe]", False, switch)
        self.setting("slope", "OUTPut:TRIGger:SLOPe", "POS", choice("POSitive", "NEGative"))
        if self.channels > 1:
            self.setting("trigger_from", "OUTPut:TRIGger:SOURce", "CH1", choice("CH1", "CH2"))
        self.on("*TRG", self._trigger)
        self.on("ABORt", lambda call: setattr(self, "_busy_until", 0.0))

    def _load(self, ohms: float, channel: int) -> float:
        if self.get("limited", channel):
            raise ScpiError(*CONFLICT)
        return ohms if ohms <= 10e3 else INFINITY

    def _limit(self, on: bool, channel: int) -> bool:
        floor, low, high, ceiling = (
            self.get(name, channel) for name in ("floor", "low", "high", "ceiling")
        )
        if on and (low < floor or high > ceiling):
            raise ScpiError(*CONFLICT)
        return on

    def _level(self, name: str, header: str, default: float) -> None:
        def quoted(call: Call) -> float:
            return self.get(name, call.suffix) * divider(self.get("load", call.suffix))

        def adjust(volts: float, channel: int) -> float:
            wanted = volts / divider(self.get("load", channel))
            low, high = -OPEN_CIRCUIT_PEAK_V, OPEN_CIRCUIT_PEAK_V
            if name in ("high", "low") and self.get("limited", channel):
                low, high = self.get("floor", channel), self.get("ceiling", channel)
            if not low - 1e-6 <= wanted <= high + 1e-6:
                self.report(*OUT_OF_RANGE)
            taken = round(min(max(wanted, low), high), 4)
            self._keep_apart(name, taken, channel)
            return taken

        self.on(f"[SOURce#:]{header}?", quoted)
        self.setting(name, f"[SOURce#:]{header}", default, number(), adjust)

    def _keep_apart(self, name: str, volts: float, channel: int) -> None:
        """A level that crosses the other pushes it along."""
        if name in ("high", "low"):
            other, sign = ("low", -1) if name == "high" else ("high", 1)
            if sign * (self.get(other, channel) - volts) < 0.002:
                self.set(other, volts + sign * 0.002, channel)
                self.report(*CONFLICT)

    def _fastest_hz(self, channel: int) -> float:
        unfiltered = self.get("filter", channel) == "OFF"
        return self.model.unfiltered_rate_hz if unfiltered else self.model.max_rate_hz

    def _ask_rate(self, call: Call) -> float:
        if call.arguments and choice("MAXimum")(call.argument):
            return self._fastest_hz(call.suffix)
        return float(self.get("rate", call.suffix))

    def _rate(self, rate_hz: float, channel: int) -> float:
        if rate_hz > self._fastest_hz(channel):
            self.report(*OUT_OF_RANGE)
        return round(min(rate_hz, self._fastest_hz(channel)), 6)

    def _clear(self, channel: int) -> None:
        self._memory[channel] = {DEFAULT_WAVEFORM: 1 - np.exp(-np.linspace(0, 5, 250))}
        self.set("name", DEFAULT_WAVEFORM, channel)

    def _free(self, channel: int) -> int:
        """Memory goes in blocks of 128 points."""
        used = sum(-(-len(points) // 128) * 128 for points in self._memory[channel].values())
        return (self.model.memory_points - used) // 128 * 128

    def _store(self, call: Call, kind: str, full_scale: int) -> None:
        name = call.argument.upper()
        if not re.fullmatch(r"[A-Z]\w{0,11}", name):
            raise ScpiError(*ILLEGAL_VALUE)
        if name in self._memory[call.suffix]:
            raise ScpiError(786, "Specified arb waveform already exists")
        points = self._points(call, kind) / full_scale
        if len(points) < self.model.fewest_points or not (np.abs(points) <= 1).all():
            raise ScpiError(*OUT_OF_RANGE)
        if len(points) > self._free(call.suffix):
            raise ScpiError(781, "Not enough memory to store new arb waveform")
        self._memory[call.suffix][name] = points

    def _points(self, call: Call, kind: str) -> Floats:
        if call.block is None:
            if len(call.arguments) > 1 + 65_536:
                raise ScpiError(-223, "Too much data")
            return np.array([number()(text) for text in call.arguments[1:]])
        dtype = np.dtype((">" if self.get("order") == "NORM" else "<") + kind)
        if len(call.block) % dtype.itemsize:
            raise ScpiError(-161, "Invalid block data")
        return np.frombuffer(call.block, dtype).astype(np.float64)

    def _select(self, name: str, channel: int) -> str:
        if name not in self._memory[channel]:
            raise ScpiError(785, "Specified arb waveform does not exist")
        return name

    def _waveform_v(self, channel: int) -> Floats:
        if self.get("function", channel) == "ARB":
            points = self._memory[channel][self.get("name", channel)]
        else:
            points = np.sin(np.linspace(0, 2 * np.pi, 40, endpoint=False))
        # The levels belong to the waveform's own extremes, not to -1 and +1.
        levels = self.get("low", channel), self.get("high", channel)
        return np.interp(points, (points.min(), points.max()), levels)

    def _trigger(self, call: Call) -> None:
        waiting = [
            channel
            for channel in range(1, self.channels + 1)
            if self.get("burst", channel)
            and (self.get("source", channel), self.get("mode", channel)) == ("BUS", "TRIG")
        ]
        if not waiting or time.monotonic() < self._busy_until:
            raise ScpiError(-211, "Trigger ignored")
        for channel in waiting:
            volts = np.tile(self._waveform_v(channel), int(self.get("cycles", channel)))
            if self.get("filter", channel) != "OFF":
                volts = np.convolve(np.pad(volts, 1, mode="edge"), [0.25, 0.5, 0.25], "valid")
            routed = self.channels == 1 or self.get("trigger_from") == f"CH{channel}"
            edge = self.get("trigger_out") and self.get("slope") == "POS" and routed
            burst = Burst(
                channel, volts * self.get("output", channel), self.get("rate", channel), edge
            )
            self._busy_until = self._on_burst(burst) + time.monotonic()
