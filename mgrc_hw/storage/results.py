"""What a command found, and the two files that hold it in a folder."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from mgrc_hw.device import Chunk
from mgrc_hw.errors import BadInput
from mgrc_hw.storage.misnamed import lacking
from mgrc_hw.storage.model_file import load_model, save_model
from mgrc_hw.storage.outputs import DETAILS, RESULT
from mgrc_hw.storage.recording import Recording
from mgrc_hw.storage.session_writer import SessionWriter

VERSION = 1
_STATES_AT_ONCE = 1 << 20


@dataclass(eq=False)
class Unsaved:
    """A file that is written if its result is saved. In a summary it stands for its path."""

    name: str
    content: "Callable[[Path], object] | Findings"
    """What writes it, or the result that a folder of this name holds."""
    path: Path | None = None


@dataclass(frozen=True, eq=False)
class Findings:
    command: str
    summary: dict[str, Any]
    """What the command prints as JSON."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """All else that the report shows. A dataclass is stored as its fields."""
    files: list[Unsaved] = field(default_factory=list)
    trained: Mapping[str, Any] = field(default_factory=dict)
    """A run's models, by name."""
    recording: Recording | None = None
    device: Any = None
    """A run's bench, if the caller keeps it open."""


def kept_session(recording: Recording | None, name: str, files: list[Unsaved]) -> Any:
    """Where a recording is. One that is only in memory joins the `files` to be saved."""
    if recording is None or recording.path:
        return recording and recording.path

    def write(path: Path) -> None:
        with SessionWriter(
            path, recording.header, recording.inputs, recording.mask, recording.node_bias
        ) as writer:
            (whole,), steps = recording.chunks(), 1 + _STATES_AT_ONCE // recording.width
            writer.append(replace(whole, states=whole.states[:steps]))
            for start in range(steps, recording.steps, steps):
                writer.append(Chunk(start, whole.states[start : start + steps]))

    files.append(Unsaved(name, write))
    return files[-1]


class Record(dict[str, Any]):
    """A mapping whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"This has no {name!r}. It has: {', '.join(self)}.")
        return self[name]


def plain(value: Any) -> Any:
    """The same as records, lists and arrays, which is how it reads back from a file."""
    if isinstance(value, Unsaved):
        value = value.path
    if is_dataclass(value) and not isinstance(value, Mapping):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, Mapping):
        return Record({str(key): plain(item) for key, item in value.items()})
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def write_details(folder: Path, details: Mapping[str, Any]) -> None:
    if details:
        save_model(folder / DETAILS, details)


def read_summary(folder: Path) -> Record:
    """Its paths lead into the folder, even if that has been moved."""
    try:
        summary = json.loads((folder / RESULT).read_bytes())
        if summary["version"] > VERSION:
            raise BadInput(f"{folder} holds a result of a later release. Upgrade mgrc_hw.")
        before = summary.get("folder") or summary.get("report", "").rpartition("report.html")[0]
    except (FileNotFoundError, NotADirectoryError):
        raise lacking(folder, "finished result") from None
    except BadInput:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"{folder / RESULT} is damaged, or is no result of mgrc_hw.") from error
    return Record(plain(moved(summary, before.rstrip("/\\"), folder.resolve())))


def summary_of_best(folder: Path) -> Record:
    """Releases before 0.3 kept the best run's scores only in the search's own result."""
    search = read_summary(folder.resolve().parent)
    return Record(search | search.best | {"model_name": search.get("model", "bench")})


def read_details(folder: Path) -> Record:
    return Record(plain(load_model(folder / DETAILS)) if (folder / DETAILS).exists() else {})


def moved(value: Any, before: str, folder: Path) -> Any:
    """The same with each path that led into `before` leading into `folder`."""
    if isinstance(value, Mapping):
        return {key: moved(item, before, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [moved(item, before, folder) for item in value]
    if before and isinstance(value, str) and value.startswith(before):
        rest = value.removeprefix(before).replace("\\", "/")
        return str(folder / rest[1:]) if rest[:1] in ("", "/") else value
    return value
