"""The trained drive's loss in PyTorch, as a careful user would write it, for autograd.

A delay's worth of slots needs only the readings before it, so it is one step: the curve on a
vector, and the low-pass as a product with a triangular matrix.
"""

import math

import torch
from torch import Tensor

from mgrc_hw.models.drive import PENALTY, Lesson
from mgrc_hw.physics.loop import LoopParameters


def loss(
    mask: Tensor, bias: Tensor, eta: Tensor, loop: LoopParameters, lesson: Lesson, noise: float
) -> Tensor:
    """For a held Mackey-Glass loop, and a target a step."""
    delay, decay, inputs = round(loop.delay), math.exp(-loop.theta), torch.from_numpy(lesson.inputs)
    drive = (inputs @ mask + bias).ravel()
    padded = torch.nn.functional.pad(drive, (0, -len(drive) % delay)).reshape(-1, delay)
    ages = torch.arange(delay, dtype=torch.float64)
    low_pass = torch.tril((1 - decay) * decay ** (ages[:, None] - ages).clamp(min=0))
    low_pass[low_pass < 1e-30] = 0  # Denormal numbers would slow it.
    carried = (decay ** (ages + 1)).clamp(min=1e-30)
    y = read = torch.zeros(delay, dtype=torch.float64)
    readings = []
    for block, error in zip(padded, noise * torch.randn_like(padded), strict=True):
        u = block + eta * read
        y = low_pass @ (u / (1 + u.abs() ** loop.node.p)) + carried * y[-1]
        readings.append(read := y + error)
    states = torch.cat(readings)[: len(drive)].reshape(len(inputs), -1)[lesson.spans[:, 0]]
    states, targets = states - states.mean(0), torch.from_numpy(lesson.targets)
    targets, penalty = targets - targets.mean(0), PENALTY * len(states)
    with torch.no_grad():  # At the optimum, the solve adds nothing to the gradient.
        gram = states.T @ states + penalty * torch.eye(states.shape[1], dtype=torch.float64)
        weights = torch.linalg.solve(gram, states.T @ targets)
    error = ((states @ weights - targets) ** 2).sum() + penalty * (weights**2).sum()
    return torch.log(error / targets.numel())
