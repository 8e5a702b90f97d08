"""Start the Pico's harness, and write its bench file."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mgrc_hw.errors import BadInput
from mgrc_hw.pico.uf2 import pico_uf2
from sim.converters import AD5541A, AD7476A
from sim.mcu import rig
from sim.mcu.rig import Rig, VirtualBoard, parse_fault
from sim.options import number
from sim.pico.build import HARNESS, address_of, build_firmware, node_modules
from sim.plants import Curve

PICO = Rig(
    "pico",
    AD5541A,
    AD7476A,
    settling_s=1e-6,  # of the DAC, to half a 16-bit code
    usb=1.0,  # 0 is a charger in place of a computer
    await_host=0.0,  # 1 holds time, once the port is there, until it is opened
    sensor_rate_hz=1.0,
    sensor_noise_codes=2.0,
)
RIG, DEFAULTS = PICO.design, PICO.defaults
FAULTS = (*rig.FAULTS, "corrupt-frames", "late-tick", "late-word", "hang-parked")
"""`corrupt-frames` spoils 100 frames of any kind, both ways. `late-tick` leaves a tick too little
time to send its DAC word, and `late-word` holds the word up once the firmware has decided to."""
SERIAL_NUMBER = "e66038b7134a5c2d"
SENSOR_PINS = 3


@dataclass
class VirtualPico(VirtualBoard):
    commands: int = -1
    """The harness's standard input."""

    def press_reset(self) -> None:
        """The port goes away, as a real Pico's does. This returns when it is back."""
        with self.awaiting("port"):
            os.write(self.commands, b"reset\n")

    def sleep(self, seconds: float) -> None:
        """Let this much emulated time pass, as fast as it can."""
        with self.awaiting("slept", 60 + 100 * seconds):
            os.write(self.commands, f"sleep {seconds}\n".encode())

    def _on_end(self) -> None:
        """A link that was left behind could lead the host to another program's terminal."""
        Path(self.port).unlink(missing_ok=True)


@contextmanager
def virtual_board(
    folder: Path,
    fault: str = "",
    firmware: str | Path | None = None,
    node: str | None = None,
    celsius: str | float | None = None,
    node_gain: str | float | None = None,
    sensors: str | Path | None = None,
    events: str | Path | None = None,
    **options: float,
) -> Iterator[VirtualPico]:
    """The rig of the example bench file. `fault` is NAME@TICK, and strikes once.

    `firmware` is a UF2, by default built from the source. `sensors` is a text file of volts, with a
    column for each pin, and `events` a file to write. `options` replace `DEFAULTS` without the
    bench file knowing, as do those of the `Curve`.
    """
    curve, values = Curve.parse(node, celsius, node_gain), PICO.values(options)
    port = folder.absolute() / "ttyACM0"
    if firmware and not Path(firmware).is_file():
        raise BadInput(f"There is no file {firmware}.")
    name, tick = parse_fault(fault, FAULTS) if fault else (None, None)
    told = values | {
        "fault": name,
        "fault_tick": tick,
        "firmware": firmware or build_firmware(),
        "halted_at": 0 if firmware else address_of("halted"),
        "tables": PICO.write_tables(folder, curve, values),
        "sensors": sensors and _write_sensors(folder, Path(sensors)),
        "serial_number": SERIAL_NUMBER,
        "port": port,
        "python": sys.executable,
    }
    command = ["node", str(HARNESS / "main.js"), json.dumps(told, default=str)]
    with ExitStack() as stack:
        log = stack.enter_context(Path(events).open("w", encoding="utf-8")) if events else None
        heard, said = os.pipe()
        os.set_blocking(heard, False)
        for end in (heard, said):
            stack.callback(os.close, end)
        # In a session of its own, so that Ctrl-C leaves it there to be parked.
        harness = subprocess.Popen(
            command,
            stdin=heard,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"NODE_PATH": str(node_modules())},
            start_new_session=True,
        )
        stack.enter_context(harness)
        bench = PICO.write_bench(folder, str(port), curve, options)
        board = VirtualPico(bench, str(port), harness, commands=said)
        stack.enter_context(board.followed(log))
        board.wait_for("port")
        yield board


@contextmanager
def serve(
    folder: Path,
    fault: str = "",
    noise_codes: str | None = None,
    node: str | None = None,
    celsius: str | float | None = None,
    node_gain: str | float | None = None,
    nonlinearity: str | float | None = None,
    settling_s: str | None = None,
    firmware: str | None = None,
    sensors: str | None = None,
    sensor_rate_hz: str | None = None,
    usb: str | None = None,
    await_host: str | None = None,
    events: str | None = None,
) -> Iterator[Path]:
    """Yield the bench file. `noise_codes` is rms at the ADC.

    `firmware` is a UF2, by default the one that the package carries, which needs no compiler.
    """
    if sensors and not sensor_rate_hz:
        raise BadInput(f"Say how many rows of {sensors} pass in a second: add sensor_rate_hz=RATE.")
    given: dict[str, tuple[Any, float, float]] = {
        "noise_codes": (noise_codes, 0, 4096),
        "nonlinearity": (nonlinearity, 0, 100),
        "settling_s": (settling_s, 0, 1e-3),
        "sensor_rate_hz": (sensor_rate_hz, 1e-3, 1e6),
        "usb": (usb, 0, 1),
        "await_host": (await_host, 0, 1),
    }
    options = {name: number(name, *value) for name, value in given.items() if value[0] is not None}
    if not firmware:
        firmware = str(folder / "shipped.uf2")
        Path(firmware).write_bytes(pico_uf2())
    with virtual_board(
        folder, fault, firmware, node, celsius, node_gain, sensors, events, **options
    ) as board:
        yield board.bench


def _write_sensors(folder: Path, text: Path) -> Path:
    try:
        lines = text.read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
        volts = np.loadtxt(lines, ndmin=2)
    except (OSError, ValueError) as error:
        raise BadInput(f"Could not read volts from {text}: {error}") from error
    if not (volts.size and volts.shape[1] <= SENSOR_PINS and np.isfinite(volts).all()):
        raise BadInput(f"{text} needs one to {SENSOR_PINS} columns of volts, one for each pin.")
    path = folder / "virtual-pico.sensors"
    np.pad(volts, [(0, 0), (0, SENSOR_PINS - volts.shape[1])]).tofile(path)
    return path
