"""What `mgrc inspect` shows a reader."""

from collections.abc import Mapping
from typing import Any

from mgrc_hw.report.output import Output
from mgrc_hw.report.table import Table

SHOWN_CHANNELS = 40
SHOWN_NODES = 5
SHOWN_EVENTS = 10


def report_inspection(found: Mapping[str, Any]) -> Output:
    return Output(found, _described(found))


def _described(found: Mapping[str, Any]) -> list[str | Table]:
    interval_s = found["sample_interval_s"]
    timing = (
        f"{interval_s:.6g} s apart ({1 / interval_s:.6g} Hz)" if interval_s else "interval unknown"
    )
    count = len(found["channels"])
    if found["kind"] == "data":
        head = f"{found['samples']:,} samples of {count:,} channel(s), {timing}."
        return [head, *_channels(found, SHOWN_CHANNELS), *found["notes"]]
    events = found["events"][-SHOWN_EVENTS:]
    return [
        f"A session on {found['bench']} ({found['identity']}), started {found['created']}.",
        f"{found['status'].capitalize()}: {found['samples']:,} of {found['planned_samples']:,} "
        f"steps of {count:,} nodes, {timing}.",
        ", ".join(f"{name} = {value:.6g}" for name, value in found["settings"].items()),
        *_channels(found, SHOWN_NODES),
        *(f"Step {event['step']:,}, {event['kind']}: {event['message']}" for event in events),
        *found["notes"],
    ]


def _channels(found: Mapping[str, Any], most: int) -> list[str | Table]:
    titles = {"columns": "column", "channels": "name", "units": "unit"}
    keys = [key for key in (*titles, "first", "last", "min", "max", "missing") if key in found]
    rows = list(zip(*(found[key] for key in keys), strict=True))
    # Enough digits to compare with the file.
    shown = [[f"{v:.7g}" if isinstance(v, float) else v for v in row] for row in rows[:most]]
    table = Table([titles.get(key, key) for key in keys], shown)
    return [table, f"--json lists the other {len(rows) - most:,}."] if rows[most:] else [table]
