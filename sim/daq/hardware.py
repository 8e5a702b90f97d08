"""The converters, the clocks and the wiring.

ao0 drives the plant, whose answer is on ai0. ai1 is wired to ao0, and PFI0 to PFI4. The other
inputs are grounded. A plant with several electrodes has them on ai0 and up instead.
"""

import numpy as np

from mgrc_hw.device import Floats
from sim.converters import CARD_INPUT, CARD_OUTPUT, error_at
from sim.daq.models import AO_CLOCK, DEVICE, Model
from sim.daq.tasks import Channel, Task
from sim.plants import Plant

OVERRANGE = 1.05
NOISE_CODES = 1.0
CIRCUIT_NOISE_V = 200e-6
"""RMS, of the converter and of the circuit with its leads. No range makes the second smaller."""
LONGEST_IDLE_S = 0.2
"""More of a pause than this is not worth integrating."""
PARTS = 8
"""Of a sample, where a conversion falls between two edges."""
REMEMBERED = 1 << 16
SETTLING_S, OPEN_GHOST = 8e-6, 0.3
"""The multiplexer's time constant behind an electrode, and the share of the channel before that
stays on an open input, however long it is given."""
_CLOCK_WIRE = (f"/{DEVICE}/PFI4".casefold(), f"/{DEVICE}/PFI0".casefold())


class Hardware:
    def __init__(
        self,
        model: Model,
        plant: Plant,
        lag: int,
        seed: int = 0,
        caught: float = 0.0,
        nonlinearity: float = 1.0,
    ) -> None:
        self.model, self._plant, self._lag = model, plant, lag
        self.caught = caught
        """The share of the output's step that is there when the input converts after an edge."""
        self.nonlinearity = nonlinearity
        """A factor on both converters' errors."""
        self._output_step_v = 2 * model.ao_ranges_v[-1][1] / 2**model.bits
        self.output_v = 0.0
        """What ao0 holds, whether or not a task runs."""
        self.played = np.empty(0)
        """The last voltages that ao0 was set to."""
        self._output = count = getattr(plant, "electrodes", 1)
        self._wiring = {"ai1": count, "_ao0_vs_aognd": count} | {f"ai{n}": n for n in range(count)}
        self._in_flight = np.zeros((max(lag - 1, 0), count + 1))
        self._settled = np.zeros((1, count + 1))
        self._rng = np.random.default_rng(seed)

    def advance(self, seconds: float, output: Task | None, reading: Task | None) -> None:
        """Let time pass for the tasks that are ticking."""
        if output:
            volts = output.generate(output.ticks_in(seconds))
            signals = self._play(volts, output, self._delays_s(reading))
            busy_s = len(volts) / output.rate_hz
            if reading and not reading.source and len(volts):
                # On its own clock, the input slips against the output.
                ticks = np.arange(reading.ticks_in(busy_s)) * output.rate_hz / reading.rate_hz
                self._convert(signals[np.minimum(ticks.astype(int), len(volts) - 1)], reading)
            elif reading and _follows(reading, output):
                self._convert(signals, reading)
            if output.ticking:
                return
            seconds -= busy_s
        if reading and reading.ticking and not reading.source:
            held = np.full(reading.ticks_in(seconds), self.output_v)
            self._convert(self._respond(held, 1 / reading.rate_hz), reading)
        elif seconds > 1e-9:
            held = np.array([self.output_v])
            self._in_flight[:] = self._settled = self._respond(held, min(seconds, LONGEST_IDLE_S))

    def set_output(self, volts: Floats, channel: Channel) -> Floats:
        """The DAC's codes for these voltages, of which it keeps the last."""
        step = 2 * channel.range_v / 2**self.model.bits
        volts = np.round(volts / step) * step
        if not channel.name.casefold().endswith("/ao0"):
            return np.full(len(volts), self.output_v)
        self._output_step_v = step
        if len(volts):
            self.output_v = float(volts[-1])
            self.played = np.concatenate([self.played, volts])[-REMEMBERED:]
        return volts

    def read_now(self, task: Task) -> Floats:
        return self._scans(self._respond(np.array([self.output_v]), 1e-4), task)[0]

    def _wire(self, channel: Channel) -> int | None:
        return self._wiring.get(channel.name.casefold().partition("/")[2])

    def _delays_s(self, reading: Task | None) -> Floats:
        """From a clock edge to each wire's conversion. One converter takes them in turn."""
        delays_s = np.zeros(self._output + 1)
        for turn, channel in enumerate(reading.channels if reading else ()):
            if reading and (wire := self._wire(channel)) is not None:
                delays_s[wire] = reading.delay_s + turn * reading.interval_s
        return delays_s

    def _play(self, volts: Floats, output: Task, delays_s: Floats) -> Floats:
        """What the ADC sees `delays_s` after each edge. With no lag, that is a sample's end."""
        parts = PARTS if delays_s.any() or self.caught else 1
        held = np.repeat(self.set_output(volts, output.channels[0]), parts)
        ends = np.vstack([self._settled, self._respond(held, 1 / output.rate_hz / parts)])
        self._settled = ends[-1:]
        after = [
            (s * output.rate_hz * parts or self.caught) if self._lag else parts for s in delays_s
        ]
        edges, grid = parts * np.arange(len(volts)), np.arange(len(ends))
        wires = zip(after, ends.T, strict=True)
        signals = np.column_stack([np.interp(edges + late, grid, wire) for late, wire in wires])
        signals = np.concatenate([self._in_flight, signals])
        self._in_flight = signals[len(volts) :].copy()
        return signals[: len(volts)]

    def _respond(self, volts: Floats, interval_s: float) -> Floats:
        if not len(volts):
            return np.empty((0, self._output + 1))
        step = self._output_step_v
        volts = volts + self.nonlinearity * step * error_at(
            volts / step, CARD_OUTPUT, self.model.bits
        )
        return np.column_stack([self._plant.respond(volts, interval_s), volts])

    def _convert(self, signals: Floats, task: Task) -> None:
        task.acquire(self._scans(signals, task))

    def _scans(self, signals: Floats, task: Task) -> Floats:
        scans = self._rng.standard_normal((len(signals), len(task.channels)))
        top = 2 ** (self.model.bits - 1)
        before = None
        for codes, channel in zip(scans.T, task.channels, strict=True):
            step = OVERRANGE * channel.range_v / top
            wire = self._wire(channel)
            codes *= np.hypot(
                NOISE_CODES, CIRCUIT_NOISE_V / step * (wire not in (None, self._output))
            )
            volts = np.zeros(len(signals)) if wire is None else signals[:, wire]
            if before is not None and task.interval_s:
                is_open = wire in getattr(self._plant, "floating", ())
                ghost = OPEN_GHOST if is_open else np.exp(-task.interval_s / SETTLING_S)
                volts = volts + ghost * (before - volts)
            codes += volts / step
            before = np.clip(volts, -top * step, top * step)
            codes += self.nonlinearity * error_at(codes, CARD_INPUT, self.model.bits)
            codes[:] = np.clip(np.round(codes), -top, top - 1) * step
        return scans


def _follows(reading: Task, output: Task) -> bool:
    source = reading.source.casefold()
    return source == AO_CLOCK.casefold() or (output.exported_to.casefold(), source) == _CLOCK_WIRE
