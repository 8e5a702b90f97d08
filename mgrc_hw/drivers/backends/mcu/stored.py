"""A model as a board keeps it in flash, to run by itself. firmware/core/model.h is its reader."""

import math
import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from mgrc_hw.device import Drive, Feedback, Floats
from mgrc_hw.drivers.backends.mcu.answers import with_readout
from mgrc_hw.drivers.backends.mcu.device import Config
from mgrc_hw.drivers.backends.mcu.plan import INT16_MAX, Plan
from mgrc_hw.drivers.backends.mcu.tables import doubles, padded
from mgrc_hw.drivers.backends.mcu.wire import Identity
from mgrc_hw.drivers.drive_check import DriveCheck, headroom, input_extremes
from mgrc_hw.drivers.readout import MAX_OUTPUTS, Readout, Samples
from mgrc_hw.errors import BadInput

MAGIC, VERSION = b"MGRC", 2
SENSOR_PINS = ("GP26", "GP27", "GP28")
SENSOR_V, SENSOR_CODES = 3.3, 4096
MAX_CHANNELS = 16
LONGEST_NAME, LONGEST_HEADING = 200, 700
"""In bytes."""
UNANSWERED_STEPS = 32
"""The most that the firmware has on their way through the loop."""
_HEAD = struct.Struct("<4s3I")
_FIELDS = struct.Struct(f"<14I4d{2 * len(SENSOR_PINS) + 3 * MAX_CHANNELS}d{MAX_OUTPUTS}b")


class Cases(IntEnum):
    NONE = 0
    OF_ONE_LENGTH = 1
    END_AT_BLANKS = 2


@dataclass(frozen=True, eq=False)
class StoredProbe:
    inputs: Floats
    """(steps, rows of the mask), as the bench is given them."""
    spans: Sequence[tuple[int, int]]
    """The first step of each answer's mean, and the step after its last."""
    answers: Floats
    tolerance: float
    """RMS."""


@dataclass(frozen=True, eq=False)
class StoredModel:
    readout: Readout
    """With its `samples`."""
    probe: StoredProbe
    washout: int
    cases: Cases
    rest: int
    idle: Floats
    trained_ranges: Floats
    """(channels, 2). Many samples outside these get a remark."""
    by_changes: bool
    period_s: float
    """0 to read lines of text."""
    pin_ranges: Floats
    """(pins, 2): the samples that 0 V and `SENSOR_V` stand for."""
    pwm_output: int
    pwm_range: tuple[float, float]
    """Of that output, or of the class's number from 0."""
    decimals: Sequence[int]
    class_scores: Floats
    """(classes, outputs + 1). The class with the largest scores @ [*answers, 1] is given."""
    texts: Sequence[str]
    """The heading, and each class's name."""


