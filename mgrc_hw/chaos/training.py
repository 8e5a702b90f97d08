"""Train the orbit network: afresh on simulation, or further on a user's labelled records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.analysis.chaos.conditioning import condition, windows
from mgrc_hw.analysis.chaos.orbit import window_images
from mgrc_hw.analysis.chaos.recurrence import best_recurrence
from mgrc_hw.analysis.chaos.verdict import judge_record
from mgrc_hw.chaos.corpus import simulated_images
from mgrc_hw.chaos.network import Network, cnn_judge, load_network, new_network, save_network, train
from mgrc_hw.datafiles import read_signal
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option, unknown
from mgrc_hw.progress import progress
from mgrc_hw.storage.outputs import new_file
from mgrc_hw.storage.results import Findings, Unsaved

LABELS = ("chaotic", "noise", "periodic", "quasiperiodic")
SIMULATED_IMAGES, REHEARSED_IMAGES = 24_000, 2_000
_HELD_OUT_EVERY = 5
_MOST_WINDOWS_A_RECORD = 100


@dataclass(frozen=True)
class _Labelled:
    path: Path
    label: str
    samples: Floats
    interval_s: float | None


def train_cnn(
    data: Any, columns: Sequence[str], reading: Mapping[str, str], *training: Any
) -> Findings:
    """On the user's records if there are any. `training` is the images, epochs and seed."""
    with TemporaryDirectory() as scratch:
        if data is None:
            summary = train_on_simulation(Path(scratch), *training)
        else:
            summary = train_on_records(Path(data), columns, reading, Path(scratch), *training)
        weights = summary["weights"].read_bytes()

    def write(path: Path) -> None:
        with new_file(path) as part:
            part.write_bytes(weights)

    file = Unsaved(summary["weights"].name, write)
    return Findings("train-cnn", summary | {"weights": file}, files=[file])


def train_on_simulation(folder: Path, images: int | None, epochs: int, seed: int) -> dict[str, Any]:
    """What made the shipped weights. Windows from drive regions that it never saw are scored."""
    rng, count = np.random.default_rng(seed), images or SIMULATED_IMAGES
    network = new_network(LABELS, channels=2, seed=seed)
    weights = _fit(network, *simulated_images(count, rng, held_out=False), epochs, seed, folder)
    held_out = simulated_images(max(1, count // 20), rng, held_out=True)
    return {
        "weights": weights,
        "images": count,
        "held_out": {"windows": len(held_out[1]), "accuracy": network.accuracy(*held_out)},
    }


def train_on_records(
    data: Path,
    columns: Sequence[str],
    reading: Mapping[str, str],
    folder: Path,
    images: int | None,
    epochs: int,
    seed: int,
) -> dict[str, Any]:
    """Carry the shipped network on with files in data/<label>/, a fifth of them held out.

    Simulated images are mixed in, so that a label of which the user has none is not forgotten.
    """
    rng = np.random.default_rng(seed)
    training: list[_Labelled] = []
    testing: list[_Labelled] = []
    for label, paths in _labelled_files(data).items():
        for place, index in enumerate(rng.permutation(len(paths))):
            side = testing if place % _HELD_OUT_EVERY == 1 else training
            side += _read(paths[index], label, columns, reading)
    own = [(image, record.label) for record in training for image in _images(record)]
    rehearsed, labels = simulated_images(images or REHEARSED_IMAGES, rng, held_out=False)
    own *= max(1, len(labels) // len(own))
    mixed = np.concatenate([rehearsed, np.array([image for image, _ in own], np.float16)])
    labels += [label for _, label in own]
    weights = _fit(load_network(), mixed, labels, epochs, seed, folder, learning_rate=5e-4)
    return {
        "weights": weights,
        "images": len(labels),
        "held_out": {
            "records": len(testing),
            "accuracy": _accuracy(testing, weights),
            "accuracy_of_shipped_weights": _accuracy(testing, None),
        },
        "held_out_files": sorted({record.path for record in testing}),
    }


def _fit(
    network: Network,
    images: NDArray[np.float16],
    labels: Sequence[str],
    epochs: int,
    seed: int,
    folder: Path,
    **rate: float,
) -> Path:
    with progress("Training", epochs) as advance:
        train(network, images, labels, epochs, seed, lambda loss: advance(1), **rate)
    with new_file(path := folder / "weights.safetensors") as part:
        save_network(network, part)
    return path.resolve()


def _labelled_files(data: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in sorted(data.glob("[!.]*/[!.]*")):
        label = path.parent.name.casefold()
        if label not in LABELS:
            raise unknown(f"label (a folder in {data})", path.parent.name, LABELS)
        found.setdefault(label, []).append(path)
    if not found:
        raise BadInput(
            f"{data} holds no labelled records. Put each file in a folder inside it, named one "
            f"of: {', '.join(LABELS)}."
        )
    return found


def _read(
    path: Path, label: str, columns: Sequence[str], reading: Mapping[str, str]
) -> list[_Labelled]:
    signal = read_signal(path, **reading)
    if not columns and len(signal.channels) > 1:
        raise BadInput(
            f"{path} has {len(signal.channels)} channels, and its label may not hold for all. "
            f"Choose with {option('column')}: {', '.join(signal.channels[:40])}."
        )
    channels = signal.select(columns or signal.numbers).T
    for samples in channels:
        verdict = judge_record(samples, signal.sample_interval_s)
        if verdict.verdict == "undecided" and not verdict.evidence:  # mere doubt is no bar
            raise BadInput(f"{path} cannot be trained on. {verdict.reason}")
    return [_Labelled(path, label, samples, signal.sample_interval_s) for samples in channels]


def _images(record: _Labelled) -> list[NDArray[np.float32]]:
    trace = condition(record.samples, record.interval_s)
    spans = windows(trace)
    parts = [trace.part(span) for span in spans[:: 1 + len(spans) // _MOST_WINDOWS_A_RECORD]]
    return [window_images(part, best_recurrence(part)) for part in parts]


def _accuracy(records: Sequence[_Labelled], weights: Path | None) -> float | None:
    judge = cnn_judge(weights)
    right = [judge_record(r.samples, r.interval_s, judge).verdict == r.label for r in records]
    return float(np.mean(right)) if right else None
