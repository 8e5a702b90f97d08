"""Classifying labelled cases, of any lengths."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.datafiles import Cases, read_cases
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option, whole
from mgrc_hw.tasks.problem import WASHOUT, Classes, Problem, Split, check_length
from mgrc_hw.tasks.seen import Seen
from mgrc_hw.tasks.series import TEST_SHARE, Columns, listed, one_of, signal_of
from mgrc_hw.tasks.task import Task, presets

REST = 20
"""Idle steps before each case, for the one before it to fade."""
MAX_CLASSES = 200


def classify(
    seed: int,
    data: Any = None,
    inputs: Any = None,
    targets: Any = None,
    test_data: Any = None,
    label: str | None = None,
    case: str | None = None,
    column: Columns | None = None,
    train: int | None = None,
    test: int | None = None,
    read: Mapping[str, Any] | None = None,
) -> Problem:
    """Give each case its label."""
    given = one_of(data, inputs, "classify")
    if isinstance(data, list):
        raise BadInput(
            f"classify takes one file of cases. Give the test part with {option('test_data')}."
        )
    partner = _archive_partner(given) if test_data is None else None
    test_data = partner or test_data
    parts = [
        given if inputs is None else (given, targets),
        *([] if test_data is None else [test_data]),
    ]
    first, *others = found = [load_cases(part, label, case, column, read) for part in parts]
    if not all(part.labels for part in found):
        ways = f"their column with {option('label')}" if inputs is None else "them with targets="
        raise BadInput(f"The cases have no labels. Give {ways}.")
    cases = [case for part in found for case in aligned(part, first.channels)]
    labels = [label for part in found for label in part.labels or ()]
    held_out = np.arange(len(labels)) >= len(first.cases)
    name = Path(test_data).name if isinstance(test_data, str | os.PathLike) else "the test data"
    note = f"The test cases are those of {name}."
    if not others:
        share = TEST_SHARE if test is None else whole("test", test, 2, len(labels)) / len(labels)
        held_out = last_of_each_class(labels, share)
        note = f"The test cases are the last {share:.0%} of each class."
    kept = _first(labels, ~held_out, "train", train)
    kept |= _first(labels, held_out, "test", test if others else None)
    problem = labelled(
        [cases[i] for i in np.flatnonzero(kept)],
        np.array(labels)[kept].tolist(),
        held_out[kept],
        seed,
    )
    flat_dtype = None if inputs is None else np.asarray(targets).dtype.str
    problem = replace(
        problem,
        input_names=tuple(first.channels),
        flat_dtype=flat_dtype,
        files=(partner,) if partner else (),
    )
    return _without_copies(problem.noting(*first.notes, note), refuse=bool(others))


def load_cases(
    source: Any,
    label: str | None = None,
    case: str | None = None,
    column: Columns | None = None,
    read: Mapping[str, Any] | None = None,
) -> Cases:
    """From a file or a frame, or from a tuple of the cases' arrays and their labels or None."""
    if not isinstance(source, tuple):
        return read_cases(source, label=label, case=case, columns=listed(column), **read or {})
    arrays, labels = source
    arrays = arrays.to_numpy() if hasattr(arrays, "columns") else arrays
    if not len(arrays) or (labels is not None and np.shape(labels) != (len(arrays),)):
        raise BadInput(
            f"There are {len(arrays):,} cases. Give one label for each, in a flat array."
        )
    signals = [*map(signal_of, arrays)]
    cases = [signal.select(signal.numbers) for signal in signals]
    if len({each.shape[1] for each in cases}) > 1:
        raise BadInput("The cases differ in their channels. Give each as (steps, channels).")
    texts = None if labels is None else [str(each).removesuffix(".0") for each in labels]
    return Cases(cases, texts, signals[0].channels, [])


def aligned(found: Cases, channels: Sequence[str]) -> list[Floats]:
    """The cases with their channels in the training order: by name if the names match."""
    if len(found.channels) != len(channels):
        raise BadInput(
            f"The new cases have {len(found.channels)} channel(s), and the training cases "
            f"{len(channels)}."
        )
    have, want = ([name.casefold() for name in names] for names in (found.channels, channels))
    order = [have.index(name) for name in want] if sorted(have) == sorted(want) else slice(None)
    return [case[:, order] for case in found.cases]


