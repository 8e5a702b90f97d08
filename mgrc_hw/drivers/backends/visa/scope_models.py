"""The oscilloscopes. Another model is a subclass of `Scope` in `SCOPES`."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.device import Floats
from mgrc_hw.drivers.backends.visa import ScopeTable
from mgrc_hw.drivers.backends.visa.link import Link
from mgrc_hw.errors import BadInput, InstrumentFault

TRIGGER_LEVEL_V = 1.0
"""Below the high level of a 3.3 V output, even into 50 ohms."""
ONE_TWO_FIVE = [float(f"{step}e{power}") for power in range(-9, 10) for step in (1, 2, 5)]


@dataclass(frozen=True)
class Frame:
    """The least that a record must hold, in seconds from the trigger."""

    start_s: float
    stop_s: float
    interval_s: float

    @property
    def span_s(self) -> float:
        return self.stop_s - self.start_s


@dataclass(frozen=True)
class Trace:
    volts: Floats
    clipped: NDArray[np.bool_]
    start_s: float
    interval_s: float
    step_v: float
    """One code."""


class Preamble(NamedTuple):
    format: float
    type: float
    points: float
    averages: float
    xinc: float
    xorigin: float
    xref: float
    yinc: float
    yorigin: float
    yref: float

    @property
    def start_s(self) -> float:
        return self.xorigin - self.xref * self.xinc


class Scope(ABC):
    family: ClassVar[str]
    identifies_as: ClassVar[str]
    """A pattern that the reply to `*IDN?` holds."""
    bits = 8
    max_rate_hz: float
    points: int
    """The longest record, with the bench's channels on."""
    trigger_input: str
    """As the front panel names it."""

    def __init__(self, link: Link, table: ScopeTable) -> None:
        self.link, self.table = link, table
        self.set_up()
        self.set_range(table.reading_channel, table.centre_v, table.range_v)

    @abstractmethod
    def set_up(self) -> None:
        """Reach a known state that triggers on a rising edge, and fill in the attributes above."""

    @abstractmethod
    def set_range(self, channel: int, centre_v: float, range_v: float) -> None:
        """Show `centre_v` plus and minus `range_v`."""

    @abstractmethod
    def start(self, frame: Frame) -> None:
        """Begin a single acquisition that covers the frame."""

    @abstractmethod
    def is_armed(self) -> bool: ...

    @abstractmethod
    def force(self) -> None:
        """Trigger now."""

    @abstractmethod
    def is_done(self) -> bool: ...

    @abstractmethod
    def read(self, channel: int, frame: Frame) -> Trace: ...

    def longest_s(self, interval_s: float) -> float:
        """The longest frame that can be sampled about this finely."""
        return self.points * interval_s

    def capture(self, frame: Frame, fire: Callable[[], None]) -> None:
        """Arm, call `fire` once a trigger would count, and wait for the record."""
        self.start(frame)
        # A coarse timebase can make the record several times as long as the frame.
        patience_s = self.link.timeout_s + 3 * frame.span_s
        where = f"the scope's {self.trigger_input}"
        remedy = f"Check that only the generator's trigger output is plugged into {where}."
        self._await(self.is_armed, patience_s, "arm", remedy)
        fire()
        remedy = f"Connect Ext Trig, on the back of the generator, to {where}."
        self._await(self.is_done, patience_s, "trigger", remedy)

    def _await(self, met: Callable[[], bool], within_s: float, verb: str, remedy: str) -> None:
        deadline, pause_s = time.monotonic() + within_s, 0.001
        while time.monotonic() < deadline:
            if met():
                return
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, 0.05)
        if not met():
            raise InstrumentFault(
                f"The {self.link.name} did not {verb} within {within_s:.3g} s. {remedy}"
            )

    def _reset(self, probes: dict[int, float]) -> None:
        """Show only the channels of `probes`, each with its attenuation."""
        self.link.write("*CLS", "*RST")
        self.link.ask("*OPC?")
        for channel, probe in probes.items():
            name = f":CHAN{channel}"
            self.link.write(f"{name}:DISP ON", f"{name}:COUP DC", f"{name}:PROB {probe:g}")
        if 1 not in probes:
            self.link.write(":CHAN1:DISP OFF")

    def _probes(self, trigger_channel: int | None) -> dict[int, float]:
        probes = {self.table.reading_channel: self.table.reading_probe}
        probes[self.table.drive_channel] = self.table.drive_probe
        return probes | ({trigger_channel: 1.0} if trigger_channel else {})

    def _trigger_on(self, channel: int | None) -> None:
        """None is the external trigger input."""
        self.trigger_input = f"channel {channel}" if channel else "external trigger input"
        if channel:
            self.set_range(channel, 0, 4)
        self.link.write(
            ":ACQ:TYPE NORM",
            ":TRIG:MODE EDGE",
            f":TRIG:EDGE:SOUR {f'CHAN{channel}' if channel else 'EXT'}",
            ":TRIG:EDGE:SLOP POS",
            f":TRIG:EDGE:LEV {TRIGGER_LEVEL_V}",
            ":TRIG:SWE NORM",
        )

    def _preamble(self) -> Preamble:
        preamble = Preamble(*self.link.numbers(":WAV:PRE?", len(Preamble._fields)))
        if not (preamble.format == 0 and preamble.xinc > 0 and preamble.yinc > 0):
            raise InstrumentFault(
                f"The {self.link.name} describes its record as {preamble}, which is not the bytes "
                "that were asked for. Update its firmware, and run again."
            )
        return preamble

    def _codes(self, points: int) -> NDArray[np.uint8]:
        data = self.link.read_block(":WAV:DATA?")
        if len(data) != points:
            raise InstrumentFault(
                f"The {self.link.name} sent {len(data):,} of {points:,} points. Run again, over "
                "LAN if this was USB."
            )
        return np.frombuffer(data, np.uint8)


