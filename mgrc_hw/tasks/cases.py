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
from mgrc_hw.errors import BadInput, option, unknown, whole
from mgrc_hw.tasks.problem import WASHOUT, Classes, Layout, Problem, Split, check_length
from mgrc_hw.tasks.seen import Seen
from mgrc_hw.tasks.series import TEST_SHARE, Columns, listed, one_of, signal_of
from mgrc_hw.tasks.speech import SUFFIXES, front_end_for, read_recordings, recordings_in
from mgrc_hw.tasks.task import Task, only, presets

REST = 6
"""Idle steps before each case, for the one before it to fade. Little of it is left after these, and
the cases are shuffled, so that little is noise and no clue."""
MAX_CLASSES = 200
TEST_TAKES = "take=0,1,2,3,4"
"""Of the spoken digits, as their authors chose. A folder may lack some."""


def classify(
    seed: int,
    data: Any = None,
    inputs: Any = None,
    targets: Any = None,
    test_data: Any = None,
    label: str | None = None,
    case: str | None = None,
    column: Columns | None = None,
    group: Any = None,
    pattern: str | None = None,
    rest: int = REST,
    train: int | None = None,
    test: int | str | None = None,
    read: Mapping[str, Any] | None = None,
) -> Problem:
    """Give each case its label."""
    given = one_of(data, inputs, "classify")
    if isinstance(data, list):
        raise BadInput(
            f"classify takes one file or folder. Give the test part with {option('test_data')}."
        )
    partner = _archive_partner(given) if test_data is None else None
    sources: list[Any] = [given if inputs is None else (given, targets), partner or test_data]
    sources = [source for source in sources if source is not None]
    sound = [path for source in sources if is_sound(source) for path in recordings_in(Path(source))]
    layout = Layout(front_end=front_end_for(sound) if sound else None, pattern=pattern)
    options = {"label": label, "case": case, "column": column, "group": group, "read": read}
    parts = [load_cases(source, layout, options, labelled=True) for source in sources]
    cases = [each for part in parts for each in aligned(part, parts[0].channels)]
    labels = [each for part in parts for each in part.labels or ()]
    groups = {
        name: np.concatenate([part.groups.get(name, [""] * len(part.cases)) for part in parts])
        for name in parts[0].groups
    }
    if parts[1:]:
        held_out = np.arange(len(labels)) >= len(parts[0].cases)
        name = (
            Path(sources[1]).name if isinstance(sources[1], str | os.PathLike) else "the test data"
        )
        note = f"The test cases are those of {name}."
    else:
        held_out, note = _held_out(labels, groups, test)
    kept = _first(labels, ~held_out, "train", train) | _first(
        labels, held_out, "test", test if parts[1:] else None
    )
    chosen = np.flatnonzero(kept)
    problem = labelled(
        [cases[i] for i in chosen],
        [labels[i] for i in chosen],
        held_out[kept],
        seed,
        {name: members[kept] for name, members in groups.items()},
        whole("rest", rest, 0, 10_000),
    )
    problem = replace(
        problem,
        input_names=tuple(parts[0].channels),
        front_end=layout.front_end,
        pattern=pattern,
        flat_dtype=None if inputs is None else np.asarray(targets).dtype.str,
        files=(partner,) if partner else (),
    )
    return _without_copies(problem.noting(*parts[0].notes, note), refuse=bool(parts[1:]))


def digits(
    seed: int,
    data: Any = None,
    test_data: Any = None,
    rest: int = REST,
    train: int | None = None,
    test: int | str | None = None,
) -> Problem:
    """Spoken digits, from files named DIGIT_SPEAKER_TAKE.wav. Takes 0 to 4 are the test part."""
    if not is_sound(one_of(data, None, "digits")):
        raise BadInput(f"{data} is no folder of recordings. An archive must be unpacked first.")
    test = TEST_TAKES if test is None and test_data is None else test
    pattern = "{label}_{speaker}_{take}"
    return classify(
        seed, data, None, None, test_data, pattern=pattern, rest=rest, train=train, test=test
    )


def is_sound(source: Any) -> bool:
    """A folder of recordings, or one recording."""
    named = isinstance(source, str | os.PathLike)
    return named and (Path(source).is_dir() or Path(source).suffix.lower() in SUFFIXES)


