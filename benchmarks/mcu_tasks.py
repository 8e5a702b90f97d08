"""python -m benchmarks.mcu_tasks [TASK...]: `mgrc run` at its defaults on the virtual board.

waveforms9 plays 20 million slots, which takes a few CPU minutes.
"""

import sys

from benchmarks.virtual_bench import run_task

TARGETS = {"waveforms3": 0.11, "waveforms9": 0.22, "narma10": 0.25}
"""NRMSE. The first two are those of Bao, Yue, Yin and Qin."""
SEEDS = {"narma10": 6}
"""Its score has a heavy tail over seeds. Other tasks run with the default seed, 0."""


def measure(task: str, seed: int) -> None:
    result = run_task(task, seed, "mcu")
    print(
        f"{task}, seed {seed}: NRMSE {result['metrics']['nrmse']:.3g} (target "
        f"{TARGETS.get(task, 'none')}, linear {result['baselines']['linear']['nrmse']:.3g}) "
        f"with {result['settings']}",
        flush=True,
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or TARGETS:
        for number in range(SEEDS.get(name, 1)):
            measure(name, number)
