"""Families of irregular signals, chaotic or not, for `benchmarks.chaos`.

Each gives about `n` samples, `per` to a nominal cycle. Rules are set on `DESIGN` alone, and
`HELD_OUT` only measures them: whoever consults it to change a rule must add fresh families.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba import njit
from numpy import cos, pi, sin, tanh
from scipy import signal

from mgrc_hw.chaos.corpus import add_noise, coloured_noise, log_uniform
from mgrc_hw.device import Floats
from mgrc_hw.physics.chaotic_series import mackey_glass_series

Random = np.random.Generator
Span = tuple[float, float]
Law = Callable[..., Any]
_compiled = cache(njit)


def record(family: Law, rng: Random, cycles: float | None = None) -> Floats:
    """60 to 400 cycles of 8 to 40 samples (a map: 8 steps a cycle), 25 to 60 dB over noise."""
    per = log_uniform(rng, 8, 40)
    n = round((cycles or log_uniform(rng, 60, 400)) * per)
    return add_noise(family(rng, n, per), rng.uniform(25, 60), rng)


@njit
def _integrate(rate: Law, state: Any, p: float, h: float, steps: int, force: Floats) -> Floats:
    out = np.empty((len(force) // steps, 3))
    x, y, z = state
    for k in range(len(out) * steps):
        a = rate(x, y, z, p, force[k])
        b = rate(x + h / 2 * a[0], y + h / 2 * a[1], z + h / 2 * a[2], p, force[k])
        x, y, z = x + h * b[0], y + h * b[1], z + h * b[2]
        out[k // steps] = x, y, z
    return out


def flow(rate: Law, period: float, parameter: Span, noise: Span = (0, 0), seen: int = 2) -> Law:
    """A variable of (x, y, z)' = rate(x, y, z, p, u), where u is white or low-passed noise."""

    def family(rng: Random, n: int, per: float) -> Floats:
        steps = int(400 / per)
        h, settling = period / per / steps, round(50 * per)
        force = rng.normal(0, rng.uniform(*noise) / np.sqrt(h), (n + settling) * steps)
        keep = rng.choice([0, np.exp(-h * 2 * pi / period / rng.uniform(0.2, 1))])
        force = signal.lfilter([1 - keep], [1, -keep], force)
        start, p = tuple(rng.uniform(0.05, 0.15, 3)), rng.uniform(*parameter)
        run = _compiled(rate)
        states = _integrate(run, start, p, h, steps, force)[settling:]
        if not any(noise):  # a range of chaos has periodic windows, where a small gap stays small
            calm = np.zeros(round(100 * period / h))
            a, b = (
                _integrate(run, tuple(states[-1] + gap), p, h, steps, calm) for gap in (0, 1e-9)
            )
            if np.abs(a - b).max() < 1e-9 * np.exp(0.05 * 100):
                return family(rng, n, per)
        return states[:, rng.choice(seen)]

    return family


def iterated(step: Law, parameter: Span, noise: Span = (0, 0)) -> Law:
    """x of (x, y) -> step(x, y, p, u), where u is white noise. A chaotic one must stretch."""

    def family(rng: Random, n: int, per: float) -> Floats:
        p, (x, y), series, stretch = rng.uniform(*parameter), rng.uniform(0.1, 0.2, 2), [], []
        gap = np.array([1e-8, 0])
        for u in rng.normal(0, rng.uniform(*noise), 300 + round(8 * n / per)):
            gap = np.subtract(step(x + gap[0], y + gap[1], p, u), after := step(x, y, p, u))
            size = max(np.hypot(*gap) / 1e-8, 1e-9)
            (x, y), gap = after, gap / size
            series.append(x)
            stretch.append(np.log(size))
        chaotic = np.mean(stretch[-200:]) > 0.05  # to the end, and not only in a transient
        return np.array(series[300:]) if chaotic != any(noise) else family(rng, n, per)

    return family


def _noise(rng: Random, n: int, per: float) -> Floats:
    x = coloured_noise(n, 1 / per, rng)
    return (x - x.mean()) / x.std()


def _ring(x: Floats, per: float, quality: float) -> Floats:
    return signal.lfilter([1], [1, -np.exp((2j - 1 / quality) * pi / per)], x).imag


def _lag(x: Floats, samples: float) -> Floats:
    return signal.lfilter([1 / (1 + samples)], [1, -samples / (1 + samples)], x)


def _held(levels: Any, n: int, lengths: Any) -> Floats:
    return np.repeat(levels, np.maximum(1, np.round(lengths)).astype(int))[:n]


def _phase(rng: Random, n: int, per: float, jitter: float = 0.0) -> Floats:
    """Radians, with a random walk of `jitter` a cycle."""
    return np.cumsum(2 * pi / per + rng.normal(0, jitter / np.sqrt(per), n)) + rng.uniform(0, 7)


