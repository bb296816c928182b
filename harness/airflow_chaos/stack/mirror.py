"""Makes a folder equal to another by copying only what differs. That resets a lane in milliseconds."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

# By relative path, parents first: a file's size and modification time, or None for a folder.
Listing = dict[str, tuple[int, int] | None]


def listing(root: Path, skip: Callable[[os.DirEntry[str]], bool] = lambda entry: False) -> Listing:
    found: Listing = {}

    def walk(folder: str, prefix: str) -> None:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name == "__pycache__" or skip(entry):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    found[prefix + entry.name] = None
                    walk(entry.path, f"{prefix}{entry.name}/")
                else:
                    status = entry.stat(follow_symlinks=False)
                    found[prefix + entry.name] = (status.st_size, status.st_mtime_ns)

    walk(str(root), "")
    return found


class Mirror:
    """A folder that no longer changes, and can be copied many times."""

    def __init__(self, source: Path) -> None:
        self.source = source
        self._wanted = listing(source)

    def differs_from(self, copy: Path) -> bool:
        return listing(copy) != self._wanted

    def copy_to(self, copy: Path, on_create: Callable[[str], None] = lambda path: None) -> None:
        if not copy.exists():
            copy.mkdir(mode=0o700, parents=True)
            on_create(str(copy))
        present = listing(copy)
        for name, state in reversed(present.items()):
            if self._wanted.get(name, False) != state:
                (shutil.rmtree if state is None else os.unlink)(f"{copy}/{name}")
        for name, state in self._wanted.items():
            if present.get(name, False) != state:
                target = f"{copy}/{name}"
                if state is None:
                    os.mkdir(target)
                else:
                    shutil.copy(f"{self.source}/{name}", target)
                    os.utime(target, ns=(state[1], state[1]))
                on_create(target)
