"""The steps of `mgrc check` for a card: what its manuals leave open is asked of the card."""

from mgrc_hw.device import Finding
from mgrc_hw.drivers.backends.nidaq.card import Card, Input
from mgrc_hw.drivers.backends.nidaq.loopback import Echo, echoes
from mgrc_hw.drivers.player import probe_level_v

GAIN_TOLERANCE = 0.02
_NO_LOOPBACK = "Wire the output to a spare input as well, and name that in card.loopback."


def check_card(card: Card, rate_hz: float) -> list[Finding]:
    table, abilities = card.table, card.abilities
    clock = Finding(
        "sample clock",
        True,
        f"{rate_hz:,.2f} S/s as read back, of at most {abilities.max_rate_hz:,.0f}; "
        f"{table.input} (±{card.input.range_v:g} V) takes it from {abilities.clock}.",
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
    first, second = echoes(card, card.loopback, rate_hz)
    if not first.heard:
        detail = f"{card.loopback.name} does not follow {table.output}."
        remedy = "Check the wire, card.terminals, and that the output is not shorted."
        return [clock, Finding("loopback", False, detail, remedy), cut_off]
    return [
        clock,
        _loopback(first, card.loopback),
        _lag(first, table.lag_samples),
        _restart(first, second),
        _parking(card, card.loopback),
        cut_off,
    ]


def _loopback(echo: Echo, source: Input) -> Finding:
    return Finding.judged(
        "loopback",
        abs(echo.gain - 1) <= GAIN_TOLERANCE,
        f"{source.name} reads the output with gain {echo.gain:.4f} and offset "
        f"{1e3 * echo.offset_v:.2f} mV.",
        "The output gives only a few mA, and needs microseconds to settle. Buffer the load with "
        "an amplifier, or use longer slots.",
    )


def _lag(echo: Echo, stated: int | None) -> Finding:
    return Finding.judged(
        "lag",
        stated in (None, echo.lag_to_slot_end),
        f"Input sample k shows output sample k - {echo.lag}.",
        f"Set card.lag_samples = {echo.lag_to_slot_end}, or leave it out.",
    )


def _restart(first: Echo, second: Echo) -> Finding:
    ok = second.repeats(first)
    return Finding.judged(
        "restart",
        ok,
        f"A restarted task plays {'its new samples on time' if ok else 'old or shifted samples'}.",
        "A host-closed loop would be wrong on this card. Update NI-DAQmx, or use another card.",
    )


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
