"""Starting, watching and ending processes."""

import asyncio
import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import psutil

from airflow_chaos.errors import StackError

# Generous, because a loaded CI machine can be ten times slower. A process that exits is noticed at once.
START_DEADLINE = 300


class Process:
    """A process that may be another's child. It is never confused with a later one that has its id."""

    def __init__(self, name: str, pid: int, log: Path | None = None) -> None:
        self.name, self.pid, self.log = name, pid, log
        self._child: subprocess.Popen[bytes] | None = None
        self._handle: psutil.Process | None = None
        self._killed: list[psutil.Process] = []
        with contextlib.suppress(psutil.NoSuchProcess):
            self._handle = psutil.Process(pid)

    @classmethod
    def spawn(cls, name: str, command: Sequence[str | Path], log: Path, **options: Any) -> "Process":
        options.setdefault("stdin", subprocess.DEVNULL)
        try:
            with log.open("ab") as output:
                # In a session of its own, so that Ctrl-C reaches the harness alone and it can stop things in order.
                child = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
        except OSError as error:
            raise StackError(f"{name} could not be started from {command[0]}: {error.strerror}.") from None
        process = cls(name, child.pid, log)
        process._child = child
        return process

    @property
    def main_pid(self) -> int:
        return self.pid

    @property
    def born(self) -> float:
        return self._handle.create_time() if self._handle else 0

    @property
    def alive(self) -> bool:
        return self._child.poll() is None if self._child else _runs(self._handle)

    @property
    def exit_code(self) -> int | None:
        return self._child.poll() if self._child else None

    @property
    def stopped(self) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return self._handle is not None and self._handle.status() == psutil.STATUS_STOPPED
        return False

    def ancestor_below(self, root: "Process") -> "Process | None":
        """The child of `root` from which this process descends."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for ancestor in self._handle.parents() if self._handle else ():
                if ancestor.ppid() == root.main_pid:
                    return Process(self.name, ancestor.pid)
        return None

    def cpu_seconds(self) -> float:
        """Its own and its descendants'."""
        total = 0.0
        for member in self._family():
            with contextlib.suppress(psutil.Error):
                total += sum(member.cpu_times()[:4])
        return total

    def descendants(self) -> list["Process"]:
        return [Process(self.name, member.pid) for member in self._family()[1:]]

    def signal(self, number: int) -> None:
        _send([self._handle] if self._handle else [], number)

    def signal_family(self, number: int) -> None:
        self.signal(number)  # first, so that a stopped parent starts no child that the list would miss
        _send(self._family()[1:], number)

    def kill_family(self) -> None:
        # Frozen first, so that nothing forks or is orphaned between the listing and the kill.
        while fresh := [member for member in self._family() if member not in self._killed]:
            _send(fresh, signal.SIGSTOP)
            self._killed += fresh
        _send(self._killed, signal.SIGKILL)

    def kill_leftovers(self) -> None:
        """Once it has exited: the workers that it left behind."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    async def ended(self) -> None:
        began = time.monotonic()
        while self.alive or any(map(_runs, self._killed)):
            await _pause_since(began)

    def log_tail(self) -> str:
        if self.log is None or not self.log.exists():
            return ""
        return f" The end of its log:\n{tail(self.log)}"

    def _family(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.NoSuchProcess):
            if self._handle:
                return [self._handle, *self._handle.children(recursive=True)]
        return []


def tail(path: Path, lines: int = 15) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 16384))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])


def _runs(process: psutil.Process | None) -> bool:
    try:
        return process is not None and process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _send(processes: Sequence[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


async def wait_until(is_ready: Callable[[], Awaitable[bool]], what: str, process: Process) -> None:
    began = time.monotonic()
    while not await is_ready():
        if not process.alive:
            raise StackError(f"{process.name} exited before it could {what}.{process.log_tail()}")
        if time.monotonic() - began > START_DEADLINE:
            raise StackError(f"{process.name} did not {what} within {START_DEADLINE} s.{process.log_tail()}")
        await _pause_since(began)


async def _pause_since(began: float) -> None:
    """Short waits end promptly, and long ones cost little."""
    await asyncio.sleep(min(0.05, 0.003 + (time.monotonic() - began) / 20))
