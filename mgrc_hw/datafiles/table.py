"""The table that every format is read into, and the options that settle an ambiguous one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from encodings import search_function
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.datafiles import cells
from mgrc_hw.datafiles.cells import Kind, folded, kind_of, split_unit
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option

MAX_FILE_BYTES = 2_000_000_000
MAX_VALUES = 200_000_000
MAX_COLUMNS = 20_000
SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
_CHOICES = {
    "separator": SEPARATORS,
    "decimal": {"point": ".", "comma": ","},
    "dates": {"dmy": "dmy", "mdy": "mdy"},
    "blank_rows": {"skip": "skip", "missing": "missing"},
    "samples": {"rows": "rows", "columns": "columns"},
}
_CHECKS: dict[str, tuple[Any, Any, str]] = {
    "time_unit": (str, cells.seconds_in, "a unit of time such as s, ms, us, ns, min, h or d"),
    "encoding": (lambda e: e.lower().removesuffix("-sig"), search_function, "a name like cp1250"),
    "first_row": (int, lambda row: row > 0, "a row number, from 1"),
    "missing": (float, lambda _: True, "a number"),
    "interval_s": (float, lambda seconds: 0 < seconds < np.inf, "a number above zero"),
}


class Options(NamedTuple):
    """What the user has said about a file. None leaves the matter to the reader."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    first_row: int | None = None
    blank_rows: str | None = None
    missing: float | None = None
    samples: str | None = None
    time: str | None = None
    time_unit: str | None = None
    dates: str | None = None
    interval_s: float | None = None
    sheet: str | None = None
    group: str | None = None
    variable: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """Check the user's options, which may stand alone or together under `read`."""
        given = {**given, **(given.get("read") or {}), "read": None}
        return cls(**{key: _parse(key, str(v)) for key, v in given.items() if v is not None})

    def allow(self, known: str, what: str) -> None:
        """Refuse every option but these."""
        for key, value in self._asdict().items():
            if value is not None and key not in known.split():
                others = known.replace(" ", ", ") or "none"
                raise BadInput(f"The option {key} does not apply to {what}, which takes: {others}.")


def _parse(key: str, text: str) -> Any:
    if key not in Options._fields:
        raise BadInput(f"There is no reading option {key!r}. Use: {', '.join(Options._fields)}.")
    convert, is_valid, wanted = _CHECKS.get(key, (str, lambda _: True, ""))
    if choices := _CHOICES.get(key):
        if (value := choices.get(text.strip().lower(), text)) in choices.values():
            return value
        is_valid, wanted = lambda _: False, f"one of: {', '.join(choices)}"
    with suppress(ValueError):
        if is_valid(value := convert(text.strip())):
            return value
    raise BadInput(f"{reading(**{key: text})} is not understood. Give {wanted}.")


