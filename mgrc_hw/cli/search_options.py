"""The options that `mgrc sweep` and `mgrc tune` share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mgrc_hw.cli.options import Bench, Out, Seed, Set, TaskFlags, overrides

if TYPE_CHECKING:
    from mgrc_hw.experiments.search.job import Job


@dataclass(frozen=True)
class SearchFlags:
    """What is measured at each point, and where."""

    model: Annotated[
        str, Option(help="bench, or a software model of mgrc run.", metavar="NAME")
    ] = "bench"
    bench: Bench = None
    set_: Set = None
    jobs: Annotated[
        int | None, Option(min=1, help="The most cores to use. By default, all.", metavar="N")
    ] = None
    scheduler: Annotated[
        str | None, Option(help="Use this Dask cluster, as tcp://HOST:PORT.", metavar="ADDRESS")
    ] = None
    seed: Seed = 0
    out: Out = None

    def job(
        self, task: str | None, flags: TaskFlags, over: list[str] | None, dynamics: bool = False
    ) -> "Job":
        from mgrc_hw.cli.terminal import open_device
        from mgrc_hw.experiments.search.axes import parse_axes
        from mgrc_hw.experiments.search.job import Job
        from mgrc_hw.experiments.search.trial import make_trial

        axes = parse_axes(over or [])
        trial = make_trial(task, flags.options(), overrides(self.set_), self.seed, dynamics)
        return Job(
            trial,
            axes,
            self.model.casefold(),
            self.bench,
            open_device,
            self.jobs,
            self.scheduler,
            self.out,
        )
