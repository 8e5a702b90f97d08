"""Find the data, headings and settings in the first rows of a text file or sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import NamedTuple

from mgrc_hw.datafiles.cells import (
    COMMENT,
    Kind,
    folded,
    heads_time,
    is_index_name,
    is_time_name,
    is_unit,
    kind_of,
    quantity,
    seconds_in,
    split_prefix,
    split_unit,
)
from mgrc_hw.datafiles.table import Table, listing, reading
from mgrc_hw.errors import BadInput

Row = list[str]
NO_NUMBERS = "There are no rows of numbers in it. Check that the export finished."
_SPOILT = re.compile(r"|[^\d:=]+ [-+]?\d[\d.,]+")
_INTERVAL = (
    r"(?:sampl(?:e|ing)|time)[ _]?(?:interval|period|step)|sampl(?:e|ing)[ _]?time|delta[ _]?[xt]"
    r"|[xt]?[ _]?inc(?:rement)?|hresolution|[xt]interval|interval|dt|采样间隔"
)
_RATE = (
    r"(?:sampl(?:e|ing)|scan|acquisition)[ _]?(?:rate|freq(?:uency)?)|rate|[fs]s|sr"
    r"|abtastrate|采样频?率"
)
_KEY = re.compile(
    rf"(?:^[\W_]*|[,;] *)(?:(?P<interval>{_INTERVAL})|{_RATE})(?![a-z])"
    r"(?:_(?P<suffix>[a-zµμ]+)| *[(\[](?P<unit>[^)\]]*)[)\]])?[\s:=：,;]*",  # noqa: RUF001
    re.IGNORECASE,
)
_VALUE = re.compile(r"(?:\w+:)?(\+?\.?\d(?:[\d.,]*\d)?(?:[eE][-+]?\d+)?) *([^\s,;]*)")
_RATE_UNIT = re.compile(r"([kKMG]?)(?i:hz|sa?(?:mples)?/s(?:ec)?|sps|)")
_TIME_UNIT = re.compile(r"#*(h|x|horizontal|time)_?units?(?:_label)?[:=,]+(\w+)")
_UNIT_KEY = re.compile(r"(?:v|y|vertical)?_?units?(?:_label)?")
_NAME_KEY = re.compile(r"(?:trace|channel)_?(?:names?|title)|channel|source")


class Layout(NamedTuple):
    """Where things are in a table. Rows and columns count from 0."""

    start: int
    """The first row of data."""
    data: list[int]
    """The columns that mostly hold numbers or dates."""
    beside: list[int]
    """The columns that hold the keys of settings; each has its values in the next."""
    names: dict[int, str]
    units: dict[int, str]


def find_layout(rows: Sequence[Row], start: int | None, separator: str) -> Layout:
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
    stated = start is not None
    if start is None:
        # A number on a line by itself, above several columns, is a count or a setting.
        for at in range(len(rows) // 2 if len(data) > 1 else 0):
            if not lone[at]:
                break
            kinds[at][0] = Kind.BLANK
        start = _first_data_row(rows, kinds, data, beside)
        # Under its heading, a lone column's empty cell or spoilt number is a sample.
        while width == 1 and start > 1 and lone[start - 1] and lone[start - 2]:
            if not _SPOILT.fullmatch(rows[start - 1][0]):
                break
            start -= 1
    names, units = _headings(rows[:start], data, rows[start : start + 3])
    width = max(len(row) - row.count("") for row in rows[start:])
    if separator == " " and names.get(width):
        # There are more words than columns, so only the first is sure of its place.
        timed = heads_time(names[0])
        names, units = ({0: names[0]}, {0: units.get(0, "")}) if timed else ({}, {})
    named = [at for at in data if names.get(at)]
    if 1 < len(named) < len(data) and named == data[: len(named)]:
        whole = separator == "," and not any("." in cell for row in rows[start:] for cell in row)
        # Headings that start with time are sure to start over the first column.
        if whole or not _starts_with_time(list(names.values()), data):
            if not stated:
                raise BadInput(
                    f"{len(named)} headings stand over {len(data)} columns"
                    + ", as if commas marked both decimals and columns" * whole
                    + f". Head every column, or pass {reading(first_row=start + 1)} to read "
                    "them without names."
                )
            names, units = {}, {}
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
        # A line or two of bare numbers above the headings are
        headed = len(data) > 1 and any(
            is_heading(n) and len({rows[n][column] for column in data}) > 1 for n in following[:2]
        )
        narrow = len(data) > 2 and cells[at].count(Kind.BLANK) >= len(data) - 1
        if not headed and not (narrow and not any(map(is_heading, range(at)))):
            return at
    raise BadInput(
        f"Its rows mix words and numbers. Pass {reading(first_row='N')}, the first of data."
    )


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
    if is_time_name(name) or is_index_name(name) or _KEY.match(first):
        return False
    if Kind.BLANK in cells[at] or first.endswith((":", "=")):
        return False
    if any(Kind.VALUE in row for row in cells[:at]) or Kind.WORD in cells[at : at + 2][-1]:
        return False
    if at > 0:
        return set(cells[at - 1]) == {Kind.WORD}
    return bool(re.search(r"\d", first)) and not all(rows[0][c].isdecimal() for c in data[1:])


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
    for over, under in pairwise([row for row in above if any(row)][-3:]):
        if {"TS", "RN"} & set(map(str.upper, under)) and "TIMESTAMP" in map(str.upper, over):
            names, units = over, under  # Campbell's loggers give time and record a code for a unit.
    # R writes row numbers before its rows, but nothing above them.
    numbered = [row[0] for row in first] == ["1", "2", "3"]
    if names and numbered and not names[data[-1]] and not is_index_name(names[0]):
        names = ["", *names[:-1]]
    stated = _stated_row(above, _UNIT_KEY)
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
    return [] if remarked and not (block and _starts_with_time(block[-1], data)) else block[:3]


def _starts_with_time(row: Row, data: list[int]) -> bool:
    name, unit = split_unit(row[data[0]])
    timed = is_time_name(name) or bool(seconds_in(unit or name))
    return timed and not any(re.search(r"\d:\d", cell) for cell in row)


def _is_last_setting(above: Sequence[Row], data: list[int]) -> bool:
    """Whether a list of keys and values, set off from the data by a blank row, ends in words."""
    listed = list(takewhile(any, reversed(above[:-1])))
    if any(above[-1]) or len(listed) < 5 or data != [0, 1]:
        return False
    if any(_starts_with_time(row, data) or is_index_name(row[0]) for row in listed[:2]):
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


def with_settings(
    table: Table, layout: Layout, above: list[Row], beside: list[Row], decimal: str
) -> Table:
    """Add what an instrument states above or beside its data: names, units and the interval."""
    columns, rows, notes = list(table.columns), above + beside, []
    for at, unit in _by_channel(beside, _UNIT_KEY, len(columns)):
        columns[at] = replace(columns[at], unit=columns[at].unit or unit)
    if not (headed := any(column.heading for column in columns)):
        for at, name in _by_channel(rows, _NAME_KEY, len(columns)):
            columns[at] = replace(columns[at], stand_in=name)
    if len(above) > 1 or (above and not headed):
        remedy = f"{reading(first_row='N')} starts the data elsewhere"
        notes.append(f"What is above row {table.row(0)} is taken as titles or headings; {remedy}.")
    if headed and (bare := [c for c in columns if not c.heading and c.number - 1 in layout.data]):
        notes.append(f"There are fewer headings than columns; none is over: {listing(bare)}.")
    filled = {column.number - 1 for column in columns}
    if blank := [name for at, name in layout.names.items() if name and at not in filled]:
        notes.append(f"Nothing stands under: {', '.join(blank[:20])}.")
    time_unit, screen_unit = _stated_time_units(rows)
    interval_s = stated_interval_s(rows, decimal)
    return Table(columns, table.rows, interval_s, time_unit, tuple(notes), screen_unit)


def _by_channel(rows: list[Row], key: re.Pattern[str], width: int) -> list[tuple[int, str]]:
    """Each channel's place and setting, if there is no time column, one, or one for each."""
    values = [c for row in rows for c in _stated_row([row], key) if kind_of(c) is Kind.WORD]
    for places in (range(width), range(1, width), range(1, width, 2)):
        if len(places) == len(values):
            return list(zip(places, values, strict=True))
    return []