def bent(curve: Law, rng: Random, n: int, per: float) -> Floats:
    x = _ring(rng.normal(size=n), per, log_uniform(rng, 2, 30))
    x = x / x.std() if rng.random() < 0.5 else _noise(rng, n, per)
    return curve(log_uniform(rng, 0.3, 1.5) * x)


def reservoir(rng: Random, n: int, per: float) -> Floats:
    """One node of a stable echo state network, on a random drive held for 1 to 8 samples."""
    weights = rng.normal(size=(12, 12))
    weights *= rng.uniform(0.5, 1.2) / np.linalg.norm(weights, 2)
    gains, bias = rng.normal(0, 1.5, (2, 12)) * [[1], [0.3]]
    x, leak, series = np.zeros(12), rng.uniform(0.2, 1), []
    for u in _held(rng.uniform(-1, 1, n), n, rng.choice([1, 1, 2, 4, 8])):
        x = x + leak * (tanh(weights @ x + gains * u + bias) - x)
        series.append(x[0])
    return np.array(series)


def impacts(rng: Random, n: int, per: float) -> Floats:
    hits = (rng.random(n) < 1 / per / log_uniform(rng, 1, 6)) * rng.uniform(0.5, 1.5, n)
    return _ring(hits, per, log_uniform(rng, 2, 15))


def steps(rng: Random, n: int, per: float) -> Floats:
    lengths = per / 2 * (rng.exponential(size=n) if rng.random() < 0.3 else np.ones(n))
    return _lag(_held(rng.uniform(-1, 1, n), n, lengths), per * log_uniform(rng, 0.03, 0.4))


def telegraph(rng: Random, n: int, per: float) -> Floats:
    return _lag(_held(np.arange(n) % 2, n, rng.exponential(per / 2, n)), rng.choice([0, per / 20]))


def jittery(rng: Random, n: int, per: float) -> Floats:
    phase = _phase(rng, n, per, log_uniform(rng, 0.03, 0.6))
    sizes = np.append(1, rng.uniform(0.1, 0.7, 2))
    return sizes @ sin(np.outer([1, 2, 3], phase) + rng.uniform(0, 7, (3, 1)))


def modulated(rng: Random, n: int, per: float) -> Floats:
    size = 1 + rng.uniform(0.1, 0.6) * _noise(rng, n, per * log_uniform(rng, 3, 12))
    return size * sin(_phase(rng, n, per))


def faint(rng: Random, n: int, per: float) -> Floats:
    rumble = log_uniform(rng, 0.025, 0.15) * _noise(rng, n, per * log_uniform(rng, 0.5, 2))
    return sin(_phase(rng, n, per)) + rumble


def bearing(rng: Random, n: int, per: float) -> Floats:
    """Knocks at nearly even times."""
    hits = np.zeros(n)
    times = np.cumsum(per * rng.uniform(2, 5) * rng.normal(1, log_uniform(rng, 0.01, 0.1), n))
    hits[times[times < n].astype(int)] = rng.normal(1, 0.2, int(np.sum(times < n)))
    return _ring(hits, per, log_uniform(rng, 2, 8))


def keyed(rng: Random, n: int, per: float) -> Floats:
    pace = _held(rng.choice([1, rng.uniform(1.2, 2)], n), n, per * rng.uniform(1, 5))
    return sin(2 * pi * np.cumsum(pace) / per)


def wavering(rng: Random, n: int, per: float) -> Floats:
    pace = 1 + log_uniform(rng, 0.03, 0.3) * _noise(rng, n, per * log_uniform(rng, 2, 10))
    return tanh(rng.uniform(0.5, 3) * sin(2 * pi * np.cumsum(pace) / per))


def hummed(rng: Random, n: int, per: float) -> Floats:
    phase = _phase(rng, n, per)
    rumble = _ring(rng.normal(size=n), per * rng.uniform(0.6, 3), log_uniform(rng, 3, 30))
    return sin(phase) + 0.3 * sin(3 * phase) + log_uniform(rng, 0.03, 0.2) * rumble / rumble.std()


def mackey_glass(rng: Random, n: int, per: float) -> Floats:
    series = mackey_glass_series(rng.integers(1000, 3000) + round(50 * n / per))
    return series[-round(50 * n / per) :: round(50 / per)]


def _logistic(x: float, y: float, p: float, u: float) -> tuple[float, ...]:
    return min(max(p * x * (1 - x) + u, 0.01), 0.99), 0


def _rossler(x: float, y: float, z: float, p: float, u: float) -> tuple[float, ...]:
    return -y - z, x + 0.2 * y, 0.2 + z * (x - p)


def _ikeda(x: float, y: float, p: float, u: float) -> tuple[float, ...]:
    turned = 1 + p * complex(x, y) * np.exp(1j * (0.4 - 6 / (1 + x * x + y * y)))
    return turned.real, turned.imag


