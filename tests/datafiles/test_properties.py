import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mgrc_hw.datafiles import read_cases, read_signal
from mgrc_hw.errors import BadInput

TITLES = ["Run 12", "Operator: Li", "# gain = 10", "Exported 2024-01-02, 10:00", "", "Größe"]
UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "data.csv"


@st.composite
def saved_tables(draw):
    """A record as some program might save it: the bytes, values, interval and first line."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    shape = draw(st.integers(25, 60)), draw(st.integers(1, 4))
    style = draw(st.sampled_from(["{:.3f}", "{:.6E}", "{:+.4e}", "{!r}", "{:g}"]))
    separator = draw(st.sampled_from(",;\t| "))
    decimal = "." if separator == "," else draw(st.sampled_from(".,"))
    unit = draw(st.sampled_from([None, *UNITS]))
    headed = draw(st.booleans())
    values = rng.normal(size=shape) * draw(st.sampled_from([0.01, 1, 5000]))
    cells = [[style.format(value) for value in row] for row in values.tolist()]
    values = np.array(cells, dtype=float)
    if hole := draw(st.none() | st.tuples(st.integers(1, 20), st.integers(0, shape[1] - 1))):
        values[hole] = np.nan
        cells[hole[0]][hole[1]] = draw(st.sampled_from(["NaN", "n/a", "#N/A", "oops"]))
    names, units = [f"CH{n}" for n in range(shape[1])], ["V"] * shape[1]
    if unit:
        cells = [[str(n / 8 - 1), *row] for n, row in enumerate(cells)]
        names, units = ["Time", *names], [unit, *units]
    rows = [[cell.replace(".", decimal) for cell in row] for row in cells]
    if headed:
        joined = [[f"{name}[{unit}]" for name, unit in zip(names, units, strict=True)]]
        rows = draw(st.sampled_from([joined, [names, units]])) + rows
    if separator != " " and draw(st.booleans()):
        rows = [[*row, ""] for row in rows]
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    titles = draw(st.lists(st.sampled_from(TITLES), max_size=3)) if headed else []
    text = io.StringIO(newline="")
    text.writelines(title + end for title in titles)
    csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows(rows)
    text.write(end * draw(st.integers(0, 2)))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    interval_s = unit and (UNITS[unit] if headed else 1) / 8
    first_line = len(titles) + len(rows) - shape[0] + 1
    return text.getvalue().encode(encoding), values, interval_s, first_line


@settings(max_examples=200)
@given(saved=saved_tables())
@pytest.mark.slow
def test_a_table_reads_the_same_however_it_is_saved(path, saved):
    raw, values, interval_s, first_line = saved
    path.write_bytes(raw)
    try:
        signal = read_signal(path)
    except BadInput as error:
        # Bare lines such as 12,345 are the only ones here that can be read in two ways.
        if "decimal=comma" not in str(error) or values.shape[1] > 1 or interval_s:
            raise
        signal = read_signal(path, decimal="comma")
    np.testing.assert_array_equal(signal.values, values)
    assert signal.sample_interval_s == (interval_s and pytest.approx(interval_s))
    assert signal.row(0) == first_line


CELLS = ["", "0", "1", "2", "1.5", "-2,5", "1e999", "nan", "time", "t (ms)", "V", "x", "#", '"']
CELLS += ["2024-01-02", "31/02/24", "10:00", "dt", "label", "case", "5 V", "20240102", "%", "-"]


@settings(max_examples=200)
@given(
    rows=st.lists(st.lists(st.sampled_from(CELLS), max_size=5), max_size=7),
    separator=st.sampled_from(",;\t "),
)
@pytest.mark.slow
def test_any_text_is_read_or_refused_in_a_sentence(path, rows, separator):
    path.write_text("\n".join(map(separator.join, rows)), encoding="utf-8")
    for read in (lambda: [read_signal(path).select([2])], lambda: read_cases(path).cases):
        try:
            arrays = read()
        except BadInput:
            continue
        assert all(array.size and np.isfinite(array).all() for array in arrays)
