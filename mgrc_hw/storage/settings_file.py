"""An operating point, as `mgrc tune` and `mgrc sweep` write it and `mgrc run` reads it.

version = 1

[settings]
eta = 0.81
mask = "uniform"
"""

import json
from collections.abc import Mapping
from pathlib import Path

from mgrc_hw.errors import BadInput, option
from mgrc_hw.storage.outputs import write_text
from mgrc_hw.storage.toml_file import read_toml

VERSION = 1


def write_settings(path: Path, settings: Mapping[str, float | str], origin: str) -> Path:
    """Write a new file, with `origin` as a comment, and return its full path."""
    comment = "".join(letter if letter.isprintable() else " " for letter in origin)
    lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
    text = "\n".join([f"# {comment}", f"version = {VERSION}", "", "[settings]", *lines, ""])
    write_text(path, text)
    return path.resolve()


def read_settings(path: Path) -> dict[str, float | str]:
    """The file's settings, with every number as a float."""
    if not path.is_file():
        raise BadInput(f"There is no settings file {path}. mgrc tune writes one, settings.toml.")
    table = read_toml(path, "settings file", VERSION)
    settings = table.get("settings")
    if not isinstance(settings, dict) or table.keys() != {"version", "settings"}:
        raise BadInput(
            f"{path} is not a settings file, which holds a version and a [settings] table, and "
            f"nothing else. A bench file goes with {option('bench')}."
        )
    for name, value in settings.items():
        if not isinstance(value, int | float | str):
            raise BadInput(f"In {path}, {name} must be one number or word, not {value}.")
    return {name: v if isinstance(v, str) else float(v) for name, v in settings.items()}
