"""What every public function does around its work: check its keywords, and note its provenance."""

import functools
import hashlib
import inspect
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from mgrc_hw import __version__
from mgrc_hw.errors import BadInput, UnknownName, on_command_line, option, whole

if TYPE_CHECKING:
    from mgrc_hw.storage.results import Findings

Function = TypeVar("Function", bound=Callable[..., Any])
COMMANDS: dict[str, Callable[..., Any]] = {}
COUNTS = {
    **dict.fromkeys(("seed", "data_seed", "mask_seed"), (0, 2**32 - 1)),
    **dict.fromkeys(("jobs", "trials", "epochs", "readings"), (1, 10_000)),
    "confirm": (1, 100),
    "images": (2, 200_000),
    "settle": (0, 10**6),
}
_DATA = ("data", "inputs", "targets", "test_data", "states", "input", "weights")
_call: ContextVar[tuple[str, str, Mapping[str, Any]]] = ContextVar("call")


def command(function: Function) -> Function:
    """Makes a function a command too."""
    COMMANDS[function.__name__] = called = noted(function)
    return called


def noted(function: Function) -> Function:
    """Checks a function's keywords, and notes each call for `finished`."""

    @functools.wraps(function)
    def called(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords.keys() & COUNTS.keys():
            if keywords[name] is not None:
                keywords[name] = _count(name, keywords[name], function.__name__)
        given = [*map(_brief, arguments), *(f"{k}={_brief(v)}" for k, v in keywords.items())]
        line = on_command_line.get() or f"mgrc_hw.{function.__name__}({', '.join(given)})"
        parameters = inspect.signature(function).parameters
        named = {name: each.default for name, each in parameters.items() if name == "seed"}
        named |= zip(parameters, arguments, strict=False)
        date = datetime.now().astimezone().isoformat(timespec="seconds")
        token = _call.set((date, line, named | keywords))
        try:
            return function(*arguments, **keywords)
        except UnknownName as error:
            if error.kind.startswith("setting") and error.name in (*parameters, "train", "test"):
                error.add_note(f"{error.name} has an option of its own, {option(error.name)}.")
            raise
        finally:
            _call.reset(token)

    return cast(Function, called)


def _count(name: str, value: Any, command: str) -> int:
    several = isinstance(value, list | tuple | range) or re.search(r"\d *[-,:]", str(value))
    if name.endswith("seed") and several:
        repeat = "" if command == "run" else "the run command with "
        raise BadInput(
            f"{option(name)} takes one seed, not {value!r}. For a score over several, use "
            f"{repeat}{option('seeds', '0-9')}."
        )
    return whole(name, value, *COUNTS[name])


def finished(
    found: "Findings",
    folder: Path | None = None,
    report: bool = False,
    seeds: Mapping[str, int] | None = None,
    files: Iterable[Path] = (),
) -> Any:
    """The result of the command that is running, saved if it has a folder."""
    from mgrc_hw.results import result_of

    date, line, given = _call.get()
    sources = {name: given[name] for name in _DATA if name in given} | {"data file": list(files)}
    calibration, seed = found.summary.get("calibration"), given.get("seed")
    provenance = {
        "date": date,
        "command": line,
        "package_version": __version__,
        "data": []
        if found.command == "inspect"
        else [e for n, s in sources.items() for e in _digests(n, s)],
        "calibration": calibration["id"] if isinstance(calibration, Mapping) else calibration,
        "seeds": seeds or (None if seed is None else {"data": seed, "mask": seed}),
    }
    result = result_of(found, provenance)
    return result.write(folder, report) if folder else result


def one_way(ways: Mapping[str, set[str]], values: Mapping[str, Any]) -> None:
    """`ways` has the keywords that go with each way of calling a command. The last needs none."""
    names = dict.fromkeys([*ways, *sorted(set().union(*ways.values()))])
    given = [name for name in names if values.get(name) is not None and values[name] is not False]
    usual = list(ways)[-1]
    way = next((name for name in ways if name in given), usual)
    for name in given:
        if name != way and name not in ways[way]:
            if way != usual:
                raise BadInput(f"{option(name)} does not go with {option(way)}. Leave one out.")
            needed = option(next(other for other, takes in ways.items() if name in takes))
            raise BadInput(f"{option(name)} does not go with {way}. Add {needed}, or leave it out.")


def _brief(value: object) -> str:
    if hasattr(value, "shape"):
        return f"<{type(value).__name__} {value.shape}>"
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 300
    shortener.maxdict = shortener.maxlist = shortener.maxtuple = 20
    setattr(shortener, "repr_ndarray", lambda array, level: _brief(array))  # noqa: B010
    return shortener.repr(os.fspath(value) if isinstance(value, Path) else value)


def _digests(keyword: str, source: Any) -> Iterator[dict[str, str]]:
    """A file's digest is that of its bytes, and a folder's that of its files' names and digests."""
    import numpy as np

    listed = isinstance(source, list | tuple)
    if listed and all(isinstance(part, str | os.PathLike) for part in source):
        yield from (entry for part in source for entry in _digests(keyword, part))
    elif isinstance(source, str | os.PathLike):
        if keyword not in ("states", "input") and (path := Path(source)).exists():
            yield {"name": path.name, "path": str(path.resolve()), "sha256": _of_path(path)}
    elif not isinstance(source, int | None):
        digest = hashlib.sha256()
        parts = source.values() if isinstance(source, Mapping) else source if listed else [source]
        for part in parts:
            if isinstance(part, list | tuple) and part and np.ndim(part[0]):  # Of unequal lengths.
                part = np.concatenate([*map(np.ravel, part)])
            values = np.asarray(part, object) if isinstance(part, list) else np.asarray(part)
            digest.update(
                repr(values.tolist()).encode() if values.dtype == object else values.tobytes()
            )
        yield {"name": keyword, "sha256": digest.hexdigest()}


def _of_path(path: Path) -> str:
    if path.is_dir():
        lines = (f"{part.name} {_of_path(part)}\n" for part in sorted(path.iterdir()))
        return hashlib.sha256("".join(lines).encode()).hexdigest()
    if not path.is_file():  # A broken link has no bytes, and a pipe would wait for ever.
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
