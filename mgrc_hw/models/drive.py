"""Training a delay loop's drive by gradient: its mask, a bias for each node, and eta.

At the ridge readout's optimum, the loss's gradient for the states needs no derivative of the solve.
The adjoint carries it back to the drive. docs/reference/models.md has the method.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import least_squares
from threadpoolctl import threadpool_limits

from mgrc_hw.analysis.metrics import Indices
from mgrc_hw.device import Floats
from mgrc_hw.physics import adjoint
from mgrc_hw.physics.loop import LoopParameters
from mgrc_hw.progress import progress

STEPS_AT_ONCE = 3_000_000
"""Of the model, in one iteration. A longer stream is trained on in random windows."""
WINDOWS, MAX_ITERATIONS = 4, 100_000
RATE, TRIAL_SHARE = 0.01, 0.1
INPUT_MARGIN = 1.25
"""The drive stays within the limits for inputs this many times as far out as any in training."""
LEAST_NOISE = 1e-4
"""Without any, the drive would come to rely on differences that no converter keeps."""
PENALTY = 1e-9
_CURVE_POINTS, _FITTED_SLOTS = 20, 50_000


class Drive(NamedTuple):
    """A slot gets inputs @ mask + node_bias, in units of x."""

    mask: Floats
    node_bias: Floats
    eta: float


@dataclass(frozen=True, eq=False)
class Plant:
    """What training knows of a rig, in units of x."""

    loop: LoopParameters
    """Its gamma and bias are not used."""
    room: Callable[[float], float] = lambda eta: 5.0
    """The largest drive that the guard allows at each eta."""
    etas: tuple[float, float] = (0.0, 0.0)
    """The range within which eta can be set. If it is empty, eta stays as it is."""
    latency: int = 0
    noise: float = 0.0
    drive_noise: float = 0.0
    reading_limit: float = math.inf
    drift: Callable[[Floats], Floats] | None = None
    """The most by which the node's curve may come to differ, either way."""

    @cached_property
    def tables(self) -> list[adjoint.Table]:
        """The curve, and with drift, also at each end of that."""
        peak = min(self.loop.node.peak, 10.0)
        reach = self.room(self.etas[0]) + max(self.loop.eta, self.etas[1]) * peak + 0.1
        u = np.linspace(-reach, reach, adjoint.TABLE_POINTS)
        shifts = [0 * u, self.drift(u), -self.drift(u)] if self.drift else [0 * u]
        return [adjoint.Table(self.loop.node(u) + shift, reach) for shift in shifts]


