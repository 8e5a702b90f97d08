"""From a record to parameters with their uncertainties, or to the reason why there are none."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

from mgrc_hw.analysis.identification import curve
from mgrc_hw.analysis.identification.estimate import Estimate
from mgrc_hw.analysis.identification.model import Parameters, Shape
from mgrc_hw.analysis.identification.refine import (
    LOGARITHMIC,
    Appraisal,
    Solution,
    appraise,
    free_variance,
    freed,
    refine,
    reshaped,
)
from mgrc_hw.analysis.identification.search import clocks, coarsen, correlate, onset, search
from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.physics.nonlinearity import SIN2, TANH, Nonlinearity, mackey_glass, table

NAMES = (
    *("eta", "gamma", "p", "scale_v", "time_constant_s"),
    *("delay_s", "latency_s", "offset_v", "zero_v"),
)
"""Of the `Parameters`, in volts and seconds."""
MIN_SAMPLES, MAX_SAMPLES = 200, 20_000_000
FITTED_SAMPLES, FITTED_TIME_CONSTANTS, FITTED_DELAYS = 40_000, 4000, 20
"""A record is cut to the shorter of the first two, but to no less than the third."""
FINEST_SAMPLE = 0.02
"""In time constants. Faster samples are merged, in a long record."""
MAX_MISFIT, MAX_RESIDUAL = 0.04, 0.25
"""As shares of the node's standard deviation: without noise, and with it."""
MAX_RELATIVE_STDERR = 0.05
MAX_CLIPPED = 0.003
"""As a share of the samples."""
LEAST_BEND = 0.15
"""How far the curve must have fallen below its tangent for p and the scale to mean anything."""
LEAST_CURVATURE = 0.02
"""The same for another family: its distance from a straight line, as a share of its spread."""
NEGLIGIBLE, NEAR = 0.001, 0.1
"""A family's distance from the measured curve, as a share of the spread: one at which it is the
curve however faint the noise, and one at which it still says what eta and the scale mean."""
POINTS = 401


@dataclass(frozen=True)
class Stated:
    """What a bench says of its node. It settles conventions and ties, and nothing else."""

    node: Nonlinearity | None = None
    scale_v: float = 1.0
    bias_v: float = 0.0


class UnusableRecord(BadInput):
    """No parameters can honestly be given for this record."""


@dataclass(frozen=True, eq=False)
class LoopFit:
    parameters: dict[str, Estimate]
    """There is a p only if the curve is Mackey-Glass, or near it."""
    node: Nonlinearity
    measured: bool
    """True if no family fits to the noise, so that `node` is a table of what was measured."""
    family: str | None
    """The kind of curve that gives eta, the scale and the offsets their meaning."""
    covered: curve.Span
    """The range of the node's input that the record visits, in units of x."""
    gamma_per_v: Estimate
    """gamma / scale: the dimensionless gamma of a unit input that is played as 1 V."""
    held: bool
    """True if the feedback is one held sample a slot."""
    residual_share: float
    """The residual's RMS over the node's standard deviation."""
    misfit_share: float
    """The part of that which is the model's fault, not noise."""
    white_v: float
    """The RMS of the part that is independent from reading to reading."""
    time_s: Floats
    node_v: Floats
    residual_v: Floats
    curve_input_v: Floats
    """The delayed reading + gamma * drive + the stated bias. No convention enters it."""
    curve_v: Floats
    """The reading at which the node would settle, by `node`."""
    curve_measured_v: Floats
    """The same if the curve may take any shape."""
    curve_family_v: Floats | None

    @property
    def undetermined(self) -> list[str]:
        return [name for name, estimate in self.parameters.items() if estimate.value is None]


