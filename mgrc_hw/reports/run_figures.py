"""The figures of a run's report."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from mgrc_hw.reports.brief import baseline_label
from mgrc_hw.reports.figures import Drawn, colour_of, new_figure, plot
from mgrc_hw.storage.results import Record

MOST_TRACES = 6
MOST_LABELS = 30
SHOWN_STEPS, SHOWN_CASES = 240, 80


@plot
def input_and_states(run: Record, own: Record, details: Record) -> Drawn:
    figure, steps, inputs = new_figure(4.8), details.excerpt.steps, details.excerpt.inputs
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[1, 2.6])
    names, states = details.layout.input_names * details.layout.embedding.dimension, own.states
    if software := run.model_name != "bench":  # Each neuron's bias would hide the rest.
        states = (states - states.mean(axis=0))[:, : run.settings.get("nodes")]
    if electrodes := (run.get("device") or {}).get("electrodes"):  # A band of nodes for each.
        states = states.reshape(len(states), -1, len(electrodes)).mT.reshape(states.shape)
    top.plot(steps, inputs[:, :MOST_TRACES])
    many = f"{min(len(names), MOST_TRACES)} of {len(names)} inputs"
    top.set_ylabel(_short(names[0]) if len(names) == 1 else many)
    extent = (steps[0] - 0.5, steps[-1] + 0.5, -0.5, states.shape[1] - 0.5)
    image = bottom.imshow(
        states.T, aspect="auto", origin="lower", interpolation="nearest", extent=extent
    )
    bottom.set(xlabel="input step", ylabel="neuron" if software else "virtual node")
    if electrodes:
        middles = (np.arange(len(electrodes)) + 0.5) * states.shape[1] / len(electrodes) - 0.5
        bottom.set(yticks=middles, yticklabels=electrodes, ylabel="virtual nodes, by electrode")
    figure.colorbar(
        image, ax=bottom, label="state less its mean" if software else "state", pad=0.01
    )
    return (figure, "The start of the test part: the input, and each node's response.")


@plot
def outputs(own: Record, details: Record) -> Drawn:
    layout, test = details.layout, details.test_rows
    if layout.classes and details.targets.shape[1] > 1:
        return _raster(own, details)
    names, dots = layout.output_names[:MOST_TRACES], bool(layout.classes)
    figure = new_figure(0.7 + 2.1 * len(names))
    grid = figure.subplots(len(names), 2, squeeze=False, sharey="row", width_ratios=[3.4, 1])
    thinned = slice(None, None, max(1, len(test) // 3000))
    rows = test[test < test[0] + (SHOWN_CASES if dots else SHOWN_STEPS)]
    level = 0 if details.levels is None else details.levels
    answers = {baseline_label(name): values for name, values in details.baselines.items()}
    for k, (name, (trace, scatter)) in enumerate(zip(names, grid, strict=True)):
        target = (details.targets - level)[:, k]
        drawstyle = "steps-mid" if dots else "default"
        trace.plot(*_broken(rows, target), "k", drawstyle=drawstyle, label="target")
        for label, values in (answers | {own.label: own.predictions}).items():
            answer, colour = (values - level)[:, k], colour_of(label)
            size = 1.1 if label == own.label else 0.7
            trace.plot(
                *_broken(rows, answer), "." if dots else "-", color=colour, lw=size, label=label
            )
            scatter.plot(
                target[thinned], answer[thinned], ".", color=colour, ms=2, alpha=0.5, label=label
            )
        scatter.axline((target[0],) * 2, slope=1, color="k", lw=0.6)
        trace.set_ylabel(_short(f"change in {name}" if layout.by_changes else name))
    grid[-1, 0].set_xlabel("case" if details.by_case else "input step")
    grid[-1, 1].set_xlabel("target")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper left", ncols=4)
    return figure, "Left: the start of the test part. Right: across the whole of it."


def _broken(rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A line through the first values, which breaks at missing samples."""
    line = np.full(rows[-1] - rows[0] + 1, np.nan)
    line[rows - rows[0]] = values[: len(rows)]
    return rows[0] + np.arange(len(line)), line


def _raster(own: Record, details: Record) -> Drawn:
    figure = new_figure(4.8)
    axes = figure.subplots(2, sharex=True)
    for panel, values, name in zip(
        axes, (details.targets, own.predictions), ("target", "output"), strict=True
    ):
        image = panel.imshow(
            values[:SHOWN_CASES].T,
            aspect="auto",
            cmap="Reds",
            vmin=0,
            vmax=1,
            interpolation="nearest",
        )
        panel.set_title(name, loc="left")
        _label(panel, "y", details.layout.output_names)
    axes[1].set_xlabel("test case" if details.by_case else "test sample")
    figure.colorbar(image, ax=axes, pad=0.01)
    return figure, "One output a class, over the start of the test part."


