"""Showing what `experiments.training.over_seeds` summarised."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Result = dict[str, Any]
Summary = Mapping[str, Any]


def plus_minus(summary: Summary) -> str:
    """The mean and the standard deviation."""
    return f"{summary['mean']:.3g} ± {summary['std']:.2g}"


def percent(summary: Summary) -> str:
    return f"{100 * summary['mean']:.1f} ± {100 * summary['std']:.1f}%"


def verdict(holds: bool) -> str:
    return "holds" if holds else "does not hold"


def band(axes: Axes, x: Sequence[float], summary: Summary, label: str) -> None:
    """The mean as a line, and the range as a shade."""
    (line,) = axes.plot(x, summary["mean"], ".-" if len(x) < 30 else "-", label=label)
    axes.fill_between(x, summary["min"], summary["max"], color=line.get_color(), alpha=0.15, lw=0)


def legend_above(figure: Figure, axes: Axes) -> None:
    """One row for the whole figure, from the labels of one of its panels."""
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper left", ncols=len(labels))
