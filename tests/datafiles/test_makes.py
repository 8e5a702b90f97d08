"""Text as each make of instrument saves it. Every file holds the same record."""

import pytest

from mgrc_hw.datafiles import read_signal
from mgrc_hw.errors import BadInput
from tests.datafiles.record import AB, assert_is_the_record, commas, rows


def beside(settings, pattern):
    lines = rows(pattern).splitlines()
    settings = settings + [",,"] * (len(lines) - len(settings))
    return "".join(f"{left},{line}\n" for left, line in zip(settings, lines, strict=True))


def lvm_segment(start, stop):
    return (
        f"\t\nChannels\t2\t\t\nSamples\t{stop - start}\t{stop - start}\t\n"
        "Date\t2020/01/02\t2020/01/02\t\nTime\t09:51:40.72\t09:51:40.72\t\n"
        "Y_Unit_Label\tVolts\tVolts\t\nX_Dimension\tTime\tTime\t\n"
        f"X0\t{start / 500}\t{start / 500}\t\n"
        "Delta_X\t0.002\t0.002\t\n***End_of_Header***\t\t\t\nX_Value\tai0\tai1\tComment\n"
    )


LVM = "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\n***End_of_Header***\t\n"
TEK = ["Record Length,3.0e+01,", "Sample Interval,2.0e-03,", "Trigger Point,1.5e+01,", ",,"]
TEK += ["Source,CH1,", "Vertical Units,V,", "Horizontal Units,s,", "Yzero,0.0,", "Probe Atten,1,"]
DPO = ['"Record Length",30,"Points"', '"Sample Interval",2e-3,s', '"Trigger Time",0.1,s', '"",,']
HALVES = [beside(DPO, pattern).splitlines() for pattern in ("{s},{a}", "{s},{b}")]
CH = ["CH1", "CH2"]

