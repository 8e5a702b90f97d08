"""One model's run on one problem: its scores, its notes and its summary."""

from dataclasses import dataclass, field
from pathlib import Path

from mgrc_hw.analysis.metrics import Indices, confusion, nearest_code
from mgrc_hw.device import Floats
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.experiments.training.baselines import baseline_metrics
from mgrc_hw.experiments.training.bench_reservoir import BenchSetup
from mgrc_hw.experiments.training.evaluate import Evaluation, score
from mgrc_hw.experiments.training.free_running import FreeRun
from mgrc_hw.experiments.training.software import BENCH, Network, learns_features
from mgrc_hw.storage.recording import Recording
from mgrc_hw.tasks.problem import Problem

SHOWN_STEPS = 240
"""The length of the excerpt of the test part that the report draws."""


@dataclass(frozen=True, eq=False)
class Run:
    problem: Problem
    seed: int
    evaluation: Evaluation
    linear: Evaluation
    shown_states: Floats | None
    """Over the excerpt. None for a model that has no state at each step."""
    model: Path
    name: str = BENCH
    settings: Overrides = field(default_factory=dict)
    network: Network | None = None
    setup: BenchSetup | None = None
    recording: Recording | None = None
    free_run: FreeRun | None = None

    @property
    def label(self) -> str:
        return "reservoir" if self.name == BENCH else self.name

    @property
    def validation_nrmse(self) -> float | None:
        return None if learns_features(self.network) else self.evaluation.readout.validation_nrmse_

    @property
    def confusion(self) -> Indices | None:
        problem, outputs = self.problem, self.evaluation.outputs
        if problem.classes is None:
            return None
        codes, test = problem.classes.codes, problem.test
        truth, decided = (
            nearest_code(values[test], codes) for values in (problem.targets, outputs)
        )
        return confusion(truth, decided, len(codes))

    @property
    def notes(self) -> list[str]:
        notes = [*self.problem.notes, *self._lost_to()]
        if self.setup and self.recording:
            notes += [*self.setup.encoding.notes, *self.recording.reading_notes]
        return notes

    def error_rates(self, evaluation: Evaluation) -> list[float | None]:
        """At each of the problem's signal-to-noise ratios."""
        problem = self.problem
        return [
            score(problem.targets[rows], evaluation.outputs[rows], problem.classes)["error_rate"]
            for rows in problem.conditions.values()
        ]

    def summary(self) -> dict[str, object]:
        """What result.json and `--json` hold."""
        problem, readout, setup = self.problem, self.evaluation.readout, self.setup
        summary: dict[str, object] = {
            "task": problem.task,
            "seed": self.seed,
            "model_name": self.name,
            "bench": setup and setup.bench,
            "metrics": self.evaluation.metrics,
            "baselines": baseline_metrics(problem, self.linear),
            "settings": self.settings,
            "readout": {"alpha": readout.alpha_, "validation_nrmse": self.validation_nrmse},
            "rows": {"train": len(problem.train), "test": len(problem.test)},
            "notes": self.notes,
            "session": self.recording and self.recording.path,
            "model": self.model.resolve(),
        }
        if self.recording:
            summary |= {"clipped": self.recording.clipped, "latched": self.recording.latched}
        if problem.classes:
            summary |= {"classes": problem.classes.names, "confusion": self.confusion}
        if problem.embedding.dimension > 1:
            summary["embedding"] = vars(problem.embedding)
        if self.free_run:
            summary["free_run"] = vars(self.free_run)
        if problem.conditions:
            summary["error_rate_against_snr"] = {
                "snr_db": list(problem.conditions),
                "reservoir": self.error_rates(self.evaluation),
                "linear": self.error_rates(self.linear),
            }
        return summary

    def _lost_to(self) -> list[str]:
        key = "error_rate" if self.problem.classes else "nrmse"
        ours = self.evaluation.metrics[key] or 0
        return [
            f"The {name} baseline does {'better than' if theirs < ours else 'as well as'} the "
            f"{self.label} here, so this score does not show that the {self.label} computes."
            for name, metrics in baseline_metrics(self.problem, self.linear).items()
            if (theirs := metrics[key] or 0) <= ours
        ]


def excerpt(problem: Problem) -> slice:
    """The steps that the report draws."""
    start = int(problem.test[0] if problem.cases is None else problem.cases[problem.test[0], 0])
    return slice(start, min(start + SHOWN_STEPS, problem.steps_until(int(problem.test[-1]))))
