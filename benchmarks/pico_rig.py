"""python -m benchmarks.pico_rig [speed] [builds]

The Pico rig's analog side in ngspice. `speed` gives, for each op-amp and rate, how far the readings
are from a loop whose converters and amplifiers take no time. `builds` gives the spread that 1%
resistors leave.
"""

import sys
from itertools import product

import numpy as np

from mgrc_hw.analysis.identification.fit import MAX_MISFIT
from sim.spice import perturbed_resistors
from sim.spice.pico import CODE_V, OP_AMPS, R12, RIG, PicoRig

RATES = (15e3, 50e3, 150e3, 300e3)
THETAS, PEAKS_V = (0.2, 1.5), (2.5, 5.0)
INSTANT_DAC = PicoRig("OPA2810", parts={"r_dac": 1})


def worst_share(op_amp: str, rate: float) -> float:
    """The capacitor is chosen for each rate and theta."""
    return max(
        PicoRig(op_amp, {"c_node": 1 / (rate * theta * R12)}).miss(1 / rate, peak_v).share
        for theta, peak_v in product(THETAS, PEAKS_V)
    )


def speed() -> None:
    for op_amp in OP_AMPS:
        shares = [worst_share(op_amp, rate) for rate in RATES]
        print(op_amp, *(f"{s:.1%} at {r:,.0f}/s;" for s, r in zip(shares, RATES, strict=True)))
        for limit in (0.01, MAX_MISFIT):
            rate = np.exp(np.interp(np.log(limit), np.log(shares), np.log(RATES), np.nan, np.nan))
            print(f"  within {limit:.0%} up to {rate:,.0f} slots a second", flush=True)
    for name, rig in (("As drawn", PicoRig()), ("OPA2810 and an instant DAC", INSTANT_DAC)):
        share, codes, time_constant_s, latency_s = rig.miss(1 / 150e3)
        print(
            f"{name}, at 150,000/s: {share:.1%} or {codes:.1f} codes, with "
            f"T = {1e6 * time_constant_s:.1f} us and a latency of {1e6 * latency_s:.2f} us"
        )


def builds(count: int = 100) -> None:
    rigs = (
        PicoRig(node=perturbed_resistors(0.01, k), parts=perturbed_resistors(0.01, 1000 + k, RIG))
        for k in range(count)
    )
    idle = np.array([rig.sweep()[:, 2048] for rig in rigs])
    for name, off in (("mV at the node", 1e3 * idle[:, 1]), ("codes", idle[:, 3] / CODE_V - 2048)):
        print(f"At mid-scale: {off.std():.0f} {name} rms, {np.abs(off).max():.0f} at most")


if __name__ == "__main__":
    for word in sys.argv[1:] or ("speed", "builds"):
        {"speed": speed, "builds": builds}[word]()
