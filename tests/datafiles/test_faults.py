"""Nothing missing, spoilt or ambiguous gets through in silence."""

import numpy as np
import pytest

from mgrc_hw.datafiles import read_signal, table
from mgrc_hw.errors import BadInput

U = np.round(np.sin(np.arange(12) * 2.0 + 1), 3)


def spoilt(at, cell):
    rows = [f"{n / 10},{cell if n == at else u},{n * n % 5}\n" for n, u in enumerate(U)]
    return "time,Drive (V),y\n" + "".join(rows)


@pytest.mark.parametrize("at", [0, 5, 11])
@pytest.mark.parametrize("cell", ["", "NaN", "inf", "-∞", "#DIV/0!", "oops", "9.9E+37", "1_0"])
def test_a_bad_cell_is_refused_by_row_and_column(read, at, cell):
    signal = read(spoilt(at, cell))
    assert signal.values.shape == (12, 2)
    assert any(f"Row {at + 2}," in note for note in signal.notes)
    with pytest.raises(BadInput, match=rf"data.csv: Row {at + 2}, column 'Drive \(V\)'"):
        signal.select(["drive"])
    assert signal.select(["y"]).shape == (12, 1)


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("1.5\n2.5\n\n3.5\n0.5\n", 3),
        ("1.5\n2.5\nsensor off\n3.5\n0.5\n", 3),
        ("v\n1.5\n2.5\n3.5\nnan\n", 5),
        ('v\n""\n1.5\n2.5\n3.5\n', 2),
        ("v\nabout 1.25\n1.5\n2.5\n3.5\n", 2),
        ("v\nn/a\n1.5\n2.5\n3.5\n", 2),
        ("a,b\n1.5,2\nnan,nan\n0.5,1\n3,1\n", 3),
        ("a,b\noops,2\n1.5,7\n0.5,1\n3,1\n", 2),
        ("a,b\n1.5,2\n1.5,7\n0.5,1\noops,1\n", 5),
    ],
)
def test_what_could_be_a_missing_sample_is_never_dropped(read, text, row):
    with pytest.raises(BadInput, match=f"Row {row},"):
        read(text).select([1])


def test_blank_rows_follow_the_option(read):
    assert read("1.5\n\n2.5\n0.5\n", blank_rows="skip").values.tolist() == [[1.5], [2.5], [0.5]]
    text = "a,b\n1.5,2\n0.5,1\n,\n3,1\n"
    assert "Row 4 was blank and left out." in read(text).notes
    assert np.isnan(read(text, blank_rows="missing").values[2]).all()


def test_a_column_left_blank_is_noted(read):
    assert read("u,y,z\n3,,1\n1,,2\n").notes == ["Nothing stands under: y."]


def test_a_short_column_gives_both_lengths(read):
    with pytest.raises(BadInput, match=r"Row 4, column 'y'.*lengths differ: 2 samples against 5"):
        read("u,y\n3,1\n1,2\n4,\n1,\n5,\n").select(["u", "y"])


def test_the_grid_takes_missing_values_but_not_words(read):
    assert np.flatnonzero(np.isnan(read(spoilt(3, "n/a")).on_grid([2]))).tolist() == [3]
    assert np.isnan(read(spoilt(3, "-99.99"), missing="-99.99").on_grid([2])[3, 0])
    with pytest.raises(BadInput, match=r"Row 5.*'1\.2\.3'"):
        read(spoilt(3, "1.2.3")).on_grid([2])


