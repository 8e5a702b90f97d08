"""The options that commands share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mgrc_hw.errors import BadInput

if TYPE_CHECKING:
    from mgrc_hw.experiments.training.task_options import TaskOptions

Task = Annotated[
    str,
    Argument(
        help="waveforms3, waveforms9, their -hard variants, narma10, channel, logistic-kent, "
        "lorenz, mackey-glass, henon or dynacards; with --data, forecast, regress or classify.",
        metavar="TASK",
    ),
]
Bench = Annotated[
    str | None,
    Option(
        help="sim, sim-12bit, sim-shaker, a bench file, or a session to replay. "
        "By default $MGRC_BENCH, else sim.",
        metavar="NAME_OR_FILE",
    ),
]
Models = Annotated[
    list[str] | None,
    Option(
        "--model",
        help="bench (the default), esn, cesn, s-esn, shesn, process-network, rbf-pnn or pnn. "
        "Repeat it to compare them.",
        metavar="NAME",
    ),
]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        help="A setting of the bench or the model, nodes or mask. Repeatable.",
        metavar="KEY=VALUE",
    ),
]
Seed = Annotated[
    int, Option(min=0, max=2**32 - 1, help="Seeds the data, the mask and the weights.", metavar="N")
]
Out = Annotated[
    Path | None, Option(help="A new folder. By default a dated one in ./runs.", metavar="DIR")
]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Read = Annotated[
    list[str] | None,
    Option(help="Settles how an ambiguous file reads. Repeatable.", metavar="KEY=VALUE"),
]


@dataclass(frozen=True)
class FileFlags:
    """Which parts of a user's file mean what. A column is a name, or a number from 1."""

    column: Annotated[
        list[str] | None, Option(help="The series or channel to use. Repeatable.", metavar="COL")
    ] = None
    input: Annotated[
        list[str] | None, Option(help="regress: an input. Repeatable.", metavar="COL")
    ] = None
    target: Annotated[
        list[str] | None, Option(help="regress: a target. Repeatable.", metavar="COL")
    ] = None
    states: Annotated[
        list[str] | None,
        Option(
            help="regress: states measured elsewhere, in place of a bench. Repeatable; * matches "
            "any text.",
            metavar="COL",
        ),
    ] = None
    label: Annotated[str | None, Option(help="classify: the labels.", metavar="COL")] = None
    case: Annotated[
        str | None, Option(help="classify: which case a row belongs to.", metavar="COL")
    ] = None
    gaps: Annotated[
        str | None,
        Option(
            help="forecast: what to do about missing samples. By default hold, if the file has "
            "time stamps.",
            metavar="hold|refuse",
        ),
    ] = None
    free_run: Annotated[
        int | None,
        Option(help="Forecasts: also run N steps with each one fed back.", metavar="N"),
    ] = None
    read: Read = None

    def options(self) -> "TaskOptions":
        from mgrc_hw.experiments.training.task_options import TaskOptions

        given: dict[str, Any] = {
            name: value for name, value in vars(self).items() if value is not None
        }
        given["read"] = pairs(self.read)
        return TaskOptions(**given)


@dataclass(frozen=True)
class TaskFlags(FileFlags):
    """All that defines a task's problem."""

    data: Annotated[Path | None, Option(help="Your own file.", metavar="FILE")] = None
    test_data: Annotated[
        Path | None,
        Option(
            help="classify: the test cases. By default X_TEST beside X_TRAIN, else the last 20% "
            "of each class.",
            metavar="FILE",
        ),
    ] = None
    horizon: Annotated[int | None, Option(help="Forecasts: steps ahead [1].", metavar="N")] = None
    embed: Annotated[
        str | None,
        Option(
            help="Forecasts: delay coordinates, by the C-C method or as given.",
            metavar="cc|DIMENSION,LAG",
        ),
    ] = None
    washout: Annotated[
        int | None, Option(help="forecast, regress: steps to drop at first [100].", metavar="N")
    ] = None
    train: Annotated[int | None, Option(help="Generated tasks: training rows.", metavar="N")] = None
    test: Annotated[int | None, Option(help="Generated tasks: test rows.", metavar="N")] = None
    snr_db: Annotated[
        float | None, Option(help="channel: signal-to-noise ratio [24].", metavar="DB")
    ] = None
    decision: Annotated[
        str | None,
        Option(help="waveforms: how often to decide [waveform].", metavar="waveform|sample"),
    ] = None


def refuse_mixed(modes: Mapping[str, set[str]], options: Mapping[str, object]) -> None:
    """`modes` has the options that go with each way of calling a command. The last needs none."""
    given, usual = [name for name, value in options.items() if value], list(modes)[-1]
    mode = next((name for name in modes if name in given), usual)
    for name in given:
        if name != mode and name not in modes[mode]:
            needs = [other for other, takes in modes.items() if name in takes]
            remedy = f"Add {needs[0]}, or leave it out" if mode == usual else "Leave one out"
            raise BadInput(f"{name} does not go with {mode}. {remedy}.")


def pairs(items: Sequence[str] | None) -> dict[str, str]:
    """Repeated KEY=VALUE options as a mapping."""
    for item in items or ():
        if "=" not in item:
            raise BadInput(f"{item!r} is not of the form KEY=VALUE.")
    return {key.strip(): value for key, _, value in (item.partition("=") for item in items or ())}


def overrides(items: Sequence[str] | None) -> dict[str, float | str]:
    """`--set` options, with numbers as numbers."""
    from mgrc_hw.experiments.overrides import as_value

    return {key: as_value(value) for key, value in pairs(items).items()}
