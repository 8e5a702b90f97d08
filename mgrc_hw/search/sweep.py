"""Every combination of the values of one or two settings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from mgrc_hw.errors import BadInput, option
from mgrc_hw.experiments.overrides import Value
from mgrc_hw.progress import progress
from mgrc_hw.search.space import MAX_POINTS, Axis, Grid, points_of
from mgrc_hw.search.subject import Subject, nothing_usable
from mgrc_hw.search.workers import Pool
from mgrc_hw.storage.journal import Journal
from mgrc_hw.storage.outputs import write_csv
from mgrc_hw.storage.results import Findings, Unsaved

COUNTS = (25, 10)
"""The values that a range gets, with one axis and with two."""
COUNTS_WITHOUT_TASK = (200, 25)


def make_grid(subject: Subject, axes: Sequence[Axis]) -> Grid:
    """Without axes, take the two most telling settings, or without a task, the one."""
    free = [Axis(name) for name in subject.ranges if name not in subject.fixed]
    if not (axes := axes or free[: 2 if subject.problem else 1]):
        raise subject.nothing_to_vary()
    if len(axes) > 2:
        raise BadInput(
            f"A sweep takes one or two settings in {option('over')}. For more, use mgrc tune."
        )
    count = (COUNTS if subject.problem else COUNTS_WITHOUT_TASK)[len(axes) - 1]
    grid = {axis.name: _values(subject, axis, count) for axis in axes}
    if (size := math.prod(map(len, grid.values()))) > MAX_POINTS:
        raise BadInput(f"A sweep has at most {MAX_POINTS:,} points, not {size:,}. Use fewer.")
    return grid


def sweep(subject: Subject, grid: Grid, pool: Pool, journal: Journal) -> Findings:
    """Measure what the journal still lacks."""
    points, resumed = points_of(grid), len(journal)
    with progress(f"Sweeping{journal.place}", len(points)) as advance:
        outcomes = subject.measure_all(points, pool, journal, advance)
    records = [
        {
            **point,
            "validation_nrmse": outcome.validation_nrmse,
            **{f"lyapunov_{name}": value for name, value in outcome.exponents.items()},
            "status": outcome.status,
            "reason": outcome.reason,
            **({"extrema": outcome.extrema} if outcome.extrema else {}),
        }
        for point, outcome in zip(points, outcomes, strict=True)
    ]
    header = list(dict.fromkeys(key for record in records for key in record if key != "extrema"))
    rows = [[record.get(key) for key in header] for record in records]
    journal.fresh("points.csv")
    files = [Unsaved("points.csv", partial(write_csv, header=header, rows=rows))]
    if not (subject.problem or any(outcome.exponents for outcome in outcomes)):
        raise nothing_usable(outcomes)
    summary = {
        **subject.summary(),
        "axes": grid,
        "best": subject.problem and subject.conclude(outcomes, journal, files),
        "resumed_points": resumed,
        "table": files[0],
        "points": records,
    }
    chosen = min(range(len(points)), key=lambda k: outcomes[k].error) if subject.problem else None
    details = {"subject": subject.reservoir.subject, "chosen": chosen, "held": subject.defaults}
    return Findings("sweep", summary, details, files)


def _values(subject: Subject, axis: Axis, count: int) -> Sequence[Value]:
    subject.check(axis)
    if axis.values:
        return axis.values
    if axis.range:
        return replace(axis.range, whole=subject.knobs[axis.name].whole).spaced(axis.count or count)
    span = subject.ranges[axis.name]
    values = [v if span.whole else float(f"{v:.3g}") for v in span.spaced(count)]
    values = [min(max(value, span.low), span.high) for value in values]
    if subject.problem:  # With the default on the grid, the best is never worse than that.
        default = float(subject.defaults[axis.name])
        values[min(range(len(values)), key=lambda k: abs(values[k] - default))] = default
    return sorted(set(values))