class InfiniiVision(Scope):
    family = "Keysight InfiniiVision"
    identifies_as = (
        r"^(Agilent|Keysight)[^,]*, ?((DSO|MSO|EDU)-?X ?[1-6]\d{3}|[DM]SO[5-7]\d{3}[AB])"
    )
    max_rate_hz = 1e9
    RUNNING = 1 << 3
    SPARE = 1.02
    """The timebase is rounded."""

    def set_up(self) -> None:
        self._reset(self._probes(self.table.trigger_channel))
        self._trigger_on(self.table.trigger_channel)
        self.link.write(":TIM:MODE MAIN", ":TIM:REF CENT", ":WAV:FORM BYTE", ":WAV:UNS ON")
        # Memory depends on the model, its licences and the channels in use, so fill it and look.
        self.capture(Frame(0, 0.02 / self.SPARE, 0), self.force)
        self._select(self.table.reading_channel, "MAX")
        self.points = int(self.link.number(":WAV:POIN?") / self.SPARE)

    def set_range(self, channel: int, centre_v: float, range_v: float) -> None:
        name = f":CHAN{channel}"
        self.link.write(f"{name}:RANG {2 * range_v:.4g}", f"{name}:OFFS {centre_v:.6g}")

    def start(self, frame: Frame) -> None:
        centre_s = frame.start_s + frame.span_s / 2
        self.link.write(":STOP", f":TIM:RANG {self.SPARE * frame.span_s:.6g}")
        self.link.write(f":TIM:POS {centre_s:.9g}")
        self.link.ask("*OPC?")
        self.is_armed()  # reading the register clears it
        self.link.write(":SING")

    def is_armed(self) -> bool:
        return self.link.number(":AER?") == 1

    def force(self) -> None:
        self.link.write(":TRIG:FORC")

    def is_done(self) -> bool:
        return not int(self.link.number(":OPER:COND?")) & self.RUNNING

    def read(self, channel: int, frame: Frame) -> Trace:
        # The scope thins its record by a whole number, and may return half of what is asked for.
        wanted = _at_least(max(1000, 2 * frame.span_s / frame.interval_s))
        self._select(channel, f"{wanted:.0f}" if wanted < self.points else "MAX")
        preamble = self._preamble()
        codes = self._codes(int(preamble.points))
        inside = (np.array([frame.start_s, frame.stop_s]) - preamble.start_s) / preamble.xinc
        if holes := np.count_nonzero(codes[slice(*np.maximum(inside, 0).astype(int))] == 0):
            raise InstrumentFault(
                f"The {self.link.name} left {holes:,} points of its record unacquired. Leave its "
                "front panel alone during a run, and run again."
            )
        volts = (codes - preamble.yref) * preamble.yinc + preamble.yorigin
        clipped = (codes == 1) | (codes == 255)
        return Trace(volts, clipped, preamble.start_s, preamble.xinc, preamble.yinc)

    def _select(self, channel: int, points: str) -> None:
        # MAX also changes the mode, and a number is judged by the mode in force.
        raw = ":WAV:POIN:MODE RAW"
        self.link.write(f":WAV:SOUR CHAN{channel}", raw, f":WAV:POIN {points}", raw)


