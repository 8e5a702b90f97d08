"""Input masks: the weight of each input channel in each virtual node's slot."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mgrc_hw.errors import BadInput, unknown

MASK_KINDS = ("binary", "multilevel", "uniform", "m-sequence")
TRAINED, STORED = "trained", "stored"
"""Two more values of the setting `mask`: a drive to train, and one from a settings file."""
MAX_NODES = 100_000
MAX_CHANNELS = 256
CARRIER_DEPTH = 0.2
"""Deeper modulation would put too much power outside a shaker's band."""


class StoredDrive(str):
    """The word "stored" as a setting's value, together with the drive that it stands for."""

    mask: NDArray[np.float64]
    node_bias: NDArray[np.float64]

    @classmethod
    def of(cls, mask: ArrayLike, node_bias: ArrayLike) -> "StoredDrive":
        drive = cls(STORED)
        drive.mask = as_mask(mask)
        drive.node_bias = as_node_bias(node_bias, drive.mask.shape[1])
        return drive


def make_mask(
    nodes: int, kind: str = "binary", *, seed: int = 0, channels: int = 1, levels: int = 6
) -> NDArray[np.float64]:
    """Draw an input mask, with values in [-1, 1].

    Args:
        nodes: How many virtual nodes, and so slots, one input step has.
        kind: "binary" draws -1 or +1, "multilevel" one of `levels` evenly spaced values, and
            "uniform" any value. "m-sequence" is a maximum-length sequence from a seeded phase;
            with 2^n - 1 nodes it holds every pattern of n slots but one, once.
        seed: The same seed gives the same mask.
        channels: How many input channels there are. Each gets a row.
        levels: For "multilevel".

    Returns:
        (nodes,) for one channel, else (channels, nodes).
    """
    for name, value, low, high in (
        ("nodes", nodes, 1, MAX_NODES),
        ("channels", channels, 1, MAX_CHANNELS),
        ("levels", levels, 2, 2**16),
    ):
        if not low <= value <= high or value != int(value):
            raise BadInput(f"A mask has a whole number of {name}, {low} to {high:,}, not {value}.")
    rng = np.random.default_rng(seed)
    shape = (int(channels), int(nodes))
    match kind:
        case "binary":
            mask = rng.choice([-1.0, 1.0], shape)
        case "multilevel":
            mask = rng.choice(np.linspace(-1, 1, int(levels)), shape)
        case "uniform":
            mask = rng.uniform(-1, 1, shape)
        case "m-sequence":
            mask = _m_sequences(*shape, rng)
        case _:
            raise unknown("mask", str(kind), [*MASK_KINDS, *([TRAINED] if kind != TRAINED else [])])
    return mask[0] if channels == 1 else mask


def _m_sequences(channels: int, nodes: int, rng: np.random.Generator) -> NDArray[np.float64]:
    from scipy.signal import max_len_seq

    sequence = 2.0 * max_len_seq(max(2, max(nodes, channels).bit_length()))[0] - 1
    # Different shifts of one m-sequence are nearly orthogonal, so each channel gets its own.
    shifts = rng.choice(len(sequence), channels, replace=False)
    return np.stack([np.roll(sequence, shift)[:nodes] for shift in shifts])


def on_carrier(levels: NDArray[np.float64], nodes: int) -> NDArray[np.float64]:
    """A mask for a plant that must be driven by a tone: a sine, with a level for each half cycle.

    `levels` is (channels, 2 * cycles), in [-1, 1]. Both the level and the input change where the
    sine is zero, so the drive never jumps.
    """
    half_cycles = levels.shape[1] * (np.arange(nodes) + 0.5) / nodes
    envelope = 1 + CARRIER_DEPTH * levels[:, half_cycles.astype(int)]
    return envelope / (1 + CARRIER_DEPTH) * np.sin(np.pi * half_cycles)


def as_mask(mask: ArrayLike) -> NDArray[np.float64]:
    """Any mask as a finite (channels, nodes) array."""
    array = np.atleast_2d(_numbers(mask, "mask"))
    if np.ndim(mask) == 0 and array != 1:  # Meant as a count of nodes, it would act as a gain.
        raise BadInput(f"A mask is an array, not a number. Make one with make_mask({mask!r}).")
    if array.ndim != 2 or array.size == 0:
        raise BadInput(f"A mask is (nodes,) or (channels, nodes), not {np.shape(mask)}.")
    if not np.isfinite(array).all():
        raise BadInput("The mask holds a NaN or an infinity. Nothing was sent.")
    return array


def as_inputs(inputs: ArrayLike, channels: int, first_step: int = 0) -> NDArray[np.float64]:
    """Any inputs as a finite (steps, channels) array."""
    array = _numbers(inputs, "inputs")
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] != channels:
        raise BadInput(
            f"The mask has {channels} channel(s), so the inputs must be (steps, {channels}), "
            f"not {np.shape(inputs)}."
        )
    if not np.isfinite(array).all():
        row = first_step + int(np.argmin(np.isfinite(array).all(axis=1)))
        raise BadInput(
            f"Input row {row} (counting from 0) is NaN or infinite, and was not sent. "
            "Fill or cut that row."
        )
    return array


def as_node_bias(node_bias: ArrayLike | None, nodes: int) -> NDArray[np.float64]:
    """Any bias for each node as a finite (nodes,) array. None is all zeros."""
    array = np.zeros(nodes) if node_bias is None else _numbers(node_bias, "node bias")
    if array.shape != (nodes,):
        raise BadInput(f"The node bias must be ({nodes},), a value a node, not {array.shape}.")
    if not np.isfinite(array).all():
        raise BadInput("The node bias holds a NaN or an infinity. Nothing was sent.")
    return array


def with_node_bias(
    inputs: ArrayLike, mask: ArrayLike, node_bias: ArrayLike | None, gamma: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The (steps, channels) inputs and (channels, nodes) mask that add `node_bias` to gamma * J.

    A bias that is not all zeros becomes one more channel, whose input is always 1.
    """
    weights = as_mask(mask)
    block, bias = as_inputs(inputs, len(weights)), as_node_bias(node_bias, weights.shape[1])
    if not bias.any():
        return block, weights
    if not gamma:
        raise BadInput("A node bias is played through the input, so gamma cannot be 0.")
    return np.column_stack([block, np.ones(len(block))]), np.vstack([weights, bias / gamma])


def _numbers(values: ArrayLike, what: str) -> NDArray[np.float64]:
    if np.ma.is_masked(values):
        raise BadInput(f"Some values of the {what} are masked. Fill or cut them.")
    try:
        return np.asarray(values).astype(np.float64, order="C", casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise BadInput(f"The {what} must be a rectangular array of real numbers.") from error
