"""Cases and their labels, whatever the layout that they came in."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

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


def label_text(value: Any) -> str:
    """A label as text, so that 1, 1.0 and '1' are one class in every format."""
    if isinstance(value, bytes):
        value = value.decode()
    return " ".join(unicodedata.normalize("NFKC", str(value)).split()).removesuffix(".0")


def unpadded(case: Floats, where: str) -> Floats:
    filled = np.flatnonzero(~np.isnan(case).all(axis=1))
    case = case[: filled[-1] + 1 if filled.size else 1]
    if not np.isfinite(case).all():
        step = int(np.isfinite(case).all(axis=1).argmin()) + 1
        raise BadInput(f"{where} has a blank, NaN or inf at step {step}. Mend or drop that case.")
    return case


def class_of(label: str) -> str:
    """What a label's spellings share. Single letters may be classes that differ only by case."""
    return label.casefold().rstrip(".") if label[1:] else label


def one_spelling(found: Cases) -> Cases:
    """Make one class of 'Normal', 'normal' and 'normal.', under the commonest spelling."""
    usual: dict[str, str] = {}
    spelling = {
        label: usual.setdefault(class_of(label), label)
        for label, _ in Counter(found.labels).most_common()
    }
    notes = [
        f"The label {old!r} is taken as {new!r}." for old, new in spelling.items() if old != new
    ]
    labels = found.labels and [spelling[label] for label in found.labels]
    return replace(found, labels=labels, notes=[*found.notes, *notes])
