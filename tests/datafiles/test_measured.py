import numpy as np
import pytest

from mgrc_hw.datafiles import read_signal


@pytest.mark.parametrize(
    ("name", "shape", "interval_s", "first"),
    [
        ("labfiles/rigol_ds1054z.csv", (1200, 4), 5e-10, 3.28),
        ("labfiles/keysight_scope_0.csv", (2000, 2), 1e-9, -0.00040201),
        ("labfiles/tektronix_mso64.csv", (50_000, 1), 4e-11, -0.148),
        ("labfiles/matlab_v5_tek_mso64.mat", (50_000, 1), 4e-11, -0.148),
        ("labfiles/picoscope_2ch.csv", (7817, 2), 2.56e-6, 0.00012207),
        ("labfiles/scope_semicolon_noheader.csv", (8333, 1), 1.2e-9, 0.6),
        ("labfiles/labview_decimal_comma.lvm", (10, 2), 3.90625e-5, 0.914018),
        ("labfiles/ni_daqmx_raw.tdms", (2000, 7), 2e-5, -0.18402661),
        ("beam/chaotic.csv", (4096, 3), 1 / 64, -0.18681),
        ("beam/chaotic_2khz.mat", (8192, 3), 1 / 2048, 0.487857983),
        ("reservoirs/nanowire.txt", (3000, 32), 0.20007, 0.88851559),
        ("series/mauna_loa_co2_weekly.csv", (2284, 1), 7 * 86400, 316.1),
        ("series/santafe_laser.txt", (10_093, 1), None, 86),
        ("series/silverbox.npz", (131_072, 2), None, 0.00577562),
        ("dynacards/cards.csv", (1500, 4), None, 1),
        ("cycles/BasicMotions_TEST.ts", (4000, 6), None, -0.740653),
    ],
)
def test_measured_files_give_their_known_readings(lab_data, name, shape, interval_s, first):
    signal = read_signal(lab_data / name)
    assert signal.values.shape == shape
    assert signal.sample_interval_s == (interval_s and pytest.approx(interval_s, rel=1e-4, abs=0))
    column = signal.on_grid(signal.channels[:1])
    assert column[0, 0] == pytest.approx(first, rel=1e-6)
    assert np.isnan(column).sum() == (59 if "mauna" in name else 0)
