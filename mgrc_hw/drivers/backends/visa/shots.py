"""One shot: load a waveform, arm the scope, fire, park, and read a voltage a slot."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.device import Floats, Limits
from mgrc_hw.drivers.backends.visa import ShotsTable, alignment
from mgrc_hw.drivers.backends.visa.alignment import MAX_DRIFT, MAX_LATENCY_S
from mgrc_hw.drivers.backends.visa.generators import Generator
from mgrc_hw.drivers.backends.visa.scope_models import Frame, Scope, Trace
from mgrc_hw.drivers.player import ramp_down
from mgrc_hw.errors import InstrumentFault

LEAD_V = np.zeros(2)
TAIL_V = np.array([-0.002, 0.002, 0.0, 0.0])
"""After the last reading. It gives every waveform both signs, and the generator's least span."""
MARGIN_SLOTS = 4
FEWEST_SLOTS = 256
"""What a shot should hold even at the longest slot."""
STRAIGHT = 0.2
"""For this many time constants, the node's output is nearly a straight line."""
FITTED = 0.75
"""The share of a slot that gives its reading. The generator settles in the rest."""
QUICK_POINTS = 200_000
"""A short shot is sampled more finely, up to this many points or eight times the usual rate."""
GAIN_TOLERANCE = 0.1
LEAST_RANGE_V = 0.2
"""Of the drive's channel. Noise is reckoned in codes, and a finer one would be below the hum."""


@dataclass(frozen=True)
class Shot:
    volts: Floats
    clipped: NDArray[np.bool_]
    step_v: float
    """One code of the reading's channel."""
    loopback: alignment.Loopback
    drive: Trace


