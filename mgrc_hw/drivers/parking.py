"""Park every live output before the process ends or is suspended, and keep the computer awake.

A signal is caught only while an output is live, and only if the program left it at its default,
under which Python would skip every `finally`.
"""

import atexit
import ctypes
import faulthandler
import functools
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any

from mgrc_hw.progress import never_waiting, relayed

PATIENCE_S = 2.0
"""For another thread to park. Windows ends a process 5 s after its console was closed."""
SESSION_S = 0.5
"""For that thread to close its session afterwards."""
AWAKE_S = 60.0
"""After a stream, so that the computer does not fall asleep between the streams of a sweep."""


def _signals(*names: str) -> list[int]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


ENDING = _signals("SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU", "SIGBREAK")
SUSPENDING = _signals("SIGTSTP", "SIGTTIN", "SIGTTOU")
CTRL_BREAK, CTRL_CLOSE = 1, 2
"""Windows console events. The higher ones are logging off and shutting down."""

# Unlike the signal module, these see the handlers of C code too, and work in any thread.
_handler_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ("PyOS_setsig", ctypes.pythonapi)
)


class LiveOutput:
    """One use of a backend, which any thread can stop."""

    def __init__(self, close_backend: Callable[[], None], real: bool) -> None:
        self.parks = ExitStack()
        """Leaving it parks the output."""
        self.real = real
        self.in_main = threading.current_thread() is threading.main_thread()
        self._close_backend = close_backend
        self._turn = threading.RLock()
        self._caller: int | None = None
        self._stopped = False

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Around each call of the backend."""
        with self._turn:
            try:
                self._caller = threading.get_ident()
                if self._stopped:
                    raise KeyboardInterrupt
                yield
            finally:
                self._caller = None

    def leave(self, *exception: Any) -> bool | None:
        global _last_live
        with self._turn:
            _last_live = time.monotonic() if self.real else _last_live
            return self.parks.__exit__(*exception)

    def stop(self) -> None:
        """Park now. To the thread that drives, it is as if Ctrl-C had been pressed."""
        caller, self._stopped = None if self._stopped else self._caller, True
        if caller not in (None, threading.get_ident()):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(caller or 0), ctypes.py_object(KeyboardInterrupt)
            )
        if self._turn.acquire(timeout=PATIENCE_S):
            try:
                self.parks.close()
            finally:
                self._turn.release()
        else:  # It waits for something else, such as its next inputs.
            self._close_backend()


_live: list[LiveOutput] = []
_no_new_output = threading.RLock()
_arming = threading.RLock()
_overheard: dict[int, int] = {}
"""The signals that `_overhear` has taken, each with the address of its handler."""
_awake = threading.Lock()
_last_live = 0.0


@contextmanager
def live_output(close_backend: Callable[[], None], real: bool) -> Iterator[LiveOutput]:
    """A simulator is not `real`: it may be suspended, and its computer may sleep."""
    output = LiveOutput(close_backend, real)
    with never_waiting(), ExitStack() as leaving:
        with _no_new_output:
            _live.append(output)
            leaving.callback(_overhear)
            leaving.callback(_live.remove, output)
            _overhear()
        if output.in_main:
            leaving.enter_context(_signals_as_interrupt())
        if real and _awake.acquire(blocking=False):
            threading.Thread(target=_stay_awake, name="mgrc awake", daemon=True).start()
        leaving.push(output.leave)
        yield output


def _park_all(then_wait_s: float = SESSION_S) -> None:
    for output in [output for output in _live if output.real]:
        try:
            output.stop()
        except Exception as error:  # The next rig must be parked all the same.
            relayed(logging.getLogger(__name__).error)("%s", error)
    time.sleep(then_wait_s)


@contextmanager
def _signals_as_interrupt() -> Iterator[None]:
    """In the main thread a signal unwinds the run, as Ctrl-C does. Ctrl-Z then suspends."""
    caught: set[int] = set()
    last = -PATIENCE_S

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal last
        if number in SUSPENDING and not any(output.real for output in _live):
            signal.raise_signal(signal.SIGSTOP)
            return
        caught.add(number)
        # A closing terminal sends two, and the second would interrupt the parking.
        if time.monotonic() - last > PATIENCE_S:
            last = time.monotonic()
            raise KeyboardInterrupt

    try:
        for number in ENDING + SUSPENDING:
            if _handler_of(number) is None:
                signal.signal(number, interrupt)
        yield
    finally:
        with _no_new_output:
            if caught:
                _park_all(then_wait_s=0)
            for number in ENDING + SUSPENDING:
                if signal.getsignal(number) is interrupt:
                    signal.signal(number, signal.SIG_DFL)
            if caught and caught.isdisjoint(ENDING):
                signal.raise_signal(caught.pop())


def _overhear() -> None:
    """Catch signals for as long as only other threads than the main one drive a rig.

    They cannot set a Python handler, and the main thread may never get to run one. But any thread
    can have `faulthandler` write to a pipe when a signal arrives.
    """
    if sys.platform == "win32":
        _watch_console()
        return
    with _arming:
        wanted = any(output.real for output in _live) and not any(o.in_main for o in _live)
        for number in ENDING + SUSPENDING:
            if not wanted:
                _let_go(number)
            elif _handler_of(number) is None:
                _let_go(number)
                faulthandler.register(number, _pipe_for(number, os.getpid()), all_threads=False)
                _overheard[number] = _handler_of(number)


def _let_go(number: int) -> None:
    if ours := _overheard.pop(number, None):
        present = _handler_of(number)
        faulthandler.unregister(number)
        if present != ours:  # The program has set its own since.
            _set_handler(number, present)


@functools.cache
def _pipe_for(number: int, process: int) -> int:
    heard, written = os.pipe()
    os.set_blocking(written, False)

    def listen() -> None:
        while os.read(heard, 1):
            with _no_new_output:
                _park_all()
                with _arming:
                    _let_go(number)
                    os.read(heard, 1 << 16)  # the rest of what `faulthandler` wrote
                    signal.raise_signal(number)

    threading.Thread(target=listen, name="mgrc signals", daemon=True).start()
    return written


def on_console_event(event: int) -> bool:
    """Windows calls this on a new thread. False lets it go on to end the process."""
    if event >= CTRL_CLOSE or (event == CTRL_BREAK and _handler_of(ENDING[-1]) is None):
        with _no_new_output:
            _park_all()
    return False


@functools.cache
def _watch_console() -> object:
    """The cache keeps the callback alive. It stays, since removing it during a call would hang."""
    windows: dict = vars(ctypes)
    callback = windows["WINFUNCTYPE"](ctypes.c_int, ctypes.c_uint)(on_console_event)
    windows["windll"].kernel32.SetConsoleCtrlHandler(callback, True)
    return callback


def _stay_awake() -> None:
    """On its own thread, so that a desktop that is slow to answer, or absent, costs nothing."""
    with ExitStack() as awake:
        awake.callback(_awake.release)
        with suppress(Exception):
            from wakepy import keep

            awake.enter_context(keep.running(on_fail="pass"))
        while time.monotonic() < _last_live + AWAKE_S or any(output.real for output in _live):
            time.sleep(AWAKE_S / 60)


def _forget() -> None:
    """A forked child drives nothing, and a signal to it must not be taken for its parent's."""
    _live.clear()
    for number in list(_overheard):
        _let_go(number)


@atexit.register
def _wait_for_the_signal() -> None:
    """A program whose worker a signal has just stopped ends by that signal, not with status 0."""
    with _no_new_output:
        pass


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget)
