"""The loop's parameters from a recorded file of time, drive and node voltage."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mgrc_hw.analysis.identification.fit import LoopFit, identify
from mgrc_hw.datafiles import naming, read_signal
from mgrc_hw.errors import BadInput, on_command_line, option

VOLTS = {"": 1.0, "v": 1.0, "volt": 1.0, "volts": 1.0, "mv": 1e-3, "uv": 1e-6, "μv": 1e-6}


@dataclass(frozen=True)
class FileFit:
    fit: LoopFit
    notes: list[str]


def fit_file(
    path: Path,
    drive: str | int | None = None,
    node: str | int | None = None,
    read: Mapping[str, str] | None = None,
) -> FileFit:
    """With two channels, the first is the drive unless the arguments say otherwise."""
    signal = read_signal(path, **(read or {}))
    given = [None if column is None else signal.index(column) for column in (drive, node)]
    rest = [index for index in range(len(signal.channels)) if index not in given]
    names = [
        option(k) for k in (("input", "column") if on_command_line.get() else ("drive", "node"))
    ]
    with naming(path):
        if None in given and len(signal.channels) != 2:
            raise BadInput(
                f"Name the drive with {names[0]} and the node's voltage with {names[1]}. The "
                f"channels are: {', '.join(signal.channels[:40])}."
            )
        indices = [rest.pop(0) if index is None else index for index in given]
        if indices[0] == indices[1]:
            raise BadInput(
                f"{' and '.join(names)} are the same column. The fit needs both signals."
            )
    columns = signal.select([signal.numbers[index] for index in indices]).T
    names = [signal.channels[index] for index in indices]
    notes = [*signal.notes, f"The drive is {names[0]!r}, and the node is {names[1]!r}."]
    units = [signal.units[index] or _suffix(signal.channels[index]) for index in indices]
    notes += [f"Values in {u!r} are taken as volts." for u in units if u.casefold() not in VOLTS]
    drive_v, node_v = (c * VOLTS.get(u.casefold(), 1) for c, u in zip(columns, units, strict=True))
    with naming(path):
        if signal.sample_interval_s is None:
            raise BadInput(
                "It has no time column, so the delay cannot be given in seconds. Add one, or "
                f"pass {option('read', {'interval_s': 'SECONDS'})}."
            )
        return FileFit(identify(drive_v, node_v, signal.sample_interval_s), notes)


def _suffix(name: str) -> str:
    """The unit in a heading such as node_mv."""
    _, underscore, unit = name.rpartition("_")
    return unit if underscore and unit.casefold() in VOLTS else ""
