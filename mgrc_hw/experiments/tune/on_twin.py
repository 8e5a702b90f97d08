"""A real bench's digital twin as the subject of a search."""

from dataclasses import replace
from functools import partial
from typing import Any

from mgrc_hw.bench import open_config
from mgrc_hw.device import DeviceInfo
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.experiments.calibrate.twin import Twin, twin
from mgrc_hw.experiments.search.axes import Point, Range
from mgrc_hw.experiments.search.subject import Outcome, Subject
from mgrc_hw.experiments.search.trial import Trial

INPUT_GAIN = "input_gain"
"""A factor on the input, which is searched in place of a gamma that only a hand can turn."""


def needs_twin(info: DeviceInfo) -> bool:
    """A simulated loop with converters stands for a real one, and is treated like one."""
    return not info.simulated or (info.plant == "mackey-glass" and info.reading.bits is not None)


def twin_subject(device: GuardedDevice, bench: Subject, trial: Trial) -> Subject:
    """It has the bench's settings and ranges, and its outcomes hold settings for the bench."""
    measure, name = partial(_measure, twin(device), trial), f"the twin of {bench.name}"
    subject = replace(bench, name=name, measure=measure, parallel=True, role="twin")
    if "gamma" not in bench.by_hand or bench.fixed.keys() & {"input_low", "input_high"}:
        return subject
    return replace(
        subject,
        defaults=bench.defaults | {INPUT_GAIN: 1.0},
        names=[*bench.names, INPUT_GAIN],
        ranges={**bench.ranges, INPUT_GAIN: Range(0.1, 10, log=True)},
    )


def _measure(model: Twin, trial: Trial, point: Point) -> Outcome:
    settings: dict[str, Any] = dict(point)
    if gain := settings.pop(INPUT_GAIN, None):
        settings |= {
            end: float(f"{gain * settings[end]:.4g}") for end in ("input_low", "input_high")
        }
    opener = partial(open_config, model.config, "the twin", calibration=False)
    return replace(trial.on_copy(opener, {**model.settings(**settings)}), settings=settings)
