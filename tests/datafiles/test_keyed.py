"""Lines that name each value, as microcontrollers print them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgrc_hw.datafiles import read_signal
from mgrc_hw.errors import BadInput
from tests.datafiles.record import AB, A, assert_is_the_record, commas, rows

PRINTED = {
    "plotter": ("Ready\n" + rows("ms:{ms},a:{a},b:{b}"), AB),
    "spaced": (rows("ms: {ms} a: {a} b: {b}"), AB),
    "begun within a line": ("45  b: 0.1\n" + rows("Time (us): {us}  a: {a}  b: {b} "), AB),
    "begun within a number": ("45\n" + rows("ms:{ms},a:{a}"), ["a"]),
    "decimal commas": (commas(rows("ms:{ms};a:{a};b:{b}")), AB),
    "micropython": (rows("t_ms={ms}\tLoad cell={a}"), ["Load cell"]),
    "percent and units": (rows("t: {ms} ms, a: {a}%, b: {b}N"), AB),
    "units between spaces": (rows("t: {ms} ms a: {a} % b:\xa0{b} N"), AB),
    "units of any kind": (rows("ms={ms} | a={a}C | b={b} m/s^2"), AB),
    "arduino's time stamps": ("Ready\n" + rows("10:00:{s:06.3f} -> a:{a},b:{b}"), AB),
    "a terminal's time stamps": (rows("[2024-01-02 10:00:{s:06.3f}] a={a} b={b}"), AB),
    "bare time stamps": (rows("10:00:{s:06.3f} a:{a},b:{b}"), AB),
    "colours": (rows("\x1b[32mms:{ms},a:{a},b:{b}\x1b[0m"), AB),
    "units on the values": (rows("t:{ms}ms a:{a}mV"), ["a"]),
}


@pytest.mark.parametrize("style", PRINTED)
def test_the_record_is_read_however_it_is_printed(read, style):
    text, channels = PRINTED[style]
    assert_is_the_record(read(text), channels)


@given(
    keys=st.lists(st.sampled_from(["a", "ADC0", "Load cell", "x_2"]), min_size=1, unique=True),
    mark=st.sampled_from([":", ": ", "=", " = "]),
    gap=st.sampled_from([",", ", ", ";", " ", "\t"]),
    style=st.sampled_from(["{:.0f}", "{:.2f}", "{:+.3e}"]),
    seed=st.integers(0, 999),
)
def test_each_value_lands_under_its_name(tmp_path_factory, keys, mark, gap, style, seed):
    values = np.random.default_rng(seed).normal(0, 500, (12, len(keys)))
    cells = np.vectorize(style.format)(values)
    path = tmp_path_factory.mktemp("keyed") / "capture.txt"
    lines = (gap.join(map(mark.join, zip(keys, row, strict=True))) for row in cells)
    path.write_text("\n".join(lines) + "\n")
    np.testing.assert_array_equal(read_signal(path).select(keys), cells.astype(float))


@pytest.mark.parametrize("label", ["run=3", "run=3,gain=2"])
def test_labels_that_look_like_pairs_leave_a_table_a_table(read, label):
    assert read(rows(label + ",{n}7")).values[:, -1].tolist() == list(range(7, 300, 10))


def test_a_comma_that_lost_bytes_leave_is_not_taken_for_a_decimal_one(read):
    signal = read(rows("a:{n},b:3", 0, 9) + "a:9,b:3,77\n" + rows("a:{n},b:3", 10))
    with pytest.raises(BadInput, match="Row 10"):
        signal.select(AB)


def test_units_are_found_on_names_and_on_values(read):
    assert read(rows("a (V):{a},b:{b}mA")).units == ["V", "mA"]
    assert read(rows("a:{a}C, b:{b} mmHg")).units == ["C", "mmHg"]


@pytest.mark.parametrize(
    ("pattern", "column"),
    [
        ("a:{a} b:{b}", 1),
        ("a: {a} b: {b}", 1),
        ("b = {b} a = {a}", 2),
    ],
)
def test_a_name_and_its_value_are_one_column(read, pattern, column):
    np.testing.assert_array_equal(read(rows(pattern)).select([column])[:, 0], A)


@pytest.mark.parametrize("stray", ["b:1,a:2", "a:1", "115200", "7\t8"])
def test_a_line_with_other_names_or_none_is_refused_with_its_row(read, stray):
    signal = read(rows("a:{a},b:{b}", 0, 9) + f"{stray}\n" + rows("a:{a},b:{b}", 10))
    with pytest.raises(BadInput, match="Row 10, column 'a' holds"):
        signal.select(["a"])
