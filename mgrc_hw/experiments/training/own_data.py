"""The tasks that work on a user's own file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mgrc_hw.datafiles import Cases, Signal, read_cases, read_signal
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, unknown
from mgrc_hw.experiments.training.task_options import FORECAST_OPTIONS, TaskOptions
from mgrc_hw.tasks import cases, series
from mgrc_hw.tasks.problem import WASHOUT, Measured, Problem, Source, check_length


def read_series(
    signal: Signal, columns: Sequence[str | int], gaps: str | None
) -> tuple[Floats, tuple[str, ...]]:
    """A series to forecast, with NaN for each missing sample, and what to say about those.

    Time stamps show that a blank is a sample that was not taken. In a bare column it could as
    well be a fault, so there it is refused unless the user says otherwise.
    """
    if gaps not in (None, "hold", "refuse"):
        raise unknown("--gaps", str(gaps), ["hold", "refuse"])
    if gaps == "refuse" or (gaps is None and signal.time_s is None):
        try:
            return signal.select(columns), ()
        except BadInput as error:
            if gaps is None and np.isnan(signal.values[:, [*map(signal.index, columns)]]).any():
                error.add_note("To forecast across missing samples, pass --gaps hold.")
            raise
    values = signal.on_grid(columns)
    missing = int(np.isnan(values).any(axis=1).sum())
    note = (
        f"{missing:,} of {len(values):,} samples are missing. The input holds the last value over "
        "each gap, and no missing sample is trained on or scored."
    )
    return values, (note,) if missing else ()


def _forecast(path: Path, seed: int, options: TaskOptions) -> Problem:
    signal = read_signal(path, **options.read)
    check_length(len(signal.values))
    columns = options.column or _all_channels(signal, 1, "the series with --column")
    values, notes = read_series(signal, columns, options.gaps)
    horizon = 1 if options.horizon is None else options.horizon
    names = channel_names(signal, columns)
    problem = series.forecast(values, names, horizon=horizon, washout=_washout(options))
    problem = series.without_trend(problem)
    return _noted(replace(problem, source=source_of(signal, columns)), *signal.notes, *notes)


def _regress(path: Path, seed: int, options: TaskOptions) -> Problem:
    signal = read_signal(path, **options.read)
    inputs, targets, notes = options.input, [*options.target, *options.column], [*signal.notes]
    state_columns = signal.matching(options.states, besides=[*inputs, *targets])
    if not (inputs or targets):
        first, second = _all_channels(signal, 2, "the columns with --input and --target")
        inputs, targets = [first], [second]
        notes.append(f"The input is {first} and the target is {second}.")
    if not (inputs and targets):
        raise BadInput(f"Name both --input and --target, from: {', '.join(signal.channels)}.")
    names = channel_names(signal, inputs), channel_names(signal, targets)
    given: list[str | int] = [*inputs, *state_columns]
    for shared in {*map(signal.index, targets)} & {*map(signal.index, given)}:
        raise BadInput(
            f"{signal.channels[shared]} is the target, so it cannot also be an input or a state."
        )
    values = signal.select([*inputs, *targets, *state_columns])
    x, y, states = np.split(values, np.cumsum([len(inputs), len(targets)]), axis=1)
    problem = series.regress(x, y, *names, washout=_washout(options))
    if options.states:
        problem = replace(problem, measured=Measured(states, channel_names(signal, state_columns)))
    return _noted(replace(problem, source=source_of(signal, inputs)), *notes)


def _classify(path: Path, seed: int, options: TaskOptions) -> Problem:
    first = _labelled(path, options)
    assert first.labels
    test_path = options.test_data or _archive_partner(path)
    if test_path is None:
        data, labels, held_out = first.cases, first.labels, cases.last_of_each_class(first.labels)
        note = f"The test cases are the last {series.TEST_SHARE:.0%} of each class."
    else:
        second = _labelled(test_path, options)
        assert second.labels
        if test_path.samefile(path):
            raise BadInput("--test-data is the training file. Leave it out, or name another.")
        data = [*first.cases, *aligned_cases(second, first.channels, test_path)]
        labels = [*first.labels, *second.labels]
        held_out = np.arange(len(labels)) >= len(first.labels)
        note = f"The test cases are those of {test_path.name}."
    problem = cases.classify(data, labels, held_out, seed, tuple(first.channels))
    return _noted(problem, *first.notes, note)


def load_cases(path: Path, options: TaskOptions) -> Cases:
    return read_cases(
        path, label=options.label, case=options.case, columns=options.column, **options.read
    )


def aligned_cases(found: Cases, channels: Sequence[str], path: Path) -> list[Floats]:
    """The cases with their channels in the training order: by name if the names match."""
    if len(found.channels) != len(channels):
        raise BadInput(
            f"{path} has {len(found.channels)} channel(s), and the training cases {len(channels)}."
        )
    have, want = ([name.casefold() for name in names] for names in (found.channels, channels))
    order = [have.index(name) for name in want] if sorted(have) == sorted(want) else slice(None)
    return [case[:, order] for case in found.cases]


def _labelled(path: Path, options: TaskOptions) -> Cases:
    found = load_cases(path, options)
    if not found.labels:
        raise BadInput(f"{path} has no labels. Name their column with --label.")
    return found


def _archive_partner(path: Path) -> Path | None:
    """The UCR and UEA archives keep X_TEST beside X_TRAIN."""
    partner = path.with_stem(path.stem.removesuffix("_TRAIN") + "_TEST")
    return partner if path.stem.endswith("_TRAIN") and partner.is_file() else None


def channel_names(signal: Signal, columns: Sequence[str | int]) -> tuple[str, ...]:
    return tuple(signal.channels[signal.index(column)] for column in columns)


def source_of(signal: Signal, columns: Sequence[str | int]) -> Source:
    return Source(signal.sample_interval_s, tuple(signal.units[signal.index(c)] for c in columns))


def _all_channels(signal: Signal, expected: int, what: str) -> Sequence[str]:
    if len(signal.channels) != expected:
        raise BadInput(
            f"{signal.name} has {len(signal.channels)} channel(s): {', '.join(signal.channels)}. "
            f"Choose {what}."
        )
    return signal.channels


def _washout(options: TaskOptions) -> int:
    return WASHOUT if options.washout is None else options.washout


def _noted(problem: Problem, *notes: str) -> Problem:
    return replace(problem, notes=(*problem.notes, *notes))


FROM_FILE: dict[str, tuple[Callable[[Path, int, TaskOptions], Problem], tuple[str, ...]]] = {
    "forecast": (_forecast, ("column", "horizon", "washout", "gaps", *FORECAST_OPTIONS)),
    "regress": (_regress, ("input", "target", "column", "states", "washout")),
    "classify": (_classify, ("test_data", "label", "case", "column")),
}
"""Each task's loader, and the options that it takes besides --data and --read."""