def reading(**pairs: object) -> str:
    """Reading options for a message, in a form that every command and function takes."""
    return option("read", pairs)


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
    """The text of each cell that is neither a plain number nor blank; '' for the others."""
    stand_in: str = ""
    """What to call a column that has no heading."""
    timed: bool = False
    """Whether the format itself says that these are instants, which are then in seconds."""

    @classmethod
    def of(
        cls, at: int, array: NDArray[Any], name: str, unit: str = "", mark: str = "."
    ) -> "Column":
        """A column of numbers, dates, durations, or text with this decimal mark."""
        unit, kind = unit or split_unit(name)[1], array.dtype.kind
        if kind in "biuf":
            return cls(at, array.astype(np.float64, copy=False), name, unit)
        if kind in "Mm":
            lapses = array - array[np.isnat(array).argmin()] if kind == "M" else array
            return cls(at, lapses / np.timedelta64(1, "s"), name, "s", timed=kind == "M")
        plain = np.fromiter(map(isinstance, array, repeat((int, float))), bool, len(array))
        values = np.where(plain, array.astype(object), np.nan).astype(np.float64)
        texts = [str(cell).strip() for cell in array[~plain]]
        words = np.full(len(array), "", object)
        # Only a column that starts with a unit, or is headed by one, may have it in its cells.
        typed = (cells.quantity(text, mark) for text in texts[: np.count_nonzero(~plain[:1000])])
        unit = unit or next((found[1] for found in typed if found and found[1]), "")
        read = np.fromiter(map(cells.read_cell, texts, repeat(unit), repeat(mark)), "f8,O")
        values[~plain], words[~plain] = read["f0"], read["f1"]
        return cls(at, values, name, unit, words if any(words) else None)

    @property
    def name(self) -> str:
        return self.heading or self.stand_in or f"column {self.number}"

    @property
    def finite(self) -> Floats:
        return self.values[np.isfinite(self.values)]

    @property
    def texts(self) -> NDArray[np.object_]:
        blank = np.array("", object)
        return np.broadcast_to(blank, len(self.values)) if self.words is None else self.words

    @property
    def filled(self) -> NDArray[np.bool_]:
        """Which cells hold a number or any text."""
        return ~np.isnan(self.values) | (self.words is not None and self.words.astype(bool))

    @cached_property
    def is_text(self) -> bool:
        """Whether it holds labels, remarks or dates rather than numbers with a few strays."""
        written = self.texts[self.filled & np.isnan(self.values)]
        some = written[:: max(1, len(written) // 1000)]
        share = sum(kind_of(word) is not Kind.MISSING for word in some) / max(1, len(some))
        return bool(share * len(written) > np.count_nonzero(~np.isnan(self.values)))

    @property
    def is_stamps(self) -> bool:
        """Whether it holds dates or times of day, as text."""
        some = self.texts[:: max(1, len(self.values) // 100)]
        return sum(bool(word and cells.STAMP.fullmatch(word)) for word in some) > len(some) / 2

    def take(self, which: NDArray[np.bool_] | slice) -> "Column":
        words = None if self.words is None else self.words[which]
        return replace(self, values=self.values[which], words=words)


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
    exact: bool = False
    """Whether time was worked out from stated intervals and their unit, and has no jitter."""

    @classmethod
    def of(cls, columns: Sequence[Column], notes: Iterable[str] = (), **more: Any) -> "Table":
        """Number the columns. Short ones end in missing samples, so that using one says so."""
        length, whole = max((len(column.values) for column in columns), default=0), []
        check_size(length * len(columns), len(columns))
        for number, column in enumerate(columns, 1):
            values, words, lacking = column.values, column.words, length - len(column.values)
            values = np.r_[values, np.full(lacking, np.nan)] if lacking else values
            words = None if words is None else np.r_[words, np.full(lacking, "", object)]
            whole.append(replace(column, number=number, values=values, words=words))
        return cls(whole, notes=tuple(notes), **more)

    def noting(self, note: str) -> "Table":
        return replace(self, notes=(*self.notes, note))

    def row(self, sample: int | np.integer) -> int:
        return int(sample + 1 if self.rows is None else self.rows[sample])

    def take(self, which: NDArray[np.bool_] | slice) -> "Table":
        """Some of the rows, which keep their line numbers."""
        rows = np.arange(len(self.columns[0].values)) + 1 if self.rows is None else self.rows
        return replace(self, columns=[c.take(which) for c in self.columns], rows=rows[which])

    def find(self, wanted: str | int) -> Column:
        """The column with this name, with or without its unit, or else with this number."""
        text, key = str(wanted).strip(), folded(str(wanted))
        tests = (
            lambda name: name == text,
            lambda name: folded(name) == key,
            lambda name: folded(split_unit(name)[0]) == key,
            lambda name: re.split(r"[(\[]", folded(name))[0] == key,
        )
        named = (
            [c for c in self.columns if test(c.name)] for test in tests if wanted == str(wanted)
        )
        numbered = [c for c in self.columns if str(c.number) == key.removeprefix("column")]
        if not (found := next(filter(None, named), numbered)):
            raise BadInput(
                f"No column with values is called {text!r}. They are: {listing(self.columns)}."
            )
        if found[1:]:
            raise BadInput(f"Several columns are called {text!r}: {listing(found)}. Give a number.")
        return found[0]

    def fault(self, column: Column, *, allow_missing: bool = False) -> str:
        """A sentence on the first cell of a column that is not a finite number, if there is one."""
        values, texts = column.values, column.texts
        bad = np.isinf(values) if allow_missing else ~np.isfinite(values)
        for sample in np.flatnonzero(column.filled & np.isnan(values)) if allow_missing else ():
            bad[sample] = kind_of(texts[sample]) is not Kind.MISSING
        if not bad[at := bad.argmax()]:
            return ""
        name = column.name if column.name.startswith("column ") else f"column {column.name!r}"
        where, missing = f"Row {self.row(at)}, {name}", np.isnan(values)
        if texts[at]:
            return f"{where} holds {texts[at][:60]!r}, which is not a number. Correct that cell."
        if np.isinf(values[at]):
            return f"{where} is infinite (inf), as an overrange is. Use a stretch without it."
        if missing.all():
            return f"{where} has no value (NaN), nor has any row below. Choose another column."
        if missing[at:].all():
            lengths = f"the lengths differ: {at} samples against {len(values)}"
            return f"{where} has no value, nor has any row below, so {lengths}. Cut them to one."
        remedy = "Fill it in, or use a stretch without gaps."
        if self.rows is not None and len(self.columns) == 1:
            remedy += f" If blank lines are not samples, pass {reading(blank_rows='skip')}."
        return f"{where} has no value (blank or NaN; {missing.sum():,} missing in all). {remedy}"

    def check(self, columns: Iterable[Column], *, allow_missing: bool = False) -> None:
        for column in columns:
            if fault := self.fault(column, allow_missing=allow_missing):
                raise BadInput(fault)


def listing(columns: Sequence[Column], most: int = 40) -> str:
    """Columns by number and name, for a message."""
    shown = (
        f"{c.number} = {c.name}" if c.heading or c.stand_in else c.name for c in columns[:most]
    )
    return ", ".join(shown) + (f" and {len(columns) - most} more" if len(columns) > most else "")


def check_size(values: int = 0, columns: int = 1, size: int = 0, most: int = 0) -> None:
    """Refuse data past the limits, before they are unpacked where the format allows."""
    remedy, most = "Save a part of it by itself.", most or MAX_FILE_BYTES
    if size > most:
        raise BadInput(
            f"It holds {size / 1e6:,.0f} MB, and the limit is {most / 1e6:,.0f} MB. {remedy}"
        )
    if values > MAX_VALUES:
        raise BadInput(f"It holds more than the limit of {MAX_VALUES:,} values. {remedy}")
    if columns > MAX_COLUMNS:
        remedy = f"If each column is a sample, pass {reading(samples='columns')}."
        raise BadInput(f"It has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. {remedy}")