MAKES = {
    "tektronix tds": (beside(TEK, "  {s:.9f},   {a:.5f},"), ["CH1"]),
    "tektronix dpo": (beside(DPO, "{s:e},{a}"), ["column 5"]),
    "tektronix side by side": (
        "\n".join(map("{},,{}".format, *HALVES)),
        ["column 5", "column 11"],
    ),
    "tektronix mdo": (
        "Model,MDO3024\nFirmware Version,1.22\n\nWaveform Type,ANALOG,\nHorizontal Units,s,\n"
        "Sample Interval,0.002,\nProbe Attenuation,1,10\nVertical Units,V,V\n,,\nLabel,,\n"
        "TIME,CH1,CH2\n" + rows("{s:e},{a},{b}") + "\n",
        CH,
    ),
    "tektronix dat": ("30\n2.0e-03\n15\n0.37\n" + rows("{a}"), ["column 1"]),
    "biopac": (
        "a.acq\n2 msec/sample\n2 channels\nECG\nmV\nResp\nVolts\nmilliSec\tCH1\tCH2\t\n\t30\t30\t\n"
        + rows("{ms}\t{a}\t{b}\t"),
        CH,
    ),
    "counts without time": ("Rate,500\nCH1,CH2\n30,30\n" + rows("{a},{b}"), CH),
    "the screen's unit and a rate": (
        "Horizontal Units,us\nSample Rate,500\nTime,a\n" + rows("{s},{a}"), ["a"]
    ),
    "lecroy": (
        "LECROYWR64Xi,12345,Waveform\nSegments,1,SegmentSize,30\n"
        "Segment,TrigTime,TimeSinceSegment1\n#1,12-Mar-2015 10:00:00,0\nTime,Ampl\n"
        + rows("{s},{a}"),
        ["Ampl"],
    ),
    "siglent": (
        "Record Length,Analog:30\nSample Interval,CH1:0.002 CH2:0.002\nVertical Units,CH1:V,CH2:V\n"
        "Source,CH1,CH2\nSecond,Volt,Volt\n" + rows("{s},{a},{b}"),
        CH,
    ),
    "siglent value": ("Source,CH1,CH2\nSecond,Value,Value\n" + rows("{s},{a},{b}"), CH),
    "siglent beside": (
        "Record Length,30,,Source,CH1,CH2\nSample Interval,0.002,,Second,Volt,Volt\n"
        + beside(["Vertical Unit,CH1:V,", "Horizontal Scale,0.01,"], "{s},{a},{b}"),
        CH,
    ),
    "rohde": ("in s,C1 in V,C2 in V\n" + rows("{s:E},{a:E},{b:E}"), ["C1 in V", "C2 in V"]),
    "hameg": ("[s],CH1[V],CH2[V]\n" + rows("{s},{a},{b}"), ["CH1[V]", "CH2[V]"]),
    "rigol index": (
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-3e-2,2e-3\n" + rows("{n},{a},{b},"),
        CH,
    ),
    "rigol time": ("X,CH1,CH2,\nSecond,Volt,Volt,\n" + rows("{s},{a},{b},"), CH),
    "rigol tinc": ("CH1V,CH2V,t0 =-0.03s, tInc = 0.002s,\n" + rows("{a},{b},,"), ["CH1V", "CH2V"]),
    "yokogawa": (
        '"Header Size",9\n"Model Name","DLM2000"\n"TraceName","CH1 ","CH2 "\n"BlockSize",30,30\n'
        '"VUnit","V ","V "\n"SampleRate",500.0,500.0\n"HResolution",2.0E-03,2.0E-03\n'
        '"HUnit","s ","s "\n"Date","2020/01/02","2020/01/02"\n"Time","10:00:00.1","10:00:00.1"\n\n'
        + rows(",{a},{b}"),
        CH,
    ),
    "gw instek": (
        "Memory Length,30,\nSource,CH1,\nVertical Units,V,\nSampling Period,2.0e-03,\n"
        "Waveform Data,\n" + rows("{a},"),
        ["Waveform Data"],
    ),
    "gw instek two channels": (
        "Memory Length,30,Memory Length,30,\nSource,CH1,Source,CH2,\n"
        "Sampling Period,2e-3,Sampling Period,2e-3,\nWaveform Data,,Waveform Data,,\n"
        + rows("{s},{a},{s},{b},"),
        ["column 2", "column 4"],
    ),
    "gw instek with time": (
        "Trigger Level,-12.0mV,\nSource,CH1,\nSampling Period,2.000E-03,\n"
        "Time,02-Jan-20 10:00:00,\nMode,Detail,\nWaveform Data,\n" + rows("{s:e},{a},"),
        ["CH1"],
    ),
    "siglent with the screen's unit": (
        "Horizontal Units,us,,,\nSource,CH1\nSecond,Volt\n" + rows("{s: .11f},{a}"), ["CH1"]
    ),
    "hantek": ("#timebase=2(ps)\n,#voltbase=1(uV)\n#size=30\n" + rows("{s},{a}"), ["column 2"]),
    "time beyond the values": (
        "x-axis,1,2\nsecond,Volt,Volt\n-2E-03,,\n" + rows("{s},{a},{b}") + "0.06,,\n", ["1", "2"]
    ),
    "logger with padded signs": (
        "Number,Date&Time,a,b\nNO.,Time,V,V\n"
        + rows("{n1},2020/01/02 10:00:{s:06.3f},{a:=+8.3f},{b:=+9.4f}"),
        AB,
    ),
    "multimeter": ("Sample interval:,0.002\nReading #,a\n" + rows("{n1},{a}"), ["a"]),
    "traces of a simulator": ("in X,a,out X,b\n" + rows("{s},{a},{s},{b}"), AB),
    "owon": (
        "Channel    :,CH1\nFrequency  :,F=1.000kHz\nTime interval :,2.00000mS\n\n"
        "index,CH1_Voltage(mV)\n" + rows("{n1},{a}"),
        ["CH1_Voltage(mV)"],
    ),
    "keysight numbered": ("x-axis,1,2\nsecond,Volt,Volt\n" + rows("{s},{a},{b}"), ["1", "2"]),
    "keysight one channel": ("x-axis,1\nsecond,Volt\n" + rows("{s},{a}"), ["1"]),
    "digilent": (
        "#Digilent WaveForms\n#Sample rate: 500Hz\n#Trigger: Level: 0 V, Hyst.: Auto\n\n"
        "Time (s),Channel 1 (V),Channel 2 (V)\n" + rows("{s},{a},{b}"),
        ["Channel 1 (V)", "Channel 2 (V)"],
    ),
    "moku": ("% Moku:Go\n% Acquired 2020-01-02\n% Time (s), a, b\n" + rows("{s}, {a}, {b}"), AB),
    "picoscope german": (
        "Zeit;Kanal A;Kanal B\n(µs);(V);(mV)\n\n" + commas(rows("{us:.2f};{a};{b}")),
        ["Kanal A", "Kanal B"],
    ),
    "chinese": ("时间(毫秒),电压,电流\n" + rows("{ms},{a},{b}"), ["电压", "电流"]),
    "lvm segments": (
        LVM + lvm_segment(0, 15) + rows("\t{a}\t{b}", 0, 15)
        + lvm_segment(15, 30) + rows("\t{a}\t{b}", 15),
        ["ai0", "ai1"],
    ),
    "lvm with a comment": (
        LVM + lvm_segment(0, 30) + rows("{s}\t{a}\t{b}\tfirst try", 0, 1)
        + rows("{s}\t{a}\t{b}", 1),
        ["ai0", "ai1"],
    ),
    "labview chart": (
        "Time - Plot 0\tAmplitude - Plot 0\tTime - Plot 1\tAmplitude - Plot 1\n"
        + rows("{s}\t{a}\t{s}\t{b}"),
        ["Amplitude - Plot 0", "Amplitude - Plot 1"],
    ),
    "labview waveform": (
        "waveform\t[0]\nt0\t02/01/2020  10:00:00.000\ndelta t\t0.002000\n\ntime\tY[0]\n"
        + rows("02/01/2020  10:00:{s:09.6f}\t{a}"),
        ["Y[0]"],
    ),
    "daqami": (
        '"Device: USB-1608"\n"Scan Rate: 500"\n"Sample","Date/Time","a","b"\n'
        + rows('"{n1}","1/2/2020 1:00:{s:06.3f} PM","{a}","{b}"'),
        AB,
    ),
    "date and clock": ("No.,Date,Time,a,b\n" + rows("{n1},2020/01/02,10:00:{s:06.3f},{a},{b}"), AB),
    "campbell": (
        '"TOA5","rig","CR1000"\n"TIMESTAMP","RECORD","a","b"\n'
        '"TS","RN","mV","mV"\n"","","Smp","Smp"\n'
        + rows('"2020-01-02 10:00:{s:06.3f}",{n},{a},{b}'),
        AB,
    ),
    "arduino monitor": (rows("10:00:{s:06.3f} -> {a} {b}"), ["column 3", "column 4"]),
    "arduino monitor, commas": (rows("10:00:{s:06.3f} -> {a},{b}"), ["column 3", "column 4"]),
    "arduino monitor, headed": ("09:59:58.000 -> a, b\n" + rows("10:00:{s:06.3f} -> {a}, {b}"), AB),
    "arduino monitor, its own clock": (
        "10:00:00.000 -> millis,a\n" + rows("10:00:00.{n:03} -> {ms},{a}"), ["a"]
    ),
    "terminal across a reset": ("\0\0t,a,b\n" + rows("{s},{a},{b}", 0, 9) + "\0t,a,b\n"
        + rows("{s},{a},{b}", 9) + "\0" * 500, AB),
    "campbell, one channel": (
        '"TOA5","rig","logger"\n"TIMESTAMP","RECORD","a"\n"TS","RN","mV"\n"","","Smp"\n'
        + rows('"2020-01-02 10:00:{s:06.3f}",{n},{a}'),
        ["a"],
    ),
    "campbell, under a title": (
        'Run 4\nTOA5,rig\nTIMESTAMP,RECORD,a,b\nTS,RN,W/m^2,arb\n,,Avg,Smp\n'
        + rows('2020-01-02 10:00:{s:06.3f},{n},{a},{b}'),
        AB,
    ),
    "russian": ("Время (мс);Напряжение;Ток\n" + rows("{ms};{a};{b}"), ["Напряжение", "Ток"]),
    "arduino millis": ("Starting...\nmillis,a,b\n" + rows("{ms},{a},{b}"), AB),
    "ltspice": ("time\tV(in)\tV(out)\n" + rows("{s:e}\t{a:e}\t{b:e}"), ["V(in)", "V(out)"]),
}  # fmt: skip


