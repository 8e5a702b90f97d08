"""A trained model as it is saved: all that a prediction needs, without the session."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw import plugins
from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.bench import BenchLike
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, InstrumentFault, option, unknown
from mgrc_hw.learning.bench import Bench, trained_bench
from mgrc_hw.learning.evaluation import Evaluation, apply
from mgrc_hw.learning.reservoir import BENCH, Recorded, Reservoir, gathered
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.storage.model_file import load_model, save_model
from mgrc_hw.tasks.problem import Classes, Layout, Problem, Stream
from mgrc_hw.tasks.seen import Seen

MODEL = "model.npz"
PROBE_STEPS, PROBE_CASES = 100, 20
NOISE_MARGIN = 2.5
"""Noise moves the output by at most 1.4 validation errors, since it is a part of them. So no
probe may move by more than this many, or by more than this many times what a repeat moved."""
MOST_GAIN_CHANGE = 0.03


def new_reservoirs(
    stack: ExitStack, models: str | Sequence[str], bench: BenchLike, measured: bool
) -> list[Reservoir]:
    """One for each name, to be closed with the stack."""
    names = dict.fromkeys(
        name.casefold() for name in ([models] if isinstance(models, str) else models)
    )
    if bench and BENCH not in names:
        raise BadInput(
            f"{option('bench')} is for the bench, and this model uses no bench. Add "
            f"{option('model', BENCH)}, or leave it out."
        )
    for name in names.keys() - {BENCH, *plugins.names("models")}:
        raise unknown("model", name, [BENCH, *plugins.names("models")])
    return [stack.enter_context(new_reservoir(name, bench, measured)) for name in names]


def new_reservoir(name: str, bench: BenchLike = None, measured: bool = False) -> Reservoir:
    """The model of this name. `bench` is the bench, unless the states were `measured`."""
    if name == BENCH:
        return Recorded(name) if measured else Bench(name, bench)
    reservoir: Reservoir = plugins.load("models", name)(name)
    return reservoir


@dataclass(frozen=True, eq=False)
class Fitted:
    name: str
    state: Mapping[str, Any]
    readout: RidgeReadout

    def reservoir(self, bench: BenchLike = None, measured: bool = False) -> Reservoir:
        """A new one, to which `state` is still to be restored."""
        chosen = trained_bench(self.state, bench) if "hardware" in self.state else None
        return new_reservoir(self.name, chosen, measured)


@dataclass(frozen=True, eq=False)
class Probe:
    """The start of the training stream and the readout's answer to it.

    It leads each prediction in. It also shows whether a bench still is the reservoir that was
    trained, which equal settings do not prove: rigs drift, and two rigs differ.
    """

    stream: Stream
    rows: Indices
    outputs: Floats
    tolerance: float
    """RMS, in the targets' units."""

    def change(self, outputs: Floats) -> float:
        """How far the answer has moved, in a stream that starts with the probe."""
        return float(np.sqrt(np.mean((outputs[self.rows] - self.outputs) ** 2)))


@dataclass(frozen=True, eq=False)
class Trained:
    layout: Layout
    model: Fitted
    baselines: Mapping[str, Fitted]
    probe: Probe
    seen: Seen | None
    """None for a model of version 1."""


def make_probe(
    problem: Problem, reservoir: Reservoir, recorded: Reservoir, result: Evaluation
) -> Probe:
    """A bench plays the probe a second time, to show how well it repeats itself."""
    rows = problem.split.rows[: PROBE_STEPS if problem.cases is None else PROBE_CASES]
    stream, outputs = problem.stream.until(rows[-1]), result.outputs[rows]
    spread = float(np.sqrt(np.mean(np.var(problem.targets[problem.split.train], axis=0))))
    error = spread * max(1e-3 / 0.3, result.validation_nrmse or 0)
    # A change of 0.3 times the error adds 4% to it.
    probe = Probe(stream, rows, outputs, 0.3 * error)
    if not reservoir.drifts:
        return probe
    first, again = (gathered(each.features(stream), rows) for each in (recorded, reservoir))
    change = float(np.sqrt(np.mean((apply(result.readout, [again]) - outputs) ** 2)))
    gain = _gain_change(first, again)
    if change > NOISE_MARGIN * error or abs(gain) > MOST_GAIN_CHANGE:
        raise InstrumentFault(
            f"{reservoir.subject} did not repeat itself. Played again after the last step, the "
            f"start of the input moved the output by {change / error:.3g} times the validation "
            f"error{f', and the gain by {gain:+.0%}' if gain else ''}. So the run is not scored, "
            "and only its session is kept. Check the cables and the supply, let the rig warm up, "
            "and run it again."
        )
    return Probe(stream, rows, outputs, max(probe.tolerance, NOISE_MARGIN * min(change, error)))


