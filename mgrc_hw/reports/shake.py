"""The reports of `mgrc shake`."""

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from scipy import signal

from mgrc_hw.experiments.shake.record import REGIMES, Response, Shake
from mgrc_hw.experiments.shake.regime_map import DIRECTIONS, RegimeMap
from mgrc_hw.reports import figures
from mgrc_hw.reports.figures import BLUE, GREY, RED, Drawn, new_figure, plot
from mgrc_hw.reports.page import Section, Table, View
from mgrc_hw.storage.results import Findings, Record, Unsaved, kept_session
from mgrc_hw.storage.session import SESSION

SHOWN_CYCLES, ORBIT_CYCLES, MOST_CYCLES = 25, 120, 5000
_COLOURS = (figures.SKY, BLUE, figures.SKY, figures.GREEN, RED, figures.PURPLE, GREY, "#e1e4e8")


def of_shake(shake: Shake) -> Findings:
    files = list[Unsaved]()
    summary = shake.summary() | {"session": kept_session(shake.recording, SESSION, files)}
    details = {"title": f"Shaking {shake.recording.header.bench}", "shown": _shake_lines(shake)}
    return Findings("shake", summary, details | {"examples": [_example(shake.response)]}, files)


def of_map(found: RegimeMap) -> Findings:
    files = list[Unsaved]()
    for name, recording in found.in_memory.items():
        kept_session(recording, name, files)
    details = {"shown": _map_lines(found), "examples": [*map(_example, found.examples())]}
    return Findings("shake", found.summary(), details | {"grid": found.grid}, files)


def view(result: Record, details: Record) -> View:
    portraits = [*map(_portrait, details.examples)]
    if "grid" in details:
        regimes = Section("Regime map", [_map(result, details.grid), *details.shown])
        sections = [regimes, Section("One point of each regime", portraits)]
        return View("Regimes of the shaker", details.shown, sections)
    sections = [Section("Result", [*details.shown, *portraits])]
    sections += [Section("As it ran", [_timeline(result.timeline)])] if "timeline" in result else []
    return View(details.title, details.shown, sections)


def _example(response: Response) -> dict[str, object]:
    tone, slot_s = response.tone, response.slot_s
    samples = response.samples[-round(MOST_CYCLES / (tone.frequency_hz * slot_s)) :]
    return {"name": _name(response), "tone": tone, "slot_s": slot_s, "samples": samples}


def _shake_lines(shake: Shake) -> list[str]:
    lines = [f"{_name(shake.response)}. {shake.response.verdict.reason}"]
    if shake.held and shake.readings:
        tones = len({reading.tone for reading in shake.readings})
        share = f"Judged chaotic {shake.chaotic_share:.0%} of the time. Tones tried: {tones}."
        lines = [share, f"The longest stay: {lines[0]}"]
    return [*lines, *shake.recording.reading_notes]


def _map_lines(found: RegimeMap) -> list[str | Table]:
    rows = [(regime, f"{share:.0%}") for regime, share in found.shares.items()]
    lines: list[str | Table] = [
        Table(["Regime", "Share of the points"], rows),
        f"At {found.hysteresis:.0%} of the tones, the regime depends on the sweep's direction.",
    ]
    if any(point["clipped_in_row"] for point in found.points):
        lines.append("Some readings were clipped. Widen the input range.")
    return lines


def _name(response: Response) -> str:
    period = f", period {response.period}" if response.regime == "subharmonic" else ""
    return f"{response.tone}: {response.regime}{period}"


@plot
def _portrait(response: Record) -> Drawn:
    cycle = 1 / (response.tone.frequency_hz * response.slot_s)
    x, lag = response.samples, max(1, round(cycle / 4))
    figure = new_figure(4.6)
    axes = figure.subplot_mosaic("ttt;aps", height_ratios=[1, 2])
    shown = x[-round(SHOWN_CYCLES * cycle) :]
    axes["t"].plot(response.slot_s * np.arange(len(shown)), shown, lw=0.8)
    axes["t"].set(xlabel="time (s)", ylabel="reading (V)", title=response.name)
    if len(x) > 4 * lag:
        orbit = x[-round(ORBIT_CYCLES * cycle) :]
        axes["a"].plot(orbit[:-lag], orbit[lag:], lw=0.4)
        strobes = np.arange(0, len(x) - lag - 1, cycle)
        section = (np.interp(strobes + k, np.arange(len(x)), x) for k in (0, lag))
        axes["p"].plot(*section, ".", color=RED, ms=3)
        axes["p"].set(xlim=axes["a"].get_xlim(), ylim=axes["a"].get_ylim())
        hertz, power = signal.welch(x, 1 / response.slot_s, nperseg=min(len(x), round(60 * cycle)))
        near = (hertz > 0) & (hertz <= 4 * response.tone.frequency_hz)
        axes["s"].plot(hertz[near], 10 * np.log10(power[near] + 1e-20), lw=0.8)
    for key, title in (("a", "attractor"), ("p", "Poincaré section")):
        axes[key].set(title=title, xlabel="reading (V)", ylabel="a quarter cycle later (V)")
    axes["s"].set(title="spectrum", xlabel="frequency (Hz)", ylabel="dB re 1 V²/Hz")
    return (figure, "The section takes one point in each cycle of the drive.")


@plot
def _timeline(readings: list[Record]) -> Drawn:
    figure = new_figure(3.8)
    times = [reading.time_s for reading in readings]
    colours = [RED if reading.verdict == "chaotic" else "k" for reading in readings]
    labels = {"frequency_hz": "frequency (Hz)", "amplitude_v": "amplitude (V)"}
    for axes, (key, label) in zip(figure.subplots(2, sharex=True), labels.items(), strict=True):
        values = [reading[key] for reading in readings]
        axes.plot(times, values, color=GREY, lw=0.5)
        axes.scatter(times, values, c=colours, s=6, zorder=2)
        axes.set_ylabel(label)
    axes.set_xlabel("time (s)")
    return (figure, "The drive at each verdict: orange for chaotic, black for any other.")


@plot
def _map(found: Record, grid: Record) -> Drawn:
    figure = new_figure(3.9)
    hertz, volts = list(grid.frequencies_hz), list(grid.amplitudes_v)
    regimes = np.zeros((len(DIRECTIONS), len(volts), len(hertz)), int)
    for point in found.points:
        place = volts.index(point["amplitude_v"]), hertz.index(point["frequency_hz"])
        regimes[DIRECTIONS.index(point["direction"]), *place] = REGIMES.index(point["regime"])
    panels = figure.subplots(1, 2, sharey=True)
    for axes, direction, values in zip(panels, DIRECTIONS, regimes, strict=True):
        axes.pcolormesh(_edges(hertz), _edges(volts), to_rgba_array(_COLOURS)[values])
        axes.set(title=f"sweeping {direction} in frequency", xlabel="frequency (Hz)")
    panels[0].set_ylabel("amplitude (V)")
    handles = [Patch(color=_COLOURS[REGIMES.index(name)], label=name) for name in found.shares]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))
    return (figure, f"Each tone settles for {grid.settle_cycles} cycles before its record.")


def _edges(centres: list[float]) -> list[float]:
    if len(centres) == 1:
        return [0.95 * centres[0], 1.05 * centres[0] or 1e-3]
    inner = np.convolve(centres, [0.5, 0.5], "valid").tolist()
    return [2 * centres[0] - inner[0], *inner, 2 * centres[-1] - inner[-1]]
