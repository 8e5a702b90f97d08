"""A slim AlexNet for orbit images: training, prediction and its weights file."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgrc_hw.analysis.chaos.classical import MOSTLY_UNREPEATED, Finding, irregular_beside_drive
from mgrc_hw.analysis.chaos.conditioning import Trace
from mgrc_hw.analysis.chaos.orbit import IMAGE_PIXELS, window_images
from mgrc_hw.analysis.chaos.recurrence import Recurrence
from mgrc_hw.analysis.chaos.verdict import NEARLY_PERIODIC, WindowJudge
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, import_extra
from mgrc_hw.storage.outputs import new_file

torch = import_extra("torch", "cnn")
safetensors = import_extra("safetensors", "cnn")
tensor_files = import_extra("safetensors.torch", "cnn")

SHIPPED_WEIGHTS = Path(__file__).with_name("weights.safetensors")
_FORMAT = "mgrc-orbit-cnn 1"
_BATCH = 64
# Shares of unrepeated power beyond which the network's word is not taken.
_TANGLED = {"chaotic": NEARLY_PERIODIC, "quasiperiodic": 0.25}


@dataclass(frozen=True)
class Network:
    layers: Any
    """A `torch.nn.Sequential`."""
    classes: tuple[str, ...]

    def probabilities(self, images: NDArray[np.floating]) -> Floats:
        """(images, channels, pixels, pixels) -> (images, classes)."""
        self.layers.eval()
        with torch.inference_mode():
            scores = [self.layers(batch.float()) for batch in torch.as_tensor(images).split(_BATCH)]
            return torch.cat(scores).double().softmax(dim=1).numpy()

    def accuracy(self, images: NDArray[np.floating], labels: Sequence[str]) -> float:
        predicted = np.array(self.classes)[self.probabilities(images).argmax(axis=1)]
        return float(np.mean(predicted == np.array(labels)))


def new_network(classes: Sequence[str], channels: int, seed: int) -> Network:
    """AlexNet's five convolutions and three dense layers, narrowed, with batch normalisation."""
    nn = torch.nn

    def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> list[Any]:
        layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
        return [layer, nn.BatchNorm2d(outputs), nn.ReLU()]

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        layers = nn.Sequential(
            *convolution(channels, 16, size=5, stride=2),
            nn.MaxPool2d(2),
            *convolution(16, 32),
            nn.MaxPool2d(2),
            *convolution(32, 48),
            *convolution(48, 48),
            *convolution(48, 32),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.2),
            nn.Linear(32 * (IMAGE_PIXELS // 16) ** 2, 128),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(128, 64),
            nn.ReLU(),
            nn.Linear(64, len(classes)),
        )
    return Network(layers.to(memory_format=torch.channels_last), tuple(classes))


def train(
    network: Network,
    images: NDArray[np.floating],
    labels: Sequence[str],
    epochs: int,
    seed: int,
    after_epoch: Callable[[float], object] = lambda loss: None,
    learning_rate: float = 3e-3,
) -> None:
    """Minimise cross-entropy with Adam, in place. `after_epoch` receives each mean loss."""
    inputs = torch.as_tensor(images)
    targets = torch.tensor([network.classes.index(label) for label in labels])
    batches = -(-len(inputs) // _BATCH)
    optimiser = torch.optim.AdamW(network.layers.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, epochs * batches + 1)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        for _ in range(epochs):
            network.layers.train()
            total = 0.0
            for rows in torch.randperm(len(inputs)).tensor_split(batches):
                scores = network.layers(_mirrored(inputs[rows].float()))
                loss = torch.nn.functional.cross_entropy(scores, targets[rows])
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                schedule.step()
                total += loss.item()
            after_epoch(total / batches)


def _mirrored(batch: Any) -> Any:
    """Negate the signal, reverse its time, both or neither: none of these changes its regime."""
    negate, reverse = torch.rand(2) < 0.5
    batch = batch.flip(2, 3) if negate else batch
    batch = batch.transpose(2, 3) if reverse else batch
    return batch.contiguous(memory_format=torch.channels_last)


def save_network(network: Network, path: Path) -> None:
    tensors = {name: value.contiguous() for name, value in network.layers.state_dict().items()}
    metadata = {"format": _FORMAT, "classes": json.dumps(network.classes)}
    with new_file(path) as part:
        part.write_bytes(tensor_files.save(tensors, metadata))


def load_network(path: Path = SHIPPED_WEIGHTS) -> Network:
    remedy = "Give a weights file that `mgrc train-cnn` of this version wrote."
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        if metadata.get("format") != _FORMAT:
            raise BadInput(f"{path} is not in the format {_FORMAT!r}. {remedy}")
        tensors = tensor_files.load_file(path)
        network = new_network(json.loads(metadata["classes"]), tensors["0.weight"].shape[1], 0)
        network.layers.load_state_dict(tensors)
    except (OSError, safetensors.SafetensorError) as error:
        raise BadInput(f"Cannot read {path}: {error}. {remedy}") from error
    return network


def cnn_judge(network: Network) -> WindowJudge:
    def judge(window: Trace, recurrence: Recurrence) -> Finding:
        chances = network.probabilities(window_images(window, recurrence)[None])[0]
        kind = network.classes[chances.argmax()]
        # A tangle of chaos and a tangle of filtered noise look alike, and so do faint traces of
        # either on a strong tone. The record's test of determinism decides.
        tangle = recurrence.unrepeated > _TANGLED.get(kind, MOSTLY_UNREPEATED)
        faint = kind == "periodic" and irregular_beside_drive(window, recurrence)
        if tangle or faint or kind == "noise":
            kind = "irregular"
        names = [f"p_{name}" for name in network.classes]
        return Finding(kind, dict(zip(names, chances.tolist(), strict=True)))

    return judge
