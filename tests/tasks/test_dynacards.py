import numpy as np

from mgrc_hw.experiments.training.baselines import linear_baseline
from mgrc_hw.experiments.training.software import evaluate_model
from mgrc_hw.tasks.dynacards import dynacards


def test_the_process_network_solves_the_cards_and_a_linear_classifier_does_not():
    problems = [dynacards(seed) for seed in range(3)]
    assert sorted(problems[0].targets[problems[0].train].sum(axis=0)) == [10, 25, 25, 30]
    assert len(problems[0].test) == 44
    assert "synthetic" in problems[0].notes[0]
    network = [evaluate_model("process-network", p, {}, 0)[1].metrics["accuracy"] for p in problems]
    linear = [linear_baseline(problem).metrics["accuracy"] for problem in problems]
    assert np.mean(network) > 0.93 > np.mean(linear)
