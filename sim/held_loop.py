"""The microcontroller rig without its firmware: far faster, and its node can have a second pole."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numba import njit
from scipy.linalg import expm

from mgrc_hw.bench import open_config
from mgrc_hw.device import Chunk, Floats
from mgrc_hw.drivers.backend import LimitsTable
from mgrc_hw.drivers.backends import sim
from mgrc_hw.drivers.calibrated import CalibratedDevice
from sim.mcu.board import ADC_RANGE, DAC_RANGE, DEFAULTS, NANO, RIG
from sim.plants import FORMULA, Curve

MID_CODE = 2048
_BLOCK_STEPS = 4096


def open_held_loop(
    curve: Curve = FORMULA, second_pole: float = 0.0, seed: int = 0
) -> CalibratedDevice:
    """`second_pole` is its time constant over the first's. The bench knows nothing of either."""

    class Config(sim.Config):
        def open(self) -> sim.Simulator:
            return _HeldLoop(self, curve, second_pole, seed)

    converters = sim.ConvertersTable(
        adc_bits=12,
        adc_range_v=ADC_RANGE * RIG["scale_v"],
        dac_bits=12,
        dac_range_v=RIG["dac_range_v"],
    )
    config = Config(
        version=1,
        backend="sim",
        name=f"held loop{curve.label} second_pole={second_pole:g}",
        limits=LimitsTable(**RIG["limits"]),
        time_constant_s=RIG["time_constant_s"],
        scale_v=RIG["scale_v"],
        hold=True,
        converters=converters,
    )
    return open_config(config, "the held loop")


class _HeldLoop(sim.Simulator):
    def __init__(self, config: sim.Config, curve: Curve, second_pole: float, seed: int) -> None:
        super().__init__(config)
        self._tables, self._rng = NANO.tables(curve), np.random.default_rng(seed)
        self._second = 1 / max(second_pole, 1e-4)
        knobs = (
            replace(knob, control="fixed") if knob.name in ("p", "hold") else knob
            for knob in self.info.knobs
        )
        self.info = replace(self.info, knobs=tuple(knobs), simulated=False)

    @contextmanager
    def stream(self, inputs: Iterable[Floats], mask: Floats) -> Iterator[Iterator[Chunk]]:
        yield self._chunks(inputs, mask)

    def _chunks(self, inputs: Iterable[Floats], mask: Floats) -> Iterator[Chunk]:
        now = self.configure()
        decay = expm(now["theta"] * np.array([[-1, 0], [self._second, -self._second]]))
        past, poles, start = np.zeros(round(now["delay"])), np.zeros(2), 0
        for block in inputs:
            for part in np.split(block, range(_BLOCK_STEPS, len(block), _BLOCK_STEPS)):
                drive = (now["gamma"] * part @ mask + now["bias"]).ravel()
                noise = DEFAULTS["noise_codes"] * self._rng.standard_normal(len(drive))
                states = np.r_[past, np.empty(len(drive))]
                clipped = _run(drive, noise, now["eta"], decay, self._tables, poles, states)
                past = states[len(drive) :]
                yield Chunk(start, states[len(past) :].reshape(len(part), -1), clipped)
                start += len(part)


@njit(cache=True)
def _run(
    drive: Floats,
    noise: Floats,
    eta: float,
    decay: Floats,
    tables: Floats,
    poles: Floats,
    states: Floats,
) -> int:
    delay, clipped = len(states) - len(drive), 0
    for n in range(len(drive)):
        code = round((drive[n] + states[n]) / DAC_RANGE * MID_CODE)
        settled = tables[0, min(max(code, -MID_CODE), MID_CODE - 1) + MID_CODE]
        first, second = poles[0] - settled, poles[1] - settled
        poles[0] = settled + decay[0, 0] * first
        poles[1] = settled + decay[1, 0] * first + decay[1, 1] * second
        read = min(max(poles[1] + noise[n], -MID_CODE), MID_CODE - 1)
        read = np.rint(read + tables[1, round(read) + MID_CODE])
        clipped += abs(read + 0.5) >= MID_CODE - 1
        states[delay + n] = eta * read * ADC_RANGE / MID_CODE
    return clipped
