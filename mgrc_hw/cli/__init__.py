"""Each command parses its arguments, calls the public function of its name, and prints."""

import atexit
import gc
import io
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from inspect import Parameter, Signature, getdoc, signature
from typing import Annotated, Any

import typer

from mgrc_hw import __version__, api  # noqa: F401
from mgrc_hw.calls import COMMANDS, COUNTS
from mgrc_hw.cli.options import DATA_FLAGS, FLAGS, TASK_FLAGS, Flag
from mgrc_hw.cli.slips import Command, Group
from mgrc_hw.errors import BadInput, MgrcError, on_command_line

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        # Searching the libraries' objects for cycles, as they load and at exit, takes a second.
        gc.set_threshold(10_000)
        atexit.register(gc.freeze)
    app = application(*(arguments or sys.argv[1:])[:1])
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows log file cannot hold every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    context = copy_context()
    context.run(on_command_line.set, shlex.join(["mgrc", *(arguments or sys.argv[1:])]))
    # Windows shells leave wildcards to the program. Only in `chaos` do they stand for files.
    context.run(app, arguments, prog_name="mgrc", windows_expand_args=sys.argv[1:2] == ["chaos"])


def application(wanted: str = "") -> typer.Typer:
    app = typer.Typer(
        cls=Group,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    named = {n.removeprefix("judge_").replace("_", "-"): f for n, f in COMMANDS.items()}
    # Building every command's parser takes longer than a small run.
    for name in [wanted] if wanted in named else sorted(named):
        summary = (getdoc(named[name]) or "").partition("\n")[0]  # Or the list would cut it short.
        app.command(name, cls=Command, short_help=summary)(_as_command(name, named[name]))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"mgrc_hw {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Reservoir computing on a Mackey-Glass circuit or a shaker, real or simulated.

    Start with: mgrc run waveforms3
    """


def _as_command(name: str, function: Callable[..., Any]) -> Callable[..., None]:
    own = signature(function).parameters
    flags = {key: FLAGS.get(f"{name}.{key}") or FLAGS[key] for key in _flag_names(name, own)}
    placed = {
        key for key in flags if key in own and own[key].kind == Parameter.POSITIONAL_OR_KEYWORD
    }

    def command(**values: Any) -> None:
        from mgrc_hw.cli.terminal import answer_lines, attended, present

        try:
            given = {
                k: v if k in placed else _value(k, flags[k], v) for k, v in values.items() if v
            }
            as_json = given.pop("json", False)
            if name == "predict" and str(given.get("data")) == "-":
                del given["data"]
                with attended():
                    raise typer.Exit(answer_lines(as_json, **_keywords(given)))
            if "out" in own and name != "chaos":
                given.setdefault("out", True)
            with attended():
                result = function(**_keywords(given))
            present(result, as_json)
            if result.failure:
                raise result.failure
        except (MgrcError, KeyboardInterrupt) as error:
            expected = isinstance(error, MgrcError)
            print(
                error if expected else "Interrupted.",
                *getattr(error, "__notes__", ()),
                file=sys.stderr,
            )
            raise typer.Exit(getattr(error, "exit_status", INTERRUPTED)) from None

    parameters = [_parameter(key, flag, own.get(key), key in placed) for key, flag in flags.items()]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {p.name: p.annotation for p in parameters}
    # What follows describes the Python keywords, and the flags have help of their own.
    command.__doc__ = re.split(r"\n\s*(?:Args|Returns):\n", getdoc(function) or "")[0]
    return command


def _flag_names(command: str, parameters: Any) -> Iterator[str]:
    further = DATA_FLAGS if command == "predict" else TASK_FLAGS
    spelled = {"options": further, "settings": ["set", "settings"], "report": ["no_report"]}
    for name in [*parameters, "json"]:
        yield from spelled.get(name, [name])


def _parameter(name: str, flag: Flag, own: Parameter | None, placed: bool) -> Parameter:
    """Every option is parsed as a list, so that one that is given twice cannot pass unseen."""
    default = own.default if own else None
    shown = f"{flag.help[:-1]} [{default}]." if type(default) is int and default else flag.help
    kind: Any = list[str if flag.kind in (dict, int, float) else flag.kind] | None  # type: ignore[misc]
    info = typer.Option("--" + name.replace("_", "-"), help=shown, metavar=flag.metavar)
    if placed:
        kind = kind if flag.repeatable else flag.kind | None
        info = typer.Argument(help=shown, metavar=flag.metavar)
    annotation: Any = Annotated[bool if flag.kind is bool else kind, info]
    absent = default if placed else False if flag.kind is bool else None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=absent, annotation=annotation)


def _value(name: str, flag: Flag, given: Any) -> Any:
    spelled = "--" + name.replace("_", "-")
    if flag.kind is dict:
        values: dict[str, list[str]] = {}
        for item in given:
            key, equals, value = item.partition("=")
            if not equals:
                raise BadInput(f"{item!r} is not of the form KEY=VALUE.")
            values.setdefault(key.strip(), []).append(value)
        return {key: _once(f"{spelled} {key}", each) for key, each in values.items()}
    if flag.repeatable:
        return given if given[1:] or flag.metavar == "COL" else given[0]
    value = given if flag.kind is bool else _once(spelled, given)
    # Typer would read 0-9 as -9. Counts go on as text, to be checked as they are from Python.
    if flag.kind in (int, float) and name not in COUNTS:
        try:
            return flag.kind(value)
        except ValueError:
            wanted = "one whole number" if flag.kind is int else "one number, such as 0.5"
            raise BadInput(f"{spelled} takes {wanted}, not {value!r}.") from None
    return value


def _once(spelled: str, values: list[Any]) -> Any:
    if len(different := dict.fromkeys(map(str, values))) > 1:
        raise BadInput(
            f"{spelled} is given more than once, as {' and '.join(different)}. Give one."
        )
    return values[0]


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    from mgrc_hw.experiments.overrides import as_value

    if settings := [given.pop(name) for name in ("settings", "set") if name in given]:
        given["settings"] = settings
    if given.pop("no_report", False):
        given["report"] = False
    return {key: as_value(text) for key, text in given.pop("option", {}).items()} | given