@pytest.mark.parametrize("make", MAKES)
def test_the_record_is_read_whatever_the_make(read, make):
    text, channels = MAKES[make]
    assert_is_the_record(read(text), channels)


def test_bare_settings_that_give_another_length_are_refused(read):
    text = "2500\n2.0e-03\n1250\n0.37\n" + rows("{a}")
    with pytest.raises(BadInput, match=r"30 samples follow, not 2,500.*first_row=5"):
        read(text)
    assert_is_the_record(read(text, first_row="5"), ["column 1"], timed=False)
    assert len(read(text, first_row="1").values) == 34


@pytest.mark.parametrize("first", [11, 8])
def test_a_whole_number_that_equals_the_length_by_chance_is_a_sample(read, first):
    assert len(read(f"{first}\n3\n5\n0\n" + "7\n2\n" * 4).values) == 12


def test_the_unit_of_a_scopes_screen_is_not_trusted(read):
    settings = "Horizontal Units,us\nSample Interval,0.002\n"
    text = settings + "Time,a\n" + rows("{s},{a}")
    with pytest.raises(BadInput, match=r"us, may be only the screen.*time_unit=s"):
        read(text)
    assert_is_the_record(read(text, time_unit="s"), ["a"])
    untimed = read(settings + "a,b\n" + rows("{a},{b}"))
    assert_is_the_record(untimed, AB, timed=False)
    assert any("interval_s=" in note for note in untimed.notes)


