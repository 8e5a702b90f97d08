"""A card as a `BurstPlayer`: slots become samples, and the lag is taken out."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import islice

import numpy as np

from mgrc_hw.device import Event, Finding, Floats
from mgrc_hw.drivers.backends.nidaq import loopback
from mgrc_hw.drivers.backends.nidaq.card import LONGEST_TRANSFER, Card, transfer_samples
from mgrc_hw.drivers.player import PlayerInfo, Readings, ramp_down
from mgrc_hw.errors import InstrumentFault

LONGEST_SLOT_S = 1.0
FULL_SCALE = 0.999
"""Of the input's nominal range. Cards saturate there or up to 5% beyond."""
LEAST_PIECES = 4


class DaqPlayer:
    def __init__(self, card: Card) -> None:
        self._card, self._table = card, card.table
        self._samplings: dict[float, loopback.Sampling] = {}
        abilities, oversample = card.abilities, card.table.oversample
        buffered = card.table.buffer_s * abilities.max_rate_hz + LEAST_PIECES * LONGEST_TRANSFER
        self.info = PlayerInfo(
            identity=abilities.identity,
            backend="nidaq",
            drive_bits=card.output_bits,
            reading_bits=card.input.bits,
            limits=card.limits,
            min_slot_s=oversample / abilities.max_rate_hz,
            max_slot_s=oversample / max(abilities.min_rate_hz, oversample / LONGEST_SLOT_S),
            lookahead_slots=math.ceil(buffered / oversample),
            electrodes=card.table.inputs,
        )

    def set_slot(self, slot_s: float) -> float:
        with self._card.parked_afterwards(), self._card.calls():
            self._rate_hz = self._card.achieved_rate(self._table.oversample / slot_s)
        self._slot_s = self._table.oversample / self._rate_hz
        return self._slot_s

    def play(
        self, blocks: Iterable[Floats], washout_slots: int
    ) -> AbstractContextManager[Iterator[Readings]]:
        """A card never cuts a stream, so it needs no washout."""
        return closing(self._stream(blocks))

    @contextmanager
    def bursts(self, slots: int) -> Iterator[Callable[[Floats, int], Readings]]:
        card, oversample = self._card, self._table.oversample
        lag, late, events = self._lag(restarts=True)
        fade = ramp_down(card.limits.max_drive_v, self._slot_s, card.limits)
        fade /= card.limits.max_drive_v
        end = (len(fade) + slots) * oversample + lag
        samples = _even(end + len(fade) * oversample)

        def burst(volts: Floats, count: int) -> Readings:
            nonlocal events
            played = np.concatenate([volts[0] * fade[::-1], volts, volts[-1] * fade])
            padded = np.zeros(samples)
            padded[: len(played) * oversample] = np.repeat(played, oversample)
            with card.calls():
                back = tasks.exchange(padded)
            readings, events = self._by_slot(back[end - count * oversample : end], events), ()
            return readings

        with card.parked_afterwards():
            with card.calls():
                tasks = card.clocked(
                    card.input, self._rate_hz, samples, continuous=False, late=late
                )
            yield burst

    def self_check(self) -> list[Finding]:
        return loopback.check_card(self._card, self._rate_hz)

    def close(self) -> None:
        self._card.close()

    def _stream(self, blocks: Iterable[Floats]) -> Generator[Readings, None, None]:
        card, oversample = self._card, self._table.oversample
        lag, late, events = self._lag(restarts=False)
        size = 2 * oversample * max(1, lag, transfer_samples(self._rate_hz) // (2 * oversample))
        depth = max(LEAST_PIECES, math.ceil(self._table.buffer_s * self._rate_hz / size))
        wanted, last = 0, math.inf

        def samples() -> Iterator[Floats]:
            nonlocal wanted, last
            last_v = 0.0
            for block in blocks:
                wanted, last_v = wanted + len(block) * oversample, block[-1]
                yield np.repeat(block, oversample)
            ramp = np.repeat(ramp_down(last_v, self._slot_s, card.limits), oversample)
            last = wanted + len(ramp)
            yield ramp
            # The clock must run on while the last readings make their way to the host.
            yield np.zeros(2 * size)

        pieces, done = _regrouped(samples(), size), 0
        with card.parked_afterwards():
            with card.calls():
                tasks = card.clocked(
                    card.input, self._rate_hz, depth * size, continuous=True, late=late
                )
                for piece in islice(pieces, depth):
                    tasks.write(piece)
                tasks.start()
                tasks.read(lag)
            while done < last:
                with card.calls():
                    back = tasks.read(int(min(size, last - done)))
                if done < wanted:
                    yield self._by_slot(back[: wanted - done], events)
                done, events = done + len(back), ()
                with card.calls():
                    for piece in islice(pieces, 1):
                        tasks.write(piece)

    def _by_slot(self, samples: Floats, events: tuple[Event, ...]) -> Readings:
        ends = samples.reshape(-1, self._table.oversample, *samples.shape[1:])
        ends = ends[:, -self._table.average :]
        clipped = (np.abs(ends) >= FULL_SCALE * self._card.input.range_v).any(axis=1)
        each = tuple(np.atleast_1d(clipped.sum(axis=0)).tolist())
        return Readings(ends.mean(axis=1), sum(each), events, each)

    def _lag(self, restarts: bool) -> tuple[int, bool, tuple[Event, ...]]:
        """The lag at the present rate, whether to convert late, and a session's record of both."""
        source, late = self._card.loopback, False
        # A scan comes at the end of the sample that its clock edge starts.
        gained = bool(self._card.abilities.scan_interval_s)
        if self._table.lag_samples:
            lag, how = self._table.lag_samples - gained, "as the bench file states."
        elif source is None:
            lag, how = 1 - gained, "as NI gives; there is no loopback to measure it on."
        else:
            card, rate_hz = self._card, self._rate_hz
            found = self._samplings.get(rate_hz) or loopback.find_sampling(card, source, rate_hz)
            if not found.echo.heard:
                raise InstrumentFault(
                    f"{source.name} does not follow {self._table.output}, so the lag is unknown. "
                    "The output is parked. Check the loopback wire and the output's load, or "
                    "state card.lag_samples."
                )
            if restarts and not found.restarts:
                raise InstrumentFault(f"{loopback.STALE} The output is parked. {loopback.REPLACE}")
            self._samplings[rate_hz] = found
            lag, late, how = found.lag, found.late, f"measured on {source.name}. {found}".strip()
        return lag, late, (Event(0, "lag", f"Removed a lag of {lag} in samples, {how}"),)


def _even(samples: int) -> int:
    """Some cards move samples only in pairs."""
    return samples + samples % 2


def _regrouped(arrays: Iterable[Floats], size: int) -> Iterator[Floats]:
    """The same samples in pieces of one size, the last filled up with zeros."""
    rest = np.empty(0)
    for array in arrays:
        rest = np.concatenate([rest, array])
        while len(rest) >= size:
            yield rest[:size]
            rest = rest[size:]
    if len(rest):
        yield np.pad(rest, (0, size - len(rest)))
