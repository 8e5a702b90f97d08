"""From a task's name and options to its `Problem`."""

import inspect

from mgrc_hw.errors import BadInput, unknown
from mgrc_hw.experiments.training.free_running import for_closed_loop
from mgrc_hw.experiments.training.own_data import (
    FROM_FILE,
)
from mgrc_hw.experiments.training.task_options import FORECAST_OPTIONS, TaskOptions
from mgrc_hw.tasks import series
from mgrc_hw.tasks.catalogue import GENERATED
from mgrc_hw.tasks.embedded import embedded
from mgrc_hw.tasks.problem import Problem, at_every_sample

MAX_GENERATED_ROWS = 400_000


def load_problem(task: str, seed: int = 0, options: TaskOptions | None = None) -> Problem:
    options = options or TaskOptions()
    problem = _load(task, seed, options)
    if options.free_run is not None:
        problem = for_closed_loop(problem, options.free_run, seed)
    return problem if options.embed is None else embedded(problem, options.embed)


def _load(task: str, seed: int, options: TaskOptions) -> Problem:
    if task in GENERATED:
        return _generated(task, seed, options)
    if task not in FROM_FILE:
        raise unknown("task", task, [*GENERATED, *FROM_FILE])
    load, allowed = FROM_FILE[task]
    options.only(("data", "read", *allowed), task)
    if options.data is None:
        raise BadInput(f"{task} works on your own file. Name it with --data FILE.")
    return load(options.data, seed, options)


def _generated(task: str, seed: int, options: TaskOptions) -> Problem:
    generate = GENERATED[task]
    accepted = [name for name in inspect.signature(generate).parameters if hasattr(options, name)]
    further = FORECAST_OPTIONS if "horizon" in accepted else ()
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
