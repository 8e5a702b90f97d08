"""A trained run's answers for new data, scored where that has targets that were not trained on."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option, whole
from mgrc_hw.learning.evaluation import apply, score
from mgrc_hw.learning.free_running import run_free
from mgrc_hw.learning.reservoir import Reservoir
from mgrc_hw.learning.trained import Trained
from mgrc_hw.storage.outputs import write_csv
from mgrc_hw.storage.results import Findings, Unsaved, kept_session
from mgrc_hw.storage.session import SESSION
from mgrc_hw.tasks.new_data import NewData
from mgrc_hw.tasks.problem import Layout, Stream
from mgrc_hw.tasks.task import MAX_GENERATED_ROWS


def predict(
    trained: Trained, reservoir: Reservoir, new: NewData, free_run: int | None, folder: Path | None
) -> Findings:
    """`reservoir` has been restored to its trained state."""
    layout, probe, files = trained.layout, trained.probe, list[Unsaved]()
    if free_run is not None:
        _check_free_run(layout, reservoir, free_run)
    stream, lead = _after(probe.stream, new.stream), len(probe.stream.inputs)
    reservoir.admit(stream, lead)
    notes = {"task": layout.task, "channels": layout.embedding.names(layout.input_names)}
    recorded = reservoir.record(stream, folder and folder / SESSION, notes | {"probe_steps": lead})
    session = kept_session(recorded.recording, SESSION, files)
    raw = {"model": apply(trained.model.readout, recorded.features(stream))}
    if reservoir.drifts:
        probe.require_unchanged(reservoir, trained.model, raw["model"])
    for name, fitted in trained.baselines.items():
        (baseline := fitted.reservoir()).restore(fitted.state, {})
        raw[name] = apply(fitted.readout, baseline.features(stream))
    count = len(new.stream.inputs if new.stream.cases is None else new.stream.cases)
    level = new.series if layout.by_changes and new.series is not None else 0.0
    answers = {name: outputs[-count:] + level for name, outputs in raw.items()}
    answers |= {} if new.series is None else {"persistence": new.series}
    described = reservoir.describe(new.stream)
    remarks = [*new.notes, *described["notes"]]
    remarks += recorded.recording.reading_notes if recorded.recording else []
    if blank := layout.washout if new.stream.cases is None else 0:
        answers["model"][:blank] = np.nan
        remarks.append(f"The first {blank:,} rows are the washout, and are left blank.")
    rows = _scored_rows(trained, new, blank, remarks)
    fits = {"model": trained.model, **trained.baselines}
    classes = {name: fitted.classes(layout) for name, fitted in fits.items()}
    layout = replace(layout, classes=classes["model"])
    metrics = {
        name: score(new.targets[rows], outputs[rows], classes.get(name))
        if new.targets is not None and len(rows) > 1
        else None
        for name, outputs in answers.items()
    }
    files.append(
        table := Unsaved("predictions.csv", partial(_write, layout, new, answers["model"]))
    )
    summary = {
        "task": layout.task,
        "rows": count,
        "scored_rows": len(rows),
        "model_name": trained.model.name,
        "metrics": metrics.pop("model"),
        "baselines": metrics,
        "notes": remarks,
        "predictions": table,
        "session": session,
        "calibration": described.get("calibration"),
        "free_run": None,
    }
    details = {"layout": layout, "predictions": answers["model"], "targets": new.targets}
    if layout.classes:
        details["decided"] = np.where(
            np.isnan(answers["model"][:, 0]), -1, layout.classes.decide(answers["model"])
        )
    if free_run:
        details["free_run"] = ahead = _ahead(trained, reservoir, new, free_run, remarks)
        lines = [[step, *row] for step, row in enumerate(ahead.tolist(), start=1)]
        header = ["steps past the end", *layout.output_names]
        files.append(Unsaved("free_run.csv", partial(write_csv, header=header, rows=lines)))
        summary["free_run"] = files[-1]
    return Findings("predict", summary, details, files)


def _after(first: Stream, second: Stream) -> Stream:
    def joined(name: str, shift: int = 0) -> Any:
        early, late = getattr(first, name), getattr(second, name)
        return None if late is None else np.vstack([early, late + shift])

    return Stream(joined("inputs"), joined("cases", len(first.inputs)), joined("measured"))


def _scored_rows(trained: Trained, new: NewData, blank: int, notes: list[str]) -> Indices:
    if new.targets is None:
        return np.arange(0)
    layout, targets = trained.layout, new.targets
    known = np.flatnonzero(np.isfinite(targets.sum(axis=1)))
    if trained.seen is None:
        notes.append(
            "This model is too old to know its training data. On that, a score is no test."
        )
        return known[known >= blank]
    if layout.by_changes and new.series is not None:
        targets = targets - new.series
    seen, known = trained.seen.among(layout, new.stream, targets, known), known[known >= blank]
    if len(fresh := np.setdiff1d(known, seen)) < len(known):
        notes.append(
            f"{len(known) - len(fresh):,} of these rows were trained on, and are not scored. "
            f"That leaves {len(fresh):,}."
        )
    return fresh


def _check_free_run(layout: Layout, reservoir: Reservoir, steps: int) -> None:
    if not layout.horizon:
        raise BadInput(f"{option('free_run')} does not apply to a {layout.task} run.")
    if not layout.free_steps:
        raise BadInput(
            "This run was trained on exact inputs, and would run away on its own forecasts. "
            f"Train it again with {option('free_run')}."
        )
    whole("free_run", steps, 1, MAX_GENERATED_ROWS)
    reservoir.require_closed_loop()


def _ahead(
    trained: Trained, reservoir: Reservoir, new: NewData, steps: int, notes: list[str]
) -> Floats:
    layout, inputs = trained.layout, new.stream.inputs
    ahead = run_free(layout, reservoir, trained.model.readout, inputs, steps)
    history = inputs[:, : ahead.shape[1]]
    outside = ((ahead <= history.min(axis=0)) | (ahead >= history.max(axis=0))).any(axis=1)
    if outside.any():
        notes.append(
            f"From step {outside.argmax() + 1:,} on, {outside.sum():,} steps of the free run reach "
            "the edge of the range that its input has covered, and are held there."
        )
    assert new.series is not None
    return new.series[-1] + ahead.cumsum(axis=0) if layout.by_changes else ahead


def _write(layout: Layout, new: NewData, outputs: Floats, path: Path) -> None:
    classes, ahead = layout.classes, f" at +{layout.horizon}" if layout.horizon else ""
    names = [f"{name}{ahead}" for name in layout.output_names]
    names = ["decision", *(f"output {name}" for name in names)] if classes else names

    def rows() -> Iterator[list[object]]:
        for index, row in enumerate(outputs):
            line: list[object] = [new.case_ids[index] if new.case_ids else index + 1]
            line += [] if new.time_s is None else [float(new.time_s[index])]
            if classes:
                decision = classes.names[classes.decide(row[None])[0]]
                line.append("" if np.isnan(row[0]) else decision)
            yield [*line, *row.tolist()]

    time = [] if new.time_s is None else ["time_s"]
    write_csv(path, ["sample" if new.stream.cases is None else "case", *time, *names], rows())
