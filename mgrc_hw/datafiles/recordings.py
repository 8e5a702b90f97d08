"""Recordings with a layout of their own: WAV, TDMS, and the .ts of the UEA and UCR archives."""

import re
import warnings
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.datafiles.cells import folded, seconds_in
from mgrc_hw.datafiles.table import Column, Options, Table, check_size, reading
from mgrc_hw.datafiles.text import decode
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput

Blocks = list[tuple[int, dict[str, Any]]]
"""The samples of a TDMS channel that precede each change of its timing, and the new properties."""


def read_wav(path: Path, options: Options) -> Table:
    """A WAV file, with integer samples scaled so that full scale is 1."""
    from scipy.io import wavfile

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", wavfile.WavFileWarning)
        rate_hz, samples = wavfile.read(path)
    check_size(samples.size)
    notes = ["The file ends early." for warning in caught if "EOF" in str(warning.message)]
    values = np.atleast_2d(samples.T).astype(np.float64)
    if samples.dtype.kind in "iu":
        full_scale = 2.0 ** (8 * samples.itemsize - 1)
        values /= full_scale
        values -= samples.dtype.kind == "u"
        notes.append("Values are shares of full scale, from -1 to 1.")
    columns = [Column(n, channel, f"channel {n}") for n, channel in enumerate(values, 1)]
    return Table(columns, interval_s=1 / rate_hz, notes=tuple(notes))


def read_tdms(path: Path, options: Options) -> Table:
    """The channels of one group, scaled as the file says, over the time that they share."""
    from nptdms import TdmsFile

    with path.open("rb") as stream, TdmsFile.open(stream) as file:
        channels = _choose_channels(file, options)
        check_size(max(map(len, channels)) * len(channels))
        units = {c: str(c.properties.get("unit_string", "")) for c in channels}
        columns = {c.path: Column.of(0, c[:], c.name.strip(), units[c]) for c in channels}
        cut = file.file_status.incomplete_final_segment
    notes = ["The file ends in the middle of a block."] if cut else []
    history = _timing_history(path)
    timed = {column: history[name] for name, column in columns.items() if history[name]}
    starts: list[Any] = [blocks[0][1].get("wf_start_time") for blocks in timed.values()]
    # LabVIEW writes its epoch, 1904, for a start that is not known.
    origin = min(starts) if starts and all("1905" < str(s) < "9" for s in starts) else None
    if runs := {column: _runs(blocks, origin, options) for column, blocks in timed.items()}:
        return _on_one_clock(list(columns.values()), runs, notes)
    return Table.of(list(columns.values()), notes)


def _on_one_clock(columns: list[Column], runs: dict[Column, Floats], notes: list[str]) -> Table:
    """Align channels that start apart, and give time a column if it does not run evenly."""
    latest = max(runs.values(), key=lambda run: run[0, 1])
    firsts, times, steps = latest.T
    early = {c: round((times[0] - run[0, 1]) / steps[0]) for c, run in runs.items()}
    columns = [column.take(slice(early.get(column, 0), None)) for column in columns]
    shared, shift = min(len(column.values) for column in columns), max(early.values())
    shapes = {" ".join(f"{at:.0f} {step:.9g}" for at, _, step in run) for run in runs.values()}
    if len(shapes) > 1 or (shift and (len(latest) > 1 or shared < 2)):
        found = ", ".join(f"{c.name} ({r[0, 2]:g} s, from {r[0, 1]:g} s)" for c, r in runs.items())
        raise BadInput(
            f"Its channels have different sample intervals or stretches of time: {found}. "
            f"Choose some with {reading(variable='A,B')}."
        )
    if shift:
        columns = [column.take(slice(shared)) for column in columns]
        notes.append(f"The channels start {shift:,} samples apart, and were aligned.")
    if len(latest) == 1:
        return Table.of(columns, notes, interval_s=float(steps[0]), exact=True)
    samples = np.arange(max(len(column.values) for column in columns))
    run = firsts.searchsorted(samples, side="right") - 1
    time_s = times[run] + (samples - firsts[run]) * steps[run]
    return Table.of([*columns, Column(0, time_s, "time", "s", timed=True)], notes, exact=True)


def _choose_channels(file: Any, options: Options) -> list[Any]:
    groups = {
        group.name: channels
        for group in file.groups()
        if (channels := [c for c in group.channels() if len(c) and c.dtype.kind in "biufM"])
    }
    if not groups:
        raise BadInput("It has no channel of numbers. Check that the logging finished.")
    found = [name for name in groups if folded(options.group or name) == folded(name)]
    if len(found) != 1:
        raise BadInput(
            f"Choose one of its groups with {reading(group='NAME')}: {', '.join(groups)}."
        )
    names = [channel.name for channel in groups[found[0]]]
    wanted = set(map(folded, options.variable.split(",") if options.variable else names))
    if not wanted <= set(map(folded, names)):
        raise BadInput(f"Choose {reading(variable='A,B')} from: {', '.join(names)}.")
    return [channel for channel in groups[found[0]] if folded(channel.name) in wanted]


