"""The results that have no page of their own, and the table of scores."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from mgrc_hw.reports.page import Table, View
from mgrc_hw.storage.results import Record

Shown = list[str | Table]
SHOWN_CHANNELS, SHOWN_NODES, SHOWN_EVENTS = 40, 5, 10
METRICS = {
    "nrmse": "NRMSE",
    "rmse": "RMSE",
    "accuracy": "Accuracy",
    "error_rate": "Error rate",
    "share_within": "Within 0.025",
    "free_nrmse": "Free-run NRMSE",
    "valid_steps": "Valid steps",
    "valid_lyapunov_times": "Lyapunov times",
    "features": "Features",
}


def view(result: Record, details: Record) -> View:
    """Also that of an older release's result, which kept nothing to draw its figures from."""
    shown = {
        "check": _check,
        "deploy": _deployment,
        "dry-run": _plan,
        "export": _export,
        "firmware": _firmware,
        "report": _manuscript,
        "runs": _runs,
        "inspect": _inspection,
        "predict": _prediction,
        "train-cnn": _training,
    }.get(result.get("command", ""), _whatever)(result)
    return View(f"mgrc {result.get('command', '')}", details.get("shown") or shown)


def score_table(models: Mapping[str, Any], baselines: Mapping[str, Any]) -> Table:
    """A row for each, and a column for each metric that some of them has."""
    scores = {**models, **{baseline_label(name): each for name, each in baselines.items()}}
    for name, each in scores.items():
        if free := each.get("free_run"):
            scores[name] = {**free, **each, "free_nrmse": free["nrmse"]}
    keys = [key for key in METRICS if any(m.get(key) is not None for m in scores.values())]
    rows = [[name, *(shown_score(key, m.get(key)) for key in keys)] for name, m in scores.items()]
    return Table(["", *(METRICS[key] for key in keys)], rows)


def baseline_label(name: str) -> str:
    controls = {
        "open_loop": "open loop",
        "linear_node": "linear node",
        "random_mask": "random mask (twin)",
    }
    return controls.get(name, f"{name} baseline")


def shown_score(key: str, value: float | None) -> object:
    return f"{value:.2%}" if key in ("accuracy", "share_within") and value is not None else value


def _whatever(result: Record) -> Shown:
    scored = result.get("best") or result
    if scored.get("metrics"):
        return [score_table({"reservoir": scored.metrics}, scored.baselines), *scored.notes]
    return [Table(["", ""], [row for row in result.items() if not isinstance(row[1], dict | list)])]


def _check(result: Record) -> Shown:
    verdicts = {True: "ok", False: "FAILED", None: "unknown"}
    rows = [(f.step, verdicts[f.ok], f"{f.detail}\n{f.remedy}".strip()) for f in result.steps]
    return [Table(("Step", "Verdict", "Finding and remedy"), rows)]


def _plan(result: Record) -> Shown:
    rows = [
        (
            name,
            c.runs,
            str(timedelta(seconds=round(c.rig_time_s))),
            f"{c.disk_bytes / 1e6:,.1f} MB",
            f"{c.peak_drive_v:.3g} of {c.max_drive_v:.3g} V",
        )
        for name, c in result.benches.items()
    ]
    table = Table(["Bench", "Runs", "Rig time", "Disk", "Peak drive"], rows)
    said = f"{result.task} has {result.steps:,} steps. Nothing was sent."
    if more_s := sum(c.get("refining_s", 0) * c.runs for c in result.benches.values()):
        said += f" Refining the drive on the rig may add up to {timedelta(seconds=round(more_s))}."
    return (
        [table, said, "Rigs that work in shots or bursts take longer than their drive lasts."]
        if rows
        else [said]
    )


def _manuscript(result: Record) -> Shown:
    figures, tables = len(result["figures"]), len(result.tables) // 2
    counts = f"{figures} figure(s) with their data, and {tables} table(s)"
    return [*filter(None, [result.methods]), f"Wrote {counts} to {result.out}."]


def _runs(result: Record) -> Shown:
    keys = ("task", "bench", "model", "seed")
    rows = [
        [
            r.folder,
            r.date[:16].replace("T", " "),
            *(r[key] for key in keys),
            *(shown_score(r.metric, r[key]) for key in ("score", "best_baseline")),
        ]
        for r in result.runs
    ]
    table = Table(["folder", "date", *keys, "score", "baseline"], rows)
    return [table if rows else "No run matches.", *(f"Skipped: {s.reason}" for s in result.skipped)]


