"""A reservoir with a task, measured at one setting after another. The test part is never played."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from mgrc_hw.device import Knob
from mgrc_hw.drivers.watch import MAX_CLIPPED_SHARE
from mgrc_hw.errors import BadInput, BadReadings, MgrcError, UnsafeDrive, option, unknown
from mgrc_hw.learning.encoding import without_rig_preset
from mgrc_hw.learning.evaluation import validation_nrmse
from mgrc_hw.learning.reservoir import Point, Range, Reservoir
from mgrc_hw.learning.run import run
from mgrc_hw.progress import Advance
from mgrc_hw.search.space import Axis
from mgrc_hw.search.workers import Pool
from mgrc_hw.storage.journal import Journal, stored_plan
from mgrc_hw.storage.outputs import Out, output_folder
from mgrc_hw.storage.results import Unsaved
from mgrc_hw.storage.settings_file import SETTINGS, write_settings
from mgrc_hw.tasks.problem import Problem


@dataclass(frozen=True)
class Outcome:
    """What one point gave. It holds nothing from the test part."""

    status: Literal["ok", "clipped", "latched", "unsafe", "refused"] = "ok"
    reason: str = ""
    settings: Point = field(default_factory=dict)
    """All that a run needs to repeat the point."""
    validation_nrmse: float | None = None
    clipped_share: float = 0.0
    exponents: dict[str, float] = field(default_factory=dict)
    extrema: Sequence[float] = ()
    """Of the state without input, for a bifurcation diagram."""

    @property
    def played(self) -> bool:
        return self.status not in ("unsafe", "refused")

    @property
    def error(self) -> float:
        """The validation error, or infinity for a point that must not be chosen."""
        spoilt = self.validation_nrmse is None or self.clipped_share > MAX_CLIPPED_SHARE
        return math.inf if spoilt else self.validation_nrmse or 0.0


@dataclass(frozen=True, eq=False)
class Subject:
    reservoir: Reservoir
    problem: Problem | None
    """Without one, there are only the dynamics to measure."""
    fixed: Point
    """The settings that each point is laid over."""
    seeds: Mapping[str, int]
    dynamics: bool
    defaults: Point
    """The settings of the empty point."""
    knobs: Mapping[str, Knob]
    ranges: Mapping[str, Range]

    @classmethod
    def of(
        cls,
        reservoir: Reservoir,
        problem: Problem | None,
        fixed: Point,
        seeds: Mapping[str, int],
        dynamics: bool = False,
    ) -> "Subject":
        if dynamics or problem is None:
            reservoir.require_dynamics()
        defaults = reservoir.configure(problem, fixed, seeds["mask"])  # type: ignore[arg-type]
        knobs = {name: k for name, k in reservoir.knobs().items() if k.control != "fixed"}
        ranges = reservoir.ranges(defaults)
        return cls(
            reservoir, problem, fixed, seeds, dynamics or not problem, defaults, knobs, ranges
        )

    def resuming(self, out: Out) -> "Subject":
        """With the defaults that the unfinished job in `out` began with, if there is one."""
        stored = stored_plan(out).get("settings")
        if not (stored and self.problem) or stored == self.identity.get("settings"):
            return self
        problem = without_rig_preset(self.problem)
        earlier = self.of(self.reservoir, problem, self.fixed, self.seeds, self.dynamics)
        return earlier if stored == earlier.identity.get("settings") else self

    @property
    def by_hand(self) -> list[str]:
        return [name for name, knob in self.knobs.items() if knob.control == "manual"]

    @property
    def identity(self) -> dict[str, object]:
        """All that the outcomes depend on besides the point."""
        data, mask = self.seeds["data"], self.seeds["mask"]
        return {
            "task and data": self.problem and fingerprint(self.problem),
            "seed": data if data == mask else self.seeds,
            **self.reservoir.identity(self.defaults, self.fixed, self.dynamics),
        }

    def summary(self) -> dict[str, object]:
        task, reservoir = self.problem and self.problem.task, self.reservoir
        return {"task": task, "seed": self.seeds["data"], reservoir.role: reservoir.subject}

    def nothing_to_vary(self) -> BadInput:
        name, over = self.reservoir.subject, option("over", {"NAME": "LOW:HIGH"})
        if not self.knobs:
            return BadInput(f"{name} has no settings to vary.")
        if self.ranges.keys() & self.fixed.keys():
            return BadInput(
                f"No setting is left to vary. Leave one out of {option('settings')}, or add {over}."
            )
        why = "turned by hand" if self.ranges else "without usual ranges"
        return BadInput(
            f"The settings of {name} are {why}. Add {over}, for any of: {', '.join(self.knobs)}."
        )

    def check(self, axis: Axis) -> None:
        if axis.name not in self.knobs:
            raise unknown(f"setting to vary on {self.reservoir.subject}:", axis.name, self.knobs)
        if axis.name in self.fixed:
            raise BadInput(
                f"{axis.name} is in both {option('settings')} and {option('over')}. Leave it out "
                "of one."
            )
        if not (axis.values or axis.range or axis.name in self.ranges):
            example = option("over", {axis.name: "LOW:HIGH"})
            raise BadInput(f"Give the values of {axis.name}, as in {example}.")

    @property
    def measure(self) -> Callable[[Point], Outcome]:
        """It can be sent to another process if the reservoir has copies."""
        trial = self.problem, self.fixed, self.seeds["mask"], self.dynamics
        if copies := self.reservoir.copies():
            return partial(_on_copy, copies, *trial)
        return partial(_measured, self.reservoir, *trial)

    def measure_all(
        self, points: Sequence[Point], pool: Pool, journal: Journal, advance: Advance
    ) -> list[Outcome]:
        """The points' outcomes, in order. Only those that the journal lacks are measured."""
        role, distinct = self.reservoir.role, {tuple(p.items()): p for p in points}.values()
        missing = [point for point in distinct if journal.get([role, point]) is None]
        advance(len(points) - len(missing))
        for point, outcome in pool(self.measure, missing):
            journal.add([role, point], asdict(outcome))
            advance(1)
        return [Outcome(**journal.get([role, point])) for point in points]

    def conclude(
        self, outcomes: Sequence[Outcome], journal: Journal, files: list[Unsaved]
    ) -> dict[str, Any]:
        """Train and test at the best point, which alone meets the test part."""
        assert self.problem
        if math.isinf((chosen := min(outcomes, key=lambda outcome: outcome.error)).error):
            raise nothing_usable(outcomes)
        settings = {
            k: v if isinstance(v, str) or v % 1 else int(v) for k, v in chosen.settings.items()
        }
        origin = f"Chosen on {self.reservoir.subject}, at a validation NRMSE of {chosen.error:.4g}."
        journal.fresh(SETTINGS)
        place = journal.fresh("best")
        with output_folder(place or False, "best") as folder:
            best = run(
                self.problem, [self.reservoir], chosen.settings | self.fixed, self.seeds, folder
            )
        drive = best.details["models"][self.reservoir.name].get("drive")
        write = partial(
            write_settings, settings=settings, origin=origin, seeds=self.seeds, drive=drive
        )
        files += [Unsaved("best", best), Unsaved(SETTINGS, write)]
        return {
            "settings": settings,
            "seeds": self.seeds,
            "validation_nrmse": chosen.validation_nrmse,
            **{key: best.summary[key] for key in ("metrics", "baselines", "notes", "session")},
            "features": best.summary["readout"]["features"],
            "run": files[-2],
            "settings_file": files[-1],
        }


