"""Forecasting and regression on a user's own series, from files, frames or arrays."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.datafiles import Signal, read_signal
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option, unknown, whole
from mgrc_hw.tasks.problem import (
    FEWEST_ROWS,
    GAP,
    MAX_STEPS,
    WASHOUT,
    Layout,
    Problem,
    Split,
    apart_from,
    check_length,
)
from mgrc_hw.tasks.seen import Seen
from mgrc_hw.tasks.task import Task, presets

TEST_SHARE = 0.2
INTERVAL_TOLERANCE = 0.02
Columns = Sequence[str | int] | str | int
Rows = int | str | range | slice
"""A number of rows, or the rows from START up to STOP, counted from 0, as in "0:40000"."""


@dataclass(frozen=True, eq=False)
class Piece:
    """One unbroken sequence, with a row a step."""

    inputs: Floats
    targets: Floats
    layout: Layout
    measured: Floats | None = None
    missing: Indices = field(default_factory=lambda: np.arange(0))
    """The rows that cannot be trained on or scored."""
    time_s: Floats | None = None
    notes: Sequence[str] = ()


def sequences(source: Any) -> list[Any]:
    """A list stands for several sequences, unless it is plainly one table's rows."""
    if source is None:
        return []
    if not isinstance(source, list | tuple) or not source:
        return [source]
    if isinstance(first := source[0], list | tuple):
        return list(source) if len(first) > len(source) else [source]
    return list(source) if isinstance(first, str | os.PathLike) or np.ndim(first) else [source]


def is_bare(source: Any) -> bool:
    """An array has no names, and no column of it is the time."""
    return isinstance(source, np.ndarray | list | tuple)


def signal_of(source: Any, read: Mapping[str, Any] | None = None) -> Signal:
    return read_signal(source, **({"time": "none"} if is_bare(source) else {}) | dict(read or {}))


def listed(columns: Columns | None) -> list[Any]:
    return [] if columns is None else [columns] if isinstance(columns, str | int) else [*columns]


def names_of(signal: Signal, columns: Sequence[str | int]) -> tuple[str, ...]:
    return tuple(signal.channels[signal.index(column)] for column in columns)


def layout_of(signal: Signal, columns: Sequence[str | int], **more: Any) -> Layout:
    check_length(len(signal.values))
    units = tuple(signal.units[signal.index(column)] for column in columns)
    names, interval_s = names_of(signal, columns), signal.sample_interval_s
    return Layout(input_names=names, units=units, sample_interval_s=interval_s, **more)


def require_alike(trained: Layout, new: Layout, name: str) -> None:
    """Only what both state can be compared."""
    before, now = trained.sample_interval_s, new.sample_interval_s
    if before and now and abs(now / before - 1) > INTERVAL_TOLERANCE:
        raise BadInput(
            f"The training data has a sample every {before:.4g} s, and {name} has one every "
            f"{now:.4g} s. Resample it, or train on such data."
        )
    for unit, other in zip(trained.units, new.units, strict=False):
        if unit and other and unit != other:
            raise BadInput(f"The training data is in {unit}, and {name} is in {other}. Convert it.")


def series_piece(signal: Signal, columns: Sequence[Any], horizon: int, gaps: str | None) -> Piece:
    """A series and its future. The input holds the last value over a gap.

    Time stamps show that a blank is a sample that was not taken. In a bare column it could as
    well be a fault, so there it is refused unless the user says otherwise.
    """
    if gaps not in (None, "hold", "refuse"):
        raise unknown(option("gaps"), str(gaps), ["hold", "refuse"])
    strict = gaps == "refuse" or (gaps is None and signal.time_s is None)
    try:
        values = signal.select(columns) if strict else signal.on_grid(columns)
    except BadInput as error:
        if gaps is None and np.isnan(signal.values[:, [*map(signal.index, columns)]]).any():
            error.add_note(f"To forecast across missing samples, pass {option('gaps', 'hold')}.")
        raise
    missing, time_s, notes = np.isnan(values).any(axis=1), signal.time_s, [*signal.notes]
    if missing.any():
        notes.append(
            f"{missing.sum():,} of {len(values):,} samples are missing. The input holds the last "
            "value over each gap, and no missing sample is trained on or scored."
        )
    if time_s is not None and len(time_s) != len(values):
        time_s = np.linspace(time_s[0], time_s[-1], len(values))
    held, unknown_rows = hold_over_gaps(values), missing | np.roll(missing, -horizon)
    unknown_rows[-horizon:] = True
    layout = layout_of(signal, columns, output_names=names_of(signal, columns), horizon=horizon)
    targets = np.roll(held, -horizon, axis=0)
    return Piece(held, targets, layout, None, np.flatnonzero(unknown_rows), time_s, notes)


