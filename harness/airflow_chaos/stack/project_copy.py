"""The copy of the user's project that tasks run in, so that their own folder is never written to."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from airflow_chaos.agent.image_home import IMAGE_HOME
from airflow_chaos.errors import InputError
from airflow_chaos.scenario.project import Project

MOST_BYTES = 2 * 1024**3
MOST_FILES = 50_000

# Hidden files are left out too, `.env` above all: they hold credentials, caches and history.
_LEFT_OUT = {"__pycache__", "node_modules", "airflow.cfg", "airflow.db", "airflow_settings.yaml"}
_LEFT_OUT_AT_TOP = {"logs", "reports"}
_KEPT_HIDDEN = {".airflowignore"}
_SOURCE_SUFFIXES = {".py", ".sql", ".sh", ".yml", ".yaml"}
_IMAGE_HOME = re.compile(IMAGE_HOME.encode())


class ProjectFiles:
    def __init__(self, project: Project, out: Path | None = None) -> None:
        self._project, self._out = project, out
        self._files: dict[Path, tuple[int, int] | None] = {}  # by place in the copy
        self._origins: dict[Path, Path] = {}
        self._bytes = 0
        folders = {project.root: Path()}
        for folder in (project.dags, project.plugins):
            if folder and not folder.is_relative_to(project.root):
                folders[folder] = self.place_of(folder)
        for folder, place in folders.items():
            self._add(folder, place, (folder.resolve(),))

    def place_of(self, folder: Path) -> Path:
        root = self._project.root
        if folder.is_relative_to(root):
            return folder.relative_to(root)
        return Path("dags" if folder == self._project.dags else "plugins")

    def fingerprint(self, under: Path = Path()) -> str:
        files = sorted((place, state) for place, state in self._files.items() if state and place.is_relative_to(under))
        return hashlib.sha256(repr(files).encode()).hexdigest()[:16]

    def copy(self, folder: Path, home: Path) -> None:
        """Paths under an image's Airflow home are made to mean `home`."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for place, state in self._files.items():
            origin, target = self._origins[place], folder / place
            if state is None:
                target.mkdir(exist_ok=True)
            elif place.suffix in _SOURCE_SUFFIXES:
                target.write_bytes(_IMAGE_HOME.sub(bytes(home), origin.read_bytes()))
            else:
                shutil.copyfile(origin, target)
            target.chmod(origin.stat().st_mode | 0o600)

    def _add(self, folder: Path, place: Path, within: tuple[Path, ...]) -> None:
        self._files[place], self._origins[place] = None, folder
        for entry in self._entries(folder):
            path = Path(entry.path)
            if entry.is_dir():
                if path.resolve() not in within:  # a link to a parent
                    self._add(path, place / entry.name, (*within, path.resolve()))
            elif entry.is_file():
                status = entry.stat()
                self._files[place / entry.name] = (status.st_size, status.st_mtime_ns)
                self._origins[place / entry.name] = path
                self._bytes += status.st_size
            if self._bytes > MOST_BYTES or len(self._files) > MOST_FILES:
                raise InputError(
                    f"{self._project.root} holds more than {MOST_BYTES // 1024**3} GB or {MOST_FILES:,} files (reached "
                    f"at {path}), and tasks run in a copy of it. Move what the DAGs do not need to a hidden folder, or "
                    "put chaos.yaml in a folder that holds only the Airflow project."
                )

    def _entries(self, folder: Path) -> Iterator[os.DirEntry[str]]:
        for entry in os.scandir(folder):
            path = Path(entry.path)
            if self._project.dags.is_relative_to(path) or not (
                entry.name in _LEFT_OUT
                or (entry.name.startswith(".") and entry.name not in _KEPT_HIDDEN)
                or (folder == self._project.root and entry.name in _LEFT_OUT_AT_TOP)
                or path == self._out
                or not os.access(path, os.R_OK)
                or (entry.is_dir() and _is_generated(path))
            ):
                yield entry


def _is_generated(folder: Path) -> bool:
    """A virtual environment, or the output of an earlier run."""
    return (folder / "pyvenv.cfg").exists() or all((folder / name).exists() for name in ("results.json", "junit.xml"))