def labelled(
    cases: Sequence[Floats], labels: Sequence[str], held_out: np.ndarray, seed: int
) -> Problem:
    """`cases` are (steps, channels), and `held_out` is True for those of the test part."""
    names = _class_names(labels, held_out)
    # Files are often sorted by class, and what lingers of one case would give away the next.
    rng = np.random.default_rng(seed)
    train, test = (rng.permutation(np.flatnonzero(part)) for part in (~held_out, held_out))
    order = [*train, *test]
    idle = np.concatenate([cases[i] for i in train]).mean(axis=0)
    inputs, spans = lay_out([cases[i] for i in order], idle, WASHOUT, REST)
    classes = Classes(names, np.eye(len(names)))
    return Problem(
        inputs,
        classes.codes[[names.index(labels[i]) for i in order]],
        Split.in_turn(0, len(train), 0, len(test)),
        spans,
        classes=classes,
        rest=REST,
        output_names=names,
    )


def last_of_each_class(labels: Sequence[str], share: float = TEST_SHARE) -> np.ndarray:
    """Hold out the end of each class, so that cases recorded together stay on one side."""
    held_out = np.zeros(len(labels), dtype=bool)
    _, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    for members in np.split(np.argsort(index, kind="stable"), np.cumsum(counts)[:-1]):
        if len(members) > 1:
            held_out[members[-max(1, round(share * len(members))) :]] = True
    return held_out


def lay_out(cases: Sequence[Floats], idle: Floats, lead: int, rest: int) -> tuple[Floats, Indices]:
    """One stream: `lead` idle steps, then each case after a rest. Also each case's span."""
    lengths = np.array([len(case) for case in cases])
    stops = lead + np.cumsum(lengths + rest)
    check_length(int(stops[-1]))
    inputs = np.tile(idle, (stops[-1], 1))
    for case, stop in zip(cases, stops, strict=True):
        inputs[stop - len(case) : stop] = case
    return inputs, np.column_stack([stops - lengths, stops])


def _class_names(labels: Sequence[str], held_out: np.ndarray) -> tuple[str, ...]:
    trained = {label for label, held in zip(labels, held_out, strict=True) if not held}
    if not 2 <= len(trained) <= MAX_CLASSES:
        raise BadInput(
            f"The training cases have {len(trained):,} different label(s); classify needs 2 to "
            f"{MAX_CLASSES}. Check the label column."
        )
    if unseen := sorted(set(labels) - trained):
        raise BadInput(f"The test cases have the label {unseen[0]!r}, which no training case has.")
    if not held_out.any():
        raise BadInput("Each class has one case, so none is left to test on. Record more.")
    return tuple(sorted(trained, key=lambda name: (len(name) if name.isdigit() else 0, name)))


def _first(labels: Sequence[str], part: np.ndarray, keyword: str, count: int | None) -> np.ndarray:
    """`count` cases of a part, from the start of each class and in the classes' proportions."""
    if count is None:
        return part
    place = np.full(len(labels), np.inf)
    for name in set(labels):
        members = np.flatnonzero(part & (np.array(labels) == name))
        place[members] = np.linspace(0, 1, len(members), endpoint=False)
    return place.argsort(kind="stable").argsort() < whole(keyword, count, 2, part.sum())


def _without_copies(problem: Problem, refuse: bool) -> Problem:
    """A test case that was trained on is no test."""
    split, data = problem.split, (problem, problem.stream, problem.targets)
    copies = Seen.of(*data, split.train).among(*data, split.test)
    if not len(copies):
        return problem
    found = f"{len(copies):,} of the {len(split.test):,} test cases are copies of training cases"
    if refuse or len(copies) == len(split.test):
        raise BadInput(
            f"{found}, so they are no test. Give other cases with {option('test_data')}."
        )
    rest = replace(split, test=np.setdiff1d(split.test, copies))
    return replace(problem, split=rest).noting(f"{found}, and are not scored.")


def _archive_partner(data: Any) -> Path | None:
    """The UCR and UEA archives keep X_TEST beside X_TRAIN."""
    if not isinstance(data, str | os.PathLike) or not Path(data).stem.endswith("_TRAIN"):
        return None
    partner = Path(data).with_stem(Path(data).stem.removesuffix("_TRAIN") + "_TEST")
    return partner if partner.is_file() else None


CLASSIFY = Task(classify, presets("classify"))
