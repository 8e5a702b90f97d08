"""Where points are measured: here, on every core, or on a Dask cluster."""

import operator
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, as_completed, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

import loky
import psutil
from threadpoolctl import threadpool_limits

from mgrc_hw import __version__
from mgrc_hw.errors import BadInput, MgrcError, import_extra
from mgrc_hw.experiments.search.axes import Point
from mgrc_hw.experiments.search.subject import Measure, Outcome, Subject
from mgrc_hw.progress import Advance, listening
from mgrc_hw.storage.journal import Journal

Pool = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[tuple[Any, Any]]]
"""Measures points, and yields each with its outcome as soon as that is known."""

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_TIMEOUT_S, WORKER_TIMEOUT_S = 10, 30


def pool_for(
    subject: Subject, jobs: int | None = None, scheduler: str | None = None
) -> AbstractContextManager[Pool]:
    if jobs and scheduler:
        raise BadInput("--jobs counts local cores, so it does not go with --scheduler.")
    if not subject.parallel and (scheduler or (jobs or 1) > 1):
        raise BadInput(
            f"{subject.name} is a real bench, which takes one point at a time. Leave out --jobs "
            "and --scheduler."
        )
    return _cluster(scheduler) if scheduler else on_cores(jobs if subject.parallel else 1)


def measure_all(
    subject: Subject, points: Sequence[Point], pool: Pool, journal: Journal, advance: Advance
) -> list[Outcome]:
    """The points' outcomes, in order. Only those that the journal lacks are measured."""
    distinct = {tuple(point.items()): point for point in points}.values()
    missing = [point for point in distinct if journal.get([subject.role, point]) is None]
    advance(len(points) - len(missing))
    for point, outcome in pool(subject.measure, missing):
        journal.add([subject.role, point], asdict(outcome))
        advance(1)
    return [Outcome(**journal.get([subject.role, point])) for point in points]


def _labelled(measure: Callable[[Item], Result], version: str, point: Item) -> tuple[Item, Result]:
    if version != __version__:
        raise BadInput(f"A worker has mgrc_hw {__version__}. Install {version} on all of them.")
    with listening(None), threadpool_limits(1):
        return point, measure(point)


def in_turn(
    measure: Callable[[Item], Result], points: Sequence[Item]
) -> Iterator[tuple[Item, Result]]:
    """The pool that is only this process."""
    return (_labelled(measure, __version__, point) for point in points)


@contextmanager
def on_cores(most: int | None = None) -> Iterator[Pool]:
    """This process, which need not wait seconds for its imports, and a worker a further core."""
    workers = min(most or loky.cpu_count(), loky.cpu_count()) - 1
    if not workers:
        yield in_turn
        return
    executor = loky.ProcessPoolExecutor(workers, initializer=_initializer(os.getpid()))
    try:
        # A process that is started meanwhile ignores Ctrl-C from birth, except on Windows.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            for _ in range(workers):
                executor.submit(_start)
        finally:
            signal.signal(signal.SIGINT, handler)
        yield partial(_side_by_side, executor, workers)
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
    """To find this function, a worker imports its module, and so all that measuring needs."""


def _side_by_side(
    executor: Executor, workers: int, measure: Measure, points: Sequence[Point]
) -> Iterator[tuple[Point, Outcome]]:
    waiting = deque(points)
    given: set[Future[tuple[Point, Outcome]]] = set()
    try:
        while waiting:
            # Each has a second point in hand, unless that leaves this process with fewer.
            while len(given) < workers * min(2, len(waiting) - 1):
                given.add(executor.submit(_labelled, measure, __version__, waiting.popleft()))
            yield _labelled(measure, __version__, waiting.popleft())
            done, given = wait(given, timeout=0)
            yield from (future.result() for future in done)
        yield from (future.result() for future in as_completed(given))
    except BrokenExecutor as error:
        raise MgrcError("A worker was killed. If memory ran out, use fewer --jobs.") from error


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


def _on_cluster(
    client: Any, measure: Measure, points: Sequence[Point]
) -> Iterator[tuple[Point, Outcome]]:
    distributed = import_extra("distributed", "dask")
    try:
        # As a task, the data can be made again if its worker dies. Scattered data would be lost.
        shared = client.submit(partial(partial, _labelled, measure, __version__), pure=False)
        futures = client.map(operator.call, [shared] * len(points), points, pure=False)
        for future in distributed.as_completed(futures, loop=client.loop):
            yield future.result()
    except ImportError as error:
        raise BadInput(f"A worker lacks {error.name}. Install mgrc_hw on all of them.") from error
    except distributed.KilledWorker as error:
        raise MgrcError("One point killed several workers. Give them more memory.") from error
    except (CancelledError, OSError, distributed.client.ClosedClientError) as error:
        raise MgrcError("The Dask scheduler was lost. Start it again.") from error
