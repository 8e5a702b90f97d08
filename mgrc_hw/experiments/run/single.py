"""Train and test one model: the bench, states measured elsewhere, or a software model."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.experiments.run.result import Run, excerpt
from mgrc_hw.experiments.training.baselines import linear_baseline
from mgrc_hw.experiments.training.bench_reservoir import BenchSetup, record_task, states_of
from mgrc_hw.experiments.training.evaluate import Evaluation, as_rows, evaluate, window
from mgrc_hw.experiments.training.free_running import (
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
from mgrc_hw.models.esn import EchoStateNetwork
from mgrc_hw.tasks.problem import Problem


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


def _from_states(
    problem: Problem,
    states: Callable[[], Iterable[Floats]],
    seed: int,
    folder: Path,
    setup: BenchSetup | None = None,
    device: GuardedDevice | None = None,
) -> Run:
    evaluation = evaluate(problem, as_rows(states(), problem.cases))
    readout, shown, linear = evaluation.readout, excerpt(problem), linear_baseline(problem)
    probe = None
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
