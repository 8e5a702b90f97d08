"""A trained run's answers to inputs as they arrive. They are those of `predict` for the whole."""

from bisect import bisect_left
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, InstrumentFault, UnsafeDrive
from mgrc_hw.learning.evaluation import apply
from mgrc_hw.learning.reservoir import Live, Reservoir, as_rows
from mgrc_hw.learning.trained import Trained
from mgrc_hw.storage.outputs import rename
from mgrc_hw.tasks.arriving import Arrival, CaseEnd, Step
from mgrc_hw.tasks.problem import MAX_STEPS, Stream
from mgrc_hw.tasks.series import changes

MOST_STEPS, LONGEST_BLOCK_S = 1024, 0.2
"""Of inputs that are already at hand, and so are played together."""


class Answer(NamedTuple):
    label: int | str
    """The sample's number from 1, or the case's name or number."""
    outputs: Floats
    """NaN in the washout."""
    decided: int | None
    """For a task with classes, which one; -1 in the washout."""


@contextmanager
def answering(
    trained: Trained, reservoir: Reservoir, arrivals: Iterable[Arrival], session: Path | None
) -> Iterator[Iterator[Answer]]:
    """Entering plays the probe. A bench rests whenever an input is awaited or an answer given."""
    layout, probe, model = trained.layout, trained.probe, trained.model
    lead = probe.stream.inputs
    channels = layout.embedding.names(layout.input_names)
    notes = {"task": layout.task, "channels": channels, "probe_steps": len(lead)}
    with ExitStack() as playing:
        live = None
        if reservoir.has_states or probe.stream.cases is None:
            live = playing.enter_context(reservoir.live(lead, session, notes))
        if live and len(lead) and not layout.state_names:
            outputs = apply(model.readout, as_rows([live.play(lead)], probe.stream.cases))
            if reservoir.drifts and probe.change(outputs) > probe.tolerance:
                playing.close()  # The verdict may need a stream of its own.
                probe.require_unchanged(reservoir, model, outputs)
                if session:
                    rename(session, session.with_stem(f"{session.stem}-first-probe"))
                live = playing.enter_context(reservoir.live(lead, session, notes))
                live.play(lead)
        most = int(LONGEST_BLOCK_S / live.step_s) if live and live.step_s else MOST_STEPS
        yield _Answerer(trained, reservoir, live).answers(
            _gathered(arrivals, min(most, MOST_STEPS))
        )


def _gathered(arrivals: Iterable[Arrival], most: int) -> Iterator[list[Step] | CaseEnd]:
    """The steps before a bad line are answered before it is refused."""
    steps: list[Step] = []
    try:
        for arrival in arrivals:
            if isinstance(arrival, Step):
                steps.append(arrival)
            if steps and (len(steps) >= most or not isinstance(arrival, Step)):
                yield steps
                steps = []
            if isinstance(arrival, CaseEnd):
                yield arrival
    except BadInput:
        if steps:
            yield steps
        raise
    if steps:
        yield steps


class _Answerer:
    def __init__(self, trained: Trained, reservoir: Reservoir, live: Live | None) -> None:
        """Without `live`, the reservoir has features only for a whole case."""
        self._layout, self._readout = trained.layout, trained.model.readout
        self._classes = trained.model.classes(trained.layout)
        self._reservoir, self._live, lead = reservoir, live, trained.probe.stream.inputs
        self._by_case = trained.probe.stream.cases is not None
        self._idle = lead[:1, : len(self._layout.input_names)]
        self._past: Floats | None = None
        """The latest samples, as far back as the changes and the embedding reach."""
        self._rows, self._case_steps, self._sum = 0, 0, np.zeros(1)
        self._kept = [lead]
        """Without `live`: the case so far, and the steps that lead up to it."""

    def answers(self, blocks: Iterable[list[Step] | CaseEnd]) -> Generator[Answer, None, None]:
        for block in blocks:
            if isinstance(block, CaseEnd):
                yield self._case(block.name)
                continue
            if self._by_case and self._layout.rest and not self._case_steps:
                self._play(self._idle.repeat(self._layout.rest, axis=0))
            values = np.array([step.values for step in block])
            if safe := self._safe_steps(values):
                yield from self._steps(block[:safe], values[:safe])
            if safe < len(block):
                refusal = str(self._refusal(values[safe : safe + 1]))
                raise UnsafeDrive(
                    f"{block[safe].place} was not played, and the output is parked. "
                    f"{refusal.partition('. ')[0]}. Check its value and its unit, or train with "
                    "such inputs included."
                )

    def _steps(self, steps: list[Step], values: Floats) -> Iterator[Answer]:
        try:
            layout, states = self._layout, self._play(values)
        except InstrumentFault as fault:
            fault.add_note(f"{steps[0].place} was the first to get no answer.")
            raise
        if self._by_case:
            self._case_steps, self._sum = self._case_steps + len(steps), self._sum + states.sum(0)
            if not self._live and self._case_steps > MAX_STEPS:
                raise BadInput(f"{steps[-1].place}: a case has at most {MAX_STEPS:,} steps.")
            return
        outputs = apply(self._readout, [states]) + (values if layout.by_changes else 0.0)
        outputs[: max(0, layout.washout - self._rows)] = np.nan
        for step, row in zip(steps, outputs, strict=True):
            self._rows += 1
            if not step.filled:
                yield self._answer(self._rows, row)

    def _case(self, name: str | None) -> Answer:
        if self._live:
            features: Iterable[Floats] = [self._sum[None] / self._case_steps]
        else:
            inputs = np.vstack(self._kept)
            span = np.array([[len(inputs) - self._case_steps, len(inputs)]])
            features = self._reservoir.features(Stream(inputs, span))
            self._kept = [inputs[max(0, len(inputs) - self._reservoir.reach) :]]
        self._rows, self._case_steps, self._sum = self._rows + 1, 0, np.zeros(1)
        return self._answer(name or self._rows, apply(self._readout, features)[0])

    def _answer(self, label: int | str, outputs: Floats) -> Answer:
        if not self._classes:
            return Answer(label, outputs, None)
        known = not np.isnan(outputs[0])
        return Answer(label, outputs, int(self._classes.decide(outputs[None])[0]) if known else -1)

    def _inputs(self, values: Floats) -> tuple[Floats, Floats]:
        """What the reservoir is given if these samples come next, and the past after them."""
        layout = self._layout
        if layout.state_names:
            return values, values
        known = values if self._past is None else np.vstack([self._past, values])
        series = changes(known) if layout.by_changes else known
        return layout.embedding.apply(series)[-len(values) :], known[-layout.embedding.span :]

    def _safe_steps(self, values: Floats) -> int:
        def refused(last: int) -> bool:
            return self._refusal(values[: last + 1]) is not None

        count = len(values)
        return bisect_left(range(count), True, key=refused) if refused(count - 1) else count

    def _refusal(self, values: Floats) -> UnsafeDrive | None:
        try:
            if self._live and self._live.admit:
                self._live.admit(self._inputs(values)[0])
        except UnsafeDrive as refusal:
            return refusal
        return None

    def _play(self, values: Floats) -> Floats:
        inputs, self._past = self._inputs(values)
        if self._live:
            return self._live.play(inputs)
        self._kept.append(inputs)
        return np.empty((len(inputs), 0))
