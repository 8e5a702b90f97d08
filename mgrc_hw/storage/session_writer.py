"""Writing a session from its own thread, so that a slow disk does not starve the bench."""

import io
import json
import queue
import sqlite3
import threading
from contextlib import suppress
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Self

import numpy as np

from mgrc_hw.device import Chunk, Event, Floats
from mgrc_hw.errors import StorageError
from mgrc_hw.masks import as_node_bias
from mgrc_hw.storage.outputs import claim, require_space
from mgrc_hw.storage.recording import Header, Status
from mgrc_hw.storage.session import APPLICATION_ID, SCHEMA, STATE_TYPE, VERSION, writer_lock

QUEUED_CHUNKS = 16


class SessionWriter:
    """A context manager that commits each appended chunk, and records how the stream ended."""

    def __init__(
        self,
        path: Path,
        header: Header,
        inputs: Floats,
        mask: Floats,
        node_bias: Floats | None = None,
    ) -> None:
        self._path = path
        self._queue: queue.Queue[tuple[Chunk, Floats | None] | None] = queue.Queue(QUEUED_CHUNKS)
        self._failure: Exception | None = None
        self._steps = 0
        width = mask.shape[-1] * header.info.states_a_node
        require_space(path, inputs.nbytes + len(inputs) * width * STATE_TYPE.itemsize)
        claim(path)
        self._lock = writer_lock(path)
        try:
            self._lock.acquire()
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._create(header, inputs, mask, as_node_bias(node_bias, mask.shape[-1]))
        except (sqlite3.Error, OSError) as error:
            self._close()
            path.unlink()
            raise StorageError(
                f"Could not start the session {path}: {error}. Nothing was sent. Free some space "
                "or write elsewhere."
            ) from error
        self._thread = threading.Thread(target=self._drain, name="session writer", daemon=True)
        self._thread.start()

    def append(self, chunk: Chunk, more_inputs: Floats | None = None) -> None:
        """`more_inputs` follow those given so far, in a stream that is made up as it goes."""
        if self._failure:
            raise self._storage_error()
        self._queue.put((chunk, more_inputs))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._queue.put(None)
        self._thread.join()
        cause = self._failure or error
        status: Status = "complete"
        if cause is not None:
            status = "failed" if isinstance(cause, Exception) else "interrupted"
        try:
            with self._database:
                self._database.execute("UPDATE run SET status = ?", (status,))
                if cause is not None:
                    self._log(Event(self._steps, status, str(cause) or "Stopped by the user."))
        except sqlite3.Error as failure:
            self._failure = self._failure or failure
        self._close()
        if self._failure and error is None:
            raise self._storage_error()
        if error is not None and not isinstance(error, StorageError):
            error.add_note(self._kept())

    def _create(self, header: Header, inputs: Floats, mask: Floats, node_bias: Floats) -> None:
        self._database.executescript(
            "PRAGMA page_size = 65536; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; BEGIN;"
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; {SCHEMA}"
        )
        with self._database:
            row = (json.dumps(asdict(header)), _npy(mask), _npy(node_bias))
            self._database.execute("INSERT INTO run VALUES ('recording', ?, ?, ?)", row)
            self._add_inputs(inputs)

    def _add_inputs(self, inputs: Floats) -> None:
        self._database.execute("INSERT INTO inputs (npy) VALUES (?)", (_npy(inputs),))

    def _drain(self) -> None:
        """Single steps that are waiting share a commit, or the disk would set a live pace."""
        while True:
            items = [self._queue.get()]
            while (last := items[-1]) and len(last[0].states) == 1 and not self._queue.empty():
                items.append(self._queue.get())
            if self._failure is None:
                try:
                    with self._database:
                        steps = sum(self._insert(*item) for item in items if item)
                    self._steps += steps
                except Exception as error:  # The acquiring thread raises it.
                    self._failure = error
            if items[-1] is None:
                return

    def _insert(self, chunk: Chunk, more_inputs: Floats | None) -> int:
        states = np.ascontiguousarray(chunk.states, STATE_TYPE)
        if more_inputs is not None:
            self._add_inputs(more_inputs)
        row = (int(chunk.start), len(states), int(chunk.clipped), chunk.latched, states.data)
        self._database.execute("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", row)
        for event in chunk.events:
            self._log(event)
        return len(states)

    def _log(self, event: Event) -> None:
        self._database.execute("INSERT INTO events VALUES (CAST(? AS INT), ?, ?)", astuple(event))

    def _close(self) -> None:
        if hasattr(self, "_database"):
            # Out of WAL mode the session is one file, which also opens from read-only media.
            # That fails harmlessly while a reader has it open, or when the disk is full.
            with suppress(sqlite3.Error):
                self._database.executescript(
                    "PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE"
                )
            self._database.close()
        self._lock.release()
        with suppress(OSError):
            Path(self._lock.lock_file).unlink()

    def _kept(self) -> str:
        if not self._steps:
            return f"No states reached {self._path}."
        return f"Steps 0-{self._steps - 1:,} are in {self._path}."

    def _storage_error(self) -> StorageError:
        return StorageError(
            f"Could not write the session: {self._failure}. The disk may be full. The output is "
            f"parked. {self._kept()} Free some space or write elsewhere."
        )


def _npy(array: Floats) -> memoryview:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getbuffer()
