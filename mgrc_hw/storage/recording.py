"""What one stream gave, whether it is in memory or in a session file."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mgrc_hw.device import Chunk, DeviceInfo, Event, Floats, Settings

Status = Literal["complete", "interrupted", "failed", "recording"]


@dataclass(frozen=True)
class Header:
    """Everything that is known before the first slot is played."""

    bench: str
    info: DeviceInfo
    settings: Settings
    created: str
    """ISO 8601, with the time zone."""
    package_version: str
    provenance: dict[str, Any] = field(default_factory=dict)
    """The bench file's contents under "bench", and the calibration in use, if any."""
    notes: dict[str, Any] = field(default_factory=dict)
    """What the experiment wants remembered, such as its task and seed."""


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """The states that a bench gave, with the inputs, the mask and the settings that caused them."""

    header: Header
    """The bench file, the calibration, the device, the date and any notes."""
    mask: Floats
    """(nodes,) or (channels, nodes)."""
    node_bias: Floats
    """(nodes,): what was added to each slot's drive, in units of x. Zero unless it was trained."""
    planned_inputs: Floats
    """All the inputs that were to be played, in the shape that they were given in."""
    steps: int
    """How many of them were answered."""
    status: Status
    """`recording`, `complete`, `failed` or `interrupted`."""
    clipped: int
    """How many readings were at the end of the converter's range."""
    latched: int
    """Through how many steps the reading stood still while the input moved."""
    events: tuple[Event, ...]
    """What happened on the way, each with its step."""
    chunks: Callable[[], Generator[Chunk, None, None]]
    """Yields the states piece by piece, for recordings that are longer than memory."""
    path: Path | None = None

    @cached_property
    def states(self) -> Floats:
        """(steps, width): the state at the end of each slot."""
        states = np.empty((self.steps, self.width))
        for chunk in self.chunks():
            if len(chunk.states) == self.steps:
                return chunk.states
            states[chunk.start : chunk.start + len(chunk.states)] = chunk.states
        return states

    @property
    def inputs(self) -> Floats:
        """The inputs that `states` answer, row for row."""
        return self.planned_inputs[: self.steps]

    @property
    def nodes(self) -> int:
        """Slots in one input step."""
        return int(self.mask.shape[-1])

    @property
    def electrodes(self) -> tuple[str, ...]:
        """A black box's reading channels. Its states reshape to (steps, nodes, electrodes)."""
        return self.header.info.electrodes

    @property
    def idle_electrodes(self) -> dict[str, str]:
        """Those that showed nothing of their own, each with a sentence that says how."""
        said = {event.kind: event.message for event in self.events}
        return {
            name: said[kind] for name in self.electrodes if (kind := f"electrode {name}") in said
        }

    @property
    def width(self) -> int:
        """Columns of `states`: the nodes, times the electrodes of a black box."""
        return self.nodes * self.header.info.states_a_node

    @property
    def state_names(self) -> list[str]:
        ends = [f" {name}" for name in self.electrodes] or [""]
        return [f"x{node}{end}" for node in range(self.nodes) for end in ends]

    @property
    def settings(self) -> Settings:
        """The achieved value of each knob."""
        return self.header.settings

    @property
    def complete(self) -> bool:
        """Whether the stream was played to its end without a fault."""
        return self.status == "complete"

    @property
    def fault(self) -> str | None:
        """Why the readings were refused, if every step was answered and the run still failed."""
        if self.status == "failed" and self.steps == len(self.planned_inputs):
            return self.events[-1].message
        return None

    @property
    def reading_notes(self) -> list[str]:
        """Sentences on the readings that cannot be trusted, if there are any."""
        notes = [f"The run failed. {self.fault}"] if self.fault else []
        notes += self.idle_electrodes.values()
        if self.clipped:
            share = self.clipped / (self.steps * self.width)
            notes.append(f"{self.clipped:,} readings ({share:.2%}) were clipped.")
        if self.latched:
            notes.append(f"The reading was latched through {self.latched:,} steps.")
        return notes

    def __repr__(self) -> str:
        size = f"{self.steps:,} of {len(self.planned_inputs):,} steps, {self.nodes} nodes"
        return f"<Recording on {self.header.bench}: {size}, {self.status}>"
