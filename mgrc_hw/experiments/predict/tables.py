"""The CSV files that a prediction leaves."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mgrc_hw.analysis.metrics import nearest_code
from mgrc_hw.device import Floats
from mgrc_hw.experiments.predict.new_input import NewInput
from mgrc_hw.experiments.training.trained import Trained
from mgrc_hw.storage.outputs import write_csv


def write_predictions(folder: Path, trained: Trained, new: NewInput, outputs: Floats) -> Path:
    write_csv(folder / "predictions.csv", _header(trained, new), _rows(trained, new, outputs))
    return (folder / "predictions.csv").resolve()


def write_free_run(folder: Path, trained: Trained, forecasts: Floats) -> Path:
    rows = ([step, *row.tolist()] for step, row in enumerate(forecasts, start=1))
    write_csv(folder / "free_run.csv", ["steps past the end", *trained.output_names], rows)
    return (folder / "free_run.csv").resolve()


def _header(trained: Trained, new: NewInput) -> list[str]:
    ahead = f" at +{trained.horizon}" if trained.horizon else ""
    names = [f"{name}{ahead}" for name in trained.output_names]
    if trained.classes:
        names = ["decision", *(f"output {name}" for name in names)]
    time = [] if new.time_s is None else ["time_s"]
    return ["sample" if new.cases is None else "case", *time, *names]


def _rows(trained: Trained, new: NewInput, outputs: Floats) -> Iterator[list[object]]:
    classes = trained.classes
    for number, row in enumerate(outputs, start=1):
        decision = []
        if classes:
            name = classes.names[nearest_code(row[None], classes.codes)[0]]
            decision = ["" if np.isnan(row[0]) else name]
        time = [] if new.time_s is None else [float(new.time_s[number - 1])]
        which = new.case_ids[number - 1] if new.case_ids else number
        yield [which, *time, *decision, *row.tolist()]
