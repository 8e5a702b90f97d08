"""What a result shows: sentences, tables and figures, as text or as one self-contained page."""

import base64
import io
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mgrc_hw import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Plot:
    """A figure that is drawn only when it is asked for."""

    name: str
    draw: Callable[[], "tuple[Figure, str]"]
    """Gives the figure and its caption."""


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[str | Table | Plot]
    """A string is a paragraph. All text is escaped."""


@dataclass(frozen=True)
class View:
    title: str
    shown: Sequence[str | Table]
    """What a terminal shows."""
    sections: Sequence[Section] = ()
    """Without any, there is no report."""

    def plots(self) -> dict[str, Plot]:
        """By name. The second of one name is NAME-2."""
        found: dict[str, Plot] = {}
        for item in (item for section in self.sections for item in section.items):
            if isinstance(item, Plot):
                count = 1 + sum(plot.name == item.name for plot in found.values())
                found[item.name if count == 1 else f"{item.name}-{count}"] = item
        return found


def cell(value: object) -> str:
    """Four significant digits, and a dash for what is not there."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    return f"{value:.4g}" if isinstance(value, numbers.Real) else str(value)


def as_text(shown: Sequence[str | Table]) -> str:
    import rich.box
    import rich.table
    from rich.console import Console
    from rich.text import Text

    console = Console(
        markup=False, highlight=False, emoji=False, color_system=None, force_jupyter=False
    )
    with console.capture() as captured:
        for item in shown:
            if isinstance(item, str):
                console.print(item, soft_wrap=True)
                continue
            table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False)
            for column in zip(item.header, *item.rows, strict=False):
                # A table that is too wide runs over, rather than break a word or a number.
                longest = max(map(len, " ".join(map(cell, column)).split()), default=0)
                table.add_column(Text(column[0]), overflow="fold", min_width=min(longest, 40))
            for row in item.rows:
                table.add_row(*(Text(cell(value)) for value in row))
            console.print(table, crop=False)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def as_html(view: View, whole_page: bool = True) -> str:
    """The report, or for a notebook, its sections alone."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mgrc_hw.reports", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"cell": cell, "picture": _picture}
    return environment.get_template("page.html").render(
        title=view.title,
        sections=view.sections or [Section("", view.shown)],
        whole_page=whole_page,
        footer=f"mgrc_hw {__version__}",
    )


def _picture(plot: Plot) -> dict[str, Any]:
    from mgrc_hw.reports.figures import styled

    (figure, caption), png = plot.draw(), io.BytesIO()
    with styled():
        figure.savefig(png, format="png", dpi=140)
    width_px = round(110 * figure.get_figwidth())
    return {"png": base64.b64encode(png.getvalue()).decode(), "caption": caption, "width": width_px}
