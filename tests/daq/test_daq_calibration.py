import numpy as np
import pytest

import mgrc_hw as mg
from mgrc_hw import open_bench
from mgrc_hw.experiments.calibrate.record import calibrate


@pytest.mark.parametrize(("slew", "stated_gain"), [(200, 2.2), (2000, 1.3), (60_000, 2.2)])
def test_a_host_closed_loop_is_calibrated_inside_a_slew_limit(virtual_card, slew, stated_gain):
    card = virtual_card("node", lag_samples=1)
    card.edit("[limits]", f"[limits]\nmax_slew_v_per_s = {slew}")
    card.edit("node_gain = 2.2", f"node_gain = {stated_gain}")
    with open_bench(card.bench) as device:
        record = calibrate(device).record
        assert device.configure().details["eta"].requested == 0.9
    assert record.correction.eta_factor == pytest.approx(2.2 / stated_gain, rel=2e-3)
    assert record.value("p") == pytest.approx(8, rel=5e-3)
    assert np.abs(np.diff(card.hardware.played)).max() <= slew * record.slot_s


def test_a_drive_is_trained_for_a_loop_whose_knobs_only_a_hand_can_turn(virtual_card):
    card, settings = virtual_card(), {"mask": "trained", "nodes": 20, "iterations": 60}
    run = mg.run("narma10", bench=card.bench, settings=settings, train=600, test=100, seed=1)
    assert run.metrics.nrmse < 0.85 * run.baselines.random_mask.nrmse
    assert run.drive.trained_parameters == 2 * 20
    assert run.settings.eta == pytest.approx(0.7, rel=0.02)
    assert card.is_parked
