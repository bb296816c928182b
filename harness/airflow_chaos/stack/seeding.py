"""The seeded warehouse that every lane starts as a copy of."""

import asyncio
import re
from pathlib import Path

import psycopg
from psycopg import sql

from airflow_chaos.errors import InputError
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.mirror import Mirror
from airflow_chaos.stack.postgres import Postgres, hand_over
from airflow_chaos.stack.sql_files import runnable

_MISSING_ROLE = re.compile(r'ERROR:  role "(?!pg_)(.+)" does not exist')
_REMEDIES = {
    r'invalid byte sequence for encoding "UTF8"': "Save the file as UTF-8.",
    r'database ".+" already exists': "The harness creates each of `warehouse.databases`. Remove that statement.",
    r"invalid command \\restrict": r"This psql is too old. Update Postgres, or remove \restrict and \unrestrict.",
    r'relation "[^."]+" does not exist|no schema has been selected': (
        "Create it first. If this was added to a dump, which empties search_path, give it a file of its own."
    ),
}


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
            remedies = (remedy for error, remedy in _REMEDIES.items() if re.search(error, failure))
            remedy = next(remedies, "Correct the SQL, or `warehouse.setup`.")
            raise InputError(f"The warehouse's set-up failed:\n{failure}\n{remedy}")
        roles.append(missing[1])


async def _set_up(server: Postgres, project: Project, roles: list[str]) -> str | None:
    async with await psycopg.AsyncConnection.connect(server.dsn(), autocommit=True) as connection:
        for role in roles:
            await connection.execute(sql.SQL("CREATE ROLE {}").format(sql.Identifier(role)))
        for database in project.warehouse.databases:
            if database != "postgres":
                await connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(database)))
    for database, files in project.warehouse.setup.items():
        for file in files:
            if failure := await asyncio.to_thread(_psql, server, database, file, project.root):
                return failure
    return None


def _psql(server: Postgres, database: str, file: Path, folder: Path) -> str | None:
    """Returns psql's error, which names the file and the line."""
    options = ["--no-psqlrc", "--quiet", "--no-password", "--set=ON_ERROR_STOP=1"]
    env = {"PGCLIENTENCODING": "UTF8", "PGOPTIONS": "-c client_min_messages=error"}
    with runnable(file, server.folder) as script:
        arguments = [*options, f"--dbname={server.dsn(database)}", f"--file={script}"]
        done = server.run("psql", arguments, env, reads=(folder, file.parent))
    if not done.returncode:
        return None
    return (
        done.stderr.replace(str(script), str(file)).strip()[-2000:] or f"psql ended with {done.returncode} on {file}."
    )
