from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from sim.daq.bench import bench_text, running
from sim.daq.server import Server
from sim.plants import make_plant


@dataclass
class VirtualCard:
    server: Server
    bench: Path

    @property
    def driver(self):
        return self.server.driver

    @property
    def hardware(self):
        return self.server.driver.hardware

    @property
    def is_parked(self):
        return self.hardware.output_v == 0 and not self.driver.tasks

    def edit(self, old, new):
        text = self.bench.read_text()
        assert old in text
        self.bench.write_text(text.replace(old, new))


@pytest.fixture
def virtual_card(tmp_path):
    """Start a card. Further keywords go into `[card]`; a loop's eta is a stable 0.7."""
    with ExitStack() as stack:

        def start(plant="analog-loop", card="PCIe-6363", lag=1, clock="virtual", seed=0, **keys):
            wired = make_plant(plant, eta=0.7 if plant == "analog-loop" else None)
            server = stack.enter_context(running(wired, card, lag, clock, seed))
            bench = tmp_path / f"daq-{server.port}.toml"
            bench.write_text(bench_text(server, wired, **{"timeout_s": 60} | keys))
            return VirtualCard(server, bench)

        yield start
