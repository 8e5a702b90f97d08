"""Sampled recordings with their own clock: WAV and TDMS."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.datafiles.options import Options
from mgrc_hw.datafiles.table import Column, Table, check_size
from mgrc_hw.datafiles.units import folded, split_unit
from mgrc_hw.errors import BadInput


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
    """The channels of a TDMS file, scaled as the file says."""
    from nptdms import TdmsFile

    with path.open("rb") as stream, TdmsFile.open(stream) as file:
        groups = {
            group.name: channels
            for group in file.groups()
            if (channels := [c for c in group.channels() if len(c) and c.dtype.kind in "biufM"])
        }
        channels = _choose_group(groups, options.group)
        length = max(map(len, channels))
        check_size(length * len(channels))
        intervals = {c.name: c.properties.get("wf_increment") for c in channels}
        if options.variable:
            wanted = set(map(folded, options.variable.split(",")))
            if not wanted <= set(map(folded, intervals)):
                raise BadInput(f"Choose --read variable=A,B from: {', '.join(intervals)}.")
            channels = [channel for channel in channels if folded(channel.name) in wanted]
            length = max(map(len, channels))
        stated = {float(intervals[c.name]) for c in channels if intervals[c.name]}
        if len(stated) > 1:
            rates = ", ".join(f"{name} ({step} s)" for name, step in intervals.items())
            raise BadInput(
                f"Its channels have different sample intervals: {rates}. "
                "Choose some with --read variable=A,B."
            )
        columns = [_column(n, channel, length) for n, channel in enumerate(channels, 1)]
        cut_short = file.file_status.incomplete_final_segment
    notes = ("The file ends in the middle of a block.",) if cut_short else ()
    return Table(columns, interval_s=stated.pop() if stated else None, notes=notes)


def _choose_group(groups: dict[str, list[Any]], wanted: str | None) -> list[Any]:
    if not groups:
        raise BadInput("It has no channel of numbers. Check that the logging finished.")
    found = [name for name in groups if wanted is None or folded(name) == folded(wanted)]
    if len(found) != 1:
        raise BadInput(f"Choose one of its groups with --read group=NAME: {', '.join(groups)}.")
    return groups[found[0]]


def _column(number: int, channel: Any, length: int) -> Column:
    samples = channel[:]
    unit = str(channel.properties.get("unit_string") or split_unit(channel.name)[1])
    if samples.dtype.kind == "M":
        samples, unit = (samples - samples[0]) / np.timedelta64(1, "s"), "s"
    values = np.full(length, np.nan)
    values[: len(samples)] = samples
    return Column(number, values, channel.name.strip(), unit)
