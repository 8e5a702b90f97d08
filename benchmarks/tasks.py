"""The tasks' scores: default settings, median and range over seeds 0 to 9.

    python -m benchmarks.tasks [CASE...]

The cases with measured data read it under $MGRC_LAB_DATA, and are skipped without it. The spoken
digits are in its folder `digits`, or in that of $MGRC_DIGITS.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

import mgrc_hw as mg

DATA = Path(os.environ.get("MGRC_LAB_DATA", "."))
DIGITS = {"task": "digits", "data": Path(os.environ.get("MGRC_DIGITS", DATA / "digits"))}
SILVERBOX = {
    "task": "regress",
    "data": DATA / "series/silverbox.npz",
    "input": "V1",
    "target": "V2",
}
GENERATED = ("narma10", "waveforms3", "waveforms9", "waveforms3-hard", "waveforms9-hard")
CASES: dict[str, dict[str, Any]] = {
    **{task: {"task": task} for task in (*GENERATED, "parity", "channel")},
    "laser": {"task": "forecast", "data": DATA / "series/santafe_laser.txt"},
    "silverbox": SILVERBOX | {"train": "40650:105712", "test": "105712:127400"},
    "vowels": {"task": "classify", "data": DATA / "cycles/JapaneseVowels_TRAIN.ts"},
    # The data's seed only shuffles the cases. Held still, it lets the baselines be fitted once.
    "digits": DIGITS | {"data_seed": 0},
    "digits-speakers": DIGITS | {"data_seed": 0, "folds": "speaker"},
}


def measure(case: str) -> None:
    result = mg.run(**CASES[case], bench=["sim", "sim-12bit"], seeds=range(10), jobs=1)
    for entry in result.summary:
        key = "rmse" if case.startswith("silverbox") else entry.metric
        key = "nrmse" if case in ("waveforms3", "waveforms9") else key
        values = [row.metrics[key] for row in result.repeats if row.name == entry.name]
        # A seed's score is the mean over its folds, so that the worst speaker counts too.
        scores = np.reshape(values, (10, -1)).mean(axis=1)
        print(
            f"{case}, {entry.name}, {key}: {np.median(scores):.4g} "
            f"({scores.min():.4g} to {scores.max():.4g}), {entry.features} features",
            flush=True,
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        if CASES[name].get("data", DATA).exists():
            measure(name)
        else:
            print(f"{name}: skipped, as there is no {CASES[name]['data']}")
