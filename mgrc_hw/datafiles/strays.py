"""Rows among the data that are not samples: blank lines, comments, repeated headings, footers."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.datafiles.cells import Kind, kind_of
from mgrc_hw.datafiles.layout import COMMENT, Row
from mgrc_hw.datafiles.options import Options
from mgrc_hw.datafiles.table import NO_NUMBERS, Column, Table, listing
from mgrc_hw.errors import BadInput

Mask = NDArray[np.bool_]
_CHANNEL = re.compile(r"\W*(?:channel|source|trace) *[:=]", re.IGNORECASE)
_SUMMARY = re.compile(r"(?:total|sum|mean|average|avg|min|max|std|count)\w*\W*$", re.IGNORECASE)


def drop_strays(
    table: Table, above: Sequence[Row], widths: NDArray[np.int32], options: Options, *, spaced: bool
) -> Table:
    """Drop such rows, with a note, but keep any that could be a missing sample.

    `widths` counts each row's cells, and is 0 for a blank row.
    """
    blank = widths == 0
    remarks = _remarks(table.columns[0], above)
    footer = _footer(table, blank | remarks)
    _check_one_channel(table, remarks & ~footer)
    keep = ~remarks & ~footer
    notes = list(table.notes)
    for rows, what in ((remarks, "comments or repeated headings"), (footer & ~blank, "a footer")):
        if rows.any():
            notes.append(f"{_count(table, rows)} left out as {what}.")
    if len(blank) > 3 and blank[1::2].all():
        keep[1::2] = False  # Doubled line ends leave a blank line after every row.
    columns = [c for c in table.columns if keep.all() or c.filled[keep].any() or c.heading]
    columns = [c for c in columns if c.words is None or c.filled[keep].any()]
    if not columns:
        raise BadInput(NO_NUMBERS)

    skipped = blank & keep
    if options.blank_rows == "missing" or (len(columns) == 1 and not options.blank_rows):
        skipped &= np.roll(remarks, 1) | np.roll(remarks, -1)
    if skipped.any():
        notes.append(f"{_count(table, skipped)} blank and left out.")
    keep &= ~skipped
    if spaced:
        _check_no_cell_is_lacking(table, widths * keep)
    table = replace(table, columns=columns, notes=tuple(notes))
    return table if keep.all() else table.take(keep)


def drop_bare_settings(table: Table) -> Table:
    """Leave out numbers at the top that give the record's length, and so are not samples."""
    values = table.columns[0].values
    if len(values) < 10:
        return table
    if len(table.columns) == 1 and not table.columns[0].heading:
        # Tektronix .dat: length, interval, trigger place, trigger fraction.
        length, interval_s, place, fraction = values[:4].tolist()
        if length % 1 == place % 1 == 0 and interval_s > 0 and abs(fraction) <= 1:
            rows = f"Rows {table.row(0)}-{table.row(3)}"
            if length == len(values) - 4 and (interval_s % 1 or (values[4:] % 1).any()):
                note = f"{rows} give the length, interval and trigger, and were left out."
                return replace(table.take(slice(4, None)), interval_s=interval_s).noting(note)
            if interval_s < 1 and length >= 100 and (np.abs(values[4:]) < length / 10).all():
                raise BadInput(
                    f"{rows} look like a scope's length, interval and trigger, but "
                    f"{len(values) - 4:,} samples follow, not {length:,.0f}. Pass --read "
                    f"first_row={table.row(4)}, or first_row={table.row(0)} if they are samples."
                )
    counts = [column for column in table.columns if column.filled[0]]
    if {column.values[0] for column in counts} != {len(values) - 1}:
        return table
    # Among whole numbers, one that equals the length may be chance.
    if np.isnan(values[0]) or (counts[-1].values % 1 > 0).any():
        note = f"Row {table.row(0)} counts the samples, and was left out."
        return table.take(slice(1, None)).noting(note)
    return table


def _check_one_channel(table: Table, remarks: Mask) -> None:
    """Some scopes write one channel under another, which must not be joined into one series."""
    words = table.columns[0].words
    for at in np.flatnonzero(remarks):
        if len(table.columns) == 1 and words is not None and _CHANNEL.match(words[at]):
            raise BadInput(
                f"Another channel starts at row {table.row(int(at))}, under the first. "
                "Put the channels side by side, or save each in a file of its own."
            )


def _check_no_cell_is_lacking(table: Table, widths: NDArray[np.int32]) -> None:
    """Where spaces part the cells, an empty one moves the rest of its row to the left."""
    usual = np.bincount(widths)[1:].argmax() + 1
    inner = widths[: np.flatnonzero(widths == usual)[-1]]
    if (short := np.flatnonzero((inner > 0) & (inner < usual))).size:
        raise BadInput(
            f"Row {table.row(int(short[0]))} has {inner[short[0]]} of the {usual} cells, so its "
            "columns cannot be told. Write nan where a value is missing."
        )


def drop_margin(table: Table) -> Table:
    """Leave out a few numbers jotted to the right of the data, but refuse a row too long."""
    if table.rows is None or len(table.columns) < 2:
        return table
    headed = any(column.heading for column in table.columns)
    columns = list(table.columns)
    extra: list[Column] = []
    while len(columns) > 1 and not columns[-1].heading and columns[-1].filled.mean() < 0.5:
        if not headed and columns[-1].filled[0]:
            break
        extra.insert(0, columns.pop())
    if not extra:
        return table
    numbers = ~np.isnan(extra[0].values)
    if extra[0].number == columns[-1].number + 1 and numbers.any():
        raise BadInput(
            f"Row {table.row(int(numbers.argmax()))} has more cells than the other rows, so its "
            "columns cannot be told. Look for a separator inside a number."
        )
    note = f"A few cells beside the data were left out: {listing(extra)}."
    return replace(table, columns=columns).noting(note)


def _remarks(first: Column, above: Sequence[Row]) -> Mask:
    """Rows that start as a comment, or as one of the rows above the data does."""
    remarks = np.zeros(len(first.values), dtype=bool)
    if first.number == 1 and first.words is not None:
        keys = {row[0] for row in above if row}
        for at in np.flatnonzero(first.words.astype(bool)):
            word = first.words[at]
            remarks[at] = (word in keys or COMMENT.match(word)) and kind_of(word) is Kind.WORD
    # Labels such as #1 are data.
    return remarks if remarks.mean() < 0.9 else np.zeros_like(remarks)


def _footer(table: Table, skipped: Mask) -> Mask:
    """The last rows, if they are blank or have a word where a number or date belongs."""
    footer = np.zeros_like(skipped)
    first = table.columns[0]
    middle = None if first.words is None else first.words[len(footer) // 2]
    labels = first.is_text and middle is not None and kind_of(middle) is Kind.WORD
    for at in range(len(footer) - 1, 0, -1):
        word = None if first.words is None else first.words[at]
        worded = word is not None and kind_of(word) is Kind.WORD
        if worded and (labels or first.heading):
            others = any(not np.isnan(column.values[at]) for column in table.columns)
            worded = not others or bool(_SUMMARY.match(word or ""))
        if not (skipped[at] or worded):
            break
        footer[at] = True
    return footer


def _count(table: Table, rows: Mask) -> str:
    first, count = table.row(int(rows.argmax())), np.count_nonzero(rows)
    return f"Row {first} was" if count == 1 else f"{count:,} rows, from row {first} on, were"