def _stated_row(rows: Sequence[Row], key: re.Pattern[str]) -> Row:
    """The last row that starts with this key, with the key blanked; or an empty one."""

    def is_key(cell: str) -> bool:
        return bool(key.fullmatch(folded(cell).strip("#:=")))

    last = next((row for row in reversed(rows) if row and is_key(row[0])), [])
    return ["" if is_key(cell) else cell for cell in last]


def _stated_time_units(rows: Sequence[Sequence[str]]) -> tuple[str, str]:
    """The unit of time that these rows state, as (the file's, a scope screen's); one is ''."""
    for row in reversed(rows):
        if found := _TIME_UNIT.match(folded(",".join(row))):
            of_screen = found[1] == "horizontal" and seconds_in(found[2]) != 1
            return ("", found[2]) if of_screen else (found[2], "")
    return "", ""


def stated_interval_s(rows: Sequence[Sequence[str]], decimal: str) -> float | None:
    """The interval that these rows state, with the value after its key or under it."""
    time_unit, screen_unit = _stated_time_units(rows)
    bare_s = None if screen_unit else seconds_in(time_unit or "s")
    from_rate = None
    for row, below in zip(rows, [*rows[1:], []], strict=False):
        for at, cell in enumerate(row):
            if not (key := _KEY.search(cell)):
                continue
            rest, after = cell[key.end() :], [c for c in row[at + 1 : at + 4] if c not in ":="]
            if rest and after and after[0][0].isdigit():
                continue  # The separator has cut the number in two.
            texts = [" ".join([rest, *after]).strip(), "" if rest else "".join(below[at : at + 1])]
            found = (_seconds(key, text, decimal, bare_s) for text in texts)
            seconds = next(filter(None, found), None)
            if seconds and key["interval"]:
                return seconds
            from_rate = from_rate or seconds
    return from_rate


def _seconds(key: re.Match[str], text: str, decimal: str, bare_s: float | None) -> float | None:
    """`bare_s` is the unit of an interval that has none of its own, if that is known."""
    if not (value := _VALUE.match(text)):
        return None
    number = quantity(value[1], decimal) or quantity(value[1], "," if decimal == "." else ".")
    if not number or not 0 < number[0] < float("inf"):
        return None
    written = "" if re.match(r"[-+\d]", value[2]) else value[2].rstrip(".")
    unit = key["unit"] or key["suffix"] or written
    if key["interval"]:
        scale = seconds_in(unit) if unit else bare_s
        return scale and number[0] * scale
    rate = _RATE_UNIT.fullmatch(unit)
    return 1 / (number[0] * split_prefix(f"{rate[1]}Hz")[0]) if rate else None
