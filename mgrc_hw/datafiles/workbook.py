"""Excel workbooks, whose sheets are read as delimited text is."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from mgrc_hw.datafiles.arrays import check_unpacked_size
from mgrc_hw.datafiles.body import Numbered
from mgrc_hw.datafiles.cells import Kind, kind_of
from mgrc_hw.datafiles.grid import read_grid, take_head
from mgrc_hw.datafiles.options import Options
from mgrc_hw.datafiles.table import Table
from mgrc_hw.datafiles.text import are_unsplit, read_delimited
from mgrc_hw.datafiles.units import folded
from mgrc_hw.errors import BadInput

MAX_UNPACKED_BYTES = 500_000_000


def read_workbook(path: Path, options: Options) -> Table:
    """The one sheet that holds data, or the one that the user names."""
    from openpyxl import load_workbook

    check_unpacked_size(path, MAX_UNPACKED_BYTES)
    with warnings.catch_warnings(), path.open("rb") as stream:
        warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles and charts.
        with closing(load_workbook(stream, read_only=True, data_only=True)) as book:
            sheet = _choose_sheet(book.worksheets, options.sheet)
            head = [row for _, row in take_head(_rows(sheet))]
            if not any(any(row[1:]) for row in head) and are_unsplit(list(map("".join, head))):
                return read_delimited(("".join(row) + "\n" for _, row in _rows(sheet)), options)
            return read_grid(_rows(sheet), options)


def _choose_sheet(sheets: list[Any], wanted: str | None) -> Any:
    if wanted:
        found = [sheet for sheet in sheets if folded(sheet.title) == folded(wanted)]
        found = found or [sheet for n, sheet in enumerate(sheets, 1) if str(n) == wanted]
    else:
        counts = [
            sum(Kind.VALUE in map(kind_of, row) for _, row in take_head(_rows(sheet)))
            for sheet in sheets
        ]
        # A sheet of remarks or settings has a number or two as well.
        enough = min(max(counts), max(3, max(counts) // 20))
        found = [sheet for sheet, count in zip(sheets, counts, strict=True) if count >= enough]
    if len(found) != 1:
        names = ", ".join(sheet.title for sheet in sheets)
        raise BadInput(f"Choose one of its sheets with --read sheet=NAME: {names}.")
    return found[0]


def _rows(sheet: Any) -> Iterator[Numbered]:
    sheet.reset_dimensions()  # Many programs state a wrong extent.
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, ["" if cell is None else str(cell) for cell in row]
