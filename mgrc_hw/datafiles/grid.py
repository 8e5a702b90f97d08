"""Delimited text as a table: pandas parses the body, and rows that are not samples go."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, islice, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.datafiles.cells import COMMENT, Kind, kind_of, quantity
from mgrc_hw.datafiles.layout import NO_NUMBERS, Layout, Row, find_layout, with_settings
from mgrc_hw.datafiles.table import Column, Options, Table, check_size, listing, reading
from mgrc_hw.errors import BadInput

Numbered = tuple[int, Row]
Mask = NDArray[np.bool_]
_HEAD_ROWS = 1000
_SMALL_BYTES = 50_000_000
_HEAD_CELLS = 20_000
_SPACED_CELL = re.compile(r'"[^"]*"|\S+(?: [(\[][^\d\s][^)\]]*[)\]])?')
_CHANNEL = re.compile(r"\W*(?:channel|source|trace) *[:=]", re.IGNORECASE)
_UNCLOSED = "A quote near row {} is not closed. Close or remove it."
_SUMMARY = re.compile(r"(?:total|sum|mean|average|avg|min|max|std|count)\w*\W*$", re.IGNORECASE)


def read_grid(text: str, separator: str, options: Options) -> Table:
    """Read lines whose cells this separator parts."""
    raw, first_row = text.encode(), options.first_row or 0
    rows = split(map(bytes.decode, io.BytesIO(raw)), separator)
    head: list[Numbered] = []
    cells = 0
    for line, row in dropwhile(lambda numbered: numbered[0] < first_row - _HEAD_ROWS // 2, rows):
        head.append((line, [cell.strip() for cell in row]))
        cells += len(row) * (line >= first_row)
        if len(head) >= _HEAD_ROWS or (cells > _HEAD_CELLS and len(head) > 40):
            break
    filled = [row for _, row in head if any(row)]
    few = filled and len(filled) <= min(16, len(filled[0]) / 8)
    sideways = few and all(kind_of(cell) is Kind.VALUE for cell in filled[0][1:7])
    if options.samples == "columns" or (sideways and not options.samples):
        turned = zip_longest(*filled, *(row for _, row in rows if any(row)), fillvalue="")
        mark = separator.replace(" ", "\t")
        table = read_grid(joined(turned, mark), mark, options._replace(samples="rows"))
        note = "Samples run along the lines, so rows and columns are swapped here and in messages."
        return replace(table, notes=(note, *table.notes))
    check_size(columns=max(map(len, filled), default=0))
    start = options.first_row and sum(line < first_row for line, _ in head)
    layout = find_layout([row for _, row in head], start, separator)
    above, body = [row for _, row in head[: layout.start]], head[layout.start :]
    decimal = options.decimal or _decimal_mark(body, separator)
    skipped = head[layout.start - 1][0] if layout.start else 0
    table, widths = _read_body(raw, skipped, separator, decimal, layout)
    beside = [row[at : at + 3] for at in layout.beside for _, row in body]
    table = with_settings(table, layout, above, beside, decimal or ".,"[separator == ";"])
    table = _drop_strays(table, above, widths, options, spaced=separator == " ")
    return table if first_row or len(table.columns[0].values) < 10 else _drop_bare_settings(table)


def split(lines: Iterable[str], separator: str) -> Iterator[Numbered]:
    """Each row's cells, with the line that it ends on."""
    if separator == " ":
        yield from enumerate(map(_split_at_spaces, lines), 1)
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        yield from ((reader.line_num, row) for row in reader)
    except csv.Error:
        cause = f"A cell that ends near row {reader.line_num} is far too long."
        raise BadInput(f"{cause} Close its quote, or pass {reading(separator='NAME')}.") from None


