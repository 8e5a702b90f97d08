"""Tang et al.: classify orbit images of six signals, and of a shaker, which we simulate."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from mgrc_hw.analysis.chaos.orbit import orbit_image
from mgrc_hw.analysis.chaos.verdict import judge_record
from mgrc_hw.chaos.corpus import measure, steady_runs
from mgrc_hw.chaos.files import METHODS, window_judge
from mgrc_hw.chaos.network import Network, new_network, train
from mgrc_hw.device import Floats
from mgrc_hw.physics.chaotic_series import lorenz_x
from mgrc_hw.physics.double_well import Beam
from mgrc_hw.progress import progress
from mgrc_hw.reports.figures import Drawn, new_figure, plot
from mgrc_hw.reports.page import Section, Table

SNR_DB = 20.0
SHAKER_RATE_HZ, SHAKER_SAMPLES = 2000.0, 10_000
WINDOW, STRIDE = 3200, 600
_LONGEST_LAG = 80
_SIGNAL_WINDOW = 2000
_Cut = tuple["Source", int]
"""A record, and the first sample of a window in it."""


@dataclass(frozen=True)
class Source:
    """A clean record, from which windows and noisy copies are taken."""

    label: str
    samples: Floats


def six_signals() -> list[Source]:
    """Five regular signals at 1 kHz, and Lorenz x. Only the first and third are the paper's."""
    t = np.arange(10_000) / 1000
    signals = {
        "sine": np.sin(15 * np.pi * t),
        "two tones": np.sin(15 * np.pi * t) + 0.6 * np.sin(15 * np.sqrt(5) * np.pi * t),
        "modulated": (1 + np.sin(np.pi * t)) * np.sin(25 * np.pi * t) - 1,
        "square": signal.square(10 * np.pi * t),
        "sawtooth": signal.sawtooth(10 * np.pi * t),
        "Lorenz": lorenz_x(13_000, (1.0, 1.0, 1.0))[3000:],
    }
    return [Source(label, samples) for label, samples in signals.items()]


def shaker_records(count: int, held_out: bool, rng: np.random.Generator) -> list[Source]:
    """Five seconds of velocity each, chaotic and periodic in turn."""
    return [
        Source(run.label, measure(run, "velocity", SHAKER_RATE_HZ, SHAKER_SAMPLES, rng))
        for run in islice(steady_runs(rng, held_out, Beam()), count)
    ]


def noisy_copy(samples: Floats, rng: np.random.Generator) -> Floats:
    """Add Gaussian noise of a random variance, up to `SNR_DB` below the mean square."""
    variance = rng.uniform(0, np.mean(samples**2) * 10 ** (-SNR_DB / 10))
    return samples + rng.normal(0, np.sqrt(variance), len(samples))


@dataclass(frozen=True)
class _Images:
    images: NDArray[np.float32]
    labels: NDArray[np.str_]

    def rows(self, chosen: NDArray[np.intp]) -> "_Images":
        return _Images(self.images[chosen], self.labels[chosen])

    def score(self, network: Network) -> float:
        return network.accuracy(self.images, self.labels.tolist())