def _export(result: Record) -> Shown:
    size = f"{result.steps:,} steps of {result.nodes:,} nodes ({result.status})"
    return [f"Wrote {size} to {' and '.join(result.files)}."]


def _firmware(result: Record) -> Shown:
    return [
        f"Wrote {result.file}.",
        "Hold the Pico's BOOTSEL button as you plug it in, and copy the file to the drive RPI-RP2.",
        f"The licences of the code in it are in {result.notices}.",
    ]


def _prediction(result: Record) -> Shown:
    files = {"Predictions": result.predictions, "Free run": result.free_run}
    scores = (
        [score_table({result.model_name: result.metrics}, result.baselines)]
        if result.metrics
        else []
    )
    return [*scores, *result.notes, *(f"{name}: {path}" for name, path in files.items() if path)]


def _deployment(result: Record) -> Shown:
    def between(ends: Any) -> str:
        return f"{ends[0]:.5g} to {ends[1]:.5g}"

    pins = result.source == "pin"
    rows = [
        [i.name, *([i.pin, between(i.pin_range)] if pins else []), between(i.held_within)]
        for i in result.inputs
    ]
    reads = (
        f"samples its {'pins' if rows[1:] else 'pin'} {result.rate_hz:.6g} times a second"
        if pins
        else f"answers up to {result.rate_hz:.4g} lines a second on its USB port"
    )
    pwm = (
        f"class k of {len(result.classes)} as a duty of k/{len(result.classes)}: "
        + ", ".join(result.classes)
        if result.classes
        else f"{result.pwm_output} from {between(result.pwm_range)} as a duty of 0 to 100%"
    )
    blank = f" The first {result.blank_samples:,} samples get no answer."
    return [
        f"The board checks its node for {result.probe_s:.2g} s, and then {reads}."
        + blank * bool(result.blank_samples),
        Table(["Input", *["Pin", "0 to 3.3 V is"] * pins, "Held within"], rows),
        f"It prints {','.join(result.columns)} on its USB port. GP14 gives {pwm}.",
        *result.notes,
        f"Hold BOOTSEL as you plug the Pico in, and copy this to its drive: {result.uf2}"
        if result.uf2
        else "The UF2 is not saved yet. Save this result, or deploy with out='model.uf2'.",
    ]


def _training(result: Record) -> Shown:
    scores = [(name.replace("_", " "), value) for name, value in result.held_out.items()]
    return [
        Table(["held out", ""], scores),
        f"The weights, for mgrc chaos: {result.weights or 'unsaved'}",
    ]


def _inspection(found: Mapping[str, Any]) -> Shown:
    interval_s = found["sample_interval_s"]
    timing = (
        f"{interval_s:.6g} s apart ({1 / interval_s:.6g} Hz)" if interval_s else "interval unknown"
    )
    count = len(found["channels"])
    if found["kind"] == "data":
        head = f"{found['samples']:,} samples of {count:,} channel(s), {timing}."
        return [head, *_channels(found, SHOWN_CHANNELS), *found["notes"]]
    events = found["events"][-SHOWN_EVENTS:]
    return [
        f"A session on {found['bench']} ({found['identity']}), started {found['created']}.",
        f"{found['status'].capitalize()}: {found['samples']:,} of {found['planned_samples']:,} "
        f"steps of {count:,} {'states' if found['electrodes'] else 'nodes'}, {timing}.",
        ", ".join(f"{name} = {value:.6g}" for name, value in found["settings"].items()),
        *_channels(found, SHOWN_NODES),
        *(f"Step {event['step']:,}, {event['kind']}: {event['message']}" for event in events),
        *found["notes"],
    ]


def _channels(found: Mapping[str, Any], most: int) -> Shown:
    titles = {"columns": "column", "channels": "name", "units": "unit"}
    keys = [key for key in (*titles, "first", "last", "min", "max", "missing") if key in found]
    rows = list(zip(*(found[key] for key in keys), strict=True))
    # Enough digits to compare with the file.
    shown = [[f"{v:.7g}" if isinstance(v, float) else v for v in row] for row in rows[:most]]
    table = Table([titles.get(key, key) for key in keys], shown)
    return (
        [table, f"The result as JSON lists the other {len(rows) - most:,}."]
        if rows[most:]
        else [table]
    )
