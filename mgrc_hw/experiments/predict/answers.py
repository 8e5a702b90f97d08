"""A trained model's raw answers to new input, from the bench or from software."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.experiments.predict.new_input import NewInput
from mgrc_hw.experiments.training.bench_reservoir import record, restore, states_of
from mgrc_hw.experiments.training.encoding import Encoding
from mgrc_hw.experiments.training.evaluate import apply, as_rows
from mgrc_hw.experiments.training.free_running import free_run_on_bench, require_closed_loop
from mgrc_hw.experiments.training.software import answer
from mgrc_hw.experiments.training.trained import Trained
from mgrc_hw.models.esn import EchoStateNetwork
from mgrc_hw.storage.recording import Recording


@dataclass(frozen=True, eq=False)
class Answers:
    outputs: Floats
    ahead: Floats | None = None
    """The free run past the end of the input, if one was asked for."""
    session: Path | None = None
    notes: Sequence[str] = ()


def answer_in_software(trained: Trained, new: NewInput, free_steps: int | None) -> Answers:
    ahead = None
    if free_steps and isinstance(trained.network, EchoStateNetwork):
        ahead = trained.network.free_run(history_in(new, trained), free_steps, trained.embedding)
    return Answers(_in_software(trained, new), ahead)


def answer_on_bench(
    trained: Trained,
    new: NewInput,
    free_steps: int | None,
    device: GuardedDevice,
    overrides: Overrides,
    folder: Path,
) -> Answers:
    assert trained.setup
    encoding, ahead = trained.setup.encoding, None
    if free_steps:
        require_closed_loop(device)
    outputs, recording = _on_bench(trained, new, device, overrides, folder)
    if free_steps:
        loop = (history_in(new, trained), free_steps, trained.embedding)
        ahead = free_run_on_bench(device, encoding, trained.readout, *loop)
    notes = [*recording.reading_notes, *_range_notes(encoding, new.inputs)]
    return Answers(outputs, ahead, recording.path, notes)


def history_in(new: NewInput, trained: Trained) -> Floats:
    """The series that a free run carries on, without its delayed copies."""
    return new.inputs[:, : len(trained.input_names)]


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


def _range_notes(encoding: Encoding, inputs: Floats) -> list[str]:
    share = encoding.outside_trained_range(inputs).mean()
    note = (
        f"{share:.0%} of the input lies outside the trained range, where the readout may not hold."
    )
    return [note] if share >= 0.01 else []
