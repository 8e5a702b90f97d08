"""New files and folders. Nothing here overwrites, or shows half a file under its name."""

import csv
import io
import json
import math
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import numpy as np

from mgrc_hw.errors import BadInput, StorageError, option

Out = str | os.PathLike[str] | bool | None
"""Where a command writes: a folder, True for a dated one under ./runs, or else nowhere."""
REPORT, RESULT, DETAILS = "report.html", "result.json", "details.npz"
"""In a command's folder. The result is written last, and so marks the work as finished."""
IN_USE_S = 10.0
"""How long to wait for another program to close a file that is to be renamed."""


def claim(path: Path) -> None:
    """Create `path`, empty, unless it exists. For marks, and databases with their own commits."""
    _require_new(path)
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A temporary path for the body to write and close. It then becomes `path`, in one step.

    Its suffix is .part, so that nothing takes what a kill leaves behind for a result.
    """
    _require_new(path)
    part = path.with_name(f"{path.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield part
            with part.open("rb+") as file:
                os.fsync(file.fileno())  # Or a power cut could keep the name and lose the bytes.
            _publish(part, path)
    finally:
        with suppress(OSError):
            part.unlink()


@contextmanager
def output_folder(out: Out, name: str) -> Iterator[Path | None]:
    """An empty folder for one command. It is removed again if that leaves nothing in it."""
    if not out:
        yield None
        return
    created = out is True or not Path(out).exists()
    with _writing(Path("runs" if out is True else out)):
        folder = _dated_folder(name) if out is True else _empty_folder(Path(out))
    try:
        yield folder
    finally:
        if created:
            with suppress(OSError):
                folder.rmdir()


def rename(path: Path, new: Path) -> None:
    """Windows renames no file that is open, as it may be in a live window or a virus scanner."""
    deadline = time.monotonic() + IN_USE_S
    with _writing(new):
        while True:
            try:
                path.rename(new)
                return
            except PermissionError:
                if sys.platform != "win32":
                    raise
                if time.monotonic() > deadline:
                    raise StorageError(
                        f"{path} cannot be renamed. Close the program that has it open."
                    ) from None
                time.sleep(0.02)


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


def write_text(path: Path, text: str) -> None:
    with new_file(path) as part:
        part.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, to_json(value) + "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a new file, a row at a time. Text stays text, and NaN is left blank."""
    with new_file(path) as part, part.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def csv_line(row: Iterable[object]) -> str:
    """One row without its line end. Text stays text."""
    csv.writer(line := io.StringIO(), lineterminator="\n").writerow(map(_cell, row))
    return line.getvalue()[:-1]


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else value
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        try:
            float(value)
        except ValueError:
            return f"'{value}"  # A spreadsheet would run it as a formula.
    return value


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


def _require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise BadInput(f"{path} already exists, and is never overwritten. Choose another name.")


def _publish(part: Path, path: Path) -> None:
    """Give the file its name, unless another writer has taken that in the meantime."""
    with suppress(OSError):
        return os.link(part, path)
    # FAT and some shares have no hard links. Windows never renames over a file. Other systems
    # do, so there writers take turns, under a lock that a kill releases.
    with ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            held.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
            with suppress(OSError):
                fcntl.flock(folder, fcntl.LOCK_EX)
        _require_new(path)
        rename(part, path)
    return None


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
            f"choose another {option('out')}."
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
