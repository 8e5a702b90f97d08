"""The figures' common look. A function under `@plot` draws one, when that is wanted."""

import functools
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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
_column_in: ContextVar[float | None] = ContextVar("column width", default=None)


@contextmanager
def column_width(inches: float) -> Iterator[None]:
    """Figures that are drawn inside are this wide, and styled for print."""
    token = _column_in.set(inches)
    try:
        yield
    finally:
        _column_in.reset(token)


@contextmanager
def styled() -> Iterator[None]:
    """Also a decorator, as `@styled()`."""
    style: dict[Any, Any] = {
        "text.parse_math": False,  # A channel may well be called "$ per kWh".
        "axes.formatter.use_mathtext": False,
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "font.size": 7 if _column_in.get() else 9,
        "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
        "svg.fonttype": "none",
        "legend.frameon": False,
        "lines.linewidth": 0.9 if _column_in.get() else 1.2,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def colour_of(method: str) -> str:
    """A method has the same colour in every figure."""
    usual = {"reservoir": RED, "linear": GREY, "nvar": BLUE, "persistence": "#b9a78c"}
    usual |= {"sim": "#882255", "sim-12bit": RED, "open_loop": SKY, "linear_node": "#999933"}
    usual |= {"random_mask": "#cc6677"}
    others = (GREEN, ORANGE, PURPLE, "#332288", "#117733", "#aa4499", "#44aa99", "#661100")
    models = ("esn", "cesn", "s-esn", "shesn", "process-network", "rbf-pnn", "pnn")
    name = method.removesuffix(" baseline").removesuffix(" (twin)").replace(" ", "_")
    place = models.index(name) if name in models else zlib.crc32(name.encode())
    return usual.get(name) or others[place % len(others)]


def new_figure(height_in: float, width_in: float = WIDTH_IN) -> Figure:
    if column_in := _column_in.get():  # Labels keep their size, so a narrow figure is less flat.
        height_in, width_in = height_in * (column_in / width_in) ** 0.5, column_in
    return Figure(figsize=(width_in, height_in), layout="constrained")


def plot(function: Callable[Arguments, Drawn]) -> Callable[Arguments, Plot]:
    """Calling the function then only promises its figure, under the function's name."""
    name = function.__name__.strip("_").removesuffix("_figure")

    @styled()
    def draw(*arguments: Any, **keywords: Any) -> Drawn:
        figure, caption = function(*arguments, **keywords)
        if figure.get_figwidth() < 5:
            _fit_legends(figure)
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if axis.get_scale() == "log":  # The usual labels need the mathtext that is turned off.
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(_MinorLabels(labelOnlyBase=False))
        return figure, caption

    return lambda *arguments, **keywords: Plot(
        name, functools.partial(draw, *arguments, **keywords)
    )


def _fit_legends(figure: Figure) -> None:
    """A row of many entries is wider than a column."""
    for legend in [legend for legend in figure.legends if len(legend.texts) > 2]:
        legend.remove()
        labels = [text.get_text() for text in legend.texts]
        figure.legend(
            [*filter(None, legend.legend_handles)], labels, loc="outside upper left", ncols=2
        )


class _MinorLabels(LogFormatter):
    """Labels minor ticks where the base class would, but as plain numbers."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""
