"""Where points are measured: here, on every core, or on a Dask cluster."""

import operator
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

import joblib

from mgrc_hw import __version__
from mgrc_hw.errors import BadInput, MgrcError, import_extra
from mgrc_hw.experiments.search.subject import Measure, Outcome, Point, Subject
from mgrc_hw.progress import Advance, listening
from mgrc_hw.storage.journal import Journal

Pool = Callable[[Measure, Sequence[Point]], Iterator[tuple[Point, Outcome]]]
"""Yields each point with its outcome, as soon as that is known."""

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_TIMEOUT_S, WORKER_TIMEOUT_S = 10, 30
IDLE_TIMEOUT_S = 15
"""Also how long local workers outlive a command that was killed."""


@contextmanager
def pool_for(
    subject: Subject, jobs: int | None = None, scheduler: str | None = None
) -> Iterator[Pool]:
    if jobs and scheduler:
        raise BadInput("--jobs counts local cores, so it does not go with --scheduler.")
    if not subject.parallel and (scheduler or (jobs or 1) > 1):
        raise BadInput(
            f"{subject.name} is a real bench, which takes one point at a time. Leave out --jobs "
            "and --scheduler."
        )
    if scheduler:
        with _cluster(scheduler) as client:
            yield partial(_on_cluster, client)
    else:
        cores = joblib.cpu_count() if subject.parallel else 1
        yield partial(on_cores, min(jobs or cores, cores))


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
    with listening(None):
        return point, measure(point)


def on_cores(
    cores: int, measure: Callable[[Item], Result], points: Sequence[Item]
) -> Iterator[tuple[Item, Result]]:
    """With one core, the points are measured in this process and in order."""
    if cores == 1 or not points:
        yield from (_labelled(measure, __version__, point) for point in points)
        return
    parallel = joblib.Parallel(
        cores,
        return_as="generator_unordered",
        batch_size=1,
        idle_worker_timeout=IDLE_TIMEOUT_S,
        # Ctrl-C reaches the workers too, and each would print a traceback.
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    try:
        yield from parallel(joblib.delayed(_labelled)(measure, __version__, p) for p in points)
    except BrokenExecutor as error:
        raise MgrcError("A worker was killed. If memory ran out, use fewer --jobs.") from error


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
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
        yield client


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
