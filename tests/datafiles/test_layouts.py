"""Tables as people, scripts and spreadsheets lay them out. Every file holds the same record."""

from pathlib import Path

import numpy as np
import pytest
from openpyxl import Workbook

from mgrc_hw.datafiles import read_signal
from tests.datafiles.record import AB, A, B, assert_is_the_record, commas, rows

TIMED = {
    "a remark under the headings": ("Time (ms),a\n# started\n" + rows("{ms},{a}"), ["a"]),
    "unusual units": ("Time,a,b\nms,Torr,strain\n" + rows("{ms},{a},{b}"), AB),
    "time in the stated steps": ("Sample rate,500\nTime,a\n" + rows("{us},{a}"), ["a"]),
    "whole lines in quotes": ('"t,a,b"\n' + rows('"{s},{a},{b}"'), AB),
    "settings that end in words": (
        "Type,Waveform\nX Scale,1E-3\nX Size,30\nX Unit,s\nY Label,2 V/Div\n\n" + rows("{s},{a}"),
        ["column 2"],
    ),
    "savetxt": ("# t a b\n" + rows("{s:.18e} {a:.18e} {b:.18e}"), AB),
    "savetxt commas": ("# time_ms,a,b\n" + rows("{ms},{a},{b}"), AB),
    "aligned": (
        "  Time (ms)   Channel A   Channel B\n  ---------   ---------   ---------\n"
        + rows("{ms:11} {a:11} {b:11}"),
        ["Channel A", "Channel B"],
    ),
    "spaces and units": ("Time (ms) a (V) b (V)\n" + rows("{ms} {a} {b}"), ["a (V)", "b (V)"]),
    "spaces and decimal commas": (commas(rows("{s} {a} {b}")), ["column 2", "column 3"]),
    "fortran": (rows(" {s:.5E} {a:.5E}").replace("E", "D"), ["column 2"]),
    "pandas": (",time,a,b\n" + rows("{n},{s},{a},{b}"), AB),
    "r": ('"time" "a" "b"\n' + rows('"{n1}" {s} {a} {b}'), AB),
    "origin": ("Time\ta\tb\nms\tV\tV\nrun 1\tdrive\tnode\n" + rows("{ms}\t{a}\t{b}"), AB),
    "slash units": ("t/ms;U/V;I/mA\n" + rows("{ms};{a};{b}"), ["U/V", "I/mA"]),
    "markdown": ("| t (ms) | a | b |\n|---|---|---|\n" + rows("| {ms} | {a} | {b} |"), AB),
    "sheet with margins": (
        ",,,\n,Run 4,,\n,,,\n,Time [ms],a,b\n" + rows(",{ms},{a},{b}") + ",,,\n,Mean,0.1,0.2\n",
        AB,
    ),
    "settings on the right": (
        "a,b,,,\n" + rows("{a},{b},,Gain,10", 0, 1) + rows("{a},{b},,Sample rate (kHz),0.5", 1, 2)
        + rows("{a},{b},,,", 2),
        AB,
    ),
    "settings without headings": (
        "Operator,Li\nGain,10\nSample rate,500\n" + rows("{a},{b}"), ["column 1", "column 2"]
    ),
    "bare numbers above": ("points,rate\n30,500\nt,a\n" + rows("{s},{a}"), ["a"]),
    "rate over one column": ("Sampling rate: 0.5 kHz\nVoltage\n" + rows("{a}"), ["Voltage"]),
    "comma over one column": ("Run 4, 2 January\ndt = 2 ms\n\nU\n" + commas(rows("{a}")), ["U"]),
    "units in cells": ("t,a,b\n" + rows("{ms} ms,{a} V,{b}V"), AB),
    "quoted decimal commas": (
        "t,a,b\n" + rows('"{s}";"{a}";"{b}"').replace(".", ",").replace(";", ","), AB
    ),
    "remark on the first row": (
        "event,t,a\n" + rows("start,{s},{a}", 0, 1) + rows(",{s},{a}", 1), ["a"]
    ),
    "text column first": ("state,t,a,b\n" + rows("on,{s},{a},{b}") + ",,,\n\n", AB),
    "time last": ("a,b,Relative Time\n" + rows("{a},{b},{s}"), AB),
    "newest first": ("time,a\n" + "".join(rows("{s},{a}").splitlines(True)[::-1]), ["a"]),
    "doubled line ends": (("t,a\n" + rows("{s},{a}")).replace("\n", "\r\r\n"), ["a"]),
    "footer and comment": (
        "t,a\n" + rows("{s},{a}", 0, 9) + "# range changed\n" + rows("{s},{a}", 9) + "End\n",
        ["a"],
    ),
    "a line for each channel": (
        "\n".join(",".join(map(str, c)) for c in (["t", *np.arange(30) / 500], ["a", *A])), ["a"]
    ),
    "ngspice": ("Index  time   a   b\n" + "-" * 30 + "\n" + rows("{n}\t{s}\t{a}\t{b}\t"), AB),
    "headings parted otherwise": ("# time (ms), a, b\n" + rows("{ms} {a} {b}"), AB),
    "headings of several words": (
        "Time (ms) Channel A Channel B\n" + rows("{ms} {a} {b}"), ["column 2", "column 3"]
    ),
    "settings over one column": ("Points:,30\nXInc:,2e-3\nUnits,V\n" + rows("{a}"), ["column 1"]),
    "long preamble": (
        "".join(f"Setting {n},{n % 7}\n" for n in range(150)) + "t,a,b\n" + rows("{s},{a},{b}"), AB
    ),
    "a unit of time on its own line": (
        "Sample Interval,2\nTime Unit,ms\nIndex,a\n" + rows("{n},{a}"), ["a"]
    ),
    "a unit of time in a remark": ("# dt = 2000\n# Time unit: us\n" + rows("{a}"), ["column 1"]),
    "a unit of time and a rate": ("Time Unit,ms\nRate,500\nIndex,a\n" + rows("{n},{a}"), ["a"]),
}  # fmt: skip

