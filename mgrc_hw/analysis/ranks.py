"""How many dimensions a reservoir's states span."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree

from mgrc_hw.device import Floats

RANK_TOLERANCE = 0.01
"""A singular value counts if it is above this share of the kernel matrix's largest."""


@dataclass(frozen=True, eq=False)
class Ranks:
    """After Legenstein and Maass (2007). A good reservoir has a high first and a low second."""

    kernel: int
    """The dimensions spanned by the states after unrelated inputs."""
    generalisation: int
    """The dimensions spanned after inputs that end alike."""
    kernel_spectrum: Floats
    generalisation_spectrum: Floats


def ranks(unrelated: Floats, ending_alike: Floats) -> Ranks:
    """Both are (streams, nodes): the state at the end of each stream."""
    first, second = (linalg.svdvals(x - x.mean(axis=0)) for x in (unrelated, ending_alike))
    first, second = first / (first[0] or 1), second / (first[0] or 1)
    kernel, alike = (int(np.sum(spectrum > RANK_TOLERANCE)) for spectrum in (first, second))
    # Streams that end alike are some of all streams, so only sampling error can span more.
    return Ranks(kernel, min(alike, kernel), first, second)


def ranks_of_record(inputs: Floats, states: Floats, tail: int) -> Ranks:
    """The same from one record, whose inputs nobody chose to end alike.

    Each state is compared with the one whose last `tail` inputs are nearest. The inputs are near,
    not equal, so the states' linear response to what difference is left is taken out.
    """
    endings = np.lib.stride_tricks.sliding_window_view(inputs, tail)
    states = states[tail - 1 :]
    rows = np.unique(np.linspace(0, len(states) - 1, 5000).astype(int))
    endings, states = endings[rows], states[rows]
    pair = KDTree(endings).query(endings, 2)[1]
    other = np.where(pair[:, 0] == np.arange(len(rows)), pair[:, 1], pair[:, 0])
    step, change = endings - endings[other], states - states[other]
    change -= step @ linalg.lstsq(step, change)[0]
    return ranks(states, change / np.sqrt(2))
