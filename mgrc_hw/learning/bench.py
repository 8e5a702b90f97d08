"""A bench as a reservoir."""

import logging
import math
import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.acquisition import Waiting, acquire, checked_stream
from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.bench import BUILT_IN, BenchLike, device_for, open_config
from mgrc_hw.device import Floats, Knob
from mgrc_hw.drivers.backend import BenchConfig
from mgrc_hw.drivers.calibrated import CalibratedDevice, calibration_of
from mgrc_hw.drivers.drive_check import DriveCheck, headroom, input_extremes
from mgrc_hw.drivers.readout import CannotCompute, Readout, Samples
from mgrc_hw.errors import BadInput, UnsafeDrive, option
from mgrc_hw.experiments import dynamics
from mgrc_hw.experiments.overrides import ENCODING_KEYS, Overrides, knob_values
from mgrc_hw.learning.encoding import Encoding, prepare, preset_for, without_rig_preset
from mgrc_hw.learning.free_running import free_run_steps
from mgrc_hw.learning.reservoir import BENCH, Live, Point, Range, Recorded, Reservoir
from mgrc_hw.masks import make_mask, with_node_bias
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.progress import progress
from mgrc_hw.storage.recording import Recording
from mgrc_hw.tasks.problem import Problem, Stream

SETTING_TOLERANCE = 1e-3
NODES_WITHOUT_TASK, STEPS_WITHOUT_TASK = 100, 2000
SESSION_PAGES_BYTES = 300_000
MOST_OUTSIDE, FEWEST_OUTSIDE = 0.01, 5
"""The share of steps, and in a live stream their number, from which this is said."""
_OUTSIDE = "input lies outside the trained range, where the readout may not hold."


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

    def configure(
        self, problem: Problem | None, settings: Overrides, seed: int, anew: bool = True
    ) -> Point:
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
        chosen = {*preset_for(problem, device.info, settings.get("mask")).settings, *settings}
        knobs = [k.name for k in device.info.knobs if k.name in chosen and k.control != "fixed"]
        return {name: details[name].requested for name in knobs} | self.encoding.choices

    def states(self, inputs: Iterable[Floats]) -> Iterator[Floats]:
        if self.electrodes and self._idle is None and isinstance(inputs, list):
            yield from self.record(Stream(np.vstack(inputs)), None, {}).states(inputs)
            return
        mask = self._played(np.empty((0, len(self.encoding.mask))))[1]
        driven = (self._played(block)[0] for block in inputs)
        clipped = readings = 0
        with (
            checked_stream(self.device, np.vstack([*driven]), mask)
            if isinstance(inputs, list)
            else self.device.stream(driven, mask, wait=True)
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
        notes, bias = self._with_scaling(notes), encoding.node_bias
        recording = acquire(self.device, driven, mask, node_bias=bias, session=session, notes=notes)
        if self._idle is None:
            self._idle = [*recording.idle_electrodes]
        return self.replayed(recording)

    @contextmanager
    def live(self, usual: Floats, session: Path | None, notes: Mapping[str, Any]) -> Iterator[Live]:
        if not self.device.can_wait:
            raise BadInput(
                f"{self.subject} cannot wait for an input, since its plant never pauses, so it "
                f"cannot answer a stream. Record the input, and give it with {option('data')}."
            )
        encode, mask, bias = self.encoding.encode, self.encoding.mask, self.encoding.node_bias
        rig = Waiting(self.device, encode(usual), mask, bias, session, self._with_scaling(notes))
        steps, outside = 0, 0.0

        def play(inputs: Floats) -> Floats:
            nonlocal steps, outside
            states, steps = rig.play(encode(inputs)), steps + len(inputs)
            outside += self.encoding.outside_trained_range(inputs).sum()
            if outside >= max(FEWEST_OUTSIDE, MOST_OUTSIDE * steps):
                logging.getLogger(__name__).warning(f"Some of the {_OUTSIDE}")
                outside = -math.inf  # It is said once.
            return self._used(states)

        with rig.held:
            yield Live(play, lambda inputs: rig.admit(encode(inputs)), rig.step_s)

    def replayed(self, recording: Recording) -> Reservoir:
        recorded = Recorded(self.name, lambda: (self._used(c.states) for c in recording.chunks()))
        recorded.recording = recording
        return recorded

    def admit(self, stream: Stream, trained_steps: int) -> None:
        """For an outlier the guard's remedy, a lower gamma, would be the wrong one."""
        device, (driven, mask) = self.device, self._played(stream.inputs)
        drive = device.settings_for(mask.shape[1]).drive

        def passes(steps: int) -> bool:
            return headroom(device.info.limits, drive, *input_extremes(driven[:steps], mask)) < 1

        if passes(len(driven)) and not passes(trained_steps):
            step = bisect_left(range(len(driven) + 1), True, lo=trained_steps, key=passes) - 1
            # Training would make up for a lower gamma.
            weaker = "a lower gamma" if self.encoding.node_bias is None else "such samples included"
            raise UnsafeDrive(
                f"Sample {step - trained_steps + 1:,} after the training input (step {step:,} of "
                "the stream) lies so far outside the trained range that the drive would pass "
                f"max_drive_v in {device.bench}. Nothing was sent. Check it and its unit, or train "
                f"with {weaker}."
            )
        check = DriveCheck(device.info.limits, drive, mask, device.bench, live=False)
        check.admit(driven)
        check.finish()

    def cost(self, problem: Problem) -> dict[str, Any]:
        """With the probe and any free runs. Shots and bursts take longer than their drive."""
        inputs, mask = self._played(problem.inputs)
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
        if not self.device.can_wait:
            raise BadInput(
                f"{self.subject} takes up to {info.lookahead:,} inputs before it answers the "
                f"first, so its forecasts cannot be fed back. Use {option('horizon')} to forecast "
                f"further ahead, or run free with {option('model', 'esn')}."
            )

    def run_free(
        self, readout: RidgeReadout, history: Floats, embedding: Embedding, steps: int, warm_up: int
    ) -> Floats:
        """A board that can close the loop itself is spared a round trip at every step."""
        low, high, encoding = history.min(axis=0), history.max(axis=0), self.encoding
        samples = Samples(low, high, encoding.scale, encoding.shift, embedding, history)
        inputs, mask = self._played(embedding.apply(history)[-warm_up:])
        with suppress(CannotCompute):
            own = Readout(readout.coef_, readout.intercept_, free_steps=steps - 1, samples=samples)
            answers: list[Any] = []
            with (
                self.device.stream([inputs], mask, readout=own) as chunks,
                progress("Running free", len(inputs) + steps - 1) as advance,
            ):
                for chunk in chunks:
                    answers.append(chunk.answers)
                    advance(len(chunk.states))
            return np.clip(np.vstack(answers)[-steps:], low, high)
        return super().run_free(readout, history, embedding, steps, warm_up)

    def describe(self, stream: Stream) -> dict[str, Any]:
        settings, calibration = self.device.configure(), calibration_of(self.device)
        notes, share = [*self.encoding.notes], self.encoding.outside_trained_range(stream.inputs)
        if share.mean() >= MOST_OUTSIDE:
            notes.append(f"{share.mean():.0%} of the {_OUTSIDE}")
        if self._idle:
            notes.append(f"The readout leaves out {', '.join(self._idle)}.")
        info = self.device.info
        device = {key: getattr(info, key) for key in ("identity", "simulated", "electrodes")}
        bench_file: Any = self.device.provenance.get("bench", {})  # A replay has its session's.
        emulated = bench_file.get("emulated", False)
        device |= {"emulated": emulated, "bits": info.reading.bits, "slot_s": settings.drive.slot_s}
        return {
            "bench": self.subject,
            "settings": {**settings, **self.encoding.choices},
            "notes": notes,
            "facts": {
                "device": info.identity + ", emulated" * emulated,
                "slot (s)": settings.drive.slot_s,
            },
            "summary": {"device": device},
            "knobs": settings.details,
            "drive": self._stored_drive(),
            "calibration": calibration and calibration.id,
        }

    def state(self) -> dict[str, Any]:
        settings = self.device.configure()
        board = isinstance(self.device, CalibratedDevice) and self.device.for_deploying()
        return {
            **({"board": board} if board else {}),
            "bench": self.subject,
            **({"bench_file": str(file.resolve())} if (file := _bench_file(self.subject)) else {}),
            "hardware": self._hardware(),
            "idle_electrodes": self._idle or [],
            "requested": {name: each.requested for name, each in settings.details.items()},
            "achieved": dict(settings),
            "encoding": vars(self.encoding),
        }

    def restore(self, state: Mapping[str, Any], settings: Overrides, exactly: bool = True) -> None:
        """Set the bench as it was trained, and refuse it if it does not end up `exactly` so."""
        if isinstance(self.device, CalibratedDevice):
            self.device.allowed_drift = state.get("drift", 0.0)
        self.encoding = Encoding(**{**state["encoding"], "notes": ()})
        choices, self._idle = self.encoding.choices, state.get("idle_electrodes", [])
        name = bench_of(state)
        gone = ", which is no longer there" * (not name and state["bench"].endswith(".toml"))
        where = option("bench", name or state["bench"])
        remedy = f"Use the bench that it was trained on ({where}{gone})"
        if self._hardware() != state["hardware"]:
            raise BadInput(
                f"The run was trained on {state['hardware']}, and {self.subject} is "
                f"{self._hardware()}. {remedy}, or train again."
            )
        wanted = self.device.info.settable(state["requested"]) | knob_values(settings)
        details = self.device.configure(**wanted).details
        # Each calibration measures a little differently. The probe shows whether that matters.
        now: Point = {
            name: each.achieved
            for name, each in details.items()
            if each.source != "calibrated" or name in settings
        }
        now |= choices
        now |= {name: settings[name] for name in settings.keys() & choices.keys()}
        differences = [
            f"{name} is {_text(now[name])}, not {_text(value)}"
            for name, value in {**state["achieved"], **choices}.items()
            if name in now and not _same(now[name], value)
        ]
        if differences and exactly:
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
        inputs, mask = self._played(problem.inputs) if problem else (noise, mask)
        exponents = dynamics.exponents(self.device, inputs, mask, seed)
        extrema, clipped = dynamics.undriven_extrema(self.device, mask.shape[1], seed)
        self.clipped_share = max(self.clipped_share, clipped)
        return exponents, extrema

    def copies(self) -> Callable[[], Reservoir] | None:
        device = self.device
        if not (device.info.simulated and isinstance(device, CalibratedDevice)):
            return None
        calibration = device.calibration or False
        return partial(_opened, type(self), self.name, device.config, device.bench, calibration)

    def close(self) -> None:
        if not self._borrowed:
            self.device.close()

    def _played(self, inputs: Floats) -> tuple[Floats, Floats]:
        """The inputs and the mask that the device is given."""
        encoding = self.encoding
        if encoding.node_bias is None:
            return encoding.encode(inputs), encoding.mask
        gamma = self.device.configure()["gamma"]
        return with_node_bias(encoding.encode(inputs), encoding.mask, encoding.node_bias, gamma)

    def _with_scaling(self, notes: Mapping[str, Any]) -> dict[str, Any]:
        return {**notes, "input_scale": self.encoding.scale, "input_shift": self.encoding.shift}

    def _searchable(self) -> CalibratedDevice:
        if not isinstance(self.device, CalibratedDevice):
            raise BadInput(f"{self.subject} is a session, which holds one setting. Name a bench.")
        return self.device

    def _stored_drive(self) -> dict[str, Any] | None:
        """A trained drive, with the settings that it holds for."""
        if self.encoding.node_bias is None:
            return None
        details, knobs = self.device.configure().details, self.device.info.knobs_by("software")
        settings = {name: details[name].requested for name in knobs} | self.encoding.choices
        return {
            "settings": settings,
            "mask": self.encoding.mask,
            "node_bias": self.encoding.node_bias,
        }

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


def trained_bench(state: Mapping[str, Any], bench: BenchLike) -> BenchLike:
    """The bench to predict on: by default $MGRC_BENCH, else the one that was trained on."""
    return bench or os.environ.get("MGRC_BENCH") or bench_of(state)


def bench_of(state: Mapping[str, Any]) -> str | None:
    """The bench that was trained on, as it is named from the current folder, if it is there."""
    name: str = state["bench"]
    here, then = _bench_file(name), _bench_file(state.get("bench_file", name))
    if then and not (here and here.samefile(then)):
        return str(then)
    return name if here or name in {file.stem for file in BUILT_IN.glob("*.toml")} else None


def _bench_file(name: str) -> Path | None:
    return Path(name) if Path(name).suffix == ".toml" and Path(name).is_file() else None


def _opened(
    kind: type[Bench], name: str, config: BenchConfig, bench: str, calibration: Any
) -> Bench:
    """A fresh simulator has the same noise each time, so the order of its uses is immaterial."""
    opened = kind(name, open_config(config, bench, calibration=calibration))
    opened._borrowed = False
    return opened


def _same(first: float | str, second: float | str) -> bool:
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    return math.isclose(first, second, rel_tol=SETTING_TOLERANCE, abs_tol=1e-9)


def _text(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.6g}"
