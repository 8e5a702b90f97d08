"""A readout in the board's integers, as firmware/core/readout.h and samples.h take it."""

import struct

import numpy as np
from numpy.typing import ArrayLike

from mgrc_hw.device import Floats
from mgrc_hw.drivers.backends.mcu.wire import MID_CODE
from mgrc_hw.drivers.readout import Readout, Samples

WEIGHT_PEAK = (1 << 15) - 1
SLIDES = 0xFFFFFFFF


def quantised(weights: Floats) -> tuple[Floats, Floats]:
    """Whole numbers, and for each output what one of them is worth.

    A trained drive's weights are large and cancel, so no fixed binary point suits them. Each
    output's largest weight gets the whole 16 bits. Rounding then adds less than the ADC's does.
    """
    units = np.abs(weights).max(axis=1) / WEIGHT_PEAK
    units[units == 0] = 1
    return np.rint(weights / units[:, None]), units


def readout_table(readout: Readout, state_step: float, open_ended: bool = False) -> bytes:
    """`state_step` is x for one ADC code. An `open_ended` mean goes on until the board ends it."""
    whole, units = quantised(readout.weights * state_step)
    offsets = readout.intercept - MID_CODE * units * whole.sum(axis=1)
    slides = readout.rest is None
    head = len(whole), 0 if open_ended else readout.window, SLIDES if slides else readout.rest
    return b"".join(
        [
            struct.pack("<3I", *head),
            doubles(np.column_stack([units, offsets])),
            padded((whole + WEIGHT_PEAK + 1).astype("<u2").tobytes()),
            bytes(8 * len(whole) * readout.window * slides),
        ]
    )


def samples_table(samples: Samples, levels: Floats, free_steps: int = 0) -> bytes:
    """`levels` is what the board is sent for an input of 1, on each channel."""
    embedding, history = samples.embedding, samples.history
    recent = np.maximum(np.arange(len(history) - embedding.span, len(history)), 0)
    return b"".join(
        [
            struct.pack("<4I", len(samples.low), embedding.dimension, embedding.lag, free_steps),
            doubles(np.column_stack([samples.low, samples.high])),
            doubles(np.column_stack([samples.scale * levels, samples.shift * levels])),
            doubles(history[recent]),
        ]
    )


def doubles(values: ArrayLike) -> bytes:
    return np.asarray(values, "<f8").tobytes()


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)
