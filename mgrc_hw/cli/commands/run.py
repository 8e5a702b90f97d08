from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from mgrc_hw.cli.options import Bench, Json, Models, Out, Seed, Set, Task, TaskFlags, overrides


def command(
    task: Task,
    flags: TaskFlags,
    model: Models = None,
    bench: Bench = None,
    set_: Set = None,
    settings: Annotated[
        Path | None, Option(help="Settings that mgrc tune wrote; --set wins.", metavar="FILE")
    ] = None,
    live: Annotated[
        bool, Option("--live", help="Show the states and the running score in a window.")
    ] = False,
    seed: Seed = 0,
    out: Out = None,
    json: Json = False,
) -> None:
    """Acquire, train, test and report."""
    from mgrc_hw.cli.terminal import open_device, present
    from mgrc_hw.experiments.run.comparison import chosen_models, model_folder, run_models
    from mgrc_hw.experiments.training.problems import load_problem
    from mgrc_hw.report.live import live_window
    from mgrc_hw.report.run import report_run
    from mgrc_hw.storage.outputs import output_folder
    from mgrc_hw.storage.settings_file import read_settings

    models = chosen_models(model, bench=bench, live=live)
    changes = (read_settings(settings) if settings else {}) | overrides(set_)
    problem = load_problem(task, seed, flags.options())
    with (
        output_folder(out, task) as folder,
        live_window(problem, model_folder(folder, models)) if live else nullcontext(),
    ):
        runs = run_models(problem, models, partial(open_device, bench), changes, seed, folder)
        present(report_run(folder, runs), json)
