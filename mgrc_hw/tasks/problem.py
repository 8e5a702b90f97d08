"""A task's inputs, targets and split, in the form that every reservoir is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import ndtr

from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.analysis.metrics import Indices, nearest_code
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

if TYPE_CHECKING:
    from mgrc_hw.tasks.speech import FrontEnd

WASHOUT = 100
"""Steps for a reservoir to forget how it started."""
GAP = 50
"""Steps left out between the training part and the test part."""
FEWEST_ROWS = 20
"""In each part of a series."""
VALIDATION_SHARE = 0.25
MAX_STEPS = 10_000_000


@dataclass(frozen=True, eq=False)
class Split:
    """The rows that are trained on, scored and validated on. The parts may lie in any order."""

    train: Indices
    """The training rows' numbers, from 0. A mask of booleans may be given too."""
    test: Indices
    """The rows that are scored."""
    validation: Indices = field(default_factory=lambda: np.arange(0))
    """Rows that only the final readout is fitted on. If empty, folds of `train` validate."""
    gap: int = 0
    """Rows to leave out on each side of a part that is cut from these."""

    def __post_init__(self) -> None:
        for name in ("train", "test", "validation"):
            rows = np.asarray(getattr(self, name))
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp)
            object.__setattr__(self, name, np.sort(rows))
        rows = self.rows
        if not (len(self.train) and len(self.test)) or rows[0] < 0 or not np.diff(rows).all():
            raise BadInput(
                "A split needs training rows and test rows, counted from 0, and no row twice."
            )

    @classmethod
    def in_turn(cls, lead: int, train: int, gap: int, test: int) -> Self:
        """So many rows of washout, of training, of gap and of test."""
        return cls(lead + np.arange(train), lead + train + gap + np.arange(test), gap=gap)

    @property
    def rows(self) -> Indices:
        return np.sort(np.concatenate([self.train, self.validation, self.test]))

    @property
    def fitted(self) -> Indices:
        """The rows of the final readout."""
        return np.sort(np.concatenate([self.train, self.validation]))

    def with_validation(self) -> Self:
        """The end of the training part is set aside, unless there are validation rows."""
        if len(self.validation):
            return self
        early, late = np.split(self.train, [round((1 - VALIDATION_SHARE) * len(self.train))])
        return replace(self, train=early, validation=late)


def apart_from(rows: Indices, others: Indices, gap: int) -> Indices:
    """Those of `rows` that are more than `gap` from each of the sorted `others`."""
    near = np.searchsorted(others, rows + gap, "right") - np.searchsorted(others, rows - gap)
    return rows[near == 0]


@dataclass(frozen=True, eq=False)
class Classes:
    names: tuple[str, ...]
    codes: Floats
    """(classes, outputs): the target that stands for each class."""
    error_name: str | None = None
    """What the field calls the error rate."""
    levels: bool = False
    """Whether the classes are rising levels of one output, with thresholds to fit between them."""
    thresholds: Floats | None = None

    def decide(self, outputs: Floats) -> Indices:
        if self.thresholds is None:
            return nearest_code(outputs, self.codes)
        return np.searchsorted(self.thresholds, outputs[:, 0])

    def fitted(self, outputs: Floats, targets: Floats) -> "Classes":
        """Each threshold makes the fewest errors, once the outputs are blurred a little."""
        codes = self.codes[:, 0] if self.levels else ()
        groups = [outputs[targets[:, 0] == code, 0][:20_000] for code in codes]
        if min(map(len, groups), default=0) < 2:
            return self
        thresholds = []
        for low, high in pairwise(groups):
            tried = np.linspace(low.mean(), high.mean(), 101)[:, None]
            blur = 0.15 * (low.std() + high.std()) + 1e-3 * np.ptp(tried) + 1e-300
            errors = ndtr((low - tried) / blur).sum(axis=1) + ndtr((tried - high) / blur).sum(
                axis=1
            )
            thresholds.append(np.median(tried[errors == errors.min()]))
        return replace(self, thresholds=np.sort(thresholds))


