"""Everything that is downloaded, built or migrated once, before a stack can start."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from airflow_chaos.errors import InputError, StackError
from airflow_chaos.rest.api import USER as API_USER
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.cache import Say, cached
from airflow_chaos.stack.environment import airflow_python, installed_version
from airflow_chaos.stack.mirror import Mirror
from airflow_chaos.stack.postgres import USER, Postgres
from airflow_chaos.stack.processes import Process
from airflow_chaos.stack.programs import find_postgres, find_redis, find_toxiproxy, postgres_version
from airflow_chaos.stack.run_folder import RunFolder

# Each stack gives this user a password of its own.
_AIRFLOW_2_USER = (
    "sync-perm",
    f"users create -r Admin -u {API_USER} -f - -l - -e {API_USER}@localhost --use-random-password",
)


@dataclass(frozen=True)
class Programs:
    python: Path
    airflow_version: str
    postgres: Path
    postgres_version: str
    toxiproxy: Path | None
    redis: Path | None  # with Celery
    empty_cluster: Path  # Postgres data folders
    migrated_cluster: Path
    notices: tuple[str, ...]

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(int(part) for part in self.airflow_version.split(".")[:2])


def provision(project: Project, say: Say) -> Programs:
    """Call it outside the event loop, so that a signal interrupts a download."""
    toxiproxy, notices = _toxiproxy(project, say)
    python = airflow_python(project, say)
    airflow_version = installed_version(python)
    postgres = find_postgres(say)
    user_commands = _AIRFLOW_2_USER if airflow_version.startswith("2.") else ()

    def cluster(name: str, fill: Callable[[Postgres, RunFolder], None], *identity: object) -> Path:
        key = hashlib.sha256(repr((postgres, postgres_version(postgres), identity)).encode()).hexdigest()[:12]
        return cached(f"{name}-{key}", lambda folder: _build_cluster(postgres, folder, fill))

    def create_metadata(server: Postgres, scratch: RunFolder) -> None:
        say(f"Creating the metadata database of Airflow {airflow_version} (once)")
        asyncio.run(_create_metadata(server, scratch, python, ["db migrate", *user_commands]))

    return Programs(
        python=python,
        airflow_version=airflow_version,
        postgres=postgres,
        postgres_version=postgres_version(postgres),
        toxiproxy=toxiproxy,
        redis=find_redis(say) if project.airflow.executor == "celery" else None,
        empty_cluster=cluster("warehouse", lambda server, scratch: None),
        migrated_cluster=cluster("metadata", create_metadata, python, airflow_version, *user_commands),
        notices=notices,
    )


def _toxiproxy(project: Project, say: Say) -> tuple[Path | None, tuple[str, ...]]:
    proxy = os.environ.get("AIRFLOW_CHAOS_PROXY") or project.proxy
    if proxy not in ("auto", "toxiproxy", "built-in"):
        raise InputError(f"AIRFLOW_CHAOS_PROXY is {proxy!r}. Set it to auto, toxiproxy or built-in.")
    if proxy == "built-in":
        return None, ()
    try:
        return find_toxiproxy(say), ()
    except StackError as error:
        if proxy == "toxiproxy":
            raise
        return None, (f"No Toxiproxy could be had, so drop, reset and hang use the built-in cuts. {error}",)


def _build_cluster(postgres: Path, folder: Path, fill: Callable[[Postgres, RunFolder], None]) -> None:
    scratch = RunFolder.create()
    scratch.guard()
    try:
        server = Postgres(postgres, scratch.path / "server", on_start=lambda it: scratch.register("server", it))
        server.initialize()
        fill(server, scratch)
        Mirror(server.data).copy_to(folder)
    finally:
        asyncio.run(scratch.remove())


async def _create_metadata(server: Postgres, scratch: RunFolder, python: Path, commands: Sequence[str]) -> None:
    await server.start()
    await migrate(server, scratch, python, commands)
    await server.stop()


async def migrate(server: Postgres, folder: RunFolder, python: Path, commands: Sequence[str]) -> None:
    """Runs these `airflow` commands against the server, with no agent and none of the user's code."""
    home = folder.private / "migration"
    home.mkdir(exist_ok=True)
    place = f"host={server.folder}&port={server.port or 5432}"
    env = {
        "PATH": os.environ.get("PATH", ""),
        "HOME": str(home),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{USER}@/postgres?{place}",
    }
    for command in commands:
        argv = [str(python), "-m", "airflow", *command.split()]
        process = Process.spawn("Airflow", argv, folder.logs / "migration.log", env=env, cwd=home)
        await folder.register("migration", process).ended()
        if process.exit_code:
            raise StackError(f"`airflow {command}` failed with {python}.{process.log_tail()}")
