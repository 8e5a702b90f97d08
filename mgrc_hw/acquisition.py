"""Device + inputs + mask -> Recording."""

import copy
import json
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mgrc_hw import __version__
from mgrc_hw.device import Chunk, Device, Event, Floats
from mgrc_hw.drivers.drive_check import DriveCheck
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.drivers.watch import LiveWatch, watch_for
from mgrc_hw.errors import BadInput, InstrumentFault
from mgrc_hw.masks import as_inputs, as_mask, as_node_bias, with_node_bias
from mgrc_hw.progress import progress
from mgrc_hw.storage.outputs import to_json
from mgrc_hw.storage.recording import Header, Recording
from mgrc_hw.storage.session import open_session
from mgrc_hw.storage.session_writer import SessionWriter

MAX_STATES_IN_MEMORY = 500_000_000
MAX_INPUT_VALUES = 100_000_000
"""SQLite stores the inputs as one value, which may not pass 1 GB."""
Part = TypeVar("Part")


def acquire(
    device: Device,
    inputs: ArrayLike,
    mask: ArrayLike,
    *,
    node_bias: ArrayLike | None = None,
    session: str | os.PathLike[str] | None = None,
    notes: Mapping[str, object] | None = None,
) -> Recording:
    """Play J = inputs @ mask in one stream, and record the state at the end of every slot.

    A slot's drive is gamma * J + bias + node_bias. Nothing is scaled and no row is dropped.

    Args:
        device: An open bench, from `open_bench`.
        inputs: (steps,) or (steps, channels).
        mask: (nodes,) or (channels, nodes).
        node_bias: (nodes,), in units of the state x. By default, zeros.
        session: A new file. The states go there as they arrive, and memory stays flat. Without
            one they are held in memory, up to 500 million of them.
        notes: Anything to keep in the session's header, as JSON.

    Returns:
        The recording. Its `states` are (steps, nodes).

    Raises:
        UnsafeDrive: The drive would pass the bench's limits.
        InstrumentFault: The bench failed, or its readings cannot be trusted. The session keeps
            what was recorded.
    """
    return _record(device, inputs, mask, node_bias, session, notes, checked=True)


def record(
    device: Device,
    inputs: ArrayLike,
    mask: ArrayLike,
    *,
    node_bias: ArrayLike | None = None,
    session: str | os.PathLike[str] | None = None,
    notes: Mapping[str, object] | None = None,
) -> Recording:
    """`acquire` without its checks, for a caller that judges the readings itself."""
    return _record(device, inputs, mask, node_bias, session, notes, checked=False)


@contextmanager
def checked_stream(
    device: Device, inputs: ArrayLike, mask: ArrayLike, *, node_bias: ArrayLike | None = None
) -> Iterator[Iterator[Chunk]]:
    """The chunks that `acquire` would store, with all its checks. Leaving judges what was read."""
    block, weights = with_node_bias(inputs, mask, node_bias, device.configure().get("gamma", 1))
    watch = watch_for(device, block, weights)
    watch.prepare()
    with device.stream([block], weights) as stream:
        yield map(watch.see, _followed(stream, len(block)))
    watch.judge()


@contextmanager
def _unchecked_stream(
    device: Device, inputs: ArrayLike, mask: ArrayLike, *, node_bias: ArrayLike | None
) -> Iterator[Iterator[Chunk]]:
    block, weights = with_node_bias(inputs, mask, node_bias, device.configure().get("gamma", 1))
    with device.stream([block], weights) as stream:
        yield _followed(stream, len(block))


def _record(
    device: Device,
    inputs: ArrayLike,
    mask: ArrayLike,
    node_bias: ArrayLike | None,
    session: str | os.PathLike[str] | None,
    notes: Mapping[str, object] | None,
    checked: bool,
) -> Recording:
    weights = as_mask(mask)
    block = as_inputs(inputs, len(weights))
    _check_size(block, weights.shape[1] * device.info.states_a_node, in_memory=session is None)
    given_inputs = block.reshape(np.shape(inputs)).copy()
    given_mask = weights.reshape(np.shape(mask) or 1).copy()
    bias = as_node_bias(node_bias, weights.shape[1]).copy()
    with ExitStack() as driving, progress("Acquiring", len(block)) as advance:
        play = checked_stream if checked else _unchecked_stream
        chunks = driving.enter_context(play(device, block, weights, node_bias=bias))
        header = _header(device, notes)
        if session is None:
            return _gather(header, given_inputs, given_mask, bias, chunks, advance)
        # Leaving `driving` first parks the output without waiting for the disk.
        with (
            SessionWriter(Path(session), header, given_inputs, given_mask, bias) as writer,
            driving,
        ):
            for chunk in chunks:
                writer.append(chunk)
                advance(len(chunk.states))
    return open_session(session)


