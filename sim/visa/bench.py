"""Both instruments on their ports, and the bench file that describes them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mgrc_hw.errors import BadInput
from sim.options import number
from sim.plants import Plant, label, make_plant
from sim.visa.server import Port, listening
from sim.visa.wiring import Cables, Wiring


@dataclass(frozen=True)
class VirtualBench:
    wiring: Wiring
    generator: Port
    scope: Port

    def write(
        self, path: Path, top: str = "", generator: str = "", scope: str = "", limits: str = ""
    ) -> Path:
        """Write the bench file, with further lines of TOML at its top and in three tables."""
        plant = self.wiring.plant
        # The first burst may have to wait for Numba to compile the plant.
        top += "" if "timeout_s" in top else "\ntimeout_s = 60"
        reach = "" if "range_v" in scope else f"range_v = {plant.peak_v:g}\n"
        tables = plant.tables.replace("[limits]\n", f"[limits]\n{limits}\n")
        path.write_text(
            f'version = 1\nbackend = "visa"\nemulated = true\nlibrary = "py"\n{top}\n'
            f'[generator]\naddress = "{self.generator.address}"\n{generator}\n'
            f'[scope]\naddress = "{self.scope.address}"\n{reach}{scope}\n{tables}',
            encoding="utf-8",
        )
        return path


@contextmanager
def running(plant: Plant, generator: str, scope: str, cables: Cables) -> Iterator[VirtualBench]:
    wiring = Wiring(plant, generator, scope, cables)
    with listening(wiring.generator) as generator_port, listening(wiring.scope) as scope_port:
        yield VirtualBench(wiring, generator_port, scope_port)


@contextmanager
def serve(
    folder: Path,
    scope: str = "keysight",
    generator: str = "33500",
    plant: str = "analog-loop",
    eta: str | None = None,
    gamma: str | None = None,
    delay_s: str | None = None,
    drift_ppm: str | float = Cables.drift_ppm,
    speed: str | float = Cables.speed,
    seed: str = "0",
    node: str | None = None,
    celsius: str | float | None = None,
    node_gain: str | float | None = None,
    nonlinearity: str | float = 1.0,
) -> Iterator[Path]:
    if plant == "node":
        raise BadInput("A generator and a scope cannot close the loop. Use plant=analog-loop.")
    cables = Cables(
        drift_ppm=number("drift_ppm", drift_ppm, -10_000, 10_000),
        speed=number("speed", speed, 1, math.inf),
        seed=int(number("seed", seed, 0, 2**32)),
        nonlinearity=number("nonlinearity", nonlinearity, 0, 100),
    )
    if plant == "nanowires":
        raise BadInput("A scope reads one electrode. Wire the nanowires to the bench daq.")
    if plant == "analog-loop" and eta is None:
        # Above 1 a gently driven loop is bistable, and no replay brings it back after a cut.
        eta = "0.7"
    wired = make_plant(
        plant,
        eta=eta,
        gamma=gamma,
        delay_s=delay_s,
        node=node,
        celsius=celsius,
        node_gain=node_gain,
    )
    with running(wired, generator, scope, cables) as bench:
        name = f"virtual-visa-{generator}-{scope}-{label(wired)}"
        yield bench.write(folder / f"{name}.toml", top=f'name = "{name}"')
