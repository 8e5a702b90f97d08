"""An arbitrary waveform generator and an oscilloscope, over VISA: their bench file.

Only its numbers ever reach a SCPI command.
"""

import re
from contextlib import ExitStack
from typing import Literal, Self

from pydantic import Field, model_validator

from mgrc_hw.drivers.backend import Backend, LoopConfig, Table
from mgrc_hw.drivers.locks import hosts
from mgrc_hw.drivers.rigs.kinds import RigTable
from mgrc_hw.errors import BadInput

OWN_SERVICE = re.compile(r"inst0|hislip0(,\d+)?|502[45]|5555", re.IGNORECASE)
"""The ways into one instrument over LAN: VXI-11, HiSLIP and the makers' sockets."""


class GeneratorTable(Table):
    """`[generator]`"""

    address: str = Field(min_length=1)
    channel: int = Field(default=1, ge=1, le=2)
    load_ohms: float | None = Field(default=None, ge=1, le=10_000)
    """The rig's input resistance; by default, high."""


class ScopeTable(Table):
    """`[scope]`"""

    address: str = Field(min_length=1)
    range_v: float = Field(gt=0, le=1000)
    """The screen shows `centre_v` plus and minus this."""
    centre_v: float = Field(default=0.0, ge=-1000, le=1000)
    reading_channel: int = Field(default=1, ge=1, le=4)
    drive_channel: int = Field(default=2, ge=1, le=4)
    trigger_channel: int | None = Field(default=None, ge=1, le=4)
    """By default the external trigger input, or channel 4 on a scope that has none."""
    reading_probe: float = Field(default=1.0, ge=0.1, le=1000)
    """The attenuation, as for `drive_probe`: 1 for a plain cable."""
    drive_probe: float = Field(default=1.0, ge=0.1, le=1000)

    @model_validator(mode="after")
    def _channels_differ(self) -> Self:
        if len({self.reading_channel, self.drive_channel, self.trigger_channel}) < 3:
            raise ValueError("the reading, the drive and the trigger each need their own channel")
        return self


class ShotsTable(Table):
    """`[shots]`"""

    oversampling: int = Field(default=16, ge=8, le=1000)
    """Scope samples in a slot, or in a fifth of the node's time constant if that is shorter."""
    longest_s: float = Field(default=60.0, ge=1e-3, le=400)
    allow_jumps: bool = False
    """Go on when the plant does not come back to the same state after a cut."""


class Config(LoopConfig):
    library: Literal["ivi", "py"] | None = None
    """By default a maker's VISA library if one is installed, else PyVISA-py."""
    timeout_s: float = Field(10.0, ge=0.1, le=600)
    generator: GeneratorTable
    scope: ScopeTable
    shots: ShotsTable = ShotsTable()
    rig: RigTable

    def addresses(self) -> tuple[str, ...]:
        generator, scope = (_instruments(table.address) for table in (self.generator, self.scope))
        if generator & scope:
            raise BadInput("The generator and the scope have the same address in the bench file.")
        return tuple(sorted(generator | scope))

    def open(self) -> Backend:
        from mgrc_hw.drivers.backends.visa.player import open_player

        with ExitStack() as undo:
            backend = self.rig.open(open_player(self, undo), self.node)
            undo.pop_all()
        return backend


def _instruments(address: str) -> set[str]:
    """Names that are the same for every spelling of one instrument's resource string."""
    if lan := re.match(r"TCPIP\d*::(\[.*\]|[^:]+)(?:::(?!INSTR$)([^:]+))?", address, re.IGNORECASE):
        # Behind a gateway or a tunnel, the port or the device's name tells instruments apart.
        inside = "" if OWN_SERVICE.fullmatch(lan[2] or "inst0") else f"::{lan[2]}"
        return {f"TCPIP::{host}{inside}" for host in hosts(lan[1])}
    if serial := re.fullmatch(r"(?:ASRL|(?=COM))(.+?)(?:::INSTR)?", address, re.IGNORECASE):
        return {f"COM{serial[1]}" if serial[1].isdecimal() else serial[1]}
    if usb := re.match(r"USB\d*::(0X[\dA-F]+|\d+)::(0X[\dA-F]+|\d+)::([^:]+)", address.upper()):
        maker, model = (int(code, 16 if "X" in code else 10) for code in usb.group(1, 2))
        return {f"USB::0x{maker:04X}::0x{model:04X}::{usb[3]}"}
    return {re.sub(r"^([A-Z]+)0::", r"\1::", address.upper()).removesuffix("::INSTR")}
