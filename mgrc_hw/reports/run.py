"""The report of a run."""

from collections.abc import Iterator

from mgrc_hw.reports import run_figures
from mgrc_hw.reports.brief import score_table
from mgrc_hw.reports.methods import methods
from mgrc_hw.reports.page import Section, Table, View, cell
from mgrc_hw.storage.results import Record


def view(result: Record, details: Record) -> View:
    runs = [*result.get("models", {"": result}).values()]
    joint = ":" if runs[1:] else " with" if result.model_name != "bench" else " on"
    title = f"{result.task}{joint} {', '.join(details.models[r.model_name].subject for r in runs)}"
    rows = {
        details.models[run.model_name].label: run.metrics
        | {"features": run.readout.features, "free_run": run.get("free_run")}
        for run in runs
    }
    notes = dict.fromkeys(note for run in runs for note in run.notes)
    shown: list[str | Table] = [
        score_table(rows, result.baselines),
        *_by_target(runs, details),
        *(line for run in runs for line in _drive(run)),
        *notes,
    ]
    together = (
        [run_figures.error_rates(runs, details)] if "error_rate_against_snr" in result else []
    )
    together += [run_figures.free_runs(runs, details)] if "free_run" in result else []
    sections = [
        Section("Result", [*shown, *together]),
        Section("Methods", [methods(result, details)]),
    ]
    for run in runs:
        own = details.models[run.model_name]
        sections += _sections(run, own, details, f": {own.subject}" if runs[1:] else "")
    return View(title, [title, *shown], [*sections, provenance(result)])


def _drive(run: Record) -> list[str | Table]:
    if refreshed := run.get("refresh"):
        rows = {
            "when it was trained": refreshed.when_trained,
            "now, old readout": refreshed.old_readout,
        }
        return [
            f"On the same test rows, after {refreshed.rig_time_s:,.0f} s on the rig:",
            score_table(rows | {"now, refreshed": run.metrics}, {}),
        ]
    if not (drive := run.get("drive")):
        return []
    labels = {
        "predicted": "trained, on the twin",
        "measured": "trained, on the bench",
        "random_mask": "random, on the twin",
        "random_mask_measured": "random, on the bench",
    }
    rows = [
        [label, drive.validation_nrmse[key]]
        for key, label in labels.items()
        if key in drive.validation_nrmse
    ]  # type: ignore[assignment]
    said = (
        f"The drive has {drive.trained_parameters:,} trained parameters, from "
        f"{drive.iterations:,} iterations on the twin."
    )
    if drive.refinements:
        course = ", ".join(map(cell, drive.refinements))
        said += (
            f" The bench disagreed, so {drive.refine_s:,.0f} s on it refined the drive: {course}."
        )
    return [said, Table(["Drive", "Validation NRMSE"], rows)]  # type: ignore[arg-type]


def _by_target(runs: list[Record], details: Record) -> list[Table]:
    header = [
        "NRMSE of",
        *(details.models[run.model_name].label for run in runs),
        *details.baselines,
    ]
    rows = [
        [
            name,
            *(run.by_target[name].nrmse for run in runs),
            *(b.nrmse for b in each.baselines.values()),
        ]
        for name, each in runs[0].get("by_target", {}).items()
    ]
    return [Table(header, rows)] if rows else []


def provenance(result: Record) -> Section:
    found = result.provenance
    rows = [
        ("date", found.date),
        ("command", found.command),
        *((f"data: {each.name}", f"SHA-256 {each.sha256}") for each in found.data),
        ("calibration", found.calibration or "none"),
        *((f"{name} seed", str(seed)) for name, seed in (found.seeds or {}).items()),
    ]
    return Section("Provenance", [Table(["", ""], rows)])


def _sections(run: Record, own: Record, details: Record, suffix: str) -> Iterator[Section]:
    if own.states is not None:
        yield Section(
            f"Input and state map{suffix}", [run_figures.input_and_states(run, own, details)]
        )
    if "drive" in run:
        plots = [run_figures.learning_curve(run.drive)]
        yield Section(
            f"The trained drive{suffix}",
            plots + ([run_figures.drive(own.drive)] if own.drive else []),
        )
    plots = [run_figures.outputs(own, details)]
    plots += [run_figures.confusion_matrix(run)] if "classes" in run else []
    yield Section(f"Output against target{suffix}", plots)
    knobs = own.get("knobs", {})
    facts = {
        **{name: value for name, value in run.settings.items() if name not in knobs},
        **own.facts,
        **{f"{key} readings": run[key] for key in ("clipped",) if key in run},
        "washout (steps)": details.layout.washout,
        "ridge penalty": run.readout.alpha,
        "validation NRMSE": run.readout.validation_nrmse,
    }
    rows = [(name, s.requested, s.achieved, s.source) for name, s in knobs.items()]
    tables = [Table(["Setting", "Requested", "Achieved", "Known how"], rows)] if rows else []
    yield Section(f"Settings{suffix}", [*tables, Table(["Run", ""], list(facts.items()))])
