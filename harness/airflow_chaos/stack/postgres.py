"""One Postgres server, in a folder of its own."""

import asyncio
import os
import pwd
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from airflow_chaos.errors import StackError
from airflow_chaos.stack.processes import Process, wait_until

USER = "postgres"

# A crash here is the server's, never the machine's, so nothing needs to reach the disk.
_SETTINGS = (
    "fsync=off",
    "full_page_writes=off",
    "autovacuum=off",
    "jit=off",
    "restart_after_crash=off",  # a crash that no fault caused must be noticed
    "timezone=UTC",
    "dynamic_shared_memory_type=mmap",  # kept in the data folder, so a killed server leaks none
)


def owner() -> dict[str, Any]:
    """Arguments for `subprocess`. Postgres refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def hand_over(path: str | Path) -> None:
    if account := owner():
        os.chown(path, account["user"], account["group"], follow_symlinks=False)


class Postgres:
    """It trusts its Unix socket, which only its owner can reach, and asks for a password on TCP."""

    def __init__(
        self,
        bin_folder: Path,
        folder: Path,
        port: int | None = None,
        settings: Sequence[str] = (),
        on_start: Callable[[Process], object] = lambda process: None,
    ) -> None:
        self.bin_folder, self.folder, self.port = bin_folder, folder, port
        self.data = folder / "data"
        self.log = folder / "postgres.log"
        self.socket = folder / f".s.PGSQL.{port or 5432}"
        self.process: Process | None = None
        self._settings = (*_SETTINGS, *settings)
        self._on_start = on_start
        folder.mkdir(mode=0o700, exist_ok=True)
        hand_over(folder)

    def dsn(self, database: str = "postgres") -> str:
        return make_conninfo(host=str(self.folder), port=self.port or 5432, user=USER, dbname=database)

    def run(
        self, program: str, arguments: Sequence[str | Path], env: Mapping[str, str], reads: Sequence[Path] = ()
    ) -> subprocess.CompletedProcess[str]:
        """One of Postgres's programs. Given folders to read, it runs as this user, in the first of them."""
        return subprocess.run(
            [self.bin_folder / program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
            cwd=reads[0] if reads else self.folder,
            env={"PATH": os.environ.get("PATH", ""), **env},
            **({} if reads else owner()),
        )

    def initialize(self) -> None:
        # Small WAL segments keep the folder quick to copy.
        options = ["--no-sync", "--wal-segsize=1", "--encoding=UTF8", "--locale=C", "--auth-local=trust"]
        done = self.run("initdb", [*options, "--auth-host=scram-sha-256", "-U", USER, "-D", self.data], {})
        if done.returncode:
            raise StackError(f"{self.bin_folder / 'initdb'} failed in {self.folder}:\n{done.stderr.strip()}")

    async def start(self) -> None:
        listen = f"listen_addresses={'127.0.0.1' if self.port else ''}"
        settings = [f"--{setting}" for setting in (listen, *self._settings)]
        self.process = await self._spawn(["-D", self.data, "-k", self.folder, "-p", str(self.port or 5432), *settings])
        self._on_start(self.process)
        await wait_until(self._is_ready, "accept connections", self.process)

    async def _spawn(self, arguments: Sequence[str | Path]) -> Process:
        command = [self.bin_folder / "postgres", *arguments]
        return Process.spawn("Postgres", command, self.log, cwd=self.folder, env={"LC_ALL": "C"}, **owner())

    async def _is_ready(self) -> bool:
        if not self.socket.exists():
            return False
        try:
            await (await psycopg.AsyncConnection.connect(self.dsn())).close()
        except psycopg.OperationalError:
            return False
        return True

    async def stop(self) -> None:
        """A fast shutdown: open transactions roll back."""
        await self._end(lambda process: process.signal(signal.SIGINT))

    async def crash(self) -> None:
        """Ends every backend too, or a busy one would still commit."""
        await self._end(lambda process: process.kill_family())

    async def discard(self) -> None:
        """The quickest end that frees the server's shared memory."""
        await self._end(lambda process: process.signal(signal.SIGQUIT))

    async def _end(self, how: Callable[[Process], None]) -> None:
        process, self.process = self.process, None
        if process:
            await self._signal(lambda: how(process))
            process.signal_family(signal.SIGCONT)
            await asyncio.shield(process.ended())

    async def _signal(self, how: Callable[[], None]) -> None:
        how()
