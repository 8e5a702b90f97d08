"""A bench as a reservoir, and a calibrated bench's digital twin."""

import math
import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.acquisition import acquire, checked_stream
from mgrc_hw.bench import BenchLike, device_for, open_config
from mgrc_hw.device import Floats, Knob
from mgrc_hw.drivers.backend import BenchConfig, NodeTable
from mgrc_hw.drivers.backends import sim
from mgrc_hw.drivers.calibrated import CalibratedDevice, calibration_is_off, calibration_of
from mgrc_hw.drivers.drive_check import DriveCheck, headroom, input_extremes
from mgrc_hw.errors import BadInput, InstrumentFault, UnsafeDrive, option
from mgrc_hw.experiments import dynamics
from mgrc_hw.experiments.calibrate.record import calibrate
from mgrc_hw.experiments.calibrate.twin import Twin, twin
from mgrc_hw.experiments.overrides import ENCODING_KEYS, Overrides, knob_values
from mgrc_hw.learning.encoding import Encoding, prepare, preset_for, without_rig_preset
from mgrc_hw.learning.free_running import free_run_steps
from mgrc_hw.learning.reservoir import BENCH, Point, Range, Recorded, Reservoir
from mgrc_hw.masks import make_mask
from mgrc_hw.tasks.problem import Problem, Stream

SETTING_TOLERANCE = 1e-3
NODES_WITHOUT_TASK, STEPS_WITHOUT_TASK = 100, 2000
STABLE_GAIN = 0.9
SESSION_PAGES_BYTES = 300_000
INPUT_GAIN = "input_gain"
"""A factor on the input, which is searched in place of a gamma that only a hand can turn."""


