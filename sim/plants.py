"""What the virtual instruments are wired to, in volts and seconds.

The loop is integrated here by another method than the package's simulator, so that each checks
the other.
"""

import inspect
import math
import zlib
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numba import njit
from scipy.signal import lfilter

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput
from mgrc_hw.physics.double_well import Beam, BeamState, drive_force
from sim.options import number, one_of
from sim.spice import static_curve

P, SCALE_V, TIME_CONSTANT_S = 8.0, 2.0, 100e-6
CIRCUIT_GAIN = 2.207
"""Of the Mackey-Glass curve nearest to the reference circuit's."""
NODES = ("formula", "spice")
SENSOR_CENTRE_V = 0.5
LONGEST_STEP = 0.02
"""Of the loop's integration, in time constants."""
_FINEST_HISTORY = LONGEST_STEP / 4
_REACH = 5.0
"""The loop's curve is tabulated out to this many scales, where an op-amp meets its rails."""
_LIMITS = "[limits]\nmax_drive_v = 5.0\n"
_NODE = f"p = {P}\nscale_v = {SCALE_V}\ntime_constant_s = {TIME_CONSTANT_S}\n"


@dataclass(frozen=True)
class Curve:
    """A node's settled output. The bench file knows nothing of these options."""

    node: str = "formula"
    celsius: float = 27.0
    node_gain: float = 1.0
    """A factor: 0 is a loose wire, and -1 an inverting stage."""

    @classmethod
    def parse(
        cls,
        node: str | None = None,
        celsius: str | float | None = None,
        node_gain: str | float | None = None,
    ) -> "Curve":
        if celsius is not None and node != "spice":
            raise BadInput("Only the circuit has a temperature. Add node=spice.")
        return cls(
            one_of("node", node or cls.node, NODES),
            number("celsius", cls.celsius if celsius is None else celsius, -40, 125),
            number("node_gain", cls.node_gain if node_gain is None else node_gain, -10, 10),
        )

    def __call__(self, volts: Floats, gain: float, p: float = P) -> Floats:
        """Volts out, of a node built for this small-signal gain."""
        if self.node == "spice":
            shape = np.interp(volts, *static_curve(self.celsius)) / CIRCUIT_GAIN
        else:
            shape = volts / (1 + np.abs(volts / SCALE_V) ** p)
        return gain * self.node_gain * shape

    @property
    def label(self) -> str:
        """For a bench's name. A rig in a warmer room is still the same rig."""
        gain = f" node_gain={self.node_gain:g}" * (self.node_gain != 1)
        return " node=spice" * (self.node == "spice") + gain


FORMULA = Curve()


class Plant(Protocol):
    tables: str
    """The `[limits]` and `[rig]` tables of a bench file for this plant."""
    peak_v: float
    """An input range of plus and minus this holds every answer."""

    def respond(self, volts: Floats, interval_s: float) -> Floats:
        """Hold each voltage for one interval, and return the output at the end of each.

        The state carries over from call to call, and the interval may change between them.
        """


class Wire:
    """The output joined to the input. Its bench file makes the states equal the volts."""

    peak_v = 5.0
    tables = (
        f'{_LIMITS}\n[rig]\nkind = "analog-loop"\neta = 1.0\ngamma = 1.0\np = {P}\nscale_v = 1.0\n'
        f"time_constant_s = {TIME_CONSTANT_S}\ndelay_s = 2e-3\nwashout_delays = 1\n"
    )

    def respond(self, volts: Floats, interval_s: float) -> Floats:
        return np.array(volts, dtype=np.float64)


class Node:
    """The bare node: T dv/dt = -v + gain * s * f(drive / s)."""

    GAIN = 2.2
    peak_v = GAIN * SCALE_V
    tables = f'{_LIMITS}\n[rig]\nkind = "host-loop"\nnode_gain = {GAIN}\n{_NODE}'

    def __init__(self, curve: Curve = FORMULA) -> None:
        self.curve, self._volts = curve, 0.0
        self._gain = CIRCUIT_GAIN if curve.node == "spice" else self.GAIN

    def respond(self, volts: Floats, interval_s: float) -> Floats:
        decay = math.exp(-interval_s / TIME_CONSTANT_S)
        target = self.curve(volts, self._gain)
        answer, _ = lfilter([1 - decay], [1, -decay], target, zi=[decay * self._volts])
        if len(answer):
            self._volts = answer[-1]
        return answer


