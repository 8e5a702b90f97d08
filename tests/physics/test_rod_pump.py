from dataclasses import replace

import numpy as np
import pytest

from mgrc_hw.physics.rod_pump import STEEL_PA, Well, surface_card

PHASES = np.arange(400) / 400


def test_a_slow_pump_draws_the_static_parallelogram():
    well = Well(strokes_per_min=0.5, friction_n=0, compression_m=0.01)
    position, load = surface_card(well, PHASES).T
    # Weights worked by hand: 22 mm steel over 1,200 m in oil, and 766 m of oil on a 38 mm plunger.
    rod_n, fluid_n = 30_877, 8099
    assert np.median(load[250:380]) == pytest.approx(rod_n, rel=0.02)
    assert np.median(load[60:190]) == pytest.approx(rod_n + fluid_n, rel=0.02)
    stretch_m = fluid_n * 1200 / (STEEL_PA * well.rod_m2)
    assert position[np.argmax(load > rod_n + 0.97 * fluid_n)] == pytest.approx(stretch_m, abs=0.03)


def test_each_fault_leaves_its_known_mark():
    slow = Well(strokes_per_min=3)
    normal, travelling, standing, bump = (
        surface_card(replace(slow, **fault), PHASES)[:, 1]
        for fault in ({}, {"travelling_leak": 0.8}, {"standing_leak": 0.8}, {"bump_m": 0.1})
    )
    top, bottom = slice(180, 200), slice(380, 400)
    assert travelling[top].mean() < normal[top].mean() - 3000  # It sheds the fluid early.
    assert standing[bottom].mean() > normal[bottom].mean() + 2000  # It picks it up early.
    assert bump[bottom].min() < normal[bottom].min() - 3000
