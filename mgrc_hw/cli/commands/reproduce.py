from typing import Annotated

from typer import Argument, Option

from mgrc_hw.cli.options import Json, Out, Seed


def command(
    paper: Annotated[
        str | None, Argument(help="bao, tang, lu, wang or li. By default, all.", metavar="[PAPER]")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Smaller sizes and fewer seeds.")] = False,
    seed: Seed = 0,
    out: Out = None,
    json: Json = False,
) -> None:
    """Repeat a paper's experiments, and set its figures beside ours."""
    from mgrc_hw.cli.terminal import present
    from mgrc_hw.experiments.reproduce import reproduce
    from mgrc_hw.report.papers import report_papers
    from mgrc_hw.storage.outputs import output_folder

    with output_folder(out, "reproduce") as folder:
        present(report_papers(folder, reproduce(paper, quick, seed)), json)
