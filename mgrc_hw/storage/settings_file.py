"""An operating point, as `mgrc tune` and `mgrc sweep` write it and `mgrc run` reads it.

version = 2

[settings]
eta = 0.81
mask = "uniform"

[seeds]
data = 0
mask = 0

A trained drive adds the table [drive], with its mask and node_bias. Version 1 has only [settings].
"""

import json
import numbers
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mgrc_hw.errors import BadInput, how_to_set, nearest_path, option, whole
from mgrc_hw.masks import STORED, StoredDrive
from mgrc_hw.storage.outputs import write_text
from mgrc_hw.storage.toml_file import read_toml

VERSION = 2
SETTINGS = "settings.toml"


def write_settings(
    path: Path,
    settings: Mapping[str, float | str],
    origin: str,
    seeds: Mapping[str, int],
    drive: Mapping[str, Any] | None = None,
) -> None:
    """Write a new file, with `origin` as a comment."""
    lines = ["# " + "".join(c if c.isprintable() else " " for c in origin), f"version = {VERSION}"]
    tables: dict[str, Mapping[str, Any]] = {"settings": settings, "seeds": seeds}
    if drive:
        tables["settings"] = drive["settings"] | {"mask": STORED}
        tables["drive"] = {key: drive[key].tolist() for key in ("mask", "node_bias")}
    for title, table in tables.items():
        lines += ["", f"[{title}]", *(f"{name} = {json.dumps(v)}" for name, v in table.items())]
    write_text(path, "\n".join([*lines, ""]))


def chosen_settings(
    given: Any, seed: int | None = None, data_seed: int | None = None, mask_seed: int | None = None
) -> tuple[dict[str, float | str], dict[str, int]]:
    """The settings and the seeds, from mappings and files. What comes later wins."""
    settings: dict[str, float | str] = {}
    seeds = {"data": 0, "mask": 0}
    for source in given if isinstance(given, list | tuple) else [given or {}]:
        if not isinstance(source, Mapping):
            source, stored = _read(Path(source))
            seeds |= {
                name: whole("seed", stored[name], 0, 2**32 - 1) for name in seeds if name in stored
            }
        settings |= {name: _value(name, value) for name, value in source.items()}
    for chosen in ({"data": seed, "mask": seed}, {"data": data_seed, "mask": mask_seed}):
        seeds |= {name: value for name, value in chosen.items() if value is not None}
    return settings, seeds


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    if not path.is_file():
        hint = nearest_path(path) or f" mgrc tune writes one, settings.toml. {how_to_set()}"
        raise BadInput(f"There is no settings file {path}.{hint}")
    table: dict[str, Any] = {"seeds": {}} | read_toml(path, "settings file", VERSION)
    if isinstance(drive := table.pop("drive", None), dict) and isinstance(
        table.get("settings"), dict
    ):
        table["settings"]["mask"] = StoredDrive.of(
            drive.get("mask", ()), drive.get("node_bias", ())
        )
    parts = table.get("settings"), table["seeds"]
    if not all(isinstance(part, dict) for part in parts) or len(table) != 3:
        raise BadInput(
            f"{path} is not a settings file, which holds a version, [settings] and perhaps "
            f"[seeds], and nothing else. A bench file goes with {option('bench')}."
        )
    return table["settings"], table["seeds"]


def _value(name: str, value: object) -> float | str:
    if not isinstance(value, numbers.Real | str):
        raise BadInput(f"The setting {name} must be one number or word, not {value!r}.")
    with suppress(ValueError):
        return float(value)
    return value if isinstance(value, StoredDrive) else str(value).strip()
