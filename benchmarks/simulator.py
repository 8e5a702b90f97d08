"""`acquire` on `sim` beside its peers, on one core."""

import tempfile
import warnings
from contextlib import chdir
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from benchmarks.numpy_loop import collocation_states, substep_states
from benchmarks.timing import fastest_s
from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.device import Floats
from mgrc_hw.physics.loop import REST, LoopParameters
from mgrc_hw.physics.nonlinearity import mackey_glass

STATES = 8_000_000
SUBSTEPS = range(1, 17)


def simulate(loop: LoopParameters, inputs: Floats, mask: Floats) -> Floats:
    with open_bench("sim") as device:
        device.configure(**asdict(loop))
        return acquire(device, inputs, mask).states


def driven(nodes: int) -> None:
    from reservoirpy.nodes import Reservoir

    loop = LoopParameters(
        eta=0.9, gamma=0.8, bias=0.1, node=mackey_glass(8), theta=0.2, delay=nodes + 1
    )
    inputs, mask = np.random.default_rng(0).uniform(-1, 1, STATES // nodes), make_mask(nodes)
    start = inputs[: len(inputs) // 8]
    exact = simulate(replace(loop, refine=16), start, mask)

    def error(states: Floats) -> float:
        return float(np.abs(states - exact).max())

    ours_error = error(simulate(loop, start, mask))
    errors = {count: error(substep_states(loop, start, mask, count)) for count in SUBSTEPS}
    loose, matched = (
        min(count for count in errors if errors[count] <= bound) for bound in (1e-3, ours_error)
    )
    esn = Reservoir(nodes, seed=0)
    with open_bench("sim") as whole, open_bench("sim") as real:
        whole.configure(**asdict(loop))
        real.configure(**asdict(replace(loop, node=mackey_glass(8.22))))
        peers = {
            f"NumPy with lfilter, {count} sub-steps, error {errors[count]:.0e}": partial(
                substep_states, loop, inputs, mask, count
            )
            for count in (matched, loose)
        }
        peers["NumPy with lfilter and our scheme"] = partial(collocation_states, loop, inputs, mask)
        peers["a ReservoirPy ESN"] = partial(esn.run, inputs[:, None])
        ours, real_p, *theirs = fastest_s(
            lambda: acquire(whole, inputs, mask).states,
            lambda: acquire(real, inputs, mask).states,
            *peers.values(),
            rounds=4,
        )
    print(f"N={nodes}: {STATES / ours / 1e6:.0f} million states a second, error {ours_error:.0e}")
    for name, seconds in zip(peers, theirs, strict=True):
        print(f"  {seconds / ours:.1f} times {name}")
    print(f"  p=8.22 takes {real_p / ours:.1f} times as long as p=8")


def undriven() -> None:
    """A limit cycle, on which errors can be compared. JiTCDDE's compilation is not timed."""
    from jitcdde import jitcdde, t, y

    loop = LoopParameters(eta=1.4, gamma=0, bias=0, node=mackey_glass(8), theta=0.2, delay=100)
    inputs, mask, tau = np.zeros(5000), np.ones(100), loop.delay * loop.theta
    exact = simulate(replace(loop, refine=16), inputs, mask).ravel()
    delayed = y(0, t - tau)
    peer = jitcdde([loop.eta * delayed / (1 + delayed**8) - y(0)], max_delay=tau, verbose=False)
    with tempfile.TemporaryDirectory() as empty, chdir(empty):  # Away from our pyproject.toml.
        peer.compile_C(simplify=False, verbose=False)
    times = loop.theta * np.arange(1, len(exact) + 1)

    def integrate(tolerance: float, every: int = 1) -> Floats:
        peer.purge_past()
        peer.constant_past([loop.eta * REST])
        peer.set_integration_parameters(atol=tolerance * REST, rtol=tolerance, first_step=0.01)
        peer.adjust_diff()
        with warnings.catch_warnings(action="ignore"):  # Its steps are longer than a slot.
            return np.array([peer.integrate(time)[0] for time in times[every - 1 :: every]])

    # Each side gets its loosest setting that keeps the error within 1e-3.
    for tolerance in 10.0 ** -np.arange(3, 11):
        if (peer_error := np.abs(integrate(tolerance) - exact).max()) <= 1e-3:
            break
    for refine in (0.1, 0.25, 0.5, 1):
        loop = replace(loop, refine=refine)
        if (error := np.abs(simulate(loop, inputs, mask).ravel() - exact).max()) <= 1e-3:
            break
    with open_bench("sim") as device:
        device.configure(**asdict(loop))
        ours, theirs, sparse = fastest_s(
            lambda: acquire(device, inputs, mask).states,
            partial(integrate, tolerance),
            partial(integrate, tolerance, every=len(mask)),
            rounds=3,
        )
    print(f"Undriven: {theirs / ours:.0f} times JiTCDDE, errors {error:.0e} and {peer_error:.0e}")
    print(f"  {sparse / ours:.0f} times JiTCDDE when that is read only once a delay")


def main() -> None:
    driven(100)
    driven(400)
    undriven()


if __name__ == "__main__":
    main()
