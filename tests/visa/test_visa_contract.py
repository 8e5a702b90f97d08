import pytest

from mgrc_hw.drivers.contract import DeviceContract


class TestOneShot(DeviceContract):
    tolerance = 0.015

    @pytest.fixture
    def bench(self, virtual, scope, tmp_path):
        generator = {"keysight": "33500", "rigol": "33600"}[scope]
        return virtual("analog-loop", scope, generator, eta=0.7).write(tmp_path / "bench.toml")


class TestSeveralShots(DeviceContract):
    """Each recording is cut at least once. Cutting is the same for every scope."""

    tolerance = 0.03
    steps = 200

    @pytest.fixture
    def bench(self, virtual, tmp_path):
        rig = virtual("analog-loop", eta=0.7)
        return rig.write(tmp_path / "bench.toml", top="shots.longest_s = 0.23")
