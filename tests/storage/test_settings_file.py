import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgrc_hw.errors import BadInput
from mgrc_hw.storage.settings_file import chosen_settings, write_settings


@given(
    st.dictionaries(
        st.from_regex(r"[a-z_]{1,9}", fullmatch=True),
        st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from(["m-sequence", 'a"b']),
    ),
    st.text(),
)
def test_settings_read_back_exactly(tmp_path_factory, settings, origin):
    path, seeds = tmp_path_factory.mktemp("settings") / "settings.toml", {"data": 3, "mask": 4}
    write_settings(path, settings, origin, seeds)
    assert chosen_settings(path) == (settings, seeds)
    assert chosen_settings(path, seed=1, mask_seed=2)[1] == {"data": 1, "mask": 2}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_saved_by_notepad_read_the_same(tmp_path, encoding):
    path = tmp_path / "settings.toml"
    path.write_text("# Müller\nversion = 1\n[settings]\neta = 0.5\n", encoding, newline="\r\n")
    assert chosen_settings(path)[0] == {"eta": 0.5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[settings]\neta = 1", "has no version"),
        ("version = 3\n[settings]", "is version 3"),
        ('version = 1\nbackend = "sim"', "goes with bench="),
        ("version = 1\n[settings]\neta = 0,5", "decimal point"),
        ("version = 1\n[settings]\neta = [1, 2]", "one number"),
    ],
)
def test_a_wrong_settings_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(BadInput, match=cause):
        chosen_settings(tmp_path / "settings.toml")
