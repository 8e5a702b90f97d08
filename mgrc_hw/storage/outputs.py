"""New files and folders. Nothing here overwrites, or leaves half a file behind."""

import json
import math
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import numpy as np

from mgrc_hw.errors import BadInput, StorageError

REPORT, RESULT = "report.html", "result.json"
"""In a command's folder. The result is written last, and so marks the work as finished."""


def claim(path: Path) -> None:
    """Create `path`, empty, unless it exists."""
    if path.exists():
        raise BadInput(f"{path} already exists, and is never overwritten. Choose another name.")
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Claim `path` for the body to write, and remove it if the body fails."""
    claim(path)
    try:
        with _writing(path):
            yield path
    except BaseException:
        path.unlink(missing_ok=True)
        raise


@contextmanager
def output_folder(out: Path | None, name: str) -> Iterator[Path]:
    """An empty folder for one run: `out`, or a new dated one under ./runs.

    It is removed again if the run leaves nothing in it.
    """
    created = out is None or not out.exists()
    with _writing(out or Path("runs")):
        folder = _dated_folder(name) if out is None else _empty_folder(out)
    try:
        yield folder
    finally:
        if created:
            with suppress(OSError):
                folder.rmdir()


def require_space(path: Path, size_bytes: int) -> None:
    """Refuse at once a file that cannot fit, rather than an hour into the run."""
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    free = shutil.disk_usage(folder).free
    if size_bytes > free:
        raise StorageError(
            f"The disk is too full for {path}: it needs {size_bytes / 1e6:,.1f} MB, and "
            f"{free / 1e6:,.1f} MB are free. Free some space or write elsewhere."
        )


def to_json(value: object, indent: int | None = 2) -> str:
    """Strict JSON of mappings, sequences, arrays and paths. NaN and infinity become null."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False)


def write_json(path: Path, value: object) -> None:
    with new_file(path):
        path.write_text(to_json(value) + "\n", encoding="utf-8")


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def _dated_folder(name: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{name}"
    Path("runs").mkdir(exist_ok=True)
    for attempt in count(1):
        folder = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _empty_folder(out: Path) -> Path:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(
            f"{out} already exists and is not an empty folder. Results are never overwritten: "
            "choose another --out."
        )
    out.mkdir(parents=True, exist_ok=True)
    return out


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Could not write {path}: {error.strerror or error}. Check that the disk is not full "
            "and the folder is writable, or write elsewhere."
        ) from error
