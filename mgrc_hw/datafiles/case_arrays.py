"""Cases saved as arrays X and y."""

from collections.abc import Sequence

import numpy as np

from mgrc_hw.datafiles import arrays
from mgrc_hw.datafiles.labelled import LABEL_NAME, Cases, label_text, unpadded
from mgrc_hw.datafiles.options import Options
from mgrc_hw.datafiles.table import Column, find_column
from mgrc_hw.datafiles.units import folded
from mgrc_hw.errors import BadInput


def from_arrays(
    variables: arrays.Variables, label: str | None, wanted: Sequence[str], options: Options
) -> Cases:
    """X as (cases, steps), as (cases, steps, channels) or the reverse, or as a cell array."""
    if options.variable:
        name = arrays.find_variable(variables, options.variable)
    elif len(found := [n for n in variables if folded(n) in ("x", "", "data", "cases")]) == 1:
        name = found[0]
    else:
        raise BadInput(
            "Name the array of cases with --read variable=NAME, and their labels with --label. "
            f"It has: {arrays.describe(variables)}."
        )
    x, notes = variables[name], []
    if x.dtype.kind not in "biufO" or x.ndim not in ((1,) if x.dtype == object else (2, 3)):
        raise BadInput(f"{name or 'The array'} is {x.shape}; save (cases, steps, channels).")
    cases = [np.asarray(case, dtype=np.float64).reshape(len(case), -1) for case in x]
    heights, widths = ({case.shape[axis] for case in cases} for axis in (0, 1))
    sideways = len(heights) == 1 and (len(widths) > 1 or min(widths) > min(heights))
    if options.samples == "columns" or (options.samples is None and sideways):
        cases = [case.T for case in cases]
        notes.append("Each case is taken as (channels, steps); --read samples=rows says otherwise.")
    if len({case.shape[1] for case in cases}) != 1:
        raise BadInput(f"The cases in {name} have different numbers of channels.")
    channels = [Column(n + 1, np.empty(0), f"channel {n + 1}") for n in range(cases[0].shape[1])]
    channels = [find_column(channels, column) for column in wanted] or channels
    picked = [channel.number - 1 for channel in channels]
    cases = [unpadded(c[:, picked], f"Case {n} of {name or 'X'}") for n, c in enumerate(cases, 1)]
    labels = _array_labels(variables, label, len(cases))
    return Cases(cases, labels, [channel.name for channel in channels], notes)


def _array_labels(variables: arrays.Variables, label: str | None, count: int) -> list[str] | None:
    usual = (n for n in variables if folded(n) == "y" or LABEL_NAME.fullmatch(folded(n)))
    name = label or next(usual, "none")
    if name == "none":
        return None
    y = np.atleast_1d(variables[arrays.find_variable(variables, name)].squeeze())
    if y.shape != (count,):
        raise BadInput(f"There are {count} cases, but {name} is {y.shape}. Give one label a case.")
    labels = [label_text(value) for value in y.tolist()]
    if "nan" in labels:
        raise BadInput(f"Case {labels.index('nan') + 1} has NaN for a label. Label or drop it.")
    return labels
