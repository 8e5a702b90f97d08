"""The figures of sweeps and searches."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, TwoSlopeNorm

from mgrc_hw.device import Floats
from mgrc_hw.experiments.overrides import Value
from mgrc_hw.reports.figures import BLUE, GREY, RED, Drawn, new_figure, plot
from mgrc_hw.reports.page import cell
from mgrc_hw.search.space import Grid
from mgrc_hw.storage.results import Record

MARKERS = {"unsafe": "x", "refused": "+", "clipped": "^", "latched": "s"}
MOST_TICKS, COLUMNS = 13, 3


@plot
def error_map(
    grid: Grid, errors: Sequence[float | None], statuses: Sequence[str], best: int | None
) -> Drawn:
    """`errors` and `statuses` are in the order of the grid's points."""
    values = np.array(errors, dtype=float)
    figure = new_figure(4.8 if len(grid) == 2 else 3.4, 7.5)
    axes = figure.subplots()
    if len(grid) == 2:
        heat_map(axes, grid, values, "validation NRMSE", "viridis", LogNorm())
        x, y = np.divmod(np.arange(len(values)), len(list(grid.values())[1]))
    else:
        x = along(axes, grid)
        axes.plot(x, values, "o-", ms=3, color=BLUE)
        axes.set(ylabel="validation NRMSE", yscale="log")
        y = np.where(np.isnan(values), 1.1 * np.nanmax(values), values)
    for status, marker in MARKERS.items():
        if (marked := np.array(statuses) == status).any():
            axes.plot(x[marked], y[marked], marker, color=RED, ms=5, mfc="none", label=status)
    if best is not None:
        axes.plot(x[best], y[best], "*", ms=14, mfc="w", mec="k", label="best")
    figure.legend(loc="outside upper left", ncols=5)
    return (figure, "The error on held-out folds of the training part.")


def heat_map(
    axes: Axes, grid: Grid, values: Floats, label: str, colours: str, norm: Normalize
) -> None:
    """Every point gets a cell of the same size, however its values are spaced."""
    (first, xs), (second, ys) = grid.items()
    cells = np.ma.masked_invalid(values.reshape(len(xs), len(ys)).T)
    image = axes.imshow(
        cells, cmap=colours, norm=norm, origin="lower", aspect="auto", interpolation="nearest"
    )
    axes.set(xlabel=first, ylabel=second, facecolor="0.9")
    axes.set_xticks(*_ticks(xs, round(MOST_TICKS / len(axes.figure.axes) ** 0.7)), rotation=45)
    axes.set_yticks(*_ticks(ys, MOST_TICKS))
    axes.figure.colorbar(image, ax=axes, label=label, pad=0.02)


def along(axes: Axes, grid: Mapping[str, Sequence[Value]]) -> Floats:
    """Lay out the x axis for the grid's first setting, and return its values' places."""
    name, values = next(iter(grid.items()))
    axes.set_xlabel(name)
    if any(isinstance(value, str) for value in values) or list(values) != sorted(values):
        axes.set_xticks(*_ticks(values, MOST_TICKS))
        return np.arange(len(values), dtype=float)
    x = np.array(values, dtype=float)
    if x[0] > 0 and np.median(x) < 0.75 * x.mean():  # Spaced by ratio, and not by difference.
        axes.set_xscale("log")
    return x


def _ticks(values: Sequence[Value], most: int) -> tuple[range, list[str]]:
    places = range(0, len(values), -(-len(values) // most))
    return places, [cell(values[place]) for place in places]


Exponents = Sequence[Mapping[str, float]]
"""For each point, in order. A point that was refused has none."""

LABELS = {"largest": "largest, without input", "conditional": "conditional, with input"}
UNIT = "exponent (per time constant)"
METHOD = (
    "A positive largest exponent means chaos without input. A positive conditional exponent means "
    "that the same input does not always give the same states, so no readout can rely on them. "
    "Both are those of the loop's equation at the bench's settings. The extrema are read from the "
    "bench itself."
)


@plot
def bifurcation(
    line: Grid, extrema: Sequence[Sequence[float]], exponents: Exponents, caption: str
) -> Drawn:
    """Along the grid's first setting."""
    figure = new_figure(6)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[1.8, 1])
    x = along(bottom, line)
    dots = np.repeat(x, [len(values) for values in extrema]), np.concatenate(extrema)
    top.plot(*dots, "k.", ms=min(5, 1.5 + 150 / len(x)), mew=0, alpha=0.7)
    top.set_ylabel("maxima and minima of x, without input")
    for (name, label), colour in zip(LABELS.items(), (BLUE, RED), strict=True):
        value, error = (_column(exponents, key) for key in (name, f"{name}_stderr"))
        bottom.plot(x, value, color=colour, label=label)
        bottom.fill_between(x, value - 2 * error, value + 2 * error, color=colour, alpha=0.25, lw=0)
    bottom.axhline(0, color="k", lw=0.6)
    bottom.set_ylabel(UNIT)
    bottom.legend()
    return (figure, f"{caption} The bands are two standard errors.")


@plot
def exponent_maps(grid: Grid, exponents: Exponents) -> Drawn:
    figure = new_figure(4)
    for axes, (name, label) in zip(figure.subplots(1, 2), LABELS.items(), strict=True):
        values = _column(exponents, name)
        reach = np.nanmax(np.abs(values)) + 1e-12
        # Positive exponents are far smaller than negative ones, so each sign has its own scale.
        norm = TwoSlopeNorm(0, -reach, max(np.nanmax(values), reach / 20))
        heat_map(axes, grid, values, UNIT, "RdBu_r", norm)
        axes.set_title(label, loc="left")
    return (figure, "Lyapunov exponents. Red is positive.")


def _column(exponents: Exponents, name: str) -> np.ndarray:
    return np.array([point.get(name, np.nan) for point in exponents], dtype=float)


@plot
def course(tuning: Record, errors: Floats) -> Drawn:
    figure, trials = new_figure(3.2), 1 + np.arange(len(errors))
    axes = figure.subplots()
    axes.plot(trials, errors, ".", color=GREY, label="trial")
    axes.step(trials, np.fmin.accumulate(errors), where="post", color=BLUE, label="best so far")
    if tuning.confirmed:
        axes.axhline(tuning.best.validation_nrmse or 0, color=RED, ls=":", label="on the bench")
    axes.set(xlabel="trial", ylabel="validation NRMSE", yscale="log")
    figure.legend(loc="outside upper left", ncols=3)
    return (figure, f"The search on {tuning.searched}.")


@plot
def slices(tuning: Record, errors: Floats) -> Drawn:
    rows = math.ceil(len(tuning.space) / COLUMNS)
    figure = new_figure(2.5 * rows)
    for place, (name, span) in enumerate(tuning.space.items(), 1):
        axes = figure.add_subplot(rows, COLUMNS, place, xlabel=name, yscale="log")
        values = [trial[name] for trial in tuning.trials]
        if isinstance(span, list):
            values = [cell(value) for value in values]
        elif span.log:
            axes.set_xscale("log")
        axes.scatter(values, errors, c=np.arange(len(errors)), s=9, cmap="viridis_r")
    figure.supylabel("validation NRMSE", fontsize="medium")
    return (figure, "Each trial against each setting. Later trials are darker.")
