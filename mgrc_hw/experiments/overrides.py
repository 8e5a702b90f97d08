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
        raise BadInput(
            f"{name} must be a finite number with a decimal point, not {value!r}."
            + sweep * bool(several)
        )
    return value
