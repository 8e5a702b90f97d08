"""A user's new file, laid out as the trained task's inputs were."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.datafiles import Signal, read_signal
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.training.own_data import (
    aligned_cases,
    channel_names,
    load_cases,
    read_series,
    source_of,
)
from mgrc_hw.experiments.training.task_options import TaskOptions
from mgrc_hw.experiments.training.trained import Trained
from mgrc_hw.tasks.cases import lay_out
from mgrc_hw.tasks.problem import Source, check_length
from mgrc_hw.tasks.series import changes, hold_over_gaps

INTERVAL_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class NewInput:
    inputs: Floats
    cases: Indices | None
    targets: Floats | None
    """(rows, outputs), with NaN where the file does not say."""
    notes: Sequence[str]
    series: Floats | None = None
    """For a forecast, the last known value at each step."""
    states: Floats | None = None
    """If they were measured elsewhere."""
    time_s: Floats | None = None
    case_ids: Sequence[str] | None = None


def read_new_input(trained: Trained, path: Path, options: TaskOptions) -> NewInput:
    if trained.task in ("classify", "dynacards"):
        options.only(("read", "column", "label", "case"), f"a {trained.task} run")
        return _cases(trained, path, options)
    further = ["gaps", "free_run"] if trained.horizon else ["target"]
    further += ["states"] if trained.state_names else []
    options.only(("read", "column", "input", *further), f"a {trained.task} run")
    signal = read_signal(path, **options.read)
    check_length(len(signal.values))
    columns = _columns(signal, [*options.input, *options.column], trained.input_names, trained)
    _require_same_source(trained.source, source_of(signal, columns), path)
    notes = list(signal.notes)
    if (used := channel_names(signal, columns)) != trained.input_names:
        notes.append(
            f"The input is {', '.join(used)}, in place of {', '.join(trained.input_names)}."
        )
    if trained.probe and trained.probe.cases is not None:
        return _waveforms(signal, signal.select(columns), int(np.diff(trained.probe.cases[0])[0]))
    if len(signal.values) <= trained.washout:
        raise BadInput(
            f"{path} has {len(signal.values):,} rows, and the first {trained.washout:,} are the "
            "washout. Give a longer series."
        )
    if trained.horizon:
        values, gap_notes = read_series(signal, columns, options.gaps)
        return _series(trained, signal, values, [*notes, *gap_notes])
    truth = states = None
    if known := options.target or _present(signal, trained.output_names):
        truth = signal.on_grid(_columns(signal, known, trained.output_names, trained))
    if trained.state_names:
        named = signal.matching(options.states, besides=[*columns, *known])
        if sorted(channel_names(signal, named)) == sorted(trained.state_names):
            named = []  # A pattern finds them in the file's order, which may be another.
        states = signal.select(_columns(signal, named, trained.state_names, trained))
    return NewInput(signal.select(columns), None, truth, notes, states=states, time_s=signal.time_s)


def _series(trained: Trained, signal: Signal, values: Floats, notes: Sequence[str]) -> NewInput:
    assert trained.horizon
    targets, held, time_s = np.full(values.shape, np.nan), hold_over_gaps(values), signal.time_s
    targets[: -trained.horizon] = values[trained.horizon :]
    targets[np.isnan(values).any(axis=1)] = np.nan
    if time_s is not None and len(time_s) != len(values):
        time_s = np.linspace(time_s[0], time_s[-1], len(values))
    inputs = trained.embedding.apply(changes(held) if trained.by_changes else held)
    return NewInput(inputs, None, targets, notes, series=held, time_s=time_s)


def _require_same_source(trained: Source, new: Source, path: Path) -> None:
    """Only what both files state can be compared."""
    before, now = trained.sample_interval_s, new.sample_interval_s
    if before and now and not math.isclose(before, now, rel_tol=INTERVAL_TOLERANCE):
        raise BadInput(
            f"The run was trained on a sample every {before:.4g} s, and {path} has one every "
            f"{now:.4g} s. Resample it, or train again."
        )
    for unit, other in zip(trained.units, new.units, strict=False):
        if unit and other and unit != other:
            raise BadInput(
                f"The run was trained on values in {unit}, and {path} is in {other}. Convert it, "
                "or train again."
            )


def _cases(trained: Trained, path: Path, options: TaskOptions) -> NewInput:
    assert trained.probe
    assert trained.classes
    found = load_cases(path, options)
    idle = trained.probe.inputs[0]
    inputs, spans = lay_out(aligned_cases(found, trained.input_names, path), idle, lead=0)
    targets = None
    if found.labels:
        if unseen := sorted(set(found.labels) - set(trained.classes.names)):
            raise BadInput(f"{path} has the label {unseen[0]!r}, which the run was not trained on.")
        targets = trained.classes.codes[[trained.classes.names.index(x) for x in found.labels]]
    return NewInput(inputs, spans, targets, found.notes, case_ids=found.ids)


def _waveforms(signal: Signal, inputs: Floats, samples: int) -> NewInput:
    if len(inputs) % samples:
        raise BadInput(
            f"This run decides once every {samples} samples, and {signal.name} has "
            f"{len(inputs):,}, which is not a whole number of waveforms."
        )
    spans = samples * (np.arange(len(inputs) // samples)[:, None] + np.arange(2))
    return NewInput(inputs, spans, None, signal.notes)


def _columns(
    signal: Signal, named: Sequence[str | int], names: tuple[str, ...], trained: Trained
) -> Sequence[str | int]:
    """The columns that were asked for, else those of the trained names, else all there are.

    A file that knows some of the trained names and not others is not taken by position.
    """
    everything = (*trained.input_names, *trained.output_names, *trained.state_names)
    strange = not any(_present(signal, (name,)) for name in everything)
    columns = named or _present(signal, names) or (signal.numbers if strange else ())
    if len(columns) != len(names):
        raise BadInput(
            f"The run was trained on {len(names)} column(s): {', '.join(names)}. Name as many, in "
            f"that order, with --input, --target or --states. {signal.name} has: "
            f"{', '.join(signal.channels)}."
        )
    return columns


def _present(signal: Signal, names: tuple[str, ...]) -> tuple[str, ...]:
    have = {channel.casefold() for channel in signal.channels}
    return names if all(name.casefold() in have for name in names) else ()
