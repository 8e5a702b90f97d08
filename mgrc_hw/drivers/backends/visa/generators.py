"""Arbitrary waveform generators. Another model is a subclass of `Generator` in `GENERATORS`."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.drivers.backends.visa import GeneratorTable
from mgrc_hw.drivers.backends.visa.link import Link
from mgrc_hw.errors import InstrumentFault


class Generator(ABC):
    """Plays a waveform once on command, with a rising edge at its trigger output as it starts."""

    family: ClassVar[str]
    identifies_as: ClassVar[str]
    """A pattern that the reply to `*IDN?` holds."""
    bits: int
    points: int
    """The longest waveform."""
    max_rate_hz: float
    peak_v: float
    """The most that it will put out, which is no more than `max_drive_v`."""

    def __init__(self, link: Link, table: GeneratorTable, max_drive_v: float) -> None:
        self.link, self.table = link, table
        self.set_up(max_drive_v)

    @abstractmethod
    def set_up(self, max_drive_v: float) -> None:
        """Turn the output off, reach a known state, and fill in the attributes above."""

    @abstractmethod
    def set_rate(self, rate_hz: float) -> float:
        """Return the rate as read back."""

    @abstractmethod
    def load(self, volts: Floats, rate_hz: float) -> None:
        """Turn the output on, waiting. `volts` takes both signs, and starts and ends at 0."""

    @abstractmethod
    def fire(self) -> None:
        """Start the waveform, and return at once."""

    @abstractmethod
    def park(self) -> None:
        """Turn the output off, and raise `InstrumentFault` unless the instrument confirms it."""


class Trueform(Generator):
    family = "Keysight 33500 or 33600"
    identifies_as = r"^(Agilent|Keysight)[^,]*, ?33[56]\d\d"
    FEWEST_POINTS = 32
    MOST_POINTS = 1_000_000
    FULL_CODE = 32767

    def set_up(self, max_drive_v: float) -> None:
        link, channel, ohms = self.link, self.table.channel, self.table.load_ohms
        source, output = self._source, self._output = f":SOUR{channel}", f":OUTP{channel}"
        self.bits = 14 if "336" in link.identity.split(",")[1] else 16
        self.peak_v = min(max_drive_v, 10 * ohms / (ohms + 50) if ohms else 10.0)
        link.write("*CLS", f"{output} OFF", "*RST", f"{source}:VOLT:LIM:STAT OFF")
        # Levels are quoted for this load. At the default of 50 ohms, a rig would get double.
        link.write(f"{output}:LOAD {ohms or 'INF'}")
        self._confirm(f"{output}:LOAD?", ohms or 9.9e37, 0.5)
        # Limits cannot be turned on while the levels, 0.1 V after a reset, lie outside them.
        link.write(
            f"{source}:VOLT:HIGH {min(self.peak_v / 2, 0.1):.9g}",
            f"{source}:VOLT:LOW {-min(self.peak_v / 2, 0.1):.9g}",
            f"{source}:VOLT:LIM:HIGH {self.peak_v:.9g}",
            f"{source}:VOLT:LIM:LOW {-self.peak_v:.9g}",
            f"{source}:VOLT:LIM:STAT ON",
            ":FORM:BORD NORM",
            f"{source}:DATA:VOL:CLE",
            f"{source}:FUNC:ARB:FILT OFF",
        )
        if channel != 1:
            link.write(f":OUTP:TRIG:SOUR CH{channel}")
        self.points = min(self.MOST_POINTS, int(link.number(f"{source}:DATA:VOL:FREE?")))
        self.max_rate_hz = link.number(f"{source}:FUNC:ARB:SRAT? MAX")

    def set_rate(self, rate_hz: float) -> float:
        self.link.write(f"{self._source}:FUNC:ARB:SRAT {rate_hz:.15g}")
        return self.link.number(f"{self._source}:FUNC:ARB:SRAT?")

    def load(self, volts: Floats, rate_hz: float) -> None:
        link, source = self.link, self._source
        low, high = float(volts.min()), float(volts.max())
        # The codes span the whole range, so it does not matter whether the instrument ties the
        # levels to the ends of that range or to the waveform's own extremes.
        padded = np.pad(volts, (0, max(0, self.FEWEST_POINTS - len(volts))))
        codes = np.rint(np.interp(padded, (low, high), (-self.FULL_CODE, self.FULL_CODE)))
        link.write(f"{source}:BURS:STAT OFF", f"{source}:DATA:VOL:CLE")
        link.write_block(f"{source}:DATA:ARB:DAC MGRC", codes.astype(">i2").tobytes())
        link.write(
            f"{source}:FUNC:ARB MGRC",
            f"{source}:FUNC ARB",
            f"{source}:VOLT:HIGH {high:.9g}",
            f"{source}:VOLT:LOW {low:.9g}",
            f"{source}:FUNC:ARB:SRAT {rate_hz:.15g}",
            f"{source}:FUNC:ARB:FILT OFF",
            f"{source}:BURS:MODE TRIG",
            f"{source}:BURS:NCYC 1",
            f":TRIG{self.table.channel}:SOUR BUS",
            ":OUTP:TRIG:SLOP POS",
            ":OUTP:TRIG ON",
            f"{source}:BURS:STAT ON",
        )
        four_digits_v = 1e-3 * max(high - low, 1)
        self._confirm(f"{source}:VOLT:HIGH?", high, four_digits_v)
        self._confirm(f"{source}:VOLT:LOW?", low, four_digits_v)
        self._confirm(f"{source}:FUNC:ARB:SRAT?", rate_hz, 1e-9 * rate_hz)
        link.write(f"{self._output} ON")
        link.ask("*OPC?")

    def fire(self) -> None:
        self.link.write("*TRG")

    def park(self) -> None:
        # No look at the error queue comes first: an old error must not stand in the way.
        self.link.send(f"{self._output} OFF")
        self._confirm(f"{self._output}?", 0, 0)
        self.link.write("*CLS", ":ABOR")

    def _confirm(self, query: str, expected: float, tolerance: float) -> None:
        found = self.link.number(query)
        if not math.isclose(found, expected, abs_tol=tolerance):
            raise InstrumentFault(
                f"The {self.link.name} answers `{query}` with {found:.9g}, but was set to "
                f"{expected:.9g}. Leave its front panel alone during a run, and close any other "
                "program that talks to it."
            )


GENERATORS: list[type[Generator]] = [Trueform]
