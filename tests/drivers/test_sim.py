import pytest

from mgrc_hw.drivers.contract import DeviceContract


class TestIdealSimulator(DeviceContract):
    tolerance = 1e-12

    @pytest.fixture
    def bench(self):
        return "sim"


class TestSimulatorWithConverters(DeviceContract):
    tolerance = 0.005

    @pytest.fixture
    def bench(self):
        return "sim-12bit"


class TestHeldSimulator(TestSimulatorWithConverters):
    settings = DeviceContract.settings | {"hold": 1}
