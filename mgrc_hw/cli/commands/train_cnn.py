from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mgrc_hw.cli.options import Json, Out, Read, Seed, pairs


def command(
    data: Annotated[
        Path | None,
        Argument(
            help="Your records, in folders named chaotic, periodic, quasiperiodic or noise. "
            "Without it, the shipped weights are made again from simulation.",
            metavar="[FOLDER]",
        ),
    ] = None,
    column: Annotated[
        list[str] | None, Option(help="The channel to use. Repeatable.", metavar="COL")
    ] = None,
    read: Read = None,
    images: Annotated[
        int | None,
        Option(min=2, max=200_000, help="Simulated images [24000; 2000 with FOLDER].", metavar="N"),
    ] = None,
    epochs: Annotated[int, Option(min=1, help="Passes over the images.", metavar="N")] = 8,
    seed: Seed = 0,
    out: Out = None,
    json: Json = False,
) -> None:
    """Train the network of mgrc chaos --method cnn."""
    from mgrc_hw.chaos.training import train_on_records, train_on_simulation
    from mgrc_hw.cli.terminal import present
    from mgrc_hw.report.brief import report_training
    from mgrc_hw.storage.outputs import output_folder

    with output_folder(out, "train-cnn") as folder:
        if data is None:
            result = train_on_simulation(folder, images, epochs, seed)
        else:
            result = train_on_records(data, column or (), pairs(read), folder, images, epochs, seed)
        present(report_training(folder, result), json)
