import numpy as np
import pytest

from mgrc_hw.analysis.metrics import nrmse


def test_nrmse_is_rmse_over_the_standard_deviation():
    targets = np.array([[0.0, 0], [4, 400]])
    assert nrmse(targets, targets + np.array([1, 100])) == pytest.approx(0.5)
    assert nrmse(targets, targets.mean(axis=0)) == pytest.approx(1)