def _timing_history(path: Path) -> dict[str, Blocks]:
    """npTDMS keeps only a property's last value, so its reader is watched segment by segment."""
    from nptdms.reader import TdmsReader

    history: dict[str, Blocks] = defaultdict(list)
    before: dict[str, int] = {}

    class Watcher(TdmsReader):
        def _update_object_properties(self, written: Any, *rest: Any) -> None:
            super()._update_object_properties(written, *rest)
            for name in written or ():
                now = self.object_metadata[name].properties
                timing = {key: value for key, value in now.items() if key.startswith("wf_")}
                with suppress(KeyError, AttributeError):
                    timing["wf_start_time"] = timing["wf_start_time"].as_datetime64()
                if timing.get("wf_increment"):
                    at = before.get(name, 0) if history[name] else 0
                    history[name][-1:] = [block for block in history[name][-1:] if block[0] < at]
                    history[name].append((at, timing))
            before.update({name: each.num_values for name, each in self.object_metadata.items()})

    with path.open("rb") as stream:
        Watcher(stream).read_metadata()
    return {name: [b for b in history[name] if b[0] < count] for name, count in before.items()}


def _runs(blocks: Blocks, origin: Any, options: Options) -> Floats:
    """The first sample, its time and the interval of each even stretch of a channel."""
    runs: list[tuple[int, float, float]] = []
    last_stated = None
    for at, timing in blocks:
        unit = options.time_unit or timing.get("wf_xunit_string") or "s"
        if not (scale := seconds_in(unit) or options.interval_s):
            remedy = f"Pass {reading(time_unit='UNIT')} or {reading(interval_s='SECONDS')}."
            raise BadInput(f"Its unit of time, {unit!r}, is not known. {remedy}")
        step, stated = timing["wf_increment"] * scale, timing.get("wf_start_offset", 0) * scale
        if origin is not None:
            stated += (timing["wf_start_time"] - origin) / np.timedelta64(1, "s")
        due = runs[-1][1] + (at - runs[-1][0]) * runs[-1][2] if runs else stated
        # Some writers repeat the first start in every block, and all round it to a microsecond.
        follows = stated == last_stated or abs(stated - due) < max(step / 2, 2e-6)
        if not runs or not follows or not np.isclose(step, runs[-1][2], rtol=1e-9, atol=0):
            runs.append((at, due if follows else stated, step))
        last_stated = stated
    return np.array(runs)


def read_ts(path: Path, options: Options) -> Table:
    """The cases one after another, as a long table with 'case' and 'label' after the channels."""
    tags: dict[str, list[str]] = {}
    cases: dict[int, tuple[Floats, str]] = {}
    for number, line in enumerate(map(str.strip, decode(path, options.encoding)[0].split("\n")), 1):
        if line.startswith("@"):
            tag, *words = line.lower().split()
            tags[tag] = words
        elif "@data" in tags and line and not line.startswith(("#", "%", "```")):
            cases[number] = _ts_case(number, line, tags)
    if not cases:
        raise BadInput("There are no cases under an @data line. Check that the file is whole.")
    arrays, labels = zip(*cases.values(), strict=True)
    if odd := [n for n, (array, _) in cases.items() if array.shape[1] != arrays[0].shape[1]]:
        raise BadInput(f"Rows {min(cases)} and {odd[0]} have different numbers of channels.")
    lengths, values = list(map(len, arrays)), np.concatenate(arrays)
    columns = [Column(n, channel, f"channel {n}") for n, channel in enumerate(values.T, 1)]
    for name, text in (("case", [str(n + 1) for n in range(len(cases))]), ("label", labels)):
        cells = np.repeat(np.array(text, dtype=object), lengths)
        if any(text):
            columns.append(Column(len(columns) + 1, np.full(len(values), np.nan), name, "", cells))
    sizes = f"{len(cases):,} cases of {min(lengths):,} to {max(lengths):,} steps"
    return Table(
        columns, np.repeat(list(cases), lengths), notes=(f"It holds {sizes}, end to end.",)
    )


def _ts_case(number: int, line: str, tags: dict[str, list[str]]) -> tuple[Floats, str]:
    """One line: channels parted by colons, and then a label if the tags declare one."""
    flags = {tag for tag, words in tags.items() if words[:1] == ["true"]}
    if "@timestamps" in flags:
        line = re.sub(r"\([^()]*,([^(),]*)\)", r"\1", line)
    parts = line.split(":")
    label = parts.pop().strip() if flags & {"@classlabel", "@targetlabel"} else ""
    classes = tags.get("@classlabel", [])[1:]
    if not parts or ("@classlabel" in flags and classes and label.lower() not in classes):
        raise BadInput(f"Row {number} does not end in a label that @classLabel lists. Is it whole?")
    try:
        channels = [np.array(p.replace("?", "nan").split(","), dtype=np.float64) for p in parts]
    except ValueError as error:
        raise BadInput(f"Row {number} holds something that is not a number ({error}).") from None
    if len(lengths := set(map(len, channels))) > 1:
        raise BadInput(f"In row {number} the channels' lengths differ: {lengths}. Cut them to one.")
    return np.column_stack(channels), label
