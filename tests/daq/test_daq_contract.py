import pytest

from mgrc_hw.drivers.contract import DeviceContract


class TestAnalogLoop(DeviceContract):
    tolerance = 1e-3

    @pytest.fixture
    def bench(self, virtual_card):
        return virtual_card().bench


class TestHostClosedLoop(DeviceContract):
    settings = DeviceContract.settings | {"eta": 0.5}
    steps, washout, tolerance = 30, 5, 1e-3

    @pytest.fixture
    def bench(self, virtual_card):
        return virtual_card("node").bench
