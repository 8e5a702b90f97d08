"""Expected failures. Each message is a sentence with the cause and the remedy."""

import difflib
import importlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

on_command_line = ContextVar("on the command line", default="")
"""The command that is being run, or nothing when a program calls."""


class MgrcError(Exception):
    """A failure that the command line reports as one sentence and an exit status."""

    exit_status = 2


class BadInput(MgrcError, ValueError):
    """A file, an argument or a setting cannot be used."""


class UnknownName(BadInput):
    """A name is not among those of its kind."""

    kind = name = ""


class StorageError(MgrcError):
    """Results cannot be written: the disk is full, say, or the folder is read-only."""


class InstrumentFault(MgrcError):
    """The bench failed, or its readings cannot be trusted."""

    exit_status = 3


class UnsafeDrive(InstrumentFault):
    """The guard refused a drive that would pass the bench's limits."""


class BadReadings(InstrumentFault):
    """The readings were clipped, or did not answer the drive. Other settings may do better."""

    def __init__(self, message: str, kind: Literal["clipped", "latched"]) -> None:
        super().__init__(message, kind)  # Both, so that it can be pickled.
        self.kind = kind

    def __str__(self) -> str:
        return str(self.args[0])


def option(keyword: str, value: object = None) -> str:
    """An option as this user would write it: `test_data=` in Python, `--test-data` in a shell.

    `option("read", {"sheet": 2})` is `read={'sheet': 2}` or `--read sheet=2`.
    """
    if not on_command_line.get():
        return f"{keyword}={'' if value is None else repr(value)}"
    flags = {"inputs": "data"} | ({} if isinstance(value, str) else {"settings": "set"})
    flag = "--" + flags.get(keyword, keyword).replace("_", "-")
    if isinstance(value, Mapping):
        return " ".join(f"{flag} {quoted(f'{key}={item}')}" for key, item in value.items())
    return flag if value is None or value is True else f"{flag} {quoted(value)}"


def whole(keyword: str, value: Any, low: int, high: int) -> int:
    """An option that counts something, as a number or as text."""
    with suppress(TypeError, ValueError, OverflowError):
        if low <= float(value) == int(float(value)) <= high:
            return int(float(value))
    raise BadInput(
        f"{option(keyword)} must be a whole number from {low:,} to {high:,}, not {value!r}."
    )


def unknown(kind: str, name: str, known: Iterable[str]) -> BadInput:
    """The error for a name that is not one of `known`, with the nearest match."""
    choices = list(known)
    hint = f" Did you mean {match}?" if (match := nearest(name, choices)) else ""
    error = UnknownName(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")
    error.kind, error.name = kind, name
    return error


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The choice of which `name` is a misspelling. A far match would mislead, so there is none."""
    known, name = {choice.casefold(): choice for choice in choices}, name.casefold()
    # In a short word, one wrong letter or two that are swapped are a large share.
    slips = [
        choice
        for choice in known
        if len(choice) == len(name) > 2
        and (sorted(choice) == sorted(name) or sum(map(str.__ne__, choice, name)) == 1)
    ]
    cutoff = 0.65 if len(name) > 4 else 0.7
    matches = difflib.get_close_matches(name, known, n=1, cutoff=cutoff) or slips
    return known[matches[0]] if matches else None


def nearest_path(path: Path, others: Iterable[str] = ()) -> str:
    """For a path that does not exist: a question that names its likely neighbour, or nothing."""
    names = list(others)
    with suppress(OSError):
        names += sorted(each.name for each in islice(path.parent.iterdir(), 10_000))
    completed = (name for name in names if Path(name).stem == path.name)
    match = next(completed, None) or nearest(path.name, names)
    return f" Did you mean {quoted(path.with_name(match))}?" if match and match != path.name else ""


def how_to_set() -> str:
    return f"A setting of the reservoir is given as in {option('settings', {'nodes': 50})}."


def quoted(path: object) -> str:
    """A path in a command that is there to be pasted. Every shell takes double quotes."""
    return f'"{path}"' if " " in str(path) else str(path)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that only one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BadInput(
            f"This needs {module}. In the environment that holds mgrc_hw, run "
            f'pip install "mgrc_hw[{extra}]", or from a checkout pip install ".[{extra}]".'
        ) from error
