"""The score of a run that is still going on, from its session file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.learning.evaluation import score
from mgrc_hw.learning.reservoir import as_rows
from mgrc_hw.learning.summary import SHOWN_STEPS
from mgrc_hw.models.rls import RLSReadout
from mgrc_hw.storage.session import committed_chunks
from mgrc_hw.tasks.problem import Problem

SCORED_ROWS = 300
_BATCH_ROWS = 50


class RunningScore:
    """Each training row is predicted by an online readout before that readout learns from it.

    Test rows are predicted and never learnt from. The final score comes from the ridge readout.
    """

    def __init__(self, problem: Problem, session: Path) -> None:
        self.steps = 0
        self.states = np.empty((0, 0))
        """The latest steps."""
        self.history: list[tuple[int, float]] = []
        """(steps so far, NRMSE of the latest rows)."""
        self._problem, self._session = problem, session
        self._readout = RLSReadout()
        self._outputs = np.full(problem.targets.shape, np.nan)
        self._wanted = problem.split.rows
        self._row = 0
        self._unpooled: list[Floats] = []

    def catch_up(self) -> Iterator[None]:
        """Take in what has been committed since the last call, yielding after each chunk."""
        for chunk in committed_chunks(self._session, self.steps):
            self.steps += len(chunk.states)
            earlier = [self.states] if self.states.size else []
            self.states = np.vstack([*earlier, chunk.states])[-SHOWN_STEPS:]
            for rows in self._finished_rows(chunk.states):
                for start in range(0, len(rows), _BATCH_ROWS):
                    self._learn(rows[start : start + _BATCH_ROWS])
            self._score()
            yield

    def _finished_rows(self, states: Floats) -> list[Floats]:
        cases = self._problem.cases
        if cases is None:
            return [states]
        held = np.vstack([*self._unpooled, states])
        first = self.steps - len(held)
        done = int(np.searchsorted(cases[:, 1], self.steps, side="right"))
        self._unpooled = [held[cases[done, 0] - first :]] if done < len(cases) else []
        return list(as_rows([held], cases[self._row : done] - first))

    def _learn(self, rows: Floats) -> None:
        index = self._row + np.arange(len(rows))
        self._row += len(rows)
        if hasattr(self._readout, "coef_"):
            self._outputs[index] = self._readout.predict(rows)
        train = self._problem.split.train
        training = train[slice(*np.searchsorted(train, [index[0], self._row]))]
        if len(training):
            self._readout.partial_fit(rows[training - index[0]], self._problem.targets[training])

    def _score(self) -> None:
        recent = self._wanted[: np.searchsorted(self._wanted, self._row)][-SCORED_ROWS:]
        recent = recent[np.isfinite(self._outputs[recent, 0])]
        if len(recent) > 1:
            problem = self._problem
            metrics = score(problem.targets[recent], self._outputs[recent], problem.classes)
            self.history.append((self.steps, metrics["nrmse"] or 0.0))
