"""From a bench to its calibration record, and from two records to the drift between them."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np

from mgrc_hw import __version__
from mgrc_hw.analysis.identification.estimate import Estimate
from mgrc_hw.analysis.identification.fit import LoopFit
from mgrc_hw.device import Device, DeviceInfo
from mgrc_hw.drivers.backend import MACKEY_GLASS
from mgrc_hw.drivers.calibrated import CalibratedDevice, covers, reachable
from mgrc_hw.drivers.probes import EARLY_REMEDY, MAX_LEAK
from mgrc_hw.errors import InstrumentFault
from mgrc_hw.experiments.calibrate.probe import Probe, probe, require_loop, set_knobs
from mgrc_hw.experiments.calibrate.twin import measure_readout
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.storage import calibrations
from mgrc_hw.storage.calibrations import Calibration, Correction, Node

DEAD_BAND = (5e-4, 3e-3)
"""A correction within four standard errors is left out, if that is between these sizes."""
SIGNIFICANT = 3.0
"""Standard errors by which a value must move to count as drift."""


@dataclass(frozen=True)
class Drift:
    before: float
    now: float
    change: float
    """Relative, but for the bias offset, which is in units of x."""
    significant: bool


@dataclass(frozen=True, eq=False)
class Calibrated:
    record: Calibration
    path: Path
    fit: LoopFit
    previous: Calibration | None
    """The rig's last complete record before this one."""
    in_use: Calibration | None
    """By later runs."""
    expected: dict[str, float]
    """What the parameters were taken to be, by the bench file or the calibration in use."""
    stated: str
    """The kind of node that the bench file names."""
    uncovered: tuple[float, float] | None
    """The range of the node's input that a task may drive, if the record falls short of it."""

    @property
    def drift(self) -> dict[str, Drift]:
        return drift(self.previous, self.record) if self.previous else {}


def calibrate(device: Device, *, settings: Overrides | None = None, seed: int = 0) -> Calibrated:
    """Measure an open bench, store the record, and use it from now on if it is complete."""
    loop = require_loop(device)
    set_knobs(loop, settings or {})
    return keep(loop, probe(loop, np.random.default_rng(seed)))


def keep(device: CalibratedDevice, found: Probe) -> Calibrated:
    """Make a probe the rig's calibration."""
    fit, complete = found.fit, not found.fit.undetermined
    record = Calibration(
        created=datetime.now().astimezone().replace(microsecond=0),
        package_version=__version__,
        rig=device.rig,
        commanded=dict(found.settings),
        manual=list(device.info.knobs_by("manual")),
        slot_s=found.settings.drive.slot_s,
        parameters=found.parameters,
        held=fit.held,
        residual_share=fit.residual_share,
        misfit_share=fit.misfit_share,
        node=_node(found),
    )
    _refuse_early(device, record)
    if complete:
        _refuse_inverted(device, record)
        record = record.model_copy(
            update={
                "correction": _correction(device.info, record, found.scale_v),
                "readout": measure_readout(device.info, record, found),
            }
        )
    previous, expected = calibrations.latest(device.rig), _expected(device, found)
    if previous and not complete:
        moved = {name for name, change in drift(previous, record).items() if change.significant}
        if moved & set(record.manual):
            device.retire()
    path = calibrations.save(record)
    if complete:
        device.use(record)
    limit_v, in_use = device.info.limits.max_drive_v, calibrations.latest(device.rig)
    uncovered = reachable(record, limit_v) if complete and not covers(record, limit_v) else None
    stated = getattr(device.config, "node", MACKEY_GLASS).kind
    return Calibrated(record, path, fit, previous, in_use, expected, stated, uncovered)


def _node(found: Probe) -> Node:
    node = found.fit.node
    if node.kind != "table":
        return Node(node.kind, found.covered)
    inputs = np.array(node.knots)
    return Node(node.kind, found.covered, tuple(inputs.tolist()), tuple(node(inputs).tolist()))


def constants(record: Calibration) -> dict[str, Estimate]:
    """What belongs to the rig, whatever settings it was measured at."""
    found, commanded = record.parameters, record.commanded
    gains = {
        name if name in record.manual else f"{name}_factor": found[name].times(
            1 if name in record.manual else 1 / commanded[name]
        )
        for name in ("eta", "gamma")
    }
    if "p" in found and "p" in commanded:
        gains["p_factor"] = found["p"].times(1 / commanded["p"])
    return gains | {
        "scale_v": found["scale_v"],
        "time_constant_s": found["time_constant_s"],
        "delay_factor": found["delay_s"].times(1 / (commanded["delay"] * record.slot_s)),
        "bias_offset": _bias_offset(record),
    }


def drift(before: Calibration, now: Calibration) -> dict[str, Drift]:
    changes, earlier = {}, constants(before)
    for name, new in constants(now).items():
        old = earlier.get(name, Estimate())
        if old.value is not None and new.value is not None:
            step, error = new.value - old.value, math.hypot(old.stderr or 0, new.stderr or 0)
            change = step if name == "bias_offset" else step / old.value
            changes[name] = Drift(old.value, new.value, change, abs(step) > SIGNIFICANT * error)
    return changes


def _expected(device: CalibratedDevice, found: Probe) -> dict[str, float]:
    settings, slot_s, old = device.configure(), found.settings.drive.slot_s, device.calibration
    correction, manual = (old and old.correction) or Correction(), device.info.knobs_by("manual")
    return {
        **{
            name: settings[name] if name in manual else factor * found.settings[name]
            for name, factor in (("eta", correction.eta_factor), ("gamma", correction.gamma_factor))
        },
        **({"p": settings["p"]} if "p" in settings and "p" in found.parameters else {}),
        "scale_v": found.scale_v / correction.state_factor,
        "time_constant_s": slot_s / found.settings["theta"] / correction.theta_factor,
        "delay_s": slot_s * found.settings["delay"] * correction.delay_factor,
    }


def _bias_offset(record: Calibration) -> Estimate:
    """The bias, in units of x, that the plant has when none is commanded."""
    if any(record.parameters[name].value is None for name in ("gamma", "scale_v", "offset_v")):
        return Estimate()
    scale_v, commanded = record.value("scale_v"), record.commanded
    # Software feeds back what it reads, and with it the converter's own zero.
    fed_back_v = 0 if "eta" in record.manual else record.value("zero_v")
    asked = commanded["bias"] * record.value("gamma") / commanded["gamma"]
    stderr = record.parameters["offset_v"].times(1 / scale_v).stderr
    return Estimate((record.value("offset_v") - fed_back_v) / scale_v - asked, stderr)


def _correction(info: DeviceInfo, record: Calibration, nominal_scale_v: float) -> Correction:
    found, commanded = record.parameters, record.commanded
    # With no converter there is no noise either: all that scatters is the integration's error.
    sure = partial(_beyond_doubt, least=DEAD_BAND[0] if info.reading.bits else DEAD_BAND[1])
    analog = "theta" not in info.knobs_by("software")
    time_factor = found["time_constant_s"].times(commanded["theta"] / record.slot_s)
    zero = sure(found["zero_v"].times(1 / nominal_scale_v), 0)
    return Correction(
        eta_factor=sure(found["eta"].times(1 / commanded["eta"]), 1) if commanded["eta"] else 1.0,
        gamma_factor=sure(found["gamma"].times(1 / commanded["gamma"]), 1),
        bias_offset=sure(_bias_offset(record), 0),
        theta_factor=1 / sure(time_factor, 1),
        # A digital delay line counts slots, and has no error to correct.
        delay_factor=sure(constants(record)["delay_factor"], 1) if analog else 1.0,
        state_factor=1 / sure(found["scale_v"].times(1 / nominal_scale_v), 1),
        state_offset=zero if "eta" in record.manual else 0.0,
        state_offset_per_eta=0.0 if "eta" in record.manual else zero / commanded["eta"],
    )


def _beyond_doubt(estimate: Estimate, nominal: float, least: float) -> float:
    """The measured value, unless correcting by it would only add the measurement's own noise."""
    assert estimate.value is not None
    band = min(max(4 * (estimate.stderr or 0), least), DEAD_BAND[1])
    return estimate.value if abs(estimate.value - nominal) > band else float(nominal)


def _refuse_early(device: CalibratedDevice, record: Calibration) -> None:
    latency = record.parameters["latency_s"]
    if latency.value is not None:
        # A reading that is early by a share of the time constant catches that share of a step.
        allowed = MAX_LEAK * min(record.value("time_constant_s"), record.slot_s)
        if -latency.value > allowed + SIGNIFICANT * (latency.stderr or 0):
            raise InstrumentFault(
                f"On {device.bench}, the latency is {latency.value * 1e6:.3g} us, so a state "
                f"shows a later input. Nothing was stored. {EARLY_REMEDY}"
            )


def _refuse_inverted(device: CalibratedDevice, record: Calibration) -> None:
    for name, part in (("eta", "feedback"), ("gamma", "drive")):
        if record.value(name) < 0:
            raise InstrumentFault(
                f"On {device.bench}, {name} is {record.value(name):.3g}: the {part} arrives "
                "inverted. Nothing was stored. Check the wiring, and the sign of each stage."
            )
