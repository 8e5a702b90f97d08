"""Our echo state network against ReservoirPy's on the same weights, and the C-C method's time."""

from functools import partial
from typing import Any

import numpy as np
from reservoirpy.nodes import Reservoir

from benchmarks.timing import fastest_s
from mgrc_hw.analysis.cc_method import cc_statistics
from mgrc_hw.models.esn import EchoStateNetwork
from mgrc_hw.physics.chaotic_series import lorenz_x

NODES, STEPS = 400, 10_000


def peer_of(network: EchoStateNetwork) -> Any:
    """ReservoirPy's reservoir with the weights of a network that does not normalise."""
    return Reservoir(
        W=network.reservoir_, Win=network.input_weights_.T, bias=network.bias_, lr=network.leak
    )


def main() -> None:
    inputs = np.random.default_rng(0).uniform(-1, 1, (STEPS, 1))
    print(f"{NODES} neurons, {STEPS:,} steps")
    for label, density in (("our default, 0.015", None), ("ReservoirPy's default, 0.1", 0.1)):
        network = EchoStateNetwork(NODES, density=density, input_scale=1, normalise=False)
        peer = peer_of(network.fit(inputs[:200], inputs[:200]))
        peer.run(inputs[:200])
        difference = np.abs(network.states(inputs) - peer.run(inputs)).max()
        ours, theirs = fastest_s(partial(network.states, inputs), partial(peer.run, inputs))
        print(
            f"density {label}: {1e6 * ours / STEPS:.1f} us a step, ReservoirPy "
            f"{1e6 * theirs / STEPS:.1f}, ratio {theirs / ours:.1f}; states differ by "
            f"{difference:.1e}"
        )
    (cc_s,) = fastest_s(partial(cc_statistics, lorenz_x(5000)))
    print(f"C-C on 3,000 points, 200 lags: {cc_s:.2f} s")


if __name__ == "__main__":
    main()
