from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mgrc_hw.cli.options import Json, Read, pairs


def command(
    files: Annotated[list[Path], Argument(help="Vibration records.", metavar="FILE...")],
    column: Annotated[
        list[str] | None,
        Option(
            help="The channel to judge. By default all, and the least regular speaks for the file.",
            metavar="COL",
        ),
    ] = None,
    method: Annotated[
        str | None,
        Option(help="cnn needs the cnn extra [classical].", metavar="classical|cnn"),
    ] = None,
    weights: Annotated[
        Path | None, Option(help="A network from mgrc train-cnn.", metavar="FILE")
    ] = None,
    read: Read = None,
    out: Annotated[
        Path | None, Option(help="A new folder for a report with figures.", metavar="DIR")
    ] = None,
    json: Json = False,
) -> None:
    """Tell whether vibration is chaotic, periodic, quasiperiodic or noise."""
    from mgrc_hw.chaos.files import chosen_method, judge_files, require_readable, window_judge
    from mgrc_hw.cli.terminal import present
    from mgrc_hw.report.chaos import report_chaos
    from mgrc_hw.storage.outputs import output_folder

    method = chosen_method(method, weights)
    with output_folder(out, "chaos") if out else nullcontext() as folder:
        judged = judge_files(files, column or (), pairs(read), window_judge(method, weights))
        present(report_chaos(folder, judged, method), json)
    require_readable(judged)
