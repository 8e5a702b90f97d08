"""Start the Nano's harness, and write its bench file."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mgrc_hw.errors import InstrumentFault
from sim.converters import MCP3201, MCP4921
from sim.mcu.build import build_firmware, build_harness
from sim.mcu.rig import FAULTS, Rig, VirtualBoard, parse_fault
from sim.options import number, one_of
from sim.plants import Curve

NANO = Rig(
    "mcu",
    MCP4921,
    MCP3201,
    boot_s=0.1,  # Optiboot listens for 1.4 s, which would only slow the tests
    auto_reset=1.0,
    latency_ms=16.0,
    error_rate=2e-4,
    junk_bytes=0.0,
)
EXAMPLE_BENCH, RIG, DEFAULTS = NANO.example, NANO.design, NANO.defaults
DAC_RANGE, ADC_RANGE = DEFAULTS["dac_range"], DEFAULTS["adc_range"]
BRIDGES = ("ideal", "ftdi", "ch340", "16u2")


class VirtualNano(VirtualBoard):
    def press_reset(self) -> None:
        with self.awaiting("reset"):
            self.harness.send_signal(signal.SIGUSR1)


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
) -> Iterator[VirtualNano]:
    """The rig of the example bench file. `fault` is NAME@TICK, and strikes once.

    `options` replace `DEFAULTS` without the bench file knowing, as do those of the `Curve`.
    """
    curve, values = Curve.parse(node, celsius, node_gain), NANO.values(options)
    words = [f"{name}={value}" for name, value in values.items()]
    words.append(f"tables={NANO.write_tables(folder, curve, values)}")
    words.append(f"bridge={one_of('bridge', bridge, BRIDGES)}")
    if fault:
        words.append("{}@{}".format(*parse_fault(fault, FAULTS)))
    command = [str(build_harness()), str(firmware or build_firmware()), *words]
    # In a session of its own, so that Ctrl-C leaves it there to be parked. It ends with its stdin.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as harness:
        assert harness.stdout
        port = next((line.split()[-1] for line in harness.stdout if line.startswith("port ")), None)
        if port is None:
            raise InstrumentFault("The virtual board did not start; its message is above.")
        board = VirtualNano(NANO.write_bench(folder, port, curve, options), port, harness)
        with board.followed():
            yield board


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
