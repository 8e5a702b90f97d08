"""The two data sets of Tang et al., with the simulated beam standing in for their rig."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import signal

from mgrc_hw.chaos.beam_runs import measure, steady_runs
from mgrc_hw.device import Floats
from mgrc_hw.physics.chaotic_series import lorenz_x
from mgrc_hw.physics.double_well import Beam

SNR_DB = 20.0
SHAKER_RATE_HZ, SHAKER_SAMPLES = 2000.0, 10_000
WINDOW, STRIDE = 3200, 600


@dataclass(frozen=True)
class Source:
    """A clean record, from which windows and noisy copies are taken."""

    label: str
    samples: Floats


def six_signals() -> list[Source]:
    """Five regular signals at 1 kHz, and Lorenz x. Only the first and third are the paper's."""
    t = np.arange(10_000) / 1000
    signals = {
        "sine": np.sin(15 * np.pi * t),
        "two tones": np.sin(15 * np.pi * t) + 0.6 * np.sin(15 * np.sqrt(5) * np.pi * t),
        "modulated": (1 + np.sin(np.pi * t)) * np.sin(25 * np.pi * t) - 1,
        "square": signal.square(10 * np.pi * t),
        "sawtooth": signal.sawtooth(10 * np.pi * t),
        "Lorenz": lorenz_x(13_000, (1.0, 1.0, 1.0))[3000:],
    }
    return [Source(label, samples) for label, samples in signals.items()]


def shaker_records(count: int, held_out: bool, rng: np.random.Generator) -> list[Source]:
    """Five seconds of velocity each, chaotic and periodic in turn."""
    return [
        Source(run.label, measure(run, "velocity", SHAKER_RATE_HZ, SHAKER_SAMPLES, rng))
        for run in islice(steady_runs(rng, held_out, Beam()), count)
    ]


def noisy_copy(samples: Floats, rng: np.random.Generator) -> Floats:
    """Add Gaussian noise of a random variance, up to `SNR_DB` below the mean square."""
    variance = rng.uniform(0, np.mean(samples**2) * 10 ** (-SNR_DB / 10))
    return samples + rng.normal(0, np.sqrt(variance), len(samples))
