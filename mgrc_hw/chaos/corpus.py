"""The simulated images on which the shipped network is trained.

Frequencies are in cycles a sample.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy import fft, signal

from mgrc_hw.analysis.chaos.conditioning import condition, windows
from mgrc_hw.analysis.chaos.orbit import IMAGE_PIXELS, window_images
from mgrc_hw.analysis.chaos.recurrence import best_recurrence
from mgrc_hw.analysis.chaos.screening import FEWEST_CYCLES, FEWEST_SAMPLES
from mgrc_hw.chaos import beam_runs
from mgrc_hw.chaos.beam_runs import log_uniform
from mgrc_hw.device import Floats
from mgrc_hw.progress import progress

# Exponent per drive cycle below which chaos tends to keep to narrow bands.
_WEAK_EXPONENT = 0.35


def simulated_images(
    count: int, rng: np.random.Generator, held_out: bool
) -> tuple[NDArray[np.float16], list[str]]:
    """Images, one window from each of `count` records, and their labels."""
    images, labels = np.empty((count, 2, IMAGE_PIXELS, IMAGE_PIXELS), np.float16), []
    with progress("Simulating", count) as advance:
        for row, (image, label) in enumerate(islice(_images(rng, held_out), count)):
            images[row] = image
            labels.append(label)
            advance(1)
    return images, labels


def _images(rng: np.random.Generator, held_out: bool) -> Iterator[tuple[NDArray[np.float32], str]]:
    for record, label in _records(rng, held_out):
        trace = condition(record, None)
        if len(record) >= FEWEST_SAMPLES and trace.cycles >= FEWEST_CYCLES:
            spans = windows(trace)
            window = trace.part(spans[rng.integers(len(spans))])
            yield window_images(window, best_recurrence(window)), label


def _records(rng: np.random.Generator, held_out: bool) -> Iterator[tuple[Floats, str]]:
    """The beam through imperfect and ideal sensors, and lookalikes among them."""
    for run in beam_runs.steady_runs(rng, held_out):
        # Weak chaos is rare and hard, so it is shown twice as often.
        weak = 0 < run.motion.lyapunov_per_s / run.frequency_hz < _WEAK_EXPONENT
        for _ in range(4 if weak else 2):
            for _ in range(3):
                yield beam_runs.field_record(run, log_uniform(rng, 9, 50), rng), run.label
            for sensor in rng.choice(beam_runs.SENSORS, 2, replace=False):
                rate_hz = log_uniform(rng, 500, 2500)
                samples = round(log_uniform(rng, 9, 50) * rate_hz / run.frequency_hz)
                record = beam_runs.measure(run, sensor, rate_hz, samples, rng)
                yield beam_runs.add_noise(record, rng.uniform(17, 26), rng), run.label
            for make, label in (_LOOKALIKES[n] for n in rng.choice(len(_LOOKALIKES), 2)):
                per_cycle = log_uniform(rng, 5, 100)
                samples = round(per_cycle * log_uniform(rng, 16, 50))
                yield beam_runs.spoil(make(samples, 1 / per_cycle, rng), per_cycle, rng), label


def coloured_noise(samples: int, frequency: float, rng: np.random.Generator) -> Floats:
    """Gaussian noise with a power-law, resonant, low-pass or band-pass spectrum."""
    ratio = fft.rfftfreq(2 * samples)[1:] / frequency
    order = 2 * rng.integers(1, 5)
    gains = (
        ratio ** -rng.uniform(-0.5, 1),
        1 / np.hypot(1 - ratio**2, ratio / log_uniform(rng, 1, 10)),
        1 / np.sqrt(1 + ratio ** (2 * order)),
        1 / np.sqrt(1 + ((ratio - 1 / ratio) / log_uniform(rng, 0.3, 2)) ** (2 * order)),
    )
    gain = np.append(0, gains[rng.integers(len(gains))])
    return fft.irfft(gain * fft.rfft(rng.normal(size=2 * samples)))[:samples]


def two_tones(samples: int, frequency: float, rng: np.random.Generator) -> Floats:
    """Two tones in no simple ratio: added, multiplied, or added and then distorted."""
    simple = np.array([top / bottom for bottom in range(1, 10) for top in range(bottom + 1)])
    ratio = 0.5
    while np.abs(ratio - simple).min() < 0.008:
        ratio = rng.uniform(0.12, 0.95)
    turns = np.outer([frequency, ratio * frequency], np.arange(samples)) + rng.random((2, 1))
    fast, slow = np.sin(2 * np.pi * turns)
    both = fast + log_uniform(rng, 0.3, 3) * slow
    mixes = (both, both, fast * (1 + rng.uniform(0.4, 1) * slow), np.tanh(both / both.std() / 2))
    return mixes[rng.integers(len(mixes))]


def harmonic_series(
    samples: int, frequency: float, rng: np.random.Generator, jitter: float = 0.0
) -> Floats:
    """A wave of random shape, with up to five cycles of `frequency` in its period.

    Its phase walks at random by `jitter` cycles in a cycle.
    """
    period = rng.integers(1, 6)
    ratios = np.arange(1, 3 * period + 1) / period
    sizes = rng.exponential(size=len(ratios)) * np.exp(-rng.uniform(1, 4) * np.abs(ratios - 1))
    cycles = np.cumsum(rng.normal(frequency, jitter * np.sqrt(frequency), samples))
    turns = np.outer(ratios, cycles) + rng.random((len(ratios), 1))
    return sizes @ np.sin(2 * np.pi * turns)


def _bent_noise(samples: int, frequency: float, rng: np.random.Generator) -> Floats:
    noise = coloured_noise(samples, frequency, rng)
    return np.tanh(log_uniform(rng, 0.3, 1.5) * noise / noise.std() + rng.normal(0, 0.5))


def _random_steps(samples: int, frequency: float, rng: np.random.Generator) -> Floats:
    levels = rng.uniform(-1, 1, samples)[np.cumsum(rng.random(samples) < 2 * frequency)]
    return signal.lfilter([1], [1, -np.exp(-frequency / log_uniform(rng, 0.02, 0.4))], levels)


_LOOKALIKES: tuple[tuple[Callable[..., Floats], str], ...] = (
    (two_tones, "quasiperiodic"),
    (two_tones, "quasiperiodic"),
    (harmonic_series, "periodic"),
    (coloured_noise, "noise"),
    (_bent_noise, "noise"),
    (_random_steps, "noise"),
    (partial(harmonic_series, jitter=0.04), "noise"),
)
