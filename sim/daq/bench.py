"""A running card, and the bench file that leads to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import numpy as np

from mgrc_hw.errors import BadInput
from sim.daq.driver import Driver
from sim.daq.hardware import Hardware
from sim.daq.models import DEVICE, MODELS
from sim.daq.server import Server
from sim.options import number, one_of
from sim.plants import Plant, label, make_plant

CLOCKS = ("virtual", "real")


@contextmanager
def running(
    plant: Plant,
    card: str = "PCIe-6363",
    lag: int = 1,
    clock: str = "virtual",
    seed: int = 0,
    caught: float = 0.0,
    nonlinearity: float = 1.0,
) -> Iterator[Server]:
    hardware = Hardware(
        MODELS[one_of("card", card, MODELS)], plant, lag, seed, caught, nonlinearity
    )
    server = Server(Driver(hardware, realtime=one_of("clock", clock, CLOCKS) == "real"))
    server.start()
    try:
        yield server
    finally:
        server.stop()


def bench_text(server: Server, plant: Plant, /, **card_keys: str | float) -> str:
    model = server.driver.model
    keys: dict[str, str | float] = {
        "server": f"127.0.0.1:{server.port}",
        "output": f"{DEVICE}/ao0",
        "input": f"{DEVICE}/ai0",
        "terminals": "differential",
        "input_range_v": min(plant.peak_v, model.ai_ranges_v[-1]),
    }
    if (count := getattr(plant, "electrodes", 1)) > 1:
        keys |= {"input": f"{DEVICE}/ai0:{count - 1}", "terminals": "rse"}
    if model.exports_clock and not model.routes_clock:
        keys |= {"clock_out": f"/{DEVICE}/PFI4", "clock_in": f"/{DEVICE}/PFI0"}
    lines = "".join(f"{key} = {value!r}\n" for key, value in (keys | card_keys).items())
    name = f"virtual-daq-{model.product_type}-{label(plant)}"
    top = f'version = 1\nbackend = "nidaq"\nname = "{name}"\nemulated = true\n'
    return f"{top}\n[card]\n{lines}\n{plant.tables}"


@contextmanager
def serve(
    folder: Path,
    plant: str = "analog-loop",
    card: str = "PCIe-6363",
    lag: str = "1",
    clock: str = "virtual",
    eta: str | None = None,
    gamma: str | None = None,
    seed: str = "0",
    caught: str = "0",
    node: str | None = None,
    celsius: str | float | None = None,
    node_gain: str | float | None = None,
    nonlinearity: str | float = 1.0,
    electrodes: str | None = None,
    dead: str | None = None,
    floating: str | None = None,
) -> Iterator[Path]:
    """`plant=node` is the host-closed loop. `eta` and `gamma` turn the analog loop's knobs."""
    if not lag.isdecimal() or int(lag) > 1000:
        raise BadInput(f"lag must be a whole number of samples up to 1000, not {lag!r}.")
    curve = {"node": node, "celsius": celsius, "node_gain": node_gain}
    pads = {"electrodes": electrodes, "dead": dead, "floating": floating}
    wired = make_plant(plant, eta=eta, gamma=gamma, **curve, **pads)
    deepcopy(wired).respond(np.zeros(2), 1e-5)  # Compiling it would make the first reply late.
    flaws = int(number("seed", seed, 0, 2**32)), number("caught", caught, 0, 1)
    bent = number("nonlinearity", nonlinearity, 0, 100)
    with running(wired, card, int(lag), clock, *flaws, bent) as server:
        path = folder / "virtual-daq.toml"
        path.write_text(bench_text(server, wired), encoding="utf-8")
        yield path
