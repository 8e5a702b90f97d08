from pathlib import Path
from typing import Annotated

from typer import Argument

from mgrc_hw.cli.options import Json


def command(
    session: Annotated[Path, Argument(help="A session, or a run's folder.", metavar="SESSION")],
    out: Annotated[Path, Argument(help="A new .npz, .mat, .csv or .nc file.", metavar="OUT")],
    json: Json = False,
) -> None:
    """Write a session's states, inputs and settings in another format."""
    from mgrc_hw.cli.terminal import present
    from mgrc_hw.report.brief import report_export
    from mgrc_hw.storage.export import export_session
    from mgrc_hw.storage.session import open_session

    recording = open_session(session)
    present(report_export(recording, export_session(recording, out)), json)