def _on_copy(copies: Callable[[], Reservoir], *trial: Any) -> Outcome:
    with copies() as reservoir:
        return _measured(reservoir, *trial)


def _measured(
    reservoir: Reservoir, problem: Any, fixed: Point, seed: int, dynamics: bool, point: Point
) -> Outcome:
    knobs = reservoir.knobs()
    if by_hand := {n: v for n, v in point.items() if n in knobs and knobs[n].control == "manual"}:
        # A knob that nobody turns is no property of the point, so that error stops the job.
        reservoir.configure(problem, fixed | by_hand, seed)
    outcome, reservoir.clipped_share = Outcome(), 0.0
    try:
        outcome = Outcome(settings=reservoir.configure(problem, fixed | point, seed))
        if problem:
            # A point is of no use if the guard would refuse it once the test part is played too.
            reservoir.admit(problem.stream, len(problem.inputs))
            outcome = replace(outcome, validation_nrmse=validation_nrmse(problem, reservoir))
    except BadReadings as fault:
        outcome = replace(outcome, status=fault.kind, reason=str(fault))
    except (BadInput, UnsafeDrive) as error:
        return Outcome("unsafe" if isinstance(error, UnsafeDrive) else "refused", str(error))
    if not math.isfinite(outcome.validation_nrmse or 0):
        return Outcome("refused", f"{reservoir.subject} diverged at these settings.")
    if dynamics and outcome.status != "latched":
        try:
            exponents, extrema = reservoir.dynamics(problem, seed)
        except (BadInput, UnsafeDrive) as error:
            return Outcome("unsafe" if isinstance(error, UnsafeDrive) else "refused", str(error))
        outcome = replace(outcome, exponents=exponents, extrema=extrema)
    if (share := reservoir.clipped_share) and outcome.status == "ok":
        reason = f"{share:.2%} of the readings were clipped. Lower gamma, eta or bias."
        return replace(outcome, status="clipped", reason=reason, clipped_share=share)
    return outcome


def nothing_usable(outcomes: Sequence[Outcome]) -> MgrcError:
    kind = BadInput if outcomes[0].status == "refused" else UnsafeDrive
    return kind(
        f"None of the {len(outcomes):,} points can be used. The first: {outcomes[0].reason}"
    )


def fingerprint(problem: Problem) -> str:
    """Tells whether a job that is being resumed still has the same data and split."""
    digest = hashlib.sha256(problem.task.encode())
    for array in (problem.inputs, problem.targets, problem.split.train, problem.split.test):
        digest.update(np.ascontiguousarray(array).data)
    if problem.measured is not None:
        digest.update(np.ascontiguousarray(problem.measured).data)
    return digest.hexdigest()
