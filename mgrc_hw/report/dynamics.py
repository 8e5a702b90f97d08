"""Bifurcation diagrams and Lyapunov exponents."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import TwoSlopeNorm

from mgrc_hw.experiments.search.axes import Grid
from mgrc_hw.report.figures import BLUE, RED, new_figure, picture, styled
from mgrc_hw.report.page import Picture
from mgrc_hw.report.sweep_figures import along, heat_map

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


@styled()
def bifurcation(
    line: Grid, extrema: Sequence[Sequence[float]], exponents: Exponents, caption: str
) -> Picture:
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
    return picture(figure, f"{caption} The bands are two standard errors.")


@styled()
def exponent_maps(grid: Grid, exponents: Exponents) -> Picture:
    figure = new_figure(4)
    for axes, (name, label) in zip(figure.subplots(1, 2), LABELS.items(), strict=True):
        values = _column(exponents, name)
        reach = np.nanmax(np.abs(values)) + 1e-12
        # Positive exponents are far smaller than negative ones, so each sign has its own scale.
        norm = TwoSlopeNorm(0, -reach, max(np.nanmax(values), reach / 20))
        heat_map(axes, grid, values, UNIT, "RdBu_r", norm)
        axes.set_title(label, loc="left")
    return picture(figure, "Lyapunov exponents. Red is positive.")


def _column(exponents: Exponents, name: str) -> np.ndarray:
    return np.array([point.get(name, np.nan) for point in exponents], dtype=float)
