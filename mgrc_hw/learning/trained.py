"""A trained model as it is saved: all that a prediction needs, without the session."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw import plugins
from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.bench import BenchLike
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, InstrumentFault, option, unknown
from mgrc_hw.learning.bench import trained_bench
from mgrc_hw.learning.evaluation import Evaluation, apply
from mgrc_hw.learning.reservoir import BENCH, Recorded, Reservoir, gathered
from mgrc_hw.learning.twins import ModelledBench
from mgrc_hw.models.nvar import NVAR, Shape
from mgrc_hw.models.ridge import RidgeReadout
from mgrc_hw.storage.misnamed import lacking, results_in
from mgrc_hw.storage.model_file import load_model, save_model
from mgrc_hw.storage.outputs import RESULT
from mgrc_hw.tasks.problem import Classes, Layout, Problem, Split, Stream
from mgrc_hw.tasks.seen import Seen
from mgrc_hw.tasks.speech import FrontEnd

MODEL = "model.npz"
NOISE_MARGIN = 2.5
"""A probe may move by this many times what noise alone moves it."""
HARMLESS = 0.3
"""Validation errors by which it may move in any case, since that adds only 4% to the error."""
MOST_STATE_CHANGE = 0.05
REFRESH_TEST_ROWS = 500
_PARTS = {"classes": Classes, "embedding": Embedding, "front_end": FrontEnd}


def new_reservoirs(
    stack: ExitStack,
    models: str | Sequence[str],
    bench: BenchLike | Sequence[BenchLike],
    measured: bool,
) -> list[Reservoir]:
    """One for each model and each bench, to be closed with the stack."""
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
    benches = (
        [*dict.fromkeys(bench)] if isinstance(bench, list | tuple) and not measured else [bench]
    )
    pairs = [(name, each) for name in names for each in (benches if name == BENCH else [None])]
    return [stack.enter_context(new_reservoir(*pair, measured)) for pair in pairs]  # type: ignore[arg-type]


def controls_of(stack: ExitStack, reservoirs: Sequence[Reservoir], wanted: bool) -> list[Reservoir]:
    """Those of the first bench, which has been configured."""
    for reservoir in reservoirs:
        if reservoir.role == BENCH:
            return [*map(stack.enter_context, reservoir.controls(wanted))]
    if wanted:
        raise BadInput(f"{option('controls', True)} changes a bench's loop, and this run has none.")
    return []


def new_reservoir(name: str, bench: BenchLike = None, measured: bool = False) -> Reservoir:
    """The model of this name. `bench` is the bench, unless the states were `measured`."""
    if name == BENCH:
        return Recorded(name) if measured else ModelledBench(name, bench)
    reservoir: Reservoir = plugins.load("models", name)(name)
    return reservoir


@dataclass(frozen=True, eq=False)
class Fitted:
    name: str
    state: Mapping[str, Any]
    readout: RidgeReadout
    thresholds: Floats | None = None

    @classmethod
    def of(cls, reservoir: Reservoir, result: Evaluation) -> "Fitted":
        thresholds = result.classes.thresholds if result.classes else None
        return cls(reservoir.name, reservoir.state(), result.readout, thresholds)

    def classes(self, layout: Layout) -> Classes | None:
        return layout.classes and replace(layout.classes, thresholds=self.thresholds)

    def reservoir(self, bench: BenchLike = None, measured: bool = False) -> Reservoir:
        """A new one, to which `state` is still to be restored."""
        if "hardware" in self.state:
            return new_reservoir(self.name, trained_bench(self.state, bench))
        if bench:
            kind = "states that were measured elsewhere" if measured else f"the model {self.name}"
            raise BadInput(
                f"This run drives no bench: it is of {kind}. Leave out {option('bench')}."
            )
        return new_reservoir(self.name, None, measured)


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

    unproven_tolerance: float = 0.0
    """What an old release allowed on the word of one repeat. It holds only if noise explains it."""

    def change(self, outputs: Floats) -> float:
        """`outputs` are those of a stream that starts with the probe."""
        return _rms(outputs[self.rows] - self.outputs)

    def require_unchanged(self, reservoir: Reservoir, model: Fitted, outputs: Floats) -> None:
        change, limit = self.change(outputs), self.tolerance
        # A chaotic simulation magnifies its rounding, which differs between releases and machines.
        exact = not reservoir.physical and "ideal readings" in model.state.get("hardware", "")
        if limit < change and (exact or change <= self.unproven_tolerance):
            nudged = replace(self.stream, inputs=self.stream.inputs * (1 + 1e-13))
            again = apply(model.readout, reservoir.features(nudged))
            limit = max(limit, NOISE_MARGIN * _rms((again - outputs[: len(again)])[self.rows]))
        if change > limit:
            raise BadInput(
                f"{reservoir.subject} does not answer as {model.state['bench']} did in training: "
                f"on the start of the training input, the output is off by {change:.3g} RMS, and "
                f"the limit is {limit:.3g}. It is another rig, it has drifted, or it was "
                "calibrated since (MGRC_CALIBRATION=off opens it uncalibrated). Run mgrc refresh, "
                "or train again."
            )


@dataclass(frozen=True, eq=False)
class Trained:
    layout: Layout
    model: Fitted
    baselines: Mapping[str, Fitted]
    probe: Probe
    seen: Seen | None
    """None for a model of version 1."""
    sample: Mapping[str, Any] | None = None
    """Some training and test rows, with which to fit the readout again."""
    seeds: Mapping[str, int] = field(default_factory=lambda: {"data": 0, "mask": 0})


def sample_of(problem: Problem, result: Evaluation) -> dict[str, Any]:
    """Ten rows for each weight add a twentieth to the error. Three, the fewest, add a fifth."""
    rows, weights = problem.split.fitted, result.readout.n_features_in_
    count = max(3 * weights, min(10 * weights, len(rows) // 2), 100)
    test = problem.split.test[:REFRESH_TEST_ROWS]
    try:
        short = problem.shortened(Split(rows[-count:], test))
    except BadInput:  # Their targets are constant.
        short = problem.shortened(Split(rows, test := problem.split.test))
    kept = ("inputs", "targets", "cases", "persistence", "levels", "tolerance")
    split = {"train": short.split.train, "test": short.split.test}
    return {key: getattr(short, key) for key in kept} | {
        "split": split,
        "first_outputs": result.outputs[test],
    }


def make_probe(
    problem: Problem, reservoir: Reservoir, recorded: Reservoir, result: Evaluation
) -> Probe:
    """A bench plays the probe a second time, to show how well it repeats itself."""
    rows = problem.probe_rows
    stream, outputs = problem.stream.until(rows[-1]), result.outputs[rows]
    spread = float(np.sqrt(np.mean(np.var(problem.targets[problem.split.train], axis=0))))
    error = spread * max(1e-3 / HARMLESS, result.validation_nrmse or 0)
    if not reservoir.drifts:
        return Probe(stream, rows, outputs, HARMLESS * error)

    def apart(one: Floats, other: Floats) -> tuple[float, float]:
        """In the output, and in the states relative to their size."""
        return _rms((one - other) @ result.readout.coef_.T), _rms(one - other) / (first.std() or 1)

    first, again = (gathered(each.features(stream), rows) for each in (recorded, reservoir))
    (change, moved) = noise = apart(first, again)
    # Noise is a part of the validation error, and so moves the output by at most 1.4 of those.
    suspect = change > 1.5 * error or _follows(again - first, first)
    if suspect and (change > HARMLESS * error or moved > MOST_STATE_CHANGE):
        noise = apart(again, gathered(reservoir.features(stream), rows))
    if change > max(error, NOISE_MARGIN * noise[0]) or moved > max(
        MOST_STATE_CHANGE, NOISE_MARGIN * noise[1]
    ):
        raise InstrumentFault(
            f"{reservoir.subject} did not repeat itself. When the start of the input was played "
            f"again after the last step, the states differed by {moved:.0%} and the output by "
            f"{change / error:.3g} times its error, which noise does not explain. So the run is "
            "not scored. Check the cables and the supply, let the rig warm up, and run it again."
        )
    # A readout that was fitted for drift may move as far as that drift moves it, or by its error.
    drifted = apart(first, gathered(reservoir.training_features(recorded, stream), rows))[0]
    allowed = max(HARMLESS * error, NOISE_MARGIN * min(noise[0], error))
    return Probe(stream, rows, outputs, max(allowed, 2 * drifted, error * (drifted > 0)))


def _follows(difference: Floats, states: Floats) -> bool:
    """Whether a difference is unlike noise: it shifts the nodes, or grows with their swing."""
    swing = states - states.mean(axis=0)
    along = np.sum(difference * swing) ** 2 / (np.sum(swing**2) or 1)
    shifts = len(states) * np.sum(difference.mean(axis=0) ** 2)
    return bool(along + shifts > 0.2 * np.sum(difference**2))


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def save_trained(trained: Trained, path: Path) -> None:
    layout, probe = trained.layout, trained.probe
    parts = {name: getattr(layout, name) and asdict(getattr(layout, name)) for name in _PARTS}
    run = {
        "layout": vars(layout) | parts,
        **vars(trained.model),
        "baselines": {name: vars(fitted) for name, fitted in trained.baselines.items()},
        "probe": vars(probe) | {"stream": vars(probe.stream)},
        "seen": trained.seen and vars(trained.seen),
        "sample": trained.sample,
        "seeds": trained.seeds,
    }
    save_model(path, {"run": run})


def load_trained(run: Path, model: str | None = None) -> Trained:
    """`run` is a run's folder, or its model file. `model` chooses among those of a comparison."""
    compared = (
        [] if (run / MODEL).exists() else sorted(p.parent.name for p in run.glob(f"*/{MODEL}"))
    )
    if compared == ["best"]:
        return load_trained(run / "best", model)
    if compared and not (run / RESULT).exists() and results_in(run):
        compared = []  # It is a folder of runs.
    if compared and model not in compared:
        raise BadInput(f"{run} compares {', '.join(compared)}. Choose one with {option('model')}.")
    path = run / str(model) / MODEL if compared else run / MODEL if run.is_dir() else run
    if not path.is_file() or (path.suffix != ".npz" and (path.parent / RESULT).exists()):
        raise lacking(run, "trained model")
    if not isinstance(saved := load_model(path), dict) or "run" not in saved:
        raise BadInput(f"{run} holds a bare estimator. Name the folder that a run left.")
    values = saved["run"] if "layout" in saved["run"] else _from_version_1(saved["run"])
    if not compared and model not in (None, values["name"]):
        raise BadInput(f"{run} holds {values['name']}, not {model}. Leave out {option('model')}.")
    layout, probe = values["layout"], values["probe"]
    layout |= {name: kind(**layout[name]) for name, kind in _PARTS.items() if layout.get(name)}
    return Trained(
        Layout(**layout),
        Fitted(values["name"], values["state"], values["readout"], values.get("thresholds")),
        {name: Fitted(**fitted) for name, fitted in values["baselines"].items()},
        Probe(**probe | {"stream": Stream(**probe["stream"])}),
        values["seen"] and Seen(**values["seen"]),
        **{key: values[key] for key in ("sample", "seeds") if key in values},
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
        old["setup"]["requested"]["even"] = 1  # How a simulator was integrated then.
        error = np.sqrt(probe["outputs"].var(axis=0).mean()) * old["readout"].validation_nrmse_
        probe["unproven_tolerance"] = probe["tolerance"]
        probe["tolerance"] = min(probe["tolerance"], HARMLESS * error)
    network = NVAR(degree=1)
    network.shape_ = tuple(Shape(linear.n_features_in_ // channels))
    network.middle_, network.scale_ = np.zeros(channels), np.ones(channels)
    if stream["cases"] is None:  # Its taps went channel by channel, the oldest first.
        by_channel = linear.coef_.reshape(len(linear.coef_), channels, -1)
        linear.coef_ = by_channel[..., ::-1].transpose(0, 2, 1).reshape(linear.coef_.shape)
    return {
        "layout": layout | {"free_steps": int(old["runs_free"])},
        "name": old["model"],
        "state": old["setup"]
        or ({"network": old["network"], "settings": {}} if old["network"] else {}),
        "readout": old["readout"],
        "baselines": {
            "linear": {"name": "linear", "state": {"network": network}, "readout": linear}
        },
        "probe": probe | {"stream": stream},
        "seen": None,
    }
