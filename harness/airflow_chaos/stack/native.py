"""`deployment: native`: Airflow, Postgres and Toxiproxy as processes on this machine."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from airflow_chaos.agent import guard
from airflow_chaos.errors import StackError
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.cache import Say
from airflow_chaos.stack.environment import airflow_python, installed_version
from airflow_chaos.stack.launcher import Launcher
from airflow_chaos.stack.ports import HOST
from airflow_chaos.stack.postgres import Postgres
from airflow_chaos.stack.processes import Process
from airflow_chaos.stack.programs import find_postgres, find_redis, find_toxiproxy, postgres_version
from airflow_chaos.stack.run_folder import RunFolder
from airflow_chaos.stack.runtime import Programs, Runtime
from airflow_chaos.stack.settings import Addresses
from airflow_chaos.stack.toxiproxy import Toxiproxy, spawn_toxiproxy


@dataclass(frozen=True)
class NativePrograms(Programs):
    def runtime(self, folder: RunFolder) -> Runtime:
        return NativeRuntime(self, folder)

    @property
    def warehouse_key(self) -> object:
        return self.postgres, self.postgres_version, ()

    @property
    def metadata_key(self) -> object:
        return self.postgres, self.postgres_version, (self.python, self.airflow_version, *self.user_commands)


def find_programs(project: Project, say: Say) -> NativePrograms:
    toxiproxy, notices = _toxiproxy(project, say)
    python = airflow_python(project, say)
    airflow_version = installed_version(python)
    postgres = find_postgres(say)
    return NativePrograms(
        python=python,
        airflow_version=airflow_version,
        postgres=postgres,
        postgres_version=postgres_version(postgres),
        toxiproxy=toxiproxy,
        redis=find_redis(say) if project.airflow.executor == "celery" else None,
        notices=notices,
    )


def _toxiproxy(project: Project, say: Say) -> tuple[Path | None, tuple[str, ...]]:
    proxy = project.chosen_proxy
    if proxy == "built-in":
        return None, ()
    try:
        return find_toxiproxy(say), ()
    except StackError as error:
        if proxy == "toxiproxy":
            raise
        return None, (f"No Toxiproxy could be had, so drop, reset and hang use the built-in cuts. {error}",)


class NativeRuntime(Runtime):
    programs: NativePrograms

    def __init__(self, programs: NativePrograms, folder: RunFolder) -> None:
        super().__init__(programs, folder)
        self._launcher = Launcher(folder)
        self.root = self._launcher.process

    async def open(self, *ports: int) -> None:
        if self.root is None:
            guard.write_shims(self.folder.private / "shims", self.programs.python, self.programs.postgres)

    def close(self) -> None:
        pass

    def find(self, key: str) -> Process | None:
        return self.folder.find(key)

    def postgres(self, key: str, port: int | None = None, settings: Sequence[str] = ()) -> Postgres:
        folder = self.folder
        return Postgres(self.programs.postgres, folder.path / key, port, settings, lambda it: folder.register(key, it))

    async def start_toxiproxy(self, port: int) -> Process:
        assert self.programs.toxiproxy
        return spawn_toxiproxy(self.programs.toxiproxy, port, self.folder.logs / "toxiproxy.log")

    def toxiproxy(self, port: int, addresses: Addresses) -> Toxiproxy:
        return Toxiproxy(port)

    async def start_broker(self, configuration: Path) -> Process:
        assert self.programs.redis
        command, log = [self.programs.redis, configuration], self.folder.logs / "broker.log"
        return Process.spawn("The broker", command, log, cwd=configuration.parent, env={})

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        return await asyncio.open_connection(HOST, port)

    async def run_airflow(self, arguments: Sequence[str], env: dict[str, str], server: Postgres) -> str | None:
        python, env = self.programs.python, env | {"PATH": os.environ.get("PATH", "")}
        log = self.folder.logs / "migration.log"
        process = Process.spawn("Airflow", [python, "-m", "airflow", *arguments], log, env=env, cwd=env["AIRFLOW_HOME"])
        await self.folder.register("migration", process).ended()
        return f"with {python}.{process.log_tail()}" if process.exit_code else None

    async def start_airflow(self, env: dict[str, str], home: Path) -> None:
        await self._launcher.start(self.programs.python, env, home)
        self.root = self._launcher.process

    async def fork(self, key: str, name: str, module: str, argv: Sequence[str], **options: object) -> Process:
        return await self._launcher.fork(key, name, module, argv, **options)

    async def stop_airflow(self) -> None:
        launcher, self.root = self.root, None
        if launcher:
            launcher.kill_family()
            await launcher.ended()