@dataclass(frozen=True, eq=False)
class Stream:
    """What a reservoir is given. A row is what gets a target: a step, or a case of steps."""

    inputs: Floats
    """(steps, channels), in the data's own units."""
    cases: Indices | None = None
    """(rows, 2): each case's first step and the step after its last. None if rows are steps."""
    measured: Floats | None = None
    """(steps, nodes): the states that some other reservoir gave for these inputs."""

    def span(self, row: int) -> tuple[int, int]:
        """The row's first step, and the step after its last."""
        start, stop = (row, row + 1) if self.cases is None else self.cases[row]
        return int(start), int(stop)

    def until(self, row: int) -> "Stream":
        stop = self.span(row)[1]
        return Stream(
            self.inputs[:stop],
            None if self.cases is None else self.cases[: row + 1],
            None if self.measured is None else self.measured[:stop],
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Layout:
    """How data became a problem. A trained run keeps it, and lays new data out in the same way."""

    task: str = "custom"
    input_names: tuple[str, ...] = ("input",)
    """The data's channels, before any embedding."""
    output_names: tuple[str, ...] = ("target",)
    state_names: tuple[str, ...] = ()
    """The columns of states that were measured elsewhere."""
    units: tuple[str, ...] = ()
    sample_interval_s: float | None = None
    washout: int = WASHOUT
    classes: Classes | None = None
    case_steps: int | None = None
    """For cases that are cut from one signal, their length."""
    rest: int | None = None
    """For separate cases, the idle steps before each."""
    front_end: "FrontEnd | None" = None
    """For sound, what turns it into the inputs."""
    pattern: str | None = None
    """For recordings, where their names hold the label."""
    horizon: int | None = None
    """For a forecast, how many steps ahead of the input the target is."""
    by_changes: bool = False
    """Whether the series' changes are forecast, in place of its values."""
    free_steps: int = 0
    """For a forecast, how far it is also made in closed loop."""
    embedding: Embedding = field(default_factory=Embedding)
    flat_dtype: str | None = None
    """If the targets came as one flat array, its type, in which answers are given too."""

    @property
    def layout(self) -> "Layout":
        return Layout(**{f.name: getattr(self, f.name) for f in fields(Layout)})


@dataclass(frozen=True, eq=False)
class Problem(Layout):
    """One stream of (steps, channels) inputs, a (rows, outputs) target, and the rows' split."""

    inputs: Floats
    """(steps, channels), in the data's own units."""
    targets: Floats
    """(rows, outputs). A row is a step, or a case of several steps."""
    split: Split
    """Which rows are for training, and which for the test."""
    cases: Indices | None = None
    """(rows, 2): each case's first step and the step after its last. None if rows are steps."""
    measured: Floats | None = None
    """(steps, nodes): states that were measured elsewhere, to use in place of a bench."""
    persistence: Floats | None = None
    """For a forecast, the last known value of each target."""
    levels: Floats | None = None
    """For a forecast of changes, what to add to targets and outputs to get the series back."""
    tolerance: float | None = None
    """An output this close to its target counts as a hit."""
    conditions: Mapping[float, Indices] = field(default_factory=dict)
    """Further test rows, by signal-to-noise ratio in dB."""
    groups: Mapping[str, np.ndarray] = field(default_factory=dict)
    """What each row belongs to, such as its sequence or its speaker."""
    places: Floats | None = None
    """For shuffled cases, where each stood in its class in the data, from 0 up to 1."""
    lyapunov: float | None = None
    """For a chaotic series, its largest exponent, a step."""
    files: tuple[Path, ...] = ()
    """Data files that it read without being named."""
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The task's default settings, for each kind of reservoir."""
    notes: tuple[str, ...] = ()
    """Sentences that belong beside the score."""

    def __post_init__(self) -> None:
        check_length(len(self.inputs))
        for array, names in (("inputs", "input_names"), ("targets", "output_names")):
            values = np.asarray(getattr(self, array), dtype=np.float64)
            object.__setattr__(self, array, values := values.reshape(len(values), -1))
            count = values.shape[1] // (self.embedding.dimension if array == "inputs" else 1)
            if getattr(self, names) == (name := array[:-1],) and count > 1:
                numbered = tuple(f"{name} {k + 1}" for k in range(count))
                object.__setattr__(self, names, numbered)
        rows = len(self.inputs if self.cases is None else self.cases)
        if len(self.targets) != rows or self.split.rows[-1] >= rows:
            raise BadInput(
                f"There are {rows:,} rows of input and {len(self.targets):,} of targets, and the "
                f"split reaches row {self.split.rows[-1]:,}. Give a target for each row."
            )
        for part, chosen in (("training", self.split.train), ("test", self.split.test)):
            constant = np.ptp(self.targets[chosen], axis=0) == 0
            if constant.all() or (constant.any() and not self.classes):
                name = "class" if self.classes else f"target {self.output_names[constant.argmax()]}"
                raise BadInput(
                    f"The {name} is constant over the {part} part, so there is nothing to "
                    "learn or score. Check the column."
                )
        if not np.ptp(self.training_inputs, axis=0).any():
            raise BadInput("The input is constant over the training part. Check the column.")

    @property
    def stream(self) -> Stream:
        return Stream(self.inputs, self.cases, self.measured)

    @cached_property
    def training_steps(self) -> slice | Indices:
        """All that a scaler may see. It holds no step of the test part."""
        rows = self.split.fitted
        if rows[-1] < self.split.test[0]:
            return slice(self.stream.span(rows[-1])[1])
        if self.cases is None:
            return rows
        return np.concatenate([np.arange(*span) for span in self.cases[rows]])

    @property
    def training_inputs(self) -> Floats:
        return self.inputs[self.training_steps]

    @property
    def probe_rows(self) -> Indices:
        """The first rows, which are played again to see whether a rig repeats itself."""
        return self.split.rows[: 100 if self.cases is None else 20]

    def shortened(self, split: Split) -> "Problem":
        """The problem of these rows alone, with the steps that lead up to them."""
        rows, kept = split.rows, np.zeros(len(self.inputs) + 1, int)
        starts, stops = (rows, rows + 1) if self.cases is None else self.cases[rows].T
        if self.cases is None:
            starts = np.maximum(starts - self.washout, 0)
        else:  # Each case has its rest, and the first the stream's washout.
            starts = np.r_[0, self.cases[:, 1]][rows]
            kept[[0, min(self.stream.span(self.split.rows[0])[0], stops[0])]] += [1, -1]
        np.add.at(kept, np.r_[starts, stops], np.repeat([1, -1], len(rows)))
        steps = np.flatnonzero(kept.cumsum()[:-1])
        own = steps if self.cases is None else rows
        by_row = {
            k: v[own]
            for k in ("targets", "persistence", "levels")
            if (v := getattr(self, k)) is not None
        }
        return Problem(
            self.inputs[steps],
            split=Split(np.searchsorted(own, split.train), np.searchsorted(own, split.test)),
            cases=None if self.cases is None else np.searchsorted(steps, self.cases[rows]),
            tolerance=self.tolerance,
            presets=self.presets,
            **by_row,
            **vars(self.layout),
        )

    def in_units(self, values: Floats) -> Floats:
        """Targets or outputs as values of the series, also where its changes are forecast."""
        return values if self.levels is None else self.levels + values

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))


def check_length(steps: int) -> None:
    if steps > MAX_STEPS:
        raise BadInput(f"A task has at most {MAX_STEPS:,} steps, not {steps:,}. Use a part of it.")