class AnalogLoop:
    """The closed loop: T dv/dt = -v + eta * s * f((v(t - tau) + gamma * drive) / s)."""

    def __init__(
        self, eta: float = 1.2, gamma: float = 0.8, delay_s: float = 2e-3, curve: Curve = FORMULA
    ) -> None:
        self.curve, self._gamma, self._tau = curve, gamma, delay_s / TIME_CONSTANT_S
        self._table = curve(SCALE_V * np.linspace(-_REACH, _REACH, 40_001), eta) / SCALE_V
        self.peak_v = max(0.75 * eta, 0.1, 1.02 * float(self._table.max())) * SCALE_V
        self.tables = (
            f'{_LIMITS}\n[rig]\nkind = "analog-loop"\neta = {eta}\ngamma = {gamma}\n{_NODE}'
            f"delay_s = {delay_s}\n"
        )
        # A ring of (time, x), which starts as a straight line at rest.
        self._history = np.full((math.ceil(self._tau / _FINEST_HISTORY) + 8, 2), 1e-6)
        self._history[:2, 0] = -2 * self._tau, 0.0
        self._state = (0.0, 1e-6, 0, 1)

    def respond(self, volts: Floats, interval_s: float) -> Floats:
        values = self._gamma / SCALE_V * np.asarray(volts, dtype=np.float64)
        interval = interval_s / TIME_CONSTANT_S
        self._state = _integrate(
            values, interval, self._table, self._tau, self._history, self._state
        )
        return SCALE_V * values


@njit(cache=True, nogil=True)
def _integrate(
    values: Floats,
    interval: float,
    table: Floats,
    tau: float,
    history: Floats,
    state: tuple[float, float, int, int],
) -> tuple[float, float, int, int]:
    """Exponential midpoint steps. Overwrites each drive value with x at its interval's end."""
    now, x, tail, head = state
    steps = math.ceil(interval / LONGEST_STEP)
    step, size = interval / steps, len(history)
    decay, per_unit = math.exp(-step), (len(table) - 1) / (2 * _REACH)
    for i in range(len(values)):
        for _ in range(steps):
            then = now + step / 2 - tau
            after = (tail + 1) % size
            while history[after, 0] < then:
                tail, after = after, (after + 1) % size
            share = (then - history[tail, 0]) / (history[after, 0] - history[tail, 0])
            u = history[tail, 1] + share * (history[after, 1] - history[tail, 1]) + values[i]
            at = min(max((u + _REACH) * per_unit, 0.0), len(table) - 1.001)
            row = int(at)
            x = decay * x + (1 - decay) * (table[row] + (at - row) * (table[row + 1] - table[row]))
            now += step
            if now - history[head, 0] >= _FINEST_HISTORY:
                head = (head + 1) % size
                history[head, 0], history[head, 1] = now, x
        values[i] = x
    return now, x, tail, head


class Shaker:
    """The double-well beam. Its position sensor reads the wells 1 V either side of an offset."""

    peak_v = 4.0
    tables = (
        "[limits]\nmax_drive_v = 0.5\nband_hz = [5, 25]\nmax_duration_s = 3600\n\n"
        f'[rig]\nkind = "shaker"\nsensor = "position"\ncentre_v = {SENSOR_CENTRE_V}\n'
    )

    def __init__(self) -> None:
        self._state = BeamState()

    def respond(self, volts: Floats, interval_s: float) -> Floats:
        motion = drive_force(Beam(), self._state, volts, interval_s)
        self._state = motion.state
        return motion.position + SENSOR_CENTRE_V


