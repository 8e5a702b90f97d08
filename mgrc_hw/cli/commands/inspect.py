from pathlib import Path
from typing import Annotated

from typer import Argument

from mgrc_hw.cli.options import Json, Read, pairs


def command(
    file: Annotated[
        Path, Argument(help="A data file, a session or a run's folder.", metavar="FILE")
    ],
    read: Read = None,
    json: Json = False,
) -> None:
    """Say how a data file or a session reads, even one being written."""
    from mgrc_hw.cli.terminal import present
    from mgrc_hw.experiments.inspect import inspect_file
    from mgrc_hw.report.inspection import report_inspection

    present(report_inspection(inspect_file(file, pairs(read))), json)
