"""UF2 files, which a Pico flashes when they are copied to its drive.

The firmware's build runs `python3 uf2.py IMAGE.bin OUT.uf2`, so this needs only the standard
library.
"""

import struct
import sys
from collections.abc import Iterable
from pathlib import Path

FLASH_ADDRESS = 0x1000_0000
MODEL_ADDRESS, MODEL_BYTES = 0x1010_0000, 2**20
"""The second half of the flash, where the firmware looks for a stored model."""
IMAGE = Path(__file__).with_name("firmware.bin")
NOTICES = Path(__file__).with_name("NOTICES.txt")

_PAGE, _SECTOR = 256, 4096
_BLOCK = struct.Struct("<8I476sI")
_START, _END = (0x0A32_4655, 0x9E5D_5157), 0x0AB1_6F30
_HAS_FAMILY, _RP2040 = 0x2000, 0xE48B_FF56


def uf2(parts: Iterable[tuple[int, bytes]]) -> bytes:
    """A file that writes each part's bytes at its address, which is the start of a 4 kB sector."""
    pages: dict[int, bytes] = {}
    for address, data in parts:
        # The boot ROM may skip a sector that is only partly given (erratum RP2040-E14).
        whole = data + bytes(-len(data) % _SECTOR)
        new = {address + at: whole[at : at + _PAGE] for at in range(0, len(whole), _PAGE)}
        if address % _SECTOR or new.keys() & pages.keys():
            raise ValueError(f"The part at {address:#x} does not start a sector of its own.")
        pages |= new
    return b"".join(
        _BLOCK.pack(*_START, _HAS_FAMILY, address, _PAGE, number, len(pages), _RP2040, page, _END)
        for number, (address, page) in enumerate(sorted(pages.items()))
    )


def image() -> bytes:
    return IMAGE.read_bytes()


def pico_uf2(model: bytes = b"", firmware: bytes | None = None) -> bytes:
    """The firmware, by default the shipped one, and a model. With none, an old one is erased."""
    if len(model) > MODEL_BYTES:
        raise ValueError(f"A model of {len(model):,} bytes does not fit in the flash.")
    return uf2([(FLASH_ADDRESS, firmware or image()), (MODEL_ADDRESS, model or b"\0")])


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(pico_uf2(firmware=Path(sys.argv[1]).read_bytes()))
