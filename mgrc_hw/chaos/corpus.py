"""The simulated records on which the shipped network is trained, and their images.

The shaker's are labelled by the true Lyapunov exponent and split by drive region. The frequencies
of the lookalikes are in cycles a sample.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, signal

from mgrc_hw.analysis.chaos.conditioning import condition, windows
from mgrc_hw.analysis.chaos.orbit import IMAGE_PIXELS, window_images
from mgrc_hw.analysis.chaos.recurrence import best_recurrence
from mgrc_hw.analysis.chaos.screening import FEWEST_CYCLES, FEWEST_SAMPLES
from mgrc_hw.device import Floats
from mgrc_hw.physics.double_well import Beam, BeamState, Motion, drive_tone
from mgrc_hw.progress import progress

BAND_HZ = (5.0, 25.0)
AMPLITUDES = (0.03, 0.45)
SENSORS = ("position", "velocity", "acceleration")
_REGION_HZ, _REGION_AMPLITUDE = 2.0, 0.06
_SETTLING_CYCLES, _KEPT_CYCLES = 300, 400
_POINTS_PER_CYCLE = 48
# Exponent per drive cycle below which chaos tends to keep to narrow bands.
_WEAK_EXPONENT = 0.35


@dataclass(frozen=True)
class Run:
    """Settled motion at one drive."""

    frequency_hz: float
    amplitude: float
    motion: Motion

    @property
    def label(self) -> str:
        return "chaotic" if self.motion.lyapunov_per_s > 0 else "periodic"


def is_held_out(frequency_hz: float, amplitude: float) -> bool:
    """Whether a drive lies in the quarter of the map's tiles that training never visits."""
    column = int((frequency_hz - BAND_HZ[0]) / _REGION_HZ)
    row = int((amplitude - AMPLITUDES[0]) / _REGION_AMPLITUDE)
    return (column + 2 * row) % 4 == 0


def steady_runs(
    rng: np.random.Generator, held_out: bool, beam: Beam | None = None
) -> Iterator[Run]:
    """Endless runs at random drives, chaotic and periodic in turn.

    Without a `beam`, each run has its own damping. A run whose exponent changes sign between its
    quarters is still in a transient, has no true label, and is passed over.
    """
    wanted = "chaotic"
    while True:
        frequency_hz, amplitude = rng.uniform(*BAND_HZ), rng.uniform(*AMPLITUDES)
        if is_held_out(frequency_hz, amplitude) != held_out:
            continue
        plant = beam or Beam(damping=log_uniform(rng, 0.03, 0.25))
        state = BeamState(rng.uniform(-1.5, 1.5), rng.uniform(-0.5, 0.5))
        drive = frequency_hz, amplitude
        state = drive_tone(plant, state, *drive, _SETTLING_CYCLES, 1 / frequency_hz).state
        interval_s = 1 / (frequency_hz * _POINTS_PER_CYCLE)
        motion = drive_tone(plant, state, *drive, _KEPT_CYCLES * _POINTS_PER_CYCLE, interval_s)
        growing = motion.stretch.reshape(4, -1).sum(axis=1) > 0
        run = Run(frequency_hz, amplitude, motion)
        if run.label == wanted and growing.all() == growing.any():
            yield run
            wanted = "periodic" if wanted == "chaotic" else "chaotic"


def measure(
    run: Run, sensor: str, rate_hz: float, samples: int, rng: np.random.Generator
) -> Floats:
    """An ideal sensor's record of a random stretch of the run."""
    step = 1 / (rate_hz * run.motion.sample_interval_s)
    return _sample(getattr(run.motion, sensor), step * np.arange(samples, dtype=np.float64), rng)


def add_noise(record: Floats, snr_db: float, rng: np.random.Generator) -> Floats:
    """Add white noise, `snr_db` below the variance of the record."""
    return record + rng.normal(0, record.std() * 10 ** (-snr_db / 20), len(record))


