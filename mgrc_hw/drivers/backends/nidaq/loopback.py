"""The card reads its own output: when to convert, and the steps of `mgrc check`."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from nidaqmx.errors import DaqError

from mgrc_hw.device import Finding, Floats
from mgrc_hw.drivers.backends.nidaq import MAX_LAG
from mgrc_hw.drivers.backends.nidaq.card import Card, Input
from mgrc_hw.drivers.player import probe_level_v

SAMPLES = 256
SLOWEST_HZ = 2000.0
"""A lag in samples does not shrink any further below this rate, and the probe stays short."""
LEAST_CORRELATION = 0.6
LEAST_CAUGHT = 1e-4
"""Of a step: a few codes, if the step spans the range."""
GAIN_TOLERANCE = 0.02
STALE = "A restarted task plays old or shifted samples."
REPLACE = "A host-closed loop would be wrong on this card. Update NI-DAQmx, or use another."
_NO_LOOPBACK = "Wire the output to a spare input as well, and name that in card.loopback."


@dataclass(frozen=True)
class Echo:
    """What came back: gain * sent[k - lag] + caught * sent[k - lag + 1] + offset_v."""

    lag: int
    gain: float
    caught: float
    """0 unless it stands out of the noise."""
    offset_v: float
    heard: bool


@dataclass(frozen=True)
class Sampling:
    """How to read the card so that no reading has seen the next output sample."""

    echo: Echo
    restarts: bool
    """Whether a second burst, through restarted tasks, came back as the first did."""
    late: bool
    """See `Card.clocked`."""

    @property
    def lag(self) -> int:
        return self.echo.lag - bool(self.echo.caught)

    @property
    def catches_the_step(self) -> bool:
        return not self.late and (self.echo.lag == 0 or bool(self.echo.caught))

    def __str__(self) -> str:
        if self.late:
            return "The input would catch the output's next step, so it converts just before it."
        if self.catches_the_step:
            return (
                "The input catches the output's next step and cannot convert before it, so each "
                "reading is a sample early. Raise card.oversample to make that shorter."
            )
        return ""


def find_sampling(card: Card, source: Input, rate_hz: float) -> Sampling:
    """Play faint noise. An input converts some 70 ns after the edge that moves the output."""
    with card.parked_afterwards(), card.calls():
        rate_hz = card.achieved_rate(max(rate_hz, SLOWEST_HZ))
        if card.abilities.scan_interval_s:  # No channel of a scan converts later than this.
            return _sampling(card, source, rate_hz, late=True)
        usual = _sampling(card, source, rate_hz, late=False)
        if usual.echo.heard and usual.catches_the_step and card.lead_s(rate_hz) < 0.5 / rate_hz:
            with suppress(DaqError):  # Cards with a converter for each input have no such delay.
                late = _sampling(card, source, rate_hz, late=True)
                if late.echo.heard and late.echo.lag == usual.lag and not late.echo.caught:
                    return late
        return usual


def _sampling(card: Card, source: Input, rate_hz: float, late: bool) -> Sampling:
    level_v = probe_level_v(card.limits, 1 / rate_hz)
    tasks = card.clocked(source, rate_hz, SAMPLES + MAX_LAG, continuous=False, late=late)
    first, second = (
        _echo(sent, tasks.exchange(np.pad(sent, (0, MAX_LAG))))
        for sent in np.random.default_rng(0).choice([-level_v, level_v], (2, SAMPLES))
    )
    return Sampling(first, second.heard and second.lag == first.lag, late)


def _echo(sent: Floats, back: Floats) -> Echo:
    lag = int(np.argmax(np.correlate(back, sent - sent.mean())))
    back = back[lag + 1 : lag + SAMPLES - 1]
    # The sample before is fitted too, or an output that settles slowly would hide the rest.
    terms = np.column_stack([sent[1:-1], sent[2:], sent[:-2], np.ones(len(back))])
    gain, caught, _, offset_v = fit = np.linalg.lstsq(terms, back)[0]
    doubt = (back - terms @ fit).std() / np.linalg.norm(sent)
    caught *= lag > 0 and caught > max(LEAST_CAUGHT, 5 * doubt)
    heard = gain * sent.std() > LEAST_CORRELATION * back.std() > 0
    return Echo(lag, float(gain), float(caught), float(offset_v), bool(heard))


def check_card(card: Card, rate_hz: float) -> list[Finding]:
    table, abilities = card.table, card.abilities
    reads = f"{table.input} (±{card.input.range_v:g} V) takes it from {abilities.clock}."
    if table.inputs[1:]:
        apart_us = 1e6 * card.scan_interval_s(rate_hz)
        turns = f"{apart_us:.3g} us apart" if abilities.scan_interval_s else "all at once"
        reads = f"{len(table.inputs)} inputs (±{card.input.range_v:g} V) are read {turns}."
    clock = Finding(
        "sample clock",
        True,
        f"{rate_hz:,.2f} S/s as read back, of at most {abilities.max_rate_hz:,.0f}; {reads}",
    )
    cut_off = Finding(
        "cut-off",
        None,
        f"{table.output} keeps its last voltage if this program is killed, and may glitch when "
        "the card powers up.",
        "Make sure that the rig survives that, or give it a hardware cut-off.",
    )
    if card.loopback is None:
        lag = f"Taken as {table.lag_samples or 1} in samples, and not measured."
        return [
            clock,
            Finding("loopback", None, "This card cannot read its own output.", _NO_LOOPBACK),
            Finding("lag", None, lag, _NO_LOOPBACK),
            Finding("parking", None, "0 V is written, but cannot be read back.", _NO_LOOPBACK),
            cut_off,
        ]
    sampling, source = find_sampling(card, card.loopback, rate_hz), card.loopback
    if not (echo := sampling.echo).heard:
        detail = f"{source.name} does not follow {table.output}."
        remedy = "Check the wire, card.terminals, and that the output is not shorted."
        return [clock, Finding("loopback", False, detail, remedy), cut_off]
    # What comes a sample late is not counted: that is an output that has not settled.
    gain = echo.gain + echo.caught
    plain = not (sampling.late or sampling.catches_the_step)
    return [
        clock,
        Finding.judged(
            "loopback",
            abs(gain - 1) <= GAIN_TOLERANCE,
            f"{source.name} reads the output with gain {gain:.4f} and offset "
            f"{1e3 * echo.offset_v:.2f} mV.",
            "The output gives only a few mA, and needs microseconds to settle. Buffer the load "
            "with an amplifier, or use longer slots.",
        ),
        Finding.judged(
            "lag",
            table.lag_samples is None or (plain and table.lag_samples == echo.lag),
            f"Input sample k shows output sample k - {echo.lag}. {sampling}".strip(),
            f"Set card.lag_samples = {echo.lag}, or leave it out."
            if plain
            else "Leave card.lag_samples out.",
        ),
        Finding.judged(
            "restart",
            sampling.restarts,
            "A restarted task plays its new samples on time." if sampling.restarts else STALE,
            REPLACE,
        ),
        _parking(card, source),
        cut_off,
    ]


def _parking(card: Card, source: Input) -> Finding:
    level_v = probe_level_v(card.limits, interval_s=1e-3)
    with card.parked_afterwards(), card.calls():
        card.hold(level_v)
        held_v = card.measure(source)
    with card.parked_afterwards(), card.calls():
        parked_v = card.measure(source)
    return Finding.judged(
        "parking",
        abs(parked_v) < min(level_v / 2, 0.02),
        f"The output held {held_v:.4f} V with no task running, and reads {parked_v:.4f} V once "
        "parked.",
        "Something else drives the output, or the card needs its self-calibration in NI MAX.",
    )
