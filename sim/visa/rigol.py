"""A Rigol DS1000Z oscilloscope."""

import math

import numpy as np

from sim.visa.scope import CHANNELS, Scope, Signal, ladder, three_digits
from sim.visa.scpi import (
    ILLEGAL_VALUE,
    OUT_OF_RANGE,
    Call,
    ScpiError,
    choice,
    definite_block,
    number,
    switch,
)


class DS1000Z(Scope):
    trigger_input = "CHAN4"
    number_format = ".6e"
    error_format = '{:d},"{}"'
    SCREEN_POINTS = 1200

    def __init__(self, resting: Signal, seed: int = 0) -> None:
        super().__init__("RIGOL TECHNOLOGIES,DS1054Z,EMULATED,00.04.04.SP4", resting, seed)
        self.setting("probe", "CHANnel#:PROBe", 10.0, number(0.01, 1000))
        self.setting("vernier", "CHANnel#:VERNier", False, switch)
        self.setting("scale", "CHANnel#:SCALe", 1.0, number(1e-6), self._scale)
        self.setting("time_scale", "TIMebase[:MAIN]:SCALe", 1e-6, number(5e-9, 50), _one_two_five)
        self.setting("position", "TIMebase[:MAIN]:OFFSet", 0.0, number(), self._position)
        self.setting("source", "TRIGger:EDGe:SOURce", "CHAN1", choice(*CHANNELS))
        self.setting("depth", "ACQuire:MDEPth", "AUTO", number(), self._depth)
        self.setting("mode", "WAVeform:MODE", "NORM", choice("NORMal", "MAXimum", "RAW"))
        self.setting("first", "WAVeform:STARt", 1, number(1, 12e6))
        self.setting("last", "WAVeform:STOP", self.SCREEN_POINTS, number(1, 12e6))
        self.on("WAVeform:PREamble?", self._preamble)
        self.on("WAVeform:DATA?", self._data)
        self.on("TFORce", self._force)
        self.on("TRIGger:STATus?", self._status)

    def _status(self, call: Call) -> str:
        running = "AUTO" if self.get("sweep") == "AUTO" else "WAIT"
        # For a moment after :SINGle, it still reports the last acquisition's end.
        return {"running": running, "armed": "WAIT", "capturing": "TD"}.get(self.state, "STOP")

    def _scale(self, volts: float, channel: int) -> float:
        if not 0.001 <= volts / self.get("probe", channel) <= 10:
            raise ScpiError(*OUT_OF_RANGE)
        return (
            three_digits(volts) if self.get("vernier", channel) else _one_two_five(volts, channel)
        )

    def _position(self, seconds: float, channel: int) -> float:
        scale_s = self.get("time_scale")
        return float(np.clip(seconds, -6 * scale_s, 1 if scale_s < 0.2 else 10 * scale_s))

    def _sharers(self) -> int:
        """Memory and rate are split in 1, 2 or 4, and the trigger's channel counts as in use."""
        used = {n for n in range(1, 5) if self.get("shown", n)} | {int(self.get("source")[-1])}
        return 4 if len(used) > 2 else len(used)

    def _depth(self, points: float, channel: int) -> object:
        if points * self._sharers() not in (12e3, 120e3, 1.2e6, 12e6):
            raise ScpiError(*ILLEGAL_VALUE)
        # A stopped scope ignores the command, and says nothing.
        return self.get("depth") if self.state == "stopped" else int(points)

    def _sampling(self) -> tuple[float, int]:
        depth = 12_000 // self._sharers() if self.get("depth") == "AUTO" else self.get("depth")
        return max(12 * self.get("time_scale") / depth, self._sharers() / 1e9), depth

    def _centre_s(self) -> float:
        return float(self.get("position"))

    def _view(self) -> tuple[int, int]:
        """The points that can be read, and how many samples lie between two of them."""
        total = self._finished().points
        points = self.SCREEN_POINTS if self.get("mode") == "NORM" else total
        return points, total // points

    def _vertical(self) -> tuple[float, int]:
        step_v = self.get("scale", self._channel) / 25
        return step_v, round(self.get("offset", self._channel) / step_v)

    def _preamble(self, call: Call) -> tuple[object, ...]:
        record, (points, stride) = self._finished(), self._view()
        kind = int(self.get("format") == "WORD"), ("NORM", "MAX", "RAW").index(self.get("mode"))
        x = (record.interval_s * stride, record.start_s, 0)
        return (*kind, points, 1, *x, *self._vertical(), 127)

    def _data(self, call: Call) -> bytes:
        (points, stride), (step_v, origin) = self._view(), self._vertical()
        word = self.get("format") == "WORD"
        first, last = int(self.get("first")), int(self.get("last"))
        if not first <= last <= points or last - first >= (125_000 if word else 250_000):
            self.report(*OUT_OF_RANGE)
            return definite_block(b"", 9)
        codes = self._digitised(np.arange(first - 1, last) * stride, step_v, 127 + origin)
        return definite_block(codes.astype("<u2" if word else "u1").tobytes(), 9)


def _one_two_five(value: float, channel: int) -> float:
    return min(ladder((1, 2, 5)), key=lambda step: abs(math.log(step / value)))