def acquire_live(
    device: Device,
    blocks: Iterable[Floats],
    session: Path | None,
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

    mask, bias = np.ones(1), np.zeros(1)
    with ExitStack() as driving:
        stream = driving.enter_context(device.stream(noted(), mask[None]))
        if session is None:
            header, kept = _header(device, notes), [(on_chunk(c), c)[1] for c in stream]
            return _gather(header, np.concatenate(sent), mask, bias, iter(kept), lambda steps: None)
        with SessionWriter(session, _header(device, notes), np.empty(0), mask) as writer, driving:
            for chunk in stream:
                writer.append(chunk, np.concatenate(sent))
                del sent[1:]
                on_chunk(chunk)
    return open_session(session)


class InTurn(Iterator[Floats]):
    """The inputs of a stream that must answer each block in full before it takes the next."""

    def __init__(self, subject: str) -> None:
        self._subject, self._next = subject, list[Floats]()

    def __next__(self) -> Floats:
        if not self._next:
            raise BadInput(
                f"{self._subject} looks ahead: it takes more inputs before it answers the last, "
                "so it cannot answer a stream. Give it a whole file."
            )
        return self._next.pop()

    def answer(
        self, block: Floats, parts: Iterator[Part], steps_of: Callable[[Part], int]
    ) -> list[Part]:
        """Hand over a block, and take as many of the stream's `parts` as answer it."""
        self._next, taken, left = [block], [], len(block)
        for part in parts:
            taken.append(part)
            if (left := left - steps_of(part)) <= 0:
                return taken
        raise InstrumentFault(f"{self._subject} left {left:,} inputs unanswered. Run it again.")


class Waiting:
    """A stream that waits for each block of inputs, and may be endless. Leaving it parks."""

    def __init__(
        self,
        device: GuardedDevice,
        usual: Floats,
        mask: Floats,
        node_bias: Floats | None,
        session: Path | None,
        notes: Mapping[str, object],
    ) -> None:
        """`usual` are (steps, channels) inputs like those to come, which are not played."""
        settings, bias = device.settings_for(mask.shape[1]), as_node_bias(node_bias, mask.shape[1])
        gamma = settings.get("gamma", 1)
        self._played = lambda block: with_node_bias(block, mask, bias, gamma)[0]
        usual, weights = with_node_bias(usual, mask, bias, gamma)
        watch_for(device, usual, weights).prepare()
        self.step_s = mask.shape[1] * settings.drive.slot_s
        self._check = DriveCheck(device.info.limits, settings.drive, weights, device.bench, True)
        self._watch, self._turns = LiveWatch(device, usual, weights), InTurn(device.bench)
        self._writer, self._flat = None, len(mask) == 1
        with ExitStack() as held:
            if session:
                stored = self._stored(np.empty((0, len(mask)))), mask[0] if self._flat else mask
                header = _header(device, notes)
                self._writer = held.enter_context(SessionWriter(session, header, *stored, bias))
            self._chunks = held.enter_context(device.stream(self._turns, weights, wait=True))
            self.held = held.pop_all()

    def admit(self, inputs: Floats) -> None:
        """Refuse inputs that would pass the limits if they came next. The stream goes on."""
        copy.copy(self._check).admit(self._played(inputs))

    def play(self, inputs: Floats) -> Floats:
        """Their states. The output rests from now until the next are played."""
        self._check.admit(played := self._played(inputs))
        chunks = self._turns.answer(played, self._chunks, lambda chunk: len(chunk.states))
        whole = Chunk(
            chunks[0].start,
            np.vstack([chunk.states for chunk in chunks]),
            sum(chunk.clipped for chunk in chunks),
            tuple(event for chunk in chunks for event in chunk.events),
            clipped_each=tuple(map(sum, zip(*(c.clipped_each for c in chunks), strict=False))),
        )
        if self._writer:
            self._writer.append(whole, self._stored(inputs))
        self._watch.follow(played, whole)
        return whole.states

    def _stored(self, inputs: Floats) -> Floats:
        return inputs[:, 0] if self._flat else inputs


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


def _followed(stream: Iterator[Chunk], steps: int) -> Iterator[Chunk]:
    done = 0
    for chunk in stream:
        yield chunk
        done += len(chunk.states)
    if done != steps:
        raise InstrumentFault(f"The bench answered {done:,} of {steps:,} steps. Run it again.")


def _gather(
    header: Header,
    inputs: Floats,
    mask: Floats,
    node_bias: Floats,
    chunks: Iterator[Chunk],
    advance: Callable[[int], object],
) -> Recording:
    states = np.empty((len(inputs), mask.shape[-1] * header.info.states_a_node))
    clipped = latched = 0
    events: list[Event] = []
    for chunk in chunks:
        states[chunk.start : chunk.start + len(chunk.states)] = chunk.states
        clipped += chunk.clipped
        latched += chunk.latched
        events += chunk.events
        advance(len(chunk.states))

    def whole() -> Generator[Chunk, None, None]:
        yield Chunk(0, states, clipped, tuple(events), latched)

    return Recording(
        header,
        mask,
        node_bias,
        inputs,
        len(states),
        "complete",
        clipped,
        latched,
        tuple(events),
        whole,
    )
