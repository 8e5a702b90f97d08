"""The reservoir on the bench: driving it for a task, and setting it up again for a prediction."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from mgrc_hw.acquisition import acquire
from mgrc_hw.device import DeviceInfo, Floats
from mgrc_hw.drivers.drive_check import headroom, input_extremes
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput, UnsafeDrive
from mgrc_hw.experiments.overrides import Overrides, knob_values
from mgrc_hw.experiments.training.encoding import Encoding, prepare
from mgrc_hw.storage.recording import Recording
from mgrc_hw.storage.session import SESSION
from mgrc_hw.tasks.problem import Problem

SETTING_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class BenchSetup:
    """All that made a run's states what they are."""

    bench: str
    hardware: str
    requested: dict[str, float]
    achieved: dict[str, float]
    encoding: Encoding


def record_task(
    device: GuardedDevice, problem: Problem, overrides: Overrides, seed: int, folder: Path
) -> tuple[BenchSetup, Recording]:
    """Play the whole problem, into the folder's session."""
    encoding = prepare(device, problem, overrides, seed)
    notes = {"task": problem.task, "seed": seed, "channels": problem.input_names}
    recording = record(
        device, encoding, problem.inputs, folder, notes, len(problem.training_inputs)
    )
    requested = {name: setting.requested for name, setting in recording.settings.details.items()}
    setup = BenchSetup(
        device.bench, _hardware(device.info), requested, dict(recording.settings), encoding
    )
    return setup, recording


def record(
    device: GuardedDevice,
    encoding: Encoding,
    inputs: Floats,
    folder: Path,
    notes: Mapping[str, object],
    trained_steps: int,
) -> Recording:
    """The scaling was made for inputs like the first `trained_steps`."""
    driven, mask = encoding.encode(inputs), encoding.mask
    _refuse_outliers(device, driven, mask, trained_steps)
    if len(mask) == 1:
        driven, mask = driven[:, 0], mask[0]
    scaling = {"input_scale": encoding.scale.tolist(), "input_shift": encoding.shift.tolist()}
    return acquire(device, driven, mask, session=folder / SESSION, notes={**notes, **scaling})


def _refuse_outliers(device: GuardedDevice, driven: Floats, mask: Floats, first: int) -> None:
    """The guard would refuse them too, but its remedy, a lower gamma, would be the wrong one."""
    drive = device.settings_for(mask.shape[1]).drive

    def fits(steps: int) -> bool:
        return headroom(device.info.limits, drive, *input_extremes(driven[:steps], mask)) >= 1

    if not fits(len(driven)) and fits(first):
        step = bisect_left(range(len(driven)), True, lo=first, key=lambda k: not fits(k + 1))
        raise UnsafeDrive(
            f"Sample {step - first + 1:,} after the training input (step {step:,} of the stream) "
            f"lies so far outside the trained range that the drive would pass max_drive_v in "
            f"{device.bench}. Nothing was sent. Check it and its unit, or train with a lower gamma."
        )


def states_of(recording: Recording) -> Iterator[Floats]:
    return (chunk.states for chunk in recording.chunks())


def restore(device: GuardedDevice, setup: BenchSetup, overrides: Overrides) -> None:
    """Set the bench as it was trained, and refuse it if it does not end up that way."""
    remedy = f"Use the bench that it was trained on (--bench {setup.bench}), or train again."
    if _hardware(device.info) != setup.hardware:
        raise BadInput(
            f"The run was trained on {setup.hardware}, and {device.bench} is "
            f"{_hardware(device.info)}. {remedy}"
        )
    wanted = device.info.settable(setup.requested) | knob_values(overrides)
    now = {**device.configure(**wanted), **setup.encoding.choices}
    now |= {name: overrides[name] for name in overrides.keys() & setup.encoding.choices.keys()}
    differences = [
        f"{name} is {_text(now[name])}, not {_text(value)}"
        for name, value in {**setup.achieved, **setup.encoding.choices}.items()
        if name in now and not _same(now[name], value)
    ]
    if differences:
        raise BadInput(
            f"The settings on {device.bench} differ from the trained ones: "
            f"{'; '.join(differences)}. The readout holds only for the trained settings. {remedy}"
        )


def _hardware(info: DeviceInfo) -> str:
    bits = info.reading.bits
    return f"a {info.plant} plant with {f'{bits}-bit' if bits else 'ideal'} readings"


def _same(first: float | str, second: float | str) -> bool:
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    return math.isclose(first, second, rel_tol=SETTING_TOLERANCE, abs_tol=1e-9)


def _text(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.6g}"
