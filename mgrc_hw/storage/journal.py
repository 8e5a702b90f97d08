"""The finished points of a long job, kept so that the same command can carry on after a kill."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from mgrc_hw.errors import BadInput, StorageError, UnsafeDrive, option
from mgrc_hw.storage.calibrations import FIRMWARE_SUFFIX
from mgrc_hw.storage.outputs import DETAILS, REPORT, RESULT, Out, output_folder, rename, to_json

FILE = "journal.db"
APPLICATION_ID = int.from_bytes(b"MGRJ")
VERSION = 1
_SCHEMA = f"""
BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};
CREATE TABLE plan (json TEXT NOT NULL);
CREATE TABLE points (point TEXT PRIMARY KEY, result TEXT NOT NULL);
"""


class Journal:
    """Maps points to results. Both are anything that `to_json` takes."""

    def __init__(self, folder: Path | None, database: sqlite3.Connection) -> None:
        self.folder, self.place = folder, f" into {folder}" if folder else ""
        self._database = database

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM points").fetchone()[0])

    def get(self, point: object) -> Any:
        """The point's result as JSON reads back, with None for NaN, or None if it has none."""
        query = "SELECT result FROM points WHERE point = ?"
        row = self._database.execute(query, (to_json(point, None),)).fetchone()
        return row and json.loads(row[0])

    def add(self, point: object, result: object) -> None:
        """The result is on the disk when this returns."""
        with self._database:
            row = (to_json(point, None), to_json(result, None))
            self._database.execute("INSERT INTO points VALUES (?, ?)", row)

    def fresh(self, name: str) -> Path | None:
        """The path for a closing file or folder. What a killed attempt left there is set aside."""
        if self.folder is None:
            return None
        path = self.folder / name
        if path.exists():
            attempt = 1 + len(list(self.folder.glob(f"interrupted-*-{name}")))
            rename(path, self.folder / f"interrupted-{attempt}-{name}")
        return path


@contextmanager
def journalled(out: Out, name: str, plan: Mapping[str, object]) -> Iterator[Journal]:
    """Like `output_folder`, but `out` may also hold an unfinished job with the same `plan`.

    The plan is all that the results depend on. An error in the body gains a note on how to resume,
    and a job that fails before its first point leaves nothing behind.
    """
    with ExitStack() as stack:
        if not (folder := _resumed(out) or stack.enter_context(output_folder(out, name))):
            with closing(sqlite3.connect(":memory:")) as database:
                yield Journal(None, database.executescript(_SCHEMA + "COMMIT").connection)
            return
        if (folder / RESULT).exists():
            raise BadInput(
                f"The job in {folder} is finished. Results are never overwritten: read its "
                f"{REPORT}, or choose another {option('out')}."
            )
        with _alone_in(folder), _database(folder / FILE) as database:
            _agree(database, json.loads(to_json(plan)), folder)
            journal = Journal(folder, database)
            for closing_file in (REPORT, DETAILS):
                journal.fresh(closing_file)
            try:
                yield journal
            except BaseException as error:
                if not (kept := len(journal)):
                    database.close()
                    (folder / FILE).unlink()
                elif not isinstance(error, BadInput | UnsafeDrive):  # Those would only recur.
                    error.add_note(
                        f"{kept:,} finished point(s) are kept. To carry on, repeat the command "
                        f"with {option('out', str(folder))}"
                    )
                raise


def stored_plan(out: Out) -> dict[str, Any]:
    """That of the job in `out`. It is empty if there is none; `journalled` names any fault."""
    if folder := _resumed(out):
        with suppress(sqlite3.Error), closing(sqlite3.connect(folder / FILE)) as database:
            for (plan,) in database.execute("SELECT json FROM plan"):
                return _read_plan(plan)
    return {}


def _read_plan(text: str) -> dict[str, Any]:
    return dict(json.loads(text.replace(FIRMWARE_SUFFIX, "")))


def _resumed(out: Out) -> Path | None:
    return None if isinstance(out, bool | None) or not Path(out, FILE).is_file() else Path(out)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / f"{FILE}-lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise BadInput(f"Another run is working in {folder}. Let it finish, or stop it.") from None
    except OSError as error:
        raise StorageError(f"Could not write in {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


@contextmanager
def _database(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA synchronous = FULL")
            yield database
    except sqlite3.Error as error:
        raise StorageError(
            f"Could not use the journal {path}: {error}. If the disk is full, free some space and "
            f"repeat the command with {option('out', str(path.parent))}. If not, choose another."
        ) from error


def _agree(database: sqlite3.Connection, plan: dict[str, Any], folder: Path) -> None:
    """Store the plan in a new journal, or compare it with that of an old one."""
    kind, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables:
        database.executescript(_SCHEMA)
        with database:
            database.execute("INSERT INTO plan VALUES (?)", (json.dumps(plan),))
        return
    if (kind, version) != (APPLICATION_ID, VERSION):
        raise BadInput(
            f"{folder / FILE} is not a journal of version {VERSION}, which this release reads. "
            f"Choose another {option('out')}."
        )
    stored = _read_plan(database.execute("SELECT json FROM plan").fetchone()[0])
    if changed := [key.lstrip("-") for key in stored | plan if stored.get(key) != plan.get(key)]:
        raise BadInput(
            f"The unfinished job in {folder} differs from this one in: {', '.join(changed)}. "
            f"Repeat its command to carry on, or choose another {option('out')}."
        )
