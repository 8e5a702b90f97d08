"""From a run's folder and a new file to predictions, scored where the file has the targets."""

from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.bench import Opener
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.experiments.predict.answers import (
    Answers,
    answer_in_software,
    answer_on_bench,
    history_in,
)
from mgrc_hw.experiments.predict.new_input import NewInput, read_new_input
from mgrc_hw.experiments.predict.tables import write_free_run, write_predictions
from mgrc_hw.experiments.training.baselines import linear_outputs
from mgrc_hw.experiments.training.evaluate import Metrics, score
from mgrc_hw.experiments.training.free_running import (
    check_steps,
    edge_notes,
)
from mgrc_hw.experiments.training.problems import MAX_GENERATED_ROWS
from mgrc_hw.experiments.training.task_options import TaskOptions
from mgrc_hw.experiments.training.trained import Trained, load_trained


def predict(
    run: Path,
    data: Path,
    options: TaskOptions,
    open_device: Opener,
    overrides: Overrides,
    folder: Path,
    model: str | None = None,
) -> dict[str, Any]:
    """Leaves the session and predictions.csv in `folder`, and returns the summary."""
    trained = load_trained(run, model)
    new = read_new_input(trained, data, options)
    if options.free_run is not None:
        _check_free_run(trained, options.free_run)
    if trained.setup:
        with open_device() as device:
            answers = answer_on_bench(trained, new, options.free_run, device, overrides, folder)
    elif overrides:
        raise BadInput("--set does not apply, since this run drives no bench.")
    else:
        answers = answer_in_software(trained, new, options.free_run)
    return {"task": trained.task, "run": run.resolve(), **_scored(trained, new, answers, folder)}


def _scored(trained: Trained, new: NewInput, answers: Answers, folder: Path) -> dict[str, Any]:
    outputs, ahead, notes = answers.outputs, answers.ahead, [*new.notes, *answers.notes]
    baselines = {"linear": linear_outputs(trained.linear, new.inputs, new.cases)}
    notes += [] if ahead is None else edge_notes(history_in(new, trained), ahead)
    if new.series is not None:
        if trained.by_changes:
            outputs, baselines["linear"] = outputs + new.series, baselines["linear"] + new.series
            ahead = None if ahead is None else new.series[-1] + ahead.cumsum(axis=0)
        baselines["persistence"] = new.series
    if new.cases is None and trained.washout:
        outputs[: trained.washout] = np.nan
        notes.append(f"The first {trained.washout:,} rows are the washout, and are left blank.")
    return {
        "rows": len(outputs),
        "model_name": trained.model,
        "metrics": _metrics(trained, new, outputs),
        "baselines": {name: _metrics(trained, new, each) for name, each in baselines.items()},
        "notes": notes,
        "predictions": write_predictions(folder, trained, new, outputs),
        "session": answers.session,
        "free_run": None if ahead is None else write_free_run(folder, trained, ahead),
    }


def _check_free_run(trained: Trained, steps: int) -> None:
    if not trained.runs_free:
        raise BadInput(
            "This run was trained on exact inputs, and would run away on its own forecasts. "
            "Train it again with mgrc run --free-run N."
        )
    check_steps(steps, MAX_GENERATED_ROWS)


def _metrics(trained: Trained, new: NewInput, outputs: Floats) -> Metrics | None:
    if new.targets is None:
        return None
    known = np.isfinite(new.targets.sum(axis=1))
    known[: trained.washout if new.cases is None else 0] = False
    return score(new.targets[known], outputs[known], trained.classes) if known.any() else None
