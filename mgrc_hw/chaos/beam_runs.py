"""Simulated shaker records, labelled by the true Lyapunov exponent and split by drive region."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, signal

from mgrc_hw.device import Floats
from mgrc_hw.physics.double_well import Beam, BeamState, Motion, drive_tone

BAND_HZ = (5.0, 25.0)
AMPLITUDES = (0.03, 0.45)
SENSORS = ("position", "velocity", "acceleration")
_REGION_HZ, _REGION_AMPLITUDE = 2.0, 0.06
_SETTLING_CYCLES, _KEPT_CYCLES = 300, 400
_POINTS_PER_CYCLE = 48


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
    record = add_noise(
        record, rng.uniform(17, 23) if rng.random() < 0.4 else rng.uniform(23, 60), rng
    )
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
