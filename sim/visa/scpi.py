"""SCPI as IEEE 488.2 instruments parse it: long and short forms, optional nodes, error queues."""

import re
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Parser = Callable[[str], Any]
INFINITY = 9.9e37
CONFLICT = (-221, "Settings conflict")
OUT_OF_RANGE = (-222, "Data out of range")
ILLEGAL_VALUE = (-224, "Illegal parameter value")


class ScpiError(Exception):
    """Goes to the error queue. The command has no effect, and a query gets no reply."""

    def __init__(self, number: int, text: str) -> None:
        self.number, self.text = number, text


@dataclass(frozen=True)
class Call:
    suffix: int
    """The number in `SOURce2` or `CHANnel3`; 1 if it was left out."""
    arguments: list[str]
    block: bytes | None

    @property
    def argument(self) -> str:
        if not self.arguments:
            raise ScpiError(-109, "Missing parameter")
        return self.arguments[0]


Handler = Callable[[Call], object]


def short_form(word: str) -> str:
    return re.sub("[a-z]", "", word)


def grammar(header: str) -> re.Pattern[str]:
    """From a manual's notation, such as `[SOURce#:]VOLTage:HIGH?`, to what matches it."""
    symbols = {"[": "(?:", "]": ")?", "#": r"(\d?)"}

    def translate(token: re.Match[str]) -> str:
        word = token[0]
        if word.isalpha():
            return f"(?:{word}|{short_form(word)})"
        return symbols.get(word, re.escape(word))

    return re.compile(re.sub(r"[A-Za-z]+|.", translate, header), re.IGNORECASE)


def choice(*words: str) -> Parser:
    def parse(text: str) -> str:
        for word in words:
            if text.upper() in (word.upper(), short_form(word)):
                return short_form(word)
        raise ScpiError(*ILLEGAL_VALUE)

    return parse


def switch(text: str) -> bool:
    return choice("ON", "OFF", "1", "0")(text) in ("ON", "1")


def number(low: float = -INFINITY, high: float = INFINITY) -> Parser:
    def parse(text: str) -> float:
        if grammar("INFinity").fullmatch(text):
            text = str(INFINITY)
        if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)(E[+-]?\d+)?", text, re.IGNORECASE):
            raise ScpiError(-104, "Data type error")
        if not low <= float(text) <= high:
            raise ScpiError(*OUT_OF_RANGE)
        return float(text)

    return parse


def definite_block(data: bytes, digits: int) -> bytes:
    return f"#{digits}{len(data):0{digits}d}".encode() + data


class Instrument:
    """The common commands, and a table of settings that `*RST` restores."""

    queue_depth = 30
    number_format = "+.15E"
    error_format = '{:+d},"{}"'

    def __init__(self, identity: str, channels: int) -> None:
        self.identity, self.channels = identity, channels
        self.log: list[str] = []
        """Every command received, without its binary block."""
        self.errors: deque[tuple[int, str]] = deque()
        self._lock = threading.RLock()
        self._commands: list[tuple[re.Pattern[str], Handler]] = []
        self._defaults: dict[str, Any] = {}
        self._values: dict[tuple[str, int], Any] = {}
        self.on("*IDN?", lambda call: self.identity)
        self.on("*RST", lambda call: self.reset())
        self.on("*CLS", lambda call: self.errors.clear())
        self.on("*OPC?", lambda call: self.operation_complete())
        self.on("SYSTem:ERRor[:NEXT]?", self._next_error)

    def on(self, header: str, handler: Handler) -> None:
        self._commands.append((grammar(header), handler))

    def setting(
        self,
        name: str,
        header: str,
        default: object,
        parse: Parser,
        adjust: Callable[[Any, int], Any] = lambda value, channel: value,
    ) -> None:
        """A command and its query. `adjust` gives the value that is really taken."""
        self._defaults[name] = default
        self.on(
            header,
            lambda call: self.set(name, adjust(parse(call.argument), call.suffix), call.suffix),
        )
        self.on(f"{header}?", lambda call: self.get(name, call.suffix))

    def get(self, name: str, channel: int = 1) -> Any:
        return self._values.get((name, channel), self._defaults[name])

    def set(self, name: str, value: object, channel: int = 1) -> None:
        self._values[name, channel] = value

    def reset(self) -> None:
        self._values.clear()

    def operation_complete(self) -> str:
        return "1"

    def report(self, number: int, text: str) -> None:
        if len(self.errors) < self.queue_depth:
            self.errors.append((number, text))
        else:
            self.errors[-1] = (-350, "Queue overflow")

    def execute(self, message: str, block: bytes | None = None) -> bytes | None:
        """Carry out one program message, and return its replies without the terminator."""
        replies, path = [], ""
        with self._lock:
            for command in filter(None, map(str.strip, message.split(";"))):
                self.log.append(command)
                header, _, rest = command.partition(" ")
                if not header.startswith("*"):
                    header = header[1:] if header.startswith(":") else path + header
                    path = header[: header.rfind(":") + 1]
                arguments = [part.strip() for part in rest.split(",")] if rest else []
                try:
                    result = self._dispatch(header, arguments, block)
                except ScpiError as error:
                    self.report(error.number, error.text)
                else:
                    if header.endswith("?"):
                        replies.append(self._encode(result))
        return b";".join(replies) if replies else None

    def _dispatch(self, header: str, arguments: list[str], block: bytes | None) -> object:
        for pattern, handler in self._commands:
            if match := pattern.fullmatch(header):
                suffix = int(next(filter(None, match.groups()), 1))
                if not 1 <= suffix <= self.channels:
                    raise ScpiError(-114, "Header suffix out of range")
                return handler(Call(suffix, arguments, block))
        raise ScpiError(-113, "Undefined header")

    def _encode(self, result: object) -> bytes:
        match result:
            case bytes():
                return result
            case tuple():
                return b",".join(map(self._encode, result))
            case float():
                return format(result, self.number_format).encode()
            case bool():
                return b"1" if result else b"0"
            case _:
                return str(result).encode()

    def _next_error(self, call: Call) -> str:
        return self.error_format.format(
            *(self.errors.popleft() if self.errors else (0, "No error"))
        )
