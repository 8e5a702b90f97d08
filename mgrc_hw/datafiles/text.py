"""Delimited text: find its separator and split its lines into cells."""

import csv
import re
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise, repeat
from pathlib import Path

import numpy as np
from charset_normalizer import from_path

from mgrc_hw.datafiles.body import Block, Numbered, block_of
from mgrc_hw.datafiles.cells import Kind, kind_of, quantity
from mgrc_hw.datafiles.grid import read_grid
from mgrc_hw.datafiles.keyed import keys_of, usual_keyed_line, without_keys
from mgrc_hw.datafiles.layout import COMMENT
from mgrc_hw.datafiles.options import SEPARATORS, Options
from mgrc_hw.datafiles.table import Table
from mgrc_hw.datafiles.units import seconds_in, split_unit
from mgrc_hw.errors import BadInput

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "gb2312"]
_BLOCK_CELLS = 30_000
_QUOTED_LINE = re.compile(r'^"((?:[^"]|"")*+)"\s*$')
_NUMBERS = re.compile(r"\d[,;\t ]+[-+.]?\d")
_SPACED_CELL = re.compile(r'"[^"]*"|\S+(?: [(\[][^\d\s][^)\]]*[)\]])?')


def read_lines(path: Path, options: Options) -> Generator[str, None, None]:
    """The lines of a text file, whatever its line ends."""
    encodings = [options.encoding] if options.encoding else _ENCODINGS
    # A table has too few letters to judge a language by, so all that counts is what decodes.
    match = from_path(path, cp_isolation=encodings, steps=1, chunk_size=1, threshold=1.0).best()
    if match is None or "\0" in str(match)[:1000]:
        raise BadInput(
            "It is neither text nor a known format. Export it as CSV, or if it is text, "
            "pass --read encoding=NAME."
        )
    encoding = match.encoding
    del match  # It holds the whole file, twice.
    with path.open(encoding=encoding) as file:
        yield file.readline().removeprefix("\ufeff")
        yield from file


def read_text(path: Path, options: Options) -> Table:
    """Read delimited text, LabVIEW's .lvm included."""
    with closing(read_lines(path, options)) as lines:
        return read_delimited(lines, options)


