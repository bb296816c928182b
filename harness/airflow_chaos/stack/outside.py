"""Files that tasks write outside the stack, such as a fixed path under /tmp: saved before, and put back after."""

import json
import os
import shutil
from pathlib import Path


def signature(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


class OutsideFiles:
    """The notes are on disk, so that the watchdog can restore the files if the harness is killed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._notes = folder / "paths.jsonl"
        self._saved: set[str] = set()

    def signature(self, name: str) -> tuple[int, int] | None:
        """Of the file that a task knows by this name."""
        return signature(name)

    def save(self, name: str) -> None:
        path = Path(name)
        while not os.path.lexists(path.parent):  # the task will make these folders too
            path = path.parent
        if str(path) in self._saved or (os.path.lexists(path) and not path.is_file()):
            return
        self._folder.mkdir(mode=0o700, exist_ok=True)
        backup = None
        if path.is_file():
            if not os.access(path, os.R_OK | os.W_OK):
                return
            backup = str(shutil.copy2(path, self._folder / str(len(self._saved))))
        self._saved.add(str(path))
        with self._notes.open("a") as notes:
            print(json.dumps([str(path), backup]), file=notes)

    def restore(self) -> None:
        if not self._notes.exists():
            return
        # Last first: a file noted inside a folder that the task made goes with that folder.
        for name, backup in map(json.loads, reversed(self._notes.read_text().splitlines())):
            path = Path(name)
            if backup:
                if signature(name) != signature(backup):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(backup, path)
            elif path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            elif os.path.lexists(path):
                path.unlink()
        shutil.rmtree(self._folder)
        self._saved.clear()
