"""Finds the commands, and turns expected failures into a sentence and an exit status."""

import atexit
import dataclasses
import gc
import importlib
import inspect
import io
import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NoReturn

import typer

from mgrc_hw import __version__
from mgrc_hw.cli import commands
from mgrc_hw.errors import MgrcError, on_command_line

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        # Searching the libraries' objects for cycles, as they load and at exit, takes a second.
        gc.set_threshold(10_000)
        atexit.register(gc.freeze)
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{module.name}").command
        app.command(module.name.replace("_", "-"))(_adapted(command))
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows log file cannot hold every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Windows shells leave wildcards to the program. Only in `chaos` do they stand for files.
    app(arguments, prog_name="mgrc", windows_expand_args=sys.argv[1:2] == ["chaos"])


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


def _adapted(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass stands for a group of options: its fields."""
    own = inspect.signature(command).parameters
    groups = {n: p.annotation for n, p in own.items() if dataclasses.is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}  # type: ignore[arg-type]

    def adapted(**values: Any) -> None:
        from mgrc_hw.cli.terminal import progress_bars

        for name, group in groups.items():
            values[name] = group(**{member: values.pop(member) for member in members[name]})  # type: ignore[operator]
        token = on_command_line.set(True)
        try:
            with progress_bars():
                command(**values)
        except MgrcError as error:
            _fail(str(error), error, error.exit_status)
        except KeyboardInterrupt as error:
            _fail("Interrupted.", error, INTERRUPTED)
        finally:
            on_command_line.reset(token)

    flat = [p for name in own for p in (members[name].values() if name in groups else [own[name]])]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in flat]
    adapted.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    adapted.__annotations__ = {p.name: p.annotation for p in parameters}
    adapted.__doc__ = command.__doc__
    return adapted


def _fail(message: str, error: BaseException, status: int) -> NoReturn:
    print(message, *getattr(error, "__notes__", ()), file=sys.stderr)
    raise typer.Exit(status)
