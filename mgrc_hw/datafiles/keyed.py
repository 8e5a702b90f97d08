"""Lines that name each value, as a microcontroller prints them for a serial plotter: `a:1,b:2`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from mgrc_hw.datafiles.cells import Kind, kind_of
from mgrc_hw.datafiles.units import is_unit

_KEY = r"[^\W\d][^:=,;\t\n]{0,40}?"
_VALUE = r" *[:=] *([-+.\w]+(?:,\d\w*)?)"
_PAIR = re.compile(rf"({_KEY}){_VALUE}([,;\s]+|$)")


def usual_keyed_line(lines: Sequence[str]) -> str | None:
    """One of these lines, if most of them give their values the same names."""
    filled = [(keys_of(line), line) for line in lines if line.strip()]
    found = Counter(keys for keys, _ in filled)
    return next((line for keys, line in filled if keys and 2 * found[keys] > len(filled) > 2), None)


def keys_of(line: str) -> tuple[str, ...]:
    """Empty unless the line is nothing but names and values."""
    keys, at, gap, line = [], 0, "", line.strip()
    while pair := _PAIR.match(line, at):
        first, *rest = pair[1].split()
        if set(gap) == {" "} and rest and is_unit(first) and not is_unit(rest[0].strip("()[]")):
            return ()  # In 't: 5 ms a: 1', ms may end one value or begin the next name.
        keys.append(pair[1])
        at, gap = pair.end(), pair[3]
    return tuple(keys) if at == len(line) and not _has_doubtful_comma(line, keys) else ()


def without_keys(lines: Iterable[str], keys: Sequence[str]) -> Iterator[str]:
    """Each line's values, between tabs. Any other line keeps its place, as text."""
    pairs = r"[,;\s]+".join(re.escape(key) + _VALUE for key in keys)
    pattern = re.compile(rf"\s*{pairs}[,;\t ]*(\n?)")
    for line in lines:
        if (match := pattern.fullmatch(line)) and not _has_doubtful_comma(line.strip(), keys):
            yield "\t".join(match.groups()[:-1]) + match.groups()[-1]
        elif kind_of(line.split("\t")[0]) is Kind.VALUE:
            # Such as the end of a line that began before the capture did.
            yield f"unnamed {' '.join(line.split())}\n"
        else:
            yield line


def _has_doubtful_comma(line: str, keys: Sequence[str]) -> bool:
    """'a:2,5;b:0,5' has decimal commas, but 'run=3,512' may be a label and a number."""
    return bool(re.search(r",\d", line) and (len(keys) < 2 or re.search(r",\D", line)))
