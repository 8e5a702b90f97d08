"""Checks of an estimator's parameters, and of the calls that it gets."""

import math
import numbers

from mgrc_hw.errors import BadInput


def require_within(
    estimator: object, *, whole: bool = False, **ranges: tuple[float, float]
) -> None:
    """Refuse a parameter outside its closed range."""
    kind, noun = (numbers.Integral, "a whole number") if whole else (numbers.Real, "a number")
    for name, (low, high) in ranges.items():
        value = getattr(estimator, name)
        if isinstance(value, kind) and low <= float(value) <= high:
            continue
        span = f"from {low:g} to {high:g}" if math.isfinite(high) else f"of {low:g} or more"
        raise BadInput(f"{name} must be {noun} {span}, not {value!r}.")


def shortest_call(washout: int, trained_rows: int) -> int:
    """The washout that this much training data allows for, but two rows if there is any."""
    return min(washout, max(2, trained_rows // 5))


def require_long_enough(model: object, rows: int) -> None:
    """Refuse a call that is all washout, as when a series is given a few rows at a time."""
    shortest = getattr(model, "shortest_call_", 10)  # Files from 0.2.0 and before lack it.
    if rows < shortest:
        raise BadInput(
            f"{type(model).__name__} starts every call from the same state, so a call needs at "
            f"least {shortest} rows, not {rows}. To go on from one call to the next, take "
            "step = model.stream() once, and call step(X) with any number of rows."
        )