class Nanowires:
    """A random network of memristive junctions, driven at one point and grounded at another.

    A junction's conductance follows w, where dw/dt = kp e^(|v|/vp) (1 - w) - kd e^(-|v|/vd) w. Each
    point has a capacitance, and some are brought out as electrodes. `dead` names one that is
    grounded, and `floating` one whose wire is off, so that its input hums and wanders.
    """

    POINTS, peak_v = 24, 5.0
    tables = (
        "[limits]\nmax_drive_v = 4.0\n\n"
        '[rig]\nkind = "black-box"\nslot_s = 1e-3\ndrive_v = [0.0, 3.0]\n'
    )

    def __init__(self, electrodes: float = 8, dead: float = -1, floating: float = -1) -> None:
        self.electrodes = int(electrodes)
        self.dead, self.floating = {int(dead)} - {-1}, {int(floating)} - {-1}
        self._rng = rng = np.random.default_rng(0)
        places = np.vstack([[0, 0.5], [1, 0.5], rng.random((self.POINTS - 2, 2))])
        nearest = np.argsort(np.linalg.norm(places[:, None] - places, axis=2))[:, 1:5]
        self._pairs = np.array(
            sorted({tuple(sorted((a, b))) for a, row in enumerate(nearest) for b in row})
        )
        self._sizes = rng.lognormal(0, 0.7, len(self._pairs))
        self._capacitances = 10 ** rng.uniform(-4.5, -2, self.POINTS)
        self._volts, self._w = np.zeros(self.POINTS), np.zeros(len(self._pairs))
        self._now_s = self._wander_v = 0.0

    def respond(self, volts: Floats, interval_s: float) -> Floats:
        """(intervals, electrodes)."""
        network = self._pairs, self._sizes, self._capacitances, self._volts, self._w
        pads = _conduct(np.asarray(volts, np.float64), interval_s, *network)[:, 2:]
        times = self._now_s + interval_s * np.arange(1, len(volts) + 1)
        wander = self._wander_v + np.cumsum(self._rng.normal(0, math.sqrt(interval_s), len(volts)))
        self._now_s, self._wander_v = times[-1], wander[-1]
        pads[:, [*self.dead]] = 0
        pads[:, [*self.floating]] = (0.3 * wander + 0.02 * np.sin(100 * np.pi * times))[:, None]
        return pads[:, : self.electrodes]


@njit(cache=True, nogil=True)
def _conduct(
    drive: Floats,
    interval_s: float,
    pairs: Any,
    sizes: Floats,
    capacitances: Floats,
    volts: Floats,
    w: Floats,
) -> Floats:
    """Each point relaxes to its neighbours' weighted mean. Point 0 is driven, and 1 is ground."""
    steps = math.ceil(interval_s / 130e-6)
    step_s, answer = interval_s / steps, np.empty((len(drive), len(volts)))
    for i in range(len(drive)):
        volts[0] = drive[i]
        for _ in range(steps):
            pull, total = np.zeros(len(volts)), np.zeros(len(volts))
            for j, (a, b) in enumerate(pairs):
                across = abs(volts[a] - volts[b])
                on, off = 10 * math.exp(min(across / 0.3, 20)), 150 * math.exp(-across / 2)
                w[j] += (on / (on + off) - w[j]) * -math.expm1(-(on + off) * step_s)
                g = sizes[j] * (0.05 + w[j])
                pull[a], pull[b] = pull[a] + g * volts[b], pull[b] + g * volts[a]
                total[a], total[b] = total[a] + g, total[b] + g
            for k in range(2, len(volts)):
                volts[k] += (pull[k] / total[k] - volts[k]) * -math.expm1(
                    -total[k] * step_s / capacitances[k]
                )
        answer[i] = volts
    return answer


PLANTS: dict[str, type[Plant]] = {
    "analog-loop": AnalogLoop,
    "nanowires": Nanowires,
    "node": Node,
    "shaker": Shaker,
    "wire": Wire,
}
_RANGES = {"eta": (-100, 100), "gamma": (-100, 100), "delay_s": (TIME_CONSTANT_S / 10, 1)}
_RANGES |= {"electrodes": (1, 16), "dead": (0, 15), "floating": (0, 15)}


def label(plant: Plant) -> str:
    """For a bench's name. Calibrations are filed under that, so it changes with any option."""
    options = plant.tables + getattr(plant, "curve", FORMULA).label
    return f"{type(plant).__name__.lower()}-{zlib.crc32(options.encode()):08x}"


def make_plant(name: str, **options: str | float | None) -> Plant:
    """A plant by name. Options may be text from the command line; None stands for the default."""
    plant = PLANTS[one_of("plant", name, PLANTS)]
    values: dict[str, Any] = {}
    of_curve: dict[str, Any] = {}
    for key, value in options.items():
        if value is None:
            continue
        taken_as = "curve" if key in inspect.signature(Curve).parameters else key
        if taken_as not in inspect.signature(plant).parameters:
            raise BadInput(f"The plant {name} has no option {key}. Leave it out.")
        if taken_as == "curve":
            of_curve[key] = value
        else:
            values[key] = number(key, value, *_RANGES[key])
    if of_curve:
        values["curve"] = Curve.parse(**of_curve)
    return plant(**values)
