"""What a backend must provide to sit behind the guard.

A backend is an entry point in the group `mgrc_hw.backends`, named as bench files name it, that
leads to its subclass of `BenchConfig`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, Protocol, get_args

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    PositiveFloat,
    ValidationInfo,
    model_validator,
)

from mgrc_hw.device import Chunk, Device, Finding, Floats, Limits
from mgrc_hw.drivers.readout import CannotCompute, Readout
from mgrc_hw.errors import BadInput
from mgrc_hw.physics import nonlinearity
from mgrc_hw.physics.nonlinearity import Nonlinearity

MAX_THETA = 100.0
MAX_DELAY_SLOTS = 200_000


class Backend(Device, Protocol):
    """A `Device` that may rely on the guard.

    It is given only knobs that it lists, within their ranges, and only finite, safe, non-empty
    float64 blocks. If it has a software `delay` knob that the user never set, the guard sets it
    to the number of nodes before each stream. A manual knob arrives once the operator has turned
    it. Chunks should be short (a second, or a few MB), since they are what a killed run keeps.
    A loop whose node is not Mackey-Glass also has a method `node()`. One that has lookahead, but
    can also wait for its inputs, offers that as `waiting_stream`, with the arguments of `stream`.
    """

    def self_check(self) -> list[Finding]:
        """The steps of `mgrc check` that need this backend's own access to its instruments."""


Streamer = Callable[[Iterable[Floats], Floats], AbstractContextManager[Iterator[Chunk]]]


def waiting_stream_of(device: Device) -> Streamer | None:
    """How the device plays a stream in which it answers each block before it asks for the next."""
    return getattr(device, "waiting_stream", None if device.info.lookahead else device.stream)


def answering_stream_of(device: Device, readout: Readout, wait: bool) -> Streamer:
    """How the device plays a stream whose chunks also hold this readout's answers."""
    if not (play := getattr(device, "answering_stream", None)):
        raise CannotCompute("This bench cannot compute a readout. A Raspberry Pi Pico can.")
    return partial(play, readout=readout, wait=wait)


def node_of(device: Device) -> Nonlinearity:
    """What the device's own `node()` gives, or else Mackey-Glass at its knob `p`."""
    own = getattr(device, "node", None)
    return own() if own else nonlinearity.mackey_glass(device.configure()["p"])


class Table(BaseModel):
    """A table of a bench file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _true_is_not_a_number(cls, table: object) -> object:
        for key, value in table.items() if isinstance(table, dict) else ():
            if isinstance(value, bool) and key in cls.model_fields:
                kind = cls.model_fields[key].annotation
                if bool not in (kind, *get_args(kind)):
                    raise ValueError(f"{key} cannot be true or false")
        return table


class LimitsTable(Table):
    """`[limits]`; the keys are those of `Limits`."""

    max_drive_v: PositiveFloat
    max_slew_v_per_s: PositiveFloat | None = None
    max_rms_v: PositiveFloat | None = None
    band_hz: tuple[PositiveFloat, PositiveFloat] | None = None
    max_duration_s: PositiveFloat | None = None

    @model_validator(mode="after")
    def _band_is_in_order(self) -> "LimitsTable":
        if self.band_hz and self.band_hz[0] >= self.band_hz[1]:
            raise ValueError("band_hz is [lowest, highest]")
        return self

    def limits(self) -> Limits:
        return Limits(**self.model_dump())


class NodeTable(Table):
    """`[node]`. A table's `file` is read at once, so that only its values are kept."""

    kind: str = "mackey-glass"
    input_v: tuple[float, ...] = ()
    output_v: tuple[float, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _with_its_points(cls, keys: Any, info: ValidationInfo) -> Any:
        if not isinstance(keys, dict):
            return keys
        keys, kind = dict(keys), keys.get("kind", "mackey-glass")
        given = "file" in keys, any(len(np.atleast_1d(keys.get(key, ()))) for key in _COLUMNS)
        if sum(given) != (kind == "table"):
            raise ValueError(
                'kind = "table" takes either a file or input_v and output_v, and no other kind does'
            )
        if kind != "table":
            nonlinearity.named(str(kind))
        elif "file" in keys:
            keys |= _read_points(
                Path((info.context or {}).get("folder", ""), str(keys.pop("file")))
            )
        else:
            nonlinearity.table(*(keys.get(key, ()) for key in _COLUMNS))
        return keys

    @property
    def has_p(self) -> bool:
        return self.kind == "mackey-glass"

    def curve(self, scale_v: float, p: float | None = None) -> Nonlinearity:
        """In units of x, of which one is `scale_v` volts at the input and at the output."""
        if self.kind == "table":
            return _scaled(self.input_v, self.output_v, scale_v)
        if p is None and self.has_p:
            raise BadInput("p is missing. A Mackey-Glass node needs it.")
        return nonlinearity.named(self.kind, p or 0.0)


_COLUMNS = ("input_v", "output_v")


def _read_points(path: Path) -> dict[str, Floats]:
    from mgrc_hw.datafiles import naming, read_signal

    signal = read_signal(path, time="none")
    u, f = signal.select(_COLUMNS).T
    with naming(path):
        nonlinearity.table(u, f, [signal.row(sample) for sample in range(len(u))])
    return {"input_v": u, "output_v": f}


@lru_cache(maxsize=16)
def _scaled(input_v: tuple[float, ...], output_v: tuple[float, ...], unit: float) -> Nonlinearity:
    return nonlinearity.table(np.divide(input_v, unit), np.divide(output_v, unit))


MACKEY_GLASS = NodeTable()


class BenchConfig(Table):
    """The keys that every bench file has."""

    version: Literal[1]
    backend: str
    name: str | None = None
    """The rig's name in sessions and calibrations. By default, the file's full path."""
    emulated: bool = False
    """Whether emulators stand in for the instruments. They answer as real ones do, so only the
    bench file can tell a report that no rig was used."""
    limits: LimitsTable

    @model_validator(mode="after")
    def _a_shaker_has_its_limits(self) -> "BenchConfig":
        shaker = getattr(getattr(self, "rig", None), "kind", None) == "shaker"
        if shaker and not (self.limits.band_hz and self.limits.max_duration_s):
            raise ValueError("a shaker needs band_hz and max_duration_s under [limits]")
        return self

    def addresses(self) -> tuple[str, ...]:
        """The instruments that only one process may drive at a time."""
        return ()

    @abstractmethod
    def open(self) -> Backend:
        """Connect, with the outputs parked."""


class LoopConfig(BenchConfig):
    """For a backend that can close a loop round any node."""

    node: NodeTable = MACKEY_GLASS

    @model_validator(mode="after")
    def _the_rig_can_have_this_node(self) -> "LoopConfig":
        rig = getattr(self, "rig", self)
        if rig is not self and not hasattr(rig, "p") and not self.node.has_p:
            raise ValueError("this kind of rig has no loop, so leave out [node]")
        # Only a real loop states p. In the simulator it is a knob.
        if hasattr(rig, "p") and math.isinf(self.node.curve(1.0, rig.p).peak):
            raise ValueError(f"a {self.node.kind} node has no bound, so it can only be simulated")
        return self
