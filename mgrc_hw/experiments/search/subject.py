"""What a sweep or a search varies, as far as they need to know it."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from mgrc_hw.errors import BadInput, MgrcError, UnsafeDrive, unknown
from mgrc_hw.experiments.run.result import Run
from mgrc_hw.experiments.search.axes import Axis, Point, Range
from mgrc_hw.tasks.problem import Problem

Status = Literal["ok", "clipped", "latched", "unsafe", "refused"]
MAX_CLIPPED_SHARE = 0.01
"""Of the readings of a point that may still be chosen as the best."""


@dataclass(frozen=True)
class Outcome:
    """What one point gave. It holds nothing from the test part."""

    status: Status = "ok"
    reason: str = ""
    settings: Point = field(default_factory=dict)
    """All that `mgrc run` needs to repeat the point."""
    validation_nrmse: float | None = None
    clipped_share: float = 0.0
    exponents: dict[str, float] = field(default_factory=dict)
    extrema: Sequence[float] = ()
    """Of the state without input, for a bifurcation diagram."""

    @property
    def played(self) -> bool:
        return self.status not in ("unsafe", "refused")


Measure = Callable[[Point], Outcome]


@dataclass(frozen=True, eq=False)
class Subject:
    """A bench or a software model, with a task and the settings that stay as they are."""

    name: str
    identity: Mapping[str, object]
    """All that the outcomes depend on besides the point."""
    fixed: Point
    """What `--set` gave. `measure` lays each point over it."""
    defaults: Point
    """The settings of the empty point."""
    names: Collection[str]
    """The settings that can vary."""
    whole: Collection[str]
    ranges: Mapping[str, Range]
    """Where good settings are usually found, the most telling first."""
    measure: Measure
    parallel: bool
    """Whether `measure` may be sent to other processes."""
    run: Callable[[Point, Path], Run] | None
    """Trains and tests at complete settings, into a folder. None if there is no task."""
    by_hand: Collection[str] = ()
    """The settings that need an operator."""
    role: Literal["bench", "twin", "model"] = "bench"

    def check(self, axis: Axis) -> None:
        if axis.name not in self.names:
            raise unknown(f"setting to vary on {self.name}:", axis.name, self.names)
        if axis.name in self.fixed:
            raise BadInput(f"{axis.name} is in both --set and --over. Leave it out of one.")
        if not (axis.values or axis.range or axis.name in self.ranges):
            raise BadInput(f"Give the values of {axis.name}, as in --over {axis.name}=LOW:HIGH.")


def refusal(error: BadInput | UnsafeDrive) -> Outcome:
    return Outcome("unsafe" if isinstance(error, UnsafeDrive) else "refused", str(error))


def usable_nrmse(outcome: Outcome) -> float:
    """The validation error, or infinity for a point that must not be chosen."""
    spoilt = outcome.status == "latched" or outcome.clipped_share > MAX_CLIPPED_SHARE
    return np.inf if spoilt or outcome.validation_nrmse is None else outcome.validation_nrmse


def nothing_usable(outcomes: Sequence[Outcome]) -> MgrcError:
    first = outcomes[0]
    kind = BadInput if first.status == "refused" else UnsafeDrive
    return kind(f"None of the {len(outcomes):,} points can be used. The first: {first.reason}")


def fingerprint(problem: Problem) -> str:
    """Tells whether a job that is being resumed still has the same data and split."""
    digest = hashlib.sha256(problem.task.encode())
    for array in (problem.inputs, problem.targets, problem.train, problem.test):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
