"""What commands show and ask. Results go to stdout; progress and questions go to stderr."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

import rich.progress
from rich.console import Console

from mgrc_hw.api import stream
from mgrc_hw.errors import BadInput, StorageError
from mgrc_hw.progress import Advance, attending, listening
from mgrc_hw.results import Result
from mgrc_hw.storage.outputs import csv_line, to_json

LOG_EVERY_S = 5.0
CLOSED_PIPE = 141
"""The status that a shell gives any filter whose reader has left."""


@contextmanager
def attended() -> Iterator[None]:
    """Show progress, and let whoever is at the terminal turn the knobs."""
    if sys.stdin and sys.stdin.isatty():
        attending.set(ask)
    with progress_bars():
        yield


def ask(instruction: str) -> None:
    print(f"{instruction} Then press Enter. ", end="", file=sys.stderr, flush=True)
    if not sys.stdin.readline():
        raise BadInput(f"Nobody confirmed: {instruction}")


def present(result: Result, as_json: bool) -> None:
    if as_json:
        print(to_json(result))
    else:
        print(repr(result), *([f"Report: {result.report}"] if result.report else []), sep="\n")


def answer_lines(as_json: bool, **keywords: Any) -> int:
    """Answer the standard input, a line each, and return the exit status."""
    if not sys.stdin:
        raise BadInput("There is no standard input to read.")
    with stream(source=getattr(sys.stdin, "buffer", sys.stdin), **keywords) as answers:
        if answers.folder:
            print(f"Recording in {answers.folder}.", file=sys.stderr, flush=True)
        layout = answers.layout
        row = "sample" if layout.rest is None and not layout.case_steps else "case"
        for label, outputs, decided in answers.in_full():
            shown: dict[str, Any] = {row: label, "outputs": outputs}
            cells = [*map(repr, outputs.tolist())]
            if decided is not None:
                shown["decision"] = layout.classes.names[decided] if decided >= 0 else None
                cells = [shown["decision"] or "nan"]
            try:
                print(to_json(shown, indent=None) if as_json else csv_line(cells), flush=True)
            except OSError as error:
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Exit flushes it.
                if error.errno in (errno.EPIPE, errno.EINVAL):  # The second is Windows's.
                    return CLOSED_PIPE
                raise StorageError(f"Could not write an answer: {error.strerror}.") from error
    return 0


@contextmanager
def progress_bars() -> Iterator[None]:
    """Bars with the time left on a terminal, and a line now and then in a log."""
    console = Console(stderr=True)
    if not console.is_terminal:
        with listening(_log_lines):
            yield
        return
    bars = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
        "left",
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    with listening(partial(_bar, bars)):
        yield


@contextmanager
def _bar(bars: rich.progress.Progress, description: str, total: int) -> Iterator[Advance]:
    task = bars.add_task(description, total=total)
    bars.start()
    try:
        yield partial(bars.advance, task)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


@contextmanager
def _log_lines(description: str, total: int) -> Iterator[Advance]:
    start = last = 0.0
    done = head = 0

    def advance(amount: int) -> None:
        nonlocal done, head, start, last
        done, now = done + amount, time.monotonic()
        if not head:  # The first piece may have waited for a compiler, so it is not timed.
            head, start, last = done, now, now
        elif done > head and now - last >= LOG_EVERY_S:
            last = now
            left = timedelta(seconds=round((now - start) * (total - done) / (done - head)))
            print(f"{description}: {done / total:.0%}, {left} left", file=sys.stderr, flush=True)

    yield advance