def _chua(x: float, y: float, z: float, p: float, u: float) -> tuple[float, ...]:
    return p * (y - 2 * x / 7 + 3 * (abs(x + 1) - abs(x - 1)) / 14), x - y + z, -28 * y


def _oscillator(force: Law, period: float, parameter: Span, noise: Span = (0, 0)) -> Law:
    """x'' = force(x, x', time, p) + u."""
    force = _compiled(force)
    return flow(lambda x, v, t, p, u: (v, force(x, v, t, p) + u, 1.0), period, parameter, noise)


# fmt: off
DESIGN: dict[str, dict[str, Law]] = {
    "not chaotic": {
        "noise through tanh": partial(bent, tanh),
        "noise through a parabola": partial(bent, lambda x: x + x * x),
        "noise-driven stiff spring": _oscillator(
            lambda x, v, t, p: -p * v - x - x**3, 4.5, (0.05, 0.4), (0.2, 0.8)),
        "noise-driven double well": _oscillator(
            lambda x, v, t, p: -p * v + x - x**3, 6, (0.2, 0.6), (0.2, 0.5)),
        "noise-driven reservoir": reservoir,
        "random impacts": impacts,
        "random steps through RC": steps,
        "telegraph": telegraph,
        "random amplitude": modulated,
        "jittery oscillator": jittery,
        "noisy van der Pol": _oscillator(
            lambda x, v, t, p: p * (1 - x * x) * v - x, 7.5, (0.3, 3), (0.05, 0.5)),
        "noisy cycle of the logistic map": iterated(_logistic, (3.1, 3.52), (0.002, 0.012)),
        "tone with faint noise": faint,
    },
    "chaotic": {
        "logistic map": iterated(_logistic, (3.7, 3.95)),
        "logistic map in bands": iterated(_logistic, (3.59, 3.67)),
        "Lorenz": flow(lambda x, y, z, p, u: (10 * (y - x), x * (p - z) - y, x * y - 8 / 3 * z),
                       0.75, (28, 40), seen=3),
        "Rossler": flow(_rossler, 5.9, (5.6, 5.8)),
        "Mackey-Glass": mackey_glass,
        "Ueda": _oscillator(lambda x, v, t, p: 7.5 * cos(t) - p * v - x**3, 3.5, (0.05, 0.05)),
    },
}
HELD_OUT: dict[str, dict[str, Law]] = {
    "not chaotic": {
        "noise through a rectifier": partial(bent, np.abs),
        "noise through a cube": partial(bent, lambda x: x**3),
        "noise-driven pendulum": _oscillator(
            lambda x, v, t, p: -p * v - sin(x), 7, (0.15, 0.4), (0.15, 0.35)),
        "noise-driven rattle": _oscillator(
            lambda x, v, t, p: -p * v - x - 30 * max(x - 0.5, 0), 5, (0.1, 0.4), (0.2, 0.6)),
        "noise-driven memristor": iterated(
            lambda x, y, p, u: (y * (1 + u), p * y + (1 - p) / (1 + np.exp(-8 * u))),
            (0.5, 0.95), (0.1, 0.4)),
        "threshold autoregression": iterated(
            lambda x, y, p, u: (u + (p if x < 0 else -0.6) * x - 0.3 * y, x), (0.5, 1.1), (1, 1)),
        "bearing knocks": bearing,
        "random frequency keying": keyed,
        "random frequency": wavering,
        "noisy FitzHugh-Nagumo": flow(
            lambda x, y, z, p, u: (x - x**3 / 3 - y + p + u, 0.08 * (x + 0.7 - 0.8 * y), 0.0),
            40, (0.3, 0.6), (0.04, 0.15)),
        "noisy forced spring": _oscillator(
            lambda x, v, t, p: cos(1.2 * t) - p * v - x - x**3, 5.2, (0.15, 0.4), (0.02, 0.15)),
        "harmonics with a faint resonance": hummed,
    },
    "chaotic": {
        "Henon map": iterated(lambda x, y, p, u: (1 - p * x * x + y, 0.3 * x), (1.15, 1.4)),
        "Ikeda map": iterated(_ikeda, (0.8, 0.9)),
        "tent map": iterated(lambda x, y, p, u: (p * min(x, 1 - x), 0), (1.3, 1.99)),
        "Chua": flow(_chua, 1.6, (15.6, 15.6), seen=3),
        "Rossler in bands": flow(_rossler, 5.8, (4.35, 4.6)),
        "Sprott jerk": flow(lambda x, y, z, p, u: (y, z, abs(x) - 1 - y - p * z), 6.3, (0.6, 0.6)),
        "forced double well": _oscillator(
            lambda x, v, t, p: p * cos(t) - 0.25 * v + x - x**3, 6.3, (0.4, 0.4)),
    },
}
# fmt: on
