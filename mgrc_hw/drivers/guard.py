"""The one guard that wraps every backend. It refuses; it never clips."""

import atexit
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NoReturn, Self

import numpy as np

from mgrc_hw.device import Chunk, Finding, Floats, Knob, Settings
from mgrc_hw.drivers.backend import Backend, answering_stream_of, node_of, waiting_stream_of
from mgrc_hw.drivers.drive_check import DriveCheck
from mgrc_hw.drivers.parking import LiveOutput, live_output
from mgrc_hw.drivers.readout import Readout
from mgrc_hw.errors import BadInput, InstrumentFault, unknown
from mgrc_hw.masks import as_inputs, as_mask
from mgrc_hw.physics.nonlinearity import Nonlinearity

Operator = Callable[[str], object]
"""Shows an instruction to the person at the bench, and returns once it is carried out."""


class GuardedDevice:
    """A `Device` whose settings and drive are checked before they reach the backend."""

    def __init__(
        self,
        backend: Backend,
        bench: str,
        *,
        provenance: dict[str, object] | None = None,
        operator: Operator | None = None,
        held: ExitStack | None = None,
    ) -> None:
        self.info = backend.info
        self.bench = bench
        """The name or path that the device was opened by."""
        self.provenance = provenance or {}
        """What a session should record about the bench: its file, its calibration."""
        self._backend, self._operator = backend, operator
        self._delay_follows_nodes = self._is_software("delay") and self.info.backend != "replay"
        self._stream: LiveOutput | None = None
        self._closed = False
        self._held = held or ExitStack()
        self._held.callback(backend.close)
        atexit.register(self.close)

    def configure(self, **settings: float) -> Settings:
        """Change the named knobs and return all of them. With no arguments, only read them."""
        self._require_open()
        current = self._backend.configure()
        if not settings:
            return current
        self._require_idle()
        values = {name: _checked(self._knob(name), value) for name, value in settings.items()}
        changes = {
            name: value
            for name, value in values.items()
            if self._is_software(name) or not _is_at(current, name, value)
        }
        self._turn_by_hand(changes, current)
        achieved = self._backend.configure(**changes)
        self._delay_follows_nodes &= "delay" not in changes
        return achieved

    def node(self) -> Nonlinearity:
        """The curve of the loop's node, as the settings are now."""
        self._require_open()
        return node_of(self._backend)

    def settings_for(self, nodes: int) -> Settings:
        """The settings that a stream with a mask of this many nodes runs with."""
        self._require_open()
        if nodes > self.info.max_nodes:
            raise BadInput(
                f"{self.bench} holds at most {self.info.max_nodes:,} nodes, not {nodes:,}."
            )
        if self._delay_follows_nodes:
            self._require_idle()
            return self._backend.configure(delay=self._knob("delay").nearest(float(nodes)))
        return self._backend.configure()

    @property
    def can_wait(self) -> bool:
        """Whether `stream` takes `wait=True`."""
        return waiting_stream_of(self._backend) is not None

    @contextmanager
    def stream(
        self,
        inputs: Iterable[Floats],
        mask: Floats,
        *,
        wait: bool = False,
        readout: Readout | None = None,
    ) -> Iterator[Iterator[Chunk]]:
        """See `Device.stream`. A list of blocks is checked whole before anything is sent.

        With `wait`, no block is asked for until the last is answered, and the next may take any
        time to come. The output is parked meanwhile, and the states are those of an unbroken run.
        With a `readout`, the board computes that too, and each chunk has its `answers`.
        """
        self._require_idle()
        play = waiting_stream_of(self._backend) if wait else self._backend.stream
        if readout:
            play = answering_stream_of(self._backend, readout, wait)
        if play is None:
            raise BadInput(
                f"{self.bench} takes up to {self.info.lookahead:,} inputs before it answers the "
                "first, and cannot wait for them. Give it all the inputs at once."
            )
        mask = as_mask(mask).copy()
        drive = self.settings_for(mask.shape[1]).drive
        if isinstance(inputs, np.ndarray):
            inputs = [inputs]
        live = not isinstance(inputs, Sequence)
        check = DriveCheck(self.info.limits, drive, mask, self.bench, live)
        blocks: Iterable[Floats] = self._admitted(inputs, mask, check)
        if not live:
            blocks = list(blocks)
        with self._live() as output:
            with output.calling():
                chunks = output.parks.enter_context(play(blocks, mask))
            yield self._watched(chunks, output)

    def self_check(self) -> list[Finding]:
        self._require_open()
        self._require_idle()
        with self._live() as output, output.calling():
            return self._backend.self_check()

    def close(self) -> None:
        if self._closed:
            return
        try:
            if stream := self._stream:
                stream.stop()
        finally:
            self._abandon()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A live device cannot be copied or pickled. Acquire once, and cross-validate on the "
            "recorded states."
        )

    def _admitted(
        self, inputs: Iterable[Floats], mask: Floats, check: DriveCheck
    ) -> Iterator[Floats]:
        steps, longest = 0, self.info.longest_stream
        for raw in inputs:
            # A copy, since the caller may refill its buffer after the check.
            block = as_inputs(raw, len(mask), steps).copy()
            steps += len(block)
            if longest is not None and steps * mask.shape[1] > longest:
                raise BadInput(
                    f"One stream on {self.bench} holds at most {longest:,} slots, which is "
                    f"{longest // mask.shape[1]:,} steps of this mask. Use fewer steps or nodes."
                )
            if len(block):
                check.admit(block)
                yield block
        check.finish()

    @contextmanager
    def _live(self) -> Iterator[LiveOutput]:
        real = not self.info.simulated and self.info.backend != "replay"
        try:
            with live_output(self._abandon, real) as self._stream:
                yield self._stream
        finally:
            self._stream = None

    def _abandon(self) -> None:
        self._closed = True
        atexit.unregister(self.close)
        self._held.close()

    def _watched(self, chunks: Iterator[Chunk], stream: LiveOutput) -> Iterator[Chunk]:
        step = 0
        while True:
            # Asking the backend for more would drive an output that was parked.
            if self._closed or self._stream is not stream:
                raise BadInput(f"The stream was closed after step {step - 1:,}. Start a new one.")
            with stream.calling():
                chunk = next(chunks, None)
            if chunk is None:
                return
            if chunk.start != step:
                raise InstrumentFault(f"States were lost at step {step:,}. Run it again.")
            step += len(chunk.states)
            yield chunk

    def _turn_by_hand(self, changes: dict[str, float], current: Settings) -> None:
        by_hand = {name: value for name, value in changes.items() if not self._is_software(name)}
        for name, value in by_hand.items():
            if self._knob(name).control == "fixed":
                raise BadInput(
                    f"{name} is fixed at {current[name]:g} on {self.bench}, so it cannot be "
                    f"{value:g}. Leave it out."
                )
        if not by_hand:
            return
        turns = ", ".join(f"{name} from {current[name]:g} to {v:g}" for name, v in by_hand.items())
        if self._operator is None:
            raise BadInput(
                f"On {self.bench}, someone must turn {turns} by hand, and this run is unattended. "
                "Turn it and state the new value in the bench file, or run from a terminal."
            )
        self._operator(f"Turn {turns}.")

    def _knob(self, name: str) -> Knob:
        knob = self.info.knob(name)
        if knob is None:
            raise unknown("setting", name, [knob.name for knob in self.info.knobs])
        return knob

    def _is_software(self, name: str) -> bool:
        return name in self.info.knobs_by("software")

    def _require_open(self) -> None:
        if self._closed:
            raise BadInput(f"{self.bench} is closed. Open it again.")

    def _require_idle(self) -> None:
        if self._stream is not None:
            raise BadInput(f"{self.bench} is streaming. Let that stream end first.")


def _checked(knob: Knob, value: float) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise BadInput(f"{knob.name} must be a finite number, not {value!r}.")
    if knob.control != "fixed" and not knob.low <= value <= knob.high:
        raise BadInput(
            f"{knob.name} must be from {knob.low:g} to {knob.high:g} on this bench, not {value:g}."
        )
    if knob.whole and value != int(value):
        raise BadInput(f"{knob.name} must be a whole number on this bench, not {value:g}.")
    return float(value)


def _is_at(settings: Settings, name: str, value: float) -> bool:
    setting = settings.details[name]
    return any(math.isclose(value, v, rel_tol=1e-5) for v in (setting.requested, setting.achieved))
