"""The steps of `mgrc check` that only the board's own link can make."""

import statistics
import time
from collections.abc import Callable
from itertools import islice

import numpy as np

from mgrc_hw.device import Device, Finding, Floats
from mgrc_hw.drivers.backends.mcu import wire
from mgrc_hw.drivers.backends.mcu.link import BURST, Link
from mgrc_hw.drivers.backends.mcu.plan import LATENCY_TIMER
from mgrc_hw.drivers.backends.mcu.run import ADC_WIRES
from mgrc_hw.drivers.drive_check import DriveCheck
from mgrc_hw.errors import UnsafeDrive

PROBES = 21
SLOW_ROUND_TRIP_S = 0.1
SOAK_BURSTS = 45
LOSES = "A CH340 bridge, which most Nano clones have, does that under two-way load."
ALTERS = "The stock firmware of an Uno's 16U2 bridge does that at this speed."
TEST_DRIVE_SHARE = 0.15
"""Of max_drive_v."""
TEST_DRIVE_S = 5.0
"""More than is ever played: the run is cut short."""
LEAST_RESPONSE_CODES = 50
PARKED_CODES = 20
"""From the reading at a drive of 0 V. With 1% resistors, that reading is itself tens of codes."""


def check_link(link: Link) -> Finding:
    times_s = []
    for _ in range(PROBES):
        start = time.perf_counter()
        link.probe()
        times_s.append(time.perf_counter() - start)
    typical_s = statistics.median(times_s)
    return Finding.judged(
        "link",
        typical_s < SLOW_ROUND_TRIP_S,
        f"A round trip to the board takes {typical_s * 1e3:.1f} ms "
        f"(the slowest of {PROBES}: {max(times_s) * 1e3:.1f} ms).",
        "Plug the board straight into the computer, and close busy programs.",
    )


def check_soak(link: Link) -> Finding:
    """Load the link in both directions at once, with the output parked."""
    heard = b"".join(piece for _ in range(SOAK_BURSTS) for piece in link.burst())
    pieces = [piece for piece in heard.split(wire.DELIMITER) if piece]
    frames = wire.Parser().feed(heard + wire.DELIMITER)
    asked = SOAK_BURSTS * BURST
    missing = asked - sum(f is not None and f.kind == wire.Message.IDENTITY for f in frames)
    if missing:
        length = statistics.mode(map(len, pieces))
        damaged = [len(piece) for piece, frame in zip(pieces, frames, strict=True) if not frame]
        if not damaged:
            how, cause = "never reached the board whole", "A CH340 or 16U2 bridge can do that."
        elif 2 * damaged.count(length) > len(damaged):
            how, cause = "failed, with bytes altered", ALTERS
        else:
            how, cause = "failed, with bytes lost", LOSES
        remedy = (
            f"{cause} Try a short cable without a hub. If that does not help, wire an FTDI or "
            "CP2102 adapter to D0 and D1, or use a board that has one."
        )
        return Finding("soak", False, f"{missing:,} of {asked:,} exchanges {how}.", remedy)
    if link.delivers_lumps():
        return Finding("soak", False, "The USB adapter delivers in lumps.", LATENCY_TIMER)
    return Finding("soak", True, f"{asked:,} exchanges under two-way load came through whole.")


def check_adc(link: Link) -> Finding:
    if link.probe() is None:
        return Finding("converter", False, "The ADC does not answer.", ADC_WIRES)
    return Finding("converter", True, "The ADC answers.")


def check_parking(
    board: Device, link: Link, adc_step: float, settle: Callable[[], None]
) -> Finding:
    """Cut a steady drive short, and read the node afterwards without touching the DAC."""
    settings = board.configure(raw=1, eta=1, gamma=1, bias=0)
    drive, limits, mask = settings.drive, board.info.limits, np.ones((1, 100))
    level = TEST_DRIVE_SHARE * limits.max_drive_v / drive.gain_v
    block = np.full((int(TEST_DRIVE_S / drive.slot_s / mask.size) + 1, 1), level)
    try:
        DriveCheck(limits, drive, mask, "the bench file", live=False).admit(block)
    except UnsafeDrive:
        detail = "The bench's limits forbid the test's steady drive."
        return Finding("parking", None, detail, "Stop a run, and measure 0 V at the node's input.")

    def codes(inputs: Floats) -> float:
        with board.stream([inputs], mask) as stream:
            *_, last = islice(stream, 2)  # a fault shows only after the chunk that it cuts short
        return float(np.median(last.states[-1])) / settings["eta"] / adc_step

    zero, driven = codes(np.zeros((1, 1))), codes(block)
    settle()
    rest = statistics.median(link.probe() or 0 for _ in range(PROBES))
    detail = (
        f"After a run is cut short, the ADC's reading goes from {driven:.0f} to {rest:.0f} codes. "
        f"A drive of 0 V gives {zero:.0f}."
    )
    if abs(rest - zero) > PARKED_CODES:
        remedy = "Check the DAC's CS and LDAC wires. Idle, the node's input should be near 0 V."
        return Finding("parking", False, detail, remedy)
    if abs(driven - rest) < LEAST_RESPONSE_CODES:
        return Finding("parking", None, detail, "The drive hardly shows. Mend the loopback first.")
    return Finding("parking", True, detail)