UNTIMED = {
    "one column": (rows("{a}"), ["column 1"]),
    "one column, decimal commas": (commas(rows("{a}")), ["column 1"]),
    "one column, a title of two words": ("Laser intensity\n" + rows("{a}"), ["Laser intensity"]),
    "one column, doubled line ends": (rows("{a}").replace("\n", "\r\r\n"), ["column 1"]),
    "one line": (rows("{a}").replace("\n", "\t"), ["column 1"]),
    "a printed list": (str(A.tolist()), ["column 1"]),
    "two columns": (rows("{a},{b}"), ["column 1", "column 2"]),
    "count first": ("30\n" + rows("{a} {b}"), ["column 1", "column 2"]),
    "numbered rows": (rows("{n},{a},{b}"), ["column 2", "column 3"]),
    "pandas without names": (",0,1\n" + rows("{n},{a},{b}"), ["0", "1"]),
    "pandas series": (",0\n" + rows("{n},{a}"), ["0"]),
    "a temperature and a target": ("T,t\n" + rows("{a},{b}"), ["T", "t"]),
    "names that are units": ("Trial 3\nV,A\n" + rows("{a},{b}"), ["V", "A"]),
    "a duration": ("delay (ms),b\n" + rows("{a},{b}"), ["delay (ms)", "b"]),
}


@pytest.mark.parametrize("layout", [*TIMED, *UNTIMED])
def test_the_record_is_read_whatever_the_layout(read, layout):
    text, channels = (TIMED | UNTIMED)[layout]
    assert_is_the_record(read(text), channels, timed=layout in TIMED)


def test_units_are_found_in_cells_and_after_a_slash(read):
    assert read(TIMED["units in cells"][0]).units == ["V", "V"]
    assert read(TIMED["slash units"][0]).units == ["V", "mA"]


def test_a_record_shorter_than_its_settings_is_found(read):
    settings = "".join(f"Key {n}\t{n}\t\t{n}\n" for n in range(12))
    text = settings + "X_Value\ta\tX_Value\tb\n" + rows("{s}\t{a}\t{s}\t{b}", 0, 3)
    np.testing.assert_array_equal(read(text).select(AB), np.c_[A, B][:3])


def test_a_sheet_with_whole_lines_in_its_first_column_is_split(tmp_path):
    book = Workbook()
    for line in ("t;a;b\n" + commas(rows("{s};{a};{b}"))).splitlines():
        book.active.append([line])
    book.save(tmp_path / "data.xlsx")
    np.testing.assert_array_equal(read_signal(tmp_path / "data.xlsx").select(AB), np.c_[A, B])


@pytest.mark.parametrize(
    "last", ["0.", "0.0", "0.06,1", "0.06,1.250,", "0.06,1.250,-", "0.06,1.250,2.5"]
)
def test_a_last_line_cut_short_is_left_out(read, last):
    signal = read("t,a,b\n" + rows("{s},{a:.3f},{b:.4e}") + last)
    assert_is_the_record(signal, AB)
    assert any("cut short" in note for note in signal.notes)


@pytest.mark.parametrize("last", ["0.06,1,2", "0.06,,2.5", "0.06,1,nan", "0.06,1\n"])
def test_a_last_line_that_may_be_whole_is_kept(read, last):
    assert len(read("t,a,b\n" + rows("{s},{a},{b}") + last).values) == 31


def test_a_bare_column_name_is_not_taken_letter_by_letter():
    Path("a.csv").write_text("x,y,xy\n0.5,2,7\n0.1,4,8\n0.3,3,6\n")
    signal = read_signal("a.csv")
    assert signal.select("xy").tolist() == signal.on_grid("xy").tolist() == [[7], [8], [6]]
