"""Whatever a task does to the user's own files, they are put back."""

import os

import pytest
from support.command import write_files

from airflow_chaos.errors import ChaosError
from airflow_chaos.stack import outside
from airflow_chaos.stack.outside import OutsideFiles, signature


def contents(folder):
    return {str(it.relative_to(folder)): it.is_file() and it.read_text() for it in folder.rglob("*")}


@pytest.fixture
def data(tmp_path):
    return write_files(tmp_path / "data", {"a.csv": "a", "b.csv": "b", "incoming/c.csv": "c"})


@pytest.fixture
def files(tmp_path):
    return OutsideFiles(tmp_path / "notes")


def test_rewritten_removed_renamed_and_new_paths_are_undone(data, files):
    (data / "link").symlink_to(data / "incoming")
    before = contents(data)
    for name in ("a.csv", "b.csv", "link", "incoming", "archive/day/1"):
        files.save(str(data / name))
    (data / "a.csv").write_text("longer")
    (data / "b.csv").unlink()
    (data / "link").unlink()
    os.renames(data / "incoming", data / "archive/day/1")
    files.restore()
    assert contents(data) == before
    assert (data / "link").is_symlink()


def test_another_process_can_add_to_the_notes_and_restore_from_them(data, files, tmp_path):
    before = contents(data)
    files.save(str(data / "a.csv"))
    OutsideFiles(tmp_path / "notes").save(str(data / "b.csv"))
    write_files(data, {"a.csv": "aa", "b.csv": "bb"})
    OutsideFiles(tmp_path / "notes").restore()
    assert contents(data) == before


def test_what_others_do_in_a_saved_folder_or_to_a_forgotten_file_stays(data, files):
    files.save(str(data / "incoming"))
    files.forget(files.save(str(data / "a.csv")))
    write_files(data, {"a.csv": "edited", "incoming/c.csv": "edited", "incoming/new.csv": "new"})
    after = contents(data)
    files.restore()
    assert contents(data) == after


def test_a_folder_too_large_to_save_is_refused(data, files, monkeypatch):
    monkeypatch.setattr(outside, "MOST_FILES", 2)
    with pytest.raises(ChaosError, match="could not be saved first"):
        files.save(str(data))


def test_a_change_deep_in_a_folder_changes_its_signature(data):
    before = signature(str(data))
    with (data / "incoming/c.csv").open("a") as file:
        file.write("more")
    assert signature(str(data)) != before
    assert signature(str(data / "absent")) is None
