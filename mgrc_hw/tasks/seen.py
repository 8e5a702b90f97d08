"""Recognising training data by its content, however it was since cut, renamed or rounded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import KDTree

from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.device import Floats
from mgrc_hw.tasks.problem import Layout, Stream

EXACT, ROUNDED = 1e-5, 3e-3
"""In standard deviations: how far a copy may be off, and one that was saved with fewer digits."""
SHORTEST = {EXACT: 32, ROUNDED: 200}
"""How often a stretch must change while it matches. A chaotic orbit retraces itself briefly."""
ROUNDED_SHARE = 0.25
"""Cases count as rounded copies only if this share are, since a few may be that close by chance."""
_WINDOW, _MOST_OFFSETS, _PROJECTIONS = 32, 200, 8


@dataclass(frozen=True, eq=False)
class Seen:
    """A sketch of the rows that were trained on: a number for each step, or a few for each case."""

    middle: Floats
    weights: Floats
    sketch: Floats

    @classmethod
    def of(cls, layout: Layout, stream: Stream, targets: Floats, rows: Indices) -> "Seen":
        parts = _contents(layout, stream, targets, rows)
        values = np.concatenate(parts)
        spread = values.std(axis=0) * np.sqrt(values.shape[1])
        # Unequal, so that exchanged or opposite channels do not give the same sum.
        weights = (1 + np.sin(1 + np.arange(len(spread))) / 3) / np.where(spread, spread, np.inf)
        blank = cls(values.mean(axis=0), weights, np.empty(0))
        return cls(blank.middle, weights, blank._sketch(stream, parts).astype(np.float32))

    def among(self, layout: Layout, stream: Stream, targets: Floats, rows: Indices) -> Indices:
        """Those of another stream's `rows` that were trained on."""
        if not len(rows):
            return rows
        new = self._sketch(stream, _contents(layout, stream, targets, rows))
        return rows[(_stretches if stream.cases is None else _cases)(self.sketch, new)]

    def _sketch(self, stream: Stream, parts: Sequence[Floats]) -> Floats:
        traces = [(part - self.middle) @ self.weights for part in parts]
        if stream.cases is None:
            return traces[0]
        phases = np.sqrt(2 + np.arange(_PROJECTIONS))[:, None]
        return np.array(
            [
                [len(x), *np.sin(phases * (1 + np.arange(len(x))) ** 2) @ x / np.sqrt(len(x))]
                for x in traces
            ]
        )


def _contents(layout: Layout, stream: Stream, targets: Floats, rows: Indices) -> list[Floats]:
    """A case is its inputs, whatever its label. A step is its inputs and targets together, so that
    a new measurement under the same drive is new data."""
    inputs = stream.inputs[:, : stream.inputs.shape[1] // layout.embedding.dimension]
    if stream.cases is not None:
        return [inputs[start:stop] for start, stop in stream.cases[rows]]
    return [targets[rows] if layout.horizon else np.hstack([inputs[rows], targets[rows]])]


def _cases(old: Floats, new: Floats) -> np.ndarray:
    tree = KDTree(old := np.unique(old, axis=0))
    distance, nearest = tree.query(new, p=np.inf)
    # Cases from a quiet rig differ little, but a copy is far nearer still.
    rounded = distance < np.minimum(ROUNDED, tree.query(old, [2], p=np.inf)[0][nearest, 0] / 10)
    return np.asarray((distance < EXACT) | (rounded & (rounded.mean() >= ROUNDED_SHARE)))


def _stretches(old: Floats, new: Floats) -> np.ndarray:
    found = np.zeros(len(new), dtype=bool)
    for offset in _offsets(old, new):
        first, stop = max(0, offset), min(len(new), len(old) + offset)
        part = new[first:stop]
        off = np.abs(part - old[first - offset : stop - offset])
        changes = np.cumsum(np.abs(np.diff(part, prepend=part[0])) > 0)
        for tolerance, shortest in SHORTEST.items():
            edges = np.flatnonzero(np.diff(off < tolerance, prepend=False, append=False))
            starts, ends = edges.reshape(-1, 2).T
            long = changes[ends - 1] - changes[starts] >= min(shortest, 0.9 * changes[-1] + 16)
            for start, end in zip(starts[long], ends[long], strict=True):
                found[first + start : first + end] = True
    return found


def _offsets(old: Floats, new: Floats) -> list[int]:
    """The shifts at which most windows of the two agree."""
    if min(len(old), len(new)) < _WINDOW:
        return []
    # Every stretch of two windows holds one of these.
    stride = _WINDOW if len(old) > 10_000 else 1
    anchors = sliding_window_view(old, _WINDOW)[::stride, ::4]
    anchors, places = np.unique(anchors, axis=0, return_index=True)
    tree, windows = KDTree(anchors), sliding_window_view(new, _WINDOW)[:, ::4]
    votes: Counter[int] = Counter()
    for start in range(0, len(windows), 100_000):
        block = windows[start : start + 100_000]
        distance, nearest = tree.query(block, p=np.inf, distance_upper_bound=ROUNDED)
        hits = np.flatnonzero(np.isfinite(distance) & (np.ptp(block, axis=1) > 0))
        votes.update((start + hits - stride * places[nearest[hits]]).tolist())
    return [offset for offset, _ in votes.most_common(_MOST_OFFSETS)]
