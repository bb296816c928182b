"""Everything that is downloaded, built or migrated once, before a stack can start."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from airflow_chaos.errors import StackError
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.cache import Say, cached
from airflow_chaos.stack.mirror import Mirror
from airflow_chaos.stack.moto import moto_python
from airflow_chaos.stack.postgres import USER, Postgres
from airflow_chaos.stack.run_folder import scratch_folder
from airflow_chaos.stack.runtime import Programs, Runtime


def provision(project: Project, say: Say) -> Programs:
    """Call it outside the event loop, so that a signal interrupts a download."""
    project.require_own_stack()
    programs: Programs
    if project.deployment == "compose":
        from airflow_chaos.stack.compose.images import find_images

        programs = find_images(project, say)
    else:
        from airflow_chaos.stack.native import find_programs

        programs = find_programs(project, say)

    def create_metadata(folder: Path) -> None:
        say(f"Creating the metadata database of Airflow {programs.airflow_version} (once)")
        try:
            _build_cluster(programs, folder, for_airflow=True)
        except StackError as error:
            if programs.python != project.airflow.python:
                raise
            needs = "psycopg2-binary" if programs.version < (3,) else "psycopg2-binary, asyncpg and greenlet"
            raise StackError(f"{error}\nThe environment of airflow.python needs {needs} beside Airflow.") from None

    cached(programs.empty_cluster.name, lambda folder: _build_cluster(programs, folder, for_airflow=False))
    cached(programs.migrated_cluster.name, create_metadata)
    if project.has_s3:
        moto_python(say)  # now, or a task's first request would wait for the download
    return programs


def _build_cluster(programs: Programs, folder: Path, for_airflow: bool) -> None:
    with scratch_folder() as scratch, closing(programs.runtime(scratch)) as runtime:
        server = runtime.postgres("server")
        server.initialize()
        if for_airflow:
            asyncio.run(_create_metadata(server, runtime))
        Mirror(server.data).copy_to(folder)


async def _create_metadata(server: Postgres, runtime: Runtime) -> None:
    await server.start()
    await migrate(server, runtime, ["db migrate", *runtime.programs.user_commands])
    await server.stop()


async def migrate(server: Postgres, runtime: Runtime, commands: Sequence[str]) -> None:
    """Runs these `airflow` commands against the server, with no agent and none of the user's code."""
    home = runtime.folder.private / "migration"
    home.mkdir(exist_ok=True)
    place = f"host={server.folder}&port={server.port or 5432}"
    env = {
        "HOME": str(home),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{USER}@/postgres?{place}",
    }
    for command in commands:
        if failure := await runtime.run_airflow(command.split(), env, server):
            raise StackError(f"`airflow {command}` failed {failure}")
