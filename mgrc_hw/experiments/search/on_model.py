"""A software model as the subject of a sweep or a search."""

import math
from functools import partial

from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.run.single import run_on_model
from mgrc_hw.experiments.search.subject import Outcome, Point, Subject, fingerprint, refusal
from mgrc_hw.experiments.search.trial import Trial
from mgrc_hw.experiments.training.software import (
    MODELS,
    model_settings,
    new_network,
    validation_nrmse,
)


def model_subject(model: str, bench: str | None, trial: Trial) -> Subject:
    problem = trial.problem
    if bench:
        raise BadInput(f"--model {model} uses no bench. Leave out --bench, or --model.")
    if problem is None or trial.dynamics:
        raise BadInput(f"--model {model} takes a task, and has no dynamics to map. Name a task.")
    new_network(model, problem, trial.fixed, trial.seed)
    defaults = model_settings(model, problem.task, trial.fixed)
    return Subject(
        name=model,
        identity={
            "task and data": fingerprint(problem),
            "seed": trial.seed,
            "settings": defaults,
            "--model": model,
        },
        fixed=trial.fixed,
        defaults=defaults,
        names=list(defaults),
        whole=[name for name, value in vars(MODELS[model].kind()).items() if type(value) is int],
        ranges=MODELS[model].ranges,
        measure=partial(_measure, model, trial),
        parallel=True,
        run=lambda point, folder: run_on_model(problem, model, point, trial.seed, folder),
        role="model",
    )


def _measure(model: str, trial: Trial, point: Point) -> Outcome:
    assert trial.problem
    try:
        settings = model_settings(model, trial.problem.task, trial.fixed | point)
        error = validation_nrmse(model, trial.problem, settings, trial.seed)
    except BadInput as cause:
        return refusal(cause)
    if not math.isfinite(error):
        return Outcome("refused", f"{model} diverged at these settings.")
    return Outcome(settings=settings, validation_nrmse=error)
