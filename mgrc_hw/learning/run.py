"""Train and test one reservoir, or several, on one problem."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.analysis.metrics import confusion, nearest_code
from mgrc_hw.errors import BadInput, option, unknown
from mgrc_hw.experiments.overrides import Overrides
from mgrc_hw.learning.baselines import BASELINES
from mgrc_hw.learning.evaluation import Evaluation, evaluate, score_rows, scored_free_run
from mgrc_hw.learning.reservoir import BENCH, Point, Reservoir, gathered
from mgrc_hw.learning.trained import MODEL, Fitted, Trained, make_probe, new_reservoir, save_trained
from mgrc_hw.progress import listening
from mgrc_hw.storage.outputs import output_folder
from mgrc_hw.storage.results import Findings, Unsaved, kept_session
from mgrc_hw.storage.session import SESSION
from mgrc_hw.tasks.problem import Problem
from mgrc_hw.tasks.seen import Seen

SHOWN_STEPS = 240
"""The length of the excerpt of the test part that the report draws."""
Baselines = Mapping[str, tuple[Reservoir, Evaluation]]


def run(
    problem: Problem,
    reservoirs: Sequence[Reservoir],
    settings: Overrides,
    seeds: Mapping[str, int],
    folder: Path | None,
) -> Findings:
    """One reservoir's files go into the folder; those of several, each into one of its name."""
    own = shared_out(settings, reservoirs)
    for reservoir in reservoirs:  # Refuse now, and not after an hour on the bench.
        reservoir.configure(problem, own[reservoir.name], seeds["mask"])
        if problem.free_steps:
            reservoir.require_closed_loop()
    baselines = fitted_baselines(problem)
    seen = Seen.of(problem, problem.stream, problem.targets, problem.split.fitted)
    summaries, details, trained, files, recordings = {}, {}, {}, [], []
    for reservoir in reservoirs:
        name, place = reservoir.name, f"{reservoir.name}/" if reservoirs[1:] else ""
        with (
            output_folder(folder / place, name) if folder and place else nullcontext(folder) as here
        ):
            recorded = _record(problem, reservoir, seeds, here and here / SESSION)
        result = evaluate(problem, reservoir, recorded)
        trained[name] = Trained(
            problem.layout,
            Fitted(name, reservoir.state(), result.readout),
            {key: Fitted(key, each.state(), e.readout) for key, (each, e) in baselines.items()},
            make_probe(problem, reservoir, recorded, result),
            seen,
        )
        files.append(model := Unsaved(place + MODEL, partial(save_trained, trained[name])))
        session = kept_session(recorded.recording, place + SESSION, files)
        recordings.append(recorded.recording)
        summary, details[name] = _described(problem, reservoir, recorded, result, baselines)
        summaries[name] = {"task": problem.task, "seed": seeds["data"], **summary}
        summaries[name] |= {"session": session, "model": model}
    first = summaries[reservoirs[0].name] | ({"models": summaries} if reservoirs[1:] else {})
    return Findings(
        "run",
        first,
        _test_part(problem, baselines) | {"models": details},
        files,
        trained,
        recordings[0],
    )


def fitted_baselines(problem: Problem) -> Baselines:
    baselines = {}
    with listening(None):
        for name in BASELINES:
            reservoir = new_reservoir(name)
            reservoir.configure(problem, {}, 0)
            reservoir.fit(problem)
            baselines[name] = reservoir, evaluate(problem, reservoir)
    return baselines


def baseline_metrics(problem: Problem, baselines: Baselines) -> dict[str, Any]:
    metrics = {name: result.metrics for name, (_, result) in baselines.items()}
    if problem.persistence is not None:
        metrics["persistence"] = score_rows(problem, problem.persistence, problem.split.test)
    return metrics


def shared_out(settings: Overrides, reservoirs: Sequence[Reservoir]) -> dict[str, Point]:
    """KEY goes to each reservoir that has it, and MODEL.KEY, which wins, to that one alone."""
    known = {reservoir.name: reservoir.knobs() for reservoir in reservoirs}
    own: dict[str, Point] = {name: {} for name in known}
    for key in sorted(settings, key=lambda key: "." in key):
        model, _, name = key.rpartition(".")
        if model and model not in known:
            raise BadInput(f"{key} is for {model}, which is not run. Add {option('model', model)}.")
        takers = [model] if model else [m for m in known if name in known[m] or len(known) == 1]
        if not takers:
            raise unknown("setting", name, dict.fromkeys(n for ns in known.values() for n in ns))
        for taker in takers:
            own[taker][name] = settings[key]
    return own


