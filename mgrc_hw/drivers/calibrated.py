"""A device with its rig's calibration: which record holds, and how it corrects the values.

`Corrected` sits between the guard and the backend. `Settings.drive` stays in the volts that are
really commanded, so those are what the guard checks.
"""

import logging
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from numbers import Real
from typing import Any

from mgrc_hw.device import Chunk, Device, Drive, Finding, Floats, Knob, Setting, Settings
from mgrc_hw.drivers.backend import (
    Backend,
    BenchConfig,
    Streamer,
    answering_stream_of,
    node_of,
    waiting_stream_of,
)
from mgrc_hw.drivers.guard import GuardedDevice, Operator
from mgrc_hw.drivers.readout import Readout
from mgrc_hw.errors import BadInput, InstrumentFault
from mgrc_hw.physics.nonlinearity import Nonlinearity
from mgrc_hw.storage import calibrations
from mgrc_hw.storage.calibrations import Calibration, Correction, Rig
from mgrc_hw.storage.outputs import claim

NOT_THE_PLANT = re.compile(
    r"name|emulated|limits|seed|port|address|resource|server|device|grpc.*|.*timeout_s"
    r"|host_latency_s"
)
"""Keys of a bench file that may change without voiding its calibration."""
MANUAL_TOLERANCE = 0.01
"""A potentiometer that was measured within this share of a value counts as set to it."""


