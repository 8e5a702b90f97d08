"""Least squares on the exact model, from starts that may be poor, and how sure its result is."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares
from scipy.special import stdtrit

from mgrc_hw.analysis.identification import curve
from mgrc_hw.analysis.identification.model import Hold, Model, Parameters, Shape
from mgrc_hw.device import Floats
from mgrc_hw.physics.nonlinearity import Nonlinearity

ROUGH_STEP, FINE_STEP = 0.05, 0.0125
"""Of the integration, in time constants, or in pairs of the drive's levels if that is less."""
LEAST_TIME_CONSTANT = 0.1
"""In samples. A node that is faster has no dynamics that the record could show."""
ROUGH_SAMPLES, ROUGH_DELAYS = 6000, 6
"""The kind of loop is settled on this much of the record, whichever is more."""
HELD_HANDICAP, CLEAR_WIN = 1.01, 0.7
CLOCKED_HANDICAP, CLOCKED_STEPS = 1.02, 4
"""For a drive that steps between samples: how much better it must fit, and the least steps."""
LONGEST_LEVEL_SLOTS = 10
HOPELESS = 0.4
"""A residual, as a share of the spread, that no refinement will mend."""
LOGARITHMIC = np.isin(Parameters._fields, ("p", "scale", "time_constant"))
"""These are fitted as logarithms."""
PRIOR = np.array(Parameters(1e3, 1e3, 3, 10, 10, 1e3, 1e3, 1e3, 0.1))
"""Standard deviations about the start, or about 0 for `zero`, with signals of unit spread. They
matter only in directions that the record leaves open."""
TIMING = np.isin(Parameters._fields, ("gamma", "time_constant", "delay", "latency"))
"""These mean the same whatever the curve is."""
BLOCKS = 16
KNOTS = 33
MISFIT_SHAPES = 16
"""The misfit that shows is taken as the sum of this many shapes of like size. One more of them
may look just like a change of a parameter, and so not show."""
_FLAT = Nonlinearity(np.zeros_like)


