"""The firmware's numbers in and out, against Python's."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mcu.conftest import output_of

values = st.floats(-1e250, 1e250).filter(lambda value: value == 0 or abs(value) > 1e-250)


@pytest.fixture(scope="module")
def text(native):
    program = native("lines", wide=True)
    return lambda data, *count: output_of(program, data, *map(str, count)).decode().splitlines()


@given(
    st.lists(st.tuples(values, values, values), min_size=1, max_size=30),
    st.sampled_from(["{!r}", "{:.18e}", "{:+.30G}", " {:.3g} "]),
    st.sampled_from([",", ";", " ", "\t", " , "]),
    st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    st.sampled_from(["", "\ufeff"]),
)
def test_numbers_read_as_python_reads_them(text, rows, form, between, end, mark):
    cells = [[form.format(value) for value in row] for row in rows]
    read = text((mark + "".join(between.join(row) + end for row in cells)).encode(), 3)
    np.testing.assert_allclose(np.loadtxt(read, ndmin=2), np.array(cells, float), rtol=1e-14)


@given(st.lists(st.text("0123456789+-.eE x", min_size=1, max_size=7), min_size=50, max_size=200))
def test_a_line_is_good_only_if_python_takes_it(text, lines):
    for number, (line, said) in enumerate(
        zip(lines, text("".join(f"{line}\n" for line in lines).encode(), 1), strict=True), start=1
    ):
        try:
            value = float(line)
        except ValueError:
            value = np.inf
        if np.isfinite(value):
            assert float(said) == pytest.approx(value, rel=1e-14, abs=1e-300)
        else:
            assert said == (f"bad {number}" if line.strip() else "blank")


def test_lines_that_are_no_samples_are_told_apart(text):
    lines = [
        "u,v",
        "# a remark",
        "0,35;1,5",
        "1,,2",
        "1",
        "nan,1",
        "1e999,1",
        "",
        "1" * 600,
        "1,2,",
    ]
    said = text("\r\n".join(lines).encode() + b"\r\n3\x004,5\n", 2)
    bad = [f"bad {number}" for number in (1, 3, 4, 5, 6, 7)]
    assert said == [*bad, "blank", "bad 9", "1 2", "binary", "4 5"]


@given(st.binary(max_size=2000))
def test_junk_does_not_spoil_the_next_line(text, junk):
    assert text(junk + b"\n7 8\n", 2)[-1] == "7 8"


@given(st.lists(st.tuples(st.floats(-1e12, 1e12), st.integers(-24, 24)), min_size=1, max_size=99))
def test_numbers_are_written_to_their_last_decimal(text, pairs):
    pairs = [(value / 10.0**decimals, decimals) for value, decimals in pairs]
    written = text("".join(f"{value.hex()} {places}\n" for value, places in pairs).encode())
    for (value, decimals), word in zip(pairs, written, strict=True):
        assert abs(Fraction(word) - Fraction(value)) * Fraction(10) ** decimals <= 0.501
        assert len(word.partition(".")[2]) == max(decimals, 0)


def test_what_is_too_large_to_write_is_no_number(text):
    assert text(b"1e30 5\nnan 2\n-inf 0\n9e18 0\n") == ["nan"] * 3 + ["9000000000000000000"]
