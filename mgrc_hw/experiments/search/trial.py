"""What is done on a bench at each point. The test part is never played."""

from dataclasses import dataclass, replace

import numpy as np

from mgrc_hw.bench import Opener
from mgrc_hw.device import DeviceInfo, Floats
from mgrc_hw.drivers.drive_check import DriveCheck
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput, UnsafeDrive
from mgrc_hw.experiments.overrides import knob_values
from mgrc_hw.experiments.search.axes import Point
from mgrc_hw.experiments.search.dynamics import exponents, undriven_extrema
from mgrc_hw.experiments.search.playing import play
from mgrc_hw.experiments.search.subject import Outcome, refusal
from mgrc_hw.experiments.training.encoding import prepare
from mgrc_hw.experiments.training.evaluate import as_rows, train
from mgrc_hw.experiments.training.presets import preset_for
from mgrc_hw.experiments.training.problems import load_problem
from mgrc_hw.experiments.training.task_options import TaskOptions
from mgrc_hw.masks import make_mask
from mgrc_hw.tasks.problem import Problem

NODES_WITHOUT_TASK = 100
STEPS_WITHOUT_TASK = 2000


@dataclass(frozen=True, eq=False)
class Trial:
    problem: Problem | None
    fixed: Point
    seed: int
    dynamics: bool = False

    def on_copy(self, opener: Opener, point: Point) -> Outcome:
        """A fresh simulator has the same noise each time, so the order of points is immaterial."""
        with opener() as device:
            return self.on(device, point)

    def on(self, device: GuardedDevice, point: Point) -> Outcome:
        # A knob that nobody turns is no property of the point, so that error stops the job.
        device.configure(**knob_values(by_hand(device.info, point)))
        try:
            settings, inputs, mask = self.set_up(device, point)
            outcome = Outcome(settings=settings)
            if self.problem:
                _admit(device, inputs, mask)
                outcome = _validated(device, self.problem, inputs, mask, outcome)
            if self.dynamics and outcome.status != "latched":
                nodes = mask.shape[1]
                rates = exponents(device.settings_for(nodes), inputs, mask, self.seed)
                extrema, clipped = undriven_extrema(device, nodes, self.seed)
                outcome = replace(_marked(outcome, clipped), exponents=rates, extrema=extrema)
        except (BadInput, UnsafeDrive) as error:
            return refusal(error)
        return outcome

    def set_up(self, device: GuardedDevice, point: Point) -> tuple[Point, Floats, Floats]:
        """Configure the device. Return the complete settings, the inputs and the mask."""
        overrides = self.fixed | point
        if self.problem is None:
            inputs = np.random.default_rng(self.seed).random((STEPS_WITHOUT_TASK, 1))
            mask = make_mask(NODES_WITHOUT_TASK, seed=self.seed)[None]
            device.configure(**overrides)  # type: ignore[arg-type]
            return dict(device.settings_for(NODES_WITHOUT_TASK)), inputs, mask
        encoding = prepare(device, self.problem, overrides, self.seed)
        details = device.settings_for(encoding.mask.shape[1]).details
        chosen = {*preset_for(self.problem.task, device.info).settings, *overrides}
        settings: Point = {
            knob.name: details[knob.name].requested
            for knob in device.info.knobs
            if knob.name in chosen and knob.control != "fixed"
        }
        return settings | encoding.choices, encoding.encode(self.problem.inputs), encoding.mask


def make_trial(
    task: str | None, options: TaskOptions, fixed: Point, seed: int, dynamics: bool = False
) -> Trial:
    """Without a task, there are only the dynamics to measure."""
    if task is None:
        if options.given():
            raise BadInput("Options that describe data need a task, as in: mgrc sweep forecast.")
        return Trial(None, fixed, seed, dynamics=True)
    problem = load_problem(task, seed, options)
    if problem.measured:
        raise BadInput("States that were measured elsewhere have no settings. Leave out --states.")
    return Trial(problem, fixed, seed, dynamics)


def by_hand(info: DeviceInfo, point: Point) -> Point:
    return {name: value for name, value in point.items() if name in info.knobs_by("manual")}


def _admit(device: GuardedDevice, inputs: Floats, mask: Floats) -> None:
    """A point is of no use if the guard would refuse it once the test part is played too."""
    drive = device.settings_for(mask.shape[1]).drive
    check = DriveCheck(device.info.limits, drive, mask, device.bench, live=False)
    check.admit(inputs)
    check.finish()


def _validated(
    device: GuardedDevice, problem: Problem, inputs: Floats, mask: Floats, outcome: Outcome
) -> Outcome:
    training = inputs[: len(problem.training_inputs)]
    readout, health = play(
        device, training, mask, lambda states: train(problem, as_rows(states, problem.cases))
    )
    if health.latched:
        reason = "The reading stood still. The node is latched or dead, or gamma is too small."
        return replace(outcome, status="latched", reason=reason)
    scored = replace(outcome, validation_nrmse=readout.validation_nrmse_)
    return _marked(scored, health.clipped_share)


def _marked(outcome: Outcome, clipped_share: float) -> Outcome:
    if clipped_share <= outcome.clipped_share:
        return outcome
    reason = f"{clipped_share:.2%} of the readings were clipped. Lower gamma, eta or bias."
    return replace(outcome, status="clipped", reason=reason, clipped_share=clipped_share)