@dataclass(frozen=True, eq=False)
class Solution:
    model: Model
    parameters: Parameters
    residual: Floats
    delay_doubt: float = 0.0
    """How much the delay would differ in a continuous loop, if that fits nearly as well."""

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.mean(self.residual**2)))

    @property
    def white(self) -> float:
        """The RMS of the residual that is independent from reading to reading."""
        return float(np.std(np.diff(self.residual, 2)) / np.sqrt(6))

    @property
    def slow(self) -> float:
        """The rest, less the noise that comes back round the loop, smoothed and so weaker."""
        return math.sqrt(max(self.rms**2 - 2 * self.white**2, 0))

    @property
    def spread(self) -> float:
        return max(float(self.model.node[self.model.scored].std()), 1e-9)

    @property
    def chance(self) -> float:
        """The sum of squares that one more free value would explain. Slow noise gives it more."""
        length = math.ceil(min(2 * self.parameters.time_constant, len(self.residual) / BLOCKS))
        blocks = self.residual[: len(self.residual) // length * length].reshape(-1, length)
        return max(float(np.mean(blocks.sum(axis=1) ** 2)) / length, self.rms**2)

    def covered(self) -> curve.Span:
        """The range of w, without the outermost sample's worth at each end."""
        model = self.model
        w = model.run(self.parameters)[1][model.scored.start * model.steps :]
        low, high = np.quantile(w, [model.steps / len(w), 1 - model.steps / len(w)])
        return float(low), float(max(high, low + 1e-6))


def encode(parameters: Parameters) -> Floats:
    values = np.array(parameters)
    values[LOGARITHMIC] = np.log(values[LOGARITHMIC])
    return values


def decode(values: Floats) -> Parameters:
    return Parameters(*np.exp(values, out=values.copy(), where=LOGARITHMIC).tolist())


def jacobian(model: Model, parameters: Parameters, which: np.ndarray | slice = np.s_[:]) -> Floats:
    """Of the residual, with respect to the encoded parameters."""
    values, here, step = encode(parameters), model.residual(parameters), 1e-6
    return np.column_stack(
        [(model.residual(decode(values + step * unit)) - here) / step for unit in np.eye(9)[which]]
    )


def refine(
    drive: Floats, node: Floats, starts: list[Parameters], clocks: list[Hold], free: bool = False
) -> Solution:
    """The best fit, continuous or held. The drive is already shifted by most of its latency."""
    start = starts[0]
    rough_length = max(ROUGH_SAMPLES, math.ceil(ROUGH_DELAYS * start.delay))
    model = _model(drive[:rough_length], node[:rough_length], start)
    fits = (freed(model, s, 1e-2) if free else _descend(model, s, 1e-2) for s in starts)
    best = min(fits, key=lambda s: s.rms)
    if (
        best.rms > HOPELESS * np.std(model.node)
        or best.parameters.time_constant < LEAST_TIME_CONSTANT
    ):
        return best
    holds = [Hold()]
    if clocks:
        clocked = min((_with_levels(best, clock) for clock in clocks), key=lambda s: s.rms)
        clock = clocked.model.levels
        assert clock
        # The slot of a held loop is a sample, or a whole fraction of a drive level.
        slots = clock.slot / np.arange(1, LONGEST_LEVEL_SLOTS + 1)
        holds += [Hold(slot, clock.phase) for slot in slots[slots > 1.5]]
        if CLOCKED_HANDICAP * clocked.rms < best.rms:
            best = _descend(clocked.model, clocked.parameters, 1e-2)
    trials = sorted((_as_held(best, hold) for hold in holds), key=lambda s: s.rms)
    # A free curve has bent itself to suit the continuous loop, which spoils that ranking.
    held = [_descend(s.model, s.parameters, 1e-2) for s in (trials if free else trials[:3])]
    # With many samples a slot the two kinds differ little, and a near tie goes to the simpler.
    continuous, best = (
        best,
        min([best, *held], key=lambda s: s.rms * (HELD_HANDICAP if s.model.hold else 1)),
    )
    found = best.parameters
    whole, steps = _model(drive, node, found), _steps(found, FINE_STEP, best.model.levels)
    whole = replace(
        best.model, drive=drive, node=node, first=whole.first, scored=whole.scored, steps=steps
    )
    widths = {1.0, max(1.0, min(found.time_constant, found.delay / 2))}
    models = [replace(whole, smoothing=width) for width in widths]
    final = _descend(min(models, key=lambda m: np.std(m.residual(found))), found, 1e-6)
    contested = best.rms > CLEAR_WIN * continuous.rms
    return replace(final, delay_doubt=contested * abs(found.delay - continuous.parameters.delay))


def refit(drive: Floats, node: Floats, known: Parameters, held: bool, shape: Shape) -> Solution:
    """The best fit near parameters that are already known, to a record with a value a slot."""
    model = replace(_model(drive, node, known), hold=Hold() if held else None, shape=shape)
    return _descend(model, known, 1e-3)


def reshaped(solution: Solution, shape: Shape, start: Parameters) -> Solution:
    """The best fit of the same kind of loop with another family of curves."""
    found = _descend(replace(solution.model, shape=shape, free=False), start, 1e-6)
    return replace(found, delay_doubt=solution.delay_doubt)


def freed(model: Model, start: Parameters, tolerance: float = 1e-6) -> Solution:
    """The best fit with a curve of any shape."""
    start = start._replace(eta=1, scale=1, offset=0, zero=0)
    model = replace(model, shape=curve.only(_FLAT), free=True)
    first = next(_free_steps(Solution(model, start, model.residual(start)), [0.0]))
    return _descend(first.model, start, tolerance)


def _model(drive: Floats, node: Floats, start: Parameters) -> Model:
    reach = math.ceil(min(3 + abs(start.latency) + start.time_constant, len(node) / 10))
    first = min(math.ceil(start.delay) + reach, len(node) // 2)
    # In the first round, the delayed signal can only be interpolated by straight lines.
    skipped = first + reach + (first if len(node) > 8 * first else 0)
    scored = slice(skipped, len(node) - reach)
    return Model(drive, node, None, first, scored, _steps(start, ROUGH_STEP))


def _steps(parameters: Parameters, step: float, levels: Hold | None = None) -> int:
    """A node that settles within a sample needs no finer steps than one that just does."""
    shortest = min(parameters.time_constant, 2 * levels.slot if levels else math.inf)
    return max(math.ceil(1 / (step * max(shortest, 1))), CLOCKED_STEPS if levels else 1)


def _with_levels(solution: Solution, clock: Hold) -> Solution:
    steps = _steps(solution.parameters, ROUGH_STEP, clock)
    model = replace(solution.model, levels=clock, steps=steps)
    return Solution(model, solution.parameters, model.residual(solution.parameters))


def _as_held(continuous: Solution, hold: Hold) -> Solution:
    """A held sample is, on average, half a slot younger than the delay says."""
    model = replace(continuous.model, hold=hold)
    delay = continuous.parameters.delay + hold.slot / 2
    parameters = continuous.parameters._replace(delay=delay)
    return Solution(model, parameters, model.residual(parameters))


def _bounds(model: Model, start: Parameters) -> tuple[Floats, Floats]:
    reach, (least_p, most_p) = len(model.node) - model.scored.stop, curve.P_RANGE
    shortest = max(1.0, start.delay / 2, model.hold.slot if model.hold else 0)
    low = encode(Parameters(-1e3, -1e4, least_p, 1e-3, 0.02, shortest, -reach, -1e4, -1e4))
    longest = max(model.first, shortest + 1)
    return low, encode(Parameters(1e3, 1e4, most_p, 1e5, 1e5, longest, reach, 1e4, 1e4))


def _linearised(solution: Solution) -> tuple[Floats, Floats, curve.Span]:
    """The spline's weights, and how they and the residual move with the timing, in that order."""
    model, parameters, span = solution.model, solution.parameters, solution.covered()
    w = model.run(parameters)[1]
    columns = curve.responses(model, parameters, w, span, curve.PIECES)
    # The little that lies outside the span stays as the present curve has it.
    inside = model.shape(parameters.p)(np.clip(w, *span))
    inside[: model.first * model.steps] = 0
    targets = np.column_stack(
        [
            solution.residual + model.filtered(inside, parameters),
            jacobian(model, parameters, TIMING),
        ]
    )
    weights = curve.smoother(columns, targets[:, 0]) @ (columns.T @ targets)
    return weights, targets - columns @ weights, span


def _free_steps(solution: Solution, shares: list[float]) -> Iterator[Solution]:
    """Shares of a Gauss-Newton step. The curve enters linearly, so each has its best one."""
    weights, rest, span = _linearised(solution)
    step = -np.linalg.lstsq(rest[:, 1:], rest[:, 0], rcond=1e-7)[0]
    step[~np.isfinite(step)] = 0  # Through a flat curve, the timing has no effect to divide by.
    for share in shares:
        values = encode(solution.parameters)
        values[TIMING] += share * step
        parameters = decode(np.clip(values, *_bounds(solution.model, solution.parameters)))
        node = curve.spline(weights @ np.r_[1, share * step], span)
        model = replace(solution.model, shape=curve.only(node))
        yield Solution(model, parameters, model.residual(parameters))


def free_variance(solution: Solution) -> Floats:
    """Of the encoded parameters, where the curve is not known beforehand."""
    slopes, variance = _linearised(solution)[1][:, 1:], np.zeros(len(TIMING))
    variance[TIMING] = solution.chance * np.diag(_inverse(slopes.T @ slopes))
    return variance


def _descend(model: Model, start: Parameters, tolerance: float) -> Solution:
    if model.free:
        best = Solution(model, start, model.residual(start))
        for _ in range(12):
            trials = _free_steps(best, [1.0, 0.4, 0.1, 0.0])
            before, best = best, next((s for s in trials if s.rms < best.rms), best)
            if best.rms >= (1 - max(tolerance / 2, 1e-3)) * before.rms:
                break
        return best
    low, high = _bounds(model, start)
    values = np.clip(encode(start), low + 1e-3, high - 1e-3)
    centre = np.r_[values[:-1], 0.0]
    weight = min(np.std(model.residual(decode(values))), 0.01) / PRIOR
    result = least_squares(
        lambda x: np.r_[model.residual(decode(x)), weight * (x - centre)],
        values,
        lambda x: np.vstack([jacobian(model, decode(x)), np.diag(weight)]),
        bounds=(low, high),
        x_scale="jac",
        ftol=tolerance,
        xtol=1e-12,
        gtol=None,
        max_nfev=20,
    )
    return Solution(model, decode(result.x), result.fun[: -len(values)])


@dataclass(frozen=True, eq=False)
class Appraisal:
    covariance: Floats
    """Of the encoded parameters. 1.96 of its standard deviations make a 95% interval."""
    misfit: float
    """The RMS of the residual that a freer model would explain."""


def appraise(solution: Solution) -> Appraisal:
    model, parameters, residual = solution.model, solution.parameters, solution.residual
    slopes = jacobian(model, parameters)
    prior = np.diag((solution.rms / PRIOR) ** 2)
    information = slopes.T @ slopes + prior
    inverse = _inverse(information)
    misfit = _misfit(solution, slopes)
    finer = replace(model, steps=2 * model.steps).residual(parameters)
    # The integration is of second order, so halving its step removes three quarters of its error.
    numerical = inverse @ slopes.T @ (finer - residual) / 0.75
    covariance = (
        _jackknife(slopes, residual, information)
        + inverse @ prior @ inverse * solution.rms**2
        + inverse * misfit**2 * len(residual) / MISFIT_SHAPES
        + np.outer(numerical, numerical)
    )
    return Appraisal(covariance, misfit)


def _jackknife(slopes: Floats, residual: Floats, information: Floats) -> Floats:
    """Residuals are correlated, so the scatter is that of leaving out whole stretches in turn."""
    shifts = np.array(
        [
            _inverse(information - part.T @ part) @ (part.T @ rest)
            for part, rest in zip(
                np.array_split(slopes, BLOCKS), np.array_split(residual, BLOCKS), strict=True
            )
        ]
    )
    return shifts.T @ shifts * (stdtrit(BLOCKS - 1, 0.975) / 1.96) ** 2 * (BLOCKS - 1) / BLOCKS


def _inverse(information: Floats) -> Floats:
    """Directions without information get a huge variance, where a pseudo-inverse gives none."""
    size = np.sqrt(np.abs(np.diag(information))) + 1e-150
    scales = np.outer(size, size)
    return np.linalg.inv(information / scales + 1e-13 * np.eye(len(size))) / scales


def _misfit(solution: Solution, slopes: Floats) -> float:
    """Let the transfer curve take any shape, and the readings pass through a second filter."""
    model, parameters, residual = solution.model, solution.parameters, solution.residual
    w = model.run(parameters)[1]
    shapes = curve.responses(model, parameters, w, solution.covered(), KNOTS - 3)
    modelled = model.node[model.scored] - residual
    lag = max(1, round(parameters.time_constant / 10))
    padded = np.pad(modelled, 2 * lag, mode="edge")
    neighbours = [padded[k * lag :][: len(modelled)] for k in range(5)]
    columns = np.column_stack([shapes, slopes, *neighbours])
    columns /= np.linalg.norm(columns, axis=0) + 1e-150
    explained = np.sum((columns @ np.linalg.lstsq(columns, residual, rcond=1e-7)[0]) ** 2)
    chance = 1.5 * KNOTS * solution.chance
    return float(np.sqrt(max(explained - chance, 0) / len(residual)))
