"""Follows a page of the manual as a reader would, and checks what its examples print.

CONTRIBUTING.md describes the comments with which a page steers this.
"""

import importlib
import io
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent
from unittest.mock import patch

from mgrc_hw import open_bench

ROOT = Path(__file__).parents[2]
PIECE = re.compile(
    r"^(?P<indent> *)```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^(?P=indent)```"
    r'|<!--\s*test\s+(?P<verb>[\w-]+)(?: +"(?P<about>[^"]*)")?:?(?P<value>.*?)-->'
    r"|\S",
    re.MULTILINE | re.DOTALL,
)
VERBS = {"rig", "setup", "file", "smaller", "full-size", "varies", "status", "skip"}
RUNS = re.compile(
    r"(^|\| )(\w+=\S+ )*(mgrc |python -m sim .* -- |python (-u )?(-c |[\w-]+\.py)"
    r"|(cat|head|tail|echo|printf|export) )"
)
"""The shell lines that are run. The rest install, build, flash or measure."""
VIRTUAL = re.compile(r"python -m sim (.*?) -- ")
WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'])+""")
SMALLER = {
    r"mgrc (sweep|tune) \w": "--train 200 --test 50 --jobs 1",
    r"mgrc (sweep|tune) \w(?!.*nodes=)": "--set nodes=20",
    r"mgrc sweep --over": "--set refine=0.1 --set theta=2 --set delay=10",
    r"mgrc tune": "--trials 9 --confirm 1",
    r"mgrc reproduce": "--quick",
    r"mgrc train-cnn": "--images 40 --epochs 1",
    r"mgrc run .*(nano|pico|bench)\.toml|-- mgrc run": "--train 60 --test 20 --set nodes=20",
    r"mgrc run narma10 --bench rig": "--train 200 --test 50 --set nodes=20",
    r"mgrc run narma10 .*--(seeds|folds|controls)": "--train 200 --test 50",
    r"mgrc run .*--(seeds|folds)": "--jobs 1",
    r"mgrc run waveforms3-hard .*--seeds": "--train 60 --test 20",
    r"mgrc run .*mask=trained": "--train 400 --test 100 --set nodes=20 --set iterations=30",
    r"--watch --set": "--readings 1",
}
"""For lines that would take minutes, where the page does not say how to make them smaller."""


@dataclass
class Example:
    language: str
    code: str
    notes: list[tuple[str, str, str]] = field(default_factory=list)
    """The comments before it: a verb, text in the lines that it is about, and a value."""
    prints: str | None = None

    def said(self, verb, line=""):
        return [value for v, about, value in self.notes if v == verb and about in line]


def examples(page):
    found, notes, adjoins = [], [], False
    for piece in PIECE.finditer(page.read_text("utf-8")):
        if piece["verb"]:
            assert piece["verb"] in VERBS, f"{page.name}: {piece[0]} is none of {VERBS}"
            notes.append((piece["verb"], piece["about"] or "", dedent(piece["value"]).strip()))
        elif piece["code"] is None:
            adjoins = False
        elif piece["language"] == "text" and adjoins:
            found[-1].prints, adjoins = dedent(piece["code"]), False
            found[-1].notes += notes
            notes = []
        else:
            found.append(Example(piece["language"], dedent(piece["code"]), notes))
            notes, adjoins = [], piece["language"] in ("sh", "python")
    return found


def needs_emulator(page):
    return any(
        each.said("rig") or (not each.said("skip") and re.search(r"-m sim .* -- |\bsim\.\w", text))
        for each in examples(page)
        for text in [each.code + "".join(each.said("setup"))]
    )


NUMBER = r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?"
CHANGING = (
    r"(?<!\S)(?:/|~/)\S*/|\d{4}-\d\d-\d\d[\w:+-]*(?: \d\d:[\d:]+)?|\b(?=\d*[a-f])[\da-f]{12,}\b"
)
"""The folders of an absolute path, dates, and hashes."""


def tokens(text):
    return re.findall(rf"\.\.\.|{NUMBER}|[^\W\d]\w*|[^\s─]", text)


def agree(shown, printed, exact):
    if not (re.fullmatch(NUMBER, shown) and re.fullmatch(NUMBER, printed)):
        return shown == printed
    a, b = (float(number.replace(",", "")) for number in (shown, printed))
    if not exact or not re.search("[.e]", shown + printed):
        return not exact or a == b
    last_digit = 10.0 ** -len(shown.partition(".")[2]) if re.fullmatch(r"\S+\.\d+", shown) else 0
    return math.isclose(a, b, rel_tol=0.02, abs_tol=max(1.01 * last_digit, 1e-9))


def shows(shown, printed, exact):
    """Whether a page's text is this output, with `...` for anything that is left out."""
    wanted, got = tokens(re.sub(CHANGING, " ... ", shown)), tokens(printed)
    reached = {0}
    for token, unit in pairwise([*wanted, ""]):
        if token == "...":
            reached = set(range(min(reached), len(got) + 1))
        else:
            strict = exact and unit != "s"  # Seconds depend on the machine.
            reached = {n + 1 for n in reached if n < len(got) and agree(token, got[n], strict)}
        if not reached:
            return False
    return len(got) in reached


