"""The simulated images on which the shipped network is trained."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.analysis.chaos.conditioning import condition, windows
from mgrc_hw.analysis.chaos.orbit import IMAGE_PIXELS, window_images
from mgrc_hw.analysis.chaos.recurrence import best_recurrence
from mgrc_hw.analysis.chaos.screening import FEWEST_CYCLES, FEWEST_SAMPLES
from mgrc_hw.chaos import beam_runs
from mgrc_hw.chaos.beam_runs import log_uniform
from mgrc_hw.chaos.lookalikes import coloured_noise, harmonic_series, two_tones
from mgrc_hw.device import Floats
from mgrc_hw.progress import progress

_LOOKALIKES = (
    (two_tones, "quasiperiodic"),
    (two_tones, "quasiperiodic"),
    (harmonic_series, "periodic"),
    (coloured_noise, "noise"),
)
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
            make, label = _LOOKALIKES[rng.integers(len(_LOOKALIKES))]
            per_cycle = log_uniform(rng, 5, 100)
            samples = round(per_cycle * log_uniform(rng, 16, 50))
            yield beam_runs.spoil(make(samples, 1 / per_cycle, rng), per_cycle, rng), label