class DS1000Z(Scope):
    family = "four-channel Rigol DS1000Z"
    identifies_as = r"^Rigol[^,]*, ?(DS|MSO)1\d\d4Z"
    # The trigger takes a third channel, which leaves a quarter of the rate and of the memory.
    max_rate_hz = 250e6
    DEPTHS = (3_000, 30_000, 300_000, 3_000_000)
    points = DEPTHS[-1]
    DIVISIONS = 12
    USABLE_DIVISIONS = 11.8
    CHUNK_POINTS = 250_000

    def set_up(self) -> None:
        trigger = self.table.trigger_channel or 4
        probes = self._probes(trigger)
        if len(probes) < 3:
            raise BadInput(
                f"The {self.link.name} has no external trigger input, and channel 4 is taken. "
                "Name a free channel as scope.trigger_channel in the bench file."
            )
        self._reset(probes)
        self.link.write(*(f":CHAN{channel}:VERN ON" for channel in probes))
        self._trigger_on(trigger)

    def set_range(self, channel: int, centre_v: float, range_v: float) -> None:
        name = f":CHAN{channel}"
        self.link.write(f"{name}:SCAL {range_v / 4:.4g}", f"{name}:OFFS {0 - centre_v:.6g}")

    def longest_s(self, interval_s: float) -> float:
        ideal_s = self.points * interval_s / self.DIVISIONS
        scale_s = max(step for step in ONE_TWO_FIVE if step <= ideal_s * (1 + 1e-9))
        return self.USABLE_DIVISIONS * scale_s

    def start(self, frame: Frame) -> None:
        scale_s = _at_least(frame.span_s / self.USABLE_DIVISIONS)
        needed = self.DIVISIONS * scale_s / frame.interval_s
        depth = next((depth for depth in self.DEPTHS if depth >= needed), self.points)
        # The depth can be changed only while the scope runs.
        self.link.write(":RUN", ":TRIG:SWE NORM", f":TIM:SCAL {scale_s:g}", f":ACQ:MDEP {depth}")
        centre_s = frame.start_s + scale_s * self.USABLE_DIVISIONS / 2
        self.link.write(f":TIM:OFFS {centre_s:.9g}", ":STOP")
        # Running and armed both read as WAIT, so the scope is seen to stop in between.
        self._await(self.is_done, self.link.timeout_s, "stop", "Restart it.")
        self.link.write(":SING")

    def is_armed(self) -> bool:
        return self.link.ask(":TRIG:STAT?") == "WAIT"

    def force(self) -> None:
        self.link.write(":TFOR")

    def is_done(self) -> bool:
        return self.link.ask(":TRIG:STAT?") == "STOP"

    def read(self, channel: int, frame: Frame) -> Trace:
        self.link.write(":STOP", f":WAV:SOUR CHAN{channel}", ":WAV:MODE RAW", ":WAV:FORM BYTE")
        # The preamble must not describe the last chunk of the read before.
        self.link.write(":WAV:STAR 1")
        preamble, depth = self._preamble(), int(self.link.number(":ACQ:MDEP?"))
        needed = math.ceil((frame.stop_s - preamble.start_s) / preamble.xinc) + 1
        total, chunks = max(1, min(depth, needed)), []
        for first in range(0, total, self.CHUNK_POINTS):
            last = min(first + self.CHUNK_POINTS, total)
            self.link.write(f":WAV:STOP {last}", f":WAV:STAR {first + 1}")
            chunks.append(self._codes(last - first))
        codes = np.concatenate(chunks)
        volts = (codes - preamble.yorigin - preamble.yref) * preamble.yinc
        clipped = (codes == 0) | (codes == 255)
        return Trace(volts, clipped, preamble.start_s, preamble.xinc, preamble.yinc)


def _at_least(value: float) -> float:
    return next(step for step in ONE_TWO_FIVE if step >= value * (1 - 1e-9))


SCOPES: list[type[Scope]] = [InfiniiVision, DS1000Z]
