"""The inner loops of `physics.loop`.

For one delay period ahead the forcing is already known. So every stage runs over a block of
panels at once, which vectorises, and only the low-pass's multiply-add is left in sequence.
Indices are unsigned, since Numba's test for negative ones would prevent that.

Keep the order of the arithmetic. A chaotic loop magnifies one different rounding, and would no
longer give the states that a seed gave in an earlier release, or that a saved model expects.
"""

import numpy as np
from numba import uintp

from mgrc_hw.device import Floats
from mgrc_hw.physics.compiler import inlined, kernel
from mgrc_hw.physics.nonlinearity import Curve, saturate, saturated_at_8

BLOCK = 512
"""Panels at once: few enough for the work arrays to stay in the first-level cache."""

Rows = tuple[tuple[float, ...], ...]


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
def advance(
    slots: Floats,
    noise: Floats,
    history: Floats,
    cursor: int,
    node: float,
    panels: int,
    decay: tuple[float, ...],
    response: Rows,
    sources: tuple[tuple[int, int], ...],
    blend: Rows,
    eta: float,
    gain: float,
    curve: Curve,
    converters: tuple[float, float, float],
) -> tuple[float, int, int]:
    """Replace each slot's drive by its last state. Return the node, the cursor and the clips.

    `history[point, panel]` holds readings of the node, x / eta, up to panel `cursor`.
    """
    points, last = len(decay), len(decay) - 1
    dac_step, adc_step, adc_limit = converters
    reach, block = sources[0][1], min(BLOCK, sources[last][1])
    forcing, spread = np.empty(points * BLOCK), np.empty(BLOCK)
    clipped = 0
    for first in range(0, len(slots) * panels, block):
        count = min(block, len(slots) * panels - first)
        if cursor + count > history.shape[1]:
            _rewind(history, cursor, reach)
            cursor = reach
        _spread(slots, first, panels, spread, count)
        _force(forcing, count, spread, history, cursor, sources, blend, gain, curve, dac_step)
        for i in range(count):
            history[0, uintp(cursor + i)] = node
            node = decay[last] * node + _response(response[last], forcing, count, i)
            history[last, uintp(cursor + i)] = node
        for k in range(1, last):
            share, weights = decay[k], response[k]
            for i in range(count):
                now = uintp(cursor + i)
                history[k, now] = share * history[0, now] + _response(weights, forcing, count, i)
        if adc_step or len(noise):
            if len(noise):
                _spread(noise, first, panels, spread, count)
            _measure(history, cursor, count, spread, len(noise) > 0, adc_step, adc_limit)
        clipped += _collect(slots, first, panels, history, cursor, count, eta, adc_limit)
        cursor += count
    return node, cursor, clipped


@inlined
def _rewind(history: Floats, cursor: int, reach: int) -> None:
    for k in range(len(history)):
        for i in range(reach):
            history[k, i] = history[k, uintp(cursor - reach + i)]


@inlined
def _spread(by_slot: Floats, first: int, panels: int, by_panel: Floats, count: int) -> None:
    if panels == 1:
        for i in range(count):
            by_panel[i] = by_slot[uintp(first + i)]
    else:
        for offset in range(min(panels, count)):
            slot = uintp((first + offset) // panels)
            for i in range(offset, count, panels):
                by_panel[uintp(i)] = by_slot[slot]
                slot += uintp(1)


@inlined
def _force(
    forcing: Floats,
    count: int,
    drive: Floats,
    history: Floats,
    cursor: int,
    sources: tuple[tuple[int, int], ...],
    blend: Rows,
    gain: float,
    curve: Curve,
    dac_step: float,
) -> None:
    """f of the delayed state and the drive, at each point of each panel."""
    points = len(sources)
    in_one_pass = curve.p == 8 and points <= 3 and not dac_step  # The usual case.
    for k in range(points):
        row, weights = uintp(sources[k][0]), blend[k]
        for i in range(count):
            then = uintp(cursor - sources[k][1] + i)
            reading = history[row, then]
            if points > 3:  # Only a split panel has to interpolate.
                reading = (
                    weights[0] * reading
                    + weights[1] * history[row + uintp(1), then]
                    + weights[2] * history[row + uintp(2), then]
                )
            u = gain * reading + drive[i]
            forcing[uintp(k * count + i)] = saturated_at_8(u) if in_one_pass else u
    if dac_step:
        for i in range(points * count):
            forcing[i] = np.rint(forcing[i] / dac_step) * dac_step
    if not in_one_pass:
        saturate(forcing, points * count, curve)


@inlined
def _response(weights: tuple[float, ...], forcing: Floats, count: int, i: int) -> float:
    total = 0.0
    for j in range(len(weights)):
        total += weights[j] * forcing[uintp(j * count + i)]
    return total


@inlined
def _measure(
    history: Floats, cursor: int, count: int, noise: Floats, noisy: bool, step: float, limit: float
) -> None:
    for k in range(len(history)):
        for i in range(count):
            value = history[k, uintp(cursor + i)] + (noise[i] if noisy else 0.0)
            if step:
                value = min(max(np.rint(value / step) * step, -limit), limit)
            history[k, uintp(cursor + i)] = value


@inlined
def _collect(
    slots: Floats,
    first: int,
    panels: int,
    history: Floats,
    cursor: int,
    count: int,
    eta: float,
    limit: float,
) -> int:
    last, clipped = uintp(len(history) - 1), 0
    if panels == 1:
        for i in range(count):
            reading = history[last, uintp(cursor + i)]
            slots[uintp(first + i)] = eta * reading
            clipped += abs(reading) >= limit
    else:
        slot, phase = divmod(first, panels)
        for i in range(panels - 1 - phase, count, panels):
            reading = history[last, uintp(cursor + i)]
            slots[uintp(slot)] = eta * reading
            clipped += abs(reading) >= limit
            slot += 1
    return clipped
