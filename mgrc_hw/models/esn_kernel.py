"""The inner loop of an echo state network, and the table that its wavelet neurons read."""

import math
from functools import cache

import numpy as np
import pywt
from numba import uintp
from numpy.typing import NDArray
from scipy import sparse

from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import inlined, kernel

Links = tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.uint64], Floats]
"""A sparse matrix as `packed` gives it."""
_MASK = np.uint64(0xFFFF)
_EXPM1_SERIES = tuple(1 / math.factorial(n) for n in range(12, 0, -1))
SYMLET = "sym8"
_LEVEL = 12
"""The table has 2^12 points to a unit of the wavelet's argument."""


def packed(matrix: sparse.csr_array) -> Links:
    """The neurons in order of their number of links, where each one's start, and the links.

    That order makes the loops' lengths easy for the processor to predict. Links are padded to
    groups of four, whose 16-bit columns take one load together.
    """
    order = np.argsort(np.diff(matrix.indptr), kind="stable")
    matrix = matrix[order]
    lengths = np.diff(matrix.indptr)
    starts = np.concatenate([[0], np.cumsum(-(-lengths // 4))])
    places = np.arange(matrix.nnz) + np.repeat(4 * starts[:-1] - matrix.indptr[:-1], lengths)
    sources, weights = np.zeros(4 * starts[-1], "<u2"), np.zeros(4 * starts[-1])
    sources[places], weights[places] = matrix.indices, matrix.data
    return order.astype(np.uint32), starts.astype(np.uint32), sources.view("<u8"), weights


@kernel
def advance(
    rows: Floats,
    inputs: Floats,
    state: Floats,
    input_weights: Floats,
    bias: Floats,
    links: Links,
    leak: float,
    wavelets: Floats,
    mother: Floats,
) -> None:
    """Write the state after each input to the start of its row, and leave the last in `state`.

    The first neurons are those of `wavelets`; see `wavelet_neurons`.
    """
    row = np.empty(len(state))
    for step in range(len(inputs)):
        for i in range(len(state)):
            row[i] = bias[i]
        for channel in range(inputs.shape[1]):
            for i in range(len(state)):
                row[i] += inputs[step, channel] * input_weights[channel, i]
        for place, neuron in enumerate(links[0]):
            row[neuron] += _received(links, state, uintp(place))
        for i in range(len(wavelets)):
            row[i] = wavelets[i, 2] * _look_up(mother, wavelets[i, 0] * row[i] + wavelets[i, 1])
        for i in range(len(wavelets), len(state)):
            row[uintp(i)] = _tanh(row[uintp(i)])
        for i in range(len(state)):
            state[i] = rows[step, i] = (1.0 - leak) * state[i] + leak * row[i]


@inlined
def _received(links: Links, state: Floats, place: int) -> float:
    # Four sums at once, since each addition has to wait for the last of its own.
    _, starts, sources, weights = links
    a = b = c = d = 0.0
    for four in range(starts[place], starts[place + uintp(1)]):
        packed, link = sources[uintp(four)], uintp(4 * four)
        a += weights[link] * state[packed & _MASK]
        b += weights[link + uintp(1)] * state[(packed >> uintp(16)) & _MASK]
        c += weights[link + uintp(2)] * state[(packed >> uintp(32)) & _MASK]
        d += weights[link + uintp(3)] * state[packed >> uintp(48)]
    return (a + b) + (c + d)


@inlined
def _tanh(x: float) -> float:
    """To 1e-15. A call of libm would keep the loop from vectorising."""
    small, m = min(max(x, -19.0), 19.0) / 32, 0.0
    for coefficient in _EXPM1_SERIES:
        m = (m + coefficient) * small
    for _ in range(6):
        m *= m + 2.0  # From exp(y) - 1 to exp(2y) - 1.
    return m / (m + 2.0)


@inlined
def _look_up(table: Floats, place: float) -> float:
    if not 0 <= place < len(table) - 1:
        return 0.0
    below = int(place)
    return table[below] + (place - below) * (table[below + 1] - table[below])


@cache
def mother() -> Floats:
    """The Symlet across its support."""
    return np.ascontiguousarray(pywt.Wavelet(SYMLET).wavefun(_LEVEL)[1])


def wavelet_neurons(count: int, width: float) -> Floats:
    """(count, 3): neuron j of M answers x with 2^(d/2) psi(2^d x / width - t).

    d = j / M and t = j / M - 1/2, and psi is the Symlet with the middle of its support at 0. A row
    holds the slope and the offset that turn x into a place in the table, and the amplitude.
    """
    d = np.arange(1, count + 1) / max(count, 1)
    offset = (len(mother()) - 1) / 2 - (d - 0.5) * 2**_LEVEL
    return np.column_stack([2 ** (d + _LEVEL) / width, offset, 2 ** (d / 2)])