def load_cases(
    source: Any, layout: Layout, options: Mapping[str, Any], labelled: bool = False
) -> Cases:
    """From recordings, a file, a frame, or a tuple of the cases' arrays and their labels."""
    group = options.get("group")
    if layout.front_end:
        only(options, ["data", "inputs", "pattern"], "recordings")
        if not is_sound(source):
            raise BadInput("This takes sound: name a recording, or a folder of them.")
        return read_recordings(Path(source), layout.front_end, layout.pattern, labelled)
    if layout.pattern:
        raise BadInput(f"{option('pattern')} is for the names in a folder of recordings.")
    found = _arrays(*source) if isinstance(source, tuple) else _table(source, options)
    if labelled and not found.labels:
        ways = (
            "them with targets="
            if isinstance(source, tuple)
            else f"their column with {option('label')}"
        )
        raise BadInput(f"The cases have no labels. Give {ways}.")
    if group is None or isinstance(group, str):
        return found
    if len(group) != len(found.cases):
        raise BadInput(f"There are {len(found.cases):,} cases. Give a group for each, or a column.")
    return replace(found, groups={"group": [*map(str, group)]})


def _table(source: Any, options: Mapping[str, Any]) -> Cases:
    named = {key: options.get(key) for key in ("label", "case")}
    group = options.get("group") if isinstance(options.get("group"), str) else None
    columns = listed(options.get("column"))
    return read_cases(source, **named, columns=columns, group=group, **options.get("read") or {})


def _arrays(arrays: Any, labels: Any) -> Cases:
    arrays = arrays.to_numpy() if hasattr(arrays, "columns") else arrays
    if not len(arrays) or (labels is not None and np.shape(labels) != (len(arrays),)):
        raise BadInput(f"There are {len(arrays):,} cases. Give a label for each, in a flat array.")
    signals = [*map(signal_of, arrays)]
    cases = [signal.select(signal.numbers) for signal in signals]
    if len({each.shape[1] for each in cases}) > 1:
        raise BadInput("The cases differ in their channels. Give each as (steps, channels).")
    texts = None if labels is None else [str(each).removesuffix(".0") for each in labels]
    return Cases(cases, texts, signals[0].channels, [])


def _held_out(
    labels: Sequence[str], groups: Mapping[str, np.ndarray], test: Any
) -> tuple[np.ndarray, str]:
    """`test` is a number of cases, or members of a group, as in speaker=theo,george."""
    name, named, members = str(test).partition("=")
    if not named:
        share = TEST_SHARE if test is None else whole("test", test, 2, len(labels)) / len(labels)
        return last_of_each_class(
            labels, share
        ), f"The test cases are the last {share:.0%} of each class."
    if name not in groups:
        raise unknown("group", name, groups)
    wanted, known = [each.strip() for each in members.split(",")], sorted({*map(str, groups[name])})
    for absent in (each for each in wanted if each not in known and test != TEST_TAKES):
        raise unknown(name, absent, known)  # Whoever was meant would be trained on.
    held_out = np.isin(groups[name], wanted)
    if held_out.all() or not held_out.any():
        raise BadInput(
            f"{'Every' if held_out.any() else 'No'} case has {name} {members}, so those cannot be "
            f"the test part. Choose another with {option('test')}."
        )
    members = ",".join(each for each in wanted if each in known)
    return held_out, f"The test cases are those with {name} {members}."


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
    cases: Sequence[Floats],
    labels: Sequence[str],
    held_out: np.ndarray,
    seed: int,
    groups: Mapping[str, np.ndarray] | None = None,
    rest: int = REST,
) -> Problem:
    """`cases` are (steps, channels), and `held_out` is True for those of the test part."""
    names = _class_names(labels, held_out)
    # Files are often sorted by class, and what lingers of one case would give away the next.
    rng = np.random.default_rng(seed)
    train, test = (rng.permutation(np.flatnonzero(part)) for part in (~held_out, held_out))
    order = [*train, *test]
    idle = np.concatenate([cases[i] for i in train]).mean(axis=0)
    inputs, spans = lay_out([cases[i] for i in order], idle, WASHOUT, rest)
    classes = Classes(names, np.eye(len(names)))
    return Problem(
        inputs,
        classes.codes[[names.index(labels[i]) for i in order]],
        Split.in_turn(0, len(train), 0, len(test)),
        spans,
        classes=classes,
        rest=rest,
        groups={name: members[order] for name, members in (groups or {}).items()},
        places=_places(labels)[order],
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


def _places(labels: Sequence[str]) -> Floats:
    """Where each case stands in its class, from 0 up to 1."""
    places, names = np.empty(len(labels)), np.array(labels)
    for name in set(labels):
        places[names == name] = np.linspace(0, 1, np.sum(names == name), endpoint=False)
    return places


def _first(labels: Sequence[str], part: np.ndarray, keyword: str, count: Any) -> np.ndarray:
    """`count` cases of a part, from the start of each class and in the classes' proportions."""
    if count is None:
        return part
    place = np.full(len(labels), np.inf)
    place[part] = _places(np.array(labels)[part].tolist())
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


CLASSIFY, DIGITS = Task(classify, presets("classify")), Task(digits, presets("digits"))
