"""What `mgrc calibrate` says: its JSON, its tables and its report."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from mgrc_hw.analysis.identification.estimate import Estimate
from mgrc_hw.analysis.identification.fit import LoopFit
from mgrc_hw.drivers.calibrated import CalibratedDevice
from mgrc_hw.experiments.calibrate.from_file import FileFit
from mgrc_hw.experiments.calibrate.record import Calibrated, constants
from mgrc_hw.reports.figures import BLUE, GREY, RED, Drawn, new_figure, plot
from mgrc_hw.reports.page import Section, Table, View
from mgrc_hw.storage import calibrations
from mgrc_hw.storage.results import Findings, Record

SHOWN_TIME_CONSTANTS = 60
MOST_POINTS = 20_000


def of_record(found: FileFit, data: object) -> Findings:
    fit, path = found.fit, Path(data) if isinstance(data, str | Path) else None
    notes = [*found.notes, *_verdict(fit)]
    summary = _summary(fit, fit.parameters) | {"data": path and path.resolve(), "notes": notes}
    shown: list[str | Table] = [_parameters(fit.parameters), *notes]
    return _findings(f"The loop in {path.name if path else 'the record'}", fit, summary, shown)


def of_bench(result: Calibrated, bench: str, **more: object) -> Findings:
    """`more` joins the summary."""
    record, fit, previous = result.record, result.fit, result.previous
    notes = _verdict(fit)
    if record.correction and fit.family != result.stated:
        notes.append(f"The bench file's node is {result.stated}. Runs use the one that was found.")
    if result.uncovered:
        (low, high), scale_v = result.uncovered, record.value("scale_v")
        remedy = (
            "Beyond the record the twin's curve is flat. Lower max_drive_v, or ease the limit "
            "that held the calibration's drive back."
            if fit.measured
            else f"Beyond the record, the {fit.node.kind} curve is taken on trust."
        )
        notes.append(
            f"The record does not cover all that a task may drive, which is {low * scale_v:.3g} "
            f"to {high * scale_v:.3g} V. {remedy}"
        )
    if record.correction:
        notes.append(f"Later runs on {bench} use this calibration: their settings are physical.")
    else:
        older = result.in_use
        kept = f"calibration {older.id} stays in use" if older else "later runs are uncalibrated"
        notes.append(f"Nothing is corrected by an incomplete fit, so {kept}.")
    shown: list[str | Table] = [_parameters(record.parameters, result.expected), *notes]
    if previous:
        rows = [
            (name, f"{d.before:.5g}", f"{d.now:.5g}", _change(name, d.change), d.significant)
            for name, d in result.drift.items()
        ]
        shown += [
            f"\nDrift since {previous.created:%Y-%m-%d %H:%M}:",
            Table(("Constant", "Before", "Now", "Change", "Beyond noise"), rows),
        ]
    summary = _summary(fit, record.parameters) | {
        "bench": bench,
        "covers_drive_range": bool(record.correction) and not result.uncovered,
        "commanded": record.commanded,
        "expected": result.expected,
        "calibration": {"id": record.id, "path": result.path, "in_use": bool(record.correction)},
        "correction": record.correction and asdict(record.correction),
        "previous": previous and previous.id,
        "drift": {name: asdict(change) for name, change in result.drift.items()} or None,
        "notes": notes,
    }
    shown.append(f"Record: {result.path}")
    return _findings(f"Calibration of {bench}", fit, summary | more, shown)


def of_history(device: CalibratedDevice) -> Findings:
    records, in_use = calibrations.history(device.rig), device.calibration
    entries = [
        {"id": record.id, "path": path, "created": record.created.isoformat()}
        | {"in_use": record == in_use}
        | {"constants": {name: asdict(value) for name, value in constants(record).items()}}
        for path, record in records.items()
    ]
    if not records:
        return Findings(
            "calibrate",
            {"calibrations": []},
            {"shown": ["This rig has no calibration. Run mgrc calibrate."]},
        )
    names = [*constants([*records.values()][-1])][:5]
    rows = [
        (
            f"{record.created:%Y-%m-%d %H:%M}{' *' if record == in_use else ''}",
            *(constants(record).get(name, Estimate()).value for name in names),
        )
        for record in records.values()
    ]
    where = f"* is in use. The records are in {next(iter(records)).parent}."
    return Findings(
        "calibrate",
        {"calibrations": entries},
        {"shown": [Table(("Measured", *names), rows), where]},
    )


def _findings(
    title: str, fit: LoopFit, summary: Mapping[str, object], shown: list[str | Table]
) -> Findings:
    drawn = {name: value for name, value in vars(fit).items() if name != "node"}
    return Findings("calibrate", dict(summary), {"title": title, "shown": shown, "fit": drawn})


def view(result: Record, details: Record) -> View:
    if "fit" not in details:
        return View("Calibration", details.shown)
    sections = [
        Section("Parameters", details.shown),
        Section("Transfer curve", [transfer_curve(details.fit)]),
        Section("Residual", [residual(details.fit)]),
    ]
    return View(details.title, [details.title, *details.shown], sections)


def _with_error(estimate: Estimate) -> tuple[str, str]:
    """The value to the digits that mean something, and its standard error."""
    if estimate.value is None or estimate.stderr is None:
        return "undetermined", "-"
    digits = math.ceil(math.log10(max(abs(estimate.value) / (estimate.stderr or 1e-99), 1))) + 1
    return f"{estimate.value:#.{min(max(digits, 2), 7)}g}", f"{estimate.stderr:.2g}"


def _summary(fit: LoopFit, parameters: Mapping[str, Estimate]) -> dict[str, object]:
    return {
        "parameters": {name: asdict(estimate) for name, estimate in parameters.items()},
        "undetermined": [name for name, estimate in parameters.items() if estimate.value is None],
        "held": fit.held,
        "residual_share": fit.residual_share,
        "misfit_share": fit.misfit_share,
        "node": fit.node.kind,
        "nearest_family": fit.family,
        "transfer_curve": {"input_v": fit.curve_input_v, "output_v": fit.curve_v},
    }


def _parameters(
    parameters: Mapping[str, Estimate], expected: Mapping[str, float] | None = None
) -> Table:
    header = ("Parameter", "Measured", "Standard error")
    rows = {name: (name, *_with_error(estimate)) for name, estimate in parameters.items()}
    if expected is None:
        return Table(header, list(rows.values()))
    ratios = {n: v / expected[n] for n in expected if (v := parameters[n].value) and expected[n]}
    return Table(
        (*header, "Expected", "Off by"),
        [
            (*row, expected.get(name), f"{ratios[name] - 1:+.2%}" if name in ratios else None)
            for name, row in rows.items()
        ],
    )


def _verdict(fit: LoopFit) -> list[str]:
    kind = "one held sample a slot" if fit.held else "continuous"
    if "delay_s" in fit.undetermined:
        kind = "undetermined"
    notes = [
        f"The feedback is {kind}. The residual is {fit.residual_share:.2%} of the node's spread, "
        f"and the model's own misfit {fit.misfit_share:.2%}."
    ]
    if not fit.undetermined:
        notes.insert(0, _curve_found(fit))
    else:
        notes.append(
            f"This record cannot determine {', '.join(fit.undetermined)}. That takes random "
            "levels, each about a time constant long, that reach past the peak of the node's "
            "curve on both sides."
        )
    return notes


def _curve_found(fit: LoopFit) -> str:
    (low, high), scale_v = fit.covered, fit.parameters["scale_v"].value or 0
    span = f"The record covers inputs from {low * scale_v:.3g} to {high * scale_v:.3g} V"
    if not fit.measured:
        return f"The node is {fit.node.kind}, to within the noise. {span}."
    meaning = "No family is near it, so eta is its steepest slope."
    if fit.curve_family_v is not None:
        distance = (fit.curve_v - fit.curve_family_v).std() / fit.curve_v.std()
        meaning = (
            f"eta and the scale are those of the nearest {fit.family} curve, which misses it by "
            f"{distance:.1%} of its spread."
        )
    return f"The node is a measured curve. {meaning} {span}."


def _change(name: str, change: float) -> str:
    return f"{change:+.5f}" if name == "bias_offset" else f"{change:+.2%}"


@plot
def transfer_curve(fit: Record) -> Drawn:
    figure = new_figure(4.4)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2.6, 1])
    input_v, measured_v, family_v = fit.curve_input_v, fit.curve_measured_v, fit.curve_family_v
    top.plot(input_v, measured_v, color=RED, label="measured")
    top.set_ylabel("settled output (V)")
    bottom.axhline(0, color=GREY, lw=0.6)
    bottom.set_xlabel("delayed node + gamma · drive + bias (V)")
    if family_v is None:
        bottom.plot(input_v[1:], np.diff(measured_v) / np.diff(input_v), color=RED)
        bottom.set_ylabel("slope")
    else:
        top.plot(input_v, family_v, "--", color=BLUE, label=f"nearest {fit.family}")
        bottom.plot(input_v, 1e3 * (measured_v - family_v), color=RED)
        bottom.set_ylabel("difference (mV)")
    top.legend()
    return (figure, "The node's curve, measured with no shape assumed.")


@plot
def residual(fit: Record) -> Drawn:
    figure = new_figure(4.8)
    top, bottom = figure.subplots(2)
    time_ms, time_constant_s = 1e3 * fit.time_s, fit.parameters["time_constant_s"].value
    shown = fit.time_s - fit.time_s[0] <= SHOWN_TIME_CONSTANTS * (time_constant_s or math.inf)
    top.plot(time_ms[shown], (fit.node_v - fit.residual_v)[shown], color=BLUE, label="model")
    top.plot(time_ms[shown], fit.node_v[shown], ".", color=RED, ms=2.5, label="measured")
    top.set_ylabel("node (V)")
    figure.legend(loc="outside upper left", ncols=2)
    thinned = slice(None, None, math.ceil(len(time_ms) / MOST_POINTS))
    bottom.plot(time_ms[thinned], 1e3 * fit.residual_v[thinned], color=GREY, lw=0.5)
    bottom.set(xlabel="time from the start of the record (ms)", ylabel="measured - model (mV)")
    return (figure, "Above: the start of the fitted stretch. Below: what is left, over all.")
