"""The report of `mgrc characterize`."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from mgrc_hw.analysis.character import RANK_TOLERANCE
from mgrc_hw.learning.characterize import REPEATS, TAIL
from mgrc_hw.reports.figures import GREY, Drawn, new_figure, plot
from mgrc_hw.reports.page import Section, Table, View
from mgrc_hw.storage.results import Record


def view(result: Record, details: Record) -> View:
    found, repeats = details.capacity, details.repeatability
    rows: list[tuple[str, object]] = [
        ("Linear memory capacity", result.memory_capacity),
        ("Total capacity", result.total_capacity),
        ("Independent states", f"{result.independent_states:,} of {result.states:,}"),
        ("Kernel rank", result.kernel_rank),
        ("Generalisation rank", result.generalisation_rank),
    ]
    if repeats:
        rows += [
            ("Consistency", result.consistency),
            ("Signal to noise (dB)", "no noise" if result.snr_db is None else result.snr_db),
            ("Washout (steps)", result.washout_steps),
        ]
    shown: list[str | Table] = [Table([details.subject, ""], rows), *result.notes]
    degrees = [(degree, value, found.reach[degree]) for degree, value in found.by_degree.items()]
    by_degree = Table(["Degree", "Capacity", "Longest delay tried"], degrees)
    sections = [
        Section("Result", shown),
        Section("Capacity", [_capacity(found), by_degree]),
        Section("Rank", [_spectra(details.ranks)]),
    ]
    if repeats:
        sections += [
            Section("Washout", [_washout(repeats)]),
            Section("Settings", [Table(["Setting", "Value"], list(result.settings.items()))]),
        ]
    return View(f"Character of {details.subject}", shown, sections)


@plot
def _capacity(found: Record) -> Drawn:
    figure = new_figure(3.2)
    curve, bars = figure.subplots(1, 2, width_ratios=[2, 1])
    shown = np.flatnonzero(found.memory_curve).max(initial=0) + 6
    curve.plot(found.memory_curve[:shown], "o-", ms=3)
    curve.set(xlabel="delay (steps)", ylabel="held-out r²", ylim=(-0.03, 1.03))
    curve.xaxis.set_major_locator(MaxNLocator(integer=True))
    bars.bar([*map(str, found.by_degree)], [*found.by_degree.values()])
    bars.set(xlabel="degree", ylabel="capacity", ylim=(0, None))
    least = f"An r² below {found.threshold:.2g} counts as 0."
    return (figure, f"Linear memory, and capacity by degree. {least}")


@plot
def _spectra(ranks: Record) -> Drawn:
    figure = new_figure(3.2, 6)
    axes = figure.subplots()
    for spectrum, label in (
        (ranks.kernel_spectrum, "kernel: unrelated inputs"),
        (ranks.generalisation_spectrum, f"generalisation: the last {TAIL} inputs alike"),
    ):
        axes.semilogy(1 + np.arange(len(spectrum)), spectrum.clip(1e-16), ".-", label=label)
    axes.axhline(RANK_TOLERANCE, color=GREY, ls=":")
    axes.set(xlabel="dimension", ylabel="relative singular value")
    axes.legend()
    return (figure, "Each rank counts the singular values above the dotted line.")


@plot
def _washout(repeats: Record) -> Drawn:
    figure = new_figure(3.0, 6)
    axes = figure.subplots()
    shown = None if repeats.washout_steps is None else 20 + 3 * repeats.washout_steps
    axes.semilogy(repeats.difference[:shown].clip(1e-16))
    if repeats.washout_steps is not None:
        axes.axvline(repeats.washout_steps, color=GREY, ls=":")
    axes.set(xlabel="steps of the same input", ylabel="spread over the states' deviation")
    return (figure, f"{REPEATS} repeats of one input, each after a different past.")
