"""A readout in the board's integers, as firmware/core/readout.h and samples.h take it."""

import struct

import numpy as np
from numpy.typing import ArrayLike

from mgrc_hw.device import Floats
from mgrc_hw.drivers.backends.mcu.wire import MID_CODE
from mgrc_hw.drivers.readout import Readout, Samples

WEIGHT_PEAK = (1 << 15) - 1
FINE = 256
SLIDES = 0xFFFFFFFF


def quantised(weights: Floats, window: int = 1) -> tuple[Floats, Floats]:
    """Whole numbers, and for each output what one of them is worth.

    Trained weights are large and cancel, so no fixed binary point suits them. Each output's largest
    gets the whole of 16 bits, and rounding then adds less than the ADC's own does. A mean averages
    the ADC's away and not ours, so it gets 24 bits.
    """
    units = np.abs(weights).max(axis=1) / (WEIGHT_PEAK * (FINE if window > 1 else 1))
    units[units == 0] = 1
    return np.rint(weights / units[:, None]), units


def readout_table(readout: Readout, state_step: float) -> bytes:
    """`state_step` is x for one ADC code."""
    window, slides = readout.window, readout.rest is None
    whole, units = quantised(readout.weights * state_step, window)
    offsets = readout.intercept - MID_CODE * units * whole.sum(axis=1)
    rows = np.vstack(np.divmod(whole, FINE)) if window > 1 else whole
    return b"".join(
        [
            struct.pack("<3I", len(whole), window, SLIDES if slides else readout.rest),
            doubles(np.column_stack([units, offsets])),
            padded((rows + WEIGHT_PEAK + 1).astype("<u2").tobytes()),
            bytes(8 * len(whole) * window * slides),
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
