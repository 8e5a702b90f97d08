"""A bench together with a simulator of it: its twin, its controls and its trained drive."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mgrc_hw.bench import open_config
from mgrc_hw.device import Floats, Knob
from mgrc_hw.drivers.backend import NodeTable
from mgrc_hw.drivers.backends import sim
from mgrc_hw.drivers.calibrated import CalibratedDevice, calibration_is_off, calibration_of
from mgrc_hw.drivers.drive_check import input_extremes
from mgrc_hw.errors import BadInput, BadReadings, InstrumentFault, UnsafeDrive, option
from mgrc_hw.experiments.calibrate.record import calibrate
from mgrc_hw.experiments.calibrate.twin import Twin, drift_of, twin
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.learning.bench import Bench
from mgrc_hw.learning.drive import KEYS, Training, configure_safely, for_gradient
from mgrc_hw.learning.reservoir import BENCH, Point, Range, Reservoir, as_rows
from mgrc_hw.masks import TRAINED
from mgrc_hw.storage.settings_file import SETTINGS
from mgrc_hw.tasks.problem import Problem, Stream

STABLE_GAIN = 0.9
INPUT_GAIN = "input_gain"
"""A factor on the input, which is searched in place of a gamma that only a hand can turn."""
RANDOM_MASK = "random_mask"
_UNTRAINED = "keep to a random mask"
_CONTROLS: dict[str, dict[str, Any]] = {
    "open_loop": {"feedback": 0.0},
    "linear_node": {"node": NodeTable(kind="linear")},
}


class ModelledBench(Bench):
    training: Training | None = None
    _seed = 0

    def knobs(self) -> dict[str, Knob]:
        return super().knobs() | {key: Knob(key, whole=key == "iterations") for key in KEYS}

    def configure(
        self, problem: Problem | None, settings: Overrides, seed: int, anew: bool = True
    ) -> Point:
        """Without `anew`, what is known of the drive's training is kept."""
        own = {key: value for key, value in settings.items() if key not in KEYS}
        if anew:
            self.training, self._seed = None, seed
            if isinstance(self.device, CalibratedDevice):
                self.device.allowed_drift = 0.0
            self.fits_targets = self.needs_validation = self.refits = own.get("mask") == TRAINED
        if own.get("mask") != TRAINED or problem is None:
            for key in settings.keys() - own.keys():
                raise BadInput(
                    f"{key} is for a trained drive. Add {option('settings', {'mask': TRAINED})}."
                )
            return super().configure(problem, own, seed)
        if self.device.info.backend == "replay":
            raise BadInput(
                "A session cannot answer a new drive. To replay a trained run, give the drive that "
                f"it left: {option('settings')} with the {SETTINGS} in its folder."
            )
        self._require_twin(_UNTRAINED)
        for_gradient(problem, len(problem.inputs))  # It may refuse, before anything is played.
        point = super().configure(problem, own, seed)
        # The rival has as many nodes and the same kind of feedback, at the task's usual settings.
        rival: Point = {key: point[key] for key in ("nodes", "hold") if key in point}
        rival = super().configure(problem, rival, seed)
        super().configure(problem, own, seed)
        free_eta = "eta" not in own and "eta" in self.device.info.knobs_by("software")
        self.training, self._point = Training(self, settings, free_eta, rival, seed), point
        return {
            k: v for k, v in point.items() if k != "eta" or not free_eta
        } | self.training.options

    def fit(self, problem: Problem) -> None:
        if not (training := self.training):
            return
        with self._for_training(problem) as simulated:
            share = training.options.get("drift")
            assert isinstance(self.device, CalibratedDevice)
            training.on_twin(problem, simulated, drift_of(self.device, share) if share else None)
        self.fits_targets = training.found["used"]

    def improved(self, problem: Problem, recorded: Reservoir) -> bool:
        changed = bool(self.training and self.training.on_rig(problem, recorded))
        self.fits_targets = bool(self.training and self.training.found["used"])
        return changed

    def training_features(self, source: Reservoir, stream: Stream) -> Iterator[Floats]:
        training = self.training
        if not (training and training.found.get("used") and training.plant.drift):
            return source.features(stream)
        return as_rows(training.drifted(source.states([stream.inputs]), stream), stream.cases)

    def describe(self, stream: Stream) -> dict[str, Any]:
        described = super().describe(stream)
        if training := self.training:
            described["summary"]["drive"] = training.found
            described["notes"] += training.notes
        return described

    def state(self) -> dict[str, Any]:
        used = self.training and self.training.found["used"]
        return super().state() | (
            {"drift": self.training.found["drift"]} if self.training and used else {}
        )

    def cost(self, problem: Problem) -> dict[str, Any]:
        """A drive that is yet to be trained may go as far as the guard lets it."""
        found = super().cost(problem)
        if self.training and not self.training.found:
            found["peak_drive_v"] = found["max_drive_v"]
            # After the rounds, the random mask may be tried, and the whole run is played again.
            _, each_s, rounds = self.training.budget(problem)
            found["refining_s"] = (rounds + 1) * each_s + found["rig_time_s"]
        return found

    def ranges(self, defaults: Point) -> Mapping[str, Range]:
        """A trained drive leaves only the timing to search."""
        usual = super().ranges(defaults)
        return {k: v for k, v in usual.items() if not self.training or k in ("theta", "delay")}

    def identity(self, defaults: Point, fixed: Point, dynamics: bool) -> dict[str, object]:
        self._calibrate_for_training()
        return super().identity(defaults, fixed, dynamics)

    def copies(self) -> Callable[[], Reservoir] | None:
        self._calibrate_for_training()
        return super().copies()

    def twin(self, seed: int) -> Reservoir | None:
        """A simulated loop with converters stands for a real one, and is treated like one."""
        info, self._seed = self.device.info, seed
        if info.simulated and (info.plant != "mackey-glass" or info.reading.bits is None):
            return None
        remedy = f"search the bench itself with {option('direct', True)}"
        return TwinBench(self._own_twin(remedy), f"the twin of {self.subject}")

    def controls(self, wanted: bool) -> list[Reservoir]:
        """A simulator makes them itself, and a rig through its twin."""
        changes = dict(_CONTROLS if wanted else {})
        changes |= {RANDOM_MASK: {}} if self.training else {}
        if not changes:
            return []
        config = getattr(self.device, "config", None)
        if isinstance(config, sim.Config) and not (calibration_of(self.device) or self.training):
            model = Twin(config, {}, None)
        else:
            model = self._own_twin(
                _UNTRAINED if self.training else f"leave out {option('controls', True)}"
            )
        return [
            TwinBench(replace(model, config=model.config.model_copy(update=change)), name, name)
            for name, change in changes.items()
        ]

    def control_settings(self, control: str, point: Point) -> Point:
        return self.training.random if self.training and control == RANDOM_MASK else point

    def _for_training(self, problem: Problem) -> "TwinBench":
        """A twin counts as noise all that it fails to predict. What repeats can be learnt."""

        def opened(model: Twin) -> TwinBench:
            simulated = TwinBench(model, f"the twin of {self.subject}")
            simulated.configure(problem, self._point | {"mask": "uniform"}, self._seed)
            return simulated

        def scatter(bench: Bench) -> float:
            first, again = (np.vstack([*bench.states([inputs])]) for _ in range(2))
            return float(np.std((first - again)[len(inputs) // 2 :]))

        model = self._own_twin(_UNTRAINED)
        if self.physical and (table := model.config.converters):
            inputs = problem.training_inputs[: 20 + 2000 // self.encoding.mask.shape[1]]
            with opened(model) as simulated, suppress(UnsafeDrive, BadReadings):
                if (own := scatter(self)) < 0.7 * (modelled := scatter(simulated)):
                    table = table.model_copy(update={"noise_v": table.noise_v * own / modelled})
            model = replace(model, config=model.config.model_copy(update={"converters": table}))
        return opened(model)

    def _calibrate_for_training(self) -> None:
        """Now, so that copies of the bench do not each make a calibration of their own."""
        if self.training:
            self._own_twin(_UNTRAINED)

    def _require_twin(self, otherwise: str) -> None:
        if self.device.info.plant != "mackey-glass" or not isinstance(
            self.device, CalibratedDevice
        ):
            kind = (
                "a session"
                if self.device.info.backend == "replay"
                else f"a {self.device.info.plant}"
            )
            raise BadInput(
                f"{self.subject} has no twin. That is a model of a delay loop that can be "
                f"measured, and this is {kind}. Choose another bench, or {otherwise}."
            )

    def _own_twin(self, otherwise: str) -> Twin:
        """An exact simulator is its own. Any other bench is calibrated first, if it has to be."""
        self._require_twin(otherwise)
        device, config = self.device, getattr(self.device, "config", None)
        exact = isinstance(config, sim.Config) and config.errors == sim.ErrorsTable()
        if (
            isinstance(config, sim.Config)
            and exact
            and not (config.converters or calibration_of(device))
        ):
            return Twin(config, {}, None)
        if calibration_is_off():
            raise BadInput(f"A twin needs a calibration. Unset MGRC_CALIBRATION, or {otherwise}.")
        if not (calibration_of(device) or calibrate(device, seed=self._seed).record.correction):
            raise InstrumentFault(
                f"The calibration of {device.bench} left values undetermined, so it has no twin. "
                f"Run mgrc calibrate to see which, or {otherwise}."
            )
        return twin(device)


class TwinBench(ModelledBench):
    """It takes the rig's settings, and gives back settings for the rig."""

    role = "twin"

    def __init__(self, model: Twin, subject: str, name: str = BENCH) -> None:
        super().__init__(name, open_config(model.config, subject, calibration=False))
        self._model, self._borrowed = model, False

    def configure(
        self, problem: Problem | None, settings: Overrides, seed: int, anew: bool = True
    ) -> Point:
        own: dict[str, Any] = dict(settings)
        if self.name == RANDOM_MASK and problem and anew:
            configure_safely(self, problem, own, seed)
            return own
        if gain := own.pop(INPUT_GAIN, None):
            own |= {end: float(f"{gain * own[end]:.4g}") for end in ("input_low", "input_high")}
        mapped = self._model.settings(**own)
        mapped = {k: v for k, v in mapped.items() if k != "p" or self.device.info.knob("p")}
        if self._model.config.node.kind == "linear":
            mapped = self._linear(problem, mapped, seed)
        super().configure(problem, mapped, seed, anew)
        return own

    def copies(self) -> Callable[[], Reservoir]:
        return partial(TwinBench, self._model, self.subject, self.name)

    def _own_twin(self, otherwise: str) -> Twin:
        return self._model

    def _linear(self, problem: Problem | None, settings: dict[str, Any], seed: int) -> Any:
        """A stable gain, and with converters, an input that cannot reach the end of their range."""
        config, eta = self._model.config, min(settings.get("eta", STABLE_GAIN), STABLE_GAIN)
        settings = settings | {"bias": 0.0} | ({"eta": eta} if "eta" in settings else {})
        if config.converters and problem:
            Bench.configure(
                self, problem, {k: v for k, v in settings.items() if k not in KEYS}, seed
            )
            driven = self.encoding.encode(problem.training_inputs)
            largest = np.abs(input_extremes(driven, self.encoding.mask)).max()
            room = min(config.converters.adc_range_v, config.limits.max_drive_v) / config.scale_v
            settings["gamma"] = float(0.8 * room * (1 - eta) / largest)
        return settings