class Bench(Reservoir):
    role, drifts, refits = "bench", True, False
    margin = 0.0
    """A free run stays within what the bench has been driven with."""
    encoding: Encoding

    def __init__(self, name: str = BENCH, bench: BenchLike = None) -> None:
        """It closes a bench that it had to open, and leaves an open one open."""
        self.name, self.device = name, device_for(bench)
        self._borrowed = self.device is bench
        self.physical = not self.device.info.simulated and self.device.info.backend != "replay"
        self.electrodes = self.device.info.electrodes
        self._idle: list[str] | None = None
        """The electrodes that showed nothing in the training stream, once that is recorded."""

    @property
    def subject(self) -> str:
        return self.device.bench

    def knobs(self) -> dict[str, Knob]:
        own = {name: Knob(name, whole=name == "nodes") for name in ENCODING_KEYS}
        return {knob.name: knob for knob in self.device.info.knobs} | own

    def configure(self, problem: Problem | None, settings: Overrides, seed: int) -> Point:
        """Without a problem, the bench keeps its own settings and gets a plain mask."""
        device, self._idle = self.device, None
        if problem is None:
            device.configure(**settings)  # type: ignore[arg-type]
            mask = make_mask(NODES_WITHOUT_TASK, seed=seed)[None]
            self.encoding = Encoding(mask, np.ones(1), np.zeros(1), {})
            return dict(device.settings_for(NODES_WITHOUT_TASK))
        try:
            self.encoding = prepare(device, problem, settings, seed)
        except BadInput as refusal:
            if device.info.backend != "replay":
                raise
            try:
                self.encoding = prepare(device, without_rig_preset(problem), settings, seed)
            except BadInput:
                raise refusal from None
        details = device.settings_for(self.encoding.mask.shape[1]).details
        chosen = {*preset_for(problem, device.info).settings, *settings}
        knobs = [k.name for k in device.info.knobs if k.name in chosen and k.control != "fixed"]
        return {name: details[name].requested for name in knobs} | self.encoding.choices

    def states(self, inputs: Iterable[Floats]) -> Iterator[Floats]:
        if self.electrodes and self._idle is None and isinstance(inputs, list):
            yield from self.record(Stream(np.vstack(inputs)), None, {}).states(inputs)
            return
        mask, driven = self.encoding.mask, map(self.encoding.encode, inputs)
        clipped = readings = 0
        with (
            checked_stream(self.device, np.vstack([*driven]), mask)
            if isinstance(inputs, list)
            else self.device.stream(driven, mask)
        ) as chunks:
            for chunk in chunks:
                clipped, readings = clipped + chunk.clipped, readings + chunk.states.size
                self.clipped_share = clipped / readings
                yield self._used(chunk.states)

    def record(self, stream: Stream, session: Path | None, notes: Mapping[str, Any]) -> Reservoir:
        encoding = self.encoding
        driven, mask = encoding.encode(stream.inputs), encoding.mask
        if len(mask) == 1:
            driven, mask = driven[:, 0], mask[0]
        scaling = {"input_scale": encoding.scale, "input_shift": encoding.shift}
        recording = acquire(self.device, driven, mask, session=session, notes={**notes, **scaling})
        if self._idle is None:
            self._idle = [*recording.idle_electrodes]
        recorded = Recorded(self.name, lambda: (self._used(c.states) for c in recording.chunks()))
        recorded.recording = recording
        return recorded

    def admit(self, stream: Stream, trained_steps: int) -> None:
        """For an outlier the guard's remedy, a lower gamma, would be the wrong one."""
        device, mask = self.device, self.encoding.mask
        driven, drive = (
            self.encoding.encode(stream.inputs),
            device.settings_for(mask.shape[1]).drive,
        )

        def passes(steps: int) -> bool:
            return headroom(device.info.limits, drive, *input_extremes(driven[:steps], mask)) < 1

        if passes(len(driven)) and not passes(trained_steps):
            step = bisect_left(range(len(driven) + 1), True, lo=trained_steps, key=passes) - 1
            raise UnsafeDrive(
                f"Sample {step - trained_steps + 1:,} after the training input (step {step:,} of "
                "the stream) lies so far outside the trained range that the drive would pass "
                f"max_drive_v in {device.bench}. Nothing was sent. Check it and its unit, or train "
                "with a lower gamma."
            )
        check = DriveCheck(device.info.limits, drive, mask, device.bench, live=False)
        check.admit(driven)
        check.finish()

    def cost(self, problem: Problem) -> dict[str, Any]:
        """With the probe and any free runs. Shots and bursts take longer than their drive."""
        mask, inputs = self.encoding.mask, self.encoding.encode(problem.inputs)
        drive, nodes = self.device.settings_for(mask.shape[1]).drive, mask.shape[1]
        steps = len(inputs) + problem.stream.span(problem.probe_rows[-1])[1]
        swing_v = max(abs(drive.gain_v * j + drive.offset_v) for j in input_extremes(inputs, mask))
        return {
            "rig_time_s": (steps + free_run_steps(problem)) * nodes * drive.slot_s,
            "disk_bytes": inputs.nbytes
            + 8 * len(inputs) * nodes * self.device.info.states_a_node
            + SESSION_PAGES_BYTES,
            "peak_drive_v": swing_v + drive.feedback_v,
            "max_drive_v": self.device.info.limits.max_drive_v,
        }

    def require_closed_loop(self) -> None:
        info = self.device.info
        if info.backend == "replay":
            raise BadInput("A replayed session answers only its recorded inputs, not forecasts.")
        if info.lookahead:
            raise BadInput(
                f"{self.subject} takes up to {info.lookahead:,} inputs before it answers the "
                f"first, so its forecasts cannot be fed back. Use {option('horizon')} to forecast "
                f"further ahead, or run free with {option('model', 'esn')}."
            )

    def describe(self, stream: Stream) -> dict[str, Any]:
        settings, calibration = self.device.configure(), calibration_of(self.device)
        notes, share = [*self.encoding.notes], self.encoding.outside_trained_range(stream.inputs)
        if share.mean() >= 0.01:
            notes.append(
                f"{share.mean():.0%} of the input lies outside the trained range, where the "
                "readout may not hold."
            )
        if self._idle:
            notes.append(f"The readout leaves out {', '.join(self._idle)}.")
        info = self.device.info
        device = {key: getattr(info, key) for key in ("identity", "simulated", "electrodes")}
        device |= {"bits": info.reading.bits, "slot_s": settings.drive.slot_s}
        return {
            "bench": self.subject,
            "settings": {**settings, **self.encoding.choices},
            "notes": notes,
            "facts": {"device": info.identity, "slot (s)": settings.drive.slot_s},
            "summary": {"device": device},
            "knobs": settings.details,
            "calibration": calibration and calibration.id,
        }

    def state(self) -> dict[str, Any]:
        settings = self.device.configure()
        return {
            "bench": self.subject,
            "hardware": self._hardware(),
            "idle_electrodes": self._idle or [],
            "requested": {name: each.requested for name, each in settings.details.items()},
            "achieved": dict(settings),
            "encoding": vars(self.encoding),
        }

    def restore(self, state: Mapping[str, Any], settings: Overrides) -> None:
        """Set the bench as it was trained, and refuse it if it does not end up that way."""
        self.encoding = Encoding(**{**state["encoding"], "notes": ()})
        choices, self._idle = self.encoding.choices, state.get("idle_electrodes", [])
        remedy = f"Use the bench that it was trained on ({option('bench', state['bench'])})"
        if self._hardware() != state["hardware"]:
            raise BadInput(
                f"The run was trained on {state['hardware']}, and {self.subject} is "
                f"{self._hardware()}. {remedy}, or train again."
            )
        wanted = self.device.info.settable(state["requested"]) | knob_values(settings)
        now = {**self.device.configure(**wanted), **choices}
        now |= {name: settings[name] for name in settings.keys() & choices.keys()}
        differences = [
            f"{name} is {_text(now[name])}, not {_text(value)}"
            for name, value in {**state["achieved"], **choices}.items()
            if name in now and not _same(now[name], value)
        ]
        if differences:
            raise BadInput(
                f"The settings on {self.subject} differ from the trained ones: "
                f"{'; '.join(differences)}. The readout holds only for the trained settings. "
                f"{remedy}, or train again."
            )

    def ranges(self, defaults: Point) -> Mapping[str, Range]:
        """Each usual range, widened to take in the default, then cut to what the knob can do."""
        info = self._searchable().info
        values = {name: value for name, value in defaults.items() if not isinstance(value, str)}
        usual = {name: Range(v / 2, 2 * v, log=True) for name, v in values.items() if v > 0}
        if info.plant == "mackey-glass":
            nodes, ideal = values.get("nodes", NODES_WITHOUT_TASK), info.reading.bits is None
            # Converters would drown a weak input. Without them, a default may well be a tiny one.
            weakest = (
                min(0.002, float(f"{values.get('gamma', 1) / 10:.3g}") or 1) if ideal else 0.03
            )
            usual = {
                "eta": Range(0.25, 2.5),
                "gamma": Range(weakest, 2, log=True),
                "bias": Range(0.002, 1.5, log=True) if ideal else Range(0, 1.5),
                "theta": Range(0.1, 10, log=True),
                "delay": Range(math.ceil(nodes / 2), math.ceil(2.5 * nodes), whole=True),
            }
        if info.electrodes:  # Within the drive that the bench file calls usual.
            gamma, bias, slot_s = (knob.usual or 0.0 for knob in info.knobs)
            usual = {
                "gamma": Range(gamma / 10, gamma, log=True),
                "bias": Range(bias - gamma, bias + gamma),
                "slot_s": Range(slot_s / 10, 3 * slot_s, log=True),
            }
        ranges = {}
        for name, span in usual.items():
            if name in values and (knob := info.knob(name)):
                value = values[name] if values[name] > 0 or not span.log else span.low
                low = max(min(span.low, value), knob.low)
                if low < (high := min(max(span.high, value), knob.high)):
                    ranges[name] = replace(span, low=low, high=high)
        return ranges

    def identity(self, defaults: Point, fixed: Point, dynamics: bool) -> dict[str, object]:
        if not isinstance(device := self.device, CalibratedDevice):
            return {"bench": self.subject}
        by_hand = device.info.knobs_by("manual")
        return {
            "--dynamics": dynamics,
            "--set": fixed,
            "settings": {name: v for name, v in defaults.items() if name not in by_hand},
            "bench": asdict(device.rig) | {"limits": asdict(device.info.limits)},
            "calibration": device.calibration and device.calibration.id,
        }

    def require_dynamics(self) -> None:
        if self.device.info.plant != "mackey-glass":
            raise BadInput(
                "Bifurcation diagrams and exponents are those of a delay loop. Name a task to "
                "sweep instead. For a shaker, mgrc shake maps the regimes."
            )
        itemgetter(*dynamics.KNOBS)(self.device.configure())  # It names one that is missing.

    def dynamics(self, problem: Problem | None, seed: int) -> tuple[dict[str, float], list[float]]:
        noise, mask = (
            np.random.default_rng(seed).random((STEPS_WITHOUT_TASK, 1)),
            self.encoding.mask,
        )
        inputs = self.encoding.encode(problem.inputs) if problem else noise
        exponents = dynamics.exponents(self.device, inputs, mask, seed)
        extrema, clipped = dynamics.undriven_extrema(self.device, mask.shape[1], seed)
        self.clipped_share = max(self.clipped_share, clipped)
        return exponents, extrema

    def copies(self) -> Callable[[], Reservoir] | None:
        device = self.device
        if not (device.info.simulated and isinstance(device, CalibratedDevice)):
            return None
        calibration = device.calibration or False
        return partial(_opened, self.name, device.config, device.bench, calibration)

    def twin(self, seed: int) -> "Reservoir | None":
        """A simulated loop with converters stands for a real one, and is treated like one."""
        info = self.device.info
        if info.simulated and (info.plant != "mackey-glass" or info.reading.bits is None):
            return None
        remedy = f"search the bench itself with {option('direct', True)}"
        return TwinBench(self._twin(seed, remedy), f"the twin of {self.subject}")

    def controls(self, seed: int) -> list[Reservoir]:
        """A simulator makes them itself, and a rig through its twin."""
        config = getattr(self.device, "config", None)
        if isinstance(config, sim.Config) and not calibration_of(self.device):
            model = Twin(config, {}, None)
        else:
            model = self._twin(seed, f"leave out {option('controls', True)}")
        changes: dict[str, dict[str, Any]] = {
            "open_loop": {"feedback": 0.0},
            "linear_node": {"node": NodeTable(kind="linear")},
        }
        return [
            TwinBench(replace(model, config=model.config.model_copy(update=change)), name, name)
            for name, change in changes.items()
        ]

    def _twin(self, seed: int, otherwise: str) -> Twin:
        """The bench is calibrated first, if it has to be."""
        device = self.device
        if device.info.plant != "mackey-glass" or not isinstance(device, CalibratedDevice):
            raise BadInput(
                f"{self.subject} has no twin, which is a model of a delay loop that has been "
                f"measured. Choose another bench, or {otherwise}."
            )
        if calibration_is_off():
            raise BadInput(f"A twin needs a calibration. Unset MGRC_CALIBRATION, or {otherwise}.")
        if not (calibration_of(device) or calibrate(device, seed=seed).record.correction):
            raise InstrumentFault(
                f"The calibration of {device.bench} left values undetermined, so it has no twin. "
                f"Run mgrc calibrate to see which, or {otherwise}."
            )
        return twin(device)

    def close(self) -> None:
        if not self._borrowed:
            self.device.close()

    def _searchable(self) -> CalibratedDevice:
        if not isinstance(self.device, CalibratedDevice):
            raise BadInput(f"{self.subject} is a session, which holds one setting. Name a bench.")
        return self.device

    def _hardware(self) -> str:
        plant, bits = self.device.info.plant, self.device.info.reading.bits
        where = f" of {', '.join(self.electrodes)}" * bool(self.electrodes)
        return f"a {plant} plant with {f'{bits}-bit' if bits else 'ideal'} readings{where}"

    def _used(self, states: Floats) -> Floats:
        """An open input wanders, which would spoil the readout and pass for the rig's drift."""
        if not self._idle:
            return states
        used = [name not in self._idle for name in self.electrodes]
        return states * np.tile(used, states.shape[1] // len(used))


class TwinBench(Bench):
    """It takes the rig's settings, and gives back settings for the rig."""

    role = "twin"

    def __init__(self, model: Twin, subject: str, name: str = BENCH) -> None:
        super().__init__(name, open_config(model.config, subject, calibration=False))
        self._model, self._borrowed = model, False

    def configure(self, problem: Problem | None, settings: Overrides, seed: int) -> Point:
        own: dict[str, Any] = dict(settings)
        if gain := own.pop(INPUT_GAIN, None):
            own |= {end: float(f"{gain * own[end]:.4g}") for end in ("input_low", "input_high")}
        mapped = self._model.settings(**own)
        if self._model.config.node.kind == "linear":
            mapped = self._linear(problem, mapped, seed)
        super().configure(problem, mapped, seed)
        return own

    def copies(self) -> Callable[[], Reservoir]:
        return partial(TwinBench, self._model, self.subject, self.name)

    def _linear(self, problem: Problem | None, settings: dict[str, float], seed: int) -> Any:
        """A stable gain, and with converters, an input that cannot reach the end of their range."""
        config, eta = self._model.config, min(settings["eta"], STABLE_GAIN)
        settings = {k: v for k, v in settings.items() if k != "p"} | {"eta": eta, "bias": 0.0}
        if config.converters and problem:
            super().configure(problem, settings, seed)
            driven = self.encoding.encode(problem.training_inputs)
            largest = max(map(abs, input_extremes(driven, self.encoding.mask)))
            room = min(config.converters.adc_range_v, config.limits.max_drive_v) / config.scale_v
            settings["gamma"] = 0.8 * room * (1 - eta) / largest
        return settings


def trained_bench(state: Mapping[str, Any], bench: BenchLike) -> BenchLike:
    """The bench to predict on: by default $MGRC_BENCH, else the one that was trained on."""
    name = state["bench"]
    still_there = name.startswith("sim") or (Path(name).suffix == ".toml" and Path(name).is_file())
    return bench or os.environ.get("MGRC_BENCH") or (name if still_there else None)


def _opened(name: str, config: BenchConfig, bench: str, calibration: Any) -> Bench:
    """A fresh simulator has the same noise each time, so the order of its uses is immaterial."""
    opened = Bench(name, open_config(config, bench, calibration=calibration))
    opened._borrowed = False
    return opened


def _same(first: float | str, second: float | str) -> bool:
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    return math.isclose(first, second, rel_tol=SETTING_TOLERANCE, abs_tol=1e-9)


def _text(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.6g}"
