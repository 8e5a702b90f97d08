from contextlib import ExitStack

import pytest

from sim.pico.board import virtual_board

STRAIGHT = {"nonlinearity": 0}
"""Converters without INL, so that the firmware's arithmetic can be checked to a code."""


@pytest.fixture(scope="session")
def toolchain(require_tool):
    for tool in ("arm-none-eabi-gcc", "cmake", "ninja", "npm"):
        require_tool(tool)


@pytest.fixture(scope="session")
def shared_pico(toolchain, tmp_path_factory):
    with virtual_board(tmp_path_factory.mktemp("pico"), **STRAIGHT) as board:
        yield board


@pytest.fixture
def start_pico(toolchain, tmp_path):
    """Start a board of the test's own, with the options of `virtual_board`."""
    with ExitStack() as boards:
        yield lambda **options: boards.enter_context(virtual_board(tmp_path, **STRAIGHT | options))