def with_options(line, options):
    """The line with these options on its last `mgrc`, in place of any of the same name."""

    def grouped(words):
        groups = []
        for word in words:
            is_value = groups and groups[-1][-1].startswith("--") and not word.startswith("--")
            groups += [[*groups.pop(), word] if is_value else [word]]
        return {(g[0], g[1].split("=")[0]) if g[0] == "--set" else g[0]: g for g in groups}, groups

    words = WORD.findall(line)
    if "mgrc" not in words:
        return line
    start = len(words) - words[::-1].index("mgrc")
    end = next((n for n in range(start, len(words)) if words[n][0] in "|<>&;"), len(words))
    new = grouped(WORD.findall(options))[0]
    kept = [g for g in grouped(words[start:end])[1] if not grouped(g)[0].keys() & new.keys()]
    return " ".join([*words[:start], *(w for g in [*kept, *new.values()] for w in g), *words[end:]])


def shell_lines(code):
    for line in code.replace("\\\n", " ").splitlines():
        words = [*WORD.findall(line), "#"]
        if words := words[: [word[0] for word in words].index("#")]:
            yield " ".join(words)


@contextmanager
def serving(rig):
    """`rig` is what follows `python -m sim`. Gives the bench file."""
    name, *options = shlex.split(rig)
    serve = importlib.import_module(f"sim.{name}").serve
    keywords = dict(option.split("=", 1) for option in options)
    with TemporaryDirectory() as folder, serve(Path(folder), **keywords) as bench:
        yield bench


class Reader:
    def __init__(self, mgrc, variables=()):
        self.mgrc, self.variables = mgrc, dict(variables)
        self.inexact = set()
        """The files and folders that differ from a reader's: rigs, and what was made smaller."""
        self.rigs = {}

    def follow(self, page):
        with patch.dict(os.environ), ExitStack() as self.stack:
            scripts = str(Path(sys.executable).parent)
            os.environ["PATH"] = os.pathsep.join([scripts, os.environ["PATH"]])
            for example in examples(page):
                self.prepare(example)
                if example.said("skip") or example.said("file"):
                    continue
                if example.language == "python":
                    self.run_python(example)
                elif example.language == "sh":
                    self.run_shell(example)
                elif example.language == "toml" and 'backend = "sim"' in example.code:
                    Path("example.toml").write_text(example.code)
                    open_bench("example.toml").close()

    def prepare(self, example):
        for value in example.said("rig"):
            rig, name = value.rsplit(" as ", 1)
            self.rigs.pop(name, ExitStack()).close()
            self.rigs[name] = self.stack.enter_context(ExitStack())
            bench = self.rigs[name].enter_context(serving(rig))
            shutil.copy(bench, name)
            self.inexact.add(name)
        for code in example.said("setup"):
            exec(code, self.variables)
        for name in example.said("file"):
            Path(name).write_text(example.code, "utf-8")

    def run_python(self, example):
        with redirect_stdout(io.StringIO()) as printed:
            exec(example.code, self.variables)
        exact = not example.said("varies") and not any(n in example.code for n in self.inexact)
        self.compare(example, example.code, [printed.getvalue()], exact)

    def run_shell(self, example):
        lines, done = list(shell_lines(example.code)), {}
        rules = [len(line) + 1 for line in (example.prints or "").splitlines() if "──" in line]
        os.environ["COLUMNS"] = str(max([80, *rules]))
        for line in lines:
            if example.said("skip", line) or not RUNS.search(line):
                continue
            usual = [options for pattern, options in SMALLER.items() if re.search(pattern, line)]
            options = example.said("smaller", line) or usual * (not example.said("full-size", line))
            small = with_options(line, " ".join(options))
            if not (options and small in done):
                done[small] = self.run_line(small)
            status, out, errors = done[small]
            wanted = [*example.said("status", line), 3 if "fault=" in line else 0][0]
            assert status == int(wanted), f"{small}\nexited with {status}:\n{out}{errors}"
            resized = with_options(line, "--jobs 1") != with_options(small, "--jobs 1")
            names = {part for word in line.split() for part in (word, word.split("/")[0])}
            varies = resized or VIRTUAL.search(line) or example.said("varies", line)
            if varies := varies or names & self.inexact:
                self.inexact.update(re.findall(r"(?:--out|>) (\S+)", line))
            if line is lines[-1]:
                errors = re.sub(r"(?m)^.*: \d+%, .* left\n", "", errors)
                self.compare(example, small, [out + errors, errors + out, out], not varies)
        last = lines[-1] if lines else ""
        unchecked = example.prints and not RUNS.search(last) and not example.said("skip", last)
        assert not unchecked, f"The page shows what {last} prints, but that line is not run."

    def run_line(self, line):
        """Its exit status, stdout and stderr. A plain `mgrc` line needs no new process."""
        virtual = VIRTUAL.match(line)
        words = shlex.split(line[virtual.end() :] if virtual else line)
        if words[0] == "export":
            os.environ.update(word.split("=", 1) for word in words[1:])
            return 0, "", ""
        if words[0] != "mgrc" or any(word[0] in "|<>&;$" for word in WORD.findall(line)):
            done = subprocess.run(["bash", "-c", line], input="", capture_output=True, text=True)
            return done.returncode, done.stdout, done.stderr
        words = [p for w in words for p in (sorted(Path().glob(w)) if "*" in w else ()) or [w]]
        with patch.dict(os.environ), ExitStack() as stack:
            if virtual:
                os.environ["MGRC_BENCH"] = str(stack.enter_context(serving(virtual[1])))
            outcome = self.mgrc(*words[1:])
        return outcome.status, outcome.stdout, outcome.stderr

    def compare(self, example, source, outputs, exact):
        if example.prints is not None:
            outputs += [text.replace(f"{Path.cwd()}{os.sep}", "") for text in outputs]
            assert any(shows(example.prints, text, exact) for text in outputs), (
                f"{source}\nprinted:\n{outputs[0]}\nbut the page shows"
                f"{'' if exact else ', numbers aside'}:\n{example.prints}"
            )
