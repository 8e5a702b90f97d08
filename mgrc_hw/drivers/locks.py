"""One process at a time for each instrument."""

import hashlib
import ipaddress
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import psutil

from mgrc_hw.errors import InstrumentFault

THIS_COMPUTER = "localhost"


def hosts(name: str) -> set[str]:
    """Every address of a host, each spelled one way, so that two names for it share a lock."""
    name = name.strip("[]")
    try:
        found = {str(entry[4][0]) for entry in socket.getaddrinfo(name, None)}
    except (OSError, UnicodeError):  # Connecting will say what is wrong.
        return {name}
    own = {entry.address for card in psutil.net_if_addrs().values() for entry in card}
    addresses = (getattr(a, "ipv4_mapped", None) or a for a in map(ipaddress.ip_address, found))
    return {
        THIS_COMPUTER if a.is_loopback or a.is_unspecified or str(a) in own else str(a)
        for a in addresses
    }


@contextmanager
def exclusive(address: str) -> Iterator[None]:
    """Hold an instrument. The operating system lets go if the process is killed."""
    # A serial port may be reached through a link, and has two names on macOS and on Windows.
    port = (
        os.path.realpath(address) if os.name == "posix" and os.access(address, os.F_OK) else address
    )
    port = port.replace("/dev/cu.", "/dev/tty.").removeprefix("\\\\.\\")
    if port.startswith("/dev/pts/"):  # Its number goes to a new one while the old is still locked.
        with suppress(OSError):
            port += f" {Path(port).stat().st_ctime_ns}"
    name = hashlib.sha256(port.casefold().encode()).hexdigest()[:16]
    # Writable by all, because the members of a lab log in under their own names. On Windows each
    # has a temporary folder of their own, so the public one is used.
    lock = filelock.FileLock(
        Path(os.environ.get("PUBLIC") or tempfile.gettempdir(), f"mgrc_hw-{name}.lock"),
        mode=0o666,
        thread_local=False,
    )
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InstrumentFault(
            f"{address} is in use by another run. Let it finish, or close the notebook that "
            "opened it."
        ) from None
    try:
        yield
    finally:
        lock.release()
