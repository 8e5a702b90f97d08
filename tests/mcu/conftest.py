import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from mgrc_hw import open_bench
from sim.mcu.board import virtual_board
from sim.mcu.build import FIRMWARE

NATIVE = Path(__file__).parent / "native"
CORE = FIRMWARE / "core"
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}
STRAIGHT = {"nonlinearity": 0}
"""Converters without INL, so that the firmware's arithmetic can be checked to a code."""


@pytest.fixture(scope="session")
def shared_board(require_tool, tmp_path_factory):
    require_tool("avr-gcc")
    with virtual_board(tmp_path_factory.mktemp("mcu"), **STRAIGHT) as board:
        yield board


@pytest.fixture
def nano(shared_board):
    with open_bench(shared_board.bench) as device:
        yield device


@pytest.fixture
def start_board(require_tool, tmp_path):
    """Start a board of the test's own, with the options of `virtual_board`."""
    require_tool("avr-gcc")
    with ExitStack() as boards:
        yield lambda **options: boards.enter_context(virtual_board(tmp_path, **STRAIGHT | options))


@pytest.fixture(scope="session")
def native(require_tool, tmp_path_factory):
    """Build a program of native/ with the core, under address and UB sanitizers."""
    require_tool("cc")
    folder = tmp_path_factory.mktemp("native")

    @cache
    def build(name, wide):
        program = folder / f"{name}-{wide:d}"
        others = [path for path in CORE.glob("*.c") if path.stem not in ("controller", "loop")]
        sources = [
            NATIVE / f"{name}.c",
            *(others if name == "board" else [CORE / "frame.c", CORE / "text.c"]),
        ]
        # Without -no-pie, the address sanitizer can collide with the kernel's random layout.
        flags = "-std=c99 -pedantic -Wall -Wextra -Werror -g -no-pie -fsanitize=address,undefined"
        command = ["cc", *flags.split(), "-fno-sanitize-recover=all", f"-DBOARD_WIDE={wide:d}"]
        command += [f"-I{CORE}", f"-I{NATIVE}", *sources, "-lm", "-o", program]
        subprocess.run(command, check=True)
        return program

    return build


def output_of(program, data, *arguments):
    done = subprocess.run([program, *arguments], input=data, capture_output=True, env=NO_LEAK_CHECK)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout
