"""`mgrc characterize`: what a reservoir can compute, whatever the task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mgrc_hw.analysis.capacity import ROWS_PER_STATE, Capacity, capacity
from mgrc_hw.analysis.ranks import Ranks, ranks, ranks_of_record
from mgrc_hw.analysis.repeatability import Repeatability, repeatability
from mgrc_hw.datafiles import Signal, read_signal
from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.experiments.training.bench_reservoir import record_task
from mgrc_hw.models.ridge import check_width
from mgrc_hw.tasks.problem import WASHOUT, Problem

STEPS = 10_000
MAX_VALUES = 100_000_000
"""Steps times states, which are all held in memory."""
REPEATS, REPEAT_STEPS, OTHER_PAST_STEPS = 4, 400, 50
TAIL = 3
"""How many of their last inputs the streams of the generalisation rank share."""
RANK_STREAM_STEPS = 10
RANK_STREAMS = 400
CORRELATED = 0.2


@dataclass(frozen=True, eq=False)
class Character:
    subject: str
    nodes: int
    capacity: Capacity
    ranks: Ranks
    notes: Sequence[str]
    repeatability: Repeatability | None = None
    settings: Mapping[str, float | str] = field(default_factory=dict)
    session: Path | None = None

    def summary(self) -> dict[str, object]:
        found, repeats = self.capacity, self.repeatability
        return {
            "memory_capacity": found.memory,
            "total_capacity": found.total,
            "memory_curve": found.memory_curve,
            "capacity_by_degree": found.by_degree,
            "threshold": found.threshold,
            "states": self.nodes,
            "independent_states": found.independent_states,
            "kernel_rank": self.ranks.kernel,
            "generalisation_rank": self.ranks.generalisation,
            "consistency": repeats and repeats.consistency,
            "snr_db": repeats and repeats.snr_db,
            "washout_steps": repeats and repeats.washout_steps,
            "settings": self.settings,
            "notes": self.notes,
            "session": self.session,
        }


@dataclass(frozen=True)
class Depth:
    """How far the capacity is followed."""

    max_delay: int | None = None
    max_degree: int = 5

    def measure(self, inputs: Floats, states: Floats, seed: int) -> tuple[Capacity, list[str]]:
        usual = min(100, len(inputs) // 20)
        delay = usual if self.max_delay is None else self.max_delay
        # A shorter delay must not bring in the first rows, where a device is still settling.
        rows = slice(max(0, usual - delay), None)
        found = capacity(
            inputs[rows], states[rows], max_delay=delay, max_degree=self.max_degree, seed=seed
        )
        notes = []
        if found.memory_curve[-1] > 0:
            notes.append(f"The memory reaches past delay {delay}. Raise --max-delay to see it all.")
        if len(inputs) < 20 * found.independent_states:
            notes.append("With under 20 steps for each state, the capacity is an underestimate.")
        return found, notes


def characterize_bench(
    device: GuardedDevice,
    overrides: Overrides,
    depth: Depth,
    steps: int | None,
    seed: int,
    folder: Path,
) -> Character:
    """One stream: noise for the capacity, repeats after different pasts, then the rank streams."""
    steps = STEPS if steps is None else steps
    nodes = overrides.get("nodes", 100)
    _check_size(steps, 1 if isinstance(nodes, str) else int(nodes))
    rng = np.random.default_rng(seed)
    noise = rng.uniform(-1, 1, WASHOUT + steps)
    repeats = rng.uniform(-1, 1, (REPEATS, OTHER_PAST_STEPS + REPEAT_STEPS))
    repeats[:, OTHER_PAST_STEPS:] = repeats[0, OTHER_PAST_STEPS:]
    streams = rng.uniform(-1, 1, (max(RANK_STREAMS, steps // 25), RANK_STREAM_STEPS))
    streams[:, -TAIL:] = streams[0, -TAIL:]
    inputs = np.concatenate([noise, repeats.ravel(), streams.ravel()])[:, None]
    rows = np.arange(len(inputs))
    problem = Problem("characterize", inputs, inputs, train=rows, test=rows)

    setup, recording = record_task(device, problem, {"nodes": nodes, **overrides}, seed, folder)
    driven, repeated, ended = np.split(recording.states, np.cumsum([noise.size, repeats.size]))
    found, notes = depth.measure(noise[WASHOUT:], driven[WASHOUT:], seed)
    agreement = repeatability(repeated.reshape(*repeats.shape, -1)[:, OTHER_PAST_STEPS:])
    if agreement.washout_steps is None:
        notes.append("Repeats of one input do not come together: the loop is chaotic or noisy.")
    unrelated = driven[np.linspace(WASHOUT, len(driven) - 1, len(streams)).astype(int)]
    return Character(
        subject=device.bench,
        nodes=recording.nodes,
        capacity=found,
        ranks=ranks(unrelated, ended.reshape(*streams.shape, -1)[:, -1]),
        notes=[*notes, *setup.encoding.notes, *recording.reading_notes],
        repeatability=agreement,
        settings={**setup.achieved, **setup.encoding.choices},
        session=recording.path,
    )


def characterize_file(
    path: Path,
    input_column: str | None,
    state_columns: Sequence[str],
    read: Mapping[str, str],
    depth: Depth,
    seed: int,
) -> Character:
    """The same for an input and states that were measured elsewhere."""
    signal = read_signal(path, **read)
    if input_column is None:
        raise BadInput(f"Name the input with --input, from: {', '.join(signal.channels[:40])}.")
    source = signal.index(input_column)
    columns = signal.matching(state_columns or ["*"], besides=[input_column])
    notes = [*signal.notes]
    if not state_columns:
        columns = _default_states(signal, source, columns)
        names = [signal.channels[signal.index(column)] for column in columns]
        listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
        notes.append(f"The states are {listed}. Choose others with --states.")
    _check_size(len(signal.values), len(columns))
    values = signal.select([input_column, *columns])
    inputs, states = values[:, 0], values[:, 1:]
    _require_independent(inputs, signal.channels[source])
    found, remarks = depth.measure(inputs, states, seed)
    spanned = ranks_of_record(inputs, states, TAIL)
    return Character(path.name, len(columns), found, spanned, [*remarks, *notes])


def _default_states(signal: Signal, source: int, columns: list[int]) -> list[int]:
    """The channels in the input's unit, less any grounds.

    An electrode array has a current, 17_I beside 17_V, only for its driven and grounded pads.
    """
    units = dict(zip(signal.numbers, signal.units, strict=True))
    pads = {n: name.split("_")[0] for n, name in zip(signal.numbers, signal.channels, strict=True)}
    alike = [column for column in columns if units[column] == signal.units[source]]
    wired = {pads[column] for column in columns if units[column] == "A"}
    floating = [column for column in alike if pads[column] not in wired]
    if pads[signal.numbers[source]] in wired and 2 * len(floating) > len(alike):
        return floating
    return alike or columns


def _check_size(steps: int, nodes: int) -> None:
    check_width(nodes)
    if steps * nodes > MAX_VALUES or steps < ROWS_PER_STATE * nodes:
        raise BadInput(
            f"{nodes:,} states need {ROWS_PER_STATE * nodes:,} to {MAX_VALUES // max(nodes, 1):,} "
            f"steps, not {steps:,}. Change the number of steps or of states."
        )


def _require_independent(inputs: Floats, name: str) -> None:
    """If one input gives away the next, a plain wire would seem to remember."""
    centred = inputs - inputs.mean()
    lags = range(1, min(20, len(inputs) // 4))
    correlations = [centred[lag:] @ centred[:-lag] / (centred @ centred or 1) for lag in lags]
    worst = int(np.argmax(np.abs([0, *correlations])))
    if worst and abs(correlations[worst - 1]) > max(CORRELATED, 5 / np.sqrt(len(inputs))):
        raise BadInput(
            f"Capacity needs a new random input at every row, and {name} has a correlation of "
            f"{correlations[worst - 1]:.2f} with itself {worst} row(s) later. Drive the reservoir "
            "with independent values, and keep one row for each."
        )
