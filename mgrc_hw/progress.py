"""How long work says how far it has got. Nothing is shown unless someone listens.

Whatever shows things runs on one thread of its own, in order. A terminal that was stopped with
Ctrl-S, a full pipe or a slow listener then holds up that thread, and never a rig.
"""

import atexit
import logging
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import SimpleQueue
from typing import ParamSpec

Advance = Callable[[int], object]
Listener = Callable[[str, int], AbstractContextManager[Advance]]
Arguments = ParamSpec("Arguments")
PATIENCE_S = 1.0
"""How long finished work waits for its display, so that results are not printed into a bar."""

attending: ContextVar[Callable[[str], object] | None] = ContextVar("operator", default=None)
"""Asks whoever is at the terminal to turn a knob."""
_listener: ContextVar[Listener | None] = ContextVar("progress listener", default=None)
_driving: list[int] = []
"""The threads that have an output live."""


class _Display:
    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._thread = threading.Thread()
        self._starting = threading.Lock()
        self._late: threading.Event | None = None

    def put(self, call: Callable[[], object]) -> None:
        self._calls.put(call)
        with self._starting:
            if not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="mgrc display", daemon=True)
                self._thread.start()

    def wait(self, timeout_s: float | None = PATIENCE_S) -> None:
        """A display that is still stuck since the last wait is not waited for again."""
        stuck = timeout_s and self._late and not self._late.is_set()
        if self._thread.is_alive() and not stuck and threading.get_ident() not in _driving:
            self._late = reached = threading.Event()
            self._calls.put(reached.set)
            reached.wait(timeout_s)

    def _run(self) -> None:
        while True:
            try:
                self._calls.get()()
            except BaseException:
                with suppress(OSError, ValueError):  # The terminal may be what failed.
                    traceback.print_exc()


_display = _Display()
atexit.register(_display.wait, None)


def relayed(show: Callable[Arguments, object]) -> Callable[Arguments, None]:
    """A `show` that returns at once, for use while an output is live: `relayed(print)("...")`."""

    def relay(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
        _display.put(partial(copy_context().run, partial(show, *arguments, **keywords)))

    return relay


@contextmanager
def progress(description: str, total: int) -> Iterator[Advance]:
    """Announce `total` units of work. Call the context's value with each amount that is done."""
    listener = _listener.get()
    if listener is None:
        yield lambda amount: None
        return
    shown, told = ExitStack(), list[Advance]()
    done = reported = 0
    queued = False

    def report() -> None:
        nonlocal reported, queued
        queued = False
        amount = done - reported
        reported += amount
        if amount and told:
            told[0](amount)

    def advance(amount: int) -> None:
        """Amounts add up while the listener is busy, so its backlog does not grow."""
        nonlocal done, queued
        done += amount
        if not queued:
            queued = True
            relayed(report)()

    try:
        relayed(lambda: told.append(shown.enter_context(listener(description, total))))()
        yield advance
    finally:
        relayed(shown.close)()
        _display.wait()


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the progress of the body to `listener`, or hide it with None."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
        if listener:
            _display.wait()


@contextmanager
def never_waiting() -> Iterator[None]:
    """Around a live output. This thread's log records and warnings are relayed too."""
    thread = threading.get_ident()

    def divert(handler: logging.Handler, record: logging.LogRecord) -> bool:
        if here := threading.get_ident() == thread:
            relayed(handler.handle)(record)
        return not here

    loggers = logging.root, *logging.root.manager.loggerDict.values()
    handlers = {handler for logger in loggers for handler in getattr(logger, "handlers", ())}
    with ExitStack() as restore:
        restore.callback(_display.wait)
        _driving.append(thread)
        restore.callback(_driving.remove, thread)
        for handler in filter(None, {*handlers, logging.lastResort}):
            handler.addFilter(diversion := partial(divert, handler))
            restore.callback(handler.removeFilter, diversion)
        restore.callback(setattr, warnings, "showwarning", warnings.showwarning)
        warnings.showwarning = relayed(warnings.showwarning)
        yield
