"""Verdicts on vibration records, as lines of text and as a report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from scipy import signal

from mgrc_hw.analysis.chaos.conditioning import condition, resample
from mgrc_hw.analysis.chaos.orbit import orbit_image
from mgrc_hw.chaos.files import DRAWN_FILES, JudgedFile
from mgrc_hw.device import Floats
from mgrc_hw.reports.figures import BLUE, GREEN, ORANGE, RED, Drawn, new_figure, plot
from mgrc_hw.reports.page import Plot, Section, Table, View, cell
from mgrc_hw.storage.results import Findings, Record

_COLOURS = {"periodic": BLUE, "quasiperiodic": GREEN, "irregular": ORANGE, "chaotic": RED}
_MOST_POINTS = 20_000
_ORBIT_CYCLES, _ORBIT_POINTS_PER_CYCLE = 100, 32


def of_files(files: Sequence[JudgedFile], method: str) -> Findings:
    summary = {"method": method, "records": [file.summary() for file in files]}
    return Findings("chaos", summary, {"files": [vars(f) | {"verdict": f.verdict} for f in files]})


def view(result: Record, details: Record) -> View:
    files = details.files
    rows = [(file.path, file.channel, _headline(file.verdict)) for file in files]
    scope = f" Figures are drawn for the first {DRAWN_FILES}." if len(files) > DRAWN_FILES else ""
    verdicts = Table(["file", "channel", "verdict"], rows)
    unread = [file.verdict.reason for file in files if file.verdict.verdict == "unreadable"]
    sections = [Section("Verdicts", [f"Method: {result.method}.{scope}", verdicts, *unread])]
    sections += [_section(file, file.samples) for file in files if file.samples is not None]
    return View("Vibration regimes", [line for file in files for line in _lines(file)], sections)


def _lines(file: Record) -> list[str]:
    why = f"{file.channel}: {file.verdict.reason}".removeprefix(": ")
    lines = [f"{file.path}: {_headline(file.verdict)}", f"  {why}"]
    if evidence := file.verdict.evidence:
        lines.append("  " + ", ".join(f"{name} {cell(value)}" for name, value in evidence.items()))
    others = [f"{n}: {_headline(v)}" for n, v in file.verdicts.items() if n != file.channel]
    return [*lines, f"  Other channels: {'; '.join(others)}"] if others else lines


def _headline(verdict: Record) -> str:
    if not verdict.transient:
        return verdict.verdict
    return f"{verdict.verdict}, {'after ' if verdict.steady_from_sample else ''}a transient"


def _section(file: Record, samples: Floats) -> Section:
    rows = [(name, _headline(verdict), verdict.reason) for name, verdict in file.verdicts.items()]
    items: list[str | Table | Plot] = [Table(["channel", "verdict", "why"], rows)]
    if evidence := file.verdict.evidence:
        items.append(Table(list(evidence), [list(evidence.values())]))
    return Section(Path(file.path).name, [*items, _record_figure(file, samples), *file.notes])


@plot
def _record_figure(file: Record, samples: Floats) -> Drawn:
    figure = new_figure(5)
    axes = figure.subplot_mosaic("rrr;sso")
    _draw_record(axes["r"], samples, file)
    if not file.verdict.windows:
        axes["s"].remove()
        axes["o"].remove()
        return (figure, "The record.")
    interval = file.sample_interval_s or 1.0
    trace = condition(samples, file.sample_interval_s)
    steady = trace.part(slice(round(file.verdict.steady_from_sample / trace.stride), None))
    length = min(len(steady.values), 2048)
    frequency, power = signal.welch(steady.values, 1 / (interval * trace.stride), nperseg=length)
    axes["s"].plot(frequency[1:], 10 * np.log10(power[1:] / power.max() + 1e-12), linewidth=0.7)
    unit = "Hz" if file.sample_interval_s else "cycles a sample"
    axes["s"].set(xlabel=f"frequency ({unit})", ylabel="power (dB)")
    last = steady.part(slice(-round(_ORBIT_CYCLES * steady.cycle), None))
    smooth = resample(last.values, round(last.cycles * _ORBIT_POINTS_PER_CYCLE))
    image = orbit_image(smooth, _ORBIT_POINTS_PER_CYCLE // 2)
    axes["o"].imshow(image, cmap="gray_r", origin="lower", interpolation="bicubic")
    axes["o"].set(xticks=[], yticks=[], xlabel="x(t)", ylabel="x(t + lag)")
    caption = "The record, with each window's finding; below, the steady part's spectrum and orbit."
    return (figure, caption)


def _draw_record(axes: Axes, samples: Floats, file: Record) -> None:
    interval = file.sample_interval_s or 1.0
    starts = np.arange(0, len(samples), 1 + len(samples) // _MOST_POINTS)
    extremes = [np.minimum.reduceat(samples, starts), np.maximum.reduceat(samples, starts)]
    axes.plot(interval * starts.repeat(2), np.ravel(extremes, "F"), color="0.25", linewidth=0.4)
    for kind, colour in _COLOURS.items():
        spans = [(a, b - a) for a, b, found in file.verdict.windows if found == kind]
        if spans:
            bars, above = interval * np.array(spans), axes.get_xaxis_transform()
            axes.broken_barh(bars, (1, 0.04), fc=colour, label=kind, transform=above, clip_on=False)
    if file.verdict.windows:
        axes.legend(ncols=4, loc="lower right", bbox_to_anchor=(1, 1.03))
    axes.set(xlabel="time (s)" if file.sample_interval_s else "sample", ylabel=file.channel)
