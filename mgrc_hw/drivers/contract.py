"""What every backend must do. Subclass a contract in your pytest tests, with a `bench` fixture.

These tests drive the bench that the fixture names. Nothing else in the package imports pytest.
"""

import copy
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

from mgrc_hw.acquisition import acquire, record
from mgrc_hw.bench import open_bench
from mgrc_hw.device import Floats
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.errors import BadInput, UnsafeDrive
from mgrc_hw.masks import make_mask, on_carrier
from mgrc_hw.storage.session import open_session


class DeviceContract:
    settings: ClassVar = {"eta": 0.7, "gamma": 0.5, "bias": 0.1, "theta": 1.0, "delay": 21}
    """A stable operating point. Knobs that are not set by software stay as they are."""
    nodes, steps, washout = 20, 120, 60
    tolerance = 0.01
    """How far two recordings of the same drive may differ after the washout."""

    @pytest.fixture
    def inputs(self) -> Floats:
        return np.random.default_rng(0).uniform(-1, 1, (self.steps, 1))

    @pytest.fixture
    def mask(self) -> Floats:
        return make_mask(self.nodes, seed=1)[None]

    @pytest.fixture
    def device(self, bench: str | Path) -> Iterator[GuardedDevice]:
        with open_bench(bench) as device:
            device.configure(**device.info.settable(self.settings))
            yield device

    def assert_same(self, states: Floats, expected: Floats) -> None:
        assert states.shape == expected.shape
        np.testing.assert_allclose(
            states[self.washout :], expected[self.washout :], rtol=0, atol=self.tolerance
        )

    def test_reports_every_knob_and_what_was_achieved(self, device: GuardedDevice) -> None:
        settings = device.configure()
        assert device.info.identity
        assert set(settings) == {knob.name for knob in device.info.knobs}
        for name, setting in settings.details.items():
            assert settings[name] == pytest.approx(setting.requested, rel=0.05, abs=0.01)

    def test_refuses_unknown_and_impossible_settings_and_keeps_the_old(
        self, device: GuardedDevice
    ) -> None:
        before = dict(device.configure())
        name = device.info.knobs[0].name
        for wrong in ({"no_such_knob": 1.0}, {name: float("nan")}, {name: 1e300}):
            with pytest.raises(BadInput, match=next(iter(wrong))):
                device.configure(**wrong)
        assert dict(device.configure()) == before

    def test_records_a_state_a_slot_that_follows_the_input(
        self, device: GuardedDevice, inputs: Floats, mask: Floats, tmp_path: Path
    ) -> None:
        recording = acquire(device, inputs, mask, session=tmp_path / "run.db")
        assert recording.states.shape == (self.steps, self.nodes * device.info.states_a_node)
        assert recording.states.dtype == np.float64
        assert open_session(tmp_path / "run.db").complete
        other = acquire(device, inputs[::-1], mask).states
        assert np.abs(other - recording.states)[self.washout :].max() > 3 * self.tolerance

    def test_no_state_depends_on_a_later_input(
        self, device: GuardedDevice, inputs: Floats, mask: Floats
    ) -> None:
        plain = record(device, inputs, mask).states
        step = self.steps - 5
        turned = np.vstack([inputs[:step], -np.sign(inputs[step:]) * np.abs(inputs).max()])
        states = record(device, turned, mask).states
        self.assert_same(states[:step], plain[:step])
        assert np.abs(states - plain)[step].max() > 3 * self.tolerance

    def test_states_do_not_depend_on_the_cuts(
        self, device: GuardedDevice, inputs: Floats, mask: Floats
    ) -> None:
        whole = acquire(device, inputs, mask).states
        blocks = iter(np.split(inputs, [1, 1, 8, self.steps // 2, self.steps - 1]))
        with device.stream(blocks, mask) as stream:
            chunks = list(stream)
        lengths = [len(chunk.states) for chunk in chunks]
        assert [chunk.start for chunk in chunks] == np.cumsum([0, *lengths[:-1]]).tolist()
        self.assert_same(np.concatenate([chunk.states for chunk in chunks]), whole)

    def test_a_waiting_stream_answers_each_block_before_it_asks_for_the_next(
        self, device: GuardedDevice, inputs: Floats, mask: Floats
    ) -> None:
        if not device.can_wait:
            with pytest.raises(BadInput, match="cannot wait"), device.stream([], mask, wait=True):
                pass
            return
        whole = acquire(device, inputs, mask).states
        answers: list[Floats] = []

        def blocks() -> Iterator[Floats]:
            cuts = [0, 1, *range(self.steps - 10, self.steps + 1)]
            for start, stop in pairwise(cuts):
                assert sum(map(len, answers)) == start
                yield inputs[start:stop]

        with device.stream(blocks(), mask, wait=True) as stream:
            for chunk in stream:
                answers += [chunk.states]
        self.assert_same(np.concatenate(answers), whole)

    def test_channels_add_up_through_the_mask(
        self, device: GuardedDevice, inputs: Floats, mask: Floats
    ) -> None:
        one = acquire(device, inputs, mask).states
        two = acquire(device, inputs * [0.25, -0.75], np.vstack([mask, -mask])).states
        self.assert_same(two, one)

    def test_a_bias_for_each_node_adds_to_the_drive(
        self, device: GuardedDevice, inputs: Floats, mask: Floats
    ) -> None:
        bias = 0.25 * device.configure().get("gamma", 1) * mask[0]
        plain = acquire(device, inputs, mask).states
        self.assert_same(acquire(device, inputs - 0.25, mask, node_bias=bias).states, plain)

    def test_refuses_an_unsafe_drive_and_still_works(
        self, device: GuardedDevice, inputs: Floats, mask: Floats
    ) -> None:
        spoiled = inputs.copy()
        spoiled[-1] = 1e6
        with pytest.raises(UnsafeDrive, match="Nothing was sent"):
            acquire(device, spoiled, mask)
        spoiled[-1] = np.nan
        with pytest.raises(BadInput, match=f"row {self.steps - 1}"):
            acquire(device, spoiled, mask)
        assert acquire(device, inputs, mask).complete

    def test_works_after_a_stream_was_abandoned(
        self, device: GuardedDevice, inputs: Floats, mask: Floats
    ) -> None:
        before = acquire(device, inputs, mask).states
        with device.stream(iter([inputs] * 3), mask) as stream:
            next(stream)
        self.assert_same(acquire(device, inputs, mask).states, before)

    def test_cannot_be_copied_or_pickled(self, device: GuardedDevice) -> None:
        for duplicate in (copy.copy, copy.deepcopy):  # They ask an object as pickle does.
            with pytest.raises(TypeError, match="cannot be copied"):
                duplicate(device)

    def test_closes_twice_and_then_refuses(
        self, device: GuardedDevice, inputs: Floats, mask: Floats
    ) -> None:
        device.close()
        device.close()
        with pytest.raises(BadInput, match="closed"):
            acquire(device, inputs, mask)


class ShakerContract(DeviceContract):
    """A shaker's band refuses noise. This plays a gentle tone, which keeps a beam in its well."""

    settings: ClassVar = {"gamma": 1.0, "slot_s": 2e-3}
    nodes, steps, washout = 32, 60, 30

    @pytest.fixture
    def inputs(self) -> Floats:
        return np.linspace(0.002, 0.03, self.steps)[:, None]

    @pytest.fixture
    def mask(self) -> Floats:
        return on_carrier(np.zeros((1, 2)), self.nodes)
