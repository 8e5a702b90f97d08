"""`--hold chaos` on drifting beams, beside a fixed drive, judged by the true Lyapunov exponent."""

import tempfile
from pathlib import Path

import numpy as np

from mgrc_hw.bench import locate, open_config, read_bench
from mgrc_hw.device import Floats
from mgrc_hw.drivers.backends.sim_shaker import Config, DriftingBeam, DriftTable
from mgrc_hw.experiments.shake.hold import hold_chaos
from mgrc_hw.experiments.shake.tones import SIMULATED_TONE, Oscillator, Shaker

SECONDS, WINDOW_S, SEEDS = 600.0, 2.0, 3
DRIFTS = {
    "softening to 11.5 Hz": DriftTable(over_s=SECONDS, natural_hz=11.5),
    "stiffening to 18.5 Hz": DriftTable(over_s=SECONDS, natural_hz=18.5),
    "amplifier fading to 55%": DriftTable(over_s=SECONDS, drive_factor=0.55),
}


def positive_share(config: Config, volts: Floats, slot_s: float) -> float:
    """The share of two-second windows with a positive exponent. The beam is played again."""
    stretch = np.concatenate([m.stretch for m in DriftingBeam(config, slot_s).move(volts)])
    window = round(WINDOW_S / slot_s)
    return float(np.mean(stretch[: len(stretch) // window * window].reshape(-1, window).sum(1) > 0))


def held_and_fixed(drift: DriftTable, seed: int) -> tuple[float, float]:
    config = read_bench(locate("sim-shaker")).model_copy(update={"drift": drift, "seed": seed})
    assert isinstance(config, Config)
    with open_config(config, "drifting") as device, tempfile.TemporaryDirectory() as folder:
        shaker = Shaker(device, {})
        held = hold_chaos(shaker, SIMULATED_TONE, Path(folder), drift.over_s, seed).recording.inputs
    oscillator = Oscillator(SIMULATED_TONE.frequency_hz, shaker.slot_s)
    fixed = np.concatenate([oscillator.glide(SIMULATED_TONE), oscillator.steady(drift.over_s)])
    return positive_share(config, held, shaker.slot_s), positive_share(config, fixed, shaker.slot_s)


def main() -> None:
    for name, drift in DRIFTS.items():
        held, fixed = np.transpose([held_and_fixed(drift, seed) for seed in range(SEEDS)])
        print(
            f"{name}: held {np.median(held):.1%} ({held.min():.1%} to {held.max():.1%}), "
            f"fixed {fixed[0]:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
