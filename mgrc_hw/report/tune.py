"""The report of `mgrc tune`."""

import math

import numpy as np

from mgrc_hw.experiments.search.axes import Range
from mgrc_hw.experiments.search.job import Job
from mgrc_hw.experiments.search.subject import usable_nrmse
from mgrc_hw.experiments.tune.tuning import Tuning
from mgrc_hw.report.figures import BLUE, GREY, RED, new_figure, picture, styled
from mgrc_hw.report.output import Output
from mgrc_hw.report.page import Picture, Section
from mgrc_hw.report.sweep_best import describe_best
from mgrc_hw.report.table import Table, cell

COLUMNS = 3


def report_tuning(job: Job, tuning: Tuning) -> Output:
    title = f"{job.task} tuned on {tuning.venue.subject.name}"
    result = [*_course(tuning), *tuning.notes, *describe_best(tuning.best)]
    ranges = [
        (name, f"{span.low:.4g} to {span.high:.4g}" if isinstance(span, Range) else _listed(span))
        for name, span in tuning.space.items()
    ]
    search = Section(
        "Search", [_progress(tuning), _slices(tuning), Table(["Setting", "Searched"], ranges)]
    )
    output = Output(job.summary(tuning.venue.subject) | tuning.summary(), [title, *result])
    return output.reported(tuning.folder, title, [Section("Result", result), search])


def _listed(values: tuple[object, ...]) -> str:
    return ", ".join(map(cell, values))


def _course(tuning: Tuning) -> list[str | Table]:
    venue, errors = tuning.venue, _errors(tuning)
    searched = f"{len(errors):,} trials on {venue.searched.name}"
    if unusable := int(np.isnan(errors).sum()):
        searched += f", {unusable:,} of them refused or clipped"
    if not np.isnan(errors[0]):
        searched += f". The first, at the defaults, had a validation NRMSE of {errors[0]:.4g}"
    if not venue.bench:
        return [f"{searched}."]
    rows = [
        [
            *c.varied.values(),
            c.predicted,
            c.measured.validation_nrmse,
            f"{c.gap:+.1%}"
            if c.gap is not None and c.measured.status == "ok"
            else c.measured.status,
        ]
        for c in tuning.confirmations
    ]
    calibration = "a new calibration, " if venue.calibration_runs else ""
    return [
        f"{searched}.",
        f"{tuning.bench_runs} bench runs: {calibration}the test, its probe, and these validations:",
        Table([*tuning.space, "Predicted NRMSE", "Measured", "Off by"], rows),
    ]


def _errors(tuning: Tuning) -> np.ndarray:
    errors = np.array([usable_nrmse(outcome) for _, outcome in tuning.trials])
    return np.where(np.isinf(errors), np.nan, errors)


@styled()
def _progress(tuning: Tuning) -> Picture:
    errors = _errors(tuning)
    figure, trials = new_figure(3.2), 1 + np.arange(len(errors))
    axes = figure.subplots()
    axes.plot(trials, errors, ".", color=GREY, label="trial")
    axes.step(trials, np.fmin.accumulate(errors), where="post", color=BLUE, label="best so far")
    if tuning.confirmations:
        axes.axhline(tuning.best.validation_nrmse or 0, color=RED, ls=":", label="on the bench")
    axes.set(xlabel="trial", ylabel="validation NRMSE", yscale="log")
    figure.legend(loc="outside upper left", ncols=3)
    return picture(figure, f"The search on {tuning.venue.searched.name}.")


@styled()
def _slices(tuning: Tuning) -> Picture:
    errors, rows = _errors(tuning), math.ceil(len(tuning.space) / COLUMNS)
    figure = new_figure(2.5 * rows)
    for place, (name, span) in enumerate(tuning.space.items(), 1):
        axes = figure.add_subplot(rows, COLUMNS, place, xlabel=name, yscale="log")
        values = [varied[name] for varied, _ in tuning.trials]
        if not isinstance(span, Range):
            values = [cell(value) for value in values]
        elif span.log:
            axes.set_xscale("log")
        axes.scatter(values, errors, c=np.arange(len(errors)), s=9, cmap="viridis_r")
    figure.supylabel("validation NRMSE", fontsize="medium")
    return picture(figure, "Each trial against each setting. Later trials are darker.")
