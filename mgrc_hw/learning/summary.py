"""What a run says of a reservoir: its scores beside the baselines, and what its report draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import beta

from mgrc_hw.analysis.metrics import confusion, nearest_code
from mgrc_hw.learning.evaluation import Evaluation, score, score_rows
from mgrc_hw.learning.free_running import scored_free_run
from mgrc_hw.learning.reservoir import BENCH, Reservoir, gathered
from mgrc_hw.tasks.problem import Problem

SHOWN_STEPS = 240
"""The length of the excerpt of the test part that the report draws."""
Baselines = dict[str, tuple[Reservoir, Evaluation]]
Scores = dict[str, Any]


def described(
    problem: Problem,
    reservoir: Reservoir,
    recorded: Reservoir,
    result: Evaluation,
    baselines: Baselines,
) -> tuple[Scores, Scores]:
    """One reservoir's summary, and its details."""
    own, split, recording = reservoir.describe(problem.stream), problem.split, recorded.recording
    label = "reservoir" if reservoir.name == BENCH else reservoir.name
    others = baseline_metrics(problem, baselines)
    sentence = verdict(label, result.metrics, others)
    summary: Scores = {
        "model_name": reservoir.name,
        **{key: own.pop(key, None) for key in ("bench", "calibration", "settings")},
        "metrics": result.metrics,
        "baselines": others,
        "verdict": sentence,
        "readout": {
            "alpha": result.readout.alpha_,
            "validation_nrmse": result.validation_nrmse,
            "features": result.readout.n_features_in_,
        },
        "rows": {"train": len(split.fitted), "test": len(split.test)},
        "notes": [
            *problem.notes,
            sentence,
            *own.pop("notes"),
            *(recording.reading_notes if recording else ()),
        ],
        **own.pop("summary", {}),
    }
    if recording:
        summary |= {"clipped": recording.clipped, "latched": recording.latched}
    results = {"reservoir": result} | {name: each for name, (_, each) in baselines.items()}
    decided = result.classes and result.classes.decide(result.outputs[split.test])
    if classes := result.classes:
        truth = nearest_code(problem.targets[split.test], classes.codes)
        counts = confusion(truth, classes.decide(result.outputs[split.test]), len(classes.names))
        summary |= {"classes": classes.names, "confusion": counts, "thresholds": classes.thresholds}
    elif len(problem.output_names) > 1:
        summary["by_target"] = _by_target(problem, results)
    if problem.embedding.dimension > 1:
        summary["embedding"] = vars(problem.embedding)
    if problem.free_steps:
        summary["free_run"] = scored_free_run(problem, reservoir, result.readout)
    if problem.conditions:
        summary["error_rate_against_snr"] = _curves(problem, results)
    steps = _excerpt(problem)
    states = recorded.states([problem.inputs[: steps[-1] + 1]]) if reservoir.has_states else None
    return summary, own | {
        "label": label,
        "subject": reservoir.subject,
        "states": states and gathered(states, steps),
        "predictions": problem.in_units(result.outputs)[split.test],
        "decided": decided,
    }


def baseline_metrics(problem: Problem, baselines: Baselines) -> Scores:
    """Each one's scores, with its size."""
    metrics = {
        name: result.metrics
        | {
            "features": result.readout.n_features_in_,
            "settings": each.describe(problem.stream)["settings"],
        }
        for name, (each, result) in baselines.items()
    }
    if problem.free_steps:
        nvar, result = baselines["nvar"]
        metrics["nvar"]["free_run"] = scored_free_run(problem, nvar, result.readout)
    if problem.persistence is not None:
        metrics["persistence"] = score_rows(problem, problem.persistence, problem.split.test)
    return metrics


def verdict(label: str, ours: Mapping[str, Any], baselines: Mapping[str, Mapping[str, Any]]) -> str:
    """One sentence on how a score stands against the best baseline that needs no rig."""
    key, words = ("nrmse", "NRMSE") if ours["accuracy"] is None else ("error_rate", "error rate")
    rivals = [
        name for name in ("linear", "persistence", "nvar") if name in baselines.keys() - {label}
    ]
    best = min(rivals, key=lambda name: round(baselines[name][key], 9))
    figures = f"{words} {ours[key]:.3g} against {(theirs := baselines[best][key]):.3g}"
    if ours[key] < theirs:
        return f"The {label} does better than the best baseline, {best}: {figures}."
    return (
        f"The {best} baseline does {'better than' if theirs < ours[key] else 'as well as'} the "
        f"{label} here, so this score does not show that the {label} is needed. The {label} has "
        f"{figures}."
    )


def test_part(problem: Problem, baselines: Baselines) -> Scores:
    test, steps = problem.split.test, _excerpt(problem)
    return {
        "layout": problem.layout,
        "by_case": problem.cases is not None,
        "test_rows": test,
        "targets": problem.in_units(problem.targets)[test],
        "levels": None if problem.levels is None else problem.levels[test],
        "baselines": {n: problem.in_units(e.outputs)[test] for n, (_, e) in baselines.items()},
        "excerpt": {"steps": steps, "inputs": problem.inputs[steps]},
    }


def _by_target(problem: Problem, results: Mapping[str, Evaluation]) -> Scores:
    test, scores = problem.split.test, {}
    outputs = {name: problem.in_units(each.outputs)[test] for name, each in results.items()}
    for k, targets in enumerate(problem.in_units(problem.targets)[test].T):
        each = {name: score(targets[:, None], o[:, [k]], None) for name, o in outputs.items()}
        name = problem.output_names[k]
        scores[f"{name} ({k + 1})" if name in scores else name] = each.pop("reservoir") | {
            "baselines": each
        }
    return scores


def _curves(problem: Problem, results: Mapping[str, Evaluation]) -> Scores:
    """Error rates, with Clopper and Pearson's 95% intervals."""
    levels = problem.conditions.values()
    symbols, intervals = np.array([*map(len, levels)]), {}
    rates = {
        name: np.array(
            [score_rows(problem, e.outputs, rows, e.classes)["error_rate"] for rows in levels]
        )
        for name, e in results.items()
    }
    for name, rate in rates.items():
        errors = np.round(rate * symbols)
        low = np.nan_to_num(beta.ppf(0.025, errors, symbols - errors + 1))
        high = np.nan_to_num(beta.ppf(0.975, errors + 1, symbols - errors), nan=1)
        intervals[name] = np.column_stack([low, high])
    return {"snr_db": list(problem.conditions), "symbols": symbols, **rates, "intervals": intervals}


def _excerpt(problem: Problem) -> np.ndarray:
    """The steps that the report draws."""
    first, last = problem.split.test[[0, -1]]
    start, stop = problem.stream.span(first)[0], problem.stream.span(last)[1]
    return np.arange(start, min(start + SHOWN_STEPS, stop))
