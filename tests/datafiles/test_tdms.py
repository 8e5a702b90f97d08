import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

from mgrc_hw.datafiles import read_signal
from mgrc_hw.errors import BadInput
from tests.datafiles.record import AB, A, B, assert_is_the_record

START = np.datetime64("2024-01-01T00:00:00.000000")
MS = np.timedelta64(1, "ms")


def channel(name, values, group="g", **timing):
    usual = {"increment": 0.002, "start_time": START, "start_offset": 0.0}
    properties = {f"wf_{key}": value for key, value in (usual | timing).items()}
    return ChannelObject(group, name, values, properties | {"unit_string": "V"})


def written(*segments):
    with TdmsWriter("a.tdms") as file:
        for segment in segments:
            file.write_segment(segment)
    return "a.tdms"


def test_groups_and_rates_are_chosen_not_mixed():
    path = written([channel("a", A), channel("b", B, increment=0.02)], [channel("a", A, "two")])
    with pytest.raises(BadInput, match="group=NAME: g, two"):
        read_signal(path)
    with pytest.raises(BadInput, match=r"b \(0.02 s.*variable="):
        read_signal(path, group="g")
    signal = read_signal(path, group="g", variable="b")
    np.testing.assert_array_equal(signal.select(["b"])[:, 0], B)
    assert (signal.sample_interval_s, signal.units) == (0.02, ["V"])


@pytest.mark.parametrize(
    "late",
    [
        {"start_time": START + 20 * MS},
        {"start_offset": 0.02},
        {"start_offset": 20.0, "increment": 2.0, "xunit_string": "ms"},
    ],
)
def test_channels_that_start_apart_are_aligned(late):
    signal = read_signal(written([channel("u", A[:25]), channel("y", A[10:], **late)]))
    np.testing.assert_array_equal(signal.select(["u", "y"]), np.c_[A, A][10:25])
    assert "aligned" in signal.notes[0]


def test_channels_that_share_no_time_are_refused():
    with pytest.raises(BadInput, match=r"y \(0.002 s, from 5 s"):
        read_signal(written([channel("u", A), channel("y", B, start_offset=5.0)]))


def test_the_skew_of_a_multiplexer_moves_nothing():
    assert_is_the_record(
        read_signal(written([channel("a", A), channel("b", B, start_offset=1e-4)])), AB
    )


def test_the_interval_goes_by_its_unit():
    path = written([channel("a", A, increment=2.0, xunit_string="ms")])
    assert_is_the_record(read_signal(path), ["a"])
    path = written([channel("a", A, increment=2.0, xunit_string="ticks")])
    with pytest.raises(BadInput, match=r"'ticks'.*time_unit="):
        read_signal(path)
    assert_is_the_record(read_signal(path, time_unit="ms"), ["a"])
    assert_is_the_record(read_signal(path, interval_s=0.002), ["a"])


@pytest.mark.parametrize("step", [0.02, 0.0021])
def test_a_change_of_rate_is_uneven(step):
    signal = read_signal(written([channel("a", A[:15])], [channel("a", A[15:], increment=step)]))
    assert signal.sample_interval_s is None
    np.testing.assert_allclose(np.diff(signal.time_s), [0.002] * 15 + [step] * 14)
    with pytest.raises(BadInput, match="uneven"):
        signal.select(["a"])


@pytest.mark.parametrize("start", [START, START + 30 * MS])
def test_blocks_that_follow_each_other_are_one_record(start):
    path = written([channel("a", A[:15])], [channel("a", A[15:], start_time=start)])
    assert_is_the_record(read_signal(path), ["a"])


def test_a_pause_between_blocks_is_a_gap():
    path = written([channel("a", A[:15])], [channel("a", A[15:], start_time=START + 36 * MS)])
    assert np.flatnonzero(np.isnan(read_signal(path).on_grid(["a"]))).tolist() == [15, 16, 17]
