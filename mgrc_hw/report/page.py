"""One self-contained HTML page, from sections of sentences, tables and figures."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import jinja2

from mgrc_hw import __version__
from mgrc_hw.report.table import Table, cell
from mgrc_hw.storage.outputs import REPORT, write_text


@dataclass(frozen=True)
class Picture:
    png: bytes
    caption: str
    width_px: int


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[str | Table | Picture]
    """A string is a paragraph. All text is escaped."""


def write_page(folder: Path, title: str, sections: Sequence[Section]) -> Path:
    """Write the folder's report.html, and return its path."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mgrc_hw.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"cell": cell, "base64": lambda png: base64.b64encode(png).decode()}
    page = environment.get_template("page.html").render(
        title=title,
        sections=sections,
        footer=f"mgrc_hw {__version__}, {datetime.now():%Y-%m-%d %H:%M}",
    )
    write_text(path := folder / REPORT, page)
    return path.resolve()
