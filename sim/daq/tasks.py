"""NI-DAQmx tasks: their settings, their buffers, and the errors that these give."""

import math
from dataclasses import dataclass, field

import numpy as np
from nidaqmx.error_codes import DAQmxErrors as Code

from mgrc_hw.device import Floats
from sim.daq.models import AO_CLOCK, Model


class DriverError(Exception):
    def __init__(self, code: int, detail: str = "") -> None:
        super().__init__(f"{Code(code).name.replace('_', ' ').capitalize()}. {detail}".strip())
        self.code = int(code)


@dataclass(frozen=True)
class Channel:
    name: str
    low_v: float
    """With `high_v`, what was asked for."""
    high_v: float
    range_v: float


@dataclass
class Task:
    model: Model
    name: str
    is_output: bool = False
    channels: list[Channel] = field(default_factory=list)
    requested_hz: float | None = None
    """None for a task that works on demand."""
    source: str = ""
    exported_to: str = ""
    delay_s: float = 0.0
    """From a clock edge to the conversion."""
    convert_hz: float | None = None
    continuous: bool = False
    samples: int = 1000
    buffer_size: int | None = None
    regenerates: bool = True
    committed: bool = False
    running: bool = False
    error: Code | None = None
    """What stopped the hardware. The next call reports it."""
    clocked: int = 0
    """Samples generated or acquired since the start."""
    phase: float = 0.0
    buffer: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def rate_hz(self) -> float:
        """The output takes the nearest divisor, and the input cuts its fraction off."""
        if self.requested_hz is None:
            raise DriverError(Code.ATTRIBUTE_NOT_SUPPORTED_IN_TASK_CONTEXT)
        if self.source:
            return self.requested_hz
        divisor = self.model.timebase_hz / self.requested_hz
        return self.model.timebase_hz / max(1, int(divisor + (0.5 if self.is_output else 1e-9)))

    @property
    def interval_s(self) -> float:
        """From one channel's conversion to the next. Left alone, the driver pads it by 10 us."""
        model, count = self.model, len(self.channels)
        if not model.delays_conversion:
            return 0.0
        if self.convert_hz:
            return round(model.timebase_hz / self.convert_hz) / model.timebase_hz
        return min(1 / model.ai_multi_hz + 10e-6, 1 / (self.requested_hz or 1) / count)

    @property
    def ticking(self) -> bool:
        return self.running and self.requested_hz is not None and not (self.error or self.done)

    @property
    def done(self) -> bool:
        return not self.continuous and self.clocked >= self.samples

    def verify(self) -> None:
        model = self.model
        if not self.channels:
            raise DriverError(Code.CAN_NOT_PERFORM_OP_WHEN_NO_CHANS_IN_TASK)
        if self.requested_hz is None:
            return
        if self.is_output:
            if model.ao_hz is None:
                raise DriverError(Code.INVALID_ATTRIBUTE_VALUE, "Property: SampTimingType")
            if self.rate_hz > model.ao_hz * (1 + 1e-9):
                raise DriverError(Code.SAMP_RATE_TOO_HIGH)
        else:
            count = len(self.channels)
            each_s = 1 / (model.ai_single_hz if count == 1 else model.ai_multi_hz)
            if count > 1 and self.convert_hz and self.interval_s < each_s * (1 - 1e-9):
                raise DriverError(Code.AI_CONV_RATE_TOO_HIGH)
            scan_s = (
                count * max(each_s, self.interval_s) if count > 1 and self.interval_s else each_s
            )
            if self.rate_hz * (scan_s + self.delay_s) > 1 + 1e-9:
                raise DriverError(Code.SAMPLE_RATE_NUM_CHANS_CONVERT_PERIOD_COMBO)

    def check_routes(self) -> None:
        source = self.source.casefold()
        if source and source != AO_CLOCK.casefold() and "/pfi" not in source:
            raise DriverError(Code.INVALID_ROUTING_SOURCE_TERMINAL_NAME_ROUTING)
        if (source == AO_CLOCK.casefold() and not self.model.routes_clock) or (
            self.exported_to and not self.model.exports_clock
        ):
            raise DriverError(Code.ROUTE_NOT_SUPPORTED_BY_HW_ROUTING)

    def raise_pending(self) -> None:
        if self.error:
            raise DriverError(self.error)

    def ticks_in(self, seconds: float) -> int:
        self.phase += seconds * self.rate_hz
        ticks = math.floor(self.phase + 1e-6)
        self.phase -= ticks
        return self._within_count(ticks)

    def generate(self, ticks: int) -> Floats:
        """The next samples of an output's buffer; fewer, if it runs dry."""
        if self.regenerates:
            volts = self.buffer[(self.clocked + np.arange(ticks)) % len(self.buffer)]
        else:
            volts, self.buffer = self.buffer[:ticks], self.buffer[ticks:]
            if len(volts) < ticks:
                self.error = Code.GEN_STOPPED_TO_PREVENT_REGEN_OF_OLD_SAMPLES
        self.clocked += len(volts)
        return volts

    def acquire(self, scans: Floats) -> None:
        """Add (samples, channels) readings to an input's buffer."""
        scans = scans[: self._within_count(len(scans))]
        self.clocked += len(scans)
        self.buffer = np.concatenate([self.buffer, scans.ravel()])
        if self.waiting > (self.buffer_size or max(self.samples, 1000)):
            self.error = Code.SAMPLES_NO_LONGER_AVAILABLE

    @property
    def waiting(self) -> int:
        return len(self.buffer) // len(self.channels)

    def stop(self) -> None:
        self.running, self.error, self.clocked, self.phase = False, None, 0, 0.0
        self.buffer = np.empty(0)

    def _within_count(self, ticks: int) -> int:
        return ticks if self.continuous else min(ticks, self.samples - self.clocked)
