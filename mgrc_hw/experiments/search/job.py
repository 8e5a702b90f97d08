"""What `mgrc sweep` or `mgrc tune` is asked to do."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.search.axes import Axis
from mgrc_hw.experiments.search.subject import Subject
from mgrc_hw.experiments.search.trial import Trial
from mgrc_hw.experiments.training.software import BENCH


@dataclass(frozen=True, eq=False)
class Job:
    trial: Trial
    axes: list[Axis]
    model: str
    """`BENCH`, or a software model."""
    bench: str | None
    open_device: Callable[[str | None], GuardedDevice]
    cores: int | None
    scheduler: str | None
    out: Path | None

    @property
    def task(self) -> str | None:
        return self.trial.problem.task if self.trial.problem else None

    def device(self) -> AbstractContextManager[GuardedDevice | None]:
        """The open bench, unless the job is for a software model."""
        if self.model == BENCH:
            return self.open_device(self.bench)
        if self.bench:
            raise BadInput(f"--model {self.model} uses no bench. Leave out --bench, or --model.")
        return nullcontext()

    def summary(self, subject: Subject) -> dict[str, object]:
        return {"task": self.task, "seed": self.trial.seed, subject.role: subject.name}