def hold_over_gaps(series: Floats) -> Floats:
    """Fill each NaN from the past alone; interpolating would leak the future into the input."""
    measured = np.isfinite(series)
    steps = np.arange(len(series))[:, None]
    latest = np.maximum.accumulate(np.where(measured, steps, measured.argmax(axis=0)), axis=0)
    return np.take_along_axis(series, latest, axis=0)


def after_washout(signal: Signal, columns: Sequence[str | int], washout: int) -> Floats:
    """The columns, which may have blanks only in the washout, where nothing is fitted."""
    values = signal.values[:, [*map(signal.index, columns)]]
    if np.isnan(values[:washout]).any() and np.isfinite(values[washout:]).all():
        return hold_over_gaps(signal.on_grid(columns))
    return signal.select(columns)


def changes(series: Floats) -> Floats:
    return np.diff(series, axis=0, prepend=series[:1])


def forecast(
    seed: int,
    data: Any = None,
    inputs: Any = None,
    test_data: Any = None,
    column: Columns | None = None,
    horizon: int = 1,
    washout: int = WASHOUT,
    gaps: str | None = None,
    lyapunov: float | None = None,
    train: Rows | None = None,
    test: Rows | None = None,
    read: Mapping[str, Any] | None = None,
) -> Problem:
    """Predict each channel of a series `horizon` steps ahead."""
    horizon = whole("horizon", horizon, 1, MAX_STEPS)

    def piece(source: Any) -> Piece:
        signal = signal_of(source, read)
        if not column and inputs is None:
            _require_channels(signal, 1, f"the series with {option('column')}")
        found = series_piece(signal, listed(column) or signal.numbers, horizon, gaps)
        flat = "float64" if signal.path is None and np.ndim(source) == 1 else None
        layout, kept = replace(found.layout, flat_dtype=flat), slice(-horizon)
        return replace(found, inputs=found.inputs[kept], targets=found.targets[kept], layout=layout)

    pieces = [*map(piece, sequences(one_of(data, inputs, "forecast")))]
    problem = joined(pieces, [*map(piece, sequences(test_data))], washout, train, test)
    if lyapunov is not None and not 0 < lyapunov < np.inf:
        raise BadInput(f"{option('lyapunov')} is an exponent above 0, a step, not {lyapunov}.")
    problem = replace(problem, persistence=problem.inputs, lyapunov=lyapunov)
    return _without_trend(problem.noting(f"Forecast {horizon} step(s) ahead."))


def regress(
    seed: int,
    data: Any = None,
    inputs: Any = None,
    targets: Any = None,
    test_data: Any = None,
    input: Columns | None = None,
    target: Columns | None = None,
    column: Columns | None = None,
    states: Any = None,
    washout: int = WASHOUT,
    train: Rows | None = None,
    test: Rows | None = None,
    read: Mapping[str, Any] | None = None,
) -> Problem:
    """Predict each row's targets from the inputs up to that row."""
    washout = whole("washout", washout, 0, MAX_STEPS)

    def from_table(source: Any) -> Piece:
        signal = signal_of(source, read)
        return _columns(signal, listed(input), [*listed(target), *listed(column)], states, washout)

    def from_arrays(*given: Any) -> list[Piece]:
        parts = [sequences(part) for part in given if part is not None]
        if len(parts) < 2 or len({*map(len, parts)}) > 1 or input or target or column:
            raise BadInput(
                "Give inputs= and targets= for the same sequences, or data= with column names."
            )
        return [_arrays(arrays, washout) for arrays in zip(*parts, strict=True)]

    if inputs is None and targets is None:
        pieces = [*map(from_table, sequences(one_of(data, inputs, "regress")))]
        tested = [*map(from_table, sequences(test_data))]
    else:
        pieces = from_arrays(one_of(data, inputs, "regress"), targets, states)
        if not isinstance(test_data, tuple | None):
            raise BadInput("With inputs= and targets=, test_data= is a tuple (inputs, targets).")
        tested = from_arrays(*test_data) if test_data else []
    return joined(pieces, tested, washout, train, test)


