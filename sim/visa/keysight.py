"""A Keysight InfiniiVision oscilloscope."""

import math

import numpy as np

from sim.visa.scope import CHANNELS, Scope, Signal, ladder, three_digits
from sim.visa.scpi import (
    OUT_OF_RANGE,
    Call,
    ScpiError,
    choice,
    definite_block,
    grammar,
    number,
    switch,
)


class InfiniiVision(Scope):
    trigger_input = "EXT"
    number_format = "+.8E"
    RATES_HZ = tuple(rate for rate in ladder((1, 1.25, 2, 2.5, 4, 5, 6.25)) if rate <= 2.5e9)

    def __init__(self, resting: Signal, seed: int = 0) -> None:
        super().__init__("KEYSIGHT TECHNOLOGIES,DSO-X 3024T,EMULATED,07.50", resting, seed)
        self.memory_points = 4_000_000
        """Shared by the channels of a pair."""
        self.holes = 0
        """How many points in the middle of each record were never acquired."""
        self._arm_event = False
        self.setting("probe", "CHANnel#:PROBe", 1.0, number(0.1, 10_000))
        self.setting("range", "CHANnel#:RANGe", 40.0, number(), self._range)
        self.setting("time_mode", "TIMebase:MODE", "MAIN", choice("MAIN"))
        self.setting(
            "span", "TIMebase:RANGe", 1e-3, number(2e-8, 500), lambda s, _: three_digits(s)
        )
        self.setting("position", "TIMebase:POSition", 0.0, number(-500, 500))
        self.setting("reference", "TIMebase:REFerence", "CENT", choice("LEFT", "CENTer", "RIGHt"))
        self.setting("source", "TRIGger[:EDGE]:SOURce", "CHAN1", choice(*CHANNELS, "EXTernal"))
        self.setting("unsigned", "WAVeform:UNSigned", True, switch)
        self.setting("order", "WAVeform:BYTeorder", "MSBF", choice("MSBFirst", "LSBFirst"))
        self.setting("mode", "WAVeform:POINts:MODE", "NORM", choice("NORMal", "MAXimum", "RAW"))
        self.on("WAVeform:POINts?", lambda call: len(self._index()))
        self.setting("points", "WAVeform:POINts", 1000, self._points)
        self.on("WAVeform:PREamble?", self._preamble)
        self.on("WAVeform:DATA?", self._data)
        self.on("TRIGger:FORCe", self._force)
        self.on("AER?", self._read_arm_event)
        self.on("OPERegister:CONDition?", lambda call: f"{8 * (self.state != 'stopped'):+d}")

    def _enter(self, state: str, for_s: float = math.inf) -> None:
        super()._enter(state, for_s)
        # The register is sticky, and a running scope arms itself all the time.
        if state in ("armed", "running"):
            self._arm_event = True

    def _read_arm_event(self, call: Call) -> bool:
        running = self.state == "running"
        was_armed, self._arm_event = self._arm_event, running
        return was_armed

    def _range(self, volts: float, channel: int) -> float:
        if not 0.008 <= volts / self.get("probe", channel) <= 40:
            raise ScpiError(*OUT_OF_RANGE)
        return three_digits(volts)

    def _points(self, text: str) -> float:
        return math.inf if grammar("MAXimum").fullmatch(text) else number(100, 8e6)(text)

    def _sampling(self) -> tuple[float, int]:
        shared = any(self.get("shown", n) and self.get("shown", n + 1) for n in (1, 3))
        depth, span_s = self.memory_points // (1 + shared), self.get("span")
        rate_hz = max(rate for rate in self.RATES_HZ if rate * span_s <= depth * (1 + 1e-9))
        return 1 / rate_hz, round(rate_hz * span_s)

    def _centre_s(self) -> float:
        divisions = {"LEFT": 4, "CENT": 0, "RIGH": -4}[self.get("reference")]
        return float(self.get("position") + divisions * self.get("span") / 10)

    def _index(self) -> range:
        """A request for fewer points is met by whole-number thinning, so it may fall short."""
        total = self._finished().points
        most = min(self.get("points"), 62_500 if self.get("mode") == "NORM" else total)
        return range(0, total, math.ceil(total / most))

    def _step_v(self) -> float:
        return float(self.get("range", self._channel)) / 200

    def _preamble(self, call: Call) -> tuple[object, ...]:
        record, index = self._finished(), self._index()
        word = self.get("format") == "WORD"
        scale = 256 if word else 1
        x = (record.interval_s * index.step, record.start_s, 0)
        zero = 128 * scale * self.get("unsigned")
        y = (self._step_v() / scale, self.get("offset", self._channel), zero)
        return (int(word), 0, len(index), 1, *x, *y)

    def _data(self, call: Call) -> bytes:
        index, step_v = self._index(), self._step_v()
        zero = 128 - self.get("offset", self._channel) / step_v
        # Code 0 is kept for holes, so a trace clips at 1.
        codes = np.maximum(self._digitised(np.arange(0, index.stop, index.step), step_v, zero), 1)
        codes[len(codes) // 2 :][: self.holes] = 0
        if not self.get("unsigned"):
            codes ^= 0x80
        if self.get("format") == "WORD":
            order = ">" if self.get("order") == "MSBF" else "<"
            return definite_block((codes.astype(np.uint16) << 8).astype(f"{order}u2").tobytes(), 8)
        return definite_block(codes.tobytes(), 8)
