from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mgrc_hw.cli.options import Bench, FileFlags, Json, Out, Set, overrides


def command(
    run: Annotated[Path, Argument(help="The folder that mgrc run left.", metavar="RUN")],
    data: Annotated[Path, Option(help="The new input.", metavar="FILE")],
    flags: FileFlags,
    model: Annotated[
        str | None, Option(help="Which one, if the run compared several.", metavar="NAME")
    ] = None,
    bench: Bench = None,
    set_: Set = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Apply a trained run to new input."""
    from mgrc_hw.cli.terminal import open_device, present
    from mgrc_hw.experiments.predict.prediction import predict
    from mgrc_hw.report.brief import report_prediction
    from mgrc_hw.storage.outputs import output_folder

    with output_folder(out, "predict") as folder:
        opener = partial(open_device, bench)
        result = predict(run, data, flags.options(), opener, overrides(set_), folder, model)
        present(report_prediction(folder, result), json)
