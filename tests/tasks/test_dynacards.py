import numpy as np
import pytest

from mgrc_hw import run
from mgrc_hw.tasks.dynacards import dynacards


@pytest.mark.slow
def test_the_process_network_solves_the_cards_and_a_linear_classifier_does_not():
    problems = [dynacards(seed) for seed in range(3)]
    assert sorted(problems[0].targets[problems[0].split.train].sum(axis=0)) == [10, 25, 25, 30]
    assert len(problems[0].split.test) == 44
    assert "synthetic" in problems[0].notes[0]
    runs = [run("dynacards", model="process-network", seed=seed) for seed in range(3)]
    network = [each.metrics["accuracy"] for each in runs]
    linear = [each.baselines["linear"]["accuracy"] for each in runs]
    assert np.mean(network) > 0.93 > np.mean(linear)