def reproduce(*, quick: bool, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    return {"signals": _six_signals(quick, rng), "shaker": _shaker(quick, rng)}


def _six_signals(quick: bool, rng: np.random.Generator) -> dict[str, Any]:
    # Fewer images need more epochs: batch normalisation takes some sixty steps to settle.
    sources, (copies, epochs) = six_signals(), (20, 35) if quick else (100, 15)

    def drawn(starts: Sequence[int]) -> _Images:
        return _draw([(s, start) for s in sources for start in starts], _SIGNAL_WINDOW, rng)

    copied = drawn([2000] * copies)
    # Without the leak, training, validation and test images share no sample of any signal.
    few = 3 * copies // 20
    apart = (
        drawn(rng.integers(0, 4001, copies - 2 * few).tolist()),
        drawn([6000] * few),
        drawn([8000] * few),
    )
    return {
        "paper_split": _trial(*_split(copied, rng.permutation(6 * copies)), epochs, rng)[1],
        "leak_free": _trial(*apart, epochs, rng)[1],
        "examples": _examples(copied, copies),
    }


def _shaker(quick: bool, rng: np.random.Generator) -> dict[str, Any]:
    copies, epochs = (7, 30) if quick else (78, 12)
    starts = np.arange(0, SHAKER_SAMPLES - WINDOW + 1, STRIDE)

    def drawn(records: Sequence[Source], each: int) -> _Images:
        cuts = [(record, start) for record in records for start in np.resize(starts, each).tolist()]
        return _draw(cuts, WINDOW, rng)

    images = drawn(shaker_records(20, False, rng), copies)
    elsewhere = shaker_records(10 if quick else 200, True, rng)
    network, leak_free = _trial(*_split(images, np.arange(20 * copies)), epochs, rng)
    return {
        "paper_split": _trial(*_split(images, rng.permutation(20 * copies)), epochs, rng)[1],
        "leak_free": leak_free,
        "other_regions": {
            "records": len(elsewhere),
            "test_accuracy": drawn(elsewhere, 1).score(network),
            **{method: _product_accuracy(elsewhere, method, rng) for method in METHODS},
        },
        "examples": _examples(images, copies)[:6],
    }


def _draw(cuts: Sequence[_Cut], length: int, rng: np.random.Generator) -> _Images:
    images = [
        orbit_image(noisy_copy(source.samples[start : start + length], rng), _LONGEST_LAG)
        for source, start in cuts
    ]
    return _Images(np.array(images)[:, None], np.array([source.label for source, _ in cuts]))


def _split(images: _Images, order: NDArray[np.intp]) -> tuple[_Images, _Images, _Images]:
    """The paper's 14:3:3. In its random order, copies of one record land on every side."""
    first, second, third = np.split(order, [14 * len(order) // 20, 17 * len(order) // 20])
    return images.rows(first), images.rows(second), images.rows(third)


def _trial(
    training: _Images, validation: _Images, test: _Images, epochs: int, rng: np.random.Generator
) -> tuple[Network, dict[str, Any]]:
    seed, labels = int(rng.integers(2**31)), training.labels.tolist()
    network = new_network(sorted(set(labels)), channels=1, seed=seed)
    curves: dict[str, list[float]] = {"loss": [], "validation_accuracy": []}
    with progress("Training", epochs) as advance:

        def after_epoch(loss: float) -> None:
            curves["loss"].append(loss)
            curves["validation_accuracy"].append(validation.score(network))
            advance(1)

        train(network, training.images, labels, epochs, seed, after_epoch)
    return network, {"test_accuracy": test.score(network), "test_images": len(test.labels)} | curves


def _product_accuracy(records: Sequence[Source], method: str, rng: np.random.Generator) -> float:
    """How `mgrc chaos` does on the first window of each record."""
    judge, right = window_judge(method), 0
    for record in records:
        window = noisy_copy(record.samples[:WINDOW], rng)
        right += judge_record(window, 1 / SHAKER_RATE_HZ, judge).verdict == record.label
    return right / len(records)


def _examples(images: _Images, step: int) -> list[dict[str, Any]]:
    """The first image of each record, a row of pixels as hexadecimal bytes."""
    return [
        {
            "label": str(label),
            "rows": [bytes(row).hex() for row in (255 * image[0]).astype(np.uint8)],
        }
        for image, label in zip(images.images[::step], images.labels[::step], strict=True)
    ]


TITLE = "Tang et al.: chaotic vibration recognition with a deep convolutional network"
_SPLITS = {"paper_split": "the paper's split", "leak_free": "leak-free split"}


def comparison(result: dict[str, Any]) -> Table:
    signals, shaker = result["signals"], result["shaker"]
    other, new = shaker["other_regions"], "Shaker, new drive regions"

    def scored(trial: dict[str, Any]) -> tuple[str, int]:
        return f"{trial['test_accuracy']:.1%}", trial["test_images"]

    rows = [
        ("Six signals, the paper's split", "100%", *scored(signals["paper_split"])),
        ("Six signals, split in time", None, *scored(signals["leak_free"])),
        ("Shaker, the paper's split", "above 98%", *scored(shaker["paper_split"])),
        ("Shaker, split by record", None, *scored(shaker["leak_free"])),
        (new, None, f"{other['test_accuracy']:.1%}", other["records"]),
        (f"{new}: shipped network", None, f"{other['cnn']:.1%}", other["records"]),
        (f"{new}: classical method", None, f"{other['classical']:.1%}", other["records"]),
    ]
    return Table(["test accuracy", "paper", "ours", "windows"], rows)


def sections(result: dict[str, Any]) -> list[Section]:
    signals = (
        "The sine, the modulated sine and Lorenz x are the paper's; the other three are our "
        "choice. Its split puts noisy copies of one window on both sides. The leak-free split "
        "trains on samples 1-6,000 and tests on 8,001-10,000."
    )
    shaker = (
        "Twenty simulated velocity records stand in for the paper's measured ones. Its split "
        "shuffles overlapping windows. The leak-free split keeps each record on one side, and that "
        "network is also tested on drive regions that none of the twenty came from."
    )
    return [
        Section(title, [text, _orbits(result[key]["examples"]), _curves(result[key])])
        for key, title, text in (
            ("signals", "Six simulated signals", signals),
            ("shaker", "Shaker records", shaker),
        )
    ]


@plot
def _orbits(examples: list[dict[str, Any]]) -> Drawn:
    figure = new_figure(1.8)
    for axes, example in zip(figure.subplots(1, len(examples)), examples, strict=True):
        pixels = [list(bytes.fromhex(row)) for row in example["rows"]]
        axes.imshow(pixels, cmap="gray_r", origin="lower")
        axes.set_title(example["label"])
        axes.set_axis_off()
    return (figure, "Orbit images as the network sees them, noise included.")


@plot
def _curves(experiment: dict[str, Any]) -> Drawn:
    figure = new_figure(2.6)
    for axes, key in zip(figure.subplots(1, 2), ("loss", "validation_accuracy"), strict=True):
        for split, label in _SPLITS.items():
            curve = experiment[split][key]
            axes.plot(range(1, len(curve) + 1), curve, label=label)
        axes.set(xlabel="epoch", ylabel=key.replace("_", " "))
        axes.locator_params(axis="x", integer=True)
    axes.legend()
    return (figure, "Training loss and validation accuracy.")