def identify(
    drive_v: Floats,
    node_v: Floats,
    interval_s: float,
    *,
    slots: bool = False,
    stated: Stated | None = None,
) -> LoopFit:
    """Fit a delay loop and its node's curve to evenly spaced samples, with no starting guess.

    With `slots`, each drive value was held for the interval that ends at its reading. Otherwise
    both were sampled at once, and where the drive steps is known only to within an interval.
    """
    _screen(node_v)
    drive_unit, node_unit = float(np.std(drive_v)) if np.ptp(drive_v) else 1.0, float(node_v.std())
    drive, node = drive_v / drive_unit, node_v / node_unit
    shift, stride, kept, (usual, free) = _solve(drive, node, slots)
    stated = stated or Stated()
    solution, family, measured = _choose(usual, free, stated, node_unit)
    appraisal, node = appraise(solution), solution.model.node
    misfit = _judge(solution, appraisal)

    found, step_s = solution.parameters, stride * interval_s
    units = np.array([1, node_unit / drive_unit, 1, node_unit, *[step_s] * 3, *[node_unit] * 2])
    variance = np.diag(appraisal.covariance).copy()
    variance = np.maximum(variance, free_variance(free)) if measured else variance
    variance[NAMES.index("delay_s")] += (solution.delay_doubt / 1.5) ** 2
    variance[NAMES.index("latency_s")] += 0 if slots else 1 / 12
    stderr = np.sqrt(variance) * np.where(LOGARITHMIC, found, 1)
    open_ = _undetermined(solution, Parameters(*stderr), family)
    latency = found.latency + shift / stride - (0 if slots else 0.5)
    values = units * found._replace(latency=latency)
    parameters = {
        name: Estimate() if field in open_ else Estimate(float(value), float(error))
        for name, field, value, error in zip(
            NAMES, Parameters._fields, values, units * stderr, strict=True
        )
        if name != "p" or family is mackey_glass
    }
    gradient = np.array([0, 1, 0, -found.gamma, 0, 0, 0, 0, 0]) / found.scale / drive_unit
    gamma_per_v = Estimate(
        found.gamma / found.scale / drive_unit,
        math.sqrt(gradient @ appraisal.covariance @ gradient),
    )
    f, (low, high) = solution.model.shape(found.p), solution.covered()
    if measured:
        u = np.linspace(*f.span, POINTS)
        f = table(u, f(u))
    w = np.linspace(low, high, POINTS)
    z = w - found.offset + found.zero

    def settled_v(node: Nonlinearity) -> Floats:
        return node_unit * (found.zero + found.eta * found.scale * node(w / found.scale))

    scored = solution.model.scored
    return LoopFit(
        parameters=parameters,
        node=f,
        measured=measured,
        family=family(found.p).kind if family else None,
        covered=(low / found.scale, high / found.scale),
        gamma_per_v=Estimate() if open_ & {"gamma", "scale"} else gamma_per_v,
        held=solution.model.hold is not None,
        residual_share=solution.rms / solution.spread,
        misfit_share=misfit,
        white_v=node_unit * solution.white,
        time_s=kept.start * interval_s + step_s * np.arange(len(node))[scored],
        node_v=node_unit * node[scored],
        residual_v=node_unit * solution.residual,
        curve_input_v=node_unit * z + stated.bias_v,
        curve_v=settled_v(f),
        curve_measured_v=node_unit * free.model.shape(found.p)(z),
        curve_family_v=settled_v(family(found.p)) if family else None,
    )


def _screen(node_v: Floats) -> None:
    if not MIN_SAMPLES <= len(node_v) <= MAX_SAMPLES:
        raise UnusableRecord(
            f"The record has {len(node_v):,} samples, and the fit takes {MIN_SAMPLES} to "
            f"{MAX_SAMPLES:,}. Record about 20 delays, at 5 to 50 samples a time constant."
        )
    levels, counts = np.unique(node_v, return_counts=True)
    if len(levels) < 16:
        raise UnusableRecord(
            f"The node's voltage takes only {len(levels)} value(s), so it is flat, clipped or too "
            "small for the instrument's range. Check the probe, the range and the channel."
        )
    # The node lingers near the top of its curve too, but never on one single code.
    for level, end, near in (
        (levels[0], counts[0], counts[1:5]),
        (levels[-1], counts[-1], counts[-5:-1]),
    ):
        if end > max(MAX_CLIPPED * len(node_v), 4 * near.mean()):
            raise UnusableRecord(
                f"The record is clipped: {end / len(node_v):.1%} of the node's samples sit at "
                f"{level:.4g} V. Widen the instrument's range or lower eta, and record again."
            )


