"""Build the firmware and the harness, if their sources are newer."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import filelock

from mgrc_hw.errors import BadInput

FIRMWARE = Path(__file__).parents[2] / "firmware"
HARNESS = Path(__file__).parent / "harness"
PACKAGES = "make gcc gcc-avr avr-libc libsimavr-dev libelf-dev"


def build_firmware(folder: Path = FIRMWARE / "build", defines: str = "") -> Path:
    _make(FIRMWARE, folder, f"DEFINES={defines}")
    return folder / "mgrc.elf"


def build_harness() -> Path:
    _make(HARNESS, HARNESS / "build")
    return HARNESS / "build" / "harness"


def build(command: Sequence[str], folder: Path, lock: Path, tools: str, packages: str) -> None:
    """Run a command that needs these tools, which are in these packages, one process at a time."""
    install = f"On Debian or Ubuntu: apt install {packages}"
    for program in tools.split():
        if shutil.which(program) is None:
            raise BadInput(f"The virtual board needs {program}. {install}")
    lock.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(lock):
        made = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if made.returncode:
        raise BadInput(f"{made.stdout}{made.stderr}Could not build {folder}. {install}")


def _make(source: Path, folder: Path, *variables: str) -> None:
    # make cannot handle spaces, which the path to the checkout may have.
    target = folder.relative_to(source) if folder.is_relative_to(source) else folder
    command = ["make", "-s", f"BUILD={target}", *variables]
    build(command, source, folder / "lock", "make cc avr-gcc", PACKAGES)
