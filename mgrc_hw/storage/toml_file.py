"""The versioned TOML files that users edit by hand."""

import tomllib
from pathlib import Path
from typing import Any

from mgrc_hw.datafiles.text import decode
from mgrc_hw.errors import BadInput

MAX_FILE_BYTES = 1 << 20


def read_toml(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The table in a file of this `kind`, such as "bench file", of a version up to this."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BadInput(f"{path} is over 1 MB, so it is not a {kind}.")
    text, encoding = decode(path)
    if not encoding:
        raise BadInput(f"{path} is not text, so it is not a {kind}.")
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(
            f"{path} is not valid TOML: {error}. Numbers need a decimal point, text needs "
            "straight quotes, and a Windows path needs 'single' ones."
        ) from None
    if table.get("version") == str(version):
        raise BadInput(f"In {path}, the version is a number. Write version = {version}, unquoted.")
    if table.get("version") not in range(1, version + 1):
        found = f"is version {table['version']!r}" if "version" in table else "has no version"
        raise BadInput(f"{path} {found}. This release reads {kind}s with version = {version}.")
    return table
