"""Splits in which each row is tested once."""

import numpy as np

from mgrc_hw.errors import BadInput, option, unknown, whole
from mgrc_hw.tasks.problem import FEWEST_ROWS, Problem, Split, apart_from
from mgrc_hw.tasks.seen import Seen

MAX_FOLDS = 100


def folds_of(problem: Problem, folds: int | str | None) -> dict[str | None, Split]:
    """So many blocks, with a gap on each side; or one for each member of the group so named.

    Cases are cut into blocks class by class, in their file's order, so that neighbours in it stay
    together.
    """
    rows, gap = problem.split.rows, problem.split.gap
    if folds is None:
        return {None: problem.split}
    if str(folds).isdigit():
        count = whole("folds", folds, 2, MAX_FOLDS)
        place = np.arange(len(rows)) / len(rows) if problem.places is None else problem.places[rows]
        members = (1 + (place * count).astype(int)).astype(str)
    elif folds in problem.groups:
        members = np.asarray(problem.groups[str(folds)])[rows].astype(str)
    elif problem.groups:
        raise unknown("group", str(folds), problem.groups)
    else:
        raise BadInput(f"This data has no groups, so {option('folds')} is a number, not {folds!r}.")
    names = sorted(set(members.tolist()), key=lambda name: (len(name) * name.isdigit(), name))
    if not 2 <= len(names) <= MAX_FOLDS:
        raise BadInput(f"Folds need 2 to {MAX_FOLDS} groups, and {folds} has {len(names):,}.")
    splits: dict[str | None, Split] = {}
    for name in names:
        test = rows[members == name]
        train = apart_from(rows, test, gap)
        if problem.rest is not None and len(train):  # A case that was trained on is no test.
            data = problem, problem.stream, problem.targets
            test = np.setdiff1d(test, Seen.of(*data, train).among(*data, test))
        if min(len(train), len(test)) < (FEWEST_ROWS if problem.cases is None else 2):
            raise BadInput(
                f"Fold {name} would have {len(train):,} training rows and {len(test):,} test rows. "
                "Use fewer folds, or more data."
            )
        if problem.free_steps > (span := int(np.ptp(test)) + 1):
            raise BadInput(
                f"Fold {name} would have {span:,} test steps, too few for "
                f"{option('free_run', problem.free_steps)}. Use fewer folds, or a shorter free run."
            )
        splits[name] = Split(train, test, gap=gap)
    return splits
