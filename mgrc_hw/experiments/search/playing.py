"""One stream whose bad readings are reported, since in a map they are a result and no fault."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.drivers.watch import MAX_LATCHED_SHARE, latched_steps

Result = TypeVar("Result")


@dataclass(frozen=True)
class Health:
    clipped_share: float
    latched: bool
    """The converter gave one and the same code through most of the stream."""


def play(
    device: GuardedDevice, inputs: Floats, mask: Floats, use: Callable[[Iterator[Floats]], Result]
) -> tuple[Result, Health]:
    """`use` must stop at the last state. Beyond it, the guard fails a mostly clipped stream."""
    clipped = latched = 0

    def states() -> Iterator[Floats]:
        nonlocal clipped, latched
        for chunk in chunks:
            clipped += chunk.clipped
            if device.info.reading.bits is not None:
                latched += latched_steps(chunk.states, inputs[chunk.start :][: len(chunk.states)])
            yield chunk.states

    with device.stream([inputs], mask) as chunks:
        result = use(states())
    share = clipped / (len(inputs) * mask.shape[1])
    # A reading that is stuck at the end of the range counts as clipped.
    return result, Health(share, latched / len(inputs) - share > MAX_LATCHED_SHARE)