@plot
def confusion_matrix(run: Record) -> Drawn:
    counts = np.array(run.confusion)
    side = min(8.0, 2.4 + 0.3 * len(counts))
    figure = new_figure(side, side + 0.4)
    axes = figure.subplots()
    axes.imshow(counts, cmap="Blues", vmin=0)
    if len(counts) <= MOST_LABELS:
        for row, column in np.argwhere(counts):
            colour = "w" if counts[row, column] > counts.max() / 2 else "k"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    _label(axes, "x", run.classes)
    _label(axes, "y", run.classes)
    axes.set(xlabel="decided", ylabel="true")
    return figure, "Confusion matrix of the test part."


@plot
def free_runs(runs: Sequence[Record], details: Record) -> Drawn:
    names, rows = (
        details.layout.output_names[:MOST_TRACES],
        details.test_rows - details.test_rows[0],
    )
    figure = new_figure(0.7 + 2.3 * len(names))
    grid = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for k, (name, axes) in enumerate(zip(names, grid, strict=True)):
        series = details.targets[:, k]
        axes.plot(
            *_broken(1 + rows[rows < details.layout.free_steps], series),
            "k",
            lw=1.8,
            label="target",
        )
        labelled = {details.models[run.model_name].label: run for run in runs}
        for label, run in ({"nvar baseline": runs[0].baselines.nvar} | labelled).items():
            forecasts = np.array(run.free_run.forecasts, float)
            axes.plot(
                1 + np.arange(len(forecasts)),
                forecasts[:, k],
                lw=1,
                color=colour_of(label),
                label=label,
            )
        low, high = series.min(), series.max()
        axes.set(ylabel=_short(name), ylim=(1.2 * low - 0.2 * high, 1.2 * high - 0.2 * low))
    grid[-1].set_xlabel("steps since the last true input")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper left", ncols=6)
    caption = "The first start. A forecast is valid until it is first 0.4 standard deviations off."
    return figure, caption


@plot
def error_rates(runs: Sequence[Record], details: Record) -> Drawn:
    figure, first = new_figure(3.2, 6), runs[0].error_rate_against_snr
    axes = figure.subplots()
    curves = {
        details.models[r.model_name].label: (r.error_rate_against_snr, "reservoir") for r in runs
    }
    for label, (curve, key) in (
        curves | {baseline_label(n): (first, n) for n in details.baselines}
    ).items():
        rates, colour = np.array(curve[key]), colour_of(label)
        low, high = np.transpose(curve.intervals[key])
        axes.plot(
            first.snr_db, np.where(rates, rates, np.nan), "o-", ms=3, color=colour, label=label
        )
        axes.vlines(
            first.snr_db,
            np.maximum(low, 0.3 / max(first.symbols)),
            high,
            colour,
            lw=0.8,
            label=f"_{label}",
        )
    axes.set(xlabel="signal-to-noise ratio (dB)", ylabel="symbol error rate", yscale="log")
    axes.legend()
    symbols = f"{min(first.symbols):,} to {max(first.symbols):,} symbols"
    return (
        figure,
        f"One readout on {symbols} a level, with 95% intervals. A bar alone means no error.",
    )


@plot
def learning_curve(found: Record) -> Drawn:
    figure, errors = new_figure(3.0, 6), found.validation_nrmse
    axes = figure.subplots()
    axes.plot(*np.transpose(found.learning_curve), ".-", color="k", label="training, on the twin")
    for key, marker in (("predicted", "o"), ("measured", "x")):
        if errors.get(key):
            axes.plot(
                found.iterations,
                errors[key],
                marker,
                color=colour_of("reservoir"),
                mfc="none",
                label=f"validation, {key}",
            )
    if errors.random_mask:
        level = [errors.random_mask] * 2
        axes.plot(
            [0, found.iterations],
            level,
            ":",
            color=colour_of("random_mask"),
            label="validation, random mask",
        )
    axes.set(xlabel="iteration", ylabel="NRMSE", yscale="log")
    figure.legend(loc="outside upper left", ncols=2)  # Inside, its markers would pass for data.
    return figure, "The drive's training. The gradient never saw the validation rows."


@plot
def drive(stored: Record) -> Drawn:
    figure = new_figure(3.4)
    top, bottom = figure.subplots(2, sharex=True)
    top.plot(stored.mask[:MOST_TRACES].T, drawstyle="steps-mid")
    bottom.plot(stored.node_bias, "k", drawstyle="steps-mid")
    top.set_ylabel("mask")
    bottom.set(xlabel="virtual node", ylabel="node bias")
    return figure, "The trained mask, and each node's bias."


def _label(axes: Axes, side: str, names: Sequence[str]) -> None:
    if len(names) <= MOST_LABELS:
        slanted = side == "x" and max(map(len, names)) > 3
        options = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        getattr(axes, f"set_{side}ticks")(range(len(names)), [*map(_short, names)], **options)


def _short(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"
