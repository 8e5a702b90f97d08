"""Each task's default operating point, from presets.toml."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mgrc_hw.device import DeviceInfo


@dataclass(frozen=True)
class Preset:
    nodes: int
    mask: str
    input_range: tuple[float, float]
    """What the training inputs are mapped onto."""
    carrier_cycles: int
    """For a plant that needs a tone, its cycles in one input step. Otherwise 0."""
    settings: Mapping[str, float]


def preset_for(task: str, info: DeviceInfo) -> Preset:
    """The task's entry for this kind of bench, laid over that kind's `default`."""
    kind: str = info.plant
    if kind == "mackey-glass":
        kind = "ideal" if info.reading.bits is None else "converters"
    tables = _tables()[kind]
    values = tables["default"] | tables.get(task, {})
    nodes, mask, (low, high) = (values.pop(key) for key in ("nodes", "mask", "input_range"))
    return Preset(nodes, mask, (low, high), values.pop("carrier_cycles", 0), values)


@cache
def _tables() -> dict[str, dict[str, dict[str, Any]]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
