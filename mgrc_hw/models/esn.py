"""The echo state network, the three variants that Wang and others compare, and their graphs.

A graph's `degree` is the mean number of links a neuron.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import combinations, count
from typing import Self

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from mgrc_hw.analysis.embedding import Embedding
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.masks import as_inputs
from mgrc_hw.models import closed_loop
from mgrc_hw.models.checks import require_long_enough, require_within, shortest_call
from mgrc_hw.models.esn_kernel import advance, mother, packed, wavelet_neurons
from mgrc_hw.models.ridge import MAX_FEATURES, RidgeReadout, check_width

DEGREE = 6
"""Links a neuron, unless `density` says otherwise."""
MAX_LINKS = 2_000_000
_STEPS_AT_ONCE = 512
REWIRING = 0.1
"""The share of a small-world group's links that are moved at random."""
NEURONS_A_BACKBONE = 100


@dataclass(repr=False, eq=False)
class EchoStateNetwork(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A sparse random reservoir with a ridge readout of its states and inputs.

        x[k] = (1 - leak) x[k-1] + leak f(W x[k-1] + W_in u[k] + W_back y[k-1] + b)

    Rows are steps in time, so their order matters, and each call starts from where `fit`
    ended. `stream` goes on from the previous call. To forecast h steps ahead, fit `series[:-h]`
    to `series[h:]`. To continue a series by itself:

    Args:
        nodes: Neurons.
        spectral_radius: The size of W's largest eigenvalue.
        input_scale: The largest weight in W_in.
        bias_scale: The largest value in b.
        leak: Below 1, each neuron keeps some of its last state.
        seed: Draws the weights.

    Examples:
        >>> wave = np.sin(0.3 * np.arange(700))
        >>> network = EchoStateNetwork(50).fit_series(wave[:600])
        >>> bool(np.allclose(network.free_run(wave[:600], 100)[:, 0], wave[600:], atol=0.05))
        True
    """

    nodes: int = 400
    _: KW_ONLY
    spectral_radius: float = 0.9
    density: float | None = None
    """The share of all possible links that exist. By default, six a neuron."""
    input_scale: float = 0.1
    bias_scale: float = 0.4
    leak: float = 1.0
    feedback_scale: float = 0.0
    """Above 0, the last output is fed back: the target in training, and its own afterwards."""
    feedback_noise: float = 0.1
    """Noise on the target that is fed back in training, over its standard deviation. Without
    any, the readout comes to rely on a signal that it cannot itself provide."""
    wavelet_share: float = 0.0
    """The share of neurons whose f is a Symlet and not tanh."""
    wavelet_width: float = 16.0
    """Stretches the Symlets. At 1 they are far steeper than tanh, and the reservoir is chaotic."""
    normalise: bool = True
    """Map the training inputs onto [-1, 1], shared out among the channels."""
    washout: int = 100
    """Rows that `fit` leaves out at the start, but never over a fifth of them. `predict` and
    `states` refuse fewer rows than that."""
    seed: int = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """X is (steps, channels), and y is (steps,) or (steps, outputs)."""
        inputs, targets = validate_data(self, X, y, multi_output=True, y_numeric=True)
        columns = np.asarray(targets, dtype=np.float64).reshape(len(targets), -1)
        self.draw(inputs, columns)
        skipped = min(self.washout, len(inputs) // 5)

        def pairs() -> Iterator[tuple[Floats, Floats]]:
            start = 0
            for block in self.features([inputs], teacher=columns):
                self.start_ = block[-1, : self.nodes].copy()
                first, stop = max(skipped - start, 0), start + len(block)
                yield block[first:], targets[start + first : stop]
                start = stop

        self.readout_ = RidgeReadout().fit_stream(pairs(), len(inputs) - skipped)
        self.start_output_ = columns[-1].copy()
        return self

    def fit_series(self, series: ArrayLike, embedding: Embedding | None = None) -> Self:
        """Learn to forecast a series one step ahead, in a way that is steady in `free_run`."""
        values = check_array(series, ensure_2d=False, ensure_min_samples=2, dtype=np.float64)
        values = values.reshape(len(values), -1)
        inputs = (embedding or Embedding()).apply(closed_loop.jittered(values, self.seed))
        return self.fit(inputs[:-1], values[1:])

    def predict(self, X: ArrayLike) -> Floats:
        """One output a step. Unless X follows the training rows, its first rows are a washout."""
        return self._alone(X, states=False)

    def states(self, X: ArrayLike) -> Floats:
        """The neurons' states, (steps, nodes), for (steps, channels) inputs."""
        return self._alone(X, states=True)

    def stream(self, *, states: bool = False) -> Callable[[ArrayLike], Floats]:
        """A function like `predict`, or like `states`, that goes on from its previous call.

        However the rows are cut into calls, the answers are those of one call with them all.
        """
        check_is_fitted(self, "readout_")
        waiting: list[Floats] = []
        blocks = self.features(waiting.pop() for _ in count())
        shape = (self.nodes,) if states else self.readout_.coef_.shape[:-1]

        def step(X: ArrayLike) -> Floats:
            waiting.append(inputs := validate_data(self, X, reset=False, dtype=np.float64))
            answers = np.empty((len(inputs), *shape))
            for start in range(0, len(inputs), _STEPS_AT_ONCE):
                block = next(blocks)
                part = block[:, : self.nodes] if states else self._read(block)
                answers[start : start + len(block)] = part.reshape(-1, *shape)
            return answers

        return step

    def free_run(
        self, history: ArrayLike, steps: int, embedding: Embedding | None = None
    ) -> Floats:
        """(steps, channels): what follows `history`, after `fit_series` with this embedding."""
        check_is_fitted(self, "readout_")
        embedding, channels = embedding or Embedding(), self.feedback_weights_.shape[0]
        if channels * embedding.dimension != self.n_features_in_:
            raise BadInput("Running free needs a network that forecasts each of its own inputs.")
        series = as_inputs(history, channels)
        return closed_loop.free_run(self.outputs, series, steps, embedding, margin=0.1)

    def draw(self, inputs: Floats, targets: Floats) -> Self:
        """Draw the fixed weights, scaled for these (steps, channels) inputs and targets."""
        self.check_parameters()
        check_width(self.nodes + inputs.shape[1])
        rng = np.random.default_rng(self.seed)
        self.n_features_in_ = inputs.shape[1]
        self.shortest_call_ = shortest_call(self.washout, len(inputs))
        self.input_weights_ = self.input_scale * rng.uniform(-1, 1, (inputs.shape[1], self.nodes))
        self.bias_ = self.bias_scale * rng.uniform(-1, 1, self.nodes)
        matrix = self._reservoir(rng)
        self.links_ = (matrix.data, matrix.indices, matrix.indptr)
        feedback = rng.uniform(-1, 1, (targets.shape[1], self.nodes))
        self.feedback_weights_ = self.feedback_scale * feedback
        self.target_range_ = np.array([targets.min(axis=0), targets.max(axis=0)])
        self.start_, self.start_output_ = np.zeros(self.nodes), self.target_range_.mean(axis=0)
        self.target_spread_ = targets.std(axis=0)
        self.input_middle_ = self._normalise(inputs, self.input_weights_)
        self.target_middle_ = self._normalise(targets, self.feedback_weights_)
        self.wavelets_ = wavelet_neurons(round(self.wavelet_share * self.nodes), self.wavelet_width)
        return self

    @property
    def reservoir_(self) -> sparse.csr_array:
        """W."""
        return sparse.csr_array(self.links_, shape=(self.nodes, self.nodes))

    def features(self, inputs: Iterable[Floats], teacher: Floats | None = None) -> Iterator[Floats]:
        """What the readout sees for a stream of input blocks: the states, then the inputs.

        With feedback, `teacher` holds the target of each step. Without it the readout's own
        outputs go back, held within the range of the training targets.
        """
        state, fed, start = self.start_.copy(), self.start_output_, 0
        rng = np.random.default_rng([self.seed, 1])
        feedback = [self.feedback_weights_] if self.feedback_scale else []
        weights = np.vstack([self.input_weights_, *feedback])
        neurons = (float(self.leak), self.wavelets_, mother())
        fixed = (weights, self.bias_, packed(self.reservoir_), *neurons)
        for block in inputs:
            for first in range(0, len(block), _STEPS_AT_ONCE):
                part = block[first : first + _STEPS_AT_ONCE]
                rows = np.empty((len(part), self.nodes + part.shape[1]))
                rows[:, self.nodes :] = part
                given = np.subtract(part, self.input_middle_, order="C")
                if not feedback:
                    advance(rows, given, state, *fixed)
                elif teacher is not None:
                    noise = rng.standard_normal((len(part), len(fed))) * self.target_spread_
                    told = teacher[start : start + len(part)] + self.feedback_noise * noise
                    earlier, fed = np.vstack([fed, told[:-1]]), told[-1]
                    advance(rows, np.hstack([given, earlier - self.target_middle_]), state, *fixed)
                else:
                    for row, now in zip(rows, given, strict=True):
                        both = np.concatenate([now, fed - self.target_middle_])
                        advance(row[None], both[None], state, *fixed)
                        fed = np.clip(self._read(row), *self.target_range_)
                start += len(part)
                yield rows

    def outputs(self, inputs: Iterable[Floats]) -> Iterator[Floats]:
        """Blocks of (steps, outputs) for a stream of input blocks, in bounded memory."""
        return map(self._read, self.features(inputs))

    def _normalise(self, values: Floats, weights: Floats) -> Floats:
        """Scale weights as if each column spanned [-1, 1] / sqrt(columns). Return the middles."""
        if not self.normalise:
            return np.zeros(len(weights))
        low, span = values.min(axis=0), np.ptp(values, axis=0).astype(np.float64)
        share = 2 / np.sqrt(len(span))
        weights *= np.divide(share, span, out=np.zeros_like(span), where=span > 0)[:, None]
        return low + span / 2

    def _read(self, features: Floats) -> Floats:
        # Row by row, since a matrix product's rounding depends on how many rows it gets.
        weights = np.ascontiguousarray(np.atleast_2d(self.readout_.coef_))
        return np.vecdot(features[..., None, :], weights) + self.readout_.intercept_

    def _alone(self, X: ArrayLike, states: bool) -> Floats:
        answers = self.stream(states=states)(X)
        require_long_enough(self, len(answers))
        return answers

    def _graph(self, degree: float, rng: np.random.Generator) -> nx.Graph:
        return random_graph(self.nodes, degree, rng)

    def _reservoir(self, rng: np.random.Generator) -> sparse.csr_array:
        degree = DEGREE if self.density is None else self.density * (self.nodes - 1)
        # Shuffled, so that the wavelet neurons, which come first, are spread over the graph.
        order = rng.permutation(self.nodes).tolist()
        matrix = nx.to_scipy_sparse_array(self._graph(degree, rng), order, dtype=np.float64)
        matrix.data = rng.uniform(-1, 1, matrix.nnz)
        radius = np.abs(np.linalg.eigvals(matrix.toarray())).max()
        if not radius:
            raise BadInput(
                f"With {matrix.nnz} links, these {self.nodes} neurons form no loop, so they have "
                "no spectral radius to set. Raise density or nodes."
            )
        return matrix * (self.spectral_radius / radius)

    def check_parameters(self) -> None:
        require_within(
            self, whole=True, nodes=(2, MAX_FEATURES), washout=(0, np.inf), normalise=(0, 1)
        )
        require_within(
            self,
            spectral_radius=(0, 100),
            input_scale=(1e-9, 1e9),
            bias_scale=(0, 1e9),
            leak=(1e-6, 1),
            feedback_scale=(0, 1e9),
            feedback_noise=(0, 10),
            wavelet_share=(0, 1),
            wavelet_width=(0.01, 1000),
        )
        if self.density is None:
            return
        require_within(self, density=(0, 1))
        if self.density * self.nodes**2 > MAX_LINKS:
            raise BadInput(f"A reservoir has at most {MAX_LINKS:,} links. Lower density or nodes.")


@dataclass(repr=False, eq=False, kw_only=True)
class SESN(EchoStateNetwork):
    """An `EchoStateNetwork` in which some neurons are Symlet wavelets."""

    wavelet_share: float = 0.4


@dataclass(repr=False, eq=False, kw_only=True)
class CESN(SESN):
    """A composite `EchoStateNetwork`: scale-free and small-world groups, and Symlets.

    Args:
        groups: How many groups the neurons form. Links stay within a group.
        scale_free_groups: How many of those are scale-free. The rest are small-world.
    """

    groups: int = 4
    scale_free_groups: int = 2

    def check_parameters(self) -> None:
        super().check_parameters()
        require_within(self, whole=True, groups=(1, self.nodes // 2))
        require_within(self, whole=True, scale_free_groups=(0, self.groups))

    def _graph(self, degree: float, rng: np.random.Generator) -> nx.Graph:
        return composite_graph(self.nodes, degree, self.groups, self.scale_free_groups, rng)


class SHESN(EchoStateNetwork):
    """An `EchoStateNetwork` on a scale-free, highly clustered graph of tanh neurons."""

    def _graph(self, degree: float, rng: np.random.Generator) -> nx.Graph:
        return clustered_graph(self.nodes, degree, rng)


def random_graph(nodes: int, degree: float, rng: np.random.Generator) -> nx.DiGraph:
    """Each neuron feeds each other one with the same chance."""
    chance = min(1.0, degree / max(nodes - 1, 1))
    return nx.fast_gnp_random_graph(nodes, chance, _seed(rng), directed=True)


def composite_graph(
    nodes: int, degree: float, groups: int, scale_free_groups: int, rng: np.random.Generator
) -> nx.Graph:
    """Wang and others' reservoir: Barabási-Albert groups first, then Watts-Strogatz ones.

    The last group takes the neurons that are left over. One random neuron of each group is
    joined to those of all the others.
    """
    sizes = [nodes // groups] * (groups - 1)
    sizes.append(nodes - sum(sizes))
    half = max(1, round(degree / 2))
    graph = nx.disjoint_union_all(
        nx.barabasi_albert_graph(size, min(half, size - 1), _seed(rng))
        if group < scale_free_groups
        else nx.watts_strogatz_graph(size, min(2 * half, size), REWIRING, _seed(rng))
        for group, size in enumerate(sizes)
    )
    gates = np.cumsum(sizes) - sizes + rng.integers(sizes)
    graph.add_edges_from(combinations(gates.tolist(), 2))
    return graph


def clustered_graph(nodes: int, degree: float, rng: np.random.Generator) -> nx.Graph:
    """A scale-free, highly clustered reservoir, grown in the manner of Deng and Zhang's SHESN.

    Backbone neurons are all joined. Each further neuron settles at a Pareto-distributed distance
    from one of them, and links to neurons of that domain that are no further from it than the
    backbone is, preferring those with many links.
    """
    backbones, links = max(2, nodes // NEURONS_A_BACKBONE), max(1, round(degree / 2))
    graph = nx.complete_graph(backbones)
    domain = np.concatenate([np.arange(backbones), rng.integers(backbones, size=nodes - backbones)])
    place = (1 + rng.pareto(1, nodes)) * np.exp(2j * np.pi * rng.random(nodes))
    place[:backbones] = 0
    degrees = np.full(nodes, backbones - 1)
    for new in range(backbones, nodes):
        members = np.flatnonzero(domain[:new] == domain[new])
        near = members[np.abs(place[members] - place[new]) <= np.abs(place[[new]])]
        pool = near if len(near) > links else members
        chances = degrees[pool] / degrees[pool].sum()
        chosen = rng.choice(pool, min(links, len(pool)), replace=False, p=chances)
        graph.add_edges_from((new, old) for old in chosen.tolist())
        degrees[chosen] += 1
        degrees[new] = len(chosen)
    return graph


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**32))
