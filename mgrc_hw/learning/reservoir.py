"""The one type that run, predict, sweep and tune are written against."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mgrc_hw.acquisition import InTurn
from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.device import Floats, Knob
from mgrc_hw.errors import BadInput, option, unknown
from mgrc_hw.experiments.overrides import Overrides, Value
from mgrc_hw.models.closed_loop import free_run
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.storage.recording import Recording
from mgrc_hw.tasks.problem import Problem, Stream

Point = dict[str, Value]
"""Settings by name."""
BENCH = "bench"
_STEPS_AT_ONCE = 4096


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    whole: bool = False

    def spaced(self, count: int) -> list[float]:
        """`count` values from low to high, or fewer if rounding makes some of them equal."""
        values = (np.geomspace if self.log else np.linspace)(self.low, self.high, count)
        return list(dict.fromkeys(float(round(v) if self.whole else f"{v:.12g}") for v in values))


class Live(NamedTuple):
    """A reservoir that waits for its inputs."""

    play: Callable[[Floats], Floats]
    """The states for the next block of inputs."""
    admit: Callable[[Floats], None] | None = None
    """Refuses a block that would be unsafe if it came next, and plays nothing."""
    step_s: float = 0.0
    """How long a step takes on a rig."""


class Reservoir:
    """Turns a stream of inputs into the features that a readout is trained on.

    A software model needs only `defaults`, `fit` and `states`. An entry point of the group
    `mgrc_hw.models` names such a subclass. Its attributes are saved with a run, so they must be
    numbers, text, arrays, registered estimators, or lists and mappings of those.
    """

    defaults: ClassVar[Mapping[str, Value]] = {}
    """Each setting that can be changed. One whose default is an int takes whole numbers only."""
    usual: ClassVar[Mapping[str, Range]] = {}
    """Where a search looks for good settings, the most telling first."""
    role = "model"
    physical = False
    """Whether a real rig is driven, so that there is no second copy, and no second chance."""
    drifts = False
    """Whether it must show, before it predicts, that it still answers as it did in training."""
    fits_targets = False
    """Whether the targets shape the features, so that folds of the training part flatter it."""
    needs_validation = False
    """Whether `fit` needs validation rows, apart from those that it learns from."""
    refits = True
    """Whether `fit` must be repeated for each fold, or one recording serves them all."""
    has_states = True
    """False if it has features only for a whole case."""
    reach = 0
    """If so, how many steps before a case they also depend on."""
    readout: RidgeReadout | None = None
    """Set by `fit`, if that has to train the readout itself."""
    untrained_readout: RidgeReadout | None = None
    """One to train in place of the usual one."""
    margin = 0.1
    """How far a free run may leave the range that the series has covered, as a share of that."""
    electrodes: tuple[str, ...] = ()
    """A black box's reading channels."""
    recording: Recording | None = None
    clipped_share = 0.0
    """Of the readings of the latest stream."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def subject(self) -> str:
        """What a title or a message calls it."""
        return self.name

    def knobs(self) -> dict[str, Knob]:
        return {name: Knob(name, whole=type(v) is int) for name, v in self.defaults.items()}

    def configure(self, problem: Problem, settings: Overrides, seed: int) -> Point:
        """Take `settings` over the task's defaults, quickly, and return all that are then set."""
        self.settings, self.seed = {**self.defaults, **problem.presets.get(self.name, {})}, seed
        for name, value in settings.items():
            if name not in self.defaults:
                raise unknown(f"setting of {self.name}:", name, self.defaults)
            kind = type(self.defaults[name])
            if isinstance(value, str) != (kind is str) or (kind is int and float(value) % 1):
                wanted = {str: "a word", int: "a whole number"}.get(kind, "a number")
                raise BadInput(f"{name} must be {wanted}, not {value!r}.")
            self.settings[name] = int(value) if kind is int else value
        return dict(self.settings)

    def fit(self, problem: Problem) -> None:
        """Draw or learn whatever comes before the readout, from `problem.split.train` alone."""

    def states(self, inputs: Iterable[Floats]) -> Iterator[Floats]:
        """Blocks of (steps, nodes) states for blocks of (steps, channels) inputs, from rest.

        For a free run or a live stream, it must answer each block before it asks for the next.
        """
        raise NotImplementedError

    def features(self, stream: Stream) -> Iterator[Floats]:
        """Blocks with a row for each step, or each case."""
        return as_rows(self.states([stream.inputs]), stream.cases)

    @contextmanager
    def live(self, usual: Floats, session: Path | None, notes: Mapping[str, Any]) -> Iterator[Live]:
        """From rest, for inputs that are like the `usual` ones and come a block at a time."""
        states = iter(self.states(turns := InTurn(self.subject)))

        def play(block: Floats) -> Floats:
            parts: list[Floats] = turns.answer(block, states, len)
            return np.vstack(parts)

        yield Live(play)

    def record(self, stream: Stream, session: Path | None, notes: Mapping[str, Any]) -> "Reservoir":
        """A reservoir that gives the same features for this stream whenever it is asked."""
        return self

    def admit(self, stream: Stream, trained_steps: int) -> None:
        """Refuse a stream that would be unsafe. Its first steps are like those of the training."""

    def cost(self, problem: Problem) -> dict[str, Any]:
        """Of a bench: the `rig_time_s`, `disk_bytes` and `peak_drive_v` of a run."""
        return {}

    def controls(self, wanted: bool) -> list["Reservoir"]:
        """Of a bench: what must stand beside it, and if `wanted`, its open and its linear loop."""
        return []

    def control_settings(self, control: str, point: Point) -> Point:
        return point

    def improved(self, problem: Problem, recorded: "Reservoir") -> bool:
        """Learn from the training part of a recording. True if it must then be made again."""
        return False

    def training_features(self, source: "Reservoir", stream: Stream) -> Iterator[Floats]:
        """What the readout is fitted on."""
        return source.features(stream)

    def require_closed_loop(self) -> None:
        """Refuse, if forecasts cannot be fed back."""

    def run_free(
        self, readout: RidgeReadout, history: Floats, embedding: Embedding, steps: int, warm_up: int
    ) -> Floats:
        """The `steps` forecasts that follow the last `warm_up` samples of a history."""

        def forecaster(blocks: Iterable[Floats]) -> Iterator[Floats]:
            return (block @ readout.coef_.T + readout.intercept_ for block in self.states(blocks))

        return free_run(forecaster, history, steps, embedding, self.margin, warm_up)

    def describe(self, stream: Stream) -> dict[str, Any]:
        """`settings`, `notes` on this stream, `facts` for the report, and more `summary`."""
        return {"settings": self.settings, "notes": [], "facts": {}}

    def state(self) -> dict[str, Any]:
        """All that `restore` needs to make a new one into this one."""
        return dict(vars(self))

    def restore(self, state: Mapping[str, Any], settings: Overrides) -> None:
        if settings:
            raise BadInput(f"{option('settings')} does not apply, since this run drives no bench.")
        vars(self).update(state)

    def ranges(self, defaults: Point) -> Mapping[str, Range]:
        return self.usual

    def identity(self, defaults: Point, fixed: Point, dynamics: bool) -> dict[str, object]:
        """What a journal keeps to tell that a resumed search has the same subject."""
        return {"settings": defaults, "--model": self.name}

    def require_dynamics(self) -> None:
        """Refuse, if it has no `dynamics` at any setting."""
        raise BadInput(
            f"{self.subject} has no dynamics to map. Name a task, without "
            f"{option('dynamics', True)}."
        )

    def dynamics(self, problem: Problem | None, seed: int) -> tuple[dict[str, float], list[float]]:
        """Lyapunov exponents, and the extrema without input."""
        raise NotImplementedError

    def copies(self) -> Callable[[], "Reservoir"] | None:
        """What makes a fresh copy, in this process or another. None for a rig."""
        return partial(copy.deepcopy, self)

    def twin(self, seed: int) -> "Reservoir | None":
        """A simulator to search in its place, if it is too slow or too precious for that."""
        return None

    def close(self) -> None:
        """Let go of any instruments."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Recorded(Reservoir):
    """States that exist already: those of a session, or of a reservoir measured elsewhere."""

    subject, refits = "measured states", False

    def __init__(self, name: str, blocks: Callable[[], Iterable[Floats]] = tuple) -> None:
        self.name, self._blocks = name, blocks
        self.settings = {}

    def configure(self, problem: Problem, settings: Overrides, seed: int) -> Point:
        if settings:
            raise BadInput(f"States that were measured elsewhere take no {option('settings')}.")
        return {}

    def record(self, stream: Stream, session: Path | None, notes: Mapping[str, Any]) -> Reservoir:
        assert stream.measured is not None
        blocks = np.array_split(stream.measured, 1 + len(stream.measured) // _STEPS_AT_ONCE)
        return Recorded(self.name, lambda: blocks)

    def states(self, inputs: Iterable[Floats]) -> Iterator[Floats]:
        left = sum(map(len, inputs))
        for block in self._blocks():
            yield block[:left]
            if (left := left - len(block)) <= 0:
                return

    @contextmanager
    def live(self, usual: Floats, session: Path | None, notes: Mapping[str, Any]) -> Iterator[Live]:
        """What arrives is the states themselves."""
        yield Live(lambda states: states)

    def state(self) -> dict[str, Any]:
        return {}

    def ranges(self, defaults: Point) -> Mapping[str, Range]:
        raise BadInput(f"Measured states have no settings. Leave out {option('states')}.")


def as_rows(states: Iterable[Floats], cases: Indices | None) -> Iterator[Floats]:
    """Blocks of states as blocks of rows: as they are, or as each case's mean state."""
    if cases is None:
        yield from states
        return
    start, done, carried = 0, 0, 0.0
    for block in states:
        stop, means = start + len(block), []
        while done < len(cases) and cases[done, 0] < stop:
            first, last = cases[done]
            carried = carried + block[max(first - start, 0) : last - start].sum(axis=0)
            if last > stop:
                break
            means.append(carried / (last - first))
            done, carried = done + 1, 0.0
        if means:
            yield np.array(means)
        start = stop


def picked(blocks: Iterable[Floats], rows: Indices) -> Iterator[tuple[Floats, Indices]]:
    """The sorted `rows` of a stream of blocks, each time with their numbers."""
    start = 0
    for block in blocks:
        wanted = rows[slice(*np.searchsorted(rows, [start, start + len(block)]))]
        if len(wanted):
            yield block[wanted - start], wanted
        start += len(block)


def gathered(blocks: Iterable[Floats], rows: Indices) -> Floats:
    return np.concatenate([block for block, _ in picked(blocks, rows)])
