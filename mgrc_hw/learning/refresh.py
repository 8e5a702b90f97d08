"""Fitting a trained run's readout again, to the rig as it is now."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mgrc_hw.drivers.calibrated import CalibratedDevice
from mgrc_hw.drivers.probes import stale_fault
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.calibrate.record import calibrate
from mgrc_hw.learning.bench import Bench
from mgrc_hw.learning.evaluation import apply, evaluate, score_rows
from mgrc_hw.learning.reservoir import Reservoir
from mgrc_hw.learning.run import trained_and_tested
from mgrc_hw.learning.trained import Trained
from mgrc_hw.storage.results import Findings
from mgrc_hw.tasks.problem import Problem, Split


def refresh(trained: Trained, bench: Reservoir, folder: Path | None) -> Findings:
    """The drive and the settings stay. A sample of the training and test rows is played again."""
    if not isinstance(bench, Bench):
        raise BadInput("This run drives no bench, so there is nothing to refresh.")
    if not (sample := trained.sample):
        raise BadInput("This run is too old to hold the rows that a refresh plays. Train it again.")
    device, notes = bench.device, []
    if isinstance(device, CalibratedDevice) and device.calibration and stale_fault(device):
        calibrate(device)
        notes.append(f"{device.bench} had moved from its calibration, and was calibrated again.")
    bench.restore(trained.model.state, {}, exactly=False)
    arrays = {key: value for key, value in sample.items() if key not in ("split", "first_outputs")}
    problem = Problem(
        **arrays, split=Split(**sample["split"]), **vars(replace(trained.layout, free_steps=0))
    )
    baselines = {}
    for name, fitted in trained.baselines.items():
        (baseline := fitted.reservoir()).restore(fitted.state, {})
        baseline.readout = fitted.readout
        baselines[name] = baseline, evaluate(problem, baseline)
    found = trained_and_tested(
        problem.noting(*notes), [bench], baselines, trained.seeds, folder, trained
    )
    assert found.recording
    recording, test = found.recording, problem.split.test
    from_old = apply(trained.model.readout, bench.replayed(recording).features(problem.stream))
    first = np.zeros_like(from_old)
    first[test] = sample["first_outputs"]
    found.summary["refresh"] = {
        "when_trained": score_rows(problem, first, test),
        "old_readout": score_rows(problem, from_old, test),
        "rig_time_s": recording.steps * recording.nodes * recording.settings.drive.slot_s,
    }
    return found
