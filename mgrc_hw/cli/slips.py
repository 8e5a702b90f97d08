"""A command line that cannot be parsed is answered with what was probably meant."""

from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperGroup

from mgrc_hw.errors import nearest, quoted

INSTEAD = {
    "flash": "mgrc firmware",
    "help": "mgrc --help",
    "stream": "mgrc predict RUN --data -",
    "train": "mgrc run TASK",
    "version": "mgrc --version",
}


class Group(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in INSTEAD:
            ctx.fail(f"No such command {args[0]!r}. Use {INSTEAD[args[0]]}")
        return super().resolve_command(ctx, args)


class Command(TyperCommand):
    allow_extra_args = True

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags = [flag for each in self.params for flag in each.opts if flag.startswith("--")]
        words = list(args)
        try:
            stray = super().parse_args(ctx, args)
        except Exception as error:  # Typer's releases keep NoSuchOption in different modules.
            if not hasattr(error, "possibilities"):
                raise
            flag = vars(error)["option_name"]
            ctx.fail(f"No such option: {flag}.{_for_flag(flag.lstrip('-'), flags)}")
        if stray:
            ctx.fail(f"{stray[0]!r} belongs to no option.{_for_word(stray[0], words, flags)}")
        return stray


def _for_flag(name: str, flags: list[str]) -> str:
    if match := nearest(name, [flag.lstrip("-") for flag in flags]):
        return f" Did you mean --{match}?"
    return f" If it is a setting, write --set {name}=VALUE." * ("--set" in flags and len(name) > 0)


def _for_word(word: str, words: list[str], flags: list[str]) -> str:
    before = words[: words.index(word)]
    if before[-2:-1] == ["--set"] and not before[-1].partition("=")[2]:
        return f" Write --set {before[-1].rstrip('=')}=VALUE, with no spaces."
    by_suffix = {".toml": "--bench", ".uf2": "--out", "": "--bench" * word.startswith("sim")}
    flag = "--set" if "=" in word else by_suffix.get(Path(word).suffix, "--data")
    if flag in flags and not word.replace(".", "").isdecimal():
        return f" Did you mean {flag} {quoted(word)}?"
    return " Give each value its own option, and put quotes round a name that has spaces."
