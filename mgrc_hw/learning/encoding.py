"""From a task's preset to a configured bench, a mask and an input scaling that the bench can do."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mgrc_hw.device import DeviceInfo, Floats, MissingKnob
from mgrc_hw.drivers.drive_check import headroom, input_extremes
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput, unknown
from mgrc_hw.experiments.overrides import ENCODING_KEYS, Overrides, knob_values, number
from mgrc_hw.masks import STORED, TRAINED, StoredDrive, make_mask, on_carrier
from mgrc_hw.models.ridge import check_width
from mgrc_hw.physics.loop import Loop, LoopParameters
from mgrc_hw.tasks.problem import Problem
from mgrc_hw.tasks.task import defaults_for

DRIVE_MARGIN = 0.8
"""The training input uses this share of the room, since later input may be larger."""
READING_MARGIN, PILOT_STEPS = 0.95, 500
SHORTEST_THETA = 0.15
"""The node smooths shorter slots away, so that more of them add nothing."""


@dataclass(frozen=True)
class Preset:
    nodes: int
    mask: str
    input_range: tuple[float, float]
    """What the training inputs are mapped onto."""
    carrier_cycles: int
    """For a plant that needs a tone, its cycles in one input step. Otherwise 0."""
    settings: Mapping[str, float]


def preset_for(problem: Problem, info: DeviceInfo, mask: object = None, node: str = "") -> Preset:
    """The task's operating point for this kind of bench and node, or a trained drive's start."""
    kind: str = info.plant
    if kind == "mackey-glass":
        kind = "ideal" if info.reading.bits is None else "converters"
    if mask in (TRAINED, STORED):
        kind = TRAINED
    values = defaults_for(problem, kind)
    if kind == "converters" and not (info.simulated and info.knob("p")):  # Not the exact formula.
        values |= defaults_for(problem, "rig")
    values = {knob.name: knob.usual for knob in info.knobs if knob.usual is not None} | values
    values |= {} if kind == TRAINED else defaults_for(problem, f"{node}-node")
    nodes, mask, (low, high) = (values.pop(key) for key in ("nodes", "mask", "input_range"))
    return Preset(nodes, mask, (low, high), values.pop("carrier_cycles", 0), values)


def without_rig_preset(problem: Problem) -> Problem:
    """With the defaults that real rigs had up to 0.2.0, as its sessions and journals hold them."""
    return replace(problem, presets={**problem.presets, "rig": {}})


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a task's input becomes a bench's: inputs * scale + shift, played through a mask."""

    mask: Floats
    """(channels, nodes)."""
    scale: Floats
    shift: Floats
    choices: dict[str, float | str]
    """The values of `ENCODING_KEYS` that gave it."""
    notes: tuple[str, ...] = ()
    """Where the preset had to give way to the bench."""
    node_bias: Floats | None = None
    """Of a trained drive, in units of x."""

    def encode(self, inputs: Floats) -> Floats:
        """What the bench is given for these (steps, channels) inputs."""
        return inputs * self.scale + self.shift

    def trained_range(self, usual: Floats) -> Floats:
        """(channels, 2). A channel that was constant in training has its `usual` value."""
        ends = [float(self.choices[key]) for key in ("input_low", "input_high")]
        encoded = np.array(ends)[:, None] / math.sqrt(len(self.mask)) - self.shift
        values = np.divide(encoded, self.scale, out=np.tile(usual, (2, 1)), where=self.scale != 0)
        return np.sort(values.T)

    def outside_trained_range(self, inputs: Floats) -> np.ndarray:
        """For each step, whether some channel is."""
        low, high = sorted(float(self.choices[key]) for key in ("input_low", "input_high"))
        encoded = self.encode(inputs)[:, self.scale != 0] * math.sqrt(len(self.mask))
        return np.asarray((np.abs(encoded - (low + high) / 2) > 0.5001 * (high - low)).any(axis=1))


def prepare(device: GuardedDevice, problem: Problem, overrides: Overrides, seed: int) -> Encoding:
    """Configure `device` for the task. Defaults bend to the bench; overrides never do."""
    info = device.info
    known = [*ENCODING_KEYS, *(knob.name for knob in info.knobs)]
    for name in overrides.keys() - set(known):
        raise unknown("setting", name, known)
    node = None
    with suppress(MissingKnob):
        node = device.node()
    wanted = preset_for(problem, info, overrides.get("mask"), node.kind if node else "")
    preset = _resized(wanted, device, overrides)
    kind = str(overrides.get("mask", preset.mask))
    mask = _mask(
        preset, preset.mask if kind in (TRAINED, STORED) else kind, seed, problem.inputs.shape[1]
    )
    low = number(overrides, "input_low", preset.input_range[0])
    high = number(overrides, "input_high", preset.input_range[1])
    if low == high:
        raise BadInput("input_low and input_high must differ.")

    defaults = info.settable(preset.settings)
    device.configure(**defaults | knob_values(overrides))
    settings = device.settings_for(preset.nodes)
    reached = {**settings, "nodes": preset.nodes}
    notes = [
        f"{name} is {reached[name]:.4g} on this bench; the task's default is {value:.4g}."
        for name, value in {"nodes": wanted.nodes, **preset.settings}.items()
        if name in reached.keys() - overrides.keys()
        and not math.isclose(reached[name], value, rel_tol=0.05)
    ]
    if preset.carrier_cycles:
        hertz = preset.carrier_cycles / (preset.nodes * settings.drive.slot_s)
        notes.append(f"Each input sets {preset.carrier_cycles} cycle(s) of a {hertz:.3g} Hz tone.")

    gain = 1.0
    if not overrides.keys() & {"gamma", "input_low", "input_high"}:
        if "gamma" in preset.settings.keys() - defaults.keys() and settings.get("gamma"):
            gain = preset.settings["gamma"] / settings["gamma"]  # The input makes up for the knob.
        driven = _scaled(problem, mask, kind, low, high).encode(problem.training_inputs)
        room = DRIVE_MARGIN * headroom(info.limits, settings.drive, *input_extremes(driven, mask))
        if 0 < room < gain:
            notes.append(f"The input is cut to {room / gain:.0%} to stay within max_drive_v.")
            gain = room
        if node and (share := _readable_share(device, gain * driven, mask)) < 1:
            notes.append(f"The input is cut to {share:.0%} to keep the node in the ADC's range.")
            gain *= share
    encoding = replace(_scaled(problem, mask, kind, gain * low, gain * high), notes=tuple(notes))
    return _with_stored(encoding, overrides["mask"]) if kind == STORED else encoding


