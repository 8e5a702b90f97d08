"""The session format, and reading it. `docs/reference/formats.md` describes the tables.

It is SQLite because a transaction survives a kill whole or not at all.
"""

import io
import json
import os
import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import filelock
import numpy as np
from pydantic import TypeAdapter

from mgrc_hw.device import Chunk, Event, Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.storage.misnamed import lacking
from mgrc_hw.storage.recording import Header, Recording, Status

APPLICATION_ID = int.from_bytes(b"MGRC")
VERSION = 2
SESSION = "session.db"
"""Its name in a run's folder."""
SCHEMA = """
CREATE TABLE run (
    status TEXT NOT NULL, header TEXT NOT NULL, mask BLOB NOT NULL, node_bias BLOB NOT NULL
);
CREATE TABLE inputs (part INTEGER PRIMARY KEY, npy BLOB NOT NULL);
CREATE TABLE chunks (
    start INTEGER PRIMARY KEY, steps INTEGER NOT NULL, clipped INTEGER NOT NULL,
    latched INTEGER NOT NULL, states BLOB NOT NULL
);
CREATE TABLE events (step INTEGER NOT NULL, kind TEXT NOT NULL, message TEXT NOT NULL);
"""
STATE_TYPE = np.dtype("<f8")


def is_session(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def writer_lock(path: Path) -> filelock.BaseFileLock:
    """Held while a session is written. It tells a live session from one whose writer died."""
    return filelock.FileLock(f"{path}-lock", thread_local=False)


def open_session(path: str | os.PathLike[str]) -> Recording:
    """Open a session or a run's folder, finished or not. States are read when asked for.

    Args:
        path: A session file, or the folder that holds it.
    """
    given, path = Path(path), Path(path).resolve()
    if path.is_dir():
        path /= SESSION
    if not path.is_file() or (path.suffix != ".db" and not is_session(path)):
        raise lacking(given, "session")
    live = _is_being_written(path)
    with _reading(path) as database:
        _check_format(database, path)
        database.execute("BEGIN")
        status, text, mask, *node_bias = database.execute("SELECT * FROM run").fetchone()
        parts = [_array(npy) for _, npy in database.execute("SELECT * FROM inputs ORDER BY part")]
        steps, clipped, latched = database.execute(
            "SELECT total(steps), total(clipped), total(latched) FROM chunks"
        ).fetchone()
        events = tuple(Event(*row) for row in database.execute("SELECT * FROM events"))
    state: Status = "interrupted" if status == "recording" and not live else status
    return Recording(
        header=TypeAdapter(Header).validate_python(json.loads(text)),
        mask=_array(mask),
        # Version 1 has no such column.
        node_bias=_array(*node_bias) if node_bias else np.zeros(_array(mask).shape[-1]),
        planned_inputs=np.concatenate(parts),
        steps=int(steps),
        status=state,
        clipped=int(clipped),
        latched=int(latched),
        events=events,
        chunks=partial(_chunks, path, text, int(steps), events),
        path=path,
    )


def committed_chunks(path: Path, step: int = 0) -> Generator[Chunk, None, None]:
    """The chunks from the one that starts at `step`, as far as they have been written."""
    with _reading(path) as database:
        query = "SELECT steps, clipped, latched, states FROM chunks WHERE start = ?"
        while rows := database.execute(query, (step,)).fetchall():
            steps, clipped, latched, blob = rows[0]
            states = np.frombuffer(blob, STATE_TYPE).reshape(steps, -1).astype(np.float64)
            yield Chunk(step, states, clipped, latched=latched)
            step += steps


def _chunks(
    path: Path, header: str, total: int, events: tuple[Event, ...]
) -> Generator[Chunk, None, None]:
    with _reading(path) as database:
        if database.execute("SELECT header FROM run").fetchone()[0] != header:
            raise BadInput(f"{path} now holds another recording. Give each session its own name.")
    step = 0
    with closing(committed_chunks(path)) as chunks:
        while step < total:
            if (chunk := next(chunks, None)) is None:
                raise BadInput(f"{path} is damaged: the states from step {step:,} are missing.")
            step += len(chunk.states)
            yield replace(chunk, events=tuple(e for e in events if chunk.start <= e.step < step))


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.is_file():
        raise BadInput(f"There is no session file {path}.")
    try:
        with closing(sqlite3.connect(path)) as database:
            # Not opened read-only, so that closing folds a killed run's log into the one file.
            database.execute("PRAGMA query_only = ON")
            yield database
    except sqlite3.Error as error:
        raise BadInput(f"{path} cannot be read as a session: {error}.") from error


def _check_format(database: sqlite3.Connection, path: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise BadInput(f"{path} is not an mgrc_hw session.")
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if not 1 <= version <= VERSION:
        raise BadInput(
            f"{path} is a version {version} session, and this release reads up to version "
            f"{VERSION}. Upgrade mgrc_hw."
        )


def _is_being_written(path: Path) -> bool:
    lock = writer_lock(path)
    if not os.access(lock.lock_file, os.W_OK):
        return False
    try:
        with lock.acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True


def _array(npy: bytes) -> Floats:
    return np.load(io.BytesIO(npy), allow_pickle=False)
