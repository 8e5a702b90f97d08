"""Diagnosing a rod pump from its dynamometer card. The cards are synthetic."""

from dataclasses import replace

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.physics.rod_pump import Well, surface_card
from mgrc_hw.tasks.cases import REST, labelled
from mgrc_hw.tasks.problem import Problem, check_length
from mgrc_hw.tasks.task import Task, presets

NORMAL, TRAVELLING_LEAK, BUMP, BOTH_LEAK = (
    "normal", "travelling-valve leak", "pump bump", "intake and discharge leak",
)  # fmt: skip
SHARES = {NORMAL: 10, TRAVELLING_LEAK: 30, BUMP: 25, BOTH_LEAK: 25}
"""Li and Xu's training cards."""
WELLS = {
    "depth_m": (1100, 1300),
    "submergence_m": (300, 550),
    "stroke_m": (2.6, 3.4),
    "strokes_per_min": (8.5, 9.5),
    "damping_per_s": (0.6, 1.2),
    "friction_n": (100, 500),
    "compression_m": (0.02, 0.08),
    "crank_ratio": (0.1, 0.3),
}
LEAK = (0.5, 1.1)
FAULTS: dict[str, dict[str, tuple[float, float]]] = {
    NORMAL: {},
    TRAVELLING_LEAK: {"travelling_leak": LEAK},
    BUMP: {"bump_m": (0.08, 0.2)},
    BOTH_LEAK: {"travelling_leak": LEAK, "standing_leak": LEAK},
}
SAMPLES = (120, 200)
TRIGGER_ERROR = 0.05
"""A record starts within this share of a cycle of the bottom of the stroke."""
NOISE = (0.003, 100.0)
"""Of the sensors: m and N."""


def dynacards(seed: int, train: int = 90, test: int = 44) -> Problem:
    """Position and load over one stroke, each card from a well of its own."""
    check_length((train + test) * (SAMPLES[1] + REST))
    rng = np.random.default_rng(seed)
    labels = [*_conditions(train), *_conditions(test)]
    cards = [_card(label, rng) for label in labels]
    held_out = np.arange(len(labels)) >= train
    problem = labelled(cards, labels, held_out, seed)
    note = "The cards are synthetic: they come from a model of a rod pump, not from wells."
    return replace(problem, input_names=("position (m)", "load (N)"), notes=(note,))


def _conditions(count: int) -> list[str]:
    ends = np.round(count * np.cumsum([0, *SHARES.values()]) / sum(SHARES.values()))
    return np.repeat(list(SHARES), np.diff(ends).astype(int)).tolist()


def _card(condition: str, rng: np.random.Generator) -> Floats:
    well = Well(**{name: rng.uniform(*span) for name, span in (WELLS | FAULTS[condition]).items()})
    samples = rng.integers(*SAMPLES, endpoint=True)
    phases = np.arange(samples) / samples + rng.uniform(-TRIGGER_ERROR, TRIGGER_ERROR)
    return surface_card(well, phases) + rng.normal(0, NOISE, (samples, 2))


DYNACARDS = Task(dynacards, presets("dynacards"))
