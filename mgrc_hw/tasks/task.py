"""A `Task` owns its options and its presets, and makes a `Problem`."""

import inspect
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw import plugins
from mgrc_hw.analysis.cc_method import cc_statistics
from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.errors import BadInput, how_to_set, option, whole
from mgrc_hw.models.closed_loop import JITTER, jittered
from mgrc_hw.tasks.problem import FEWEST_ROWS, Problem, Split

MAX_GENERATED_ROWS = 400_000
MAX_DIMENSION = 32


@dataclass(frozen=True)
class Task:
    """What an entry point of the group `mgrc_hw.tasks` names."""

    build: Callable[..., Problem]
    """Takes the data's seed. Its other parameters are the task's options."""
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Default settings for each kind of reservoir, laid out as in presets.toml."""

    @property
    def options(self) -> list[str]:
        own = list(inspect.signature(self.build).parameters)[1:]
        return [*own, "embed", *(["free_run"] if "horizon" in own else [])]

    def make(self, name: str, seed: int, **options: Any) -> Problem:
        options = only(options, self.options, name, f" {how_to_set()}")
        embed, free_run = options.pop("embed", None), options.pop("free_run", None)
        if "data" not in self.options:
            if free_run is not None and "test" in self.options:  # Room for starts that differ.
                options.setdefault("test", max(500, 5 * whole("free_run", free_run, 1, 50_000)))
            for part in options.keys() & {"train", "test"}:
                options[part] = whole(part, options[part], FEWEST_ROWS, MAX_GENERATED_ROWS)
        problem = replace(self.build(seed, **options), task=name, presets=self.presets)
        if free_run is not None:
            problem = _for_closed_loop(problem, free_run, seed)
        return problem if embed is None else embedded(problem, embed)


def make_task(task: str, seed: int = 0, **options: Any) -> Problem:
    """A task's inputs, targets and split, without running it.

    Args:
        task: Its name, as for `run`.
        seed: Draws the data.
        **options: The task's options, as for `run`.

    Examples:
        >>> make_task("narma10", seed=3, train=500).split.train.shape
        (500,)
    """
    if not isinstance(task, str) or (Path(task).suffix and task not in plugins.names("tasks")):
        raise BadInput(
            "The task comes first, and is a name such as narma10. For your own data, name "
            f"forecast, regress or classify, and add {option('data', 'FILE')}."
        )
    return plugins.load("tasks", task).make(task, seed, **options)


def only(
    options: Mapping[str, Any], allowed: Collection[str], subject: str, hint: str = ""
) -> dict[str, Any]:
    """The options that are given. One that would be ignored in silence is refused."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in sorted(given.keys() - set(allowed)):
        usable = ", ".join(dict.fromkeys(map(option, allowed)))
        raise BadInput(f"{option(name)} does not apply to {subject}, which takes {usable}.{hint}")
    return given


@cache
def presets(task: str) -> dict[str, dict[str, Any]]:
    """A built-in task's default settings, for each kind of reservoir."""
    kinds = tomllib.loads(Path(__file__).with_name("presets.toml").read_text(encoding="utf-8"))
    return {kind: tasks[task] for kind, tasks in kinds.items() if task in tasks}


def defaults_for(problem: Problem, kind: str) -> dict[str, Any]:
    """The task's settings for this kind of reservoir, laid over those that all tasks share."""
    return presets("default").get(kind, {}) | dict(problem.presets.get(kind, {}))


def _for_closed_loop(problem: Problem, steps: int, seed: int) -> Problem:
    """The same forecast, trained to withstand its own errors."""
    if problem.horizon != 1:
        raise BadInput(
            f"{option('free_run')} feeds each forecast back, so it needs {option('horizon', 1)}."
        )
    steps, inputs = (
        whole("free_run", steps, 1, int(np.ptp(problem.split.test)) + 1),
        problem.inputs.copy(),
    )
    inputs[problem.training_steps] = jittered(problem.training_inputs, seed)
    note = f"For the free run's sake, the training input carries {JITTER:.1%} of added noise."
    return replace(problem, inputs=inputs, free_steps=steps).noting(note)


def embedded(problem: Problem, choice: str | tuple[int, int]) -> Problem:
    """`choice` is a dimension and a lag, or "cc" to let the first channel's training part tell."""
    text = ",".join(map(str, choice)) if isinstance(choice, tuple | list) else str(choice)
    if text.casefold() == "cc":
        embedding = cc_statistics(problem.training_inputs[:, 0]).embedding
        origin = ", chosen by the C-C method on the training part"
    elif given := re.fullmatch(r"\s*([1-9]\d?)\s*,\s*([1-9]\d{0,7})\s*", text):
        embedding, origin = Embedding(*map(int, given.groups())), ""
    else:
        raise BadInput(
            f"{option('embed')} is cc, or DIMENSION,LAG as in 3,12. It cannot be {choice!r}."
        )
    split, ends = problem.split, problem.cases
    first = embedding.span - 1 if ends is None else 0
    train = split.train[split.train >= first]
    if embedding.dimension > MAX_DIMENSION or len(train) < min(FEWEST_ROWS, len(split.train)):
        raise BadInput(
            f"An embedding has at most {MAX_DIMENSION} dimensions, and must leave {FEWEST_ROWS} "
            f"training rows. This one has {embedding.dimension} and leaves {len(train):,}."
        )
    return replace(
        problem,
        inputs=embedding.apply(problem.inputs),
        split=Split(train, split.test[split.test >= first], split.validation, split.gap),
        washout=max(problem.washout, first),
        embedding=embedding,
    ).noting(
        f"The input is embedded in {embedding.dimension} dimensions at lag {embedding.lag}{origin}."
        f" So the computer, not the reservoir, supplies {embedding.span - 1} step(s) of memory."
    )
