"""Lines that name each value, as a microcontroller prints them for a serial plotter: `a:1,b:2`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

_KEY = r"[^\W\d][^:=,;\t\n]{0,40}?"
_VALUE = r" *[:=] *([-+.\w]+)"
_PAIR = re.compile(rf"({_KEY}){_VALUE}(?:[,;\s]+|$)")


def shared_keys(lines: Sequence[str]) -> tuple[str, ...]:
    """The names that most of these lines give their values, if they do."""
    found = Counter(_keys(line.strip()) for line in lines if line.strip())
    return next((keys for keys, count in found.items() if 2 * count > found.total() > 2), ())


def without_keys(lines: Iterable[str], keys: Sequence[str]) -> Iterator[str]:
    """Each line's values, between tabs. Any other line stays as it is, and keeps its place."""
    pairs = r"[,;\s]+".join(re.escape(key) + _VALUE for key in keys)
    pattern = re.compile(rf"\s*{pairs}[,;\t ]*(\n?)")
    for line in lines:
        match = pattern.fullmatch(line)
        yield "\t".join(match.groups()[:-1]) + match.groups()[-1] if match else line


def _keys(line: str) -> tuple[str, ...]:
    keys, at = [], 0
    while pair := _PAIR.match(line, at):
        keys.append(pair[1])
        at = pair.end()
    return tuple(keys) if at == len(line) else ()
