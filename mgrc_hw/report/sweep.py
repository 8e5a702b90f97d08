"""The report of `mgrc sweep`."""

from collections import Counter

from mgrc_hw.experiments.search.job import Job
from mgrc_hw.experiments.sweep import Sweep
from mgrc_hw.report import dynamics
from mgrc_hw.report.output import Output
from mgrc_hw.report.page import Picture, Section
from mgrc_hw.report.sweep_best import describe_best
from mgrc_hw.report.sweep_figures import error_figure
from mgrc_hw.report.table import Table, cell


def report_sweep(job: Job, sweep: Sweep) -> Output:
    outcomes, best = sweep.outcomes, sweep.best
    what = best.run.problem.task if best else "Dynamics"
    title = f"{what} on {sweep.subject.name}, over {' and '.join(sweep.grid)}"
    result = [*_marked(sweep), *(describe_best(best) if best else [])]
    sections = [Section("Result", result)]
    if best:
        errors, statuses = [o.validation_nrmse for o in outcomes], [o.status for o in outcomes]
        sections.append(Section("Map", [error_figure(sweep.grid, errors, statuses, sweep.chosen)]))
    if any(outcome.exponents for outcome in outcomes):
        sections.append(Section("Dynamics", [*_dynamics(sweep), dynamics.METHOD]))
    held = [row for row in sweep.subject.defaults.items() if row[0] not in sweep.grid]
    sections.append(Section("Other settings", [Table(["Setting", "Value"], held)]))
    summary = job.summary(sweep.subject) | sweep.summary()
    output = Output(summary, [title, *result, f"Every point: {sweep.table}"])
    return output.reported(sweep.folder, title, sections)


def _marked(sweep: Sweep) -> list[str]:
    resumed = f", {sweep.resumed:,} of them before an interruption" if sweep.resumed else ""
    reasons = {outcome.status: outcome.reason for outcome in reversed(sweep.outcomes)}
    return [
        f"{len(sweep.outcomes):,} points were measured{resumed}.",
        *(
            f"{count:,} marked {status}. The first: {reasons[status]}"
            for status, count in Counter(outcome.status for outcome in sweep.outcomes).items()
            if status != "ok"
        ),
    ]


def _dynamics(sweep: Sweep) -> list[Picture]:
    """With two settings, the diagram follows the first: through the best point, or the middle."""
    line, caption, maps = sweep.outcomes, "Bifurcation diagram, and Lyapunov exponents", []
    if len(sweep.grid) == 2:
        maps = [dynamics.exponent_maps(sweep.grid, [outcome.exponents for outcome in line])]
        name, values = list(sweep.grid.items())[1]
        row = len(values) // 2 if sweep.chosen is None else sweep.chosen % len(values)
        line, caption = line[row :: len(values)], f"{caption}, at {name} = {cell(values[row])}"
    extrema, exponents = [o.extrema for o in line], [o.exponents for o in line]
    return [*maps, dynamics.bifurcation(sweep.grid, extrema, exponents, f"{caption}.")]
