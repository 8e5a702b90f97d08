"""A result's figures, tables and methods, as files for a manuscript."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from pylatexenc.latexencode import unicode_to_latex

from mgrc_hw.errors import BadInput, option, unknown
from mgrc_hw.reports.figures import column_width, styled
from mgrc_hw.reports.page import Table, View, cell
from mgrc_hw.storage.outputs import new_file, write_csv, write_text

FORMATS = ("pdf", "svg", "png")
COLUMN_MM = {"single": 85.0, "double": 175.0}


def write_manuscript(view: View, folder: Path, form: str, width: float | str) -> dict[str, Any]:
    """Each figure has its plotted data and its caption beside it."""
    if form not in FORMATS:
        raise unknown("format of figures", form, FORMATS)
    width_mm, found = (
        _millimetres(width),
        {"figures": list[Path](), "data": list[Path](), "tables": list[Path]()},
    )
    captions = []
    for name, plot in view.plots().items():
        with (
            column_width(width_mm / 25.4),
            styled(),
            new_file(path := folder / f"{name}.{form}") as part,
        ):
            figure, caption = plot.draw()
            figure.savefig(part, format=form, dpi=600)
        write_csv(folder / f"{name}.csv", ["panel", "series", "x", "y", "value"], _plotted(figure))
        found["figures"].append(path)
        found["data"].append(folder / f"{name}.csv")
        captions.append(f"{path.name}: {caption}\n")
    tables = [(s.title, item) for s in view.sections for item in s.items if hasattr(item, "header")]
    for number, (title, table) in enumerate(
        tables or [("result", t) for t in view.shown if hasattr(t, "header")], 1
    ):
        stem = folder / "-".join(
            ["table", str(number), *re.findall("[a-z0-9]+", title.lower())[:4]]
        )
        write_csv(stem.with_suffix(".csv"), table.header, table.rows)  # type: ignore[union-attr]
        write_text(stem.with_suffix(".tex"), _latex(table))  # type: ignore[arg-type]
        found["tables"] += [stem.with_suffix(".csv"), stem.with_suffix(".tex")]
    paragraph = next((str(s.items[0]) for s in view.sections if s.title == "Methods"), None)
    texts = {
        "captions.txt": "".join(captions),
        "methods.txt": paragraph,
        "methods.tex": paragraph and _escaped(paragraph),
    }
    for name, text in texts.items():
        if text:
            write_text(folder / name, text.rstrip() + "\n")
    return {"out": folder, **found, "methods": paragraph, "width_mm": width_mm}


def _millimetres(width: float | str) -> float:
    if width in COLUMN_MM:
        return COLUMN_MM[str(width)]
    if re.fullmatch(r"\d+(\.\d*)?", str(width)) and 50 <= float(width) <= 300:
        return float(width)
    raise BadInput(f"{option('width')} is single, double or 50 to 300 millimetres, not {width!r}.")


def _plotted(figure: Figure) -> Iterator[Sequence[object]]:
    """Every point of each line, scatter, band, bar and image. An image's cell has a value too."""
    for number, axes in enumerate((a for a in figure.axes if a.get_label() != "<colorbar>"), 1):
        named = axes.get_title() or axes.get_title("left") or axes.get_ylabel() or axes.get_xlabel()
        panel = f"{number}: {named}"
        artists: list[Any] = [*axes.images, *axes.lines, *axes.collections, *axes.patches]
        for count, artist in enumerate(artists, 1):
            label = str(artist.get_label() or "_")
            series = f"series {count}" if label.startswith("_") else label
            yield from ([panel, series, *point] for point in _points(artist, axes).tolist())


def _points(artist: Any, axes: Any) -> np.ndarray:
    if hasattr(artist, "get_xydata"):  # A guide that spans the panel is no data.
        return np.asarray(artist.get_xydata() if artist.get_transform() == axes.transData else [])
    if hasattr(artist, "get_extent"):
        values = np.ma.filled(artist.get_array().astype(float), np.nan)
        left, right, bottom, top = artist.get_extent()
        ends = (bottom, top) if artist.origin == "lower" else (top, bottom)
        y, x = (
            np.linspace(*e, 2 * n + 1)[1::2]
            for e, n in zip((ends, (left, right)), values.shape, strict=True)
        )
        return np.column_stack([np.tile(x, len(y)), np.repeat(y, len(x)), values.ravel()])
    if hasattr(artist, "get_coordinates"):
        corners = np.asarray(artist.get_coordinates())
        centres = (corners[:-1, :-1] + corners[1:, 1:]).reshape(-1, 2) / 2
        return np.column_stack([centres, np.ravel(artist.get_array())])
    if hasattr(artist, "get_height"):
        return np.array([[artist.get_center()[0], artist.get_height()]])
    if hasattr(artist, "get_sizes") and len(artist.get_sizes()):
        return np.ma.filled(artist.get_offsets(), np.nan)
    return np.vstack(
        [np.empty((0, 2)), *(path.vertices for path in getattr(artist, "get_paths", list)())]
    )


def _latex(table: Table) -> str:
    """A tabular for the booktabs package."""
    # The braces keep a cell that starts with [ or * from being read as part of the line's end.
    lines = [
        " & ".join(f"{{{_escaped(cell(v))}}}" for v in row) + r" \\"
        for row in (table.header, *table.rows)
    ]
    head = [rf"\begin{{tabular}}{{{'l' * len(table.header)}}}", r"\toprule", lines[0], r"\midrule"]
    return "\n".join([*head, *lines[1:], r"\bottomrule", r"\end{tabular}", ""])


def _escaped(text: str) -> str:
    return str(unicode_to_latex(" ".join(text.split()), unknown_char_warning=False))