def field_record(run: Run, cycles: float, rng: np.random.Generator) -> Floats:
    """The run through a random sensor and converter, at 3 to 300 samples a drive cycle."""
    sensed = _random_sensor(run, rng)
    per_cycle = log_uniform(rng, 3, 20) if rng.random() < 0.5 else log_uniform(rng, 20, 300)
    if per_cycle < _POINTS_PER_CYCLE and rng.random() < 0.7:  # most converters filter first
        spectrum = fft.dct(sensed)
        spectrum[round(len(sensed) * per_cycle / _POINTS_PER_CYCLE) :] = 0
        sensed = fft.idct(spectrum)
    samples = round(cycles * per_cycle)

    def slow() -> Floats:
        turns = np.arange(samples) / per_cycle / log_uniform(rng, 60, 600) + rng.random()
        return np.sin(2 * np.pi * turns)

    pace = _POINTS_PER_CYCLE / per_cycle * (1 + log_uniform(rng, 1e-5, 5e-3) * slow())
    record = _sample(sensed, np.cumsum(pace), rng)
    record = (record - record.mean()) / record.std()
    record *= 1 + log_uniform(rng, 1e-3, 0.05) * slow()
    return spoil(record + log_uniform(rng, 1e-3, 0.5) * slow(), per_cycle, rng)


def spoil(record: Floats, per_cycle: float, rng: np.random.Generator) -> Floats:
    """Add what a bench adds: a noisy resonance, a stray tone, white noise and quantisation."""
    scale = record.std()
    pole = np.exp((2j * np.pi * log_uniform(rng, 0.3, 3) - log_uniform(rng, 0.1, 3)) / per_cycle)
    rumble = signal.lfilter([1], [1, -pole], rng.normal(size=len(record))).real
    turns = log_uniform(rng, 2, 12) * np.arange(len(record)) / per_cycle + rng.random()
    record = record + scale * log_uniform(rng, 3e-4, 0.025) * rumble / rumble.std()
    record = record + scale * log_uniform(rng, 1e-4, 0.1) * np.sin(2 * np.pi * turns)
    snr_db = rng.uniform(17, 23) if rng.random() < 0.4 else rng.uniform(23, 60)
    record = add_noise(record, snr_db, rng)
    code = np.ptp(record) / 2 ** rng.uniform(6, 16)
    return code * np.round(record / code)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _random_sensor(run: Run, rng: np.random.Generator) -> Floats:
    """One of `SENSORS`, or a piezo patch on a resistor; a little nonlinear either way."""
    motion = run.motion
    kind = rng.integers(len(SENSORS) + 1)
    if kind < len(SENSORS):
        sensed = getattr(motion, SENSORS[kind])
    else:
        leak = np.exp(-2 * np.pi * log_uniform(rng, 0.03, 1) / _POINTS_PER_CYCLE)
        sensed = signal.lfilter([1, -1], [1, -leak], motion.position - motion.position[0])
    sensed = (sensed - sensed.mean()) / sensed.std()
    sensed = sensed + rng.normal(0, 0.03) * sensed**2
    if rng.random() < 0.08:  # on the shaker's table, a sensor feels the drive and a little beam
        phase = 2 * np.pi * (np.arange(len(sensed)) / _POINTS_PER_CYCLE + rng.random())
        reaction = motion.acceleration / motion.acceleration.std()
        table = np.sin(phase) + rng.normal(0, 0.03, 2) @ np.sin([2 * phase, 3 * phase])
        return table + log_uniform(rng, 0.05, 0.3) * reaction
    return sensed


def _sample(points: Floats, offsets: Floats, rng: np.random.Generator) -> Floats:
    margin = 20 * _POINTS_PER_CYCLE  # sensor filters are still settling there
    start = rng.uniform(margin, len(points) - margin - offsets[-1])
    return ndimage.map_coordinates(points, [start + offsets], order=3)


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
    for run in steady_runs(rng, held_out):
        # Weak chaos is rare and hard, so it is shown twice as often.
        weak = 0 < run.motion.lyapunov_per_s / run.frequency_hz < _WEAK_EXPONENT
        for _ in range(4 if weak else 2):
            for _ in range(3):
                yield field_record(run, log_uniform(rng, 9, 50), rng), run.label
            for sensor in rng.choice(SENSORS, 2, replace=False):
                rate_hz = log_uniform(rng, 500, 2500)
                samples = round(log_uniform(rng, 9, 50) * rate_hz / run.frequency_hz)
                record = measure(run, sensor, rate_hz, samples, rng)
                yield add_noise(record, rng.uniform(17, 26), rng), run.label
            for make, label in (_LOOKALIKES[n] for n in rng.choice(len(_LOOKALIKES), 2)):
                per_cycle = log_uniform(rng, 5, 100)
                samples = round(per_cycle * log_uniform(rng, 16, 50))
                yield spoil(make(samples, 1 / per_cycle, rng), per_cycle, rng), label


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
