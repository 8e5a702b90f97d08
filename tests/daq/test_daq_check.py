from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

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


@pytest.fixture(params=["converts late", "cannot"])
def model(request, monkeypatch):
    delays = request.param == "converts late"
    monkeypatch.setitem(MODELS, "model", replace(MODELS["PCIe-6363"], delays_conversion=delays))
    return request.param


@pytest.mark.parametrize("caught", [0.002, 0.03, 0.7])
def test_a_card_that_catches_the_step_passes_and_no_state_sees_the_next_input(
    virtual_card, model, caught, rng
):
    card, volts = virtual_card("wire", "model"), rng.uniform(-4, 4, 2000)
    card.hardware.caught = caught
    found = findings(card)
    if caught < 0.5 or model == "converts late":
        assert [step for step in found if not found[step].ok] == ["cut-off"]
    with open_bench(card.bench) as device, device.stream([volts], [1.0]) as stream:
        chunks = list(stream)
    states = np.concatenate([chunk.states for chunk in chunks])[:, 0]
    assert "catch" in chunks[0].events[0].message
    neighbours = np.column_stack([volts[:-2], volts[1:-1], volts[2:]])
    own = 1 if model == "converts late" else caught
    assert np.linalg.lstsq(neighbours, states[1:-1])[0] == pytest.approx(
        [1 - own, own, 0], abs=1e-4
    )


@pytest.mark.parametrize(("plant", "settings"), [("analog-loop", {}), ("node", {"eta": 0.7})])
def test_a_loop_read_by_a_late_conversion_follows_the_simulator(
    virtual_card, sim, rng, plant, settings
):
    card, inputs, mask = virtual_card(plant), rng.uniform(-1, 1, 60), rng.uniform(-1, 1, 20)
    card.hardware.caught = 0.03
    with open_bench(card.bench) as device:
        device.configure(delay=43, **settings)
        recording = acquire(device, inputs, mask)
    sim.configure(**recording.settings)
    # 0.6 microseconds early is 0.6% of the way to the node's target.
    assert np.abs(recording.states - acquire(sim, inputs, mask).states)[45:].max() < 0.01


@pytest.mark.parametrize("caught", [0, 0.03])
@pytest.mark.parametrize("taps", [[0.95], [0.95, 0.05]], ids=["overloaded", "unsettled"])
def test_a_weak_or_slow_output_fails_the_loopback(virtual_card, monkeypatch, caught, taps):
    card = virtual_card("wire")
    card.hardware.caught, put_out = caught, card.hardware.set_output
    monkeypatch.setattr(
        card.hardware, "set_output", lambda *given: lfilter(taps, [1], put_out(*given))
    )
    assert findings(card)["loopback"].ok is False


def test_a_stated_lag_fails_on_a_card_that_catches_the_step(virtual_card):
    card = virtual_card(lag_samples=1)
    card.hardware.caught = 0.03
    lag = findings(card)["lag"]
    assert (lag.ok, lag.remedy) == (False, "Leave card.lag_samples out.")
