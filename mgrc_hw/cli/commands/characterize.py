from pathlib import Path
from typing import Annotated

from typer import Option

from mgrc_hw.cli.options import Bench, Json, Out, Read, Seed, Set, overrides, pairs, refuse_mixed

MODES = {"--data": {"--input", "--states", "--read"}, "a bench": {"--bench", "--set", "--steps"}}


def command(
    data: Annotated[
        Path | None, Option(help="Measured input and states, in place of a bench.", metavar="FILE")
    ] = None,
    input_: Annotated[
        str | None, Option("--input", help="The file's input.", metavar="COL")
    ] = None,
    states: Annotated[
        list[str] | None,
        Option(help="The file's states. Repeatable; * matches any text.", metavar="COL"),
    ] = None,
    read: Read = None,
    max_delay: Annotated[int | None, Option(help="Longest memory [100].", metavar="N")] = None,
    max_degree: Annotated[int, Option(help="Highest degree.", metavar="N")] = 5,
    steps: Annotated[int | None, Option(help="On a bench: steps [10000].", metavar="N")] = None,
    bench: Bench = None,
    set_: Set = None,
    seed: Seed = 0,
    out: Out = None,
    json: Json = False,
) -> None:
    """Measure a reservoir's memory, capacity, rank and consistency."""
    from mgrc_hw.cli.terminal import open_device, present
    from mgrc_hw.experiments.characterize import Depth, characterize_bench, characterize_file
    from mgrc_hw.report.characterize import report_character
    from mgrc_hw.storage.outputs import output_folder

    refuse_mixed(
        MODES,
        {"--data": data, "--input": input_, "--states": states, "--read": read}
        | {"--bench": bench, "--set": set_, "--steps": steps},
    )
    depth = Depth(max_delay, max_degree)
    with output_folder(out, "characterize") as folder:
        if data:
            character = characterize_file(data, input_, states or [], pairs(read), depth, seed)
        else:
            with open_device(bench) as device:
                character = characterize_bench(device, overrides(set_), depth, steps, seed, folder)
        present(report_character(folder, character), json)