@pytest.mark.parametrize(
    ("text", "message", "options", "first"),
    [
        ("12,5\n7,25\n9,5\n", "decimal=comma", {"decimal": "comma"}, [12.5]),
        ("12,5\n7,25\n9,5\n", "separator=comma", {"separator": "comma"}, [12, 5]),
        ("a\tb\n1,234\t2,500\n1,100\t3,000\n", "decimal=point", {"decimal": "point"}, [1234, 2500]),
        ("a;b\n1.234;987\n1.100;3\n", "Row 2 has 1.234", {"decimal": "comma"}, [1234, 987]),
        ("date,v\n01/02/2024,4\n02/02/2024,1\n", "dates=dmy", {"dates": "dmy"}, [4]),
        ("time (ticks),v\n0,4\n5,1\n", "time_unit=", {"time_unit": "us"}, [4]),
        ("t,a,t,b\n0,4,0,2\n1,3,2,1\n2,5,4,6\n", "different rates", {"time": "1"}, [4, 2]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, text, message, options, first):
    with pytest.raises(BadInput, match=message):
        read(text)
    assert read(text, **options).values[0].tolist() == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("time,v\n", "no rows of numbers"),
        ("\0\1\2\3" * 50, "neither text nor"),
        (spoilt(4, "1,234.5"), "Row 6 has more cells"),
        (spoilt(0, "1,234.5"), "Row 2 has more cells"),
        (spoilt(4, "").replace(",", " ").replace(" (V)", ""), "Row 6 has 2 of the 3 cells"),
        (spoilt(4, '"0.5'), "quote near row"),
        ("t,v\n0,1,1,5\n0,2,2,25\n0,3,7,5\n", "both decimals and columns"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("\u22121.5", -1.5),
        ('"1,234.5"', 1234.5),
        ("1'234.5", 1234.5),
        ("(2.5)", -2.5),
        ("2.5-", -2.5),
        ("250 mV", 0.25),
        ("\uff11\uff12", 12),
        ("+.5E+01", 5),
    ],
)
def test_numbers_are_read_as_people_type_them(read, cell, value):
    assert read(spoilt(2, cell)).select([2])[2, 0] == value


def test_columns_go_by_name_or_by_their_number_in_the_file(read):
    signal = read(spoilt(None, ""))
    assert {signal.index(name) for name in (" DRIVE  (v) ", "drive", "2", 2, "column 2")} == {0}
    with pytest.raises(BadInput, match=r"1 = time, 2 = Drive \(V\), 3 = y"):
        signal.index("z")
    with pytest.raises(BadInput, match="time=none"):
        signal.index(1)
    assert read(spoilt(None, ""), time="none").index(1) == 0


def test_a_name_comes_before_a_number_and_must_be_unique(read):
    signal = read("x-axis,1,2,v,V,w,w\nsecond,V,V,V,V,V,V\n0,1,2,3,4,5,6\n1,1,2,3,4,5,6\n")
    assert [signal.index(name) for name in ("2", 2, "column 2", "v", "V")] == [1, 0, 0, 2, 3]
    with pytest.raises(BadInput, match="6 = w, 7 = w"):
        signal.index("w")


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("12,5\n7,05\n9,5\n", [12.5]),
        ("12,5\n7\n9,5\n3\n", [12.5]),
        ("Voltage\n12,5\n7,25\n", [12.5]),
        ("12,5\n7,120\n9,64\n", [12, 5]),
        ("12,5\n7,-3\n9,64\n", [12, 5]),
        ("u,y\n12,5\n7,25\n", [12, 5]),
        ("".join(f"{1000 + 10 * n},{512 - n}\n" for n in range(9)), [512]),
    ],
)
def test_the_numbers_themselves_often_show_what_a_comma_means(read, text, first):
    assert read(text).values[0].tolist() == first


def test_wildcards_and_ranges_leave_out_the_input_and_empty_channels(read):
    signal = read("t,8_V[V],8_I[A],9_V[V],9_I[A],10_V[V]\n0,1,2,3,nan,5\n1,1,2,3,nan,5\n")
    assert signal.matching(["*_v[v]"], besides=["8_V"]) == [4, 6]
    assert signal.matching(["10_V", "*_V", "1-6"]) == [6, 2, 4, 3]
    assert signal.matching([]) == []
    with pytest.raises(BadInput, match="No channel with values matches"):
        signal.matching(["9_I*"])


