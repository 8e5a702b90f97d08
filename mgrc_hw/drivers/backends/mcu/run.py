"""One run of the board. A thread serves the port, because the board keeps its own time."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from mgrc_hw.device import Chunk, Floats
from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.delivery import Codes, Readings, Unacknowledged
from mgrc_hw.drivers.backends.mcu.link import POLL_S, Link, PortLost
from mgrc_hw.drivers.backends.mcu.plan import FRAME_S, QUEUED_S, QUEUED_STEPS, STOP_BYTES, Plan
from mgrc_hw.drivers.backends.mcu.wire import Frame, Message, Reason, Reset
from mgrc_hw.errors import BadInput, InstrumentFault

HEARTBEAT_S = 0.1
CHUNK_S = 0.5
AHEAD_S = 2.0
"""How far beyond the board's own buffers inputs are asked for."""
WORDS_AT_ONCE = 4096
TAIL_FRAMES = 8
"""In a silence, the host asks for this many frames of states beyond the last that it knows of."""

CABLE = "Close any other program on the port, and run mgrc check, which tests the USB link."
BUSY = "Close busy programs, supply the inputs sooner, or raise theta."
ADC_WIRES = "Check its supply, and its select, clock and data wires."
CAUSES = {
    Reason.ASKED: ("Another program interrupted the board", "Close it, and run again."),
    Reason.CORRUPT: ("The board received a corrupt frame", CABLE),
    Reason.LOST: ("A frame of inputs was lost", CABLE),
    Reason.UNDERRUN: ("The board ran out of inputs", BUSY),
    Reason.HOST_SILENT: ("The board stopped hearing from this computer", BUSY),
    Reason.OVERFLOW: ("The board could not send its states fast enough", "Raise theta."),
    Reason.MISSED_TICK: ("The board missed a tick", "Raise theta."),
    Reason.LATE_DAC: ("A value reached the DAC too late for its slot", "Raise theta."),
    Reason.RANGE: (
        "The board refused a drive above max_drive_v",
        "The node's output is larger than the bench file says: run mgrc check, or lower eta.",
    ),
    Reason.NO_ADC: ("The ADC did not answer", ADC_WIRES),
}
STATES_LOST = ("A frame of states was lost", CABLE)
SUPPLY = "Check its power supply and its USB cable."
RESTARTS = {
    Reset.UNKNOWN: ("The board restarted", "Check its power supply and its reset line."),
    Reset.POWER: ("The board restarted after losing its power", SUPPLY),
    Reset.BROWN_OUT: ("The board restarted after a dip in its supply", SUPPLY),
    Reset.PIN: (
        "The board restarted by its reset line",
        "Check that line and its button, and close other programs that open the port.",
    ),
    Reset.WATCHDOG: (
        "The board restarted by its watchdog",
        "Its firmware hung. Check its supply for noise, and flash it again.",
    ),
}


class _Broken(Exception):
    """Its arguments are the cause and the remedy."""


def lookahead(step_s: float) -> int:
    return QUEUED_STEPS + int((QUEUED_S + CHUNK_S + AHEAD_S) / step_s) + 2


class _Patience:
    """Runs out when states have kept coming for a while, and what we wait for has not.

    The board's time alone would not do, since states that lay waiting for us come all at once.
    """

    def __init__(self, slots: float) -> None:
        self._slots = slots
        self.renew(0)

    def renew(self, slot: int) -> None:
        self._last_slot, self._until = slot + self._slots, time.monotonic() + FRAME_S

    def is_over(self, slot: int) -> bool:
        return slot > self._last_slot and time.monotonic() > self._until


