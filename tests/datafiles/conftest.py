import pytest

from mgrc_hw.datafiles import read_signal
from mgrc_hw.errors import on_command_line


@pytest.fixture(autouse=True)
def messages_as_a_shell_shows_them():
    token = on_command_line.set(True)
    yield
    on_command_line.reset(token)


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
