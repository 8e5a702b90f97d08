"""One run of the board. A thread serves the port, because the board never waits."""

import queue
import threading
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from mgrc_hw.device import Chunk, Floats
from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.link import POLL_S, Link, PortLost
from mgrc_hw.drivers.backends.mcu.plan import INPUT_FIFO, QUEUED_S, STOP_BYTES, Plan
from mgrc_hw.drivers.backends.mcu.wire import INPUTS_PER_FRAME, Frame, Message, Reason
from mgrc_hw.errors import InstrumentFault

HEARTBEAT_S = 0.1
CHUNK_S = 0.5
AHEAD_S = 2.0
"""How far beyond the board's own buffers inputs are asked for."""
WORDS_AT_ONCE = 4096

CABLE = "Close any other program on the port, and run mgrc check, which tests the USB link."
BUSY = "Close busy programs, supply the inputs sooner, or raise theta."
CAUSES = {
    Reason.ASKED: ("Another program interrupted the board", "Close it, and run again."),
    Reason.CORRUPT: ("The board received a corrupt frame", CABLE),
    Reason.LOST: ("A frame of inputs was lost", CABLE),
    Reason.UNDERRUN: ("The board ran out of inputs", BUSY),
    Reason.HOST_SILENT: ("The board stopped hearing from this computer", BUSY),
    Reason.OVERFLOW: ("The board could not send its states fast enough", "Raise theta."),
    Reason.MISSED_TICK: ("The board missed a tick", "Raise theta."),
    Reason.RANGE: (
        "The board refused a drive above max_drive_v",
        "The node's output is larger than the bench file says: run mgrc check, or lower eta.",
    ),
    Reason.NO_ADC: ("The ADC did not answer", "Check its supply and its wires to D9, D12 and D13."),
}
RESTARTED = ("The board restarted", "Check its power supply and its reset line.")


class _Broken(Exception):
    """Its arguments are the cause and the remedy."""


def lookahead(step_s: float) -> int:
    return INPUT_FIFO + int((QUEUED_S + CHUNK_S + AHEAD_S) / step_s) + 2