def one_of(data: Any, inputs: Any, task: str) -> Any:
    if (data is None) == (inputs is None):
        ways = " or ".join(dict.fromkeys([option("data", "FILE"), option("inputs", "FILE")]))
        raise BadInput(f"{task} works on your own data. Give it once, with {ways}.")
    return inputs if data is None else data


def _columns(signal: Signal, x: list[Any], y: list[Any], states: Any, washout: int) -> Piece:
    notes, measured = [*signal.notes], signal.matching([*map(str, listed(states))], [*x, *y])
    ways = f"{option('input')} and {option('target')}"
    if not (x or y):
        _require_channels(signal, 2, f"the columns with {ways}")
        x, y = signal.channels[:1], signal.channels[1:]
        notes.append(f"The input is {x[0]} and the target is {y[0]}.")
    if not (x and y):
        raise BadInput(f"Name both {ways}, from: {', '.join(signal.channels)}.")
    for shared in {*map(signal.index, y)} & {*map(signal.index, [*x, *measured])}:
        raise BadInput(
            f"{signal.channels[shared]} is the target, so it cannot also be an input or a state."
        )
    names = {"output_names": names_of(signal, y), "state_names": names_of(signal, measured)}
    inputs, targets, *more = (after_washout(signal, c, washout) for c in (x, y, measured) if c)
    return Piece(
        inputs, targets, layout_of(signal, x, **names), more[0] if more else None, notes=notes
    )


def _arrays(arrays: Sequence[Any], washout: int) -> Piece:
    """Inputs, targets and perhaps states, each by itself."""
    x, y, *more = signals = [*map(signal_of, arrays)]
    if len(lengths := {len(signal.values) for signal in signals}) > 1:
        raise BadInput(
            f"The inputs, targets and any states have from {min(lengths):,} to {max(lengths):,} "
            "rows. Give each a row for every step."
        )
    layout = replace(
        layout_of(x, x.numbers),
        input_names=("input",) if is_bare(arrays[0]) else tuple(x.channels),
        output_names=("target",) if is_bare(arrays[1]) else tuple(y.channels),
        state_names=tuple(more[0].channels) if more else (),
        flat_dtype="float64" if np.ndim(arrays[1]) == 1 else None,
    )
    inputs, targets, *states = (after_washout(s, s.numbers, washout) for s in signals)
    return Piece(inputs, targets, layout, states[0] if states else None, notes=x.notes)


def _require_channels(signal: Signal, expected: int, what: str) -> None:
    if len(signal.channels) != expected:
        raise BadInput(
            f"{signal.name} has {len(signal.channels)} channel(s): {', '.join(signal.channels)}. "
            f"Choose {what}."
        )


def joined(
    pieces: Sequence[Piece],
    tested: Sequence[Piece],
    washout: int,
    train: Rows | None = None,
    test: Rows | None = None,
) -> Problem:
    """The sequences as one stream, each after a washout of its own. `tested` are the test part."""
    washout, every, layout = (
        whole("washout", washout, 0, MAX_STEPS),
        [*pieces, *tested],
        pieces[0].layout,
    )
    for number, piece in enumerate(every, 1):
        require_alike(layout, piece.layout, f"sequence {number}")
        names = [(p.input_names, p.output_names, p.state_names) for p in (layout, piece.layout)]
        if names[0] != names[1] or (len(every) > 1 and len(piece.inputs) <= washout):
            raise BadInput(
                f"Sequence {number} has {len(piece.inputs):,} rows of "
                f"{', '.join(sum(names[1], ()))}. Each needs more than the washout of {washout:,}, "
                f"of {', '.join(sum(names[0], ()))}."
            )
    if len({(piece.inputs.shape[1], piece.targets.shape[1]) for piece in every}) > 1:
        raise BadInput("The sequences differ in their channels. Give each as (steps, channels).")
    inputs, targets = (np.vstack([getattr(p, a) for p in every]) for a in ("inputs", "targets"))
    lengths = [len(piece.inputs) for piece in every]
    starts, own_steps = np.cumsum([0, *lengths[:-1]]), sum(lengths[: len(pieces)])
    usable = np.concatenate(
        [
            start + np.setdiff1d(np.arange(washout, len(piece.inputs)), piece.missing, True)
            for start, piece in zip(starts, every, strict=True)
        ]
    )
    split, note = _split(usable, own_steps, bool(tested), layout.horizon or 0, train, test, washout)
    stop = None if train is None and test is None else split.rows[-1] + 1
    measured = [piece.measured for piece in every if piece.measured is not None]
    problem = Problem(
        inputs[:stop],
        targets[:stop],
        split,
        measured=np.vstack(measured)[:stop] if measured else None,
        groups={"sequence": np.repeat(range(len(every)), lengths)[:stop]} if every[1:] else {},
        notes=(*dict.fromkeys(n for piece in every for n in piece.notes), note),
        **vars(replace(layout, washout=washout)),
    )
    seen = (problem, problem.stream, problem.targets)
    if tested and len(copied := Seen.of(*seen, split.train).among(*seen, split.test)):
        raise BadInput(
            f"{len(copied):,} rows of {option('test_data')} are a copy of training rows, from its "
            f"row {copied[0] - own_steps + 1:,} on, so they are no test. Give other data."
        )
    return problem


