"""PyVISA-py's own USB session, with the bus below it replaced by a line to the virtual bench."""

import importlib
import socket
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
from pyvisa_py.sessions import Session

from mgrc_hw import acquire, open_bench
from mgrc_hw.errors import InstrumentFault
from sim.visa.server import HOST


class Cable:
    """The serial number is the virtual instrument's port."""

    timeout, pulled = 2000, False

    def __init__(self, maker, model, serial_number):
        self._socket = socket.create_connection((HOST, int(serial_number)), timeout=60)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.read, self.close = self._socket.recv, self._socket.close

    def write(self, data):
        if self.pulled:
            raise ValueError("[Errno 19] No such device")  # as PyVISA-py passes it on
        self._socket.sendall(data)
        return len(data)


@pytest.fixture
def over_usb(virtual, monkeypatch):
    monkeypatch.setattr(Session, "_session_classes", dict(Session._session_classes))
    for name in ("usb", "usb.util"):
        monkeypatch.setitem(sys.modules, name, MagicMock(USBError=OSError))
    monkeypatch.delitem(sys.modules, "pyvisa_py.usb", raising=False)
    monkeypatch.setattr(
        importlib.import_module("pyvisa_py.usb").USBInstrSession, "_intf_cls", Cable
    )
    bench = virtual()
    for port in (bench.generator, bench.scope):
        port.address = f"USB0::0x0957::0x2807::{port.server_address[1]}::INSTR"
    return bench.write(Path("bench.toml"))


def test_usb_instruments_work_without_a_device_clear(over_usb, rng):
    volts = rng.uniform(-4, 4, 500)
    with open_bench(over_usb) as device:
        assert acquire(device, volts, [1.0]).states[:, 0] == pytest.approx(volts, abs=0.125)


def test_a_pulled_usb_cable_is_explained(over_usb, monkeypatch):
    with open_bench(over_usb) as device:
        monkeypatch.setattr(Cable, "pulled", True)
        with pytest.raises(InstrumentFault, match=r"cannot be reached.*cable"):
            acquire(device, np.ones(10), [1.0])
