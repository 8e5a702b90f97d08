"""The read-out of a calibration that is watched. It is plain text, so it works over SSH too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from mgrc_hw.device import Floats
from mgrc_hw.experiments.calibrate.watch import Dial, Reading, Watched
from mgrc_hw.reports.calibration import of_bench
from mgrc_hw.storage.results import Findings

TRACE_ROWS, TRACE_COLUMNS = 11, 68
NEEDLE_COLUMNS = 12
"""On each side of the target."""


@contextmanager
def live_dials() -> Iterator[Callable[[Reading], None]]:
    """Redraws in place on a terminal. Anywhere else, each reading is one line."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        yield lambda reading: console.print(_line(reading), soft_wrap=True)
        return
    with Live(Text("Measuring..."), console=console, auto_refresh=False) as live:
        yield lambda reading: live.update(screen(reading), refresh=True)


def _line(reading: Reading) -> str:
    dials = "; ".join(f"{name} {_numbers(dial)}" for name, dial in reading.dials.items())
    return f"Reading {reading.number}: {dials}. {reading.problem or ''}".strip()


def screen(reading: Reading) -> Text:
    text = Text(f"Reading {reading.number}. Ctrl-C ends the watch.\n\n")
    for name, dial in reading.dials.items():
        style = "green" if dial.on_target else "yellow"
        text.append(f"{name:6}{_needle(dial)} {_numbers(dial)}\n", style)
    return text.append(f"\n{_trace(reading.states)}\n{reading.problem or ''}")


def of_watch(watched: Watched, bench: str) -> Findings:
    last = watched.last
    dials = {name: {"target": d.target} | asdict(d.measured) for name, d in last.dials.items()}
    summary = {"readings": last.number, "on_target": last.on_target, "dials": dials}
    if watched.calibrated:
        return of_bench(watched.calibrated, bench, **summary)
    return Findings("calibrate", summary, {"shown": [_line(last), "No calibration was stored."]})


def _numbers(dial: Dial) -> str:
    if dial.error is None:
        return f"unknown, target {dial.target:g}"
    advice = "on target" if dial.on_target else "turn down" if dial.error > 0 else "turn up"
    return f"{dial.measured.value:.4f}, target {dial.target:g} ({dial.error:+.1%}), {advice}"


def _needle(dial: Dial) -> str:
    """Fine near the target and coarse far from it."""
    marks = [*"-" * NEEDLE_COLUMNS, "|", *"-" * NEEDLE_COLUMNS]
    if dial.error is not None:
        place = NEEDLE_COLUMNS + 2 * np.arcsinh(dial.error / dial.tolerance)
        marks[round(np.clip(place, 0, len(marks) - 1))] = "#"
    return f"[{''.join(marks)}]"


def _trace(states: Floats) -> str:
    """The last states, on the scale of the whole record, so that clipping shows."""
    low, high = float(states.min()), float(states.max())
    shown = states[-2 * TRACE_COLUMNS :: 2]
    rows = np.rint((high - shown) / (high - low or 1) * (TRACE_ROWS - 1))
    labels = {0: f"{high:+.3f}", TRACE_ROWS // 2: "x", TRACE_ROWS - 1: f"{low:+.3f}"}
    return "\n".join(
        f"{labels.get(row, ''):>7} |{''.join(np.where(rows == row, '*', ' '))}"
        for row in range(TRACE_ROWS)
    )
