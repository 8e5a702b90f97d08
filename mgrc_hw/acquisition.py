"""Device + inputs + mask -> Recording."""

import json
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mgrc_hw import __version__
from mgrc_hw.device import Chunk, Device, Event, Floats
from mgrc_hw.errors import BadInput, InstrumentFault
from mgrc_hw.masks import as_inputs, as_mask
from mgrc_hw.progress import progress
from mgrc_hw.storage.outputs import to_json
from mgrc_hw.storage.recording import Header, Recording
from mgrc_hw.storage.session import open_session
from mgrc_hw.storage.session_writer import SessionWriter

MAX_STATES_IN_MEMORY = 500_000_000
MAX_CLIPPED_SHARE = MAX_LATCHED_SHARE = 0.5
FEWEST_NODES_TO_LATCH = 8
"""With fewer, equal codes could be chance."""
MAX_INPUT_VALUES = 100_000_000
"""SQLite stores the inputs as one value, which may not pass 1 GB."""


def acquire(
    device: Device,
    inputs: ArrayLike,
    mask: ArrayLike,
    *,
    session: str | os.PathLike[str] | None = None,
    notes: Mapping[str, object] | None = None,
) -> Recording:
    """Play J = inputs @ mask in one stream, and record the state at the end of every slot.

    `inputs` is (steps,) or (steps, channels), and `mask` (nodes,) or (channels, nodes). Nothing
    is scaled and no row is dropped. With `session`, the states go to that new file as they
    arrive, together with `notes`, and memory stays flat.
    """
    weights = as_mask(mask)
    block = as_inputs(inputs, len(weights))
    _check_size(block, weights.shape[1], in_memory=session is None)
    given_inputs = block.reshape(np.shape(inputs)).copy()
    given_mask = weights.reshape(np.shape(mask) or 1).copy()
    with ExitStack() as driving:
        stream = driving.enter_context(device.stream([block], weights))
        header = _header(device, notes)
        chunks = _followed(stream, block, device.info.reading.bits is not None)
        if session is None:
            return _gather(header, given_inputs, given_mask, chunks)
        # Leaving `driving` first parks the output without waiting for the disk.
        with SessionWriter(Path(session), header, given_inputs, given_mask) as writer, driving:
            for chunk in chunks:
                writer.append(chunk)
    return open_session(session)


def acquire_live(
    device: Device,
    blocks: Iterable[Floats],
    session: Path,
    on_chunk: Callable[[Chunk], object],
    notes: Mapping[str, object] | None = None,
) -> Recording:
    """Play a waveform whose flat blocks may depend on what `on_chunk` has seen so far.

    `on_chunk` runs on the acquiring thread, so it must be quicker than the bench's buffer is long.
    """
    sent = [np.empty(0)]

    def noted() -> Iterator[Floats]:
        for block in blocks:
            sent.append(block)
            yield block

    mask = np.ones(1)
    with ExitStack() as driving:
        stream = driving.enter_context(device.stream(noted(), mask[None]))
        with SessionWriter(session, _header(device, notes), np.empty(0), mask) as writer, driving:
            for chunk in stream:
                writer.append(chunk, np.concatenate(sent))
                del sent[1:]
                on_chunk(chunk)
    return open_session(session)


def _check_size(block: Floats, nodes: int, in_memory: bool) -> None:
    if not len(block):
        raise BadInput("There are no inputs to play.")
    if block.size > MAX_INPUT_VALUES:
        raise BadInput(f"One stream takes {MAX_INPUT_VALUES:,} input values, not {block.size:,}.")
    if in_memory and len(block) * nodes > MAX_STATES_IN_MEMORY:
        raise BadInput(
            f"{len(block):,} steps of {nodes:,} nodes pass the limit of {MAX_STATES_IN_MEMORY:,} "
            "states in memory. Record to a session, and read it with Recording.chunks()."
        )


def _header(device: Device, notes: Mapping[str, object] | None) -> Header:
    return Header(
        bench=getattr(device, "bench", device.info.identity),
        info=device.info,
        settings=device.configure(),
        created=datetime.now().astimezone().isoformat(timespec="milliseconds"),
        package_version=__version__,
        provenance=getattr(device, "provenance", {}),
        notes=_as_json(notes or {}),
    )


def _as_json(notes: Mapping[str, object]) -> dict[str, object]:
    try:
        return dict(json.loads(to_json(notes)))
    except TypeError as error:
        raise BadInput(f"Notes hold text, numbers, lists and mappings only. {error}.") from None


def _followed(stream: Iterator[Chunk], inputs: Floats, can_latch: bool) -> Iterator[Chunk]:
    done = latched = clipped = readings = 0
    previous = np.empty((0, 0))
    with progress("Acquiring", len(inputs)) as advance:
        for chunk in stream:
            steps = len(chunk.states)
            if can_latch:
                states = np.vstack([previous, chunk.states]) if done else chunk.states
                still = latched_steps(states, inputs[done + steps - len(states) : done + steps])
                chunk, previous = replace(chunk, latched=still), states[-1:]
            yield chunk
            done += steps
            latched += chunk.latched
            clipped, readings = clipped + chunk.clipped, readings + chunk.states.size
            advance(steps)
    if done != len(inputs):
        raise InstrumentFault(
            f"The bench answered {done:,} of {len(inputs):,} steps. Run it again."
        )
    if clipped > MAX_CLIPPED_SHARE * readings:
        raise InstrumentFault(
            f"{clipped / readings:.0%} of the readings were clipped, so the states say little "
            "about the plant. Lower gamma, eta or bias, or widen the input range."
        )
    if latched and latched > MAX_LATCHED_SHARE * (moves := _moves(inputs).sum()):
        raise InstrumentFault(
            f"The reading stood still through {latched / moves:.0%} of the steps in which the "
            "input moved. The node is latched, unpowered or disconnected, or gamma is too small "
            "for the converters. Run mgrc check."
        )


def latched_steps(states: Floats, inputs: Floats) -> int:
    """Steps in which the input moved, and every node still gave the previous step's one code."""
    if states.shape[1] < FEWEST_NODES_TO_LATCH:
        return 0
    still = (states[1:] == states[:-1, -1:]).all(axis=1)
    return int((still & _moves(inputs)).sum())


def _moves(inputs: Floats) -> np.ndarray:
    return np.asarray((inputs[1:] != inputs[:-1]).any(axis=1))


def _gather(header: Header, inputs: Floats, mask: Floats, chunks: Iterator[Chunk]) -> Recording:
    states = np.empty((len(inputs), mask.shape[-1]))
    clipped = latched = 0
    events: list[Event] = []
    for chunk in chunks:
        states[chunk.start : chunk.start + len(chunk.states)] = chunk.states
        clipped += chunk.clipped
        latched += chunk.latched
        events += chunk.events

    def whole() -> Generator[Chunk, None, None]:
        yield Chunk(0, states, clipped, tuple(events), latched)

    return Recording(
        header, mask, inputs, len(states), "complete", clipped, latched, tuple(events), whole
    )
