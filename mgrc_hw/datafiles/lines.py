"""A table that arrives a line at a time. No line waits for the one after it."""

import codecs
import numbers
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mgrc_hw.datafiles.cells import COMMENT, Kind, is_unit, kind_of, quantity
from mgrc_hw.datafiles.grid import split
from mgrc_hw.datafiles.table import Options, reading
from mgrc_hw.datafiles.text import pairs_of
from mgrc_hw.errors import BadInput

LONGEST_LINE = 1 << 20
_LINE_END = re.compile(r"\r+\n|\r|\n")
_DOUBTFUL = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Form:
    """What the first line of values, and any header above it, say of all lines."""

    width: int
    headings: Sequence[str] = ()
    separator: str = "\t"
    keyed: bool = False
    doubtful: bool = False
    """Whether the first line's comma may as well be a decimal one."""
    decimal: str | None = None
    """None leaves it to the first number that has one."""


class Row(NamedTuple):
    place: str
    """What a message calls it, as in "Line 12"."""
    cells: list[str]
    """Empty for a blank line."""
    form: Form | None


def rows_of(source: Iterable[Any], options: Options) -> Iterator[Row | None]:
    """The rows of a binary file, or of lines, numbers, sequences or mappings, one by one.

    None comes wherever the next row may have to be waited for.
    """
    table, number = _Table(options), 0
    for batch in _batches(source, options.encoding or "utf-8"):
        for item in batch:
            number += 1
            if number >= (options.first_row or 1):
                yield from table.read(item, number)
        yield None
    if table.header and not table.form:
        raise BadInput(f"{table.header[0]} holds no numbers: {table.header[1][:60]!r}.")


def _batches(source: Any, encoding: str) -> Iterator[Sequence[Any]]:
    if hasattr(source, "columns"):
        source = source.to_dict("records")
    if not hasattr(source, "read1"):
        for item in source:
            yield [item.decode(encoding, "replace") if isinstance(item, bytes) else item]
        return
    rest, after_return = "", False
    for text in codecs.iterdecode(iter(partial(source.read1, 1 << 16), b""), encoding, "replace"):
        # A carriage return ends its line at once, and the line feed may come in the next read.
        fresh = re.sub(r"^\r*\n", "", text) if after_return else text
        *lines, rest = _LINE_END.split(rest + fresh)
        after_return = text.endswith("\r")
        yield lines
        if len(rest) > LONGEST_LINE:
            break
    yield [rest] if rest else []


class _Table:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.form: Form | None = None
        self.header: tuple[str, str] | None = None
        """Its place and its text."""
        self._comment = self._units = ""

    def read(self, item: Any, number: int) -> Iterator[Row]:
        place = f"{'Line' if isinstance(item, str) else 'Input'} {number:,}"
        cells = self._line(item, place) if isinstance(item, str) else self._values(item, place)
        if cells is None:
            return
        if cells and self.form:
            width = self.form.width
            if len(cells) < width or any(cells[width:]):
                raise BadInput(
                    f"{place} has {len(cells)} value(s), and the stream began with {width}: "
                    f"{str(item).strip()[:60]!r}."
                )
        yield Row(place, cells, self.form)

    def _values(self, item: Any, place: str) -> list[str]:
        keys = [*item.keys()] if hasattr(item, "keys") else []
        values = np.array([item[key] for key in keys] if keys else item, object, ndmin=1)
        if values.ndim > 1 or not values.size:
            raise BadInput(f"{place} has the shape {values.shape}. Give one step at a time.")
        cells = [repr(float(v)) if isinstance(v, numbers.Real) else str(v) for v in values]
        return self._named([*map(str, keys)], cells, place, ".")

    def _named(self, keys: list[str], cells: list[str], place: str, mark: str | None) -> list[str]:
        self.form = self.form or Form(len(cells), keys, keyed=bool(keys), decimal=mark)
        if not self.form.keyed:
            return cells
        if sorted(keys) != sorted(self.form.headings):
            raise BadInput(f"{place} does not hold just {', '.join(self.form.headings)}.")
        return [cells[keys.index(heading)] for heading in self.form.headings]

    def _line(self, line: str, place: str) -> list[str] | None:
        """None for a line that is no row."""
        if len(line) > LONGEST_LINE:
            raise BadInput(f"{place} has no end within {LONGEST_LINE:,} characters.")
        line = line.lstrip("\ufeff").strip(" \r\n")
        if not line.strip():
            return [] if self.form else None
        if (comment := COMMENT.match(line)) and kind_of(line) is Kind.WORD:
            self._comment = line[comment.end() :]
            return None
        if self.form.keyed if self.form else pairs_of(line):
            pairs = pairs_of(line)
            return self._named([*pairs], [*pairs.values()], place, self._options.decimal)
        if not self.form:
            separator = self._separator(line)
            cells = _cells(line, separator)
            if not _has_values(cells, separator):
                self._above(line, cells, place)
                return None
            self.form = self._form(line, cells, separator, place)
        return _cells(line, self.form.separator)

    def _above(self, line: str, cells: list[str], place: str) -> None:
        if not self.header:
            self.header = place, line
        elif not self._units and all(is_unit(cell.strip("()[]") or "-") for cell in cells):
            self._units = line
        else:
            raise BadInput(
                f"{place} holds no numbers: {line[:60]!r}. A stream has at most one header. To "
                f"skip lines before it, pass {reading(first_row='N')}."
            )

    def _separator(self, line: str) -> str:
        options, header = self._options, self.header[1] if self.header else ""
        if separator := options.separator or next((s for s in "\t;|" if s in line), ""):
            return separator
        spaced = "," in line and all(quantity(cell, ",") for cell in line.split())
        decimal = spaced and ("." not in line) and (" " in line or options.decimal == ",")
        if "," in line and ("," in header or not (decimal or (spaced and header))):
            return ","
        return " " if " " in line and kind_of(line) is Kind.WORD else "\t"

    def _form(self, line: str, cells: list[str], separator: str, place: str) -> Form:
        width = max(n for n, cell in enumerate(cells, 1) if cell or n == 1)
        form = Form(width, separator=separator, decimal=self._options.decimal)
        headings = _cells(self.header[1] if self.header else self._comment, separator)
        while headings and not headings[-1]:
            headings.pop()
        if width <= len(headings) <= len(cells):
            units = [unit.strip("()[]") for unit in _cells(self._units, separator)]
            for n, unit in enumerate(units[: len(headings)]):
                headings[n] += f" ({unit})" if unit else ""
            return replace(form, width=len(headings), headings=headings)
        if self.header:
            raise BadInput(
                f"{place} has {width} value(s), and the header above it {len(headings)} name(s): "
                f"{self.header[1][:60]!r}. To skip that, pass {reading(first_row='N')}."
            )
        doubtful = separator == "," and bool(_DOUBTFUL.fullmatch(line))
        # Under a lone number, a comma may as well part two.
        return replace(form, doubtful=doubtful, decimal=form.decimal or (None, ".")[width == 1])


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for _, row in split([line], separator) for cell in row]


def _has_values(cells: Sequence[str], separator: str) -> bool:
    """In a header such as "input 1", which no separator parts, the number is part of a name."""
    kinds = set(map(kind_of, cells[:1] if separator == " " else cells))
    return Kind.VALUE in kinds or Kind.WORD not in kinds
