"""The arithmetic of the guard: would this drive pass the bench's limits?"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mgrc_hw.device import Drive, Feedback, Floats, Limits
from mgrc_hw.errors import UnsafeDrive
from mgrc_hw.physics.nonlinearity import Nonlinearity

RMS_WINDOW_S = 1.0
BAND_WINDOW_CYCLES = 8
"""Cycles of the band's lowest frequency in one spectrum."""
OUT_OF_BAND_SHARE = 0.1
"""Share of a window's power that may lie outside the band, as ramps and masks need."""
NEGLIGIBLE = 0.05
"""Out-of-band RMS that is always allowed, as a share of `max_drive_v`."""
TOLERANCE = 1.05
"""How much stronger and quicker than stated a node may be."""
_SLOTS_AT_ONCE = 1 << 20


class _Shape(NamedTuple):
    """What the slew depends on, of J so far."""

    low: float
    high: float
    step: float
    first: float
    last: float


class DriveCheck:
    """Follows one stream, block by block, and raises `UnsafeDrive` at the first offence.

    The delayed state is not known beforehand, so every limit counts a bound on its share.
    """

    def __init__(self, limits: Limits, drive: Drive, mask: Floats, bench: str, live: bool) -> None:
        """With `live`, each admitted block is sent at once, before the next is checked.

        A frequency shows only with time, so the band's verdict then lags by up to a window.
        """
        self._live = live
        self._limits, self._drive, self._mask, self._bench = limits, drive, mask, bench
        self._slots = self._replayed = 0
        self._shape: _Shape | None = None
        self._squares = np.empty(0)
        # The output was parked before, and so the first slots get the middle of a window too.
        self._unexamined = np.zeros(self._band_window() // 2 if limits.band_hz else 0)

    def admit(self, block: Floats) -> None:
        limits, nodes = self._limits, self._mask.shape[1]
        self._duration(self._slots + len(block) * nodes)
        self._peak(*input_extremes(block, self._mask))
        if limits.max_slew_v_per_s or limits.band_hz:
            for part in _parts(block, nodes):
                self._follow((part @ self._mask).ravel())
            self._slew(may_end=self._live)  # a live stream tells of its end too late
        if limits.max_rms_v or limits.band_hz:
            for part in _parts(block, nodes):
                volts = self._drive.gain_v * (part @ self._mask).ravel() + self._drive.offset_v
                self._rms(volts)
                self._band(volts)
        self._slots += len(block) * nodes

    def admit_with_pauses(self, block: Floats, replayed_slots: int) -> None:
        """In place of `admit`, for an output that may park after any step and then replay some.

        It can so go between 0 V and any slot in one step, and dwell on its loudest slots.
        """
        limits, drive = self._limits, self._drive
        slots = len(block) * self._mask.shape[1]
        self._replayed += len(block) * replayed_slots
        self._duration(self._slots + slots + self._replayed)
        if limits.band_hz:
            offence = "A drive that stops between its inputs has power outside"
            raise self._refuse(offence, "band_hz", "Play the inputs as a whole file.")
        low, high = input_extremes(block, self._mask)
        if self._shape:
            low, high = min(low, self._shape.low), max(high, self._shape.high)
        self._shape = _Shape(low, high, 0.0, 0.0, 0.0)
        input_v = max(abs(drive.gain_v * j + drive.offset_v) for j in (low, high))
        self._judge_rms(input_v**2)
        slew = (input_v + _feedback_v(drive, self._shape)) / drive.slot_s
        if slew > (limits.max_slew_v_per_s or math.inf):
            offence = f"In stopping between inputs the drive could change by {slew:.3g} V/s, above"
            raise self._refuse(offence, "max_slew_v_per_s", "Lower eta or gamma, or raise theta.")
        self._slots += slots

    def admit_in_any_order(self, corners: Floats, replayed_slots: int) -> None:
        """The same, for inputs that `admit` never sees, since a board makes them itself.

        Each channel may have any value within those of its `corners`, at any step.
        """
        mask, drive, (low, high) = self._mask, self._drive, input_extremes(corners, self._mask)
        middle, reach = (corners.max(0) + corners.min(0)) / 2, np.ptp(corners, axis=0) / 2
        rises = np.diff(mask, append=mask[:, :1])
        swings = np.abs(rises)
        swings[:, -1] = np.abs(mask[:, 0]) + np.abs(mask[:, -1])  # The input changes there too.
        step = float((np.abs(middle @ rises) + reach @ swings).max())
        loudest = max(low, high, key=lambda j: abs(drive.gain_v * j + drive.offset_v))
        self._shape = _Shape(low, high, step, loudest, loudest)
        self._slew(may_end=True)
        self.admit_with_pauses(corners, replayed_slots)

    def finish(self) -> None:
        """Judge what is left of a stream that is known to end here."""
        self._slew(may_end=True)
        if 0 < self._slots < self._rms_window():
            self._judge_rms(float(self._squares.mean()) if len(self._squares) else 0.0)
        if len(self._unexamined):
            # The output is parked afterwards, which the padding stands for.
            self._band(np.zeros(self._band_window() - 1))

    def _refuse(self, offence: str, key: str, remedy: str) -> UnsafeDrive:
        value = getattr(self._limits, key)
        limit = f"[{value[0]:g}, {value[1]:g}]" if key == "band_hz" else f"{value:g}"
        state = (
            f"The stream ended before step {self._slots // self._mask.shape[1]:,}."
            if self._live and self._slots
            else "Nothing was sent."
        )
        return UnsafeDrive(f"{offence} {key} = {limit} in {self._bench}. {state} {remedy}")

    def _duration(self, slots: int) -> None:
        seconds = slots * self._drive.slot_s
        if self._limits.max_duration_s and seconds > self._limits.max_duration_s:
            offence = f"The drive would last {seconds:.4g} s, above"
            raise self._refuse(offence, "max_duration_s", "Use fewer steps.")

    def _peak(self, low: float, high: float) -> None:
        drive = self._drive
        peak = drive.feedback_v + max(abs(drive.gain_v * j + drive.offset_v) for j in (low, high))
        if peak <= self._limits.max_drive_v * (1 + 1e-12):
            return
        share = headroom(self._limits, drive, low, high)
        remedy = (
            f"Scale gamma or the input to {_round_down(share):g} of its size, or less."
            if share > 0
            else "Lower eta or bias: they pass the limit with no input at all."
        )
        raise self._refuse(f"The drive would peak at {peak:.3g} V, above", "max_drive_v", remedy)

    def _follow(self, j: Floats) -> None:
        low, high, step, first, last = self._shape or _Shape(j[0], j[0], 0.0, j[0], j[0])
        step = max(step, np.abs(np.diff(j, prepend=last)).max())
        self._shape = _Shape(min(low, j.min()), max(high, j.max()), step, first, j[-1])

    def _slew(self, may_end: bool) -> None:
        limit, drive, shape = self._limits.max_slew_v_per_s, self._drive, self._shape
        if not (limit and shape):
            return

        def slew(gamma: float = 1.0, eta: float = 1.0) -> float:
            scaled = replace(drive, gain_v=gamma * drive.gain_v)
            if loop := drive.feedback:
                # Rounding, which is part of the peak, does not fall with eta.
                peak_v = eta * drive.feedback_v + (1 - eta) * 2 * loop.rounding_v
                loop = replace(loop, eta=eta * loop.eta)
                scaled = replace(scaled, feedback_v=peak_v, feedback=loop)
            return _largest_step_v(scaled, shape, may_end) / drive.slot_s

        if slew() <= limit:
            return
        # Where eta has to fall, it leaves the input half of the room that there is.
        aim, idle = 0.98 * limit, slew(0, 0)
        eta = 1.0 if slew(0) < aim else _share(lambda k: slew(0, k) < (aim + idle) / 2)
        gamma = _share(lambda k: slew(k, eta) < aim)
        scales = [f"eta to {eta:g} of its size"] if eta < 1 else []
        scales += [f"gamma or the input to {gamma:g} of its size"] if gamma < 1 else []
        remedy = (
            f"Scale {' and '.join(scales)}, or use longer slots."
            if eta and gamma
            else "Use longer slots or less bias: it passes the limit with no input at all."
        )
        offence = f"The drive {'could' if drive.feedback else 'would'} change by {slew():.3g} V/s"
        counted = " with the delayed state" if drive.feedback and drive.feedback.eta else ""
        raise self._refuse(f"{offence}{counted}, above", "max_slew_v_per_s", remedy)

    def _rms_window(self) -> int:
        return max(1, round(RMS_WINDOW_S / self._drive.slot_s))

    def _rms(self, volts: Floats) -> None:
        if self._limits.max_rms_v:
            window = self._rms_window()
            squares = np.concatenate([self._squares, volts**2])
            energy = np.cumsum(squares)
            energy[window:] -= energy[:-window].copy()
            self._judge_rms(energy.max() / window)
            self._squares = squares[-window:]

    def _judge_rms(self, mean_square: float) -> None:
        rms = math.sqrt(mean_square) + self._drive.feedback_v
        if self._limits.max_rms_v and rms > self._limits.max_rms_v:
            offence = f"The drive would reach {rms:.3g} V RMS, above"
            raise self._refuse(offence, "max_rms_v", "Lower gamma or the input.")

    def _band_window(self) -> int:
        assert self._limits.band_hz
        return 2 * math.ceil(BAND_WINDOW_CYCLES / self._limits.band_hz[0] / self._drive.slot_s / 2)

    def _band(self, volts: Floats) -> None:
        if not self._limits.band_hz:
            return
        size = self._band_window()
        taper = np.hanning(size)
        hertz = np.fft.rfftfreq(size, self._drive.slot_s)
        low, high = self._limits.band_hz
        # The taper spreads a tone over two bins on either side.
        outside = (hertz < low - 2 * hertz[1]) | (hertz > high + 2 * hertz[1])
        pending = np.concatenate([self._unexamined, volts])
        # The delayed state may put its power anywhere.
        unknown_v = _feedback_v(self._drive, self._shape) if self._shape else 0.0
        allowed = (NEGLIGIBLE * self._limits.max_drive_v) ** 2
        while len(pending) >= size:
            power = 2 * np.abs(np.fft.rfft(taper * pending[:size])) ** 2 / (size * taper @ taper)
            if power[outside].sum() > max(OUT_OF_BAND_SHARE * power.sum(), allowed):
                worst = hertz[outside][np.argmax(power[outside])]
                offence = f"The drive would have power near {worst:.3g} Hz, outside"
                raise self._refuse(offence, "band_hz", "Keep the drive inside that band.")
            least = max(0.0, math.sqrt(power.sum()) - unknown_v) ** 2
            stray = (math.sqrt(power[outside].sum()) + unknown_v) ** 2
            if unknown_v and stray > max(OUT_OF_BAND_SHARE * least, allowed):
                offence = f"The delayed state could add {unknown_v:.3g} V outside"
                raise self._refuse(offence, "band_hz", "Lower eta.")
            pending = pending[size // 2 :]
        self._unexamined = pending


def input_extremes(inputs: Floats, mask: Floats) -> tuple[float, float]:
    """The least and the greatest J = inputs @ mask, in bounded memory."""
    if len(mask) == 1:
        inputs = np.array([[inputs.min()], [inputs.max()]])
    with np.errstate(over="ignore", invalid="ignore"):
        ranges = np.array(
            [(j.min(), j.max()) for j in (p @ mask for p in _parts(inputs, mask.shape[1]))]
        )
    ranges[np.isnan(ranges)] = np.inf
    return float(ranges.min()), float(ranges.max())


def headroom(limits: Limits, drive: Drive, low: float, high: float) -> float:
    """The factor by which J in [low, high] could grow before the drive reached its peak limit."""
    room = limits.max_drive_v - drive.feedback_v
    if room < abs(drive.offset_v):
        return 0.0
    swings = [drive.gain_v * j for j in (low, high)]
    return min(
        ((room - math.copysign(1, v) * drive.offset_v) / abs(v) for v in swings if v),
        default=math.inf,
    )


def feedback_of(
    node: Nonlinearity, eta: float, theta: float, scale_v: float, misread: float, rounding: float
) -> Feedback:
    """For a loop whose delay line starts empty. `misread` and `rounding` are in units of x."""
    # The node's output at rest comes round as a step, just as a converter's offset does.
    misread_v = scale_v * (misread + abs(float(node(0.0))))
    return Feedback(eta, theta, misread_v, scale_v * rounding, False, node.steepest, node.secant)


def feedback_step_v(drive: Drive) -> float:
    """The most that the delayed state can add to a step of the output, whatever the input."""
    if not (loop := drive.feedback):
        return 0.0
    state_v = TOLERANCE * drive.feedback_v + loop.error_v
    return max(_state_step_v(loop, state_v), state_v if loop.parks_at_once else 0.0)


def _state_step_v(loop: Feedback, state_v: float) -> float:
    """In one slot the node covers only a share of the way to its target."""
    return 2 * (state_v * -math.expm1(-TOLERANCE * loop.theta) + loop.error_v)


def _feedback_v(drive: Drive, shape: _Shape) -> float:
    """The most that the delayed state adds. A weak loop stays near its input."""
    if not drive.feedback:
        return 0.0
    gain, error_v = TOLERANCE * drive.feedback.eta * drive.feedback.secant, drive.feedback.error_v
    input_v = max(abs(drive.gain_v * j + drive.offset_v) for j in (shape.low, shape.high))
    weak_v = (gain * input_v + error_v) / (1 - gain) if gain < 1 else math.inf
    return min(TOLERANCE * drive.feedback_v + error_v, weak_v)


def _largest_step_v(drive: Drive, shape: _Shape, may_end: bool) -> float:
    """A bound on the output's change from one slot to the next, starting from 0 V."""
    step_v = max(abs(drive.gain_v) * shape.step, abs(drive.gain_v * shape.first + drive.offset_v))
    if not (loop := drive.feedback):
        return step_v
    state_v = _feedback_v(drive, shape)
    by_size = step_v + _state_step_v(loop, state_v)
    # Being a low-pass, the node steps no more than its input did, times the steepest slope of f.
    slope = TOLERANCE * loop.eta * loop.steepest
    by_slope = (step_v + 2 * loop.error_v) / (1 - slope) if slope < 1 else math.inf
    park_v = abs(drive.gain_v * shape.last + drive.offset_v) + state_v
    return max(min(by_size, by_slope), park_v if may_end and loop.parks_at_once else 0.0)


def _share(fits: Callable[[float], bool]) -> float:
    """The largest factor up to 1 that fits, with two significant digits, or 0."""
    factors = (n / 10**digits for digits in range(2, 8) for n in range(100, 10, -1))
    return next(filter(fits, factors), 0.0)


def _parts(block: Floats, nodes: int) -> list[Floats]:
    steps = max(1, _SLOTS_AT_ONCE // nodes)
    return [block[start : start + steps] for start in range(0, len(block), steps)]


def _round_down(value: float) -> float:
    """To two significant digits, so that the advice is safe to follow."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.floor(value / unit) * unit
