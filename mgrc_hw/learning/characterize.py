"""What a reservoir can compute, whatever the task."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.analysis.character import (
    ROWS_PER_STATE,
    Capacity,
    Ranks,
    Repeatability,
    capacity,
    ranks,
    ranks_of_record,
    repeatability,
)
from mgrc_hw.datafiles import Signal
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.learning.reservoir import Reservoir
from mgrc_hw.models.ridge import check_width
from mgrc_hw.storage.results import Findings, Unsaved, kept_session
from mgrc_hw.storage.session import SESSION
from mgrc_hw.tasks.problem import WASHOUT, Problem, Split
from mgrc_hw.tasks.series import listed, signal_of
from mgrc_hw.tasks.task import presets

STEPS, NODES = 10_000, 100
BLACK_BOX_NODES = presets("default")["black-box"]["nodes"]
MAX_VALUES = 100_000_000
"""Steps times states, which are all held in memory."""
REPEATS, REPEAT_STEPS, OTHER_PAST_STEPS = 4, 400, 50
TAIL = 3
"""How many of their last inputs the streams of the generalisation rank share."""
RANK_STREAM_STEPS = 10
RANK_STREAMS = 400
CORRELATED = 0.2


def _findings(
    subject: str, found: Capacity, spanned: Ranks, repeats: Repeatability | None, **more: Any
) -> Findings:
    summary = {
        "memory_capacity": found.memory,
        "total_capacity": found.total,
        "memory_curve": found.memory_curve,
        "capacity_by_degree": found.by_degree,
        "threshold": found.threshold,
        "independent_states": found.independent_states,
        "kernel_rank": spanned.kernel,
        "generalisation_rank": spanned.generalisation,
        **{key: getattr(repeats, key, None) for key in ("consistency", "snr_db", "washout_steps")},
        "settings": {},
        "session": None,
    }
    details = {"subject": subject, "capacity": found, "ranks": spanned, "repeatability": repeats}
    return Findings("characterize", summary | more, details)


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
            notes.append(
                f"The memory reaches past delay {delay}. Raise {option('max_delay')} to see it all."
            )
        if len(inputs) < 20 * found.independent_states:
            notes.append("With under 20 steps for each state, the capacity is an underestimate.")
        return found, notes


def characterize(
    reservoir: Reservoir,
    overrides: Overrides,
    depth: Depth,
    steps: int | None,
    seed: int,
    folder: Path | None,
) -> Findings:
    """One stream: noise for the capacity, repeats after different pasts, then the rank streams."""
    steps = STEPS if steps is None else steps
    nodes = overrides.get("nodes", BLACK_BOX_NODES if reservoir.electrodes else NODES)
    _check_size(
        steps, 1 if isinstance(nodes, str) else int(nodes) * (len(reservoir.electrodes) or 1)
    )
    rng = np.random.default_rng(seed)
    noise = rng.uniform(-1, 1, WASHOUT + steps)
    repeats = rng.uniform(-1, 1, (REPEATS, OTHER_PAST_STEPS + REPEAT_STEPS))
    repeats[:, OTHER_PAST_STEPS:] = repeats[0, OTHER_PAST_STEPS:]
    streams = rng.uniform(-1, 1, (max(RANK_STREAMS, steps // 25), RANK_STREAM_STEPS))
    streams[:, -TAIL:] = streams[0, -TAIL:]
    inputs = np.concatenate([noise, repeats.ravel(), streams.ravel()])[:, None]
    split = Split.in_turn(0, len(inputs) - 2, 0, 2)  # All of it sets the input's scale.
    problem = Problem(inputs, inputs, split, task="characterize")
    reservoir.configure(problem, {"nodes": nodes, **overrides}, seed)
    reservoir.fit(problem)
    session = folder and folder / SESSION
    recorded = reservoir.record(problem.stream, session, {"task": problem.task, "seed": seed})
    states = np.concatenate([*recorded.features(problem.stream)])
    driven, repeated, ended = np.split(states, np.cumsum([noise.size, repeats.size]))
    found, notes = depth.measure(noise[WASHOUT:], driven[WASHOUT:], seed)
    agreement = repeatability(repeated.reshape(*repeats.shape, -1)[:, OTHER_PAST_STEPS:])
    if agreement.washout_steps is None:
        notes.append(
            "Repeats of one input do not come together: the reservoir is chaotic or noisy."
        )
    unrelated = driven[np.linspace(WASHOUT, len(driven) - 1, len(streams)).astype(int)]
    spanned = ranks(unrelated, ended.reshape(*streams.shape, -1)[:, -1])
    described, files = reservoir.describe(problem.stream), list[Unsaved]()
    notes += [*described["notes"], *getattr(recorded.recording, "reading_notes", ())]
    more = {"states": states.shape[1]} | {k: described.get(k) for k in ("settings", "calibration")}
    more |= {"notes": notes, "session": kept_session(recorded.recording, SESSION, files)}
    findings = _findings(reservoir.subject, found, spanned, agreement, **more)
    findings.files.extend(files)
    return findings


def characterize_measured(
    data: Any,
    input_column: Any,
    states: Any,
    read: Mapping[str, str] | None,
    depth: Depth,
    seed: int,
) -> Findings:
    """The same for an input and states that were measured elsewhere: columns, or arrays."""
    if data is None:
        if states is None or len(states) != len(input_column):
            raise BadInput("Give states= too, as an array with a row for each input.")
        data, input_column, states = np.column_stack([input_column, states]), 1, "*"
    signal, state_columns = signal_of(data, read), [*map(str, listed(states))]
    if input_column is None:
        raise BadInput(
            f"Name the input with {option('input')}, from: {', '.join(signal.channels[:40])}."
        )
    source = signal.index(input_column)
    columns = signal.matching(state_columns or ["*"], besides=[input_column])
    notes = [*signal.notes]
    if not state_columns:
        columns = _default_states(signal, source, columns)
        names = [signal.channels[signal.index(column)] for column in columns]
        some = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
        notes.append(f"The states are {some}. Choose others with {option('states')}.")
    _check_size(len(signal.values), len(columns))
    values = signal.select([input_column, *columns])
    inputs, states = values[:, 0], values[:, 1:]
    _require_independent(inputs, signal.channels[source])
    found, remarks = depth.measure(inputs, states, seed)
    spanned = ranks_of_record(inputs, states, TAIL)
    name = Path(signal.name).name
    return _findings(name, found, spanned, None, states=len(columns), notes=[*remarks, *notes])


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
