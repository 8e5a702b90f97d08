"""Text files and workbooks, each brought to delimited text with a known separator."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from charset_normalizer import from_path

from mgrc_hw.datafiles.arrays import check_unpacked_size
from mgrc_hw.datafiles.cells import Kind, folded, is_unit, kind_of, quantity, split_unit
from mgrc_hw.datafiles.grid import joined, read_grid, split
from mgrc_hw.datafiles.table import SEPARATORS, Column, Options, Table, reading
from mgrc_hw.errors import BadInput

MAX_WORKBOOK_BYTES = 500_000_000
# Given more encodings to choose from, the library takes "µs" for a Chinese character.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "gb2312"]
_TERMINAL_CODES = re.compile(r"(?m)^\0+|(?<!\0)\0++$|\x1b\[[\d;?]*[A-Za-z]")
_QUOTED_LINE = re.compile(r'(?m)^"((?:[^"\n]|"")*+)"[ \t]*$')
_NUMBERS = re.compile(r"\d[,;\t ]+[-+.]?\d")
_STAMPED = re.compile(
    r"(?m)^(\[)?((?:[\d./-]{8,10}[ T])?\d\d:\d\d:\d\d(?:[.,]\d+)?)"
    r"(?(1)\] ?|(?: -?> ?|:?[ \t](?=[^\W\d][\w ]*[:=]|-?\d+\.\d+[,;] ?-?\d+\.\d)))"
)
"""The time that a terminal puts before each line, where it is not parted as the cells are."""
_KEY = r"[^\W\d][^:=,;\t\n]{0,40}?"
_VALUE = r" *[:=] *([-+.\w%°/^]+(?:,\d\w*)?(?: [^\s\d,;:=|][^\s,;:=|]*(?= *[,;\t|]|$))?)"
_PAIR = re.compile(rf"({_KEY}){_VALUE}(?:[,;|\s]+|$)")


def decode(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """A file's text, with plain line ends, and its encoding. Both are '' if it is not text."""
    # A table looks like no language, so likeness to one may neither refuse it nor overrule UTF-8.
    choices = [encoding] if encoding else _ENCODINGS
    found = from_path(path, steps=1, threshold=np.inf, cp_isolation=choices)
    if (match := min(found, key=lambda each: each.encoding != "utf_8", default=None)) is None:
        return "", ""
    return str(match).replace("\r\n", "\n").replace("\r", "\n"), match.encoding


def read_text(path: Path, options: Options) -> Table:
    """Read delimited text, LabVIEW's .lvm and the logs of serial terminals."""
    (text, encoding), remedy = decode(path, options.encoding), f"pass {reading(encoding='NAME')}."
    if "\0" in text or "\x1b" in text:
        # A zero byte within a line may stand where two lines were run together.
        text = _TERMINAL_CODES.sub("", text).replace("\0", "\x1a")
    if not encoding or len(re.findall(r"[\x01-\x08\x0e-\x1f]", text[:1000])) > 100:
        raise BadInput(f"It is neither text nor a known format. Export it as CSV, or {remedy}")
    table = _read_lines(text, options)
    note = f"The text is not Unicode, and was read as {encoding}. If names look wrong, {remedy}"
    return table if options.encoding or encoding.startswith("utf") else table.noting(note)


