"""Finding the results that commands have left."""

import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from mgrc_hw.errors import BadInput, option
from mgrc_hw.storage.journal import FILE
from mgrc_hw.storage.outputs import RESULT
from mgrc_hw.storage.results import Findings, read_summary
from mgrc_hw.storage.session import SESSION


def list_results(top: Path, wanted: Mapping[str, str | None], since: Any = None) -> Findings:
    """Oldest first. `wanted` has a pattern, with * for any text, for some of the columns."""
    if not top.is_dir():
        raise BadInput(f"There is no folder {top}. Name the one that holds your runs.")
    try:
        earliest = datetime.fromisoformat(str(since or "1971-01-01")).astimezone()
    except ValueError:
        raise BadInput(f"{option('since')} is a date such as 2026-03-31, not {since!r}.") from None
    rows, skipped = [], []
    for folder in _folders(top):
        try:
            row = _row(folder)
            date = datetime.fromisoformat(row["date"]).astimezone()
        except BadInput as error:
            skipped.append({"folder": folder, "reason": str(error)})
        except (KeyError, TypeError, AttributeError, ValueError, IndexError):
            skipped.append({"folder": folder, "reason": f"{folder / RESULT} is damaged."})
        else:
            asked = ((str(row[key]).split(", "), text) for key, text in wanted.items() if text)
            if date >= earliest and all(
                any(fnmatch(n, text) or Path(n).name == text for n in names)
                for names, text in asked
            ):
                rows.append((date, str(folder), row))
    return Findings("runs", {"runs": [row for *_, row in sorted(rows)], "skipped": skipped})


def _folders(top: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(top):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if {RESULT, SESSION, FILE, "model.npz"} & set(files):
            inner.clear()
            yield Path(folder)


def _row(folder: Path) -> dict[str, Any]:
    result = read_summary(folder)
    scored = result.get("best") or result
    metrics = scored.get("metrics") or {}
    metric = "nrmse" if metrics.get("accuracy") is None else "accuracy"
    scores = [each[metric] for each in (scored.get("baselines") or {}).values() if each]
    written = datetime.fromtimestamp((folder / RESULT).stat().st_mtime).astimezone()
    compared = {
        each.name: "device" in each
        for each in result.get("repeats", ())
        if each.name in result.settings
    }
    models = result.get("models") or {
        "bench" if on_bench else name: 0 for name, on_bench in compared.items()
    }
    return {
        "folder": folder,
        "date": result.get("provenance", {}).get("date") or written.isoformat(timespec="seconds"),
        "command": result.get("command") or ("run" if "readout" in result else None),
        "task": result.get("task") or result.get("command"),
        "bench": result.get("bench")
        or ", ".join(name for name in compared if compared[name])
        or None,
        "model": ", ".join(models)
        or result.get("model_name")
        or ("best" in result and result.get("model", "bench"))
        or None,
        "seed": result.get("seed"),
        "metric": metric if metrics else None,
        "score": metrics.get(metric),
        "best_baseline": (min if metric == "nrmse" else max)(scores, default=None),
    }
