"""`read_cases`: short records with a label each, for classification."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.datafiles import arrays
from mgrc_hw.datafiles.cells import folded, is_index_name
from mgrc_hw.datafiles.clocks import time_columns
from mgrc_hw.datafiles.sampling import analyse
from mgrc_hw.datafiles.sources import Source, cleaned, opening, path_of, read_table
from mgrc_hw.datafiles.table import Column, Options, Table, listing, reading
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option

Rows = NDArray[np.intp]
CASE_NAME = re.compile(
    r"(?:case|card|cycle|trial|record|series|sequence|instance|segment|run|utterance)"
    r"[_-]?(?:id|no|number)?|(?:sample_?)?id"
)
LABEL_NAME = re.compile(r"(?:class_?)?labels?|class(?:_?val)?|category|target|condition|fault")


@dataclass(frozen=True, eq=False)
class Cases:
    """The cases of a file, in its order."""

    cases: list[Floats]
    """Each is (steps, channels) and finite. Their lengths may differ."""
    labels: list[str] | None
    """One for each case, or None if the file has none."""
    channels: list[str]
    notes: list[str]
    ids: list[str] | None = None
    """What the file calls each case, if it has a column for that."""
    groups: Mapping[str, list[str]] = field(default_factory=dict)
    """What each case belongs to, such as its speaker."""


def read_cases(
    source: Source,
    /,
    *,
    label: str | None = None,
    case: str | None = None,
    columns: Sequence[str] = (),
    group: str | None = None,
    **options: Any,
) -> Cases:
    """Read a .ts file, a long or wide table or DataFrame, or arrays X and y.

    `case` names the column that tells the cases of a long table apart, `label` the column of
    labels ('none' if there is none) and `columns` the channels. Usual names are found unasked.
    `group` names a column that says what each case belongs to.
    """
    chosen, path = Options.of(options), path_of(source)
    with opening(path):
        if path and path.suffix.lower() in arrays.SUFFIXES:
            variables = arrays.load_variables(path)
            stacked = any(a.size > 1 and np.ndim(a[0]) for a in variables.values())
            if (
                stacked
                and not (case or group)
                and not any(CASE_NAME.fullmatch(folded(n)) for n in variables)
            ):
                chosen.allow("variable samples", "an array of cases")
                return _one_spelling(_from_arrays(variables, label, columns, chosen))
            chosen.allow("variable samples first_row missing time", "arrays of cases")
            table = cleaned(arrays.variables_table(variables, chosen, text=True), chosen)
        else:
            table = read_table(source, chosen, cases=True)
        grouping = table.find(group) if group else None
        table = replace(table, columns=[c for c in table.columns if c is not grouping])
        labels = _column(table, label, LABEL_NAME)
        ids = _column(table, case, CASE_NAME) or _unnamed_ids(table, labels)
        if len(table.columns) < 2:
            raise BadInput("It has one column, so it is a series and not a set of cases.")
        # A name for each row, as wide tables have, does not make a table long.
        if ids is not None and len(set(_texts(table, ids))) < len(ids.values):
            if labels is None and label is None:
                timed = [ids, *time_columns(table)]
                labels = _only([c for c in table.columns if c.is_text and c not in timed])
            found = _from_long(table, ids, labels, columns, chosen)
            rows = np.sort(np.unique(_texts(table, ids), return_index=True)[1])
        else:
            if labels is None and label is None:
                labels = _unnamed_labels(table, ids)
            found = _from_wide(table, ids, labels, columns)
            rows = np.arange(len(found.cases))
        groups = {str(group): np.array(_texts(table, grouping))[rows].tolist()} if grouping else {}
        return _one_spelling(replace(found, groups=groups))


def _column(table: Table, wanted: str | None, usual: re.Pattern[str]) -> Column | None:
    if wanted is not None:
        return None if wanted == "none" else table.find(wanted)
    found = [column for column in table.columns if usual.fullmatch(folded(column.heading))]
    return _only(found, "case" if usual is CASE_NAME else "label")


def _only(candidates: Sequence[Column], what: str = "label") -> Column | None:
    if len(candidates) > 1:
        raise BadInput(
            f"The {what} could be in any of: {listing(candidates)}. Pass {option(what, 'COLUMN')} "
            f"or {option(what, 'none')}. If each row is one step, {option('case')} names its case."
        )
    return candidates[0] if candidates else None


def _texts(table: Table, column: Column) -> list[str]:
    texts = [_label_text(w or v) for w, v in zip(column.texts, column.values.tolist(), strict=True)]
    if "nan" in texts:
        row = table.row(texts.index("nan"))
        raise BadInput(f"Row {row} has nothing in {column.name!r}. Fill it in on every row.")
    return texts


def _channels(table: Table, taken: Sequence[Column | None], wanted: Sequence[str]) -> list[Column]:
    if wanted:
        found = [table.find(name) for name in wanted]
        if clash := [column for column in found if column in taken]:
            raise BadInput(f"{clash[0].name} is the label or the case, so it is not a channel.")
        return found
    found = [column for column in table.columns if column not in taken and not column.is_text]
    if not found:
        raise BadInput(f"There is no column of numbers among: {listing(table.columns)}.")
    return found


def _unnamed_ids(table: Table, labels: Column | None) -> Column | None:
    """A first column that stays the same while the second counts the steps."""
    if not 2 < len(table.columns) < 16 or table.columns[0] is labels:
        return None
    first, second = table.columns[:2]
    same = np.diff(first.values) == 0
    counted = len(same) and same.mean() > 0.5 and (np.diff(second.values)[same] == 1).all()
    return first if counted else None


def _from_long(
    table: Table, ids: Column, labels: Column | None, wanted: Sequence[str], options: Options
) -> Cases:
    """One row a step."""
    members: dict[str, list[int]] = {}
    for sample, name in enumerate(_texts(table, ids)):
        members.setdefault(name, []).append(sample)
    groups = {name: np.array(samples) for name, samples in members.items()}
    names = None if labels is None else list(_case_labels(table, labels, groups))
    channels, notes, timed = _channels(table, (ids, labels), wanted), [], time_columns(table)
    numeric = _channels(table, (ids, labels), ())
    clocks = [c for c in numeric if c in timed or _orders_steps(c, groups.values())]
    if clocks and not wanted and len(clocks) < len(channels):
        channels = [column for column in channels if column not in clocks]
        notes.append(f"Time and step numbers are not channels: {listing(clocks)}.")
    if clocks and clocks[0] not in channels and options.time != "none":
        groups = {name: _in_order(table, clocks[0], name, rows) for name, rows in groups.items()}
    table.check(channels)
    values = np.column_stack([column.values for column in channels])
    cases = [values[rows] for rows in groups.values()]
    return Cases(cases, names, [c.name for c in channels], [*table.notes, *notes], list(groups))


def _case_labels(table: Table, labels: Column, groups: Mapping[str, Rows]) -> Iterable[str]:
    texts = _texts(table, labels)
    for case, (first, *rest) in groups.items():
        if odd := [n for n in rest if _class_of(texts[n]) != _class_of(texts[first])]:
            raise BadInput(
                f"Row {table.row(odd[0])} labels case {case} {texts[odd[0]]!r}, but row "
                f"{table.row(first)} labels it {texts[first]!r}. Give each case its own id."
            )
        yield mode(texts[n] for n in (first, *rest))


def _in_order(table: Table, clock: Column, case: str, rows: Rows) -> Rows:
    """A case's rows by time, provided that none is missing or doubled."""
    rows = rows[np.argsort(clock.values[rows], kind="stable")]
    remedy = f"Mend that case, or pass {reading(time='none')} to take its rows as they come."
    if fault := analyse(clock.values[rows], lambda n: table.row(rows[n]), "", remedy).fault:
        raise BadInput(f"Case {case}, by {clock.name}: {fault}")
    return rows


