import pytest

from mgrc_hw.drivers.contract import DeviceContract


class TestBoard(DeviceContract):
    @pytest.fixture
    def bench(self, shared_board):
        return shared_board.bench
