"""A run in which the board also computes a readout, and may feed it back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from mgrc_hw.device import Chunk, Floats
from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.link import Link
from mgrc_hw.drivers.backends.mcu.plan import Plan
from mgrc_hw.drivers.backends.mcu.run import Run
from mgrc_hw.drivers.backends.mcu.tables import quantised, readout_table, samples_table
from mgrc_hw.drivers.backends.mcu.wire import Capability, Frame, Message
from mgrc_hw.drivers.readout import CannotCompute, Readout
from mgrc_hw.errors import BadInput


def with_readout(plan_for: Callable[..., Plan], readout: Readout) -> tuple[Plan, bytes]:
    """The plan that leaves room for the readout's tables, and those. `plan_for` takes that room."""
    plan = plan_for(readout_bytes=0)
    name, (outputs, nodes) = plan.board.name, readout.weights.shape
    if nodes != plan.nodes:
        raise BadInput(f"The readout has weights for {nodes:,} nodes, and the mask {plan.nodes:,}.")
    if not plan.board.capabilities & Capability.READOUT:
        raise CannotCompute(f"The {name} cannot compute a readout. A Raspberry Pi Pico can.")
    slides = readout.rest is None and readout.window > 1
    window = f" in a window of {readout.window:,} steps"
    too_large = CannotCompute(
        f"The {name} cannot hold or keep up with {nodes:,} nodes, their mask and {outputs} "
        f"output(s){window * slides}. Use fewer of them, or a larger theta."
    )
    if not plan.on_board:
        raise too_large
    if slides and 8 * outputs * readout.window > plan.board.pool_bytes:
        raise too_large  # before its room is written out
    tables = readout_table(readout, plan.state_step)
    if readout.samples:
        tables += samples_table(readout.samples, np.diag(plan.weights), readout.free_steps)
    try:
        roomy = plan_for(readout_bytes=len(tables))
    except BadInput:
        raise too_large from None
    if not roomy.on_board:
        raise too_large
    return roomy, tables


class AnsweringRun(Run):
    """The answers come beside the states, each before the last state that it needs."""

    def __init__(self, link: Link, plan: Plan, readout: Readout) -> None:
        super().__init__(link, plan)
        self._readout = readout
        self._answers: dict[int, Floats] = {}
        self._rows = 0

    def chunks(self, inputs: Iterable[Floats]) -> Iterator[Chunk]:
        readout, step = self._readout, self._plan.state_step
        whole, units = quantised(readout.weights * step, readout.window)
        sums = np.empty((0, len(whole)))
        for chunk in super().chunks(inputs):
            stop, answers = chunk.start + len(chunk.states), []
            kept = sums[max(0, len(sums) - readout.window) :]
            sums = np.vstack([kept, np.rint(chunk.states / step) @ whole.T])
            for last in readout.last_steps(chunk.start, stop):
                answer = self._answers.pop(self._rows % wire.INDEX_MODULUS, None)
                if answer is None:  # Its frame was lost. The same integers give it again.
                    end = len(sums) - (stop - 1 - last)
                    answer = sums[end - readout.window : end].mean(0) * units + readout.intercept
                answers.append(answer)
                self._rows += 1
            yield replace(chunk, answers=np.reshape(answers, (-1, len(whole))))

    def _take(self, frame: Frame | None) -> None:
        if frame and frame.kind == Message.ANSWERS:
            self._answers[frame.position] = np.frombuffer(frame.payload, "<f8")
        else:
            super()._take(frame)

    def _is_answered(self) -> bool:
        steps = self._steps_sent + self._readout.free_steps * self._end_sent
        return self._readings.whole == steps * self._plan.nodes
