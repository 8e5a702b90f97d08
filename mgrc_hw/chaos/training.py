"""Train the orbit network: afresh on simulation, or further on a user's labelled records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.analysis.chaos.conditioning import condition, windows
from mgrc_hw.analysis.chaos.orbit import window_images
from mgrc_hw.analysis.chaos.recurrence import best_recurrence
from mgrc_hw.analysis.chaos.verdict import judge_record
from mgrc_hw.chaos.corpus import simulated_images
from mgrc_hw.chaos.network import Network, cnn_judge, load_network, new_network, save_network, train
from mgrc_hw.datafiles import Source, read_signal
from mgrc_hw.datafiles.sources import path_of
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, option, unknown
from mgrc_hw.progress import progress
from mgrc_hw.storage.results import Findings, Unsaved

LABELS = ("chaotic", "noise", "periodic", "quasiperiodic")
SIMULATED_IMAGES, REHEARSED_IMAGES = 24_000, 2_000
_HELD_OUT_EVERY = 5
_MOST_WINDOWS_A_RECORD = 100


@dataclass(frozen=True)
class _Labelled:
    name: Path | str
    label: str
    samples: Floats
    interval_s: float | None


def train_cnn(
    data: Any,
    columns: Sequence[str],
    reading: Mapping[str, str],
    images: int | None,
    epochs: int,
    seed: int,
) -> Findings:
    """Without data, what made the shipped weights, scored on drive regions that it never saw.

    With data, the shipped network is carried on, and a fifth of the records are held out.
    Simulated images are mixed in, so that a label of which the user has none is not forgotten.
    """
    rng = np.random.default_rng(seed)
    if data is None:
        network, count = new_network(LABELS, channels=2, seed=seed), images or SIMULATED_IMAGES
        _fit(network, *simulated_images(count, rng, held_out=False), epochs, seed)
        unseen = simulated_images(max(1, count // 20), rng, held_out=True)
        held_out = {"windows": len(unseen[1]), "accuracy": network.accuracy(*unseen)}
        return _findings(network, images=count, held_out=held_out)
    training: list[_Labelled] = []
    testing: list[_Labelled] = []
    for label, sources in _by_label(data).items():
        for place, index in enumerate(rng.permutation(len(sources))):
            side = testing if place % _HELD_OUT_EVERY == 1 else training
            name = path_of(sources[index]) or f"{label}[{index}]"
            side += _read(sources[index], name, label, columns, reading)
    own = [(image, record.label) for record in training for image in _images(record)]
    rehearsed, labels = simulated_images(images or REHEARSED_IMAGES, rng, held_out=False)
    own *= max(1, len(labels) // len(own))
    mixed = np.concatenate([rehearsed, np.array([image for image, _ in own], np.float16)])
    labels += [label for _, label in own]
    _fit(network := load_network(), mixed, labels, epochs, seed, learning_rate=5e-4)
    scores = {
        "records": len(testing),
        "accuracy": _accuracy(testing, network),
        "accuracy_of_shipped_weights": _accuracy(testing, load_network()),
    }
    names = sorted({record.name for record in testing}, key=str)
    return _findings(network, images=len(labels), held_out=scores, held_out_files=names)


def _findings(network: Network, **summary: Any) -> Findings:
    file = Unsaved("weights.safetensors", partial(save_network, network))
    return Findings("train-cnn", {"weights": file, **summary}, files=[file])


def _fit(
    network: Network, images: Any, labels: Sequence[str], epochs: int, seed: int, **rate: float
) -> None:
    with progress("Training", epochs) as advance:
        train(network, images, labels, epochs, seed, lambda loss: advance(1), **rate)


def _by_label(data: Any) -> dict[str, list[Source]]:
    """From a mapping of labels to lists of records, or from the files in data/<label>/."""
    if isinstance(data, str | Path):
        given = [(path.parent.name, path) for path in sorted(Path(data).glob("[!.]*/[!.]*"))]
        kind = f"label (a folder in {data})"
        remedy = f"{data} holds no labelled records. Put each file in a folder inside it, named"
    else:
        lists = isinstance(data, Mapping) and all(type(v) in (list, tuple) for v in data.values())
        given = [(str(k), record) for k, v in data.items() for record in v] if lists else []
        kind, remedy = (
            "label",
            "Give a folder, or a mapping to lists of records whose keys are each",
        )
    if not given:
        raise BadInput(f"{remedy} one of: {', '.join(LABELS)}.")
    found: dict[str, list[Source]] = {}
    for label, source in given:
        if label.casefold() not in LABELS:
            raise unknown(kind, label, LABELS)
        found.setdefault(label.casefold(), []).append(source)
    return found


def _read(
    source: Source, name: Path | str, label: str, columns: Sequence[str], reading: Mapping[str, str]
) -> list[_Labelled]:
    signal = read_signal(source, **reading)
    if not columns and len(signal.channels) > 1:
        raise BadInput(
            f"{name} has {len(signal.channels)} channels, and its label may not hold for all. "
            f"Choose with {option('column')}: {', '.join(signal.channels[:40])}."
        )
    channels = signal.select(columns or signal.numbers).T
    for samples in channels:
        verdict = judge_record(samples, signal.sample_interval_s)
        if verdict.verdict == "undecided" and not verdict.evidence:  # mere doubt is no bar
            raise BadInput(f"{name} cannot be trained on. {verdict.reason}")
    return [_Labelled(name, label, samples, signal.sample_interval_s) for samples in channels]


def _images(record: _Labelled) -> list[NDArray[np.float32]]:
    trace = condition(record.samples, record.interval_s)
    spans = windows(trace)
    parts = [trace.part(span) for span in spans[:: 1 + len(spans) // _MOST_WINDOWS_A_RECORD]]
    return [window_images(part, best_recurrence(part)) for part in parts]


def _accuracy(records: Sequence[_Labelled], network: Network) -> float | None:
    judge = cnn_judge(network)
    right = [judge_record(r.samples, r.interval_s, judge).verdict == r.label for r in records]
    return float(np.mean(right)) if right else None