def _read_lines(text: str, options: Options, *, printed: bool = False) -> Table:
    """`printed` lines come from a microcontroller, so their commas are not decimal ones."""
    head = text[:2_000_000].split("\n", 1000)[:1000]
    filled = [line for line in head if line.strip()]
    usual = filled[len(filled) // 2 :][-40:]
    quoted = list(map(_QUOTED_LINE.fullmatch, usual))
    if all(quoted) and _are_unsplit([match[1] for match in quoted if match]):
        return _read_lines(_QUOTED_LINE.sub(lambda m: m[1].replace('""', '"'), text), options)
    if sum(bool(_STAMPED.match(line)) for line in usual) > len(usual) / 2:
        return _read_stamped(text, options)
    keyed = list(map(pairs_of, usual))
    for pairs in filter(None, keyed):
        if 2 * sum(list(other) == list(pairs) for other in keyed) > len(usual) > 2:
            return _read_keyed(text, pairs, options)
    separator = options.separator or _separator(usual)
    if separator == "," and not (options.separator or printed):
        separator = "\t" if _is_one_column(filled, options.decimal) else ","
    return _read_whole_lines(text, separator, options)


def _read_stamped(text: str, options: Options) -> Table:
    found = list(map(_STAMPED.match, text.split("\n")))
    upright = options._replace(samples=options.samples or "rows")
    table = _read_lines(_STAMPED.sub("", text), upright, printed=True)
    stamps = [found[table.row(n) - 1] for n in range(len(table.columns[0].values))]
    time = Column.of(1, np.array([stamp[2] if stamp else "" for stamp in stamps]), "time")
    taken = next(len(stamp[0].split()) for stamp in found if stamp)
    columns = [replace(column, number=column.number + taken) for column in table.columns]
    return replace(table, columns=[time, *columns])


def pairs_of(line: str) -> dict[str, str]:
    """The values in a line such as `a:1,b:2`; none unless it is nothing but names and values."""
    pairs, at, line = {}, 0, _with_units_joined(line).strip().removeprefix(">")
    while pair := _PAIR.match(line, at):
        pairs[pair[1]], at = pair[2], pair.end()
    return pairs if at == len(line) and not _has_doubtful_comma(line, list(pairs)) else {}


def _with_units_joined(text: str) -> str:
    """In 't: 5 ms a: 1', ms ends the value and does not begin the next name."""
    spaced = r"(?<=\d) ([^\s:=,;]+)(?= +[^\W\d])"
    return re.sub(spaced, lambda m: m[1] if is_unit(m[1]) else m[0], text.replace("\xa0", " "))


def _has_doubtful_comma(line: str, keys: Sequence[str]) -> bool:
    """'a:2,5;b:0,5' has decimal commas, but 'run=3,512' may be a label and a number."""
    return bool(re.search(r",\d", line) and (len(keys) < 2 or re.search(r",\D", line)))


def _read_keyed(text: str, usual: dict[str, str], options: Options) -> Table:
    """A column for each name. Any other line keeps its place, as text."""
    keys, lines = list(usual), _with_units_joined(text).split("\n")
    pairs = r"[,;|\s]+".join(re.escape(key) + _VALUE for key in keys)
    pattern = re.compile(rf"[\s>]*{pairs}[,;|\t ]*")
    # Whatever follows a number is its unit, as in 23.5C. The common ones are read from each cell.
    ends = ["".join(re.findall(r"^[-+\d.,]+ ?(\D+)$", value)) for value in usual.values()]
    units = ["" if is_unit(end) else end for end in ends]
    for at, line in enumerate(lines):
        if (match := pattern.fullmatch(line)) and not _has_doubtful_comma(line.strip(), keys):
            lines[at] = "\t".join(map(str.removesuffix, match.groups(), units))
        elif kind_of(line.split("\t")[0]) is Kind.VALUE:
            # Such as the end of a line that began before the capture did.
            lines[at] = f"unnamed {' '.join(line.split())}"
    table = _read_whole_lines("\n".join(lines), "\t", options)
    named = [(c, keys[n], units[n]) for c in table.columns if (n := c.number - 1) < len(keys)]
    columns = [replace(c, heading=k, unit=c.unit or u or split_unit(k)[1]) for c, k, u in named]
    return replace(table, columns=columns)


def _read_whole_lines(text: str, separator: str, options: Options) -> Table:
    """Leave out a last line that a logger did not finish."""
    recent = text[-1_000_000:].rsplit("\n", 40)[-40:]
    if not recent[-1] or not _ends_cut_short(recent, separator):
        return read_grid(text, separator, options)
    note = f"The last line is cut short, and was left out: {recent[-1][:60]!r}."
    return read_grid(text.removesuffix(recent[-1]), separator, options).noting(note)


def _ends_cut_short(lines: Sequence[str], separator: str) -> bool:
    """Whether the last line lacks cells, or digits, that the rows of numbers above it all have."""
    trimmed = (line.rstrip(separator + " \t\n") for line in lines)
    rows = [list(map(str.strip, row)) for _, row in split(trimmed, separator)]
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


def _are_unsplit(cells: Sequence[str]) -> bool:
    """Whether cells are whole lines, as in a spreadsheet that expected another separator."""
    unsplit = sum(kind_of(cell) is Kind.WORD and bool(_NUMBERS.search(cell)) for cell in cells)
    return unsplit > len(cells) / 2


def _separator(lines: Sequence[str]) -> str:
    """The separator that gives the most numbers; the first listed wins a tie."""
    sample = [line[:2000] for line in lines]

    def tally(separator: str) -> Counter[Kind]:
        cells = (cell for line in sample for _, row in split([line], separator) for cell in row)
        # In '0,125 100,5' the middle is not a number with its thousands set apart.
        cut = r"\d+ \d+" if separator == "," else "\0"
        return Counter(Kind.WORD if re.fullmatch(cut, cell) else kind_of(cell) for cell in cells)

    tallies = {separator: tally(separator) for separator in SEPARATORS.values()}
    spaced = tallies.pop(" ")
    best = max(tallies, key=lambda separator: tallies[separator][Kind.VALUE])
    # Spaces also stand inside dates and labels, so they must make more sense of the lines.
    text, values = "".join(line.strip() for line in sample), tallies[best][Kind.VALUE]
    alone = " " in text and best not in text and spaced[Kind.VALUE] > values
    cleaner = spaced[Kind.WORD] < tallies[best][Kind.WORD] / 2 and spaced[Kind.VALUE] >= values / 2
    return " " if alone or cleaner else best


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
        f"Pass {reading(decimal='comma')} or {reading(separator='comma')}."
    )


