"""The folder that a stack lives in. It lists the stack's processes, so that anyone can end them.

Run as a program, it removes the given stack.
"""

import asyncio
import contextlib
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from airflow_chaos.errors import StackError
from airflow_chaos.stack.outside import OutsideFiles
from airflow_chaos.stack.processes import Process

# A shell costs nothing while it waits. Its input closes when the harness ends, however that happens.
_WATCHDOG = 'read -r word; [ "$word" = leave ] || exec "$@"'


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.private = path / "private"  # all but the Postgres folders, whose owner may be another user
        self.logs = self.private / "logs"
        self.outside = OutsideFiles(self.private / "outside")
        self.warm_state = self.private / "state.json"  # there while a warm stack waits for a command
        self.compose = path / "compose"  # there if the stack has containers
        self._processes = self.private / "processes"
        self._watchdog: subprocess.Popen[bytes] | None = None

    @classmethod
    def create(cls) -> "RunFolder":
        # Not under TMPDIR: the path of a Unix socket must be short, and Postgres's user must be able to reach it.
        folder = cls(Path(tempfile.mkdtemp(prefix="airflow-chaos-", dir="/tmp")).resolve())
        folder.path.chmod(0o711)
        for private in (folder.private, folder.logs, folder._processes):
            private.mkdir(mode=0o700)
        return folder

    def register(self, key: str, process: Process) -> Process:
        (self._processes / key).write_text(f"{process.pid} {process.born} {process.name}")
        return process

    def find(self, key: str) -> Process | None:
        with contextlib.suppress(FileNotFoundError, ValueError):
            pid, born, name = (self._processes / key).read_text().split(maxsplit=2)
            process = Process(name, int(pid), self.logs / f"{key}.log")
            if abs(process.born - float(born)) < 2 and process.alive:
                return process
        return None

    def guard(self) -> None:
        """From now on, the stack does not outlive this process."""
        command = ["/bin/sh", "-c", _WATCHDOG, "watchdog", sys.executable, "-m", __name__, str(self.path)]
        quiet = subprocess.DEVNULL
        self._watchdog = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
        )

    def leave(self) -> None:
        if self._watchdog:
            self._watchdog.communicate(b"leave\n")
            self._watchdog = None

    async def remove(self) -> None:
        processes = [process for entry in self._processes.glob("*") if (process := self.find(entry.name))]
        if self.compose.exists():
            from airflow_chaos.stack.compose.leftovers import remove_containers

            with contextlib.suppress(StackError):  # then the next run removes them
                remove_containers(self)
        servers = [process for process in processes if process.name == "Postgres"]
        for process in sorted(set(processes) - set(servers), key=lambda process: process.born):
            process.kill_family()
        for server in servers:  # SIGKILL would leak their shared memory
            server.signal(signal.SIGQUIT)
            server.signal_family(signal.SIGCONT)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(process.ended() for process in processes)), 5)
        for server in servers:
            server.kill_family()
        self.outside.restore()
        shutil.rmtree(self.path, ignore_errors=True)
        self.leave()


@contextlib.contextmanager
def scratch_folder() -> Iterator[RunFolder]:
    """For a short job, outside the event loop."""
    folder = RunFolder.create()
    folder.guard()
    try:
        yield folder
    finally:
        asyncio.run(folder.remove())


if __name__ == "__main__":
    asyncio.run(RunFolder(Path(sys.argv[1])).remove())
