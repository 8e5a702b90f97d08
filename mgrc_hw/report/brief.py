"""The outputs of the commands that have no page of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mgrc_hw.device import Finding
from mgrc_hw.experiments.check import passed
from mgrc_hw.report.output import Output
from mgrc_hw.report.scores import score_table
from mgrc_hw.report.table import Table
from mgrc_hw.storage.recording import Recording

_VERDICTS = {True: "ok", False: "FAILED", None: "unknown"}


def report_check(findings: Sequence[Finding]) -> Output:
    rows = [(f.step, _VERDICTS[f.ok], f"{f.detail}\n{f.remedy}".strip()) for f in findings]
    summary = {"ok": passed(findings), "steps": [asdict(finding) for finding in findings]}
    return Output(summary, [Table(("Step", "Verdict", "Finding and remedy"), rows)])


def report_export(recording: Recording, files: Sequence[Path]) -> Output:
    size = f"{recording.steps:,} steps of {recording.nodes:,} nodes ({recording.status})"
    summary = {"files": files, "steps": recording.steps, "status": recording.status}
    return Output(summary, [f"Wrote {size} to {' and '.join(map(str, files))}."])


def report_prediction(folder: Path, result: Mapping[str, Any]) -> Output:
    shown: list[str | Table] = [*result["notes"], f"Predictions: {result['predictions']}"]
    if result["metrics"]:
        shown.insert(0, score_table({result["model_name"]: result["metrics"]}, result["baselines"]))
    if result["free_run"]:
        shown.append(f"Free run: {result['free_run']}")
    return Output(result, shown).saved(folder)


def report_training(folder: Path, result: Mapping[str, Any]) -> Output:
    scores = [(name.replace("_", " "), value) for name, value in result["held_out"].items()]
    usage = f"Use it with: mgrc chaos FILE --weights {result['weights']}"
    return Output(result, [Table(["held out", ""], scores), usage]).saved(folder)
