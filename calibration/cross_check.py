"""What eta.py and gamma.py share: calibrate a bench, and then check one knob by another method."""

import argparse
import sys
from collections.abc import Callable

from mgrc_hw import open_bench
from mgrc_hw.bench import bench_name
from mgrc_hw.device import Device
from mgrc_hw.errors import MgrcError
from mgrc_hw.experiments.calibrate.record import calibrate


def default_bench() -> str:
    return bench_name(None, "sim-12bit")


def cross_check(
    knob: str, values: tuple[float, ...], measure: Callable[[Device, float], tuple[float, float]]
) -> None:
    """`measure` sets the knob, and returns where x settles and the value that this implies."""
    parser = argparse.ArgumentParser(description=f"Calibrate {knob}, and check it another way.")
    parser.add_argument(
        "bench", nargs="?", default=default_bench(), help="by default $MGRC_BENCH, else sim-12bit"
    )
    try:
        with open_bench(parser.parse_args().bench) as device:
            record = calibrate(device).record
            print(
                f"{knob} is {record.value(knob):.4f} +- {record.parameters[knob].stderr:.1g} "
                f"when {record.commanded[knob]:.4f} is commanded."
            )
            if knob in record.manual:
                print(
                    f"To turn it to another value, run: mgrc calibrate --watch --set {knob}=VALUE"
                )
                return
            for wanted in values:
                x, found = measure(device, wanted)
                print(f"{knob}={wanted} settles at x={x:.4f}, so {knob} is {found:.4f}.")
    except MgrcError as fault:
        print(fault, file=sys.stderr)
        sys.exit(fault.exit_status)
