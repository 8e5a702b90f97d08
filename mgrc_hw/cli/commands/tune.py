from contextlib import ExitStack
from typing import Annotated

from typer import Option

from mgrc_hw.cli.options import Bench, Json, Out, Seed, Set, Task, TaskFlags, overrides
from mgrc_hw.cli.search_options import Model, WorkerFlags

TRIALS, CONFIRMED = 200, 5


def command(
    task: Task,
    flags: TaskFlags,
    workers: WorkerFlags,
    over: Annotated[
        list[str] | None,
        Option(
            help="Another range, or a further setting to search: p=1:8, gamma=0.01:1:log or "
            "mask=binary,uniform. Repeatable. --set takes a setting out of the search.",
            metavar="NAME[=VALUES]",
        ),
    ] = None,
    trials: Annotated[int, Option(min=1, max=10_000, help="Points to try.", metavar="N")] = TRIALS,
    confirm: Annotated[
        int, Option(min=1, max=100, help="The twin's best points to try on the bench.", metavar="N")
    ] = CONFIRMED,
    direct: Annotated[
        bool, Option("--direct", help="Run every trial on the bench, and not on its twin.")
    ] = False,
    model: Model = "bench",
    bench: Bench = None,
    set_: Set = None,
    seed: Seed = 0,
    out: Out = None,
    json: Json = False,
) -> None:
    """Search eta, gamma, bias, theta and delay, and write settings for mgrc run.

    A real bench is calibrated if it has to be, and searched through its digital twin. To resume a
    search that stopped, repeat its command with its folder as --out.
    """
    from mgrc_hw.cli.terminal import open_device, present
    from mgrc_hw.experiments.search.axes import parse_axes
    from mgrc_hw.experiments.search.on_model import model_subject
    from mgrc_hw.experiments.search.trial import make_trial
    from mgrc_hw.experiments.search.workers import pool_for
    from mgrc_hw.experiments.tune.sampling import make_space
    from mgrc_hw.experiments.tune.tuning import Venue, bench_venue, tune
    from mgrc_hw.report.tune import write_tune_report
    from mgrc_hw.storage.journal import journalled

    axes = parse_axes(over or [])
    trial = make_trial(task, flags.options(), overrides(set_), seed)
    with ExitStack() as stack:
        if model == "bench":
            venue = bench_venue(stack.enter_context(open_device(bench)), trial, direct)
        else:
            venue = Venue(model_subject(model, bench, trial))
        subject = venue.bench or venue.searched
        space = make_space(venue.searched, axes)
        pool = stack.enter_context(pool_for(venue.searched, workers.jobs, workers.scheduler))
        plan = {**subject.identity, "command": "tune", "--over": repr(space), "--direct": direct}
        journal = stack.enter_context(journalled(out, f"tune-{task}", plan))
        tuning = tune(venue, space, trials, confirm, seed, pool, journal)
        report, shown = write_tune_report(journal, tuning)
        summary = {"task": task, "seed": seed, subject.role: subject.name, "report": report}
        present(summary | tuning.summary(), shown, json, journal.folder)
