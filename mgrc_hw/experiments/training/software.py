"""The software models that a bench is compared with, on the same problem and the same readout."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mgrc_hw.analysis.metrics import Indices, nrmse
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, unknown
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.experiments.training.evaluate import Evaluation, apply, as_rows, assess, train
from mgrc_hw.models.esn import CESN, DEGREE, SESN, SHESN, EchoStateNetwork
from mgrc_hw.models.process_network import (
    CycleClassifier,
    GaussianProcessNetwork,
    PlainProcessNetwork,
    ProcessNetwork,
)
from mgrc_hw.models.ridge import RidgeReadout, check_width
from mgrc_hw.progress import progress
from mgrc_hw.tasks.problem import Problem

BENCH = "bench"
Network = EchoStateNetwork | CycleClassifier


MODELS: dict[str, type[Network]] = {
    "esn": EchoStateNetwork,
    "cesn": CESN,
    "s-esn": SESN,
    "shesn": SHESN,
    "process-network": ProcessNetwork,
    "rbf-pnn": GaussianProcessNetwork,
    "pnn": PlainProcessNetwork,
}

_CASES = (5.0, 2.0, 0.9)
ECHO_PRESETS = {
    "narma10": (0.03, 0.4, 0.9),
    "channel": (0.1, 0.4, 0.5),
    "logistic-kent": (30.0, 20.0, 0.05),
    "henon": (2.0, 1.0, 0.3),
    "forecast": (0.5, 0.5, 0.7),
    "classify": _CASES,
    "dynacards": _CASES,
    "waveforms": _CASES,
}
"""input_scale, bias_scale and spectral_radius for the tasks whose names start so, chosen on
validation error with seeds from 100 up."""
_NOT_SETTINGS = ("seed", "washout", "levels", "literal")
_VALIDATION_SHARE = 0.25


def model_settings(model: str, task: str, overrides: Overrides) -> dict[str, float | str]:
    """Every setting of the model: its default for this task, unless `overrides` has it."""
    if model not in MODELS:
        raise unknown("model", model, [BENCH, *MODELS])
    network = MODELS[model]()
    settings = {k: v for k, v in vars(network).items() if k not in _NOT_SETTINGS}
    for name, value in overrides.items():
        if name not in settings:
            raise unknown(f"setting of {model}:", name, settings)
        whole = isinstance(settings[name], int) and isinstance(value, float) and value.is_integer()
        network.set_params(**{name: int(value) if whole else value})
    network.check_parameters()
    settings = {name: getattr(network, name) for name in settings}
    if isinstance(network, EchoStateNetwork):
        preset = next((v for start, v in ECHO_PRESETS.items() if task.startswith(start)), ())
        names = ("input_scale", "bias_scale", "spectral_radius")
        defaults = dict(zip(names, preset, strict=False))
        defaults |= {"density": min(1.0, DEGREE / (network.nodes - 1)), "normalise": 1}
        settings |= {name: value for name, value in defaults.items() if name not in overrides}
    return settings


def new_network(model: str, problem: Problem, overrides: Overrides, seed: int) -> Network:
    """The model, not yet fitted. Whatever does not suit the problem is refused here."""
    settings = model_settings(model, problem.task, overrides)
    network: Network = MODELS[model]().set_params(**settings, seed=seed)
    if isinstance(network, CycleClassifier) and problem.cases is None:
        raise BadInput(
            f"{model} classifies whole cycles, and {problem.task} has a target at every step. "
            "Use it for classify, dynacards or waveforms, or choose --model esn."
        )
    if isinstance(network, EchoStateNetwork):
        check_width(network.nodes + problem.inputs.shape[1])
    if _feeds_back(network) and problem.cases is not None:
        raise BadInput(
            f"{problem.task} has no output at each step to feed back. Drop feedback_scale."
        )
    return network


def fit(network: Network, problem: Problem, readout: RidgeReadout | None = None) -> Network:
    """Train on the training part alone. An echo state network can be given another readout."""
    targets = problem.targets[problem.train]
    if isinstance(network, CycleClassifier):
        assert problem.cases is not None
        return network.fit_targets(_cycles(problem.inputs, problem.cases[problem.train]), targets)
    seen = problem.training_inputs
    features = network.draw(seen, targets).features([seen], teacher=problem.targets)
    network.readout_ = train(problem, as_rows(features, problem.cases), readout=readout)
    return network


def answer(network: Network, inputs: Floats, cases: Indices | None) -> Floats:
    """(rows, outputs) for one stream of inputs."""
    if isinstance(network, CycleClassifier):
        assert cases is not None
        return network.outputs(_cycles(inputs, cases))

    def features() -> Iterator[Floats]:
        with progress("Predicting", len(inputs)) as advance:
            for block in network.features([inputs]):
                advance(len(block))
                yield block

    return apply(network.readout_, as_rows(features(), cases))


def evaluate_network(
    network: Network, problem: Problem, readout: RidgeReadout | None = None
) -> Evaluation:
    fit(network, problem, readout)
    later = answer(network, problem.inputs, problem.cases)[problem.train[-1] + 1 :]
    return assess(problem, network.readout_, later)


def evaluate_model(
    model: str, problem: Problem, overrides: Overrides, seed: int
) -> tuple[Network, Evaluation]:
    network = new_network(model, problem, overrides, seed)
    return network, evaluate_network(network, problem)


def validation_nrmse(model: str, problem: Problem, overrides: Overrides, seed: int) -> float:
    """The held-out error within the training part."""
    network = new_network(model, problem, overrides, seed)
    if not learns_features(network):
        return fit(network, problem).readout_.validation_nrmse_
    early, late = np.split(problem.train, [round((1 - _VALIDATION_SHARE) * len(problem.train))])
    inner = replace(problem, train=early, test=late)
    cases = None if problem.cases is None else problem.cases[: late[-1] + 1]
    outputs = answer(fit(network, inner), problem.training_inputs, cases)
    return nrmse(problem.targets[late], outputs[late], pooled=bool(problem.classes))


def learns_features(network: Network | None) -> bool:
    """Whether the targets shape what the readout sees, so that its own folds flatter it."""
    return isinstance(network, CycleClassifier) or _feeds_back(network)


def _feeds_back(network: Network | None) -> bool:
    return isinstance(network, EchoStateNetwork) and network.feedback_scale > 0


def _cycles(inputs: Floats, cases: Indices) -> list[Floats]:
    return [inputs[start:stop] for start, stop in cases]
