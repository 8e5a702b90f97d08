"""What `mgrc calibrate` says: its JSON, its tables and its report."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from mgrc_hw.analysis.identification.estimate import Estimate
from mgrc_hw.analysis.identification.fit import LoopFit
from mgrc_hw.drivers.calibrated import CalibratedDevice
from mgrc_hw.experiments.calibrate.from_file import FileFit
from mgrc_hw.experiments.calibrate.record import Calibrated, constants
from mgrc_hw.report.calibration_figures import (
    residual,
    transfer_curve,
)
from mgrc_hw.report.output import Output
from mgrc_hw.report.page import Section
from mgrc_hw.report.table import Table
from mgrc_hw.storage import calibrations


def report_file_fit(folder: Path, found: FileFit, path: Path) -> Output:
    fit = found.fit
    notes = [*found.notes, *_verdict(fit)]
    summary = _summary(fit, fit.parameters) | {"data": path.resolve(), "notes": notes}
    shown: list[str | Table] = [_parameters(fit.parameters), *notes]
    return _reported(folder, f"The loop in {path.name}", fit, Output(summary, shown))


def report_calibration(folder: Path, result: Calibrated, bench: str, **more: object) -> Output:
    """`more` joins the summary."""
    record, fit, previous = result.record, result.fit, result.previous
    notes = _verdict(fit)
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
        "commanded": record.commanded,
        "expected": result.expected,
        "calibration": {"id": record.id, "path": result.path, "in_use": bool(record.correction)},
        "correction": record.correction and asdict(record.correction),
        "previous": previous and previous.id,
        "drift": {name: asdict(change) for name, change in result.drift.items()} or None,
        "notes": notes,
    }
    output = Output(summary | more, [*shown, f"Record: {result.path}"])
    return _reported(folder, f"Calibration of {bench}", fit, output)


def report_history(device: CalibratedDevice) -> Output:
    records, in_use = calibrations.history(device.rig), device.calibration
    entries = [
        {"id": record.id, "path": path, "created": record.created.isoformat()}
        | {"in_use": record == in_use}
        | {"constants": {name: asdict(value) for name, value in constants(record).items()}}
        for path, record in records.items()
    ]
    if not records:
        return Output({"calibrations": []}, ["This rig has no calibration. Run mgrc calibrate."])
    names = [*constants([*records.values()][-1])][:5]
    rows = [
        (
            f"{record.created:%Y-%m-%d %H:%M}{' *' if record == in_use else ''}",
            *(constants(record).get(name, Estimate()).value for name in names),
        )
        for record in records.values()
    ]
    where = f"* is in use. The records are in {next(iter(records)).parent}."
    return Output({"calibrations": entries}, [Table(("Measured", *names), rows), where])


def _reported(folder: Path, title: str, fit: LoopFit, output: Output) -> Output:
    sections = [
        Section("Parameters", output.shown),
        Section("Transfer curve", [transfer_curve(fit)]),
        Section("Residual", [residual(fit)]),
    ]
    return Output(output.summary, [title, *output.shown]).reported(folder, title, sections)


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
        "transfer_curve": {"input_v": fit.curve_input_v, "output_v": fit.curve_measured_v},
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
    if fit.undetermined:
        notes.append(
            f"This record cannot determine {', '.join(fit.undetermined)}. That takes random "
            "levels, each about a time constant long, that reach past the peak of the node's "
            "curve on both sides."
        )
    return notes


def _change(name: str, change: float) -> str:
    return f"{change:+.5f}" if name == "bias_offset" else f"{change:+.2%}"
