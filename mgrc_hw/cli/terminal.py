"""What commands show and ask. Results go to stdout; progress and questions go to stderr."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import rich.box
import rich.progress
import rich.table
from rich.console import Console
from rich.text import Text

from mgrc_hw.errors import BadInput
from mgrc_hw.progress import Advance, listening
from mgrc_hw.report.output import Output
from mgrc_hw.report.table import cell
from mgrc_hw.storage.outputs import to_json

if TYPE_CHECKING:
    from mgrc_hw.drivers.guard import GuardedDevice

LOG_EVERY_S = 5.0


def open_device(bench: str | None) -> "GuardedDevice":
    """Open a bench, with whoever is at the terminal as its operator."""
    from mgrc_hw.bench import open_bench

    return open_bench(bench, operator=ask if sys.stdin and sys.stdin.isatty() else None)


def ask(instruction: str) -> None:
    print(f"{instruction} Then press Enter. ", end="", file=sys.stderr, flush=True)
    if not sys.stdin.readline():
        raise BadInput(f"Nobody confirmed: {instruction}")


def present(output: Output, as_json: bool) -> None:
    if as_json:
        print(to_json(output.result))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    for item in output.shown:
        if isinstance(item, str):
            console.print(item, soft_wrap=True)
            continue
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False)
        for name in item.header:
            table.add_column(Text(name), overflow="fold")
        for row in item.rows:
            table.add_row(*(Text(cell(value)) for value in row))
        console.print(table)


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