def test_one_channel_under_another_is_not_joined_to_it(read):
    with pytest.raises(BadInput, match="Another channel starts at row 32"):
        read("#CHANNEL:CH1\n" + rows("{a}") + "#CHANNEL:CH2\n" + rows("{b}"))


@pytest.mark.parametrize(
    ("make", "units"),
    [
        ("tektronix tds", ["V"]),
        ("yokogawa", ["V", "V"]),
        ("picoscope german", ["V", "mV"]),
        ("lvm segments", ["Volts", "Volts"]),
        ("campbell, one channel", ["mV"]),
        ("ltspice", ["", ""]),
    ],
)
def test_units_are_found_wherever_they_are_written(read, make, units):
    assert read(MAKES[make][0]).units == units


@pytest.mark.parametrize(
    ("make", "encoding"),
    [
        ("picoscope german", "cp1252"),
        ("picoscope german", "utf-8-sig"),
        ("picoscope german", "utf-16"),
        ("russian", "cp1251"),
        ("chinese", "gbk"),
        ("chinese", "utf-8"),
    ],
)
def test_the_encoding_does_not_matter(saved, make, encoding):
    text, channels = MAKES[make]
    signal = read_signal(saved(text, encoding=encoding))
    assert signal.channels == channels
    assert signal.sample_interval_s == pytest.approx(0.002)


def test_a_guessed_encoding_is_stated_and_can_be_overruled(saved):
    path = saved("Napětí,Síla\n" + rows("{a},{b}"), encoding="cp1250")
    assert any("encoding=" in note for note in read_signal(path).notes)
    signal = read_signal(path, encoding="cp1250")
    assert (signal.channels, signal.notes) == (["Napětí", "Síla"], [])


def test_a_loggers_record_number_is_named(read):
    assert any("numbered in RECORD" in note for note in read(MAKES["campbell"][0]).notes)
    assert read(MAKES["campbell, one channel"][0], time="none").channels == ["RECORD", "a"]


def test_a_monitors_whole_numbers_are_not_one_with_a_decimal_comma(read):
    signal = read("10:00:00.000 -> Ready\n" + rows("10:00:{s:06.3f} -> 512,{n1}"))
    assert signal.values[4].tolist() == [512, 5]


def test_a_zero_byte_does_not_join_two_numbers(read):
    with pytest.raises(BadInput, match="Row 10,"):
        read(rows("{a};{b}", 0, 9) + "1\x002;3\n" + rows("{a};{b}", 10)).select([1])
