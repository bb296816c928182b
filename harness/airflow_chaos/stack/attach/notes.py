"""What the harness has changed in the target and not yet put back. Each change is on disk before it is made."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock, Timeout
from pydantic import Field

from airflow_chaos.errors import StackError
from airflow_chaos.frozen import Frozen
from airflow_chaos.scenario.attach import AttachSettings
from airflow_chaos.stack.cache import cache_folder


class ProxyNote(Frozen):
    type: Literal["proxy"] = "proxy"
    proxy: str
    fault: str


class CommandNote(Frozen):
    type: Literal["command"] = "command"
    target: str
    heal: tuple[str, ...]


class RunNote(Frozen):
    type: Literal["run"] = "run"
    dag: str
    run_id: str


class PauseNote(Frozen):
    type: Literal["pause"] = "pause"
    dag: str
    paused: bool  # as it was found


Note = Annotated[ProxyNote | CommandNote | RunNote | PauseNote, Field(discriminator="type")]


class Page(Frozen):
    """With the settings of the time, so that an edit to chaos.yaml cannot misdirect the healing."""

    root: Path
    settings: AttachSettings
    major: int
    notes: tuple[Note, ...] = ()


class Notes:
    def __init__(self, path: Path, page: Page) -> None:
        self.path, self.page = path, page

    def add(self, note: Note) -> None:
        self._write((*self.page.notes, note))

    def strike(self, note: Note) -> None:
        notes = list(self.page.notes)
        notes.remove(note)
        self._write(tuple(notes))

    def _write(self, notes: tuple[Note, ...]) -> None:
        page, draft = self.page.model_copy(update={"notes": notes}), self.path.with_suffix(".draft")
        try:
            if notes:
                with open(draft, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                    file.write(page.model_dump_json(indent=1))
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self.path)
            else:
                self.path.unlink(missing_ok=True)
        except OSError as error:
            remedy = "Set AIRFLOW_CHAOS_CACHE to a writable folder with free space."
            raise StackError(f"{self.path} could not be written: {error.strerror}. {remedy}") from None
        self.page = page


def notes_folder() -> Path:
    return cache_folder() / "attached"


def notes_path(url: str) -> Path:
    return notes_folder() / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.json"


def read_notes(path: Path) -> Notes:
    return Notes(path, Page.model_validate_json(path.read_bytes()))


@contextmanager
def claim(url: str) -> Iterator[Path]:
    """One command at a time on a target. Gives the path of its notes."""
    path = notes_path(url)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:
        raise StackError(f"Another command is at work on {url}. Try again once it has ended.") from None
    with held:
        yield path
