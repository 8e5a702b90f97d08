"""How good the settings are that `mgrc tune narma10` finds.

python -m benchmarks.tune twin     through the twin of sim-12bit, against 400 runs on the bench
python -m benchmarks.tune ideal    on sim, over ten seeds
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

from mgrc_hw import open_bench
from mgrc_hw.cli.commands.tune import CONFIRMED, TRIALS
from mgrc_hw.experiments.run.single import run_on_bench
from mgrc_hw.experiments.search.axes import Point
from mgrc_hw.experiments.search.trial import make_trial
from mgrc_hw.experiments.search.workers import pool_for
from mgrc_hw.experiments.training.problems import load_problem
from mgrc_hw.experiments.training.task_options import TaskOptions
from mgrc_hw.experiments.tune.sampling import make_space
from mgrc_hw.experiments.tune.tuning import Tuning, tune
from mgrc_hw.experiments.tune.venue import bench_venue
from mgrc_hw.storage.journal import journalled

BENCH_TRIALS = 400
SEEDS = range(10)


def tuned(options: argparse.Namespace, bench: str, seed: int, direct: bool = False) -> Tuning:
    """With `direct`, the sampler has another seed, so that the two searches share no path."""
    with open_bench(bench) as device:
        venue = bench_venue(device, make_trial("narma10", TaskOptions(), {}, seed), direct)
        folder = options.folder / f"{bench}-{seed}-{'direct' if direct else 'default'}"
        with (
            pool_for(venue.searched, options.jobs) as pool,
            journalled(folder, "", venue.searched.identity) as journal,
        ):
            space, trials = make_space(venue.searched, []), BENCH_TRIALS if direct else TRIALS
            return tune(venue, space, trials, CONFIRMED, seed + direct, pool, journal)


def scores(tuning: Tuning) -> np.ndarray:
    return np.array([tuning.best.validation_nrmse, tuning.best.run.evaluation.metrics["nrmse"]])


def twin(options: argparse.Namespace) -> None:
    ours = tuned(options, "sim-12bit", options.seed)
    worst = max(abs(confirmation.gap or np.inf) for confirmation in ours.confirmations)
    print(f"bench runs: {ours.bench_runs} (target: at most 10)")
    print(f"the twin's worst prediction is off by {worst:.1%} (target: 10%)")
    print(
        f"validation NRMSE at the defaults, on the twin: {ours.trials[0][1].validation_nrmse:.4f}"
    )
    print(f"through the twin: validation and test NRMSE {scores(ours).round(4)}", flush=True)
    rival = tuned(options, "sim-12bit", options.seed, direct=True)
    print(f"{BENCH_TRIALS} runs on the bench: {scores(rival).round(4)}")
    print(f"ratios: {(scores(ours) / scores(rival)).round(3)} (target: at most 1.05)")


def ideal(options: argparse.Namespace) -> None:
    """Tune once and carry the settings to each seed's data and mask, or tune each seed."""
    once = None if options.each else tuned(options, "sim", options.seed).best.settings
    print("settings:", once or "tuned for each seed", flush=True)
    rows = [
        (
            _test_nrmse({}, seed),
            _test_nrmse(once, seed) if once else scores(tuned(options, "sim", seed))[1],
        )
        for seed in SEEDS
    ]
    for name, errors in zip(("defaults", "tuned"), np.transpose(rows), strict=True):
        print(f"{name}: median test NRMSE {np.median(errors):.4f} of {np.round(errors, 3)}")
    print("target for tuned: 0.07")


def _test_nrmse(settings: Point, seed: int) -> float:
    with open_bench("sim") as device, tempfile.TemporaryDirectory() as folder:
        run = run_on_bench(load_problem("narma10", seed), device, settings, seed, Path(folder))
        return run.evaluation.metrics["nrmse"] or np.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["twin", "ideal"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", action="store_true", help="ideal: tune every seed by itself")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--folder", type=Path, help="keep the searches here, to resume them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = options.folder or Path(scratch)
        os.environ["MGRC_HOME"] = str(options.folder / "home")
        (twin if options.which == "twin" else ideal)(options)


if __name__ == "__main__":
    main()
