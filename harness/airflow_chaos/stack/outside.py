"""Files that tasks write outside the stack, such as a fixed path under /tmp: saved before, and put back after."""

import itertools
import json
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from airflow_chaos.errors import ChaosError

MOST_BYTES = 1024**3
MOST_FILES = 10_000


def _entries(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """The path and all that lies under it, up to one more than the limit."""
    below = (os.path.join(folder, name) for folder, folders, files in os.walk(path) for name in (*folders, *files))
    for name in itertools.islice(itertools.chain([path], below), MOST_FILES + 1):
        try:
            yield name, os.lstat(name)
        except (OSError, ValueError):
            continue


def signature(path: str) -> int | None:
    """It changes when the path, or anything under it, does. None if there is no such path."""
    states = frozenset((name, status.st_size, status.st_mtime_ns) for name, status in _entries(path))
    return hash(states) if states else None


class OutsideFiles:
    """The notes are on disk, so that the watchdog can restore the files if the harness is killed.

    Only a path that was noted as absent is ever deleted. Other programs may be using a folder, so all that is put back
    in one is what has gone missing.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._notes = folder / "paths.json"

    def reaches(self, name: str) -> bool:
        """Whether the path can be seen from this machine."""
        return True

    def signature(self, name: str) -> int | None:
        """Of the file that a task knows by this name."""
        return signature(name)

    def save(self, name: str) -> str | None:
        """Returns what `forget` takes, unless the path was saved before. Raises ChaosError if it cannot be saved."""
        path, notes = Path(name), self._read()
        while not os.path.lexists(path.parent):  # the task will make these folders too
            path = path.parent
        if str(path) in notes or any(notes.get(str(folder), "") is None for folder in path.parents):
            return None
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._write(notes | {str(path): self._back_up(path) if os.path.lexists(path) else None})
        return str(path)

    def forget(self, note: str) -> None:
        notes = self._read()
        # A folder that has since been made holds what some other path of the task's has put there.
        if note in notes and (notes[note] or not os.path.lexists(note)):
            if backup := notes.pop(note):
                _remove(Path(backup))
            self._write(notes)

    def _read(self) -> dict[str, str | None]:
        """By path, its backup, or None if it was absent."""
        return json.loads(self._notes.read_bytes()) if self._notes.exists() else {}

    def _write(self, notes: dict[str, str | None]) -> None:
        draft = self._notes.with_suffix(".draft")
        draft.write_text(json.dumps(notes))
        draft.replace(self._notes)

    def _back_up(self, path: Path) -> str:
        backup = self._folder / secrets.token_hex(8)
        entries = list(_entries(str(path)))
        problem = None
        if len(entries) > MOST_FILES or sum(status.st_size for _, status in entries) > MOST_BYTES:
            problem = f"it holds more than {MOST_BYTES // 1024**3} GB or {MOST_FILES:,} files"
        else:
            try:
                _fill_in(path, backup)
            except OSError as error:
                problem = f"{error.filename}: {error.strerror}"
        if problem:
            raise ChaosError(
                f"A task changes {path}, which could not be saved first, as {problem}. Point the DAG at a small "
                "copy, through `variables` or `env` in chaos.yaml."
            )
        return str(backup)

    def restore(self) -> None:
        for name, saved in reversed(self._read().items()):
            path, backup = Path(name), Path(saved) if saved else None
            if backup is None:
                _remove(path)
            elif _is_folder(backup) or not os.path.lexists(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                _fill_in(backup, path)
            elif not _same(path, backup):
                if backup.is_symlink() or path.is_symlink() or path.is_dir():
                    _remove(path)
                shutil.copy2(backup, path, follow_symlinks=False)  # in place, a file keeps its owner and its links
        shutil.rmtree(self._folder, ignore_errors=True)


def _remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        path.unlink()


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _same(path: Path, backup: Path) -> bool:
    if not os.path.lexists(backup):  # a socket or a pipe, which has no content to lose
        return True
    return len({(it.lstat().st_size, it.lstat().st_mtime_ns) for it in (path, backup)}) == 1


def _fill_in(source: Path, target: Path) -> None:
    """Copies whatever the target lacks."""
    if _is_folder(source):
        if not os.path.lexists(target):
            target.mkdir(stat.S_IMODE(source.stat().st_mode) | 0o700)
        for entry in source.iterdir():
            _fill_in(entry, target / entry.name)
    elif (source.is_file() or source.is_symlink()) and not os.path.lexists(target):
        shutil.copy2(source, target, follow_symlinks=False)
