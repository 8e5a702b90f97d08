"""The inner loops of `physics.loop`.

For one delay period ahead the forcing is already known, so up to `LANES` slots are taken at once.
Spare lanes work on stale values, and are thrown away. A slot gets the same arithmetic in every
lane, so states do not depend on how a stream is cut.
"""

from typing import Any, NamedTuple

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.physics.collocation import Scheme
from mgrc_hw.physics.compiler import LANES, borrowing, clamp, kernel, load, rint, shifted, store
from mgrc_hw.physics.nonlinearity import Curve, value_and_slope

LINE = 8
"""Numbers in a cache line."""
ROOM = 4096
"""Readings that the history takes in before it is moved back to its start."""
Adc = tuple[float, float, float]
"""Its step, the step's inverse, and its limit. A step of 0 reads exactly."""


class Memory(NamedTuple):
    """What a loop carries from one run of slots to the next, and its room to work."""

    history: Floats
    """[row, slot]: readings of the node, x / eta."""
    forcing: Floats
    """[forcing, lane], with two to spare."""
    sums: Floats
    """Each stage of the low-pass, for the last `LANES` slots. The second halves are scratch."""
    reach: int
    """How many slots of history are kept."""
    stride: int
    """How many slots can be taken at once."""


def memory_for(scheme: Scheme, start: float) -> Memory:
    """For a node that has stood at `start`."""
    backs, rows = scheme.sources[:, 1], len(scheme.steps) + 1
    reach = -(-int(backs.max()) // LANES) * LANES
    # An odd number of cache lines, or the rows would compete for the same places in the cache.
    length = reach + max(reach, ROOM // rows // LANES * LANES) + LINE
    sums = _aligned(6, 2 * LANES, start)
    sums[:5] *= 1 - scheme.decay ** np.c_[[1, 2, 4, 8, 16]]
    forcing = _aligned(len(backs) + 2, LANES, 0.0)
    return Memory(_aligned(rows, length, start), forcing, sums, reach, min(int(backs.min()), LANES))


def _aligned(rows: int, length: int, value: float) -> Floats:
    """Vectors that straddle two cache lines are several times slower to store."""
    room = np.full(rows * length + LINE, value)
    return room[-room.ctypes.data // room.itemsize % LINE :][: rows * length].reshape(rows, length)


@kernel
def masked_drive(inputs: Floats, mask: Floats, gamma: float, bias: float) -> Floats:
    """gamma * inputs @ mask + bias. Unlike BLAS, it rounds the same for any number of rows."""
    drive = np.empty((len(inputs), mask.shape[1]))
    for step in range(len(inputs)):
        level = gamma * inputs[step, 0]
        for node in range(mask.shape[1]):
            drive[step, node] = level * mask[0, node] + bias
        for channel in range(1, len(mask)):
            level = gamma * inputs[step, channel]
            for node in range(mask.shape[1]):
                drive[step, node] += level * mask[channel, node]
    return drive


@kernel
def normal(rng: np.random.Generator, deviation: float, count: int) -> Floats:
    """The numbers that `rng.normal` gives, three times as fast."""
    values = np.empty(count)
    for i in range(count):
        values[i] = deviation * rng.standard_normal()
    return values


@kernel
def advance(
    slots: Floats,
    noise: Floats,
    memory: Memory,
    cursor: int,
    parts: int,
    scheme: Scheme,
    eta: float,
    gain: float,
    curve: Curve,
    converters: tuple[float, float, float],
) -> tuple[int, int]:
    """Replace each slot's drive by its last state. Return the history's cursor and the clips.

    Where the delay is shorter than a slot, the scheme is for one of its equal `parts`.
    """
    dac_step, adc_step, adc_limit = converters
    per_step, adc, clipped = 1 / dac_step, (adc_step, 1 / adc_step, adc_limit), 0
    for part in range(0, len(slots) * parts, memory.stride):
        first = part // parts if parts > 1 else part
        count = min(memory.stride, len(slots) * parts - part)
        cursor, drive = make_room(memory, cursor), within(slots, first, count, memory)
        push = 0 * drive
        for k in range(len(scheme.sources)):
            u = gain * delayed(memory, cursor, scheme, k) + drive
            value = value_and_slope(rint(u * per_step) * dac_step if dac_step else u, curve)[0]
            store(memory.forcing, k * LANES, value)
            push = push + scheme.whole[k] * value
        error = within(noise, first, count, memory) if len(noise) else 0 * drive
        reading = respond(memory, cursor, count, scheme, push, error, adc)
        cursor += count
        if parts > 1 and (part + 1) % parts:
            continue
        store(memory.forcing, 0, reading)
        if adc_step:
            for i in range(count):
                clipped += abs(memory.forcing[0, i]) >= adc_limit
        if count == LANES:
            store(slots, first, eta * reading)
        else:
            for i in range(count):
                slots[first + i] = eta * memory.forcing[0, i]
    return cursor, clipped


@borrowing
def make_room(memory: Memory, cursor: int) -> int:
    """Where in the history the next slots go."""
    history, reach, length = memory.history, memory.reach, memory.history.shape[1]
    if cursor + LANES <= length:
        return cursor
    for row in range(0, history.size, length):
        for at in range(row, row + reach, LANES):
            store(history, at, load(history, at + cursor - reach))
    return reach


@borrowing
def within(values: Floats, first: int, count: int, memory: Memory) -> Any:
    """`load`, which never reads past the end."""
    if first + LANES <= len(values):
        return load(values, first)
    for i in range(count):
        memory.sums[0, LANES + i] = values[first + i]
    return load(memory.sums, LANES)


@borrowing
def delayed(memory: Memory, cursor: int, scheme: Scheme, k: int) -> Any:
    """The readings that come back to forcing `k`."""
    history, blend, length = memory.history, scheme.blend, memory.history.shape[1]
    at = scheme.sources[k, 0] * length + cursor - scheme.sources[k, 1]
    if not len(blend):
        return load(history, at)
    total = blend[k, 0] * load(history, at) + blend[k, 1] * load(history, at + length)
    return total + blend[k, 2] * load(history, at + 2 * length)


@borrowing
def respond(
    memory: Memory, cursor: int, count: int, scheme: Scheme, push: Any, error: Any, adc: Adc
) -> Any:
    """Write the slots' history, and return the readings at their ends.

    The low-pass is end[n] = decay * end[n - 1] + push[n]. Summing the pushes of 2, 4 and up to 32
    slots gives each end from the one 32 slots before, so that no lane waits for another.
    """
    history, forcing, sums, steps = memory.history, memory.forcing, memory.sums, scheme.steps
    a = scheme.decay
    a2 = a * a
    a4 = a2 * a2
    a8 = a4 * a4
    a16 = a8 * a8
    push = push + a * shifted(_exchange(sums, 0, push, count), push, 1)
    push = push + a2 * shifted(_exchange(sums, 1, push, count), push, 2)
    push = push + a4 * shifted(_exchange(sums, 2, push, count), push, 4)
    push = push + a8 * shifted(_exchange(sums, 3, push, count), push, 8)
    push = push + a16 * shifted(_exchange(sums, 4, push, count), push, 16)
    end = push + a16 * a16 * load(sums, 5 * 2 * LANES)
    x = shifted(_exchange(sums, 5, end, count), end, 1)
    store(history, cursor, _read(x + error, adc))
    for row in range(len(steps)):
        at = scheme.firsts[row] * LANES
        added = steps[row, 1] * load(forcing, at) + steps[row, 2] * load(forcing, at + LANES)
        x = steps[row, 0] * x + (added + steps[row, 3] * load(forcing, at + 2 * LANES))
        store(history, (row + 1) * history.shape[1] + cursor, _read(x + error, adc))
    return _read(end + error, adc)


@borrowing
def _exchange(sums: Floats, stage: int, new: Any, count: int) -> Any:
    """Move a stage's last `LANES` slots on by the first `count` of `new`. Return the old ones."""
    at = stage * 2 * LANES
    old = load(sums, at)
    if count < LANES:
        store(sums, at + LANES, new)
        new = load(sums, at + count)
    store(sums, at, new)
    return old


@borrowing
def _read(value: Any, adc: Adc) -> Any:
    step, per_step, limit = adc
    return clamp(rint(value * per_step) * step, -limit, limit) if step else value
