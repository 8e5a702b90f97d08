"""The cables of the virtual bench: generator to plant, and both to the oscilloscope."""

import math
from dataclasses import dataclass

import numpy as np

from mgrc_hw.device import Floats
from sim.options import one_of
from sim.plants import Plant
from sim.visa.generator import MODELS, Burst, Generator, divider
from sim.visa.keysight import InfiniiVision
from sim.visa.rigol import DS1000Z
from sim.visa.scope import Scope

SCOPES = {"keysight": InfiniiVision, "rigol": DS1000Z}
READING_CHANNEL, DRIVE_CHANNEL = 1, 2
LONGEST_STEP_S = 2e-6
FEWEST_STEPS, MOST_STEPS = 10, 100
"""Of the plant, in one sample of the generator."""
GAP_S = 0.05
"""How long the plant is left to itself after each burst."""


@dataclass
class Cables:
    """What a test may change, as someone at the bench could."""

    drift_ppm: float = 35.0
    """How much faster the scope's clock runs than the generator's."""
    latency_s: float = 120e-9
    """From the trigger's edge to the first sample of the burst."""
    load_ohms: float = 1e6
    trigger: bool = True
    drive_tap: bool = True
    generator_channel: int = 1
    speed: float = 1000.0
    """How many times faster than real time a burst is over."""
    seed: int = 0
    """Of the scope's noise."""
    nonlinearity: float = 1.0
    """A factor on the errors of the scope's converter."""


class Wiring:
    def __init__(self, plant: Plant, generator: str, scope: str, cables: Cables) -> None:
        self.plant, self.cables = plant, cables
        self.generator = Generator(MODELS[one_of("generator", generator, MODELS)], self._play)
        self.scope: Scope = SCOPES[one_of("scope", scope, SCOPES)](self._resting, cables.seed)
        self.scope.nonlinearity = cables.nonlinearity
        self.bursts = 0
        self.last_drive_v = np.zeros(0)
        """What the plant received during the last burst, one value a sample."""
        self._output_v = 0.0

    def _idle_v(self) -> float:
        return self.generator.idle_v(self.cables.generator_channel) * divider(self.cables.load_ohms)

    def _resting(self, channel: int, times_s: Floats) -> Floats:
        volts = {READING_CHANNEL: self._output_v, DRIVE_CHANNEL: self._idle_v()}
        return np.full(len(times_s), volts.get(channel, 0.0))

    def _play(self, burst: Burst) -> float:
        cables, idle_v = self.cables, self._idle_v()
        drive = burst.volts * divider(cables.load_ohms)
        if burst.channel != cables.generator_channel:
            drive = np.full(len(drive), idle_v)
        steps = min(max(math.ceil(1 / burst.rate_hz / LONGEST_STEP_S), FEWEST_STEPS), MOST_STEPS)
        step_s = 1 / burst.rate_hz / steps
        held = np.concatenate([[idle_v], drive, np.full(8, idle_v)])
        answer = self.plant.respond(np.repeat(held, steps), step_s)
        self._output_v = float(self.plant.respond(np.array([idle_v]), GAP_S)[-1])
        self.bursts, self.last_drive_v = self.bursts + 1, drive

        def signal(channel: int, times_s: Floats) -> Floats:
            true_s = times_s / (1 + 1e-6 * cables.drift_ppm) - cables.latency_s
            samples = 1 + true_s * burst.rate_hz
            if channel == READING_CHANNEL:
                position = np.clip(samples * steps - 1, 0, len(answer) - 2)
                before = position.astype(int)
                return answer[before] + (position - before) * (answer[before + 1] - answer[before])
            if channel == DRIVE_CHANNEL and cables.drive_tap:
                return held.take(samples.astype(int), mode="clip")
            return np.zeros(len(times_s))

        if burst.trigger_out and cables.trigger:
            self.scope.edge(signal, cables.speed)
        return len(drive) / burst.rate_hz / cables.speed