def _record(
    problem: Problem, reservoir: Reservoir, seeds: Mapping[str, int], session: Path | None
) -> Reservoir:
    reservoir.fit(problem)
    reservoir.admit(problem.stream, problem.stream.span(problem.split.fitted[-1])[1])
    channels = problem.embedding.names(problem.input_names)
    notes = {"task": problem.task, "seed": seeds["data"], "seeds": seeds, "channels": channels}
    return reservoir.record(problem.stream, session, notes)


def _described(
    problem: Problem,
    reservoir: Reservoir,
    recorded: Reservoir,
    result: Evaluation,
    baselines: Baselines,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """One reservoir's summary, and its details."""
    described, split, recording = (
        reservoir.describe(problem.stream),
        problem.split,
        recorded.recording,
    )
    label, others = (
        "reservoir" if reservoir.name == BENCH else reservoir.name,
        baseline_metrics(problem, baselines),
    )
    notes = [*problem.notes, *_verdict(problem, label, result, others), *described.pop("notes")]
    summary: dict[str, Any] = {
        "model_name": reservoir.name,
        "bench": described.pop("bench", None),
        "calibration": described.pop("calibration", None),
        "metrics": result.metrics,
        "baselines": others,
        "settings": described.pop("settings"),
        "readout": {"alpha": result.readout.alpha_, "validation_nrmse": result.validation_nrmse},
        "rows": {"train": len(split.fitted), "test": len(split.test)},
        "notes": notes + (recording.reading_notes if recording else []),
    }
    if recording:
        summary |= {"clipped": recording.clipped, "latched": recording.latched}
    if classes := problem.classes:
        truth, decided = (
            nearest_code(v[split.test], classes.codes) for v in (problem.targets, result.outputs)
        )
        summary |= {
            "classes": classes.names,
            "confusion": confusion(truth, decided, len(classes.names)),
        }
    if problem.embedding.dimension > 1:
        summary["embedding"] = vars(problem.embedding)
    if problem.free_steps:
        summary["free_run"] = scored_free_run(problem, reservoir, result.readout)
    if problem.conditions:
        results = {"reservoir": result} | {name: each for name, (_, each) in baselines.items()}
        summary["error_rate_against_snr"] = {"snr_db": list(problem.conditions)} | {
            name: [
                score_rows(problem, each.outputs, rows)["error_rate"]
                for rows in problem.conditions.values()
            ]
            for name, each in results.items()
        }
    steps = _excerpt(problem)
    shown = (
        gathered(recorded.states([problem.inputs[: steps[-1] + 1]]), steps)
        if reservoir.has_states
        else None
    )
    predictions = problem.in_units(result.outputs)[split.test]
    return summary, described | {
        "label": label,
        "subject": reservoir.subject,
        "states": shown,
        "predictions": predictions,
    }


def _verdict(
    problem: Problem, label: str, result: Evaluation, others: Mapping[str, Any]
) -> list[str]:
    key = "error_rate" if problem.classes else "nrmse"
    ours = result.metrics[key]
    return [
        f"The {name} baseline does {'better than' if theirs[key] < ours else 'as well as'} the "
        f"{label} here, so this score does not show that the {label} computes."
        for name, theirs in others.items()
        if theirs[key] <= ours
    ]


def _test_part(problem: Problem, baselines: Baselines) -> dict[str, Any]:
    test, steps = problem.split.test, _excerpt(problem)
    return {
        "layout": problem.layout,
        "by_case": problem.cases is not None,
        "test_rows": test,
        "targets": problem.in_units(problem.targets)[test],
        "levels": None if problem.levels is None else problem.levels[test],
        "baselines": {
            n: problem.in_units(each.outputs)[test] for n, (_, each) in baselines.items()
        },
        "excerpt": {"steps": steps, "inputs": problem.inputs[steps]},
        "symbols": min(map(len, problem.conditions.values()), default=0),
    }


def _excerpt(problem: Problem) -> np.ndarray:
    """The steps that the report draws."""
    start, stop = (problem.stream.span(row)[k] for k, row in enumerate(problem.split.test[[0, -1]]))
    return np.arange(start, min(start + SHOWN_STEPS, stop))
