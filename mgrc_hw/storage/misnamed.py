"""Why a path, or a result, is not the run that a command needs, and what to name instead."""

import json
from contextlib import suppress
from pathlib import Path

from mgrc_hw.errors import BadInput, nearest_path, option, quoted
from mgrc_hw.storage.outputs import RESULT


def results_in(folder: Path) -> list[Path]:
    """The folders of finished commands directly inside this one, the newest last."""
    files = sorted(folder.glob(f"*/{RESULT}"), key=lambda file: (file.stat().st_mtime, file))
    return [file.parent for file in files]


def lacking(path: Path, wanted: str) -> BadInput:
    """The error for a path that should hold a `wanted`, such as "trained model", and does not."""
    if not path.exists():
        remedy = nearest_path(path) or " mgrc runs lists the runs in ./runs."
        return BadInput(f"There is no folder or file {path}.{remedy}")
    if not path.is_dir():
        in_a_run = (path.parent / RESULT).is_file()
        folder = f"its folder, {quoted(path.parent)}" if in_a_run else "the folder that a run left"
        return BadInput(f"{path} is not a {wanted}. Name {folder}.")
    with suppress(OSError, ValueError, KeyError, TypeError):
        return not_kept(str(path), json.loads((path / RESULT).read_bytes())["command"], wanted)
    if inside := results_in(path):
        return BadInput(
            f"{path} is not a run, but holds {len(inside)}. Name one, such as the newest: "
            f"{quoted(inside[-1])}"
        )
    return BadInput(f"{path} holds no {wanted}. Name the folder that a finished run left.")


def not_kept(subject: str, command: str, wanted: str) -> BadInput:
    """The error for the result of a `command` that holds no `wanted`."""
    if command == "repeat":
        return BadInput(
            f"{subject} compares seeds, folds or benches, and has no single {wanted}. Make one "
            f"run, on one bench and without {option('seeds')} or {option('folds')}."
        )
    return BadInput(f"{subject} is a result of {command}, and holds no {wanted}.")