def _solve(
    drive: Floats, node: Floats, slots: bool
) -> tuple[int, int, slice, tuple[Solution, Solution]]:
    """Refine each group of starting points in turn, until one leaves little but noise.

    The solutions are with a Mackey-Glass curve, which finds its way even where the drive shows
    only pieces of the curve, and with a free one.
    """
    tried = []
    for starts in search(drive, node):
        shift, stride, kept = _window(drive, starts[0], merge=not slots)
        levels = coarsen(drive[kept.start - shift : kept.stop - shift], stride)
        rescaled = [
            start._replace(
                time_constant=start.time_constant / stride,
                delay=start.delay / stride,
                latency=(start.latency - shift + (stride - 1) / 2) / stride,
            )
            for start in starts
        ]
        readings = coarsen(node[kept], stride, average=True)
        grids = [] if slots else clocks(levels)
        usual = refine(levels, readings, rescaled, grids)
        if usual.slow < MAX_MISFIT / 8:
            free = replace(freed(usual.model, usual.parameters), delay_doubt=usual.delay_doubt)
        else:
            near = [usual.parameters] if usual.rms < MAX_RESIDUAL else []
            free = refine(levels, readings, [*near, rescaled[-1]], grids, free=True)
        tried.append((shift, stride, kept, (usual, free)))
        if min(usual.slow, free.slow) < MAX_MISFIT / 2:
            break
    return min(tried, key=lambda attempt: min(solution.rms for solution in attempt[-1]))


