"""How good the settings are that `mgrc tune narma10` finds.

python -m benchmarks.tune twin     through the twin of sim-12bit, against 400 runs on the bench
python -m benchmarks.tune ideal    on sim, over ten seeds
"""

import argparse
import os
import tempfile

import numpy as np

import mgrc_hw as mg

BENCH_TRIALS = 400


def twin(seed: int) -> None:
    ours = mg.tune("narma10", bench="sim-12bit", seed=seed)
    worst = max(abs(c.predicted_nrmse / c.measured_nrmse - 1) for c in ours.confirmed)
    print(f"bench runs: {ours.bench_runs}; the twin's worst prediction is off by {worst:.1%}")
    print(f"validation NRMSE at the defaults, on the twin: {ours.trials[0].validation_nrmse:.4f}")
    rival = mg.tune("narma10", bench="sim-12bit", seed=seed, direct=True, trials=BENCH_TRIALS)
    for name, best in (("through the twin", ours.best), ("on the bench", rival.best)):
        print(f"{name}: validation {best.validation_nrmse:.4f}, test {best.metrics.nrmse:.4f}")


def ideal(seed: int) -> None:
    """Tune once, and carry the settings to each seed's data and mask."""
    tuned = mg.tune("narma10", bench="sim", seed=seed).best.settings
    for name, settings in (("defaults", {}), ("tuned", tuned)):
        runs = [mg.run("narma10", bench="sim", settings=settings, seed=k) for k in range(10)]
        errors = [run.metrics.nrmse for run in runs]
        print(f"{name}: median test NRMSE {np.median(errors):.4f} of {np.round(errors, 3)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["twin", "ideal"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["MGRC_HOME"] = home
        (twin if options.which == "twin" else ideal)(options.seed)


if __name__ == "__main__":
    main()
