"""The `Device` interface, and the values that cross it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.errors import BadInput

Floats = NDArray[np.float64]
Plant = Literal["mackey-glass", "shaker", "black-box"]
Control = Literal["software", "manual", "fixed"]
Source = Literal["exact", "read back", "calibrated", "operator", "declared"]
"""How an achieved value is known: by construction, from the instrument, from a calibration,
on the operator's word, or from the bench file."""


@dataclass(frozen=True)
class Knob:
    """One setting of a device, and the values that it can take."""

    name: str
    low: float = -math.inf
    high: float = math.inf
    control: Control = "software"
    """A manual knob is a potentiometer. A fixed one is soldered in, or follows from others."""
    whole: bool = False
    usual: float | None = None
    """The default for any task, where only the bench file can know it."""

    def nearest(self, value: float) -> float:
        """The value within the knob's range that is closest to `value`."""
        return min(max(value, self.low), self.high)


@dataclass(frozen=True)
class Channel:
    """A signal that goes to the plant or comes from it."""

    name: str
    unit: str
    """Empty for the dimensionless state x."""
    bits: int | None = None
    """The converter's resolution, or None for an ideal channel."""
    full_scale: float | None = None
    """For a loop's reading, the largest x / eta that the converter takes, if that is known."""


@dataclass(frozen=True)
class Limits:
    """What the plant may be driven with. The guard enforces these."""

    max_drive_v: float
    max_slew_v_per_s: float | None = None
    """Largest change between two slots, over the slot's length."""
    max_rms_v: float | None = None
    """Largest RMS over any one second of drive, or over the whole stream if that is shorter."""
    band_hz: tuple[float, float] | None = None
    """Frequencies that must hold nearly all of the drive's power."""
    max_duration_s: float | None = None


@dataclass(frozen=True)
class DeviceInfo:
    """What a device is and what it can do."""

    identity: str
    backend: str
    plant: Plant
    drive: Channel
    reading: Channel
    knobs: tuple[Knob, ...]
    limits: Limits
    max_nodes: int
    longest_stream: int | None = None
    """In slots; None if streams may be endless."""
    lookahead: int = 0
    """Input steps that the device may take before it returns the states of the first of them.
    Closed-loop forecasting needs 0: no block is asked for until the last is answered."""
    simulated: bool = False
    """True if no physical rig stands behind the device, so that copies of it may run at once."""
    electrodes: tuple[str, ...] = ()
    """The names of a black box's reading channels. Each node has a state for each of them."""

    @property
    def states_a_node(self) -> int:
        return len(self.electrodes) or 1

    def knob(self, name: str) -> Knob | None:
        return next((knob for knob in self.knobs if knob.name == name), None)

    def knobs_by(self, control: Control) -> dict[str, Knob]:
        return {knob.name: knob for knob in self.knobs if knob.control == control}

    def settable(self, values: Mapping[str, float]) -> dict[str, float]:
        """Those of `values` that software can set on this device, as near as their knobs go."""
        knobs = self.knobs_by("software")
        return {name: knobs[name].nearest(v) for name, v in values.items() if name in knobs}


@dataclass(frozen=True)
class Setting:
    requested: float
    achieved: float
    source: Source


@dataclass(frozen=True)
class Feedback:
    """How the delayed state moves an output that carries it."""

    eta: float
    theta: float
    misread_v: float
    """The most that noise, offset and rounding add to a reading, as output volts at eta = 1."""
    rounding_v: float
    """The most that the output's own rounding adds."""
    parks_at_once: bool = False
    """The output goes from the last slot to 0 V without a ramp."""
    steepest: float = 1.0
    """Of the node's curve, as is `secant`. What the node gives at 0 counts in `misread_v`."""
    secant: float = 1.0

    @property
    def error_v(self) -> float:
        return self.eta * self.misread_v + self.rounding_v


@dataclass(frozen=True)
class Drive:
    """How the masked input J becomes volts: gain_v * J + offset_v, held for slot_s."""

    slot_s: float
    gain_v: float
    offset_v: float = 0.0
    feedback_v: float = 0.0
    """The most that the delayed state can add, where the same output carries it."""
    feedback: Feedback | None = None
    """None if the output has none, or if the backend checks each real voltage before it plays."""


class MissingKnob(BadInput, KeyError):
    """Also a `KeyError`, on which a mapping's `in` and `get` rely."""

    __str__ = BaseException.__str__


class _Details(dict[str, Setting]):
    def __missing__(self, name: str) -> Setting:
        raise MissingKnob(
            f"This needs the knob {name}, and the bench has only {', '.join(self) or 'none'}. Use "
            f"another bench, or have its backend list {name}, as a fixed knob if it cannot be set."
        )


@dataclass(frozen=True, eq=False)
class Settings(Mapping[str, float]):
    """The state of every knob. As a mapping, it gives the achieved values."""

    details: dict[str, Setting]
    drive: Drive

    def __post_init__(self) -> None:
        object.__setattr__(self, "details", _Details(self.details))

    def __getitem__(self, name: str) -> float:
        return self.details[name].achieved

    def __iter__(self) -> Iterator[str]:
        return iter(self.details)

    def __len__(self) -> int:
        return len(self.details)


@dataclass(frozen=True)
class Event:
    """Something that a session should remember, such as the cut between two shots."""

    step: int
    kind: str
    message: str


@dataclass(frozen=True)
class Chunk:
    """The states of consecutive input steps."""

    start: int
    """The first step, counted from the start of the stream."""
    states: Floats
    """(steps, nodes): the state at the end of each slot. A black box has a column for each node
    and electrode, in the order of `reshape(steps, nodes, electrodes)`."""
    clipped: int = 0
    """How many of the readings were at the end of the converter's range."""
    events: tuple[Event, ...] = ()
    latched: int = 0
    """Steps through which the reading stood still while the input moved. `acquire` counts them."""
    clipped_each: tuple[int, ...] = ()
    """`clipped` for each electrode, if the instrument tells them apart."""
    answers: Floats | None = None
    """(rows, outputs): those that a board's own readout finished in these steps."""


@dataclass(frozen=True)
class Finding:
    """The verdict of one step of `mgrc check`."""

    step: str
    ok: bool | None
    """None if this bench cannot tell, in which case the remedy says how to check by hand."""
    detail: str
    remedy: str = ""

    @classmethod
    def judged(cls, step: str, ok: bool, detail: str, remedy: str) -> Self:
        """A finding that shows its remedy only if it failed."""
        return cls(step, bool(ok), detail, "" if ok else remedy)

    @classmethod
    def failed(cls, step: str, fault: Exception) -> Self:
        """A fault's first sentence is its cause, and the rest its remedy."""
        cause, _, remedy = str(fault).partition(". ")
        return cls(step, False, f"{cause.removesuffix('.')}.", remedy)


class Device(Protocol):
    """A plant with its instruments. States are continuous only inside one stream."""

    info: DeviceInfo

    def configure(self, **settings: float) -> Settings:
        """Change the named knobs, keep the others, and return what was really achieved."""

    def stream(
        self, inputs: Iterable[Floats], mask: Floats
    ) -> AbstractContextManager[Iterator[Chunk]]:
        """Play J = inputs @ mask, one value a slot, and yield the states in order.

        `inputs` yields blocks of (steps, channels) and `mask` is (channels, nodes). How the
        inputs are cut into blocks does not change the states. Anything lost ends the stream with
        an `InstrumentFault` that names the step. Leaving the context parks the outputs.
        """

    def close(self) -> None:
        """Park the outputs and let go of the instruments. Closing twice does no harm."""
