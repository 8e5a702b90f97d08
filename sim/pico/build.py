"""Build the Pico's firmware and fetch its emulator. Downloads go to the user's cache."""

import hashlib
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import filelock

from sim.mcu.build import FIRMWARE, build

HARNESS = Path(__file__).parent / "harness"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mgrc_hw"
PACKAGES = "make cmake ninja-build gcc-arm-none-eabi libnewlib-arm-none-eabi"


@cache
def build_firmware() -> Path:
    """The UF2. The raw image and the ELF file are beside it, as .bin and .elf."""
    folder, tools = FIRMWARE / "build", "make cmake ninja arm-none-eabi-gcc"
    build(["make", "-s", "pico"], FIRMWARE, folder / "pico.lock", tools, PACKAGES)
    return folder / "pico" / "mgrc.uf2"


@cache
def address_of(variable: str) -> int:
    """In the firmware that `build_firmware` gives."""
    command = ["arm-none-eabi-nm", str(build_firmware().with_suffix(".elf"))]
    symbols = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
    return next(int(words[0], 16) for words in symbols if words[-1].split(".")[0] == variable)


@cache
def node_modules() -> Path:
    locked = (HARNESS / "package-lock.json").read_bytes()
    folder = CACHE / f"rp2040js-{hashlib.sha256(locked).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "lock"):
        if not (folder / "installed").exists() or not shutil.which("node"):
            for name in ("package.json", "package-lock.json"):
                shutil.copy(HARNESS / name, folder)
            command = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            build(command, folder, folder / "npm.lock", "node npm", "nodejs npm")
            (folder / "installed").touch()
    return folder / "node_modules"
