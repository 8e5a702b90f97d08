"""The firmware that the package carries, and the UF2 files that hold it."""

import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mgrc_hw as mg
from mgrc_hw.pico.uf2 import FLASH_ADDRESS, MODEL_ADDRESS, image, pico_uf2, uf2
from sim.mcu.build import FIRMWARE
from sim.pico.build import build_firmware, node_modules

IDENTIFY = "import mgrc_hw\nwith mgrc_hw.open_bench() as pico: print(pico.info.identity)"


def flash(file):
    """What the blocks of a UF2 file write, by address."""
    pages = {}
    for at in range(0, len(file), 512):
        address, size, number, count = struct.unpack_from("<4I", file, at + 12)
        assert (file[at : at + 4], number, count) == (b"UF2\n", at / 512, len(file) / 512)
        pages[address] = file[at + 32 : at + 32 + size]
    return pages


def test_the_shipped_image_is_what_the_source_builds(toolchain):
    compiler = subprocess.check_output(["arm-none-eabi-gcc", "-dumpversion"], text=True).strip()
    if not os.environ.get("CI") and (compiler != "12.2.1" or os.environ.get("PICO_SDK_PATH")):
        pytest.skip("the shipped image is built with Debian 12's compiler and the fetched SDK")
    same = image() == build_firmware().with_suffix(".bin").read_bytes()
    assert same, "Run make -C firmware ship, and commit the image."


def test_the_command_writes_a_file_that_boots_and_answers(mgrc, start_pico):
    assert "BOOTSEL" in mgrc("firmware").stdout
    with mg.open_bench(start_pico(firmware="mgrc-pico.uf2").bench) as device:
        assert device.info.identity.startswith("RP2040")
    assert "already exists" in mgrc("firmware").stderr
    assert mgrc("firmware", "--out", "pico.hex").status == 2


def test_the_virtual_pico_needs_no_compiler(toolchain, tmp_path, monkeypatch):
    node_modules()
    (tmp_path / "node").symlink_to(shutil.which("node"))
    monkeypatch.setenv("PATH", str(tmp_path))
    command = [sys.executable, "-m", "sim", "pico", "--", sys.executable, "-c", IDENTIFY]
    assert subprocess.check_output(command, cwd=FIRMWARE.parent).startswith(b"RP2040")


def test_the_notices_name_all_the_code_in_the_image():
    notices = Path(mg.firmware(out="pico.uf2").notices).read_text()
    assert all(name in notices for name in ("Raspberry Pi (Trading)", "Ha Thach", "Red Hat"))


def test_plain_firmware_erases_a_stored_model_where_the_board_looks_for_it():
    traits = (FIRMWARE / "boards/rp2040/board_traits.h").read_text()
    assert int(re.search(r"BOARD_MODEL .*(0x\w+)", traits)[1], 16) == MODEL_ADDRESS
    assert flash(pico_uf2())[MODEL_ADDRESS] == bytes(256)
    assert flash(pico_uf2(b"model"))[MODEL_ADDRESS].startswith(b"model")


@given(st.dictionaries(st.integers(0, 100), st.tuples(st.binary(min_size=1), st.integers(1, 90))))
def test_a_uf2_file_holds_each_part_in_whole_sectors(pieces):
    parts = {FLASH_ADDRESS + 2**14 * k: (data * n)[: 2**14] for k, (data, n) in pieces.items()}
    pages = flash(uf2(parts.items()))
    for address, data in parts.items():
        sectors = range(address, address + len(data), 4096)
        held = b"".join(pages.pop(at + 256 * page) for at in sectors for page in range(16))
        assert held == data.ljust(len(held), b"\0")
    assert not pages


@pytest.mark.parametrize("address", [FLASH_ADDRESS + 4096, FLASH_ADDRESS + 10_000])
def test_parts_that_overlap_or_start_inside_a_sector_are_refused(address):
    with pytest.raises(ValueError, match="sector of its own"):
        uf2([(FLASH_ADDRESS, bytes(5000)), (address, b"1")])
