"""The report of a run over seeds, folds or several benches."""

import numpy as np

from mgrc_hw.reports.brief import METRICS, Shown, baseline_label
from mgrc_hw.reports.figures import Drawn, colour_of, new_figure, plot
from mgrc_hw.reports.methods import methods
from mgrc_hw.reports.page import Section, Table, View
from mgrc_hw.reports.run import provenance
from mgrc_hw.storage.results import Record


def view(result: Record, details: Record) -> View:
    entries, first = result.summary, result.summary[0]
    counts = {"seed": len(result.seeds), "fold": len(first["values"]) // len(result.seeds)}
    over = " and ".join(f"{n} {unit}s" for unit, n in counts.items() if n > 1) or "one seed"
    title = f"{result.task}, over {over}"
    style = "{:.1%}" if first.metric == "accuracy" else "{:.3g}"
    signed, interval = style.replace(":", ":+"), f"{first.confidence:.0%} interval"

    def span(form: str, low: float, high: float) -> str:
        return f"{form} to {form}".format(low, high) if len(first["values"]) > 1 else "-"

    rows = [
        [
            _label(e),
            style.format(e.median),
            span(style, e.low, e.high),
            span(style, *e.interval),
            e.features and round(e.features),
        ]
        for e in entries
    ]
    pairs = [
        [
            e.name,
            other,
            signed.format(d.median),
            span(signed, *d.interval),
            f"{d.wins} of {len(d['values'])}",
        ]
        for e in entries
        for other, d in e.against.items()
    ]
    shown: Shown = [
        Table(["", f"Median {METRICS[first.metric]}", "Range", interval, "Features"], rows),
        Table(["", "Baseline", "Median difference", interval, "Better in"], pairs),
        *(_verdict(entry, entries) for entry in entries if not entry.baseline),
        *result.notes,
    ]
    each = [
        [
            row.name,
            row.seeds["data"],
            row.seeds["mask"],
            row.fold,
            row.metrics[first.metric],
            row.features,
        ]
        for row in result.repeats
    ]
    sections = [
        Section("Result", [*shown, spread(entries)]),
        Section("Methods", [methods(result, details)]),
        Section(
            "Every repeat",
            [
                Table(
                    ["", "Data seed", "Mask seed", "Fold", METRICS[first.metric], "Features"], each
                )
            ],
        ),
    ]
    return View(title, [title, *shown], [*sections, provenance(result)])


def _label(entry: Record) -> str:
    return baseline_label(entry.name) if entry.baseline else str(entry.name)


def _best(entries: list[Record]) -> str:
    """Of the baselines that need no rig."""
    rivals = [e for e in entries if e.baseline and e.name in ("linear", "nvar", "persistence")]
    return str(
        (max if entries[0].metric == "accuracy" else min)(
            rivals or entries, key=lambda e: e.median
        ).name
    )


def _verdict(entry: Record, entries: list[Record]) -> str:
    if (best := _best(entries)) not in entry.against:
        return f"{entry.name} has no baseline to be compared with."
    paired = entry.against[best]
    low, high = np.sort(np.array(paired.interval) * (1 if entry.metric == "accuracy" else -1))
    standing = "better than" if low > 0 else "worse than" if high < 0 else "not clearly apart from"
    few = ", but so few repeats prove little" if paired.confidence < 0.9 and low * high > 0 else ""
    return f"{entry.name} is {standing} the best baseline, {best}{few}."


@plot
def spread(entries: list[Record]) -> Drawn:
    figure, best, metric = (
        new_figure(1.1 + 0.4 * len(entries)),
        _best(entries),
        METRICS[entries[0].metric],
    )
    scores, leads = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    for row, entry in enumerate(entries):
        colour = colour_of(entry.name)
        for axes, each in ((scores, entry), (leads, entry.against.get(best))):
            if each:
                heights = row + np.linspace(-0.18, 0.18, len(each["values"]))
                axes.plot(
                    each.interval,
                    [row, row],
                    color=colour,
                    lw=7,
                    alpha=0.25,
                    solid_capstyle="butt",
                    label=f"{entry.name}: interval",
                )
                axes.plot(each["values"], heights, ".", color=colour, ms=3.5, label=entry.name)
                axes.plot(
                    [each.median] * 2,
                    [row - 0.3, row + 0.3],
                    color=colour,
                    lw=1.5,
                    label=f"{entry.name}: median",
                )
    lows, highs = ([entry[key] for entry in entries] for key in ("low", "high"))
    if entries[0].metric == "nrmse" and max(highs) > 20 * min(lows) > 0:
        scores.set_xscale("log")
    scores.set_yticks(
        range(len(entries)),
        [name if len(name := _label(e)) < 25 else f"…{name[-23:]}" for e in entries],
    )
    scores.set(xlabel=f"test {metric}", ylim=(len(entries) - 0.5, -0.5))
    leads.axvline(0, color="k", lw=0.6)
    leads.set_xlabel(f"less that of {best}")
    return figure, "Each dot is a repeat, the line their median, and the band its interval."
