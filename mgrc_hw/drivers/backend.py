"""What a backend must provide to sit behind the guard.

A backend is an entry point in the group `mgrc_hw.backends`, named as bench files name it, that
leads to its subclass of `BenchConfig`.
"""

from abc import abstractmethod
from typing import Literal, Protocol, get_args

from pydantic import BaseModel, ConfigDict, PositiveFloat, model_validator

from mgrc_hw.device import Device, Finding, Limits

MAX_THETA = 100.0
MAX_DELAY_SLOTS = 200_000


class Backend(Device, Protocol):
    """A `Device` that may rely on the guard.

    It is given only knobs that it lists, within their ranges, and only finite, safe, non-empty
    float64 blocks. If it has a software `delay` knob that the user never set, the guard sets it
    to the number of nodes before each stream. A manual knob arrives once the operator has turned
    it. Chunks should be short (a second, or a few MB), since they are what a killed run keeps.
    """

    def self_check(self) -> list[Finding]:
        """The steps of `mgrc check` that need this backend's own access to its instruments."""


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


class BenchConfig(Table):
    """The keys that every bench file has."""

    version: Literal[1]
    backend: str
    name: str | None = None
    """The rig's name in sessions and calibrations. By default, the file's full path."""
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