def joined(rows: Iterable[Iterable[str]], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _split_at_spaces(line: str) -> list[str]:
    """Split a line that may hold headings, keeping 'Time (s)' and 'Channel A' whole."""
    if not (line := line.strip()):
        return []
    mark = comment[0].strip() if (comment := COMMENT.match(line)) else ""
    line = line[len(mark) :].strip()
    cells = _SPACED_CELL.findall(line)
    wide = re.split(r" {2,}|\t", line)
    if len(wide) > 1 and all(cell[:1].isalpha() and kind_of(cell) is Kind.WORD for cell in wide):
        cells = wide
    cells = [cell.strip('"') for cell in cells] or [""]
    return [mark + cells[0], *cells[1:]]


def _decimal_mark(rows: Iterable[tuple[int, list[str]]], separator: str) -> str | None:
    """The decimal mark in these numbered rows, if any; BadInput if it could be either."""
    votes, whole = {".": 0, ",": 0}, False
    doubtful: dict[str, str] = {}
    for line, cell in ((line, cell) for line, row in rows for cell in row):
        point, comma = quantity(cell, "."), quantity(cell, ",")
        if bool(point) != bool(comma):
            votes["." if point else ","] += 1
        elif point != comma:
            doubtful.setdefault("," if "," in cell else ".", f"Row {line} has {cell.strip()}")
        whole = whole or bool(point and point == comma and 100 <= abs(point[0]) < 1000)
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # Semicolons go with decimal commas, so there 987 beside 1.234 suggests thousands.
    if separator == ";" and "," in doubtful:
        return ","
    if doubt := doubtful.get(",") or (separator == ";" and whole and doubtful.get(".")):
        remedy = f"Pass {reading(decimal='comma')} or {reading(decimal='point')}."
        raise BadInput(f"{doubt}, where the mark could set off decimals or thousands. {remedy}")
    return "." if doubtful else None


def _read_body(
    raw: bytes, skipped: int, separator: str, decimal: str | None, layout: Layout
) -> tuple[Table, NDArray[np.intp]]:
    """The columns that hold anything after the skipped lines, and each row's count of cells."""
    lines = raw.count(b"\n") + (raw[-1:] != b"\n") - skipped
    mark = decimal if decimal and decimal != separator else "."
    cells, widths = _parse(raw, skipped, lines, separator, mark, layout.data)
    texts = [column for column in cells.values() if column.dtype == object]
    rows = np.arange(skipped + 1, skipped + len(widths) + 1, dtype=np.int32)
    if len(widths) < lines:  # A quoted cell runs over several lines.
        words = ["".join(map(str, row)) for row in zip(*texts, strict=True)]
        rows[1:] += np.cumsum([word.count("\n") for word in words[:-1]], dtype=np.int32)
        if spilt := [n for n, word in enumerate(words) if re.search(r"\n\s*[-+.]?\d", word)]:
            raise BadInput(_UNCLOSED.format(rows[spilt[0]]))
    # A record may start with thousands of whole numbers.
    late = ((int(rows[n]), [c]) for text in texts for n, c in enumerate(text) if "," in str(c))
    decimal = decimal or _decimal_mark(islice(late, 200), separator) or "."
    columns = [
        Column.of(at + 1, cells[at], layout.names.get(at, ""), layout.units.get(at, ""), decimal)
        for at in cells
        if at not in layout.beside and at - 1 not in layout.beside
    ]
    if not columns:
        raise BadInput(NO_NUMBERS)
    return Table(columns, rows), widths


def _parse(
    raw: bytes, skipped: int, lines: int, separator: str, mark: str, numeric: list[int]
) -> tuple[dict[int, NDArray[Any]], NDArray[np.intp]]:
    # NumPy has read a small file of plain numbers before pandas would be imported.
    if mark == "." and len(raw) < _SMALL_BYTES:
        with suppress(ValueError):
            text, gap = io.TextIOWrapper(io.BytesIO(raw), "utf-8"), separator.strip(" ") or None
            values = np.loadtxt(text, delimiter=gap, comments=None, skiprows=skipped, ndmin=2)
            if len(values) == lines:  # It passes over blank lines.
                check_size(values.size, values.shape[1])
                return dict(enumerate(values.T)), np.full(lines, values.shape[1])
    import pandas as pd

    stream = io.BytesIO(raw)
    codes = np.frombuffer(raw, np.uint8, offset=sum(map(len, islice(stream, skipped))))
    # pandas must be told of the longest line, or it may cut that line short in silence.
    ends = np.r_[np.flatnonzero(codes == ord("\n")), len(codes)]
    gaps = (codes[:-1] <= 32) & (codes[1:] > 32) if separator == " " else codes == ord(separator)
    width = int(np.diff(np.flatnonzero(gaps).searchsorted(ends), prepend=0).max()) + 1
    del ends, gaps
    check_size(width * lines, width)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                stream,
                sep=separator.replace(" ", r"\s+"),
                decimal=mark,
                names=range(width),
                dtype=dict.fromkeys(set(range(width)) - set(numeric), object),
                na_values=[""],
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except pd.errors.ParserError as error:
        row = int(re.findall(r"(?:row|line) (\d+)|$", str(error))[0] or 0)
        raise BadInput(_UNCLOSED.format(skipped + 1 + row)) from None
    cells = {at: column.to_numpy() for at, column in frame.items() if column.notna().any()}
    return cells, frame.notna().to_numpy().sum(axis=1)


def _drop_strays(
    table: Table, above: Sequence[Row], widths: NDArray[np.intp], options: Options, *, spaced: bool
) -> Table:
    """Drop comments, a footer and blank rows, but keep any row that could be a missing sample."""
    blank, remarks = widths == 0, _remarks(table.columns[0], above, spaced=spaced)
    footer = _footer(table, blank | remarks)
    for at in np.flatnonzero(remarks & ~footer) if len(table.columns) == 1 else ():
        if _CHANNEL.match(table.columns[0].texts[at]):
            cause = f"Another channel starts at row {table.row(at)}, under the first."
            raise BadInput(f"{cause} Put the channels side by side, or each in a file of its own.")
    keep = ~remarks & ~footer
    if len(blank) > 3 and blank[1::2].all():
        keep[1::2] = False  # Doubled line ends leave a blank line after every row.
    columns = [c for c in table.columns if (c.heading and c.words is None) or c.filled[keep].any()]
    if not columns:
        raise BadInput(NO_NUMBERS)
    skipped = blank & keep
    if options.blank_rows == "missing" or (len(columns) == 1 and not options.blank_rows):
        skipped &= np.roll(remarks, 1) | np.roll(remarks, -1)
    keep &= ~skipped
    for rows, what in (
        (np.flatnonzero(remarks), "left out as comments or repeated headings"),
        (np.flatnonzero(footer & ~blank), "left out as a footer"),
        (np.flatnonzero(skipped), "blank and left out"),
    ):
        if rows.size:
            first = table.row(rows[0])
            many = f"{len(rows):,} rows, from row {first} on, were"
            table = table.noting(f"{many if rows.size > 1 else f'Row {first} was'} {what}.")
    if spaced:  # An empty cell would move the rest of its row to the left.
        usual = np.bincount(widths[keep], minlength=2)[1:].argmax() + 1
        inner = (widths * keep)[: len(widths) - (widths * keep == usual)[::-1].argmax()]
        if (short := np.flatnonzero((inner > 0) & (inner < usual))).size:
            cause = f"Row {table.row(short[0])} has {inner[short[0]]} of the {usual} cells"
            raise BadInput(
                f"{cause}, so its columns cannot be told. Write nan for a missing value."
            )
    table = replace(table, columns=columns)
    return table if keep.all() else table.take(keep)


def _remarks(first: Column, above: Sequence[Row], *, spaced: bool) -> Mask:
    """Rows that start as a comment, or as one of the rows above the data does."""
    remarks, words = np.zeros(len(first.values), dtype=bool), first.texts
    keys = {row[0].partition(" ")[0] if spaced else row[0] for row in above if row}
    for at in np.flatnonzero(first.filled & np.isnan(first.values)) if first.number == 1 else ():
        if words[at] in keys or COMMENT.match(words[at]):
            remarks[at] = kind_of(words[at]) is Kind.WORD or (spaced and not words[at].strip("#"))
    return remarks & (remarks.mean() < 0.9)  # Labels such as #1 are data.


def _footer(table: Table, skipped: Mask) -> Mask:
    """The last rows, if they are blank or have a word where a number or date belongs."""
    footer, first = np.zeros_like(skipped), table.columns[0]
    labels = first.is_text and kind_of(first.texts[len(footer) // 2]) is Kind.WORD
    for at in range(len(footer) - 1, 0, -1):
        worded = kind_of(word := first.texts[at]) is Kind.WORD
        if worded and (labels or first.heading) and not _SUMMARY.match(word):
            worded = all(np.isnan(column.values[at]) for column in table.columns)
        if not (skipped[at] or worded):
            break
        footer[at] = True
    return footer


def _drop_bare_settings(table: Table) -> Table:
    """Leave out numbers at the top that give the record's length, and so are not samples."""
    values = table.columns[0].values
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
                    f"{len(values) - 4:,} samples follow, not {length:,.0f}. Pass "
                    f"{reading(first_row=table.row(4))}, or {table.row(0)} if they are samples."
                )
    counts = [column for column in table.columns if column.filled[0]]
    counted = {column.values[0] for column in counts} == {len(values) - 1}
    # Among whole numbers, one that equals the length may be chance.
    if counted and (np.isnan(values[0]) or (counts[-1].values % 1 > 0).any()):
        note = f"Row {table.row(0)} counts the samples, and was left out."
        return table.take(slice(1, None)).noting(note)
    return table


def drop_margin(table: Table) -> Table:
    """Leave out a few numbers jotted to the right of the data, but refuse a row too long."""
    columns, headed = list(table.columns), any(column.heading for column in table.columns)
    while table.rows is not None and columns[1:] and not (last := columns[-1]).heading:
        if last.filled.mean() >= 0.5 or (not headed and last.filled[0]):
            break
        columns.pop()
    if not (extra := table.columns[len(columns) :]):
        return table
    if extra[0].number == columns[-1].number + 1 and (numbers := ~np.isnan(extra[0].values)).any():
        cause = f"Row {table.row(numbers.argmax())} has more cells than the other rows"
        raise BadInput(f"{cause}, so its columns cannot be told. Is a separator inside a number?")
    note = f"A few cells beside the data were left out: {listing(extra)}."
    return replace(table, columns=columns).noting(note)
