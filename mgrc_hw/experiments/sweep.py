"""`mgrc sweep`: every combination of the values of one or two settings."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.overrides import Value
from mgrc_hw.experiments.search.axes import MAX_POINTS, Axis, Grid, points_of
from mgrc_hw.experiments.search.best import Best, conclude
from mgrc_hw.experiments.search.job import Job
from mgrc_hw.experiments.search.on_bench import bench_subject
from mgrc_hw.experiments.search.on_model import model_subject
from mgrc_hw.experiments.search.subject import Outcome, Subject, nothing_usable, usable_nrmse
from mgrc_hw.experiments.search.workers import Pool, measure_all, pool_for
from mgrc_hw.progress import progress
from mgrc_hw.storage.journal import Journal, journalled
from mgrc_hw.storage.outputs import write_csv

COUNTS = (25, 10)
"""The values that a range gets, with one axis and with two."""
COUNTS_WITHOUT_TASK = (200, 25)


@dataclass(frozen=True, eq=False)
class Sweep:
    subject: Subject
    grid: Grid
    outcomes: Sequence[Outcome]
    resumed: int
    """How many points an earlier, interrupted command had measured."""
    chosen: int | None
    """The index of the best point."""
    best: Best | None
    table: Path
    folder: Path

    def summary(self) -> dict[str, object]:
        return {
            "axes": self.grid,
            "best": self.best and self.best.summary(),
            "resumed_points": self.resumed,
            "table": self.table,
            "points": _records(self.grid, self.outcomes),
        }


@contextmanager
def sweeping(job: Job) -> Iterator[Sweep]:
    """Measure what the job's folder still lacks. The folder stays locked while it is reported."""
    with job.device() as device:
        trial = job.trial
        subject = bench_subject(device, trial) if device else model_subject(job.model, trial)
        grid = _grid(subject, job.axes)
        plan = {**subject.identity, "command": "sweep", "--over": list(grid.items())}
        with (
            pool_for(subject, job.cores, job.scheduler) as pool,
            journalled(job.out, f"sweep-{job.task or 'dynamics'}", plan) as journal,
        ):
            yield _sweep(subject, grid, pool, journal)


def _grid(subject: Subject, axes: Sequence[Axis]) -> Grid:
    """Without axes, take the two most telling settings, or without a task, the one."""
    free = [Axis(name) for name in subject.ranges if name not in subject.fixed]
    axes = axes or free[: 2 if subject.run else 1]
    if not 1 <= len(axes) <= 2:
        raise BadInput("A sweep takes --over once or twice. For more settings, use mgrc tune.")
    count = (COUNTS if subject.run else COUNTS_WITHOUT_TASK)[len(axes) - 1]
    grid = {axis.name: _values(subject, axis, count) for axis in axes}
    if (size := math.prod(map(len, grid.values()))) > MAX_POINTS:
        raise BadInput(f"A sweep has at most {MAX_POINTS:,} points, not {size:,}. Use fewer.")
    return grid


def _sweep(subject: Subject, grid: Grid, pool: Pool, journal: Journal) -> Sweep:
    points, resumed = points_of(grid), len(journal)
    with progress(f"Sweeping into {journal.folder}", len(points)) as advance:
        outcomes = measure_all(subject, points, pool, journal, advance)
    records = _records(grid, outcomes)
    header = list(dict.fromkeys(key for record in records for key in record if key != "extrema"))
    table = journal.fresh("points.csv")
    write_csv(table, header, ([record.get(key) for key in header] for record in records))
    chosen = best = None
    if subject.run:
        chosen = min(range(len(points)), key=lambda index: usable_nrmse(outcomes[index]))
        if math.isinf(usable_nrmse(outcomes[chosen])):
            raise nothing_usable(outcomes)
        best = conclude(subject, outcomes[chosen], journal)
    elif not any(outcome.exponents for outcome in outcomes):
        raise nothing_usable(outcomes)
    return Sweep(subject, grid, outcomes, resumed, chosen, best, table.resolve(), journal.folder)


def _values(subject: Subject, axis: Axis, count: int) -> Sequence[Value]:
    subject.check(axis)
    if axis.values:
        return axis.values
    if axis.range:
        return replace(axis.range, whole=axis.name in subject.whole).spaced(axis.count or count)
    span = subject.ranges[axis.name]
    values = [v if span.whole else float(f"{v:.3g}") for v in span.spaced(count)]
    values = [min(max(value, span.low), span.high) for value in values]
    if subject.run:  # With the default on the grid, the best is never worse than that.
        default = float(subject.defaults[axis.name])
        values[min(range(len(values)), key=lambda k: abs(values[k] - default))] = default
    return sorted(set(values))


def _records(grid: Grid, outcomes: Sequence[Outcome]) -> list[dict[str, object]]:
    return [
        {
            **point,
            "validation_nrmse": outcome.validation_nrmse,
            **{f"lyapunov_{name}": value for name, value in outcome.exponents.items()},
            "status": outcome.status,
            "reason": outcome.reason,
            **({"extrema": outcome.extrema} if outcome.extrema else {}),
        }
        for point, outcome in zip(points_of(grid), outcomes, strict=True)
    ]
