"""The figures' common look. A function under `@plot` draws one, when that is wanted."""

import functools
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatter

from mgrc_hw.reports.page import Plot

Arguments = ParamSpec("Arguments")
Drawn = tuple[Figure, str]
"""A figure and its caption."""
# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9",
)  # fmt: skip
GREY = "#8a8f98"
WIDTH_IN = 9.0


@contextmanager
def styled() -> Iterator[None]:
    """Also a decorator, as `@styled()`."""
    style: dict[Any, Any] = {
        "text.parse_math": False,  # A channel may well be called "$ per kWh".
        "axes.formatter.use_mathtext": False,
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "font.size": 9,
        "legend.frameon": False,
        "lines.linewidth": 1.2,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def colour_of(method: str) -> str:
    """A method has the same colour in every figure."""
    usual = {"reservoir": RED, "linear": GREY, "nvar": BLUE, "persistence": "#c7cad1"}
    others = (GREEN, ORANGE, PURPLE, SKY, "#332288", "#999933", "#882255", "#44aa99")
    models = ("esn", "cesn", "s-esn", "shesn", "process-network", "rbf-pnn", "pnn")
    name = method.removesuffix(" baseline")
    place = models.index(name) if name in models else zlib.crc32(name.encode())
    return usual.get(name) or others[place % len(others)]


def new_figure(height_in: float, width_in: float = WIDTH_IN) -> Figure:
    return Figure(figsize=(width_in, height_in), layout="constrained")


def plot(function: Callable[Arguments, Drawn]) -> Callable[Arguments, Plot]:
    """Calling the function then only promises its figure, under the function's name."""
    name = function.__name__.strip("_").removesuffix("_figure")

    @styled()
    def draw(*arguments: Any, **keywords: Any) -> Drawn:
        figure, caption = function(*arguments, **keywords)
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if axis.get_scale() == "log":  # The usual labels need the mathtext that is turned off.
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(_MinorLabels(labelOnlyBase=False))
        return figure, caption

    return lambda *arguments, **keywords: Plot(
        name, functools.partial(draw, *arguments, **keywords)
    )


class _MinorLabels(LogFormatter):
    """Labels minor ticks where the base class would, but as plain numbers."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""
