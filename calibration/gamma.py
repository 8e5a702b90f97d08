"""python calibration/gamma.py [BENCH]

Calibrate the input gain gamma, then check it by another method: at eta = 1/2, a small steady
input J settles where 2 x = f(x + gamma * J). The bench is $MGRC_BENCH, else sim-12bit.
"""

import sys
from pathlib import Path

import numpy as np

from mgrc_hw import acquire
from mgrc_hw.device import Device
from mgrc_hw.drivers.backend import node_of

sys.path.append(str(Path(__file__).parents[1]))
from calibration.cross_check import cross_check

CHECKED = (0.2, 0.4, 0.8)
NODES, ROUNDS = 50, 30
LEVEL = 0.15
"""Of gamma * J: far above the noise, and still on the straight part of the curve."""


def measure(device: Device, gamma: float) -> tuple[float, float]:
    device.configure(eta=0.5, gamma=gamma, bias=0, delay=NODES)
    # Both signs, so that any offset cancels.
    inputs = np.repeat([1, -1], ROUNDS) * LEVEL / gamma
    states = acquire(device, inputs, np.ones(NODES)).states
    x = (states[ROUNDS - 1].mean() - states[-1].mean()) / 2
    w = np.linspace(0, 4 * LEVEL, 100)
    odd_part = (node_of(device)(w) - node_of(device)(-w)) / 2
    return x, (np.interp(2 * x, odd_part, w) - x) / inputs[0]


if __name__ == "__main__":
    cross_check("gamma", CHECKED, measure)
