"""New data for a trained run, laid out as the training data was."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mgrc_hw.datafiles import Signal
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option
from mgrc_hw.tasks import series
from mgrc_hw.tasks.cases import aligned, lay_out, load_cases
from mgrc_hw.tasks.problem import Layout, Stream
from mgrc_hw.tasks.task import only


@dataclass(frozen=True, eq=False)
class NewData:
    stream: Stream
    targets: Floats | None
    """(rows, outputs), with NaN where the data does not say."""
    notes: Sequence[str]
    series: Floats | None = None
    """For a forecast, the last known value at each step."""
    time_s: Floats | None = None
    case_ids: Sequence[str] | None = None


def new_data(layout: Layout, start: Floats, **options: Any) -> NewData:
    """`start` is the start of the training stream, which for cases is idle."""
    own = ["label", "case"] if layout.rest is not None else ["input"]
    own += ["gaps"] if layout.horizon else ["targets"]
    own += [] if layout.horizon or layout.rest is not None else ["target"]
    own += ["states"] if layout.state_names else []
    given = only(options, ["data", "inputs", "read", "column", *own], f"a {layout.task} run")
    source = series.one_of(given.get("data"), given.get("inputs"), "predict")
    new = (
        _signal(layout, source, given)
        if layout.rest is None
        else _cases(layout, start, source, given)
    )
    return replace(
        new, stream=replace(new.stream, inputs=layout.embedding.apply(new.stream.inputs))
    )


def _signal(layout: Layout, source: Any, given: dict[str, Any]) -> NewData:
    signal = series.signal_of(source, given.get("read"))
    named = [*series.listed(given.get("input")), *series.listed(given.get("column"))]
    named = named or (signal.numbers if series.is_bare(source) else [])
    columns, notes = _columns(signal, named, layout.input_names, layout), [*signal.notes]
    series.require_alike(layout, series.layout_of(signal, columns), signal.name)
    if (used := series.names_of(signal, columns)) != layout.input_names and signal.path:
        notes.append(
            f"The input is {', '.join(used)}, in place of {', '.join(layout.input_names)}."
        )
    steps = len(signal.values)
    if length := layout.case_steps:
        if steps % length:
            raise BadInput(
                f"This run decides once every {length} samples, and {signal.name} has "
                f"{steps:,}, which is not a whole number of waveforms."
            )
        spans = length * (np.arange(steps // length)[:, None] + np.arange(2))
        return NewData(Stream(signal.select(columns), spans), None, notes)
    if steps <= layout.washout:
        raise BadInput(
            f"{signal.name} has {steps:,} rows, and the first {layout.washout:,} are the "
            "washout. Give a longer series."
        )
    if layout.horizon:
        piece = series.series_piece(signal, columns, layout.horizon, given.get("gaps"))
        piece.targets[piece.missing] = np.nan
        inputs = series.changes(piece.inputs) if layout.by_changes else piece.inputs
        notes = [*dict.fromkeys([*notes, *piece.notes])]
        return NewData(Stream(inputs), piece.targets, notes, piece.inputs, piece.time_s)
    targets, known = _targets(layout, signal, given)
    states = _states(layout, signal, given.get("states"), [*columns, *known])
    inputs = series.after_washout(signal, columns, layout.washout)
    for values in (targets, states):
        if values is not None and len(values) != steps:
            raise BadInput(f"There are {steps:,} inputs, and {len(values):,} targets or states.")
    return NewData(Stream(inputs, None, states), targets, notes, time_s=signal.time_s)


def _targets(
    layout: Layout, signal: Signal, given: dict[str, Any]
) -> tuple[Floats | None, Sequence[Any]]:
    """The targets if there are any, and which of the signal's columns they are."""
    if "targets" in given:
        signal = series.signal_of(given["targets"])
        return signal.on_grid(_columns(signal, signal.numbers, layout.output_names, layout)), ()
    known = series.listed(given.get("target")) or _present(signal, layout.output_names)
    if not known:
        return None, ()
    return signal.on_grid(_columns(signal, known, layout.output_names, layout)), known


def _states(layout: Layout, signal: Signal, states: Any, besides: list[Any]) -> Floats | None:
    if not layout.state_names:
        return None
    if np.ndim(states) == 2:
        signal, states, besides = series.signal_of(states), "*", []
    named = signal.matching([*map(str, series.listed(states))], besides)
    if sorted(series.names_of(signal, named)) == sorted(layout.state_names):
        named = []  # A pattern finds them in the file's order, which may be another.
    columns = _columns(signal, named, layout.state_names, layout)
    return series.after_washout(signal, columns, layout.washout)


def _cases(layout: Layout, start: Floats, source: Any, given: dict[str, Any]) -> NewData:
    assert layout.classes
    assert layout.rest is not None
    if "inputs" in given and not isinstance(source, str | os.PathLike):
        source = (source, given.get("targets"))
    found = load_cases(source, layout, given)
    cases, names = aligned(found, layout.input_names), layout.classes.names
    stream = Stream(*lay_out(cases, start[0, : len(layout.input_names)], 0, layout.rest))
    if unseen := sorted(set(found.labels or ()) - set(names)):
        raise BadInput(f"A case has the label {unseen[0]!r}, which the run was not trained on.")
    targets = layout.classes.codes[[*map(names.index, found.labels)]] if found.labels else None
    return NewData(stream, targets, found.notes, case_ids=found.ids)


def _columns(
    signal: Signal, named: Sequence[str | int], names: tuple[str, ...], layout: Layout
) -> Sequence[str | int]:
    """The columns that were asked for, else those of the trained names, else all there are.

    A file that knows some of the trained names and not others is not taken by position.
    """
    everything = (*layout.input_names, *layout.output_names, *layout.state_names)
    strange = not any(_present(signal, (name,)) for name in everything)
    columns = named or _present(signal, names) or (signal.numbers if strange else ())
    if len(columns) != len(names):
        ways = ", ".join(map(option, ("input", "target", "states")))
        raise BadInput(
            f"The run was trained on {len(names)} column(s): {', '.join(names)}. Give as many, or "
            f"name them in that order ({ways}). {signal.name} has: {', '.join(signal.channels)}."
        )
    return columns


def _present(signal: Signal, names: tuple[str, ...]) -> tuple[str, ...]:
    have = {channel.casefold() for channel in signal.channels}
    return names if all(name.casefold() in have for name in names) else ()
