import sqlite3
from contextlib import closing

import pytest

from mgrc_hw.errors import BadInput, InstrumentFault, StorageError
from mgrc_hw.storage.journal import journalled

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
    assert f"out={str(unfinished)!r}" in caught.value.__notes__[0]


def test_another_plan_is_refused_and_loses_nothing(unfinished):
    with pytest.raises(BadInput, match="in: seed"), journalled(unfinished, "", PLAN | {"seed": 1}):
        pass
    with journalled(unfinished, "job", PLAN) as journal:
        assert len(journal) == 1


def test_a_job_carries_on_after_its_board_was_flashed_with_protocol_2(tmp_path):
    plan = {"bench": {"identity": "ATmega328P with firmware protocol 1"}}
    with journalled(tmp_path / "job", "job", plan) as journal:
        journal.add({"eta": 1.0}, {"error": 0.5})
    with journalled(tmp_path / "job", "job", {"bench": {"identity": "ATmega328P"}}) as journal:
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
