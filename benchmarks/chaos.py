"""Accuracy and speed of the chaos detectors, on drive regions that training never visits.

python -m benchmarks.chaos [design] [held_out] [short] [shaker] [field] [regular] [speed] [measured]
"""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.chaos_families import DESIGN, HELD_OUT, Law, record
from mgrc_hw import read_signal
from mgrc_hw.analysis.chaos.verdict import judge_record
from mgrc_hw.chaos import corpus
from mgrc_hw.chaos.corpus import add_noise, coloured_noise, log_uniform, two_tones
from mgrc_hw.chaos.files import METHODS, window_judge
from mgrc_hw.device import Floats
from mgrc_hw.physics.double_well import Beam, BeamState, drive_force

RATE_HZ = 2000.0
SEED = 2021
Case = tuple[str, str, Floats, float | None]
"""Group, right verdict, record and sample interval."""


def shaker(rng: np.random.Generator) -> Iterator[Case]:
    """One drive to a record, half of them chaotic, the three sensors in turn, at 20 dB."""
    for n, run in enumerate(islice(corpus.steady_runs(rng, True, Beam()), 1000)):
        clean = corpus.measure(run, corpus.SENSORS[n % 3], RATE_HZ, 10_000, rng)
        yield "shaker, 5 s", run.label, add_noise(clean, 20, rng), 1 / RATE_HZ
        yield "shaker, 1.6 s", run.label, add_noise(clean[:3200], 20, rng), 1 / RATE_HZ


def field(rng: np.random.Generator) -> Iterator[Case]:
    """Any damping, sensor and sample rate, with drift, wander, stray tones and quantisation."""
    for run in islice(corpus.steady_runs(rng, True), 400):
        yield "field", run.label, corpus.field_record(run, log_uniform(rng, 25, 200), rng), None


def regular(rng: np.random.Generator) -> Iterator[Case]:
    for _ in range(50):
        frequency = log_uniform(rng, 8, 60) / RATE_HZ
        yield "coloured noise", "noise", coloured_noise(10_000, frequency, rng), None
        tones = add_noise(two_tones(10_000, frequency, rng), 20, rng)
        yield "two tones", "quasiperiodic", tones, None
        beam, start = Beam(log_uniform(rng, 0.01, 0.125)), BeamState(rng.uniform(1.1, 2.5))
        free = drive_force(beam, start, np.zeros(10_000), 1 / RATE_HZ)
        ringing = add_noise(getattr(free, rng.choice(corpus.SENSORS)), 30, rng)
        yield "ring-down", "undecided", ringing, None


def design(rng: np.random.Generator) -> Iterator[Case]:
    return _families(DESIGN, 30, rng)


def held_out(rng: np.random.Generator) -> Iterator[Case]:
    return _families(HELD_OUT, 30, rng)


def short(rng: np.random.Generator) -> Iterator[Case]:
    """The held-out families again, cut to 30 cycles."""
    return _families(HELD_OUT, 20, rng, cycles=30)


def _families(
    half: dict[str, dict[str, Law]], count: int, rng: np.random.Generator, **length: float
) -> Iterator[Case]:
    for label, families in half.items():
        for name, family in families.items():
            yield from ((name, label, record(family, rng, **length), None) for _ in range(count))


def measured(rng: np.random.Generator) -> Iterator[Case]:
    """Half-overlapping windows from the steady parts of the beam files in $MGRC_LAB_DATA."""
    files = (
        ("chaotic.csv", "chaotic", 0, (4, 8, 16, 32)),
        ("chaotic_2khz.mat", "chaotic", 0, (1.6, 3.2, 4)),
        ("periodic.csv", "periodic", 0, (4, 8, 16, 32)),
        ("subharmonic.csv", "periodic", 8, (4, 8, 16, 32)),
        ("transient.csv", "periodic", 32, (4, 8, 16, 32)),
    )
    for name, label, settled_s, lengths_s in files:
        signal = read_signal(Path(os.environ["MGRC_LAB_DATA"], "beam", name))
        interval_s = signal.sample_interval_s or 1.0
        groups = ("measured, table", "measured, beam", "measured, beam")
        for group, channel in zip(groups, signal.values.T, strict=True):
            for length in (round(length_s / interval_s) for length_s in lengths_s):
                first = round(settled_s / interval_s)
                for start in range(first, len(channel) - length + 1, length // 2):
                    yield group, label, channel[start : start + length], interval_s


def score(cases: Iterable[Case]) -> None:
    judges = {method: window_judge(method) for method in METHODS}
    tallies: dict[tuple[str, str], Counter[tuple[str, str]]] = {}
    for group, label, samples, interval_s in cases:
        for method, judge in judges.items():
            said = judge_record(samples, interval_s, judge).verdict
            said = label if label == "not chaotic" and said != "chaotic" else said
            for name in (group, f"all {label}"):
                tallies.setdefault((name, method), Counter())[label, said] += 1
    for (group, method), tally in tallies.items():
        wrong = {f"{label} as {said}": n for (label, said), n in tally.items() if label != said}
        accuracy = 1 - sum(wrong.values()) / tally.total()
        print(f"{group:32} {method:10} {accuracy:6.1%} of {tally.total():,}  {wrong}", flush=True)


def speed(rng: np.random.Generator) -> None:
    """The length of a window over the processor time of its verdict."""
    runs = list(islice(corpus.steady_runs(rng, True, Beam()), 40))
    windows = ((RATE_HZ, 3200, 20), (RATE_HZ, 10_000, 20), (64.0, 512, 20), (RATE_HZ, 3200, -60))
    for rate_hz, samples, snr_db in windows:
        records = [
            add_noise(corpus.measure(r, "velocity", rate_hz, samples, rng), snr_db, rng)
            for r in runs
        ]
        for method in METHODS:
            judge, taken = window_judge(method), []
            for window in [records[0], *records]:
                start = time.process_time()
                judge_record(window, 1 / rate_hz, judge)
                taken.append(time.process_time() - start)
            ratios = samples / rate_hz / np.array(taken[1:])  # the first loads compiled code
            print(
                f"{samples / rate_hz:g} s at {rate_hz:g} Hz, {snr_db} dB, {method}: median "
                f"{np.median(ratios):.0f} times faster than the window, slowest {ratios.min():.0f}"
            )


def main() -> None:
    sets = {f.__name__: f for f in (design, held_out, short, shaker, field, regular, measured)}
    window_judge("cnn")  # load torch first, so that the limit reaches its threads
    with threadpool_limits(1):
        for name in sys.argv[1:] or [*list(sets)[:-1], "speed"]:
            rng = np.random.default_rng(SEED)
            if name == "speed":
                speed(rng)
            else:
                score(sets[name](rng))


if __name__ == "__main__":
    main()
