"""The node's curve with no shape assumed, and the member of a family that is nearest to it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline, CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import least_squares

from mgrc_hw.analysis.identification.model import Model, Parameters, Shape
from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import kernel
from mgrc_hw.physics.nonlinearity import MAX_P, MIN_P, Nonlinearity, mackey_glass

PIECES = 96
"""Of the cubic spline. A penalty on its roughness keeps it from following the noise."""
STIFFNESSES = np.geomspace(1e-5, 1e4, 13)
COST_OF_FREEDOM = 4.0
"""Twice Akaike's, since neighbouring residuals are not independent."""
CONTINUED = 0.04
"""The share of a record's range by which a measured curve goes straight on, at each end."""
P_RANGE = (1.001 * MIN_P, 0.999 * MAX_P)

Span = tuple[float, float]


class Member(NamedTuple):
    """zero + eta * scale * f((z - centre) / scale), and its RMS distance from a curve."""

    distance: float
    eta: float
    p: float
    scale: float
    centre: float
    zero: float

    def within(self, parameters: Parameters) -> Parameters:
        return parameters._replace(
            eta=self.eta, p=self.p, scale=self.scale, offset=self.zero - self.centre, zero=self.zero
        )


def only(node: Nonlinearity) -> Shape:
    """The family of one curve, on which p has no effect."""
    return lambda p: node


def spline(weights: Floats, span: Span) -> Nonlinearity:
    knots = span[0] + (span[1] - span[0]) * np.arange(-3, len(weights) + 1) / (len(weights) - 3)
    return continued(BSpline(knots, weights, 3), span)


def continued(function: Callable[[Floats], Floats], span: Span) -> Nonlinearity:
    """Straight on for a little way past each end, and flat from there."""
    (low, high), more = span, CONTINUED * (span[1] - span[0])
    at = function(np.array([low, low + more, high - more, high]))

    def longer(z: Floats) -> Floats:
        beyond = np.minimum(z - low, 0) * (at[1] - at[0]) + np.maximum(z - high, 0) * (
            at[3] - at[2]
        )
        return function(np.clip(z, low, high)) + beyond / more

    # Even samples hide the corners at the joins, which would take very many pieces to tabulate.
    z = np.linspace(low - more, high + more, 513)
    return Nonlinearity(CubicSpline(z, longer(z)), (z[0], z[-1]), kind="table")


def responses(model: Model, parameters: Parameters, w: Floats, span: Span, pieces: int) -> Floats:
    """What each B-spline of w, as the node's curve, would add to the scored readings."""
    places = np.clip((w - span[0]) / (span[1] - span[0]), 0, 1 - 1e-12) * pieces
    times = (np.arange(len(model.node))[model.scored] + 1 - parameters.latency) * model.steps
    decay = math.exp(-1 / (model.steps * parameters.time_constant))
    return _filtered_splines(places, pieces, model.first * model.steps, times, decay)


@kernel
def _filtered_splines(
    places: Floats, pieces: int, first: int, times: Floats, decay: float
) -> Floats:
    rows, state, row = np.zeros((len(times), pieces + 3)), np.zeros(pieces + 3), 0
    before, gain = state.copy(), (1 - decay) / 6
    for i in range(first, len(places)):
        for j in range(pieces + 3):
            before[j] = state[j]
            state[j] = decay * state[j] if state[j] > 1e-30 else 0.0
        at = int(places[i])
        t = places[i] - at
        state[at] += gain * (1 - t) ** 3
        state[at + 1] += gain * (4 + t * t * (3 * t - 6))
        state[at + 2] += gain * (1 + 3 * t * (1 + t - t * t))
        state[at + 3] += gain * t**3
        while row < len(times) and times[row] <= i + 1:
            for j in range(pieces + 3):
                rows[row, j] = before[j] + max(times[row] - i, 0.0) * (state[j] - before[j])
            row += 1
    return rows


def smoother(columns: Floats, target: Floats) -> Floats:
    """The matrix that takes `columns.T @ target` to the weights of a smooth spline."""
    normal, overlap, total = columns.T @ columns, columns.T @ target, float(target @ target)
    same = np.trace(normal) / len(normal) * np.eye(len(normal))
    third = np.diff(np.eye(len(normal)), 3, axis=0)

    def cost(inverse: Floats) -> float:
        weights = inverse @ overlap
        explained = float(weights @ (2 * overlap - normal @ weights))
        squares = max(total - explained, 1e-14 * total, 1e-300)
        return float(len(target) * np.log(squares) + COST_OF_FREEDOM * np.sum(inverse * normal))

    def best(stiffness: Floats) -> Floats:
        roughness = same @ (third.T * stiffness) @ third
        trials = (np.linalg.inv(normal + k * roughness + 1e-10 * same) for k in STIFFNESSES)
        return min(trials, key=cost)

    # A knee needs freedom that would only let noise into the flat stretches beside it.
    even = best(np.ones(len(third)))
    rough = gaussian_filter1d((third @ even @ overlap) ** 2, 3) + 1e-300
    return min(even, best(1 / (rough / rough.mean() + 1e-3)), key=cost)


def nearest_on_grid(shape: Shape, z: Floats, curve: Floats) -> Member:
    """For a curve that is given at rising values of z."""
    scales = (np.ptp(z) or 1) * np.geomspace(0.05, 5, 33 if shape is mackey_glass else 99)
    scale, centre = (x.reshape(-1, 1) for x in np.meshgrid(scales, np.linspace(z[0], z[-1], 41)))
    members = []
    for p in (1.5, 3.0, 6.0, 12.0) if shape is mackey_glass else (8.0,):
        shapes = scale * shape(p)((z - centre) / scale)
        means = shapes.mean(axis=1, keepdims=True)
        explained, eta, best = best_multiple(shapes - means, curve)
        distance = math.sqrt(max(curve.var() - explained / len(z), 0))
        zero = curve.mean() - eta * means[best, 0]
        members.append(Member(distance, eta, p, scale[best, 0], centre[best, 0], zero))
    return min(members)


def nearest(shape: Shape, z: Floats, curve: Floats, origin: float) -> Member:
    """By least squares. Of a periodic curve's copies, it is the upright one nearest `origin`."""

    def error(values: Floats) -> Floats:
        eta, p, scale, centre, zero = values
        return zero + eta * scale * shape(p)((z - centre) / scale) - curve

    low, high = np.full(5, -np.inf), np.full(5, np.inf)
    low[1:3], high[1] = (P_RANGE[0], 1e-3 * np.ptp(z)), P_RANGE[1]
    start = nearest_on_grid(shape, z[::4], curve[::4])[1:]
    fit = least_squares(error, start, bounds=(low, high), max_nfev=40)
    found = Member(math.sqrt(np.mean(fit.fun**2)), *fit.x.tolist())
    node = shape(found.p)
    if not node.periodic:
        return found
    period, (_, eta, _, scale, centre, zero) = found.scale * np.ptp(node.span), found
    if node.kind == "sin2" and eta < 0:
        eta, centre, zero = -eta, centre + period / 2, zero + eta * scale
    centre -= period * round((centre - origin) / period)
    return found._replace(eta=eta, centre=centre, zero=zero)


def best_multiple(shapes: Floats, curve: Floats) -> tuple[float, float, int]:
    """The row whose multiple is nearest: the squares that it explains, the multiple, the row."""
    overlap = shapes @ curve
    gains = overlap / (np.sum(shapes**2, axis=1) + 1e-12)
    best = int(np.argmax(gains * overlap))
    return gains[best] * overlap[best], gains[best], best
