"""The .ts format of the UEA and UCR archives: one case a line, channels parted by colons."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mgrc_hw.datafiles.options import Options
from mgrc_hw.datafiles.table import Column, Table
from mgrc_hw.datafiles.text import read_lines
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput


@dataclass(frozen=True, eq=False)
class _Case:
    line: int
    values: Floats
    label: str | None


def read_ts(path: Path, options: Options) -> Table:
    """The cases one after another, as a long table with 'case' and 'label' after the channels."""
    tags: dict[str, list[str]] = {}
    cases: list[_Case] = []
    for number, line in enumerate(map(str.strip, read_lines(path, options)), 1):
        if line.startswith("@"):
            tag, *words = line.split()
            tags[tag.lower()] = words
        elif "@data" in tags and line and not line.startswith(("#", "%", "```")):
            cases.append(_case(number, line, tags))
            if (found := cases[-1].values.shape[1]) != (wanted := cases[0].values.shape[1]):
                raise BadInput(
                    f"Row {number} has {found} channels, but row {cases[0].line} has {wanted}. "
                    "Give every case the same channels."
                )
    if not cases:
        raise BadInput("There are no cases under an @data line. Check that the file is whole.")
    lengths = [len(case.values) for case in cases]
    values = np.concatenate([case.values for case in cases])
    columns = [Column(n, channel, f"channel {n}") for n, channel in enumerate(values.T, 1)]
    texts = {"case": [str(n + 1) for n in range(len(cases))]}
    if cases[0].label is not None:
        texts["label"] = [case.label or "" for case in cases]
    for name, text in texts.items():
        cells = np.repeat(np.array(text, dtype=object), lengths)
        columns.append(Column(len(columns) + 1, np.full(len(values), np.nan), name, "", cells))
    note = (
        f"It holds {len(cases):,} cases of {min(lengths):,} to {max(lengths):,} steps, end to end."
    )
    return Table(columns, np.repeat([case.line for case in cases], lengths), notes=(note,))


def _case(number: int, line: str, tags: dict[str, list[str]]) -> _Case:
    def flag(tag: str) -> bool:
        return "".join(tags.get(tag, [])[:1]).lower() == "true"

    if flag("@timestamps"):
        line = re.sub(r"\([^()]*,([^(),]*)\)", r"\1", line)
    parts = line.split(":")
    label = parts.pop().strip() if flag("@classlabel") or flag("@targetlabel") else None
    classes = [name.casefold() for name in tags.get("@classlabel", [])[1:]]
    if not parts or (classes and label is not None and label.casefold() not in classes):
        raise BadInput(
            f"Row {number} does not end in a label that @classLabel lists. "
            "Check that the line is whole."
        )
    try:
        channels = [np.array(p.replace("?", "nan").split(","), dtype=np.float64) for p in parts]
    except ValueError as error:
        raise BadInput(f"Row {number} holds something that is not a number ({error}).") from None
    lengths = [len(channel) for channel in channels]
    if min(lengths) != max(lengths):
        raise BadInput(
            f"In row {number} the channels' lengths differ: {min(lengths)} and {max(lengths)} "
            "steps. Cut them to one length."
        )
    return _Case(number, np.column_stack(channels), label)
