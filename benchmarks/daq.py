"""The NI-DAQ backend on the virtual card: memory, cost, and agreement with the simulator."""

import resource
import tempfile
import time
from pathlib import Path

from benchmarks.virtual_bench import MASK, distance_from_simulator, inputs, open_virtual
from mgrc_hw import acquire

ADC_CODE_SHARE = 2 * 1.05 / 2**16
"""One code of the virtual card's input, as a share of its range."""


def measure_memory(folder: Path) -> None:
    peaks_mb = []
    with open_virtual("daq") as device:
        for samples in (1_000_000, 10_000_000):
            began = time.process_time()
            session = folder / f"{samples}.db"
            recording = acquire(device, inputs(samples // len(MASK)), MASK, session=session)
            cpu_s = time.process_time() - began
            peaks_mb.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
            print(
                f"{recording.steps * len(MASK):,} samples: peak memory {peaks_mb[-1]:.1f} MB, "
                f"{samples / cpu_s:,.0f} samples a CPU second"
            )
    print(f"Ten times the samples took {peaks_mb[1] / peaks_mb[0]:.3f} times the memory.")


def measure_agreement(options: str, code: float, **settings: float) -> None:
    """`code` is one code of the input, in units of x."""
    with open_virtual("daq", *options.split()) as device:
        device.configure(**settings)
        rms, worst = distance_from_simulator(acquire(device, inputs(400), MASK))
    print(
        f"{options} {settings}: {rms:.1e} rms and {worst:.1e} at most from the simulator "
        f"({rms / code:.1f} and {worst / code:.1f} input codes)"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure_memory(Path(folder))
    # Input ranges of 2 V and 5 V; the plants have scale_v = 2, and the node a gain of 2.2.
    measure_agreement("eta=0.7", ADC_CODE_SHARE * 2 / 2, delay=101, bias=0.1)
    for theta in (0.2, 1.0):
        code = ADC_CODE_SHARE * 5 / 2 * 0.7 / 2.2
        measure_agreement("plant=node", code, eta=0.7, bias=0.1, theta=theta, delay=101)


if __name__ == "__main__":
    main()
