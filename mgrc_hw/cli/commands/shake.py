import sys
from functools import partial
from typing import Annotated

from typer import Option

from mgrc_hw.cli.options import Bench, Json, Out, Seed, Set, overrides


def command(
    frequency: Annotated[
        str | None, Option(help="In hertz. A range makes a map.", metavar="HZ|LOW:HIGH:N")
    ] = None,
    amplitude: Annotated[
        str | None, Option(help="In peak volts. A range makes a map.", metavar="V|LOW:HIGH:N")
    ] = None,
    map_: Annotated[
        bool, Option("--map", help="Map the regimes, by default over all that the limits allow.")
    ] = False,
    duration: Annotated[
        float | None, Option(help="Of a record [200 cycles], or a hold [300].", metavar="SECONDS")
    ] = None,
    settle: Annotated[
        int, Option(min=0, help="Cycles before each record.", metavar="CYCLES")
    ] = 300,
    watch: Annotated[bool, Option("--watch", help="Print a running verdict.")] = False,
    hold: Annotated[
        str | None, Option(help="Steer the drive to find and keep chaos.", metavar="chaos")
    ] = None,
    bench: Bench = None,
    set_: Set = None,
    seed: Seed = 0,
    out: Out = None,
    json: Json = False,
) -> None:
    """Drive the shaker at one tone, map its regimes, or hold it chaotic.

    The default bench is $MGRC_BENCH, else sim-shaker. To resume a map that stopped, repeat its
    command with its folder as --out.
    """
    from mgrc_hw.bench import bench_name
    from mgrc_hw.cli.terminal import open_device, present
    from mgrc_hw.experiments.shake.hold import hold_chaos
    from mgrc_hw.experiments.shake.record import record_tone
    from mgrc_hw.experiments.shake.regime_map import mapping, plan_grid
    from mgrc_hw.experiments.shake.request import parse_request
    from mgrc_hw.experiments.shake.tones import Shaker
    from mgrc_hw.report.shake import report_map, report_shake
    from mgrc_hw.storage.outputs import output_folder

    request = parse_request(frequency, amplitude, map_, watch, hold)
    watcher = partial(print, file=sys.stderr, flush=True) if watch else None
    with open_device(bench_name(bench, "sim-shaker")) as device:
        shaker = Shaker(device, overrides(set_))
        if request.is_map:
            grid = plan_grid(shaker, *request.axes(shaker), settle, duration)
            with mapping(shaker, grid, out) as found:
                present(report_map(found), json)
            return
        with output_folder(out, "shake") as folder:
            if hold:
                shake = hold_chaos(shaker, request.tone(shaker), folder, duration, seed, watcher)
            else:
                shake = record_tone(shaker, request.tone(shaker), folder, duration, settle, watcher)
            present(report_shake(folder, shake), json)