def read_workbook(path: Path, options: Options) -> Table:
    """The one sheet that holds data, or the one that the user names."""
    from openpyxl import load_workbook

    def rows_of(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # Many programs state a wrong extent.
        for row in sheet.iter_rows(values_only=True):
            cells = (str(c).replace(".", mark) if isinstance(c, float) else c for c in row)
            yield ["" if cell is None else str(cell).replace("\n", " ") for cell in cells]

    check_unpacked_size(path, MAX_WORKBOOK_BYTES)
    mark = options.decimal or "."
    with (
        warnings.catch_warnings(action="ignore"),  # They are about styles and charts.
        path.open("rb") as stream,
        closing(load_workbook(stream, read_only=True, data_only=True)) as book,
    ):
        heads = {sheet.title: list(islice(rows_of(sheet), 1000)) for sheet in book.worksheets}
        title = _choose_sheet(heads, options.sheet)
        head, rows = heads[title], rows_of(book[title])
        lone = not any(any(row[1:]) for row in head)
        if lone and (options.separator or _are_unsplit(list(map("".join, head)))):
            return _read_lines("".join("".join(row) + "\n" for row in rows), options)
        if options.separator:
            raise BadInput("Its cells are already apart, so it takes no separator.")
        return read_grid(joined(rows, "\t"), "\t", options)


def _choose_sheet(heads: dict[str, list[list[str]]], wanted: str | None) -> str:
    if wanted:
        found = [title for title in heads if folded(title) == folded(wanted)]
        found = found or [title for n, title in enumerate(heads, 1) if str(n) == wanted]
    else:
        counts = {t: sum(Kind.VALUE in map(kind_of, row) for row in h) for t, h in heads.items()}
        # A sheet of remarks or settings has a number or two as well.
        most = max(counts.values())
        found = [title for title in heads if counts[title] >= min(most, max(3, most // 20))]
    if len(found) != 1:
        raise BadInput(f"Choose a sheet with {reading(sheet='NAME')}: {', '.join(heads)}.")
    return found[0]
