from typing import Annotated

from typer import Argument, Option

from mgrc_hw.cli.options import Json, TaskFlags
from mgrc_hw.cli.search_options import SearchFlags


def command(
    flags: TaskFlags,
    search: SearchFlags,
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
    json: Json = False,
) -> None:
    """Map the validation error, or the loop's dynamics, over one or two settings.

    To resume a sweep that stopped, repeat its command with its folder as --out.
    """
    from mgrc_hw.cli.terminal import present
    from mgrc_hw.experiments.sweep import sweeping
    from mgrc_hw.report.sweep import report_sweep

    job = search.job(task, flags, over, dynamics)
    with sweeping(job) as sweep:
        present(report_sweep(job, sweep), json)
