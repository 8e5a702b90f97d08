"""`mgrc run`: acquire, train and test."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from mgrc_hw.analysis.metrics import Indices, confusion, nearest_code
from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.training.baselines import baseline_metrics, linear_baseline
from mgrc_hw.experiments.training.bench_reservoir import (
    BenchSetup,
    reading_notes,
    record_task,
    states_of,
)
from mgrc_hw.experiments.training.encoding import Overrides
from mgrc_hw.experiments.training.evaluate import Evaluation, as_rows, evaluate, score, window
from mgrc_hw.experiments.training.free_running import (
    FreeRun,
    free_run_on_bench,
    history_of,
    require_closed_loop,
    scored,
)
from mgrc_hw.experiments.training.software import (
    BENCH,
    Network,
    answer,
    evaluate_model,
    learns_features,
    model_settings,
)
from mgrc_hw.experiments.training.trained import (
    Probe,
    Trained,
    allowing_for_noise,
    make_probe,
    read_start,
    save_trained,
)
from mgrc_hw.models.esn.network import EchoStateNetwork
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
            notes += [*self.setup.encoding.notes, *reading_notes(self.recording)]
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


def run_on_bench(
    problem: Problem, device: GuardedDevice, overrides: Overrides, seed: int, folder: Path
) -> Run:
    """Leaves the session and the model in `folder`."""
    if problem.free_steps:
        require_closed_loop(device)
    setup, recording = record_task(device, problem, overrides, seed, folder)
    run = _from_states(problem, partial(states_of, recording), seed, folder, setup, device)
    run = replace(run, settings={**setup.achieved, **setup.encoding.choices}, recording=recording)
    if not problem.free_steps:
        return run
    loop = (history_of(problem), problem.free_steps, problem.embedding)
    forecasts = free_run_on_bench(device, setup.encoding, run.evaluation.readout, *loop)
    return replace(run, free_run=scored(problem, forecasts))


def run_on_measured(problem: Problem, overrides: Overrides, seed: int, folder: Path) -> Run:
    """Train on states that came with the problem, from a reservoir elsewhere."""
    assert problem.measured
    if overrides:
        raise BadInput("--set does not apply with --states, since no bench is driven.")
    states = problem.measured.states
    blocks = np.array_split(states, max(1, len(states) // 4096))
    return _from_states(problem, lambda: blocks, seed, folder)


def run_on_model(
    problem: Problem, model: str, overrides: Overrides, seed: int, folder: Path
) -> Run:
    """Train one of the software models, and leave it in `folder`."""
    network, evaluation = evaluate_model(model, problem, overrides, seed)
    probe = make_probe(problem, evaluation.readout, partial(answer, network))
    linear = linear_baseline(problem)
    path = _save(folder, problem, evaluation, linear, probe, model, network=network)
    states = free = None
    if isinstance(network, EchoStateNetwork):
        shown = excerpt(problem)
        features = window(network.features([problem.inputs]), shown.start, shown.stop)
        states = (features - features.mean(axis=0))[:, : network.nodes]  # The bias hides the rest.
        if problem.free_steps:
            forecasts = network.free_run(history_of(problem), problem.free_steps, problem.embedding)
            free = scored(problem, forecasts)
    settings = model_settings(model, problem.task, overrides)
    return Run(
        problem, seed, evaluation, linear, states, path, model, settings, network, free_run=free
    )


def excerpt(problem: Problem) -> slice:
    """The steps that the report draws."""
    start = int(problem.test[0] if problem.cases is None else problem.cases[problem.test[0], 0])
    return slice(start, min(start + SHOWN_STEPS, problem.steps_until(int(problem.test[-1]))))


def _from_states(
    problem: Problem,
    states: Callable[[], Iterable[Floats]],
    seed: int,
    folder: Path,
    setup: BenchSetup | None = None,
    device: GuardedDevice | None = None,
) -> Run:
    evaluation = evaluate(problem, as_rows(states(), problem.cases))
    readout, shown, linear, probe = (
        evaluation.readout,
        excerpt(problem),
        linear_baseline(problem),
        None,
    )
    if setup and device:
        probe = make_probe(problem, readout, partial(read_start, readout, states()))
        probe = allowing_for_noise(probe, readout, device, setup.encoding)
    path = _save(folder, problem, evaluation, linear, probe, BENCH, setup=setup)
    shown_states = window(states(), shown.start, shown.stop)
    return Run(problem, seed, evaluation, linear, shown_states, path, setup=setup)


def _save(
    folder: Path,
    problem: Problem,
    evaluation: Evaluation,
    linear: Evaluation,
    probe: Probe | None,
    model: str,
    network: Network | None = None,
    setup: BenchSetup | None = None,
) -> Path:
    trained = Trained(
        task=problem.task,
        readout=evaluation.readout,
        linear=linear.readout,
        source=problem.source,
        by_changes=problem.levels is not None,
        input_names=problem.output_names if problem.horizon else problem.input_names,
        output_names=problem.output_names,
        washout=problem.washout,
        horizon=problem.horizon,
        classes=problem.classes,
        embedding=problem.embedding,
        runs_free=bool(problem.free_steps),
        model=model,
        network=network,
        setup=setup,
        probe=probe,
        state_names=problem.measured.names if problem.measured and not network else (),
    )
    return save_trained(folder, trained)