def test_the_first_row_can_be_stated(read):
    signal = read("Rate\n1000\nv\n1.5\n2.5\n", first_row="4")
    assert (signal.channels, signal.values.tolist(), signal.row(1)) == (["v"], [[1.5], [2.5]], 5)


@pytest.mark.parametrize(
    "options",
    [
        {"colour": "red"},
        {"path": "x"},
        {"decimal": "dot"},
        {"interval_s": "0"},
        {"interval_s": "nan"},
        {"first_row": "1.5"},
        {"time_unit": "V"},
        {"encoding": "klingon"},
    ],
)
def test_a_wrong_option_is_refused(saved, options):
    with pytest.raises(BadInput, match=next(iter(options))):
        read_signal(saved("1\n2\n"), **options)


def test_a_missing_file_and_a_folder_are_sentences(tmp_path):
    with pytest.raises(BadInput, match=r"gone\.csv: .*Check the path"):
        read_signal(tmp_path / "gone.csv")
    with pytest.raises(BadInput, match="folder"):
        read_signal(tmp_path)


def test_the_size_limits_are_enforced(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_VALUES", 30)
    with pytest.raises(BadInput, match="limit of 30 values"):
        read(spoilt(None, ""))
    monkeypatch.setattr(table, "MAX_FILE_BYTES", 100)
    with pytest.raises(BadInput, match="MB, and the limit is"):
        read(spoilt(None, ""))


def test_a_fault_far_down_a_long_file_has_the_right_row(read):
    lines = [f"{n},{n % 7}.5" for n in range(30_000)]
    lines[25_000] = "25000,oops"
    signal = read("time;v\n\n" + "\n".join(lines).replace(",", ";").replace(".", ","))
    assert signal.values[-1, 0] == 29_999 % 7 + 0.5
    with pytest.raises(BadInput, match="Row 25003,"):
        signal.select(["v"])


@pytest.mark.parametrize("separator", [";", " "])
def test_a_long_file_may_change_its_style_far_down(read, separator):
    rows = [f"{n};0;ok" for n in range(25_000)]
    rows[3000] = "3000;2,5;ok"
    rows[12_000] = '12000;"1,5";ok'
    rows.insert(20_000, "")
    signal = read("\n".join(["time;v;state", *rows]).replace(";", separator))
    v = signal.select(["v"])[:, 0]
    assert (len(v), v[3000], v[12_000], v.sum()) == (25_000, 2.5, 1.5, 4)
    assert signal.row(24_999) == 25_002


@pytest.mark.parametrize("cell", ["", "nan", "-inf", "1_0", "0x1A", "1D2", " +.5 ", "2#3", "1,5"])
@pytest.mark.parametrize("separator", ["\t", " "])
def test_a_cell_reads_the_same_far_down_a_file_of_plain_numbers(read, separator, cell):
    lines = ["0.5", "-1.25"] * 1000
    lines[5] = lines[1500] = cell
    signal = read("\n".join(lines), separator=separator)
    assert len(signal.values) == 2000
    np.testing.assert_array_equal(signal.values[1500], signal.values[5])


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_too_few_headings_are_refused_or_left_off(read, separator):
    text = spoilt(None, "").replace("time,Drive (V),y", "a(V),b(V)").replace(",", separator)
    with pytest.raises(BadInput, match=r"2 headings stand over 3 columns.*first_row=2"):
        read(text)
    signal = read(text, first_row=2)
    assert (signal.channels, signal.sample_interval_s) == (["column 2", "column 3"], 0.1)


def test_a_remark_over_two_lines_leaves_the_rows_their_numbers(read):
    signal = read('t,v,note\n0,1.5,"first\ntry"\n1,2.5,\n2,,\n3,0.5,\n')
    with pytest.raises(BadInput, match="Row 5,"):
        signal.select(["v"])


def test_a_row_too_long_is_found_wherever_it_is(read):
    lines = ["1.5,2.5"] * 270_000
    lines[262_144] = "1,500.5,2.5"
    with pytest.raises(BadInput, match="Row 262145 has more cells"):
        read("\n".join(lines))
