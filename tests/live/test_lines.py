"""Lines as sensors, loggers and people send them."""

import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mgrc_hw as mg
from mgrc_hw.errors import BadInput
from mgrc_hw.tasks.arriving import Step, arrivals
from mgrc_hw.tasks.problem import Layout

ONE = Layout(input_names=("u",), output_names=("y",), washout=0)
TWO = Layout(input_names=("u", "v"), output_names=("y",), washout=0)
VOLTS = Layout(input_names=("u (V)",), units=("V",), washout=0, sample_interval_s=0.01)


class Trickle(io.BytesIO):
    def __init__(self, data, size):
        super().__init__(data)
        self.size = size

    def read1(self, _):
        return self.read(self.size)


def read(layout, text, size=1000, **options):
    source = Trickle(text.encode(), size) if isinstance(text, str) else text
    return [[*each.values] for each in arrivals(layout, source, options) if isinstance(each, Step)]


@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 2), min_size=1, max_size=6),
    st.sampled_from([",", ", ", "\t", ";", " ", "   ", "|"]),
    st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from([None, ("u", "v"), ("V", "U"), ('"u"', '"v"'), ("# v", "u")]),
    st.booleans(),
    st.booleans(),
    st.integers(1, 30),
)
def test_any_dialect_in_any_pieces_gives_the_numbers(
    rows, gap, end, bom, header, comma, ended, size
):
    mark = "," if comma and "," not in gap else "."
    order = -1 if header and "u" in header[1].lower() else 1
    lines = [gap.join(repr(v).replace(".", mark) for v in row[::order]) for row in rows]
    text = bom + end.join([gap.join(header)] * 1 + lines if header else lines) + end * ended
    assert read(TWO, text, size) == [*map(list, rows)]


@given(st.text('0123456789.,;:-eu# \t\r\n"\0', max_size=30), st.sampled_from([ONE, TWO, VOLTS]))
def test_any_text_gives_finite_numbers_or_a_refusal(text, layout):
    try:
        sound = np.isfinite(read(layout, text)).all()
    except BadInput as refusal:
        sound = "Line " in str(refusal)
    assert sound


@pytest.mark.parametrize(
    ("layout", "text", "options"),
    [
        (ONE, "time_s,u,y\n0,0.5,9\n1,-2,oops\n\n\n", {}),
        (ONE, "Voltage at input 1\n0,5\n-2\n", {}),
        (ONE, "input 1\n0.5\n-2\n", {}),
        (ONE, "sample,x\n1,0.5\n2,-2\n", {}),
        (ONE, "0,5\n-2\n", {"read": {"decimal": "comma"}}),
        (ONE, "7,0.5\n8,-2\n", {"input": "2"}),
        (ONE, "0.5,\n-2,\n", {}),
        (ONE, "# made today\n\n0.5\n# a remark\n-2", {}),
        (ONE, "t:1,u:0.5\nt:2,u:-2\n", {}),
        (ONE, "Booting\nReady\n0.5\n\n-2\n", {"read": {"first_row": 3, "blank_rows": "skip"}}),
        (ONE, "2026-03-01 10:00:00;0,5\n2026-03-01 10:00:01;-2\n", {"input": 2}),
        (VOLTS, "500 mV\n-2 V\n", {}),
        (VOLTS, "time,u\nms,V\n0,0.5\n10,-2\n", {}),
        (ONE, [b"u\r\n", b"0.5\r\n", "-2"], {}),
        (ONE, [np.float32(0.5), [-2]], {}),
        (ONE, [{"y": None, "u": 0.5}, {"u": -2, "y": 1}], {}),
    ],
)
def test_these_all_mean_the_same(layout, text, options):
    assert read(layout, text, **options) == [[0.5], [-2]]


