"""Say how a data file or a session reads."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.datafiles import read_signal
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option
from mgrc_hw.storage.misnamed import results_in
from mgrc_hw.storage.outputs import RESULT
from mgrc_hw.storage.recording import Recording
from mgrc_hw.storage.session import SESSION, is_session, open_session

_STATUS_NOTES = {
    "recording": "It is still being written; these are the steps committed so far.",
    "interrupted": "The run was interrupted; every step shown was committed before that.",
    "failed": "The run failed; its last event says why.",
}


def inspect(source: Any, options: Mapping[str, str]) -> dict[str, Any]:
    """The size, channels, timing and extremes of any data, or of a session in any state."""
    if isinstance(source, str | Path):
        with suppress(OSError):  # The reader explains what is wrong with the path.
            stored = any(Path(source, name).is_file() for name in (SESSION, RESULT))
            if stored or is_session(Path(source)) or results_in(Path(source)):
                source = open_session(source)
    if not isinstance(source, Recording):
        return _inspect_data(source, options)
    if options:
        raise BadInput(f"A session leaves nothing for {option('read')} to settle.")
    return _inspect_session(source)


def _inspect_data(source: Any, options: Mapping[str, str]) -> dict[str, Any]:
    signal = read_signal(source, **options)
    return {
        "kind": "data",
        "samples": len(signal.values),
        "channels": signal.channels,
        "columns": signal.numbers,
        "units": signal.units,
        "sample_interval_s": signal.sample_interval_s,
        **_extent([signal.values], len(signal.channels)),
        "notes": signal.notes,
    }


def _inspect_session(recording: Recording) -> dict[str, Any]:
    header, nodes = recording.header, recording.nodes
    notes = [_STATUS_NOTES[recording.status]] if not recording.complete else []
    notes += recording.reading_notes
    if (bias := recording.node_bias).any():
        notes.append(f"Each node had a bias of its own, from {bias.min():.3g} to {bias.max():.3g}.")
    return {
        "kind": "session",
        "samples": recording.steps,
        "channels": recording.state_names,
        "units": [header.info.reading.unit] * recording.width,
        "sample_interval_s": header.settings.drive.slot_s * nodes,
        **_extent((chunk.states for chunk in recording.chunks()), recording.width),
        "status": recording.status,
        "complete": recording.complete,
        "planned_samples": len(recording.planned_inputs),
        "bench": header.bench,
        "identity": header.info.identity,
        "created": header.created,
        "settings": dict(header.settings),
        "nodes": nodes,
        "electrodes": list(recording.electrodes),
        "node_bias": recording.node_bias.tolist(),
        "experiment": header.notes,
        "clipped": recording.clipped,
        "latched": recording.latched,
        "events": [asdict(event) for event in recording.events],
        "notes": notes,
    }


def _extent(blocks: Iterable[Floats], channels: int) -> dict[str, list[Any]]:
    """Each channel's ends, extremes and missing values, a block at a time."""
    first = last = low = high = np.full(channels, np.nan)
    missing = np.zeros(channels, dtype=int)
    for number, block in enumerate(blocks):
        first, last = first if number else block[0], block[-1]
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
        missing += np.count_nonzero(~np.isfinite(block), axis=0)
    found = {"first": first, "last": last, "min": low, "max": high, "missing": missing}
    return {name: values.tolist() for name, values in found.items()}
