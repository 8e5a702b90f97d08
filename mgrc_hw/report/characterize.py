"""The report of `mgrc characterize`."""

import math
from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator

from mgrc_hw.analysis.capacity import Capacity
from mgrc_hw.analysis.ranks import RANK_TOLERANCE, Ranks
from mgrc_hw.analysis.repeatability import Repeatability
from mgrc_hw.experiments.characterize import REPEATS, TAIL, Character
from mgrc_hw.report.figures import GREY, new_figure, picture, styled
from mgrc_hw.report.output import Output
from mgrc_hw.report.page import Picture, Section
from mgrc_hw.report.table import Table


def _headline(character: Character) -> Table:
    found, repeats = character.capacity, character.repeatability
    rows: list[tuple[str, object]] = [
        ("Linear memory capacity", found.memory),
        ("Total capacity", found.total),
        ("Independent states", f"{found.independent_states:,} of {character.nodes:,}"),
        ("Kernel rank", character.ranks.kernel),
        ("Generalisation rank", character.ranks.generalisation),
    ]
    if repeats:
        rows += [
            ("Consistency", repeats.consistency),
            ("Signal to noise (dB)", "no noise" if math.isinf(repeats.snr_db) else repeats.snr_db),
            ("Washout (steps)", repeats.washout_steps),
        ]
    return Table([character.subject, ""], rows)


def report_character(folder: Path, character: Character) -> Output:
    found = character.capacity
    shown: list[str | Table] = [_headline(character), *character.notes]
    degrees = [(degree, value, found.reach[degree]) for degree, value in found.by_degree.items()]
    sections = [
        Section("Result", shown),
        Section(
            "Capacity",
            [_capacity(found), Table(["Degree", "Capacity", "Longest delay tried"], degrees)],
        ),
        Section("Rank", [_spectra(character.ranks)]),
    ]
    if character.repeatability:
        sections += [
            Section("Washout", [_washout(character.repeatability)]),
            Section("Settings", [Table(["Setting", "Value"], list(character.settings.items()))]),
        ]
    output = Output(character.summary(), shown)
    return output.reported(folder, f"Character of {character.subject}", sections)


@styled()
def _capacity(found: Capacity) -> Picture:
    figure = new_figure(3.2)
    curve, bars = figure.subplots(1, 2, width_ratios=[2, 1])
    shown = np.flatnonzero(found.memory_curve).max(initial=0) + 6
    curve.plot(found.memory_curve[:shown], "o-", ms=3)
    curve.set(xlabel="delay (steps)", ylabel="held-out r²", ylim=(-0.03, 1.03))
    curve.xaxis.set_major_locator(MaxNLocator(integer=True))
    bars.bar([*map(str, found.by_degree)], [*found.by_degree.values()])
    bars.set(xlabel="degree", ylabel="capacity", ylim=(0, None))
    caption = (
        f"Linear memory, and capacity by degree. An r² below {found.threshold:.2g} counts as 0."
    )
    return picture(figure, caption)


@styled()
def _spectra(ranks: Ranks) -> Picture:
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
    return picture(figure, "Each rank counts the singular values above the dotted line.")


@styled()
def _washout(repeats: Repeatability) -> Picture:
    figure = new_figure(3.0, 6)
    axes = figure.subplots()
    shown = None if repeats.washout_steps is None else 20 + 3 * repeats.washout_steps
    axes.semilogy(repeats.difference[:shown].clip(1e-16))
    if repeats.washout_steps is not None:
        axes.axvline(repeats.washout_steps, color=GREY, ls=":")
    axes.set(xlabel="steps of the same input", ylabel="spread over the states' deviation")
    return picture(figure, f"{REPEATS} repeats of one input, each after a different past.")