@dataclass(frozen=True, eq=False)
class Lesson:
    """A stream of (steps, channels) inputs, and a target for some of its steps or cases."""

    inputs: Floats
    spans: Indices
    """(rows, 2): each row's first step, and the step after its last."""
    targets: Floats
    washout: int
    others: Floats | None = None
    """More inputs that the drive will be given. They bound it, and teach it nothing."""

    def windows(self, most_steps: int, pieces: int, rng: np.random.Generator) -> list[slice]:
        """Of rows. Together they are all of them, or about `most_steps` long."""
        rows = len(self.spans)
        if len(self.inputs) <= most_steps:
            return [slice(part[0], part[-1] + 1) for part in np.array_split(range(rows), pieces)]
        pieces *= math.ceil(WINDOWS / pieces)
        each = max(1, rows * most_steps // (pieces * len(self.inputs)))
        return [slice(first, first + each) for first in rng.integers(rows - each + 1, size=pieces)]


class Model:
    """The loss of a drive, and its gradient. It keeps its buffers from one call to the next."""

    def __init__(self, plant: Plant, lesson: Lesson, rng: np.random.Generator) -> None:
        self.plant, self.lesson, self.rng = plant, lesson, rng
        self.steps, self.latency = adjoint.Steps.of(plant.loop), plant.latency
        self.kicks = np.empty(0)
        """For each slot of the lesson, what the rig's own states have shown the model to lack."""
        self._tapes: dict[int, adjoint.Tape] = {}
        self._noise = np.empty(0)

    def drive_of(self, drive: Drive, inputs: Floats) -> Floats:
        """A value a slot, as it arrives at the node."""
        values = np.dot(
            np.column_stack([inputs, np.ones(len(inputs))]), np.vstack(drive[:2])
        ).ravel()
        if late := self.latency:
            values[late:], values[:late] = values[:-late].copy(), 0.0
        return values

    def readings(
        self,
        drive: Drive,
        inputs: Floats,
        curve: int = 0,
        noisy: bool = True,
        tape: int = 0,
        first: int = 0,
    ) -> Floats:
        """(steps, nodes), from rest. They last until the next call with the same `tape`."""
        plant, (parts, _, lag, *_), nodes = self.plant, self.steps, len(drive.node_bias)
        values = self.drive_of(drive, inputs)
        size = len(values) * parts + lag + 1
        if tape not in self._tapes or len(self._tapes[tape].slopes) < size:
            self._tapes[tape] = adjoint.Tape(np.empty(size), np.empty(size))
        noise = self._fresh(len(values)) * (max(plant.noise, LEAST_NOISE) * noisy)
        if plant.drive_noise and noisy:
            values += plant.drive_noise * self._fresh(len(values))
        kicks, eta = self.kicks[first * nodes :][: len(values)], drive.eta * plant.loop.feedback
        adjoint.forward(
            values, noise, kicks, eta, self.steps, plant.tables[curve], self._tapes[tape], False
        )
        return self._tapes[tape].readings[lag + parts : size : parts].reshape(-1, nodes)

    def loss_and_gradient(self, drive: Drive, windows: Sequence[slice]) -> tuple[float, Drive]:
        """The logarithm of the squared error that the best readout leaves."""
        lesson, curves, played = self.lesson, len(self.plant.tables), []
        turn = int(self.rng.integers(curves))
        for tape, window in enumerate(windows):
            spans = lesson.spans[window]
            first = max(0, int(spans[0, 0]) - lesson.washout)
            inputs = lesson.inputs[first : spans[-1, 1]]
            states = self.readings(drive, inputs, (tape + turn) % curves, True, tape, first)
            played.append((inputs, spans - first, states))
        features = np.concatenate([pooled(states, spans) for _, spans, states in played])
        loss, residuals, weights = _ridge(
            features, np.concatenate([lesson.targets[w] for w in windows])
        )
        found, for_eta = np.zeros((len(drive.mask) + 1, len(drive.node_bias))), 0.0
        ends = np.cumsum([len(spans) for _, spans, _ in played])
        for tape, (inputs, spans, states) in enumerate(played):
            own = residuals[ends[tape] - len(spans) : ends[tape]]
            gradient = np.dot(_spread(own, spans, len(states)), weights.T)
            loss += _keep_within(
                states, 0.9 * self.plant.reading_limit, gradient, self.plant.loop.node.peak
            )
            flat, eta = gradient.reshape(-1), drive.eta * self.plant.loop.feedback
            for_eta += adjoint.backward(flat, eta, self.steps, self._tapes[tape])
            if late := self.latency:
                flat[:-late], flat[-late:] = flat[late:].copy(), 0.0
            found += np.column_stack([inputs, np.ones(len(inputs))]).T @ gradient
        return loss, Drive(found[:-1], found[-1], for_eta * self.plant.loop.feedback)

    def follow(self, drive: Drive, states: Floats) -> None:
        """Give these, the rig's states for the lesson, from now on. Near this drive, it then holds.

        The low-pass and the latency are fitted first, since they hold for other drives too.
        """
        readings = states[: len(self.lesson.inputs)].ravel() / drive.eta
        eta, settled = drive.eta * self.plant.loop.feedback, 2 * round(self.plant.loop.delay)
        table, first, fits = self.plant.tables[0], adjoint.Steps.of(self.plant.loop), {}

        def kicks(low_pass: Floats, played: Floats, slots: int | None = _FITTED_SLOTS) -> Floats:
            self.steps = first._replace(decay=low_pass[0], lingering=low_pass[1])
            return adjoint.kicks_towards(readings[:slots], played[:slots], eta, self.steps, table)

        for latency in {0, *range(max(0, self.plant.latency - 1), self.plant.latency + 2)}:
            self.latency = latency
            fits[latency] = least_squares(
                lambda low_pass, played: kicks(low_pass, played)[settled:],
                (first.decay, 0.0),
                bounds=((0, -0.5), (1, 1)),
                args=[self.drive_of(drive, self.lesson.inputs)],
            )
        self.latency = min(fits, key=lambda latency: fits[latency].cost)
        self.kicks = kicks(fits[self.latency].x, self.drive_of(drive, self.lesson.inputs), None)

    def forgets(self, drive: Drive) -> bool:
        """Whether the same input gives the same states, whatever came before the washout."""
        lesson, kicks, self.kicks = self.lesson, self.kicks, np.empty(0)
        washout = max(lesson.washout, 20)
        inputs = lesson.inputs[: 3 * washout + 100]
        usual = self.readings(drive, inputs, noisy=False)[washout:].copy()
        worst = 0.0
        for past in (
            inputs[::-1],
            *(np.tile(end(inputs, axis=0), (washout, 1)) for end in (np.min, np.max)),
        ):
            other = self.readings(drive, np.vstack([past, inputs]), noisy=False)[
                len(past) + washout :
            ]
            worst = max(worst, float(np.sqrt(np.mean((other - usual) ** 2))))
        self.kicks = kicks
        return worst < max(self.plant.noise, 1e-3 * float(usual.std()))

    def _fresh(self, count: int) -> Floats:
        """Drawing each iteration's noise anew would take as long as all the rest."""
        if len(self._noise) < 2 * count:
            self._noise = self.rng.standard_normal(2 * count)
        return self._noise[self.rng.integers(len(self._noise) - count + 1) :][:count]


def train_anew(
    model: Model, start: Drive, iterations: int
) -> tuple[Drive, list[tuple[int, float]]]:
    """Try `start` and a far stronger drive briefly, and go on with the better.

    A weak drive finds long memory, and a strong one sharp bends. Neither turns into the other.
    """
    spread = model.rng.uniform(-0.2, 0.8, len(start.node_bias))
    strong = Drive(start.mask / np.abs(start.mask).max(), spread, 0.5)
    brief = math.ceil(TRIAL_SHARE * iterations)
    trials = [
        (*train(model, *each), each[2])
        for each in ((start, brief, RATE), (strong, brief, 4 * RATE))
    ]
    drive, first, rate = min(trials, key=lambda trial: trial[1][-1][1])
    drive, curve = train(model, drive, max(1, iterations - 2 * brief), rate)
    return drive, [*first[3::4], *((brief + done, error) for done, error in curve)]


def train(
    model: Model, drive: Drive, iterations: int, rate: float = RATE
) -> tuple[Drive, list[tuple[int, float]]]:
    """By Adam, with a cosine decay. Also gives the training NRMSE along the way.

    The result is the latest drive that forgets its past, or failing that, the last.
    """
    plant, lesson, nodes = model.plant, model.lesson, len(drive.node_bias)
    most_steps = max(
        STEPS_AT_ONCE // (nodes * model.steps.parts),
        4 * nodes * len(lesson.inputs) // len(lesson.spans),
    )
    safe, curve, losses = _Limits(plant, lesson), [], []
    drive, kept = safe.near(drive), None
    # Between these small products, BLAS's threads spin, which on a busy computer takes far longer.
    with progress("Training the drive", iterations) as advance, threadpool_limits(1):
        adam = _adam(iterations, rate)
        next(adam)
        for iteration in range(1, iterations + 1):
            loss, gradient = model.loss_and_gradient(
                drive, lesson.windows(most_steps, len(plant.tables), model.rng)
            )
            change = adam.send(
                np.concatenate([gradient.mask.ravel(), gradient.node_bias, [gradient.eta]])
            )
            mask, bias = (
                change[: drive.mask.size].reshape(drive.mask.shape),
                change[drive.mask.size : -1],
            )
            drive = safe.near(
                Drive(drive.mask - mask, drive.node_bias - bias, drive.eta - change[-1])
            )
            losses.append(loss)
            if iteration % math.ceil(iterations / _CURVE_POINTS) == 0 or iteration == iterations:
                curve.append((iteration, math.exp(min(np.mean(losses) / 2, 100))))
                kept, losses = drive if model.forgets(drive) else kept, []
            advance(1)
    return safe.near(kept or drive, exactly=True), curve


def pooled(states: Floats, spans: Indices) -> Floats:
    """Each span's mean."""
    lengths = np.diff(spans)
    if (lengths == 1).all():
        return states[spans[:, 0]]
    edges = spans.ravel()
    sums = np.add.reduceat(states[: edges[-1]], edges[:-1], axis=0)[::2]
    return np.asarray(sums / lengths)


def _spread(values: Floats, spans: Indices, steps: int) -> Floats:
    """The transpose of `pooled`."""
    lengths, result = np.diff(spans)[:, 0], np.zeros((steps, values.shape[1]))
    inside = np.arange(lengths.sum()) + np.repeat(spans[:, 1] - lengths.cumsum(), lengths)
    result[inside] = np.repeat(values / lengths[:, None], lengths, axis=0)
    return result


def _ridge(features: Floats, targets: Floats) -> tuple[float, Floats, Floats]:
    """The loss, and two factors of its gradient for the features: residuals @ weights.T."""
    features -= features.mean(axis=0)
    targets = targets - targets.mean(axis=0)
    gram, penalty = features.T @ features, PENALTY * len(features)
    gram[np.diag_indices_from(gram)] += penalty
    weights = cho_solve(
        cho_factor(gram, check_finite=False), features.T @ targets, check_finite=False
    )
    residuals = features @ weights - targets
    error = np.sum(residuals**2) + penalty * np.sum(weights**2)
    return math.log(error / targets.size), 2 / error * residuals, weights


def _keep_within(states: Floats, limit: float, gradient: Floats, peak: float) -> float:
    """A loss for readings near the end of the converter's range. Its gradient is added."""
    if peak <= limit / 0.9 * 0.98:
        return 0.0
    beyond = (states - states.clip(-limit, limit)) / limit
    weight = 1e5 / states.size
    gradient += 2 * weight / limit * beyond
    return float(weight * np.sum(beyond**2))


def _adam(iterations: int, rate: float) -> Generator[Floats, Floats, None]:
    """Send it each gradient, and it gives the step. Rare steep ones are cut to the usual size."""
    gradient = yield np.empty(0)
    mean, square, usual = np.zeros_like(gradient), np.zeros_like(gradient), 0.0
    for count in range(1, iterations + 1):
        size = float(np.linalg.norm(gradient))
        gradient = gradient * min(1.0, 2 * (usual or size) / (size or 1))
        usual = 0.9 * (usual or size) + 0.1 * min(size, 2 * (usual or size))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        pace = rate * min(1, count / 10) * (1 + math.cos(math.pi * (count - 1) / iterations)) / 2
        gradient = (
            yield pace * mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.99**count)) + 1e-12)
        )


