"""`acquire` on the simulators beside their peers, on one core.

    python -m benchmarks.simulator [FOLDER]

FOLDER is a checkout of another release, which is then timed in turn with this one.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import tomllib
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, chdir
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
from scipy.signal import lfilter

from benchmarks.timing import fastest_s
from mgrc_hw import acquire, make_mask, open_bench
from mgrc_hw.bench import locate, open_config, read_bench
from mgrc_hw.device import Floats
from mgrc_hw.drivers.backend import NodeTable
from mgrc_hw.drivers.guard import GuardedDevice
from mgrc_hw.physics.loop import REST

STATES, NODES, ROUNDS = 2_000_000, 400, 7
SHORT = {"gamma": 0.8, "bias": 0.1, "p": 8, "theta": 0.2, "delay": NODES + 1}
OTHER_RELEASE = """
import json, sys, time, numpy as np, mgrc_hw as mg
for line in sys.stdin:
    bench, settings, nodes, mask, span, steps = json.loads(line)
    inputs = np.random.default_rng(0).uniform(*span, steps)
    with mg.open_bench(bench, calibration=False) as device:
        device.configure(**settings)
        start = time.process_time()
        mg.acquire(device, inputs, mg.make_mask(nodes, mask)).states
        print(time.process_time() - start, flush=True)
"""


def cases() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Three loop gains with short slots, a delay that is not whole, and every distinct preset."""
    plain = {"nodes": NODES, "mask": "binary", "input_range": [-1, 1]} | SHORT
    for eta in (0.9, 1.2, 2.2):
        yield f"eta {eta}", "sim", plain | {"eta": eta}
    yield "eta 1.2, delay 401.3", "sim", plain | {"eta": 1.2, "delay": 401.3}
    presets = tomllib.loads(files("mgrc_hw.tasks").joinpath("presets.toml").read_text("utf-8"))
    for kind, bench in (("ideal", "sim"), ("converters", "sim-12bit")):
        distinct = {str(preset): task for task, preset in reversed(presets[kind].items())}
        for task in reversed(distinct.values()):
            yield task, bench, presets[kind]["default"] | presets[kind][task]


def with_table(bench: str, node: Any) -> GuardedDevice:
    """The same bench, with this node's curve given as a table."""
    config, u = read_bench(locate(bench)), np.linspace(-4, 4, 801)
    scale_v = config.model_dump()["scale_v"]
    table = NodeTable(kind="table", input_v=scale_v * u, output_v=scale_v * node(u))
    return open_config(config.model_copy(update={"node": table}), bench, calibration=False)


def states(device: GuardedDevice, inputs: Floats, mask: Floats, **settings: float) -> Floats:
    device.configure(**device.info.settable(settings))
    return acquire(device, inputs, mask).states


