"""What the virtual Nano and Pico share: the plant, the options, the faults and the events."""

import subprocess
import threading
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from mgrc_hw.device import Floats
from mgrc_hw.errors import BadInput, InstrumentFault
from sim.converters import Linearity, code_errors
from sim.options import one_of
from sim.plants import Curve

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
"""Only `hang` has interrupts off. `jam` holds up what the board sends, and `stall` the processor.
`real-time` stops the harness from waiting for a late host."""


class Rig:
    """A board's converters and node, as its example bench file in calibration/ gives them."""

    def __init__(self, name: str, dac: Linearity, adc: Linearity, **own_defaults: float) -> None:
        self.name, self.converters = name, (dac, adc)
        self.example = Path(__file__).parents[2] / "calibration" / "benches" / f"{name}.toml"
        self.design = design = tomllib.loads(self.example.read_text(encoding="utf-8"))
        self.defaults = {
            "time_constant_s": design["time_constant_s"],
            "p": design["p"],
            "dac_range": design["dac_range_v"] / design["scale_v"],
            "adc_range": design["adc_range_v"] / design["scale_v"] / design["node_gain"],
            "nonlinearity": 1.0,
            "noise_codes": 0.5,
            "seed": 0.0,
            "offset_codes": 0.0,
            "adc_missing": 0.0,
            "patience_s": 30.0,
        } | own_defaults

    def values(self, options: Mapping[str, float]) -> dict[str, float]:
        return self.defaults | {one_of("option", k, self.defaults): v for k, v in options.items()}

    def tables(self, curve: Curve, values: Mapping[str, float] | None = None) -> Floats:
        """In ADC codes: what each DAC code settles to, from mid-scale, and the ADC's errors."""
        values, scale_v = values or self.defaults, self.design["scale_v"]
        dac, adc = (values["nonlinearity"] * code_errors(part, 12) for part in self.converters)
        input_v = (np.arange(-2048, 2048) + dac) / 2048 * values["dac_range"] * scale_v
        output = curve(input_v, 1.0, values["p"]) / scale_v
        return np.array([2048 * output / values["adc_range"], adc])

    def write_tables(self, folder: Path, curve: Curve, values: Mapping[str, float]) -> Path:
        path = folder / f"virtual-{self.name}.tables"
        self.tables(curve, values).tofile(path)
        return path

    def write_bench(
        self, folder: Path, port: str, curve: Curve, options: Mapping[str, float]
    ) -> Path:
        # Calibrations find a rig by its name, so a rig that differs gets another.
        changes = "".join(f" {key}={value:g}" for key, value in options.items())
        text = self.example.read_text(encoding="utf-8").replace(self.design["port"], port)
        path = folder / f"virtual-{self.name}.toml"
        top = f'name = "{path.stem}{curve.label}{changes}"\nemulated = true\n'
        path.write_text(top + text, encoding="utf-8")
        return path


def parse_fault(fault: str, known: Collection[str]) -> tuple[str, int]:
    name, _, tick = fault.partition("@")
    one_of("fault", name, known)
    if not (tick.isdecimal() and int(tick)):
        raise BadInput(f"Say at which tick the fault strikes, as in fault={name}@5000.")
    return name, int(tick)


class Event(NamedTuple):
    name: str
    time_s: float
    """Emulated time."""
    value: float


@dataclass
class VirtualBoard:
    bench: Path
    port: str
    harness: subprocess.Popen[str]
    events: list[Event] = field(default_factory=list)
    _changed: threading.Condition = field(default_factory=threading.Condition)
    _ended: bool = False

    def wait_for(self, name: str, after_s: float = 0.0, timeout_s: float = 60.0) -> Event:
        """The first event of this name from `after_s` on."""
        return self._first(name, lambda event: event.time_s >= after_s, 0, timeout_s)

    @contextmanager
    def awaiting(self, name: str, timeout_s: float = 60.0) -> Iterator[None]:
        """On leaving, wait for an event of this name that came after entering."""
        seen = len(self.events)
        yield
        self._first(name, lambda event: True, seen, timeout_s)

    @contextmanager
    def followed(self, log: IO[str] | None = None) -> Iterator[None]:
        """Collect the harness's events, and end it on leaving."""
        follower = threading.Thread(target=self._follow, args=(log,), daemon=True)
        follower.start()
        try:
            yield
        finally:
            self.harness.terminate()
            follower.join()

    def _on_end(self) -> None:
        """The harness has ended, for whatever reason."""

    def _first(
        self, name: str, wanted: Callable[[Event], bool], seen: int, timeout_s: float
    ) -> Event:
        def found() -> Event | None:
            nonlocal seen
            new, seen = self.events[seen:], len(self.events)
            return next((event for event in new if event.name == name and wanted(event)), None)

        with self._changed:
            event = self._changed.wait_for(lambda: found() or self._ended, timeout_s)
        if isinstance(event, Event):
            return event
        if self._ended:
            raise InstrumentFault("The virtual board has stopped; its message is above.")
        raise TimeoutError(f"The virtual board reported no {name!r}.")

    def _follow(self, log: IO[str] | None) -> None:
        for line in self.harness.stdout or ():
            name, time_s, value = line.split()
            if log:
                print(line, end="", file=log, flush=True)
            with self._changed:
                self.events.append(Event(name, float(time_s), float(value)))
                self._changed.notify_all()
        self._on_end()
        with self._changed:
            self._ended = True
            self._changed.notify_all()
