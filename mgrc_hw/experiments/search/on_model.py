"""A software model as the subject of a sweep or a search."""

import math
from functools import partial

from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.run.single import run_on_model
from mgrc_hw.experiments.search.axes import Point, Range
from mgrc_hw.experiments.search.subject import Outcome, Subject, fingerprint, refusal
from mgrc_hw.experiments.search.trial import Trial
from mgrc_hw.experiments.training.software import (
    MODELS,
    model_settings,
    new_network,
    validation_nrmse,
)

_ECHO = {
    "input_scale": Range(0.01, 30, log=True),
    "spectral_radius": Range(0.05, 1.5),
    "bias_scale": Range(0.03, 30, log=True),
    "leak": Range(0.1, 1),
}
_WAVELET = _ECHO | {"wavelet_width": Range(2, 64, log=True)}
_PROCESS = {"nodes": Range(4, 256, log=True, whole=True), "terms": Range(4, 128, True, True)}
RANGES = {
    "esn": _ECHO,
    "cesn": _WAVELET,
    "s-esn": _WAVELET,
    "shesn": _ECHO,
    "process-network": _PROCESS,
    "rbf-pnn": _PROCESS,
    "pnn": _PROCESS | {"penalty": Range(1e-4, 1, log=True)},
}


def model_subject(model: str, trial: Trial) -> Subject:
    problem = trial.problem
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
        whole=[name for name, value in vars(MODELS[model]()).items() if type(value) is int],
        ranges=RANGES[model],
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