def every_case(other: "subprocess.Popen[str] | None") -> None:
    from reservoirpy.nodes import Reservoir

    print("Million states a second; times ReservoirPy; times the other release; table / formula")
    for name, bench, settings in cases():
        nodes, kind, span = (settings.pop(key) for key in ("nodes", "mask", "input_range"))
        inputs = np.random.default_rng(0).uniform(*span, STATES // nodes)  # type: ignore[call-overload]
        mask, esn, times = make_mask(nodes, kind), Reservoir(nodes, seed=0), []
        with open_bench(bench, calibration=False) as device:
            device.configure(**settings)
            with with_table(bench, device.node()) as tabled:
                jobs = [partial(states, d, inputs, mask, **settings) for d in (device, tabled)]
                for _ in range(ROUNDS):
                    times.append(fastest_s(*jobs, partial(esn.run, inputs[:, None]), rounds=1))
                    if other and other.stdin and other.stdout:
                        case = bench, settings, nodes, kind, span, len(inputs)
                        print(json.dumps(case), file=other.stdin, flush=True)
                        times[-1].append(float(other.stdout.readline()))
            ours, table, peer, *old = np.min(times, axis=0)
            line = f"{bench:10}{name:22}{STATES / ours / 1e6:6.0f}{peer / ours:6.1f}"
            line += f"{old[0] / ours if old else math.nan:6.1f}{table / ours:6.1f}"
            if bench == "sim":
                coarse, fine = (states(device, inputs[:500], mask, refine=r) for r in (1, 16))
                line += f"   error {np.abs(coarse - fine).max():.0e}"
        print(line, flush=True)


def substep_states(eta: float, inputs: Floats, mask: Floats, substeps: int) -> Floats:
    """The usual way in NumPy, a delay at a time: exponential sub-steps with a straight forcing."""
    step, period = SHORT["theta"] / substeps, round(SHORT["delay"])
    decay = math.exp(-step)
    late = 1 - (1 - decay) / step
    early, late = eta * (1 - decay - late), eta * late
    drive = SHORT["gamma"] * np.outer(inputs, mask).ravel() + SHORT["bias"]
    ends = np.empty(len(drive))
    # Each slot has its own first point, since the drive jumps there.
    past = np.full((period, substeps + 1), eta * REST)
    numerator, denominator = np.ones(1), np.array([1, -decay])
    for first in range(0, len(drive), period):
        levels, before = drive[first : first + period, None], past[-1, -1]
        u = past[: len(levels)] + levels
        f = u / (1 + np.abs(u) ** SHORT["p"])
        forced = (early * f[:, :-1] + late * f[:, 1:]).ravel()
        x = lfilter(numerator, denominator, forced, zi=[decay * before])[0].reshape(-1, substeps)
        past[0, 0], past[1 : len(x), 0], past[: len(x), 1:] = before, x[:-1, -1], x
        ends[first : first + period] = x[:, -1]
    return ends.reshape(len(inputs), -1)


def beside_numpy(device: GuardedDevice, eta: float = 1.2) -> None:
    inputs, mask = np.random.default_rng(0).uniform(-1, 1, STATES // NODES), make_mask(NODES)
    exact = states(device, inputs[:500], mask, **SHORT, eta=eta, refine=16)
    for count in range(1, 17):
        if (error := np.abs(substep_states(eta, inputs[:500], mask, count) - exact).max()) <= 1e-3:
            break
    ours, real_p, theirs = fastest_s(
        partial(states, device, inputs, mask, p=8, refine=1),
        partial(states, device, inputs, mask, p=8.22),
        partial(substep_states, eta, inputs, mask, count),
    )
    print(f"eta {eta}: {theirs / ours:.0f} times NumPy with {count} sub-steps, error {error:.0e}")
    print(f"  p=8.22 takes {real_p / ours:.1f} times as long as p=8")


def undriven(device: GuardedDevice, eta: float = 1.4, theta: float = 0.2, delay: int = 100) -> None:
    """A limit cycle, on which errors can be compared. JiTCDDE's compilation is not timed."""
    from jitcdde import jitcdde, t, y

    device.configure(eta=eta, gamma=0, bias=0, p=8, theta=theta, delay=delay)
    run = partial(states, device, np.zeros(5000), np.ones(delay))
    exact, tau = run(refine=16).ravel(), delay * theta
    delayed = y(0, t - tau)
    peer = jitcdde([eta * delayed / (1 + delayed**8) - y(0)], max_delay=tau, verbose=False)
    with tempfile.TemporaryDirectory() as empty, chdir(empty):  # Away from our pyproject.toml.
        peer.compile_C(simplify=False, verbose=False)
    times = theta * np.arange(1, len(exact) + 1)

    def integrate(tolerance: float, every: int = 1) -> Floats:
        peer.purge_past()
        peer.constant_past([eta * REST])
        peer.set_integration_parameters(atol=tolerance * REST, rtol=tolerance, first_step=0.01)
        peer.adjust_diff()
        with warnings.catch_warnings(action="ignore"):  # Its steps are longer than a slot.
            return np.array([peer.integrate(time)[0] for time in times[every - 1 :: every]])

    # Each side gets its loosest setting that keeps the error within 1e-3.
    for tolerance in 10.0 ** -np.arange(3, 11):
        if (peer_error := np.abs(integrate(tolerance) - exact).max()) <= 1e-3:
            break
    for refine in (0.25, 0.5, 1, 2, 4):
        if (error := np.abs(run(refine=refine).ravel() - exact).max()) <= 1e-3:
            break
    ours, theirs, sparse = fastest_s(
        run, partial(integrate, tolerance), partial(integrate, tolerance, every=delay), rounds=3
    )
    print(f"Undriven: {theirs / ours:.0f} times JiTCDDE, errors {error:.0e} and {peer_error:.0e}")
    print(f"  {sparse / ours:.0f} times JiTCDDE when that is read only once a delay")


def main(other_release: str | None = None) -> None:
    with ExitStack() as stack:
        other = None
        if other_release:
            command, pipe = [sys.executable, "-c", OTHER_RELEASE], subprocess.PIPE
            env = os.environ | {"PYTHONPATH": "."}
            other = stack.enter_context(
                subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, text=True, cwd=other_release, env=env
                )
            )
        every_case(other)
    with open_bench("sim", calibration=False) as device:
        beside_numpy(device)
        undriven(device)


if __name__ == "__main__":
    main(*sys.argv[1:2])
