"""New data that arrives a step at a time, laid out as `new_data` lays out a whole file."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mgrc_hw.datafiles import cells, naming
from mgrc_hw.datafiles.cases import CASE_NAME, LABEL_NAME
from mgrc_hw.datafiles.lines import Form, Row, rows_of
from mgrc_hw.datafiles.table import Column, Options, Table, reading
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option, unknown
from mgrc_hw.tasks import series
from mgrc_hw.tasks.problem import Layout
from mgrc_hw.tasks.task import only

LONGEST_GAP = 100_000
"""Steps. A stamp that jumps further is more likely damaged than late."""
STEPS_TO_TELL_THE_RATE = 20
_ABSENT = cells.Kind.BLANK, cells.Kind.MISSING


class Step(NamedTuple):
    place: str
    """What a message calls it."""
    values: Sequence[float] | Floats
    filled: bool = False
    """It stands in for a sample that did not come, and gets no answer."""


class CaseEnd(NamedTuple):
    name: str | None = None


Arrival = Step | CaseEnd | None
"""None says that the next one may have to be waited for."""


def arrivals(layout: Layout, source: Any, options: Mapping[str, Any]) -> Iterator[Arrival]:
    """The options are checked at once, and `source` is not read until the first is asked for."""
    if layout.front_end:
        raise BadInput(
            "This run's front end looks ahead: it scales and trims each recording by its loudest "
            f"part, so it cannot answer a stream. Give whole recordings with {option('data')}."
        )
    if isinstance(source, str | bytes | os.PathLike) or not isinstance(source, Iterable):
        raise BadInput("A stream is anything that yields its steps, such as an open file.")
    own = ["states"] if layout.state_names else ["input", "column"]
    own += ["gaps"] if layout.horizon else ["case"] if layout.rest is not None else []
    given = only(options, ["read", *own], f"a stream for a {layout.task} run")
    if given.get("gaps") not in (None, "hold", "refuse"):
        raise unknown(option("gaps"), str(given["gaps"]), ["hold", "refuse"])
    read = Options.of(given.get("read") or {})
    read.allow("separator decimal encoding first_row blank_rows time time_unit", "a stream")
    if layout.rest is None:
        return _series(layout, rows_of(source, read), given, read)
    if hasattr(source, "read1") or hasattr(source, "columns"):
        return _cases(layout, rows_of(source, read), given, read)
    return _cases(layout, _case_rows(iter(source), read), given, read)


def _series(
    layout: Layout, rows: Iterable[Row | None], given: Mapping[str, Any], read: Options
) -> Iterator[Arrival]:
    columns, last, blank, blanks, steps = None, None, "", 0, 0
    for row in rows:
        if row is None:
            yield None
            continue
        assert row.form
        columns = columns or _Columns(layout, row, given, read)
        if not row.cells:  # Only the next value shows that it is no mere end of the stream.
            if (read.blank_rows or ("skip", "missing")[row.form.width == 1]) == "missing":
                blank, blanks = blank if blanks else row.place, blanks + 1
            continue
        values, skipped = columns.values(row), columns.clock.skipped(row) if columns.clock else 0
        absent = max(blanks, skipped)  # A blank line and a late stamp tell of the same sample.
        missing = absent or any(map(math.isnan, values))
        holds = given.get("gaps", "hold" if columns.clock else "") == "hold"
        early = not layout.horizon and not skipped and steps + blanks < layout.washout
        if missing and not (last and ((holds and layout.horizon) or early)):
            raise _missing(layout, row, blank if blanks else "", skipped, may_hold=bool(last))
        if missing and last:
            yield from (Step(row.place, last, filled=True) for _ in range(absent))
            values = [old if math.isnan(v) else v for old, v in zip(last, values, strict=True)]
        last, steps, blanks = values, steps + absent + 1, 0
        yield Step(row.place, values)
        if layout.case_steps and not steps % layout.case_steps:
            yield CaseEnd()
    if layout.case_steps and steps % layout.case_steps:
        raise BadInput(
            f"This run decides once every {layout.case_steps} samples, and the stream ended "
            f"{steps % layout.case_steps} into a waveform."
        )


def _missing(layout: Layout, row: Row, blank: str, skipped: int, may_hold: bool) -> BadInput:
    cause, ways = f"{row.place} lacks a value (it is blank or NaN).", []
    if blank:
        cause, ways = (
            f"{blank} is blank.",
            [f"To skip such lines, pass {reading(blank_rows='skip')}."],
        )
    elif skipped:
        cause = f"{row.place} comes {skipped:,} sample(s) late, by its time stamp."
        ways = [f"To take the lines as they come, pass {reading(time='none')}."]
    if layout.horizon and may_hold:
        ways.append(f"To forecast across missing samples, pass {option('gaps', 'hold')}.")
    return BadInput(" ".join([cause, *ways]))


def _case_rows(items: Iterator[Any], read: Options) -> Iterator[Row | None]:
    """Lines, or else whole cases, each with a blank row after it."""
    for number, item in enumerate(items, 1):
        if isinstance(item, str | bytes | Mapping):
            yield from rows_of(chain([item], items), read)
            return
        if not np.ndim(item) or not len(item):
            raise BadInput(f"Case {number:,} has no steps. Give each as (steps, channels).")
        for row in filter(None, rows_of(item, read)):
            yield row._replace(place=f"{row.place} of case {number:,}")
        yield from (Row("", [], None), None)


def _cases(
    layout: Layout, rows: Iterable[Row | None], given: Mapping[str, Any], read: Options
) -> Iterator[Arrival]:
    columns, unended = None, None
    for row in rows:
        if row is None:
            yield None
            continue
        if row.cells and not (columns and columns.form == row.form):
            columns = _Columns(layout, row, given, read)
        end = columns.case(row) if columns and row.cells else None
        if unended and end != unended:
            yield unended
        if unended := end:
            assert columns
            if any(map(math.isnan, values := columns.values(row))):
                raise _missing(layout, row, "", 0, may_hold=False)
            yield Step(row.place, values)
    if unended:
        yield unended


class _Columns:
    """Those that were asked for, else those of the trained names, else all there are."""

    def __init__(self, layout: Layout, row: Row, given: Mapping[str, Any], read: Options) -> None:
        assert row.form
        self.form = form = row.form
        headings = form.headings or [""] * form.width
        every = [Column.of(n, np.empty(0), heading) for n, heading in enumerate(headings, 1)]
        table, names = Table(every), layout.state_names or layout.input_names
        asked = [c for key in ("input", "column", "states") for c in series.listed(given.get(key))]
        with naming(row.place):
            time = _special(
                table, read.time, lambda name: cells.heads_time(name) and form.width > 1
            )
            case = None
            if layout.rest is not None:
                case = _special(table, given.get("case"), CASE_NAME.fullmatch)
            chosen = [*map(table.find, asked)] or _usual(layout, names, every, [time, case], form)
        if len(chosen) != len(names):
            raise _wrong_width(layout, names, row)
        stated = () if layout.state_names else tuple(column.unit for column in chosen)
        series.require_alike(layout, Layout(units=stated), "the stream")
        trained = dict(enumerate(layout.units if stated else ()))
        self._units = [column.unit or trained.get(n, "") for n, column in enumerate(chosen)]
        used = [column.name for column in chosen]
        if (
            form.headings
            and not asked
            and [*map(str.casefold, used)] != [*map(str.casefold, names)]
        ):
            note = "The input is %s, in place of %s."
            logging.getLogger(__name__).warning(note, ", ".join(used), ", ".join(names))
        self._chosen, self._case, self._first, self._mark = chosen, case, True, form.decimal
        self.clock = time and _Clock(time, layout.sample_interval_s, read.time_unit)

    def values(self, row: Row) -> list[float]:
        values = []
        for n, column in enumerate(self._chosen):
            cell = row.cells[column.number - 1]
            marks = {*cell} & {*",."}
            mark = self._mark = self._mark or "".join(marks)[:1]
            value, text = cells.read_cell(cell, self._units[n], mark or ".")
            if text and self._first and not self._units[n]:  # As in a file, it may give the unit.
                value, self._units[n] = cells.quantity(cell, mark or ".") or (value, "")
            absent = cells.kind_of(cell) in _ABSENT if math.isnan(value) else False
            if not absent and (marks - {mark} or not math.isfinite(value)):
                where = f", in {column.name}," * (self.form.width > 1)
                raise BadInput(f"{row.place} has {cell[:60]!r}{where} where a number belongs.")
            values.append(value)
        self._first = False
        return values

    def case(self, row: Row) -> CaseEnd:
        return CaseEnd(row.cells[self._case.number - 1] if self._case else None)


def _special(table: Table, wanted: str | None, usual: Any) -> Column | None:
    if wanted:
        return None if wanted == "none" else table.find(wanted)
    return next((c for c in table.columns if c.heading and usual(c.heading.casefold())), None)


def _usual(
    layout: Layout, names: Sequence[str], every: list[Column], taken: list[Any], form: Form
) -> list[Column]:
    """A header that has some of the trained names and not others is not taken by position."""
    by_name = {column.name.casefold(): column for column in every}
    trained = {name.casefold() for name in (*names, *layout.input_names, *layout.output_names)}
    # Bare columns are known by their places only in lines as wide as those of the training.
    alike = form.headings or (every[-1].name in trained and not form.doubtful)
    if alike and all(name.casefold() in by_name for name in names):
        return [by_name[name.casefold()] for name in names]
    others = [column for column in every if column not in taken]
    if not form.headings:
        return others
    if layout.rest is not None:
        others = [c for c in others if not LABEL_NAME.fullmatch(cells.folded(c.heading))]
    elif trained & by_name.keys():
        return []
    counts = len(others) > len(names) and cells.is_index_name(others[0].heading)
    return others[counts:]


def _wrong_width(layout: Layout, names: Sequence[str], row: Row) -> BadInput:
    assert row.form
    has = ", ".join(row.form.headings[:40]) or f"{row.form.width} value(s)"
    remedy = f"Give as many, or name them in that order with {option('input')}."
    if layout.state_names:
        remedy = f"Give as many, or name them in that order with {option('states')}."
    elif row.form.doubtful:
        remedy += f" If that comma is a decimal one, pass {reading(decimal='comma')}."
    elif layout.rest is not None:
        remedy += " A stream of cases has a step a line, and a blank line after each case."
    return BadInput(
        f"The run was trained on {len(names)} column(s): {', '.join(names[:40])}. {row.place} has "
        f"{has}. {remedy}"
    )


class _Clock:
    """Holds the time stamps to the trained interval, if both are known."""

    def __init__(self, column: Column, interval_s: float | None, unit: Any) -> None:
        self._column, self._interval_s = column, interval_s
        name = cells.split_unit(column.heading)[0]
        self._unit_s = cells.seconds_in(unit or column.unit) or cells.seconds_in(name) or 1.0
        self._first_s = self._last_s = math.nan
        self._lines, self._steps, self._gaps, self._digit_s = 0, 0, 0, math.inf
        self._warned = False

    def skipped(self, row: Row) -> int:
        """How many samples are missing before this row."""
        if not (interval_s := self._interval_s):
            return 0
        if math.isnan(now_s := self._seconds(row)):
            if not self._warned:
                note = "%s has no time stamp that can be read. Such lines are taken to be on time."
                logging.getLogger(__name__).warning(note, row.place)
            # Otherwise the next stamp would count this line's sample as missing too.
            self._warned, now_s = True, self._last_s + interval_s
        lapse_s, self._last_s = now_s - self._last_s, now_s
        if math.isnan(lapse_s):
            self._first_s = now_s
            return 0
        # Stamps that are too coarse for the interval step unevenly, by up to their last digit.
        digits = interval_s / self._digit_s
        slack_s = self._digit_s * (abs(digits - round(digits)) > 0.01 or digits < 0.5)
        skipped = round(lapse_s / interval_s) - 1 if lapse_s > 1.5 * interval_s + slack_s else 0
        self._steps, self._gaps = self._steps + 1 + skipped, self._gaps + bool(skipped)
        lines = self._lines = self._lines + 1
        off_s = abs(now_s - self._first_s - self._steps * interval_s) - interval_s - slack_s
        other_rate = off_s > series.INTERVAL_TOLERANCE * self._steps * interval_s
        if lapse_s < 0 or skipped > LONGEST_GAP:
            cause = f"{row.place} has a time stamp that jumps by {lapse_s:.4g} s."
        elif lines >= STEPS_TO_TELL_THE_RATE and (other_rate or self._gaps > lines / 2):
            cause = (
                f"{row.place}: the training data has a sample every {interval_s:.4g} s, and the "
                f"stream has one every {(now_s - self._first_s) / lines:.4g} s."
            )
        else:
            return skipped
        raise BadInput(
            f"{cause} Check the source and {reading(time_unit='UNIT')}, or pass "
            f"{reading(time='none')} to take the lines as they come."
        )

    def _seconds(self, row: Row) -> float:
        cell = row.cells[self._column.number - 1]
        if (found := cells.quantity(cell, "," if "," in cell else ".")) and math.isfinite(found[0]):
            unit_s = cells.seconds_in(found[1]) or self._unit_s
            digit = 10.0 ** min(0, int(Decimal(repr(found[0])).normalize().as_tuple().exponent))
            self._digit_s = min(self._digit_s, digit * unit_s)
            return found[0] * unit_s
        with suppress(ValueError):
            moment = datetime.fromisoformat(cell)
            self._digit_s = min(self._digit_s, 1e-3 if moment.microsecond else 1.0)
            return moment.timestamp()
        return math.nan
