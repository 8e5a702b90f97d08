"""The figures of a run's report."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from mgrc_hw.experiments.run.result import SHOWN_STEPS, Run, excerpt
from mgrc_hw.experiments.training.free_running import VALID_ERROR, series_of
from mgrc_hw.report.figures import GREY, RED, new_figure, picture, styled
from mgrc_hw.report.page import Picture

MOST_TRACES = 6
MOST_LABELS = 30
SHOWN_CASES = 80


@styled()
def input_and_states(run: Run) -> Picture:
    assert run.shown_states is not None
    figure, shown = new_figure(4.8), excerpt(run.problem)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[1, 2.6])
    steps, names = np.arange(shown.start, shown.stop), run.problem.input_names
    top.plot(steps, run.problem.inputs[shown, :MOST_TRACES])
    many = f"{min(len(names), MOST_TRACES)} of {len(names)} inputs"
    top.set_ylabel(_short(names[0]) if len(names) == 1 else many)
    extent = (steps[0] - 0.5, steps[-1] + 0.5, -0.5, run.shown_states.shape[1] - 0.5)
    image = bottom.imshow(
        run.shown_states.T, aspect="auto", origin="lower", interpolation="nearest", extent=extent
    )
    bottom.set(xlabel="input step", ylabel="neuron" if run.network else "virtual node")
    figure.colorbar(
        image, ax=bottom, label="state less its mean" if run.network else "state", pad=0.01
    )
    return picture(figure, "The start of the test part: the input, and each node's response.")


@styled()
def outputs(run: Run) -> Picture:
    problem = run.problem
    if problem.classes and problem.targets.shape[1] > 1:
        return _raster(run)
    dots = problem.classes is not None
    rows = problem.test[: SHOWN_CASES if dots else SHOWN_STEPS]
    names = problem.output_names[:MOST_TRACES]
    figure = new_figure(0.7 + 2.1 * len(names))
    grid = figure.subplots(len(names), 2, squeeze=False, sharey="row", width_ratios=[3.4, 1])
    thinned = problem.test[:: max(1, len(problem.test) // 3000)]
    span = np.arange(rows[0], rows[-1] + 1)
    scored = np.where(np.isin(span, rows), 1, np.nan)  # Lines break at missing samples.
    for k, (name, (trace, scatter)) in enumerate(zip(names, grid, strict=True)):
        target, style = problem.targets[:, k], "." if dots else "-"
        drawstyle = "steps-mid" if dots else "default"
        trace.plot(span, scored * target[span], "k", drawstyle=drawstyle, label="target")
        for label, evaluation, colour, size in (
            ("linear baseline", run.linear, GREY, 0.7),
            (run.label, run.evaluation, RED, 1.1),
        ):
            answer = evaluation.outputs[:, k]
            trace.plot(span, scored * answer[span], style, color=colour, lw=size, label=label)
            scatter.plot(target[thinned], answer[thinned], ".", color=colour, ms=2, alpha=0.5)
        scatter.axline((target[rows[0]],) * 2, slope=1, color="k", lw=0.6)
        trace.set_ylabel(_short(name if problem.levels is None else f"change in {name}"))
    grid[-1, 0].set_xlabel("input step" if problem.cases is None else "case")
    grid[-1, 1].set_xlabel("target")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper left", ncols=3)
    return picture(figure, "Left: the start of the test part. Right: across the whole of it.")


def _raster(run: Run) -> Picture:
    problem, rows = run.problem, run.problem.test[:SHOWN_CASES]
    figure = new_figure(4.8)
    axes = figure.subplots(2, sharex=True)
    for panel, values, name in zip(
        axes, (problem.targets, run.evaluation.outputs), ("target", "output"), strict=True
    ):
        image = panel.imshow(
            values[rows].T, aspect="auto", cmap="Reds", vmin=0, vmax=1, interpolation="nearest"
        )
        panel.set_title(name, loc="left")
        _label(panel, "y", problem.output_names)
    axes[1].set_xlabel("test sample" if problem.cases is None else "test case")
    figure.colorbar(image, ax=axes, pad=0.01)
    return picture(figure, "One output a class, over the start of the test part.")


@styled()
def confusion_matrix(run: Run) -> Picture:
    counts, classes = run.confusion, run.problem.classes
    assert counts is not None
    assert classes
    side = min(8.0, 2.4 + 0.3 * len(counts))
    figure = new_figure(side, side + 0.4)
    axes = figure.subplots()
    axes.imshow(counts, cmap="Blues", vmin=0)
    if len(counts) <= MOST_LABELS:
        for row, column in np.argwhere(counts):
            colour = "w" if counts[row, column] > counts.max() / 2 else "k"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    _label(axes, "x", classes.names)
    _label(axes, "y", classes.names)
    axes.set(xlabel="decided", ylabel="true")
    return picture(figure, "Confusion matrix of the test part.")


@styled()
def free_runs(runs: Sequence[Run]) -> Picture:
    problem = runs[0].problem
    names, steps = problem.output_names[:MOST_TRACES], np.arange(problem.free_steps)
    rows, series = problem.test[0] + steps, series_of(problem)
    figure = new_figure(0.7 + 2.3 * len(names))
    grid = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for k, (name, axes) in enumerate(zip(names, grid, strict=True)):
        truth = np.where(np.isin(rows, problem.test), series[rows, k], np.nan)
        axes.plot(steps + 1, truth, "k", lw=1.8, label="target")
        for run in runs:
            assert run.free_run
            axes.plot(steps + 1, run.free_run.forecasts[:, k], lw=1, label=run.label)
        low, high = series[:, k].min(), series[:, k].max()
        axes.set(ylabel=_short(name), ylim=(1.2 * low - 0.2 * high, 1.2 * high - 0.2 * low))
    grid[-1].set_xlabel("steps since the last true input")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper left", ncols=6)
    caption = (
        "Each forecast is the next input. It counts as valid until it is first "
        f"{VALID_ERROR:g} standard deviations off."
    )
    return picture(figure, caption)


@styled()
def error_rates(runs: Sequence[Run]) -> Picture:
    figure, run = new_figure(3.2, 6), runs[0]
    axes = figure.subplots()
    symbols = min(map(len, run.problem.conditions.values()))
    curves = [(each.label, each.evaluation, None) for each in runs]
    for label, evaluation, colour in [*curves, ("linear baseline", run.linear, GREY)]:
        rates = [rate or np.nan for rate in run.error_rates(evaluation)]
        axes.plot(list(run.problem.conditions), rates, "o-", color=colour, label=label)
    axes.axhline(1 / symbols, color="k", lw=0.6, ls=":", label="one error")
    axes.set(xlabel="signal-to-noise ratio (dB)", ylabel="symbol error rate", yscale="log")
    axes.legend()
    caption = f"The same readout on {symbols:,} symbols at each level. No point means no error."
    return picture(figure, caption)


def _label(axes: Axes, side: str, names: Sequence[str]) -> None:
    if len(names) <= MOST_LABELS:
        slanted = side == "x" and max(map(len, names)) > 3
        options = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        getattr(axes, f"set_{side}ticks")(range(len(names)), [*map(_short, names)], **options)


def _short(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"
