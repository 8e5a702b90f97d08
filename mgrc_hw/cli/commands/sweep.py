from contextlib import ExitStack
from typing import Annotated

from typer import Argument, Option

from mgrc_hw.cli.options import Bench, Json, Out, Seed, Set, TaskFlags, overrides
from mgrc_hw.cli.search_options import Model, WorkerFlags


def command(
    flags: TaskFlags,
    workers: WorkerFlags,
    task: Annotated[
        str | None,
        Argument(help="As for mgrc run. Without one, only the dynamics.", metavar="[TASK]"),
    ] = None,
    over: Annotated[
        list[str] | None,
        Option(
            help="A setting to vary, once or twice: eta, eta=0.5:2.5:9, gamma=0.01:1:7:log or "
            "nodes=50,100,200. By default eta and gamma.",
            metavar="NAME[=VALUES]",
        ),
    ] = None,
    dynamics: Annotated[
        bool, Option("--dynamics", help="Add Lyapunov exponents and a bifurcation diagram.")
    ] = False,
    model: Model = "bench",
    bench: Bench = None,
    set_: Set = None,
    seed: Seed = 0,
    out: Out = None,
    json: Json = False,
) -> None:
    """Map the validation error, or the loop's dynamics, over one or two settings.

    To resume a sweep that stopped, repeat its command with its folder as --out.
    """
    from mgrc_hw.cli.terminal import open_device, present
    from mgrc_hw.experiments.search.axes import parse_axes
    from mgrc_hw.experiments.search.on_bench import bench_subject
    from mgrc_hw.experiments.search.on_model import model_subject
    from mgrc_hw.experiments.search.trial import make_trial
    from mgrc_hw.experiments.search.workers import pool_for
    from mgrc_hw.experiments.sweep import make_grid, run_sweep
    from mgrc_hw.report.sweep import write_sweep_report
    from mgrc_hw.storage.journal import journalled

    axes = parse_axes(over or [])
    trial = make_trial(task, flags.options(), overrides(set_), seed, dynamics)
    with ExitStack() as stack:
        if model == "bench":
            subject = bench_subject(stack.enter_context(open_device(bench)), trial)
        else:
            subject = model_subject(model, bench, trial)
        grid = make_grid(subject, axes)
        pool = stack.enter_context(pool_for(subject, workers.jobs, workers.scheduler))
        plan = {**subject.identity, "command": "sweep", "--over": list(grid.items())}
        journal = stack.enter_context(journalled(out, f"sweep-{task or 'dynamics'}", plan))
        sweep = run_sweep(subject, grid, pool, journal)
        report, shown = write_sweep_report(journal, sweep)
        summary = {"task": task, "seed": seed, subject.role: subject.name, "report": report}
        present(summary | sweep.summary(), shown, json, journal.folder)