class Run:
    def __init__(self, link: Link, plan: Plan) -> None:
        self._link, self._plan = link, plan
        self._waits, self._resends = bool(plan.registers.lead_in), plan.board.resends
        self._inbox: deque[Floats | None] = deque()
        """Pieces of input, and None after the last."""
        self._outbox: queue.SimpleQueue[Codes | Exception | None] = queue.SimpleQueue()
        """Readings, and then the failure or None."""
        self._thread = threading.Thread(target=self._serve, name="mcu", daemon=True)
        self._cancelled = threading.Event()
        self._parked = True
        self._boots = link.boots

        # The rest belongs to the thread. Its steps are the board's.
        self._words, self._readings = bytearray(), Readings()
        self._sent = Unacknowledged(math.inf if self._resends else plan.queue_bytes - STOP_BYTES)
        self._steps_sent = self._spoke_at = self._asked_to = 0
        self._inputs_ended = self._end_sent = False
        self._reason: int | None = None
        """Why the board stopped, once it has."""
        round_trip = FRAME_S / plan.slot_s + 2 * plan.registers.frame_states
        self._for_board, self._for_states = _Patience(round_trip), _Patience(round_trip)

    def chunks(self, inputs: Iterable[Floats]) -> Iterator[Chunk]:
        plan, blocks = self._plan, iter(inputs)
        ahead = 1 if self._waits else lookahead(plan.slot_s * plan.nodes)
        fed = done = 0
        more, codes = True, np.empty(0, np.int16)
        while True:
            while more and fed < done + ahead:
                block = next(blocks, None)
                more = block is not None
                fed += self._feed(block, fed)
            if not fed:
                return
            if self._thread.ident is None:
                self._parked = False
                self._thread.start()
            item = self._next_item()
            if item is None:
                return
            codes = np.concatenate([codes, item])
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

    def _feed(self, block: Floats | None, step: int) -> int:
        if block is None:
            self._inbox.append(None)
        elif self._plan.holds(block):
            piece = max(1, WORDS_AT_ONCE // self._plan.weights.shape[1])
            self._inbox.extend(np.split(block.copy(), range(piece, len(block), piece)))
        else:
            raise BadInput(
                f"From step {step:,} on, one input channel alone would drive twice the DAC's "
                "range, and only the others cancel it. That was not sent. Centre the channels."
            )
        if self._waits:
            self._link.wake()
        return 0 if block is None else len(block)

    def _next_item(self) -> Codes | None:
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
        self._outbox.put(self._readings.take())
        if isinstance(outcome, PortLost):
            remedy = "Plug the board in again, and close any other program on the port."
            outcome = _Broken(f"The port {self._link.port} was lost", remedy)
            self._await_port()
        stopped = None if self._parked else self._link.park()
        self._parked |= stopped is not None
        if isinstance(outcome, _Broken):
            # A restart first shows as a broken frame, as silence or as a lost port.
            forgot = stopped and self._readings.reach and not stopped.position
            restarted = forgot or self._link.boots > self._boots
            cause, remedy = RESTARTS[self._link.last_reset] if restarted else outcome.args
            output = "The output is parked" if self._parked else "A working board parks by itself"
            step = self._readings.whole // self._plan.nodes
            outcome = InstrumentFault(f"{cause} at step {step:,}. {output}. {remedy}")
        self._outbox.put(outcome)

    def _await_port(self) -> None:
        deadline = time.monotonic() + self._link.timeout_s * self._resends
        while time.monotonic() < deadline and not self._cancelled.wait(POLL_S):
            if self._link.reopen():
                return

    def _converse(self) -> None:
        link, readings, slot_s = self._link, self._readings, self._plan.slot_s
        timeout_s = link.timeout_s + self._plan.registers.lead_in * slot_s
        quiet_s, prod_at_s, give_up_s = 0.0, POLL_S, timeout_s
        link.await_life()
        while not self._cancelled.is_set():
            if link.may_speak:
                self._send()
            before, began = readings.whole, time.monotonic()
            frames = link.read()
            while frames and not self._is_over():
                self._take(frames.popleft())
            if self._is_over():
                return self._judge()
            if readings.whole > before or self._is_idle():
                quiet_s, prod_at_s = 0.0, POLL_S
            else:  # Time spent suspended is not blamed on the board.
                quiet_s += min(time.monotonic() - began, 2 * POLL_S)
            if self._is_starved() and not self._waits:  # The board will say that it ran out.
                give_up_s = quiet_s + timeout_s
            elif not quiet_s:
                give_up_s = timeout_s
            if quiet_s > give_up_s:
                raise _Broken("The board went silent", CABLE)
            if self._resends:
                prod = quiet_s >= prod_at_s
                prod_at_s += prod * min(prod_at_s, timeout_s / 20)
                self._mend(prod)
            unseen = readings.whole - readings.taken
            if unseen * slot_s >= CHUNK_S or (unseen and self._waits and self._is_idle()):
                self._outbox.put(readings.take())
        return None

    def _is_answered(self) -> bool:
        return self._readings.whole == self._steps_sent * self._plan.registers.nodes

    def _is_starved(self) -> bool:
        return not (self._inputs_ended or self._inbox or self._words)

    def _is_idle(self) -> bool:
        return self._is_answered() and self._is_starved()

    def _is_over(self) -> bool:
        return self._reason is not None and self._readings.whole == self._readings.reach

    def _judge(self) -> None:
        if not (self._reason == Reason.DONE and self._end_sent and self._is_answered()):
            raise _Broken(*CAUSES.get(Reason(self._reason or 0), CAUSES[Reason.ASKED]))

    def _take(self, frame: Frame | None) -> None:
        readings = self._readings
        if frame is None or frame.kind not in (Message.STATES, Message.STOPPED):
            # Where frames are sent again, so are the questions before the run.
            if self._resends and self._link.boots == self._boots:
                return
            corrupt = ("A corrupt frame came from the board", CABLE)
            raise _Broken(*CAUSES[Reason.ASKED] if frame else corrupt)
        start, codes = wire.unwrap(frame.position, readings.whole), np.empty(0, np.int16)
        if frame.kind == Message.STOPPED:
            self._parked, self._reason = True, frame.payload[0]
        elif frame.payload:
            codes = wire.unpack(frame.payload)
        elif start == readings.whole or any(start in gap for gap in readings.gaps()):
            raise _Broken(*STATES_LOST)  # and the board no longer has it
        if start != readings.whole and not self._resends:
            raise _Broken(*STATES_LOST)
        readings.add(start, codes)
        if self._sent.acknowledge(frame.sequence):
            self._for_board.renew(readings.reach)

    def _send(self) -> None:
        """Write all that the credit allows. The heartbeat runs on the board's time, not ours."""
        plan, link, sent, slot = self._plan, self._link, self._sent, self._readings.reach
        batch, channels = plan.batch, plan.registers.channels
        due = (slot - self._spoke_at) * plan.slot_s >= HEARTBEAT_S and not self._is_answered()
        if not sent:
            self._for_board.renew(slot)
        elif self._is_answered() and not self._resends:
            sent.acknowledge(link.sequence)  # A board that waits has read its last heartbeats.
        last_step = slot // plan.registers.nodes + plan.window
        if (whole := self._readings.whole) < slot:  # Missing states must stay on the board.
            last_step = min(last_step, (whole + plan.registers.line) // plan.registers.nodes)
        frames: list[bytes] = []
        while sent.credit >= wire.OVERHEAD and self._reason is None:
            self._convert()
            ready = len(self._words) // (2 * channels)
            room = max(0, last_step - self._steps_sent)
            paid_for = (sent.credit - wire.OVERHEAD) / (2 * channels)
            steps = int(min(plan.frame_steps, ready, room, paid_for))
            if self._inputs_ended and not ready and not self._end_sent:
                kind, self._end_sent = Message.END, True
            elif steps >= max(1, min(batch, ready)) or (due and not frames):
                kind = Message.INPUTS
            else:
                break
            words = bytes(self._words[: 2 * channels * steps])
            del self._words[: len(words)]
            frames.append(link.frame(kind, self._steps_sent * channels, words))
            sent.add(link.sequence, frames[-1])
            self._steps_sent += steps
        if frames:
            link.write(b"".join(frames))
            self._spoke_at = slot

    def _convert(self) -> None:
        while len(self._words) < self._plan.board.max_payload and self._inbox:
            piece = self._inbox.popleft()
            if piece is None:
                self._inputs_ended = True
            else:
                self._words += np.rint(piece @ self._plan.weights).astype("<i2").tobytes()

    def _mend(self, silent: bool) -> None:
        """Send again, and ask again for, what is overdue. In a silence, that is everything."""
        readings, again = self._readings, b""
        overdue = silent or self._for_board.is_over(readings.reach)
        if overdue and self._reason is None:
            again = bytes(self._sent)
            self._for_board.renew(readings.reach)
        gaps = list(readings.gaps())
        if silent or not gaps or gaps[0].start >= self._asked_to:
            self._for_states.renew(readings.reach)
        elif self._for_states.is_over(readings.reach):
            self._for_states.renew(readings.reach)
            self._asked_to = 0
        if silent:
            tail = TAIL_FRAMES * self._plan.registers.frame_states
            gaps.append(range(readings.reach, readings.reach + tail))
        for gap in gaps:
            if silent or gap.start >= self._asked_to:
                count = len(gap).to_bytes(4, "little")
                again += wire.encode(Frame(Message.RESEND, 0, gap.start, count))
        self._asked_to = readings.reach
        if again:
            self._link.write(wire.DELIMITER + again)
