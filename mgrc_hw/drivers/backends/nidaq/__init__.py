"""An NI-DAQmx card, through the local driver or NI's gRPC device server: its bench file."""

import re
from contextlib import ExitStack
from typing import Literal, Self

from pydantic import Field, PositiveFloat, ValidationInfo, field_validator, model_validator

from mgrc_hw.drivers.backend import Backend, LoopConfig, Table
from mgrc_hw.drivers.locks import THIS_COMPUTER, hosts
from mgrc_hw.drivers.player import MAX_ELECTRODES
from mgrc_hw.drivers.rigs.kinds import BurstRigTable
from mgrc_hw.errors import import_extra

MAX_LAG = 64
USUAL_PORT = 31763
"""A device server on it and the driver of its computer have the same cards."""


class CardTable(Table):
    output: str
    """The analog output that drives the plant, as NI MAX names it: Dev1/ao0."""
    input: str | tuple[str, ...]
    """A black box may have several: a list, or a range such as Dev1/ai0:7."""
    terminals: Literal["differential", "rse", "nrse", "pseudodifferential"]
    """How the inputs are wired. The driver's own default changes from channel to channel."""
    input_range_v: PositiveFloat = 10.0
    server: str | None = None
    """host:port of an NI gRPC device server. Without it, the driver on this computer is used."""
    loopback: str | None = None
    """An input wired to the output. M and X Series cards have such a path inside."""
    lag_samples: int | None = Field(None, ge=1, le=MAX_LAG)
    """Input sample k shows the end of output sample k - lag. Measured, unless stated."""
    clock_in: str | None = None
    """Where the input finds the output's sample clock; by default, on the output's device."""
    clock_out: str | None = None
    """A PFI terminal to send that clock to, if it has to travel by wire."""
    oversample: int = Field(1, ge=1, le=64)
    """Samples in a slot."""
    average: int = Field(1, ge=1)
    """How many of a slot's last samples make its reading."""
    scan_interval_s: PositiveFloat | None = None
    """From one input's conversion to the next one's, on a multiplexed card."""
    buffer_s: float = Field(4.0, ge=1, le=30)
    """How long the computer may be busy with other things before a stream fails."""
    timeout_s: float = Field(5.0, gt=0, le=600)
    """How much later than it is due an answer may come."""

    @field_validator("output", "loopback")
    @classmethod
    def _is_one_channel(cls, name: str, field: ValidationInfo) -> str:
        kind = "ao" if field.field_name == "output" else "ai"
        if not re.fullmatch(rf"/?[\w-]+/{kind}\d+", name, re.IGNORECASE):
            raise ValueError(f"{name!r} is not one channel with its device, such as Dev1/{kind}0")
        return name.removeprefix("/")

    @field_validator("input")
    @classmethod
    def _are_channels(
        cls, given: str | tuple[str, ...], field: ValidationInfo
    ) -> str | tuple[str, ...]:
        names = []
        for name in [given] if isinstance(given, str) else given:
            if span := re.fullmatch(r"(.+/ai)(\d{1,3}):(\d{1,3})", name, re.IGNORECASE):
                first, last = int(span[2]), int(span[3])
                way = 1 if first <= last else -1
                names += [f"{span[1]}{n}" for n in range(first, last + way, way)]
            else:
                names.append(name)
        names = [cls._is_one_channel(name, field) for name in names]
        if not 0 < len(names) <= MAX_ELECTRODES:
            raise ValueError(f"name 1 to {MAX_ELECTRODES} channels, not {len(names)}")
        if len({name.casefold() for name in names}) < len(names):
            raise ValueError("name each channel once")
        if len({device_of(name).casefold() for name in names}) > 1:
            raise ValueError("the channels must all be on one device")
        return tuple(names) if names[1:] else names[0]

    @field_validator("server")
    @classmethod
    def _has_a_port(cls, address: str) -> str:
        if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address):
            raise ValueError(f"{address!r} is not host:port, such as localhost:31763")
        return address

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.average > self.oversample:
            raise ValueError("average cannot be more than oversample")
        if self.clock_out and not self.clock_in:
            raise ValueError("clock_out needs clock_in, the terminal that it is wired to")
        return self

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.input,) if isinstance(self.input, str) else self.input

    def devices(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(device_of(n).casefold() for n in (self.output, *self.inputs)))


def device_of(channel: str) -> str:
    return channel.partition("/")[0]


class Config(LoopConfig):
    card: CardTable
    rig: BurstRigTable

    def addresses(self) -> tuple[str, ...]:
        host, _, port = (self.card.server or f"{THIS_COMPUTER}:{USUAL_PORT}").rpartition(":")
        # Another port may be a tunnel to another computer.
        where = [h if int(port) == USUAL_PORT else f"{h}:{int(port)}" for h in sorted(hosts(host))]
        return tuple(f"NI-DAQ {device} on {h}" for device in self.card.devices() for h in where)

    def open(self) -> Backend:
        for module in ("nidaqmx", "grpc"):
            import_extra(module, "ni")
        from mgrc_hw.drivers.backends.nidaq.card import Card
        from mgrc_hw.drivers.backends.nidaq.link import Link
        from mgrc_hw.drivers.backends.nidaq.player import DaqPlayer

        with ExitStack() as undo:
            link = Link(self.card)
            undo.callback(link.close)
            rig = self.rig.open(DaqPlayer(Card(link, self.card, self.limits.limits())), self.node)
            undo.pop_all()
        return rig
