"""Turn the rows of cells of a text file or sheet into a table."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from mgrc_hw.datafiles import settings
from mgrc_hw.datafiles.body import Block, Numbered, block_of, blocks_of, read_body
from mgrc_hw.datafiles.cells import Kind, decimal_mark, kind_of
from mgrc_hw.datafiles.layout import Layout, Row, find_layout
from mgrc_hw.datafiles.options import Options
from mgrc_hw.datafiles.strays import drop_bare_settings, drop_strays
from mgrc_hw.datafiles.table import Table, check_size
from mgrc_hw.errors import BadInput

_HEAD_ROWS = 1000
_HEAD_CELLS = 20_000


def read_grid(
    rows: Iterator[Numbered],
    options: Options,
    separator: str = "",
    rest: Callable[[int, str | None], Iterator[Block]] | None = None,
) -> Table:
    """Read rows of cells, each with its line number.

    `rest`, given the last line taken and the decimal mark, is a faster way to the other lines.
    """
    head = take_head(rows, options.first_row or 0)
    if options.samples == "columns" or (options.samples is None and _lies_sideways(head)):
        turned = zip_longest(*(row for _, row in chain(head, rows) if any(row)), fillvalue="")
        upright = replace(options, samples="rows")
        table = read_grid(enumerate(map(list, turned), 1), upright, separator)
        note = "Samples run along the lines, so rows and columns are swapped here and in messages."
        return replace(table, notes=(note, *table.notes))
    check_size(0, max((len(row) for _, row in head), default=0))

    start = options.first_row and sum(line < options.first_row for line, _ in head)
    layout = find_layout([row for _, row in head], start, spaced=separator == " ")
    above, body = [row for _, row in head[: layout.start]], head[layout.start :]
    decimal = options.decimal or decimal_mark(body, separator)
    _check_decimal_commas(layout, body, separator)
    blocks = chain([block_of(body)], rest(head[-1][0], decimal) if rest else blocks_of(rows))
    table, widths = read_body(blocks, layout, decimal, separator)
    beside = [row[at : at + 3] for at in layout.beside for _, row in body]
    table = _with_settings(table, above, beside, decimal or ("," if separator == ";" else "."))
    filled = {column.number - 1 for column in table.columns}
    if blank := [name for at, name in layout.names.items() if name and at not in filled]:
        table = table.noting(f"Nothing stands under: {', '.join(blank[:20])}.")
    table = drop_strays(table, above, widths, options, spaced=separator == " ")
    return table if options.first_row else drop_bare_settings(table)


def _with_settings(table: Table, above: list[Row], beside: list[Row], decimal: str) -> Table:
    columns = list(table.columns)
    for at, unit in _by_channel(beside, settings.UNIT_KEY, len(columns)):
        columns[at] = replace(columns[at], unit=columns[at].unit or unit)
    if not any(column.heading for column in columns):
        for at, name in _by_channel(above + beside, settings.NAME_KEY, len(columns)):
            columns[at] = replace(columns[at], stand_in=name)
    note = (
        f"Rows 1-{table.row(0) - 1} are taken as headings; "
        "--read first_row=N starts the data elsewhere."
    )
    time_unit, screen_unit = settings.stated_time_units(above + beside)
    return Table(
        columns,
        table.rows,
        settings.stated_interval_s(above + beside, decimal),
        time_unit,
        (note,) if len(above) > 1 else (),
        screen_unit,
    )


def _by_channel(rows: list[Row], key: re.Pattern[str], width: int) -> list[tuple[int, str]]:
    """Each channel's place and setting, if there is no time column, one, or one for each."""
    values = settings.stated_values(rows, key)
    for places in (range(width), range(1, width), range(1, width, 2)):
        if len(places) == len(values):
            return list(zip(places, values, strict=True))
    return []


def take_head(rows: Iterator[Numbered], first_row: int = 0) -> list[Numbered]:
    """Enough of the first rows to show the layout, with their cells stripped."""
    head: list[Numbered] = []
    cells = 0
    for line, row in rows:
        if line < first_row - _HEAD_ROWS // 2:
            continue
        head.append((line, [cell.strip() for cell in row]))
        cells += len(row) if line >= first_row else 0
        if len(head) >= _HEAD_ROWS or (cells > _HEAD_CELLS and len(head) > 40):
            break
    return head


def _lies_sideways(head: Sequence[Numbered]) -> bool:
    """Whether there are only a few lines, each a long run of numbers."""
    rows = [row for _, row in head if any(row)]
    if not rows or len(rows) > 16 or len(rows[0]) < max(8, 8 * len(rows)):
        return False
    return all(kind_of(cell) is Kind.VALUE for cell in rows[0][1:7])


def _check_decimal_commas(layout: Layout, body: Sequence[Numbered], separator: str) -> None:
    named = sum(map(bool, layout.names.values()))
    if separator != "," or not 1 < named < len(layout.data) or not layout.names[0]:
        return
    if not any("." in cell for _, row in body for cell in row):
        raise BadInput(
            f"Row {body[0][0]} has more cells than the {named} headings, as if commas marked both "
            "decimals and columns. Save it with semicolons or tabs, or head every column."
        )
