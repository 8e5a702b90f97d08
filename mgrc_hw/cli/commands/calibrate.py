from pathlib import Path
from typing import Annotated

from typer import Option

from mgrc_hw.cli.options import Bench, Json, Out, Read, Seed, overrides, pairs, refuse_mixed

MODES = {
    "--data": {"--input", "--column", "--read", "--out"},
    "--history": {"--bench"},
    "--watch": {"--bench", "--set", "--readings", "--tolerance", "--out"},
    "a bench": {"--bench", "--set", "--out"},
}


def command(
    bench: Bench = None,
    set_: Annotated[
        list[str] | None,
        Option(
            "--set",
            help="A setting to measure at; with --watch, a target. Repeatable.",
            metavar="KEY=VALUE",
        ),
    ] = None,
    data: Annotated[
        Path | None, Option(help="A record of time, drive and node voltage.", metavar="FILE")
    ] = None,
    input_: Annotated[
        str | None, Option("--input", help="The file's drive.", metavar="COL")
    ] = None,
    column: Annotated[str | None, Option(help="The file's node voltage.", metavar="COL")] = None,
    read: Read = None,
    watch: Annotated[
        bool, Option("--watch", help="Show eta and gamma live, while you turn them.")
    ] = False,
    tolerance: Annotated[
        float | None,
        Option(min=1e-4, max=0.01, help="--watch: on target within [0.005].", metavar="SHARE"),
    ] = None,
    readings: Annotated[
        int | None, Option(min=1, help="--watch: stop after this many.", metavar="N")
    ] = None,
    history: Annotated[bool, Option("--history", help="List the rig's calibrations.")] = False,
    seed: Seed = 0,
    out: Out = None,
    json: Json = False,
) -> None:
    """Measure eta, gamma and the rest of the loop, on a bench or from a file."""
    from mgrc_hw.cli.terminal import open_device, present
    from mgrc_hw.experiments.calibrate.from_file import fit_file
    from mgrc_hw.experiments.calibrate.probe import require_loop
    from mgrc_hw.experiments.calibrate.record import calibrate
    from mgrc_hw.experiments.calibrate.watch import watch as watch_dials
    from mgrc_hw.report.calibration import report_calibration, report_file_fit, report_history
    from mgrc_hw.report.calibration_watch import live_dials, report_watch
    from mgrc_hw.storage.outputs import output_folder

    refuse_mixed(
        MODES,
        {"--data": data, "--history": history, "--watch": watch, "--bench": bench, "--set": set_}
        | {"--input": input_, "--column": column, "--read": read, "--out": out}
        | {"--readings": readings, "--tolerance": tolerance},
    )
    if history:
        with open_device(bench) as device:
            output = report_history(require_loop(device))
    elif data:
        with output_folder(out, "calibrate") as folder:
            output = report_file_fit(folder, fit_file(data, input_, column, pairs(read)), data)
    elif watch:
        with output_folder(out, "calibrate") as folder, open_device(bench) as device:
            with live_dials() as show:
                watched = watch_dials(
                    device, overrides(set_), show, tolerance=tolerance, readings=readings, seed=seed
                )
            output = report_watch(folder, watched, device.bench)
    else:
        with output_folder(out, "calibrate") as folder, open_device(bench) as device:
            calibrated = calibrate(device, settings=overrides(set_), seed=seed)
            output = report_calibration(folder, calibrated, device.bench)
    present(output, json)
