"""One output and its inputs on one sample clock, parked whatever happens."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import nidaqmx
import numpy as np
from nidaqmx.constants import AcquisitionType, DigitalWidthUnits, RegenerationMode, TaskMode
from nidaqmx.constants import TerminalConfiguration as Terminals
from nidaqmx.errors import DaqError, DaqWarning, Error
from nidaqmx.stream_readers import AnalogMultiChannelReader, AnalogSingleChannelReader
from nidaqmx.stream_writers import AnalogSingleChannelWriter

from mgrc_hw.device import Floats, Limits
from mgrc_hw.drivers.backends.nidaq import CardTable
from mgrc_hw.drivers.backends.nidaq.link import Link, ask, explain
from mgrc_hw.drivers.drive_check import NEGLIGIBLE
from mgrc_hw.errors import InstrumentFault

LONGEST_TRANSFER = 1 << 18
"""Samples in one read or write: half of what gRPC's default message size allows."""
LONGEST_WAIT_S = 0.25
"""Of one read. Ctrl-C cannot interrupt the driver, so parking waits this long at most."""
LONGEST_SCAN_INTERVAL_S = 100e-6
"""By default a scan takes half a sample, so that the multiplexer settles, but is no slower."""
_TERMINALS = {
    "differential": Terminals.DIFF,
    "rse": Terminals.RSE,
    "nrse": Terminals.NRSE,
    "pseudodifferential": Terminals.PSEUDO_DIFF,
}


@dataclass(frozen=True)
class Input:
    names: tuple[str, ...]
    terminals: Terminals
    range_v: float
    """As the card chose it."""
    bits: int

    @property
    def name(self) -> str:
        return ", ".join(self.names)