def _split(
    usable: Indices,
    steps: int,
    apart: bool,
    horizon: int,
    train: Rows | None,
    test: Rows | None,
    washout: int,
) -> tuple[Split, str]:
    """The first `steps` are the data's. With `apart`, those that follow are the test data's."""
    gap, own = GAP + horizon, usable[usable < steps]
    wanted = {"train": _as_rows("train", train), "test": _as_rows("test", test)}
    training, testing = wanted.values()
    if apart:
        parts = _take(own, training), _take(usable[usable >= steps] - steps, testing) + steps
    elif training is not None and not isinstance(testing, range):
        first = _take(own, training)
        rest = apart_from(own, first, gap)
        parts = first, _take(rest[rest > first.max(initial=0)], testing)
    else:
        last = own[-testing:] if isinstance(testing, int) else _take(own, testing or _end(steps))
        # Rows that are named exactly need only keep each other's targets out.
        distance = horizon if isinstance(training, range) else gap
        parts = _take(apart_from(own, last, distance), training), last
    for (name, asked), rows in zip(wanted.items(), parts, strict=True):
        if len(rows) < (needed := asked if isinstance(asked, int) else FEWEST_ROWS):
            raise BadInput(
                f"The series is too short: after a washout of {washout:,} and a gap of {gap:,}, "
                f"{len(rows):,} rows are left to {name} on, of the {needed:,} that are needed. "
                f"Record more, or change {option('washout')}, {option('train')} or "
                f"{option('test')}."
            )
    note = f"Rows {parts[1][0]:,} to {parts[1][-1]:,}, counted from 0, are the test part."
    if apart or (train is None and test is None):
        note = f"The {'test data' if apart else f'last {TEST_SHARE:.0%}'} is the test part."
    return Split(*parts, gap=gap), note


def _end(steps: int) -> range:
    return range(steps - round(TEST_SHARE * steps), steps)


def _as_rows(keyword: str, given: Rows | None) -> int | range | None:
    if isinstance(given, str) and (ends := re.fullmatch(r"(\d*):(\d*)", given.strip())):
        given = slice(*(int(end) if end else None for end in ends.groups()))
    if isinstance(given, slice | range):
        return range(given.start or 0, MAX_STEPS if given.stop is None else given.stop)
    return None if given is None else whole(keyword, given, FEWEST_ROWS, MAX_STEPS)


def _take(rows: Indices, wanted: int | range | None) -> Indices:
    if isinstance(wanted, range):
        return rows[(rows >= wanted.start) & (rows < wanted.stop)]
    return rows[:wanted]


def _without_trend(problem: Problem) -> Problem:
    """The same forecast made of changes, if the training part wanders off.

    A readout holds only over the range that it was trained on, which a trend soon leaves.
    """
    seen = problem.training_inputs
    early, late = np.array_split(seen, 2)
    if not (np.abs(late.mean(axis=0) - early.mean(axis=0)) > seen.std(axis=0)).any():
        return problem
    inputs, targets = changes(problem.inputs), problem.targets - problem.inputs
    if (np.ptp(targets[problem.split.train], axis=0) <= 1e-9 * np.ptp(seen, axis=0)).any():
        return problem  # A straight line's changes are constant.
    # The jump from one sequence to the next is no change of the series.
    inputs[1 + np.flatnonzero(np.diff(problem.groups.get("sequence", [0])))] = 0
    return replace(
        problem,
        inputs=inputs,
        targets=targets,
        persistence=np.zeros_like(inputs),
        levels=problem.inputs,
        by_changes=True,
    ).noting(
        "The series has a trend, so its changes are forecast. The scores are of the series itself."
    )


FORECAST, REGRESS = Task(forecast, presets("forecast")), Task(regress, presets("regress"))
