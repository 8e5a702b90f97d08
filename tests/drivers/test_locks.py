"""Every spelling of one instrument takes the same lock. Nothing is looked up or connected to."""

import os
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from mgrc_hw import open_bench
from mgrc_hw.bench import read_bench
from mgrc_hw.drivers.locks import exclusive
from mgrc_hw.errors import BadInput, InstrumentFault
from sim.daq.bench import bench_text, running
from sim.plants import Wire

NAMES = {"localhost": ["::1", "127.0.0.1"], "bench.test": ["192.0.2.7", "2001:db8::7"]}
HEAD = {
    "nidaq": '[card]\noutput = "Dev1/ao0"\ninput = "Dev1/ai0"\nterminals = "rse"\n',
    "visa": '[scope]\naddress = "GPIB::30"\nrange_v = 1\n[generator]\n',
}


@pytest.fixture(autouse=True)
def _own_names_and_locks(monkeypatch, tmp_path):
    numeric = socket.getaddrinfo

    def look_up(name, port):
        names = NAMES.get(name.lower(), [name])
        return [entry for n in names for entry in numeric(n, port, flags=socket.AI_NUMERICHOST)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setenv("PUBLIC", str(tmp_path))


def addresses(backend, place):
    line = f"{'server' if backend == 'nidaq' else 'address'} = '{place}'\n" if place else ""
    text = f'version = 1\nbackend = "{backend}"\n{HEAD[backend]}{line}{Wire.tables}'
    Path("bench.toml").write_text(text)
    return [a for a in read_bench(Path("bench.toml")).addresses() if a != "GPIB::30"]


def collide(first, second):
    with ExitStack() as held:
        try:
            for address in (*first, *second):
                held.enter_context(exclusive(address))
        except InstrumentFault:
            return True
    return False


@pytest.mark.parametrize(
    ("backend", "one", "other", "same"),
    [
        ("nidaq", "localhost:4000", "127.0.0.1:4000", True),
        ("nidaq", "[::1]:4000", "[::ffff:7f00:1]:4000", True),
        ("nidaq", "", "LOCALHOST:31763", True),
        ("nidaq", "bench.test:31763", "[2001:DB8:0::7]:31763", True),
        ("nidaq", "localhost:4000", "localhost:4001", False),
        ("nidaq", "", "192.0.2.7:31763", False),
        ("visa", "TCPIP::localhost::4000::SOCKET", "tcpip0::127.0.0.1::4000::SOCKET", True),
        ("visa", "TCPIP::bench.test::INSTR", "TCPIP0::192.0.2.7::5025::SOCKET", True),
        ("visa", "TCPIP::bench.test", "TCPIP::[2001:db8::7]::hislip0::INSTR", True),
        ("visa", "TCPIP::192.0.2.7::gpib0,5::INSTR", "TCPIP::192.0.2.7::gpib0,6::INSTR", False),
        ("visa", "USB::0x957::0x2807::MY1::INSTR", "USB0::2391::10247::MY1::0::INSTR", True),
        ("visa", "USB::0x957::0x2807::MY1::INSTR", "USB::0x957::0x2807::MY2::INSTR", False),
        ("visa", "GPIB::5", "gpib0::5::instr", True),
        ("visa", "GPIB::5", "GPIB1::5", False),
        ("visa", "ASRL3::INSTR", "COM3", True),
    ],
)
def test_two_addresses_collide_only_if_they_are_one_instrument(backend, one, other, same):
    assert collide(addresses(backend, one), addresses(backend, other)) == same


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_a_serial_port_is_one_under_all_its_names():
    port = Path("ttyUSB0").absolute()
    port.touch()
    Path("board").symlink_to(port)
    assert collide(["board"], addresses("visa", f"ASRL{port}::INSTR"))
    assert collide(["/dev/cu.usbserial-1"], ["/dev/tty.usbserial-1"])
    assert collide(["\\\\.\\COM12"], ["com12"])


def test_a_card_in_use_is_refused_under_another_name():
    with running(Wire()) as server:
        Path("a.toml").write_text(bench_text(server, Wire()))
        Path("b.toml").write_text(bench_text(server, Wire(), server=f"localhost:{server.port}"))
        with open_bench("a.toml"), pytest.raises(InstrumentFault, match="in use by another run"):
            open_bench("b.toml")


def test_one_instrument_cannot_be_both_generator_and_scope():
    with pytest.raises(BadInput, match="same address"):
        addresses("visa", "GPIB0::30::INSTR")
