"""python calibration/eta.py [BENCH]

Calibrate the loop gain eta, then check it by another method: with no drive, a loop with eta above
1 settles where x = eta f(x). The bench is $MGRC_BENCH, else sim-12bit.
"""

import sys
from pathlib import Path

import numpy as np

from mgrc_hw import acquire
from mgrc_hw.device import Device
from mgrc_hw.drivers.backend import node_of

sys.path.append(str(Path(__file__).parents[1]))
from calibration.cross_check import cross_check

CHECKED = (1.1, 1.15, 1.2)
NODES, ROUNDS = 50, 200


def measure(device: Device, eta: float) -> tuple[float, float]:
    device.configure(eta=eta, bias=0, delay=NODES)
    # A push in the first round decides which of the two fixed points the loop takes.
    push = np.r_[0.5, np.zeros(ROUNDS)]
    x = acquire(device, push, np.ones(NODES)).states[-10:].mean()
    return x, x / float(node_of(device)(x))


if __name__ == "__main__":
    cross_check("eta", CHECKED, measure)
