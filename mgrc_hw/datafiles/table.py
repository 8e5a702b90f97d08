"""The table that every format is read into, before time is told apart from channels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.datafiles.cells import Kind, kind_of
from mgrc_hw.datafiles.units import folded, split_unit
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

MAX_FILE_BYTES = 2_000_000_000
MAX_VALUES = 200_000_000
MAX_COLUMNS = 20_000
NO_NUMBERS = "There are no rows of numbers in it. Check that the export finished."


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a file."""

    number: int
    """Its place among every column of the file, from 1."""
    values: Floats
    """NaN wherever there is no number."""
    heading: str = ""
    unit: str = ""
    words: NDArray[np.object_] | None = None
    """The text of each cell that is neither a plain number nor blank; None for the others."""
    stand_in: str = ""
    """What to call a column that has no heading."""

    @property
    def name(self) -> str:
        return self.heading or self.stand_in or f"column {self.number}"

    @property
    def filled(self) -> NDArray[np.bool_]:
        """Which cells hold a number or any text."""
        numbers = ~np.isnan(self.values)
        return numbers if self.words is None else numbers | self.words.astype(bool)

    @cached_property
    def is_text(self) -> bool:
        """Whether it holds labels, remarks or dates rather than numbers with a few strays."""
        if self.words is None:
            return False
        written = self.words[self.words.astype(bool) & np.isnan(self.values)]
        some = written[:: max(1, len(written) // 1000)]
        share = sum(kind_of(word) is not Kind.MISSING for word in some) / max(1, len(some))
        return bool(share * len(written) > np.count_nonzero(~np.isnan(self.values)))


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length, and what the file says about them."""

    columns: Sequence[Column]
    rows: NDArray[np.integer] | None = None
    """The line of each row in a text file or sheet."""
    interval_s: float | None = None
    """The sample interval that the file states."""
    time_unit: str = ""
    """The unit of time that the file states outside the column headings."""
    notes: tuple[str, ...] = ()
    screen_unit: str = ""
    """A scope's horizontal unit, if not seconds. It may describe the screen and not the file."""

    def noting(self, note: str) -> "Table":
        return replace(self, notes=(*self.notes, note))

    def row(self, sample: int) -> int:
        return sample + 1 if self.rows is None else int(self.rows[sample])

    def take(self, which: NDArray[np.bool_] | slice) -> "Table":
        """Some of the rows, which keep their line numbers."""
        rows = np.arange(len(self.columns[0].values)) + 1 if self.rows is None else self.rows
        columns = [
            replace(c, values=c.values[which], words=None if c.words is None else c.words[which])
            for c in self.columns
        ]
        return replace(self, columns=columns, rows=rows[which])


def find_column(columns: Sequence[Column], wanted: str | int) -> Column:
    """The column with this name, with or without its unit, or else with this number."""
    text = str(wanted).strip()
    if isinstance(wanted, str):
        key = folded(text)
        for matches in (
            lambda name: name == text,
            lambda name: folded(name) == key,
            lambda name: folded(split_unit(name)[0]) == key,
            lambda name: re.split(r"[(\[]", folded(name))[0] == key,
        ):
            found = [column for column in columns if matches(column.name)]
            if len(found) == 1:
                return found[0]
            if found:
                raise BadInput(
                    f"Several columns are called {text!r}: {listing(found)}. Give one's number."
                )
    number = folded(text).removeprefix("column")
    for column in columns:
        if number == str(column.number):
            return column
    raise BadInput(f"No column with values is called {text!r}. They are: {listing(columns)}.")


def listing(columns: Sequence[Column], most: int = 40) -> str:
    """Columns by number and name, for a message."""
    shown = ", ".join(
        f"{column.number} = {column.name}" if column.heading or column.stand_in else column.name
        for column in columns[:most]
    )
    return shown + (f" and {len(columns) - most} more" if len(columns) > most else "")


def check_size(values: int, columns: int = 1) -> None:
    """Refuse a table past the limits, before it is unpacked where the format allows."""
    if values > MAX_VALUES:
        raise BadInput(
            f"It holds more than the limit of {MAX_VALUES:,} values. Save a part of it by itself."
        )
    if columns > MAX_COLUMNS:
        raise BadInput(
            f"It has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. If each column is a "
            "sample, pass --read samples=columns."
        )
