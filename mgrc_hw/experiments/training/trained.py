"""A trained run as it is saved: all that `mgrc predict` needs, without the session."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path

import numpy as np

from mgrc_hw.acquisition import acquire
from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput
from mgrc_hw.experiments.training.bench_reservoir import BenchSetup
from mgrc_hw.experiments.training.encoding import Encoding
from mgrc_hw.experiments.training.evaluate import apply, as_rows, window
from mgrc_hw.experiments.training.software import BENCH, MODELS, Network
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.storage.model_file import load_model, save_model
from mgrc_hw.tasks.problem import Classes, Problem, Source

MODEL = "model.npz"
PROBE_STEPS, PROBE_CASES = 100, 20
NOISE_MARGIN = 2.5


@dataclass(frozen=True, eq=False)
class Probe:
    """The start of the training stream and the readout's answer to it.

    Playing it again shows whether the bench still is the reservoir that was trained, which equal
    settings do not prove: rigs drift, and two rigs differ.
    """

    inputs: Floats
    cases: Indices | None
    rows: Indices
    outputs: Floats
    tolerance: float
    """RMS, in the targets' units."""

    def change(self, readout: RidgeReadout, states: Iterable[Floats]) -> float:
        """How far the answer has moved, in a stream that starts with `inputs`."""
        again = read_start(readout, states, self.inputs, self.cases)[self.rows]
        return float(np.sqrt(np.mean((again - self.outputs) ** 2)))


@dataclass(frozen=True, eq=False)
class Trained:
    task: str
    readout: RidgeReadout
    linear: RidgeReadout
    """The linear baseline."""
    source: Source
    by_changes: bool
    """Whether it forecasts the series' changes."""
    input_names: tuple[str, ...]
    """The columns that a new file must have."""
    output_names: tuple[str, ...]
    washout: int
    horizon: int | None
    classes: Classes | None
    embedding: Embedding
    runs_free: bool
    """Whether it was trained for a closed loop."""
    model: str
    """`BENCH`, or one of `MODELS`."""
    network: Network | None
    setup: BenchSetup | None
    probe: Probe | None
    """None if the states were measured elsewhere."""
    state_names: tuple[str, ...] = ()
    """The columns of states that were measured elsewhere."""


_PARTS = {"classes": Classes, "probe": Probe, "embedding": Embedding, "source": Source}


def read_start(
    readout: RidgeReadout, states: Iterable[Floats], inputs: Floats, cases: Indices | None
) -> Floats:
    """The outputs for `inputs`, from a stream of states that starts with the response to them."""
    return apply(readout, as_rows([window(states, 0, len(inputs))], cases))


def make_probe(
    problem: Problem, readout: RidgeReadout, answer: Callable[[Floats, Indices | None], Floats]
) -> Probe:
    rows = problem.train[: PROBE_STEPS if problem.cases is None else PROBE_CASES]
    inputs = problem.inputs[: problem.steps_until(int(rows[-1]))]
    cases = None if problem.cases is None else problem.cases[: rows[-1] + 1]
    outputs = answer(inputs, cases)[rows]
    # A change of 0.3 times the error adds 4% to it.
    spread = float(np.sqrt(np.mean(np.var(problem.targets[problem.train], axis=0))))
    tolerance = spread * max(1e-3, 0.3 * readout.validation_nrmse_)
    return Probe(inputs, cases, rows, outputs, tolerance)


def allowing_for_noise(
    probe: Probe, readout: RidgeReadout, device: GuardedDevice, encoding: Encoding
) -> Probe:
    """Play the probe a second time, to learn how well this bench repeats itself."""
    states = acquire(device, encoding.encode(probe.inputs), encoding.mask).states
    return replace(
        probe, tolerance=max(probe.tolerance, NOISE_MARGIN * probe.change(readout, [states]))
    )


def save_trained(folder: Path, trained: Trained) -> Path:
    save_model(folder / MODEL, {"run": _as_mapping(trained)})
    return folder / MODEL


def load_trained(run: Path, model: str | None = None) -> Trained:
    """`run` is a run's folder, or its model file. `model` chooses among those of a comparison."""
    compared = [name for name in (BENCH, *MODELS) if (run / name / MODEL).is_file()]
    if compared and model not in compared:
        raise BadInput(f"{run} compares {', '.join(compared)}. Choose one of them with --model.")
    path = run / str(model) / MODEL if compared else run / MODEL if run.is_dir() else run
    if not path.is_file():
        raise BadInput(
            f"{run} holds no trained model. Name the folder that mgrc run left, or the one called "
            "best in that of a sweep or a search."
        )
    saved = load_model(path)
    if not isinstance(saved, dict) or "run" not in saved:
        raise BadInput(f"{path} holds a bare estimator. Name the folder that mgrc run left.")
    values = saved["run"]
    if model not in (None, values["model"]):
        raise BadInput(f"{run} holds {values['model']}, not {model}. Leave out --model.")
    if setup := values["setup"]:
        values["setup"] = BenchSetup(**setup | {"encoding": Encoding(**setup["encoding"])})
    for name, kind in _PARTS.items():
        values[name] = values[name] and kind(**values[name])
    return Trained(**values)


def _as_mapping(value: object) -> object:
    if is_dataclass(value) and not isinstance(value, Network):
        return {f.name: _as_mapping(getattr(value, f.name)) for f in fields(value)}
    return value
