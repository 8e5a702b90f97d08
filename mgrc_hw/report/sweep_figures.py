"""One quantity over a sweep's grid: a heat map for two settings, a curve for one."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from mgrc_hw.device import Floats
from mgrc_hw.experiments.overrides import Value
from mgrc_hw.experiments.search.axes import Grid
from mgrc_hw.report.figures import BLUE, RED, new_figure, picture, styled
from mgrc_hw.report.page import Picture
from mgrc_hw.report.table import cell

MARKERS = {"unsafe": "x", "refused": "+", "clipped": "^", "latched": "s"}
MOST_TICKS = 13


@styled()
def error_figure(
    grid: Grid, errors: Sequence[float | None], statuses: Sequence[str], best: int | None
) -> Picture:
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
    return picture(figure, "The error on held-out folds of the training part.")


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
