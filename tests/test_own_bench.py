"""The Device contract on a lab's own rig: pytest tests/test_own_bench.py --bench FILE

It drives the rig at a stable operating point, with inputs of at most half the size that the bench
file's limits allow. Manual knobs stay where they are.
"""

from contextlib import suppress

import numpy as np
import pytest

from mgrc_hw import open_bench
from mgrc_hw.bench import BUILT_IN
from mgrc_hw.drivers.contract import DeviceContract
from mgrc_hw.drivers.drive_check import DriveCheck
from mgrc_hw.errors import UnsafeDrive

LARGEST_STABLE_ETA = 0.9
LEVELS = 0.8 ** np.arange(12)
"""Input amplitudes to try. Below the last, the answer would drown in the tolerance."""


class TestOwnBench(DeviceContract):
    settings = DeviceContract.settings | {"eta": 0.5}
    tolerance = 0.03
    """A few codes of an 8-bit scope."""

    @pytest.fixture
    def bench(self, request):
        name = request.config.getoption("--bench")
        if name is None:
            pytest.skip("give --bench FILE to run the contract on your own rig")
        if hasattr(request.config, "workerinput"):
            pytest.fail("One rig serves one test at a time. Leave -n out.", pytrace=False)
        if (BUILT_IN / f"{name}.toml").is_file():
            return name
        return request.config.invocation_params.dir / name

    @pytest.fixture
    def device(self, bench):
        with open_bench(bench) as device:
            if device.info.plant != "mackey-glass":
                pytest.skip("random masks do not suit a shaker; run mgrc check instead")
            settings = device.configure(**device.info.settable(self.settings))
            if settings["eta"] > LARGEST_STABLE_ETA:
                pytest.fail(
                    f"At eta = {settings['eta']:g} two recordings need not agree. Turn it to "
                    f"{LARGEST_STABLE_ETA} or less, and say so in the bench file.",
                    pytrace=False,
                )
            yield device

    @pytest.fixture
    def inputs(self, device, mask):
        """Noise that the guard would admit at twice its size, forwards, backwards or repeated."""
        noise = np.random.default_rng(0).uniform(-1, 1, (self.steps, 1))
        drive = device.settings_for(self.nodes).drive
        for level in LEVELS:
            with suppress(UnsafeDrive):
                for played in (np.tile(noise, (3, 1)), noise[::-1]):
                    check = DriveCheck(device.info.limits, drive, mask, device.bench, live=False)
                    check.admit(2 * level * played)
                    check.finish()
                return level * noise
        pytest.fail("The bench file's limits leave no room for these tests.", pytrace=False)