def _gain_change(first: Floats, again: Floats) -> float:
    """The relative change in the states' size, or 0 where noise or chaos could explain it."""
    sizes = first.std(), again.std()
    if not min(sizes) > 0:
        return 0.0
    unexplained = 1 - np.corrcoef(first.ravel(), again.ravel())[0, 1] ** 2
    change = float(sizes[1] / sizes[0] - 1)
    return change if unexplained < 0.1 and change**2 > 16 * unexplained / len(first) else 0.0


def save_trained(trained: Trained, path: Path) -> None:
    layout, probe = trained.layout, trained.probe
    parts = {
        "classes": layout.classes and vars(layout.classes),
        "embedding": vars(layout.embedding),
    }
    run = {
        "layout": vars(layout) | parts,
        **vars(trained.model),
        "baselines": {name: vars(fitted) for name, fitted in trained.baselines.items()},
        "probe": vars(probe) | {"stream": vars(probe.stream)},
        "seen": trained.seen and vars(trained.seen),
    }
    save_model(path, {"run": run})


def load_trained(run: Path, model: str | None = None) -> Trained:
    """`run` is a run's folder, or its model file. `model` chooses among those of a comparison."""
    compared = (
        [] if (run / MODEL).exists() else sorted(p.parent.name for p in run.glob(f"*/{MODEL}"))
    )
    if compared == ["best"]:
        return load_trained(run / "best", model)
    if compared and model not in compared:
        raise BadInput(f"{run} compares {', '.join(compared)}. Choose one with {option('model')}.")
    path = run / str(model) / MODEL if compared else run / MODEL if run.is_dir() else run
    saved = load_model(path) if path.is_file() else None
    if not isinstance(saved, dict) or "run" not in saved:
        found = "no trained model" if saved is None else "a bare estimator"
        raise BadInput(f"{run} holds {found}. Name the folder that a run left.")
    values = saved["run"] if "layout" in saved["run"] else _from_version_1(saved["run"])
    if not compared and model not in (None, values["name"]):
        raise BadInput(f"{run} holds {values['name']}, not {model}. Leave out {option('model')}.")
    layout, probe = values["layout"], values["probe"]
    layout["classes"] = layout["classes"] and Classes(**layout["classes"])
    return Trained(
        Layout(**layout | {"embedding": Embedding(**layout["embedding"])}),
        Fitted(values["name"], values["state"], values["readout"]),
        {name: Fitted(**fitted) for name, fitted in values["baselines"].items()},
        Probe(**probe | {"stream": Stream(**probe["stream"])}),
        values["seen"] and Seen(**values["seen"]),
    )


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    same = ("task", "input_names", "output_names", "state_names", "washout", "horizon")
    layout = {key: old[key] for key in (*same, "classes", "by_changes", "embedding")} | old[
        "source"
    ]
    channels, linear = len(old["input_names"]) * old["embedding"]["dimension"], old["linear"]
    probe = old["probe"] or {"inputs": np.empty((0, channels)), "cases": None}
    stream = {key: probe.pop(key) for key in ("inputs", "cases")}
    if old["task"] in ("classify", "dynacards"):
        layout["rest"] = 20
    elif stream["cases"] is not None:
        layout["case_steps"] = int(np.diff(stream["cases"][0])[0])
    if old["state_names"]:
        stream["measured"] = np.empty((0, len(old["state_names"])))
        probe = {"rows": np.arange(0), "outputs": np.empty((0, 1)), "tolerance": np.inf}
    if old["setup"]:
        # Version 1 put no cap on the tolerance, nor kept the targets' spread, which this estimates.
        scale = old["setup"]["encoding"]["scale"]
        ends = [old["setup"]["encoding"]["choices"][key] for key in ("input_low", "input_high")]
        spans = np.divide(np.ptp(ends), np.abs(scale), out=0 * scale, where=scale != 0)
        slow = linear.coef_.reshape(len(linear.coef_), channels, -1).sum(axis=2) * spans / 4
        spread = max(np.sqrt(probe["outputs"].var(axis=0).mean()), np.sqrt(np.mean(slow**2)))
        error = spread * max(1e-3 / 0.3, old["readout"].validation_nrmse_)
        probe["tolerance"] = min(probe["tolerance"], NOISE_MARGIN * error)
    taps = {"taps": linear.n_features_in_ // channels, "settings": {}}
    return {
        "layout": layout | {"free_steps": int(old["runs_free"])},
        "name": old["model"],
        "state": old["setup"]
        or ({"network": old["network"], "settings": {}} if old["network"] else {}),
        "readout": old["readout"],
        "baselines": {"linear": {"name": "linear", "state": taps, "readout": linear}},
        "probe": probe | {"stream": stream},
        "seen": None,
    }
