"""Where work is done: here, on every core, or on a Dask cluster."""

import operator
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import loky
import psutil
from threadpoolctl import threadpool_limits

from mgrc_hw import __version__
from mgrc_hw.errors import BadInput, MgrcError, import_extra, on_command_line, option
from mgrc_hw.learning.reservoir import Reservoir
from mgrc_hw.progress import listening

Work = Callable[[Any], Any]
Pool = Callable[[Work, Sequence[Any]], Iterator[tuple[Any, Any]]]
"""Does the work on each item, and yields the item with its result as soon as that is known."""

CONNECT_TIMEOUT_S, WORKER_TIMEOUT_S = 10, 30
_QUEUED_ON_A_CLUSTER = 1000


def pool_for(
    reservoir: Reservoir | None, jobs: int | None = None, scheduler: str | None = None
) -> AbstractContextManager[Pool]:
    rig = reservoir.subject if reservoir and not reservoir.copies() else None
    if jobs and scheduler:
        raise BadInput(f"{option('jobs')} counts local cores. Leave out {option('scheduler')}.")
    if rig and (scheduler or (jobs or 1) > 1):
        raise BadInput(
            f"{rig} is a real bench, which does one thing at a time. Leave out {option('jobs')} "
            f"and {option('scheduler')}."
        )
    return _cluster(scheduler) if scheduler else on_cores(1 if rig else jobs)


def _do(work: Work, version: str, command: str, item: Any) -> Any:
    if version != __version__:
        raise BadInput(f"A worker has mgrc_hw {__version__}. Install {version} on all of them.")
    on_command_line.set(command)
    with listening(None), threadpool_limits(1):
        return work(item)


def _portable(work: Work) -> Work:
    return partial(_do, work, __version__, on_command_line.get())


def in_turn(work: Work, items: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """The pool that is only this process."""
    portable = _portable(work)
    return ((item, portable(item)) for item in items)


def _shared(
    submit: Callable[[Any], Future[Any]], items: Sequence[Any], in_hand: int, here: Work | None
) -> Iterator[tuple[Any, Any]]:
    """Keep an executor supplied with items, and work on others `here` in the meantime."""
    waiting, given = deque(items), dict[Future[Any], Any]()
    while waiting or given:
        while len(waiting) > bool(here) and len(given) < min(
            in_hand, len(waiting) if here else in_hand
        ):
            given[submit(waiting[0])] = waiting[0]
            waiting.popleft()
        if here and waiting:
            yield waiting[0], here(waiting.popleft())
        for future in wait(given, 0 if here and waiting else None, FIRST_COMPLETED).done:
            yield given.pop(future), future.result()


@contextmanager
def on_cores(most: int | None = None) -> Iterator[Pool]:
    """This process, which need not wait seconds for its imports, and a worker a further core."""
    workers = min(most or loky.cpu_count(), loky.cpu_count()) - 1
    if not workers:
        yield in_turn
        return
    executor = loky.ProcessPoolExecutor(workers, initializer=_initializer(os.getpid()))

    def pool(work: Work, items: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
        portable = _portable(work)
        try:
            yield from _shared(partial(executor.submit, portable), items, 2 * workers, portable)
        except BrokenExecutor as error:
            remedy = f"If memory ran out, lower {option('jobs')}."
            raise MgrcError(f"A worker was killed. {remedy}") from error

    try:
        with ExitStack() as deaf:
            # A process that is started meanwhile ignores Ctrl-C from birth, except on Windows.
            if threading.current_thread() is threading.main_thread():
                handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
                deaf.callback(signal.signal, signal.SIGINT, handler)
            for _ in range(workers):
                executor.submit(_start)
        yield pool
    finally:
        executor.shutdown(kill_workers=True)


def _initializer(parent: int) -> Callable[[], None]:
    """A closure travels by value, so a worker runs it before its slow imports."""

    def end_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    def initialize() -> None:
        # Ctrl-C reaches the workers too, and each would print a traceback.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=end_with_parent, daemon=True).start()

    return initialize


def _start() -> None:
    """Import all that the work will need, while this process does other things."""
    import mgrc_hw.learning.run  # noqa: F401


@contextmanager
def _cluster(address: str) -> Iterator[Pool]:
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(
            f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` "
            "prints, as tcp://HOST:PORT."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
        except TimeoutError:
            raise BadInput(
                f"The cluster at {address} has no workers. Start some: dask worker {address}"
            ) from None
        yield partial(_on_cluster, client)


def _on_cluster(client: Any, work: Work, items: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    distributed = import_extra("distributed", "dask")
    try:
        # As a task, the data can be made again if its worker dies. Scattered data would be lost.
        shared = client.submit(partial(partial, _portable(work)), pure=False)
        submit = partial(client.get_executor(pure=False).submit, operator.call, shared)
        yield from _shared(submit, items, _QUEUED_ON_A_CLUSTER, None)
    except ImportError as error:
        raise BadInput(f"A worker lacks {error.name}. Install mgrc_hw on all of them.") from error
    except distributed.KilledWorker as error:
        raise MgrcError("One point killed several workers. Give them more memory.") from error
    except (CancelledError, OSError, distributed.client.ClosedClientError) as error:
        raise MgrcError("The Dask scheduler was lost. Start it again.") from error
