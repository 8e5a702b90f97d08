"""The Pico's analog side in ngspice, against its bench file and its parts' limits."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from mgrc_hw.analysis.identification.fit import MAX_MISFIT
from sim.spice import static_curve
from sim.spice.pico import CODE_V, PicoRig

BENCH = Path(__file__).parents[2] / "calibration" / "benches" / "pico.toml"


@pytest.fixture(autouse=True)
def _ngspice(require_tool):
    require_tool("ngspice")


@pytest.fixture(scope="module")
def stated():
    return tomllib.loads(BENCH.read_text(encoding="utf-8"))


def test_the_spans_are_those_of_the_bench_file_and_the_node_is_unchanged(stated):
    dac_v, input_v, output_v, adc_v, supply_v = PicoRig().sweep()
    assert 1.5 * np.polyfit(dac_v, input_v, 1)[0] == pytest.approx(stated["dac_range_v"], rel=5e-3)
    assert 1.5 / np.polyfit(output_v, adc_v, 1)[0] == pytest.approx(stated["adc_range_v"], rel=5e-3)
    assert abs(input_v[2048]) < 0.02
    assert 0 < adc_v.min() < adc_v.max() < supply_v.min()
    assert output_v == pytest.approx(np.interp(input_v, *static_curve()), abs=2e-3)


def test_a_step_follows_the_stated_time_constant(stated):
    rig, slot_s = PicoRig(), stated["time_constant_s"] / 5
    before, after = rig.sweep()[3, [2048, 2400]] / CODE_V
    left = (after - rig.readings(np.full(10, 2400), slot_s)) / (after - before)
    assert left[1:] / left[:-1] == pytest.approx(np.exp(-0.2), rel=2e-3)


@pytest.mark.parametrize("powered", [0, 1])
def test_until_the_pico_enables_it_no_dac_code_reaches_the_node(powered):
    assert PicoRig().sweep()[1, 0] < -5  # The DAC powers up at this code.
    assert np.abs(PicoRig(parts={"enable": 0, "powered": powered}).sweep()[1]).max() < 1e-3


@pytest.mark.parametrize("powered", [0, 1])
def test_a_railed_node_spares_the_adc_even_without_its_supply(powered):
    # An offset of either sign drives the node's last amplifier to a rail.
    for offset_v in (-1, 1):
        rig = PicoRig(
            node={"vos2": offset_v, "r_eta": 1e6}, parts={"enable": 0, "powered": powered}
        )
        _, _, output_v, adc_v, supply_v = rig.sweep()[:, 0]
        assert abs(output_v) > 11.5
        assert -0.3 < adc_v < supply_v + 0.3
        assert supply_v < 3.01


def test_at_150_000_slots_a_second_the_tl074_is_too_slow_and_the_opa4197_is_not():
    slow, quick = (PicoRig(name).miss(1 / 150e3, slots=150) for name in ("TL074", "OPA4197"))
    assert quick.share < MAX_MISFIT < slow.share
    assert 0.2e-6 < quick.latency_s < 0.6e-6  # The DAC's and the ADC's RC alone are 0.2 us.
