"""A refusal names its real cause, and the option that does what was meant."""

import pytest

import mgrc_hw
from mgrc_hw.errors import BadInput
from sim.daq import serve

SMALL = ("--train", 300, "--test", 100, "--set", "nodes=20")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("run narma10 --seed 0-9", "not '0-9'. For a score over several, use --seeds 0-9."),
        ("run narma10 --mask-seed 1,2", "--mask-seed takes one seed, not '1,2'"),
        ("sweep narma10 --data-seed 0:9", "use the run command with --seeds 0-9"),
        ("run narma10 --seed -1", "--seed must be a whole number from 0 to"),
        ("tune narma10 --trials 0-9", "a whole number from 1 to 10,000, not '0-9'"),
        ("run henon --horizon 0-3", "--horizon takes one whole number, not '0-3'"),
        ("run channel --snr-db 12,24", "--snr-db takes one number, such as 0.5, not '12,24'"),
        ("run narma10 --set eta=0.5:1:3", "use the sweep command with --over"),
        ("run narma10 --set nodes=10,20", "use the sweep command with --over"),
    ],
)
def test_several_values_in_place_of_one_are_refused_as_they_were_typed(mgrc, arguments, said):
    outcome = mgrc(*arguments.split())
    assert outcome.status == 2
    assert said in outcome.stderr


@pytest.mark.parametrize("several", ["0-9", range(10), [0, 1]])
def test_a_program_is_pointed_to_seeds_too(several):
    with pytest.raises(BadInput, match="use seeds='0-9'"):
        mgrc_hw.run("narma10", seed=several)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("narma10 --bench sim-12bit --set eta=0", "eta is 0, so the node gives no output"),
        ("henon --bench sim-shaker --set gamma=0", "gamma is 0, so no input reaches the node"),
        ("henon --bench sim-shaker --set gamma=1e-9", "gamma is too small for the converters"),
    ],
)
def test_settings_that_silence_a_simulator_are_not_blamed_on_a_cable(mgrc, arguments, said):
    outcome = mgrc("run", *arguments.split(), *SMALL)
    assert outcome.status == 3
    assert said in outcome.stderr
    assert "disconnected" not in outcome.stderr


def test_nor_is_an_eta_of_0_on_a_rig(mgrc, tmp_path):
    with serve(tmp_path, plant="node") as bench:
        outcome = mgrc("run", "narma10", "--bench", bench, "--set", "eta=0", *SMALL)
    assert outcome.status == 3
    assert "eta is 0" in outcome.stderr
