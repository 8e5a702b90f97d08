"""A methods paragraph, made from what a run stored."""

from collections.abc import Iterator, Mapping
from typing import Any

from mgrc_hw.reports.page import cell
from mgrc_hw.storage.results import Record

_LOOP = {"eta": "η", "gamma": "γ", "bias": "bias", "p": "p", "theta": "θ", "delay": "delay"}  # noqa: RUF001
_UNITS = {"theta": " time constants a slot", "delay": " slots"}


def methods(result: Record, details: Record) -> str:
    repeats = result.get("repeats")
    runs = repeats and [next(r for r in repeats if r.name == name) for name in result.settings]
    runs = runs or [*result.get("models", {"": result}).values()]
    sentences = [*_data(result, details, runs[0].rows), *(s for run in runs for s in _model(run))]
    sentences.append(
        "Each readout was a ridge regression on standardised "
        f"{'features, averaged over each case' if details.by_case else 'features'}, with its "
        "penalty chosen on contiguous folds of the training part."
    )
    sentences += _baselines(result.baselines, repeats is not None)
    scores = (
        "accuracy is the share of right decisions"
        if details.layout.classes
        else "NRMSE is the root-mean-square error over the target's standard deviation"
    )
    sentences.append(f"On the test part, {scores}.")
    if repeats and len(result.summary[0]["values"]) > 1:
        sentences.append(
            f"We give medians, with distribution-free {result.summary[0].confidence:.0%} "
            "confidence intervals from order statistics, and differences from each baseline on "
            "the same data."
        )
    return " ".join([*sentences, f"The software was mgrc_hw {result.package_version}."])


def _data(result: Record, details: Record, rows: Record) -> Iterator[str]:
    layout, unit = details.layout, "cases" if details.by_case else "steps"
    files = ", ".join(each.name for each in result.provenance.data)
    ahead = f", {layout.horizon} step(s) ahead" if layout.horizon else ""
    yield f"The task was {layout.task}{f' on {files}' if files else ''}{ahead}."
    if folds := result.get("folds"):
        kind = f"{folds} contiguous blocks" if str(folds).isdigit() else f"each {folds}"
        yield f"We tested on {kind} in turn, after training on the remaining {unit}."
    else:
        yield (
            f"We trained on {rows.train:,} {unit} and tested on {rows.test:,} others, after a "
            f"washout of {layout.washout:,} steps."
        )
    seeds = result.get("seeds") or [result.provenance.seeds]
    data, mask = (
        ", ".join(dict.fromkeys(str(each[key]) for each in seeds)) for key in ("data", "mask")
    )
    yield f"The random {'seeds were' if len(seeds) > 1 else 'seed was'} {data}" + (
        "." if data == mask else f" for the data and {mask} for the masks."
    )
    if front := layout.get("front_end"):
        yield (
            f"Sound at {front.rate_hz:,} Hz became the log power in {front.bands} mel bands, in "
            f"frames of {1e3 * front.frame_s:g} ms every {1e3 * front.hop_s:g} ms, relative to "
            "each recording's peak and with silence trimmed, for the baselines as for the "
            "reservoir."
        )
    if layout.embedding.dimension > 1:
        yield (
            f"The input was embedded in {layout.embedding.dimension} dimensions at a lag of "
            f"{layout.embedding.lag}, in software."
        )
    if layout.by_changes:
        yield "The series has a trend, so its changes were forecast."


def _model(run: Record) -> Iterator[str]:
    settings, name = run.settings, run.get("model_name") or run.name
    if not (device := run.get("device")):
        listed = ", ".join(f"{key} = {cell(value)}" for key, value in settings.items())
        yield f"The model {name} had {listed}." if listed else "The states were measured elsewhere."
        return
    bits = f", read with {device.bits} bits" if device.bits else ""
    if electrodes := device.get("electrodes"):
        bits += f" on {len(electrodes)} electrode(s)"
    known = (
        f"as measured by calibration {run.calibration}"
        if run.calibration
        else "as commanded, without calibration"
    )
    knobs = {key: value for key, value in settings.items() if key in _LOOP} or {
        "gamma": settings.get("gamma")
    }
    listed = ", ".join(
        f"{_LOOP[key]} = {value:.4g}{_UNITS.get(key, '')}"
        for key, value in knobs.items()
        if value is not None
    )
    identity = device.identity.removeprefix("replay of ")  # The states are still that bench's.
    kind = "a" if device.simulated else "the rig"
    if device.get("emulated"):
        kind = "not physical hardware, but a software emulation of the rig"
    yield (
        f"The reservoir was {kind} {identity}{bits}, with "
        f"{settings['nodes']} virtual nodes in slots of {1e6 * device.slot_s:.4g} µs, and "
        f"{listed}, {known}. The training inputs were mapped onto {settings['input_low']:.3g} to "
        f"{settings['input_high']:.3g}, and multiplied by a {settings['mask']} mask."
    )
    if (drive := run.get("drive")) and drive.used:
        refined = (
            f", and refined with {drive.refine_s:,.0f} s of measured states"
            if drive.refinements
            else ""
        )
        drift = f", for a drift of {drive.drift:.1%} in the node's scale" if drive.drift else ""
        yield (
            f"The mask and a bias for each node ({drive.trained_parameters:,} parameters) were "
            f"trained by gradient through a model of the bench, for {drive.iterations:,} iterations"
            f"{drift}{refined}. The gradient saw neither the test part nor a validation stretch."
        )


def _baselines(baselines: Mapping[str, Any], varied: bool) -> Iterator[str]:
    sizes = {
        name: "" if varied else f" ({each.get('features')} features)"
        for name, each in baselines.items()
    }
    yield (
        f"The baselines were a linear filter{sizes.get('linear', '')} and a nonlinear vector "
        f"autoregression{sizes.get('nvar', '')} on the same inputs, each sized on validation error."
    )
    if "open_loop" in baselines:
        yield (
            "As controls we simulated the same node without feedback, and the same loop with a "
            "linear node."
        )
