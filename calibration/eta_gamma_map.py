"""python calibration/eta_gamma_map.py [BENCH] [OPTIONS OF mgrc sweep...]

Calibrate, then map the error of waveform recognition over physical values of eta and gamma. The
bench is $MGRC_BENCH, else sim-12bit.
"""

import sys
from pathlib import Path

from mgrc_hw.cli import main as mgrc

sys.path.append(str(Path(__file__).parents[1]))
from calibration.cross_check import default_bench

GRID = ["--over", "eta=0.4:1.9:6", "--over", "gamma=0.2:1.2:6"]


def main(arguments: list[str]) -> None:
    bench = default_bench()
    if arguments and not arguments[0].startswith("-"):
        bench, *arguments = arguments
    grid = [] if any(word.startswith("--over") for word in arguments) else GRID
    for command in (["calibrate"], ["sweep", "waveforms3", *grid, *arguments]):
        try:
            mgrc([*command, "--bench", bench])
        except SystemExit as end:
            if end.code:
                raise


if __name__ == "__main__":
    main(sys.argv[1:])
