"""The reports of a sweep and of a search."""

from collections import Counter

import numpy as np

from mgrc_hw.errors import on_command_line, option, quoted
from mgrc_hw.reports import search_figures as figures
from mgrc_hw.reports.brief import Shown, score_table
from mgrc_hw.reports.page import Plot, Section, Table, View, cell
from mgrc_hw.reports.run import provenance
from mgrc_hw.storage.results import Record


def view(result: Record, details: Record) -> View:
    return (_sweep if result.command == "sweep" else _tuning)(result, details)


def _best(best: Record) -> Shown:
    data, mask = best.seeds["data"], best.seeds["mask"]
    seeds = {"seed": data} if data == mask else {"data_seed": data, "mask_seed": mask}
    joint = " " if on_command_line.get() else ", "
    ways = [
        joint.join([option("settings", way), *(option(*seed) for seed in seeds.items())])
        for way in (best.settings_file, best.settings)
        if way
    ]
    scores = best.metrics | {"features": best.get("features")}
    return [
        f"The best validation NRMSE is {best.validation_nrmse:.4g}. Only that point met the test "
        "part, where it scores:",
        score_table({"reservoir": scores}, best.baselines),
        *best.notes,
        f"To run with it: {ways[0]}",
        *(f"or: {way}" for way in ways[1:]),
        *([f"The trained run, for mgrc predict: {quoted(best.run)}"] if best.run else []),
    ]


def _sweep(result: Record, details: Record) -> View:
    points, grid = result.points, result.axes
    title = f"{result.task or 'Dynamics'} on {details.subject}, over {' and '.join(grid)}"
    resumed = (
        f", {result.resumed_points:,} of them before an interruption"
        if result.resumed_points
        else ""
    )
    reasons = {point.status: point.reason for point in reversed(points)}
    shown: Shown = [f"{len(points):,} points were measured{resumed}."]
    shown += [
        f"{count:,} marked {status}. The first: {reasons[status]}"
        for status, count in Counter(point.status for point in points).items()
        if status != "ok"
    ]
    sections = [Section("Result", shown := shown + (_best(result.best) if result.best else []))]
    if result.best:
        errors, statuses = (
            [point[key] for point in points] for key in ("validation_nrmse", "status")
        )
        sections.append(Section("Map", [figures.error_map(grid, errors, statuses, details.chosen)]))
    if any("lyapunov_largest" in point for point in points):
        sections.append(Section("Dynamics", [*_dynamics(result, details.chosen), figures.METHOD]))
    held = [row for row in details.held.items() if row[0] not in grid]
    sections += [Section("Other settings", [Table(["Setting", "Value"], held)]), provenance(result)]
    table = [f"Every point: {result.table}"] if result.table else []
    return View(title, [title, *shown, *table], sections)


def _dynamics(result: Record, chosen: int | None) -> list[Plot]:
    """With two settings, the diagram follows the first: through the best point, or the middle."""
    line = [{k.removeprefix("lyapunov_"): v for k, v in point.items()} for point in result.points]
    caption, maps = "Bifurcation diagram, and Lyapunov exponents", []
    if len(result.axes) == 2:
        maps = [figures.exponent_maps(result.axes, line)]
        name, values = list(result.axes.items())[1]
        row = len(values) // 2 if chosen is None else chosen % len(values)
        line, caption = line[row :: len(values)], f"{caption}, at {name} = {cell(values[row])}"
    extrema = [point.get("extrema", []) for point in line]
    return [*maps, figures.bifurcation(result.axes, extrema, line, f"{caption}.")]


def _gap(point: Record) -> str:
    usable = point.status == "ok"
    return f"{point.predicted_nrmse / point.measured_nrmse - 1:+.1%}" if usable else point.status


def _tuning(result: Record, details: Record) -> View:
    errors = np.where(np.isinf(details.errors), np.nan, details.errors)
    searched = f"{len(errors):,} trials on {result.searched}"
    if unusable := int(np.isnan(errors).sum()):
        searched += f", {unusable:,} of them refused or clipped"
    if not np.isnan(errors[0]):
        searched += f". The first, at the defaults, had a validation NRMSE of {errors[0]:.4g}"
    shown: Shown = [f"{searched}."]
    if result.confirmed:
        rows = [
            [*c.settings.values(), c.predicted_nrmse, c.measured_nrmse, _gap(c)]
            for c in result.confirmed
        ]
        new = "a new calibration, " if details.calibrations else ""
        shown += [
            f"{result.bench_runs} bench runs: {new}the test, its probe, and these validations:",
            Table([*result.space, "Predicted NRMSE", "Measured", "Off by"], rows),
        ]
    shown += [*result.notes, *_best(result.best)]
    ranges = [
        (name, ", ".join(map(cell, s)) if isinstance(s, list) else f"{s.low:.4g} to {s.high:.4g}")
        for name, s in result.space.items()
    ]
    plots = figures.course(result, errors), figures.slices(result, errors)
    search = Section("Search", [*plots, Table(["Setting", "Searched"], ranges)])
    title = f"{result.task} tuned on {details.subject}"
    return View(title, [title, *shown], [Section("Result", shown), search, provenance(result)])
