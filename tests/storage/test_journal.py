import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgrc_hw.errors import BadInput, InstrumentFault, StorageError
from mgrc_hw.storage.journal import journalled
from mgrc_hw.storage.settings_file import read_settings, write_settings

PLAN = {"seed": 0, "grid": (1.0, 2.0)}


@pytest.fixture
def unfinished(tmp_path):
    with journalled(tmp_path / "job", "job", PLAN) as journal:
        journal.add({"eta": 1.0}, {"error": float("nan")})
    return tmp_path / "job"


def test_a_job_carries_on_and_an_error_says_how(unfinished):
    with journalled(unfinished, "job", PLAN) as journal:
        assert journal.get({"eta": 1.0}) == {"error": None}
        assert journal.get({"eta": 2.0}) is None
    with pytest.raises(InstrumentFault) as caught, journalled(unfinished, "job", PLAN):
        raise InstrumentFault("Unplugged.")
    assert f"--out {unfinished}" in caught.value.__notes__[0]


def test_another_plan_is_refused_and_loses_nothing(unfinished):
    with pytest.raises(BadInput, match="in: seed"), journalled(unfinished, "", PLAN | {"seed": 1}):
        pass
    with journalled(unfinished, "job", PLAN) as journal:
        assert len(journal) == 1


def test_two_jobs_cannot_share_a_folder(unfinished):
    with (
        journalled(unfinished, "job", PLAN),
        pytest.raises(BadInput, match="Another run"),
        journalled(unfinished, "job", PLAN),
    ):
        pass


def test_a_newer_or_damaged_journal_is_refused(unfinished):
    with closing(sqlite3.connect(unfinished / "journal.db")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(BadInput, match="version 1"), journalled(unfinished, "job", PLAN):
        pass
    (unfinished / "journal.db").write_bytes(b"not a database" * 100)
    with pytest.raises(StorageError, match="journal"), journalled(unfinished, "job", PLAN):
        pass


def test_a_job_that_fails_at_once_leaves_nothing(tmp_path):
    with pytest.raises(BadInput), journalled(tmp_path / "job", "job", PLAN):
        raise BadInput("No.")
    assert not (tmp_path / "job").exists()


def test_what_a_killed_attempt_wrote_is_set_aside(unfinished):
    with journalled(unfinished, "job", PLAN) as journal:
        for attempt in "abc":
            journal.fresh("map.csv").write_text(attempt)
    assert sorted(path.read_text() for path in unfinished.glob("*map.csv")) == list("abc")


@given(
    st.dictionaries(
        st.from_regex(r"[a-z_]{1,9}", fullmatch=True),
        st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from(["m-sequence", 'a"b']),
    ),
    st.text(),
)
def test_settings_read_back_exactly(tmp_path_factory, settings, origin):
    path = write_settings(tmp_path_factory.mktemp("settings") / "settings.toml", settings, origin)
    assert read_settings(path) == settings


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_saved_by_notepad_read_the_same(tmp_path, encoding):
    path = tmp_path / "settings.toml"
    path.write_text("# Müller\nversion = 1\n[settings]\neta = 0.5\n", encoding, newline="\r\n")
    assert read_settings(path) == {"eta": 0.5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[settings]\neta = 1", "has no version"),
        ("version = 2\n[settings]", "is version 2"),
        ('version = 1\nbackend = "sim"', "--bench"),
        ("version = 1\n[settings]\neta = 0,5", "decimal point"),
        ("version = 1\n[settings]\neta = [1, 2]", "one number"),
    ],
)
def test_a_wrong_settings_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_settings(tmp_path / "settings.toml")
