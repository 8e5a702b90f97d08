"""`mgrc predict`: a trained run's answers for new input."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.analysis.metrics import nearest_code
from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.predict.new_input import NewInput, read_new_input
from mgrc_hw.experiments.training.baselines import linear_outputs
from mgrc_hw.experiments.training.bench_reservoir import reading_notes, record, restore, states_of
from mgrc_hw.experiments.training.encoding import Encoding, Overrides
from mgrc_hw.experiments.training.evaluate import Metrics, apply, as_rows, score
from mgrc_hw.experiments.training.free_running import (
    check_steps,
    edge_notes,
    free_run_on_bench,
    require_closed_loop,
)
from mgrc_hw.experiments.training.problems import MAX_GENERATED_ROWS, TaskOptions
from mgrc_hw.experiments.training.software import answer
from mgrc_hw.experiments.training.trained import Trained, load_trained
from mgrc_hw.models.esn.network import EchoStateNetwork
from mgrc_hw.storage.recording import Recording
from mgrc_hw.storage.spreadsheet import write_csv


def predict(
    run: Path,
    data: Path,
    options: TaskOptions,
    open_device: Callable[[], AbstractContextManager[GuardedDevice]],
    overrides: Overrides,
    folder: Path,
    model: str | None = None,
) -> dict[str, Any]:
    """Leaves the session and predictions.csv in `folder`, and returns the summary."""
    trained = load_trained(run, model)
    new = read_new_input(trained, data, options)
    notes, recording, ahead = list(new.notes), None, None
    history, steps = new.inputs[:, : len(trained.input_names)], options.free_run
    if steps is not None:
        _check_free_run(trained, steps)
    if trained.setup:
        with open_device() as device:
            if steps:
                require_closed_loop(device)
            outputs, recording = _on_bench(trained, new, device, overrides, folder)
            if steps:
                loop = (trained.setup.encoding, trained.readout, history, steps, trained.embedding)
                ahead = free_run_on_bench(device, *loop)
        notes += [*reading_notes(recording), *_range_notes(trained.setup.encoding, new.inputs)]
    else:
        if overrides:
            raise BadInput("--set does not apply, since this run drives no bench.")
        outputs = _in_software(trained, new)
        if steps and isinstance(trained.network, EchoStateNetwork):
            ahead = trained.network.free_run(history, steps, trained.embedding)
    baselines = {"linear": linear_outputs(trained.linear, new.inputs, new.cases)}
    notes += [] if ahead is None else edge_notes(history, ahead)
    if new.series is not None:
        if trained.by_changes:
            outputs, baselines["linear"] = outputs + new.series, baselines["linear"] + new.series
            ahead = None if ahead is None else new.series[-1] + ahead.cumsum(axis=0)
        baselines["persistence"] = new.series
    if new.cases is None and trained.washout:
        outputs[: trained.washout] = np.nan
        notes.append(f"The first {trained.washout:,} rows are the washout, and are left blank.")
    table = folder / "predictions.csv"
    write_csv(table, _header(trained, new), _rows(trained, new, outputs))
    return {
        "task": trained.task,
        "run": run.resolve(),
        "rows": len(outputs),
        "model_name": trained.model,
        "metrics": _metrics(trained, new, outputs),
        "baselines": {name: _metrics(trained, new, each) for name, each in baselines.items()},
        "notes": notes,
        "predictions": table.resolve(),
        "session": recording and recording.path,
        "free_run": None if ahead is None else _write_free_run(folder, trained, ahead),
    }


def _check_free_run(trained: Trained, steps: int) -> None:
    if not trained.runs_free:
        raise BadInput(
            "This run was trained on exact inputs, and would run away on its own forecasts. "
            "Train it again with mgrc run --free-run N."
        )
    check_steps(steps, MAX_GENERATED_ROWS)


def _range_notes(encoding: Encoding, inputs: Floats) -> list[str]:
    share = encoding.outside_trained_range(inputs).mean()
    note = (
        f"{share:.0%} of the input lies outside the trained range, where the readout may not hold."
    )
    return [note] if share >= 0.01 else []


def _metrics(trained: Trained, new: NewInput, outputs: Floats) -> Metrics | None:
    if new.targets is None:
        return None
    known = np.isfinite(new.targets.sum(axis=1))
    known[: trained.washout if new.cases is None else 0] = False
    return score(new.targets[known], outputs[known], trained.classes) if known.any() else None


def _write_free_run(folder: Path, trained: Trained, forecasts: Floats) -> Path:
    rows = ([step, *row.tolist()] for step, row in enumerate(forecasts, start=1))
    write_csv(folder / "free_run.csv", ["steps past the end", *trained.output_names], rows)
    return (folder / "free_run.csv").resolve()


def _in_software(trained: Trained, new: NewInput) -> Floats:
    if new.states is not None:
        return apply(trained.readout, [new.states])
    assert trained.network
    assert trained.probe
    lead, inputs = len(trained.probe.inputs), np.vstack([trained.probe.inputs, new.inputs])
    if new.cases is None:
        return answer(trained.network, inputs, None)[lead:]
    return answer(trained.network, inputs, new.cases + lead)


def _on_bench(
    trained: Trained, new: NewInput, device: GuardedDevice, overrides: Overrides, folder: Path
) -> tuple[Floats, Recording]:
    setup, probe = trained.setup, trained.probe
    assert setup
    assert probe
    restore(device, setup, overrides)
    lead = len(probe.inputs)
    notes = {
        "task": trained.task,
        "channels": trained.embedding.names(trained.input_names),
        "probe_steps": lead,
    }
    inputs = np.vstack([probe.inputs, new.inputs])
    recording = record(device, setup.encoding, inputs, folder, notes, lead)
    change = probe.change(trained.readout, states_of(recording))
    if change > probe.tolerance:
        raise BadInput(
            f"{device.bench} does not answer as {setup.bench} did in training: on the start of "
            f"the training input, the output is off by {change:.3g} RMS, and the limit is "
            f"{probe.tolerance:.3g}. It is another rig, it has drifted, or it was calibrated "
            "since (MGRC_CALIBRATION=off opens it uncalibrated). Train again. "
            f"The states are in {recording.path}."
        )
    if new.cases is None:
        return apply(trained.readout, states_of(recording))[lead:], recording
    return apply(trained.readout, as_rows(states_of(recording), new.cases + lead)), recording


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
        yield [number, *time, *decision, *row.tolist()]
