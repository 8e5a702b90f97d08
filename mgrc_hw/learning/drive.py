"""A bench's trained drive: learnt on its twin, then checked and if need be refined on the rig."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.drivers.backends import sim
from mgrc_hw.drivers.drive_check import DriveCheck
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput, BadReadings, UnsafeDrive
from mgrc_hw.experiments.overrides import Overrides, number
from mgrc_hw.learning.bench import Bench
from mgrc_hw.learning.evaluation import held_out_nrmse
from mgrc_hw.learning.reservoir import Point, Reservoir
from mgrc_hw.models import drive as gradient
from mgrc_hw.models.drive import Drive, Lesson, Model, Plant
from mgrc_hw.physics.loop import Loop, LoopParameters
from mgrc_hw.physics.nonlinearity import Nonlinearity
from mgrc_hw.progress import listening, progress
from mgrc_hw.tasks.problem import Problem, Split, Stream, apart_from

KEYS = ("iterations", "drift", "refine_s")
ITERATIONS, WORK, FEWEST_ITERATIONS = 1000, 1.2e9, 300
"""By default, as many iterations as so many steps of the model allow, within these bounds."""
MAX_NODES, MAX_ETA = 1000, 2.0
AGREEMENT = 1.1
"""The rig's validation error may be this many times the twin's before the drive is refined."""
ROUNDS, ROUND_ITERATIONS, ROUND_RATE = 6, 80, 0.002


class Training:
    """One drive, from the bench's first random one on. `options` are the settings of `KEYS`."""

    def __init__(self, bench: Bench, options: Overrides, free_eta: bool, random: Point, seed: int):
        self.bench, self.free_eta, self.random, self.seed = bench, free_eta, random, seed
        self.options = {key: number(options, key) for key in KEYS if key in options}
        for key, most in zip(KEYS, (gradient.MAX_ITERATIONS, 0.2, 1e6), strict=True):
            if not 0 <= self.options.get(key, 0) <= most:
                raise BadInput(f"{key} must be from 0 to {most:g}, not {self.options[key]:g}.")
        if (nodes := bench.encoding.mask.shape[1]) > MAX_NODES:
            raise BadInput(f"A trained drive has at most {MAX_NODES:,} nodes, not {nodes:,}.")
        self.first, self.settings = bench.encoding, bench.device.configure()
        if not self.settings["gamma"]:
            raise BadInput("With gamma = 0 no input reaches the loop, so it has no drive to train.")
        self._size = max(abs(float(self.first.choices[end])) for end in ("input_low", "input_high"))
        self.found: dict[str, Any] = {}
        self.notes: list[str] = []

    def on_twin(
        self, problem: Problem, twin: Bench, drift: Callable[[Floats], Floats] | None
    ) -> None:
        """`twin` is set as the bench is. The drive is kept if it beats a random mask there."""
        rng, nodes = np.random.default_rng([self.seed, 4]), self.first.mask.shape[1]
        self.plant = self._plant(twin.device, drift)
        model = Model(
            self.plant, self._lesson(problem, for_gradient(problem, len(problem.inputs))), rng
        )
        work = min(gradient.STEPS_AT_ONCE, len(model.lesson.inputs) * nodes * model.steps.parts)
        usual = np.clip(WORK / work, FEWEST_ITERATIONS, ITERATIONS)
        iterations = max(1, int(self.options.get("iterations", usual)))
        gamma, bias, node = self.settings["gamma"], self.settings["bias"], self.plant.loop.node
        slopes = np.abs(node.slope(near := bias + np.linspace(0, 1, 101)))
        # On a flat part of the curve, such as the bottom of sin2, a weak drive is not heard.
        bias = (
            near[np.argmax(slopes > 0.7 * slopes.max())] if slopes[0] < 0.3 * slopes.max() else bias
        )
        start = Drive(
            gamma * self._size * self.first.mask, np.full(nodes, bias), self.settings["eta"]
        )
        self.drive, curve = gradient.train_anew(model, start, iterations)
        self._put(twin, self.drive)
        predicted = _validated(problem, twin) if model.forgets(self.drive) else np.inf
        configure_safely(twin, problem, self.random, self.seed)
        self.found = {
            "used": True,
            "trained_parameters": self.drive.mask.size + nodes + self.free_eta,
            "iterations": iterations,
            "drift": self.options.get("drift", 0.0),
            "validation_nrmse": {"predicted": predicted, "random_mask": _validated(problem, twin)},
            "learning_curve": curve,
            "refinements": [],
            "refine_s": 0.0,
        }
        self._put(self.bench, self.drive)
        if not predicted < self.found["validation_nrmse"]["random_mask"]:
            self._give_up(problem, "on the twin, or did not forget its past")

    def on_rig(self, problem: Problem, recorded: Reservoir) -> bool:
        """Judge the drive by the rig's own states. True if the bench is then set differently."""
        if not self.found["used"]:
            return False
        errors, first = self.found["validation_nrmse"], self.drive
        known = "measured" in errors
        errors["measured"] = held_out_nrmse(problem, self.bench, recorded)
        if known or errors["measured"] < min(
            AGREEMENT * errors["predicted"] + 0.002, errors["random_mask"]
        ):
            return False
        trial, _, rounds = self.budget(problem)
        best = self._refined(problem, trial, rounds)
        if best >= errors["random_mask"]:  # The twin may be as wrong about the random mask.
            configure_safely(self.bench, problem, self.random, self.seed)
            errors["random_mask_measured"] = _validated(trial, self.bench, self._play(trial))
            if best >= errors["random_mask_measured"]:
                self._give_up(problem, "on the rig")
                return True
            self.bench.device.configure(**self.bench.device.info.settable(self.settings))
        self._put(self.bench, self.drive)
        return self.drive is not first

    def budget(self, problem: Problem) -> tuple[Problem, float, int]:
        """What a round of refining plays, the seconds that it lasts, and the most rounds."""
        nodes = self.first.mask.shape[1]
        trial = for_gradient(problem, gradient.STEPS_AT_ONCE // nodes)
        each_s = len(trial.inputs) * nodes * self.settings.drive.slot_s
        return trial, each_s, int(self.options.get("refine_s", ROUNDS * each_s) / each_s + 1e-9)

    def drifted(self, states: Iterable[Floats], stream: Stream) -> Iterator[Floats]:
        """The states, with every second and third row moved as each end of the drift would."""
        plant, drive, start = self.plant, self.drive, 0
        reach, base = plant.tables[0].reach, replace(plant.loop, eta=drive.eta)
        u = np.linspace(-reach, reach, len(plant.tables[0].values))
        curves = [
            Nonlinearity(partial(np.interp, xp=u, fp=t.values), (-reach, reach))  # type: ignore[arg-type]
            for t in plant.tables
        ]
        loops, late = [Loop(replace(base, node=curve)) for curve in curves], np.zeros(plant.latency)
        for block in states:
            steps = start + np.arange(len(block))
            inputs = self.first.encode(stream.inputs[steps]) / self._size
            values, late = np.split(
                np.r_[late, (inputs @ drive.mask + drive.node_bias).ravel()], [block.size]
            )
            each = np.array([loop.play(values.copy()).reshape(block.shape) for loop in loops])
            rows = (
                steps
                if stream.cases is None
                else np.searchsorted(stream.cases[:, 0], steps, "right")
            )
            yield block + each[rows % len(loops), np.arange(len(block))] - each[0]
            start += len(block)

    def _refined(self, problem: Problem, trial: Problem, rounds: int) -> float:
        """Take more steps with the measured states in the forward pass. Keep the best drive."""
        model, drive = (
            Model(self.plant, self._lesson(problem, trial), np.random.default_rng([self.seed, 5])),
            self.drive,
        )
        errors, rate = self.found["refinements"], ROUND_RATE
        with progress("Refining on the rig", rounds) as advance, listening(None):
            for left in reversed(range(rounds if rounds > 1 else 0)):
                self._put(self.bench, drive)
                try:
                    recorded = self._play(trial)
                except BadReadings:  # A step that the rig clips ends the search, not the run.
                    break
                errors.append(_validated(trial, self.bench, recorded))
                if errors[-1] == min(errors):
                    assert recorded.recording
                    self.drive = drive
                    model.follow(drive, recorded.recording.states)
                else:  # The step went further than the measured states hold.
                    rate /= 4
                if not left or errors[-1] < AGREEMENT * self.found["validation_nrmse"]["predicted"]:
                    break
                drive = gradient.train(model, self.drive, ROUND_ITERATIONS, rate)[0]
                advance(1)
        return min(errors, default=self.found["validation_nrmse"]["measured"])

    def _play(self, trial: Problem) -> Reservoir:
        nodes, slot_s = (
            self.bench.encoding.mask.shape[1],
            self.bench.device.configure().drive.slot_s,
        )
        self.found["refine_s"] += len(trial.inputs) * nodes * slot_s
        return self.bench.record(trial.stream, None, {})

    def _give_up(self, problem: Problem, where: str) -> None:
        self.found["used"] = False
        self.notes.append(
            f"The trained drive validated no better than a random mask {where}. It is not used: "
            "these are the random mask's scores."
        )
        configure_safely(self.bench, problem, self.random, self.seed)

    def _put(self, bench: Bench, drive: Drive) -> None:
        if self.free_eta:
            bench.device.configure(eta=drive.eta)
        mask = drive.mask / (self.settings["gamma"] * self._size)
        bench.encoding = replace(
            self.first, mask=mask, node_bias=drive.node_bias - self.settings["bias"]
        )

    def _lesson(self, problem: Problem, trial: Problem) -> Lesson:
        rows, steps = trial.split.train, np.arange(len(trial.inputs))
        spans = (steps[:, None] + np.arange(2) if trial.cases is None else trial.cases)[rows]
        inputs, targets = (
            self.first.encode(trial.inputs[: spans[-1, 1]]) / self._size,
            trial.targets[rows],
        )
        spread = np.sqrt(targets.var(axis=0).mean()) if trial.classes else targets.std(axis=0)
        others = self.first.encode(problem.training_inputs) / self._size
        return Lesson(inputs, spans, targets / spread, trial.washout, others)

    def _plant(self, twin: GuardedDevice, drift: Callable[[Floats], Floats] | None) -> Plant:
        config, values = getattr(twin, "config", None), twin.configure()
        assert isinstance(config, sim.Config)
        knobs: dict[str, Any] = {
            name: values[name] for name in ("eta", "gamma", "bias", "theta", "delay")
        }
        loop = LoopParameters(
            **knobs, node=twin.node(), hold=bool(values["hold"]), feedback=config.feedback
        )
        etas, knob = [loop.eta] * 2, self.bench.device.info.knob("eta")
        if self.free_eta and knob:
            stable = MAX_ETA if np.isfinite(loop.node.peak) else 0.99
            etas = np.linspace(max(knob.low, 0.05), min(knob.high, stable), 9).tolist()
        rooms = [min(self._room(each, eta) for each in (self.bench.device, twin)) for eta in etas]
        highest = max(
            (eta for eta, room in zip(etas, rooms, strict=True) if room > 0), default=etas[0]
        )
        plant = Plant(
            loop,
            lambda eta: float(np.interp(eta, etas, rooms)),
            (etas[0], highest),
            config.errors.latency_slots,
            drift=drift,
        )
        if not (table := config.converters):
            return plant
        adc_v, dac_v = (
            2 * table.adc_range_v / 2**table.adc_bits,
            2 * table.dac_range_v / 2**table.dac_bits,
        )
        return replace(
            plant,
            noise=np.hypot(table.noise_v, adc_v / np.sqrt(12)) / config.scale_v,
            drive_noise=dac_v / np.sqrt(12) / config.scale_v,
            reading_limit=table.adc_range_v / config.scale_v,
        )

    def _room(self, device: GuardedDevice, eta: float) -> float:
        """The largest drive, in units of x, that the guard admits however it jumps about."""
        low, high = 0.0, 8.0
        settings = device.configure(eta=eta) if self.free_eta else device.configure()
        worst = np.array([[1.0], [-1.0], [1.0], [-1.0]])
        for _ in range(12):
            size = (low + high) / 2
            check = DriveCheck(device.info.limits, settings.drive, np.ones((1, 1)), "", live=False)
            try:
                check.admit((size * worst - settings["bias"]) / settings["gamma"])
                check.finish()
                low = size
            except UnsafeDrive:
                high = size
        return 0.98 * low


def configure_safely(bench: Bench, problem: Problem, point: Point, seed: int) -> None:
    """A rival that the guard would refuse is weakened, as its user would weaken it."""
    weakened = {"input_low", "input_high", *{"eta"} & {*bench.device.info.knobs_by("software")}}
    for _ in range(20):
        bench.configure(problem, point, seed, anew=False)
        with suppress(UnsafeDrive):
            bench.admit(problem.stream, len(problem.inputs))
            break
        point = {k: 0.85 * float(v) if k in weakened else v for k, v in point.items()}


def for_gradient(problem: Problem, most_steps: int) -> Problem:
    """The training rows that no other part's inputs still echo in, then the validation rows."""
    split = problem.split.with_validation()
    train, others = split.train, np.sort(np.r_[split.validation, split.test])
    if problem.cases is None:
        reach = problem.washout // 2
        train = apart_from(train - reach - 1, others, reach) + reach + 1
    most = max(2, most_steps * len(problem.targets) // len(problem.inputs))
    short = Split(train[:most], split.validation[:most])
    for name, rows in (("rows that teach it", short.train), ("rows that validate it", short.test)):
        varies = np.ptp(problem.targets[rows], axis=0)
        if not (varies.any() if problem.classes else varies.all()):
            raise BadInput(
                f"The training part is divided for a trained drive, and a target is constant over "
                f"the {len(rows):,} {name}. Give more training rows, or keep to a random mask."
            )
    return problem.shortened(short)


def _validated(problem: Problem, bench: Bench, recorded: Reservoir | None = None) -> float:
    """The error on the validation rows, or where there are none, on those that stand for them."""
    split = problem.split
    rows = split.validation if len(split.validation) else split.test
    try:
        with listening(None):
            return held_out_nrmse(problem, bench, recorded or bench, rows)
    except (BadReadings, UnsafeDrive):
        return np.inf
