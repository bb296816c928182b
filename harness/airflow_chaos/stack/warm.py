"""Where `up` leaves a running stack for later commands: one for each project and Airflow version."""

import fcntl
import hashlib
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import IO, Self

from airflow_chaos.frozen import Frozen
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.cache import cache_folder
from airflow_chaos.stack.run_folder import RunFolder
from airflow_chaos.stack.settings import Addresses

_NEEDED = ("launcher", "metadata-db", "api-server", "scheduler", "dag-processor")


class StackState(Frozen):
    identity: str
    password: str
    addresses: Addresses
    toxiproxy: int
    slots: int
    project: str = ""  # a fingerprint of the files in the stack's copy
    loaded_at: datetime = datetime.min.replace(tzinfo=UTC)


def slots_folder(project: Project) -> Path:
    return cache_folder() / "warm" / hashlib.sha256(bytes(project.root)).hexdigest()[:16]


class WarmSlot:
    """A file that names the stack's folder. Whoever holds its lock has the stack."""

    def __init__(self, project: Project, version: str) -> None:
        self._path = slots_folder(project) / version
        self._file: IO[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if self._file:
            self._file.close()

    def claim(self, create: bool = False) -> bool:
        """False if no warm stack was asked for, or another command is using it."""
        if create:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch()
        try:
            self._file = self._path.open("r+")
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (FileNotFoundError, BlockingIOError):
            return False
        return True

    async def adopt(self, identity: str) -> tuple[RunFolder, StackState] | None:
        """A stack that is out of date, or has lost a process, is removed instead."""
        if folder := self._folder():
            saved = folder.warm_state
            if saved.exists() and all(map(folder.find, _NEEDED)):
                text = saved.read_text()
                saved.unlink()  # until it is left in good order again
                if identity in text:
                    return folder, StackState.model_validate_json(text)
            await folder.remove()
        return None

    def keep(self, folder: RunFolder, state: StackState) -> None:
        folder.outside.restore()  # now, since later these copies could be older than the user's own edits
        folder.warm_state.write_text(state.model_dump_json())
        self._path.write_text(str(folder.path))
        folder.leave()

    async def remove(self) -> None:
        if folder := self._folder():
            await folder.remove()
        self._path.unlink()

    def _folder(self) -> RunFolder | None:
        named = self._path.read_text()
        # After a reboot has emptied /tmp, the name could be someone else's.
        if named and Path(named).is_dir() and Path(named).stat().st_uid == self._path.stat().st_uid:
            return RunFolder(Path(named))
        return None
