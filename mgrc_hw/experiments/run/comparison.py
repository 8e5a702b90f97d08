"""`--model`, repeated: several models on one problem, each with the settings that are its own."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from mgrc_hw.bench import Opener
from mgrc_hw.errors import BadInput, unknown
from mgrc_hw.experiments.overrides import ENCODING_KEYS, Overrides
from mgrc_hw.experiments.run.result import Run
from mgrc_hw.experiments.run.single import run_on_bench, run_on_measured, run_on_model
from mgrc_hw.experiments.training.software import BENCH, model_settings, new_network
from mgrc_hw.storage.outputs import output_folder
from mgrc_hw.tasks.problem import Problem


def chosen_models(named: Sequence[str] | None, **bench_options: object) -> list[str]:
    """The models of `--model`. Options that only a bench can use are refused without one."""
    models = list(dict.fromkeys(name.casefold() for name in named or [BENCH]))
    for option, value in bench_options.items():
        if value and BENCH not in models:
            raise BadInput(f"--{option} is for the bench. Add --model bench, or leave it out.")
    return models


def run_models(
    problem: Problem,
    models: Sequence[str],
    open_device: Opener,
    overrides: Overrides,
    seed: int,
    folder: Path,
) -> list[Run]:
    """One model leaves its files in `folder`; several, each in a folder of its name there."""
    known: dict[str, Collection[str]] = {
        model: () if model == BENCH else model_settings(model, problem.task, {}) for model in models
    }
    runs, device = {}, None
    with ExitStack() as stack:
        if BENCH in models and not problem.measured:
            device = stack.enter_context(open_device())
            known[BENCH] = [*ENCODING_KEYS, *(knob.name for knob in device.info.knobs)]
        own = _shared_out(overrides, known)
        for model in own.keys() - {BENCH}:  # Refuse now, not after an hour on the bench.
            new_network(model, problem, own[model], seed)
        if BENCH in models:
            with output_folder(model_folder(folder, models), BENCH) as place:
                runs[BENCH] = (
                    run_on_bench(problem, device, own[BENCH], seed, place)
                    if device
                    else run_on_measured(problem, own[BENCH], seed, place)
                )
    for model in models:
        if model != BENCH:
            with output_folder(model_folder(folder, models, model), model) as place:
                runs[model] = run_on_model(problem, model, own[model], seed, place)
    return [runs[model] for model in models]


def model_folder(folder: Path, models: Sequence[str], model: str = BENCH) -> Path:
    return folder if len(models) == 1 else folder / model


def summary(runs: Sequence[Run]) -> dict[str, object]:
    """That of the first run and, if there are several, all of them under `models`."""
    each = {run.name: run.summary() for run in runs}
    return each[runs[0].name] | ({"models": each} if len(runs) > 1 else {})


def _shared_out(overrides: Overrides, known: Mapping[str, Collection[str]]) -> dict[str, Overrides]:
    """KEY goes to each model that has it, and MODEL.KEY, which wins, to that model alone."""
    own: dict[str, dict[str, float | str]] = {model: {} for model in known}
    for key in sorted(overrides, key=lambda key: "." in key):
        model, _, name = key.rpartition(".")
        if model and model not in known:
            raise BadInput(f"{key} is for {model}, which is not run. Add --model {model}.")
        takers = [model] if model else [m for m in known if name in known[m] or len(known) == 1]
        if not takers:
            raise unknown("setting", name, dict.fromkeys(n for ns in known.values() for n in ns))
        for taker in takers:
            own[taker][name] = overrides[key]
    return dict(own)
