"""The plants that stand in for a real circuit."""

import numpy as np
import pytest

from mgrc_hw.bench import read_bench
from mgrc_hw.errors import BadInput
from sim.daq import serve
from sim.plants import make_plant
from sim.spice.circuit import Circuit


@pytest.mark.parametrize("name", ["analog-loop", "node"])
def test_a_plant_keeps_its_state_when_the_interval_changes(name):
    volts = np.random.default_rng(2).uniform(-1, 1, 400)
    whole, cut = make_plant(name), make_plant(name)
    first = cut.respond(volts[:150], 20e-6)
    second = cut.respond(np.repeat(volts[150:], 5), 4e-6)[4::5]
    np.testing.assert_allclose(np.r_[first, second], whole.respond(volts, 20e-6), atol=1e-4)


def test_bench_names_differ_with_the_plant_since_calibrations_are_filed_under_them(tmp_path):
    names = []
    for options in ({}, {}, {"eta": "0.7"}, {"gamma": "0.5"}, {"plant": "node"}):
        with serve(tmp_path, **options) as bench:
            names.append(read_bench(bench).name)
    assert names[0] == names[1]
    assert len(set(names)) == 4


def test_the_input_range_holds_a_node_that_is_stronger_than_stated(tmp_path):
    with serve(tmp_path, node_gain="1.5") as bench:
        peak_v = 1.5 * 1.2 * 2.0 * 7 ** (7 / 8) / 8
        assert peak_v < read_bench(bench).card.input_range_v < 1.1 * peak_v


@pytest.mark.parametrize("option", [{"eta": "nan"}, {"gamma": "inf"}, {"delay_s": "0"}], ids=str)
def test_a_value_that_no_circuit_has_is_refused(option):
    with pytest.raises(BadInput, match=f"{next(iter(option))} must be a number from"):
        make_plant("analog-loop", **option)


def test_the_spice_circuit_refuses_a_part_that_ngspice_would_pass_over():
    with pytest.raises(
        BadInput,
        match=r"'R12'.*r_eta, r_gamma, c_node, vos0, vos1, vos2, rail, bandwidth, slew, r1, ",
    ):
        Circuit({"R12": 39e3})
