"""One short record, to be written in any layout."""

import numpy as np
import pytest

AB = ["a", "b"]
A = np.round(np.sin(np.arange(30) * 1.7 + 1) * 3, 3)
B = np.round(np.cos(np.arange(30) * 0.9) / 2 + 0.125, 4)


def rows(pattern, start=0, stop=30):
    """Rows 2 ms apart, with the fields n, n1, s, ms, us, a and b."""
    return "".join(
        pattern.format(n=n, n1=n + 1, s=n / 500, ms=2 * n, us=2000 * n, a=A[n], b=B[n]) + "\n"
        for n in range(start, stop)
    )


def commas(text):
    return text.replace(".", ",")


def assert_is_the_record(signal, channels, *, timed=True):
    assert signal.channels == channels
    np.testing.assert_allclose(signal.select(channels), np.c_[A, B][:, : len(channels)])
    assert signal.sample_interval_s == (pytest.approx(0.002) if timed else None)