class Shots:
    def __init__(
        self,
        generator: Generator,
        scope: Scope,
        table: ShotsTable,
        limits: Limits,
        time_constant_s: float,
    ) -> None:
        self.generator, self.scope, self.table = generator, scope, table
        self.limits = replace(limits, max_drive_v=generator.peak_v)
        self._straight_s = STRAIGHT * time_constant_s
        self.min_slot_s = max(1 / generator.max_rate_hz, table.oversampling / scope.max_rate_hz)
        longest_s = min(table.longest_s, scope.points * self._straight_s / table.oversampling)
        self.max_slot_s = longest_s / FEWEST_SLOTS
        self.slot_s = self.max_slot_s
        self._may_be_on = False

    def set_slot(self, slot_s: float) -> float:
        self.slot_s = 1 / self.generator.set_rate(min(1 / slot_s, self.generator.max_rate_hz))
        return self.slot_s

    @property
    def capacity(self) -> int:
        """The most slots that `take` plays."""
        longest_s = min(self.table.longest_s, self.scope.longest_s(self._interval_s))
        recorded = (longest_s - 2 * self._margin_s) / (1 + MAX_DRIFT) / self.slot_s
        ramps = 2 * len(ramp_down(self.limits.max_drive_v, self.slot_s, self.limits))
        return min(int(recorded), self.generator.points) - ramps - len(LEAD_V) - len(TAIL_V)

    def take(self, volts: Floats) -> Shot:
        """The output is on only in here."""
        rise = ramp_down(volts[0], self.slot_s, self.limits, least=1)[::-1]
        fall = ramp_down(volts[-1], self.slot_s, self.limits)
        sent_v = np.concatenate([LEAD_V, rise, volts, fall, TAIL_V])
        frame, table = self._frame(len(sent_v)), self.scope.table
        with self._parked_after():
            range_v = max(1.1 * np.abs(sent_v).max(), LEAST_RANGE_V * table.drive_probe)
            self.scope.set_range(table.drive_channel, 0, range_v)
            self._may_be_on = True
            self.generator.load(sent_v, 1 / self.slot_s)
            self.scope.capture(frame, self.generator.fire)
            self.park()
            drive = self._trace(table.drive_channel, frame)
            loopback = alignment.align(drive, sent_v, self.slot_s)
            self._judge(loopback, sent_v, drive.step_v)
            reading = self._trace(table.reading_channel, frame)
        ends_s = loopback.timing.times_s(len(LEAD_V) + len(rise) + 1 + np.arange(len(volts)))
        readings_v, clipped = alignment.values_at(reading, ends_s, self._fitted_samples(reading))
        return Shot(readings_v, clipped, reading.step_v, loopback, drive)

    def resting_drive(self) -> Trace:
        """The drive's channel, with nothing played."""
        frame = self._frame(FEWEST_SLOTS // 4)
        self.scope.capture(frame, self.scope.force)
        return self._trace(self.scope.table.drive_channel, frame)

    def park(self) -> None:
        if not self._may_be_on:
            return
        try:
            self.generator.park()
        except InstrumentFault:
            # That closed the link, so this attempt has a fresh connection.
            self.generator.park()
        self._may_be_on = False

    @contextmanager
    def _parked_after(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            cause = f"{error} " if isinstance(error, InstrumentFault) else ""
            try:
                self.park()
            except InstrumentFault as failure:
                self._may_be_on = False
                raise InstrumentFault(
                    f"{cause or f'{failure} '}The generator could not be parked, so turn its "
                    "output off by hand. By itself it rests at 0 V once its burst is over."
                ) from error
            if cause:
                raise InstrumentFault(f"{cause}The output is parked.") from error
            raise

    @property
    def _interval_s(self) -> float:
        return min(self.slot_s, self._straight_s) / self.table.oversampling

    @property
    def _margin_s(self) -> float:
        return MARGIN_SLOTS * self.slot_s + 2 * MAX_LATENCY_S

    def _frame(self, slots: int) -> Frame:
        stop_s = slots * self.slot_s * (1 + MAX_DRIFT) + self._margin_s
        interval_s = np.clip(stop_s / QUICK_POINTS, self._interval_s / 8, self._interval_s)
        return Frame(-self._margin_s, stop_s, float(interval_s))

    def _fitted_samples(self, trace: Trace) -> int:
        return int(FITTED * min(self.slot_s, self._straight_s) / trace.interval_s)

    def _trace(self, channel: int, frame: Frame) -> Trace:
        trace = self.scope.read(channel, frame)
        stop_s = trace.start_s + len(trace.volts) * trace.interval_s
        if trace.start_s > frame.start_s / 2 or stop_s < frame.stop_s - self._margin_s / 2:
            raise InstrumentFault(
                f"The {self.scope.link.name} recorded from {trace.start_s:.6g} to {stop_s:.6g} s, "
                f"not from {frame.start_s:.6g} to {frame.stop_s:.6g} s. Lower shots.longest_s."
            )
        if self._fitted_samples(trace) < 3:
            raise InstrumentFault(
                f"The {self.scope.link.name} took a sample only every {trace.interval_s:.3g} s, "
                "which is too few for a slot. Raise shots.oversampling."
            )
        return trace

    def _judge(self, loopback: alignment.Loopback, sent_v: Floats, step_v: float) -> None:
        """Every shot checks the whole chain: load, byte order, levels, probe and timing."""
        spread_v, noise_v, timing = float(sent_v.std()), 2 * step_v, loopback.timing
        gain_error_v = abs(loopback.gain - 1) * spread_v
        where = f"Channel {self.scope.table.drive_channel} of the scope"
        if abs(loopback.gain) < GAIN_TOLERANCE / 2 and gain_error_v > noise_v:
            raise InstrumentFault(
                f"{where} does not show the drive. Tee the generator's output to it, or name the "
                "right one as scope.drive_channel."
            )
        if gain_error_v > GAIN_TOLERANCE * spread_v + noise_v and (
            loopback.residual_v < abs(loopback.gain) * spread_v / 2
        ):
            raise InstrumentFault(
                f"{where} shows {loopback.gain:.2f} times the drive that was sent. State a "
                "terminator or a low input resistance as generator.load_ohms (or leave that out "
                "if there is none), and a probe as scope.drive_probe."
            )
        excess_drift = max(abs(timing.drift) - MAX_DRIFT, 0)
        slip_s = abs(timing.latency_s) + excess_drift * len(sent_v) * self.slot_s
        if not (loopback.residual_v <= spread_v / 20 + noise_v and slip_s < self._margin_s / 2):
            raise InstrumentFault(
                f"{where} differs from the drive that was sent by {loopback.residual_v:.2g} V RMS, "
                "so the slots cannot be placed. Check the tee and the trigger cable, and that the "
                f"two clocks agree within {MAX_DRIFT * 1e6:g} ppm."
            )