class _Limits:
    """Keeps a drive to what the rig can set and the guard allows."""

    def __init__(self, plant: Plant, lesson: Lesson) -> None:
        others = [] if lesson.others is None else [lesson.others / INPUT_MARGIN]
        self._plant, self._all = plant, [inputs := lesson.inputs, *others]
        # Between exact checks, the inputs that lie furthest out stand for them all.
        furthest = np.argsort(np.square(inputs).sum(axis=1))[-1000:]
        extremes = [
            inputs.argmin(axis=0),
            inputs.argmax(axis=0),
            *([furthest] if inputs.shape[1] > 1 else []),
        ]
        ends = [part[end(part, axis=0)] for part in others for end in (np.argmin, np.argmax)]
        self._outer = np.vstack([inputs[np.concatenate(extremes)], *ends])

    def near(self, drive: Drive, exactly: bool = False) -> Drive:
        low, high = self._plant.etas
        eta = min(max(drive.eta, low), high) if low < high else self._plant.loop.eta
        every, room = self._all if exactly else [self._outer], self._plant.room(eta)
        parts = [p for x in every for p in np.array_split(x, math.ceil(len(x) / 4096))]
        swing = INPUT_MARGIN * np.max(
            [np.abs(part @ drive.mask).max(axis=0) for part in parts], axis=0
        )
        share = np.minimum(1, room / (swing + np.abs(drive.node_bias) + 1e-300))
        return Drive(drive.mask * share, drive.node_bias * share, float(eta))