class Card:
    def __init__(self, link: Link, table: CardTable, limits: Limits) -> None:
        self.table, self._link = table, link
        self._may_be_driving = self._parking_failed = False
        with self.calls():
            self.abilities = ask(link, table, limits.max_drive_v)
        reach_v = min(limits.max_drive_v, self.abilities.output_range_v)
        self.limits = replace(limits, max_drive_v=reach_v)
        with self.parked_afterwards(), self.calls():
            self.output_bits = round(self._output_task().ao_channels[0].ao_resolution)
            # A killed run leaves its last voltage behind.
            self.hold(0.0)
            self.input = self._verified(
                table.inputs, _TERMINALS[table.terminals], table.input_range_v
            )
            self.loopback = self._find_loopback()
            # Only playing something shows that the clock reaches the input.
            tasks = self.clocked(self.input, self.achieved_rate(1000.0), 8, continuous=False)
            tasks.exchange(np.zeros(8))

    @contextmanager
    def calls(self) -> Iterator[None]:
        """Around calls of the driver: an error or a warning parks the output and is explained."""
        try:
            with warnings.catch_warnings(action="error", category=DaqWarning):
                yield
        except (Error, DaqWarning) as error:
            sentences = [explain(error, self.table)]
            was_driving, failure = self._may_be_driving, self._park()
            if was_driving:
                sentences.append(self._unparked() if failure else "The output is parked.")
            raise InstrumentFault(" ".join(sentences)) from error

    @contextmanager
    def parked_afterwards(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.park()

    def park(self) -> None:
        """Stop both tasks, and write 0 V, since an output keeps its last voltage."""
        reported = self._parking_failed
        if (error := self._park()) and not reported:
            raise InstrumentFault(f"{explain(error, self.table)} {self._unparked()}") from error

    def close(self) -> None:
        try:
            self.park()
        finally:
            self._link.close()

    def hold(self, volts: float) -> None:
        """Write one voltage on demand."""
        self._may_be_driving |= volts != 0
        writer = AnalogSingleChannelWriter(self._output_task().out_stream, auto_start=True)
        writer.write_one_sample(volts, self.table.timeout_s)
        self._link.clear("ao")

    def measure(self, source: Input, samples: int = 16) -> float:
        """The mean of some readings on demand."""
        reader = AnalogSingleChannelReader(self._input_task(source).in_stream)
        volts = [reader.read_one_sample(self.table.timeout_s) for _ in range(samples)]
        self._link.clear("ai")
        return float(np.mean(volts))

    def achieved_rate(self, rate_hz: float) -> float:
        """Only the timebase over a whole number can be had."""
        timing = self._output_task().timing
        rate_hz = min(max(rate_hz, self.abilities.min_rate_hz), self.abilities.max_rate_hz)
        timing.cfg_samp_clk_timing(rate_hz, sample_mode=AcquisitionType.FINITE, samps_per_chan=2)
        return float(timing.samp_clk_rate)

    def lead_s(self, rate_hz: float) -> float:
        """How long before an edge a late conversion starts. The card rounds that time."""
        return max(1.2 * self.abilities.conversion_s, 0.005 / rate_hz)

    def scan_interval_s(self, rate_hz: float) -> float:
        unhurried_s = min(0.5 / rate_hz / len(self.table.inputs), LONGEST_SCAN_INTERVAL_S)
        return self.table.scan_interval_s or max(self.abilities.scan_interval_s, unhurried_s)

    def clocked(
        self, source: Input, rate_hz: float, samples: int, continuous: bool, late: bool = False
    ) -> "Clocked":
        """Tasks for `samples` at a time, or for an endless stream through such a buffer.

        With `late`, the input converts just before each clock edge instead of just after it.
        Inputs that take turns always do, or all but the first would see the output's next step.
        """
        mode = AcquisitionType.CONTINUOUS if continuous else AcquisitionType.FINITE
        output, reading = self._output_task(), self._input_task(source)
        output.timing.cfg_samp_clk_timing(rate_hz, sample_mode=mode, samps_per_chan=samples)
        output.out_stream.regen_mode = RegenerationMode.DONT_ALLOW_REGENERATION
        output.out_stream.output_buf_size = samples
        if self.table.clock_out:
            output.export_signals.samp_clk_output_term = self.table.clock_out
        reading.timing.cfg_samp_clk_timing(
            rate_hz, self.abilities.clock, sample_mode=mode, samps_per_chan=samples
        )
        count, lead_s = len(source.names), self.lead_s(rate_hz)
        scans = count > 1 and self.abilities.scan_interval_s
        if late or scans:
            interval_s = self.scan_interval_s(rate_hz) if scans else self.abilities.conversion_s
            reading.timing.ai_conv_rate = 1 / interval_s
            if scans:
                interval_s = 1 / reading.timing.ai_conv_rate
                lead_s = max(lead_s, 1.2 * interval_s) + (count - 1) * interval_s
            reading.timing.delay_from_samp_clk_delay_units = DigitalWidthUnits.SECONDS
            reading.timing.delay_from_samp_clk_delay = 1 / rate_hz - lead_s
        if continuous:
            reading.in_stream.input_buf_size = 2 * samples
        for task in (output, reading):
            task.control(TaskMode.TASK_RESERVE)
        self._may_be_driving = True
        return Clocked(output, reading, count, rate_hz, self.table.timeout_s)

    def _output_task(self) -> nidaqmx.Task:
        task, range_v = self._link.task("ao"), self.abilities.output_range_v
        task.ao_channels.add_ao_voltage_chan(self.table.output, min_val=-range_v, max_val=range_v)
        return task

    def _input_task(self, source: Input) -> nidaqmx.Task:
        task = self._link.task("ai")
        for name in source.names:
            task.ai_channels.add_ai_voltage_chan(
                name, "", source.terminals, min_val=-source.range_v, max_val=source.range_v
            )
        return task

    def _verified(self, names: tuple[str, ...], terminals: Terminals, range_v: float) -> Input:
        task = self._input_task(Input(names, terminals, range_v, 0))
        task.control(TaskMode.TASK_VERIFY)
        channel = task.ai_channels[0]
        return Input(names, terminals, channel.ai_rng_high, round(channel.ai_resolution))

    def _find_loopback(self) -> Input | None:
        range_v = NEGLIGIBLE * self.limits.max_drive_v
        if self.table.loopback:
            return self._verified((self.table.loopback,), self.input.terminals, range_v)
        if len(self.table.devices()) > 1:
            return None
        device, _, channel = self.table.output.partition("/")
        try:
            inside = f"{device}/_{channel.lower()}_vs_aognd"
            return self._verified((inside,), Terminals.DIFF, range_v)
        except DaqError:
            return None

    def _park(self) -> Error | None:
        try:
            if self._may_be_driving:
                with warnings.catch_warnings(action="ignore", category=DaqWarning):
                    self.hold(0.0)
        except Error as error:
            self._parking_failed = True
            return error
        finally:
            with suppress(Error):
                self._link.clear("ao")
                self._link.clear("ai")
        self._may_be_driving = self._parking_failed = False
        return None

    def _unparked(self) -> str:
        return (
            f"{self.table.output} could NOT be parked, and may hold its last voltage: switch the "
            "rig off. Opening the bench again parks it."
        )


class Clocked:
    """An output task, and an input task that follows its clock."""

    def __init__(
        self,
        output: nidaqmx.Task,
        reading: nidaqmx.Task,
        inputs: int,
        rate_hz: float,
        margin_s: float,
    ) -> None:
        self._output, self._reading, self._inputs = output, reading, inputs
        self._writer = AnalogSingleChannelWriter(output.out_stream, auto_start=False)
        self._reader = AnalogMultiChannelReader(reading.in_stream)
        # That check asks the driver for the number of channels at every call.
        self._writer.verify_array_shape = self._reader.verify_array_shape = False
        self._rate_hz, self._margin_s = rate_hz, margin_s
        self._uncommitted = [output, reading]

    def write(self, volts: Floats) -> None:
        # At full scale the guard lets a rounding error pass, which the driver would not.
        volts = np.ascontiguousarray(np.round(volts, 9), np.float64)
        for first in range(0, len(volts), LONGEST_TRANSFER):
            part = volts[first : first + LONGEST_TRANSFER]
            self._writer.write_many_sample(part, self._timeout_s(len(part)))

    def start(self) -> None:
        """The follower first, so that it cannot miss the first edge."""
        # Committed tasks restart quickly. By now the output's buffer is no longer empty.
        while self._uncommitted:
            self._uncommitted.pop().control(TaskMode.TASK_COMMIT)
        self._reading.start()
        self._output.start()

    def read(self, count: int) -> Floats:
        """(count,) readings of one input, or (count, inputs) of several."""
        volts = np.empty((count, self._inputs))
        size = min(transfer_samples(self._rate_hz), LONGEST_TRANSFER // self._inputs)
        for first in range(0, count, size):
            part = np.empty((self._inputs, samples := min(size, count - first)))
            self._reader.read_many_sample(part, samples, self._timeout_s(samples))
            volts[first : first + size] = part.T
        return volts if self._inputs > 1 else volts[:, 0]

    def exchange(self, volts: Floats) -> Floats:
        """Play as many samples as the finite tasks were made for, and return the readings."""
        self.write(volts)
        self.start()
        readings = self.read(len(volts))
        self._output.wait_until_done(self._timeout_s(2))
        self._output.stop()
        self._reading.stop()
        return readings

    def _timeout_s(self, samples: int) -> float:
        return samples / self._rate_hz + self._margin_s


def transfer_samples(rate_hz: float) -> int:
    return max(1, min(LONGEST_TRANSFER, int(rate_hz * LONGEST_WAIT_S)))
