"""One SCPI instrument over PyVISA. Every failure becomes an `InstrumentFault`."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from mgrc_hw.errors import InstrumentFault, import_extra

MAX_QUEUED_ERRORS = 100
SLOWEST_BYTES_PER_S = 50_000
TERMINATOR_WAIT_S = 0.25


class Link:
    """A connection that is opened afresh after any exchange that did not finish.

    Whatever such an exchange left behind, a late reply or half a block, would otherwise be taken
    for part of the next one. `clear()` does not cure that on a raw socket, and can hang there.
    """

    def __init__(self, role: str, address: str, timeout_s: float, library: str = "") -> None:
        self.name = f"{role} at {address}"
        self.timeout_s = timeout_s
        self._role, self._address, self._library = role, address, library
        self._pyvisa = import_extra("pyvisa", "visa")
        self._resource: Any = None
        self.identity = ""
        # Opening a socket that nobody listens on succeeds, so only a reply shows a connection.
        self.identity = self.ask("*IDN?")

    def write(self, *commands: str) -> None:
        """Send commands, each followed by a look at the error queue."""
        for command in commands:
            self.send(command)
            self._drain_errors(command)

    def send(self, command: str) -> None:
        with self._exchange(command) as resource:
            resource.write(command)

    def ask(self, query: str) -> str:
        with self._exchange(query) as resource:
            return str(resource.query(query)).strip()

    def numbers(self, query: str, count: int) -> list[float]:
        reply = self.ask(query)
        with suppress(ValueError):
            if len(values := [float(field) for field in reply.split(",")]) == count:
                return values
        raise self._garbled(query, reply)

    def number(self, query: str) -> float:
        return self.numbers(query, 1)[0]

    def write_block(self, command: str, data: bytes) -> None:
        size = str(len(data))
        message = f"{command},#{len(size)}{size}".encode() + data + b"\n"
        sent: Future[None] = Future()

        def send(resource: Any) -> None:
            try:
                resource.write_raw(message)
                sent.set_result(None)
            except Exception as error:
                sent.set_exception(error)

        with self._patience(self.timeout_s + len(data) / SLOWEST_BYTES_PER_S):
            with self._exchange(command) as resource:
                # PyVISA-py's writes ignore the timeout, so an instrument that stops reading
                # would hold this thread for ever.
                threading.Thread(target=send, args=(resource,), daemon=True).start()
                sent.result(self.timeout_s)
            self._drain_errors(command)

    def read_block(self, query: str) -> bytes:
        """A definite-length block, in which a line feed is data like any other byte."""
        with self._exchange(query) as resource, resource.read_termination_context(None):
            resource.write(query)
            header = resource.read_bytes(2)
            if header[:1] != b"#" or header[1:] not in b"123456789":
                raise self._garbled(query, header)
            size = resource.read_bytes(int(header[1:]))
            if not size.isdigit():
                raise self._garbled(query, header + size)
            data = bytes(resource.read_bytes(int(size)))
        # The data are whole even if their terminator never comes.
        with (
            suppress(InstrumentFault),
            self._patience(TERMINATOR_WAIT_S),
            self._exchange(query) as resource,
        ):
            resource.read_raw()
        return data

    def close(self) -> None:
        resource, self._resource = self._resource, None
        if resource is not None:
            with suppress(self._pyvisa.Error, OSError):
                resource.close()

    def _drain_errors(self, command: str) -> None:
        errors = []
        for _ in range(MAX_QUEUED_ERRORS):
            reply = self.ask(":SYST:ERR?")
            code = reply.partition(",")[0].lstrip("+-")
            if not code.isdigit():
                raise self._garbled(":SYST:ERR?", reply)
            if int(code) == 0:
                break
            errors.append(reply)
        if errors:
            raise InstrumentFault(
                f"The {self.name} refused `{command}` with {'; '.join(errors[:3])}. Check that "
                f"this model has the channel, range or option that the bench file asks for."
            )

    @contextmanager
    def _patience(self, timeout_s: float) -> Iterator[None]:
        usual_s, self.timeout_s = self.timeout_s, timeout_s
        try:
            yield
        finally:
            self.timeout_s = usual_s

    @contextmanager
    def _exchange(self, command: str) -> Iterator[Any]:
        try:
            if self._resource is None:
                self._open()
            self._resource.timeout = 1000 * self.timeout_s
            yield self._resource
        except (self._pyvisa.Error, OSError, ValueError) as error:  # the last is a USB write's
            self.close()
            raise self._explain(command, error) from error
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        try:
            manager = self._pyvisa.ResourceManager(self._library)
            self._resource = manager.open_resource(
                self._address,
                open_timeout=round(1000 * self.timeout_s),
                read_termination="\n",
                write_termination="\n",
                encoding="latin-1",
            )
        except Exception as error:  # PyVISA-py raises plain exceptions here
            raise InstrumentFault(
                f"The {self.name} could not be opened ({' '.join(str(error).split())}). Check "
                f"[{self._role}] address in the bench file; USB and GPIB also need a maker's VISA "
                "library, or PyUSB or linux-gpib."
            ) from error
        if self._resource.resource_class != "SOCKET":
            try:
                self._resource.clear()
            except self._pyvisa.VisaIOError as error:
                # PyVISA-py has none for USB, where a new command discards an unread reply anyway.
                if error.error_code != self._pyvisa.constants.VI_ERROR_NSUP_OPER:
                    raise
        if self.identity:
            # An error from the broken exchange would be blamed on the next command.
            self._resource.write("*CLS")

    def _explain(self, command: str, error: Exception) -> InstrumentFault:
        timed_out = self._pyvisa.constants.StatusCode.error_timeout
        if isinstance(error, TimeoutError) or getattr(error, "error_code", None) == timed_out:
            return InstrumentFault(
                f"The {self.name} did not complete `{command}` within {self.timeout_s:.3g} s, or "
                "the connection dropped. Check its power and cable, or raise timeout_s in the "
                "bench file."
            )
        return InstrumentFault(
            f"The {self.name} cannot be reached ({error}). Check its power, its cable and "
            f"[{self._role}] address in the bench file, and that no other program is connected."
        )

    def _garbled(self, query: str, reply: str | bytes) -> InstrumentFault:
        self.close()
        return InstrumentFault(
            f"The {self.name} answered `{query}` with {reply[:60]!r}, which makes no sense. Close "
            "any other program that talks to it, and run again."
        )
