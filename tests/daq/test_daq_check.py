from dataclasses import replace

import numpy as np
import pytest

from mgrc_hw import acquire, open_bench
from mgrc_hw.errors import InstrumentFault
from sim.daq.models import MODELS


def findings(card):
    with open_bench(card.bench) as device:
        found = {finding.step: finding for finding in device.self_check()}
        assert card.is_parked
    return found


@pytest.mark.parametrize(
    "keys", [{"input_range_v": 0.1}, {"loopback": "Dev1/ai1"}], ids=["inside", "wire"]
)
def test_a_sound_card_passes_on_a_faint_probe(virtual_card, keys):
    card = virtual_card(lag=4, **keys)
    found = findings(card)
    assert [step for step in found if not found[step].ok] == ["cut-off"]
    assert "k - 4" in found["lag"].detail
    assert np.abs(card.hardware.played).max() < 0.05 * 5


def test_a_wrongly_stated_lag_is_found(virtual_card):
    lag = findings(virtual_card(lag=2, lag_samples=1))["lag"]
    assert lag.ok is False
    assert "lag_samples = 2" in lag.remedy


def test_a_missing_wire_fails_the_check_and_any_stream(virtual_card):
    card = virtual_card(loopback="Dev1/ai2")
    assert findings(card)["loopback"].ok is False
    with open_bench(card.bench) as device, pytest.raises(InstrumentFault, match="does not follow"):
        acquire(device, [1.0], [1.0])


def test_a_card_that_replays_old_samples_on_a_restart_cannot_close_the_loop(
    virtual_card, monkeypatch
):
    card = virtual_card("node")
    write = card.driver.write

    def stale(task, volts, *rest):
        write(task, vars(task).setdefault("first_write", volts), *rest)

    monkeypatch.setattr(card.driver, "write", stale)
    assert findings(card)["restart"].ok is False
    with open_bench(card.bench) as device, pytest.raises(InstrumentFault, match="old or shifted"):
        acquire(device, [1.0], [1.0])


def test_a_card_without_a_loopback_says_what_it_cannot_tell(virtual_card, monkeypatch):
    monkeypatch.setitem(MODELS, "plain", replace(MODELS["USB-6343"], internal_channels=False))
    card = virtual_card("wire", "plain")
    found = findings(card)
    assert [found[step].ok for step in ("loopback", "lag", "parking")] == [None] * 3
    with open_bench(card.bench) as device:
        recording = acquire(device, [1.0, 2.0], [1.0])
    np.testing.assert_allclose(recording.states[:, 0], [1, 2], atol=1.5e-3)
    assert "no loopback" in recording.events[0].message