def read_delimited(lines: Iterator[str], options: Options) -> Table:
    """Read lines of text, each with its line end."""
    head = list(islice(lines, 1000))
    every: Iterator[str] = chain(head, lines)
    quoted = [_QUOTED_LINE.fullmatch(line) for line in head[len(head) // 2 :] if line.strip()]
    if all(quoted) and are_unsplit([match[1] for match in quoted if match]):
        return read_delimited((_QUOTED_LINE.sub(_unquoted, line) for line in every), options)
    if keyed := usual_keyed_line(head[len(head) // 2 :][-40:]):
        return _read_keyed(every, keyed, options)
    separator = options.separator or _separator(head, options.decimal)
    cut: list[str] = []
    every = _whole_lines(every, separator, cut)
    table = read_grid(
        _split(every, separator), options, separator, partial(_blocks, every, separator)
    )
    return (
        table.noting(f"The last line is cut short, and was left out: {cut[0][:60]!r}.")
        if cut
        else table
    )


def _read_keyed(lines: Iterator[str], usual: str, options: Options) -> Table:
    keys = keys_of(usual)
    table = read_delimited(without_keys(lines, keys), replace(options, separator="\t"))
    # 'a: 1 b: 2' is also a table, whose values a user or a saved model knows as columns 2 and 4.
    numbers = [n for n, cell in enumerate(_split_at_spaces(usual), 2) if cell.endswith((":", "="))]
    if len(numbers) != len(keys):
        numbers = list(range(1, len(keys) + 1))
    elif seconds_in(keys[0]):
        numbers[0] = 1  # Only there is a bare unit taken for time.
    columns = [
        replace(column, number=number, heading=key, unit=column.unit or split_unit(key)[1])
        for place, (number, key) in enumerate(zip(numbers, keys, strict=True), 1)
        for column in table.columns
        if column.number == place
    ]
    return replace(table, columns=columns)


def _whole_lines(lines: Iterator[str], separator: str, cut: list[str]) -> Iterator[str]:
    """The lines, but a last one that a logger did not finish goes to `cut`."""
    recent: deque[str] = deque(maxlen=40)
    for line in lines:
        recent.append(line)
        if line[-1:] != "\n" and _ends_cut_short(recent, separator):
            cut.append(line)
        else:
            yield line


def _ends_cut_short(lines: Sequence[str], separator: str) -> bool:
    """Whether the last line lacks cells, or digits, that the rows of numbers above it all have."""
    trimmed = (line.rstrip(separator + " \t\n") for line in lines)
    rows = [list(map(str.strip, row)) for _, row in _split(trimmed, separator)]
    *above, last = rows or [[]]
    above = [row for row in above[len(above) // 2 :] if row]
    if len(above) < 3 or not last or len(set(map(len, above))) > 1:
        return False
    if len(last) != len(above[0]):
        return len(last) < len(above[0]) and kind_of(last[0]) is not Kind.WORD
    *tails, tail = (row[-1].lstrip("+-0123456789") for row in (*above, last))
    # Only zeros at the end, or exponents, show that numbers are written to one length.
    padded = any(re.fullmatch(r"[.,]\d*(?:0|[eE][-+]\d+)", other) for other in tails)
    unfinished = not tail[:1].isalpha() and len(tail) < len(tails[0])
    return padded and unfinished and len(set(map(len, tails))) == 1


def are_unsplit(cells: Sequence[str]) -> bool:
    """Whether cells are whole lines, as in a spreadsheet that expected another separator."""
    unsplit = sum(kind_of(cell) is Kind.WORD and bool(_NUMBERS.search(cell)) for cell in cells)
    return unsplit > len(cells) / 2


def _unquoted(line: re.Match[str]) -> str:
    return line[1].replace('""', '"') + "\n"


def _blocks(
    lines: Iterator[str], separator: str, done: int, decimal: str | None
) -> Iterator[Block]:
    count = 10
    while some := list(islice(lines, count)):
        block = _regular_block(some, separator, done, decimal)
        if block is None:
            rows = []
            # A quoted cell may run on past these lines.
            for line, row in _split(chain(some, lines), separator, done):
                rows.append((line, row))
                if line >= done + len(some):
                    break
            block = block_of(rows)
        done = int(block.lines[-1])
        count = max(10, _BLOCK_CELLS // max(1, len(block.columns)))
        yield block


def _regular_block(
    lines: Sequence[str], separator: str, done: int, decimal: str | None
) -> Block | None:
    """Lines with equally many plain cells, split all at once: several times faster."""
    numbers = np.arange(done + 1, done + len(lines) + 1, dtype=np.int32)
    if decimal == "." and lines[0].strip():
        with suppress(ValueError):
            values = np.loadtxt(
                lines, delimiter=separator.strip(" ") or None, comments=None, ndmin=2
            )
            if len(values) == len(lines):  # It passes over blank lines.
                return Block(numbers, np.full_like(numbers, values.shape[1]), values.T)
    text = "".join(lines)
    if any(mark in text for mark in ('"#%([' if separator == " " else '"')):
        return None
    if separator == " ":
        widths, cells = set(map(len, map(str.split, lines))), text.split()
    else:
        widths = {count + 1 for count in set(map(str.count, lines, repeat(separator)))}
        cells = text.removesuffix("\n").replace("\n", separator).split(separator)
    width = widths.pop()
    if widths or not all(map(str.strip, lines, repeat(separator + " \t\n"))) or not width:
        return None
    return Block(numbers, np.full_like(numbers, width), [cells[at::width] for at in range(width)])


def _split(lines: Iterable[str], separator: str, done: int = 0) -> Iterator[Numbered]:
    if separator == " ":
        for line, text in enumerate(lines, done + 1):
            yield line, _split_at_spaces(text)
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield done + reader.line_num, row
    except csv.Error:
        raise BadInput(
            f"A cell that ends near row {done + reader.line_num} is far too long. Look for a quote "
            "that is not closed, or pass --read separator=NAME."
        ) from None


def _split_at_spaces(line: str) -> list[str]:
    """Split a line that may hold headings, keeping 'Time (s)' and 'Channel A' whole."""
    if not (line := line.strip()):
        return []
    mark = comment[0].strip() if (comment := COMMENT.match(line)) else ""
    line = line[len(mark) :].strip()
    cells = _SPACED_CELL.findall(line)
    wide = re.split(r" {2,}|\t", line)
    if len(wide) > 1 and all(cell[:1].isalpha() and kind_of(cell) is Kind.WORD for cell in wide):
        cells = wide
    cells = [cell.strip('"') for cell in cells] or [""]
    return [mark + cells[0], *cells[1:]]


def _separator(head: Sequence[str], decimal: str | None) -> str:
    """The separator that gives the most numbers; the first listed wins a tie."""
    filled = [line for line in head if line.strip()]
    sample = [line[:2000] for line in filled[len(filled) // 2 :][-40:]]

    def tally(separator: str) -> Counter[Kind]:
        cells = (cell for line in sample for _, row in _split([line], separator) for cell in row)
        # In '0,125 100,5' the middle is not a number with its thousands set apart.
        cut = separator == ","
        return Counter(
            Kind.WORD if cut and re.fullmatch(r"\d+ \d+", cell) else kind_of(cell) for cell in cells
        )

    tallies = {separator: tally(separator) for separator in SEPARATORS.values()}
    spaced = tallies.pop(" ")
    best = max(tallies, key=lambda separator: tallies[separator][Kind.VALUE])
    # Spaces also stand inside dates and labels, so they must make more sense of the lines.
    text = "".join(line.strip() for line in sample)
    alone = " " in text and best not in text and spaced[Kind.VALUE] > tallies[best][Kind.VALUE]
    cleaner = spaced[Kind.WORD] < tallies[best][Kind.WORD] / 2
    if alone or (cleaner and spaced[Kind.VALUE] >= tallies[best][Kind.VALUE] / 2):
        return " "
    return "\t" if best == "," and _is_one_column(filled, decimal) else best


def _is_one_column(lines: Sequence[str], decimal: str | None) -> bool:
    """Whether lines such as 12,5 are one number each rather than two."""
    lines = [line.strip() for line in lines]
    start = next((n for n, line in enumerate(lines) if kind_of(line) is Kind.VALUE), len(lines))
    body = [line for line in lines[start:] if "," in line and line[-1].isdigit()]
    heading = lines[start - 1] if start else ""
    marks = [m for m in ",." if body and all(quantity(line, m) for line in body)]
    if not marks or "," in heading:
        return False
    if decimal == "," or any(re.search(r"^-0,|,0\d", line) for line in body):
        return True
    firsts = [int(first[0]) for line in body if (first := re.match(r"\d+(?=,)", line))]
    if not heading and len(firsts) == len(body) > 7 and all(a < b for a, b in pairwise(firsts)):
        return False  # The first numbers count rows or milliseconds.
    # Decimals are either padded to one length or have no zeros at the end.
    seconds = {line.partition(",")[2] for line in body}
    padded = any(re.fullmatch(r"\d+0", second) for second in seconds)
    if not heading and marks == [","] and padded and len(set(map(len, seconds))) > 1:
        return False
    if heading or len(body) < 0.99 * len(lines[start:]) - 1:
        return True
    if decimal == "." or marks == ["."]:
        return False
    raise BadInput(
        f"Lines such as {body[0]} could be one number with a decimal comma, or two columns. "
        "Pass --read decimal=comma or --read separator=comma."
    )
