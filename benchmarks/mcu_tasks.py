"""python -m benchmarks.mcu_tasks [TASK...] [OPTION=VALUE...]

`mgrc run` at its defaults on the virtual board, which takes the options, such as node=spice. Each
task takes a few CPU minutes at most.
"""

import statistics
import sys

from benchmarks.virtual_bench import run_task

TARGETS = {"waveforms3": 0.11, "waveforms9": 0.22, "narma10": 0.25}
"""NRMSE. The first two are those of Bao, Yue, Yin and Qin."""
SEEDS = {"narma10": 10}
"""Its score has a heavy tail over seeds. Other tasks run with the default seed, 0."""


def measure(task: str, options: list[str]) -> None:
    scores, linear = [], []
    for seed in range(SEEDS.get(task, 1)):
        result = run_task(task, seed, "mcu", *options)
        scores.append(result["metrics"]["nrmse"])
        linear.append(result["baselines"]["linear"]["nrmse"])
        print(f"{task}, seed {seed}: NRMSE {scores[-1]:.3g}", flush=True)
    print(
        f"{task}: median {statistics.median(scores):.3g}, from {min(scores):.3g} to "
        f"{max(scores):.3g} (target {TARGETS.get(task, 'none')}, linear "
        f"{statistics.median(linear):.3g}) with {result['settings']}",
        flush=True,
    )


if __name__ == "__main__":
    for name in [word for word in sys.argv[1:] if "=" not in word] or TARGETS:
        measure(name, [word for word in sys.argv[1:] if "=" in word])