@pytest.mark.parametrize(
    ("layout", "text", "cause"),
    [
        (ONE, "u\n1\nabc\n", "Line 3 has 'abc' where"),
        (ONE, "1\ninf\n", "Line 2 has 'inf'"),
        (ONE, "1\n1e999\n", "Line 2 has '1e999'"),
        (ONE, "1\nnan\n", "Line 2 lacks a value"),
        (ONE, "1\n\n2\n", "Line 2 is blank"),
        (ONE, "1\n2 3\n", "Line 2 has"),
        (ONE, "1\n2,3\n", "Line 2 has"),
        (ONE, "0.5\n1,5\n", "Line 2 has"),
        (ONE, "u\n0.5\n1,500\n", "Line 3 has"),
        (Layout(input_names=("column 1",)), "0.01,0.5\n", "Line 1 has 2 value"),
        (ONE, "0,5\n", "If that comma is a decimal one"),
        (ONE, "abc\n", "Line 1 holds no numbers"),
        (ONE, "abc\ndef\n1\n", "Line 2 holds no numbers"),
        (ONE, "x,y\n1,2\n", "Line 2 has x, y"),
        (ONE, "1" * 2_000_000, "Line 1 has no end"),
        (TWO, "1,2\n3\n", "Line 2 has 1 value"),
        (TWO, "1,2\n3,4,5\n", "Line 2 has 3 value"),
        (TWO, "1,2\n3,\n", "Line 2 lacks a value"),
        (TWO, "u,v\n1,2\nu,v\n", "Line 3 has 'u', in u,"),
        (TWO, "u:1,v:2\nu:1\n", "Line 2 does not hold"),
        (VOLTS, "u (mV)\n1\n", "the stream is in mV"),
        (VOLTS, "t,u (V)\n0,1\n0.01,1\n0.04,1\n", "Line 4 comes 2 sample"),
        (VOLTS, "t,u (V)\n1,1\n0,1\n", "Line 3 has a time stamp that jumps"),
        (VOLTS, "t,u (V)\n" + "".join(f"{k / 200},1\n" for k in range(30)), "every 0.005 s"),
        (ONE, [1, None], "Input 2 has 'None'"),
        (ONE, [1, [[1], [2]]], "Input 2 has the shape"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_refused_by_its_number(layout, text, cause):
    with pytest.raises(BadInput, match=cause):
        read(layout, text, size=1 << 16)


def test_stamps_that_are_rounded_or_jitter_are_no_gaps(rng):
    layout = Layout(input_names=("u",), washout=0, sample_interval_s=1 / 960)
    rounded = np.round(np.arange(500) / 0.96).astype(int)
    for stamps in (rounded, np.arange(500) / 0.965 + rng.uniform(0, 0.3, 500)):
        assert len(read(layout, "millis,u\n" + "".join(f"{t},1\n" for t in stamps))) == 500


def test_a_forecast_holds_over_gaps_as_the_whole_file_does(write_table, piped):
    time_s, x = np.arange(700) / 100, np.sin(0.3 * np.arange(700)).round(6)
    data = write_table("old.csv", time_s=time_s[:500], x=x[:500])
    run = mg.run("forecast", data=data, settings={"nodes": 20}, out="run", report=False)
    kept = np.setdiff1d(np.arange(500, 700), [620, 621, 650])
    new = write_table("new.csv", time_s=time_s[kept], x=np.where(kept == 670, "", x[kept]))
    done = piped("run", Path(new).read_text())
    whole = mg.predict(run, data=new).predictions[kept - 500, 0]
    np.testing.assert_allclose(np.array(done.stdout.split(), float), whole, atol=1e-9)


@pytest.mark.parametrize(("gap", "options"), [(",", {}), ("", {"blank_rows": "missing"})])
def test_a_sample_that_lacks_its_stamp_too_is_missing_only_once(gap, options):
    layout = Layout(input_names=("u",), washout=0, horizon=1, sample_interval_s=0.01)
    lines = ["time_s,u", "0.00,1", "0.01,2", gap, "0.03,4", "0.04,5"]
    steps = filter(None, arrivals(layout, lines, {"read": options}))
    assert [step.values[0] for step in steps] == [1, 2, 2, 4, 5]


def test_stamps_that_cannot_be_read_are_pointed_out_once(caplog):
    layout = Layout(input_names=("u",), washout=0, sample_interval_s=0.01)
    assert len(read(layout, "time,u\n" + "".join(f"10:00:{t:02},1\n" for t in range(30)))) == 30
    assert caplog.text.count("no time stamp that can be read") == 1
