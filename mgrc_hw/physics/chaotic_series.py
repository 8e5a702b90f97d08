"""The standard chaotic series. Each function gives `count` samples from a fixed start."""

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import exact

KENT_RUN = 1000


@exact
def logistic_kent(count: int) -> Floats:
    """Runs of 1,000 steps of the Kent map with its peak at 0.2, laid end to end.

    Each starts from the next value of the logistic map at 4, and the first from 0.3.
    """
    series, start, y = np.empty(count), 0.3, 0.0
    for k in range(count):
        if k % KENT_RUN == 0:
            y, start = start, 4 * start * (1 - start)
        series[k] = y
        y = y / 0.2 if y <= 0.2 else (1 - y) / 0.8
    return series


@exact
def henon(count: int) -> Floats:
    """x[k+1] = 1 - 1.4 x[k]^2 + 0.3 x[k-1], from 0."""
    series = np.zeros(count)
    for k in range(2, count):
        series[k] = 1 - 1.4 * series[k - 1] ** 2 + 0.3 * series[k - 2]
    return series


@exact
def lorenz_x(count: int, start: tuple[float, float, float] = (-0.3, 0.3, 0.3)) -> Floats:
    """Lorenz (10, 28, 8/3), by Runge-Kutta steps of 0.01."""
    series, state, h = np.empty(count), np.array(start), 0.01
    for k in range(count):
        series[k] = state[0]
        a = _lorenz_rate(state)
        b = _lorenz_rate(state + h / 2 * a)
        c = _lorenz_rate(state + h / 2 * b)
        state = state + h / 6 * (a + 2 * b + 2 * c + _lorenz_rate(state + h * c))
    return series


@exact
def _lorenz_rate(state: Floats) -> Floats:
    x, y, z = state
    return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


@exact
def mackey_glass_series(count: int) -> Floats:
    """dx/dt = 0.2 x(t-17) / (1 + x(t-17)^10) - 0.1 x from a past of 1.2, once a unit of time."""
    steps = 50
    series, past, x = np.empty(count), np.full(17 * steps, 1.2), 1.2
    h, forcing = 1 / steps, _production(x)
    for step in range(count * steps):
        if step % steps == 0:
            series[step // steps] = x
        past[step % len(past)] = x
        # The trapezoidal rule needs the delayed term only where it is already known.
        earlier, forcing = forcing, _production(past[(step + 1) % len(past)])
        x = (x * (1 - 0.05 * h) + h / 2 * (earlier + forcing)) / (1 + 0.05 * h)
    return series


@exact
def _production(x: float) -> float:
    return 0.2 * x / (1 + x**10)
