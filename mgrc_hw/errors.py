"""Expected failures. Each message is a sentence with the cause and the remedy."""

import difflib
import importlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from types import ModuleType
from typing import Any, Literal

on_command_line = ContextVar("on the command line", default="")
"""The command that is being run, or nothing when a program calls."""


class MgrcError(Exception):
    """A failure that the command line reports as one sentence and an exit status."""

    exit_status = 2


class BadInput(MgrcError, ValueError):
    """A file, an argument or a setting cannot be used."""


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
    nearest = difflib.get_close_matches(name.casefold(), choices, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return BadInput(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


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
