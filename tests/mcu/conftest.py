import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from mgrc_hw import open_bench
from sim.mcu.board import virtual_board
from sim.mcu.build import FIRMWARE

NATIVE = Path(__file__).parent / "native"
CORE = FIRMWARE / "core"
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


@pytest.fixture(scope="module")
def compiled(require_tool, tmp_path_factory):
    """Build a program of native/ with files of the core, under address and UB sanitizers."""
    require_tool("cc")
    folder = tmp_path_factory.mktemp("native")

    def build(name, core_files):
        sources = [NATIVE / f"{name}.c", *CORE.glob(core_files)]
        # Without -no-pie, the address sanitizer can collide with the kernel's random layout.
        flags = "-std=c99 -pedantic -Wall -Wextra -Werror -g -no-pie -fsanitize=address,undefined"
        command = ["cc", *flags.split(), "-fno-sanitize-recover=all", f"-I{CORE}", f"-I{NATIVE}"]
        subprocess.run([*command, *sources, "-o", folder / name], check=True)

        def run(data, *arguments):
            done = subprocess.run(
                [folder / name, *arguments],
                input=data,
                capture_output=True,
                env={"ASAN_OPTIONS": "detect_leaks=0"},
            )
            assert done.returncode == 0, done.stderr.decode()
            return done.stdout

        return run

    return build
