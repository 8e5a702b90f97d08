"""The digital twin: a simulator that behaves as a calibrated rig does."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mgrc_hw.analysis.identification.refine import refit
from mgrc_hw.device import Device, DeviceInfo, Floats
from mgrc_hw.drivers.backend import LimitsTable, NodeTable
from mgrc_hw.drivers.backends.sim import Config, ConvertersTable, ErrorsTable
from mgrc_hw.drivers.calibrated import CalibratedDevice, bounds_alone
from mgrc_hw.drivers.probes import BENDING_REACH, as_fitted, verify_once
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.calibrate.probe import Probe, require_loop
from mgrc_hw.physics.loop import Converters, Loop, LoopParameters
from mgrc_hw.storage.calibrations import Calibration, Readout, history

FINE_BITS = 20
"""Stands for a converter whose steps do not show, since readings are averaged."""
USUAL_ETA = 2.5
"""Up to this, the twin allows no drive that the rig would refuse."""
SEEN_DRIFT = 0.01
"""As a share of the scale. Two calibrations of an unchanged rig differ by less."""


@dataclass(frozen=True)
class Twin:
    config: Config
    """For `bench.open_config`."""
    fixed: dict[str, float]
    """The knobs that software cannot set on the rig, at the rig's values."""
    delay_time_constants: float | None
    """theta * delay, where an analog delay line fixes it."""

    def settings(self, **chosen: float) -> dict[str, float]:
        """The twin's settings when the rig is given these. Give `delay` for an analog line."""
        values = self.fixed | chosen
        if self.delay_time_constants:
            values["theta"] = self.delay_time_constants / values["delay"]
        return values


def twin(device: Device, *, seed: int = 1) -> Twin:
    """The twin of a calibrated device, with its curve, noise, converters, limits and latency."""
    loop = require_loop(device)
    record, settings, limits = loop.calibration, loop.configure(), loop.info.limits
    if record is None or record.correction is None:
        raise BadInput(f"{loop.bench} has no calibration, and so no twin. Run mgrc calibrate.")
    verify_once(loop)
    software = loop.info.knobs_by("software")
    node = loop.node()
    fixed = {n: settings[n] for n in ("eta", "gamma") if n not in software}
    if node.p and "p" not in software:
        fixed["p"] = node.p
    hold = settings.get("hold", float(record.held))
    if "hold" not in software:
        fixed["hold"] = hold
    scale_v, correction = record.value("scale_v"), record.correction
    # The twin commands physical volts, so the rig's limits move by the rig's own gains.
    if record.manual:
        gain = settings["gamma"] * scale_v / settings.drive.gain_v
        room_v = scale_v * settings["eta"] * node.peak
    else:
        factor = correction.gamma_factor
        if not bounds_alone(record, limits.max_drive_v):
            factor = min(factor, correction.eta_factor)
        gain = min(1.0, factor / correction.state_factor)
        room_v = -abs(correction.bias_offset) * scale_v
        if not node.p:  # The rig's guard counts the zero in the feedback, and again in the bias.
            room_v -= 2 * USUAL_ETA * abs(record.value("zero_v") / record.value("eta"))
            room_v -= 2 * settings.drive.feedback.rounding_v if settings.drive.feedback else 0
    table = LimitsTable(
        max_drive_v=gain * limits.max_drive_v + room_v,
        max_slew_v_per_s=limits.max_slew_v_per_s and gain * limits.max_slew_v_per_s,
        max_rms_v=limits.max_rms_v and gain * limits.max_rms_v + room_v,
        band_hz=limits.band_hz,
        max_duration_s=limits.max_duration_s,
    )
    readout, knots = record.readout, np.array(node.knots)
    points = {"input_v": scale_v * knots, "output_v": scale_v * node(knots)}
    config = Config(
        version=1,
        backend="sim",
        name=f"twin of {record.rig.name}",
        limits=table,
        node=NodeTable(kind=node.kind, **(points if node.kind == "table" else {})),
        time_constant_s=record.value("time_constant_s"),
        scale_v=scale_v,
        hold=bool(hold),
        analog=bool(record.manual),
        seed=seed,
        converters=_converters(loop.info, readout, table.max_drive_v) if readout else None,
        errors=ErrorsTable(latency_slots=max(0, round(record.value("latency_s") / record.slot_s))),
    )
    return Twin(
        config,
        fixed,
        None if "theta" in software else settings["theta"] * settings["delay"],
    )


def measure_readout(info: DeviceInfo, record: Calibration, found: Probe) -> Readout | None:
    """The converter that the readings show, and the noise beyond what converters alone make."""
    if info.reading.bits is None:
        return None
    eta, scale_v, bits = record.value("eta"), record.value("scale_v"), info.reading.bits
    node_v = np.unique(found.states) * found.scale_v / eta
    range_v = float(np.diff(node_v).min()) * 2 ** (bits - 1)
    if range_v < np.abs(node_v).max():
        bits, range_v = FINE_BITS, scale_v
    table = _converters(info, Readout(bits, range_v, 0.0))
    quiet = Loop(
        LoopParameters(
            eta=eta,
            gamma=record.value("gamma"),
            bias=record.value("offset_v") / scale_v,
            node=record.curve(),
            theta=record.slot_s / record.value("time_constant_s"),
            delay=record.value("delay_s") / record.slot_s,
            hold=record.held,
        ),
        Converters(
            adc_step=2 * range_v / scale_v / 2**bits,
            dac_step=2 * table.dac_range_v / scale_v / 2**table.dac_bits,
        ),
    )
    states = quiet.run(found.drive[:, None], np.ones((1, 1))).ravel()
    known, shape = as_fitted(record)
    known = known._replace(latency=0, zero=0)
    expected_v = scale_v * refit(found.drive, states, known, record.held, shape).white
    return Readout(bits, range_v, math.sqrt(max(found.fit.white_v**2 - expected_v**2, 0)) / eta)


def _converters(info: DeviceInfo, readout: Readout, least_v: float = 0.0) -> ConvertersTable:
    """The DAC is taken to span the limit. What a coarser one adds is measured as noise."""
    return ConvertersTable(
        adc_bits=readout.bits,
        adc_range_v=readout.range_v,
        dac_bits=info.drive.bits or FINE_BITS,
        dac_range_v=max(info.limits.max_drive_v, least_v),
        noise_v=readout.noise_v,
    )


def drift_of(device: CalibratedDevice, share: float) -> Callable[[Floats], Floats]:
    """How the node's curve changes when its scale moves by `share`.

    If an earlier calibration of the rig differs by more than its errors, the change has the shape
    of that difference, and the same size.
    """
    node, record = device.node(), device.calibration

    def by_scale(u: Floats) -> Floats:
        return node(u) - u * node.slope(u)

    if not (record and record.correction) or record.manual:
        return lambda u: share * by_scale(u)
    now, near = record.correction, np.linspace(-BENDING_REACH, BENDING_REACH, 301)

    def since(old: Calibration, u: Floats) -> Floats:
        assert old.correction
        wider = old.value("scale_v") / record.value("scale_v")
        gain = old.correction.eta_factor / now.eta_factor
        return gain * wider * old.curve()(u / wider) - node(u)

    def size(old: Calibration) -> float:
        return float(np.linalg.norm(since(old, near)) / np.linalg.norm(by_scale(near)))

    records = [r for r in history(record.rig).values() if r.rig == record.rig and r.correction]
    furthest = max(records, key=size, default=record)
    if (moved := size(furthest)) < SEEN_DRIFT:
        return lambda u: share * by_scale(u)
    return lambda u: share / moved * since(furthest, u)
