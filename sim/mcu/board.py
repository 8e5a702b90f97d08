"""Start the harness, write its bench file, and follow what happens on the virtual board."""

import os
import signal
import subprocess
import threading
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, InstrumentFault
from sim.converters import MCP3201, MCP4921, code_errors
from sim.mcu.build import build_firmware, build_harness
from sim.options import number, one_of
from sim.plants import Curve

EXAMPLE_BENCH = Path(__file__).parents[2] / "calibration" / "benches" / "mcu.toml"
RIG = tomllib.loads(EXAMPLE_BENCH.read_text(encoding="utf-8"))
DAC_RANGE = RIG["dac_range_v"] / RIG["scale_v"]
ADC_RANGE = RIG["adc_range_v"] / RIG["scale_v"] / RIG["node_gain"]
FAULTS = (
    "corrupt-inputs",
    "corrupt-states",
    "drop-inputs",
    "drop-states",
    "reset",
    "hang",
    "hang-in-tick",
    "hang-in-main",
    "jam",
    "stall",
    "node-dies",
    "unplug",
    "real-time",
)
"""Only `hang` has interrupts off. `jam` holds up the UART's transmitter, and `stall` the processor.
`real-time` stops the harness from waiting for a late host."""
BRIDGES = ("ideal", "ftdi", "ch340", "16u2")
DEFAULTS = {
    "time_constant_s": RIG["time_constant_s"],
    "p": RIG["p"],
    "dac_range": DAC_RANGE,
    "adc_range": ADC_RANGE,
    "nonlinearity": 1.0,
    "noise_codes": 0.5,
    "seed": 0.0,
    "offset_codes": 0.0,
    "adc_missing": 0.0,
    "boot_s": 0.1,  # Optiboot listens for 1.4 s, which would only slow the tests
    "auto_reset": 1.0,
    "latency_ms": 16.0,
    "error_rate": 2e-4,
    "junk_bytes": 0.0,
    "patience_s": 30.0,
}


class Event(NamedTuple):
    name: str
    time_s: float
    """Emulated time."""
    value: float


@dataclass
class VirtualBoard:
    bench: Path
    port: str
    pid: int
    events: list[Event] = field(default_factory=list)
    _changed: threading.Condition = field(default_factory=threading.Condition)

    def wait_for(self, name: str, after_s: float = 0.0, timeout_s: float = 60.0) -> Event:
        """The first event of this name from `after_s` on."""

        def found() -> Event | None:
            return next((e for e in self.events if e.name == name and e.time_s >= after_s), None)

        with self._changed:
            event = self._changed.wait_for(found, timeout_s)
        if event is None:
            raise TimeoutError(f"The virtual board reported no {name!r}.")
        return event

    def press_reset(self) -> None:
        seen = len(self.events)
        os.kill(self.pid, signal.SIGUSR1)
        with self._changed:
            self._changed.wait_for(lambda: any(e.name == "reset" for e in self.events[seen:]), 60)

    def follow(self, lines: IO[str]) -> None:
        for line in lines:
            name, time_s, value = line.split()
            with self._changed:
                self.events.append(Event(name, float(time_s), float(value)))
                self._changed.notify_all()


def analog_tables(curve: Curve, values: dict[str, float] = DEFAULTS) -> Floats:
    """In ADC codes: what each DAC code settles to, from mid-scale, and the ADC's errors."""
    dac, adc = (values["nonlinearity"] * code_errors(part, 12) for part in (MCP4921, MCP3201))
    input_v = (np.arange(-2048, 2048) + dac) / 2048 * values["dac_range"] * RIG["scale_v"]
    output = curve(input_v, 1.0, values["p"]) / RIG["scale_v"]
    return np.array([2048 * output / values["adc_range"], adc])


@contextmanager
def virtual_board(
    folder: Path,
    fault: str = "",
    firmware: Path | None = None,
    bridge: str = "ideal",
    node: str | None = None,
    celsius: str | float | None = None,
    node_gain: str | float | None = None,
    **options: float,
) -> Iterator[VirtualBoard]:
    """The rig of the example bench file. `fault` is NAME@TICK, and strikes once.

    `options` replace `DEFAULTS` without the bench file knowing, as do those of the `Curve`.
    """
    curve, values = Curve.parse(node, celsius, node_gain), DEFAULTS | options
    # Calibrations find a rig by its name, so a rig that differs gets another.
    name = " ".join(
        [f"virtual-mcu{curve.label}", *(f"{key}={value:g}" for key, value in options.items())]
    )
    text = f'name = "{name}"\n{EXAMPLE_BENCH.read_text(encoding="utf-8")}'
    words = [f"{one_of('option', k, DEFAULTS)}={v}" for k, v in values.items()]
    tables = folder / "virtual-mcu.tables"
    analog_tables(curve, values).tofile(tables)
    words.append(f"tables={tables}")
    words.append(f"bridge={one_of('bridge', bridge, BRIDGES)}")
    if fault:
        words.append(_checked(fault))
    command = [str(build_harness()), str(firmware or build_firmware()), *words]
    # In a session of its own, so that Ctrl-C leaves it there to be parked. It ends with its stdin.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as harness:
        assert harness.stdout
        port = next((line.split()[-1] for line in harness.stdout if line.startswith("port ")), None)
        if port is None:
            raise InstrumentFault("The virtual board did not start; its message is above.")
        board = VirtualBoard(folder / "virtual-mcu.toml", port, harness.pid)
        follower = threading.Thread(target=board.follow, args=(harness.stdout,), daemon=True)
        follower.start()
        try:
            board.bench.write_text(text.replace(RIG["port"], port), encoding="utf-8")
            yield board
        finally:
            harness.terminate()
            follower.join()


@contextmanager
def serve(
    folder: Path,
    fault: str = "",
    noise_codes: str = "0.5",
    bridge: str = "ideal",
    latency_ms: str = "16",
    node: str | None = None,
    celsius: str | float | None = None,
    node_gain: str | float | None = None,
    nonlinearity: str | float = 1.0,
) -> Iterator[Path]:
    """Yield the bench file. `noise_codes` is rms at the ADC, and `latency_ms` an FTDI's timer."""
    bent = number("nonlinearity", nonlinearity, 0, 100)
    with virtual_board(
        folder,
        fault,
        None,
        bridge,
        node,
        celsius,
        node_gain,
        noise_codes=number("noise_codes", noise_codes, 0, 4096),
        latency_ms=number("latency_ms", latency_ms, 1, 255),
        **({} if bent == 1 else {"nonlinearity": bent}),
    ) as board:
        yield board.bench


def _checked(fault: str) -> str:
    name, _, tick = fault.partition("@")
    one_of("fault", name, FAULTS)
    if not (tick.isdecimal() and int(tick)):
        raise BadInput(f"Say at which tick the fault strikes, as in fault={name}@5000.")
    return fault
