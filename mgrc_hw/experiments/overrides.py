"""Settings: numbers and words, by name."""

import math
import re
from collections.abc import Mapping

from mgrc_hw.errors import BadInput, option

Value = float | str
Overrides = Mapping[str, Value]
"""Device settings, and those of `ENCODING_KEYS`."""
ENCODING_KEYS = ("nodes", "mask", "input_low", "input_high")


def as_value(text: str) -> Value:
    try:
        return float(text)
    except ValueError:
        return text.strip()


def knob_values(overrides: Overrides) -> dict[str, float]:
    """The overrides that are the device's business."""
    return {name: number(overrides, name) for name in overrides if name not in ENCODING_KEYS}


def number(overrides: Overrides, name: str, default: float = math.nan) -> float:
    value = overrides.get(name, default)
    if isinstance(value, str) or not math.isfinite(value):
        several = re.fullmatch(r"[-\d.e]+([,:][-\w.]+)+|[\d.]+-[\d.]+", str(value))
        sweep = f" To try several values, use the sweep command with {option('over')}."
        apart = f" Give each setting by itself: {option('settings', {'eta': 1, 'gamma': 2})}."
        point = " with a decimal point" * bool(re.search(r"\d,\d", str(value)))
        raise BadInput(
            f"{name} must be a finite number{point}, not {value!r}."
            + (apart if "=" in str(value) else sweep * bool(several))
        )
    return value
