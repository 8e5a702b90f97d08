"""Each model's test score with default settings, over ten seeds.

    python -m benchmarks.rivals [CASE...]

The cases that read a file need $MGRC_LAB_DATA, the folder of third-party measurements.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from mgrc_hw.bench import open_bench
from mgrc_hw.experiments.run.comparison import run_models
from mgrc_hw.experiments.training.baselines import baseline_metrics
from mgrc_hw.experiments.training.over_seeds import SEEDS, over_seeds
from mgrc_hw.experiments.training.problems import load_problem
from mgrc_hw.experiments.training.task_options import TaskOptions

CYCLES = ("process-network", "rbf-pnn", "pnn")
CASES: dict[str, tuple[str, str | None, tuple[str, ...], str]] = {
    "narma10": ("narma10", None, ("esn", "cesn"), "nrmse"),
    "BasicMotions": ("classify", "cycles/BasicMotions_TRAIN.ts", CYCLES, "accuracy"),
    "JapaneseVowels": ("classify", "cycles/JapaneseVowels_TRAIN.ts", CYCLES, "accuracy"),
    "free-run": ("mackey-glass", None, ("esn", "bench"), "valid_steps"),
}
"""The task, its file, the models and the score."""


def trial(case: str, seed: int) -> dict[str, object]:
    task, file, models, key = CASES[case]
    options = TaskOptions(
        data=Path(os.environ["MGRC_LAB_DATA"], file) if file else None,
        free_run=500 if key == "valid_steps" else None,
    )
    problem = load_problem(task, seed, options)
    with tempfile.TemporaryDirectory() as folder:
        runs = run_models(problem, models, partial(open_bench, "sim"), {}, seed, Path(folder))
    if problem.free_steps:
        return {run.name: run.free_run and run.free_run.valid_steps for run in runs}
    metrics = {run.name: run.evaluation.metrics for run in runs}
    return {
        name: m[key] for name, m in (metrics | baseline_metrics(problem, runs[0].linear)).items()
    }


def main() -> None:
    for case in sys.argv[1:] or CASES:
        if CASES[case][1] and "MGRC_LAB_DATA" not in os.environ:
            print(f"{case}: skipped, as MGRC_LAB_DATA is not set")
            continue
        print(f"{case}: {CASES[case][3]}", flush=True)
        for model, score in over_seeds(case, partial(trial, case), range(SEEDS)).items():
            print(
                f"  {model:16}",
                *(f"{name} {value:.4g}" for name, value in score.items()),
                flush=True,
            )


if __name__ == "__main__":
    main()
