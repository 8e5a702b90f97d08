"""Find the data, headings and settings in the first rows of a text file or sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from mgrc_hw.datafiles import settings
from mgrc_hw.datafiles.cells import Kind, kind_of
from mgrc_hw.datafiles.table import NO_NUMBERS
from mgrc_hw.datafiles.units import (
    is_index_name,
    is_time_name,
    is_unit,
    seconds_in,
    split_unit,
)
from mgrc_hw.errors import BadInput

Row = list[str]
COMMENT = re.compile(r"(?:#|%|//)+\s*")
_SPOILT = re.compile(r"|[^\d:=]+ [-+]?\d[\d.,]+")


@dataclass(frozen=True)
class Layout:
    """Where things are in a table. Rows and columns count from 0."""

    start: int
    """The first row of data."""
    data: list[int]
    """The columns that mostly hold numbers or dates."""
    beside: list[int]
    """The columns that hold the keys of settings; each has its values in the next."""
    names: dict[int, str]
    units: dict[int, str]


def find_layout(rows: Sequence[Row], start: int | None, *, spaced: bool) -> Layout:
    """Work out a table from its first rows, which have stripped cells."""
    width = max(map(len, rows), default=0)
    lone = [len(row) == 1 for row in rows]
    rows = [row + [""] * (width - len(row)) for row in rows]
    kinds = [[kind_of(cell) for cell in row] for row in rows]
    valued = [row for row in kinds[start:] if Kind.VALUE in row]
    if not valued:
        raise BadInput(NO_NUMBERS)
    beside = _setting_columns(valued)
    last = valued[len(valued) // 2 :][-40:]
    # A short record may have more rows of settings than of data.
    unkeyed = list(takewhile(lambda row: row[0] is not Kind.WORD, reversed(last)))
    data = _data_columns(unkeyed if len(unkeyed) > 1 else last, beside)
    if start is None:
        # A number on a line by itself, above several columns, is a count or a setting.
        for at in range(len(rows) // 2 if len(data) > 1 else 0):
            if not lone[at]:
                break
            kinds[at][0] = Kind.BLANK
        start = _first_data_row(rows, kinds, data, beside)
        # Under its heading, a lone column's empty cell or spoilt number is a sample.
        while (
            width == 1 and start > 1 and lone[start - 1] and _SPOILT.fullmatch(rows[start - 1][0])
        ):
            if not rows[start - 2][0] and not lone[start - 2]:
                break
            start -= 1
    names, units = _headings(rows[:start], data, rows[start : start + 3])
    width = max(len(row) - row.count("") for row in rows[start:])
    if spaced and names.get(width):
        # There are more words than columns, so only the first is sure of its place.
        timed = is_time_name(split_unit(names[0])[0])
        names, units = ({0: names[0]}, {0: units.get(0, "")}) if timed else ({}, {})
    return Layout(start, data, beside, names, units)


def _data_columns(rows: Sequence[list[Kind]], beside: list[int]) -> list[int]:
    tallies = [Counter(column) for column in zip(*rows, strict=True)]
    counts = {at: tally[Kind.VALUE] for at, tally in enumerate(tallies) if at - 1 not in beside}
    most = max(counts.values())
    full = [at for at, count in counts.items() if 2 * count >= most]
    # Some labels look like numbers.
    return [at for at in full if counts[at] > tallies[at][Kind.WORD]] or full


def _setting_columns(valued: Sequence[list[Kind]]) -> list[int]:
    """Columns of keys that stop early, together with the values to their right."""
    return [
        at
        for at in range(len(valued[0]) - 1)
        if valued[-1][at] is Kind.BLANK
        and any(row[at] is Kind.WORD and row[at + 1] is Kind.VALUE for row in valued)
        and all(row[at] is Kind.WORD for row in valued if row[at + 1] is Kind.VALUE)
    ]


def _first_data_row(
    rows: Sequence[Row], kinds: Sequence[list[Kind]], data: list[int], beside: list[int]
) -> int:
    # With no time column the first one may be left empty, and keys are written there.
    last = next(row for row in reversed(kinds) if Kind.VALUE in row)
    margin = data[0] == 1 and last[0] is Kind.BLANK and not beside
    cells = [[row[at] for at in data] for row in kinds]

    def is_heading(at: int) -> bool:
        return set(cells[at]) == {Kind.WORD}

    def is_data(at: int) -> bool:
        first = rows[at][0]
        if kinds[at][0] is Kind.WORD and (COMMENT.match(first) or margin):
            # Unless it is a remark on the first row, under a heading of its own.
            under_heading = at > 0 and is_heading(at - 1) and Kind.VALUE in cells[at]
            return under_heading and not any(row[0] for row in rows[at + 1 : at + 2])
        if Kind.WORD in cells[at]:
            headed = any(map(is_heading, range(at + 1, min(at + 30, len(rows)))))
            return not headed and _is_spoilt_data(rows, cells, data, at)
        if Kind.VALUE not in cells[at]:
            return set(cells[at]) == {Kind.MISSING} and not set(first) <= set("-*#")
        return at > 0 or not _numbers_the_columns(rows, data)

    for at in filter(is_data, range(len(rows))):
        following = [n for n in range(at + 1, min(at + 4, len(rows))) if any(rows[n])]
        # A line or two of bare numbers above the headings are settings.
        headed = len(data) > 1 and any(
            is_heading(n) and len({rows[n][column] for column in data}) > 1 for n in following[:2]
        )
        narrow = len(data) > 2 and cells[at].count(Kind.BLANK) >= len(data) - 1
        if not headed and not (narrow and not any(map(is_heading, range(at)))):
            return at
    raise BadInput("Its rows mix words and numbers. Pass --read first_row=N, the first of data.")


def _is_spoilt_data(
    rows: Sequence[Row], cells: Sequence[list[Kind]], data: list[int], at: int
) -> bool:
    """Whether a row with a word among its numbers is a sample, not a setting or a heading."""
    first = rows[at][data[0]]
    if Kind.VALUE not in cells[at] or cells[at].count(Kind.WORD) > cells[at].count(Kind.VALUE):
        return False
    if cells[at][0] is Kind.VALUE:
        return Kind.BLANK not in cells[at]
    name = split_unit(first)[0]
    if is_time_name(name) or is_index_name(name) or settings.states_timing(first):
        return False
    if Kind.BLANK in cells[at] or first.endswith((":", "=")):
        return False
    if (
        any(Kind.VALUE in row for row in cells[:at])
        or Kind.WORD in cells[min(at + 1, len(rows) - 1)]
    ):
        return False
    under_heading = at > 0 and set(cells[at - 1]) == {Kind.WORD}
    return under_heading or (
        at == 0
        and not all(rows[0][c].isdecimal() for c in data[1:])
        and bool(re.search(r"\d", first))
    )


def _numbers_the_columns(rows: Sequence[Row], data: list[int]) -> bool:
    """Whether the first row is 0, 1, 2... as pandas heads columns, or 'label, 1, 2, 3'."""
    cells = [rows[0][at] for at in data if at or rows[0][0]]
    if not any(cells == [str(n + first) for n in range(len(cells))] for first in (0, 1)):
        return False
    if not rows[0][0] and len(rows) > 1 and rows[1][0] == "0":
        return True
    below = [row[at] for row in rows[1:4] for at in data]
    fractions = all(re.search("[.,]", cell) for cell in below)
    return len(cells) > 3 and (fractions or kind_of(rows[0][0]) is Kind.WORD)


def _headings(
    above: Sequence[Row], data: list[int], first: Sequence[Row]
) -> tuple[dict[int, str], dict[int, str]]:
    """Names and units by column, from the rows just above the data."""
    block = _heading_block(above, data)
    if block and _is_last_setting(above, data):
        block = []
    are_units = [
        _is_units(row, data) or (seconds_in(row[data[0]]) and is_time_name(over[data[0]]))
        for row, over in pairwise(block)
    ]
    units_at = next((n for n, found in enumerate(are_units) if found), None)
    names = block[0 if units_at is None else units_at + 1] if block else []
    units = [] if units_at is None else block[units_at]
    if names and _lacks_row_number_heading(names, data, first):
        names = ["", *names[:-1]]
    stated = settings.stated_row(above, settings.UNIT_KEY)
    found = {at: unit.split(":")[-1] for at, unit in enumerate(stated) if at}
    found |= {at: unit for at, name in enumerate(names) if (unit := split_unit(name)[1])}
    found |= {at: unit.strip("()[] ") for at, unit in enumerate(units) if unit.strip("()[] -")}
    # A heading may be wrapped over lines, and must not carry control codes to a terminal.
    return {at: re.sub(r"[\s\x00-\x1f]+", " ", name) for at, name in enumerate(names)}, found


def _heading_block(above: Sequence[Row], data: list[int]) -> list[Row]:
    """Up to three rows that have a word over most columns, the lowest first."""
    block: list[Row] = []
    remarked = False
    for first, *rest in reversed(above):
        mark = COMMENT.match(first) if len(first) > 1 else None
        row = _realigned([first[mark.end() :] if mark else first, *rest], data)
        if not any(re.search(r"[^\s\-=*_`:]", cell) for cell in row):
            if block and not _is_units(block[-1], data):
                break
        elif _is_headings(row, data) or (not block and _is_units(row, data)):
            block.append(row)
        elif not block and len(data) > 1 and not any(rest) and (mark or ": " in first):
            remarked = True
        else:
            break
    # Across a remark, only headings that start with time are sure to be headings.
    return [] if remarked and not (block and _heads_time(block[-1], data)) else block[:3]


def _heads_time(row: Row, data: list[int]) -> bool:
    name, unit = split_unit(row[data[0]])
    timed = is_time_name(name) or bool(seconds_in(unit or name))
    return timed and not any(re.search(r"\d:\d", cell) for cell in row)


def _is_last_setting(above: Sequence[Row], data: list[int]) -> bool:
    """Whether a list of keys and values, set off from the data by a blank row, ends in words."""
    listed = list(takewhile(any, reversed(above[:-1])))
    if any(above[-1]) or len(listed) < 5 or data != [0, 1]:
        return False
    if any(_heads_time(row, data) or is_index_name(row[0]) for row in listed[:2]):
        return False
    return any(kind_of(row[1]) is Kind.VALUE for row in listed)


def _realigned(row: Row, data: list[int]) -> Row:
    """Headings that start with time but are not parted as the data are, parted again."""
    text, count = "\t".join(filter(None, row)), len(data)
    first = re.split(r"[\s,;(\[]", text)[0]
    if data != list(range(count)) or not (is_time_name(first) or first.lower() == "index"):
        return row
    if all(row[:count]) and not any(cell.endswith(",") for cell in row):
        return row
    for pattern in (r"\s*[,;]\s*", r"\t", r"\s{2,}", r"\s+(?![\s(\[])"):
        if len(cells := re.split(pattern, text)) == count:
            return cells + [""] * (len(row) - count)
    return row


def _is_headings(row: Row, data: list[int]) -> bool:
    filled = [row[at] for at in data if row[at]]
    if not filled or row[0].endswith((":", "=")):
        return False
    if len(data) > 1 and (2 * len(filled) < len(data) or (len(filled) == 1 and row[data[0]])):
        return False
    if len(data) == 1 and re.search(r"[:=]\s*\S|[,;]\S", filled[0]):
        return False
    # 'x-axis, 1, 2' heads three columns, but 'Record Length, 2500' is a setting.
    numbers = [cell for cell in filled if kind_of(cell) is Kind.VALUE]
    name = split_unit(row[0])[0]
    if not numbers or (len(numbers) > 1 and len(set(numbers)) == len(numbers)):
        return True
    return (is_time_name(name) and all(map(str.isdecimal, numbers))) or is_index_name(name)


def _is_units(row: Row, data: list[int]) -> bool:
    cells = [row[at] for at in data if row[at]]
    repeats = len(set(cells)) < len(cells)
    timing = cells[:1] if repeats else cells
    if any(is_time_name(cell) and not seconds_in(cell) for cell in timing):
        return False
    units = sum(is_unit(cell) or not split_unit(cell)[0] for cell in cells)
    # Some scopes write 'Second, Value, Value'.
    alike = len(cells) > 2 and len(set(cells[1:])) == 1
    return bool(units) and (alike or 2 * units >= len(cells))


def _lacks_row_number_heading(names: Row, data: list[int], first: Sequence[Row]) -> bool:
    """R writes row numbers before its rows, but nothing above them."""
    numbered = [row[0] for row in first] == ["1", "2", "3"]
    return numbered and not names[data[-1]] and not is_index_name(names[0])