class Corrected:
    """A `Backend`. Without a calibration it passes everything through."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self.info = backend, backend.info
        self._calibration: Calibration | None = None
        self._software = set(self.info.knobs_by("software"))
        self._requested: dict[str, float] = {}
        self.measured: dict[str, Setting] = {}
        """Knobs that software cannot set, as calibrated, until someone turns them."""

    def use(self, calibration: Calibration | None) -> None:
        requested = self._software_requests(self.configure())
        self._calibration, self.info, self.measured = calibration, self._backend.info, {}
        if calibration:
            own = self._backend.configure()
            measured = {"eta", "gamma", "p"} & own.keys() & calibration.parameters.keys()
            for name in measured - self._software:
                value = calibration.value(name)
                self.measured[name] = Setting(
                    own[name] if name == "p" else value, value, "calibrated"
                )
            lines = self._lines(own)
            knobs = (_mapped(knob, *lines.get(knob.name, (1, 0))) for knob in self.info.knobs)
            self.info = replace(self.info, knobs=tuple(knobs))
        self.configure(**requested)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        commanded = self._software_requests(self._backend.configure())
        saved = self._calibration, self.info
        self._calibration, self.info = None, self._backend.info
        try:
            yield
        except BaseException:
            # If the link is gone, the first fault is the one to report.
            with suppress(InstrumentFault):
                self._backend.configure(**commanded)
            raise
        finally:
            self._calibration, self.info = saved
        self._backend.configure(**commanded)

    def accept(self, settings: dict[str, float]) -> None:
        """Take potentiometers that are near enough as set, so that nobody is asked to turn them."""
        for name in self.measured.keys() & settings.keys() - {"p"}:
            asked, setting = settings[name], self.measured[name]
            if (
                isinstance(asked, Real)
                and abs(setting.achieved - asked) <= MANUAL_TOLERANCE * asked
            ):
                self.measured[name] = replace(setting, requested=asked)

    def configure(self, **settings: float) -> Settings:
        if self._calibration is None:
            return self._backend.configure(**settings)
        by_hand = {name: value for name, value in settings.items() if name not in self._software}
        own = self._backend.configure(**by_hand)
        for name in by_hand:
            self.measured.pop(name, None)
        if settings:
            requested = self._requested | {k: v for k, v in settings.items() if k not in by_hand}
            own = self._backend.configure(**self._commands(requested, own))
            self._requested = requested
        return self._physical(own)

    def node(self) -> Nonlinearity:
        record = self._calibration
        if record and not ("p" in self._software and "p" in record.parameters):
            return record.curve()
        return node_of(self._backend)

    def stream(
        self, inputs: Iterable[Floats], mask: Floats
    ) -> AbstractContextManager[Iterator[Chunk]]:
        return self._played(self._backend.stream, inputs, mask)

    @property
    def waiting_stream(self) -> Streamer | None:
        play = waiting_stream_of(self._backend)
        return partial(self._played, play) if play else None

    def answering_stream(
        self, inputs: Iterable[Floats], mask: Floats, readout: Readout, wait: bool
    ) -> AbstractContextManager[Iterator[Chunk]]:
        play = answering_stream_of(self._backend, readout.before(*self._state_line()), wait)
        return self._played(play, inputs, mask)

    def for_deploying(self) -> dict[str, Any] | None:
        own = getattr(self._backend, "for_deploying", None)
        if not (record := own and own()):
            return None
        return {**record, "state_line": self._state_line(), "drive": asdict(self.configure().drive)}

    @contextmanager
    def _played(
        self, play: Streamer, inputs: Iterable[Floats], mask: Floats
    ) -> Iterator[Iterator[Chunk]]:
        factor, zero = self._state_line()
        with play(inputs, mask) as chunks:
            if factor == 1 and not zero:
                yield chunks
            else:
                yield (replace(chunk, states=factor * (chunk.states - zero)) for chunk in chunks)

    def self_check(self) -> list[Finding]:
        return self._backend.self_check()

    def close(self) -> None:
        self._backend.close()

    def _correction(self) -> Correction:
        return (self._calibration and self._calibration.correction) or Correction()

    def _state_line(self) -> tuple[float, float]:
        """physical = factor * (the backend's state - zero)."""
        correction = self._correction()
        factor, zero = correction.state_factor, correction.state_offset
        if correction.state_offset_per_eta:
            zero += correction.state_offset_per_eta * self._backend.configure()["eta"]
        return factor, zero

    def _software_requests(self, settings: Settings) -> dict[str, float]:
        return {name: settings.details[name].requested for name in self._software}

    def _lines(self, own: Settings, eta: float | None = None) -> dict[str, tuple[float, float]]:
        """physical = slope * commanded + intercept, for each knob that is corrected."""
        correction = self._correction()
        lines = {"theta": (correction.theta_factor, 0.0)}
        if "theta" not in self._software:
            lines["delay"] = (correction.delay_factor, 0.0)
        for name, factor in (("eta", correction.eta_factor), ("gamma", correction.gamma_factor)):
            if name in self._software:
                lines[name] = (factor, 0.0)
        # A potentiometer that was turned after the calibration is taken at the operator's word.
        gamma = self.measured.get("gamma")
        slope = gamma.achieved / own["gamma"] if gamma else lines.get("gamma", (1.0, 0.0))[0]
        fed_back = correction.state_offset_per_eta * (own["eta"] if eta is None else eta)
        lines["bias"] = (slope, correction.bias_offset + correction.state_factor * fed_back)
        return lines

    def _commands(self, requested: dict[str, float], own: Settings) -> dict[str, float]:
        lines = self._lines(own, requested.get("eta", 0) / self._correction().eta_factor)
        commands = {}
        for knob in self._backend.info.knobs:
            if knob.name in requested:
                slope, intercept = lines.get(knob.name, (1, 0))
                value = (requested[knob.name] - intercept) / slope
                commands[knob.name] = knob.nearest(value)
        return commands

    def _physical(self, own: Settings) -> Settings:
        assert self._calibration
        details = dict(own.details)
        for name, (slope, intercept) in self._lines(own).items():
            requested = self._requested.get(name, slope * details[name].requested + intercept)
            achieved = slope * details[name].achieved + intercept
            if math.isclose(achieved, requested, rel_tol=1e-12, abs_tol=1e-15):
                achieved = requested
            details[name] = Setting(requested, achieved, "calibrated")
        details |= self.measured
        return Settings(details, self._bounded(own, details["eta"].achieved, details["theta"]))

    def _bounded(self, own: Settings, eta: float, theta: Setting) -> Drive:
        """The backend's drive, with the bounds on its feedback that the measured curve gives."""
        record, drive, node = self._calibration, own.drive, self.node()
        assert record
        if not drive.feedback_v:
            return drive
        scale_v, loop = record.value("scale_v"), drive.feedback
        peak_v, steepest, secant = eta * scale_v * node.peak, node.steepest, node.secant
        if record.kind != "mackey-glass":
            zero_v = record.value("zero_v") / record.value("eta")
            peak_v += eta * abs(zero_v) + (2 * loop.rounding_v if loop else 0)
            at_rest_v = abs(scale_v * float(node(0.0)) + zero_v)
            loop = loop and replace(loop, misread_v=loop.misread_v + at_rest_v)
        if not bounds_alone(record, self.info.limits.max_drive_v):
            peak_v = max(peak_v, drive.feedback_v)
            if loop:
                steepest, secant = max(steepest, loop.steepest), max(secant, loop.secant)
        if loop and loop.eta:
            loop = replace(loop, eta=eta, theta=theta.achieved, steepest=steepest, secant=secant)
        return replace(drive, feedback_v=peak_v, feedback=loop)


def reachable(record: Calibration, max_drive_v: float) -> tuple[float, float]:
    """The range of the node's input, in units of x, that a drive inside the limit can reach."""
    scale_v, gamma, commanded = record.value("scale_v"), record.value("gamma"), record.commanded
    correction = record.correction or Correction()
    # The bench's own volts for x = 1 are those of its file.
    reach = max_drive_v / (scale_v * correction.state_factor)
    if "gamma" in record.manual:
        reach = gamma * reach + record.value("eta") * record.curve().peak
    else:
        reach *= gamma / commanded["gamma"]
    return correction.bias_offset - reach, correction.bias_offset + reach


def covers(record: Calibration, max_drive_v: float) -> bool:
    """Whether the curve was measured wherever a drive inside the limit can take the node."""
    low, high = reachable(record, max_drive_v)
    return bool(record.node and record.node.covered[0] <= low and high <= record.node.covered[1])


def bounds_alone(record: Calibration, max_drive_v: float) -> bool:
    """Otherwise the guard also heeds the node that the bench file states, if that is stronger."""
    return record.kind != "mackey-glass" and covers(record, max_drive_v)


def _mapped(knob: Knob, slope: float, intercept: float) -> Knob:
    return replace(knob, low=slope * knob.low + intercept, high=slope * knob.high + intercept)


class CalibratedDevice(GuardedDevice):
    def __init__(
        self,
        backend: Backend,
        config: BenchConfig,
        bench: str,
        operator: Operator | None,
        held: ExitStack,
    ) -> None:
        def prompt(instruction: str) -> None:
            assert operator
            self.retire()  # First, since the knob may be turned and the run then interrupted.
            operator(instruction)

        self._corrected = Corrected(backend)
        provenance: dict[str, object] = {"bench": config.model_dump(mode="json")}
        super().__init__(
            self._corrected, bench, provenance=provenance, operator=operator and prompt, held=held
        )
        plant = _plant(config.model_dump(mode="json", exclude_defaults=True))
        self.rig = Rig(config.name or bench, self.info.identity, calibrations.digest(plant))
        self.config = config
        self.allowed_drift = 0.0
        """How far the node may be from its calibration, for a model that was trained for that."""
        self.calibration: Calibration | None = None
        self.measuring = False
        """True while the bench shows its own values."""
        self.proven: set[object] = set()
        """The slot lengths and the calibrations that have passed a probe."""
        self._ask = operator
        declared = self.configure()
        self._declared = {name: declared[name] for name in self.info.knobs_by("manual")}
        self._unconfirmed = calibrations.turned_mark(self.rig).exists()

    def use(self, calibration: Calibration) -> None:
        """From now on, the settings that were asked for are physical values by this record."""
        self._require_idle()
        if calibration.rig != self.rig or not calibration.correction:
            cause = "is of another rig" if calibration.correction else "left values undetermined"
            raise BadInput(f"Calibration {calibration.id} {cause}. Calibrate {self.bench} again.")
        # A simulator that was found to be exact stays exact.
        exact = self.info.simulated and calibration.correction == Correction()
        self._corrected.use(None if exact else calibration)
        self.calibration, self.info = calibration, self._corrected.info
        record = {"id": calibration.id} | calibration.model_dump(mode="json")
        self.provenance = self.provenance | {"calibration": record}

    def configure(self, **settings: float) -> Settings:
        self._corrected.accept(settings)
        return super().configure(**settings)

    def for_deploying(self) -> dict[str, Any] | None:
        """Of a board that can run a model by itself, all that `mgrc deploy` must know of it."""
        return self._corrected.for_deploying()

    def retire(self) -> None:
        """A potentiometer is being turned, so no later run can trust the records so far."""
        calibrations.retire(self.rig)
        if self._declared and not (mark := calibrations.turned_mark(self.rig)).exists():
            claim(mark)

    def settings_for(self, nodes: int) -> Settings:
        """Every stream starts here, so none is labelled with a position that is out of date."""
        settings = super().settings_for(nodes)
        if self._unconfirmed and not (self.calibration or self.measuring):
            places = ", ".join(f"{name} at {settings[name]:g}" for name in self._declared)
            if self._ask is None:
                raise BadInput(
                    f"An earlier run turned a potentiometer of {self.bench}, so nothing shows that "
                    f"it has {places}. Run mgrc calibrate, state the new value in the bench file, "
                    "or confirm it by running from a terminal."
                )
            self._ask(f"An earlier run turned a potentiometer. Set {places}.")
            self._unconfirmed = False
            if all(settings[name] == value for name, value in self._declared.items()):
                calibrations.turned_mark(self.rig).unlink(missing_ok=True)
        return settings

    @contextmanager
    def uncorrected(self) -> Iterator[None]:
        """Show the bench's own values, and afterwards put every software knob back."""
        self._require_open()
        self._require_idle()
        saved = self._delay_follows_nodes, self.info, self.provenance
        self.measuring = True
        try:
            with self._corrected.suspended():
                self.info, self.provenance = self._corrected.info, {"bench": saved[2]["bench"]}
                yield
        finally:
            self._delay_follows_nodes, self.info, self.provenance = saved
            self.measuring = False


def calibration_of(device: Device) -> Calibration | None:
    """The record that a device corrects its settings by."""
    return device.calibration if isinstance(device, CalibratedDevice) else None


def calibration_is_off() -> bool:
    switch = os.environ.get("MGRC_CALIBRATION") or "on"
    if switch not in ("on", "off"):
        raise BadInput(f"MGRC_CALIBRATION is {switch!r}. Set it to on or off.")
    return switch == "off"


def stored_calibration(device: CalibratedDevice) -> Calibration | None:
    """The record that a newly opened device should use."""
    if calibration_is_off():
        return None
    found = calibrations.latest(device.rig)
    if not found and any(r.correction for r in calibrations.history(device.rig).values()):
        logging.getLogger(__name__).warning(
            "%s runs uncalibrated: its bench file, its instruments or a potentiometer changed "
            "after the last calibration. Run mgrc calibrate.",
            device.bench,
        )
    return found


def _plant(table: dict[str, object]) -> dict[str, object]:
    return {
        key: _plant(value) if isinstance(value, dict) else value
        for key, value in sorted(table.items())
        if not NOT_THE_PLANT.fullmatch(key)
    }