class AbsentBoard:
    """The board of a trained run, as `for_deploying` described it then, with this mask."""

    def __init__(self, record: Mapping[str, Any], mask: Floats, biased: bool, bench: str) -> None:
        config, drive = Config.model_validate(record["config"]), record["drive"]
        self.limits = replace(config.limits.limits(), max_drive_v=config.max_drive_v)
        self._drive = Drive(**drive | {"feedback": Feedback(**drive["feedback"])})
        self._mask, self._bench, self._state_line = mask, bench, record["state_line"]
        planner = config.planner(Identity(**record["identity"]))
        self._plan_for = partial(planner.plan, record["knobs"], mask, biased=biased, waiting=True)
        self._plan: Plan = self._plan_for()
        self.step_s = mask.shape[1] * self._plan.slot_s
        self.lead_in_s = self._plan.registers.lead_in * self._plan.slot_s

    def fits(self, samples: Samples) -> bool:
        """Whether the board's integers hold every sample within the range."""
        return bool(np.abs(samples.corners(self._mask) @ self._plan.weights).max() <= INT16_MAX)

    def stays_below_peak(self, samples: Samples) -> bool:
        extremes = input_extremes(samples.corners(self._mask), self._mask)
        return headroom(self.limits, self._drive, *extremes) >= 1

    def require_safe(self, samples: Samples) -> None:
        """Against the limits that the board does not check itself, whatever the samples' order."""
        limits = replace(self.limits, max_duration_s=None)
        check = DriveCheck(limits, self._drive, self._mask, self._bench, live=False)
        check.admit_in_any_order(samples.corners(self._mask), 0)

    def shortest_period_s(self, readout: Readout, class_scores: Floats) -> float:
        """Between two samples. The cycles were counted in the emulator, and rounded up."""
        assert readout.samples
        board, registers, (rows, nodes) = self._plan.board, self._plan.registers, self._mask.shape
        outputs, channels = len(readout.weights), len(readout.samples.low)
        products = outputs * min(readout.window, 2)
        work = 10_000 + 7000 * channels + 2500 * rows + 5500 * outputs + 1000 * products
        work += nodes * (50 + 9 * products)
        work += 100 * class_scores.size + 900 * int(np.count_nonzero(class_scores))
        # The ticks take their share either all the time, or for a step and its lead-in.
        tick = 350 + (rows - 1) * board.row_cycles
        cycles = min(
            work / (1 - tick / registers.tick_cycles), work + tick * (nodes + registers.lead_in)
        )
        queued_s = 2 * (self.step_s + self.lead_in_s) / UNANSWERED_STEPS
        return max(self.step_s, cycles / board.clock_hz, queued_s)

    def pack(self, model: StoredModel) -> bytes:
        readout = model.readout.before(*self._state_line)
        plan, tables = with_readout(self._plan_for, readout)
        registers = plan.registers
        # No states are sent, so the line need not fill the pool, which later firmware may shrink.
        line = registers.delay + registers.lead_in + (UNANSWERED_STEPS + 1) * plan.nodes + 128
        registers = registers._replace(line=min(registers.line, line - line % 2))
        levels = np.rint(model.probe.inputs @ plan.weights).astype("<i2")
        loudest = int(np.abs(levels).max())
        parts = [
            padded(registers.pack() + plan.mask_bytes + tables),
            _probe_rows(model.probe, levels),
            doubles(model.class_scores),
            "".join(f"{text}\0" for text in model.texts).encode(),
        ]
        starts = accumulate(map(len, parts[:-1]), initial=_HEAD.size + _FIELDS.size)
        (low, high), pins = model.pwm_range, model.pin_ranges
        pin_lines = np.column_stack([np.diff(pins)[:, 0] / SENSOR_CODES, pins[:, 0]])
        fields = _FIELDS.pack(
            *starts,
            len(model.probe.spans),
            len(model.class_scores),
            model.washout,
            model.cases,
            model.rest,
            model.by_changes,
            self._most_steps(len(levels) + model.washout),
            model.pwm_output,
            0 if registers.bias_level else loudest // 4,
            loudest,
            1e6 * model.period_s,
            model.probe.answers.size * model.probe.tolerance**2,
            1 / (high - low),
            -low / (high - low),
            *_filled(pin_lines.ravel(), 2 * len(SENSOR_PINS)),
            *_filled(model.idle, MAX_CHANNELS),
            *_filled(model.trained_ranges.ravel(), 2 * MAX_CHANNELS),
            *_filled(model.decimals, MAX_OUTPUTS),
        )
        body = fields + b"".join(parts)
        return _HEAD.pack(MAGIC, VERSION, _HEAD.size + len(body), zlib.crc32(body)) + body

    def _most_steps(self, before_answers: int) -> int:
        if not (seconds := self.limits.max_duration_s):
            return 0
        steps = math.floor(seconds / (self.step_s + self.lead_in_s))
        if steps <= before_answers:
            raise BadInput(
                f"The probe and the washout alone would last longer than max_duration_s = "
                f"{seconds:g} in {self._bench}. Raise that limit."
            )
        return min(steps, 2**32 - 1)


def _probe_rows(probe: StoredProbe, levels: np.ndarray) -> bytes:
    rows, done = [], 0
    for (start, stop), answers in zip(probe.spans, probe.answers, strict=True):
        counts = struct.pack("<2I", start - done, stop - start)
        rows += [counts, doubles(answers), padded(levels[done:stop].tobytes())]
        done = stop
    return b"".join(rows)


def _filled(values: Sequence[Any] | Floats, count: int) -> list[Any]:
    return [*values, *[0] * (count - len(values))]
