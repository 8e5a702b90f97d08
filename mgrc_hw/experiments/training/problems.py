"""From a task's name and options to its `Problem`, reading the user's file where there is one."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, unknown
from mgrc_hw.experiments.training.free_running import for_closed_loop
from mgrc_hw.storage.reading.cases import Cases, read_cases
from mgrc_hw.storage.reading.files import read_signal
from mgrc_hw.storage.reading.signal import Signal
from mgrc_hw.tasks import cases, series
from mgrc_hw.tasks.catalogue import GENERATED
from mgrc_hw.tasks.embedded import embedded
from mgrc_hw.tasks.problem import WASHOUT, Measured, Problem, Source, at_every_sample, check_length

MAX_GENERATED_ROWS = 400_000
_FORECAST_OPTIONS = ("embed", "free_run")


@dataclass(frozen=True)
class TaskOptions:
    """Each field is the command-line option of the same name. Unset, it takes its default."""

    data: Path | None = None
    test_data: Path | None = None
    column: Sequence[str] = ()
    input: Sequence[str] = ()
    target: Sequence[str] = ()
    states: Sequence[str] = ()
    label: str | None = None
    case: str | None = None
    horizon: int | None = None
    washout: int | None = None
    gaps: str | None = None
    embed: str | None = None
    free_run: int | None = None
    train: int | None = None
    test: int | None = None
    snr_db: float | None = None
    decision: str | None = None
    read: Mapping[str, str] = field(default_factory=dict)

    def given(self) -> dict[str, object]:
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        return {name: value for name, value in values.items() if value or value == 0}

    def only(self, allowed: Sequence[str], subject: str) -> None:
        """Refuse options that would otherwise be ignored in silence."""
        for name in self.given().keys() - set(allowed):
            usable = ", ".join(_flag(option) for option in allowed)
            raise BadInput(f"{_flag(name)} does not apply to {subject}, which takes {usable}.")


def load_problem(task: str, seed: int = 0, options: TaskOptions | None = None) -> Problem:
    options = options or TaskOptions()
    problem = _load(task, seed, options)
    if options.free_run is not None:
        problem = for_closed_loop(problem, options.free_run, seed)
    return problem if options.embed is None else embedded(problem, options.embed)


def _load(task: str, seed: int, options: TaskOptions) -> Problem:
    if task in GENERATED:
        return _generated(task, seed, options)
    if task not in _FROM_FILE:
        raise unknown("task", task, [*GENERATED, *_FROM_FILE])
    load, allowed = _FROM_FILE[task]
    options.only(("data", "read", *allowed), task)
    if options.data is None:
        raise BadInput(f"{task} works on your own file. Name it with --data FILE.")
    return load(options.data, seed, options)


def _generated(task: str, seed: int, options: TaskOptions) -> Problem:
    generate = GENERATED[task]
    accepted = [name for name in inspect.signature(generate).parameters if hasattr(options, name)]
    further = _FORECAST_OPTIONS if "horizon" in accepted else ()
    options.only([*accepted, *(["decision"] if task.startswith("waveforms") else further)], task)
    for name, rows in (("train", options.train), ("test", options.test)):
        if rows is not None and not series.FEWEST_ROWS <= rows <= MAX_GENERATED_ROWS:
            raise BadInput(
                f"--{name} must be from {series.FEWEST_ROWS} to {MAX_GENERATED_ROWS:,}, "
                f"not {rows:,}."
            )
    if options.decision not in (None, "waveform", "sample"):
        raise unknown("decision", str(options.decision), ["waveform", "sample"])
    problem = generate(seed, **{k: v for k, v in options.given().items() if k in accepted})
    return at_every_sample(problem) if options.decision == "sample" else problem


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
            f"{signal.path} has {len(signal.channels)} channel(s): {', '.join(signal.channels)}. "
            f"Choose {what}."
        )
    return signal.channels


def _washout(options: TaskOptions) -> int:
    return WASHOUT if options.washout is None else options.washout


def _noted(problem: Problem, *notes: str) -> Problem:
    return replace(problem, notes=(*problem.notes, *notes))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


_FROM_FILE: dict[str, tuple[Callable[[Path, int, TaskOptions], Problem], tuple[str, ...]]] = {
    "forecast": (_forecast, ("column", "horizon", "washout", "gaps", *_FORECAST_OPTIONS)),
    "regress": (_regress, ("input", "target", "column", "states", "washout")),
    "classify": (_classify, ("test_data", "label", "case", "column")),
}
