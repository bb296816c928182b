from support.command import write_files

from airflow_chaos.stack.mirror import Mirror


def contents(folder):
    return {str(it.relative_to(folder)): it.is_file() and it.read_text() for it in folder.rglob("*")}


def test_a_copy_is_put_back_by_copying_only_what_differs(tmp_path):
    source = write_files(tmp_path / "source", {"same": "1", "edited": "2", "gone/file": "3", "now a folder": "4"})
    mirror, copy = Mirror(source), tmp_path / "copy"
    mirror.copy_to(copy)
    assert not mirror.differs_from(copy)

    (copy / "gone/file").unlink()
    (copy / "gone").rmdir()
    (copy / "now a folder").unlink()
    write_files(copy, {"edited": "22", "now a folder/new": "5", "extra": "6"})
    assert mirror.differs_from(copy)

    created = []
    mirror.copy_to(copy, created.append)
    assert contents(copy) == contents(source)
    assert len(created) == 4
    assert str(copy / "same") not in created
