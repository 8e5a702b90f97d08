"""python -m benchmarks.live [mcu] [pico]

Live answers on the virtual boards, from a source that pauses before every input. The latency is in
emulated time, from an input's first byte on the cable to the last byte of its states. The answers
are set against those for the whole file, beside a second play of that file.
"""

import importlib
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mgrc_hw as mg
from mgrc_hw.device import Floats

CASES = (50, 1.5), (400, 0.2), (100, 0.2), (20, 0.2)
"""Nodes and theta. The first has the shortest step of any task's defaults."""


class Measured(NamedTuple):
    step_s: float
    latency_steps: Floats
    live_off: float
    repeat_off: float
    """Both are rms differences from the whole file's answers, over their standard deviation."""


def measure(board: Any, run: mg.Run, inputs: Floats, pause_s: float = 0.01) -> Measured:
    def slowly() -> Iterator[float]:
        for value in inputs:
            time.sleep(pause_s)
            yield value

    whole, again = run.predict(inputs), run.predict(inputs)
    with run.stream(slowly()) as answers:
        live = np.array([*answers])
    step_s = run.recording.nodes * run.recording.settings.drive.slot_s
    latency_s = [event.value for event in board.events if event.name == "answered"]
    off = (float(np.sqrt(np.nanmean((x - whole) ** 2)) / np.nanstd(whole)) for x in (live, again))
    return Measured(step_s, np.array(latency_s[-len(inputs) :]) / step_s, *off)


def trained(bench: Any, settings: dict[str, Any], rows: int, **options: Any) -> mg.Run:
    """A regression on the last two inputs, which a few rows can train."""
    u = np.random.default_rng(0).uniform(0, 0.5, rows + 40)
    data: dict[str, Any] = {"inputs": u, "targets": u + np.roll(u, 1) ** 2, "washout": 10}
    data |= {"train": f"10:{rows + 10}", "test": f"{rows + 20}:{rows + 40}"}
    run: mg.Run = mg.run("regress", bench=bench, settings=settings, **data | options)
    return run


def main(name: str, folder: Path) -> None:
    inputs = np.random.default_rng(1).uniform(0, 0.5, 110)
    for nodes, theta in CASES:
        settings = {"nodes": nodes, "theta": theta}
        with importlib.import_module(f"sim.{name}.board").virtual_board(folder) as board:
            run = trained(board.bench, settings, 150, out=folder / f"{name}{nodes}", report=False)
            found = measure(board, run, inputs)
        print(
            f"{name}, {run.recording.nodes} nodes at theta {run.settings['theta']:.3g}: a step is "
            f"{1e3 * found.step_s:.3g} ms; an answer takes {np.median(found.latency_steps):.2f} "
            f"steps, {found.latency_steps.max():.2f} at most; live answers differ by "
            f"{found.live_off:.2%}, and a repeat by {found.repeat_off:.2%}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for word in sys.argv[1:] or ("mcu", "pico"):
            main(word, Path(scratch))
