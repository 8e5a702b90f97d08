"""Choosing an embedding by the improved C-C method of Lu, Cai and Jiang.

C(m, r, t) is the share of pairs of m-dimensional delay vectors, at lag t, that lie within r of
each other in every coordinate. S = C(m, r, t) - C(1, r, t)^m vanishes if samples t apart are
independent. S1 takes it over the whole series; S2, as the original method does, averages it over
the t series that take every t-th sample.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray
from scipy.signal import find_peaks

from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.physics.compiler import kernel

DIMENSIONS = np.arange(2, 6)
RADII = np.array([0.5, 1.0, 1.5, 2.0])
"""In standard deviations of the series."""
FEWEST_SAMPLES, MOST_SAMPLES = 200, 3000
MAX_LAG = 200
MAX_DIMENSION = 10
_SHORTEST_SUBSERIES = 12
_NOISE = 0.025
"""|S1 - S2| reaches about half of this by chance, at the longest lags."""

Bits = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class CCStatistics:
    s1: Floats
    """(lags, dimensions, radii), from lag 1."""
    s2: Floats

    @property
    def spread(self) -> Floats:
        """At each lag, the range of S1 over the radii. Its first minimum is the lag to use."""
        return np.ptp(self.s1, axis=2).mean(axis=1)

    @property
    def difference(self) -> Floats:
        """At each lag, |S1 - S2|. It peaks at the mean orbital period, the window to span."""
        return np.abs((self.s1 - self.s2).mean(axis=(1, 2)))

    @property
    def embedding(self) -> Embedding:
        """The lag, and enough dimensions to span the window.

        A series that shows no period gets three dimensions. If it also loses half its dependence
        within three samples, it is a map, whose first minimum is only noise: its lag is 1.
        """
        spread, difference = self.spread, self.difference
        minima = find_peaks(-spread)[0]
        lag = int(minima[0] if len(minima) else spread.argmin()) + 1
        periods = find_peaks(difference, prominence=max(_NOISE, difference.max() / 3))[0]
        if not len(periods):
            return Embedding(3, 1 if spread[:3].min() < spread.max() / 2 else lag)
        return Embedding(min(max(round((periods[0] + 1) / lag) + 1, 2), MAX_DIMENSION), lag)


def cc_statistics(series: Floats, max_lag: int = MAX_LAG) -> CCStatistics:
    """Of a flat series, or of its last 3,000 samples, at lags up to a twelfth of its length."""
    values = np.asarray(series, dtype=np.float64)[-MOST_SAMPLES:]
    if len(values) < FEWEST_SAMPLES or not np.isfinite(values).all() or not np.ptp(values):
        raise BadInput(
            f"The C-C method needs {FEWEST_SAMPLES} or more finite samples that are not all equal, "
            f"and was given {len(values):,}. State the embedding, or record more."
        )
    near = _near_pairs(values)
    lags = range(1, min(max_lag, len(values) // _SHORTEST_SUBSERIES) + 1)
    s1 = [_dependence(near, lag, 1) for lag in lags]
    s2 = [_dependence(near, lag, lag) for lag in lags]
    return CCStatistics(np.array(s1), np.array(s2))


def _near_pairs(values: Floats) -> Bits:
    """Bit k of row [r, i] says that samples i and i + k lie within radius r.

    Two delay vectors are near if each coordinate is, so C is a count of the bits that rows
    i, i + t, i + 2t... have in common, 64 pairs to an instruction.
    """
    words = -(-len(values) // 64)
    padded = np.concatenate([values, np.full(64 * words, np.inf)])
    radii = values.std() * RADII[:, None]
    rows = []
    for i, value in enumerate(values):
        near = np.abs(padded[i : i + 64 * words] - value) <= radii
        near[:, 0] = False
        rows.append(_packed(near))
    return np.stack(rows, axis=1)


def _dependence(near: Bits, lag: int, parts: int) -> Floats:
    """(dimensions, radii): the mean of S over `parts` interleaved series."""
    offsets = _packed(np.arange(64 * near.shape[2]) % parts == 0)
    pairs, vectors = _count(near, offsets, lag, parts, DIMENSIONS[-1])
    c = pairs / (vectors * (vectors - 1) / 2)
    return (c[1:] - c[0] ** DIMENSIONS[:, None, None]).mean(axis=2)


@kernel
def _count(near: Bits, offsets: Bits, lag: int, parts: int, most: int) -> tuple[Floats, Floats]:
    """Near pairs at the given offsets, and vectors: both (dimensions from 1, radii, parts)."""
    radii, samples, words = near.shape
    pairs, vectors = np.zeros((most, radii, parts)), np.zeros((most, radii, parts))
    common = np.empty(words, np.uint64)
    for radius in range(radii):
        for i in range(samples):
            for word in range(words):
                common[word] = offsets[word]
            for m in range(min(most, (samples - 1 - i) // lag + 1)):
                row, total = i + m * lag, np.uint64(0)
                for word in range(words):
                    common[word] &= near[radius, np.uint64(row), word]
                    total += _ones(common[word])
                pairs[m, radius, i % parts] += total
                vectors[m, radius, i % parts] += 1
    return pairs, vectors


@intrinsic
def _ones(context: Any, word: Any) -> Any:
    """The processor's own count of set bits."""
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


def _packed(flags: NDArray[np.bool_]) -> Bits:
    return np.packbits(flags, axis=-1).view(np.uint64)
