"""Convert the cells under the headings to numbers, a block of rows at a time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, zip_longest

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.datafiles.cells import decimal_mark, quantity
from mgrc_hw.datafiles.layout import Layout, Row
from mgrc_hw.datafiles.table import NO_NUMBERS, Column, Table, check_size
from mgrc_hw.datafiles.units import split_prefix
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

Numbered = tuple[int, Row]
_SWAP_MARKS = str.maketrans(",.", ".,")
_FRACTION = re.compile(r"\0 *([-+]?\d*[.,]\d+(?:[eE][-+]?\d+)?) *(?=\0)")


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows, stored by column."""

    lines: NDArray[np.int32]
    widths: NDArray[np.int32]
    """How many cells each row has; 0 for a blank one."""
    columns: Sequence[Sequence[str]] | Floats
    """The cells, or their values if every one is a plain number."""


def block_of(rows: Sequence[Numbered]) -> Block:
    """Rows of any lengths as a block."""
    lines, cells = zip(*rows, strict=True)
    widths = [len(row) if "".join(row).strip() else 0 for row in cells]
    check_size(0, max(widths))
    columns = list(islice(zip_longest(*cells, fillvalue=""), max(widths)))
    return Block(np.array(lines, dtype=np.int32), np.array(widths, dtype=np.int32), columns)


def blocks_of(rows: Iterator[Numbered]) -> Iterator[Block]:
    """All the remaining rows, a few at a time."""
    while some := list(islice(rows, 1000)):
        yield block_of(some)


def read_body(
    blocks: Iterable[Block], layout: Layout, decimal: str | None, separator: str
) -> tuple[Table, NDArray[np.int32]]:
    """The columns that hold anything, and each row's width."""
    skipped = {at + side for at in layout.beside for side in (0, 1)}
    readers: dict[int, _Cells] = {}
    lines, widths = [], []
    length = 0
    for block in blocks:
        # A record may start with thousands of whole numbers.
        decimal = decimal or decimal_mark(_fractions(block), separator)
        for at, cells in enumerate(block.columns):
            if at not in skipped and (isinstance(cells, np.ndarray) or any(cells)):
                reader = readers.setdefault(at, _Cells(layout.units.get(at, "")))
                reader.add(length, cells, block.lines, decimal or ".")
        length += len(block.lines)
        check_size(length * len(readers), len(readers))
        lines.append(block.lines)
        widths.append(block.widths)
    columns = [
        readers[at].finish(at + 1, layout.names.get(at, ""), length)
        for at in sorted(readers)
        if readers[at].blocks
    ]
    if not columns:
        raise BadInput(NO_NUMBERS)
    return Table(columns, np.concatenate(lines)), np.concatenate(widths)


def _fractions(block: Block) -> Iterator[Numbered]:
    for cells in block.columns:
        joined = "\0".join(("", *cells, ""))
        if "." in joined or "," in joined:
            for found in islice(_FRACTION.finditer(joined), 200):
                yield block.lines[joined.count("\0", 0, found.start())], [found[1]]


@dataclass
class _Cells:
    """One column while it is being read."""

    unit: str
    blocks: dict[int, Floats] = field(default_factory=dict)
    words: dict[int, NDArray[np.object_]] = field(default_factory=dict)

    def add(
        self,
        offset: int,
        cells: Sequence[str] | Floats,
        lines: NDArray[np.int32],
        decimal: str,
    ) -> None:
        if isinstance(cells, np.ndarray):
            self.blocks[offset] = cells.copy()
            return
        joined = "\0".join(cells)
        plain = cells if decimal == "." else joined.translate(_SWAP_MARKS).split("\0")
        if "_" not in joined and len(plain) == len(cells):  # Python reads the label 1_2 as twelve.
            with suppress(ValueError):
                filled = plain if all(plain) else [cell or "nan" for cell in plain]
                self.blocks[offset] = np.array(filled, dtype=np.float64)
                return
        if unclosed := re.search(r"\n\s*[-+.]?\d", joined):
            at = joined.count("\0", 0, unclosed.start())
            line = lines[at - 1] + 1 if 0 < at < len(lines) else lines[0]
            raise BadInput(f"A quote near row {line} is not closed. Close or remove it.")
        cells = list(map(str.strip, cells))
        if not any(cells):
            return
        read = {cell: self._read(cell, decimal) for cell in dict.fromkeys(cells)}
        numbers, words = zip(*map(read.__getitem__, cells), strict=True)
        self.blocks[offset] = np.array(numbers)
        if any(words):
            self.words[offset] = np.array(words, dtype=object)

    def _read(self, cell: str, decimal: str) -> tuple[float, str | None]:
        if not cell or cell.lower() == "nan":
            return np.nan, None
        if not (found := quantity(cell, decimal)):
            return np.nan, cell
        number, unit = found
        if not unit:
            return number, None
        # Only a column that starts with a unit, or is headed by one, may have it in its cells.
        if not self.unit and not self.blocks:
            self.unit = unit
        (scale, base), (own_scale, own_base) = split_prefix(unit), split_prefix(self.unit)
        # The text is kept too, since 1A may be a label.
        return number * (scale / own_scale) if base == own_base else np.nan, cell

    def finish(self, number: int, heading: str, length: int) -> Column:
        values = np.full(length, np.nan)
        words = np.full(length, None, dtype=object) if self.words else None
        while self.blocks:
            offset, block = self.blocks.popitem()
            values[offset : offset + len(block)] = block
            if words is not None and offset in self.words:
                words[offset : offset + len(block)] = self.words.pop(offset)
        return Column(number, values, heading, self.unit, words)
