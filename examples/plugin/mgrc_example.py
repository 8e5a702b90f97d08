"""A task, a software model and a backend, which pyproject.toml offers to mgrc_hw."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import ClassVar

import numpy as np
from scipy.signal import lfilter

from mgrc_hw import Problem, Reservoir, Split, Task
from mgrc_hw.device import (
    Channel,
    Chunk,
    DeviceInfo,
    Drive,
    Finding,
    Floats,
    Knob,
    Setting,
    Settings,
)
from mgrc_hw.drivers.backend import BenchConfig


def products(seed: int, train: int = 1000, test: int = 500, lag: int = 1) -> Problem:
    """Multiply each input by an earlier one. Every parameter after the seed is an option."""
    u = np.random.default_rng(seed).uniform(-1, 1, 100 + train + 50 + test)
    return Problem(u, u * np.roll(u, int(lag)), Split.in_turn(100, train, 50, test))


PRODUCTS = Task(products, presets={"ring": {"gain": 0.6}})


class Ring(Reservoir):
    """Each neuron hears the input and its one neighbour (Rodan and Tino 2011)."""

    defaults: ClassVar = {"nodes": 100, "gain": 0.9}

    def fit(self, problem: Problem) -> None:
        shape = problem.inputs.shape[1] + 1, self.settings["nodes"]
        self.weights = np.random.default_rng(self.seed).uniform(-0.5, 0.5, shape)

    def states(self, inputs: Iterable[Floats]) -> Iterator[Floats]:
        state = np.zeros(self.weights.shape[1])
        for block in inputs:
            states = block @ self.weights[1:] + self.weights[0]
            for row in states:
                row[:] = state = np.tanh(row + self.settings["gain"] * np.roll(state, 1))
            yield states


class Config(BenchConfig):
    """The keys of a bench file with backend = "diode"."""

    memory_slots: float = 30.0

    def open(self) -> "Diode":
        return Diode(self)


class Diode:
    """A simulated rectifier that charges a leaky capacitor. Its one knob is the bias."""

    def __init__(self, config: Config) -> None:
        self._keep, self._bias = np.exp(-1 / config.memory_slots), 0.0
        self.info = DeviceInfo(
            identity="a simulated diode",
            backend="diode",
            plant="mackey-glass",
            drive=Channel("drive", "V"),
            reading=Channel("capacitor", "V"),
            knobs=(Knob("bias", -1, 1),),
            limits=config.limits.limits(),
            max_nodes=1000,
            simulated=True,
        )

    def configure(self, **settings: float) -> Settings:
        self._bias = bias = settings.get("bias", self._bias)
        return Settings({"bias": Setting(bias, bias, "exact")}, Drive(1e-4, 1.0, bias))

    @contextmanager
    def stream(self, inputs: Iterable[Floats], mask: Floats) -> Iterator[Iterator[Chunk]]:
        yield self._chunks(inputs, mask)  # A real instrument parks its output after this.

    def _chunks(self, inputs: Iterable[Floats], mask: Floats) -> Iterator[Chunk]:
        start, charge = 0, np.zeros(1)
        for block in inputs:
            current = np.maximum(block @ mask + self._bias, 0).ravel()
            volts, charge = lfilter([1 - self._keep], [1, -self._keep], current, zi=charge)
            yield Chunk(start, volts.reshape(len(block), -1))
            start += len(block)

    def self_check(self) -> list[Finding]:
        return []

    def close(self) -> None:
        """It has nothing to let go of."""