def _choose(
    usual: Solution, free: Solution, stated: Stated, unit_v: float
) -> tuple[Solution, Shape | None, bool]:
    """The solution to report, its family, and whether its curve is the measured one."""
    chance = curve.PIECES * free.chance / len(free.residual)
    # What no curve explains, such as a slow probe, bends the free one too.
    allowed = math.sqrt(free.rms**2 + chance + max(NEGLIGIBLE * free.spread, free.slow / 2) ** 2)
    own = stated.node if stated.node and not stated.node.p else None
    # Only a Mackey-Glass curve with a low p can pass for one that merely saturates.
    if free.rms > MAX_RESIDUAL * free.spread or (
        usual.rms <= allowed and usual.parameters.p > 4 and not own
    ):
        return usual, mackey_glass, False
    f, span = free.model.shape(free.parameters.p), free.covered()
    z, origin = np.linspace(*span, POINTS), -stated.bias_v / unit_v
    output = f(z)
    bent = np.std(output - np.polyval(np.polyfit(z, output, 1), z)) > LEAST_CURVATURE * output.std()
    others = [curve.only(node) for node in (own, TANH, SIN2) if node and bent]
    shapes: list[Shape] = [*others, mackey_glass]
    members = {shape: curve.nearest(shape, z, output, origin) for shape in shapes}
    near = [shape for shape in members if members[shape].distance < NEAR * output.std()]
    fits: list[tuple[Solution, Shape]] = [(usual, mackey_glass)]
    fits += [
        (reshaped(free, shape, members[shape].within(free.parameters)), shape) for shape in near
    ]
    said = mackey_glass if stated.node and not own else others[0] if own and bent else None
    if fitting := [(solution, shape) for solution, shape in fits if solution.rms <= allowed]:
        return *min(fitting, key=lambda fit: fit[0].rms ** 2 - chance / 8 * (fit[1] is said)), False
    family = min(near, key=lambda s: (s is not said, members[s].distance), default=None)
    if family:
        member = members[family]
    else:
        steepest = float(np.abs(f.slope(z[POINTS // 10 : -POINTS // 10])).max())
        member = curve.Member(0, steepest, 8, stated.scale_v / unit_v, origin, 0)
    _, eta, p, scale, centre, zero = member
    u = (np.linspace(*f.span, 513) - centre) / scale
    values = (f(centre + scale * u) - zero) / (eta * scale)

    @cache
    def shape(other_p: float) -> Nonlinearity:
        """p moves the measured curve as it would move its family's, and so has an error too."""
        moved = family(other_p)(u) - family(p)(u) if family else 0
        return Nonlinearity(CubicSpline(u, values + moved), (u[0], u[-1]))

    model, found = replace(free.model, shape=shape, free=False), member.within(free.parameters)
    return Solution(model, found, model.residual(found), free.delay_doubt), family, True


def _window(drive: Floats, start: Parameters, merge: bool) -> tuple[int, int, slice]:
    """The whole samples of latency, the samples to merge, and the node's samples to fit."""
    shift, wanted = round(start.latency), math.ceil(FITTED_DELAYS * start.delay)
    excess = min(wanted, len(drive)) / FITTED_SAMPLES
    stride = max(1, int(min(FINEST_SAMPLE * start.time_constant, excess))) if merge else 1
    stride -= 1 - stride % 2
    enough = min(FITTED_SAMPLES * stride, int(FITTED_TIME_CONSTANTS * start.time_constant))
    length = max(enough, wanted, 10 * MIN_SAMPLES)
    low, high = max(shift, 0), len(drive) + min(shift, 0)
    low = max(low, min(onset(drive) + shift, high - min(wanted, len(drive) // 4)))
    return shift, stride, slice(low, min(high, low + length))


def _judge(solution: Solution, appraisal: Appraisal) -> float:
    """Refuse a fit that does not describe a closed loop. Return its misfit."""
    model, spread = solution.model, solution.spread
    misfit = max(appraisal.misfit, solution.slow) / spread
    residual = solution.rms / spread
    without_feedback = float(model.run(solution.parameters, closed=False)[0].std())
    if residual < MAX_RESIDUAL and without_feedback < 1.2 * solution.rms + 0.01 * spread:
        raise UnusableRecord(
            "The loop is open: the node follows the drive, and no delayed copy of itself comes "
            "back. Connect the delay line, check that eta is above 0, and record the drive "
            "before the feedback is added to it."
        )
    if residual < MAX_RESIDUAL and (share := _beyond_rails(solution)) > MAX_CLIPPED:
        raise UnusableRecord(
            f"The record is clipped: in {share:.1%} of it, the node stops short of where the loop "
            "takes it. Look for an amplifier at its rail, or lower eta, and record again."
        )
    if period := _period(solution):
        raise UnusableRecord(
            f"The record repeats itself every {period:,} samples, so it cannot determine the "
            "delay, nor the gains. Drive the loop with random levels, and record again."
        )
    if misfit > MAX_MISFIT or residual > MAX_RESIDUAL:
        raise UnusableRecord(
            "A delay loop does not fit this record, whatever its curve: it misses by "
            f"{residual:.1%} of the node's spread. Check that drive and node are connected, "
            "DC-coupled, not swapped and not clipped, and that the record spans at least 5 delays, "
            "with two samples or more in each level of the drive."
        )
    return appraisal.misfit / spread


def _beyond_rails(solution: Solution) -> float:
    """The share of the model that lies clearly outside the record. Noise hides such a rail."""
    node = solution.model.node[solution.model.scored]
    modelled, margin = node - solution.residual, MAX_MISFIT * node.std()
    return float(np.mean((modelled > node.max() + margin) | (modelled < node.min() - margin)))


def _period(solution: Solution) -> int | None:
    """The shortest lag after which the node does the same again, to within the residual."""
    node = solution.model.node[solution.model.scored]
    node = node - node.mean()
    lags, energy = np.arange(len(node) // 3), np.r_[0, np.cumsum(node**2)]
    squares = energy[-1 - lags] + energy[-1] - energy[lags] - 2 * correlate(node, node)[lags]
    distance = np.sqrt(np.maximum(squares, 0) / (len(node) - lags)) / (node.std() or 1)
    away = np.maximum.accumulate(distance) > 1
    back = away & (distance < min(0.1, 0.02 + 3 * solution.rms / (node.std() or 1)))
    return int(np.argmax(back)) if back.any() else None


def _undetermined(solution: Solution, stderr: Parameters, family: Shape | None) -> set[str]:
    found, w = solution.parameters, np.array(solution.covered())
    swing = min(found.scale, float(np.ptp(w)))
    sizes = found._replace(latency=20 * max(found.time_constant, 1), offset=swing, zero=swing)
    open_ = {
        name
        for name, size, error in zip(Parameters._fields, sizes, stderr, strict=True)
        if not error < MAX_RELATIVE_STDERR * abs(size)
    }
    if open_ & {"delay", "time_constant"}:
        return set(Parameters._fields)
    if "gamma" in open_ or not np.ptp(solution.model.drive):
        open_ |= {"gamma", "latency"}
    farthest = np.abs(w).max() / found.scale
    if family is not mackey_glass:
        open_ -= {"p"}
    elif mackey_glass(found.p)(farthest) > (1 - LEAST_BEND) * farthest:
        open_ |= {"p", "scale"}
    if open_ & {"p", "scale"}:
        # A straight piece of the curve could lie anywhere on it, unless it passes through 0 V.
        open_ |= {"offset", "zero"} | ({"eta"} if w[0] * w[-1] > 0 else set())
    return open_