def _orders_steps(column: Column, groups: Iterable[Rows]) -> bool:
    """Whether a column is the time or the step number within each case."""
    if column.heading != "t" and not is_index_name(column.heading):
        return False
    steps = np.concatenate([np.diff(np.sort(column.values[rows])) for rows in groups])
    if column.heading == "t":
        return bool(np.isclose(steps, np.median(steps), rtol=0.25, atol=0).mean() > 0.8)
    return bool((steps == 1).mean() > 0.8)


def _unnamed_labels(table: Table, ids: Column | None) -> Column | None:
    """The text column of a wide table, or its first or last if that holds a few whole numbers."""

    def could_label(column: Column) -> bool:
        values = column.values
        counts = len(values) > 3 and (np.diff(values) == 1).all()
        return bool((values == np.rint(values)).all() and values.any() and not counts)

    others = [column for column in table.columns if column is not ids]
    if text := [column for column in others if column.is_text]:
        return _only(text)
    # Where the steps are headed x1, x2..., the labels are not headed like them.
    stem = re.sub(r"\d", "", others[len(others) // 2].heading)
    ends = [
        c for c in (others[0], others[-1]) if re.sub(r"\d", "", c.heading) != stem or not c.heading
    ]
    return _only([column for column in ends if could_label(column)])


def _from_wide(
    table: Table, ids: Column | None, labels: Column | None, wanted: Sequence[str]
) -> Cases:
    """One row a case, padded with blanks or NaN if the lengths differ."""
    steps = _channels(table, (ids, labels), wanted)
    if not wanted and len(steps[0].values) > 3 and (np.diff(steps[0].values) == 1).all():
        steps = steps[1:]  # The first column numbers the rows.
    if len(steps) < 4 or (len(steps) < 16 and time_columns(table)):
        raise BadInput(
            "No column tells the cases apart, and the rows are too short to be a case each. "
            f"Pass {option('case', 'COLUMN')}, one of: {listing(table.columns)}."
        )
    present = {column.number for column in table.columns}
    if not wanted and (holes := set(range(steps[0].number, steps[-1].number)) - present):
        raise BadInput(f"Column {min(holes)} is blank, so each case lacks a step. Fill or drop it.")
    numbered = [re.fullmatch(r"(\D*)(\d+)", column.heading) for column in steps]
    if not wanted and all(numbered) and len({name[1] for name in numbered if name}) == 1:
        steps.sort(key=lambda column: int(re.sub(r"\D", "", column.heading)))
    table.check(steps, allow_missing=True)
    values = np.column_stack([column.values for column in steps])
    cases = [_unpadded(row[:, None], f"Row {table.row(n)}") for n, row in enumerate(values)]
    note = "Each row is one case" + (f", labelled by {labels.name}." if labels else ".")
    names = None if labels is None else _texts(table, labels)
    return Cases(cases, names, ["value"], [*table.notes, note], _texts(table, ids) if ids else None)


def _from_arrays(
    variables: arrays.Variables, label: str | None, wanted: Sequence[str], options: Options
) -> Cases:
    """X as (cases, steps), as (cases, steps, channels) or the reverse, or as a cell array."""
    found = [name for name in variables if folded(name) in ("x", "", "data", "cases")]
    found = arrays.find_variables(variables, options.variable) if options.variable else found
    if len(found) != 1:
        raise BadInput(
            f"Name the array of cases with {reading(variable='NAME')}, and their labels with "
            f"{option('label', 'NAME')}. It has: {arrays.describe(variables)}."
        )
    x, notes = variables[name := found[0]], []
    if x.dtype.kind not in "biufO" or x.ndim not in ((1,) if x.dtype == object else (2, 3)):
        raise BadInput(f"{name or 'The array'} is {x.shape}; save (cases, steps, channels).")
    cases = [np.asarray(case, dtype=np.float64).reshape(len(case), -1) for case in x]
    heights, widths = ({case.shape[axis] for case in cases} for axis in (0, 1))
    sideways = len(heights) == 1 and (len(widths) > 1 or min(widths) > min(heights))
    if options.samples == "columns" or (options.samples is None and sideways):
        cases = [case.T for case in cases]
        notes.append(
            f"Each case is taken as (channels, steps); {reading(samples='rows')} says otherwise."
        )
    if len({case.shape[1] for case in cases}) != 1:
        raise BadInput(f"The cases in {name} have different numbers of channels.")
    channels = [Column(n + 1, np.empty(0), f"channel {n + 1}") for n in range(cases[0].shape[1])]
    channels = [Table(channels).find(column) for column in wanted] or channels
    picked = [channel.number - 1 for channel in channels]
    cases = [_unpadded(c[:, picked], f"Case {n} of {name or 'X'}") for n, c in enumerate(cases, 1)]
    usual = (n for n in variables if folded(n) == "y" or LABEL_NAME.fullmatch(folded(n)))
    labels = None
    if (name := label or next(usual, "none")) != "none":
        y = np.atleast_1d(variables[arrays.find_variables(variables, name)[0]].squeeze())
        if y.shape != (len(x),):
            raise BadInput(f"There are {len(x)} cases, but {name} is {y.shape}. Give each a label.")
        if "nan" in (labels := [_label_text(value) for value in y.tolist()]):
            raise BadInput(f"Case {labels.index('nan') + 1} has NaN for a label. Label or drop it.")
    return Cases(cases, labels, [channel.name for channel in channels], notes)


def _label_text(value: Any) -> str:
    """A label as text, so that 1, 1.0 and '1' are one class in every format."""
    if isinstance(value, bytes):
        value = value.decode()
    return " ".join(unicodedata.normalize("NFKC", str(value)).split()).removesuffix(".0")


def _unpadded(case: Floats, where: str) -> Floats:
    filled = np.flatnonzero(~np.isnan(case).all(axis=1))
    case = case[: filled[-1] + 1 if filled.size else 1]
    if not np.isfinite(case).all():
        step = int(np.isfinite(case).all(axis=1).argmin()) + 1
        raise BadInput(f"{where} has a blank, NaN or inf at step {step}. Mend or drop that case.")
    return case


def _class_of(label: str) -> str:
    """What a label's spellings share. Single letters may be classes that differ only by case."""
    return label.casefold().rstrip(".") if label[1:] else label


def _one_spelling(found: Cases) -> Cases:
    """Make one class of 'Normal', 'normal' and 'normal.', under the commonest spelling."""
    usual: dict[str, str] = {}
    spelling = {
        label: usual.setdefault(_class_of(label), label)
        for label, _ in Counter(found.labels).most_common()
    }
    notes = [f"The label {a!r} is taken as {b!r}." for a, b in spelling.items() if a != b]
    labels = found.labels and [spelling[label] for label in found.labels]
    return replace(found, labels=labels, notes=[*found.notes, *notes])
