"""The window of a live run.

It is another process that only reads the session file, so nothing that happens to it, from a slow
redraw to being dragged or closed, can hold up the acquisition.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
from loky.backend import get_context
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from mgrc_hw.errors import BadInput, option
from mgrc_hw.learning.reservoir import BENCH, Reservoir
from mgrc_hw.learning.running_score import SCORED_ROWS, RunningScore
from mgrc_hw.reports.figures import GREY, RED, styled
from mgrc_hw.storage.session import SESSION
from mgrc_hw.tasks.problem import Problem

FRAME_S = 0.25


@contextmanager
def live_window(
    problem: Problem, reservoirs: Sequence[Reservoir], folder: Path | None
) -> Iterator[None]:
    """Follow the session that the body writes. At a terminal, the window stays until closed."""
    if BENCH not in (reservoir.name for reservoir in reservoirs):
        remedy = f"Add {option('model', BENCH)}, or leave it out."
        raise BadInput(f"{option('live', True)} is for the bench. {remedy}")
    if problem.measured is not None or not folder:  # No bench is driven, so there is no session.
        yield
        return
    session = folder / (BENCH if reservoirs[1:] else "") / SESSION
    # Unlike Python's own, these processes do not run the caller's script again.
    viewer = get_context("loky").Process(
        target=_show, args=(problem, session, os.getpid()), daemon=True
    )
    viewer.start()
    try:
        yield
        if sys.stdout.isatty() and viewer.is_alive():
            print("Close the live window to finish.", file=sys.stderr)
            viewer.join()
    finally:
        viewer.terminate()
        viewer.join()


def draw(figure: Figure, problem: Problem, running: RunningScore) -> None:
    figure.clear()
    top, bottom = figure.subplots(2, height_ratios=[2, 1])
    headline = f"{problem.task}: step {running.steps:,} of {len(problem.inputs):,}"
    if running.states.size:
        steps, nodes = running.states.shape
        extent = (running.steps - steps, running.steps, 0, nodes)
        image = top.imshow(
            running.states.T, aspect="auto", origin="lower", interpolation="nearest", extent=extent
        )
        figure.colorbar(image, ax=top, label="state", pad=0.01)
    if running.history:
        ends, scores = zip(*running.history, strict=True)
        bottom.plot(ends, scores, ".-", color=RED)
        # The first scores, from a readout with few rows, may be wild.
        bottom.set_ylim(0, 1.5 * max(median(scores), scores[-1]) or 1)
        headline += f", running NRMSE {scores[-1]:.3g}"
    (first, _), (_, last) = map(problem.stream.span, problem.split.test[[0, -1]])
    bottom.axvspan(first, last, color=GREY, alpha=0.2)
    top.set(title=headline, ylabel="virtual node")
    bottom.set(xlim=(0, len(problem.inputs)), xlabel="input step (the test part is shaded)")
    bottom.set_ylabel(f"NRMSE, last {SCORED_ROWS} rows")


@styled()
def _show(problem: Problem, session: Path, parent: int) -> None:
    from matplotlib import pyplot

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run, which closes this.
    threadpool_limits(1)
    figure = pyplot.figure("mgrc run", figsize=(9, 6), layout="constrained")
    if figure.canvas.required_interactive_framework is None:
        message = "A live window needs a display and Tk or Qt. The run goes on without it."
        print(message, file=sys.stderr)
        return
    running, drawn = RunningScore(problem, session), -1
    pyplot.show(block=False)
    while pyplot.fignum_exists(figure.number) and psutil.pid_exists(parent):
        due = time.monotonic() + FRAME_S
        with suppress(BadInput):  # The session is not there yet.
            for _ in running.catch_up():
                if time.monotonic() > due:
                    break
        if running.steps != drawn:
            drawn = running.steps
            draw(figure, problem, running)
            figure.canvas.draw_idle()
        figure.canvas.start_event_loop(max(0.01, due - time.monotonic()))