def _with_stored(encoding: Encoding, drive: Any) -> Encoding:
    if not isinstance(drive, StoredDrive):
        raise BadInput("A stored drive comes in the settings file that a trained run left.")
    if drive.mask.shape != encoding.mask.shape:
        raise BadInput(
            f"The stored drive is for {len(drive.mask)} channel(s) and {len(drive.node_bias)} "
            f"nodes, and this run has {encoding.mask.shape[0]} and {encoding.mask.shape[1]}."
        )
    note = "The drive was trained earlier. Rows that it was trained on then are no test of it."
    return replace(encoding, mask=drive.mask, node_bias=drive.node_bias, notes=(note,))


def _readable_share(device: GuardedDevice, driven: Floats, mask: Floats) -> float:
    """The share of the input at which, in a simulation, the node stays within the ADC's range."""
    node, most = device.node(), READING_MARGIN * (device.info.reading.full_scale or math.inf)
    if not most < node.peak < math.inf:
        return 1.0
    loop = LoopParameters.of(device.settings_for(mask.shape[1]), node)
    start = max(0, int(np.abs(driven).max(axis=1).argmax()) - PILOT_STEPS // 2)
    driven = driven[start : start + PILOT_STEPS]
    for share in 0.9 ** np.arange(20):
        if np.mean(np.abs(Loop(loop).run(share * driven, mask)) > most * loop.eta) < 1e-3:
            return float(share)
    return 1.0  # The input is not the cause, and the run will say that it clips.


def _resized(preset: Preset, device: GuardedDevice, overrides: Overrides) -> Preset:
    """The preset for the nodes that are asked for or that fit, with the delay in proportion."""
    ratio = preset.settings["delay"] / preset.nodes if "delay" in preset.settings else None
    most = device.info.max_nodes
    if ratio and "delay" not in overrides:
        most = max(1, int(min(most, _longest_delay(device) / ratio)))
    nodes = number(overrides, "nodes", min(preset.nodes, most))
    if nodes < 1 or nodes != int(nodes):
        raise BadInput(f"nodes must be a whole number of 1 or more, not {nodes:g}.")
    check_width(int(nodes) * device.info.states_a_node)
    resized: dict[str, float] = {"delay": math.ceil(ratio * nodes - 1e-9)} if ratio else {}
    if overrides.get("mask") in (TRAINED, STORED):  # Each node then hears its neighbour.
        resized["delay"] = nodes + 1
    if preset.carrier_cycles:  # More nodes are more samples of the same carrier.
        resized["slot_s"] = preset.settings["slot_s"] * preset.nodes / nodes
    return replace(preset, nodes=int(nodes), settings={**preset.settings, **resized})


def _longest_delay(device: GuardedDevice) -> float:
    delay, theta = device.info.knob("delay"), device.info.knob("theta")
    if not delay or delay.control != "software":
        return math.inf
    if theta and theta.control != "software":  # An analog line: more slots are shorter slots.
        settings = device.configure()
        return min(delay.high, settings["delay"] * settings["theta"] / SHORTEST_THETA)
    return delay.high


def _mask(preset: Preset, kind: str, seed: int, channels: int) -> Floats:
    cycles = preset.carrier_cycles
    levels = np.atleast_2d(
        make_mask(2 * cycles or preset.nodes, kind, seed=seed, channels=channels)
    )
    # Channels on one carrier add up in phase, not as independent masks do.
    return on_carrier(levels, preset.nodes) / math.sqrt(channels) if cycles else levels


def _scaled(problem: Problem, mask: Floats, kind: str, low: float, high: float) -> Encoding:
    """Map each channel's training range onto [low, high], shared out among the channels."""
    seen = problem.training_inputs
    span, share = np.ptp(seen, axis=0), 1 / math.sqrt(len(mask))
    scale = np.divide(share * (high - low), span, out=np.zeros_like(span), where=span > 0)
    shift = np.where(span > 0, share * low - scale * seen.min(axis=0), 0.0)
    choices = {"nodes": mask.shape[1], "mask": kind, "input_low": low, "input_high": high}
    return Encoding(mask, scale, shift, choices)
