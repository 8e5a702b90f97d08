from typing import Annotated

from typer import Option

from mgrc_hw.cli.options import Json, Task, TaskFlags
from mgrc_hw.cli.search_options import SearchFlags

TRIALS, CONFIRMED = 200, 5


def command(
    task: Task,
    flags: TaskFlags,
    search: SearchFlags,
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
    json: Json = False,
) -> None:
    """Search eta, gamma, bias, theta and delay, and write settings for mgrc run.

    A real bench is calibrated if it has to be, and searched through its digital twin. To resume a
    search that stopped, repeat its command with its folder as --out.
    """
    from mgrc_hw.cli.terminal import present
    from mgrc_hw.experiments.tune.tuning import tuning
    from mgrc_hw.report.tune import report_tuning

    job = search.job(task, flags, over)
    with tuning(job, trials, confirm, direct) as tuned:
        present(report_tuning(job, tuned), json)