class Run:
    def __init__(self, link: Link, plan: Plan) -> None:
        self._link, self._plan = link, plan
        self._inbox: deque[Floats | None] = deque()
        """Pieces of input, and None after the last."""
        self._outbox: queue.SimpleQueue[bytes | Exception | None] = queue.SimpleQueue()
        """Packed states, and then the failure or None."""
        self._thread = threading.Thread(target=self._serve, name="mcu", daemon=True)
        self._cancelled = threading.Event()
        self._parked = True
        self._boots = link.boots

        # The rest belongs to the thread.
        self._words, self._states = bytearray(), bytearray()
        self._unparsed: deque[tuple[int, int]] = deque()
        """The sequence number and length of each frame that may still be in the board's queue."""
        self._credit = plan.queue_bytes - STOP_BYTES
        self._words_sent = self._slots = self._slots_at_last_send = 0
        self._inputs_ended = self._end_sent = False

    def chunks(self, inputs: Iterable[Floats]) -> Iterator[Chunk]:
        plan, blocks = self._plan, iter(inputs)
        ahead, piece = lookahead(plan.slot_s * plan.nodes), WORDS_AT_ONCE // plan.weights.shape[1]
        fed = done = 0
        more, codes = True, np.empty(0, np.int16)
        while True:
            while more and fed < done + ahead:
                block = next(blocks, None)
                if block is None:
                    more = False
                    self._inbox.append(None)
                else:
                    self._inbox.extend(np.split(block.copy(), range(piece, len(block), piece)))
                    fed += len(block)
            if not fed:
                return
            if self._thread.ident is None:
                self._parked = False
                self._thread.start()
            item = self._next_item()
            if item is None:
                return
            codes = np.concatenate([codes, wire.unpack(item)])
            whole, codes = np.split(codes, [len(codes) - len(codes) % plan.nodes])
            if len(whole):
                clipped = np.count_nonzero((whole == -wire.MID_CODE) | (whole == wire.MID_CODE - 1))
                states = whole.reshape(-1, plan.nodes).astype(np.float64) * plan.state_step
                yield Chunk(done, states, int(clipped))
                done += len(states)

    def stop(self) -> bool:
        """End the run if it still goes on, and say whether the board confirmed that it parked."""
        self._cancelled.set()
        if self._thread.ident is not None:
            self._thread.join()
        return self._parked

    def _next_item(self) -> bytes | None:
        while True:
            try:
                item = self._outbox.get(timeout=POLL_S)  # Windows cannot interrupt a longer wait
            except queue.Empty:
                continue
            if isinstance(item, Exception):
                raise item
            return item

    def _serve(self) -> None:
        outcome: Exception | None = None
        try:
            self._converse()
        except Exception as error:
            outcome = error
        self._outbox.put(bytes(self._states))
        self._parked = self._parked or self._link.park()
        if isinstance(outcome, PortLost):
            remedy = "Plug the board in again, and close any other program on the port."
            outcome = _Broken(f"The port {self._link.port} was lost", remedy)
        if isinstance(outcome, _Broken):
            # A restart first shows as a broken frame or as silence.
            cause, remedy = RESTARTED if self._link.boots > self._boots else outcome.args
            output = "The output is parked" if self._parked else "A working board parks by itself"
            step = self._slots // self._plan.nodes
            outcome = InstrumentFault(f"{cause} at step {step:,}. {output}. {remedy}")
        self._outbox.put(outcome)

    def _converse(self) -> None:
        # Silence is counted in reads, so that time spent suspended is not blamed on the board.
        empty_reads = 0
        self._link.await_life()
        while not (self._parked or self._cancelled.is_set()):
            # Before its first states, a board without a pulse has nothing to say.
            if self._link.may_speak or not (self._link.pulses or self._slots):
                self._send()
            frames = self._link.read()
            starved = not self._inputs_ended and not self._inbox and not self._words
            empty_reads = 0 if frames or starved else empty_reads + 1
            if empty_reads * POLL_S > self._link.timeout_s:
                raise _Broken("The board went silent", CABLE)
            while frames and not self._parked:
                self._take(frames.popleft())
            if len(self._states) * 2 / 3 * self._plan.slot_s >= CHUNK_S:
                self._outbox.put(bytes(self._states))
                self._states.clear()

    def _take(self, frame: Frame | None) -> None:
        if frame is None:
            raise _Broken("A corrupt frame came from the board", CABLE)
        if frame.kind not in (Message.STATES, Message.STOPPED):
            raise _Broken(*CAUSES[Reason.ASKED])
        self._parked = frame.kind == Message.STOPPED
        if frame.position != self._slots % wire.INDEX_MODULUS:
            raise _Broken("A frame of states was lost", CABLE)
        if frame.kind == Message.STOPPED:
            all_played = self._end_sent and self._slots == self._words_sent * self._plan.board_nodes
            if frame.payload[0] != Reason.DONE or not all_played:
                raise _Broken(*CAUSES.get(Reason(frame.payload[0]), CAUSES[Reason.ASKED]))
            return
        self._states += frame.payload
        self._slots += len(frame.payload) * 2 // 3
        while self._unparsed and (frame.sequence - self._unparsed[0][0]) % 256 < 128:
            self._credit += self._unparsed.popleft()[1]

    def _send(self) -> None:
        """Write all that the credit allows. The heartbeat runs on the board's time, not ours."""
        due = (self._slots - self._slots_at_last_send) * self._plan.slot_s >= HEARTBEAT_S
        window, batch = self._plan.window, self._plan.batch
        frames: list[bytes] = []
        while self._credit >= wire.OVERHEAD:
            self._convert()
            waiting = len(self._words) // 2
            room = window - (self._words_sent - self._slots // self._plan.board_nodes)
            count = min(INPUTS_PER_FRAME, waiting, room, (self._credit - wire.OVERHEAD) // 2)
            if self._inputs_ended and not waiting and not self._end_sent:
                kind, self._end_sent = Message.END, True
            elif count >= max(1, min(batch, waiting)) or (due and not frames):
                kind = Message.INPUTS
            else:
                break
            frames.append(self._link.frame(kind, self._words_sent, bytes(self._words[: 2 * count])))
            del self._words[: 2 * count]
            self._words_sent += count
            self._credit -= len(frames[-1])
            self._unparsed.append((self._link.sequence, len(frames[-1])))
        if frames:
            self._link.write(b"".join(frames))
            self._slots_at_last_send = self._slots

    def _convert(self) -> None:
        while len(self._words) < wire.MAX_PAYLOAD and self._inbox:
            piece = self._inbox.popleft()
            if piece is None:
                self._inputs_ended = True
            else:
                self._words += np.rint(piece @ self._plan.weights).astype("<i2").tobytes()
