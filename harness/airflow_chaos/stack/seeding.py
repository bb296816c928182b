"""The seeded warehouse that every lane starts as a copy of."""

import asyncio
import re
import subprocess
from pathlib import Path

import psycopg
from psycopg import sql

from airflow_chaos.errors import InputError
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.mirror import Mirror
from airflow_chaos.stack.postgres import Postgres, hand_over

_MISSING_ROLE = re.compile(r'ERROR:  role "(.+)" does not exist')


async def seed(server: Postgres, empty: Mirror, project: Project) -> None:
    """Leaves the server running, with the user's databases, schema and rows."""
    roles: list[str] = []
    while True:
        await asyncio.to_thread(empty.copy_to, server.data, hand_over)
        await server.start()
        failure = await _set_up(server, project, roles)
        if failure is None:
            return
        await server.discard()
        # pg_dump names owners and grantees, but leaves the making of roles to someone else.
        missing = _MISSING_ROLE.search(failure)
        if missing is None or missing[1] in roles:
            raise InputError(f"The warehouse's set-up failed. Correct the SQL, or `warehouse.setup`:\n{failure}")
        roles.append(missing[1])


async def _set_up(server: Postgres, project: Project, roles: list[str]) -> str | None:
    """Returns psql's error, which names the file and the line."""
    async with await psycopg.AsyncConnection.connect(server.dsn(), autocommit=True) as connection:
        for role in roles:
            await connection.execute(sql.SQL("CREATE ROLE {}").format(sql.Identifier(role)))
        for database in project.warehouse.databases:
            if database != "postgres":
                await connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(database)))
    for database, files in project.warehouse.setup.items():
        for file in files:
            done = await asyncio.to_thread(_psql, server, database, file, project.root)
            if done.returncode:
                return done.stderr.strip()[-2000:]
    return None


def _psql(server: Postgres, database: str, file: Path, folder: Path) -> subprocess.CompletedProcess[str]:
    options = ["--no-psqlrc", "--quiet", "--no-password", "--set=ON_ERROR_STOP=1"]
    env = {"PGCLIENTENCODING": "UTF8", "PGOPTIONS": "-c client_min_messages=error"}
    arguments = [*options, f"--dbname={server.dsn(database)}", f"--file={file}"]
    return server.run("psql", arguments, env, reads=(folder, file.parent))
