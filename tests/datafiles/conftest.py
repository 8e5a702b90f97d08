import pytest

from mgrc_hw.datafiles import read_signal


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture
def read(saved):
    return lambda text, **options: read_signal(saved(text), **options)
