"""Each model's test score with default settings, over ten seeds.

    python -m benchmarks.rivals [CASE...]

The cases that read a file need $MGRC_LAB_DATA, the folder of third-party measurements.
"""

import os
import sys
from functools import partial
from pathlib import Path

import mgrc_hw as mg
from mgrc_hw.papers.spread import SEEDS, over_seeds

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
    data = Path(os.environ["MGRC_LAB_DATA"], file) if file else None
    run = mg.run(
        task, model=models, seed=seed, data=data, free_run=500 if key == "valid_steps" else None
    )
    if key == "valid_steps":
        free = run.models | {"nvar": run.baselines.nvar}
        return {name: each.free_run[key] for name, each in free.items()}
    metrics = {name: each.metrics for name, each in run.models.items()}
    return {name: each[key] for name, each in (metrics | run.baselines).items()}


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
